"""Formulas: their syntax, their design matrices, and the features that they give a game."""
