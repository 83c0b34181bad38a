"""From a path, a folder, a glob or a frame to parts that can each be read."""

import glob
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from ._cells import text
from ._formats import EXCEL, SUFFIXES, file_part, sheet_part, suffix_of
from ._part import Part


def is_dask(source: Any) -> bool:
    return hasattr(source, "map_partitions")


def frame_part(frame: pd.DataFrame, name: str) -> Part:
    """A pandas frame, whose named index levels count as columns. Its rows are numbered from 0."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    numbered = frame.copy(deep=False)
    numbered.index, numbered.columns = map(pd.RangeIndex, frame.shape)
    return Part(name, list(map(text, frame.columns.tolist())), len(frame), lambda _: numbered)


def open_parts(source: Any, anchors: Collection[str], name: str) -> list[Part]:
    """The parts of `source`. A file's header is its first row that has one of the columns in `anchors`."""
    if isinstance(source, pd.DataFrame | dict):
        return [frame_part(pd.DataFrame(source), name)]
    if isinstance(source, list | tuple) and source:
        return [part for i, one in enumerate(source) for part in open_parts(one, anchors, f"{name} [{i}]")]
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"{name} must be a path, a folder, a glob or a data frame; got {type(source).__name__}"
        )
    given = os.path.expanduser(source)
    if re.match(r"\w{2,}://", given):
        raise ValueError(f"{given} is a URL, and only local files are read; download it first")
    book, _, sheet = given.rpartition("#")
    if suffix_of(Path(book)) in EXCEL and os.path.isfile(book):
        return [sheet_part(Path(book), anchors, sheet)]
    if os.path.isfile(given):
        return [file_part(Path(given), anchors)]
    if os.path.exists(given) and not os.path.isdir(given):
        raise ValueError(
            f"{given} is a pipe or a device, which cannot be read twice; save it to a file first"
        )
    root = Path(given if os.path.isdir(given) else os.path.dirname(re.split(r"[*?[]", given)[0]))
    found = root.rglob("*") if os.path.isdir(given) else map(Path, glob.glob(given, recursive=True))
    paths = [
        p for p in sorted(found) if p.is_file() and not any(n[0] in "._~" for n in p.relative_to(root).parts)
    ]
    parts = []
    for path in (path for path in paths if suffix_of(path) in SUFFIXES):
        parts.append(part := file_part(path, anchors))
        for key, equals, value in (folder.partition("=") for folder in path.parent.relative_to(root).parts):
            if equals and part.find(key) is None:
                part.header.append(key)
                part.constants.append("" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
    if not parts:
        raise FileNotFoundError(
            f"there is no table at {given}; give a file, or a folder or glob of {', '.join(SUFFIXES)}"
        )
    if others := [path.name for path in paths if suffix_of(path) not in SUFFIXES]:
        parts[0].notes.append(
            f"Skipped {len(others):,} file(s) in {given} that are not tables, such as {others[0]}."
        )
    return parts
