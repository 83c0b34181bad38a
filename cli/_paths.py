"""The files that a command writes, which are checked before its work starts."""

import glob
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = (".png", ".svg", ".pdf")
_TABLES = (".csv", ".tsv", ".parquet")


class Output(NamedTuple):
    """The path given to the option `flag`, if any, and the endings that it may have."""

    flag: str
    path: Path | None
    suffixes: Sequence[str]


class _Rehearsal(Exception):
    """Abandons a write that was begun only to see whether it can be."""


def check_outputs(inputs: Iterable[str | None], *outputs: Output) -> None:
    """Raise unless every output is writable, and is neither an input nor another output."""
    from ..envs.archive import atomic

    sources, taken = [os.path.expanduser(source) for source in inputs if source], dict[Path, str]()
    for flag, path, suffixes in outputs:
        if path is None:
            continue
        target = Path(os.path.realpath(path.expanduser()))
        for source in sources:
            if _reads(source, target):
                raise ValueError(f"{flag} {path} is among the inputs ({source}); write it somewhere else")
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{flag} is {path}; give a name that ends in {' or '.join(suffixes)}")
        if taken.setdefault(target, flag) != flag:
            raise ValueError(f"{taken[target]} and {flag} are both {path}; give each its own file")
        with suppress(_Rehearsal), atomic(path):
            raise _Rehearsal


def save_figure(figure: "Figure", path: Path) -> None:
    """Write `figure` whole or not at all, in the format of the path's ending."""
    from ..envs.archive import atomic

    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _reads(source: str, target: Path) -> bool:
    """Whether reading `source`, a file, folder or glob, would take in `target`, now or once it is written."""
    whole = os.path.realpath(source)
    if os.path.isdir(source):
        if target.suffix.lower() not in _TABLES:
            return False
        found, within = [str(path) for path in Path(source).rglob("*")], target.is_relative_to(whole)
    elif os.path.exists(source):
        found, within = [source], False
    else:
        found = glob.glob(source, recursive=True)
        deep_enough = "**" in source or len(target.parts) == len(Path(whole).parts)
        within = whole != str(target) and deep_enough and fnmatch(str(target), whole.replace("**/", "*"))
    return within or (target.exists() and any(map(target.samefile, filter(os.path.exists, found))))
