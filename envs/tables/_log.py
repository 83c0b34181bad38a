"""A table of plays, interpreted as far as it can be without a game."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._episodes import LAST, NEXT, Endings
from .._names import Contexts, ReadOnly
from ..checks import Bools, Floats, Ints, Labels
from ..groups import distinct_rows
from ._bins import put_in_bins
from ._counts import counted
from ._labels import BLANK, UNKNOWN, Coded, listed, unknown
from ._load import NO_LENGTH, load, seat_spellings
from ._query import ELSEWHERE
from ._roles import Setting, unused
from ._source import PLACE_BITS
from ._table import Table
from .cells import THOUSANDS, number, shortest
from .options import CLUSTERS, MEASURES, MISSING, Options, is_action

#: The level of a context whose cell is missing.
NO_CONTEXT = "NA"
_DIGIT = re.compile(r"\d")
_MINIMAX = "'quantal minimax' (inverse.minimax_tests in Python) tests the outcomes of one seat"
_NEEDS_ID = (
    "every row needs an id; if a blank stands for the one above, say --blanks above (blanks= in Python)"
)


@dataclass
class Log:
    """The plays' columns with the user's labels. Each is None where the table has none.

    Attributes:
        next_state: As given, or else `then`. One that only cut-off rows name, and no play is in, is blank.
        gap, then: What follows each row in its episode, as in `Links`.
        plain: The `Rollouts` columns that need no game to be understood, such as `count`.
    """

    table: Table
    options: Options
    setting: Setting
    state: Coded | None
    actions: list[Coded]
    contexts: list[tuple[str, Coded]]
    step: Ints | None
    next_state: Coded | None
    gap: Ints | None
    then: Coded | None
    plain: dict[str, Any]

    @property
    def count(self) -> Floats:
        return np.asarray(self.plain.get("count", np.broadcast_to(1.0, len(self.table))))

    def flag(self, role: str) -> Bools:
        return np.asarray(self.plain.get(role, np.zeros(len(self.table), dtype=bool)))

    def context_values(self, rows: Ints) -> Contexts:
        """Each context in these rows: numbers, NaN where missing, if all its labels are; and else text."""
        columns = {}
        for i, (name, context) in enumerate(self.contexts):
            role = f"context_{i}"
            if name in self.options.covariates:
                columns[name] = self.table.numbers(role)[rows]
                continue
            values = self.table.parsed(role)[0]
            words = context.through([not _DIGIT.search(label) for label in context.labels], True)
            missing = context.through([label == NO_CONTEXT for label in context.labels], True)
            numeric = (missing | (np.isfinite(values) & ~words)).all() and not missing.all()
            columns[name] = values[rows] if numeric else np.array(context.labels)[context.codes[rows]]
        return columns

    @cached_property
    def final(self) -> Bools:
        """The rows at the last step of the horizon."""
        horizon = self.setting.horizon
        if horizon is None or self.step is None:
            return np.full(len(self.table), horizon == 1)
        return np.asarray(self.step == horizon - 1)

    @cached_property
    def endings(self) -> Endings:
        """How episodes stop before the horizon. Only a row with every action needs to say."""
        if self.next_state is not None:
            unknown = self.next_state.codes == BLANK
        else:
            unknown = np.ones(len(self.table), dtype=bool) if self.gap is None else self.gap != NEXT
        flags = (self.plain.get(role) for role in ("terminated", "truncated"))
        found = Endings.of(unknown, self.gap, *flags, stops=self.options.stops).among(~self.final)  # type: ignore[misc]
        full = np.all([action.codes != BLANK for action in self.actions], axis=0)
        return found._replace(unmarked=found.unmarked & full & (self.count > 0))


def read_log(plays: Any, options: Options, setting: Setting) -> Log:
    table = _without_idle_rows(_with_missing_cells(load(plays, options, setting), options, setting), options)
    _check_keys(table, options, setting)
    table, count = counted(table, options, setting, _actions(table, setting))
    actions = _actions(table, setting)
    if "outcome" in table and not setting.gameless:
        for role, action in zip(setting.actions, actions, strict=True):
            problem = f"{role} is missing, and a fit of outcomes needs every action. {_MINIMAX}"
            table.check(action.codes == BLANK, role, problem)
    plain = (
        _plain_columns(table, setting.gameless or not options.independent_rounds)
        | _clusters(table, actions)
        | _rounds(table, options)
        | ({} if count is None else {"count": count})
    )
    plain["id_names"] = ReadOnly(pair for role in CLUSTERS if role in table for pair in table.id_names(role))
    _check_decimal_names(table, options, setting)
    for name, bins in options.bins.items():
        plays = np.ones(len(table)) if count is None else count
        put_in_bins(table, f"context_{options.contexts.index(name)}", bins, plays, NO_CONTEXT)
    state = table.labels("state") if "state" in table else None
    contexts = [(name, table.labels(f"context_{i}").merged(count)) for i, name in enumerate(options.contexts)]

    given = table.labels("next_state", blanks=True) if "next_state" in table else None
    step: Ints | None = table.parsed("step")[0].astype(np.int64) if "step" in table else None
    gap = then = None
    if setting.horizon == 1:
        _check_one_step(table, step, given, options)
        given = None
    elif "gap" in table:
        gap, then = _links(table, contexts)
    if given is not None and state is not None and setting.open_ended:
        given = _without_unplayed(given, setting.known.get("state", state.labels), plain)
    following = then if given is None else given if then is None else given.otherwise(then)
    if step is not None and setting.horizon is not None:
        step = _counted_from_zero(table, step, options, setting.horizon)
    log = Log(table, options, setting, state, actions, contexts, step, following, gap, then, plain)
    _add_notes(log)
    return log


def _with_missing_cells(table: Table, options: Options, setting: Setting) -> Table:
    """`table` with a blank for each word of `options.missing` that is not one of the game's labels."""
    numeric = any(np.isfinite(number(word)) for word in options.missing)
    contexts = set(options.labelled_contexts)
    for name, column in table.columns.items():
        role = name.removeprefix("then_").replace("next_state", "state")
        if role in ("episode", "step", *CLUSTERS) or not (role in table.source.headers or is_action(role)):
            continue
        if not (isinstance(column, Coded) or numeric or role in contexts):
            continue
        labels = table.labels(name, blanks=True)
        words = set(options.missing).intersection(labels.labels)
        if role in setting.known and words:
            known = {str(label).casefold() for label in setting.known[role]}
            words = {word for word in words if word.casefold() not in known}
        elif (is_action(role) or role in contexts) and options.missing == MISSING:
            words.discard("None")  # It is a common name for a choice or a condition, and the notes list it.
        labels = labels.without(words)
        if role in contexts:
            labels = labels.otherwise(Coded(np.zeros(len(table), dtype=int), [NO_CONTEXT]))
        table.columns[name] = labels
    return table


def _without_idle_rows(table: Table, options: Options) -> Table:
    """A row with no action says nothing, unless it is a step of an episode or a tree's decision."""
    idle = np.all(
        [table.blank(role) for role in table.columns if role == "action" or is_action(role)], axis=0
    )
    if "bad_seat" in table:
        idle &= table.blank("bad_seat")
    if "gap" in table:
        idle &= table.flags("unnamed") if "unnamed" in table else False
    elif "action" in table:
        idle &= table.blank("seat")
    if idle.all():
        raise ValueError(f"{table.name} has no rows {'with an action' if len(table) else 'below its header'}")
    if idle.any():
        table.notes.append(f"Skipped {table.total(idle):,} row(s) with no action in {table.name}.")
    return table.only(~idle)


def _check_keys(table: Table, options: Options, setting: Setting) -> None:
    """Refuse the faults that the query found in the columns that pair and order rows."""

    def check(role: str, problem: Any) -> None:
        if f"bad_{role}" in table:
            table.check(
                ~table.blank(f"bad_{role}"),
                role,
                lambda row: problem(table.cell(f"bad_{role}", row)[1:].strip()),
            )

    if "unnamed" in table:
        table.check(table.flags("unnamed"), "episode", _NEEDS_ID)
    check("round", lambda _: _NEEDS_ID)
    check("seat", lambda cell: unknown_seat(cell, options, setting))
    if not setting.length_known:
        check("step", lambda _: NO_LENGTH)
    check(
        "step",
        lambda cell: (
            f"it is {cell.removesuffix('.0')!r}, and must be a whole number of at least 0. If the column "
            "only puts an episode's rows in order, map it as time: --column time=NAME (columns= in Python)"
        ),
    )
    check("time", lambda cell: f"it is {cell!r}, and must be a number, or a time such as 2024-01-31 14:05:00")
    if "clash" in table:
        table.check(
            table.flags("clash"),
            "seat",
            "a seat has several rows in this round. Map every column that tells one pair's round from "
            "another, as in --column round=Period --column round=Session --column round=Group "
            "(a list in columns= in Python)",
        )
        differs = table.labels("differs", blanks=True)
        for code, role in sorted(enumerate(differs.labels), key=lambda pair: pair[1]):
            table.check(differs.codes == code, role, "the players of this round have different values here")


def unknown_seat(label: str, options: Options, setting: Setting) -> str:
    names = [own[0] for own in seat_spellings(options, setting)]
    return (
        f"{unknown('seat', label.removesuffix('.0'), names)}. Name your seats in order, the maximiser first, "
        "as in --seats 1,2 (seats= in Python)"
    )


def _check_decimal_names(table: Table, options: Options, setting: Setting) -> None:
    """Where any label is taken, 1.1 and 1.10 could be one number or two names."""
    roles = options.labelled_contexts
    roles += [role for role in ("state", *setting.actions) if role in table and role not in setting.known]
    for role in roles:
        column, spellings = table.labels(role, blanks=True), dict[str, str]()
        for label in sorted(column.labels):
            if "." in (value := shortest(label)) and (other := spellings.setdefault(value, label)) != label:
                problem = f"{other!r} and {label!r} are one number; spell it one way, or give names a letter"
                table.check(column.codes == column.labels.index(label), role, problem)


def _actions(table: Table, setting: Setting) -> list[Coded]:
    unseen = Coded(np.broadcast_to(BLANK, len(table)), [])
    return [table.labels(role, blanks=True) if role in table else unseen for role in setting.actions]


def _plain_columns(table: Table, has_episodes: bool) -> dict[str, Any]:
    # A column of flags that is blank throughout says nothing.
    flags = [role for role in ("terminated", "truncated") if role in table and not table.blank(role).all()]
    plain: dict[str, Any] = {role: table.flags(role) for role in flags}
    if "outcome" in table:
        (mean, spread), (within, _) = (_measure(table, role) for role in MEASURES)
        table.check(within < 0, "outcome_variance", "it cannot be negative; the nearest valid value is 0")
        plain |= {"outcome": mean, "outcome_variance": spread + within}
    if "reward" in table and np.isfinite(reward := table.parsed("reward")[0]).all():
        plain["reward"] = reward
    if "episode" in table and has_episodes:
        plain["episode"] = table.ids("episode")
        if table.apart:
            plain["episode"] = distinct_rows([table.places() >> PLACE_BITS, plain["episode"]], len(table))[0]
    return plain


def _rounds(table: Table, options: Options) -> dict[str, Floats]:
    """The column `round`, if the rows have numbers or times that put them in order."""
    if "ordinal" not in table:
        return {}
    order = table.parsed("ordinal")[0]
    if any(map(options.mapped.get, {"round", "time", "step"} - table.source.headers.keys())):
        problem = "this column puts the rounds in order, so it needs a number, or a time such as 2024-01-31"
        table.check(~np.isfinite(order), "ordinal", problem)
    return {"round": order} if np.isfinite(order).all() and np.ptp(order) > 0 else {}


def _measure(table: Table, role: str) -> tuple[Floats, Floats]:
    """A measure's mean and variance in each row. In a tally, the row's example shows how to read them."""
    zeros = np.zeros(len(table))
    values = table.numbers(role) if role in table else zeros
    if f"{role}_mean" not in table:
        return values, zeros
    mean, scale = table.parsed(f"{role}_mean")[0], np.ones(len(table))
    if isinstance(cells := table.columns[role], Coded):
        marked = cells.through([THOUSANDS.fullmatch(label) is not None for label in cells.labels], False)
        scale[marked & (np.abs(values) >= 1000)] = 1000.0
    spread = np.nan_to_num(table.parsed("outcome_spread")[0]) if role == "outcome" else zeros
    return np.where(np.isnan(mean), values, scale * mean), scale**2 * spread


def _clusters(table: Table, actions: list[Coded]) -> dict[str, Ints]:
    ids = {role: table.ids(role) for role in CLUSTERS if role in table}
    blank = {role: table.blank(role) for role in ids}
    for role in ids:
        seated = True if role == "cluster" else actions[int(role.partition("_")[2])].codes != BLANK
        table.check(blank[role] & seated, role, "every row needs an id here")
    if "cluster" in ids and "cluster" not in table.source.headers:
        if np.ptp(ids["cluster"].astype(float)) == 0:
            table.notes.append("All rounds are of one episode. The intervals take them as independent.")
            return {}
        table.notes.append(
            "Rounds repeat within episodes, so each episode is a cluster. "
            "--no-cluster (cluster=False in Python) takes the rounds as independent."
        )
    if set(roles := CLUSTERS[1 : 1 + len(actions)]) <= ids.keys():
        # An empty seat adds no dependence if it takes the id of another.
        anyone = np.select([~blank[role] for role in roles], [ids[role] for role in roles], BLANK)
        ids |= {role: np.where(blank[role], anyone, ids[role]) for role in roles}
        alike = all((ids[role] == anyone).all() for role in roles)
        if alike and "cluster" not in ids and "cluster" in table.source.headers:
            return {"cluster": anyone}
    return ids


def _links(table: Table, contexts: list[tuple[str, Coded]]) -> tuple[Ints, Coded | None]:
    gap = np.nan_to_num(table.parsed("gap")[0], nan=LAST).astype(np.int8)
    table.check(
        gap == ELSEWHERE, "episode", "this episode goes on in another file; add a step column, or new ids"
    )
    for i, (_, context) in enumerate(contexts):
        changes = table.labels(f"then_context_{i}", blanks=True).within(context.labels) != context.codes
        problem = "a context changes within this episode; make it a part of the state"
        table.check(changes & (gap >= NEXT), f"context_{i}", problem)
    if "then_state" not in table:
        return gap, None
    then = table.labels("then_state", blanks=True)
    return gap, Coded(np.where(gap == NEXT, then.codes, BLANK), then.labels)


def _without_unplayed(following: Coded, states: Labels, plain: dict[str, Any]) -> Coded:
    """A next state outside `states` will be terminal, unless all the rows that name it were cut off."""
    if "truncated" not in plain:
        return following
    cut = plain["truncated"] & ~plain.get("terminated", np.False_)
    outside = following.within(states) == UNKNOWN
    unplayed = np.setdiff1d(following.codes[outside & cut], following.codes[outside & ~cut])
    return following.without({following.labels[code] for code in unplayed.tolist()})


def _check_one_step(table: Table, step: Ints | None, following: Coded | None, options: Options) -> None:
    """Plays that move on from step to step are not taken for a one-step game unasked."""
    if options.horizon is None and step is not None:
        table.check(step > (options.first_step or 0), "step", NO_LENGTH)
    if options.horizon is None and following is not None:
        table.check(following.codes != BLANK, "next_state", NO_LENGTH)


def _counted_from_zero(table: Table, step: Ints, options: Options, horizon: int) -> Ints:
    start, least = options.first_step, int(step.min())
    if start is None and least == 1 and step.max() == horizon:
        table.notes.append(f"Steps run from 1 to {horizon}, and are read as 0 to {horizon - 1}.")
        start = 1
    if start is None and least > 0:
        unseen = f", or --first-step 0 if the first {least} went unseen" if step.max() < horizon else ""
        raise ValueError(
            f"no row of {table.name} has a step below {least}, and play depends on the steps that are left. "
            f"Say what number the game's first step has: --first-step {least}{unseen} (first_step= in Python)"
        )
    table.check(step < (start or 0), "step", f"the first step is {start}, and this one is earlier")
    return step - (start or 0)


def _add_notes(log: Log) -> None:
    table, seen = log.table, np.array([action.codes != BLANK for action in log.actions])
    nobody, few = ("neither", "one seat's action was") if len(seen) == 2 else ("no", "some actions were")
    if not log.setting.tree:
        table.notes += [
            f"The plays hold no action of {seat}."
            for seat, own in zip(log.setting.seats, seen, strict=True)
            if not own.any()
        ]
        if neither := log.count[~seen.any(axis=0)].sum():
            table.notes.append(f"In {neither:,.0f} step(s), {nobody} seat's action was seen.")
        if seen.any(axis=1).all() and (some := log.count[seen.any(axis=0) & ~seen.all(axis=0)].sum()):
            table.notes.append(f"In {some:,.0f} play(s), only {few} seen.")
    source = table.source
    idle = None if "round" in log.plain else "ordinal"
    spare = unused(
        source.parts[0], {role: names for role, names in source.headers.items() if role != idle}, chosen=True
    )
    if "reward" in source.headers and "reward" not in log.plain:
        spare.append(name := table.heading("reward"))
        if "reward" in log.options.mapped and np.isnan(Table.head(source, name).parsed("cells")[0]).all():
            raise ValueError(
                f"reward is mapped to the column {name!r} of {table.name}, which holds no numbers"
            )
    if spare:
        table.notes.append(f"Columns of {table.name} that were not used: {listed(spare)}.")
