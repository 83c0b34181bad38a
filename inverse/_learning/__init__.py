"""Rewards that are not linear in the weights: small smooth models, and networks."""
