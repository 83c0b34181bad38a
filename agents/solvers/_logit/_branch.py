"""Which solution of the logit equations is the answer, and how the `_tracer` is sent to it.

A problem has log-probabilities x, and logits q(x, s) that the players would respond with if their payoffs
were s times as large. An equilibrium has x = log_softmax(prior + q(x, 1)). Every way to one is a curve

    x = log_softmax((1 - t) offset + t prior + q(x, held + (1 - held) t))

whose offset is chosen so that it passes through a given origin at t = 0.

    the principal branch   from the prior, with held = 0
    Newton's homotopy      from given play, with held = 1, so that its residual shrinks in proportion
    a fixed-point homotopy from given play, with held = 0, which reaches t = 1 from almost anywhere
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from ....envs.checks import Floats, Ints
from ..base import MAX_STAKES, ConvergenceError, too_sharp
from . import _kernels as kernels
from ._choices import Choices, finite
from ._kernels import Ends
from ._tracer import ARRIVED, GOING, MOVE, ORIGIN, OUT_OF_STEPS, POINT, ROWS, SLOPE, STATE, TOLERANCE, TRIAL

#: No answer has a larger logit residual, beyond the tolerance times the stakes.
MAX_RESIDUAL = 1e-5
#: The log-probability from which the search starts for a legal action that the given play never takes.
UNPLAYED = -10.0
#: An equilibrium is far from some play if this share of that play must move, at the average decision.
FAR_FROM_PLAY = 0.15
NO_TRAIL = np.empty((0, 2, 0))


class Linearisation(Protocol):
    """The equations of some problems near one point each."""

    #: (problems, n) each: q(x, s), and its derivative in s.
    logits: Floats
    growth: Floats

    def respond(self, changes: Floats) -> Floats:
        """How x moves in equilibrium when `changes` (problems, n, k) are added to the logits."""

    def orientation(self) -> Floats:
        """(problems,): the sign of the Jacobian's determinant, or 0 if it is not known."""


class Curve(NamedTuple):
    """The terms of the equation above. Arrays are (1 or problems, n)."""

    origin: Floats
    offset: Floats
    held: float


class Equations:
    """Independent problems that share their `choices`. There is only one, unless a subclass says more."""

    problems = 1
    choices: Choices
    prior: Floats  # (1 or problems, n) log-probabilities
    #: For each entry of x, the one whose steps it copies, if players share a strategy.
    leaders: Ints | slice = slice(None)

    def linearise(self, logs: Floats, s: float) -> Linearisation:
        """The equations near `logs` (problems, n). A subclass defines this, or else `logits` and `follow`."""
        raise NotImplementedError

    def logits(self, logs: Floats) -> Floats:
        """q(x, 1)."""
        return self.linearise(logs, 1.0).logits

    def response(self, play: Floats) -> Floats:
        """The logit response to the log-probabilities `play` (problems, n)."""
        return self.choices.log_softmax(self.prior + self.logits(play))

    def stakes(self, origin: Floats) -> float:
        """About how large the logits can get, on a curve from `origin`."""
        raise NotImplementedError

    def part(self, problems: Ints) -> Self:
        """Some of the problems."""
        return self

    def follow(self, curve: Curve, limit: int, trail: Floats = NO_TRAIL) -> tuple[Ends, int]:
        """Where each curve ends, and how many points were written to `trail`."""
        states, track = np.zeros(1, STATE), np.zeros((ROWS, self.prior.shape[1] + 1))
        track[ORIGIN, :-1], state, stakes = finite(curve.origin[0]), states[0], self.stakes(curve.origin)
        kernels.begin(states, track, stakes, limit, curve.held == 0)
        while state["status"] == GOING:
            trial = Trial(self, curve, track[TRIAL])
            if not kernels.arrives(states, trial.residual):
                track[MOVE], track[SLOPE], sign = trial.directions()
                kernels.advance(states, track, trail, trial.residual, sign)
        notes = np.array([[trial.residual, stakes, track[POINT, -1], state["turned_back"]]])
        return Ends(trial.logs, states["status"].copy(), notes), int(state["taken"])


class Trial:
    """The equations of a single problem at a `point` (x, t) on or near a `curve`."""

    @np.errstate(all="ignore")
    def __init__(self, equations: Equations, curve: Curve, point: Floats) -> None:
        t, legal, offset = point[-1], equations.prior > -np.inf, finite(curve.offset)
        self.logs = logs = equations.choices.log_softmax(np.where(legal, point[:-1], -np.inf))
        self._near = near = equations.linearise(logs, curve.held + (1 - curve.held) * t)
        self._shift, self._leaders = finite(logs)[0] - point[:-1], equations.leaders
        drift = finite(equations.prior) - offset
        sides = [offset + t * drift + near.logits - finite(logs), drift + (1 - curve.held) * near.growth]
        # A level of order eta changes no play, but its rounding error would come back multiplied by eta.
        self._sides = equations.choices.centred(np.array(sides), np.exp(logs)) * legal
        self.residual = float(np.abs(self._sides[0]).max())

    @np.errstate(all="ignore")
    def directions(self) -> tuple[Floats, Floats, float]:
        """Newton's step at fixed t, the tangent for a unit change of t, and the orientation."""
        move, slope = self._near.respond(np.moveaxis(self._sides, 0, -1))[0, self._leaders].T
        return np.append(move + self._shift, 0.0), np.append(slope, 1.0), float(self._near.orientation()[0])


def principal(equations: Equations, limit: int) -> Ends:
    """Where the branch from the prior first reaches t = 1."""
    ends, _ = equations.follow(Curve(equations.prior, equations.prior, 0.0), limit)
    return checked(ends, limit)


def nearest(equations: Equations, play: Floats, limit: int) -> Ends:
    """The equilibria that Newton's homotopy reaches from the log-probabilities `play` (problems, n).

    It reaches stable and unstable equilibria alike. Where it turns back or ends far away, the fixed-point
    homotopy from the same play is followed too, and the nearer end is the answer.
    """
    legal = equations.prior > -np.inf
    origin = np.where(legal, np.where(play > -np.inf, play, UNPLAYED), -np.inf)
    origin = equations.choices.log_softmax(origin)
    ends, _ = equations.follow(Curve(origin, origin - equations.logits(origin), 1.0), limit)
    distances = _distances(equations.choices, ends, origin)
    if len(far := np.flatnonzero(distances > FAR_FROM_PLAY)):
        others, _ = equations.part(far).follow(Curve(origin[far], origin[far], 0.0), limit)
        nearer = _distances(equations.choices, others, origin[far]) <= distances[far]
        for whole, part in zip(ends, others, strict=True):
            whole[far[nearer]] = part[nearer]
    return checked(ends, limit, "the homotopy path from the given play")


def checked(ends: Ends, limit: int, what: str = "the principal branch") -> Ends:
    """`ends`, if all are equilibria."""
    if (sound := _sound(ends)).all():
        return ends
    k = int(np.argmin(sound))
    (residual, stakes, t, _), place = ends.notes[k], f"in state or game {k}, " * (len(sound) > 1)
    if stakes > MAX_STAKES:
        cause = too_sharp(stakes)
    elif ends.status[k] == ARRIVED:  # Newton's steps can be short where the equations have lost their digits.
        cause = (
            f"the equilibrium is too ill-conditioned to compute: the logit residual stays at {residual:.3g}. "
            "Lower eta, or the discount if episodes rarely terminate"
        )
    elif ends.status[k] == OUT_OF_STEPS:
        cause = (
            f"{what} was followed only to {t:.3g} times eta, with max_iterations={limit}; raise "
            "max_iterations"
        )
    else:
        cause = (
            f"{what} was followed only to {t:.3g} times eta, where its Jacobian is singular or the "
            "values grow without bound; lower eta, or the discount if episodes rarely terminate"
        )
    raise ConvergenceError(place + cause)


def regular(derivatives: Floats) -> Floats:
    """`derivatives`, unless the equations that gave them were singular."""
    if not np.isfinite(derivatives).all():
        raise ConvergenceError("the equilibrium has no derivatives here: its equations are singular")
    return derivatives


def _distances(choices: Choices, ends: Ends, play: Floats) -> Floats:
    """The mean total variation between each end and its `play`; infinite if it is no equilibrium."""
    moved = np.abs(np.exp(ends.logs) - np.exp(play)).sum(axis=1) / 2
    return np.where(_sound(ends), moved / len(choices.sizes), np.inf)


def _sound(ends: Ends) -> np.typing.NDArray[np.bool_]:
    residual, stakes, _, _ = ends.notes.T
    small = (residual <= MAX_RESIDUAL + TOLERANCE * stakes) & (stakes <= MAX_STAKES)
    return np.asarray(small & (ends.status == ARRIVED))
