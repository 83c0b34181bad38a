"""Tests of minimax play that need no model: equal payoffs across actions, and serial independence."""
