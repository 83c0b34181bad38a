"""Solvers for logit equilibria in which each of any number of players has rewards and a value of its own.

Such equilibria need not be unique, so these solvers follow a branch of them.
"""
