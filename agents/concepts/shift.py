"""How play would change under another named concept: the direction in which to test a fitted one."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...envs.checks import Floats
from ...envs.game import Game
from ..solvers._logit._choices import finite
from ..solvers._logit._markov import LogitMarkovSolver
from ..solvers.base import Solution, Solver
from ..solvers.markov import MarkovSolver
from ..solvers.tree import TreeSolver, path_sums
from .base import Concept
from .named import NAMED

#: In each player's value (row), the weight of each one's entropy (column), times that one's eta.
ENTROPY = {
    "regularised": np.array([[1.0, -1.0], [-1.0, 1.0]]),
    "discrete_choice": np.eye(2),
    "agent": np.zeros((2, 2)),
}
#: Moving the logits of an information set that the others reach with probability p takes rewards of order
#: 1 / p. Below this p their rounding would swamp the rest, so the set's change has no feedback.
RARE = 1e-8


def applicable(game: Game) -> list[str]:
    """The named concepts that can play differently in this game; none if it has one step."""
    if not game.simultaneous:
        return ["regularised", "agent"]
    return list(NAMED) if game.dynamic else []


def concept_shift(solver: Solver, solution: Solution, other: Concept) -> Floats:
    """Roughly how the flat log-probabilities change under the named concept `other`; 0 where illegal.

    From a regularised solution it is of first order. The logits that `other` gives at these policies, less
    their own, are turned into a change of rewards, whose effect in equilibrium is one JVP. From any other
    solution it is exact, and may raise as solving does.
    """
    if other.name not in NAMED:
        raise ValueError(f"the shift is known only for the named concepts, and not for {other.name!r}")
    if other.name not in applicable(solver.game):
        return np.zeros(solver.size)
    if type(solver) is MarkovSolver:
        return _effect(solver, solution, _markov_rewards(solver, solution, other.name))
    if type(solver) is TreeSolver:
        return _tree_shift(solver, solution) if other.name == "agent" else np.zeros(solver.size)
    logs = _solver_like(solver, solution, other).solve(solution.rewards, solution.eta).log_policies
    return finite(logs) - finite(solution.log_policies)


def _solver_like(solver: Solver, solution: Solution, other: Concept) -> Solver:
    """`other`'s solver, with the same transitions, discount and frozen seat."""
    if not isinstance(solver, LogitMarkovSolver):
        return other.solver(solver.game).altered(**solver.game_inputs())
    inputs, seat = solver.game_inputs(), solver.frozen_seat
    if seat is not None:
        inputs["opponent"] = solver.split(solution.policies)[seat].ravel()
    return other.solver(solver.game, solver.transitions(), seat).altered(**inputs)


def _effect(solver: Solver, solution: Solution, rewards: Floats) -> Floats:
    change = np.empty((solver.size, 1))
    solver.map_jacobian(solution, rewards[..., None], np.zeros((1, 1), dtype=int), change.__setitem__)
    return change[:, 0]


def _markov_rewards(solver: MarkovSolver, solution: Solution, other: str) -> Floats:
    """(steps, S, m, n): a bonus for each action, as large as the change of its value under `other`."""
    game, frozen = solver.game, solver.frozen_seat
    mu, nu = policies = solver.split(solution.policies)
    logs = solver.split(finite(solution.log_policies))
    own = "regularised" if frozen is None or solver.opponent_entropy else "discrete_choice"
    entropies = np.stack([-np.einsum("hsa,hsa->hs", *pair) for pair in zip(policies, logs, strict=True)], -1)
    # (steps, S, 2): what each player's value gains in each step.
    gains = (entropies * ~game.terminal[:, None] / solution.eta) @ (ENTROPY[other] - ENTROPY[own]).T
    later = np.zeros(gains.shape[1:]) if game.horizon else solver.chain(policies).solve(gains[0])
    rewards = np.zeros((solver.steps, *game.shape))
    for h, moves in solver.transitions_by_step(backward=True):
        q = (moves @ (solver.discount * later)).reshape(*game.shape, 2)
        first, second = np.einsum("sab,sb->sa", q[..., 0], nu[h]), np.einsum("sab,sa->sb", q[..., 1], mu[h])
        means = np.column_stack([np.einsum("sa,sa->s", mu[h], first), np.einsum("sb,sb->s", nu[h], second)])
        # Bonuses with a mean of 0 leave the regularised values, and so the earlier steps, as they are.
        rewards[h] = (first - means[:, :1])[:, :, None] - (second - means[:, 1:])[:, None, :]
        later = gains[h] + means
    return rewards


def _tree_shift(solver: TreeSolver, solution: Solution) -> Floats:
    """The first-order change from the regularised QRE of a tree to its agent QRE."""
    tree, policies = solver.game.tree, solver.split(solution.policies)
    child = np.flatnonzero(tree.parent >= 0)
    parent = tree.parent[child]
    mover = tree.seat[parent]
    # The flat action that leads to each child, and its probability.
    action = tree.sequences[mover, child] + mover * tree.legal[0].size
    chances = solution.policies[action] * tree.probability[child]

    nodes, paid = len(tree.parent), np.zeros(len(tree.parent))
    paid[tree.leaves] = solution.rewards[0]
    system = sparse.eye_array(nodes, format="csr") - sparse.csr_array(
        (chances, (parent, child)), (nodes,) * 2
    )
    values = linalg.spsolve_triangular(system, paid, lower=False)

    # The probability that chance and the opponent lead to each child, and to each action's information set.
    others = tree.reach[child] * np.choose(mover, solver.own_reach(policies)[::-1, child])
    reach = np.bincount(action, others, solver.size)
    gain = np.repeat([solution.eta[0], -solution.eta[1]], [legal.size for legal in tree.legal])
    logits = gain * np.bincount(action, others * values[child], solver.size) / np.where(reach > 0, reach, 1)
    gaps = np.where(reach > 0, logits - finite(solution.log_policies), 0.0)
    for gap, policy, legal in zip(solver.split(gaps), policies, tree.legal, strict=True):
        gap -= legal * np.sum(gap * policy, axis=2, keepdims=True)

    # The regularised logits weigh a reward by `reach`, and a bonus with a mean of 0 moves no other logit.
    bonuses, common = np.zeros(nodes), reach >= RARE
    bonuses[child] = (common * gaps / (gain * np.maximum(reach, RARE)))[action]
    effect = _effect(solver, solution, path_sums(tree, bonuses)[None, tree.leaves])
    return effect + np.where(common, 0.0, gaps)
