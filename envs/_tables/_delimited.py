"""The rows of a CSV file. pandas parses them, once they are known to be as wide as the header."""

import csv
import gzip
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ._part import Kind

#: From this many rows, labels are read faster as categories.
CATEGORY_ROWS = 5000
#: Before 3.1, pandas rounds off the last digits of a number unless asked not to.
_EXACT: Any = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}


@contextmanager
def opened(path: Path, skip: int = 0) -> Iterator[TextIO]:
    """A text file, which may be gzipped, after its first `skip` lines."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            for _ in range(skip):
                file.readline()
            yield file
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it again as CSV UTF-8, or as .xlsx") from None
    except (csv.Error, pd.errors.ParserError, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


@dataclass(frozen=True)
class Delimited:
    """A file whose `header` comes after `skip` lines."""

    path: Path
    skip: int
    separator: str
    header: list[str]

    def load(self, kinds: Mapping[int, Kind]) -> pd.DataFrame:
        """Some columns, indexed by line. Each stays text unless its numbers say all that the text does."""
        lines, quoted = self._survey()
        label = "category" if len(lines) >= CATEGORY_ROWS else object
        types = {i: label for i in kinds if kinds[i] == "label"}
        frame = self._parse(list(kinds), types, quoted)
        if again := [
            i for i in sorted(kinds) if types.get(i) is not object and self._doubtful(frame[i], kinds[i])
        ]:
            frame[again] = self._parse(again, dict.fromkeys(again, object), quoted)
        frame.index = lines
        return frame

    def _doubtful(self, cells: "pd.Series[Any]", kind: Kind) -> bool:
        """As labels and ids, 01 and 1 differ. In a count, or among semicolons, 1.200 may be 1200."""
        if kind in ("count", "number"):
            return cells.dtype.kind == "f" and (kind == "count" or self.separator == ";")
        found = pd.api.types.infer_dtype(getattr(cells.dtype, "categories", cells))
        return self._padded if found == "integer" else found != "string"

    @cached_property
    def _padded(self) -> bool:
        """Whether some cell may start like 01, +1 or -0."""
        for block in self._blocks():
            codes = np.frombuffer(b"\n" + block + b"\n\n", np.uint8)
            before, first, second, third = codes[:-3], codes[1:-2], codes[2:-1], codes[3:]
            odd = (first == ord("0")) & (second - ord("0") < 10) | (first == ord("+"))
            odd |= (first == ord("-")) & (second == ord("0")) & (third != ord("."))
            if (odd & ((before <= ord('"')) | (before == ord(self.separator)))).any():
                return True
        return False

    def _blocks(self) -> Iterator[bytes]:
        """The lines below the header, some thousands at a time."""
        with opened(self.path, self.skip + 1) as file:
            while block := file.read(1 << 17) + file.readline():
                yield block.encode()

    def _parse(self, columns: list[int], types: dict[int, Any], quoted: bool) -> pd.DataFrame:
        blanks: Any = {i: [""] for i in columns if i not in types}
        with opened(self.path, self.skip) as file:
            frame: pd.DataFrame = pd.read_csv(
                file,
                sep=self.separator,
                header=0,
                names=range(len(self.header)),
                index_col=False,
                usecols=columns or [0],
                dtype=types,
                keep_default_na=False,
                na_values=blanks,
                skip_blank_lines=False,
                skipinitialspace=quoted,
                low_memory=False,
                **_EXACT,
            )
        return frame

    def _survey(self) -> "tuple[pd.Index[int], bool]":
        """The line on which each row starts, and whether there are quotes.

        In most files the separators and quotes alone show that each line is one whole row.
        """
        width, first = len(self.header), self.skip + 2
        row = (self.separator * (width - 1) + "\n").encode()
        cells = bytes(range(256)).translate(None, row + b'"\r')
        rows, even, quoted = 0, True, False
        for block in self._blocks():
            marks = block.translate(None, cells) + b"\n" * (not block.endswith(b"\n"))
            if b'"' in marks:
                marks, quoted = marks.replace(b'""', b""), True
            if b"\r" in marks and marks.count(b"\r") == block.count(b"\r\n"):
                marks = marks.replace(b"\r", b"")
            rows += len(marks) // width
            even = even and marks == row * (len(marks) // width)
        return pd.RangeIndex(first, first + rows) if even else pd.Index(self._lines()), quoted

    def _lines(self) -> np.typing.NDArray[np.int64]:
        """The line on which each row starts. pandas would let a row of the wrong width pass."""
        lines, width, first = [], len(self.header), self.skip + 2
        named = max(i for i, name in enumerate(self.header) if name.strip()) + 1
        with opened(self.path, self.skip + 1) as file:
            reader, end = csv.reader(file, delimiter=self.separator, skipinitialspace=True), first
            for row in reader:
                line, end = end, first + reader.line_num
                lines.append(line)
                if len(row) != width:
                    if "".join(row if len(row) < named else row[width:]).strip():
                        raise ValueError(
                            f"{self.path}, row {line}: there are {len(row)} field(s), but the header has "
                            f"{width}; look for a cut-off row, an open quote, or a {self.separator!r} inside "
                            "a value"
                        )
                elif end > line + 1 and row[-1].count(self.separator) >= width - 1 > 0:
                    raise ValueError(
                        f"{self.path}, row {line}: a quote opens here and swallows the rows below; close it"
                    )
        return np.array(lines, dtype=np.int64)
