"""Following a curve of solutions from t = 0 to where it first reaches t = 1 (Turocy 2005).

The curve is followed by arc length, with a tangent predictor and a Newton corrector, so it may turn back in
t. At a bifurcation it goes straight on, and so keeps any symmetry of the equations.

The tracer never sees the equations. Whoever has them, a kernel or Python, runs this loop:

    begin(state, track, ...)
    while state.status == GOING and not arrives(state, the largest residual at track[TRIAL]):
        write Newton's step at fixed t to track[MOVE], and dx/dt to track[SLOPE]
        advance(state, track, trail, that residual, the Jacobian's determinant)

A point is the log-probabilities x, then t. Lengths are relative: each x is measured against 1 + its size,
and t against t + 1 / stakes. Steps then grow geometrically, and their number with the logarithm of eta.
A vector's length is its largest entry, so that one state's trouble is not averaged away.
"""

import math
from typing import Any

import numpy as np

from ....envs.checks import Floats
from ...jit import helper

#: The longest step: t at most doubles.
LONGEST_STEP = 1.0
#: The same where players are nearly interchangeable, so that other branches pass close by.
CAUTIOUS_STEP = 0.1
#: A step is halved if the tangent turns by more than this, since it may have landed on another branch.
MAX_TURN = 0.5
#: The next step is sized to turn by this share of the most, so that few are halved.
AIMED_TURN = 0.7
#: A point on the way need be exact only beside the step that leaves it: to this share of a step.
CORRECTED = 0.003
#: Unless its residual squared, times the stakes there, is above this. The residual tilts the tangent, and the
#: next step's residual is about the square of that tilt times the stakes.
STIFF = 30.0
#: A branch keeps its orientation except at a bifurcation. A longer step that reverses it is taken to have
#: crossed the gap between two branches of a nearly symmetric game, and is halved.
BIFURCATION_STEP = 1e-5
#: Two bifurcations together, as three nearly symmetric players have, leave the orientation as it was. So
#: while the determinant falls, a step goes at most this share of the way to where its root would reach 0.
APPROACH = 0.7
#: Below this, a step is lost in rounding.
SHORTEST_STEP = 1e-11
#: Newton's method has converged after a step of this length, which leaves an error of about its square.
TOLERANCE = 1e-8
#: A step of this length that is no shorter than the last is rounding error, as happens at a very large eta.
ROUNDING = 1e-6
#: Residuals, as shares of the stakes: one that Newton cannot improve, and one that will do where it fails.
EXACT, SOLVED = 1e-15, 1e-12
#: Where ties leave the equations nearly singular, Newton's steps of this length need not shrink at first.
WANDERING = 0.03
NEWTON_STEPS = 8
#: A curve that is lost is followed again from its start, with half the longest step, and with these in
#: place of `MAX_TURN` and `BIFURCATION_STEP`.
ATTEMPTS = ((MAX_TURN, BIFURCATION_STEP), (0.15, 1e-3), (0.05, 3e-2))

#: The rows of a track. `TANGENT` is relative to `SCALE`, and of length 1. `WEIGHT` is 1 / `SCALE`.
ORIGIN, POINT, TANGENT, SCALE, WEIGHT, TRIAL, MOVE, SLOPE, ROWS = range(9)
#: The statuses. After `ARRIVED` the answer is the point that was last tried.
GOING, ARRIVED, TURNED_BACK, STALLED, OUT_OF_STEPS = range(5)
_STARTING, _CORRECTING, _FINISHING = range(3)

STATE = np.dtype(
    [
        *((name, np.int64) for name in ("status", "phase", "attempt", "limit", "tries", "iteration")),
        ("taken", np.int64),  # the points so far, of which the trail holds as many as it has room for
        ("stakes", np.float64),  # about how large the logits can get
        ("step", np.float64),
        ("longest", np.float64),
        ("highest", np.float64),  # the highest t so far, to within 1%
        ("risen", np.int64),  # the tries that it took to get there
        ("turn", np.float64),  # that of a parabola which leaves its tangent by the first correction
        ("before", np.float64),  # the length of the last correction
        ("orientation", np.float64),
        ("may_turn_back", np.bool_),
        ("turned_back", np.bool_),
        ("last", np.bool_),  # whether this step ends at t = 1
    ],
    align=True,
)


@helper
def begin(state: Any, track: Floats, stakes: float, limit: int, may_turn_back: bool, longest: float) -> None:
    """Start from `track[ORIGIN]`, to take at most `limit` steps."""
    state.stakes, state.limit, state.may_turn_back = stakes, limit, may_turn_back
    state.attempt, state.longest, n = 0, longest, track.shape[1] - 1
    track[ORIGIN, n], track[MOVE, n], track[SLOPE, n] = 0.0, 0.0, 1.0
    _restart(state, track)


@helper
def arrives(state: Any, residual: float) -> bool:
    """Whether the trial is the answer. It then needs no Newton step, and at a bifurcation it has none."""
    if state.phase == _FINISHING:
        done = state.before <= TOLERANCE or residual <= EXACT * (1 + state.stakes)
    else:
        close = state.last and state.step <= ATTEMPTS[state.attempt][1]
        done = close and residual <= SOLVED * (1 + state.stakes)
    if done:
        state.status = ARRIVED
    return bool(done)


@helper
def advance(state: Any, track: Floats, trail: Floats, residual: float, determinant: float) -> None:
    """Choose the next point to try, or set the status.

    Args:
        trail: (room, 2, n + 1), for each point on the way and its tangent. If it has any room, the
            points are made exact.
        determinant: The Jacobian's. It may be just its sign, or 0 if even that is not known.
    """
    length, heading = _correct(state, track)
    state.iteration += 1
    if state.phase == _FINISHING:
        _finish(state, track, length, residual <= SOLVED * (1 + state.stakes))
        return

    most, crossing = ATTEMPTS[state.attempt]
    taken, growth = state.phase == _STARTING and length < math.inf, 1.0
    if state.phase == _CORRECTING:
        first = state.iteration == 1
        if first:
            state.turn = 2 * max(length - TOLERANCE, 0.0) / state.step
        shrinks = state.turn <= most if first else length <= state.before / 2 + TOLERANCE
        left = length if first else length * length / state.before
        state.before = length
        rough = residual**2 * state.stakes * track[TRIAL, -1] <= STIFF and not len(trail)
        noise = not shrinks and length <= min(ROUNDING, CORRECTED * state.step)
        if noise or (shrinks and left <= TOLERANCE + (CORRECTED * state.step if rough else 0.0)):
            turn, t = max(_turn(track, heading), state.turn), track[TRIAL, -1]
            flipped = heading * determinant * state.orientation < 0 and state.step > crossing
            taken = turn <= most and not flipped and (heading > 0 if state.last else 0 < t < 1)
            growth = min(AIMED_TURN * most / turn, 2.0)
        elif shrinks and state.iteration < NEWTON_STEPS:
            return

    if taken:
        state.turned_back = state.turned_back or heading < 0
        travelled, steepness = _move_on(state, track, trail, heading)
        # Unlike the determinant itself, this passes through 0 only at a bifurcation, and not at a turn.
        before, state.orientation = state.orientation, heading * determinant * steepness
        if abs(state.orientation) < abs(before) and abs(determinant) != 1:
            ratio = math.sqrt(abs(state.orientation / before))
            growth = min(growth, max(APPROACH * travelled * ratio / (1 - ratio), crossing) / state.step)
    if taken and state.last:
        state.phase, state.iteration = _FINISHING, 0
    elif state.turned_back and not state.may_turn_back:
        state.status = TURNED_BACK
    elif state.phase == _STARTING and not taken:
        state.status = STALLED
    else:
        _predict(state, track, min(state.step * (growth if taken else 0.5), state.longest))


@helper
def _restart(state: Any, track: Floats) -> None:
    state.status, state.phase, state.tries, state.taken, state.iteration = GOING, _STARTING, 0, 0, 0
    state.step, state.orientation, state.last, state.turned_back = state.longest, 0.0, False, False
    state.highest, state.risen = 0.0, 0
    for k in range(track.shape[1]):
        track[TRIAL, k] = track[POINT, k] = track[ORIGIN, k]
        track[TANGENT, k], track[WEIGHT, k] = 0.0, 1.0
    track[TANGENT, -1] = 1.0


@helper
def _give_up(state: Any, track: Floats, status: int) -> None:
    if state.attempt + 1 < len(ATTEMPTS) and state.may_turn_back:
        state.attempt, state.longest = state.attempt + 1, state.longest / 2
        _restart(state, track)
    else:
        state.status = status


@helper
def _predict(state: Any, track: Floats, step: float) -> None:
    """Go `step` along the tangent, or only as far as t = 1."""
    n = track.shape[1] - 1
    state.phase, state.iteration, state.tries = _CORRECTING, 0, state.tries + 1
    if track[POINT, n] > 1.01 * state.highest:
        state.highest, state.risen = track[POINT, n], state.tries
    # A curve that has long stopped rising has probably jumped to a closed loop.
    if state.tries > state.limit and not (state.turned_back and 2 * state.risen < state.tries):
        state.status = OUT_OF_STEPS
        return
    if state.tries > state.limit or step < SHORTEST_STEP:
        _give_up(state, track, STALLED if step < SHORTEST_STEP else OUT_OF_STEPS)
        return
    to_go, rate = 1 - track[POINT, n], track[TANGENT, n] * track[SCALE, n]
    state.last = step * rate >= to_go
    state.step = step = to_go / rate if state.last else step
    for k in range(n):
        track[TRIAL, k] = track[POINT, k] + step * track[TANGENT, k] * track[SCALE, k]
    track[TRIAL, n] = 1.0 if state.last else track[POINT, n] + step * rate


@helper
def _correct(state: Any, track: Floats) -> tuple[float, float]:
    """Take Newton's step: at right angles to the tangent, except that the last step holds t at 1.

    Returns its length, which is infinite if there is none; and whether t now rises (1) or falls (-1).
    """
    moved = sloped = length = 0.0
    for k in range(track.shape[1]):
        normal = track[TANGENT, k] * track[WEIGHT, k]
        moved += normal * track[MOVE, k]
        sloped += normal * track[SLOPE, k]
    if not abs(moved / sloped) + abs(sloped) < math.inf:
        return math.inf, 1.0
    back = 0.0 if state.last else moved / sloped
    for k in range(track.shape[1]):
        move = track[MOVE, k] - back * track[SLOPE, k]
        track[TRIAL, k] += move
        length = max(length, abs(move) * track[WEIGHT, k])
    return length, math.copysign(1.0, sloped)


@helper
def _turn(track: Floats, heading: float) -> float:
    """How far the new tangent is from the old."""
    speed = turn = 0.0
    for k in range(track.shape[1]):
        speed = max(speed, abs(track[SLOPE, k]) * track[WEIGHT, k])
    factor = heading / speed
    for k in range(track.shape[1]):
        turn = max(turn, abs(factor * track[SLOPE, k] * track[WEIGHT, k] - track[TANGENT, k]))
    return turn


@helper
def _move_on(state: Any, track: Floats, trail: Floats, heading: float) -> tuple[float, float]:
    """Make the trial the point from which the next step starts.

    Returns the length of the last step, and that of the tangent over its part in t, both as measured here.
    """
    n, speed, travelled = track.shape[1] - 1, 0.0, 0.0
    for k in range(n + 1):
        here, left = track[TRIAL, k], track[POINT, k]
        track[SCALE, k] = abs(here) + (1.0 if k < n else 1 / (1 + state.stakes))
        track[WEIGHT, k] = 1 / track[SCALE, k]
        speed = max(speed, abs(track[SLOPE, k]) * track[WEIGHT, k])
        track[POINT, k], travelled = here, max(travelled, abs(here - left) * track[WEIGHT, k])
    factor = heading / speed
    for k in range(n + 1):
        track[TANGENT, k] = factor * track[SLOPE, k] * track[WEIGHT, k]
    if state.taken < len(trail):
        for k in range(n + 1):
            trail[state.taken, 0, k], trail[state.taken, 1, k] = track[POINT, k], factor * track[SLOPE, k]
    state.taken += 1
    return travelled, speed * track[SCALE, n]


@helper
def _finish(state: Any, track: Floats, length: float, solved: bool) -> None:
    """Judge one step of Newton's method at t = 1."""
    if length <= max(TOLERANCE, state.before / 2):
        state.before = length
    elif solved or length <= ROUNDING:
        state.status = ARRIVED
    elif length <= WANDERING and state.iteration < NEWTON_STEPS:
        state.before = length
    else:
        _give_up(state, track, STALLED)
