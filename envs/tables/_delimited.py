"""CSV and its kin. DuckDB reads the rows of each, from a tidy copy if it cannot read the file itself."""

import codecs
import csv
import gzip
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from .._text import encoding_of
from ._header import HEADER_ROWS, Sought, title_note
from ._part import Part
from ._sql import literal, literal_path

_SEPARATORS = "\t;|, "
#: The header is sought, and the rows are estimated, in this many characters.
_HEAD = 1 << 16
_GZIP_RATIO = 10


@dataclass
class TextFile:
    """A text file, which may be gzipped."""

    path: Path

    @contextmanager
    def _opened(self, mode: str, **options: str) -> Iterator[Any]:
        try:
            with (gzip.open if self.zipped else open)(self.path, mode, **options) as file:  # type: ignore[call-overload]
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not all UTF-8, UTF-16 or Windows-1252 text; save it again as CSV UTF-8"
            ) from None
        except (csv.Error, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise ValueError(f"cannot read {self.path}: {error}") from None

    @property
    def zipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @cached_property
    def encoding(self) -> str:
        with self._opened("rb") as file:
            return encoding_of(file)

    @property
    def is_plain(self) -> bool:
        """Whether it is UTF-8 with no byte-order mark."""
        with self._opened("rb") as file:
            return self.encoding == "utf-8" and file.read(3) != codecs.BOM_UTF8

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with self._opened("rt", encoding=self.encoding) as file:
            yield chain([file.readline().removeprefix("\ufeff")], file)

    @cached_property
    def head(self) -> list[str]:
        """The first lines."""
        found, size = [], 0
        with self.lines() as lines:
            while size < _HEAD and (line := next(lines, "")):
                found.append(line)
                size += len(line)
        return found

    @property
    def rows(self) -> int:
        """About how many lines there are."""
        size = self.path.stat().st_size * (_GZIP_RATIO if self.zipped else 1)
        return size * len(self.head) // max(1, len("".join(self.head)))

    @contextmanager
    def copy(self) -> Iterator[tuple[TextIO, Path]]:
        """A temporary UTF-8 file, which lasts as long as this object."""
        handle, name = tempfile.mkstemp(prefix="quantal-")
        weakref.finalize(self, os.unlink, name)
        with open(handle, "w", encoding="utf-8", newline="") as file:
            yield file, Path(name)


def _records(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass
class Delimited:
    """A file whose header comes after `skip` lines."""

    file: TextFile
    skip: int
    separator: str

    @cached_property
    def header(self) -> list[str]:
        """The names. R's `write.table` gives none to its first column, that of the row names."""
        names, *rows = islice(_records(self.file.head[self.skip :], self.separator), HEADER_ROWS)
        rows = [row for row in rows if row]
        from_r = self.separator in " \t" or self.file.head[self.skip].startswith('"')
        longer = {len(row) for row in rows} == {len(names) + 1} and any(row[-1] for row in rows)
        return ["", *names] if from_r and longer and len({row[0] for row in rows}) == len(rows) else names

    def part(self) -> Part:
        file, top = self.file, self.file.head[self.skip]
        part = Part(str(file.path), self.header, file.rows, self._scan(file.path), separator=self.separator)
        part.line, part.notes = self.line, title_note(self.skip, file.path)
        usual = top.count(self.separator) == len(self.header) - 1 and top.count('"') % 2 == 0
        padded = self.separator == " " or f"{self.separator} " in top
        if usual and not (padded or self.skip) and file.encoding == "utf-8":
            part.mend = self.tidied
        else:
            part.scan = self.tidied()
        return part

    def _scan(self, path: Path) -> str:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.header)))
        zipped = "gzip" if path == self.file.path and self.file.zipped else "none"
        return (
            f"read_csv({literal_path(path)}, delim = {literal(self.separator)}, columns = {{{columns}}}, "
            f"compression = '{zipped}', header = true, auto_detect = false, quote = '\"', escape = '\"', "
            "hive_partitioning = false, buffer_size = 8388608)"
        )

    def tidied(self) -> str:
        """The scan of a copy with one header line, one kind of line end, and rows of one width."""
        with self.file.copy() as (copy, path):
            writer = csv.writer(copy, delimiter=self.separator, lineterminator="\n")
            writer.writerow(range(len(self.header)))
            writer.writerows(row for _, row in self._rows())
        return self._scan(path)

    def line(self, place: int) -> int:
        """The line on which a row starts."""
        with suppress(ValueError, StopIteration):
            return next(islice(self._rows(), place, None))[0]
        return place + self.skip + 2

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row as wide as the header, with its line. Like DuckDB, it passes over empty lines."""
        header, width = self.header, len(self.header)
        named = max((i + 1 for i, name in enumerate(header) if name.strip()), default=width)
        # z-Tree writes all its tables to one file, with their name in the third column, a period at a time.
        z_tree = header[2:4] == ["subjects", "Period"]
        with self.file.lines() as lines:
            reader = _records(islice(lines, self.skip, None), self.separator)
            next(reader)
            end = self.skip + reader.line_num
            for row in reader:
                line, end = end + 1, self.skip + reader.line_num
                if z_tree and (row[2:3] != ["subjects"] or row[2:] == header[2:]):
                    continue
                if len(row) != width:
                    if not row and width > 1:
                        continue
                    if "".join(row if len(row) < named else row[width:]).strip():
                        raise ValueError(
                            f"{self.file.path}, row {line}: there are {len(row)} field(s), but the header "
                            f"has {width}; look for a cut-off row, an open quote, or a {self.separator!r} "
                            "inside a value"
                        )
                    row = (row + [""] * width)[:width]
                elif end > line and any(self._swallows(cell) for cell in row):
                    raise ValueError(
                        f"{self.file.path}, row {line}: a quote opens here and swallows the rows below"
                    )
                yield line, row

    def _swallows(self, cell: str) -> bool:
        """Whether a cell of several lines holds what looks like a whole row."""
        width = len(self.header)
        return width > 1 and any(line.count(self.separator) >= width - 1 for line in cell.split("\n")[1:])


def delimited_part(path: Path, sought: Sought) -> Part:
    file = TextFile(path)
    starts = [(skip, mark) for skip in range(min(HEADER_ROWS, len(file.head))) for mark in _SEPARATORS]
    try:
        rows = {start: next(_records(file.head[start[0] :], start[1])) for start in starts}
        ranks = {
            (skip, mark): (score, mark != " ", -skip, len(row), mark == ",")
            for (skip, mark), row in rows.items()
            if (score := sought.score(row))
        }
    except csv.Error as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if ranks:
        return Delimited(file, *max(ranks, key=ranks.__getitem__)).part()
    for mark in _SEPARATORS:
        if (skip := sought.grid_top([row for start, row in rows.items() if start[1] == mark])) is not None:
            return Delimited(file, skip, mark).part()
    raise sought.absent(str(path), [line for line in file.head if line.strip()][:1])
