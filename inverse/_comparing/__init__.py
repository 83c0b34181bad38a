"""Agents compared by the rewards that they act as if they had."""
