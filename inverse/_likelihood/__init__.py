"""Parameters, reward models, and the likelihood of plays."""
