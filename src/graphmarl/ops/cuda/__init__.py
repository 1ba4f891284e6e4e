"""Implementations of the operations for CUDA tensors, over the Triton kernels in `kernels/`.

They can be captured in CUDA graphs: none synchronizes with the host, autotunes, or compiles again for another row
count. Parameter gradients are written as partial sums and then reduced, because atomics would not be deterministic.
"""

import os

# Triton 3.9 warns unless this is set, because 3.10 stops fusing multiplications and additions by default.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
