"""Games and policies from OpenSpiel."""
