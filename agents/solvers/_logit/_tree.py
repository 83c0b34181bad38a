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
from ..path import Path
from ..tree import TreeSolver, path_sums
from ._branch import Equations, nearest, principal, regular
from ._choices import Choices
from ._kernels import Ends
from ._linear import Factorised, elimination_order
from ._path import FAR, later_crossings, whole_branch

T = TypeVar("T")
#: The most pairs of moves on the way to a leaf, summed over the leaves. They bound the Jacobian's entries.
MAX_PAIRS = 100_000_000
#: The most multiplications in a factorisation, of which a solve needs dozens.
MAX_WORK = 2e9
#: Up to this many actions times leaves, dense matrices are quicker than sparse ones.
DENSE_ENTRIES = 20_000


class Routes:
    """Which actions lead to which leaves. Actions are the legal ones, player 0's first.

    An *entry* is an action with a leaf below it. Entries are sorted by action.
    """

    def __init__(self, tree: Nodes) -> None:
        self.legal = np.concatenate([legal.ravel() for legal in tree.legal])
        self.choices = Choices(np.concatenate([legal.sum(axis=1) for legal in tree.legal]))
        self.player = np.repeat(range(len(tree.legal)), [legal.sum() for legal in tree.legal])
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
        same_set = sets @ sets.T
        #: The equations' unknowns are the actions in this `order`, in which each action has its `place`.
        self.order: Ints = member
        if not self.dense:
            self.order = elimination_order(same_set @ self.to_leaves.T @ self.to_leaves)
        self.place = np.argsort(self.order)
        self.leaves_by_unknown = self.to_leaves[:, self.order]
        if not self.dense:
            self.leaves_by_unknown = self.leaves_by_unknown.tocsr()
        self._same_set = same_set[self.order].tocoo().coords

    def by_leaf(self, entries: Floats) -> Any:
        """A number for each entry, as a matrix (actions, leaves)."""
        return self._matrix(entries, self.action, self.leaf, self.shape)

    def centring(self, policies: Floats) -> Any:
        """The derivative of log_softmax, (unknowns, actions): it subtracts each information set's mean."""
        rows, columns = self._same_set
        entries = (self.order[rows] == columns) - policies[columns]
        return self._matrix(entries, rows, columns, (len(policies),) * 2)

    def _matrix(self, entries: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
        """The matrix with `entries` at these places, whose `rows` are sorted."""
        if not self.dense:
            starts = np.append(0, np.cumsum(np.bincount(rows, minlength=shape[0])))
            return sparse.csr_array((entries, columns, starts), shape)
        matrix = np.zeros(shape)
        matrix[rows, columns] = entries
        return matrix

    def _entries(self, tree: Nodes) -> Pair[Ints]:
        """Walk up each player's own moves, from all the leaves at once."""
        actions, leaves, number = [], [], np.cumsum(self.legal) - 1
        for player, (_, width) in enumerate(tree.shapes):
            first = sum(legal.size for legal in tree.legal[:player])
            leaf, sequence = np.arange(len(tree.leaves)), tree.sequences[player, tree.leaves]
            while len(leaf):
                leaf, sequence = leaf[sequence >= 0], sequence[sequence >= 0]
                actions.append(number[first + sequence])
                leaves.append(leaf)
                sequence = tree.entries[player][sequence // width]
        action = np.concatenate(actions)
        order = np.argsort(action, kind="stable")
        return action[order], np.concatenate(leaves)[order]


class Agents(Equations):
    """A tree as one problem for the tracer, where `payoffs` (N, leaves) are multiplied by each one's eta."""

    def __init__(self, routes: Routes, payoffs: Floats) -> None:
        self.routes, self.payoffs, self.choices = routes, payoffs, routes.choices
        self.prior = self.choices.uniform

    def stakes(self, origin: Floats) -> float:
        return float(np.ptp(self.payoffs, axis=1).max())

    def linearise(self, logs: Floats, s: float) -> "Beliefs":
        return Beliefs(self.routes, self.payoffs, logs[0], s)


class Beliefs:
    """The equations near `logs` (actions,), with the `payoffs` multiplied by `s`."""

    def __init__(self, routes: Routes, payoffs: Floats, logs: Floats, s: float) -> None:
        log_reach = routes.log_chance + routes.to_leaves @ logs
        #: For each entry, the probability of its leaf given its action.
        self.weights = probabilities(routes.below.log_softmax(log_reach[routes.leaf]))
        paid = payoffs[routes.player[routes.action], routes.leaf]
        means = routes.below.sums(self.weights * paid)
        self.growth = np.zeros((1, len(logs)))
        self.growth[0, routes.used] = means
        self.logits = s * self.growth
        deviations = routes.by_leaf(s * self.weights * (paid - routes.below.spread(means)))
        covariances = deviations @ routes.leaves_by_unknown
        self._routes, self._centring = routes, routes.centring(probabilities(logs))
        self._factors = Factorised(self._centring @ covariances, ordered=True)

    def respond(self, changes: Floats) -> Floats:
        return self._factors.solve(self._centring @ changes[0])[None, self._routes.place]

    def orientation(self) -> Floats:
        return np.array([self._factors.sign()])

    def in_logits(self, in_logs: Floats) -> Floats:
        """The reverse of `respond`."""
        in_unknowns = self._factors.solve(in_logs[self._routes.order, None], transposed=True)
        return np.asarray(in_unknowns[:, 0] @ self._centring)


class AgentTreeSolver(TreeSolver):
    """Solves a tree for its agent QRE."""

    def __init__(self, game: TreeGame) -> None:
        tree, remedy = game.tree, "simplify the tree" + ", or use the regularised concept" * game.zero_sum
        super().__init__(game)
        if "routes" not in tree.cache:
            pairs = np.sum(path_sums(tree, (tree.parent >= 0).astype(float))[tree.leaves] ** 2)
            pairs += sum(np.sum(legal.sum(axis=1) ** 2.0) for legal in tree.legal)
            if pairs > MAX_PAIRS:
                raise ValueError(
                    "the tree is too large for agent QRE: the squares of its leaves' depths and of its "
                    f"numbers of actions sum to {pairs:,.0f}, and the limit is {MAX_PAIRS:,}; {remedy}"
                )
            might_be = game.players == 2 and self.size**3 / 6 > MAX_WORK
            if might_be and (work := np.sum(np.diff(self._splits.starts) ** 2.0) / 2) > MAX_WORK:
                raise ValueError(
                    f"the tree is too large for agent QRE: a Newton step needs {work:.1e} "
                    f"multiplications, and the limit is {MAX_WORK:.0e}; {remedy}"
                )
            tree.cache["routes"] = Routes(tree)
        self._routes: Routes = tree.cache["routes"]

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        """Nothing short of following the branch shows that a point lies on it, so `start` is not used."""
        return self._solution(rewards, eta, principal(self._equations(rewards, eta), limit))

    def nearest(
        self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats, limit: int = MAX_ITERATIONS
    ) -> Solution:
        play = log_policies[None, self._routes.legal]
        return self._solution(rewards, eta, nearest(self._equations(rewards, eta), play, limit))

    def response(self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats) -> Floats:
        return self._flat(self._equations(rewards, eta).response(log_policies[None, self._routes.legal])[0])

    def paths(self, rewards: Floats, eta: tuple[float, ...]) -> list[Path]:
        equations = self._equations(rewards, eta)
        return [whole_branch(equations, equations.prior, slice(0, self.size), self._flat)]

    def later_crossings(self, solution: Solution) -> int:
        return int(later_crossings(self._equations(FAR * solution.rewards, solution.eta))[0])

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        routes, players = self._routes, self.game.players
        count = int(columns.max(initial=-1)) + 1 + players * with_eta
        affordable("the tree's Jacobian", 32.0 * self.size * count)
        beliefs, changes = self._linearised(solution), np.zeros((routes.shape[0], count))
        in_rewards, eta = routes.by_leaf(beliefs.weights), solution.eta
        for player, slopes in enumerate(self._own(features)):
            own = np.flatnonzero(routes.player == player)
            changes[own[:, None], columns[0]] = eta[player] * (in_rewards[own] @ slopes)
        if with_eta:
            changes[np.arange(len(changes)), routes.player - players] = beliefs.logits[0]
        table = np.zeros((self.size, count))
        table[routes.legal] = regular(beliefs.respond(changes[None])[0])
        return [task(slice(0, self.size), table)]

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        routes, beliefs, players = self._routes, self._linearised(solution), self.game.players
        in_logits = regular(beliefs.in_logits(cotangent.reshape(-1)[routes.legal]))
        by_player = np.equal.outer(np.arange(players), routes.player) * in_logits
        own = (np.array(solution.eta)[:, None] * by_player) @ routes.by_leaf(beliefs.weights)
        rewards = own[0] - own[1] if self.game.zero_sum else own
        return Gradient(rewards.reshape(solution.rewards.shape), tuple(by_player @ beliefs.logits[0]))

    def _own(self, rewards: Floats) -> Floats:
        """(N, leaves, ...): each player's own."""
        return np.stack([rewards[0], -rewards[0]]) if self.game.zero_sum else rewards[:, 0]

    def _equations(self, rewards: Floats, eta: tuple[float, ...]) -> Agents:
        """A constant changes no play, so each player's mean payoff is taken off."""
        own = self._own(rewards)
        return Agents(self._routes, np.array(eta)[:, None] * (own - own.mean(axis=1, keepdims=True)))

    def _linearised(self, solution: Solution) -> Beliefs:
        logs = solution.log_policies[None, self._routes.legal]
        return self._equations(solution.rewards, solution.eta).linearise(logs, 1.0)

    def _flat(self, logs: Floats) -> Floats:
        """`logs` (..., legal actions), with -inf at the others."""
        flat = np.full((*logs.shape[:-1], self.size), -np.inf)
        flat[..., self._routes.legal] = logs
        return flat

    def _solution(self, rewards: Floats, eta: tuple[float, ...], ends: Ends) -> Solution:
        flat = self._flat(ends.logs[0])
        value = self.payoff(self.split(probabilities(flat)), self._own(rewards)[:1])
        return Solution(rewards, eta, flat, np.array([[value]]), value, float(ends.notes[0, 0]))
