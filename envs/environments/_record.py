"""Plays without a table of states, from any PettingZoo environment with discrete actions."""

from collections.abc import Callable, Mapping
from typing import Any, overload

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from ..checks import Seed, whole
from ..progress import announced
from ..rollouts import Rollouts
from ..simulator import UNDISCOUNTED_STEPS
from ._array_log import ArrayLog, Source
from ._playing import Policies, in_seats, play, trained_time_limit
from ._steps import Seats, Step
from ._tag_plays import tag_plays, takes_batches
from ._tracking import Tracker, track
from .endings import TimeLimit
from .models import TrainedAgents
from .tag import batched_rules


@announced("Recording")
def record(
    env: ParallelEnv[Any, Any, Any] | AECEnv[Any, Any, Any],
    policies: Policies,
    episodes: int,
    *,
    features: Callable[[Step], Any] | None = None,
    time_limit: TimeLimit = None,
    observation: Source = "own",
    masks: bool = True,
    seed: Seed = None,
    max_steps: int = UNDISCOUNTED_STEPS,
) -> Rollouts:
    """Play `episodes` in a parallel or AEC environment, and record observations, actions and features.

    Players are numbered as in `possible_agents`, and actions from 0. An agent without a move has the
    action -1. Where agents take turns a row is one move, and the observation also shows whose turn it is.

    Args:
        policies: One for each agent, as a list or a dict. Each is an agent, an SB3 model, None for uniform
            legal play, or a function from the agent's observation to an action or to a probability for
            each action. Probabilities are masked, drawn from, and kept as `log_policies`.
        features: A function of a `Step`. It gives the features of player 0's reward in a zero-sum game, as
            numbers or a dict by name; or else a dict of those by agent. Only `tag` has its own.
        time_limit: How to treat the environment's truncations. "rule": the limit is part of the game, so it
            is a termination, and the step number is appended to the observation. "cut_off": the game would
            have continued. Agents from `agents.train` supply the setting that they were trained with.
        observation: "own" keeps each agent's observation, and "state" keeps `env.state()` for all.
        masks: Read legal actions from the "action_mask" of each agent's observation or info.
        seed: Seeds the environment, and the draws from probabilities.
        max_steps: The step at which episodes are truncated.

    Example:
        >>> from quantal.envs import parallel_env
        >>> won = lambda step: {"won": step.rewards["player_0"]}
        >>> data = record(parallel_env("rps"), [None, None], 10, features=won)
        >>> data.features.shape, data.log_policies[0].shape
        ((10, 1), (10, 3))
    """
    seats = Seats(env, masks)
    episodes, max_steps = whole("episodes", episodes), whole("max_steps", max_steps)
    players = in_seats(policies, seats.agents)
    log = ArrayLog(env, seats, features, trained_time_limit(players, time_limit), observation)
    rules, training = batched_rules(env), policies.settings if isinstance(policies, TrainedAgents) else None
    if rules and features is None and max_steps >= rules.horizon and all(map(takes_batches, players)):
        data = tag_plays(rules, players, episodes, seed, shared=observation == "state")
    else:
        play(track(env, seats, log), players, episodes, seed, max_steps)
        data = log.rollouts(own_rewards=not (training and training["features"]))
    return data.replace(notes=(*data.notes, _training_note(training))) if training else data


def _training_note(settings: Mapping[str, Any]) -> str:
    """A fit cannot tell these from the plays, and gives other weights if they are wrong."""
    names = [name for name in ("eta", "discount", "concept", "seat") if settings[name] is not None]
    return (
        f"The agents were trained by {settings['method']} with "
        f"{', '.join(f'{name}={settings[name]!r}' for name in names)}. Fit their play with the same settings."
    )


class _Recording:
    """What the wrappers of parallel and AEC environments share."""

    _tracker: Tracker
    _log: ArrayLog

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._tracker.reset(seed, options)

    def set_log_policies(self, log_policies: Mapping[Any, Any]) -> None:
        """Give, before a step, the log-probability of every action for each agent that draws one."""
        if not isinstance(log_policies, Mapping):
            raise TypeError(f"log_policies is a {type(log_policies).__name__}; it must be a dict by agent")
        for agent, logs in log_policies.items():
            self._tracker.set_log_policy(agent, logs)

    def rollouts(self) -> Rollouts:
        """The plays so far. An episode that is running, or was reset early, is marked truncated."""
        return self._log.rollouts()


class RecordingParallelEnv(_Recording, BaseParallelWrapper[Any, Any, Any]):
    """A parallel environment that records; see `recording_env`."""

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._tracker.step(actions)


class RecordingAECEnv(_Recording, BaseWrapper[Any, Any, Any]):
    """An AEC environment that records; see `recording_env`."""

    def step(self, action: Any) -> None:
        self._tracker.step(action)


@overload
def recording_env(env: ParallelEnv[Any, Any, Any], **options: Any) -> RecordingParallelEnv: ...
@overload
def recording_env(env: AECEnv[Any, Any, Any], **options: Any) -> RecordingAECEnv: ...
def recording_env(  # type: ignore[misc]
    env: Any,
    *,
    features: Callable[[Step], Any] | None = None,
    time_limit: TimeLimit = None,
    observation: Source = "own",
    masks: bool = True,
) -> RecordingParallelEnv | RecordingAECEnv:
    """`env` in a wrapper that records your own loop. The options are those of `record`.

    The wrapper has two more methods. `set_log_policies({agent: log_probabilities})` says, before a step,
    what the actions are drawn from. `rollouts()` gives the plays so far.

    Example:
        >>> from quantal.envs import parallel_env
        >>> env = recording_env(parallel_env("rps"), features=lambda step: step.rewards["player_0"])
        >>> _ = env.reset(seed=0)
        >>> _ = env.step({"player_0": 1, "player_1": 0})
        >>> env.rollouts().features
        array([[1.]])
    """
    seats = Seats(env, masks)
    wrapper = RecordingAECEnv(env) if isinstance(env, AECEnv) else RecordingParallelEnv(env)
    wrapper._log = ArrayLog(env, seats, features, time_limit, observation)
    wrapper._tracker = track(env, seats, wrapper._log)
    return wrapper
