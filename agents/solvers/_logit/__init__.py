"""Solvers for logit equilibria in which each player has rewards and a value of its own.

Such equilibria need not be unique, so these solvers follow the principal branch.
"""
