"""The agent QRE of a tree (McKelvey and Palfrey 1998).

At each information set the mover plays softmax(eta Q), where Q is its expected payoff given that play
reaches the set and takes the action. So Q is a mean over the leaves below the action, each weighted by its
probability, and Q's derivative in a log-probability is a covariance under those weights.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Ints, Pair, affordable
from ....envs.trees.nodes import Nodes
from ....envs.trees.tree import TreeGame
from ..base import MAX_ITERATIONS, Gradient, Solution, probabilities
from ..tree import TreeSolver, path_sums
from ._branch import Equations, checked_residual, principal_branch, regular
from ._choices import Choices
from ._linear import Factorised

T = TypeVar("T")
#: The most pairs of moves on the way to a leaf, summed over the leaves. They bound the Jacobian's entries.
MAX_PAIRS = 100_000_000
#: The most multiplications in a factorisation, of which a solve needs dozens.
MAX_WORK = 2e9
#: Up to this many actions times leaves, dense matrices are quicker than sparse ones.
DENSE_ENTRIES = 20_000


class Paths:
    """Which actions lead to which leaves. Actions are the legal ones, player 0's first.

    An *entry* is an action with a leaf below it. Entries are sorted by action.
    """

    def __init__(self, tree: Nodes) -> None:
        self.legal = np.concatenate([legal.ravel() for legal in tree.legal])
        self.choices = Choices(np.concatenate([legal.sum(axis=1) for legal in tree.legal]))
        self.player = np.repeat([0, 1], [legal.sum() for legal in tree.legal])
        self.shape = (len(self.player), len(tree.leaves))
        self.dense = self.shape[0] * self.shape[1] <= DENSE_ENTRIES
        action, leaf = self._entries(tree)
        self.to_leaves = self._matrix(np.ones(len(leaf)), action, leaf, self.shape).T

        # A chance move of probability 0 is a vanishing tremble: of the leaves below an action, only those
        # behind the fewest such moves count.
        possible = tree.probability > 0
        self.log_chance = path_sums(tree, np.log(np.where(possible, tree.probability, 1.0)))[tree.leaves]
        trembles = path_sums(tree, (~possible).astype(float))[tree.leaves][leaf]
        fewest = np.full(self.shape[0], np.inf)
        np.minimum.at(fewest, action, trembles)
        counted = trembles == fewest[action]
        self.action, self.leaf = action[counted], leaf[counted]
        #: The actions that have entries, which is all but those of an information set with no node.
        self.used, counts = np.unique(self.action, return_counts=True)
        self.below = Choices(counts)
        member = np.arange(self.shape[0])
        sets = sparse.csr_array((np.ones(len(member)), (member, self.choices.group)))
        self._same_set = (sets @ sets.T).tocoo().coords

    def by_leaf(self, entries: Floats) -> Any:
        """A number for each entry, as a matrix (actions, leaves)."""
        return self._matrix(entries, self.action, self.leaf, self.shape)

    def centring(self, policies: Floats) -> Any:
        """The derivative of log_softmax: the matrix that subtracts each information set's mean."""
        rows, columns = self._same_set
        return self._matrix((rows == columns) - policies[columns], rows, columns, (len(policies),) * 2)

    def _matrix(self, entries: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
        if not self.dense:
            return sparse.csr_array((entries, (rows, columns)), shape)
        matrix = np.zeros(shape)
        matrix[rows, columns] = entries
        return matrix

    def _entries(self, tree: Nodes) -> Pair[Ints]:
        """Walk up each player's own moves, from all the leaves at once."""
        actions, leaves, number = [], [], np.cumsum(self.legal) - 1
        for player, (_, width) in enumerate(tree.shapes):
            leaf, sequence = np.arange(len(tree.leaves)), tree.sequences[player, tree.leaves]
            while len(leaf):
                leaf, sequence = leaf[sequence >= 0], sequence[sequence >= 0]
                actions.append(number[player * tree.legal[0].size + sequence])
                leaves.append(leaf)
                sequence = tree.entries[player][sequence // width]
        action = np.concatenate(actions)
        order = np.argsort(action, kind="stable")
        return action[order], np.concatenate(leaves)[order]


class Beliefs:
    """The equations near `logs` (actions,), where `payoffs` (2, leaves) are multiplied by each one's eta."""

    def __init__(self, paths: Paths, payoffs: Floats, logs: Floats, t: float = 1.0) -> None:
        log_reach = paths.log_chance + paths.to_leaves @ logs
        #: For each entry, the probability of its leaf given its action.
        self.weights = probabilities(paths.below.log_softmax(log_reach[paths.leaf]))
        paid = payoffs[paths.player[paths.action], paths.leaf]
        means = paths.below.sums(self.weights * paid)
        self.logits = np.zeros((1, len(logs)))
        self.logits[0, paths.used] = means
        covariances = paths.by_leaf(self.weights * (paid - paths.below.spread(means))) @ paths.to_leaves
        self._centring = paths.centring(probabilities(logs))
        self._factors = Factorised(t * (self._centring @ covariances))

    def respond(self, changes: Floats) -> Floats:
        return self._factors.solve(self._centring @ changes[0])[None]

    def orientation(self) -> Floats:
        return np.array([self._factors.sign()])

    def in_logits(self, in_logs: Floats) -> Floats:
        """The reverse of `respond`."""
        return np.asarray(self._factors.solve(in_logs[:, None], transposed=True)[:, 0] @ self._centring)


class AgentTreeSolver(TreeSolver):
    """Solves a tree for its agent QRE, where the principal branch first reaches eta."""

    def __init__(self, game: TreeGame) -> None:
        tree, remedy = game.tree, "simplify the tree, or use the regularised concept"
        pairs = np.sum(path_sums(tree, (tree.parent >= 0).astype(float))[tree.leaves] ** 2)
        pairs += sum(np.sum(legal.sum(axis=1) ** 2.0) for legal in tree.legal)
        if pairs > MAX_PAIRS:
            raise ValueError(
                f"the tree is too large for agent QRE: the squares of its leaves' depths and of its numbers "
                f"of actions sum to {pairs:,.0f}, and the limit is {MAX_PAIRS:,}; {remedy}"
            )
        super().__init__(game)
        if (work := np.sum(np.diff(self._splits.starts) ** 2.0) / 2) > MAX_WORK:
            raise ValueError(
                f"the tree is too entangled for agent QRE: a Newton step needs {work:.1e} multiplications, "
                f"and the limit is {MAX_WORK:.0e}; {remedy}"
            )
        if "paths" not in tree.cache:
            tree.cache["paths"] = Paths(tree)
        self._paths: Paths = tree.cache["paths"]

    def solve(
        self, rewards: Floats, eta: Pair[float], start: Solution | None = None, limit: int = MAX_ITERATIONS
    ) -> Solution:
        """Nothing short of following the branch shows that a point lies on it, so `start` is not used."""
        paths, payoffs = self._paths, _payoffs(rewards, eta)

        def linearise(rows: Ints, logs: Floats, t: Floats) -> Beliefs:
            return Beliefs(paths, payoffs, logs[0], t.item())

        uniform = paths.choices.log_softmax(np.zeros((1, paths.shape[0])))
        stakes = np.ptp(payoffs, axis=1).max(keepdims=True)
        logs = principal_branch(Equations(paths.choices, uniform, linearise), np.arange(1), stakes, limit)
        residual = paths.choices.residual(logs, Beliefs(paths, payoffs, logs[0]).logits)
        checked_residual(residual, stakes.item())
        flat = np.full(self.size, -np.inf)
        flat[paths.legal] = logs[0]
        value = self.payoff(self.split(probabilities(flat)), rewards)
        return Solution(rewards, eta, flat, np.array([[value]]), value, residual)

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        paths, count = self._paths, int(columns.max(initial=-1)) + 1 + 2 * with_eta
        affordable("the tree's Jacobian", 32.0 * self.size * count)
        beliefs, in_rewards = self._linearised(solution)
        changes = np.zeros((paths.shape[0], count))
        changes[:, columns[0]] = in_rewards @ features[0]
        if with_eta:
            changes[np.arange(len(changes)), count - 2 + paths.player] = beliefs.logits[0]
        table = np.zeros((self.size, count))
        table[paths.legal] = regular(beliefs.respond(changes[None])[0])
        return [task(slice(0, self.size), table)]

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        beliefs, in_rewards = self._linearised(solution)
        in_logits = regular(beliefs.in_logits(cotangent.reshape(-1)[self._paths.legal]))
        first, second = np.bincount(self._paths.player, in_logits * beliefs.logits[0], 2)
        return Gradient((in_logits @ in_rewards).reshape(solution.rewards.shape), (first, second))

    def _linearised(self, solution: Solution) -> tuple[Beliefs, Any]:
        """The equations at `solution`, and the logits' derivatives in player 0's rewards."""
        paths, (first, second) = self._paths, solution.eta
        beliefs = Beliefs(paths, _payoffs(solution.rewards, solution.eta), solution.log_policies[paths.legal])
        return beliefs, paths.by_leaf(beliefs.weights * np.where(paths.player[paths.action], -second, first))


def _payoffs(rewards: Floats, eta: Pair[float]) -> Floats:
    """(2, leaves): each player's own, in logits. A constant changes no play, so their mean is taken off."""
    paid = rewards.reshape(-1) - rewards.mean()
    return np.stack([eta[0] * paid, -eta[1] * paid])
