"""How play would change under another named concept: the direction in which to test a fitted one."""

import numpy as np

from ...envs.checks import Floats
from ...envs.game import Game
from ..solvers._logit._choices import finite
from ..solvers._logit._derivatives import LogitMarkovSolver
from ..solvers.base import Solution, Solver
from ..solvers.markov import MarkovSolver
from .base import Concept
from .named import NAMED

#: In each player's value (row), the weight of each one's entropy (column), times that one's eta.
ENTROPY = {
    "regularised": np.array([[1.0, -1.0], [-1.0, 1.0]]),
    "discrete_choice": np.eye(2),
    "agent": np.zeros((2, 2)),
}


def applicable(game: Game) -> list[str]:
    """The named concepts that can play differently in this game; none if it has one step."""
    names = (list(NAMED) if game.dynamic else []) if game.simultaneous else ["regularised", "agent"]
    return [name for name in names if game.zero_sum or name != "regularised"]


def concept_shift(solver: Solver, solution: Solution, other: Concept) -> Floats:
    """Roughly the change in the flat log-probabilities of a Markov game under the named concept `other`.

    From a regularised solution it is of first order. The logits that `other` gives at these policies, less
    their own, are turned into a change of rewards, whose effect in equilibrium is one JVP. From any other
    solution it is exact, and may raise as solving does.
    """
    if not solver.game.dynamic:
        return np.zeros(solver.size)
    if type(solver) is MarkovSolver:
        return _effect(solver, solution, _markov_rewards(solver, solution, other.name))
    logs = _solver_like(solver, solution, other).solve(solution.rewards, solution.eta).log_policies
    return finite(logs) - finite(solution.log_policies)


def _solver_like(solver: Solver, solution: Solution, other: Concept) -> Solver:
    """`other`'s solver, with the same transitions, discount and frozen seat."""
    assert isinstance(solver, LogitMarkovSolver)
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
