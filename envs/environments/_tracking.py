"""Steps a PettingZoo environment, parallel or AEC, and hands each whole step to a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from pettingzoo import AECEnv

from .._observed import TOLERANCE
from ..checks import Floats
from ._steps import Seats, Step, View, snapshot


class Move(NamedTuple):
    """A step with the views around it, and each mover's action index and any log-probabilities."""

    step: Step
    before: View
    after: View
    played: dict[Any, int]
    log_policies: dict[Any, Floats]


class Log(Protocol):
    """Keeps what it needs of the steps. If it `reads_steps`, views are copies and have `env.state()`."""

    reads_steps: bool

    def begin(self, view: View) -> None:
        """Start an episode. If the last one has not ended, it was cut off."""

    def add(self, move: Move) -> bool:
        """Record a step, or raise and record nothing. Returns whether the episode's next step is wanted."""


class Tracker(ABC):
    """What parallel and AEC environments share.

    Attributes:
        view: The environment as it was after the last whole step.
        shown: The observations in `view`, as the environment's own objects.
        running: Whether steps are being recorded: from a reset, to the episode's end or to an error.
    """

    view: View
    shown: Mapping[Any, Any]

    def __init__(self, env: Any, seats: Seats, log: Log) -> None:
        self.env, self.seats, self.log = env, seats, log
        self.episode, self.number, self.running = -1, 0, False
        self._has_state: bool | None = None if log.reads_steps else False
        self._played: dict[Any, int] = {}
        self._log_policies: dict[Any, Floats] = {}

    @abstractmethod
    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        """As the environment's `reset`."""

    @abstractmethod
    def step(self, actions: Any) -> Any:
        """As the environment's `step`."""

    @abstractmethod
    def send(self, actions: dict[Any, Any]) -> None:
        """Play a whole step, given an action for every agent that is present."""

    def set_log_policy(self, agent: Any, logs: Any) -> None:
        """Keep the log-probabilities from which `agent` draws its next action, if it has a move."""
        self._require_reset()
        if agent not in self.seats.actions:
            raise ValueError(f"there is no agent {agent!r}; the environment has {self.seats.agents}")
        if not self.running or agent not in self.view.movers:
            return
        logs = np.array(logs.tolist() if hasattr(logs, "detach") else logs, dtype=float)
        count, mask = len(self.seats.actions[agent]), self.view.movers[agent]
        if logs.shape not in ((count,), (1, count)):
            raise ValueError(
                f"{agent!r}'s log-probabilities have shape {logs.shape}; they must have shape ({count},), "
                "with an entry for every action and not only the chosen one"
            )
        chances = np.exp(np.minimum(logs := logs.ravel(), 1))
        if not abs(chances.sum() - 1) <= TOLERANCE:
            raise ValueError(
                f"{agent!r}'s log-probabilities are not those of a distribution; give what log_softmax "
                "does, and not logits or the probabilities themselves"
            )
        if mask is not None and chances.dot(~mask) > TOLERANCE:
            raise ValueError(
                f"{agent!r}'s log-probabilities include an action that its mask forbids; mask them first"
            )
        self.drew_from(agent, logs if mask is None else np.where(mask, logs, -np.inf))

    def drew_from(self, agent: Any, logs: Floats) -> None:
        """As `set_log_policy`, for log-probabilities that are known to be sound."""
        self._log_policies[agent] = logs

    def _require_reset(self) -> None:
        if self.episode < 0:
            raise RuntimeError("no episode is being recorded; call reset() on the wrapper before step()")

    def _begin(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self.episode, self.number, self.running = self.episode + 1, 0, False
        self._played, self._log_policies = {}, {}
        self._look(self._in_play(observations, {}, {}), observations, infos)
        self.log.begin(self.view)
        self.running = True

    def _choose(self, agent: Any, action: Any) -> None:
        index, logs = self.seats.played(agent, action, self.view), self._log_policies.get(agent)
        if logs is not None and not np.exp(logs[index]):
            raise ValueError(f"{agent!r} chose {action}, to which its log-probabilities give probability 0")
        self._played[agent] = index

    def _finish(self, observations: Any, rewards: Any, ended: Any, cut: Any, infos: Any) -> None:
        """Record the step that gave these results. After an error, the episode counts as cut off."""
        self.running, before, seats = False, self.view, self.seats
        present = self._in_play(observations, ended, cut)
        stopped = [agent for agent in seats.agents if cut.get(agent) and not ended.get(agent)]
        self._look(present or stopped, observations, infos)
        truncated = bool(stopped) and not present
        step = Step(
            episode=self.episode,
            number=self.number,
            observations=before.observations,
            next_observations=self.view.observations,
            state=before.state,
            next_state=self.view.state,
            actions={agent: seats.actions[agent][index] for agent, index in self._played.items()},
            rewards={agent: float(rewards.get(agent, 0.0)) for agent in seats.agents},
            infos=infos,
            terminations=dict(ended),
            truncations=dict(cut),
            terminated=not present and not truncated,
            truncated=truncated,
        )
        move = Move(step, before, self.view, self._played, self._log_policies)
        self._played, self._log_policies, self.number = {}, {}, self.number + 1
        self.running = self.log.add(move) and bool(present)

    def _in_play(self, observations: Any, ended: Any, cut: Any) -> list[Any]:
        listed = getattr(self.env, "agents", observations)
        present = [agent for agent in listed if not (ended.get(agent) or cut.get(agent))]
        if strangers := [agent for agent in present if agent not in self.seats.actions]:
            raise ValueError(f"{strangers[0]!r} plays, but is not among the environment's possible_agents")
        return present

    def _look(self, present: list[Any], observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        kept = snapshot(observations) if self.log.reads_steps else observations
        movers = self.seats.movers(present, observations, infos)
        self.shown, self.view = observations, View(kept, infos, self._state(), present, movers)

    def _state(self) -> Any:
        if self._has_state is None:
            try:
                self._has_state = self.env.state() is not None
            except Exception:  # Environments without a state fail in many ways.
                self._has_state = False
        return snapshot(self.env.state()) if self._has_state else None


class ParallelTracker(Tracker):
    """Follows a `ParallelEnv`."""

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._begin(*result)
        return result

    def step(self, actions: Any) -> Any:
        self._require_reset()
        if not self.running:
            return self.env.step(actions)
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions is a {type(actions).__name__}; it must be a dict by agent")
        for agent in self.view.movers:
            self._choose(agent, actions.get(agent))
        result = self.env.step(actions)
        self._finish(*result)
        return result

    def send(self, actions: dict[Any, Any]) -> None:
        self.step(actions)


class AECTracker(Tracker):
    """Follows an `AECEnv`. If its moves are simultaneous, a whole cycle of them is one step."""

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self.env.reset(seed=seed, options=options)
        self._stepped: set[Any] = set()
        self._rewards: dict[Any, float] = {}
        self._begin(self._observe(), dict(self.env.infos))

    def step(self, actions: Any) -> None:
        self._require_reset()
        env, agent = self.env, self.env.agent_selection
        if not self.running or self._done(agent):
            env.step(actions)
            if self.running and not self._stepped:  # Only now is the next mover selected.
                self._look(self.view.present, self._observe(), dict(env.infos))
            return
        if self.seats.turns is None:
            self._check_cycle(agent)
        elif agent not in self.view.movers:
            raise ValueError(f"it is {agent!r}'s turn, but it had no observation after the last step")
        if agent in self.view.movers:
            self._choose(agent, actions)
        env.step(actions)
        self._stepped.add(agent)
        for each, reward in env.rewards.items():
            self._rewards[each] = self._rewards.get(each, 0.0) + reward
        if self.seats.turns is not None or all(
            e in self._stepped or self._done(e) for e in self.view.present
        ):
            rewards, self._rewards, self._stepped = self._rewards, {}, set()
            self._finish(self._observe(), rewards, env.terminations, env.truncations, dict(env.infos))

    def send(self, actions: dict[Any, Any]) -> None:
        number = self.number
        while self.running and (self.number == number or self._done(self.env.agent_selection)):
            agent = self.env.agent_selection
            self.step(None if self._done(agent) else actions[agent])

    def _check_cycle(self, agent: Any) -> None:
        late = agent not in self.view.movers and self.seats.game is None
        if late:
            mask = self.seats.mask(agent, self.env.observe(agent), self.env.infos.get(agent))
            late = mask is None or bool(mask.any())
        if agent in self._stepped or late:
            raise ValueError(
                f"the environment says that its moves are simultaneous, yet {agent!r} gets a move within a "
                "cycle; set metadata['is_parallelizable'] to False if the agents take turns"
            )

    def _done(self, agent: Any) -> bool:
        return bool(self.env.terminations.get(agent, True) or self.env.truncations[agent])

    def _observe(self) -> dict[Any, Any]:
        seen = {agent: self.env.observe(agent) for agent in self.env.agents}
        return {agent: each for agent, each in seen.items() if each is not None}


def track(env: Any, seats: Seats, log: Log) -> Tracker:
    """The tracker for this kind of environment."""
    return (AECTracker if isinstance(env, AECEnv) else ParallelTracker)(env, seats, log)
