"""The result of `minimax_tests`."""

import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...envs.archive import FilePath
from .._display._tables import plain, write_csv
from .._statistics._tests import NOT_TESTABLE, Test, strongest
from ..text import aligned

if TYPE_CHECKING:
    import pandas as pd

LEVEL = 0.05  # at which the text calls a hypothesis rejected, as the literature does
MOST_PLAYERS = 30  # in the text
LABELS = {
    "payoffs": "Equal payoffs, by player",
    "shared_payoffs": "Equal payoffs, pooled",
    "runs": "Runs test, by player",
    "shared_runs": "Runs test, pooled",
    "last_round": "Effect of the last round",
    "own_action": "  own action",
    "opponents_action": "  opponent's action",
    "win_stay": "  win-stay, lose-shift",
}


@dataclass(frozen=True)
class PlayerTests:
    """One player's choices and tests. A test that they cannot make has a p-value of NaN.

    Attributes:
        counts, mean_payoffs: For each of the seat's actions.
        observed_runs, expected_runs: Stretches of one action, summed over the player's contexts.
    """

    name: str
    counts: tuple[float, ...]
    mean_payoffs: tuple[float, ...]
    payoffs: Test
    observed_runs: float
    expected_runs: float
    runs: Test


@dataclass(frozen=True)
class SeatTests:
    """The tests of one seat, pooled over its `players`.

    Attributes:
        counts, mean_payoffs: For each of `actions`.
        adjusted_payoffs: The means from a regression with a fixed effect for each player and context.
        payoffs, runs: The sums of the players' own tests, which see differences in any direction.
        shared_payoffs, shared_runs: Tests for an effect common to all players. Too few runs give z < 0.
        last_round: Whether a choice depends on the last round; its three parts follow.
    """

    name: str
    actions: tuple[str, ...]
    counts: tuple[float, ...]
    mean_payoffs: tuple[float, ...]
    adjusted_payoffs: tuple[float, ...]
    players: tuple[PlayerTests, ...]
    payoffs: Test = NOT_TESTABLE
    shared_payoffs: Test = NOT_TESTABLE
    runs: Test = NOT_TESTABLE
    shared_runs: Test = NOT_TESTABLE
    last_round: Test = NOT_TESTABLE
    own_action: Test = NOT_TESTABLE
    opponents_action: Test = NOT_TESTABLE
    win_stay: Test = NOT_TESTABLE

    @property
    def equal_payoffs(self) -> float:
        """The p-value of that hypothesis: the lesser of its two tests', with Bonferroni's correction."""
        is_same = len(self.players) == 1 and 0 < self.payoffs.df < self.shared_payoffs.df + 0.5
        return strongest([self.payoffs, NOT_TESTABLE if is_same else self.shared_payoffs]).p_value

    @property
    def serial_independence(self) -> float:
        """The same, from `last_round` and the two tests of runs."""
        return strongest(
            [self.runs if self.runs.df > 1 else NOT_TESTABLE, self.shared_runs, self.last_round]
        ).p_value


@dataclass(frozen=True, repr=False)
class MinimaxTests:
    """The tests of each seat that was seen, `caveats` that lead them, and `notes` on how plays were read."""

    seats: tuple[SeatTests, ...]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]

    def summary(self) -> str:
        """The findings as text."""
        parts = [textwrap.fill(text, 100) for text in self.caveats]
        parts += [part for seat in self.seats for part in (_pooled(seat), _by_player(seat))]
        return "\n\n".join(filter(None, [*parts, "\n".join(textwrap.fill(note, 100) for note in self.notes)]))

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. What the plays cannot give is None."""
        verdicts = ("equal_payoffs", "serial_independence")
        seats = [{**vars(seat), **{name: getattr(seat, name) for name in verdicts}} for seat in self.seats]
        return dict(plain({"seats": seats, "caveats": self.caveats, "notes": self.notes}))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each seat and player, with its shares, mean payoffs and tests."""
        import pandas as pd

        rows = []
        for seat in self.seats:
            for player in seat.players:
                plays, payoffs = sum(player.counts), player.payoffs
                row: dict[str, Any] = {"seat": seat.name, "player": player.name, "plays": plays}
                row |= {
                    f"share {name}": n / plays for name, n in zip(seat.actions, player.counts, strict=True)
                }
                row |= {
                    f"payoff {name}": x for name, x in zip(seat.actions, player.mean_payoffs, strict=True)
                }
                row |= {"payoffs_statistic": _statistic(payoffs), "payoffs_df": payoffs.df or math.nan}
                row |= {"payoffs_p": payoffs.p_value, "runs": player.observed_runs}
                row |= {"expected_runs": player.expected_runs, "runs_z": _statistic(player.runs)}
                rows.append(row | {"runs_p": player.runs.p_value})
        return pd.DataFrame(rows).set_index(["seat", "player"])

    def to_csv(self, path: FilePath) -> None:
        """Write `to_frame` for a spreadsheet."""
        write_csv(self.to_frame(), path)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<MinimaxTests: {'; '.join(f'{seat.name}, {_verdict(seat)}' for seat in self.seats)}>"


def _statistic(test: Test) -> float:
    return test.statistic if test.testable else math.nan


def _figure(value: float, form: str = ".4g") -> str:
    return "-" if math.isnan(value) else format(value, form)


def _verdict(seat: SeatTests) -> str:
    def said(p_value: float) -> str:
        chance = "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"
        return "not testable" if math.isnan(p_value) else f"{'not ' * (p_value >= LEVEL)}rejected ({chance})"

    return f"equal payoffs {said(seat.equal_payoffs)}, serial independence {said(seat.serial_independence)}"


def _pooled(seat: SeatTests) -> str:
    plays, tests = sum(seat.counts), {label: getattr(seat, name) for name, label in LABELS.items()}
    rows = [("", "plays", "share", "mean payoff", "adjusted mean")] + [
        (name, f"{count:,.0f}", f"{count / plays:.1%}", _figure(mean), _figure(adjusted))
        for name, count, mean, adjusted in zip(
            seat.actions, seat.counts, seat.mean_payoffs, seat.adjusted_payoffs, strict=True
        )
    ]
    unpaid, alike = all(row[3] == "-" for row in rows[1:]), all(row[3] == row[4] for row in rows[1:])
    return "\n".join(
        [
            f"{seat.name}: {_verdict(seat)}",
            *aligned([row[: 3 if unpaid else 4 if alike else 5] for row in rows]),
            *(f"{label + ':':<29}{test}" for label, test in tests.items() if test.testable),
        ]
    )


def _by_player(seat: SeatTests) -> str:
    if len(seat.players) < 2:
        return ""
    rows = [(seat.name, "plays", "payoffs p", "runs", "expected runs", "runs p")] + [
        (
            player.name,
            f"{sum(player.counts):,.0f}",
            _figure(player.payoffs.p_value, ".3f"),
            _figure(player.observed_runs, ",.0f"),
            _figure(player.expected_runs, ",.1f"),
            _figure(player.runs.p_value, ".3f"),
        )
        for player in sorted(seat.players, key=lambda each: -sum(each.counts))[:MOST_PLAYERS]
    ]
    lines = aligned([row[: 6 if any(row[3] != "-" for row in rows[1:]) else 3] for row in rows])
    if (more := len(seat.players) - MOST_PLAYERS) > 0:
        lines.append(f"and {more:,} more with fewer plays; --table (to_frame() in Python) has them all")
    for name in ("payoffs", "runs"):
        if tests := [test for player in seat.players if (test := getattr(player, name)).testable]:
            failed = sum(test.p_value < LEVEL for test in tests)
            lines.append(
                f"The test of {name} rejects {failed:,} of {len(tests):,} players at {LEVEL:.0%}; "
                f"chance alone would give about {LEVEL * len(tests):,.1f}."
            )
    return "\n".join(lines)
