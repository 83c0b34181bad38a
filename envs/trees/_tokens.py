"""The words, labels and numbers of a Gambit file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from reprlib import repr as brief
from typing import TypeVar

T = TypeVar("T")
TEXT, WORD = r'"(?:[^"\\]++|\\.)*+"', r'[^\s,{}"]++'
# Quoted text, whose closing quote may be missing; a brace; or a word. Commas count as spaces.
_TOKEN = re.compile(f"{TEXT}?|[{{}}]|{WORD}", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\])')


def distinct(names: Sequence[str], numbers: Sequence[int] | None = None) -> list[str]:
    """`names`, where a blank one becomes its number and a repeated one becomes "name#number"."""
    counts = Counter(names)
    taken, made = {name for name in names if name and counts[name] == 1}, []
    for name, number in zip(names, range(1, len(names) + 1) if numbers is None else numbers, strict=True):
        if not name or counts[name] > 1:
            name = f"{name}#{number}" if name else str(number)
            while name in taken:
                name += f"#{number}"
            taken.add(name)
        made.append(name)
    return made


def unquoted(token: str) -> str:
    return _ESCAPE.sub(r"\1", token[1:-1]) if "\\" in token else token[1:-1]


def value(word: str) -> float:
    """A decimal or a fraction; NaN if it is neither, or too large."""
    top, slash, bottom = word.partition("/")
    try:
        found = float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        return math.nan
    return found if abs(found) < 1e290 else math.nan


class Tokens:
    """A file's tokens from `start`, read one at a time. `next` is the one ahead, and "" at the end."""

    def __init__(self, source: str, start: int = 0) -> None:
        self.source, self._rest, self.next = source, _TOKEN.finditer(source, start), ""
        self.take()

    @property
    def position(self) -> int:
        """Where the `next` token starts."""
        return self._match.start() if self._match else len(self.source)

    def error(self, problem: str) -> ValueError:
        line = self.source.count("\n", 0, self.position) + 1
        return ValueError(f"line {line}: {problem}")

    def wanted(self, what: str) -> ValueError:
        return self.error(f"expected {what}, but found {brief(self.next) if self.next else 'the end'}")

    def take(self) -> str:
        self._match = match = next(self._rest, None)
        token, self.next = self.next, match[0] if match else ""
        return token

    def expect(self, *allowed: str) -> str:
        if self.next not in allowed:
            raise self.wanted(" or ".join(repr(token) if token else "the end" for token in allowed))
        return self.take()

    def text(self, optional: bool = False) -> str:
        if len(self.next) > 1 and self.next[0] == self.next[-1] == '"':
            return unquoted(self.take())
        if optional:
            return ""
        raise self.wanted("text in quotes")

    def index(self) -> int:
        if not (self.next.isdecimal() and len(self.next) < 19):
            raise self.wanted("a whole number")
        return int(self.take())

    def number(self) -> float:
        if math.isnan(found := value(self.next)):
            raise self.wanted("a finite number")
        self.take()
        return found

    def until(self, end: str, item: Callable[[], T]) -> list[T]:
        items = []
        while self.next != end:
            items.append(item())
        self.take()
        return items

    def braced(self, item: Callable[[], T]) -> list[T]:
        self.expect("{")
        return self.until("}", item)
