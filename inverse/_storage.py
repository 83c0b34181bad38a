"""Fits to and from archives."""

import math
from dataclasses import asdict
from typing import Any
from warnings import warn

import numpy as np

from ..envs.archive import Arrays, FilePath, Header, read_archive, write_archive
from ..envs.game import Game
from ..envs.markov import MarkovGame
from ..envs.rollouts import CLUSTERS, Rollouts
from ..envs.storage import pack, unpack
from ._display._tables import plain
from ._fit import fit, fit_eta
from ._inputs._refusals import opening_saved_fit
from ._model._settings import Settings
from ._results import EtaFit, Fit, LinearResult

_WEIGHTS_ONLY = ("eta", "per_step", "ridge")


def write_fit(result: LinearResult, path: FilePath) -> None:
    """What `LinearResult.save` does."""
    if not str(path).lower().endswith(".npz"):
        raise ValueError(f"cannot save a fit as {path}; give a name that ends in .npz")
    settings, arrays = result.settings, dict[str, Any]()
    header: Header = {"options": plain(asdict(settings)), "games": [], "plays": []}
    for i, (game, data) in enumerate(result._inputs):
        hidden = game.replace(weights=None) if settings.target == "weights" else game
        for kind, value in (("games", hidden), ("plays", _counted(game, data, settings))):
            described, own = pack(value, f"{kind}.{i}.")
            header[kind].append(described)
            arrays |= own
    write_archive(path, "fit", header | {"findings": result.to_dict()}, arrays)


def read_fit(path: FilePath) -> Fit | EtaFit:
    """The result that `save` wrote.

    It is fitted again from the saved games, counts and settings, so it answers every question that the
    original did. A warning says if it then differs from the saved findings, as under another version.
    """
    header, arrays = read_archive(path, "fit")
    try:
        with opening_saved_fit():
            result = _refit(header, arrays)
        same = _agrees(result, header["findings"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold a valid 'fit': {error}") from None
    if not same:
        warn(
            f"this version of quantal does not reproduce the estimates saved in {path}; "
            "the earlier ones are under 'findings' in the archive's header.json",
            stacklevel=2,
        )
    return result


def _counted(game: Game, data: Rollouts, settings: Settings) -> Rollouts:
    """The plays as counts, without the columns that the fit did not read. Clustered episodes stay apart."""
    changes: dict[str, Any] = {} if settings.outcome else {"outcome": None, "outcome_variance": None}
    if settings.cluster in (False, "episode"):
        changes |= dict.fromkeys(CLUSTERS) | {"cluster": data.episode if settings.cluster else None}
    counts = data.replace(**changes).aggregate()
    return counts.replace(step=None) if game.horizon == 1 else counts


def _refit(header: Header, arrays: Arrays) -> Fit | EtaFit:
    options = dict(header["options"])
    games, plays = ([unpack(each, arrays) for each in header[kind]] for kind in ("games", "plays"))
    if options["cluster"] == "episode":
        plays = [data.replace(episode=data.cluster, cluster=None) for data in plays]
    options |= _without_effect(options, games)
    plays = list(map(_with_stated_stops, games, plays))
    if options.pop("target") == "eta":
        return fit_eta(games, plays, **{name: options[name] for name in options.keys() - _WEIGHTS_ONLY})
    return fit(games, plays, **options | {"eta": _tuples(options["eta"])})


def _with_stated_stops(game: Game, data: Rollouts) -> Rollouts:
    """The plays with the meaning that version 1 gave to a stop with no flag. No later fit depends on one."""
    if not (isinstance(game, MarkovGame) and game.terminal.any()):
        return data
    return data.replace(stops="terminated" if data.terminated is None else "truncated")


def _without_effect(options: Header, games: list[Game]) -> Header:
    """The defaults of options that a version 1 fit could hold, though they had no effect on it."""
    defaults: Header = {} if options["seat"] is not None else {"opponent_entropy": True}
    if all(game.horizon == 1 for game in games):
        return defaults | {"transitions": None, "ridge": None}
    uses_ridge = options["transitions"] == "ridge" or ("method" in options and not options["transitions"])
    return defaults if uses_ridge else defaults | {"ridge": None}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _agrees(result: Fit | EtaFit, saved: Header) -> bool:
    """Whether the estimates are the saved ones, to a hundredth of each bounded interval."""
    found = dict(zip(result.names, np.ravel(getattr(result, "weights", ())), strict=True))
    pairs = [(found[name], row["estimate"], row) for name, row in saved["weights"].items()]
    pairs += [(result.eta, saved["eta"], saved["eta_interval"])] * (saved["eta_status"] == "estimated")
    close = (
        abs(now - was) <= 0.01 * (ends["high"] - ends["low"]) + 1e-9 * abs(was)
        for now, was, ends in pairs
        if None not in (was, ends["low"], ends["high"])
    )
    before = saved["log_likelihood"]
    return all(close) and (before is None or math.isclose(result.log_likelihood, before, abs_tol=1e-3))
