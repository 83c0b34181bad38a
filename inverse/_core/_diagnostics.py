"""Checks of the model's assumptions, made with every fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from ...envs._checks import Floats, Ints
from ...envs._game import Game
from ...envs._markov import MarkovGame
from ...envs._rollouts import Rollouts
from ._clusters import Clusters
from ._model import Model
from ._search import Maximum
from ._statistics import Test, deviance_moments, independence, tail, tally

REJECT = 0.01
THIN = 5  # decisions a visited point, below which plays are spread thinly
REFUSE, STRONG = 1e-3, 0.15  # the p-value and Cramer's V of a dependence that stops a fit


@dataclass(frozen=True)
class Dependence:
    """A test that the two actions are independent given the step and state, and Cramer's V."""

    test: Test
    strength: float


@dataclass(frozen=True)
class Diagnostics:
    """What the plays say about the model.

    Attributes:
        goodness_of_fit: The fitted play against the observed frequencies.
        dispersion: What every threshold is multiplied by: G over its degrees of freedom if the model is
            rejected at 1%, else 1.
        simultaneity: None where no row holds both actions. `cramers_v` is the size of the dependence.
        visited, points: The decision points, over steps and seats, that the plays reach, and all of them.
        empty_cells: Legal actions never chosen at visited points.
        at_infinity: The likelihood rises all the way to infinite weights or eta; the estimate is then one
            large value among many that fit equally well.
        rugged: Plays are spread thinly over decision points, and the likelihood has rival maxima. Chance
            then lifts far-off weights more than chi-squared allows, so every threshold gains as many
            degrees of freedom as there are identified parameters.
        steps: The iterations that the optimiser took; one that does not converge raises.
        clusters: Their number, if the intervals allow for them.
    """

    goodness_of_fit: Test
    dispersion: float
    simultaneity: Test | None
    cramers_v: float
    decisions: float
    visited: int
    points: int
    empty_cells: int
    converged: bool
    at_infinity: bool
    rugged: bool
    steps: int
    clusters: int | None

    @property
    def rejected(self) -> bool:
        """Whether the goodness-of-fit test rejects the model at 1%."""
        return self.goodness_of_fit.p_value < REJECT

    @property
    def dependent(self) -> bool:
        """Whether the test of simultaneous moves rejects at 1%."""
        return self.simultaneity is not None and self.simultaneity.p_value < REJECT


def _joint(game: MarkovGame, data: Rollouts) -> tuple[Ints, Floats]:
    """Flat indices in (steps, S, m, n) of the pairs of actions that were seen together, and their counts."""
    rows, cells = data.decisions(game, 0)
    replies, weights = data.action_1[rows], None if data.count is None else data.count[rows]
    if replies.max(initial=0) >= game.shape[2]:
        data.decisions(game, 1)  # raises
    cells *= game.shape[2]
    cells += replies
    seen = slice(None) if replies.min(initial=0) >= 0 else replies >= 0
    return tally(cells[seen], None if weights is None else weights[seen])


def dependence(game: Game, data: Rollouts) -> Dependence | None:
    """The test within states; None where most pairs of actions are alone in theirs, or there are none."""
    if not isinstance(game, MarkovGame):
        return None
    keys, counts = _joint(game, data)
    if not len(keys):
        return None
    test, strength, tested = independence(keys, counts, game.shape[1:])
    return Dependence(test, strength) if tested > counts.sum() / 2 else None


def residual_dependence(game: Game, data: Rollouts, policies: tuple[Floats, Floats]) -> Dependence | None:
    """A score test for plays that are each alone in their state: do the two seats' surprises go together?"""
    if not isinstance(game, MarkovGame) or game.live[0].size > 400:
        return None
    keys, counts = _joint(game, data)
    stride = 1 + len(keys) * game.live[0].size // 2_000_000
    keys, counts = keys[::stride], counts[::stride]
    if counts.sum() < 5 * game.live[0].size:
        return None
    step, state, *actions = np.unravel_index(keys, (game.steps, *game.shape))
    surprises = []
    for policy, action in zip(policies, actions, strict=True):
        surprises.append(np.eye(policy.shape[-1])[action] - policy[step, state])
    products = (surprises[0][:, :, None] * surprises[1][:, None, :]).reshape(len(keys), -1)
    strengths, directions = np.linalg.eigh(products.T @ (counts[:, None] * products))
    kept = strengths > 1e-9 * strengths[-1]
    if not kept.any():
        return None
    statistic = float((counts @ products @ directions[:, kept]) ** 2 @ (1 / strengths[kept]))
    df = int(kept.sum())
    strength = np.sqrt(max(statistic - df, 0) / counts.sum() / (min(game.shape[1:]) - 1))
    return Dependence(Test(statistic, df, float(chdtrc(df, statistic)), "X2"), float(strength))


def require_simultaneous(found: Dependence | None) -> None:
    """Refuse plays whose two actions are strongly and significantly dependent."""
    if found is not None and found.test.p_value < REFUSE and found.strength >= STRONG:
        raise ValueError(
            f"the moves are not simultaneous: within a state the two actions are dependent ({found.test}; "
            f"Cramer's V {found.strength:.2f}). One player may see the other's move, or both may know "
            "something that the state leaves out, and then the fitted rewards mean nothing. "
            "To fit anyway, pass assume_simultaneous=True (--assume-simultaneous)"
        )


def _has_rivals(maximum: Maximum) -> bool:
    reach = chdtri(max(maximum.rank, 1), 0.001) / 2
    rivals = any(other.value > maximum.best.value - reach for other in maximum.others)
    return maximum.rank > 1 and bool(maximum.receding or rivals)


def diagnose(
    model: Model, maximum: Maximum, found: list[Dependence | None], clusters: Clusters | None
) -> Diagnostics:
    """Every diagnostic. `found` holds each game's dependence, of which the worst is reported."""
    best = maximum.best
    mean = variance = 0.0
    visited = points = empty = 0
    for block, state, game in zip(model.likelihood.blocks, best.states, model.games, strict=True):
        split = block.engine.split
        live = ~game.terminal if isinstance(game, MarkovGame) else np.True_
        for counts, policy, legal in zip(
            split(block.counts), split(state.solution.policies), game.legal, strict=True
        ):
            totals = counts @ np.ones(counts.shape[-1])
            if totals.any():
                moments = deviance_moments(totals.ravel(), policy.reshape(totals.size, -1))
                mean, variance = mean + moments[0], variance + moments[1]
                visited += int(np.count_nonzero(totals))
                points += int(np.broadcast_to(live, totals.shape).sum())
                empty += int(np.count_nonzero(totals, axis=0) @ legal.sum(axis=1) - np.count_nonzero(counts))

    statistic, df = max(-2 * best.value, 0.0), max(mean - maximum.rank, 0.0)
    variance = max(variance - 2 * maximum.rank, min(variance, 2 * df))
    effect = 1.0 if clusters is None else clusters.design_effect(best)

    def allowing_for_clusters(test: Test, variance: float) -> Test:
        if clusters is None or test.df <= 0:
            return test
        shape = 2 * test.df**2 / variance
        p_value = float(fdtrc(shape, shape * clusters.df, test.statistic / test.df / effect))
        return replace(test, p_value=max(p_value, test.p_value))

    if df < 0.5:  # an exact fit is expected, so a miss is judged as if it had one degree of freedom
        fit = Test(statistic, df, tail(statistic / effect, 1.0, 2.0))
    else:
        fit = allowing_for_clusters(Test(statistic, df, tail(statistic, df, variance)), variance)
    worst, simultaneity = min(filter(None, found), key=lambda each: each.test.p_value, default=None), None
    if worst is not None:
        test = allowing_for_clusters(worst.test, 2 * worst.test.df)
        simultaneity = replace(test, p_value=min(1.0, test.p_value * len(found)))
    return Diagnostics(
        goodness_of_fit=fit,
        dispersion=max(statistic / max(df, 1.0), 1.0) if fit.p_value < REJECT else 1.0,
        simultaneity=simultaneity,
        cramers_v=worst.strength if worst else 0.0,
        decisions=model.likelihood.plays,
        visited=visited,
        points=points,
        empty_cells=empty,
        converged=True,
        at_infinity=maximum.receding,
        rugged=model.likelihood.plays < THIN * visited and _has_rivals(maximum),
        steps=maximum.steps,
        clusters=None if clusters is None else int(np.count_nonzero(clusters.shares)),
    )
