"""The one format for saved objects, and the one way in which files are written.

An archive is a NumPy `.npz` (a zip of `.npy` arrays) with one more member, `header.json`.
"""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import affordable

FilePath: TypeAlias = str | os.PathLike[str]
Header: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, NDArray[Any]]

VERSION = 2
_HEADER = "header.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError, NotImplementedError)


@contextmanager
def atomic(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    with atomic_path(path) as scratch, open(scratch, "wb") as file:
        yield file


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """As `atomic`, for a library that opens the file itself: Windows lets nobody else hold it open.

    Only a killed process leaves the hidden scratch file behind. Its name says nothing of the format.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device; give the name of a file")
    scratch = target.with_name(f".quantal-{secrets.token_hex(6)}.part")
    try:
        scratch.touch(exist_ok=False)
        yield scratch
        with open(scratch, "r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    except PermissionError as error:
        raise PermissionError(f"cannot write {path}: {error.strerror}") from None
    finally:
        scratch.unlink(missing_ok=True)


def write_archive(path: FilePath, kind: str, header: Header, arrays: Mapping[str, ArrayLike]) -> None:
    """Save a `kind` of object, such as "game", as JSON values and named arrays."""
    text = json.dumps({"format": "quantal", "version": VERSION, "kind": kind, "header": header}, indent=1)
    with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def archive_kind(path: FilePath) -> str:
    """The `kind` that `write_archive` was given."""
    path = Path(path).expanduser()
    with _intact(path), zipfile.ZipFile(path) as archive:
        affordable(f"reading {path}", archive.getinfo(_HEADER).file_size)
        return str(json.loads(archive.read(_HEADER))["kind"])


def read_archive(path: FilePath, kind: str) -> tuple[Header, Arrays]:
    """The header and the arrays that `write_archive` was given."""
    path = Path(path).expanduser()
    with _intact(path), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    affordable(f"reading {path}", sum(member.file_size for member in members))
    with _intact(path), zipfile.ZipFile(path) as archive:
        found = json.loads(archive.read(_HEADER))
        version, held, header = int(found["version"]), found["kind"], found["header"]
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}, and this quantal reads {VERSION}; upgrade it")
    if held != kind:
        raise ValueError(f"{path} holds a saved {held!r}, where a saved {kind!r} is needed")
    arrays = {}
    with _intact(path), zipfile.ZipFile(path) as archive:
        for member in members:
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    arrays[member.filename[:-4]] = np.lib.format.read_array(file, allow_pickle=False)
    return header, arrays


@contextmanager
def _intact(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, TypeError) as error:
        raise ValueError(f"{path} is damaged, or was not saved by quantal: {error}") from None
