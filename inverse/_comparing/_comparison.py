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
from ...envs.progress import announced
from .._display._tables import html_table, notebook, plain, reward_tables, tag, write_csv
from .._feasible._sets import FeasibleSet
from .._feasible._support import Distance
from .._result import Fit
from ..text import aligned, listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

#: The last row and column of the cross-play, without and with an opponent.
QRE, RESPONSE = "reference QRE", "reference pair"
_Table = list[tuple[str, ...]]
_SIZES = (
    "Against {} at eta = {}. Distance, scale and STARC compare each player's implied reward with this "
    "reference. Distance is the relative error, and scale the slope on the reference. STARC ignores scale: "
    "it is 0 for a positive multiple of the reference, and 1 for its negative."
)
_PLAY = (
    " TV and KL are to the reference QRE, per decision. 'regularised' is exploitability with the entropy "
    "terms, and 'transfer' is that of the implied reward's QRE."
)
_RESPONSES = (
    " Each player is scored as {} against the given opponent: TV and KL are to the soft best response, and "
    "exploitability is what a best response would gain over it."
)
_SETS = (
    "Intervals and feasible sets at {:g}%{}. With enough data, the model is rejected for any learner that "
    "is not exactly at a QRE. The intervals then describe its best-fitting reward, so even a good learner's "
    "set can exclude the reference. Rank learners by the first table."
)


class Score(NamedTuple):
    """One player against the reference. A figure that the data do not bound, or that needs a game, is NaN.

    With A the advantages of the implied reward, and R those of the reference (see `reward_metric`):

    Attributes:
        distance: |A - R| / |R|.
        scale: <A, R> / <R, R>: how much of the reference reward the player acts on. Below 1, its play is
            too random. `scale_low` and `scale_high` are its interval, which allows for an expert's error.
        tv, kl: To the reference play, averaged over the player's own decisions; KL is from it, in nats.
        exploitability, regularised: Under the reference reward, without and with the entropy terms.
            Against a given opponent, what a best response to it would gain over the player.
        transfer: `regularised` for the QRE of the implied reward.
        holds: Whether the player's feasible set contains the reference reward. Against an expert given as
            plays, whether one reward fits the plays of both.
        rejected: Whether any of the fit's tests rejects the model: of its fit, of action intercepts, of
            equal etas or of the discount. It is None for a reward that was given.
        starc: | A / |A| - R / |R| | / 2, which ignores scale. It is 0 for a positive multiple of the
            reference, 0.707 for an unrelated reward and 1 for the opposite one. `starc_low` and
            `starc_high` are its range over the feasible set, widened by an expert's error.
    """

    distance: float = math.nan
    scale: float = math.nan
    scale_low: float = -math.inf
    scale_high: float = math.inf
    tv: float = math.nan
    kl: float = math.nan
    exploitability: float = math.nan
    regularised: float = math.nan
    transfer: float = math.nan
    holds: bool | None = None
    rejected: bool | None = None
    starc: float = math.nan
    starc_low: float = 0.0
    starc_high: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Players measured against a reference reward.

    Attributes:
        scores, fits, feasible_sets: Each player's, by name. A reward that was given has no fit and no set.
        reference: The QRE of the reference reward, which is in `reference.game`; or its soft best response
            to a given opponent, beside that opponent. None without a game.
        expert: The player whose fitted reward is the reference; None if that was stated.
        eta: For each seat.
        episodes: The number of episodes behind each policy table's expected counts. None without a game.
    """

    scores: Mapping[str, Score]
    fits: Mapping[str, Fit]
    feasible_sets: Mapping[str, FeasibleSet]
    reference: Equilibrium | None
    expert: str | None
    eta: tuple[float, ...]
    concept: str
    level: float
    episodes: int | None
    notes: tuple[str, ...]
    _cross: Floats | None
    #: The seat that faces a given opponent.
    _responder: int | None = None

    @property
    def cross_play(self) -> "pd.DataFrame":
        """What each row gains as player 0, with each column in the other seats, without entropy.

        Under an expert's reward it is the gain over the reference QRE's own payoff.
        """
        import pandas as pd

        if self._cross is None:
            raise ValueError("cross-play needs a game with a table of states, and this comparison has none")
        names = self._cross_names
        return pd.DataFrame(self._cross, pd.Index(names, name="player_0"), pd.Index(names, name="player_1"))

    @cached_property
    @announced("Measuring between feasible sets")
    def set_distances(self) -> dict[tuple[str, str], Distance]:
        """The Hausdorff distance between each two feasible sets, on weights; NaN if one is empty.

        It is a slow search, so the summary leaves it out.
        """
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

    @announced("Finding intervals")
    def to_dict(self) -> dict[str, Any]:
        """Everything as plain JSON values. A figure that the data do not bound is None."""
        players = {name: score._asdict() for name, score in self.scores.items()}
        for name, result in self.fits.items():
            players[name] |= reward_tables(result, self.level)
        names, cross = self._cross_names, None
        if self._cross is not None:
            cross = {a: dict(zip(names, row, strict=True)) for a, row in zip(names, self._cross, strict=True)}
        whole = {
            "players": players,
            "cross_play": cross,
            "set_distances": {
                a: {b: self.set_distances[a, b] for b in self.fits if b != a} for a in self.fits
            },
            "expert": self.expert,
            "eta": self.eta[0] if len(set(self.eta)) == 1 else self.eta,
            "concept": self.concept,
            "level": self.level,
            "episodes": self.episodes,
            "notes": self.notes,
        }
        return dict(plain(whole))

    def plot(self) -> "Figure":
        """The main figures side by side, a row a player."""
        from .._display._plots import plot_comparison

        return plot_comparison(self.scores, self.level, self.reference is not None)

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

    @property
    def _cross_names(self) -> list[str]:
        return [*self.scores, QRE if self._responder is None else RESPONSE]

    def _seat_name(self, seat: int) -> str:
        assert self.reference is not None
        return self.reference.game.seat_names[seat]

    def _parts(self) -> list[tuple[str, _Table]]:
        """Each paragraph of the summary, with the table below it."""
        parts = [self._sizes(), *self._cross_table(), self._intervals()]
        if any("-" in row[1:] for _, table in parts for row in table[1:]):
            parts.append(("A dash marks a score that the data do not bound, or that does not apply.", []))
        return parts + [(note, []) for note in self.notes]

    def _sizes(self) -> tuple[str, _Table]:
        reward = "the true reward" if self.expert is None else f"the reward fitted to {self.expert!r}"
        text = _SIZES.format(reward, listed([f"{each:g}" for each in dict.fromkeys(self.eta)]))
        table: _Table = [
            ("", "distance", "scale", "STARC", "TV", "KL", "exploitability", "regularised", "transfer")
        ]
        for name, s in self.scores.items():
            play = (_shown(x, "#.3g") for x in (s.tv, s.kl, s.exploitability, s.regularised, s.transfer))
            table.append(
                (name, _shown(s.distance, ".1%"), _shown(s.scale, ".3f"), _shown(s.starc, ".3f"), *play)
            )
        if self.reference is None:
            return text, [row[:4] for row in table]
        if self._responder is None:
            return text + _PLAY, table
        return text + _RESPONSES.format(self._seat_name(self._responder)), table

    def _cross_table(self) -> list[tuple[str, _Table]]:
        if self._cross is None:
            return []
        gain = "" if self.expert is None else ", minus the reference's payoff against itself"
        pair = " The reference pair is the soft best response and the opponent." * (
            self._responder is not None
        )
        rows = zip(self._cross_names, self._cross, strict=True)
        table = [("", *self._cross_names), *((name, *(_shown(x, "#.4g") for x in row)) for name, row in rows)]
        return [
            (
                f"Cross-play: the row's expected payoff as {self._seat_name(0)} against the "
                f"column{gain}.{pair}",
                table,
            )
        ]

    def _intervals(self) -> tuple[str, _Table]:
        table: _Table = [
            ("", "scale low", "high", "STARC low", "high", "contains the reference", "model rejected")
        ]
        for name, s in self.scores.items():
            ends = (_shown(end, ".3f") for end in (s.scale_low, s.scale_high, s.starc_low, s.starc_high))
            table.append(
                (name, *ends, *({True: "yes", False: "no", None: "-"}[x] for x in (s.holds, s.rejected)))
            )
        counts = (
            "" if self.episodes is None else f", where a policy table counts as {self.episodes:,} episodes"
        )
        return _SETS.format(100 * self.level, counts), table


def _shown(value: float, form: str) -> str:
    return format(round(value, 9) + 0.0, form).rstrip(".") if math.isfinite(value) else "-"
