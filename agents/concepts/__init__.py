"""Equilibrium concepts: the built-in ones, and the interface for a user's own."""
