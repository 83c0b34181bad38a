"""How kernels are compiled, and how a batch is shared among threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ..envs import background
from ._cache import KernelCache
from ._compiler import Helper, HelperCompiler, KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
#: Work, in payoff entries, below which a second thread costs more than it saves.
THREAD_WORK = 6_000
_LIMITING = threading.Lock()


def kernel(function: F) -> F:
    """Compile an entry point: running without the GIL, and cached on disk if any folder can be written."""
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No such folder; or no source files to check the cache against.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    return _inlined(function, allocates=False)


def allocator(function: F) -> F:
    """A `helper` that makes arrays."""
    return _inlined(function, allocates=True)


def _inlined(function: F, allocates: bool) -> F:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    options = {"nopython": True, "_nrt": allocates, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, Helper(function, targetoptions=options | _OPTIONS, pipeline_class=HelperCompiler))


def readonly(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous read-only view. Kernels take all inputs so, and therefore compile only once."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def threads(work: float) -> int:
    """How many threads `work` payoff entries deserve, at most `numba.get_num_threads()`."""
    if work < THREAD_WORK:
        return 1
    try:
        numba.threading_layer()  # type: ignore[attr-defined]
    except ValueError:  # Asking would start Numba's own pool, which resets torch's thread count.
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


def spread(task: Callable[[int, int], T], size: int, workers: int) -> list[T]:
    """`task(start, stop)` over consecutive pieces of `range(size)`, in order.

    Python threads over GIL-free kernels, unlike Numba's own pool, survive a fork and concurrent callers.
    """
    pieces = min(workers, size)
    if pieces <= 1:
        return [task(0, size)]
    bounds = list(pairwise(size * i // pieces for i in range(pieces + 1)))
    others = [background.start(partial(task, *piece)) for piece in bounds[1:]]
    try:
        first = task(*bounds[0])
    finally:
        for other in others:
            other.exception()  # waits, so that no kernel is still running after an error or Ctrl-C
    return [first, *(other.result() for other in others)]


@contextmanager
def one_blas_thread(workers: int) -> Iterator[None]:
    """Keep BLAS to one thread while `workers` of ours run, since its idle threads spin on their cores.

    The setting belongs to the process, so only the first of several callers changes and restores it.
    """
    if workers == 1 or not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _LIMITING.release()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
