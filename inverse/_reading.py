"""Reading a saved fit."""

import math
from dataclasses import replace
from typing import Any
from warnings import warn

from ..envs.archive import Arrays, FilePath, Header, read_archive
from ..envs.game import Game
from ..envs.progress import task
from ..envs.rollouts import Rollouts
from ..envs.storage import unpack
from ._fit import fit, fit_eta
from ._inputs._refusals import opening_saved_fit
from ._model._settings import Settings, Spline
from ._recorded import RecordedFit, with_tests
from ._result import Fit

_WEIGHTS_ONLY = ("eta", "per_step", "ridge")
_OF_ROUNDS = ("serial_independence", "eta_by_round")


def read_fit(path: FilePath) -> Fit:
    """The result that `save` wrote.

    It is fitted again from the saved games, counts and settings, so it answers every question that the
    original did. A warning says if it then differs from the saved findings, as under another version.

    No code is saved. So a fit of a user's own reward model or concept comes back as its findings at level
    0.95, with their tables, plots and report, and its `inputs` to fit again.

    A result of `fit_model_free` comes back from its summed moments, and needs neither its plays nor torch.
    """
    header, arrays = read_archive(path, "fit")
    try:
        options = header["options"] | {"eta": _tuples(header["options"]["eta"])}
        if isinstance(options.get("by"), dict):
            options["by"] = Spline(**options["by"])
        if "model_free" in header:
            from ._model_free._result import ModelFreeFit

            return ModelFreeFit.read(options, header["model_free"], arrays)
        games, plays = _inputs(header, arrays)
        if "record" in header:
            return RecordedFit.read(
                header, arrays, Settings(**options), tuple(zip(games, plays, strict=True))
            )
        with task("Reading"), opening_saved_fit():
            result = _with_tests_of_rounds(_refit(options, games, plays), header["findings"])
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


def _inputs(header: Header, arrays: Arrays) -> tuple[list[Game], list[Rollouts]]:
    games, plays = ([unpack(each, arrays) for each in header[kind]] for kind in ("games", "plays"))
    if header["options"]["cluster"] == "episode":
        plays = [data.replace(episode=data.cluster, cluster=None) for data in plays]
    return games, list(map(_with_stated_stops, games, plays))


def _refit(options: Header, games: list[Game], plays: list[Rollouts]) -> Fit:
    options = options | _without_effect(options, games)
    if options.pop("target") == "eta":
        return fit_eta(games, plays, **{name: options[name] for name in options.keys() - _WEIGHTS_ONLY})
    return fit(games, plays, **options)


def _with_tests_of_rounds(result: Fit, saved: Header) -> Fit:
    """`result` with the saved tests that need the order of the rounds, which counts cannot give again."""
    tests = {name: test for name in _OF_ROUNDS if (test := saved["diagnostics"].get(name)) is not None}
    if not tests:
        return result
    diagnostics = replace(result.diagnostics, **with_tests(tests))
    return replace(result, _source=replace(result._inference, diagnostics=diagnostics))


def _with_stated_stops(game: Game, data: Rollouts) -> Rollouts:
    """The plays with the meaning that version 1 gave to a stop with no flag. No later fit depends on one."""
    if game.live_points(0).all():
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


def _agrees(result: Fit, saved: Header) -> bool:
    """Whether the estimates are the saved ones, to a hundredth of each bounded interval."""
    found = dict(zip(result.names, result.parameters, strict=True))
    pairs = [(found[name], row["estimate"], row) for name, row in saved["weights"].items()]
    pairs += [(result.eta, saved["eta"], saved["eta_interval"])] * (saved["eta_status"] == "estimated")
    close = (
        abs(now - was) <= 0.01 * (ends["high"] - ends["low"]) + 1e-9 * abs(was)
        for now, was, ends in pairs
        if None not in (was, ends["low"], ends["high"])
    )
    before = saved["log_likelihood"]
    return all(close) and (before is None or math.isclose(result.log_likelihood, before, abs_tol=1e-3))
