"""`python -m quantal.cli`."""

from ._main import main

main()
