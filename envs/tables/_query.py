"""The one query that plays of every format and length pass through.

It fills in blanks, pairs the players' rows, and gives each row what follows it in its episode. Only its
last stage depends on the length: rows are kept one by one, or equal ones are tallied. Cells stay as they
were written, for `Table` to interpret. A column `bad_ROLE` holds a faulty cell of that role after a "!".
"""

from collections.abc import Sequence
from dataclasses import dataclass

from .._episodes import NEXT, REPEATED, SKIPPED
from ..checks import Pair
from ._sql import literal
from .cells import THOUSANDS
from .options import CLUSTERS, MEASURES, is_action

MAX_GROUPS = 20_000_000
#: DuckDB's estimate of a number of distinct rows is seldom too high by this factor.
ESTIMATE_MARGIN = 1.5
#: Checksums are compared modulo this, which is also the odds against a fault passing unseen.
CHECKSUM = 1 << 32
#: The columns of a tally that add up.
SUMS = ("rows", "enters", "leaves")
#: The `gap` of a row without a step whose episode goes on in another file.
ELSEWHERE = 3
STEP = "TRY_CAST(step AS DOUBLE)"
#: A column's numbers, or its ISO times in seconds.
_MOMENT = "coalesce(TRY_CAST({0}::VARCHAR AS DOUBLE), epoch(TRY_CAST({0}::VARCHAR AS TIMESTAMPTZ)))"
_TIME = _MOMENT.format("time")
_PLAIN_NUMBER = r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]{1,2})?"


@dataclass(frozen=True)
class Query:
    """How to read a log whose source has the columns `roles`.

    Attributes:
        ignored: Roles that at most help to pair rows.
        filled: A blank label stands for the one above it, but a blank action only left of another action.
            The `roles` are in the table's order.
        seats: If each player has a row of its own, the names of each seat, in lower case.
        linked: Give each row its `gap`, and the next step's state and contexts as `then_state`...
        apart: Each file has rounds and episodes of its own.
        clustered: Each episode is a cluster.
        kept: Keep the rows one by one.
        chosen: Conditions chose the rows, which can change their order.
        steps: Keep the step in a tally. In a stationary game it only orders an episode.
        absent: Numbers that mark a missing value, and so are not averaged.
        span: For `_shortcuts`: the steps at which episodes seem to start and to stop.
    """

    roles: Sequence[str]
    ignored: Sequence[str] = ()
    filled: bool = False
    seats: Sequence[Sequence[str]] = ()
    linked: bool = False
    apart: bool = False
    clustered: bool = False
    kept: bool = True
    chosen: bool = False
    steps: bool = True
    absent: Sequence[float] = ()
    span: Pair[int] | None = None

    @property
    def round_keys(self) -> list[str]:
        """The roles that the rows of one round share. Without any, no rows are paired."""
        keys = [role for role in ("round", "episode", "step") if role in self.roles]
        keys += ["time"] if keys == ["episode"] and "time" in self.roles else []
        return keys if self.seats and keys != ["step"] else []

    @property
    def by(self) -> str | None:
        """The id whose rows must be seen together."""
        if self.linked or "episode" in self.round_keys:
            return "episode"
        return "round" if self.round_keys else None

    @property
    def numbered(self) -> bool:
        """Whether the order of the rows matters."""
        return self.kept or self.filled or (self.linked and {"step", "time"}.isdisjoint(self.roles))

    @property
    def episode(self) -> str:
        return "episode, part" if self.apart else "episode"

    def rows(self) -> tuple[str, list[str]]:
        """The table with a row for each round, and its columns beside `place` and `part`."""
        rows, columns = "plays", list(self.roles)
        if self.filled:
            rows = self._filled(rows)
        if self.seats:
            rows, columns = self._paired(rows)
        return rows, [name for name in columns if name not in self.ignored]

    def sql(self) -> str:
        rows, columns = self.rows()
        apart = ("episode", "step", "time", "ordinal", "reward", *MEASURES)
        keys = [name for name in columns if name not in apart]
        measures = [role for role in MEASURES if role in columns]
        if self.span is not None and not self.linked:
            return self._checksummed(keys, measures)
        if self.clustered:
            keys.append("episode AS cluster")
        if "episode" in columns:
            keys.append("episode IS NULL AS unnamed")
        if "step" in columns:
            keys.append(_fault("step", f"{STEP} BETWEEN 0 AND 2 ** 53 AND {STEP} = floor({STEP})"))
        if "time" in columns:
            keys.append(_fault("time", f"isfinite({_TIME})"))
        if self.linked:
            rows, links = self._linked(rows, columns)
            keys += links
        if (self.kept or self.steps) and ("step" in columns or self.linked):
            keys.append(f"{STEP} AS step")
        if not self.kept:
            return self._tallied(rows, keys, measures)
        keys += [role for role in ("episode", "reward", *MEASURES) if role in columns]
        keys += [f"{_MOMENT.format('ordinal')} AS ordinal"] * ("ordinal" in columns)
        order = " ORDER BY place" if self.filled or self.round_keys or self.linked or self.chosen else ""
        return f"SELECT {', '.join(keys)}, place FROM {rows}{order}"

    def size_sql(self) -> str | None:
        """A quick estimate of the rows in the tally, if clusters or contexts can make them many."""
        rows, columns = self.rows()
        many = [name for name in columns if name.startswith(("cluster", "context_"))] + [
            "episode"
        ] * self.clustered
        cells = [name for name in columns if name == "state" or is_action(name)]
        return f"SELECT approx_count_distinct(hash({', '.join(many + cells)})) FROM {rows}" if many else None

    def _filled(self, rows: str) -> str:
        actions = list(filter(is_action, self.roles))
        named = ("state", "infoset", "seat", "round", "ordinal", "episode", "step", *CLUSTERS)
        repeats = {role: "true" for role in self.roles if role in named or role.startswith("context_")}
        for i, role in enumerate(actions[:-1]):
            repeats[role] = f"NOT ({' AND '.join(map(_is_blank, actions[i + 1 :]))})"
        fills = [
            f"if({repeats[role]}, last_value(if({_is_blank(role)}, NULL, {role}) IGNORE NULLS) "
            f"OVER (PARTITION BY part ORDER BY place), {role}) AS {role}"
            for role in repeats
        ]
        replaced = f"REPLACE ({', '.join(fills)})" if fills else ""
        return f"(SELECT * {replaced} FROM {rows} WHERE NOT ({' AND '.join(map(_is_blank, self.roles))}))"

    def _paired(self, rows: str) -> tuple[str, list[str]]:
        """The players' rows side by side. In a `clash` a seat has two; `differs` names what they dispute."""
        keys, seats = self.round_keys, range(len(self.seats))
        merge = "max({})".format if keys else "({})".format

        def own(role: str, seat: int) -> str:
            return merge(f"CASE WHEN sits = {seat} THEN {role} END")

        picks = {f"action_{seat}": own("action", seat) for seat in seats}
        picks |= {role: own(role, 0) for role in ("reward", *MEASURES) if role in self.roles}
        if "cluster" in self.roles:
            picks |= {f"cluster_{seat}": own("cluster", seat) for seat in seats}
        shared = [role for role in self.roles if role not in (*picks, *keys, "seat", "action", "cluster")]
        picks |= {role: role for role in keys} | {role: merge(role) for role in shared}
        unseated = f"CASE WHEN sits IS NULL AND NOT {_is_blank('action')} THEN concat('!', seat::VARCHAR) END"
        picks["bad_seat"] = merge(unseated)
        if keys:
            picks["clash"] = " OR ".join(f"count(*) FILTER (sits = {seat}) > 1" for seat in seats)
            alike = [role for role in shared if role not in ("time", "ordinal")]
            cases = (f"WHEN min({role}) <> max({role}) THEN '{role}'" for role in alike)
            picks["differs"] = f"CASE WHEN false THEN '' {' '.join(cases)} END"
        if "round" in keys:
            picks["bad_round"] = "CASE WHEN round IS NULL THEN '!' END"
        name = "lower(trim(seat::VARCHAR))"
        sits = " ".join(f"WHEN list_contains({literal(self.seats[i])}, {name}) THEN {i}" for i in seats)
        selected = ", ".join(f"{sql} AS {column}" for column, sql in picks.items())
        grouped = f"GROUP BY {', '.join(keys)}{', part' if self.apart else ''}" if keys else ""
        first = "min(place) AS place, min(part) AS part" if keys else "place, part"
        paired = (
            f"(SELECT {selected}, {first} FROM (SELECT *, CASE {sits} END AS sits FROM {rows}) {grouped})"
        )
        return paired, [column for column in picks if column != "round"]

    def _linked(self, rows: str, columns: list[str]) -> tuple[str, list[str]]:
        """`rows` with what follows each in its episode, and the names of those columns."""
        carried = [role for role in columns if role == "state" or role.startswith("context_")]
        order = STEP if "step" in columns else _TIME if "time" in columns else "place"
        if "step" in columns:
            gap = f"greatest({REPEATED}, least({SKIPPED}, lead({order}) OVER w - {order}))"
        elif "time" in columns:
            gap = f"if(lead({order}) OVER w = {order}, {REPEATED}, {NEXT})"
        else:
            gap = f"if(lead(part) OVER w = part, {NEXT}, {ELSEWHERE})"
        window = f"PARTITION BY {self.episode} ORDER BY {order}{', place' if order != 'place' else ''}"
        ids = f"hash({self.episode})" if self.apart else "episode"
        goes_on = f"lead({ids}) OVER w = {ids} AND episode IS NOT NULL"
        links = {f"then_{role}": f"CASE WHEN {goes_on} THEN lead({role}) OVER w END" for role in carried}
        links["gap"] = f"CASE WHEN {goes_on} THEN {gap} END"
        if self.span is not None:
            # Taken as they come, rows are linked rightly if each that `begins` a run is at the first step.
            window = ""
            links["begins"] = f"CASE WHEN lag({ids}) OVER w IS DISTINCT FROM {ids} THEN {STEP} END"
        added = [f"{sql} AS {name}" for name, sql in links.items()]
        added += [] if "step" in columns else ["row_number() OVER w - 1 AS step"]
        return f"(SELECT *, {', '.join(added)} FROM {rows} WINDOW w AS ({window}))", list(links)

    def _tallied(self, rows: str, keys: list[str], measures: list[str], more: Sequence[str] = ()) -> str:
        """Equal rows as one. Measures are averaged, with an example of each way in which they are written."""
        sums = ["count(*) AS rows", "min(place) AS place", *more]
        for role in measures:
            value, form = _measure(role, self.absent)
            keys = [*keys, f"{form} AS {role}_form"]
            sums += [f"arg_min({role}, place) AS {role}", f"avg({value}) AS {role}_mean"]
            sums += [f"var_pop({value}) AS outcome_spread"] if role == "outcome" else []
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        groups = f"SELECT {', '.join(keys + sums)} FROM {rows} GROUP BY {positions} LIMIT {MAX_GROUPS + 1}"
        return f"FROM ({groups}) ORDER BY {positions}"

    def _checksummed(self, keys: list[str], measures: list[str]) -> str:
        """The tally that `_shortcuts` checks. Its sums are of a hash of each row's episode and step."""
        assert self.span is not None

        def checksum(name: str, *hashed: str) -> str:
            # The hash of 0 is 0, hence the ~.
            return f"(sum(~hash({', '.join((self.episode, *hashed))})) % {CHECKSUM})::BIGINT AS {name}"

        if self.steps:  # Where the step is a key, it need not be hashed in.
            tally = self._tallied(
                "plays", [*keys, "step"], measures, [checksum("enters"), checksum("leaves")]
            )
            return f"SELECT * REPLACE ({STEP} AS step) FROM ({tally})"
        ends = [f"{STEP} = {self.span[0]:d} AS opens", f"{STEP} = {self.span[1]:d} AS closes"]
        return self._tallied(
            "plays", keys + ends, measures, [checksum("enters", STEP), checksum("leaves", f"{STEP} + 1")]
        )


def _is_blank(role: str) -> str:
    return f"coalesce(trim({role}::VARCHAR) = '', true)"


def _fault(role: str, sound: str) -> str:
    return f"CASE WHEN {sound} THEN NULL ELSE concat('!', {role}::VARCHAR) END AS bad_{role}"


def _measure(role: str, absent: Sequence[float]) -> Pair[str]:
    """A cell's value if it is plainly a number, and a text that is equal for cells that are read alike."""
    cell, typed = f"trim({role}::VARCHAR)", f"typeof({role}) = 'DOUBLE'"
    written = f"if(regexp_full_match({cell}, '{_PLAIN_NUMBER}'), replace({cell}, ',', '.')::DOUBLE, NULL)"
    value = f"if({typed}, if(isfinite({role}::DOUBLE), {role}::DOUBLE, NULL), {written})"
    if absent:
        value = f"if(list_contains({list(absent)}::DOUBLE[], {value}), NULL, {value})"
    marks = f"contains({cell}, ','), contains({cell}, '.'), regexp_full_match({cell}, '{THOUSANDS.pattern}')"
    form = f"if({typed}, if({value} < 0, '-', '+'), concat(' ', sign({value}), {marks}))"
    return value, f"if({value} IS NULL, {cell}, {form})"


def check_size(groups: int) -> None:
    if groups > MAX_GROUPS:
        raise ValueError(
            f"the plays have over {MAX_GROUPS:,} distinct rows, the limit for a long log; use fewer "
            "clusters or contexts. Episodes of several rounds are clusters, unless you give --no-cluster "
            "(columns={'cluster': None} in Python)"
        )
