"""The `quantal` command. Commands import the library only when they run, so that `--help` is quick."""

from ._start import main

__all__ = ["main"]
