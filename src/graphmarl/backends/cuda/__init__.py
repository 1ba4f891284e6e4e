"""Updates on a GPU: episodes in device memory, and one CUDA graph for each update."""
