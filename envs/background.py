"""Work on other threads.

`ThreadPoolExecutor` refuses work once the main thread has ended, though the program's other threads may go
on for hours. These threads are daemons, which last until all of those have ended too.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
_Inbox: TypeAlias = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: list[_Inbox] = []


def start(task: Callable[[], T]) -> Future[T]:
    """Run `task` at once, on an idle thread or a new one. Wait for it: the program's exit will not."""
    future: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        try:
            Thread(target=_serve, args=(inbox,), name="quantal", daemon=True).start()
        except RuntimeError:  # Python 3.12.0 to 3.12.2 start no thread once the main one has ended.
            _outcome(task, future)()
            return future
    inbox.put((task, future))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        _run(inbox, *inbox.get())  # in a call of its own, so that an idle thread holds on to no arrays


def _run(inbox: _Inbox, task: Callable[[], Any], future: Future[Any]) -> None:
    report = _outcome(task, future)
    _idle.append(inbox)  # before the caller wakes, so that its next task finds this thread
    report()


def _outcome(task: Callable[[], Any], future: Future[Any]) -> Callable[[], None]:
    """Run `task`, and return the call that passes its result or its error to `future`."""
    try:
        return partial(future.set_result, task())
    except BaseException as error:
        return partial(future.set_exception, error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
