"""The two estimators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, numbers
from ..envs.game import Game
from ..envs.markov import MarkovGame
from ..envs.rollouts import Rollouts
from ._inference._inference import infer
from ._inputs._outcomes import are_measured, with_shares
from ._model._build import pool
from ._model._settings import Settings
from ._results import EtaFit, Fit
from ._statistics._clusters import rounds_repeat
from ._two_step._least_squares import fit_least_squares
from ._two_step._least_squares_result import LeastSquaresSettings

Transitions = Literal["known", "counted", "ridge"] | None
Cluster = bool | Literal["episode"] | ArrayLike | None


def fit(
    game: Game | Sequence[Game],
    data: Rollouts | Sequence[Rollouts],
    eta: Eta | Sequence[Eta] | None = None,
    *,
    per_step: bool = False,
    method: Literal["likelihood", "least_squares"] = "likelihood",
    policy_model: Literal["softmax"] | Sequence[ArrayLike] | None = None,
    transitions: Transitions = None,
    ridge: float | None = None,
    seat: int | None = None,
    opponent_entropy: bool = True,
    cluster: Cluster = None,
    outcome: bool | None = None,
    free: Literal["discount"] | None = None,
    assume_simultaneous: bool = False,
) -> Fit:
    """Recover the weights of `game` from plays, by maximum likelihood through its equilibrium.

    The game's own weights and the plays' logged rewards are never read.

    Args:
        game, data: Lists of them make one pooled fit; games share the weights of features with the same name.
        eta: The precision, or a pair for the seats; for a pooled fit, one number or an entry a game. Left
            out, it is estimated if the game has a known reward, and otherwise 1, so that the weights are
            in units of 1 / eta.
        per_step: Give each step its own weights.
        method: "least_squares" is the two-step estimator of Liao et al. 2025. Its result also
            gives the paper's sets, by `feasible_set(kappa=...)`.
        policy_model: For least squares, where the policies come from. By default they are the observed
            frequencies. A pair of features, (S, m, k) and (S, n, l), fits each seat a softmax model in
            them; "softmax" takes the game's own softmax responses, fitted by maximum likelihood.
        transitions: By default "known" if the game has them, else "counted" from the plays. "ridge"
            regresses them on the features, with the penalty `ridge`, by default 0.01.
        seat: Fit this seat alone, as a soft best response to the other's observed play. The weights
            are still those of player 0's reward.
        opponent_entropy: With `seat`, False leaves the opponent's entropy out of continuation values,
            as an ordinary single-agent learner does.
        cluster: Make intervals robust to dependence within groups of plays: an id a row, a pair with
            such ids for each seat, "episode", or False. By default the plays' cluster columns are used, or
            else their episodes if each repeats one game for several rounds.
        outcome: Whether the known reward is the mean of the plays' outcomes, whose error the intervals then
            allow for. By default it is taken to be so if it matches those means.
        free: "discount" estimates the discount too.
        assume_simultaneous: Fit even if the two actions are strongly dependent.

    Example:
        >>> from quantal import agents, envs
        >>> game = envs.make_game("linear")
        >>> data = agents.rollout(game, agents.solve(game, eta=2.0), 10_000, seed=0)
        >>> low, high = fit(game, data, eta=2.0).interval({"w0": 1, "w1": -1})
        >>> low < 1.4 < high
        True
    """
    if method not in ("likelihood", "least_squares"):
        raise ValueError(f"method is {method!r}; it must be 'likelihood' or 'least_squares'")
    games, plays, clustering = prepare(game, data, cluster)
    plays, measured = _outcomes(games, plays, outcome)
    settings = Settings(
        eta=eta.tolist() if isinstance(eta, np.ndarray | np.generic) else eta,
        per_step=per_step,
        transitions=transitions,
        ridge=ridge,
        seat=seat,
        opponent_entropy=opponent_entropy,
        cluster=clustering,
        outcome=measured,
        assume_simultaneous=assume_simultaneous,
        free=free,
    )
    _require_applicable(
        games, replace(settings, ridge=None) if method == "least_squares" and not transitions else settings
    )
    if method == "least_squares":
        options = LeastSquaresSettings(**vars(settings), policy_model=_policy_model(policy_model))
        return fit_least_squares(games, plays, options)
    if policy_model is not None:
        raise ValueError("policy_model is an option of method='least_squares'; the likelihood needs none")
    return Fit(infer(games, plays, settings))


def fit_eta(
    game: Game | Sequence[Game],
    data: Rollouts | Sequence[Rollouts],
    *,
    transitions: Transitions = None,
    seat: int | None = None,
    opponent_entropy: bool = True,
    cluster: Cluster = None,
    outcome: bool | None = None,
    free: Literal["discount"] | None = None,
    assume_simultaneous: bool = False,
) -> EtaFit:
    """Estimate the precision of play in a game whose rewards are known. The options are those of `fit`."""
    games, plays, clustering = prepare(game, data, cluster)
    plays, measured = _outcomes(games, plays, outcome)
    settings = Settings(
        "eta",
        transitions=transitions,
        seat=seat,
        opponent_entropy=opponent_entropy,
        cluster=clustering,
        outcome=measured,
        assume_simultaneous=assume_simultaneous,
        free=free,
    )
    _require_applicable(games, settings)
    return EtaFit(infer(games, plays, settings))


def prepare(game: Any, data: Any, cluster: Any) -> tuple[tuple[Game, ...], tuple[Rollouts, ...], Any]:
    """The pooled games and plays, with cluster ids that came as an array moved into the plays."""
    games, plays = pool(game, data)
    if cluster is None:
        return games, plays, "episode" if rounds_repeat(games, plays) else None
    if isinstance(cluster, bool | str):
        return games, plays, True if cluster == "cluster" else cluster
    if len(plays) > 1:
        raise ValueError("for a pooled fit, put the ids in each set of plays: data.replace(cluster=ids)")
    ids = {"cluster": cluster, "cluster_0": None, "cluster_1": None}
    if isinstance(cluster, tuple | list) and len(cluster) == 2 and np.ndim(cluster[0]):
        ids = {"cluster": None, "cluster_0": cluster[0], "cluster_1": cluster[1]}
    return games, (plays[0].replace(**ids),), True


def _outcomes(
    games: tuple[Game, ...], plays: tuple[Rollouts, ...], outcome: bool | None
) -> tuple[tuple[Rollouts, ...], bool]:
    """The plays, and whether the games' known rewards are their mean outcomes."""
    if outcome is None:
        measured = list(map(are_measured, games, plays))
        if any(measured) and not all(measured):
            raise ValueError(
                f"the known reward is the plays' mean outcomes in game {measured.index(True)}, but not in "
                f"game {measured.index(False)}; fit them apart, or pass outcome=False to take all as exact"
            )
        outcome = all(measured)
    return tuple(map(with_shares, games, plays)) if outcome else plays, outcome


def _require_applicable(games: tuple[Game, ...], settings: Settings) -> None:
    """Refuse an option that would change nothing."""
    dynamic = any(isinstance(game, MarkovGame) and game.horizon != 1 for game in games)
    if settings.seat is None and not settings.opponent_entropy:
        raise ValueError("opponent_entropy=False is for a fit of one seat; give seat=0 or seat=1 too")
    if settings.ridge is not None and settings.transitions != "ridge":
        raise ValueError("ridge is the penalty of transitions='ridge'; give that too, or leave ridge out")
    if settings.transitions in ("counted", "ridge") and not dynamic:
        raise ValueError(
            f"transitions={settings.transitions!r} is for Markov games of more than one step; leave it out"
        )
    if settings.free and not (dynamic and all(isinstance(game, MarkovGame) for game in games)):
        raise ValueError("the discount can be estimated only in Markov games of more than one step")


def _policy_model(model: Any) -> Any:
    """`model` as plain values, which settings can hold."""
    if model is None or (isinstance(model, str) and model == "softmax"):
        return model
    if not isinstance(model, list | tuple | np.ndarray) or len(model) != 2:
        shown = repr(model) if isinstance(model, str) else f"a {type(model).__name__} that is not a pair"
        raise ValueError(f"policy_model is {shown}; it must be None, 'softmax', or each seat's features")
    return [numbers(f"policy_model[{seat}]", own).tolist() for seat, own in enumerate(model)]
