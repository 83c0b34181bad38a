"""Tests that the two seats move at once, and the refusal of plays that clearly do not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ...envs.checks import Floats, Ints
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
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


def residual_dependence(game: Game, data: Rollouts, policies: tuple[Floats, ...]) -> Dependence | None:
    """A score test for plays that are each alone in their state: do the two seats' surprises go together?"""
    if not isinstance(game, MarkovGame) or game.live[0].size > 400:
        return None
    keys, counts = _joint(game, data)
    stride = 1 + len(keys) * game.live[0].size // 2_000_000
    keys, counts = keys[::stride], counts[::stride]
    if counts.sum() < 5 * game.live[0].size:
        return None
    step, state, *actions = np.unravel_index(keys, (game.steps, *game.shape))
    surprises, variances = [], []
    for policy, action in zip(policies, actions, strict=True):
        chances, own = policy[step, state], np.eye(policy.shape[-1])
        surprises.append(own[action] - chances)
        variances.append((chances[:, :, None] * (own - chances[:, None])).reshape(len(keys), -1))
    products = (surprises[0][:, :, None] * surprises[1][:, None, :]).reshape(len(keys), -1)
    m, n = game.shape[1:]
    expected = (variances[0].T @ (counts[:, None] * variances[1])).reshape(m, m, n, n).swapaxes(1, 2)
    # As in the other score tests, the variance is the mean of the model's own and the plays'.
    variance = (expected.reshape(m * n, -1) + products.T @ (counts[:, None] * products)) / 2
    strengths, directions = np.linalg.eigh(variance)
    kept = strengths > 1e-9 * strengths[-1]
    if not kept.any():
        return None
    statistic = float((counts @ products @ directions[:, kept]) ** 2 @ (1 / strengths[kept]))
    df = int(kept.sum())
    strength = np.sqrt(max(statistic - df, 0) / counts.sum() / (min(game.shape[1:]) - 1))
    return Dependence(Test(statistic, df, float(chdtrc(df, statistic)), "X2"), float(strength))
