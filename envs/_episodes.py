"""The rules that make episodes valid, and the ways in which they end.

Arrays and tables of any length pass the same rules. Each supplies its own `Links`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .checks import Bools, Ints, Labels, first
from .game import Game
from .groups import next_rows

Stops: TypeAlias = Literal["terminated", "truncated"]
#: The values of `Links.gap`.
LAST, REPEATED, NEXT, SKIPPED = -1, 0, 1, 2
UNMARKED = (
    "the episode stops here, and nothing says whether it ended or was cut off, which changes the fit. "
    "Add a terminated or a truncated column, or say what all such stops are: --stops terminated or "
    "--stops truncated (stops= in Python)"
)


class RowError(ValueError):
    """A fault in some rows of plays. A reader of tables gives their place in the user's file instead."""

    def __init__(self, rows: Bools, column: str, problem: str | Callable[[int], str]) -> None:
        self.rows, self.column, self.problem = rows, column, problem
        row = first(rows)[0]
        super().__init__(f"row {row}, {column}: {problem if isinstance(problem, str) else problem(row)}")

    def __reduce__(self) -> tuple[type[ValueError], tuple[object, ...]]:
        return ValueError, self.args


def refuse(rows: Bools, column: str, problem: str | Callable[[int], str]) -> None:
    """Raise if any of `rows` is true."""
    if rows.any():
        raise RowError(rows, column, problem)


class Links(NamedTuple):
    """What follows each row in its episode.

    Attributes:
        gap: `NEXT` if the next step does, `SKIPPED` if a later one, `REPEATED` if the same, else `LAST`.
        state: The state of the next step; -1 where there is none.
    """

    gap: Ints
    state: Ints

    @classmethod
    def of(cls, episode: Ints, step: Ints | None, state: Ints | None) -> "Links":
        after = next_rows(episode, step)
        gap = np.full(len(after), NEXT, dtype=np.int8)
        if step is not None:
            gap[:] = np.clip(step.take(after) - step, REPEATED, SKIPPED)
        gap[after < 0] = LAST
        following = np.zeros(len(after), dtype=np.int8) if state is None else state.take(after)
        return cls(gap, np.where(gap == NEXT, following, -1))


def final(steps: Ints, horizon: int | None) -> Bools:
    """Which of `steps` are the horizon's last."""
    return np.asarray(steps == (-1 if horizon is None else horizon - 1))


def check_links(
    links: Links, next_state: Ints | None, terminated: Bools | None, truncated: Bools | None, states: Labels
) -> None:
    """Refuse episodes that contradict themselves, in whatever game."""
    refuse(
        links.gap == REPEATED,
        "step",
        "its episode has this step twice; give each episode its own id, or if the rows are separate "
        "rounds, say --independent-rounds (independent_rounds=True in Python)",
    )
    if next_state is not None:
        refuse(
            (links.gap == NEXT) & (next_state >= 0) & (next_state != links.state),
            "next_state",
            lambda row: (
                f"it is {states[next_state[row]]!r}, "
                f"but the episode goes on in state {states[links.state[row]]!r}"
            ),
        )
    if terminated is not None:
        refuse(terminated & (links.gap != LAST), "terminated", "the episode ends here, yet has later steps")
    if truncated is not None:
        refuse(truncated & (links.gap == NEXT), "truncated", "the episode stops here, yet has later steps")


def check_moves(
    game: Game,
    links: Links | None,
    next_state: Ints | None,
    terminated: Bools | None,
    steps: Callable[[], Ints],
) -> None:
    """Refuse episodes that contradict the game, or lack what is needed to count its transitions.

    `steps` gives each row's step. It may have to sort the rows, so it is called only if needed.
    """
    terminal = ~game.live_points(0)
    if links is not None and (skips := links.gap == SKIPPED).any():
        following = np.full(len(skips), -1) if next_state is None else next_state
        over = (following >= 0) & terminal.take(following, mode="clip")
        refuse(skips & over, "next_state", "this state is terminal, but the episode goes on")
        refuse(
            skips & (following < 0) & game.lacks_transitions,
            "step",
            "its episode skips the next step; add that row, or a next_state column. If the steps only put "
            "the rows in order, map them as time: --column time=NAME (columns= in Python)",
        )
    if terminated is not None and not terminal.any():
        refuse(
            terminated & ~final(steps(), game.horizon),
            "terminated",
            "the episode ends here, but the game has no terminal state and its horizon is not reached; "
            "give it one, or mark the row as truncated if the episode was cut off",
        )


def moves_without_ids(
    links: Links, following: Ints, terminated: Bools | None, truncated: Bools | None
) -> dict[str, Ints | Bools]:
    """The columns that keep what the episodes say of each move, once their ids are gone."""
    skipped = (links.gap == SKIPPED) & (following < 0)
    if not skipped.any() or (terminated is not None and truncated is None):
        return {"next_state": following}
    if truncated is None:  # The skipped moves must not pass for stops, nor explain those.
        return {"next_state": following, "truncated": skipped, "terminated": np.zeros_like(skipped)}
    return {"next_state": following, "truncated": truncated | skipped}


class Endings(NamedTuple):
    """The rows after which play ended, those after which it went on unseen, and those that do not say."""

    ended: Bools
    cut: Bools
    unmarked: Bools

    @classmethod
    def of(
        cls,
        unknown: Bools,
        gap: Ints | None,
        terminated: Bools | None,
        truncated: Bools | None,
        stops: Stops | None = None,
    ) -> "Endings":
        """Sort the rows whose next state is `unknown`, by their flags and by what follows them.

        A stop with no flag is what `stops` says. Without that, one column of flags implies the other.
        """
        none = np.zeros(len(unknown), dtype=bool)
        ended = none if terminated is None else terminated
        cut = none if truncated is None else truncated & ~ended
        if (
            gap is None
        ):  # With no episodes to follow, a blank stands out only among next states that are given.
            unknown = none if unknown.all() else unknown
        else:
            cut = cut | (unknown & (gap == SKIPPED))
            unknown = unknown & (gap == LAST)
        unmarked = unknown & ~ended & ~cut
        if stops is None and (terminated is None) != (truncated is None):
            stops = "terminated" if terminated is None else "truncated"
        if stops == "terminated":
            return cls(ended | unmarked, cut, none)
        if stops == "truncated":
            return cls(ended, cut | unmarked, none)
        return cls(ended, cut, unmarked)

    def among(self, rows: Bools) -> "Endings":
        return Endings(*(marked & rows for marked in self))
