"""A wrapper that records any two-player PettingZoo parallel environment."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper
from pettingzoo.utils.wrappers import BaseParallelWrapper

from .._columns import UNSEEN
from ..checks import Bools, Pair
from ._recording import END, GameDefinition, Position, Recording, Step, build
from .parallel import GameEnv


class Recorder(BaseParallelWrapper[Any, Any, Any]):
    """Wraps a parallel environment with two agents and `Discrete` actions, and records what they play.

    The first of `possible_agents` is player 0. Use the wrapper in place of the environment, then
    pass `recording()` to `inverse.fit`. Give `horizon`, `discount`, both, or `independent_rounds`.

    An agent is idle on the other's turn under PettingZoo's `turn_based_aec_to_parallel`, or where its mask
    alone allows nothing. It then has no choice: only its first action is legal, and `features` gets None
    for it. Whose turn it is becomes part of the state.

    Args:
        features: `features(state, action_0, action_1)` gives the features of player 0's reward, as
            numbers or as a dict by name. Actions are the environment's own. Only legal pairs are asked.
        state: `state(observation)` turns player 0's observation into the state, which both players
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
        features: Callable[[Any, Any, Any], Any],
        state: Callable[[Any], Any] | None = None,
        horizon: int | None = None,
        discount: float | None = None,
        independent_rounds: bool = False,
        known_reward: Callable[[Any, Any, Any], float] | None = None,
        feature_names: Iterable[Any] | None = None,
        masks: bool = True,
    ) -> None:
        self._agents, self._actions = _seats(env)
        super().__init__(env)
        self._definition = GameDefinition(
            features, known_reward, feature_names, horizon, discount, bool(independent_rounds)
        )
        self._state_of, self._read_masks = state, masks
        self._turns = _turn_taker(env)
        if (
            self._turns is not None
            and self._turns.metadata.get("is_parallelizable")
            and not independent_rounds
        ):
            raise ValueError(
                "the environment says that its moves are simultaneous (metadata['is_parallelizable']), so "
                "taking turns hides the first from the state; use pettingzoo.utils.aec_to_parallel"
            )
        self._ours = isinstance(env.unwrapped, GameEnv) and self._turns is None
        self._idle: int | None = None
        self._steps: list[Step] = []
        self._numbers: dict[Position, int] = {}
        # Each state's legal actions; those of a state in which nobody has yet acted are provisional.
        self._legal: list[Pair[Bools]] = []
        self._acted: set[int] = set()
        self._anything = np.ones(len(self._actions[0]), bool), np.ones(len(self._actions[1]), bool)
        self._episode, self._step, self._here, self._masks = -1, 0, UNSEEN, self._anything
        self._over = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._episode, self._step, self._over = self._episode + 1, 0, False
        self._arrive(observations, infos)
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        if self._episode < 0:
            raise RuntimeError("no episode is being recorded; call reset() on the Recorder before step()")
        state, (first, second), definition = self._here, self._agents, self._definition
        if self._over:  # one agent may play on alone
            return self.env.step(actions)
        if self._step == definition.horizon:
            raise ValueError(
                f"an episode goes on past horizon={definition.horizon}; give its true length, or a discount"
            )
        self._check_masks(state)
        played = [self._index(seat, actions) for seat in (0, 1)]
        observations, rewards, terminated, truncated, infos = result = self.env.step(actions)
        if self._ours:
            played = [infos[agent]["action"] for agent in self._agents]
        step, self._step = self._step, self._step + 1
        ended, cut = terminated[first] or terminated[second], truncated[first] or truncated[second]
        self._over = bool(ended or cut)
        paid = float(rewards[first]), float(rewards[second])
        if definition.independent_rounds:
            row = Step(len(self._steps), 0, state, played[0], played[1], UNSEEN, True, *paid)
            if not self._over:
                self._arrive(observations, infos)
        else:
            # The horizon hides where the last step would have led, so it says nothing about transitions.
            last = self._step == definition.horizon
            # So does a cut-off between turns, after which nobody is to move.
            hidden = last or (cut and not ended and self._idle is not None)
            following = UNSEEN if hidden else END if ended else self._arrive(observations, infos)
            row = Step(
                self._episode, step, state, played[0], played[1], following, bool(last or ended), *paid
            )
        self._steps.append(row)
        return result

    def recording(self) -> Recording:
        """The game and the plays so far. An episode that is running, or was reset early, is cut off.

        The game has the states seen, and one terminal state, "end", if any episode ended before a horizon.
        """
        name = str(getattr(self.env, "metadata", {}).get("name", "recorded"))
        return build(self._definition, self._steps, list(self._numbers), self._legal, self._actions, name)

    def _arrive(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> int:
        first, second = self._agents
        if self._state_of is not None:
            state = _hashable(self._state_of(observations[first]))
        elif (state := _hashable(_shown(observations[first]))) != _hashable(_shown(observations[second])):
            raise ValueError(
                f"{first!r} and {second!r} observe different things; pass state=, a function from "
                f"{first!r}'s observation to what both know"
            )
        masks = self._mask(0, observations, infos), self._mask(1, observations, infos)
        if self._turns is not None:
            self._idle = 1 - list(self._turns.possible_agents).index(self._turns.agent_selection)
        else:
            self._idle = None if (masks[0] is None) == (masks[1] is None) else int(masks[1] is None)
        self._masks = self._choices(0, masks[0]), self._choices(1, masks[1])
        self._here = self._numbers.setdefault((state, self._idle), len(self._numbers))
        if self._here == len(self._legal):
            if any(part != part for part in (state if isinstance(state, tuple) else [state])):
                del self._numbers[state, self._idle]
                raise ValueError(f"the state {state!r} holds NaN, which equals no other state; replace it")
            self._legal.append(self._masks)
        return self._here

    def _mask(self, seat: int, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Bools | None:
        """What the agent's mask allows; None if that is nothing."""
        agent, anything = self._agents[seat], self._anything[seat]
        for holder in (observations.get(agent), infos.get(agent)) if self._read_masks else ():
            if isinstance(holder, Mapping) and holder.get("action_mask") is not None:
                mask = np.array(holder["action_mask"], dtype=bool)
                if mask.shape != anything.shape:
                    raise ValueError(
                        f"{agent!r} has a mask of shape {mask.shape} for {len(anything)} actions"
                    )
                return mask if np.count_nonzero(mask) else None
        return anything

    def _choices(self, seat: int, mask: Bools | None) -> Bools:
        if seat == self._idle:
            return np.asarray(np.arange(len(self._actions[seat])) == 0)
        return self._anything[seat] if mask is None else mask

    def _check_masks(self, state: int) -> None:
        if state not in self._acted:
            self._acted.add(state)
            self._legal[state] = self._masks
        for agent, now, before in zip(self._agents, self._masks, self._legal[state], strict=True):
            if now.tobytes() != before.tobytes():
                raise ValueError(
                    f"{agent!r}'s legal actions differ between visits to state "
                    f"{list(self._numbers)[state][0]!r}; make state= include whatever decides them"
                )

    def _index(self, seat: int, actions: Mapping[Any, Any]) -> int:
        if seat == self._idle:
            return 0
        agent, own = self._agents[seat], self._actions[seat]
        action = _hashable(actions.get(agent))
        if action not in own:
            raise ValueError(f"{agent!r}'s action is {action!r}; it must be from {own[0]} to {own[-1]}")
        index = own.index(action)  # type: ignore[arg-type]
        if not (self._ours or self._masks[seat][index]):
            raise ValueError(
                f"{agent!r} chose {action}, which its action mask forbids; choose legal actions, or pass "
                "masks=False if the environment plays any action"
            )
        return index


def _seats(env: Any) -> tuple[Pair[Any], Pair[range]]:
    """The two agents, and the actions of each."""
    if not isinstance(env, ParallelEnv):
        raise TypeError(
            f"env is a {type(env).__name__}; it must be a PettingZoo ParallelEnv. "
            "pettingzoo.utils.aec_to_parallel converts an AEC environment whose moves are simultaneous"
        )
    if isinstance(env.unwrapped, GameEnv) and not env.unwrapped.game.simulator.public:
        raise ValueError("the seats of a tree share no state, so it cannot be recorded; use agents.rollout")
    agents = list(env.possible_agents)
    if len(agents) != 2:
        raise ValueError(f"the environment has {len(agents)} agents; it must have two")
    actions = []
    for agent in agents:
        if not isinstance(space := env.action_space(agent), Discrete):
            raise TypeError(f"{agent!r}'s action space is {space}; it must be Discrete")
        actions.append(range(int(space.start), int(space.start + space.n)))
    return (agents[0], agents[1]), (actions[0], actions[1])


def _turn_taker(env: Any) -> Any:
    """The AEC environment of which only the selected agent moves in a step of `env`; None if both do."""
    while env is not None and not isinstance(env, turn_based_aec_to_parallel_wrapper):
        env = (
            vars(env).get("env", vars(env).get("aec_env")) if isinstance(env, ParallelEnv | AECEnv) else None
        )
    return None if env is None else env.aec_env


def _shown(observation: Any) -> Any:
    """An observation without its mask."""
    if isinstance(observation, Mapping):
        return {key: value for key, value in observation.items() if key != "action_mask"}
    return observation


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
