"""A table of plays, read and checked as far as it can be without a game."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._checks import SEATS, Bools, Floats, Ints, Pair, position, whole
from ._cells import BLANK, UNKNOWN, Coded
from ._episodes import APART, chained, checked_gaps, following_states, link
from ._formats import no_header
from ._part import Part
from ._sources import is_dask, open_parts
from ._stream import Plan, dask_parts, repeats, restarts, tally
from ._table import Table, choose, listed, unused

KEPT_ROWS = 1_000_000
HEAD_ROWS = 10_000
_SEQUENCE = ("episode", "step", "next_state", "terminated", "truncated")
_CLUSTERS = ("cluster", "cluster_0", "cluster_1")
_COMMON = ("state", "action_0", "action_1", "count", *_CLUSTERS, "reward", "outcome", "outcome_variance")
_DECISION = ("seat", "infoset", "action")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read the two tables; `read_tables` describes each."""

    columns: Mapping[str, str | None] | None = None
    horizon: int | None = None
    discount: float | None = None
    independent_rounds: bool = False
    outcome: str | None = None
    context: Sequence[str] = ()
    covariates: Sequence[str] = ()
    aggregate: bool | None = None

    def __post_init__(self) -> None:
        for name in ("context", "covariates"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for role in self.columns or ():
            position("column to map called", role, (*_COMMON, *_SEQUENCE, *_DECISION, "payoff"))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", whole("horizon", self.horizon))
        if self.independent_rounds and self.has_length:
            raise ValueError("independent rounds have no horizon and no discount; give one or the other")
        if self.outcome is not None and self.covariates:
            raise ValueError("an outcome is averaged in each cell, so it takes a context but no covariates")

    @property
    def has_length(self) -> bool:
        return self.horizon is not None or self.discount is not None

    @property
    def contexts(self) -> list[str]:
        """The columns that tell states apart: contexts, then covariates."""
        return list(dict.fromkeys([*self.context, *self.covariates]))


@dataclass
class Log:
    """The plays' columns with the user's labels. Each is None where the table has none.

    Attributes:
        plain: The `Rollouts` columns that need no game to be understood, such as `count`.
        gap: The steps to the episode's next row; NaN at its last.
    """

    table: Table
    state: Coded | None
    actions: Pair[Coded]
    next_state: Coded | None
    contexts: list[tuple[str, Coded]]
    step: Ints | None
    gap: Floats | None
    plain: dict[str, Any] = field(default_factory=dict)

    @property
    def count(self) -> Floats:
        return np.asarray(self.plain.get("count", np.broadcast_to(1.0, len(self.table))))

    def flag(self, role: str) -> Bools:
        return np.asarray(self.plain.get(role, np.zeros(len(self.table), dtype=bool)))

    def final(self, horizon: int | None) -> Bools:
        """The rows at the last step of the horizon."""
        if horizon is None or self.step is None:
            return np.full(len(self.table), horizon == 1)
        return np.asarray(self.step == horizon - 1)

    def stops(self, horizon: int | None) -> Bools:
        """The rows after which an episode stops early with no next state, and nothing says why."""
        stops = ~self.final(horizon) & ~self.flag("truncated") & ~self.flag("terminated")
        if self.next_state is not None:
            stops &= self.next_state.codes == BLANK
        if self.gap is not None:
            return stops & np.isnan(self.gap)
        # With no episodes to follow, a blank stands out only in a full row, among next states that are given.
        given = self.next_state is not None and bool(self.next_state.labels)
        return np.asarray(stops & given & (self.actions[0].codes >= 0) & (self.actions[1].codes >= 0))

    def endings(self, horizon: int | None) -> Bools:
        """The rows at which an episode is marked as ended, or stops unmarked, before the horizon."""
        if "terminated" in self.plain:
            return self.flag("terminated") & ~self.final(horizon)
        return self.stops(horizon)


def read_log(source: Any, options: Options, horizon: int | None, *, tree: bool = False) -> Log:
    """The plays in `source`, for a game of this `horizon`: row by row if they are few, else as counts."""
    mapped = {role: name for role, name in (options.columns or {}).items() if role != "payoff"}
    mapped |= {f"context_{i}": name for i, name in enumerate(options.contexts)}
    if options.outcome is not None:
        mapped["outcome"] = options.outcome
    dask_frame = None
    if is_dask(source):
        dask_frame = source if source.index.name in (None, *source.columns) else source.reset_index()
        parts = dask_parts(dask_frame, "the plays", HEAD_ROWS)
    else:
        parts = open_parts(source, anchors(mapped, "action" if tree else None), "the table of plays")
    headers = _headers(parts, mapped, options, tree)

    episode = choose(parts, ("episode",), mapped).get("episode")
    rounds = horizon == 1 and episode is not None and {*headers, *mapped}.isdisjoint(_CLUSTERS)
    if rounds and episode is not None and (rounds := repeats(parts, episode, dask_frame)):
        headers["cluster"] = episode

    many = sum(part.rows for part in parts) > KEPT_ROWS
    if dask_frame is None and not (many and options.aggregate is not False):
        log = _parsed(Table.load(parts, headers), options, horizon, tree)
    elif options.aggregate is False:
        raise ValueError("a Dask frame is always reduced to counts; to keep its rows, pass frame.compute()")
    else:
        log = _streamed([part.scanned() for part in parts], headers, options, horizon, tree, dask_frame)
    if rounds:
        log.table.notes.append(
            "Rounds repeat within episodes, so each episode is a cluster. "
            "--no-cluster (cluster=False in Python) takes the rounds as independent."
        )
    if not tree:
        _note_unseen(log)
    spare = unused(parts[0], headers)
    if "reward" in headers and "reward" not in log.plain:
        spare.append(headers["reward"])
    if spare:
        log.table.notes.append(f"Columns of {log.table.name} that were not used: {listed(spare)}.")
    return log


def _note_unseen(log: Log) -> None:
    unseen = [action.codes == BLANK for action in log.actions]
    for seat, rows in zip(SEATS, unseen, strict=True):
        if rows.all():
            log.table.notes.append(f"The plays hold no action of {seat}.")
    if neither := log.count[unseen[0] & unseen[1]].sum():
        log.table.notes.append(f"In {neither:,.0f} step(s), neither seat's action was seen.")


def anchors(mapped: Mapping[str, str | None], *more: str | None) -> list[str]:
    """The names that mark a table's header."""
    roles = [role for role in (*more, "action_0", "action_1") if role]
    return list(dict.fromkeys([*roles, *filter(None, map(mapped.get, roles))]))


def _headers(
    parts: Sequence[Part], mapped: dict[str, str | None], options: Options, tree: bool
) -> dict[str, str]:
    headers = choose(parts, (*_COMMON, *_SEQUENCE, *(_DECISION if tree else ())), mapped)
    name = parts[0].name
    if not {"action_0", "action_1", "action"} & set(headers):
        raise no_header(name, anchors({}, "action" if tree else None), parts[0].header)
    needs = {"action": _DECISION, "next_state": ("state",)}
    for role, needed in needs.items():
        if role in headers and (missing := [other for other in needed if other not in headers]):
            raise ValueError(f"{name} has a {role} column, so it needs a {missing[0]} column too")
    dropped = set(_SEQUENCE) if options.independent_rounds else {"next_state"} if tree else set()
    if "outcome" not in headers or not ("outcome" in mapped or "outcome_variance" in headers):
        dropped |= {"outcome", "outcome_variance"}
    if "action_0" not in headers and "action_0" not in mapped and parts[0].find("action_2"):
        raise ValueError(
            f"{name} has action_1 and action_2, but the seats are action_0 and action_1; map both"
        )
    return {role: column for role, column in headers.items() if role not in dropped}


def _streamed(
    parts: Sequence[Part],
    headers: dict[str, str],
    options: Options,
    horizon: int | None,
    tree: bool,
    frame: Any,
) -> Log:
    """Count a long log. Its episodes are followed row by row only if checksums cannot show them sound."""
    plan = Plan(headers, steps=horizon is not None, linked=False)
    rows = Table.load(parts[:1], headers, HEAD_ROWS)
    if "next_state" not in headers and horizon != 1:
        rows.columns.pop("episode", None)  # The steps that the head lacks may come later.
    head = _parsed(rows, options, horizon, tree, whole_log=False) if len(rows) else None
    log = None
    if "episode" not in headers or horizon == 1 or tree:
        log = _parsed(tally(parts, plan, frame), options, horizon, tree)
    elif "step" in headers and head is not None and head.step is not None:
        plan = replace(plan, last=int(head.step.max()))
        spanned = replace(plan, span=(int(head.step.min()), int(head.step.max())))
        if not restarts(parts, spanned, frame):
            plan = spanned
            if "next_state" in headers:
                log = _parsed(tally(parts, plan, frame), options, horizon, tree)
                log = log if _sound(log, horizon) else None
    log = log or _parsed(_linked(parts, replace(plan, linked=True), frame), options, horizon, tree)
    log.table.notes.append("The plays were reduced to counts.")
    return log


def _linked(parts: Sequence[Part], plan: Plan, frame: Any) -> Table:
    """The tally of a log's linked rows. Most logs list one episode after another, and need no sort."""

    def twice(table: Table) -> bool:
        return bool(((table.parsed("gap")[0] == 0) & table.parsed("fault_episode")[1]).any())

    if frame is None and plan.span is not None:
        table = tally(parts, plan)
        if not (twice(table) or table.flags("stray").any()):
            return table
    table = tally(parts, plan := replace(plan, span=None), frame)
    if frame is None and len(parts) > 1 and twice(table):
        table = tally(parts, replace(plan, apart=True))
        table.notes.append(APART)
    return table


def _sound(log: Log, horizon: int | None) -> bool:
    """Whether every row says where its episode went, and the episode went there."""
    assert log.state is not None
    assert log.next_state is not None
    told = log.final(horizon) | log.flag("terminated") | log.flag("truncated")
    following = np.where(told, UNKNOWN, log.next_state.within(log.state.labels))
    contexts = [column for _, column in log.contexts]
    return BLANK not in following and chained(log.table, log.step, log.state, following, contexts)


def _parsed(table: Table, options: Options, horizon: int | None, tree: bool, whole_log: bool = True) -> Log:
    table = table.without_empty_rows()
    for role in ("episode", "step", "outcome", "outcome_variance"):
        if f"fault_{role}" in table:
            _check_fault(table, role)
    plain = _plain_columns(table)
    if "episode" in table:
        plain["episode"] = table.ids("episode") if tree else link(table)

    unseen = Coded(np.broadcast_to(BLANK, len(table)), [])
    first, second = (table.labels(r, blanks=True) if r in table else unseen for r in ("action_0", "action_1"))
    if "action" not in table and "episode" not in table.headers:
        table.check(
            (first.codes < 0) & (second.codes < 0), "action_0", "neither seat has an action in this row"
        )
    if options.outcome is not None:
        for role, action in (("action_0", first), ("action_1", second)):
            table.check(action.codes < 0, role, f"{role} is missing, and an outcome needs both actions")
    state = table.labels("state") if "state" in table else None
    following = table.labels("next_state", blanks=True) if "next_state" in table else None
    contexts = [
        (name, table.labels(f"context_{i}").merged(plain.get("count")))
        for i, name in enumerate(options.contexts)
    ]

    step, gap = table.whole("step") if "step" in table else None, None
    if horizon == 1:
        _check_one_step(table, step, following, options)
        step, following = step if "step" in table.headers else None, None
    elif "gap" in table:
        gap = checked_gaps(table)
        following = None if state is None else following_states(table, following, gap)
    if step is not None and horizon is not None and whole_log:
        step = _counted_from_zero(table, step, horizon)
    return Log(table, state, (first, second), following, contexts, step, gap, plain)


def _check_fault(table: Table, role: str) -> None:
    needed = {"episode": "an id", "step": "a whole number of at least 0"}.get(role, "a number, as in 1234.5")
    bad = table.labels(f"fault_{role}", blanks=True).codes != BLANK
    table.check(
        bad, role, lambda row: f"it is {table.cell(f'fault_{role}', row)[1:]!r}, and must be {needed}"
    )


def _plain_columns(table: Table) -> dict[str, Any]:
    plain: dict[str, Any] = {role: table.flags(role) for role in ("terminated", "truncated") if role in table}
    for role in ("count", "outcome", "outcome_variance"):
        if role in table:
            plain[role] = table.numbers(role)
            if role != "outcome":
                table.check(plain[role] < 0, role, "it cannot be negative; the nearest valid value is 0")
    if "count" in plain and (plain["count"] != np.floor(plain["count"])).any():
        table.notes.append(
            "Some counts are not whole. Intervals take them as numbers of plays, not as shares."
        )
    if "rows" in table:
        plain["count"] = plain.get("count", 1.0) * table.numbers("rows")
    if "count" in plain and not plain["count"].any():
        raise ValueError(f"every count in {table.name} is 0, so there are no plays")
    if "outcome" in plain:
        plain.setdefault("outcome_variance", np.zeros(len(table)))
    plain |= {role: table.ids(role) for role in _CLUSTERS if role in table}
    if "reward" in table and np.isfinite(reward := table.parsed("reward")[0]).all():
        plain["reward"] = reward
    return plain


def _check_one_step(table: Table, step: Ints | None, following: Coded | None, options: Options) -> None:
    """Plays that move on from step to step are not taken for a one-step game unasked."""
    remedy = (
        "the plays have steps or next states, but the game has no length. Give --horizon (the number of "
        "steps), --discount (no last step), or --independent-rounds if each row is a game of its own; "
        "in Python, horizon=, discount= or independent_rounds=True"
    )
    if step is not None and options.horizon is None:
        table.check(step > 0, "step" if "step" in table.headers else "episode", remedy)
    if step is not None and "step" not in table.headers:
        _counted_from_zero(table, step, 1)
    if following is not None and options.horizon is None:
        table.check(following.codes >= 0, "next_state", remedy)


def _counted_from_zero(table: Table, step: Ints, horizon: int) -> Ints:
    if step.min() == 1 and step.max() == horizon:
        table.notes.append(f"Steps run from 1 to {horizon}, and are read as 0 to {horizon - 1}.")
        return step - 1
    table.check(
        step >= horizon,
        "step" if "step" in table.headers else "episode",
        lambda row: (
            f"this is step {step[row]}, but steps run from 0 to {horizon - 1} at horizon {horizon}; "
            "give a longer --horizon, or --independent-rounds"
        ),
    )
    if step.min() > 0:
        table.notes.append(
            f"No play has step 0. Steps count from 0, so the first {step.min()} went unseen; "
            f"if yours count from {step.min()}, subtract that."
        )
    return step
