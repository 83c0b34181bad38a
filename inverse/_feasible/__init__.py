"""Feasible sets of weights, and what follows from them."""
