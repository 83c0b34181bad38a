"""How a trained agent reads its observations: as `record` stores them, but flat."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..checks import numbers
from ._encoding import Encoder

Vectors = NDArray[np.float32]


class Sight:
    """Turns one agent's observations into vectors, which end with the step if it `shows_step`.

    Attributes:
        layout: The discrete parts of the observation's space, as JSON.
        size: The length of a vector, without the step.
        axes: The number of axes of one observation; None if it is a dict or a tuple.
    """

    def __init__(self, name: str, layout: Any, size: int, axes: int | None, shows_step: bool) -> None:
        self.name, self.layout, self.size, self.axes, self.shows_step = name, layout, size, axes, shows_step
        self.width, self._space = size + shows_step, _space(layout)

    @classmethod
    def of(cls, env: Any, agent: Any, example: Any, shows_step: bool) -> "Sight":
        """The sight of `agent`, given an `example` of its observations, or None if it has yet to appear."""
        encoder = Encoder.for_agent(env, agent)
        if example is None and encoder.space is None:
            raise ValueError(f"{agent!r} is absent at the start, so it needs an observation_space")
        example = encoder.space.sample() if example is None else example
        axes = None if isinstance(example, Mapping | tuple) else np.ndim(example)
        return cls(encoder.name, _layout(encoder.space), encoder(example, (), None).size, axes, shows_step)

    def to_json(self) -> dict[str, Any]:
        """The arguments that make it again."""
        return {key: getattr(self, key) for key in ("name", "layout", "size", "axes", "shows_step")}

    def code(self, observation: Any) -> NDArray[Any]:
        """(size,): one observation, without the step."""
        if self.layout is None and self.axes and isinstance(observation, np.ndarray):
            return self._checked(observation.reshape(1, -1))[0]  # type: ignore[no-any-return]
        if self.axes is not None and isinstance(observation, tuple):
            observation = list(observation)
        return self._checked(Encoder(self.name, self._space)(observation, (), None).reshape(1, -1))[0]  # type: ignore[no-any-return]

    def is_batch(self, observations: Any) -> bool:
        """Whether these are several observations: a list of dicts or tuples, or else a further first axis."""
        if self.axes is None or isinstance(observations, Mapping):
            return isinstance(observations, list)
        return np.ndim(observations) > self.axes

    def vectors(self, observations: Any, steps: Any) -> Vectors:
        """(N, width), from a batch of the environment's observations."""
        if self.layout is None and self.axes is not None and isinstance(observations, np.ndarray):
            codes = self._checked(observations.reshape(len(observations), -1))
        else:
            codes = np.array([self.code(each) for each in observations]).reshape(-1, self.size)
        if not self.shows_step:
            return codes.astype(np.float32, copy=False)
        if steps is None:
            raise ValueError(
                "this agent was trained with time_limit='rule', so it must be told how many steps the "
                "episode has had, as in agent(observation, step=0)"
            )
        clock = np.broadcast_to(numbers("step", steps), len(codes))
        return np.column_stack([codes, clock]).astype(np.float32)

    def recorded(self, rows: NDArray[Any]) -> Vectors:
        """(N, width), from the agent's column of the `observation` of recorded plays.

        Whose turn it is, and the step, lie there at the end of the last axis.
        """
        rows = np.asarray(rows)
        own, rest = divmod(self.size, prod(rows.shape[1:-1]))
        if rows.ndim < 2 or rest or rows.shape[-1] < own + self.shows_step:
            step = " and the step, as time_limit='rule' records it" * self.shows_step
            raise ValueError(
                f"{self.name} has shape {rows.shape} in the plays; the agent needs {self.size} entries a "
                f"row{step}"
            )
        grid = rows.reshape(len(rows), -1, rows.shape[-1])
        parts = [grid[..., :own].reshape(len(rows), -1), *[grid[:, 0, -1]] * self.shows_step]
        return np.column_stack(parts).astype(np.float32, copy=False)

    def _checked(self, codes: NDArray[Any]) -> NDArray[Any]:
        if codes.shape[1] != self.size:
            raise ValueError(f"{self.name} has {codes.shape[1]} entries, but had {self.size} in training")
        if not np.isfinite(codes).all():
            raise ValueError(f"{self.name} holds NaN or an infinity; every entry must be finite")
        return codes


def _layout(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {"dict": [[key, _layout(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [_layout(part) for part in space]}
    if isinstance(space, spaces.Discrete):
        return {"discrete": [int(space.n), int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        return {"multi_discrete": [space.nvec.tolist(), space.start.tolist()]}
    return None


def _space(layout: Any) -> Any:
    match layout:
        case {"dict": parts}:
            return spaces.Dict({key: _space(part) for key, part in parts})
        case {"tuple": parts}:
            return spaces.Tuple([_space(part) for part in parts])
        case {"discrete": [count, start]}:
            return spaces.Discrete(count, start=start)
        case {"multi_discrete": [counts, starts]}:
            return spaces.MultiDiscrete(counts, start=starts)
    return spaces.Box(0, 1)  # An `Encoder` keeps a box's values as they are, whatever its shape and bounds.
