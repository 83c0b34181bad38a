"""Training, and Stable-Baselines3 models as agents."""
