"""A trained network in NumPy, so that it can be played and stored without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...envs.checks import Bools, Floats

Singles: TypeAlias = NDArray[np.float32]
#: The width of the range that each input is scaled to.
INPUT_RANGE = 3


class Scaling(NamedTuple):
    """Centres and scales inputs, so that one learning rate suits any encoding."""

    centre: Singles
    gain: Singles

    @classmethod
    def of(cls, sample: Singles, unscaled: int = 0) -> "Scaling":
        """For inputs like `sample`, (N, k), followed by `unscaled` entries that are 0 or 1."""
        spread = np.pad(np.ptp(sample, axis=0), (0, unscaled))
        centre = np.pad(sample.mean(axis=0, dtype=float), (0, unscaled))
        return cls(centre.astype(np.float32), (INPUT_RANGE / np.where(spread, spread, 1)).astype(np.float32))

    def __call__(self, inputs: Singles) -> Singles:
        return (inputs - self.centre) * self.gain


@dataclass(frozen=True, eq=False)
class Network:
    """Linear `layers`, each a matrix (outputs, inputs) and a bias, with ReLU units between them."""

    scaling: Scaling
    layers: tuple[tuple[Singles, Singles], ...]

    def __call__(self, inputs: Singles) -> Singles:
        hidden = self.scaling(inputs)
        for matrix, bias in self.layers[:-1]:
            hidden = np.maximum(hidden @ matrix.T + bias, 0)
        return np.asarray(hidden @ self.layers[-1][0].T + self.layers[-1][1])

    def log_policies(self, inputs: Singles, legal: Bools) -> Floats:
        """The outputs as logits of the `legal` actions."""
        logits = np.where(legal, self(inputs).astype(float), -np.inf)
        logits -= logits.max(axis=1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the inputs, the hidden layers and the outputs."""
        return (len(self.scaling.centre), *(len(bias) for _, bias in self.layers))

    def times(self, factor: float) -> "Network":
        """A copy whose outputs are `factor` times as large."""
        *hidden, (matrix, bias) = self.layers
        copied = [(each.copy(), own.copy()) for each, own in hidden]
        return Network(self.scaling, (*copied, (np.float32(factor) * matrix, np.float32(factor) * bias)))

    def to_arrays(self, prefix: str) -> dict[str, Singles]:
        arrays = {"centre": self.scaling.centre, "gain": self.scaling.gain}
        for depth, (matrix, bias) in enumerate(self.layers):
            arrays |= {f"weight_{depth}": matrix, f"bias_{depth}": bias}
        return {f"{prefix}.{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, prefix: str, arrays: Mapping[str, NDArray[Any]]) -> "Network":
        """The inverse of `to_arrays`. It raises unless the arrays make a network."""

        def read(name: str, *shape: int) -> Singles:
            array = arrays[f"{prefix}.{name}"].astype(np.float32)
            if array.shape != (shape or (array.size,)) or not np.isfinite(array).all():
                raise ValueError(f"{prefix}.{name} has the wrong shape, or an entry that is not finite")
            return array

        width = len(centre := read("centre"))
        scaling, layers = Scaling(centre, read("gain", width)), list[tuple[Singles, Singles]]()
        while not layers or f"{prefix}.bias_{len(layers)}" in arrays:
            bias = read(f"bias_{len(layers)}")
            layers.append((read(f"weight_{len(layers)}", len(bias), width), bias))
            width = len(bias)
        return cls(scaling, tuple(layers))


class ActorCritic(NamedTuple):
    """One seat's networks. The critic's values are in units of the reward."""

    actor: Network
    critic: Network
