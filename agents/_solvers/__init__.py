"""The engines, and their compiled kernels."""
