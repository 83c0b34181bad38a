"""From a path, a folder, a glob or a frame to parts that can each be read."""

import glob
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from ._excel import sheet_part
from ._formats import EXCEL, SECOND_CHOICE, SUFFIXES, file_part, suffix_of
from ._header import Sought
from ._part import Part, frame_part


def open_parts(source: Any, sought: Sought, name: str) -> list[Part]:
    """The parts of `source`. Errors call a frame `name`."""
    if isinstance(source, pd.DataFrame | dict):
        return [frame_part(pd.DataFrame(source), name)]
    if isinstance(source, list | tuple) and source:
        return [part for i, one in enumerate(source) for part in open_parts(one, sought, f"{name} [{i}]")]
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"{name} must be a path, a folder, a glob or a data frame; got {type(source).__name__}"
        )
    given = os.path.expanduser(source)
    if re.match(r"\w{2,}://", given):
        raise ValueError(f"{given} is a URL, and only local files are read; download it first")
    book, _, sheet = given.rpartition("#")
    if suffix_of(Path(book)) in EXCEL and os.path.isfile(book):
        return [sheet_part(Path(book), sought, sheet)]
    if os.path.isfile(given):
        return [file_part(Path(given), sought)]
    if os.path.exists(given) and not os.path.isdir(given):
        raise ValueError(
            f"{given} is a pipe or a device, which cannot be read twice; save it to a file first"
        )
    return _folder(given, sought)


def _folder(given: str, sought: Sought) -> list[Part]:
    """The tables in a folder and below it, or those that a glob matches."""
    root = Path(given if os.path.isdir(given) else os.path.dirname(re.split(r"[*?[]", given)[0]))
    found = root.rglob("*") if os.path.isdir(given) else map(Path, glob.glob(given, recursive=True))
    paths = [
        p for p in sorted(found) if p.is_file() and not any(n[0] in "._~" for n in p.relative_to(root).parts)
    ]
    tables = [path for path in paths if suffix_of(path) in SUFFIXES]
    tables = [path for path in tables if suffix_of(path) not in SECOND_CHOICE] or tables
    parts = []
    for path in tables:
        parts.append(part := file_part(path, sought))
        for key, equals, value in (folder.partition("=") for folder in path.parent.relative_to(root).parts):
            if equals and part.find(key) is None:
                part.header.append(key)
                part.constants.append("" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
    if not parts:
        raise FileNotFoundError(
            f"there is no table at {given}; give a file, or a folder or glob of {', '.join(SUFFIXES)}"
        )
    if others := sorted(set(paths) - set(tables)):
        parts[0].notes.append(f"Skipped {len(others):,} other file(s) in {given}, such as {others[0].name}.")
    return parts
