"""What Markov games share, whether or not they are zero-sum: states, joint actions and transitions."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ._names import Contexts, checked_contexts, checked_seat_names
from ._transitions import as_kernel, axis_names, endless_states
from .checks import (
    Bools,
    Floats,
    Labels,
    affordable,
    distributions,
    expect_shape,
    first,
    for_each,
    frozen,
    in_order,
    labels,
    numbers,
    position,
    whole,
)
from .formulas.record import Formula
from .game import Game
from .simulator import Simulator

FROM_ARGUMENTS: Any = object()
#: What a formula cannot carry over to new rows, once it has been changed state by state.
_OF_EACH_STATE = {"known_reward", "transitions", "terminal", "legal", "totals", "action_labels"}
#: What the checks of the transitions depend on.
_OF_TRANSITIONS = {"features", "transitions", "terminal", "legal", "horizon"}


@dataclass(frozen=True)
class _TransitionsOf:
    """Transitions that `game` has checked, so that a changed copy of it can share their memory."""

    game: "SimultaneousGame"


def legal_cells(legal: Sequence[Bools]) -> Bools:
    """(S, a_1, ..., a_N): where every action is legal, given each player's (S, actions) mask."""
    axes = range(1, 1 + len(legal))
    masks = (
        np.expand_dims(mask, [k for k in axes if k != own]) for own, mask in zip(axes, legal, strict=True)
    )
    return np.asarray(reduce(np.logical_and, masks))


def offered(cells: Bools) -> list[Bools]:
    """For each player (S, actions): the actions that are in any of the `cells` (S, a_1, ..., a_N)."""
    axes = range(1, cells.ndim)
    return [np.asarray(cells.any(axis=tuple(k for k in axes if k != own))) for own in axes]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class SimultaneousGame(Game):
    """The base of `MarkovGame` and `GeneralSumGame`, in which all players see the state and move at once.

    Attributes:
        kernel: The transitions as one sparse (K * S * joint actions, S) matrix, with K = 1, or H where they
            change by step; None when unknown. Its rows run over (K, S, a_1, ..., a_N), last axis fastest.
            Those of a terminal state or an illegal action are empty.
    """

    features: Floats
    weights: Floats | None
    transitions: Any
    horizon: int | None
    discount: float
    known_reward: Floats | None
    initial: Floats
    terminal: Bools
    legal: tuple[Bools, ...]
    state_labels: Labels
    action_labels: tuple[Labels, ...]
    feature_names: Labels
    observations: Floats | None
    renderer: Callable[[int, str], Any] | None
    name: str
    totals: Floats | None
    outcome_formula: str | None
    seat_names: tuple[str, ...]
    contexts: Contexts
    formula: Formula | None
    kernel: sparse.csr_array | None = field(init=False)
    simultaneous = True

    def __init__(
        self,
        features: ArrayLike,
        weights: ArrayLike | None = None,
        transitions: Any = None,
        horizon: int | None = FROM_ARGUMENTS,
        discount: float = 1.0,
        *,
        known_reward: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        legal: Sequence[ArrayLike] | None = None,
        state_labels: Iterable[Any] | None = None,
        action_labels: Sequence[Iterable[Any] | None] | None = None,
        feature_names: Iterable[Any] | None = None,
        observations: ArrayLike | None = None,
        renderer: Callable[[int, str], Any] | None = None,
        name: str = "game",
        totals: ArrayLike | None = None,
        outcome_formula: str | None = None,
        seat_names: Iterable[Any] | None = None,
        contexts: Mapping[str, ArrayLike] | None = None,
        formula: Formula | None = None,
    ) -> None:
        put = self.__dict__.update
        if isinstance(features, np.ndarray):
            self._check_axes(features.shape)
            affordable(f"features of shape {features.shape}", 8 * features.size)
        table = numbers("features", features)
        self._check_axes(table.shape)
        if not (isinstance(discount, int | float | np.number) and 0 < discount <= 1):
            raise ValueError(f"discount is {discount!r}; it must be a number above 0 and at most 1")
        if not (renderer is None or callable(renderer)):
            raise ValueError(f"renderer is {renderer!r}; it must be a function of (state, mode)")
        if not (formula is None or isinstance(formula, Formula)):
            raise ValueError(f"formula is {formula!r}; to apply one, call read_game(game, formula=...)")
        put(formula=formula)
        put(features=table, discount=float(discount), renderer=renderer, name=name)

        (states, *actions), d = self.cells, table.shape[-1]
        named = for_each("action_labels", action_labels, len(actions))
        put(
            state_labels=labels("state_labels", state_labels, states),
            action_labels=tuple(labels(f"action_labels[{i}]", named[i], k) for i, k in enumerate(actions)),
            feature_names=labels(
                "feature_names", (f"w{j}" for j in range(d)) if feature_names is None else feature_names, d
            ),
        )
        put(terminal=frozen(self._checked_terminal(terminal)))
        put(outcome_formula=outcome_formula)
        put(seat_names=checked_seat_names(seat_names, len(actions)))
        put(contexts=checked_contexts(contexts, self.terminal))
        masks = for_each("legal", legal, len(actions))
        put(legal=tuple(frozen(self._checked_legal(i, mask)) for i, mask in enumerate(masks)))
        put(initial=frozen(self._checked_initial(initial)))

        if horizon is FROM_ARGUMENTS:
            horizon = self._implied_horizon(weights, transitions)
        put(horizon=None if horizon is None else whole("horizon", horizon))
        affordable(f"policies for {self.steps:,} steps", 8 * self.steps * states * sum(actions))
        if weights is None and d == 0:
            weights = np.zeros(0)
        put(weights=None if weights is None else frozen(self._checked_weights(weights)))

        put(known_reward=None, observations=None, transitions=None, kernel=None)
        if known_reward is not None:
            known = numbers("known_reward", known_reward)
            axes = ", ".join(["S" if self.zero_sum else "N, S", *axis_names(self.players)])
            expect_shape("known_reward", known.shape, {f"({axes})": table.shape[:-1]})
            put(known_reward=frozen(known))
        if observations is not None:
            shown = numbers("observations", observations)
            width = max(shown.shape[1], 1) if shown.ndim == 2 else 1
            expect_shape("observations", shown.shape, {"(S, k)": (states, width)})
            put(observations=frozen(shown))
        if isinstance(transitions, _TransitionsOf):
            put(kernel=transitions.game.kernel, transitions=transitions.game.transitions)
        elif transitions is not None:
            kernel = as_kernel(transitions, self.live, self.horizon)
            given = kernel if sparse.issparse(transitions) else frozen(np.asarray(transitions, dtype=float))
            put(kernel=kernel, transitions=given)
        elif states == 1 and self.horizon != 1:
            put(kernel=as_kernel(np.ones((*self.cells, 1)), self.live, None))
        if self.horizon is None and self.discount == 1:
            self._check_it_ends()
        put(totals=self._checked_totals(totals, states))
        put(features=frozen(table))  # Last, so that the copy and the checks' scratch memory do not add up.

    @property
    def shape(self) -> tuple[int, ...]:
        """(S, a_1, ..., a_N)."""
        return self.cells

    @property
    def point_labels(self) -> tuple[Labels, ...]:
        return (self.state_labels,) * self.players

    @property
    def live(self) -> Bools:
        """(S, a_1, ..., a_N): the cells that can be played."""
        return legal_cells([self.legal[0] & ~self.terminal[:, None], *self.legal[1:]])

    def live_points(self, seat: int) -> Bools:
        return ~self.terminal

    @property
    def lacks_transitions(self) -> bool:
        return self.dynamic and self.kernel is None

    def replace(self, **changes: Any) -> Self:
        """As `Game.replace`. A uniform start stays uniform when the terminal states change."""
        if "terminal" in changes and np.allclose(self.initial, self._checked_initial(None), 1e-12, 0):
            changes.setdefault("initial", None)
        if self.formula is not None and changes.keys() & {"features", "contexts"}:
            changes.setdefault("formula", None)
        elif self.formula is not None and changes.keys() & _OF_EACH_STATE:
            changes.setdefault("formula", replace(self.formula, base=None))
        if not changes.keys() & _OF_TRANSITIONS:
            changes["transitions"] = _TransitionsOf(self)
        return super().replace(**changes)

    def payoff_sum(self) -> float:
        if self.totals is None:
            return 0.0
        totals = self.reward_sums() @ self.initial
        if self.horizon is None:
            return float(totals[0] / (1 - self.discount))
        return float(np.sum(totals * self.discount ** np.arange(self.horizon)))

    def moves(self) -> sparse.csr_array | None:
        """The transitions that play needs: None in a one-step game, an error where they are unknown."""
        if not self.dynamic:
            return None
        if self.kernel is None:
            raise ValueError(
                "the game's transitions are unknown, so it cannot be solved or played; set them with "
                "game.replace(transitions=...), or let inverse.fit estimate them from plays"
            )
        return self.kernel

    @cached_property
    def simulator(self) -> Simulator:
        points = np.where(self.terminal, -1, np.arange(self.shape[0]))
        paid, (states, m, *others) = self._payments(), self.shape
        return Simulator(
            payments=paid.reshape(*paid.shape[:2], states, m, -1),
            strides=tuple(math.prod(others[k + 1 :]) for k in range(len(others))),
            kernel=self.moves(),
            initial=self.initial,
            terminal=self.terminal,
            points=(points,) * self.players,
            legal=self.legal,
            encodings=(self.observations,) * self.players,
            horizon=self.horizon,
            discount=self.discount,
        )

    def __repr__(self) -> str:
        states, actions = self.shape[0], " x ".join(map(str, self.shape[1:]))
        kind = "MarkovGame" if self.zero_sum else "GeneralSumGame"
        length = f"horizon {self.horizon}" if self.horizon else "stationary"
        discount = f", discount {self.discount:g}" if self.discount < 1 else ""
        unknown = ", weights unknown" if self.weights is None else ""
        return (
            f"<{kind} {self.name!r}: {states:,} state(s), {actions} actions, "
            f"{len(self.feature_names)} feature(s), {length}{discount}{unknown}>"
        )

    @abstractmethod
    def _check_axes(self, shape: tuple[int, ...]) -> None:
        """Refuse features of this shape, unless they have this kind of game's axes."""

    def _checked_totals(self, totals: ArrayLike | None, rows: int) -> Floats | None:
        table = super()._checked_totals(totals, rows)
        if table is not None and self.dynamic and (self.terminal.any() or (table != table[0]).any()):
            raise ValueError(
                "the players' payoffs have a constant sum at each step, but not over an episode, since play "
                "decides which states are visited, or for how long. Change game.as_general_sum() instead"
            )
        return table

    def _implied_horizon(self, weights: ArrayLike | None, transitions: Any) -> int | None:
        if sparse.issparse(transitions):
            blocks, rest = divmod(np.prod(transitions.shape[:-1]), self.live.size)
            if blocks > 1 and not rest:
                return int(blocks)
        elif np.ndim(transitions) == self.players + 3:
            return len(transitions)
        if weights is not None and np.ndim(weights) == 2:
            return int(np.shape(weights)[0])
        if self.discount < 1 or self.terminal.any():
            return None
        if transitions is not None:
            as_kernel(transitions, self.live, None)
            raise ValueError(
                "the game has transitions, but nothing ends or discounts an episode; give horizon=H, a "
                "discount, or terminal states"
            )
        return 1

    def _checked_terminal(self, terminal: ArrayLike | None) -> Bools:
        mask = np.zeros(self.shape[0], dtype=bool)
        listed: Any = list(terminal) if isinstance(terminal, set | frozenset) else terminal
        given = np.atleast_1d([] if listed is None else listed)
        if given.dtype == bool:
            expect_shape("the terminal mask", given.shape, {"(S,)": mask.shape})
            mask = given
        elif given.dtype.kind in "iu":
            if given.ndim > 1 or given.min(initial=0) < -len(mask) or given.max(initial=0) >= len(mask):
                raise ValueError(f"terminal is {terminal!r}; states are numbered from 0 to {len(mask) - 1}")
            named = {str(label): s for s, label in enumerate(self.state_labels)}
            if clash := [s for s in given.tolist() if named.get(str(s), s) != s]:
                raise ValueError(
                    f"terminal has {clash[0]}, which is the index of one state and the label of another; "
                    f"give labels as text, as in '{clash[0]}', or a mask"
                )
            mask[given] = True
            if mask.sum() < len(given):
                raise ValueError("terminal repeats a state; if it is a mask, give it dtype bool")
        else:
            mask[[position("state", label, self.state_labels) for label in given]] = True
        if mask.all():
            raise ValueError("every state is terminal; play needs at least one that is not")
        return mask

    def _checked_legal(self, seat: int, mask: ArrayLike | None) -> Bools:
        shape = (self.shape[0], self.shape[1 + seat])
        if mask is None:
            return np.ones(shape, dtype=bool)
        given = np.atleast_2d(numbers(f"legal[{seat}]", mask))
        expect_shape(f"legal[{seat}]", given.shape, {f"(S, {axis_names(len(self.shape) - 1)[seat]})": shape})
        if (odd := (given != 0) & (given != 1)).any():
            raise ValueError(
                f"legal[{seat}] has {given[odd][0]:g} at index {first(odd)}; it must be a mask of 0s and 1s"
            )
        legal = np.asarray(given != 0)
        stuck = ~legal.any(axis=1)
        if (stuck & ~self.terminal).any():
            state = self.state_labels[first(stuck & ~self.terminal)[0]]
            raise ValueError(
                f"player_{seat} has no legal action in state {state!r}; allow one, or make the state terminal"
            )
        legal[stuck] = True
        return legal

    def _checked_initial(self, initial: ArrayLike | None) -> Floats:
        if initial is None:
            return np.asarray(~self.terminal / np.sum(~self.terminal))
        given = numbers("initial", in_order("initial", initial, self.state_labels))
        expect_shape("initial", given.shape, {"(S,)": self.shape[:1]})
        if given[self.terminal].any():
            state = self.state_labels[first(self.terminal & (given != 0))[0]]
            raise ValueError(
                f"initial gives positive probability to the terminal state {state!r}; it must give it 0"
            )
        return distributions("initial", given)

    def _check_it_ends(self) -> None:
        remedy = "so its value need not exist; give a discount below 1, or a horizon"
        if not self.terminal.any():
            raise ValueError(f"a stationary game with discount 1 and no terminal state never ends, {remedy}")
        if self.kernel is None:
            return
        # Opponents never help each other to play on, but the players of a general-sum game may.
        sides = {f"player_{seat}": legal for seat, legal in enumerate(self.legal)}
        if not self.zero_sum:
            sides = {"the players together": self.live.reshape(self.shape[0], -1)}
        for seat, (who, legal) in enumerate(sides.items()):
            endless = endless_states(self.kernel, self.terminal, legal, seat)
            if endless.any():
                state = self.state_labels[first(endless)[0]]
                raise ValueError(
                    f"from state {state!r}, {who} can avoid every terminal state for ever, {remedy}"
                )
