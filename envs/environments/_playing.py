"""Plays a user's policies in an environment that is being recorded."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._observed import TOLERANCE
from ..checks import Bools, Floats, Seed, distributions, numbers, whole
from ..progress import counted
from ._tracking import Tracker
from .batch import draw, own_generator
from .endings import TimeLimit
from .models import Predictor, Trained, gives_probabilities, predictions

Policies: TypeAlias = Sequence[Any] | Mapping[Any, Any]


def in_seats(policies: Policies, agents: list[Any]) -> Sequence[Any]:
    """A policy for each of `agents`, in their order."""
    if isinstance(policies, Mapping) and policies.keys() == set(agents):
        policies = [policies[agent] for agent in agents]
    if not isinstance(policies, Sequence) or len(policies) != len(agents):
        several = "a pair of" if len(agents) == 2 else f"a list of {len(agents)}"
        raise TypeError(f"policies must be {several} agents or functions, or a dict with the keys {agents}")
    return policies


def trained_time_limit(policies: Sequence[Any], given: TimeLimit) -> TimeLimit:
    """The `time_limit` that is `given`, or that trained agents bring. All must agree."""
    for policy in policies:
        if isinstance(policy, Trained) and policy.time_limit is not None:
            if given in ("rule", "cut_off") and given != policy.time_limit:
                raise ValueError(
                    f"an agent was trained with time_limit={policy.time_limit!r}, so its play cannot be "
                    f"recorded with {given!r}: a fit would give other weights. Leave time_limit out"
                )
            given = given or policy.time_limit
    return given


def play(tracker: Tracker, policies: Policies, episodes: int, seed: Seed, max_steps: int) -> None:
    """Play `episodes` of at most `max_steps` each; see `record`."""
    episodes, max_steps = whole("episodes", episodes), whole("max_steps", max_steps)
    agents, rng = tracker.seats.agents, own_generator(seed)
    policies = in_seats(policies, agents)
    players = {agent: _Player(tracker, agent, own, rng) for agent, own in zip(agents, policies, strict=True)}
    for episode in counted("Episodes", range(episodes)):
        fresh = episode == 0 and seed is not None
        tracker.reset(int(rng.integers(2**31)) if fresh else None, None)
        while tracker.running and tracker.number < max_steps:
            tracker.send({agent: players[agent].act() for agent in tracker.view.present})


class _Player:
    """One agent's policy, of whatever kind."""

    def __init__(self, tracker: Tracker, agent: Any, policy: Any, rng: np.random.Generator) -> None:
        self.tracker, self.agent, self.rng = tracker, agent, rng
        self.actions, self.name = tracker.seats.actions[agent], f"{agent!r}'s policy"
        self.function = getattr(policy, "probabilities", policy)
        self.model: Predictor | None = None
        if isinstance(policy, Trained):
            self.function = lambda seen: policy.probabilities(
                seen, step=tracker.number, action_mask=self.legal
            )
        elif self.function is policy and hasattr(policy, "predict"):
            if gives_probabilities(policy):
                self.function = lambda observation: predictions(policy, observation, self.legal)
            else:
                self.model = Predictor(policy)
        elif not (policy is None or callable(self.function)):
            raise TypeError(
                f"{self.name} is a {type(policy).__name__}; it must be an agent, a model, a function or None"
            )
        self.anything = np.ones(len(self.actions), dtype=bool)
        self.episode = -1

    @property
    def legal(self) -> Bools:
        mask = self.tracker.view.movers.get(self.agent)
        return self.anything if mask is None else mask

    def act(self) -> Any:
        tracker, agent, legal = self.tracker, self.agent, self.legal
        moves = agent in tracker.view.movers
        # In a parallel environment a model sees the others' turns too, as in training: it may remember them.
        watches = self.model and agent in tracker.shown and tracker.seats.turns is not tracker.env
        if not (moves or watches):
            return self.actions[0]
        if self.model:
            first, self.episode = self.episode != tracker.episode, tracker.episode
            return self.model(tracker.shown[agent], legal if moves else np.cumsum(legal) == 1, first)
        if self.function is None:
            return self.sample(legal / np.count_nonzero(legal))
        answer = self.function(tracker.shown[agent])
        if isinstance(answer, int | np.integer) or np.shape(answer) not in (legal.shape, (1, *legal.shape)):
            return answer
        return self.sample(tracker.seats.masked(agent, self.checked(answer), tracker.view))

    def checked(self, answer: Any) -> Floats:
        chances = np.asarray(answer.tolist() if hasattr(answer, "detach") else answer, dtype=float).ravel()
        total = chances.sum()
        if abs(total - 1) <= TOLERANCE and chances.min() >= 0:
            return np.asarray(chances / total)
        return distributions(self.name, numbers(self.name, chances))

    def sample(self, chances: Floats) -> int:
        if self.tracker.log.reads_steps:
            with np.errstate(divide="ignore"):
                self.tracker.drew_from(self.agent, np.log(chances))
        return self.actions[draw(chances, self.rng)]
