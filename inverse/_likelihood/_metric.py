"""An inverse Hessian learnt from secants, which one maximisation hands to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...envs.checks import Floats

MAX_SECANTS = 150
MAX_ENTRIES = 4_000_000


@dataclass(frozen=True, eq=False)
class Metric:
    """H = `prior` + S'A + A'S, over the parameters and then the nuisances.

    `size` is that of the parameters where the prior was taken. It is taken anew after `life` secants.
    """

    prior: Callable[[Floats], Floats]
    size: float
    life: int
    moves: Floats
    images: Floats

    @classmethod
    def fresh(
        cls, prior: Callable[[Floats], Floats], size: float, length: int, life: int = MAX_SECANTS
    ) -> "Metric":
        """With no secants yet, for vectors of this `length`."""
        none = np.empty((0, length))
        return cls(prior, size, min(life, max(12, MAX_ENTRIES // length)), none, none)

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= self.life

    def __call__(self, vectors: Floats) -> Floats:
        """H times a vector, or times each row."""
        secants = (vectors @ self.images.T) @ self.moves + (vectors @ self.moves.T) @ self.images
        return np.asarray(self.prior(vectors) + secants)

    def learn(self, move: Floats, fall: Floats) -> "Metric":
        """The BFGS update for a `move` over which the gradient fell by `fall`."""
        bend, image = move @ fall, self(fall)
        if not bend > 1e-10 * (fall @ image):
            return self
        image = ((1 + fall @ image / bend) / 2 * move - image) / bend
        return replace(self, moves=np.vstack([self.moves, move]), images=np.vstack([self.images, image]))
