"""The games of the catalogue, one module each."""
