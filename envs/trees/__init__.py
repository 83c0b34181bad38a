"""Games of hidden information, and the formats that they come in."""
