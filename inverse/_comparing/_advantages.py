"""A size for rewards that is blind to what play cannot reveal.

Constants and potential shaping change no policy, and they also leave the advantages Q - V as they are.
So rewards are compared through their advantages.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from ...agents.equilibrium import solver_for
from ...agents.solvers.markov import MarkovSolver
from ...agents.solvers.tree import TreeSolver
from ...envs.checks import Floats, affordable
from ...envs.game import Game


class _Rows(NamedTuple):
    """Each reward's advantages, a column each. A row is weighted by the root of its share in the mean.

    Attributes:
        joint: Of each joint action; in a tree, of each action at each node. In a general-sum game, every
            player's reward has such rows.
        own: By seat that plays for this reward: of its own actions, averaged over all that it does not see.
        size: The sum of the squares of Q, weighted alike.
    """

    joint: Floats
    own: dict[int, Floats]
    size: Floats


class _Reward(NamedTuple):
    """One player's features, any reward table of its own, and the seats that play for or against these."""

    features: Floats
    table: Floats | None
    seats: Sequence[int]


def reward_metric(game: Game, policies: tuple[Floats, ...], per_step: bool, identified: Floats) -> Floats:
    """M, such that |M w| is the root mean square advantage of the reward `features @ w`, up to a factor.

    Q and V are those of `policies`. The mean is over the states that they visit, and evenly over the legal
    actions there. Of all weights that the rows of `identified` cannot tell from w, the smallest counts.
    """
    pieces = [(rows.joint.T @ rows.joint, rows.size) for rows in _rows(game, policies, per_step, None)]
    gram, units = _scaled(*(np.sum(each, axis=0) for each in zip(*pieces, strict=True)))
    strengths, directions = np.linalg.eigh(gram)
    kept = strengths > 1e-12 * strengths[-1]
    root = (directions[:, kept] * np.sqrt(strengths[kept])).T
    if not len(identified) or not len(root):
        return np.empty((0, len(gram)))
    blind = np.linalg.svd(identified / units)[2][len(identified) :]
    left, felt, _ = np.linalg.svd(root @ blind.T)
    return np.asarray(left[:, int(np.sum(felt > 1e-6)) :].T @ root * units)


def nearest_weights(
    game: Game, policies: tuple[Floats, ...], per_step: bool, table: Floats, seats: Sequence[int]
) -> tuple[Floats, float]:
    """The flat weights that best stand for a reward `table`, and the size of what they leave unexplained.

    Two rewards both give `policies` just if each seat's own advantages are the same under the two. So this
    is least squares on those of `seats`. The size is in the units of `reward_metric`.
    """
    found = [
        (np.linalg.qr(rows.own[seat], mode="r"), rows.size)
        for rows in _rows(game, policies, per_step, table)
        for seat in seats
        if seat in rows.own
    ]
    own = np.vstack([triangle for triangle, _ in found])
    gram, units = _scaled(own.T @ own, np.sum([size for _, size in found], axis=0))
    scaled = own * (np.diag(gram) > 0) / units
    weights = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1], rcond=1e-8)[0]
    rest = np.linalg.norm(scaled[:, -1] - scaled[:, :-1] @ weights)
    return weights * units[-1] / units[:-1], float(rest * units[-1])


def _rows(game: Game, policies: tuple[Floats, ...], per_step: bool, table: Floats | None) -> Iterator[_Rows]:
    """In pieces, with a column for each weight, and a last one for any `table`."""
    solver = solver_for(game)
    for owner in range(1 if game.zero_sum else game.players):
        reward = _Reward(game.features, table, range(2))
        if not game.zero_sum:
            reward = _Reward(game.features[owner], None if table is None else table[:, owner], [owner])
        if isinstance(solver, MarkovSolver):
            yield from _markov_rows(solver, policies, per_step, reward)
        else:
            assert isinstance(solver, TreeSolver)
            yield _tree_rows(solver, policies, reward)


def _markov_rows(
    solver: MarkovSolver, policies: tuple[Floats, ...], per_step: bool, reward: _Reward
) -> Iterator[_Rows]:
    features, table, seats = reward
    game, visits = solver.game, np.maximum(solver.visits(policies)[0], 0)
    states, d, moves = game.shape[0], game.features.shape[-1], game.moves()
    count, cells = d * (game.steps if per_step else 1) + (table is not None), game.live.size
    affordable("the advantages of every feature", 32.0 * cells * count)
    live, values = game.live, np.zeros((states, count))

    def weighted(advantages: Floats, legal: ArrayLike, visited: Floats) -> Floats:
        flat = np.reshape(legal, (states, -1))
        roots = np.sqrt(visited[:, None] * flat / np.maximum(flat.sum(axis=1, keepdims=True), 1))
        return np.asarray(roots.reshape(-1, 1) * advantages.reshape(-1, count))

    def others(seat: int) -> tuple[int, ...]:
        """The axes of the other seats' actions."""
        return tuple(1 + other for other in range(game.players) if other != seat)

    for h in reversed(range(game.steps)):
        chances = [np.expand_dims(policy[h], others(seat)) for seat, policy in enumerate(policies)]
        joint = (math.prod(chances) * live).reshape(states, 1, -1)
        q, first = np.zeros((*live.shape, count)), h * d * per_step
        q[..., first : first + d] = features
        if table is not None:
            q[..., -1] = table[h % len(table)]
        if game.horizon is None:
            values = solver.chain(policies).solve((joint @ q.reshape(states, -1, count))[:, 0])
        if moves is not None:
            block = moves if moves.shape[0] == cells else moves[h * cells : (h + 1) * cells]
            q += game.discount * (block @ values).reshape(q.shape)
        values = (joint @ q.reshape(states, -1, count))[:, 0]
        advantages, own = q - np.expand_dims(values, others(-1)), {}
        for seat in seats:
            faced = np.asarray(math.prod(chances[:seat] + chances[seat + 1 :]))
            means = np.sum(advantages * faced[..., None], axis=others(seat))
            own[seat] = weighted(means, live.any(axis=others(seat)), visits[h])
        size = np.sum(weighted(q, live, visits[h]) ** 2, axis=0)
        yield _Rows(weighted(advantages, live, visits[h]), own, size)


def _tree_rows(solver: TreeSolver, policies: tuple[Floats, ...], reward: _Reward) -> _Rows:
    """Q is the value of an action at a node, after the chance moves that follow it."""
    tree, (features, table, seats) = solver.game.tree, reward
    features = features if table is None else np.column_stack([features, table[0]])
    nodes, width = len(tree.parent), max(shape[1] for shape in tree.shapes)
    child = np.flatnonzero(tree.parent >= 0)
    moves, move = np.unique(tree.parent[child] * width + tree.action[child], return_inverse=True)
    node, action = np.divmod(moves, width)
    chosen = np.empty(len(moves))
    for seat, policy in enumerate(policies):
        own = tree.seat[node] == seat
        chosen[own] = policy[0, tree.infoset[node[own]], action[own]]
    chance = sparse.csr_array((tree.probability[child], (move, child)), (len(moves), nodes))
    choice = sparse.csr_array((chosen, (node, np.arange(len(moves)))), (nodes, len(moves)))
    paid = np.zeros((nodes, features.shape[1]))
    paid[tree.leaves] = features
    system = (sparse.eye_array(nodes) - choice @ chance).tocsr()
    # Before SciPy 1.17, the solver takes no other type of index.
    system.indices, system.indptr = system.indices.astype(np.intc), system.indptr.astype(np.intc)
    values = spsolve_triangular(system, paid, lower=False)
    shares, q = solver._reach(policies)[node] / np.bincount(node)[node], chance @ values
    advantages, roots = q - values[node], np.sqrt(shares)[:, None]

    def by_information_set(seat: int) -> Floats:
        own = np.flatnonzero((tree.seat[node] == seat) & (shares > 0))
        cells, cell = np.unique(tree.infoset[node[own]] * width + action[own], return_inverse=True)
        sums = sparse.csr_array((shares[own], (cell, own)), (len(cells), len(moves)))
        return np.asarray(sums @ advantages / np.sqrt(sums.sum(axis=1))[:, None])

    size = np.sum((roots * q) ** 2, axis=0)
    return _Rows(roots * advantages, {seat: by_information_set(seat) for seat in seats}, size)


def _scaled(gram: Floats, size: Floats) -> tuple[Floats, Floats]:
    """`gram` with a unit diagonal, and the units. Advantages that are only rounding beside `size` are 0."""
    real = np.diag(gram) > 1e-18 * size
    units = np.where(real, np.sqrt(np.diag(gram)), 1.0)
    return gram * np.outer(real / units, real / units), units
