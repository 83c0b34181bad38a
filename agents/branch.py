"""More than one equilibrium of a game: at a list of etas, along the branch, and nearest to given play."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, Floats, numbers, position
from ..envs.game import Game
from ..envs.progress import announced
from ..envs.rollouts import Rollouts
from .concepts.base import Concept
from .equilibrium import Equilibrium, Setting
from .jit import readonly
from .policies import policy_tables
from .solvers.path import Path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: What is added to each count of observed play, so that no action's share is 0.
PSEUDO_COUNT = 0.5
#: Two equilibria are the same if no probability differs by more.
SAME_PLAY = 1e-3


@announced("Solving")
def solve_etas(
    game: Game,
    etas: ArrayLike,
    concept: str | Concept | None = None,
    *,
    parameters: Mapping[str, ArrayLike] | None = None,
) -> tuple[Equilibrium, ...]:
    """What `solve` gives at each of `etas`, which is (K,), or (K, players) with one for each seat.

    Example:
        >>> from quantal import envs
        >>> found = solve_etas(envs.matrix_game([[2, 0], [0, 1]]), [1, 2, 3])
        >>> [round(each.policies[0].item(0), 3) for each in found]
        [0.522, 0.466, 0.427]
    """
    setting, table = Setting(game, concept, parameters), numbers("etas", etas)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(f"etas has shape {table.shape}; it must be a list of one or more, or (K, players)")
    checked = [setting.precisions(eta) for eta in table.tolist()]
    return tuple(map(setting.principal, checked))


@announced("Solving")
def solve_near(
    game: Game,
    play: Any,
    eta: Eta = 1.0,
    concept: str | Concept | None = None,
    *,
    parameters: Mapping[str, ArrayLike] | None = None,
) -> Equilibrium:
    """The QRE nearest to `play`, whether or not it is on the principal branch, or stable.

    It follows a Newton homotopy from `play`. If that fails or ends far away, it also follows a fixed-point
    homotopy, and returns the nearer equilibrium. This is a local search: it does not list all equilibria.

    Args:
        play: `Rollouts`, whose counts get a pseudo-count of 0.5, and are pooled over the players of a game
            that is declared symmetric; or policies, as `exploitability` takes them.
    """
    setting = Setting(game, concept, parameters)
    if isinstance(play, Rollouts):
        pairs = zip(_counts(game, play), game.legal, strict=True)
        play = [_shares(counts + PSEUDO_COUNT * legal) for counts, legal in pairs]
    logs = np.empty(setting.solver.size)
    with np.errstate(divide="ignore"):
        for view, table in zip(setting.solver.split(logs), policy_tables(game, play), strict=True):
            view[...] = np.log(table)
    return setting.nearest(setting.precisions(eta), logs)


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """The principal branch, from eta 0 to where it first reaches its last eta, at K points along it.

    The points are exact equilibria, and closer together where the branch bends. Where the seats have etas
    of their own, those here are player 0's, and the others keep their ratios to it.
    """

    _setting: Setting
    _path: Path
    _eta: tuple[float, ...]
    _state: int | None

    @property
    def game(self) -> Game:
        """The game whose branch this is."""
        return self._setting.game

    @property
    def etas(self) -> Floats:
        """(K,), in order along the branch, so they fall where it has turned back."""
        return self._eta[0] * self._path.t

    @cached_property
    def policies(self) -> tuple[Floats, ...]:
        """For each player (K, steps, points, actions). The branch of one state has only that point."""
        return self._policies(self._path.logs)

    @property
    def turning_points(self) -> Floats:
        """The etas at which the branch turns back, and forward again, in order along it."""
        return self.etas[self._path.turns]

    def at(self, eta: float) -> tuple[Equilibrium, ...]:
        """Every equilibrium that this branch has at `eta`, in order along it."""
        if not (isinstance(eta, int | float | np.number) and 0 < eta <= self._eta[0]):
            raise ValueError(f"eta is {eta!r}; it must be above 0, and at most the branch's {self._eta[0]:g}")
        etas = tuple(eta * (own / self._eta[0]) for own in self._eta)
        first, found = self._setting.principal(etas), list[Equilibrium]()
        for place in self._path.crossings(eta / self._eta[0]):
            logs = first.solution.log_policies.copy()
            logs[self._path.rows] = self._path.point(place)[1]
            if not found and np.abs(np.exp(logs) - first.solution.policies).max() < SAME_PLAY:
                found.append(first)
            else:
                found.append(self._setting.nearest(etas, logs, "later" if found else "principal"))
        return tuple(found)

    def plot(
        self,
        observed: Any = None,
        fitted: float | Equilibrium | None = None,
        *,
        state: Any = None,
        step: int = 0,
    ) -> "Figure":
        """Each player's probabilities against eta.

        Args:
            observed: Play to draw as dotted lines: `Rollouts`, or policies as `exploitability` takes them.
            fitted: An equilibrium to draw as dots; or an eta, for the crossing nearest to `observed`.
            state: The label of the state or information set to show. By default the first few are shown.
            step: The step to show, from 0.
        """
        from ._branch_plot import Curves, plot_branch

        game, shares = self.game, None
        position("step", step, range(game.steps))
        if observed is not None:
            counted = isinstance(observed, Rollouts)
            tables = map(_shares, _counts(game, observed)) if counted else policy_tables(game, observed)
            shares = self._own_state(tuple(tables))
        t, logs = self._path.subdivided()
        labels = (
            game.point_labels if self._state is None else [[game.point_labels[0][self._state]]] * game.players
        )
        curves = Curves(self._eta[0] * t, self._policies(logs), self.turning_points, labels, self._state or 0)
        marked = None if fitted is None else self._marked(fitted, shares)
        return plot_branch(game, curves, shares, marked, state, step)

    def __repr__(self) -> str:
        turns = ", ".join(f"{eta:.6g}" for eta in self.turning_points)
        course = f"turning points at {turns}" if turns else "no turning points"
        return f"<Branch of {self.game.name!r} up to eta {self._eta[0]:g}: {course}>"

    def _marked(
        self, fitted: float | Equilibrium, shares: tuple[Floats, ...] | None
    ) -> tuple[float, tuple[Floats, ...]]:
        """The eta and the policies to draw as dots."""
        if isinstance(fitted, Equilibrium):
            return fitted.eta[0], self._own_state(policy_tables(self.game, fitted))
        if fitted == 0:
            return 0.0, tuple(own[0] for own in self.policies)
        crossings = (self._own_state(each.policies) for each in self.at(fitted))
        return fitted, min(crossings, key=lambda policies: _distance(policies, shares))

    def _policies(self, logs: Floats) -> tuple[Floats, ...]:
        flat = np.zeros((self._setting.solver.size, len(logs)))
        flat[self._path.rows] = np.exp(logs).T
        tables = self._own_state(self._setting.solver.split(flat))
        return tuple(readonly(np.moveaxis(table, -1, 0)) for table in tables)

    def _own_state(self, tables: tuple[Floats, ...]) -> tuple[Floats, ...]:
        return tables if self._state is None else tuple(table[:, self._state, None] for table in tables)


@announced("Following the branch")
def solve_branch(
    game: Game,
    eta: Eta,
    concept: str | Concept | None = None,
    *,
    state: Any = None,
    parameters: Mapping[str, ArrayLike] | None = None,
) -> Branch:
    """The principal branch of `game`, from eta 0 to where it first reaches `eta`.

    With a horizon of several steps it is `solve` on a grid of etas, so it can be discontinuous.

    Args:
        state: In a general-sum game of one step and several states, each has a branch of its own. This is
            the label of the one to follow.

    Example:
        >>> from quantal import envs
        >>> branch = solve_branch(envs.normal_form_game([[2, 0], [0, 1]], [[1, 0], [0, 3]]), eta=10.0)
        >>> branch.policies[0][[0, -1], 0, 0].round(3)
        array([[0.5, 0.5],
               [0. , 1. ]])
    """
    setting = Setting(game, concept, parameters)
    etas = setting.precisions(eta)
    paths = setting.solver.paths(setting.rewards, etas)
    if len(paths) == 1 and state is not None:
        raise ValueError(
            "all the states of this game are on one branch; leave out state=, or give it to plot"
        )
    if len(paths) == 1:
        return Branch(setting, paths[0], etas, None)
    if state is None:
        raise ValueError(
            f"each of the game's {len(paths):,} states has a branch of its own; choose one, as in "
            f"state={game.point_labels[0][0]!r}"
        )
    index = position("state", state, game.point_labels[0])
    return Branch(setting, paths[index], etas, index)


def _counts(game: Game, plays: Rollouts) -> tuple[Floats, ...]:
    counts = plays.counts(game)
    return (np.sum(counts, axis=0),) * game.players if game.symmetric else counts


def _shares(counts: Floats) -> Floats:
    """NaN where nothing was counted."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def _distance(policies: tuple[Floats, ...], shares: tuple[Floats, ...] | None) -> float:
    pairs = zip(policies, shares or (), strict=False)
    return float(sum(np.nansum((policy - share) ** 2) for policy, share in pairs))
