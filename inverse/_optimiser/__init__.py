"""Maxima and profiles of a likelihood, whatever its parameters mean."""
