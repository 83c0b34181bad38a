"""Which of a general-sum game's equilibria the plays come from."""
