"""A sheet of an Excel workbook, which openpyxl reads."""

import re
import warnings
import zipfile
from itertools import islice, product
from pathlib import Path
from typing import Any

import pandas as pd

from ..checks import affordable
from ._header import HEADER_ROWS, Sought, title_note
from ._part import Part, frame_part

#: What openpyxl takes for a byte of a workbook's XML, and for a cell.
_XML_BYTES, _CELL_BYTES = 12.0, 250.0


def sheet_part(path: Path, sought: Sought, title: str | None = None) -> Part:
    """The sheet called `title`, or else the one that has the header."""
    book = _workbook(path, values=False)
    sheets = [sheet for sheet in book.worksheets if title in (None, sheet.title)]
    if not sheets:
        raise ValueError(f"{path} has no sheet {title!r}; it has {', '.join(book.sheetnames)}")
    tops = {sheet: _filled(sheet, list(map(list, islice(sheet.values, HEADER_ROWS)))) for sheet in sheets}
    for find in (sought.header, sought.grid_top):
        if tables := [(sheet, skip) for sheet, top in tops.items() if (skip := find(top)) is not None]:
            break
    else:
        raise sought.absent(str(path), next((row for top in tops.values() for row in top if any(row)), ()))
    if len(tables) > 1:
        titles = [sheet.title for sheet, _ in tables]
        raise ValueError(
            f"{path} has tables on the sheets {', '.join(titles)}; name one, as in {path}#{titles[0]}"
        )
    sheet, skip = tables[0]
    affordable(f"reading {path}", _CELL_BYTES * sheet.max_row * sheet.max_column)
    rows = list(map(list, sheet.values))
    faults = _compute(path, sheet, rows, skip)
    rows = _filled(sheet, rows)
    below = skip + 1
    while below < len(rows) and sought.score(rows[below]) >= sought.score(rows[skip]) > 0:
        skip, below = below, below + 1  # The header's cells are merged downwards.
    frame = pd.DataFrame(rows[below:], columns=range(len(rows[skip])), dtype=object)
    part = frame_part(frame, f"{path}#{sheet.title}", rows[skip], first=below + 1)
    part.faults, part.notes = faults, title_note(skip, path)
    return part


def _workbook(path: Path, values: bool) -> Any:
    """A workbook with its formulas, or with the `values` that they last had."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"{path} is not an Excel workbook that can be read: {error}") from None
    affordable(f"reading {path}", _XML_BYTES * size)
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and what saving would lose.
            return openpyxl.load_workbook(path, data_only=values, keep_links=False)
    except MemoryError:
        raise
    except Exception as error:  # A damaged workbook raises whatever the parser of its part does.
        raise ValueError(f"{path} is not an Excel workbook that can be read: {error}") from None


def _filled(sheet: Any, rows: list[list[Any]]) -> list[list[Any]]:
    """`rows` with the value of merged cells in each of them."""
    for merged in sheet.merged_cells.ranges:
        top, left = merged.min_row - 1, merged.min_col - 1
        for i, j in product(range(top, min(merged.max_row, len(rows))), range(left, merged.max_col)):
            rows[i][j] = rows[top][left]
    return rows


def _compute(path: Path, sheet: Any, rows: list[list[Any]], skip: int) -> dict[int, str]:
    """Put each formula's value in `rows`. Returns what is wrong with the columns where one has none.

    Libraries that write formulas do not compute them. They store nothing, or 0 for all, and ask for a
    recalculation. LibreOffice ignores that, and saves the zeros again.
    """
    formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    if not formulas:
        return {}
    with zipfile.ZipFile(path) as archive:
        books = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    computed = _workbook(path, values=True)[sheet.title]
    cells, faults = [computed[formula.coordinate] for formula in formulas], dict[int, str]()
    unchecked = re.search(rb'fullCalcOnLoad="(1|true)"|appName="Calc"', books) is not None
    stale = unchecked and all(cell.value in (None, 0) and cell.value is not False for cell in cells)
    for cell in cells:
        rows[cell.row - 1][cell.column - 1] = cell.value
        if (stale or (cell.value is None and cell.data_type == "n")) and cell.row > skip:
            faults.setdefault(
                cell.column - 1,
                f"{path}#{sheet.title}, cell {cell.coordinate}: its formula has no computed value; open the "
                "workbook in a spreadsheet, recalculate all of it and save it, or write values in its place",
            )
    return faults
