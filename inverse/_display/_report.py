"""A result as one self-contained HTML page."""

import glob
import hashlib
import io
import math
import os
import platform
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from html import escape
from importlib import metadata, resources
from pathlib import Path
from string import Template
from warnings import catch_warnings, filterwarnings

import matplotlib
from matplotlib.figure import Figure

from ...agents.figures import short
from ...envs.archive import FilePath, atomic
from ...envs.progress import announced
from ._findings import basis, cautions, headline, rounded, sentences
from ._model_free import ModelFree
from ._play import places, play_frame
from ._plots import plot_estimates, plot_play
from ._result import Estimate, Result, is_scaled_by_eta
from ._summary import checks, heading, is_runaway, warnings
from ._tables import html_table, regressions_html, tag

MOST_ACTIONS = 60  # rows in the table of play
OTHER_CHECKS = (
    "Simultaneity tests whether the players chose without seeing each other's move. A decision point is a "
    "situation in which one player chooses."
)


@announced("Summarising")
def write_report(
    result: Result,
    path: FilePath,
    level: float,
    title: str | None,
    command: str | Sequence[str] | None,
    inputs: FilePath | Iterable[FilePath],
) -> None:
    """What `Result.report` does. Text reaches the page only through `escape`, `tag` or Matplotlib."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"cannot write a report as {path}; give a name that ends in .html")
    versions = [f"{name} {metadata.version(name)}" for name in ("quantal", "numpy", "scipy", "numba")]
    text = {
        "title": title or ("Rewards behind the play" if result.names else "Precision of the play"),
        "headline": headline(result, level),
        "level": f"{100 * level:g}%",
        "basis": basis(result),
        "heading": heading(result),
        "other_checks": "" if ModelFree.of(result) else OTHER_CHECKS,
        "versions": f"{', '.join(versions)} and Python {platform.python_version()}",
    }
    parts = {
        "cautions": _paragraphs(cautions(result), "caution"),
        "sentences": "".join(tag("li", each) for each in sentences(result, level)),
        "limits": _paragraphs(_limits(result, level)),
        "warnings": _paragraphs(each for each in warnings(result) if each not in result.caveats),
        "checks": html_table((), checks(result).items()),
        "regressions": regressions_html(result),
        "notes": _paragraphs(result.notes),
        **_repeat(result, level, command, inputs),
        **_estimates(result, level),
        "play": "" if ModelFree.of(result) else _template("_report_play.html").substitute(_play(result)),
    }
    page = _template("_report.html").substitute({name: escape(value) for name, value in text.items()} | parts)
    with atomic(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _template(name: str) -> Template:
    return Template(resources.files(__package__).joinpath(name).read_text("utf-8"))


def _paragraphs(texts: Iterable[str], kind: str = "") -> str:
    return "\n".join(tag("p", text, kind) for text in texts)


def _svg(figure: Figure, name: str) -> str:
    """The figure as an element. Its text is left for the browser, which has fonts for every script."""
    picture = io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "svg.image_inline": True}),
        catch_warnings(),
    ):
        filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            picture, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return "<svg" + picture.getvalue().partition("<svg")[2]


def _estimates(result: Result, level: float) -> dict[str, str]:
    rejected = result.diagnostics.rejected

    def line(row: Estimate, wide: Estimate) -> tuple[str, ...]:
        if not row.identified:
            return row.name, "not identified", *[""] * (2 + 2 * rejected)
        ranges = (row, wide) if rejected else (row,)
        ends = (
            rounded(end, each) if math.isfinite(end) else "no limit" for each in ranges for end in each[2:4]
        )
        return row.name, "unbounded" if is_runaway(result, row) else rounded(row.estimate, row), *ends

    head = ("", "Best fit", "From", "To", *("Sensitivity from", "To") * rejected)
    rows = map(line, result.estimates(level), result.sensitivity(level))
    return {
        "estimates": html_table(head, rows, range(1, len(head))),
        "estimates_plot": _svg(plot_estimates(result, level, {}), "estimates"),
    }


def _limits(result: Result, level: float) -> list[str]:
    rows = result.estimates(level)
    said = [" ".join(result.identification.statements)] * bool(result.identification.statements)
    free = ModelFree.of(result)
    if not all(row.identified for row in rows) and not (free and free.found.weak):
        said.append(
            "“Not identified” means that different values lead to exactly the same play, so more plays of "
            "the same kind would not determine it. Plays of a different game with the same rewards could."
        )
    if any(row.identified and math.isinf(row.high - row.low) for row in rows):
        said.append(
            "“Identified” means only that enough plays would determine a value. Where an interval has no "
            "limit, these plays are too few: arbitrarily large values fit them about as well as the best one."
        )
    if is_scaled_by_eta(result):
        said.append(
            "The overall scale is not identified: precise players with small stakes act like noisy ones "
            "with large stakes. The weights are therefore in units of 1 / eta."
        )
    said.append(
        "Whatever the game leaves out, such as another motive or what a player knows, is not measured."
    )
    return said


def _play(result: Result) -> dict[str, str]:
    frame = play_frame(result, MOST_ACTIONS)
    where, whole = places(frame), frame.attrs["rows"]
    shown = frame[["player", "action", "count", "observed", "fitted"]].itertuples(index=False)
    rows = [
        (place, player, action, f"{count:,.0f}", f"{observed:.1%}", f"{fitted:.1%}")
        for place, (player, action, count, observed, fitted) in zip(where, shown, strict=True)
    ]
    skip = int(not any(where))
    head = ("Where", "Player", "Action", "Times", "Observed", "Fitted")
    some = f" for the {len(frame)} actions in the most visited states, of {whole:,}" * (len(frame) < whole)
    return {
        "play": html_table(head[skip:], (row[skip:] for row in rows), range(3 - skip, 6)),
        "play_plot": _svg(plot_play(result), "play"),
        "play_title": f"The numbers{some}",
        "play_open": " open" * (len(frame) <= 30),
    }


def _repeat(
    result: Result, level: float, command: str | Sequence[str] | None, inputs: FilePath | Iterable[FilePath]
) -> dict[str, str]:
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    files = [(name, _digest(file)) for source in sources for name, file in _files(source)]
    free = ModelFree.of(result)
    games = [("Game", "none; only observations and features")] * bool(free) + [
        row
        for game, data in (() if free else result.inputs)
        for row in (
            ("Game", repr(game).strip("<>").replace(", weights unknown", "")),
            ("Plays", f"{data.multiplicity.sum():,.0f}"),
        )
    ]
    settings = {"level": level} | asdict(result.settings)
    shown = {name: "not given" if value is None else short(value, 200) for name, value in settings.items()}
    line = command if command is None or isinstance(command, str) else shlex.join(command)
    return {
        "command": tag("pre", line) if line else "",
        "inputs": f'<h3>Input files</h3><div class="pairs">{html_table((), files)}</div>' * bool(files),
        "games": html_table((), games),
        "settings": html_table((), shown.items()),
    }


def _files(source: FilePath) -> list[tuple[str, Path]]:
    """The files of a path, folder or pattern, each with a name that says nothing of where they are kept."""
    path = Path(source).expanduser()
    if not path.exists() and (book := Path(str(path).rpartition("#")[0])).is_file():  # book.xlsx#sheet
        path = book
    found = []
    for each in [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True))):
        inside = sorted(each.rglob("[!.]*")) if each.is_dir() else [each]
        found += [(file.relative_to(each.parent).as_posix(), file) for file in inside if file.is_file()]
    if not found:
        raise FileNotFoundError(f"the report's inputs name {source}, but there is no such file")
    return found


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.stat().st_size:,} bytes, SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"
