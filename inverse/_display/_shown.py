"""The methods by which every fit shows itself."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ...envs.archive import FilePath
from ._result import Result
from ._summary import one_line, summarise
from ._tables import as_dict, as_frame, as_html, write_csv

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Shown:
    """Text, tables and the report of a `Result`."""

    def summary(self: Result, level: float = 0.95) -> str:
        """The findings as text."""
        return summarise(self, level)

    def to_dict(self: Result, level: float = 0.95) -> dict[str, Any]:
        """The findings as plain JSON values. An infinite limit or estimate is None.

        `eta_status` is "given", "assumed" (1, so that weights are in units of 1 / eta) or "estimated";
        or else "infinite" or "unidentified", and then `eta` is None.
        """
        return as_dict(self, level)

    def to_frame(self: Result, level: float = 0.95) -> "pd.DataFrame":
        """`estimates` as a data frame indexed by name."""
        return as_frame(self, level)

    def to_csv(self: Result, path: FilePath, level: float = 0.95) -> None:
        """Write `to_frame` for a spreadsheet: labels stay text, and an infinite number is an empty cell."""
        write_csv(as_frame(self, level), path)

    def play(self: Result) -> "pd.DataFrame":
        """Observed and fitted shares: a row for each legal action of each decision point that was visited."""
        from ._play import play_frame

        return play_frame(self)

    def plot_play(self: Result) -> "Figure":
        """Observed against fitted play."""
        from ._plots import plot_play

        return plot_play(self)

    def report(
        self: Result,
        path: FilePath,
        level: float = 0.95,
        *,
        title: str | None = None,
        command: str | Sequence[str] | None = None,
        inputs: FilePath | Iterable[FilePath] = (),
    ) -> None:
        """Write the findings as one self-contained HTML page.

        Args:
            command: The command line that repeats the fit, as text or as its arguments.
            inputs: Files, folders or patterns; the page gives each file's name, size and SHA-256.
        """
        from ._report import write_report

        write_report(self, path, level, title, command, inputs)

    def __str__(self: Result) -> str:
        return summarise(self, 0.95)

    def __repr__(self: Result) -> str:
        return one_line(self)

    def _repr_html_(self: Result) -> str:
        return as_html(self)
