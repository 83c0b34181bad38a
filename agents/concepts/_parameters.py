"""A concept's own parameters: their declaration, and the checks on their values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...envs.checks import Floats, expect_shape, frozen, numbers, position

Value: TypeAlias = float | Floats
#: Names that results give to other estimates, then those of the arguments of a concept's methods.
RESERVED = (
    *("weights", "eta", "discount", "transitions", "opponent", "outcome", "eta_ratio"),
    *("self", "game", "rewards", "changes", "cotangents"),
)


@dataclass(frozen=True)
class Parameter:
    """Something to estimate: its starting value, a number or a vector, and the range of each entry.

    The concept must work on the whole range, bounds included.
    """

    start: ArrayLike
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        start, ends = numbers("a Parameter's start", self.start), (self.low, self.high)
        if start.ndim > 1 or not start.size:
            raise ValueError(f"a Parameter's start has shape {start.shape}; it must be a number or a vector")
        if not (all(isinstance(end, int | float | np.number) for end in ends) and self.low < self.high):
            raise ValueError(f"a Parameter's low and high are {ends}; they must be numbers, with low < high")
        _check_range("a Parameter's start", start, self)


def checked_parameters(concept: str, declared: Any) -> Mapping[str, Parameter]:
    """The `parameters` that the concept named `concept` has `declared`."""
    example = 'as in parameters = {"tau": agents.Parameter(1.0, low=0.0)}'
    if not isinstance(declared, Mapping):
        raise TypeError(f"{concept}.parameters is a {type(declared).__name__}; it must be a dict, {example}")
    for name, parameter in declared.items():
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"{concept} has a parameter named {name!r}; a name must be a Python identifier")
        if name in RESERVED:
            raise ValueError(
                f"{concept} has a parameter named {name!r}, which has another meaning; rename it"
            )
        if not isinstance(parameter, Parameter):
            raise TypeError(
                f"{concept}.parameters[{name!r}] is {parameter!r}; it must be a Parameter, {example}"
            )
    return declared


def parameter_values(
    concept: str, declared: Mapping[str, Parameter], given: Mapping[str, Any] | None = None
) -> dict[str, Value]:
    """Every parameter's value, as a float or a read-only vector: the one `given`, or else its start."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise TypeError(f"parameters is a {type(given).__name__}; it must be a dict of values by name")
    if given and not declared:
        raise ValueError(
            f"the concept {concept!r} has no parameters, but was given {', '.join(map(repr, given))}"
        )
    for name in given:
        position(f"parameter of {concept} named", name, list(declared))
    values = {}
    for name, parameter in declared.items():
        value = numbers(name, given.get(name, parameter.start))
        expect_shape(name, value.shape, {"that of its start": np.shape(parameter.start)})
        _check_range(name, value, parameter)
        values[name] = as_value(value, parameter)
    return values


def as_value(entries: ArrayLike, parameter: Parameter) -> Value:
    """`entries` in the form in which a concept is given this parameter."""
    array = np.asarray(entries, dtype=float).reshape(np.shape(parameter.start))
    return frozen(array) if array.ndim else float(array)


def _check_range(name: str, value: Floats, parameter: Parameter) -> None:
    if np.any((value < parameter.low) | (value > parameter.high)):
        raise ValueError(f"{name} is {value}; it must be from {parameter.low:g} to {parameter.high:g}")
