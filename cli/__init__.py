"""The `quantal` command. Commands import the library only when they run, so that `--help` is quick."""

from ._main import main

__all__ = ["main"]
