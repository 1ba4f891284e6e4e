"""Tensor operations. Each is defined by a plain torch reference, and may have faster implementations.

`cpu/` has the numba implementations and `cuda/` the Triton ones, under the same module and function name.
"""
