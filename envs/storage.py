"""Games and rollouts to and from archives."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ._columns import OBSERVED, by_name
from ._names import standard_seats
from .archive import Arrays, FilePath, Header, read_archive, write_archive
from .formulas.record import Formula
from .game import Game
from .progress import announced
from .rollouts import Rollouts

_CLASSES = {
    "MarkovGame": ".markov",
    "GeneralSumGame": ".markov",
    "TreeGame": ".trees.tree",
    "Rollouts": ".rollouts",
}
#: Arguments that are stored only where they hold something.
_IF_ANY = ("contexts", "formula", "id_names", "outcome_formula")
_CSR = ("data", "indices", "indptr")


@announced("Saving")
def save(value: Game | Rollouts, path: FilePath, *, game: Game | None = None) -> None:
    """Save a game or plays, for `read_game` or `read_rollouts`. An earlier file stays until this is whole.

    A path that ends in `.npz` gets an archive. Plays may also go to a `.csv`, `.tsv` or `.parquet` table,
    with the labels of `game`, by default the one that they were played in. Renderers are not stored.
    """
    if not isinstance(value, Game | Rollouts):
        raise TypeError(f"save takes a game or Rollouts, then a path; it got {type(value).__name__}")
    if Path(path).suffix.lower() == ".npz":
        write_archive(path, "game" if isinstance(value, Game) else "rollouts", *pack(value))
    elif isinstance(value, Rollouts):
        from .tables._export import write_plays

        write_plays(value, path, game)
    else:
        raise ValueError(f"cannot save a game as {path}; give a name that ends in .npz")


def load(path: FilePath, kind: str) -> Any:
    """The "game" or "rollouts" that `save` put in an archive."""
    header, arrays = read_archive(path, kind)
    try:
        return unpack(header, arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold a valid {kind!r}: {error}") from None


def pack(value: Game | Rollouts, prefix: str = "") -> tuple[Header, Arrays]:
    """A game or plays as JSON values and arrays. With a `prefix`, the arrays can join those of a fit."""
    arrays: Arrays = {}

    def encoded(name: str, item: Any) -> Any:
        if sparse.issparse(item):
            parts = {part: encoded(f"{name}.{part}", getattr(item, part)) for part in _CSR}
            return {"shape": [int(size) for size in item.shape], **parts}
        if isinstance(item, np.ndarray):
            arrays[name] = item
            return {"array": name}
        if isinstance(item, Formula):
            base, own = (None, {}) if item.base is None else pack(item.base, f"{name}.")
            arrays.update(own)
            return {"formula": vars(item) | {"base": base}}
        if isinstance(item, Mapping):  # A long one holds names, which an array stores best.
            keys, values = list(item), list(item.values())
            texts = np.array(values) if values and isinstance(values[0], str) else values
            return {"keys": encoded(f"{name}.keys", np.array(keys)), "values": encoded(name, texts)}
        if isinstance(item, range):
            return {"range": len(item)}
        if isinstance(item, tuple | list):
            return [
                part if type(part) is str else encoded(f"{name}.{i}", part) for i, part in enumerate(item)
            ]
        return item.item() if isinstance(item, np.generic) else item

    base = next(base for base in type(value).__mro__ if base.__name__ in _CLASSES)
    names = [field.name for field in fields(base) if field.init and field.name != "renderer"]
    given = {name: getattr(value, name) for name in names}
    given = {name: item for name, item in given.items() if name not in _IF_ANY or item}
    if isinstance(value, Rollouts):
        absent = [name for name in OBSERVED if given[name] is None]
        absent += ["feature_names"] * (not value.feature_names) + ["round"] * (value.round is None)
        absent += ["seat_names"] * (value.seat_names == standard_seats(value.players))
        given = {name: item for name, item in by_name(given).items() if name not in absent}
    arguments = {name: encoded(prefix + name, item) for name, item in given.items()}
    return {"class": base.__name__, "arguments": arguments}, arrays


def unpack(header: Header, arrays: Arrays) -> Any:
    """The game or plays that `pack` described, checked as when first built."""

    def decoded(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(decoded, item))
        if not isinstance(item, dict):
            return item
        if (formula := item.get("formula")) is not None:
            return Formula(**formula | {"base": formula["base"] and unpack(formula["base"], arrays)})
        if "keys" in item:
            return dict(zip(decoded(item["keys"]).tolist(), decoded(item["values"]), strict=True))
        if "shape" in item:
            matrix = sparse.csr_array(tuple(decoded(item[part]) for part in _CSR), shape=tuple(item["shape"]))
            matrix.check_format()
            return matrix
        return arrays[item["array"]] if "array" in item else range(item["range"])

    build = getattr(import_module(_CLASSES[header["class"]], __package__), header["class"])
    return build(**{name: decoded(item) for name, item in header["arguments"].items()})
