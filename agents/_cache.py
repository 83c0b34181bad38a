"""Compiled kernels on disk.

Numba's own cache sees changes only in a kernel's file, though helpers from other files are compiled
into it, and it runs whatever machine code it reads. This one keeps Numba's choice of folder, and
checks each file against its own contents and all the sources that it was compiled from.
"""

import inspect
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from ..envs.archive import atomic

_HERE = Path(__file__).resolve().parent
_SOLVERS = _HERE / "solvers"
_COMPILER = [_HERE / name for name in ("jit.py", "_compiler.py", "_lowering.py")]
_COMPILED = re.compile(rb"^(@(kernel|helper|allocator|extending\.)|define\()", re.MULTILINE)


def watched_sources(source: Path) -> list[Path]:
    """The files whose helpers and constants a kernel in `source` may use.

    They are its own, the compiler's, and those with compiled code in `solvers/` and in its own folder there.
    """
    source = source.resolve()
    own = _compiled_in(source.parent) if source.parent.parent == _SOLVERS else []
    return [source, *_COMPILER, *_compiled_in(_SOLVERS), *own]


class KernelCache(FunctionCache):
    """A cache in which a stale, damaged or unwritable file costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # Read now, on import, since an upgrade may replace the files under a running program.
        sources = b"".join(map(_digest, watched_sources(Path(inspect.getfile(function)))))
        stem = Path(self.cache_path, f"{function.__module__}.{function.__name__}")
        self._cache_file: Any = _Files(stem, sources + numba.__version__.encode())

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


class _Files:
    """A file for each signature: a checksum of `origin` and the compiled code, then that code.

    There is no index, which a failed write could leave pointing at old code.
    """

    def __init__(self, stem: Path, origin: bytes) -> None:
        self.stem, self.origin = stem, origin

    def load(self, key: Any) -> Any:
        try:
            contents = self._path(key).read_bytes()
        except OSError:
            return None
        size = sha256().digest_size
        if contents[:size] != self._checksum(contents[size:]):
            return None
        saved_key, compiled = pickle.loads(contents[size:])
        return compiled if saved_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps((key, compiled))
        with atomic(self._path(key)) as file:
            file.write(self._checksum(payload) + payload)

    def _checksum(self, payload: bytes) -> bytes:
        return sha256(self.origin + payload).digest()

    def _path(self, key: Any) -> Path:
        variant = sha256(repr((key, sys.implementation.cache_tag)).encode()).hexdigest()[:16]
        return Path(f"{self.stem}.{variant}.nbc")


@cache
def _digest(source: Path) -> bytes:
    return sha256(source.read_bytes()).digest()


@cache
def _compiled_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.py")) if _COMPILED.search(path.read_bytes())]
