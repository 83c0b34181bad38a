"""The first step of the two-step estimator: policies and transitions, estimated from the plays."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from ...envs.checks import Bools, Floats, Pair, expect_shape, numbers
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
from .._inputs._transitions import Ridge, count_transitions, counted
from .._model._settings import Settings
from .._statistics._logit import fit_logit
from .._statistics._tests import REJECT, Test, deviance_moments, tail
from ._equations import Play, playable

NOT_LINEAR = 1e-5  # the p-value at which ridge transitions are given up
RIDGE_ENTRIES = 5_000_000  # of the dense transition matrix, beyond which ridge must be asked for
PENALTY = 0.01  # on a softmax model's scaled coefficients; it keeps them finite if an action is never chosen


def visited(counts: Pair[Floats]) -> Bools:
    """(steps, S): where both seats were seen."""
    return np.asarray(counts[0].any(axis=2) & counts[1].any(axis=2))


def frequencies(game: MarkovGame, counts: Pair[Floats]) -> tuple[Play, list[str]]:
    """The observed shares. An action that was never chosen has no logarithm, and so no equation."""
    seen, policies, logs, used, empty = visited(counts)[..., None], [], [], [], 0
    for table, legal, open_ in zip(counts, game.legal, playable(game), strict=True):
        shares = np.where(seen, table, legal)
        policies.append(shares / shares.sum(axis=2, keepdims=True))
        used.append(seen & (table > 0))
        logs.append(np.log(np.where(used[-1], policies[-1], 1.0)))
        empty += int(np.sum(seen & open_ & (table == 0)))
    notes = []
    if empty:
        notes.append(
            f"{empty:,} empty cell(s), where an action was never chosen, give no equation. With small counts "
            "least squares is biased; a softmax policy_model, or the likelihood, is not."
        )
    if unvisited := int(np.sum(~seen[..., 0] & ~game.terminal)):
        notes.append(
            f"{unvisited:,} unvisited state(s), counted once for each step, give no equation"
            + ("." if game.horizon == 1 else "; play there is taken to be the fitted equilibrium's.")
        )
    return Play((policies[0], policies[1]), (logs[0], logs[1]), (used[0], used[1])), notes


def modelled(game: MarkovGame, counts: Pair[Floats], logs: tuple[Floats, ...]) -> Play:
    """A model's policies. Each state's squared residuals count by its share of the step's plays.

    A probability below one in all of the step's plays is extrapolation, and gives no equation.
    """
    totals = (counts[0].sum(axis=2) + counts[1].sum(axis=2)) / 2
    plays = np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
    mu, nu = np.exp(logs[0]), np.exp(logs[1])
    first, second = ((totals > 0)[..., None] & (policy * plays[..., None] >= 1) for policy in (mu, nu))
    return Play((mu, nu), logs, (first, second), np.sqrt(totals / plays))


def softmax_play(game: MarkovGame, counts: Pair[Floats], features: Any) -> tuple[Play, list[str]]:
    """Policies softmax(features[seat] @ coefficients), fitted by maximum likelihood at each step."""
    logs, notes = [], []
    for seat, (table, legal) in enumerate(zip(counts, game.legal, strict=True)):
        name = f"policy_model[{seat}]"
        own = numbers(name, features[seat])
        width = max(own.shape[-1], 1) if own.ndim == 3 else 1
        expect_shape(name, own.shape, {f"(S, {'mn'[seat]}, k)": (*legal.shape, width)})
        own = own - own.mean(axis=1, keepdims=True)
        own /= np.maximum(np.abs(own).max(axis=(0, 1)), 1e-12 * np.abs(own).max() + 1e-300)
        logs.append(np.array([fit_logit(own, step, legal, PENALTY).logs for step in table]))

        totals, chances = table.sum(axis=2, keepdims=True), np.exp(logs[-1])
        statistic = 2 * float(xlogy(table, table / np.maximum(totals * chances, 1e-300)).sum())
        mean, variance, _ = deviance_moments(totals.ravel(), chances.reshape(totals.size, -1))
        if (p_value := tail(statistic, mean, variance)) < REJECT:
            test = Test(statistic, mean, p_value)
            notes.append(
                f"The softmax model of {game.seat_names[seat]}'s policy is rejected ({test}), "
                "which biases the least-squares estimate."
            )
    return modelled(game, counts, (logs[0], logs[1])), notes


def transitions(
    game: MarkovGame, data: Rollouts, settings: Settings
) -> tuple[sparse.csr_array | None, str, list[str]]:
    """The transition matrix, how it was found, and notes.

    By default it is the game's own, else each step's ridge regression; or counted, where ridge is
    rejected or the game is too large to try it.
    """
    how, notes = settings.transitions, []
    if game.horizon == 1 or how == "known" or (how is None and game.kernel is not None):
        return game.moves(), "known", []
    if how == "ridge" or (how is None and game.steps * game.live.size * game.shape[0] <= RIDGE_ENTRIES):
        ridge = Ridge(count_transitions(game, data, by_step=True), settings.penalty)
        test = ridge.adequacy()
        problem = f"transitions are not linear in the features ({test})"
        if test.p_value >= NOT_LINEAR:
            notes = [f"The {problem}, so ridge may bias the estimate."] * (test.p_value < REJECT)
            return ridge.kernel(), "ridge", ["Least squares uses ridge transitions, step by step.", *notes]
        if how == "ridge":
            raise ValueError(
                f"the {problem}, so ridge regression would bias the weights; use transitions='counted', "
                "or give the game its transitions"
            )
        notes = [f"The {problem}, so least squares uses counted ones, not ridge."]
    return counted(count_transitions(game, data), np.empty(0, dtype=int))[0], "counted", notes
