"""From a user's games, plays and options to a likelihood whose parameters have names."""
