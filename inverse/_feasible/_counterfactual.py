"""Play and payoff in a changed game, over a feasible set of weights."""

from dataclasses import dataclass

import numpy as np

from ...agents._solve import Equilibrium, solve
from ...envs._checks import Eta, Floats, Pair, position
from ...envs._game import Game, linear_rewards
from ...envs._markov import MarkovGame
from ._sets import Extreme, FeasibleSet

ALIKE = 0.985  # the cosine between two directions whose extreme members serve for each other
DIRECTIONS = 60  # the probabilities, most uncertain first, whose extremes are sought


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactual:
    """The QRE of a changed game at the estimate, and its range over the feasible set.

    The ranges are taken over members that are extreme for the payoff, for the least certain probabilities
    and along the set's axes, so they can fall a little short of the true ones.

    Attributes:
        payoff_range: Of player 0's expected payoff; infinite where it moves with an unbounded direction.
        policy_ranges: For each seat (low, high), shaped as its policy.
    """

    equilibrium: Equilibrium
    payoff_range: tuple[float, float]
    policy_ranges: Pair[tuple[Floats, Floats]]

    @property
    def policies(self) -> Pair[Floats]:
        return self.equilibrium.policies

    @property
    def payoff(self) -> float:
        return self.equilibrium.payoff

    def __repr__(self) -> str:
        widest = max(float(np.max(high - low)) for low, high in self.policy_ranges)
        low, high = self.payoff_range
        payoff = f"payoff {self.payoff:.4g} in [{low:.4g}, {high:.4g}]"
        return f"<Counterfactual: {payoff}; a probability ranges by up to {widest:.3g}>"


def places(game: Game, features: tuple[str, ...], shape: tuple[int, ...]) -> np.typing.NDArray[np.intp]:
    """Where each of `game`'s weights sits among flat fitted ones, matched by name: (d,) or (H, d)."""
    columns = np.array(
        [position("fitted feature", name, features) for name in game.feature_names], dtype=np.intp
    )
    if len(shape) == 1:
        return columns
    if game.horizon != shape[0]:
        raise ValueError(f"the weights are for {shape[0]} steps, but this game has horizon {game.horizon}")
    return columns + shape[1] * np.arange(shape[0])[:, None]


def play(game: Game, at: np.typing.NDArray[np.intp], member: Extreme, eta: Eta | None) -> Equilibrium:
    """The QRE of `game` at a member, which also supplies eta and transitions where they are left out."""
    changes = {"weights": member.weights[at]}
    if isinstance(game, MarkovGame) and game.kernel is None and game.horizon != 1:
        changes["transitions"] = member.transitions
    assert member.eta is not None
    return solve(game.replace(**changes), member.eta if eta is None else eta)


def counterfactual(
    feasible: FeasibleSet, estimate: Extreme, game: Game, at: np.typing.NDArray[np.intp], eta: Eta | None
) -> Counterfactual:
    """The counterfactual in `game`, whose weights sit `at` these places among the set's."""
    centre, axes, endless = feasible._frame
    base = play(game, at, estimate, eta)
    solved, payoffs = [base], [base.payoff]

    def add(member: Extreme) -> Equilibrium:
        member = member._replace(eta=member.eta or estimate.eta)
        member = (
            member if member.transitions is not None else member._replace(transitions=estimate.transitions)
        )
        solved.append(play(game, at, member, eta))
        payoffs.append(solved[-1].payoff)
        return solved[-1]

    def widen(slopes: Floats) -> Floats:
        rows = np.zeros((len(slopes), len(centre)))
        rows[:, at.ravel()] = slopes
        return rows

    def slope_of_payoff(equilibrium: Equilibrium) -> Floats:
        """By central differences along the set's axes, and exactly the direct effect along endless ones."""
        own, engine = equilibrium.game.weights, equilibrium._engine
        assert own is not None
        slopes = []
        for move in np.eye(own.size).reshape(-1, *own.shape):
            direction = linear_rewards(game.features, move)
            step = 1e-4 / max(equilibrium.eta) / max(float(np.abs(direction).max()), 1e-300)
            ends = []
            for sign in (1, -1):
                rewards = equilibrium._solution.rewards + sign * step * direction
                moved = engine.solve(rewards, equilibrium.eta, equilibrium._solution)
                ends.append(engine.payoff(engine.split(moved.policies), rewards))
            slopes.append((ends[0] - ends[1]) / (2 * step))
        return np.asarray(widen(np.array([slopes]))[0])

    def bounded(row: Floats) -> Floats:
        return np.asarray(row - endless.T @ (endless @ row))

    first = slope_of_payoff(base)
    unbounded = [False, False]
    if np.linalg.norm(endless @ first) > 1e-5 * np.linalg.norm(first) + 1e-9:
        unbounded = [True, True]
    for end, sign in enumerate((-1, 1)):
        slope = first
        for _ in range(3):
            member = feasible._extreme(sign * bounded(slope))
            unbounded[end] |= bool(np.isinf(member.value))
            reached = add(member)
            if unbounded[end]:
                break
            slope = slope_of_payoff(reached)

    slopes = [
        (j.reshape(*p.shape, -1) * p[..., None]).reshape(p.size, -1)
        for j, p in zip(base.jacobian(), base.policies, strict=True)
    ]
    rows = widen(np.vstack(slopes))
    rows = rows[np.argsort(-np.linalg.norm(rows @ axes, axis=1))[:DIRECTIONS]]
    rows = np.array([bounded(row) for row in (*rows, *np.linalg.pinv(axes))] + list(endless))
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = (rows / np.maximum(lengths, 1e-300))[lengths[:, 0] > 1e-12]
    tried = np.empty((0, axes.shape[1]))
    for row in rows:
        turn = row @ axes / max(float(np.linalg.norm(row @ axes)), 1e-300)
        if np.abs(tried @ turn).max(initial=0) < ALIKE:
            tried = np.vstack([tried, turn])
            add(feasible._extreme(row))
            add(feasible._extreme(-row))
    for row in (*endless, *-endless):
        reach = 1 / max(base.eta) / max(float(np.abs(linear_rewards(game.features, row[at])).max()), 1e-12)
        for distance in (1, 10, 100):
            add(estimate._replace(weights=estimate.weights + distance * reach * row))

    tables = [np.array([each.policies[seat] for each in solved]) for seat in (0, 1)]
    ranges = [(table.min(axis=0), table.max(axis=0)) for table in tables]
    low, high = -np.inf if unbounded[0] else min(payoffs), np.inf if unbounded[1] else max(payoffs)
    return Counterfactual(base, (low, high), (ranges[0], ranges[1]))
