"""Logit equilibria of a batch of two-player games, in which each player has payoffs of its own.

Payoffs are (2, games, m, n). The players' actions lie side by side on an axis of length m + n.
"""

from functools import cached_property

import numpy as np

from ....envs.checks import Bools, Floats, Ints
from ...jit import readonly
from .._stages import matrix_stage
from .._sweeps import backward_induction
from ..base import MAX_ITERATIONS, probabilities
from ._branch import Equations, newton, principal_branch
from ._choices import Choices


class Bimatrix:
    """The equations of games near `logs`, where `payoffs` are already multiplied by each player's eta."""

    def __init__(self, payoffs: Floats, logs: Floats, t: Floats) -> None:
        _, games, m, n = payoffs.shape
        self.policies = policies = probabilities(logs)
        mu, nu = policies[:, :m], policies[:, m:]
        # slopes[g, i, j] is the derivative of logit i in log-probability j.
        slopes = np.zeros((games, m + n, m + n))
        slopes[:, :m, m:] = payoffs[0] * nu[:, None, :]
        slopes[:, m:, :m] = payoffs[1].swapaxes(1, 2) * mu[:, None, :]
        self.logits: Floats = np.einsum("gij->gi", slopes)
        # The derivative of log_softmax: it subtracts a player's mean, and leaves illegal actions alone.
        same_player = np.equal.outer(*[np.arange(m + n) < m] * 2)
        self._centring = (np.eye(m + n) - same_player * policies[:, None, :]) * (logs > -np.inf)[:, :, None]
        self._jacobian = np.eye(m + n) - t[:, None, None] * (self._centring @ slopes)

    def respond(self, changes: Floats) -> Floats:
        """How the logs move in equilibrium when `changes` (games, m + n, k) are added to the logits."""
        return self._solve(self._centring @ changes)

    @cached_property
    def response(self) -> Floats:
        """`respond` as a matrix: (games, m + n, m + n)."""
        return self._solve(self._centring)

    def orientation(self) -> Floats:
        """The sign of each Jacobian's determinant."""
        return np.asarray(np.linalg.slogdet(self._jacobian).sign)

    def _solve(self, right: Floats) -> Floats:
        try:
            return np.asarray(np.linalg.solve(self._jacobian, right), dtype=float)
        except np.linalg.LinAlgError:  # One singular game must not stop the others.
            found, regular = np.full(right.shape, np.nan), self.orientation() != 0
            found[regular] = np.linalg.solve(self._jacobian[regular], right[regular])
            return found


def solve_games(payoffs: Floats, eta: Floats, prior: Floats, guess: Floats | None, limit: int) -> Floats:
    """The log-probabilities where each game's principal branch first reaches `eta` (2,).

    `guess` is used only in games that have a single equilibrium, so it cannot change the answer.
    """
    _, games, m, n = payoffs.shape
    common = payoffs[0] + payoffs[1]
    if not common.any():
        return _solve_zero_sum(payoffs[0], eta, prior, limit)
    if guess is None:
        guess = _solve_zero_sum(payoffs[0] - common / 2, eta, prior, MAX_ITERATIONS)
    scaled = payoffs * eta[:, None, None, None]

    def linearise(rows: Ints, logs: Floats, t: Floats) -> Bimatrix:
        return Bimatrix(scaled[:, rows], logs, t)

    equations = Equations(Choices([m, n]), prior, linearise)
    logs, solved = np.empty(prior.shape), np.zeros(games, dtype=bool)
    if len(unique := np.flatnonzero(has_one_equilibrium(common, eta, prior > -np.inf))):
        logs[unique], solved[unique] = newton(equations, unique, guess[unique])
    if len(rest := np.flatnonzero(~solved)):
        stakes = np.ptp(scaled[:, rest], axis=(2, 3)).max(axis=0)
        logs[rest] = principal_branch(equations, rest, stakes, limit)
    return logs


def has_one_equilibrium(common: Floats, eta: Floats, legal: Bools) -> Bools:
    """A sufficient condition on C (games, m, n), the sum of the two players' payoffs.

    Let D be the largest C[a, b] - C[a, b'] - C[a', b] + C[a', b']. If two equilibria differ by x and y in
    the 1-norm, Pinsker's inequality gives x^2 / eta_0 + y^2 / eta_1 <= D x y / 4. That needs x = y = 0
    whenever D sqrt(eta_0 eta_1) < 8.
    """
    games, m, _ = common.shape
    # Legal actions stand in for the illegal ones. Games go last, where NumPy reduces quickest.
    rows, columns = (
        np.where(mask, np.arange(mask.shape[1]), mask.argmax(axis=1)[:, None]).T
        for mask in (legal[:, :m], legal[:, m:])
    )
    table = np.ascontiguousarray(common[np.arange(games), rows[:, None], columns[None, :]])
    largest = np.zeros(games)
    for a in range(m - 1):
        largest = np.maximum(largest, np.ptp(table[a + 1 :] - table[a], axis=1).max(axis=0))
    return np.asarray(largest * np.sqrt(eta[0] * eta[1]) < 8)


def _solve_zero_sum(payoffs: Floats, eta: Floats, prior: Floats, limit: int) -> Floats:
    stage = matrix_stage(payoffs, np.array([[*eta, 0.0, 0.0]]))._replace(prior=readonly(prior[None]))
    logs = np.empty((1, *prior.shape))
    backward_induction(stage, None, logs, np.empty((2, len(prior))), limit)
    return np.asarray(logs[0])
