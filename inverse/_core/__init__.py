"""The likelihood: building it, maximising it, and turning it into intervals and diagnostics."""
