"""What a speed benchmark is, and how it is timed."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Race:
    """One job done by quantal and by a peer, in the same run.

    `units` says how many items (games, steps) each side's call does. `agree` gets both results.
    `peak` measures our side's memory in bytes, where `traced_peak` cannot see it. `clock` times both sides.
    """

    name: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    agree: Callable[[Any, Any], bool] | None = None
    units: tuple[int, int] = (1, 1)
    peak: Callable[[], int] | None = None
    clock: Callable[[], float] = time.perf_counter


def best_time(call, budget=1.0, clock=time.perf_counter):
    """The call's result, and its shortest time in about `budget` seconds of repeats."""
    best, spent = float("inf"), 0.0
    while spent < budget:
        start = clock()
        result = call()
        taken = clock() - start
        best, spent = min(best, taken), spent + taken
    return result, best


def traced_peak(call):
    """The most bytes that the call held in Python objects and arrays. Torch and DuckDB go unseen."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
