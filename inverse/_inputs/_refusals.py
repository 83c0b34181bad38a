"""Refusals of plays that are too thin for a valid answer. A fit that was saved before them still opens."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_WAIVED: ContextVar[list[str] | None] = ContextVar("waived", default=None)


def refuse(cause: str) -> None:
    """Raise a `ValueError`, unless a saved fit is being opened."""
    if (causes := _WAIVED.get()) is None:
        raise ValueError(cause)
    causes.append(cause)


def waived() -> tuple[str, ...]:
    """The warning for a fit that is being opened, if it would be refused."""
    causes = _WAIVED.get()
    return (f"These estimates are not valid, and a new fit is refused: {causes[-1]}.",) if causes else ()


@contextmanager
def opening_saved_fit() -> Iterator[None]:
    """Turn refusals into warnings that lead the summary."""
    token = _WAIVED.set([])
    try:
        yield
    finally:
        _WAIVED.reset(token)
