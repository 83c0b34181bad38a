"""Named blocks of parameters with bounds, laid end to end in one vector."""

from collections.abc import Mapping

import numpy as np

from ...agents.concepts.base import Parameter
from ...envs.checks import Floats


class Parameters:
    """Named blocks with bounds. Each block is one number or a vector, and they follow in the order given.

    Attributes:
        start, low, high: (p,), for every entry of the vector.

    Example:
        >>> parameters = Parameters({"risk": Parameter(0.5, low=0, high=1), "prize": Parameter([1, 2])})
        >>> parameters.names, parameters["prize"]
        (('risk', 'prize[0]', 'prize[1]'), slice(1, 3, None))
    """

    def __init__(self, blocks: Mapping[str, Parameter]) -> None:
        self.blocks = dict(blocks)
        self._slices: dict[str, slice] = {}
        size = 0
        for name, block in self.blocks.items():
            if not isinstance(block, Parameter):
                raise TypeError(f"{name!r} is a {type(block).__name__}; it must be an agents.Parameter")
            self._slices[name] = slice(size, size + np.size(block.start))
            size += np.size(block.start)
        self.start, self.low, self.high = np.empty((3, size))
        for name, block in self.blocks.items():
            at = self[name]
            self.start[at], self.low[at], self.high[at] = block.start, block.low, block.high

    def __len__(self) -> int:
        return len(self.start)

    def __contains__(self, name: str) -> bool:
        return name in self._slices

    def __getitem__(self, name: str) -> slice:
        """Where a block sits in the vector."""
        return self._slices[name]

    def __repr__(self) -> str:
        return f"Parameters({self.blocks})"

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each entry."""
        names = []
        for name, block in self.blocks.items():
            is_vector = np.ndim(block.start) > 0
            names += [f"{name}[{i}]" for i in range(np.size(block.start))] if is_vector else [name]
        return tuple(names)

    def split(self, values: Floats) -> dict[str, Floats]:
        """Each block's part of `values`."""
        return {name: values[at] for name, at in self._slices.items()}
