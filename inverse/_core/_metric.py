"""An inverse Hessian learnt from secants, which one maximisation hands to the next."""

from dataclasses import dataclass

import numpy as np

from ...envs._checks import Floats

MAX_SECANTS = 150
MAX_ENTRIES = 4_000_000


@dataclass(frozen=True, eq=False)
class Metric:
    """H = diag(`prior`, identity) + S'A + A'S, over the parameters and then the nuisances.

    `size` is that of the parameters where the prior was taken.
    """

    prior: Floats
    size: float
    moves: Floats
    images: Floats

    @classmethod
    def fresh(cls, axes: Floats, size: float, nuisances: int) -> "Metric":
        none = np.empty((0, len(axes) + nuisances))
        return cls(axes @ axes.T, size, none, none)

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= min(MAX_SECANTS, max(12, MAX_ENTRIES // self.moves.shape[1]))

    def __call__(self, vectors: Floats) -> Floats:
        """H times a vector, or times each row."""
        count = len(self.prior)
        result = vectors.copy()
        result[..., :count] = vectors[..., :count] @ self.prior
        return result + (vectors @ self.images.T) @ self.moves + (vectors @ self.moves.T) @ self.images

    def learn(self, move: Floats, fall: Floats) -> "Metric":
        """The BFGS update for a `move` over which the gradient fell by `fall`."""
        bend, image = move @ fall, self(fall)
        if not bend > 1e-10 * (fall @ image):
            return self
        image = ((1 + fall @ image / bend) / 2 * move - image) / bend
        return Metric(self.prior, self.size, np.vstack([self.moves, move]), np.vstack([self.images, image]))
