"""Which columns of a game table are its payoff and its features."""

import re
from collections.abc import Sequence

import numpy as np

from ..checks import Floats
from ._labels import BLANK, Coded
from ._owners import own_columns
from ._part import Part, is_named, twin_name
from ._roles import choose
from ._source import Headers
from ._table import Table
from .cells import heading
from .options import Options, is_payoff

#: A number between a currency and a unit, such as "$3" or "0.6 pts".
_WITH_UNIT = re.compile(
    r"([+\-\u2212]?)(\D{0,4}?) ?([+\-\u2212]?[.,]?\d(?:[\d.,\s]*\d)?) ?([^\d\s]*(?: [^\d\s]+)?)"
)
#: What R, pandas and people call a column of row numbers.
_ROW_NUMBERS = re.compile(
    r"X(\.\d)?|V1|\.\.\.1|#|(?i:index|level_0|id|row ?(id|names?|number)?|row\.names|no\.?|nr\.?|obs)"
)


def value_columns(parts: Sequence[Part], keys: Headers, options: Options) -> Headers:
    """`keys`, and the columns that may hold numbers: payoffs, and `value_0`, `value_1`..."""
    mapped = {role: names for role, names in options.mapped.items() if role.startswith("payoff")}
    headers = choose(parts, ("payoff",), keys | mapped)
    numbered = {
        f"payoff_{int(found[1])}": name
        for name in _others(parts[0], headers)
        if (found := re.fullmatch(r"payoff(\d+)", heading(name))) and name not in (options.features or ())
    }
    if mapped.get("payoff"):
        parts[0].notes += [
            f"Column {name!r} of {parts[0].name} was not used: the game is taken as zero-sum."
            for name in numbered.values()
        ]
    else:
        headers = choose(parts, [role for role in numbered if role not in mapped], headers)
    if options.features is not None:
        each = [
            [name] if parts[0].find(name) else own_columns(name, parts[0].header) for name in options.features
        ]
        names = [name for own, asked in zip(each, options.features, strict=True) for name in own or [asked]]
        return choose(parts, (), headers | {f"value_{j}": (name,) for j, name in enumerate(names)})
    others = max((_others(part, headers) for part in parts), key=len)
    table = parts[0].name
    for name in others:
        if heading(name) in ("count", "nextstate", "episode"):
            raise ValueError(
                f"{table} is read as the game, but {name!r} is a column of plays; check the order of the two "
                "tables, or if it is a feature, name each feature with --feature (features= in Python)"
            )
        if name != twin_name(name) and f"{twin_name(name)}#2" in parts[0].header:
            raise ValueError(f"{table} has several columns called {twin_name(name)!r}; {_pick(name)}")
    others = [name for name in others if name not in numbered.values()]
    return choose(parts, (), headers | {f"value_{j}": (name,) for j, name in enumerate(others)})


def _others(part: Part, headers: Headers) -> list[str]:
    taken = {part.find(name) for names in headers.values() for name in names}
    return [name for name in part.header if name not in taken]


def _pick(name: str) -> str:
    return f"name each feature, as in --feature '{name}' (features= in Python)"


def numeric_columns(table: Table, roles: list[str], options: Options) -> dict[str, Floats]:
    """The payoff and the features. A column is left out only if it plainly is neither."""
    columns = {}
    for role in roles:
        name = table.heading(role)
        if isinstance(cells := table.columns[role], Coded):
            table.columns[role] = cells = cells.without(options.missing)
        named = role == "payoff" or is_payoff(role) or options.features is not None
        if named and isinstance(cells, Coded) and (bare := _without_unit(cells)) is not None:
            table.columns[role] = bare
        if table.blank(role).all():
            table.notes += [f"Column {name!r} of {table.name} is empty, and was not used."] * is_named(name)
        elif named:
            columns[role] = table.numbers(role)
        elif _is_feature(table, role):
            hint = ". If the column is no feature, name those that are with --feature (features= in Python)"
            columns[role] = table.numbers(role, hint)
    return columns


def _without_unit(cells: Coded) -> Coded | None:
    """The numbers in a column whose cells all have the same unit, or are 0."""
    found = [_WITH_UNIT.fullmatch(label) for label in cells.labels]
    parts = [match.groups() for match in found if match]
    units = {(before, after) for _, before, value, after in parts if value != "0"}
    if len(parts) < len(found) or len(units) != 1 or units <= {("", ""), ("", "%"), ("(", ")")}:
        return None
    return Coded(cells.codes, [sign + value for sign, _, value, _ in parts]).tidied()


def _is_feature(table: Table, role: str) -> bool:
    """Whether a column that the user did not pick is a feature. Where that is unclear, ask."""
    name, (values, _) = table.heading(role), table.parsed(role)

    def ask(doubt: str) -> ValueError:
        return ValueError(
            f"the column {name!r} of {table.name} {doubt}. To use it or to leave it out, name each feature "
            "with --feature (features= in Python)"
        )

    if not np.isnan(values).all():
        numbered = (values == np.floor(values.clip(0))).all() and len(set(values)) == len(values)
        if not is_named(name):
            first = table.source.parts[0].header[0] == name
            consecutive = values[0] in (0, 1) and (np.diff(values) == 1).all()
            if not (consecutive or (numbered and first)):
                table.check(~np.isnan(values), role, "this column of numbers needs a name")
            return False
        if numbered and len(values) > 2 and _ROW_NUMBERS.fullmatch(name):
            raise ask("looks like row numbers")
        return True
    codes, labels = table.labels(role, blanks=True)
    digits = all(any(map(str.isdigit, label)) and not any(map(str.isalpha, label)) for label in labels)
    if digits and _without_unit(Coded(codes, labels)) is None:
        return True  # Reading it will say what is wrong with its numbers.
    if is_named(name) and all(map(_WITH_UNIT.fullmatch, labels)):
        raise ask(f"holds numbers with units, such as {labels[0]!r}")
    two_valued = len(labels) + (codes == BLANK).any() == 2 and all(" " not in label for label in labels)
    if is_named(name) and two_valued and len(codes) > 2:
        raise ask(f"has two values, such as {labels[0]!r}, which a feature must write as 1 and 0")
    table.notes.append(f"Column {name!r} of {table.name} holds text, and was not used.")
    return False
