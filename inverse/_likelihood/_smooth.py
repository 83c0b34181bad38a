"""A user's function of a few parameters, with its derivatives."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats


class UndefinedError(ConvergenceError):
    """A model has no value here. Searches treat that as they treat a game that cannot be solved."""


@dataclass(eq=False)
class Smooth:
    """`function` of the shift from `start`: searches shrink toward 0, so 0 must be an ordinary point.

    Attributes:
        jacobian: Exact derivatives, on a last axis. Without them, finite differences stand in.
        misses: How often the function has proved undefined.
    """

    function: Callable[[Floats], Any]
    start: Floats
    jacobian: Callable[[Floats], Any] | None = None
    misses: int = 0

    def __call__(self, shift: Floats) -> Floats:
        return self._defined(self.function, shift)

    def slopes(self, shift: Floats) -> Floats:
        """The derivatives, on a last axis."""
        return self.differences(shift) if self.jacobian is None else self._defined(self.jacobian, shift)

    def differences(self, shift: Floats) -> Floats:
        """Central differences of fourth order, which are good to about 12 digits."""
        steps = 1e-3 * np.maximum(np.abs(self.start + shift), np.where(self.start, np.abs(self.start), 1.0))
        return np.stack([self._along(shift, k, step) for k, step in enumerate(steps)], axis=-1)

    def _along(self, shift: Floats, k: int, step: float) -> Floats:
        """The step shrinks until the function is defined, and nearly straight, across it."""
        found, move = None, np.zeros_like(shift)
        for move[k] in step * 0.125 ** np.arange(9):
            try:
                ahead = self(shift + move)
                near, far = ahead - self(shift - move), (self(shift + 2 * move) - self(shift - 2 * move)) / 2
            except UndefinedError:
                continue
            found = (4 * near - far) / (6 * move[k])
            if np.abs(near - far).max() <= 1e-5 * np.abs(near).max() + 1e-14 * np.abs(ahead).max():
                break
        if found is not None:
            return np.asarray(found)
        try:  # on the very edge, one side must do
            return np.asarray((self(shift + move) - self(shift)) / move[k])
        except UndefinedError:
            return np.asarray((self(shift) - self(shift - move)) / move[k])

    def _defined(self, function: Callable[[Floats], Any], shift: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                value = np.array(function(self.start + shift), dtype=float)
        except (ArithmeticError, ValueError):
            value = np.array(np.nan)
        if not np.abs(value).max() < 1e100:
            self.misses += 1
            raise UndefinedError("the model is not defined at these parameters")
        return value


def from_module(module: Any, contexts: Any, start: Floats | None) -> tuple[Smooth, tuple[str, ...]]:
    """A float64 copy of a torch module as a function of its trainable parameters, and their names."""
    import torch

    module = copy.deepcopy(module).to("cpu", torch.float64).eval()
    own = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
    if not own:
        raise ValueError("the module has no parameter that requires a gradient, so there is nothing to fit")
    module.requires_grad_(False)
    inputs = () if contexts is None else (as_tensor(contexts, torch.float64),)

    def forward(flat: Any) -> Any:
        pieces = zip(own.items(), flat.split([tensor.numel() for tensor in own.values()]), strict=True)
        values = {name: piece.view_as(tensor) for (name, tensor), piece in pieces}
        return torch.func.functional_call(module, values, inputs)

    def on_arrays(function: Callable[..., Any]) -> Callable[[Floats], Any]:
        return lambda parameters: function(torch.from_numpy(parameters)).detach().numpy()

    if start is None:
        start = torch.nn.utils.parameters_to_vector(own.values()).numpy()
    names = tuple(
        name + (str(list(index)) if tensor.numel() > 1 else "")
        for name, tensor in own.items()
        for index in np.ndindex(*tensor.shape)
    )
    return Smooth(on_arrays(forward), start, on_arrays(torch.func.jacfwd(forward))), names


def as_tensor(contexts: Any, dtype: Any) -> Any:
    """Contexts on the CPU: real ones with `dtype`, whole ones (as embeddings take) as they are."""
    import torch

    try:
        table = contexts.detach().cpu() if torch.is_tensor(contexts) else torch.tensor(np.asarray(contexts))
    except (TypeError, ValueError) as error:
        raise ValueError(f"contexts must be an array of numbers, a row for each context: {error}") from None
    if table.ndim == 0 or not len(table):
        raise ValueError(f"contexts has shape {tuple(table.shape)}; it must have a row for each context")
    table = table.to(dtype) if table.is_floating_point() else table
    if not table.isfinite().all():
        raise ValueError(
            f"context {int((~table.isfinite()).nonzero()[0, 0])} has an entry that is not finite"
        )
    return table
