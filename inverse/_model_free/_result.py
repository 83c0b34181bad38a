"""The result of `fit_model_free`."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.special import chdtri

from ...envs.archive import Arrays, FilePath, Header
from ...envs.checks import Floats
from .._contrasts import coefficients
from .._display._result import Estimate, MomentDiagnostics
from .._display._tables import plain
from .._feasible._sets import FeasibleSet
from .._identify import Identification
from .._model._settings import ModelFreeSettings
from .._result import Fit
from .._saving import write_findings
from .._statistics._tests import Test
from ._evidence import Evidence
from ._set import MomentSet


def _needs_game() -> NoReturn:
    raise ValueError(
        "this needs a game or its likelihood, and a result of fit_model_free has neither; it has weights, "
        "intervals, tests and a feasible set. To use the weights in a game: game.replace(weights=fit.weights)"
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelFreeFit(Fit):
    """Weights from moments. Intervals, tests and sets invert the Anderson-Rubin statistic."""

    settings: ModelFreeSettings = field()
    names: tuple[str, ...] = field()
    notes: tuple[str, ...] = field()
    caveats: tuple[str, ...] = field()
    _evidence: Evidence

    @classmethod
    def of(
        cls,
        settings: ModelFreeSettings,
        names: tuple[str, ...],
        notes: tuple[str, ...],
        caveats: tuple[str, ...],
        evidence: Evidence,
    ) -> "ModelFreeFit":
        return cls(
            _needs_game, settings=settings, names=names, notes=notes, caveats=caveats, _evidence=evidence
        )

    @classmethod
    def read(cls, options: Header, header: Header, arrays: Arrays) -> "ModelFreeFit":
        tuples: Header = {key: tuple(value) for key, value in options.items() if isinstance(value, list)}
        settings = ModelFreeSettings(**options | tuples)
        names, notes, caveats = (tuple(header[key]) for key in ("names", "notes", "caveats"))
        return cls.of(settings, names, notes, caveats, Evidence.unpacked(header["evidence"], arrays))

    @cached_property
    def other_parameters(self) -> dict[str, float]:
        return {}

    @property
    def discount(self) -> float:
        return self.settings.discount

    @cached_property
    def identification(self) -> Identification:
        return self._evidence.identification(self.names)

    @cached_property
    def diagnostics(self) -> MomentDiagnostics:
        return self._evidence.diagnostics()

    @cached_property
    def better_concept(self) -> None:
        """None: other concepts are not tried."""

    def feasible_set(self, level: float = 0.95, radius: float | None = None) -> FeasibleSet:
        threshold = _threshold(level, len(self._evidence.reduction.kept))
        return MomentSet(self._evidence, self.names, level, threshold, radius)

    def save(self, path: FilePath) -> None:
        counts, arrays = self._evidence.packed()
        own = {"names": self.names, "notes": self.notes, "caveats": self.caveats, "evidence": counts}
        write_findings(self, path, {"options": plain(asdict(self.settings)), "model_free": own}, arrays)

    @cached_property
    def _weights(self) -> Floats:
        return self._evidence.reduction.expanded(self._evidence.equations.estimate)

    @cached_property
    def _covariance(self) -> Floats:
        evidence = self._evidence
        axes = np.reshape(
            [evidence.reduction.expanded(axis) for axis in evidence.equations.axes.T], (-1, len(self.names))
        )
        root = np.array(list(self._combinations.values())) @ axes.T
        return np.asarray(root @ root.T)

    def _test(self, rows: Floats, values: Floats) -> Test:
        return self._evidence.test(rows, values)

    def _interval(self, c: Any, level: float, dispersion: float) -> tuple[float, float]:
        if callable(c):
            raise ValueError(
                "a model-free fit has intervals only for linear functions of the weights. To test that the "
                "ratio of a to b is r, use test({'a': 1, 'b': -r})"
            )
        row = coefficients(c, self.names, self.weights.shape)
        return self._evidence.interval(row, _threshold(level, 1) * max(dispersion, 1.0))

    def _rows(self, level: float, dispersion: float) -> list[Estimate]:
        return self._linear_rows(level, dispersion)


def _threshold(level: float, df: int) -> float:
    if not (isinstance(level, float) and 0 < level < 1):
        raise ValueError(f"level is {level!r}; it must be a number between 0 and 1, such as 0.95")
    return float(chdtri(df, 1 - level))
