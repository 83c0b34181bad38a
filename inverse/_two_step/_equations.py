"""The equilibrium conditions at fixed policies, which are linear in the weights (Liao et al. 2025).

With mu and nu fixed, V = mu' Q nu + H(mu) / eta - H(nu) / eta and Q = r + discount * P V are affine in the
weights w, and so are equations (1) and (12):

    (Q[a] - Q[0]) nu = log(mu[a] / mu[0]) / eta        mu' (Q[:, b] - Q[:, 0]) = -log(nu[b] / nu[0]) / eta

In a linear MDP Q_h = features @ theta_h, and (14) maps theta to w one to one. The residuals here are then
the paper's, written in w, so solving for w includes its Bellman recovery. Other games need no linear Q.

An affine function of w is an array whose last axis holds the slopes and then the constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from ...agents.solvers.base import Solution
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Bools, Floats, Ints, Pair, affordable
from ...envs.game import linear_rewards
from ...envs.markov import MarkovGame

ROUNDING = 1e-9  # a singular value below this, per root of an equation, is 0


class Play(NamedTuple):
    """Policies, and which of their entries give equations. Arrays are (steps, S, actions).

    Attributes:
        used: The actions whose log-probabilities are trusted.
        importance: (steps, S), what each state's equations are multiplied by; None for 1.
    """

    policies: tuple[Floats, ...]
    logs: tuple[Floats, ...]
    used: Pair[Bools]
    importance: Floats | None = None


@dataclass(frozen=True, eq=False)
class Conditions:
    """One game's conditions on `count` weights, of which its own sit at `columns` (1 or H, d)."""

    game: MarkovGame
    kernel: sparse.csr_array | None
    eta: tuple[float, ...]
    columns: Ints
    count: int

    @cached_property
    def solver(self) -> MarkovSolver:
        return MarkovSolver(self.game, self.kernel)

    def solution(self, weights: Floats) -> Solution:
        """The QRE at the flat `weights`."""
        rewards = linear_rewards(self.game.features, weights[self.columns])
        if self.game.known_reward is not None:
            rewards = rewards + self.game.known_reward
        return self.solver.solve(rewards, self.eta)

    def own_play(self, weights: Floats) -> Play:
        """The same, with an equation for every playable action."""
        solution, split = self.solution(weights), self.solver.split
        return Play(split(solution.policies), split(solution.log_policies), playable(self.game))

    def q_values(self, play: Play) -> Iterator[tuple[int, Floats]]:
        """Each step, from the last, with its Q as an affine function: (S, m, n, count + 1)."""
        game, kernel, (mu, nu) = self.game, self.kernel, play.policies
        cells = game.live.size
        affordable("the equilibrium conditions", 32.0 * cells * (self.count + 1))
        entropies = entr(mu).sum(axis=2) / self.eta[0] - entr(nu).sum(axis=2) / self.eta[1]

        def value(h: int, q: Floats) -> Floats:
            joint = (mu[h, :, :, None] * nu[h, :, None, :]).reshape(len(q), 1, -1)
            total = (joint @ q.reshape(len(q), -1, q.shape[-1]))[:, 0]
            total[:, -1] += entropies[h]
            total[game.terminal] = 0.0
            return np.asarray(total)

        ahead = None
        for h in reversed(range(game.steps)):
            q = np.zeros((*game.shape, self.count + 1))
            q[..., self.columns[h % len(self.columns)]] = game.features
            q[..., -1] = 0.0 if game.known_reward is None else game.known_reward
            if game.horizon is None:
                ahead = self.solver.chain(play.policies).solve(value(h, q))
            if ahead is not None and kernel is not None:
                moves = kernel if kernel.shape[0] == cells else kernel[h * cells : (h + 1) * cells]
                q += (moves @ (game.discount * ahead)).reshape(q.shape)
            yield h, q
            ahead = value(h, q) if h else None

    def residuals(self, play: Play) -> list[Floats]:
        """For each step, the left side less the right side of its equations: (equations, count + 1)."""
        sides = play.logs[0] / self.eta[0], -play.logs[1] / self.eta[1]
        return [_gaps(q, play, h, sides) for h, q in self.q_values(play)][::-1]

    def ranks(self, play: Play) -> list[int]:
        """For each step, the rank of the matrix in conditions (3) and (13)."""
        scaled = self.game.features / scales(self.game.features)
        return [rank_of(_gaps(scaled, play, h)) for h in range(self.game.steps)]

    def q_weights(self, play: Play) -> list[Floats]:
        """For each step, the paper's theta_h as an affine function: (d, count + 1)."""
        game, found = self.game, []
        features = game.features[game.live]
        inverse = np.linalg.pinv(features)
        for h, q in self.q_values(play):
            own = np.eye(self.count + 1)[self.columns[h % len(self.columns)]]
            later = q[game.live] - features @ own
            later[:, -1] -= 0.0 if game.known_reward is None else game.known_reward[game.live]
            if np.abs(later - features @ (inverse @ later)).max() > 1e-7 * np.abs(q).max():
                raise ValueError(
                    "q_radius bounds the weights of Q, but these transitions are not linear in the features, "
                    "so Q has none; bound the reward weights with radius"
                )
            found.append(own + inverse @ later)
        return found[::-1]


def _gaps(q: Floats, play: Play, h: int, sides: Pair[Floats] | None = None) -> Floats:
    """Each used action's mean of `q`, less its right side, against the first used action of its state."""
    mu, nu = play.policies
    means = (nu[h, :, None, None, :] @ q)[:, :, 0], np.einsum("sa,sabk->sbk", mu[h], q)
    parts = []
    for seat, mean in enumerate(means):
        used = play.used[seat][h]
        if sides is not None:
            mean[..., -1] -= np.where(used, sides[seat][h], 0.0)
        states, actions = np.nonzero(used & (used.cumsum(axis=1) > 1))
        gaps = mean[states, actions] - mean[states, used.argmax(axis=1)[states]]
        parts.append(gaps if play.importance is None else gaps * play.importance[h, states, None])
    return np.vstack(parts)


def playable(game: MarkovGame) -> Pair[Bools]:
    """Each seat's legal actions in states that are not terminal: (steps, S, actions)."""
    first, second = (
        np.broadcast_to(legal & ~game.terminal[:, None], (game.steps, *legal.shape)) for legal in game.legal
    )
    return first, second


def scales(features: Floats) -> Floats:
    """Each feature's range, or its size if it is constant, so that rank does not depend on units."""
    table = features.reshape(-1, features.shape[-1])
    high, low = table.max(axis=0), table.min(axis=0)
    size = np.maximum(high, -low)
    return np.where(high - low > 1e-9 * size, high - low, np.where(size > 0, size, 1.0))


def rank_of(scaled: Floats) -> int:
    """The rank of equations in scaled weights."""
    return int(np.sum(np.linalg.svd(scaled, compute_uv=False) > ROUNDING * np.sqrt(len(scaled))))


class Solved(NamedTuple):
    """A least-squares solution of least norm, and the orthonormal directions (rows) that it ignores."""

    weights: Floats
    null: Floats


def least_norm(residuals: Floats, units: Floats, rank: int | None = None, zero: float = ROUNDING) -> Solved:
    """Equations (4) and (5), and the pseudo-inverse of section 2.4, cut to `rank` if that is given."""
    reduced = np.asarray(np.linalg.qr(residuals, mode="r"))
    left, strengths, right = np.linalg.svd(reduced[:, :-1] / units)
    kept = int(np.sum(strengths[:rank] > zero * np.sqrt(len(residuals))))
    weights = -(reduced[:, -1] @ left[:, :kept] / strengths[:kept]) @ right[:kept] / units
    null = unscaled(right[kept:], units)
    return Solved(weights - (null @ weights) @ null, null)


def unscaled(directions: Floats, units: Floats) -> Floats:
    """Orthonormal rows over the weights that span these directions of `units * weights`."""
    return np.linalg.qr((np.where(np.abs(directions) > 1e-13, directions, 0.0) / units).T)[0].T
