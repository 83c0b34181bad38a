"""Records a PettingZoo environment as a table of states."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from .._columns import UNSEEN
from ..checks import Bools, check_joint_actions
from ._cells import CellFunction, Position
from ._recording import END, GameDefinition, Recording, Row, build
from ._steps import Seats, View, strip_mask
from ._tracking import Move, track


class Recorder(BaseParallelWrapper[Any, Any, Any]):
    """Wraps a parallel environment whose agents have `Discrete` actions, and records what they play.

    The first of `possible_agents` is player 0. Use the wrapper in place of the environment, then
    pass `recording()` to `inverse.fit`. Give `horizon`, `discount`, both, or `independent_rounds`.

    An agent is idle on another's turn under PettingZoo's `turn_based_aec_to_parallel`, or where its mask
    alone allows nothing. It then has no choice: only its first action is legal, and `features` gets None
    for it. Whose turn it is becomes part of the state.

    Args:
        features: `features(state, action_0, action_1)` gives the features of player 0's reward, as
            numbers or as a dict by name. Actions are the environment's own. Only legal pairs are asked.
            Or `features(step)` gives them for each `Step`. Every legal pair must then be played, and must
            give the same features each time. A general-sum game, as with more than two agents, takes an
            action for each, and gives a dict by agent with each one's own features.
        state: `state(observation)` turns player 0's observation into the state, which all players
            must know: a number, text, a tuple or an array. By default it is the observation itself.
            `features` gets an array or a list as a tuple, and a dict as a tuple of its items.
        horizon: The most steps that an episode lasts. Reaching it ends the episode, even where the
            environment calls that a truncation.
        independent_rounds: Every step is a one-step game of its own.
        known_reward: Like `features`, the part of the reward that needs no weight.
        masks: Read legal actions from the "action_mask" of each agent's observation or info.
    """

    def __init__(
        self,
        env: ParallelEnv[Any, Any, Any],
        *,
        features: Callable[..., Any],
        state: Callable[[Any], Any] | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        independent_rounds: bool = False,
        known_reward: Callable[..., float] | None = None,
        feature_names: Iterable[Any] | None = None,
        masks: bool = True,
    ) -> None:
        if isinstance(env, AECEnv):
            raise TypeError(
                "a Recorder wraps a ParallelEnv. Convert an AEC environment with pettingzoo.utils."
                "aec_to_parallel if its moves are simultaneous, and else with turn_based_aec_to_parallel"
            )
        super().__init__(env)
        self._log = TableLog(
            env,
            features=features,
            state=state,
            horizon=horizon,
            discount=discount,
            independent_rounds=independent_rounds,
            known_reward=known_reward,
            feature_names=feature_names,
            masks=masks,
        )
        self._tracker = track(env, self._log.seats, self._log)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._tracker.reset(seed, options)

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._tracker.step(actions)

    def recording(self) -> Recording:
        """The game and the plays so far. An episode that is running, or was reset early, is truncated.

        The game has the states seen, and one terminal state, "end", if any episode ended before a horizon.
        """
        return self._log.recording()


class TableLog:
    """Numbers the states, and keeps each step as a row of indices. The options are those of `Recorder`."""

    def __init__(
        self,
        env: Any,
        *,
        features: Callable[..., Any],
        state: Callable[[Any], Any] | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        independent_rounds: bool = False,
        known_reward: Callable[..., float] | None = None,
        feature_names: Iterable[Any] | None = None,
        masks: bool = True,
    ) -> None:
        self.seats = seats = Seats(env, masks)
        if seats.game is not None and not seats.game.simulator.public:
            raise ValueError(
                "the players of a tree observe no common state, so it cannot be recorded as a Markov game; "
                "use agents.rollout"
            )
        if len(seats.agents) < 2:
            raise ValueError("the environment has 1 agent; it must have two or more, or use envs.record")
        check_joint_actions([len(own) for own in seats.actions.values()])
        known = None if known_reward is None else CellFunction("known_reward", known_reward, seats.agents)
        self._definition = GameDefinition(
            CellFunction("features", features, seats.agents),
            known,
            feature_names,
            horizon,
            discount,
            bool(independent_rounds),
        )
        if not independent_rounds:
            seats.require_whole_moves()
        self._of_steps = [each for each in (self._definition.features, known) if each and each.reads_steps]
        self.reads_steps = bool(self._of_steps)
        self._state_of, self._name = state, str(getattr(env, "metadata", {}).get("name", "recorded"))
        self._rows: list[Row] = []
        self._numbers: dict[Position, int] = {}
        # Each state's legal actions; those of a state in which nobody has yet acted are provisional.
        self._legal: list[Sequence[Bools]] = []
        self._acted: set[int] = set()
        self._anything = {agent: np.ones(len(own), dtype=bool) for agent, own in seats.actions.items()}

    def begin(self, view: View) -> None:
        self._arrive(view)

    def add(self, move: Move) -> bool:
        step, state, definition, agents = move.step, self._here, self._definition, self.seats.agents
        if step.number == definition.horizon:
            raise ValueError(
                f"an episode goes on past horizon={definition.horizon}; give its true length, or a discount"
            )
        self._check_masks(state)
        realised = [function.read(step) for function in self._of_steps]
        played = tuple([move.played.get(agent, 0) for agent in agents])
        paid = tuple([step.rewards[agent] for agent in agents])
        # The game is over once any agent is done, though others may play on.
        ended = step.terminated or any(map(step.terminations.get, agents))
        cut = any(map(step.truncations.get, agents))
        if definition.independent_rounds:
            row = Row(len(self._rows), 0, state, played, UNSEEN, True, paid)
            if not (ended or cut):
                self._arrive(move.after)
        else:
            # The horizon hides where the last step would have led, so it says nothing about transitions.
            last = step.number + 1 == definition.horizon
            # So does a cut-off between turns or of one agent, after which it is unclear who is to move.
            hidden = last or (cut and not ended and (len(move.played) < len(agents) or not step.truncated))
            following = UNSEEN if hidden else END if ended else self._arrive(move.after)
            row = Row(step.episode, step.number, state, played, following, bool(last or ended), paid)
        self._rows.append(row)
        for function, values in zip(self._of_steps, realised, strict=True):
            function.realised.append(values)
        return not (ended or cut)

    def recording(self) -> Recording:
        actions = list(self.seats.actions.values())
        seen, names = list(self._numbers), self.seats.names
        return build(self._definition, self._rows, seen, self._legal, actions, names, self._name)

    def _arrive(self, view: View) -> int:
        agents, seen = self.seats.agents, view.observations
        first = agents[0]
        if missing := [agent for agent in agents[: 1 if self._state_of else None] if agent not in seen]:
            raise ValueError(f"{missing[0]!r} has no observation to give the state; envs.record needs none")
        if self._state_of is not None:
            state = _hashable(self._state_of(seen[first]))
        else:
            state = _hashable(strip_mask(seen[first]))
            for other in agents[1:]:
                if _hashable(strip_mask(seen[other])) != state:
                    raise ValueError(
                        f"{first!r} and {other!r} observe different things; pass state=, a function from "
                        f"{first!r}'s observation to what both know"
                    )
        position = (
            state,
            tuple([seat for seat, agent in enumerate(agents) if agent not in view.movers]) or None,
        )
        parts = state if isinstance(state, tuple) else [state]
        if position not in self._numbers and any(part != part for part in parts):
            raise ValueError(f"the state {state!r} holds NaN, which equals no other state; replace it")
        self._masks = [self._choices(agent, view) for agent in agents]
        self._here = self._numbers.setdefault(position, len(self._numbers))
        if self._here == len(self._legal):
            self._legal.append(self._masks)
        return self._here

    def _choices(self, agent: Any, view: View) -> Bools:
        if agent not in view.movers:
            return np.asarray(np.arange(len(self._anything[agent])) == 0)
        mask = view.movers[agent]
        return self._anything[agent] if mask is None else mask

    def _check_masks(self, state: int) -> None:
        if state not in self._acted:
            self._acted.add(state)
            self._legal[state] = self._masks
        for agent, now, before in zip(self.seats.agents, self._masks, self._legal[state], strict=True):
            if now.tobytes() != before.tobytes():
                raise ValueError(
                    f"{agent!r}'s legal actions differ between visits to state "
                    f"{list(self._numbers)[state][0]!r}; make state= include whatever decides them"
                )


def _hashable(value: Any) -> Hashable:
    """`value` in plain Python, with arrays and lists as tuples, and a dict as a tuple of its items."""
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim == 1 and value.dtype != object:
            return tuple(value.tolist())
        value = value.tolist()
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if type(value) in (list, tuple):
        return tuple(map(_hashable, value))
    return value  # type: ignore[no-any-return]
