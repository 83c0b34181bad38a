"""What a game keeps of the formula that gave its features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """A formula with all that it needs to give the same features in new rows. `str` gives its text.

    Attributes:
        design: The fields of a `Design`: the text, and the levels, means and knots that it learned.
        headings: The user's column for `state` and for each action, where it has another name.
        keyed: The contexts that, with the state, pick one of the states of `base`.
        base: The game before contexts split it and the formula replaced its features. None where its
            transitions or known rewards belong to the contexts that were played.
    """

    design: dict[str, Any]
    headings: dict[str, str]
    keyed: Sequence[str]
    base: Any

    def __str__(self) -> str:
        return str(self.design["text"])

    def __repr__(self) -> str:
        return f"<Formula {str(self)!r}>"


def check_alike(formulas: Iterable[Formula | None]) -> None:
    """Refuse games in which a weight of one name would mean two things."""
    seen: dict[str, Any] = {}
    for formula in filter(None, formulas):
        for factor, learned in formula.design["learned"].items():
            meaning = learned["levels"][0].casefold() if "levels" in learned else learned
            if seen.setdefault(factor, meaning) != meaning:
                raise ValueError(
                    f"these games computed {factor} from different plays, so features with the same name "
                    "differ. Read all the plays together, or write the constants into the formula, as in "
                    "I(minute - 45) or C(foot, 'left'). To predict, pass the new rows in place of a game"
                )
