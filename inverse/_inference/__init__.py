"""Intervals, thresholds and tests of the model."""
