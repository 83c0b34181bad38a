"""A comparison from observations and features, by `fit_model_free`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...agents.concepts.base import Concept
from ...agents.concepts.named import as_concept
from ...envs.checks import Eta, Floats
from ...envs.progress import counted
from ...envs.rollouts import Rollouts
from .._contrasts import flat_weights
from .._model._settings import ModelFreeSettings
from .._result import Fit
from ..text import listed
from ._comparison import Comparison, Score
from ._entries import STATED_EXPERT, expert_note, naming
from ._outside import Outside
from ._rewards import ReferenceReward, unless_zero
from ._stated import as_array, labelled

NO_GAME = (
    "TV, KL, exploitability, transfer and cross-play are left out: they need the reference reward's "
    "equilibrium, which cannot be computed without a table of states."
)
#: The options that go to `fit_model_free`.
FOR_FITS = ("discount", "encoder", "progress", "seed")


def compare_without_game(
    outside: Outside,
    players: Mapping[str, Any],
    leader: str | None,
    weights: Any,
    eta: Eta,
    concept: str | Concept | None,
    level: float,
    radius: float | None,
    options: Mapping[str, Any],
) -> Comparison:
    """`compare`, with its arguments checked. `leader` is the expert's name among the `players`."""
    weights = outside.weights if weights is None and leader is None else weights
    if weights is None and leader is None:
        raise ValueError("there is no reward to compare with; give weights=, or name an expert")
    stated = _stated(players, leader)
    given = {name: player for name, player in players.items() if name not in stated}
    if not given:
        raise ValueError(
            "without a game, the distance between rewards is computed from a player's plays, but every "
            "player is given as weights; add plays, a fit or agents as one more player"
        )
    options = {"concept": concept and as_concept(concept).name, "seat": outside.seat, **options}
    options = _as_trained(given, _agreed(given, eta, options))
    given = outside.played(given)
    names = _feature_names(given)
    truth = None if weights is None else flat_weights("weights", weights, names, (len(names),))
    for name, value in stated.items():
        with naming(name):
            stated[name] = flat_weights("weights", value, names, (len(names),))

    fits = {
        name: _fit(name, player, eta, {"discount": outside.discount} | options)
        for name, player in counted("Players", given.items())
    }
    if len(concepts := {result.settings.concept for result in fits.values()}) > 1:
        raise ValueError(
            f"the players' plays have different default concepts, {listed(sorted(concepts))}; give concept="
        )
    if truth is None:
        assert leader is not None
        source, metric = leader, _metric(fits[leader], level)
        reference = ReferenceReward.of_expert(fits[leader], True, level, lambda at: unless_zero(metric, at))
    else:
        source, metric = _nearest(fits, truth, level)
        reference = ReferenceReward(truth, metric, level)
    notes = [NO_GAME, *_notes(fits, source, reference), *expert_note(leader, reference)]
    notes += [f"{name!r} is read as weights, so nothing is fitted." for name in stated]
    etas = tuple(np.broadcast_to(eta, fits[source].settings.seats).astype(float).tolist())
    sets = {
        name: result.feasible_set(level, radius) for name, result in fits.items() if not _is_uniform(result)
    }

    def score(name: str) -> Score:
        if name in stated:
            return reference.score_stated(stated[name])
        if name in sets:
            return reference.score_fit(fits[name], sets[name], sampled=True)
        if len(reference.metric) or (truth is not None and len(unless_zero(_identified(fits[name]), truth))):
            return Score(distance=1.0, scale=0.0, scale_low=0.0, scale_high=0.0)  # under any metric
        return Score()

    scores, fitted = {name: score(name) for name in players}, {name: fits[name] for name in sets}
    return Comparison(
        scores, fitted, sets, None, leader, etas, concepts.pop(), level, None, tuple(notes), None
    )


def _stated(players: Mapping[str, Any], leader: str | None) -> dict[str, Any]:
    """The players who are given as weights. A dict of policies by agent holds no numbers."""
    stated = {}
    for name, player in players.items():
        with naming(name):
            form, value = labelled(player) or ("weights", player)
            array = as_array(list(value.values()) if isinstance(value, Mapping) else value)
            if form != "weights" or (array is not None and array.ndim != 1):
                raise ValueError(
                    "a table of rewards or probabilities needs a game; without one, give weights"
                )
            if array is not None and name == leader:
                raise ValueError(STATED_EXPERT)
            if array is not None:
                stated[name] = value
    return stated


def _agreed(players: Mapping[str, Any], eta: Eta, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for plays. A fit has no plays to fit again, so it sets the discount and the concept."""
    agreed = {key: value for key, value in options.items() if value is not None}
    for name, player in players.items():
        if not isinstance(player, Fit):
            continue
        with naming(name):
            if not isinstance(settings := player.settings, ModelFreeSettings):
                raise ValueError("it is a fit in a game with a table of states; give that game to compare")
            same = np.size(eta) in (1, settings.seats) and np.all(np.equal(player.eta, eta))
            wanted: dict[str, Any] = {
                "eta": player.eta if same else eta,
                "seat": agreed.get("seat", settings.seat),
            }
            wanted |= {key: agreed.setdefault(key, getattr(settings, key)) for key in ("discount", "concept")}
            for key, value in wanted.items():
                own = player.eta if key == "eta" else getattr(settings, key)
                if not np.array_equal(own, value):
                    raise ValueError(
                        f"it was fitted with {key}={own!r}, and this comparison has {key}={value!r}. A "
                        "model-free fit keeps no plays to fit again; give its plays, or make the two agree"
                    )
    return agreed


def _as_trained(players: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with the discount and the concept of any results of training where they are not set."""
    records = [
        each.settings for each in players.values() if isinstance(getattr(each, "settings", None), Mapping)
    ]
    filled = dict(options)
    for key in sorted({"discount", "concept"} - options.keys()):
        found = list(dict.fromkeys(each[key] for each in records if each.get(key) is not None))
        if len(found) > 1:
            raise ValueError(
                f"the players were trained with {key} {listed(list(map(repr, found)))}; "
                f"give {key}=, the one to judge them all by"
            )
        if found:
            filled[key] = found[0]
    return filled


def _feature_names(players: Mapping[str, Any]) -> tuple[str, ...]:
    """Those that every fit and every set of plays has."""
    found = {}
    for name, player in players.items():
        if isinstance(player, Rollouts) and (player.features is None or player.observation is None):
            raise ValueError(f"the plays of {name!r} lack observations or features, so they need their game")
        found[name] = player.names if isinstance(player, Fit) else player.feature_names
    (first, names), *others = found.items()
    for name, own in others:
        if own != names:
            raise ValueError(
                f"{first!r} has the features {names}, and {name!r} has {own}; they must match, in order"
            )
    return names


def _fit(name: str, player: Fit | Rollouts, eta: Eta, options: Mapping[str, Any]) -> Fit:
    if isinstance(player, Fit):
        return player
    from .._model_free._fit import fit_model_free

    with naming(name):
        return fit_model_free(player, eta, **options)


def _identified(result: Fit) -> Floats:
    return np.array(list(result.identification.identified.values())).reshape(-1, len(result.names))


def _is_uniform(result: Fit) -> bool:
    """Whether the recorded policies were uniform, so that the weights are 0 with no sampling error."""
    return not result.weights.any()


def _metric(result: Fit, level: float) -> Floats:
    """M, such that |M w| is the number of standard errors, up to a factor, by which w moves this estimate.

    M'M is the information in the plays. If the noise in returns is the same at every decision, it is the
    mean square of each player's own advantages. It has no rows if no error is finite and above 0.
    """
    identified = _identified(result)
    if not len(identified) or _is_uniform(result):
        return identified[:0]
    return np.asarray(np.linalg.solve(identified @ result.feasible_set(level)._frame.axes, identified))


def _nearest(fits: Mapping[str, Fit], truth: Floats, level: float) -> tuple[str, Floats]:
    """The player whose plays best stand in for the reference's own, and the metric there.

    Of the plays that reveal the most, those are the ones whose reward is nearest to it.
    """
    metrics = {name: unless_zero(_metric(result, level), truth) for name, result in fits.items()}
    most = max(map(len, metrics.values()))

    def distance(name: str) -> float:
        metric = metrics[name]
        return float(
            np.linalg.norm(metric @ (fits[name].parameters - truth)) / np.linalg.norm(metric @ truth)
        )

    source = min((name for name in fits if len(metrics[name]) == most), key=distance if most else str)
    return source, metrics[source]


def _notes(fits: Mapping[str, Fit], source: str, reference: ReferenceReward) -> list[str]:
    settings = fits[source].settings
    said = [
        f"Distances between rewards use the inverse covariance of the fit to {source!r} as their metric."
        if len(reference.metric)
        else f"The plays of {source!r} give no metric for rewards: their weights are weakly "
        "identified, or they are uniform, or the reference reward lies in their null space.",
        f"The fits use the concept {settings.concept!r}, at discount {fits[source].discount:g}.",
    ]
    for name, result in fits.items():
        if _is_uniform(result):
            said.append(f"{name!r} plays uniformly at random, so its implied reward is exactly 0.")
        if result.settings.seat is not None:
            said.append(f"{name!r} is judged in seat {result.settings.seat} alone, against those it played.")
        if not result.identified:
            said.append(f"{name!r}: {result.identification}")
        if result.diagnostics.rejected:
            said.append(
                f"The model is rejected for {name!r}: its weights describe play, and may not be its reward."
            )
    return said + list(dict.fromkeys(text for result in fits.values() for text in result.caveats))
