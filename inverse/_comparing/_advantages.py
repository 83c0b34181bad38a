"""A size for rewards that is blind to what play cannot reveal.

Constants and potential shaping change no policy, and they also leave the advantages Q - V as they are.
So rewards are compared through their advantages.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from ...agents.equilibrium import solver_for
from ...agents.solvers.markov import MarkovSolver
from ...agents.solvers.tree import TreeSolver
from ...envs.checks import Floats, Pair, affordable
from ...envs.game import Game


def reward_metric(game: Game, policies: Pair[Floats], per_step: bool, identified: Floats) -> Floats:
    """M, such that |M w| is the root mean square advantage of the reward `features @ w`, up to a factor.

    Q and V are those of `policies`. The mean is over the states that they visit, and evenly over the legal
    actions there. Of all weights that the rows of `identified` cannot tell from w, the smallest counts.
    """
    solver = solver_for(game)
    if isinstance(solver, MarkovSolver):
        gram = _markov_gram(solver, policies, per_step)
    else:
        assert isinstance(solver, TreeSolver)
        gram = _tree_gram(solver, policies)
    units = np.sqrt(np.diag(gram))
    units[units == 0] = 1.0
    strengths, directions = np.linalg.eigh(gram / np.outer(units, units))
    kept = strengths > 1e-12 * strengths[-1]
    root = (directions[:, kept] * np.sqrt(strengths[kept])).T
    if not len(identified) or not len(root):
        return np.empty((0, len(gram)))
    blind = np.linalg.svd(identified / units)[2][len(identified) :]
    left, felt, _ = np.linalg.svd(root @ blind.T)
    return np.asarray(left[:, int(np.sum(felt > 1e-6)) :].T @ root * units)


def _markov_gram(solver: MarkovSolver, policies: Pair[Floats], per_step: bool) -> Floats:
    game, visits = solver.game, solver.visits(policies)[0]
    states, d, moves = game.shape[0], game.features.shape[-1], game.moves()
    count, cells = d * (game.steps if per_step else 1), game.live.size
    affordable("the advantages of every feature", 32.0 * cells * count)
    live = game.live.reshape(states, -1)
    shares = live / np.maximum(live.sum(axis=1, keepdims=True), 1)
    gram, size, values = np.zeros((count, count)), np.zeros(count), np.zeros((states, count))
    for h in reversed(range(game.steps)):
        joint = (policies[0][h, :, :, None] * policies[1][h, :, None, :]).reshape(states, 1, -1) * live[
            :, None
        ]
        q, first = np.zeros((*live.shape, count)), h * d * per_step
        q[..., first : first + d] = game.features.reshape(*live.shape, d)
        if game.horizon is None:
            values = solver.chain(policies).solve((joint @ q)[:, 0])
        if moves is not None:
            block = moves if moves.shape[0] == cells else moves[h * cells : (h + 1) * cells]
            q += game.discount * (block @ values).reshape(q.shape)
        values = (joint @ q)[:, 0]
        roots = np.sqrt(np.maximum(visits[h], 0)[:, None] * shares)[..., None]
        advantages = (roots * (q - values[:, None])).reshape(cells, count)
        gram, size = gram + advantages.T @ advantages, size + np.sum((roots * q) ** 2, axis=(0, 1))
    return _without_rounding(gram, size)


def _tree_gram(solver: TreeSolver, policies: Pair[Floats]) -> Floats:
    """Q is the value of an action at a node, after the chance moves that follow it."""
    tree, features = solver.game.tree, solver.game.features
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
    values = spsolve_triangular((sparse.eye_array(nodes) - choice @ chance).tocsr(), paid, lower=False)
    roots, q = np.sqrt(solver._reach(policies)[node] / np.bincount(node)[node])[:, None], chance @ values
    advantages = roots * (q - values[node])
    return _without_rounding(advantages.T @ advantages, np.sum((roots * q) ** 2, axis=0))


def _without_rounding(gram: Floats, size: Floats) -> Floats:
    """`gram` with 0 for features whose advantages are only rounding beside the `size` of their Q."""
    real = np.diag(gram) > 1e-18 * size
    return np.asarray(gram * np.outer(real, real))
