"""Which solution of the logit equations is the answer, and how the `_tracer` is sent to it.

A problem has log-probabilities x, and logits q(x, s) that the players would respond with if their payoffs
were s times as large. An equilibrium has x = log_softmax(prior + q(x, 1)). Every way to one is a curve

    x = log_softmax((1 - t) offset + t prior + q(x, held + (1 - held) t))

whose offset is chosen so that it passes through a given origin at t = 0.

    the principal branch   from the prior, with held = 0
    Newton's homotopy      from given play, with held = 1, so that its residual shrinks in proportion
    a fixed-point homotopy from given play, with held = 0, which reaches t = 1 from almost anywhere
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, Self

import numpy as np

from ....envs.checks import Floats, Ints
from ..base import ConvergenceError
from . import _kernels as kernels
from ._choices import Choices, finite
from ._kernels import Ends
from ._tracer import ARRIVED, GOING, MOVE, ORIGIN, OUT_OF_STEPS, POINT, ROWS, SLOPE, STATE, TOLERANCE, TRIAL

#: No answer has a larger logit residual, beyond the tolerance times the stakes.
MAX_RESIDUAL = 1e-5
#: Past these stakes, rounding the largest payoffs hides the differences between the others.
MAX_STAKES = 1e11
#: The log-probability from which the search starts for a legal action that the given play never takes.
UNPLAYED = -10.0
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


class Directions(NamedTuple):
    """What the tracer asks of the equations at a point of one problem."""

    logs: Floats  # the point, normalised
    move: Floats
    slope: Floats
    residual: float
    sign: float


class Equations(ABC):
    """Independent problems that share their `choices`. There is only one, unless a subclass says more."""

    choices: Choices
    prior: Floats  # (1 or problems, n) log-probabilities
    #: For each entry of x, the one whose steps it copies, if players share a strategy.
    leaders: Ints | slice = slice(None)

    @abstractmethod
    def linearise(self, logs: Floats, s: float) -> Linearisation:
        """The equations near `logs` (problems, n)."""

    def stakes(self) -> float:
        """About how large the logits can get."""
        raise NotImplementedError

    def part(self, problems: Ints) -> Self:
        """Some of the problems."""
        return self

    def follow(self, curve: Curve, limit: int, trail: Floats = NO_TRAIL) -> tuple[Ends, int]:
        """Where each curve ends, and how many points were written to `trail`."""
        states, track = np.zeros(1, STATE), np.zeros((ROWS, self.prior.shape[1] + 1))
        track[ORIGIN, :-1], state, stakes = finite(curve.origin[0]), states[0], self.stakes()
        kernels.begin(states, track, stakes, limit, curve.held == 0)
        while state["status"] == GOING:
            found = self.directions(curve, track[TRIAL])
            track[MOVE], track[SLOPE] = found.move, found.slope
            kernels.advance(states, track, trail, found.residual, found.sign)
        notes = np.array([[found.residual, stakes, track[POINT, -1], state["turned_back"]]])
        return Ends(found.logs, states["status"].copy(), notes), int(state["taken"])

    def directions(self, curve: Curve, point: Floats) -> Directions:
        """Newton's step at fixed t and the tangent, at the `point` (x, t) of a single problem."""
        t, legal, offset = point[-1], self.prior > -np.inf, finite(curve.offset)
        with np.errstate(all="ignore"):
            logs = self.choices.log_softmax(np.where(legal, point[:-1], -np.inf))
            near, drift = self.linearise(logs, curve.held + (1 - curve.held) * t), finite(self.prior) - offset
            sides = [offset + t * drift + near.logits - finite(logs), drift + (1 - curve.held) * near.growth]
            # A level of order eta changes no play, but its rounding error would come back multiplied by eta.
            centred = self.choices.centred(np.array(sides), np.exp(logs)) * legal
            move, slope = near.respond(np.moveaxis(centred, 0, -1))[0, self.leaders].T
            move = move + (finite(logs)[0] - point[:-1])
            residual, sign = float(np.abs(centred[0]).max()), float(near.orientation()[0])
        return Directions(logs, np.append(move, 0.0), np.append(slope, 1.0), residual, sign)


def principal(equations: Equations, limit: int) -> Ends:
    """Where the branch from the prior first reaches t = 1."""
    ends, _ = equations.follow(Curve(equations.prior, equations.prior, 0.0), limit)
    return checked(ends, limit)


def nearest(equations: Equations, play: Floats, limit: int) -> Ends:
    """The equilibria that Newton's homotopy reaches from the log-probabilities `play` (problems, n).

    It reaches stable and unstable equilibria alike. Where it turns back, so that no equilibrium is near, the
    fixed-point homotopy from the same play gives the answer.
    """
    legal = equations.prior > -np.inf
    origin = np.where(legal, np.where(play > -np.inf, play, UNPLAYED), -np.inf)
    origin = equations.choices.log_softmax(origin)
    ends, _ = equations.follow(Curve(origin, origin - equations.linearise(origin, 1.0).logits, 1.0), limit)
    if len(lost := np.flatnonzero(~_sound(ends))):
        others, _ = equations.part(lost).follow(Curve(origin[lost], origin[lost], 0.0), limit)
        for whole, part in zip(ends, others, strict=True):
            whole[lost] = part
    return checked(ends, limit, "the way from the given play")


def checked(ends: Ends, limit: int, what: str = "the principal branch") -> Ends:
    """`ends`, if all are equilibria."""
    if (sound := _sound(ends)).all():
        return ends
    k = int(np.argmin(sound))
    (residual, stakes, t, _), place = ends.notes[k], f"in state or game {k}, " * (len(sound) > 1)
    if stakes > MAX_STAKES:
        cause = f"eta times the payoff range is {stakes:.3g}, and the limit is {MAX_STAKES:g}; lower either"
    elif ends.status[k] == ARRIVED:  # Newton's steps can be short where the equations have lost their digits.
        cause = (
            f"the equilibrium is too ill-conditioned to compute: the logit residual stays at {residual:.3g}. "
            "Lower eta, or the discount if play hardly ever ends"
        )
    elif ends.status[k] == OUT_OF_STEPS:
        cause = f"{what} was followed only to {t:.3g} times eta, with max_iterations={limit}; raise that"
    else:
        cause = (
            f"{what} was followed only to {t:.3g} times eta, where it is singular or the values grow without "
            "bound; lower eta, or the discount if play hardly ever ends"
        )
    raise ConvergenceError(place + cause)


def regular(derivatives: Floats) -> Floats:
    """`derivatives`, unless the equations that gave them were singular."""
    if not np.isfinite(derivatives).all():
        raise ConvergenceError("the equilibrium has no derivatives here: its equations are singular")
    return derivatives


def _sound(ends: Ends) -> np.typing.NDArray[np.bool_]:
    residual, stakes, _, _ = ends.notes.T
    small = (residual <= MAX_RESIDUAL + TOLERANCE * stakes) & (stakes <= MAX_STAKES)
    return np.asarray(small & (ends.status == ARRIVED))
