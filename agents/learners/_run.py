"""The loop of every training: play, learn, and report at each checkpoint."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.checks import needs_extra
from ...envs.progress import task
from ..concepts.named import as_concept, is_named


@dataclass(frozen=True)
class Request:
    """The arguments of `train` that mean the same for games and for environments."""

    eta: Any
    steps: int
    rng: np.random.Generator
    method: str
    concept: Any
    seat: Any
    opponent: Any
    opponent_entropy: bool
    resume: Any
    options: dict[str, Any]

    def concept_name(self) -> str | None:
        """The name of the concept that was asked for, if one was."""
        if self.concept is None:
            return None
        if not is_named(found := as_concept(self.concept)):
            raise ValueError(
                f"the concept {found.name!r} cannot be learned; "
                "use 'regularised', 'discrete_choice' or 'agent'"
            )
        return found.name


class Run(ABC):
    """A training in progress.

    Attributes:
        settings: The arguments and the learner's options, among them `n_envs` and `n_steps`.
        done: The steps played so far, with those of a training that it resumed.
    """

    settings: dict[str, Any]
    done: int

    @abstractmethod
    def learn(self, length: int, remaining: float) -> None:
        """Play `length` steps in each environment and learn, with the share `remaining` still to come."""

    @abstractmethod
    def checkpoint(self) -> dict[str, float]:
        """Add a point to the curve, and give figures for a log. The first is shown beside the progress."""

    @abstractmethod
    def result(self) -> Any:
        """What has been learned by the last checkpoint, which later learning does not change."""


def finish(
    run: Run, steps: int, checkpoints: int, callback: Callable[[Any], Any] | None, logger: Any, progress: bool
) -> Any:
    """Train for `steps`, or until `callback` returns False."""
    size, length = run.settings["n_envs"], run.settings["n_steps"]
    rounds = -(-steps // size)
    with task("Training", shown=progress), task("Training", rounds) as work:
        for done in range(0, rounds, length):
            end = min(done + length, rounds)
            run.learn(end - done, 1 - done / rounds)
            run.done += (end - done) * size
            work.done = end
            if end * checkpoints // rounds == done * checkpoints // rounds:
                continue
            figures = run.checkpoint()
            name, value = next(iter(figures.items()))
            work.activity = f"{name.partition('/')[2].replace('/', ' ').replace('_', ' ')} {value:.3g}"
            if logger is not None:
                for name, value in {**figures, "time/total_timesteps": run.done}.items():
                    logger.record(name, value)
                logger.dump(run.done)
            answer = None if callback is None else callback(run.result())
            if isinstance(answer, bool | np.bool_) and not answer:
                break
    return run.result()


def import_ppo(otherwise: str = "") -> Any:
    """The module of the PPO learners, which needs torch."""
    try:
        from . import _ppo
    except ImportError as error:
        raise needs_extra("training with PPO", "learn", error, otherwise) from error
    return _ppo


def threads_for(method: str, otherwise: str) -> AbstractContextManager[Any]:
    """The setting of torch's threads in which `method` trains."""
    return nullcontext() if method == "minimax_q" else import_ppo(otherwise).one_thread()
