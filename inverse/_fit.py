"""`fit` and `fit_eta`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..agents.concepts.base import Concept
from ..envs.checks import Eta, numbers
from ..envs.game import Game
from ..envs.progress import task
from ..envs.rollouts import Rollouts
from ._arguments import (
    Cluster,
    Transitions,
    concept_for,
    prepare_groups,
    require_applicable,
    with_outcomes,
)
from ._inference._inference import infer
from ._likelihood._rewards import RewardModel
from ._model._settings import Settings, Spline
from ._result import Fit
from ._two_step._least_squares import fit_least_squares
from ._two_step._least_squares_result import LeastSquaresSettings


def fit(
    game: Game | Sequence[Game],
    data: Rollouts | Sequence[Rollouts],
    eta: Eta | Sequence[Eta] | None = None,
    *,
    by: str | Spline | None = None,
    concept: str | Concept | None = None,
    branch: Literal["best", "principal"] = "best",
    rewards: RewardModel | None = None,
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
        eta: The precision, or one for each seat; for a pooled fit, one number or an entry a game. Left
            out, it is estimated if the game has a known reward, and otherwise 1, so that the weights are
            in units of 1 / eta.
        by: Estimate an eta for each "seat"; each "game" of a pooled fit; each "state" or "player" of a
            one-step game; or each value of a context, or of a data frame's column. A `Spline` lets it change
            smoothly. If no known reward gives the scale, the first eta is held at `eta`.
        concept: How the players choose: "regularised", "discrete_choice", "agent", or an `agents.Concept`,
            whose own parameters are estimated too. The default is that of `agents.solve`.
        branch: A general-sum game may have several equilibria. "principal" takes the one that `agents.solve`
            gives. "best" also tries the one nearest the observed play, and keeps whichever fits better.
        rewards: A model of the rewards, in place of the game's features and known reward.
        per_step: Give each step its own weights.
        method: "least_squares" is the two-step estimator of Liao et al. 2025. Its result also
            gives the paper's sets, by `feasible_set(kappa=...)`.
        policy_model: For least squares, where the policies come from. By default they are the observed
            frequencies. A pair of features, (S, m, k) and (S, n, l), fits each seat a softmax model in
            them; "softmax" takes the game's own softmax responses, fitted by maximum likelihood.
        transitions: By default "known" if the game has them, else "counted" from the plays. "ridge"
            regresses them on the features, with the penalty `ridge`, by default 0.01.
        seat: Fit this seat alone, as a logit response to the other's observed play. The weights
            are still those of player 0's reward.
        opponent_entropy: With `seat`, False leaves the opponent's entropy out of continuation values,
            as an ordinary single-agent learner does.
        cluster: Make intervals robust to dependence within groups of plays: an id a row, a tuple with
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
    games, plays, clustering = prepare_groups(game, data, cluster, by)
    plays, measured = with_outcomes(games, plays, outcome) if rewards is None else (plays, bool(outcome))
    concept = concept_for(concept, games)
    settings = Settings(
        "weights" if rewards is None else "parameters",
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
        concept=concept.name,
        branch=branch,
        by=by,
    )
    require_applicable(
        games, replace(settings, ridge=None) if method == "least_squares" and not transitions else settings
    )
    if method == "least_squares":
        if by is not None:
            raise ValueError("least squares takes one eta as given, so it has no by=; use the likelihood")
        if measured and any(each.outcome_formula for each in games):
            raise ValueError("a regression of outcomes is a part of the likelihood; leave method out")
        options = LeastSquaresSettings(**vars(settings), policy_model=_policy_model(policy_model))
        with task("Fitting"):
            return fit_least_squares(games, plays, options)
    if policy_model is not None:
        raise ValueError("policy_model is an option of method='least_squares'; the likelihood needs none")
    return Fit(infer(games, plays, settings, concept, rewards))


def fit_eta(
    game: Game | Sequence[Game],
    data: Rollouts | Sequence[Rollouts],
    *,
    by: str | Spline | None = None,
    concept: str | Concept | None = None,
    branch: Literal["best", "principal"] = "best",
    transitions: Transitions = None,
    seat: int | None = None,
    opponent_entropy: bool = True,
    cluster: Cluster = None,
    outcome: bool | None = None,
    free: Literal["discount"] | None = None,
    assume_simultaneous: bool = False,
) -> Fit:
    """Estimate the precision of play in a game whose rewards are known. The options are those of `fit`.

    With either `branch`, the search covers the whole principal branch, also where it turns back in eta.
    """
    games, plays, clustering = prepare_groups(game, data, cluster, by)
    plays, measured = with_outcomes(games, plays, outcome)
    concept = concept_for(concept, games)
    settings = Settings(
        "eta",
        transitions=transitions,
        seat=seat,
        opponent_entropy=opponent_entropy,
        cluster=clustering,
        outcome=measured,
        assume_simultaneous=assume_simultaneous,
        free=free,
        concept=concept.name,
        branch=branch,
        by=by,
    )
    require_applicable(games, settings)
    return Fit(infer(games, plays, settings, concept))


def _policy_model(model: Any) -> Any:
    """`model` as plain values, which settings can hold."""
    if model is None or (isinstance(model, str) and model == "softmax"):
        return model
    if not isinstance(model, list | tuple | np.ndarray) or len(model) != 2:
        shown = repr(model) if isinstance(model, str) else f"a {type(model).__name__} that is not a pair"
        raise ValueError(f"policy_model is {shown}; it must be None, 'softmax', or each seat's features")
    return [numbers(f"policy_model[{seat}]", own).tolist() for seat, own in enumerate(model)]
