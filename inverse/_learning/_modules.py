"""Torch modules and their inputs, as the estimators take them."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...envs.checks import Floats


class ModuleFunction(NamedTuple):
    """A module as a function of its flat parameters, with its Jacobian, their names and their values."""

    function: Callable[[Floats], Any]
    jacobian: Callable[[Floats], Any]
    names: tuple[str, ...]
    values: Floats


def module_as_function(module: Any, contexts: Any) -> ModuleFunction:
    """A float64 copy of a torch module as a function of its trainable parameters."""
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

    start = torch.nn.utils.parameters_to_vector(own.values()).numpy()
    names = tuple(
        name + (str(list(index)) if tensor.numel() > 1 else "")
        for name, tensor in own.items()
        for index in np.ndindex(*tensor.shape)
    )
    return ModuleFunction(on_arrays(forward), on_arrays(torch.func.jacfwd(forward)), names, start)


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
