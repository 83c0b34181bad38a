"""The principal branch of a batch of logit equilibrium equations (Turocy 2005).

Each problem has log-probabilities `logs` (n,), and logits q(logs) that the players would respond with:

    logs = log_softmax(prior + t q(logs))

At t = 0 the only solution is the prior. The branch from there is followed by arc length, with a tangent
predictor and a Newton corrector, to where it first reaches t = 1. It may turn back in t on the way. At a
bifurcation it goes straight on, so that a symmetric game keeps a symmetric equilibrium.

Lengths are relative: a log-probability is measured against 1 + its size, and t against t + 1 / stakes.
Steps then grow geometrically, and their number with the logarithm of eta.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ....envs.checks import Bools, Floats, Ints
from ..base import ConvergenceError
from ._choices import Choices, finite

#: The longest step: t at most doubles.
LONGEST_STEP = 1.0
#: A step is halved if the tangent turns by more than this, since it may have landed on another branch.
MAX_TURN = 0.5
#: The next step is sized to turn by this, so that few are halved.
AIMED_TURN = 0.35
#: A point on the way need be exact only beside the step that leaves it: to this share of a step.
CORRECTED = 0.003
#: A branch keeps its orientation except at a bifurcation. A longer step that reverses it is taken to have
#: crossed the gap between two branches of a nearly symmetric game, and is halved.
BIFURCATION_STEP = 1e-5
#: Below this, a step is lost in rounding.
SHORTEST_STEP = 1e-11
#: Newton's method has converged after a step of this length, which leaves an error of about its square.
TOLERANCE = 1e-8
#: A step of this length that is no shorter than the last is rounding error, as happens at a very large eta.
ROUNDING = 1e-6
NEWTON_STEPS = 8
#: No answer has a larger logit residual, beyond the tolerance times eta times the range of the rewards.
MAX_RESIDUAL = 1e-5


class Linearisation(Protocol):
    """The equations of some problems near one point each."""

    #: (problems, n): q(logs).
    logits: Floats

    def respond(self, changes: Floats) -> Floats:
        """How `logs` move in equilibrium when `changes` (problems, n, k) are added to t q."""

    def orientation(self) -> Floats:
        """(problems,): the sign of the Jacobian's determinant, or 0 if it is not known."""


class Equations(NamedTuple):
    """A batch of problems. `linearise(rows, logs, t)` is asked about the problems `rows` alone."""

    choices: Choices
    prior: Floats  # (problems, n) log-probabilities
    linearise: Callable[[Ints, Floats, Floats], Linearisation]


def newton(equations: Equations, rows: Ints, guess: Floats) -> tuple[Floats, Bools]:
    """Solutions at t = 1 of the problems `rows`, by Newton's method from `guess`, and which converged."""
    logs, converged = guess.copy(), np.zeros(len(rows), dtype=bool)
    active, before = np.arange(len(rows)), np.full(len(rows), np.inf)
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            here = logs[active]
            near, sides = _linearised(equations, rows[active], here, np.ones(len(active)))
            move = near.respond(sides[..., :1])[..., 0]
            logs[active] = equations.choices.log_softmax(here + move)
            length = _length(move / (1 - here))
            done = (length <= TOLERANCE) | ((length <= ROUNDING) & (length > before / 2))
            converged[active], going = done, ~done & np.isfinite(length)
            active, before = active[going], length[going]
            if not len(active):
                break
    return logs, converged


def principal_branch(equations: Equations, rows: Ints, stakes: Floats, limit: int) -> Floats:
    """The first solution at t = 1 along the branch of each of the problems `rows`.

    Args:
        stakes: For each, about how large its logits can get.
        limit: The steps allowed, after which `ConvergenceError` is raised.
    """
    count = len(rows)
    points = np.column_stack([equations.prior[rows], np.zeros(count)])  # the logs, then t
    steps, orientations, active = np.full(count, LONGEST_STEP), np.ones(count), np.arange(count)
    with np.errstate(all="ignore"):
        tangents = _directions(equations, rows, points)[1]
        for _ in range(limit):
            point = points[active]
            scale = np.column_stack([1 - point[:, :-1], point[:, -1] + 1 / (1 + stakes[active])])
            tangent = tangents[active] / _length(tangents[active] / scale)[:, None]
            last = point[:, -1] + steps[active] * tangent[:, -1] >= 1
            step = np.where(last, (1 - point[:, -1]) / tangent[:, -1], steps[active])

            # The corrector moves at right angles to the tangent, except that the last step holds t at 1.
            normal = tangent / scale**2
            normal[last, :-1] = 0.0
            predicted = _moved(equations, point, step[:, None] * tangent)
            found = _correct(equations, rows[active], predicted, normal, scale, step)

            heading = np.sign(np.sum(found.tangent * tangent / scale**2, axis=1))
            onward = found.tangent * (heading / _length(found.tangent / scale))[:, None]
            turn = np.maximum(_length((onward - tangent) / scale), found.turn)
            orientation = heading * found.orientation
            flipped = (orientation * orientations[active] < 0) & (step > BIFURCATION_STEP)
            in_range = np.where(last, heading > 0, (found.point[:, -1] > 0) & (found.point[:, -1] < 1))
            taken = found.converged & (turn <= MAX_TURN) & ~flipped & in_range

            moved = active[taken]
            points[moved], tangents[moved] = found.point[taken], onward[taken]
            orientations[moved] = orientation[taken]
            growth = np.where(taken, np.minimum(AIMED_TURN / turn, 2.0), 0.5)
            steps[active] = np.minimum(step * growth, LONGEST_STEP)
            active = active[~(taken & last)]
            if not len(active) or not steps[active].min() >= SHORTEST_STEP:
                break
    if len(active):
        stalled = not steps[active].min() >= SHORTEST_STEP
        raise ConvergenceError(
            f"the principal branch was followed only to {points[active, -1].min():.3g} times eta, "
            + (
                "where it is singular or the values grow without bound; "
                if stalled
                else f"with max_iterations={limit}; raise that, "
            )
            + "lower eta, or use the regularised concept, whose equilibrium is unique"
        )
    logs, converged = newton(equations, rows, points[:, :-1])
    if not converged.all():
        raise ConvergenceError(
            "the equilibrium is too ill-conditioned to compute: it lies at a bifurcation, or eta times the "
            "payoff range is too large; change eta"
        )
    return logs


def checked_residual(residual: float, stakes: float) -> float:
    """The logit `residual` of an answer, unless it is more than rounding explains at these `stakes`.

    Newton's steps can be short far from a solution, if the equations have lost all their digits.
    """
    if not residual <= MAX_RESIDUAL + TOLERANCE * stakes:
        raise ConvergenceError(
            f"the equilibrium is too ill-conditioned to compute: the logit residual stays at {residual:.3g}. "
            "Lower eta, or the discount if play hardly ever ends"
        )
    return residual


def regular(derivatives: Floats) -> Floats:
    """`derivatives`, unless the equations that gave them were singular."""
    if not np.isfinite(derivatives).all():
        raise ConvergenceError("the equilibrium has no derivatives here: its equations are singular")
    return derivatives


class _Corrected(NamedTuple):
    point: Floats
    tangent: Floats  # with a last entry of 1
    orientation: Floats
    turn: Floats  # that of a parabola which leaves its tangent by as much as the first correction
    converged: Bools


def _correct(
    equations: Equations, rows: Ints, points: Floats, normal: Floats, scale: Floats, step: Floats
) -> _Corrected:
    """Newton's method from `points`, at right angles to `normal`, for as long as each move halves."""
    count = len(rows)
    found = _Corrected(points, np.ones(points.shape), np.zeros(count), np.zeros(count), np.zeros(count, bool))
    active, allowed = np.arange(count), MAX_TURN * step / 2 + TOLERANCE
    for iteration in range(NEWTON_STEPS):
        move, tangent, orientation = _directions(equations, rows[active], points[active])
        along = np.sum(normal[active] * move, axis=1) / np.sum(normal[active] * tangent, axis=1)
        move -= along[:, None] * tangent
        length = _length(move / scale[active])
        points[active] = _moved(equations, points[active], move)
        found.tangent[active], found.orientation[active] = tangent, orientation
        if iteration == 0:
            found.turn[:] = 2 * np.maximum(length - TOLERANCE, 0) / np.maximum(step, SHORTEST_STEP)
        done = length <= CORRECTED * step[active] + TOLERANCE
        found.converged[active], going = done, ~done & (length <= allowed)
        active, allowed = active[going], length[going] / 2
        if not len(active):
            break
    return found


def _directions(equations: Equations, rows: Ints, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Newton's step at fixed t, the tangent for a unit change of t, and the orientation."""
    near, sides = _linearised(equations, rows, points[:, :-1], points[:, -1])
    both = np.zeros((2, *points.shape))
    both[:, :, :-1] = near.respond(sides).transpose(2, 0, 1)
    both[1, :, -1] = 1.0
    return both[0], both[1], near.orientation()


def _linearised(equations: Equations, rows: Ints, logs: Floats, t: Floats) -> tuple[Linearisation, Floats]:
    """The equations near a point; and (problems, n, 2), their residual and its derivative in t."""
    near = equations.linearise(rows, logs, t)
    # A level of order eta changes no play, but its rounding error would come back multiplied by eta.
    logits = equations.choices.centred(near.logits, np.exp(logs))
    gap = finite(equations.prior[rows]) + t[:, None] * logits - finite(logs)
    return near, np.stack([gap, logits], axis=-1)


def _moved(equations: Equations, points: Floats, move: Floats) -> Floats:
    moved = points + move
    moved[:, :-1] = equations.choices.log_softmax(moved[:, :-1])
    return moved


def _length(vectors: Floats) -> Floats:
    """The largest entry of each, so that one state's trouble is not averaged away."""
    return np.asarray(np.abs(vectors).max(axis=1))
