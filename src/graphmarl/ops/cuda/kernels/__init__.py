"""Triton kernels. They check no shapes, and matrices are contiguous float32 unless a stride is given."""
