"""The games that have a name, and their environment ids."""
