"""The least-squares method of Liao et al. 2025."""
