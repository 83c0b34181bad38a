"""The solver for trees: the sequence form with dilated entropy (Ling, Fang and Kolter 2018)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from ...envs.checks import Bools, Floats, Ints, affordable
from ...envs.trees.nodes import Nodes
from ...envs.trees.tree import TreeGame
from ..jit import kernel, readonly
from . import _tree_newton as newton
from . import _tree_system as system
from ._splits import Splits, splits_of
from .base import MAX_ITERATIONS, ConvergenceError, Gradient, Solution, Solver

T = TypeVar("T")
_COLD = readonly(np.empty(0))


@dataclass(frozen=True, eq=False)
class TreeSolution(Solution):
    """A `Solution` with the logits of the tree's splits. Its `values` is (1, 1), the value at the root."""

    logits: Floats


class TreeSolver(Solver):
    """Solves a zero-sum tree. Rewards are (1, leaves), and policies (1, information sets, actions).

    All that depends only on the policies serves any number of players.
    """

    game: TreeGame

    def __init__(self, game: TreeGame) -> None:
        self.game, self._bounds = game, list(accumulate((legal.size for legal in game.legal), initial=0))
        self.size = self._bounds[-1]

    @cached_property
    def _splits(self) -> Splits:
        return splits_of(self.game.tree)

    def split(self, flat: Floats) -> tuple[Floats, ...]:
        parts = zip(pairwise(self._bounds), self.game.tree.shapes, strict=True)
        return tuple([flat[low:high].reshape(1, *shape, *flat.shape[1:]) for (low, high), shape in parts])

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        size, logits = self.size, start.logits if isinstance(start, TreeSolution) else _COLD
        out = np.empty(size + len(self._splits.above))
        value, residual, converged = newton.solve(*self._at(rewards, eta), logits, limit, out)
        if not converged:
            raise ConvergenceError(
                f"the QRE solver did not converge on the tree: the logit residual is {residual:.3g} with "
                f"max_iterations={limit}. Raise max_iterations, or keep eta times the payoff range below 1e7"
            )
        return TreeSolution(
            rewards, eta, out[:size], np.array([[value]]), value, residual, readonly(out[size:])
        )

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        assert isinstance(solution, TreeSolution)
        used = columns[0].tolist()
        count = max(used, default=-1) + 1
        affordable("the tree's Jacobian", 16.0 * self.size * count)
        directions = features[0]
        if used != list(range(count)):
            directions = np.zeros((len(directions), count))
            directions[:, used] = features[0]
        out = np.empty((count + 2 * with_eta, self.size))
        system.jvp(*self._at(solution.rewards, solution.eta), solution.logits, readonly(directions), out)
        return [task(slice(0, self.size), np.ascontiguousarray(out.T))]

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        assert isinstance(solution, TreeSolution)
        at, out = self._at(solution.rewards, solution.eta), np.empty(solution.rewards.shape)
        return Gradient(out, system.vjp(*at, solution.logits, readonly(cotangent.reshape(self.size)), out[0]))

    def payoff(self, policies: Sequence[Floats], rewards: Floats) -> float:
        return float(self._reach(policies)[self.game.tree.leaves] @ rewards[0])

    def best_response(
        self, rewards: Floats, seat: int, policies: Sequence[Floats], eta: float | None = None
    ) -> tuple[Floats, float]:
        tree, paid = self.game.tree, self.game.chance * rewards[0]
        for other, last in enumerate(tree.sequences[:, tree.leaves]):
            if other != seat:
                paid *= self._plan(other, policies[other])[last]
        gains, policy = np.zeros(tree.legal[seat].size + 1), np.zeros(tree.shapes[seat])
        np.add.at(gains, tree.sequences[seat, tree.leaves], paid)
        _back_up(tree.legal[seat], tree.entries[seat], eta or np.inf, gains, policy)
        return policy[None], float(gains[-1])

    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: tuple[float, ...] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        sign = 1 - 2 * seat
        policy, value = self.best_response(sign * rewards, seat, (opponent,) * 2, eta[seat] if eta else None)
        if eta is not None and opponent_entropy:
            # The other seat's entropy is weighted by its own reach, so the response cannot change it.
            plan = self._plan(1 - seat, opponent)[:-1]
            value += float(plan[plan > 0] @ np.log(np.ravel(opponent)[plan > 0])) / eta[1 - seat]
        return policy, float(sign * value)

    def visits(self, policies: Sequence[Floats]) -> tuple[Floats, ...]:
        tree, reach = self.game.tree, self._reach(policies)
        return tuple(
            np.bincount(tree.infoset[tree.seat == seat], reach[tree.seat == seat], count).astype(float)[None]
            for seat, (count, _) in enumerate(tree.shapes)
        )

    def own_reach(self, policies: Sequence[Floats]) -> Floats:
        """(players, nodes): the probability of each seat's own moves on the way to each node."""
        sequences = enumerate(self.game.tree.sequences)
        return np.array([self._plan(seat, policies[seat])[last] for seat, last in sequences])

    def _at(self, rewards: Floats, eta: tuple[float, ...]) -> tuple[Splits, Floats, float, float]:
        # Kernels do not check their bounds, so the shape is held to here.
        paid = readonly(np.asarray(rewards, dtype=float).reshape(len(self._splits.chance)))
        return self._splits, paid, float(eta[0]), float(eta[1])

    def _plan(self, seat: int, policy: Floats) -> Floats:
        """The seat's own probability of each sequence, and last the 1 of the empty one."""
        tree = self.game.tree
        plan = np.append(np.reshape(policy, tree.legal[seat].size), 1.0)
        _multiply_down(tree.entries[seat], tree.shapes[seat][1], plan)
        return plan

    def _reach(self, policies: Sequence[Floats]) -> Floats:
        """Each node's probability."""
        return np.asarray(self.game.tree.reach * self.own_reach(policies).prod(axis=0))


def path_sums(tree: Nodes, each: Floats) -> Floats:
    """The sum of `each` (nodes,) over each node and its ancestors, by doubling the distance to one."""
    up, sums = tree.parent.copy(), each.copy()
    while (below := np.flatnonzero(up >= 0)).size:
        sums[below] += sums[up[below]]
        up[below] = up[up[below]]
    return sums


@kernel
def _multiply_down(entries: Ints, width: int, plan: Floats) -> None:
    for k in range(len(plan) - 1):
        plan[k] *= plan[entries[k // width]]


@kernel
def _back_up(legal: Bools, entries: Ints, eta: float, gains: Floats, policy: Floats) -> None:
    """The best response to each sequence's `gains`, soft unless eta is infinite; its value ends `gains`."""
    count, width = legal.shape
    for point in range(count - 1, -1, -1):
        here, best = gains[point * width : (point + 1) * width], -1
        for k in range(width):
            if legal[point, k] and (best < 0 or here[k] > here[best]):
                best = k
        total = 0.0
        for k in range(width):
            if legal[point, k]:
                policy[point, k] = np.exp(eta * (here[k] - here[best])) if eta < np.inf else k == best
                total += policy[point, k]
        for k in range(width):
            policy[point, k] /= total
        gains[entries[point]] += here[best] + np.log(total) / eta
