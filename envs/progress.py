"""One progress bar on a terminal, for whichever long call is running.

Calls announce themselves as tasks, which may nest. A watcher thread draws the tasks that have lasted
`DELAY`, so a quick call draws nothing and a long one needs no loop of its own to be seen.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

P = ParamSpec("P")
T = TypeVar("T")

#: Seconds before a task is drawn. A bar that is gone sooner only flickers.
DELAY = 1.0
_FRAME = 0.1


@dataclass(eq=False)
class Task:
    """Some work under way. Its owner may change `activity` and `done` at any time.

    Attributes:
        total: How much there is to do, if that is known. Without it the bar pulses.
        shown: If False, nothing is drawn while the task lasts.
    """

    activity: str
    total: float | None = None
    shown: bool = True
    done: float = 0
    started: float = field(default_factory=time.monotonic)


@contextmanager
def task(activity: str, total: float | None = None, shown: bool = True) -> Iterator[Task]:
    """Announce the work of a `with` block."""
    work = Task(activity, total, shown)
    if not _is_watched():
        yield work
        return
    try:
        _screen.add(work)
        yield work
    finally:
        _screen.remove(work)


def announced(activity: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Announce each call of a function."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def call(*arguments: P.args, **options: P.kwargs) -> T:
            if not _is_watched():
                return function(*arguments, **options)
            with task(activity):
                return function(*arguments, **options)

        return call

    return decorate


def counted(activity: str, items: Collection[T]) -> Iterator[T]:
    """The `items`, with a bar that counts them."""
    with task(activity, len(items)) as work:
        for item in items:
            yield item
            work.done += 1


def _is_watched() -> bool:
    """Whether this is the main thread of the main process, on a terminal. Workers would draw over it."""
    if not _is_terminal(sys.stderr) or os.environ.get("QUANTAL_PROGRESS") == "0":
        return False
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # At exit, no watcher can start.
        return False
    from multiprocessing import parent_process

    return parent_process() is None


def _is_terminal(stream: object) -> bool:
    try:
        return bool(stream.isatty())  # type: ignore[attr-defined]
    except (AttributeError, ValueError):  # None, a logger with only `write`, or a closed file.
        return False


class _Screen:
    """The tasks under way, outermost first, and the line that shows them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._tasks: list[Task] = []
        self._watching = False
        self._live: Live | None = None

    def forget(self) -> None:
        """In a forked child, leave the tasks and their line to the parent."""
        self._tasks, self._watching, self._live = [], False, None
        self.lock.release()

    def add(self, work: Task) -> None:
        with self.lock:
            self._tasks.append(work)
            if not self._watching:
                threading.Thread(target=self._watch, name="quantal-progress", daemon=True).start()
                self._watching = True

    def remove(self, work: Task) -> None:
        """End `work` and what it began. The line is erased before the caller can print."""
        with self.lock:
            if work in self._tasks:
                del self._tasks[self._tasks.index(work) :]
            if self._live is not None and not self._visible():
                live, self._live = self._live, None
                live.stop()

    def _visible(self) -> list[Task]:
        if not all(each.shown for each in self._tasks):
            return []
        return [each for each in self._tasks if time.monotonic() - each.started >= DELAY]

    def _watch(self) -> None:
        while True:
            time.sleep(_FRAME)
            with self.lock:
                if not self._tasks:
                    self._watching = False
                    return
                if visible := self._visible():
                    self._draw(visible)

    def _draw(self, tasks: list[Task]) -> None:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            # Prints go above the bar, which is on standard error; so those for a file must be left alone.
            self._live = Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=_is_terminal(sys.stdout),
            )
            self._live.start()
        self._live.update(_line(tasks), refresh=True)


def _line(tasks: list[Task]) -> "Table":
    """Every activity, the share done of the outermost task that knows it, and the time so far."""
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    measured = next((each for each in tasks if each.total), Task(""))
    line = Table.grid(*(Column(no_wrap=True) for _ in range(4)), padding=(0, 1))
    line.add_row(
        Text(": ".join(dict.fromkeys(each.activity for each in tasks))),
        ProgressBar(measured.total, measured.done, width=30),
        f"{measured.done / measured.total:.0%}" if measured.total else "",
        str(timedelta(seconds=int(time.monotonic() - tasks[0].started))),
    )
    return line


_screen = _Screen()
if hasattr(os, "register_at_fork"):  # A child forked in mid-frame would inherit the console's held lock.
    os.register_at_fork(
        before=_screen.lock.acquire, after_in_parent=_screen.lock.release, after_in_child=_screen.forget
    )
