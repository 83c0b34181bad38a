"""Play and payoff in a changed game, over a feasible set of weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ...agents.equilibrium import Equilibrium
from ...agents.policies import checked_game
from ...envs.checks import Eta, Floats, Ints, position
from ...envs.game import Game, linear_rewards
from ...envs.progress import counted
from .._equilibria._fitted import FittedEquilibrium, most_similar, other_equilibria
from .._likelihood._joint import STEP, Point
from ._between import Extrapolation
from ._profiled import FURTHEST
from ._region import LikelihoodSet
from ._support import Extreme

ALIKE = 0.985  # the cosine between two directions whose extreme members serve for each other
SETTLED = 0.998  # the cosine between a payoff's slopes at which another search would gain about 0.2%
DIRECTIONS = 60  # the probabilities, most uncertain first, whose extremes are sought
MOST_MOVES = 400  # of the estimated transitions and outcomes; with no more of those, their noise is exact
MIXTURES = 20  # of the directions that the plays cannot reveal


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactual:
    """The QRE of a changed game at the estimate, and its range over the feasible set.

    The ranges come from a search over the feasible set. A probability that has no search of its own is
    extrapolated from the nearest one, so its range is approximate. The ranges allow for the sampling error
    in an estimated eta, transitions or mean outcomes, where the changed game uses those.

    A changed general-sum game may have several equilibria, and no plays say which would be chosen. The ranges
    then cover all that a search finds.

    Attributes:
        equilibrium: The one reached from the fitted equilibrium by continuation.
        payoff_ranges: For each seat (low, high); infinite if its payoff depends on a combination of weights
            that the plays do not bound.
        policy_ranges: For each seat (low, high), shaped as its policy.
        by_equilibrium: If several were found, the counterfactual of each, starting with `equilibrium`.
    """

    equilibrium: Equilibrium
    payoff_ranges: tuple[tuple[float, float], ...]
    policy_ranges: tuple[tuple[Floats, Floats], ...]
    by_equilibrium: tuple["Counterfactual", ...] = ()

    @property
    def depends_on_equilibrium(self) -> bool:
        """Whether the changed game was found to have several equilibria."""
        return bool(self.by_equilibrium)

    @property
    def payoff_range(self) -> tuple[float, float]:
        """That of player 0."""
        return self.payoff_ranges[0]

    @property
    def payoffs(self) -> Floats:
        return self.equilibrium.payoffs

    @property
    def policies(self) -> tuple[Floats, ...]:
        return self.equilibrium.policies

    @property
    def payoff(self) -> float:
        return self.equilibrium.payoff

    def __repr__(self) -> str:
        widest = max(float(np.max(high - low)) for low, high in self.policy_ranges)
        each = [
            f"{payoff:.4g} in [{low:.4g}, {high:.4g}]"
            for payoff, (low, high) in zip(self.payoffs, self.payoff_ranges, strict=True)
        ]
        payoffs = f"payoff {each[0]}" if self.equilibrium.game.zero_sum else f"payoffs {', '.join(each)}"
        choice = f"; it depends on which of {len(self.by_equilibrium)} equilibria is played"
        return (
            f"<Counterfactual: {payoffs}; the widest range of a choice probability is {widest:.3g}"
            f"{choice * self.depends_on_equilibrium}>"
        )


def places(game: Game, features: tuple[str, ...], shape: tuple[int, ...]) -> Ints:
    """Where each of `game`'s weights sits among flat fitted ones, matched by name: (d,) or (H, d)."""
    names = checked_game(game).feature_names
    columns = np.array([position("fitted feature", name, features) for name in names], dtype=int)
    if len(shape) == 1:
        return columns
    if game.horizon != shape[0]:
        raise ValueError(f"the weights are for {shape[0]} steps, but this game has horizon {game.horizon}")
    return np.asarray(columns + shape[1] * np.arange(shape[0])[:, None])


def play(
    game: Game, at: Ints, member: Extreme, eta: Eta | None, near: Equilibrium | None = None
) -> Equilibrium:
    """The QRE of `game` at a member, which also supplies eta and transitions where they are left out."""
    changes: dict[str, Any] = {"weights": member.weights[at]}
    if game.lacks_transitions:
        changes["transitions"] = member.transitions
    known, shift = game.known_reward, member.outcomes
    if known is not None and shift is not None and known.shape == shift.shape:
        changes["known_reward"] = known + shift
    if member.discounts is not None and game.discount == member.discounts[0]:
        changes["discount"] = member.discounts[1]
    return member.solve(game.replace(**changes), eta, near)


def counterfactual(
    feasible: LikelihoodSet, estimate: Extreme, game: Game, at: Ints, eta: Eta | None
) -> Counterfactual:
    """The counterfactual in `game`, whose weights sit `at` these places among the set's."""
    if not at.size:
        raise ValueError(
            "the changed game has no features, so the fitted weights do not affect it; "
            "use predict for its QRE"
        )
    sweeps = [_Sweep(feasible, estimate, game, at, eta)]
    base = sweeps[0].base
    if not _was_played(base, estimate):
        rivals = (FittedEquilibrium(game, each.policies, each.selection) for each in other_equilibria(base))
        sweeps += [_Sweep(feasible, estimate, game, at, eta, rival) for rival in rivals]
    ends = np.array([sweep.ends() for sweep in sweeps])
    each = tuple(_with_ranges(sweep.base, *own) for sweep, own in zip(sweeps, ends, strict=True))
    whole = _with_ranges(base, ends[:, 0].min(axis=0), ends[:, 1].max(axis=0))
    return replace(whole, by_equilibrium=each) if len(each) > 1 else whole


def _was_played(base: Equilibrium, estimate: Extreme) -> bool:
    """Whether this is the play that was fitted, so that the plays have shown the equilibrium."""
    fitted = most_similar(estimate.equilibria, base.game)
    return fitted is not None and all(map(np.allclose, fitted.policies, base.policies))


def _with_ranges(base: Equilibrium, low: Floats, high: Floats) -> Counterfactual:
    """From the least and the greatest `_figures`."""
    players = base.game.players
    lows, highs = (base.solver.split(ends[players:].clip(0, 1)) for ends in (low, high))
    payoffs = zip(low[:players].tolist(), high[:players].tolist(), strict=True)
    return Counterfactual(base, tuple(payoffs), tuple(zip(lows, highs, strict=True)))


class _Sweep:
    """The least and the greatest `_figures` of a changed game, over the members visited so far.

    Args:
        rival: The equilibrium to continue, in place of the fitted one.
    """

    def __init__(
        self,
        feasible: LikelihoodSet,
        estimate: Extreme,
        game: Game,
        at: Ints,
        eta: Eta | None,
        rival: FittedEquilibrium | None = None,
    ) -> None:
        self.feasible, self.estimate, self.game, self.at, self.eta = feasible, estimate, game, at, eta
        self.rival = rival
        _, self.axes, self.free = feasible._frame
        #: Whether the set is in one piece, and near an ellipsoid or a cylinder.
        self.is_regular = not (feasible._maximum.candidates or feasible._maximum.wald or feasible.radius)
        self.base: Equilibrium = self.play(estimate, None)
        self.low = self.high = _figures(self.base)

    def ends(self) -> tuple[Floats, Floats]:
        """Visit every kind of extreme member, and add the noise of what else was estimated."""
        for seat in range(1 if self.game.zero_sum else self.game.players):
            self.extreme_payoffs(seat)
        self.extreme_policies()
        if self.feasible._profiled.is_searched or not self.is_regular:
            self.edges()
        self.endless()
        centre, noise = _figures(self.base), self.noise()
        return centre - np.hypot(centre - self.low, noise), centre + np.hypot(self.high - centre, noise)

    def play(self, member: Extreme, near: Equilibrium | None) -> Equilibrium:
        member = member if self.rival is None else member._replace(equilibria=[self.rival])
        return play(self.game, self.at, member, self.eta, near)

    def figures(self, point: Point) -> Floats:
        return _figures(self.play(self.feasible._member(point), self.base))

    def visit(self, member: Extreme) -> Equilibrium:
        figures = _figures(solved := self.play(member, self.base))
        self.low, self.high = np.minimum(self.low, figures), np.maximum(self.high, figures)
        return solved

    def visit_pairs(self, directions: Floats, member: Callable[[int, int], Extreme], slopes: Floats) -> None:
        """Visit `member(i, sign)` along and against each distinct direction, and allow for those between.

        The directions and the probabilities' `slopes` are rows over the same axes of the set.
        """
        players, between, metric = self.game.players, Extrapolation(slopes), np.linalg.pinv(self.axes)
        for i, turn in counted("Finding the range of play", list(_unalike(directions))):
            pair = member(i, 1), member(i, -1)
            policies = np.array([self.visit(each).solution.policies for each in pair])
            reach = max(np.linalg.norm(metric @ (each.weights - self.estimate.weights)) for each in pair)
            if reach < FURTHEST and self.feasible.radius is None:
                between.add(turn, policies)
        low, high = between.ends()
        self.low = np.append(self.low[:players], np.fmin(self.low[players:], low))
        self.high = np.append(self.high[:players], np.fmax(self.high[players:], high))

    def extreme_payoffs(self, seat: int) -> None:
        """Visit the member that is extreme along the payoff's slope, and again along the slope there."""
        feasible, first = self.feasible, self._slope_of_payoff(self.base, seat)
        is_free = np.linalg.norm(self.free @ first) > 1e-5 * np.linalg.norm(first) + 1e-9
        for end, sign in enumerate((-1, 1)):
            slope = first
            for search in (feasible._rough_extreme, feasible._rough_extreme, feasible._extreme):
                member = search(sign * self._bounded(slope))
                reached = self.visit(member)
                if is_free or np.isinf(member.value):
                    (self.low, self.high)[end][seat] = sign * np.inf
                    if self.game.zero_sum:
                        (self.high, self.low)[end][1] = -sign * np.inf
                    break
                if search == feasible._extreme:
                    break
                before, slope = slope, self._slope_of_payoff(reached, seat)
                if self.is_regular and _unit(before @ self.axes) @ _unit(slope @ self.axes) > SETTLED:
                    break

    def extreme_policies(self) -> None:
        """Visit the members that are extreme along the probabilities' slopes, and along the set's axes."""
        slopes = np.empty((self.base.solver.size, self.at.size))
        for view, jacobian in zip(self.base.solver.split(slopes), self.base.jacobian(), strict=True):
            view[:] = jacobian.reshape(view.shape)
        rows = self._rows(self.base.solution.policies[:, None] * slopes)
        chosen = self._bounded(np.vstack([rows[_longest(rows @ self.axes)], np.linalg.pinv(self.axes)]))
        chosen = _unit(chosen[np.linalg.norm(chosen, axis=1) > 1e-12])
        self.visit_pairs(
            chosen @ self.axes,
            lambda i, sign: self.feasible._rough_extreme(sign * chosen[i]),
            self._bounded(rows) @ self.axes,
        )
        for row in (*self.free, *-self.free):
            self.visit(self.feasible._rough_extreme(row))

    def edges(self) -> None:
        """Go straight from the best fit to the set's edge, the way that each figure changes fastest.

        Extreme weights miss what an estimated eta does by itself, and in a set that is a curved ridge
        they lie at its far ends, where play hardly differs.
        """
        feasible, best = self.feasible, self.feasible._best
        axes = best.axes[:, len(feasible._maximum.null.here) :]
        if not axes.size or not feasible._within_radius(feasible._estimate):
            return
        origin = self.figures(best)
        slopes = np.column_stack(
            [self.figures(best.moved(best.theta + STEP * axis)) - origin for axis in axes.T]
        )
        payoffs, policies = np.split(slopes, [self.game.players])
        turns = _unit(np.vstack([payoffs, policies[_longest(policies)]]))
        self.visit_pairs(turns, lambda i, sign: feasible._edge(sign * axes @ turns[i]), policies)

    def endless(self) -> None:
        """Go some way along each direction that the plays cannot reveal, and along mixtures of them."""
        mixed = np.random.default_rng(0).normal(size=(MIXTURES * (len(self.free) > 1), len(self.free)))
        for row in (*self.free, *-self.free, *mixed @ self.free):
            rewards = linear_rewards(self.game.features, row[self.at])
            stakes = max(float(np.ptp(rewards)), 1e-6 * float(np.abs(rewards).max()), 1e-12)
            for distance in np.array([2, 20, 200]) / max(self.base.eta) / stakes:
                self.visit(self.estimate._replace(weights=self.estimate.weights + distance * row))

    def noise(self) -> Floats | float:
        """How far the noise in estimated transitions and outcomes moves the figures at fixed weights.

        That is the threshold's root times a standard deviation. The moves ignore what the actions say
        about these estimates, so they err on the wide side.
        """
        feasible, best = self.feasible, self.feasible._best
        member = feasible._member(best)
        if member.outcomes is None and (member.transitions is None or not self.game.lacks_transitions):
            return 0.0
        origin = self.figures(best)
        moves = list(islice(best.likelihood.noise_basis(), MOST_MOVES))
        points = (
            _with_inputs(best, best.x + STEP * move) for move in counted("Adding sampling error", moves)
        )
        squares = sum((self.figures(p) - origin) ** 2 for p in points)
        return np.asarray(np.sqrt(feasible.threshold * squares / len(moves)) / STEP)

    def _slope_of_payoff(self, equilibrium: Equilibrium, seat: int) -> Floats:
        """Over the set's weights. Only a test against null directions needs central differences."""
        return self._rows(_slope_of_payoff(equilibrium, seat, central=len(self.free) > 0))

    def _rows(self, slopes: Floats) -> Floats:
        """Slopes in the changed game's weights, as rows over the set's."""
        rows = np.zeros((*slopes.shape[:-1], len(self.axes)))
        rows[..., self.at.ravel()] = slopes
        return rows

    def _bounded(self, rows: Floats) -> Floats:
        return np.asarray(rows - rows @ self.free.T @ self.free)


def _with_inputs(point: Point, x: Floats) -> Point:
    """`point` with the transitions and outcomes of `x`. Its own games are not solved again."""
    states = []
    for term, piece, state in zip(point.likelihood.terms, point.likelihood.pieces, point.states, strict=True):
        solver = state.solver
        if "transitions" in term.nuisances:
            own = x[piece][term.nuisance_parameters["transitions"]]
            solver = solver.altered(transitions=term.nuisances["transitions"].evaluate(own)[0])
        states.append(state._replace(solver=solver))
    return replace(point, x=x, states=tuple(states))


def _figures(equilibrium: Equilibrium) -> Floats:
    """The payoffs, and then every probability."""
    return np.append(equilibrium.payoffs, equilibrium.solution.policies)


def _slope_of_payoff(equilibrium: Equilibrium, seat: int, central: bool) -> Floats:
    """In each of the game's weights, by differences along the policies' exact derivatives."""
    game, solver, solution = equilibrium.game, equilibrium.solver, equilibrium.solution
    assert game.weights is not None
    jacobians = [each.reshape(*each.shape[:3], -1) for each in equilibrium.jacobian()]
    slopes = []
    for k, move in enumerate(np.eye(game.weights.size).reshape(-1, *game.weights.shape)):
        direction = linear_rewards(game.features, move).swapaxes(0, 0 if game.zero_sum else 1)
        step = 1e-4 / max(equilibrium.eta) / max(float(np.abs(direction).max()), 1e-300)
        ends = []
        for t in (step, -step) if central else (step,):
            rewards = solution.rewards + t * direction
            policies = [p * (1 + t * j[..., k]) for p, j in zip(equilibrium.policies, jacobians, strict=True)]
            ends.append(solver.payoff(policies, rewards if game.zero_sum else rewards[seat]))
        slopes.append(
            (ends[0] - ends[1]) / (2 * step) if central else (ends[0] - equilibrium.payoffs[seat]) / step
        )
    return np.array(slopes)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300))


def _longest(rows: Floats) -> Ints:
    return np.argsort(-np.linalg.norm(rows, axis=1))[:DIRECTIONS]


def _unalike(rows: Floats) -> Iterator[tuple[int, Floats]]:
    """The place and the direction of each row that points in a new one, up to its sign."""
    tried = np.empty((0, rows.shape[1]))
    for i, turn in enumerate(_unit(rows)):
        if np.abs(tried @ turn).max(initial=0) < ALIKE:
            tried = np.vstack([tried, turn])
            yield i, turn
