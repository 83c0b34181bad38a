"""Small networks, one for each fold, that are trained side by side."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ...envs.checks import Bools, Ints
from ._episodes import FOLDS
from ._observations import Views

#: Network k learns from folds k + 1 and k + 2, round a circle, and so can serve folds k, k - 1 and k - 2.
TRAINING, JUDGING, SERVED = (1, 2), (3, 4), (0, 1, 2)
WIDTH, BATCH = 64, 256
LEARNING_RATE, WEIGHT_DECAY = 7e-3, 0.3
#: Past so many rows the decay falls by this power of them, or its bias would stay as the intervals shrink.
DECAY_ROWS, DECAY_POWER = 30_000, 1.5
#: Training stops after so many rounds, or once so many in a row have not lowered the held-out loss.
MOST_ROUNDS, PATIENCE = 30, 3
HELD_OUT = 4096  # rows a fold on which that loss is measured
PREDICTED_AT_ONCE = 512  # rows a fold, so that a layer stays in the cache

#: From the networks and their rows, (folds, batch), to a number.
Loss: TypeAlias = Callable[["Networks", Tensor], Tensor]


class Layer(nn.Module):
    """A linear layer for each fold: (folds, batch, inputs) to (folds, batch, outputs)."""

    def __init__(self, inputs: int, outputs: int, spread: float, rng: np.random.Generator) -> None:
        super().__init__()
        weight = rng.normal(0, spread / math.sqrt(inputs), (FOLDS, inputs, outputs))
        self.weight = nn.Parameter(tensor(weight))
        self.bias = nn.Parameter(tensor(np.zeros((FOLDS, 1, outputs))))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Networks(nn.Module):
    """Two hidden layers for each view that is used, and linear heads that start at 0.

    Args:
        heads: Each head's view, and its number of outputs.
    """

    def __init__(self, views: Views, heads: Sequence[tuple[int, int]], rng: np.random.Generator) -> None:
        super().__init__()
        self.views = [view for view, _ in heads]
        self.tables = {view: tensor(views.tables[view]) for view in self.views}
        self.trunks = nn.ModuleDict()
        for view, table in self.tables.items():
            first, second = Layer(table.shape[1], WIDTH, 1.0, rng), Layer(WIDTH, WIDTH, 1.0, rng)
            self.trunks[str(view)] = nn.Sequential(first, nn.SiLU(), second, nn.SiLU())
        self.heads = nn.ModuleList(Layer(WIDTH, outputs, 0.0, rng) for _, outputs in heads)

    def hidden(self, view: int, rows: Tensor) -> Tensor:
        return torch.as_tensor(self.trunks[str(view)](take(self.tables[view], rows)))

    def forward(self, rows: Tensor) -> list[Tensor]:
        hidden = {view: self.hidden(view, rows) for view in self.tables}
        return [head(hidden[view]) for view, head in zip(self.views, self.heads, strict=True)]

    def twin(self) -> "Networks":
        """A copy that shares the observations."""
        return copy.deepcopy(self, {id(self.tables): self.tables}).requires_grad_(False)


def tensor(array: NDArray[Any]) -> Tensor:
    """`array` on the CPU, in single precision if it is real."""
    return torch.from_numpy(np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None))


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, by a faster route."""
    return table.index_select(0, rows.reshape(-1)).view(*rows.shape, *table.shape[1:])


def _rows_of(fold: Ints, offsets: Sequence[int], usable: Bools) -> Sequence[Ints]:
    """For each fold, the `usable` rows of the folds that lie `offsets` after it, round a circle."""
    pools = [np.flatnonzero(usable & np.isin((fold - own) % FOLDS, offsets)) for own in range(FOLDS)]
    if not all(map(len, pools)):
        raise ValueError("too few episodes hold a decision to learn from; collect more plays")
    return pools


def train(
    networks: Networks,
    average: Networks,
    losses: tuple[Loss, Loss],
    fold: Ints,
    usable: Bools,
    rng: np.random.Generator,
) -> Networks:
    """Train `networks` by Adam, and leave in `average` the best running average of their parameters.

    Returns that average as it was a third of the way there.

    Args:
        losses: To train on, and to judge by.
        fold, usable: Each row's fold, and whether there is anything to learn from it.
    """
    pools = _rows_of(fold, TRAINING, usable), _rows_of(fold, JUDGING, usable)

    judged = min(HELD_OUT, max(map(len, pools[1])))
    held_out = tensor(np.stack([np.resize(rng.permutation(pool), judged) for pool in pools[1]]))
    rows = max(map(len, pools[0]))
    steps, decay = math.ceil(math.sqrt(rows) / 4), WEIGHT_DECAY * min(1.0, DECAY_ROWS / rows) ** DECAY_POWER
    optimiser = torch.optim.AdamW(networks.parameters(), LEARNING_RATE, weight_decay=decay, fused=True)
    update_average = get_ema_multi_avg_fn(1 - 1 / steps**0.9)  # type: ignore[no-untyped-call]
    means, parameters = list(average.parameters()), list(networks.parameters())
    held_out_losses, states = [], []
    for _ in range(MOST_ROUNDS):
        batches = np.stack([rng.choice(pool, (steps, BATCH)) for pool in pools[0]], axis=1)
        for batch in tensor(batches):
            optimiser.zero_grad()
            torch.autograd.backward(losses[0](networks, batch))
            optimiser.step()
            update_average(means, parameters, 0)
        pieces = torch.split(held_out, PREDICTED_AT_ONCE, dim=1)
        held_out_losses.append(sum(float(losses[1](average, piece)) * piece.shape[1] for piece in pieces))
        states.append(copy.deepcopy(average.state_dict()))
        best = int(np.argmin(held_out_losses))
        if len(states) > best + PATIENCE:
            break
    early = average.twin()
    average.load_state_dict(states[best])
    early.load_state_dict(states[best // 3])
    return early


def predict(
    function: Callable[[Tensor], Sequence[Tensor]], fold: Ints, offset: int = 0
) -> list[NDArray[np.float32]]:
    """Each output of `function` for every row, from the network `offset` after the row's own fold."""
    pools = [np.flatnonzero((fold + offset) % FOLDS == own) for own in range(FOLDS)]
    padded = np.stack([np.resize(pool, max(map(len, pools))) for pool in pools])
    found: list[NDArray[np.float32]] = []
    for start in range(0, padded.shape[1], PREDICTED_AT_ONCE):
        rows = padded[:, start : start + PREDICTED_AT_ONCE]
        outputs = function(tensor(rows))
        found = found or [np.empty((len(fold), *each.shape[2:]), np.float32) for each in outputs]
        for whole, part in zip(found, outputs, strict=True):
            whole[rows] = part.numpy()
    return found


def predict_with_rivals(
    function: Callable[[Networks, Tensor], Sequence[Tensor]], final: Networks, early: Networks, fold: Ints
) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """For each output, the mean of the networks that serve a row, and rival predictions that show its error.

    The rivals are each of those networks alone, and then their mean early in training.
    """
    finals, earlies = (
        zip(*(predict(partial(function, networks), fold, offset) for offset in SERVED), strict=True)
        for networks in (final, early)
    )
    return [
        (np.mean(late, axis=0), np.stack([*late, np.mean(soon, axis=0)]))
        for late, soon in zip(finals, earlies, strict=True)
    ]


def last_layer(networks: Networks, view: int) -> NDArray[np.float32]:
    """The last hidden layers of all the networks side by side, in every row."""
    found = np.empty((len(networks.tables[view]), FOLDS * WIDTH), np.float32)
    for rows in torch.split(tensor(np.arange(len(found))), PREDICTED_AT_ONCE):
        found[rows.numpy()] = (
            networks.hidden(view, rows.expand(FOLDS, -1)).permute(1, 0, 2).flatten(1).numpy()
        )
    return found
