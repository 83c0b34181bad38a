"""A formula's terms, checked against what a formula may hold.

`formulaic` would hand each factor to Python's `eval`. Here it only expands the terms. Each factor becomes a
syntax tree of the nodes and functions below, which `_values` works out by itself, so nothing is ever run.
"""

import ast
import keyword
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

#: `(a + b + c)**20` would take hours to expand.
MAX_TERMS = 10_000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
#: Functions of each row alone.
PLAIN: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "minimum", "maximum")
}
#: Functions of one column, and the settings that may follow it, in order.
SETTINGS = {
    "I": (),
    "C": ("reference",),
    "center": (),
    "scale": (),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound", "extrapolation"),
    "cr": ("df", "knots"),
}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|`((?:[^`]|``)+)`""")
_ALLOWED = (
    "A formula holds columns, numbers, arithmetic, comparisons and the functions "
    f"{', '.join([*SETTINGS, *PLAIN])}. Put a column's name between backticks if it has spaces or marks"
)


class Parsed(NamedTuple):
    """A formula's terms, each a tuple of its factors' names; the intercept has none."""

    terms: tuple[tuple[str, ...], ...]
    factors: dict[str, ast.expr]
    #: The columns that each factor reads.
    columns: dict[str, list[str]]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.columns.values() for name in own))


class Call(NamedTuple):
    """A call of an allowed function."""

    name: str
    arguments: list[ast.expr]
    settings: dict[str, Any]


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name.replace('`', '``')}`"


@lru_cache(64)
def parse(text: str, intercept: bool = False) -> Parsed:
    """The terms of `text`, from the lowest degree up. Anything that a formula may not hold is an error."""
    from formulaic.errors import FormulaicError

    odd: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        if found[1] is None or quoted(name := found[1].replace("``", "`")) == name:
            return found[1] or found[0]
        return odd.setdefault(name, f"_column_{len(odd)}_")

    try:
        expanded = _expanded(_QUOTED.sub(stand_in, text), intercept)
        names = {stand_in: name for name, stand_in in odd.items()}
        trees = [[_tree(factor, names) for factor in term.factors if factor.expr != "1"] for term in expanded]
        factors = {ast.unparse(tree): tree for term in trees for tree in term}
        columns = {name: _checked(tree) for name, tree in factors.items()}
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).split("\n")[0].rstrip(".")
        raise ValueError(f"cannot use the formula {text!r}: {cause}") from None
    terms = dict.fromkeys(tuple(map(ast.unparse, term)) for term in trees)
    return Parsed(tuple(sorted(terms, key=len)), factors, columns)


def _expanded(text: str, intercept: bool) -> list[Any]:
    """The terms that formulaic's operators give."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    for token in tokenize(text):
        if token.token == "." or (token.kind is token.Kind.OPERATOR and set(token.token) & set("~|=<>,")):
            raise ValueError(
                f"it has {token.token!r} between its terms. Give only a sum of terms, with no left side, "
                "and put a comparison inside I(), as in goal + goal:I(minute > 45)"
            )
    parser = DefaultFormulaParser(include_intercept=intercept)
    if _most_terms(parser.get_ast(text)) > MAX_TERMS:
        raise ValueError(f"it could expand to over {MAX_TERMS:,} terms")
    return list(parser.get_terms(text))


def _most_terms(root: Any) -> float:
    """A bound on the number of terms in formulaic's syntax tree."""
    nodes, sizes = [root], dict[int, float]()
    for node in nodes:
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        own = [sizes[id(each)] for each in getattr(node, "args", ())]
        if not own or node.operator.symbol in "+-":
            size = sum(own) or 1
        elif node.operator.symbol in ("**", "^"):
            if not (power := str(node.args[1])).isdecimal() or not 0 < int(power) < 20:
                raise ValueError("the power of a sum of terms must be a small whole number")
            if own[0] == 1:
                raise ValueError("** crosses terms with each other; for a column's power, write I(x**2)")
            size = own[0] ** int(power)
        else:
            size = math.prod(own) + sum(own)
        sizes[id(node)] = min(size, MAX_TERMS + 1)
    return sizes[id(root)]


def _tree(factor: Any, names: dict[str, str]) -> ast.expr:
    """A factor's syntax tree, with the columns' own `names` in place of those that stood in for them."""
    if factor.eval_method.value == "literal":
        raise ValueError(f"{factor.expr} cannot be a factor; to scale a column, write I({factor.expr} * x)")
    is_name = factor.eval_method.value == "lookup"
    tree = ast.Name(factor.expr) if is_name else ast.parse(factor.expr, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def _checked(node: ast.expr) -> list[str]:
    """The columns that `node` reads. Any node that is not listed here is refused."""
    match node:
        case ast.Name(id=name):
            return [name]
        case ast.Constant(value=int() | float() | str()):
            return []
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            parts = [operand]
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            parts = [left, right]
        case ast.Compare(left, ops, others) if set(map(type, ops)) <= OPERATORS.keys():
            parts = [left, *others]
        case ast.Call():
            parts = call(node).arguments
        case _:
            raise ValueError(f"{ast.unparse(node)} is not allowed. {_ALLOWED}")
    return [name for part in parts for name in _checked(part)]


def call(node: ast.Call) -> Call:
    """The allowed function that `node` calls, with its columns and its settings, which are constants."""
    written = ast.unparse(node.func)
    if (name := written.removeprefix("np.")) in PLAIN:
        count, allowed = PLAIN[name].nin, tuple[str, ...]()
    elif (name := written) in SETTINGS:
        count, allowed = 1, SETTINGS[name]
    else:
        raise ValueError(f"the function {written} is not allowed. {_ALLOWED}")
    given = dict(zip(allowed, node.args[count:], strict=False)) | {str(k.arg): k.value for k in node.keywords}
    if len(node.args) + len(node.keywords) != count + len(given) or not set(given) <= set(allowed):
        then = f", and then only {', '.join(allowed)}" if allowed else ""
        raise ValueError(f"in {ast.unparse(node)}, {name} takes {count} column(s){then}")
    return Call(name, node.args[:count], {key: _setting(value) for key, value in given.items()})


def _setting(node: ast.expr) -> Any:
    """A number, a text or a list of them. A reference level may also be written as formulaic writes it."""
    match node:
        case ast.Constant(value=int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
            return -value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_setting, items))
        case ast.Call(func, [level], []) | ast.Call(func, [], [ast.keyword(value=level)]) if ast.unparse(
            func
        ) in ("contr.treatment", "Treatment"):
            return _setting(level)
    raise ValueError(f"{ast.unparse(node)} is not allowed as a setting; give a number, a text or a list")
