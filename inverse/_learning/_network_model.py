"""A torch module joined to the solver: its play in a batch of contexts, and its log-loss on plays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse

from ...agents.layers import qre
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats, Pair, expect_shape, indices
from ...envs.game import Game
from ...envs.normal_form import matrix_game
from ...envs.rollouts import Rollouts
from ._modules import as_tensor

PIECE = 4096  # contexts evaluated at once where there is no gradient


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """`module` gives the rewards of `game`, or of a matrix game if that is None."""

    module: torch.nn.Module
    eta: Pair[float]
    game: Game | None
    per_step: bool

    def table(self, contexts: ArrayLike) -> torch.Tensor:
        """The contexts as a tensor. Whole numbers stay whole only for a module with an embedding."""
        dtype = next(self.module.parameters()).dtype
        table = as_tensor(contexts, dtype)
        embeds = any(isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag) for m in self.module.modules())
        return table if embeds else table.to(dtype)  # type: ignore[no-any-return]

    def payoffs(self, rows: torch.Tensor) -> torch.Tensor:
        found = self.module(rows.to(next(self.module.parameters()).device))
        cells: tuple[Any, ...] = ("m", "n") if self.game is None else self.game.features.shape[:-1]
        needed = (len(rows), *((self.game.steps,) if self.game and self.per_step else ()), *cells)
        shape = tuple(found.shape) if isinstance(found, torch.Tensor) else ()
        if len(shape) != len(needed) or any(
            a != b for a, b in zip(shape, needed, strict=True) if b != str(b)
        ):
            raise ValueError(
                f"for contexts {tuple(rows.shape)} the module gives {shape or type(found).__name__}; "
                f"it must give payoffs ({', '.join(map(str, needed))}). torch.nn.Unflatten can shape them"
            )
        if not found.isfinite().all():
            raise ConvergenceError(
                "the module gives payoffs that are not finite; lower learning_rate, or scale the contexts"
            )
        return found  # type: ignore[no-any-return]

    def log_policies(self, rows: torch.Tensor) -> Pair[torch.Tensor]:
        payoffs = self.payoffs(rows).cpu().double()
        return qre(payoffs, self.eta, game=self.game, per_step=self.per_step, log=True)

    def predict(
        self, contexts: ArrayLike, task: Callable[[torch.Tensor], tuple[torch.Tensor, ...]]
    ) -> list[Floats]:
        """Each result of `task` over all contexts."""
        self.module.eval()
        with torch.no_grad():
            pieces = [task(rows) for rows in self.table(contexts).split(PIECE)]  # type: ignore[no-untyped-call]
        return [torch.cat(each).cpu().double().numpy() for each in zip(*pieces, strict=True)]

    def counts(self, table: torch.Tensor, data: Rollouts, index: ArrayLike | None) -> sparse.csr_array:
        """(contexts, entries of both flat policies): how often each action was seen."""
        if not isinstance(data, Rollouts):
            raise TypeError(f"data is a {type(data).__name__}; it must be envs.Rollouts")
        game = self.game
        if game is None:
            game = matrix_game(np.zeros(self.predict(table[:1], lambda x: (self.payoffs(x),))[0].shape))
            if index is None and data.state is None and len(data) != len(table):
                raise ValueError(
                    f"there are {len(table):,} contexts and {len(data):,} plays; give each play its row of "
                    "contexts, as the plays' state or as index="
                )
            index = next(each for each in (index, data.state, np.arange(len(data))) if each is not None)
            data = data.replace(state=None, labels=None)
        elif (index := data.episode if index is None else index) is None:
            raise ValueError("the plays have no episode column; give each one's row of contexts as index=")
        owner = indices("index", index)
        expect_shape("index", owner.shape, {"(rows of data,)": (len(data),)})
        if owner.max(initial=0) >= len(table):
            raise ValueError(
                f"a play belongs to context {owner.max():,}, but contexts has {len(table):,} rows; they "
                "count from 0, by index= or else the plays' state (with game=, their episode)"
            )
        if not any(each.any() for each in data.counts(game)):  # also refuses illegal actions
            raise ValueError("the plays hold no action of either seat, so there is nothing to fit")
        seats = []
        for seat, legal in enumerate(game.legal):
            rows, cells = data.decisions(game, seat)
            entries = data.multiplicity[rows], (owner[rows].astype(np.intp), cells)
            seats.append(sparse.csr_array(entries, shape=(len(table), game.steps * legal.size)))
        both = sparse.hstack(seats, format="csr")
        both.eliminate_zeros()
        return both

    def loss(self, table: torch.Tensor, counts: sparse.csr_array) -> float:
        """The mean log-loss of a decision."""
        self.module.eval()
        with torch.no_grad():
            return float(sum(self._losses(table, counts, PIECE)) / counts.sum())

    def descend(
        self, table: torch.Tensor, counts: sparse.csr_array, size: int, optimiser: torch.optim.Optimizer
    ) -> float:
        """One pass in minibatches of about `size`; returns the mean log-loss met on the way."""
        self.module.train()
        total, decisions = 0.0, float(counts.sum())
        for loss in self._losses(table, counts, size):
            optimiser.zero_grad()
            (loss * (len(table) / min(size, len(table)) / decisions)).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            total += loss.item()
        return total / decisions

    def _losses(self, table: torch.Tensor, counts: sparse.csr_array, size: int) -> Iterator[torch.Tensor]:
        """The summed log-loss of each batch. Batches are even, since one lone context breaks a batch norm."""
        batches = -(-len(table) // size)
        owners = torch.from_numpy(np.repeat(np.arange(len(table)), np.diff(counts.indptr)))
        cells, weights = torch.from_numpy(counts.indices.astype(np.int64)), torch.from_numpy(counts.data)
        for low, high in pairwise(len(table) * k // batches for k in range(batches + 1)):
            logs = torch.cat([each.flatten(1) for each in self.log_policies(table[low:high])], dim=1)
            seen = slice(int(counts.indptr[low]), int(counts.indptr[high]))
            yield -logs[owners[seen] - low, cells[seen]] @ weights[seen]
