"""The result of `compare`."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from ...agents.equilibrium import Equilibrium
from ...envs.archive import FilePath
from ...envs.checks import Floats
from .._display._tables import html_table, notebook, plain, reward_tables, tag, write_csv
from .._feasible._sets import FeasibleSet
from .._feasible._support import Distance
from .._result import Fit
from ..text import aligned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

QRE = "reference QRE"
_Table = list[tuple[str, ...]]
_SIZES = (
    "Against {} and its QRE at eta = {}. Distance and scale are those of the reward that each player acts "
    "as if it had; TV and KL are per decision."
)
_SETS = (
    "Feasible sets at {:g}%, where a policy table counts as {:,} episodes. Enough data rejects any learner "
    "that is not exactly at a QRE. Its set and its scale's interval are then for its best-fitting reward, "
    "and shrink as plays grow, so a good learner's set can miss the reference. Judge by the sizes above."
)


class Score(NamedTuple):
    """One player against the reference. A figure that the data do not bound is NaN.

    With A the advantages of the implied reward, and R those of the reference (see `reward_metric`):

    Attributes:
        distance: |A - R| / |R|.
        scale: <A, R> / <R, R>: how much of the reference reward the player acts on. Below 1, its play is
            too random. `scale_low` and `scale_high` are its interval, which allows for an expert's error.
        tv, kl: To the reference QRE, averaged over the player's own decisions; KL(player || QRE), in nats.
        exploitability, regularised: Under the reference reward, without and with the entropy terms.
        transfer: `regularised` for the QRE of the implied reward.
        holds: Whether the player's feasible set holds the reference reward. Against an expert known from
            plays, whether one reward fits the plays of both.
        rejected: Whether any of the fit's tests rejects the model: of its fit, of action intercepts, of
            equal etas or of the discount.
    """

    distance: float
    scale: float
    scale_low: float
    scale_high: float
    tv: float
    kl: float
    exploitability: float
    regularised: float
    transfer: float
    holds: bool
    rejected: bool


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Players measured against a reference reward.

    Attributes:
        scores, fits, feasible_sets: Each player's, by name.
        reference: The QRE of the reference reward, which is in `reference.game`.
        expert: The player whose fitted reward is the reference; None for the game's own.
        episodes: How many episodes' expected counts stood for each policy table.
    """

    scores: Mapping[str, Score]
    fits: Mapping[str, Fit]
    feasible_sets: Mapping[str, FeasibleSet]
    reference: Equilibrium
    expert: str | None
    level: float
    episodes: int
    notes: tuple[str, ...]
    _cross: Floats

    @property
    def cross_play(self) -> "pd.DataFrame":
        """What each row gains as player 0 against each column, without entropy.

        Under an expert's reward it is the gain over the reference QRE's own payoff.
        """
        import pandas as pd

        names = [*self.scores, QRE]
        return pd.DataFrame(self._cross, pd.Index(names, name="player_0"), pd.Index(names, name="player_1"))

    @cached_property
    def set_distances(self) -> dict[tuple[str, str], Distance]:
        """The Hausdorff distance between each two feasible sets, on weights; NaN if one is empty."""
        found, sets = {}, self.feasible_sets
        for one, other in combinations(sets, 2):
            empty = any(sets[name].radius is not None and sets[name].is_empty for name in (one, other))
            distance = Distance(math.nan, False) if empty else sets[one].distance(sets[other])
            found[one, other] = found[other, one] = distance
        return found

    def to_frame(self) -> "pd.DataFrame":
        """`scores`, a row a player."""
        import pandas as pd

        return pd.DataFrame(list(self.scores.values()), pd.Index(list(self.scores), name="name"))

    def to_csv(self, path: FilePath) -> None:
        """Write `to_frame` for a spreadsheet: names stay text, and an unbounded figure is an empty cell."""
        write_csv(self.to_frame(), path)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain JSON values. A figure that the data do not bound is None."""
        players = {}
        for name, score in self.scores.items():
            players[name] = score._asdict() | reward_tables(self.fits[name], self.level)
        names, eta = [*self.scores, QRE], self.reference.eta
        whole = {
            "players": players,
            "cross_play": {
                a: dict(zip(names, row, strict=True)) for a, row in zip(names, self._cross, strict=True)
            },
            "set_distances": {a: {b: self.set_distances[a, b] for b in players if b != a} for a in players},
            "expert": self.expert,
            "eta": eta[0] if eta[0] == eta[1] else eta,
            "concept": self.reference.concept.name,
            "level": self.level,
            "episodes": self.episodes,
            "notes": self.notes,
        }
        return dict(plain(whole))

    def plot(self) -> "Figure":
        """The main figures side by side, a row a player."""
        from .._display._plots import plot_comparison

        return plot_comparison(self.scores, self.level)

    def summary(self) -> str:
        """The findings as text."""
        parts = (
            "\n".join([textwrap.fill(text, 100), *(aligned(rows) if rows else ())])
            for text, rows in self._parts()
        )
        return "\n\n".join(parts)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {_shown(score.distance, '.1%')}" for name, score in self.scores.items())
        return f"<Comparison: reward distance of {shown}>"

    def _repr_html_(self) -> str:
        return notebook(
            tag("p", text) + (html_table(rows[0], rows[1:]) if rows else "") for text, rows in self._parts()
        )

    def _parts(self) -> list[tuple[str, _Table]]:
        """Each paragraph of the summary, with the table below it."""
        reward = "the true reward" if self.expert is None else f"the reward fitted to {self.expert!r}"
        eta = " and ".join(f"{each:g}" for each in dict.fromkeys(self.reference.eta))
        gain = "" if self.expert is None else ", beyond what the QRE gains against itself"
        sizes: _Table = [("", "distance", "scale", "TV", "KL", "exploitability", "regularised", "transfer")]
        sets: _Table = [("", "scale low", "high", "holds the reference", "model rejected")]
        for name, s in self.scores.items():
            figures = (_shown(x, "#.3g") for x in (s.tv, s.kl, s.exploitability, s.regularised, s.transfer))
            sizes.append((name, _shown(s.distance, ".1%"), _shown(s.scale, ".3f"), *figures))
            ends = (_shown(end, ".3f") for end in (s.scale_low, s.scale_high))
            sets.append((name, *ends, "yes" if s.holds else "no", "yes" if s.rejected else "no"))
        names = [*self.scores, QRE]
        rows = zip(names, self._cross, strict=True)
        cross: _Table = [("", *names), *((name, *(_shown(x, "#.4g") for x in row)) for name, row in rows)]
        parts = [
            (_SIZES.format(reward, eta), sizes),
            (f"Cross-play: what the row gains as player_0{gain}.", cross),
            (_SETS.format(100 * self.level, self.episodes), sets),
        ]
        if len(self.scores) > 1:
            parts.append(("Hausdorff distances between the sets, on weights.", self._apart()))
        if any("-" in row[1:] for _, table in parts for row in table[1:]):
            parts.append(("A dash is a figure that the data do not bound.", []))
        return parts + [(note, []) for note in self.notes]

    def _apart(self) -> _Table:
        names = list(self.scores)
        table: _Table = [("", *names[:-1])]
        for i, name in enumerate(names[1:], 1):
            found = (self.set_distances[name, other] for other in names[:i])
            cells = [str(each) if math.isfinite(each.value) else "-" for each in found]
            table.append((name, *cells, *[""] * (len(names) - 1 - i)))
        return table


def _shown(value: float, form: str) -> str:
    return format(round(value, 9) + 0.0, form).rstrip(".") if math.isfinite(value) else "-"
