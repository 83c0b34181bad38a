"""Writing a fit to an archive."""

from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from ..agents.concepts.named import NAMED
from ..envs.archive import Arrays, FilePath, Header, write_archive
from ..envs.checks import Floats
from ..envs.game import Game
from ..envs.rollouts import Rollouts
from ..envs.storage import pack
from ._display._result import Result
from ._display._tables import plain
from ._model._settings import Settings
from ._publishing._criteria import Criteria

LEVEL = 0.95  # of the intervals that are saved


class Saveable(Result, Protocol):
    """The public members of `Fit` that are saved."""

    @property
    def games(self) -> tuple[Game, ...]: ...
    @property
    def rewards(self) -> Floats: ...
    @property
    def covariance(self) -> Any: ...
    @property
    def criteria(self) -> Criteria: ...


def write_fit(result: Saveable, path: FilePath) -> None:
    """Save the games, counts and settings, from which a fit can be repeated, and its findings.

    A fit that needs a user's code cannot be repeated, so all of its findings are saved in full.
    """
    settings, arrays = result.settings, dict[str, Any]()
    header: Header = {"options": plain(asdict(settings)), "games": [], "plays": []}
    for i, (game, data) in enumerate(result.inputs):
        hidden = game if settings.target == "eta" else game.replace(weights=None)
        header["games"].append(_packed(hidden, f"games.{i}.", arrays))
        header["plays"].append(_packed(_counted(game, data, settings), f"plays.{i}.", arrays))
    if settings.target == "parameters" or settings.concept not in NAMED:
        header["record"] = _record(result, arrays)
    write_findings(result, path, header, arrays)


def write_findings(result: Result, path: FilePath, header: Header, arrays: Arrays) -> None:
    """Save the findings, with the `header` and `arrays` from which the result comes back."""
    if not str(path).lower().endswith(".npz"):
        raise ValueError(f"cannot save a fit as {path}; give a name that ends in .npz")
    write_archive(path, "fit", header | {"findings": result.to_dict(LEVEL)}, arrays)


def _packed(value: Game | Rollouts, prefix: str, arrays: Arrays) -> Header:
    described, own = pack(value, prefix)
    arrays |= own
    return described


def _counted(game: Game, data: Rollouts, settings: Settings) -> Rollouts:
    """The plays as counts, without the columns that the fit did not read. Clustered episodes stay apart."""
    changes: dict[str, Any] = {} if settings.outcome else {"outcome": None, "outcome_variance": None}
    if settings.cluster in (False, "episode"):
        changes |= dict.fromkeys(data.cluster_names) | {"cluster": data.episode if settings.cluster else None}
    counts = data.replace(**changes).aggregate()
    return counts.replace(step=None) if game.horizon == 1 else counts


def _record(result: Saveable, arrays: Arrays) -> Header:
    """What `findings` leaves out or rounds off. Numbers go to `arrays`, which can hold infinity."""
    found = result.identification
    arrays |= {
        "weights": result.weights,
        "rewards": result.rewards,
        "estimates": np.array([row[1:] for row in result.estimates(LEVEL)], dtype=float),
        "sensitivity": np.array([row[1:] for row in result.sensitivity(LEVEL)], dtype=float),
        "covariance": result.covariance.to_numpy(),
        "unidentified": found.unidentified,
        "identified": np.array(list(found.identified.values())),
    }
    for i, (counts, policies) in enumerate(result.fitted_play):
        arrays |= {f"counts.{i}.{seat}": table for seat, table in enumerate(counts)}
        arrays |= {f"policies.{i}.{seat}": table for seat, table in enumerate(policies)}
    return {
        "names": result.names,
        "rows": [row.name for row in result.estimates(LEVEL)],
        "other_parameters": list(result.other_parameters),
        "identified": list(found.identified),
        "unidentified_others": found.unidentified_others,
        "caveats": result.caveats,
        "has_criteria": not np.isnan(result.criteria.aic),
        "games": [_packed(game, f"fitted.{i}.", arrays) for i, game in enumerate(result.games)],
    }
