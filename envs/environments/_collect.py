"""A game and its plays, from any PettingZoo environment with few states."""

import inspect
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from ..checks import Seed
from ..progress import announced
from ..simulator import UNDISCOUNTED_STEPS
from ._playing import Policies, play
from ._recorder import Recorder, TableLog
from ._recording import Recording
from ._tracking import track


@announced("Recording")
def collect(
    env: ParallelEnv[Any, Any, Any] | AECEnv[Any, Any, Any],
    policies: Policies,
    episodes: int,
    *,
    seed: Seed = None,
    max_steps: int = UNDISCOUNTED_STEPS,
    **options: Any,
) -> Recording:
    """Play `episodes` in a parallel or AEC environment, and tabulate it. `options` are those of `Recorder`.

    Args:
        policies: A list, or a dict by agent. Each is an agent, an SB3 model, None for uniform legal play,
            or a function from the agent's observation to an action or to a probability for each action.
            A recurrent model keeps a memory for each seat, from the start of an episode to its end.
        seed: Seeds the environment, and the draws from probabilities.
        max_steps: The step at which episodes are truncated.

    Example:
        >>> from quantal.envs import parallel_env
        >>> same = lambda state, a, b: {"same": a == b}
        >>> game, data = collect(parallel_env("rps"), [None, None], 10, features=same, horizon=1)
        >>> game.shape, len(data)
        ((1, 3, 3), 10)
    """
    inspect.signature(Recorder).bind(env, **options)  # So that an error names no private class.
    log = TableLog(env, **options)
    play(track(env, log.seats, log), policies, episodes, seed, max_steps)
    return log.recording()
