"""An observation of any space as one array of numbers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ._steps import strip_mask

#: The most values that a discrete observation may have, for a one-hot code. More get binary digits.
_ONE_HOT = 1024


class Encoder:
    """Turns each observation of one agent, or each state, into an array of the same shape."""

    def __init__(self, name: str, space: Any) -> None:
        self.name, self.space = name, space
        self._shape: tuple[int, ...] | None = None

    @classmethod
    def for_agent(cls, env: Any, agent: Any) -> "Encoder":
        with warnings.catch_warnings(action="ignore"):  # PettingZoo warns of a missing space, then raises.
            try:
                space = env.observation_space(agent)
            except (AttributeError, NotImplementedError):
                space = None
        return cls(f"{agent!r}'s observation", space)

    def __call__(self, observation: Any, turn: Sequence[bool], step: int | None) -> NDArray[Any]:
        """One array keeps its shape, and several are joined flat. `turn` and `step` follow, if given."""
        parts = self._parts(strip_mask(observation), self.space) or [np.zeros(1, np.int8)]
        array = parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{self.name} holds NaN or an infinity; every entry must be finite")
        self._shape = self._shape or array.shape
        if array.shape != self._shape:
            raise ValueError(f"{self.name} has shape {array.shape}, but had shape {self._shape}; pad it")
        return self._extended(array, turn, step) if turn or step is not None else array

    def _parts(self, value: Any, space: Any) -> list[NDArray[Any]]:
        if isinstance(value, Mapping):
            inner = space.spaces if isinstance(space, spaces.Dict) else {}
            return [
                part for key in sorted(value, key=str) for part in self._parts(value[key], inner.get(key))
            ]
        if isinstance(space, spaces.Tuple):
            return [part for each in zip(value, space.spaces, strict=True) for part in self._parts(*each)]
        if isinstance(value, tuple) and space is None:
            return [part for each in value for part in self._parts(each, None)]
        array = np.atleast_1d(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{self.name} holds {value!r:.60}; only numbers and arrays can be recorded")
        if isinstance(space, spaces.Discrete):
            return [self._code(array.item() - int(space.start), int(space.n))]
        if isinstance(space, spaces.MultiDiscrete) and array.ndim == 1:
            return list(map(self._code, (array - space.start).tolist(), space.nvec.tolist()))
        return [array]

    def _code(self, index: int, count: int) -> NDArray[np.int8]:
        if index not in range(count):
            raise ValueError(f"{self.name} is outside its observation_space; correct the space")
        if count <= _ONE_HOT:
            return np.asarray(np.arange(count) == index, dtype=np.int8)
        return np.asarray(int(index) >> np.arange((count - 1).bit_length()) & 1, dtype=np.int8)

    def _extended(self, array: NDArray[Any], turn: Sequence[bool], step: int | None) -> NDArray[Any]:
        """An image or a board gains a channel for each number, and anything else an entry."""
        image = array.dtype == np.uint8 and array.ndim in (2, 3)
        array = np.atleast_3d(array) if image or array.ndim == 3 else array.ravel()
        extra, dtype = [*turn], array.dtype
        if step is not None:
            if image and step > 255:
                raise ValueError(
                    f"{self.name} is an image, and the channel that is added for the step number can count "
                    "only 256 steps; show the time in the image and end the episode by a termination, or "
                    "say time_limit='cut_off'"
                )
            extra, dtype = [*turn, step], dtype if image else np.result_type(dtype, np.float32)  # type: ignore[list-item]
        found = np.empty((*array.shape[:-1], array.shape[-1] + len(extra)), dtype)
        found[..., : array.shape[-1]], found[..., array.shape[-1] :] = array, extra
        return found
