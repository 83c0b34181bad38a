"""`python -m quantal.cli`."""

from ._start import main

main()
