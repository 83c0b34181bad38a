"""Rewards from observations, actions and realised features, with no table of states."""
