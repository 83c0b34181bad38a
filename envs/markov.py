"""Markov games with linear features. Matrix and contextual games are the one-step case."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ._transitions import as_kernel, endless_states
from .checks import (
    SEATS,
    Bools,
    Floats,
    Labels,
    Pair,
    affordable,
    distributions,
    expect_shape,
    first,
    frozen,
    in_order,
    labels,
    numbers,
    pair,
    position,
    whole,
)
from .game import Game
from .simulator import Simulator

_FROM_ARGUMENTS: Any = object()


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MarkovGame(Game):
    """A simultaneous-move zero-sum game: the environment, the solver's input and the estimator's model.

    In state s, player 0 (m actions) is paid `known_reward[s, a, b] + features[s, a, b] @ weights`
    by player 1 (n actions), and play moves on by `transitions[s, a, b]`.

    Args:
        features: (S, m, n, d).
        weights: (d,) or a dict by feature name, or (H, d) for one vector a step; None when unknown.
        transitions: (S, m, n, S), (H, S, m, n, S), or sparse (S*m*n, S) or (H*S*m*n, S); None when unknown.
            A game with one state needs none.
        horizon: The number of steps H, or None for a stationary game. Left out, it is the length of
            per-step arguments, else None given a discount or terminal states, else 1.
        discount: In (0, 1].
        known_reward: (S, m, n), the part of the reward that needs no weight.
        initial: (S,), the first state's distribution; by default uniform over non-terminal states.
        terminal: States that end an episode, as a mask (S,), indices or labels.
        legal: Masks of legal actions, ((S, m), (S, n)).
        state_labels, action_labels, feature_names: Names for tables and results; `action_labels` is a pair.
        observations: (S, k), how environments show each state; one-hot by default, binary past 1,024.
        renderer: `renderer(state, mode)` gives text for mode "ansi" and an image for "rgb_array".

    Example:
        >>> features = np.array([[[[1.0], [-1.0]], [[-1.0], [1.0]]]])
        >>> MarkovGame(features, weights=[2.0]).rewards()[0, 0, 0]
        array([ 2., -2.])
    """

    features: Floats
    weights: Floats | None
    transitions: Any
    horizon: int | None
    discount: float
    known_reward: Floats | None
    initial: Floats
    terminal: Bools
    legal: Pair[Bools]
    state_labels: Labels
    action_labels: Pair[Labels]
    feature_names: Labels
    observations: Floats | None
    renderer: Callable[[int, str], Any] | None
    name: str
    #: The transitions in the form that `as_kernel` describes; None when unknown.
    kernel: sparse.csr_array | None = field(init=False)
    simultaneous = True

    def __init__(
        self,
        features: ArrayLike,
        weights: ArrayLike | None = None,
        transitions: Any = None,
        horizon: int | None = _FROM_ARGUMENTS,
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
    ) -> None:
        put = self.__dict__.update
        if isinstance(features, np.ndarray):
            affordable(f"features of shape {features.shape}", 8 * features.size)
        table = numbers("features", features)
        if table.ndim != 4 or 0 in table.shape[:3]:
            raise ValueError(
                f"features has shape {table.shape}; it must be (S, m, n, d): states, each seat's actions "
                "and features. For a single state, pass features[None]"
            )
        states, m, n, d = table.shape
        if not (isinstance(discount, int | float | np.number) and 0 < discount <= 1):
            raise ValueError(f"discount is {discount!r}; it must be a number above 0 and at most 1")
        if not (renderer is None or callable(renderer)):
            raise ValueError(f"renderer is {renderer!r}; it must be a function of (state, mode)")
        put(features=frozen(table), discount=float(discount), renderer=renderer, name=name)

        named = pair("action_labels", action_labels)
        put(
            state_labels=labels("state_labels", state_labels, states),
            action_labels=tuple(labels(f"action_labels[{i}]", named[i], k) for i, k in enumerate((m, n))),
            feature_names=labels(
                "feature_names", (f"w{j}" for j in range(d)) if feature_names is None else feature_names, d
            ),
        )
        put(terminal=frozen(self._checked_terminal(terminal)))
        put(legal=tuple(frozen(self._checked_legal(i, mask)) for i, mask in enumerate(pair("legal", legal))))
        put(initial=frozen(self._checked_initial(initial)))

        if horizon is _FROM_ARGUMENTS:
            horizon = self._implied_horizon(weights, transitions)
        put(horizon=None if horizon is None else whole("horizon", horizon))
        affordable(f"policies for {self.steps:,} steps", 8 * self.steps * states * (m + n))
        if weights is None and d == 0:
            weights = np.zeros(0)
        put(weights=None if weights is None else frozen(self._checked_weights(weights)))

        put(known_reward=None, observations=None, transitions=None, kernel=None)
        if known_reward is not None:
            known = numbers("known_reward", known_reward)
            expect_shape("known_reward", known.shape, {"(S, m, n)": self.shape})
            put(known_reward=frozen(known))
        if observations is not None:
            shown = numbers("observations", observations)
            width = max(shown.shape[1], 1) if shown.ndim == 2 else 1
            expect_shape("observations", shown.shape, {"(S, k)": (states, width)})
            put(observations=frozen(shown))
        if transitions is not None:
            kernel = as_kernel(transitions, self.live, self.horizon)
            given = kernel if sparse.issparse(transitions) else frozen(np.asarray(transitions, dtype=float))
            put(kernel=kernel, transitions=given)
        elif states == 1 and self.horizon != 1:
            put(kernel=as_kernel(np.ones((1, m, n, 1)), self.live, None))
        if self.horizon is None and self.discount == 1:
            self._check_it_ends()

    @property
    def shape(self) -> tuple[int, int, int]:
        """(S, m, n)."""
        states, m, n, _ = self.features.shape
        return states, m, n

    @property
    def point_labels(self) -> Pair[Labels]:
        return self.state_labels, self.state_labels

    @property
    def live(self) -> Bools:
        """(S, m, n): the cells that can be played."""
        return self.legal[0][:, :, None] & self.legal[1][:, None, :] & ~self.terminal[:, None, None]

    def live_points(self, seat: int) -> Bools:
        return ~self.terminal

    @property
    def lacks_transitions(self) -> bool:
        return self.dynamic and self.kernel is None

    def replace(self, **changes: Any) -> Self:
        """As `Game.replace`. A uniform start stays uniform when the terminal states change."""
        if "terminal" in changes and np.allclose(self.initial, self._checked_initial(None), 1e-12, 0):
            changes.setdefault("initial", None)
        return super().replace(**changes)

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
        return Simulator(
            rewards=self.rewards(),
            kernel=self.moves(),
            initial=self.initial,
            terminal=self.terminal,
            points=(points, points),
            legal=self.legal,
            encodings=(self.observations, self.observations),
            horizon=self.horizon,
            discount=self.discount,
        )

    def __repr__(self) -> str:
        states, m, n = self.shape
        length = f"horizon {self.horizon}" if self.horizon else "stationary"
        discount = f", discount {self.discount:g}" if self.discount < 1 else ""
        unknown = ", weights unknown" if self.weights is None else ""
        return (
            f"<MarkovGame {self.name!r}: {states:,} state(s), {m} x {n} actions, "
            f"{len(self.feature_names)} feature(s), {length}{discount}{unknown}>"
        )

    def _implied_horizon(self, weights: ArrayLike | None, transitions: Any) -> int | None:
        if sparse.issparse(transitions):
            blocks, rest = divmod(np.prod(transitions.shape[:-1]), self.live.size)
            if blocks > 1 and not rest:
                return int(blocks)
        elif np.ndim(transitions) == 5:
            return len(transitions)
        if weights is not None and np.ndim(weights) == 2:
            return int(np.shape(weights)[0])
        if self.discount < 1 or self.terminal.any():
            return None
        if transitions is not None:
            as_kernel(transitions, self.live, None)
            raise ValueError(
                "the game has transitions but no length; give horizon=H, a discount, or terminal states"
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
        expect_shape(f"legal[{seat}]", given.shape, {f"(S, {'mn'[seat]})": shape})
        if (odd := (given != 0) & (given != 1)).any():
            raise ValueError(
                f"legal[{seat}] has {given[odd][0]:g} at index {first(odd)}; it must be a mask of 0s and 1s"
            )
        legal = np.asarray(given != 0)
        stuck = ~legal.any(axis=1)
        if (stuck & ~self.terminal).any():
            state = self.state_labels[first(stuck & ~self.terminal)[0]]
            raise ValueError(
                f"{SEATS[seat]} has no legal action in state {state!r}; allow one, or make the state terminal"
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
            raise ValueError(f"initial gives weight to the terminal state {state!r}; it must give it none")
        return distributions("initial", given)

    def _check_it_ends(self) -> None:
        remedy = "so its value need not exist; give a discount below 1, or a horizon"
        if not self.terminal.any():
            raise ValueError(f"a stationary game with discount 1 and no terminal state never ends, {remedy}")
        if self.kernel is None:
            return
        for seat, legal in enumerate(self.legal):
            endless = endless_states(self.kernel, self.terminal, legal, seat)
            if endless.any():
                state = self.state_labels[first(endless)[0]]
                raise ValueError(f"from state {state!r}, {SEATS[seat]} can avoid the end for ever, {remedy}")


def matrix_game(payoffs: ArrayLike, **options: Any) -> MarkovGame:
    """A one-step game with known payoffs to player 0: (m, n), or (S, m, n) for one matrix a state.

    `options` are `MarkovGame`'s, such as `action_labels`; a data frame brings its own.
    """
    table = numbers("payoffs", payoffs)
    if table.ndim not in (2, 3) or table.size == 0:
        raise ValueError(
            f"payoffs has shape {table.shape}; it must be (m, n) or (S, m, n), with no empty axis"
        )
    table = table.reshape(-1, *table.shape[-2:])
    if hasattr(payoffs, "columns"):
        options.setdefault("action_labels", payoffs.axes)  # type: ignore[union-attr]
    options.setdefault("horizon", 1)
    return MarkovGame(np.zeros((*table.shape, 0)), known_reward=table, **options)
