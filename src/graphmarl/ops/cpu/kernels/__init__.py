"""numba kernels over C-contiguous float32 arrays. They check no bounds."""
