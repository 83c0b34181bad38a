"""Everything that reaches the screen: results on standard output, all else on standard error."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

#: Characters with which a label could move the cursor, restyle the terminal or reorder a line.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """`text` with its control characters spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    """Print a result."""
    print(plain(text), flush=True)


def say_json(value: Any) -> None:
    """Print a result as strict JSON, in which a number that is not finite is null."""
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


def say_csv(text: str) -> None:
    """Print a table. Into a file or a pipe it goes unchanged, as UTF-8, so that it can be read back."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def tell(text: str) -> None:
    """Print a notice or an error."""
    print(f"quantal: {plain(text)}", file=sys.stderr, flush=True)


def table(rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Rows of text in aligned columns: those in `left` to the left, the others to the right."""
    from ..inverse.text import aligned

    return "\n".join(aligned([[plain(cell).replace("\n", "\\n") for cell in row] for row in rows], left))


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Show a progress bar for `activity`, on a terminal only, and say once if a kernel has to be compiled."""
    from ..envs.progress import task

    with task(activity):
        from numba.core import event

        class Notice(event.Listener):
            told = False

            def on_start(self, started: Any) -> None:
                if not self.told:
                    self.told, kept = True, started.data["dispatcher"].stats.cache_path is not None
                    remedy = (
                        "No cache folder can be written; set NUMBA_CACHE_DIR to one to compile only once."
                    )
                    later = "Later runs reuse the result." if kept else remedy
                    tell(f"compiling, which can take a minute. {later}")

            def on_end(self, ended: Any) -> None:
                pass

        with event.install_listener("numba:compile", Notice()):
            yield
