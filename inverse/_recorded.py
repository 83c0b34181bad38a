"""A saved fit whose reward model or concept was a user's code, and so is not in the file."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ..agents.concepts.named import NAMED
from ..agents.equilibrium import Equilibrium, Setting
from ..envs.archive import Arrays, Header
from ..envs.checks import Floats, player_precisions
from ..envs.game import Game
from ..envs.rollouts import Rollouts
from ..envs.storage import unpack
from ._display._regression import Coefficient, OutcomeRegression
from ._display._result import Estimate, FittedPlay
from ._equilibria._fitted import FittedEquilibrium
from ._identify import Identification
from ._inference._concepts import BetterConcept
from ._inference._diagnostics import Diagnostics
from ._model._settings import Settings
from ._result import Fit
from ._saving import LEVEL
from ._statistics._tests import Test


def _needs_code() -> NoReturn:
    raise ValueError(
        f"this fit was read from a file, which holds its findings at level {LEVEL} but not the code of its "
        "model or concept; for anything else, fit the game and plays in its `inputs` again with that code"
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecordedFit(Fit):
    """The findings as they were saved. Whatever needs the likelihood raises."""

    settings: Settings = field()
    inputs: tuple[tuple[Game, Rollouts], ...] = field()
    names: tuple[str, ...] = field()
    notes: tuple[str, ...] = field()
    other_parameters: dict[str, float] = field()
    games: tuple[Game, ...] = field()
    rewards: Floats = field()
    fitted_play: tuple[FittedPlay, ...] = field()
    log_likelihood: float = field()
    identification: Identification = field()
    diagnostics: Diagnostics = field()
    better_concept: BetterConcept | None = field()
    caveats: tuple[str, ...] = field()
    outcome_regressions: tuple[OutcomeRegression, ...] = field()
    _weights: Floats = field()
    _covariance: Floats = field()
    _maximises_actions_alone: bool = field()
    _estimates: tuple[Estimate, ...]
    _sensitivity: tuple[Estimate, ...]

    @classmethod
    def read(
        cls, header: Header, arrays: Arrays, settings: Settings, inputs: tuple[tuple[Game, Rollouts], ...]
    ) -> "RecordedFit":
        record, findings = header["record"], header["findings"]

        def rows(table: str) -> tuple[Estimate, ...]:
            pairs = zip(record["rows"], arrays[table].tolist(), strict=True)
            return tuple(
                Estimate(name, value, low, high, bool(known)) for name, (value, low, high, known) in pairs
            )

        def tables(kind: str, index: int) -> tuple[Floats, ...]:
            return tuple(arrays[f"{kind}.{index}.{seat}"] for seat in range(inputs[index][0].players))

        others, better = rows("estimates")[len(record["names"]) :], findings["better_concept"]
        saved = (
            {"rank": len(record["identified"])}
            | findings["diagnostics"]
            | {name: tuple(findings["diagnostics"].get(name, ())) for name in ("equilibria", "finite_etas")}
        )
        checks = {each.name: saved[each.name] for each in fields(Diagnostics) if each.name in saved}
        return cls(
            _needs_code,
            settings=settings,
            inputs=inputs,
            names=tuple(record["names"]),
            notes=tuple(findings["notes"]),
            other_parameters={row.name: row.estimate for row in others[: len(record["other_parameters"])]},
            games=tuple(unpack(each, arrays) for each in record["games"]),
            rewards=arrays["rewards"],
            fitted_play=tuple(
                FittedPlay(tables("counts", i), tables("policies", i)) for i in range(len(inputs))
            ),
            log_likelihood=findings["log_likelihood"],
            identification=Identification(
                arrays["unidentified"],
                dict(zip(record["identified"], arrays["identified"], strict=True)),
                tuple(findings["statements"]),
                tuple(record["unidentified_others"]),
            ),
            diagnostics=Diagnostics(**with_tests(checks)),
            better_concept=better and BetterConcept(**with_tests(better)),
            caveats=tuple(record["caveats"]),
            outcome_regressions=tuple(map(_regression, findings.get("outcome_regressions", ()))),
            _weights=arrays["weights"],
            _covariance=arrays.get("covariance", np.full((len(record["rows"]),) * 2, np.nan)),
            _maximises_actions_alone=record.get("has_criteria", False),
            _estimates=rows("estimates"),
            _sensitivity=rows("sensitivity"),
        )

    @cached_property
    def equilibrium(self) -> Equilibrium:
        if self.settings.concept not in NAMED:
            _needs_code()
        etas = player_precisions(self.eta, self.game.players)
        known = FittedEquilibrium(self.game, self.policies, (*self.diagnostics.equilibria, "unique")[0])
        return known.continued(Setting(self.game, self.settings.concept, None), etas)

    @property
    def _estimates_eta(self) -> bool:
        return any(row.name == "eta" for row in self._estimates)

    def _interval(self, c: Any, level: float, dispersion: float) -> tuple[float, float]:
        ends = (row[2:4] for row in self._table(level, dispersion) if isinstance(c, str) and row.name == c)
        return next(ends, None) or _needs_code()

    def _table(self, level: float, dispersion: float) -> tuple[Estimate, ...]:
        if level != LEVEL:
            _needs_code()
        return self._sensitivity if dispersion else self._estimates


def _regression(saved: Header) -> OutcomeRegression:
    coefficients = {
        name: Coefficient(*(math.nan if value is None else value for value in row.values()))
        for name, row in saved["coefficients"].items()
    }
    return OutcomeRegression(
        saved["formula"], saved["link"], coefficients, **with_tests({"form": saved["form"]})
    )


def with_tests(values: Header) -> Header:
    """`values`, with a `Test` for each that was one. JSON has None for a p-value of NaN."""
    tests = {name: Test(**value) for name, value in values.items() if isinstance(value, dict)}
    untestable = {
        name: replace(test, p_value=math.nan) for name, test in tests.items() if test.p_value is None
    }
    return values | tests | untestable
