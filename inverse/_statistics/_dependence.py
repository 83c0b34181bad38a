"""Tests that the seats move at once, and the refusal of plays that clearly do not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from ...envs.checks import Floats, Ints
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame
from ._clusters import Clusters
from ._tests import Test, independence, tally

REFUSE, STRONG = 1e-3, 0.15  # the p-value and Cramer's V of a dependence that stops a fit


@dataclass(frozen=True)
class Dependence:
    """A test that the two actions are independent given the step and state, and Cramer's V."""

    test: Test
    strength: float


def screen(
    games: tuple[Game, ...], data: tuple[Rollouts, ...], clusters: Clusters | None, allow: bool
) -> list[Dependence | None]:
    """Each game's `dependence`. Unless told to `allow` it, a strong one is refused."""
    found = [dependence(game, plays) for game, plays in zip(games, data, strict=True)]
    return [judged(each, clusters, allow) for each in found]


def judged(found: Dependence | None, clusters: Clusters | None, allow: bool) -> Dependence | None:
    """`found`, allowing for clusters. Unless told to `allow` it, a strong dependence is refused."""
    if found is not None and clusters is not None and found.test.df > 0:
        test = clusters.adjusted(found.test, clusters.design_effect, found.test.df)
        found = Dependence(test, found.strength)
    if not allow and found is not None and found.test.p_value < REFUSE and found.strength >= STRONG:
        raise ValueError(
            f"the moves are not simultaneous: within a state the two actions are dependent ({found.test}; "
            f"Cramer's V {found.strength:.2f}). One player may see the other's move, or both may know "
            "something that the state leaves out, and then the fitted rewards mean nothing. "
            "To fit anyway, pass assume_simultaneous=True (--assume-simultaneous)"
        )
    return found


def _joint(game: SimultaneousGame, data: Rollouts, first: int, second: int) -> tuple[Ints, Floats]:
    """Flat indices in (steps, S, m, n) of two seats' actions that were seen together, and their counts."""
    rows, cells = data.decisions(game, first)
    replies, weights = data.actions[second][rows], None if data.count is None else data.count[rows]
    if replies.max(initial=0) >= game.shape[1 + second]:
        data.decisions(game, second)  # raises
    cells *= game.shape[1 + second]
    cells += replies
    seen = slice(None) if replies.min(initial=0) >= 0 else replies >= 0
    return tally(cells[seen], None if weights is None else weights[seen])


def dependence(game: Game, data: Rollouts) -> Dependence | None:
    """The test within states; None where most pairs of actions are alone in theirs, or there are none."""
    return _of_worst_pair(game, partial(_within_states, data))


def residual_dependence(game: Game, data: Rollouts, policies: Sequence[Floats]) -> Dependence | None:
    """A score test for plays that are each alone in their state: do two seats' surprises go together?"""
    return _of_worst_pair(game, partial(_of_surprises, data, policies))


def _of_worst_pair(
    game: Game, test: Callable[[SimultaneousGame, int, int], Dependence | None]
) -> Dependence | None:
    """That of the most dependent two players, with Bonferroni's correction for the number of pairs."""
    if not isinstance(game, SimultaneousGame):
        return None
    found = list(filter(None, (test(game, *pair) for pair in combinations(range(game.players), 2))))
    if len(testable := [each for each in found if each.test.testable]) < 2:
        return next(iter(testable + found), None)
    worst = min(testable, key=lambda each: each.test.p_value)
    return replace(worst, test=replace(worst.test, p_value=min(1.0, worst.test.p_value * len(testable))))


def _within_states(data: Rollouts, game: SimultaneousGame, first: int, second: int) -> Dependence | None:
    keys, counts = _joint(game, data, first, second)
    if not len(keys):
        return None
    test, strength, tested = independence(keys, counts, (game.shape[1 + first], game.shape[1 + second]))
    return Dependence(test, strength) if tested > counts.sum() / 2 else None


def _of_surprises(
    data: Rollouts, policies: Sequence[Floats], game: SimultaneousGame, first: int, second: int
) -> Dependence | None:
    m, n = game.shape[1 + first], game.shape[1 + second]
    if m * n > 400:
        return None
    keys, counts = _joint(game, data, first, second)
    stride = 1 + len(keys) * m * n // 2_000_000
    keys, counts = keys[::stride], counts[::stride]
    if counts.sum() < 5 * m * n:
        return None
    step, state, *actions = np.unravel_index(keys, (game.steps, game.shape[0], m, n))
    surprises, variances = [], []
    for policy, action in zip((policies[first], policies[second]), actions, strict=True):
        chances, own = policy[step, state], np.eye(policy.shape[-1])
        surprises.append(own[action] - chances)
        variances.append((chances[:, :, None] * (own - chances[:, None])).reshape(len(keys), -1))
    products = (surprises[0][:, :, None] * surprises[1][:, None, :]).reshape(len(keys), -1)
    expected = (variances[0].T @ (counts[:, None] * variances[1])).reshape(m, m, n, n).swapaxes(1, 2)
    # As in the other score tests, the variance is the mean of the model's own and the plays'.
    variance = (expected.reshape(m * n, -1) + products.T @ (counts[:, None] * products)) / 2
    strengths, directions = np.linalg.eigh(variance)
    kept = strengths > 1e-9 * strengths[-1]
    if not kept.any():
        return None
    statistic = float((counts @ products @ directions[:, kept]) ** 2 @ (1 / strengths[kept]))
    df = int(kept.sum())
    strength = np.sqrt(max(statistic - df, 0) / counts.sum() / (min(m, n) - 1))
    return Dependence(Test(statistic, df, float(chdtrc(df, statistic)), "X2"), float(strength))
