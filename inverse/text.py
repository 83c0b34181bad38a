"""Plain text that results and the commands both write."""

from collections.abc import Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """The lines of a table. Columns are set to the right, apart from those listed in `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(i: int, cell: str) -> str:
        space = " " * (widths[i] - cell_len(cell))
        return cell + space if i in left else space + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]


def listed(items: Sequence[str]) -> str:
    """The items as a phrase, cut short if they are many."""
    if len(items) > 8:
        return f"{', '.join(items[:6])} and {len(items) - 6} more"
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
