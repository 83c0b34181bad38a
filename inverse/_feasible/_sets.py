"""The one interface to feasible sets of weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from ...envs.checks import Floats, Seed, affordable, whole
from ...envs.game import Game
from ...envs.progress import announced, counted
from .._contrasts import Contrast, coefficients, given_weights
from .._optimiser._rank import orthonormal
from ._hausdorff import Support, hausdorff
from ._support import Distance, Extreme, Frame, Membership

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class RewardBounds:
    """Bounds on every reward entry, shaped as `game.rewards()`, or if it is general-sum `player_rewards()`.

    Unless `exact`, they are outer bounds.
    """

    low: Floats
    high: Floats
    exact: bool


class FeasibleSet(ABC):
    """A joint confidence set for the weights: all that the plays do not reject.

    Attributes:
        level: The probability with which it holds every weight vector that gives the true play; None
            for a set with no such guarantee.
        radius: The bound on the weights' Euclidean norm, at each step; None for no bound.
    """

    #: Distinct reward entries up to which each gets a search of its own.
    _exact_entries = 300

    def __init__(
        self,
        game: Game,
        names: tuple[str, ...],
        shape: tuple[int, ...],
        level: float | None,
        radius: float | None,
    ) -> None:
        if radius is not None and not (isinstance(radius, int | float | np.number) and radius > 0):
            raise ValueError(f"radius is {radius!r}; it must be a number above 0, or None for no bound")
        self.game, self.names, self.shape, self.level = game, names, shape, level
        self.radius = None if radius is None or radius == np.inf else float(radius)

    @abstractmethod
    def _holds(self, weights: Floats) -> bool:
        """Whether the flat `weights` belong."""

    @abstractmethod
    def _extreme(self, row: Floats) -> Extreme:
        """The supremum of `row @ weights` over a set that is not empty."""

    def _rough_extreme(self, row: Floats) -> Extreme:
        """`_extreme` for a search over many directions: it may be quicker, and fall short."""
        return self._extreme(row)

    def _membership(self) -> Membership:
        """Tests for many weights that lie near one another. They may miss a thin rim of the set."""
        return Membership(self._holds)

    @property
    @abstractmethod
    def _least(self) -> Floats | None:
        """The flat member of least norm, or None if there is no member."""

    @property
    @abstractmethod
    def _frame(self) -> Frame:
        """The rough shape of a set that is not empty."""

    @property
    def is_empty(self) -> bool:
        return self._least is None

    @announced("Testing the weights")
    def contains(self, weights: ArrayLike) -> bool:
        """Whether `weights` belong. A set of per-step weights also takes one vector for all steps."""
        return bool(self._holds(given_weights("weights", weights, self.names, self.shape)))

    def __contains__(self, weights: ArrayLike) -> bool:
        return self.contains(weights)

    @announced("Finding bounds")
    def bounds(self, c: Contrast) -> tuple[float, float]:
        """The least and the greatest sum(c * weights) in the set; they hold for every `c` at once."""
        row = coefficients(c, self.names, self.shape)
        self._refuse_empty()
        return -self._extreme(-row).value + 0.0, self._extreme(row).value

    @announced("Finding the least weights")
    def minimum_norm(self) -> Floats:
        """The member of least Euclidean norm."""
        return self._require_members().reshape(self.shape).copy()

    @announced("Bounding the rewards")
    def reward_bounds(self) -> RewardBounds:
        """Bounds on each reward entry: exact, or from a box around the set if the entries are many."""
        self._refuse_empty()
        rows = self._entries()
        # Entries that are multiples of one another share their bounds. Rounding must not depend on units.
        scaled = rows / np.maximum(np.abs(rows).max(axis=0), 1e-300)
        sizes = scaled[np.arange(len(rows)), np.abs(scaled).argmax(axis=1)]
        sizes = np.where(sizes != 0, sizes, 1)[:, None]
        directions, keys = rows / sizes, (scaled / sizes).round(11) + 0.0
        _, firsts, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        exact = len(firsts) <= self._exact_entries
        ends = (
            np.array([self.bounds(row) for row in counted("Bounding the rewards", directions[firsts])])
            if exact
            else self._box(directions[firsts])
        )
        low, high = np.sort(ends[codes.ravel()] * sizes, axis=1).T
        known = 0.0 if self.game.known_reward is None else self.game.known_reward
        shape = (-1, *self.game.features.shape[:-1])
        step_axis = 0 if self.game.zero_sum else 1
        low, high = ((each.reshape(shape) + known).swapaxes(0, step_axis) for each in (low, high))
        return RewardBounds(low, high, exact)

    @announced("Sampling the feasible set")
    def sample(self, size: int, seed: Seed = None) -> Floats:
        """`size` members, close to uniform, by hit-and-run: (size, *shape).

        Without a radius, the samples do not vary along the null space.
        """
        size, rng = whole("size", size), np.random.default_rng(seed)
        self._refuse_empty()
        point, axes, _ = self._frame
        members = np.tile(point, (size, 1))
        if not axes.size:
            return members.reshape(size, *self.shape)
        if self.radius is None and not np.isfinite([self.bounds(row) for row in np.linalg.pinv(axes)]).all():
            raise ValueError("the set is unbounded, so it has no uniform sample; give feasible_set a radius")
        holds = self._membership().holds
        for i in counted("Sampling the feasible set", range(-3, size)):
            for _ in range(min(1 + axes.shape[1], 8)):
                direction = rng.normal(size=axes.shape[1])
                point = _hop(holds, point, axes @ direction / np.linalg.norm(direction), rng)
            members[max(i, 0)] = point
        return members.reshape(size, *self.shape)

    @announced("Measuring the distance")
    def distance(self, other: "FeasibleSet", metric: Literal["weights", "rewards"] = "weights") -> Distance:
        """The Hausdorff distance to `other`: Euclidean on weights, or uniform over reward entries.

        It is the largest gap between the sets' bounds over directions of unit length, which is exact for
        one weight or for two points, and otherwise found by a search. Two sets that are unbounded along
        the same directions are a finite distance apart.
        """
        if metric not in ("weights", "rewards"):
            raise ValueError(f"metric is {metric!r}; it must be 'weights' or 'rewards'")
        if not isinstance(other, FeasibleSet):
            raise TypeError(
                f"other is a {type(other).__name__}; it must be a set, as from fit.feasible_set()"
            )
        if other.shape != self.shape:
            raise ValueError(
                f"the sets have weights of shapes {self.shape} and {other.shape}; they must match"
            )
        for own, theirs in zip(self.names, other.names, strict=True):
            if own != theirs and own in other.names:
                raise ValueError(
                    f"the sets have {own!r} in different places; give both games' features in the same order"
                )
        self._refuse_empty()
        other._refuse_empty()
        first, second = (Support(each._frame, each._extreme, each._rough_extreme) for each in (self, other))
        return hausdorff(first, second, None if metric == "weights" else self._entries(live=True))

    @announced("Drawing the feasible set")
    def plot(self, x: str | int = 0, y: str | int = 1, truth: ArrayLike | None = None) -> "Figure":
        """The slice of the set through its centre, along two weights."""
        from .._display._slice import Region, plot_slice

        self._refuse_empty()
        true = None if truth is None else given_weights("truth", truth, self.names, self.shape)
        holds, height = self._membership()
        region = Region(self.names, self.level, self._frame, holds, self.game.features.size, height)
        return plot_slice(region, x, y, true)

    def __repr__(self) -> str:
        level = "" if self.level is None else f" at level {self.level:g}"
        radius = "" if self.radius is None else f", radius {self.radius:g}"
        return f"<FeasibleSet of {len(self.names)} weight(s){level}{radius}{', empty' * self.is_empty}>"

    def _refuse_empty(self) -> None:
        if self.is_empty:
            raise ValueError(
                "the feasible set is empty: no weights fit the plays within its threshold and radius"
            )

    def _require_members(self) -> Floats:
        """The flat member of least norm."""
        self._refuse_empty()
        assert self._least is not None
        return self._least

    def _entries(self, live: bool = False) -> Floats:
        """The row over the weights of each reward entry, or of each that can be played."""
        game = self.game
        own = game.features.reshape(-1, game.features.shape[-1])
        own = own[np.resize(game.live, len(own))] if live else own
        steps = game.steps if len(self.shape) == 2 else 1
        affordable("a row for every reward entry", 40.0 * steps * len(own) * len(self.names))
        rows = np.zeros((steps, len(own), len(self.names)))
        for step in range(steps):
            suffix = f"[{step}]" if len(self.shape) == 2 else ""
            rows[step][:, [self.names.index(f"{name}{suffix}") for name in game.feature_names]] = own
        return rows.reshape(-1, len(self.names))

    @cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        """A basis of the functions that ignore the endless directions, and the bounds of each."""
        _, axes, endless = self._frame
        flat = axes - endless.T @ (endless @ axes)
        basis = np.linalg.pinv(flat, rtol=1e-9).astype(float)
        if len(orthonormal(basis, 1e-9)) < len(basis) or len(basis) + len(endless) < len(self.names):
            basis = np.linalg.svd(endless)[2][len(endless) :]
        return basis, np.array([self.bounds(row) for row in basis]).reshape(-1, 2)

    def _box(self, rows: Floats) -> Floats:
        basis, ends = self._corners
        parts = rows @ np.linalg.pinv(basis)
        lengths = np.linalg.norm(rows, axis=1)
        free = np.linalg.norm(rows - parts @ basis, axis=1) > 1e-7 * lengths
        used = np.abs(parts) * np.linalg.norm(basis, axis=1) > 1e-9 * lengths[:, None]
        free |= (used & ~np.isfinite(ends).all(axis=1)).any(axis=1)
        ends = np.where(np.isfinite(ends), ends, 0.0)
        middle, reach = (
            parts @ ends.mean(axis=1),
            np.where(free, np.inf, np.abs(parts) @ np.ptp(ends, axis=1) / 2),
        )
        return np.column_stack([middle - reach, middle + reach])


def _hop(
    holds: Callable[[Floats], bool], point: Floats, direction: Floats, rng: np.random.Generator
) -> Floats:
    """A uniform point of the chord through `point`, by slice sampling (Neal 2003)."""
    low = -2 * rng.random()
    high = low + 2
    for _ in range(100):
        if not holds(point + low * direction):
            break
        low -= 2
    for _ in range(100):
        if not holds(point + high * direction):
            break
        high += 2
    for _ in range(60):
        t = rng.uniform(low, high)
        if holds(point + t * direction):
            return np.asarray(point + t * direction)
        low, high = (t, high) if t < 0 else (low, t)
    return point
