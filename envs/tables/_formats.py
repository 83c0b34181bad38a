"""A file of each format as a part."""

import json
import warnings
from pathlib import Path

import pandas as pd

from ..checks import affordable
from ._delimited import TextFile, delimited_part
from ._excel import sheet_part
from ._header import Sought
from ._part import Part, frame_part
from ._sql import Unreadable, fetch, literal, literal_path

_JSON, _PARQUET, EXCEL = (".jsonl", ".ndjson", ".json"), (".parquet", ".pq"), (".xlsx", ".xlsm")
#: Files that often lie beside tables, as their settings or as copies. A folder takes them if it has no other.
SECOND_CHOICE = (".json", ".dta", ".xls")
SUFFIXES = (".csv", ".tsv", ".txt", *_JSON, *_PARQUET, *EXCEL, ".dta", ".xls")
_OTHERS = (".ods", ".numbers", ".sav", ".rds", ".rdata", ".feather", ".pkl", ".npz", ".zip")
_BINARY_EXCEL = b"\xd0\xcf\x11\xe0"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_part(path: Path, sought: Sought) -> Part:
    suffix = suffix_of(path)
    with path.open("rb") as file:
        if suffix in _OTHERS or file.read(4) == _BINARY_EXCEL:
            raise ValueError(f"cannot read {path} as a table; save it as .csv, .xlsx or .parquet")
    if suffix in EXCEL:
        return sheet_part(path, sought)
    if suffix in _PARQUET:
        return _parquet(path)
    if suffix in _JSON:
        return _json(path, "array" if suffix == ".json" else "newline_delimited")
    return _stata(path) if suffix == ".dta" else delimited_part(path, sought)


def _parquet(path: Path) -> Part:
    scan = f"read_parquet({literal_path(path)}, hive_partitioning = false)"
    described = fetch(
        f"SELECT *, (SELECT count(*) FROM {scan}) AS rows FROM (DESCRIBE FROM {scan})", str(path)
    )
    names, types = described["column_name"].tolist(), described["column_type"].tolist()
    return Part(str(path), names, int(described["rows"].iloc[0]), scan, types)


def _stata(path: Path) -> Part:
    """Variables with value labels hold those labels."""
    affordable(f"reading {path}", 8.0 * path.stat().st_size)
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_stata(path)
    except Exception as error:  # A damaged file raises whatever the parser stumbles on.
        raise ValueError(
            f"{path} is not a Stata file that can be read: {' '.join(str(error).split())}"
        ) from None
    return frame_part(frame, str(path), first=1)


def _json_fault(file: TextFile, layout: str) -> str:
    """Where a file stops being JSON, which DuckDB does not count rightly."""
    with file.lines() as lines:
        for number, text in enumerate(["".join(lines)] if layout == "array" else lines):
            try:
                json.loads(text.rstrip() or "{}")
            except json.JSONDecodeError as error:
                return f"; row {number + error.lineno} is not JSON: {error.msg}"
    return ""


def _json(path: Path, layout: str) -> Part:
    """Records in an array, or one on each line. Their keys are the columns, in order of first place."""
    file, source = TextFile(path), path
    start = "".join(file.head).lstrip()[:1]
    layout = layout if start == "[" else "newline_delimited"
    if not file.is_plain:
        with file.lines() as lines, file.copy() as (copy, source):
            copy.writelines(lines)
    arguments = f"{literal_path(source)}, format = '{layout}', hive_partitioning = false"
    needed = f"{path} must hold one JSON object for each row, in an array or on a line of its own"
    try:
        keys = fetch(
            "SELECT key, count(*) AS rows, bool_and(nested) AS nested FROM ("
            "SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place, nested FROM ("
            "SELECT json_keys(json) AS keys, json_type(json, '$.*')[1] IN ('OBJECT', 'ARRAY') AS nested "
            f"FROM read_json_objects({arguments}))) GROUP BY key ORDER BY min(place), key",
            str(path),
        )
    except Unreadable:
        raise ValueError(f"{needed}{_json_fault(file, layout)}") from None
    if keys.empty or (keys["rows"].max() == 1 and keys["nested"].all()):
        raise ValueError(f"{needed}, as pandas writes with orient='records'")
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys["key"] if key)
    scan = f"read_json({arguments}, columns = {{{columns}}}, records = true)"
    header = [key for key in keys["key"] if key]
    return Part(str(path), header, int(keys["rows"].max()), scan, decimal=".", owner=file)
