"""Markov games with linear features, zero-sum or not. Matrix and contextual games are the one-step case."""

import inspect
from abc import ABCMeta
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._constant_sum import zero_sum_form
from ._symmetry import check_symmetry
from .checks import Bools, Labels, Pair, check_joint_actions
from .game import arguments_of
from .simultaneous import FROM_ARGUMENTS, SimultaneousGame


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MarkovGame(SimultaneousGame):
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
        totals: (S, 1 + d), in a constant-sum game: what the two players' known rewards add up to in each
            state, then what each of their features does. It changes player 1's payoffs, and neither player's
            policy.
        outcome_formula: A fit then estimates `known_reward` by this regression of the plays' outcomes on the
            `contexts`, `action_0` and `action_1`.
        seat_names: What results call each player; "player_0" and "player_1" by default.
        contexts: A dict or a frame of columns (S,) that describe the states, as numbers or text.
        formula: The formula that gave the features; set by `read_game`.

    Example:
        >>> features = np.array([[[[1.0], [-1.0]], [[-1.0], [1.0]]]])
        >>> MarkovGame(features, weights=[2.0]).rewards()[0, 0, 0]
        array([ 2., -2.])
    """

    legal: Pair[Bools]
    action_labels: Pair[Labels]
    zero_sum = True

    @property
    def shape(self) -> tuple[int, int, int]:
        """(S, m, n)."""
        states, m, n, _ = self.features.shape
        return states, m, n

    def as_general_sum(self) -> "GeneralSumGame":
        return GeneralSumGame(**self._general_arguments())

    def _check_axes(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or 0 in shape[:3]:
            raise ValueError(
                f"features has shape {shape}; it must be (S, m, n, d): states, each seat's actions "
                "and features. For a single state, pass features[None]; for each player's own, "
                "use GeneralSumGame"
            )


class _ZeroSumWherePossible(ABCMeta):
    """Makes a call of the class give a `MarkovGame`, if the game turns out to be zero-sum."""

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        game, asked = super().__call__(*arguments, **options), options.get("zero_sum")
        found = None if asked is False else _as_markov_game(game)
        if asked and found is None:
            raise ValueError("zero_sum is True, but these are not two players' payoffs with a constant sum")
        return found or game

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.signature(cls.__init__.__get__(cls))  # type: ignore[misc]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class GeneralSumGame(SimultaneousGame, metaclass=_ZeroSumWherePossible):
    """A Markov game of N players. Normal forms and contextual games are the one-step case.

    In state s, under the joint action a, player i is paid
    `known_reward[i, s, *a] + features[i, s, *a] @ weights`, and play moves on by `transitions[s, *a]`.
    There may be 20 players, and three or more may have 1,048,576 joint actions in a state.

    Two players whose payoffs have a constant sum, to the rounding of six digits, get a `MarkovGame`.

    Args:
        features: (N, S, a_1, ..., a_N, d). One vector of weights serves all players, so a weight that is
            one player's own has a feature that is 0 for the others.
        transitions: (S, a_1, ..., a_N, S), or sparse (S * joint actions, S) with its rows in that order.
            Either may have H steps first.
        symmetric: The players are interchangeable, and share one strategy. It is checked: swapping two
            players' actions must swap their rewards, and leave the next state's distribution as it was.
        zero_sum: False keeps the axis of players even where the payoffs have a constant sum.
        options: As for `MarkovGame`. `known_reward` is (N, S, a_1, ..., a_N), and `legal` and
            `action_labels` have an entry for each player.

    Example:
        >>> meet = np.eye(2)[None, None, :, :, None].repeat(2, axis=0)
        >>> GeneralSumGame(meet, weights=[3.0]).player_rewards()[:, 0, 0, 1, 1]
        array([3., 3.])
    """

    zero_sum: bool = False
    symmetric: bool = False

    def __init__(
        self,
        features: ArrayLike,
        weights: ArrayLike | None = None,
        transitions: Any = None,
        horizon: int | None = FROM_ARGUMENTS,
        discount: float = 1.0,
        *,
        symmetric: bool = False,
        zero_sum: bool | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(symmetric, bool | np.bool_):
            raise ValueError(f"symmetric is {symmetric!r}; it must be True or False")
        super().__init__(features, weights, transitions, horizon, discount, **options)
        self.__dict__.update(symmetric=bool(symmetric))
        if symmetric:
            check_symmetry(self)

    def as_general_sum(self) -> "GeneralSumGame":
        return self

    def _check_axes(self, shape: tuple[int, ...]) -> None:
        if not shape or len(shape) != shape[0] + 3 or 0 in shape[:-1]:
            raise ValueError(
                f"features has shape {shape}; it must be (N, S, a_1, ..., a_N, d): players, states, each "
                "player's actions and features. For a single state, pass features[:, None]"
            )
        check_joint_actions(shape[2:-1])


def _as_markov_game(game: GeneralSumGame) -> MarkovGame | None:
    """Each state of a one-step game may have its own sum. Otherwise all paths must have the same."""
    states = game.shape[0]
    groups = game.live.reshape(1 if game.dynamic else states, -1)
    form = zero_sum_form(game.features, game.known_reward, groups)
    if form is None or (game.dynamic and game.terminal.any() and form["totals"].any()):
        return None
    form["totals"] = np.broadcast_to(form["totals"], (states, form["totals"].shape[1]))
    return MarkovGame(**arguments_of(game, MarkovGame) | form)
