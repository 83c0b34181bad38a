"""All that a model-free fit keeps of its plays, and what follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc, chdtri

from ...envs.archive import Arrays, Header
from ...envs.checks import Floats
from .._contrasts import echelon, spell
from .._display._result import MomentDiagnostics
from .._identify import Identification
from .._optimiser._rank import orthonormal
from .._statistics._tests import NOT_TESTABLE, REJECT, Test
from ..text import listed
from ._episodes import Episodes
from ._features import ROUNDING, Reduction
from ._moments import Conditions
from ._players import Player
from ._statistic import NO_EFFECT, Equations, Moments

#: A weight is named as part of a direction with no effect if it has this share of it.
PART = 0.05


@dataclass(frozen=True, eq=False)
class Evidence:
    """The summed moments of the kept features.

    Attributes:
        spread: The root mean square of the log-probabilities of the actions, about each decision's mean.
    """

    conditions: Conditions
    reduction: Reduction
    decisions: int
    episodes: int
    cut_off: int
    clusters: int
    spread: float

    @classmethod
    def of(
        cls, conditions: Conditions, reduction: Reduction, episodes: Episodes, players: Sequence[Player]
    ) -> "Evidence":
        excess = np.concatenate([player.excess_surprisal[player.chooses] for player in players])
        counts = len(excess), len(np.unique(episodes.last)), int(np.sum(~episodes.played)), episodes.clusters
        return cls(conditions, reduction, *counts, float(np.sqrt(np.mean(excess**2))))

    @classmethod
    def unpacked(cls, header: Header, arrays: Arrays) -> "Evidence":
        moments = (
            Moments(arrays[f"{kind}.total"], arrays[f"{kind}.products"]) for kind in Conditions._fields[:2]
        )
        reduction = Reduction(*(arrays[name] for name in Reduction._fields))
        return cls(Conditions(next(moments), next(moments), arrays["decisions"]), reduction, **header)

    def packed(self) -> tuple[Header, Arrays]:
        arrays = self.reduction._asdict() | {"decisions": self.conditions.decisions}
        for kind, moments in zip(Conditions._fields, self.conditions[:2], strict=False):
            arrays |= {f"{kind}.total": moments.total, f"{kind}.products": moments.products}
        counts = ("decisions", "episodes", "cut_off", "clusters", "spread")
        return {name: getattr(self, name) for name in counts}, arrays

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.conditions.estimating)

    def interval(self, row: Floats, threshold: float) -> tuple[float, float]:
        """The least and greatest `row @ weights` at which the statistic can be below `threshold`."""
        if not row.any():
            return 0.0, 0.0
        if not (self.reduction.reveals(row) and self.equations.is_bounded(threshold)):
            return -math.inf, math.inf
        own = row[self.reduction.kept]
        low, high = (float(own @ self.equations.furthest(sign * own, threshold)) for sign in (-1, 1))
        return low, high

    def test(self, rows: Floats, values: Floats) -> Test:
        """The test that `rows @ weights == values`, in those combinations that the plays can reveal."""
        units = self.reduction.units
        lengths = np.linalg.norm(rows / units, axis=1)
        rows, values = rows / lengths[:, None], values / lengths
        if (repeats := null_space((rows / units).T).T).size and not np.allclose(repeats @ values, 0):
            raise ValueError("the restrictions contradict each other")
        hidden = (rows / units) @ orthonormal(self.reduction.null * units).T
        left, strengths, _ = np.linalg.svd(hidden)
        mixes = left.T[np.sum(strengths > 10 * ROUNDING) :]
        left, strengths, _ = np.linalg.svd(mixes @ (rows / units), full_matrices=False)
        mixes = left.T[strengths > 10 * ROUNDING] @ mixes
        if not len(mixes):
            return Test(0.0, 0, 1.0, "S")
        statistic = self.equations.restricted((mixes @ rows)[:, self.reduction.kept], mixes @ values)
        return Test(statistic, len(mixes), float(chdtrc(len(mixes), statistic)), "S")

    def diagnostics(self) -> MomentDiagnostics:
        """Hansen's test of the spare moments, with continuous updating, and the size of their misfit."""
        _, moments, decisions = self.conditions
        x, df = np.append(self.equations.estimate, 1.0), len(decisions) - len(self.reduction.kept)
        test = NOT_TESTABLE
        if df > 0:
            statistic = moments.least(x)[0]
            test = Test(statistic, df, float(chdtrc(df, statistic)), "J")
        squares = ((moments.total @ x) ** 2 - np.diag(moments.covariance(x))) / decisions
        return MomentDiagnostics(
            goodness_of_fit=test,
            dispersion=test.statistic / df if test.p_value < REJECT else 1.0,
            decisions=self.decisions,
            clusters=self.clusters,
            episodes=self.episodes,
            cut_off=self.cut_off,
            misfit=math.sqrt(max(squares.sum() / self.decisions, 0.0)),
            spread=self.spread,
            weak=not self.equations.is_bounded(),
        )

    def identification(self, names: Sequence[str]) -> Identification:
        reduction, said = self.reduction, []
        null, units = reduction.null, reduction.units
        if len(null):
            moves = listed([f"({spell(row, names)})" for row in echelon(null, 1 / units)])
            said.append(
                f"The null space is spanned by {moves}: no action changes the expected return of such a "
                "combination of features, so its weight does not affect play."
            )
        if not self.equations.is_bounded():
            weak = self._without_effect()
            which = listed([f"({spell(row, names)})" for row in weak])
            said.append(
                f"These plays show no effect of the actions on the return of {which}. The weights are "
                "therefore weakly identified: a large enough weight there could explain any play, so every "
                "interval is unbounded. Collect more plays, or leave out a feature that does not matter."
            )
            return Identification(orthonormal(np.vstack([null, weak]), 1e-12), {}, tuple(said), ())
        identified = {spell(row, names): row for row in echelon(reduction.matrix, units)}
        verb = "is" if len(identified) == 1 else "are"
        first = (
            f"Only {listed(list(identified))} {verb} identified."
            if len(null)
            else "Every weight is identified."
        )
        return Identification(null, identified, (first, *said), ())

    def _without_effect(self) -> Floats:
        """Single features that show no effect on play; or else the combination with the least."""
        kept, moments = self.reduction.kept, self.equations.moments
        singles, chance = np.eye(len(kept), len(kept) + 1), chdtri(len(kept), chdtrc(1, NO_EFFECT))
        rows = np.array([x[:-1] for x in singles if moments.statistic(x)[0] < chance])
        if not len(rows):
            direction = self.equations.weakest[1]
            sizes = np.abs(direction) * self.reduction.units[kept]
            rows = (direction * (sizes > PART * sizes.max()) / direction[sizes.argmax()])[None]
        return np.asarray(rows @ np.eye(len(self.reduction.units))[kept])
