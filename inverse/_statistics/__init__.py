"""Tests on counts, and dependence within clusters of plays."""
