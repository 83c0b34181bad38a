"""What a game needs besides rewards, estimated from the plays: transitions, outcomes, an opponent."""
