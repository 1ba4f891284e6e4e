"""The one Triton implementation that the eager CUDA backend uses. Its other operations are the references."""
