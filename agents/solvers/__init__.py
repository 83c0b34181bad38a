"""The solvers, and their compiled kernels."""
