"""Implementations of the operations for CPU tensors, over the numba kernels in `kernels/`."""
