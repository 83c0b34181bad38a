"""Play and payoff in a changed game, over a feasible set of weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ...agents.equilibrium import Equilibrium
from ...agents.policies import checked_game
from ...envs.checks import Eta, Floats, Ints, position
from ...envs.game import Game, linear_rewards
from .._equilibria._fitted import FittedEquilibrium, most_similar, other_equilibria
from .._likelihood._joint import STEP
from ._region import LikelihoodSet
from ._support import Extreme

ALIKE = 0.985  # the cosine between two directions whose extreme members serve for each other
DIRECTIONS = 60  # the probabilities, most uncertain first, whose extremes are sought
MOST_MOVES = 400  # of the estimated transitions and outcomes; with no more of those, their noise is exact
MIXTURES = 20  # of the directions that the plays cannot reveal


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactual:
    """The QRE of a changed game at the estimate, and its range over the feasible set.

    The ranges are taken over members that are extreme for the payoff, for the least certain probabilities
    and along the set's axes, so they can fall a little short of the true ones. They allow for the noise in
    an estimated eta, transitions or mean outcomes, where the changed game uses those.

    A changed general-sum game may have several equilibria, and no plays say which would be chosen. The ranges
    then cover all that a search finds.

    Attributes:
        equilibrium: The one that continues the fitted equilibrium.
        payoff_ranges: For each seat (low, high); infinite where its payoff moves with an unbounded direction.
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
            f"<Counterfactual: {payoffs}; a probability ranges by up to {widest:.3g}"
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


def play(game: Game, at: Ints, member: Extreme, eta: Eta | None) -> Equilibrium:
    """The QRE of `game` at a member, which also supplies eta and transitions where they are left out."""
    changes: dict[str, Any] = {"weights": member.weights[at]}
    if game.lacks_transitions:
        changes["transitions"] = member.transitions
    known, shift = game.known_reward, member.outcomes
    if known is not None and shift is not None and known.shape == shift.shape:
        changes["known_reward"] = known + shift
    if member.discounts is not None and game.discount == member.discounts[0]:
        changes["discount"] = member.discounts[1]
    return member.solve(game.replace(**changes), eta)


def counterfactual(
    feasible: LikelihoodSet, estimate: Extreme, game: Game, at: Ints, eta: Eta | None
) -> Counterfactual:
    """The counterfactual in `game`, whose weights sit `at` these places among the set's."""
    if not at.size:
        raise ValueError("the game has no features, so no fitted weight acts in it; use predict for its QRE")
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
        self.base = self.play(estimate)
        self.low = self.high = _figures(self.base)

    def ends(self) -> tuple[Floats, Floats]:
        """Visit every kind of extreme member, and add the noise of what else was estimated."""
        for seat in range(1 if self.game.zero_sum else self.game.players):
            self.extreme_payoffs(seat)
        self.extreme_policies()
        self.edges()
        self.endless()
        centre, noise = _figures(self.base), self.noise()
        return centre - np.hypot(centre - self.low, noise), centre + np.hypot(self.high - centre, noise)

    def play(self, member: Extreme) -> Equilibrium:
        member = member if self.rival is None else member._replace(equilibria=[self.rival])
        return play(self.game, self.at, member, self.eta)

    def visit(self, member: Extreme) -> Equilibrium:
        figures = _figures(solved := self.play(member))
        self.low, self.high = np.minimum(self.low, figures), np.maximum(self.high, figures)
        return solved

    def extreme_payoffs(self, seat: int) -> None:
        """Visit the member that is extreme along the payoff's slope, and again along the slope there."""
        first = self._rows(_slope_of_payoff(self.base, seat)[None])[0]
        unbounded = [np.linalg.norm(self.free @ first) > 1e-5 * np.linalg.norm(first) + 1e-9] * 2
        for end, sign in enumerate((-1, 1)):
            slope = first
            for search in (
                self.feasible._rough_extreme,
                self.feasible._rough_extreme,
                self.feasible._extreme,
            ):
                member = search(sign * self._bounded(slope))
                unbounded[end] |= np.isinf(member.value)
                reached = self.visit(member)
                if unbounded[end]:
                    (self.low, self.high)[end][seat] = sign * np.inf
                    if self.game.zero_sum:
                        (self.high, self.low)[end][1] = -sign * np.inf
                    break
                slope = self._rows(_slope_of_payoff(reached, seat)[None])[0]

    def extreme_policies(self) -> None:
        """Visit the members that are extreme along the probabilities' slopes, and along the set's axes."""
        pairs = zip(self.base.jacobian(), self.base.policies, strict=True)
        slopes = [(j.reshape(*p.shape, -1) * p[..., None]).reshape(p.size, -1) for j, p in pairs]
        rows = self._rows(np.vstack(slopes))
        rows = np.vstack([rows[_longest(rows @ self.axes)], np.linalg.pinv(self.axes)])
        rows = np.vstack([self._bounded(rows), self.free])
        lengths = np.linalg.norm(rows, axis=1)
        rows = rows[lengths > 1e-12] / lengths[lengths > 1e-12, None]
        for i, _ in _unalike(rows @ self.axes):
            self.visit(self.feasible._rough_extreme(rows[i]))
            self.visit(self.feasible._rough_extreme(-rows[i]))

    def edges(self) -> None:
        """Go straight from the best fit to the set's edge, the way that each figure changes fastest.

        Extreme weights miss what an estimated eta does by itself, and in a set that is a curved ridge
        they lie at its far ends, where play hardly differs.
        """
        feasible, best = self.feasible, self.feasible._best
        axes = best.axes[:, len(feasible._maximum.null.here) :]
        if not axes.size or not feasible._within_radius(feasible._estimate):
            return
        origin = _figures(self.play(feasible._member(best)))
        nearby = (feasible._member(best.moved(best.theta + STEP * axis)) for axis in axes.T)
        slopes = np.column_stack([_figures(self.play(member)) - origin for member in nearby])
        payoffs, policies = np.split(slopes, [self.game.players])
        for _, turn in _unalike(np.vstack([payoffs, policies[_longest(policies)]])):
            self.visit(feasible._edge(axes @ turn))
            self.visit(feasible._edge(-axes @ turn))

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
        origin = _figures(self.play(member))
        moves = list(islice(best.likelihood.noise_basis(), MOST_MOVES))
        points = (best.moved(best.theta, best.x + STEP * move) for move in moves)
        squares = sum((_figures(self.play(feasible._member(p))) - origin) ** 2 for p in points if p.states)
        return np.asarray(np.sqrt(feasible.threshold * squares / len(moves)) / STEP)

    def _rows(self, slopes: Floats) -> Floats:
        """Slopes in the changed game's weights, as rows over the set's."""
        rows = np.zeros((len(slopes), len(self.axes)))
        rows[:, self.at.ravel()] = slopes
        return rows

    def _bounded(self, rows: Floats) -> Floats:
        return np.asarray(rows - rows @ self.free.T @ self.free)


def _figures(equilibrium: Equilibrium) -> Floats:
    """The payoffs, and then every probability."""
    return np.append(equilibrium.payoffs, equilibrium.solution.policies)


def _slope_of_payoff(equilibrium: Equilibrium, seat: int) -> Floats:
    """In each of the game's weights, by central differences."""
    game, solver, solution = equilibrium.game, equilibrium.solver, equilibrium.solution
    assert game.weights is not None
    slopes = []
    for move in np.eye(game.weights.size).reshape(-1, *game.weights.shape):
        direction = linear_rewards(game.features, move).swapaxes(0, 0 if game.zero_sum else 1)
        step = 1e-4 / max(equilibrium.eta) / max(float(np.abs(direction).max()), 1e-300)
        ends = []
        for rewards in (solution.rewards + step * direction, solution.rewards - step * direction):
            if game.zero_sum:
                moved = solver.solve(rewards, equilibrium.eta, solution)
            else:
                moved = solver.nearest(rewards, equilibrium.eta, solution.log_policies)
            ends.append(solver.payoffs(solver.split(moved.policies), rewards)[seat])
        slopes.append((ends[0] - ends[1]) / (2 * step))
    return np.array(slopes)


def _longest(rows: Floats) -> Ints:
    return np.argsort(-np.linalg.norm(rows, axis=1))[:DIRECTIONS]


def _unalike(rows: Floats) -> Iterator[tuple[int, Floats]]:
    """The place and the direction of each row that points in a new one, up to its sign."""
    tried = np.empty((0, rows.shape[1]))
    for i, row in enumerate(rows):
        turn = row / max(float(np.linalg.norm(row)), 1e-300)
        if np.abs(tried @ turn).max(initial=0) < ALIKE:
            tried = np.vstack([tried, turn])
            yield i, turn
