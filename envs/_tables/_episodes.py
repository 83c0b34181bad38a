"""Rows joined into episodes, and the ways in which an episode can be broken."""

import numpy as np

from .._checks import Bools, Floats, Ints
from .._groups import distinct_rows, next_rows, places
from ._cells import BLANK, Coded, all_folded
from ._part import PLACE_BITS
from ._stream import CHECKSUM
from ._table import Table

APART = "Episode ids repeat from file to file, so each file's episodes are kept apart."


def link(table: Table) -> Ints:
    """Each row's episode. Adds to the table what the row after it in that episode holds, if there is one.

    The new columns are `then_state`, `then_context_0`..., `step` if there was none, and `gap`: the
    steps until that row, NaN at an episode's last row, and -1 if only the order of files would link them.
    """
    episode, step = table.ids("episode"), table.whole("step") if "step" in table else None
    after, crosses = next_rows(episode, step), np.array(False)
    if len(table.parts) > 1:
        part = table.places() >> PLACE_BITS
        crosses = (part != part[after]) & (after >= 0)
        if step is not None and (crosses & (step == step[after])).any():
            episode = distinct_rows([part, episode], len(table))[0]
            after = next_rows(episode, step)
            table.notes.append(APART)
    gap = np.where(after < 0, np.nan, np.where(crosses, -1, 1) if step is None else step.take(after) - step)
    table.columns |= {"gap": gap, "step": places(episode) if step is None else step}
    for role in table.headers:
        if role == "state" or role.startswith("context_"):
            table.columns[role] = column = table.labels(role, blanks=True)
            table.columns[f"then_{role}"] = column.take(after)
    return episode


def checked_gaps(table: Table) -> Floats:
    """The `gap` column of a linked table, once its episodes are known to be sound."""
    gap = table.parsed("gap")[0]
    rounds = "if the rows are separate rounds, say --independent-rounds (independent_rounds=True)"
    table.check(
        gap == 0, "step", f"its episode has this step twice; give each episode its own id, or {rounds}"
    )
    table.check(gap < 0, "episode", "this episode goes on in another file; add a step column, or new ids")
    for role in ("terminated", "truncated"):
        if role in table:
            table.check(table.flags(role) & (gap > 0), role, "the episode stops here, yet has later steps")
    if "next_state" not in table:
        table.check(gap > 1, "step", "its episode skips the next step; add that row, or a next_state column")
    elif (gap > 1).any():
        table.notes.append("Some episodes skip steps; each row's own next_state is used.")
    for role in table.headers:
        if role.startswith("context_"):
            changes = _differ(table.labels(role), table.labels(f"then_{role}", blanks=True)) & (gap > 0)
            table.check(changes, role, "a context changes within this episode; make it a part of the state")
    return gap


def following_states(table: Table, given: Coded | None, gap: Floats) -> Coded:
    """Each row's next state: that of its episode's next step, which `given` must agree with."""
    then = table.labels("then_state", blanks=True)
    then = Coded(np.where(gap == 1, then.codes, BLANK), then.labels)
    if given is None:
        return then
    table.check(
        _differ(given, then) & (given.codes >= 0) & (gap == 1),
        "next_state",
        lambda row: f"it is {given.label(row)!r}, but the episode goes on in state {then.label(row)!r}",
    )
    codes = np.where(then.codes >= 0, then.codes + len(given.labels), given.codes)
    return Coded(codes, [*given.labels, *then.labels]).tidied()


def chained(table: Table, step: Ints | None, state: Coded, following: Ints, contexts: list[Coded]) -> bool:
    """Whether a tally's checksums show that each episode goes from step to step as its rows say.

    A group has the sums of a hash of its rows' (episode, step), as `enters`, and of (episode, step + 1), as
    `leaves`. In sound episodes, what leaves for a state is what enters it, except at a step that `opens`
    an episode. `following` is negative where an episode is over. All may be cut off where one `closes`.
    """
    steps = [] if step is None else [np.concatenate([step, step + 1])]
    keys = [np.concatenate([state.codes, following]), *steps, *(np.tile(one.codes, 2) for one in contexts)]
    groups, size = distinct_rows(keys, 2 * len(table))
    enters, leaves = table.whole("enters") * ~table.flags("opens"), table.whole("leaves") * (following >= 0)
    for left in (leaves, leaves * ~table.flags("closes")):
        balance = np.zeros(size, dtype=np.int64)
        np.add.at(balance, groups, np.concatenate([enters, -left]))
        if not (balance % CHECKSUM).any():
            return True
    return False


def _differ(one: Coded, other: Coded) -> Bools:
    index: dict[str, int] = {}
    left, right = (
        column.through(
            [index.setdefault(key, len(index)) for key in all_folded(column.labels)], np.int32(BLANK)
        )
        for column in (one, other)
    )
    return np.asarray(left != right)
