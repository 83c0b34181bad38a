"""Plays from any two-player PettingZoo parallel environment."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from ..checks import Seed, distributions, whole
from ..simulator import UNDISCOUNTED_STEPS
from ._recorder import Recorder
from ._recording import Recording
from .batch import draw, own_generator
from .models import Predictor


def collect(
    env: ParallelEnv[Any, Any, Any],
    policies: Sequence[Any] | Mapping[Any, Any],
    episodes: int,
    *,
    seed: Seed = None,
    max_steps: int = UNDISCOUNTED_STEPS,
    **options: Any,
) -> Recording:
    """Play `episodes` in `env` through a `Recorder`, whose arguments `options` are.

    Args:
        policies: A pair, or a dict by agent. Each is an agent, an SB3 model, None for uniform legal play,
            or a function from the agent's observation to an action or to a probability for each action.
            A recurrent model keeps a memory for each seat, from the start of an episode to its end.
        seed: Seeds the environment, and the draws from agents' and functions' probabilities.
        max_steps: Where episodes are cut off and marked `truncated`.

    Example:
        >>> from quantal.envs import parallel_env
        >>> same = lambda state, a, b: {"same": a == b}
        >>> game, data = collect(parallel_env("rps"), [None, None], 10, features=same, horizon=1)
        >>> game.shape, len(data)
        ((1, 3, 3), 10)
    """
    episodes, max_steps = whole("episodes", episodes), whole("max_steps", max_steps)
    recorder, rng = Recorder(env, **options), own_generator(seed)
    agents = recorder._agents
    if isinstance(policies, Mapping) and policies.keys() == set(agents):
        policies = [policies[agent] for agent in agents]
    if not isinstance(policies, Sequence) or len(policies) != 2:
        raise TypeError(f"policies must be a pair of agents or functions, or a dict with the keys {agents}")
    players = [_player(recorder, seat, policies[seat], rng) for seat in (0, 1)]
    for episode in range(episodes):
        fresh = episode == 0 and seed is not None
        seen, _ = recorder.reset(seed=int(rng.integers(2**31)) if fresh else None)
        for _ in range(max_steps):
            seen = recorder.step(
                {agent: play(seen[agent]) for agent, play in zip(agents, players, strict=True)}
            )[0]
            if recorder._over:
                break
    return recorder.recording()


def _player(recorder: Recorder, seat: int, policy: Any, rng: np.random.Generator) -> Callable[[Any], Any]:
    """`policy` as a function from an observation to an action."""
    own, name = recorder._actions[seat], f"{recorder._agents[seat]!r}'s policy"

    def sample(weights: Any) -> int:
        return own[draw(weights, rng)]

    def on_its_turn(choose: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda observation: own[0] if recorder._idle == seat else choose(observation)

    def call(observation: Any) -> Any:
        answer = policy(observation)
        if isinstance(answer, int | np.integer) or np.shape(answer) != (len(own),):
            return answer
        return sample(distributions(name, np.asarray(answer, dtype=float)))

    if policy is None:
        return on_its_turn(lambda observation: sample(recorder._masks[seat]))
    if hasattr(policy, "probabilities"):
        return on_its_turn(lambda observation: sample(np.asarray(policy.probabilities(observation))))
    if hasattr(policy, "predict"):
        # A model sees the other's turns too, as it does when trained here, since it may remember them.
        predict = Predictor(policy)
        return lambda observation: predict(observation, recorder._masks[seat], recorder._step == 0)
    if not callable(policy):
        raise TypeError(
            f"{name} is a {type(policy).__name__}; it must be an agent, a model, a function or None"
        )
    return on_its_turn(call)
