"""Any torch module from context to payoffs, trained through the solver (Ling et al. 2018, Algorithm 1)."""

import copy
import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...agents.jit import readonly
from ...envs.checks import Eta, Floats, Ints, Pair, Seed, needs_extra, precisions, whole
from ...envs.game import Game
from ...envs.progress import task
from ...envs.rollouts import Rollouts

if TYPE_CHECKING:
    import torch

    from ._network_model import NetworkModel


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit:
    """A trained network. Losses are minus the mean log-probability of an observed action.

    Attributes:
        module: The trained copy, in evaluation mode, as it was after `best_epoch` (0 is before training).
        train_loss: For each epoch, the mean over its minibatches; entry 0 is before training.
        holdout_loss: The same on the held-out contexts, after each epoch; empty if there are none.
        holdout: The indices of those contexts.
        converged: Whether training stopped because the loss no longer fell, and not for want of epochs.
    """

    train_loss: Floats
    holdout_loss: Floats
    holdout: Ints
    best_epoch: int
    converged: bool
    _model: "NetworkModel"

    @property
    def module(self) -> "torch.nn.Module":
        return self._model.module

    def payoffs(self, contexts: ArrayLike) -> Floats:
        """The module's output for each context. Play reveals only part of it, so compare play."""
        return self._model.predict(contexts, lambda rows: (self._model.payoffs(rows),))[0]

    def predict(self, contexts: ArrayLike) -> Pair[Floats]:
        """(mu, nu) in each context: (C, m) and (C, n), or with a game (C, steps, points, actions)."""
        first, second = self._model.predict(contexts, self._model.log_policies)
        return np.exp(first), np.exp(second)

    def log_loss(self, contexts: ArrayLike, data: Rollouts, index: ArrayLike | None = None) -> float:
        """The loss on other plays, given as to `fit_network`."""
        table = self._model.table(contexts)
        return self._model.loss(table, self._model.counts(table, data, index))

    def __repr__(self) -> str:
        held = f", held-out log-loss {self.holdout_loss[self.best_epoch]:.4f}" if len(self.holdout) else ""
        unfinished = "; still improving" * (not self.converged)
        return (
            f"<NetworkFit: best at epoch {self.best_epoch} of {len(self.train_loss) - 1}{held}{unfinished}>"
        )


def fit_network(
    module: "torch.nn.Module",
    contexts: ArrayLike,
    data: Rollouts,
    eta: Eta = 1.0,
    *,
    game: Game | None = None,
    index: ArrayLike | None = None,
    per_step: bool = False,
    holdout: float = 0.1,
    epochs: int = 1000,
    patience: int = 20,
    batch_size: int = 256,
    learning_rate: float = 0.01,
    weight_decay: float = 0.0,
    seed: Seed = 0,
    progress: bool = True,
) -> NetworkFit:
    """Train a copy of `module` so that the QRE of its payoffs predicts the plays, by AdamW on the log-loss.

    It gives predictions, and no intervals; for those see `fit` and `fit_nonlinear`.

    Args:
        module: From a batch of contexts to player 0's payoffs: (B, m, n), or with `game` (B, S, m, n) or
            (B, leaves).
        contexts: (C, ...), a row for each context.
        data: The plays. Either seat may be unseen, in all rows or in some.
        game: A Markov game or a tree, for everything but its rewards.
        index: For each row of `data`, its row of `contexts`. By default the plays' `state`, or else one
            row each; with `game`, their `episode`.
        per_step: Whether the module gives (B, H, S, m, n).
        holdout: The share of contexts kept out of training, on which the best epoch is chosen. With 0 it
            is chosen by the training loss.
        patience: Stop after this many epochs without a new best. The rate halves after a third of them.
        batch_size: Contexts in a minibatch, each with all of its plays.
        seed: For the split, the minibatches and the module's own noise. Global seeds are left as they are.
        progress: Show a bar, if standard error is a terminal.
    """
    try:
        import torch
    except ImportError as error:
        raise needs_extra("inverse.fit_network", "learn", error) from error
    from ._network_model import NetworkModel

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module is a {type(module).__name__}; it must be a torch.nn.Module")
    epochs, patience = whole("epochs", epochs), whole("patience", patience)
    batch_size = whole("batch_size", batch_size)
    for name, value, allowed, needed in (
        ("holdout", holdout, lambda x: 0 <= x < 1, "at least 0 and below 1"),
        ("learning_rate", learning_rate, lambda x: 0 < x < math.inf, "above 0"),
        ("weight_decay", weight_decay, lambda x: 0 <= x < math.inf, "at least 0"),
    ):
        if not (isinstance(value, int | float | np.number) and allowed(value)):  # type: ignore[no-untyped-call]
            raise ValueError(f"{name} is {value!r}; it must be a number {needed}")
    if not any(tensor.requires_grad for tensor in module.parameters()):
        raise ValueError("the module has no parameter that requires a gradient, so there is nothing to fit")

    rng, model = (
        np.random.default_rng(seed),
        NetworkModel(copy.deepcopy(module), precisions(eta), game, per_step),
    )
    with torch.random.fork_rng(), torch.enable_grad(), task("Training", epochs, shown=progress) as work:
        torch.manual_seed(int(rng.integers(2**63)))
        table = model.table(contexts)
        counts = model.counts(table, data, index)
        held, kept = _split(np.flatnonzero(counts.sum(axis=1)), holdout, rng)
        judged = held if len(held) else kept
        judge = table[torch.from_numpy(judged)], counts[judged]
        optimiser = torch.optim.AdamW(model.module.parameters(), learning_rate, weight_decay=weight_decay)
        trained, scores = [model.loss(table[torch.from_numpy(kept)], counts[kept])], [model.loss(*judge)]
        best, stale, state = 0, 0, copy.deepcopy(model.module.state_dict())
        while len(scores) <= epochs and stale < patience:
            order = rng.permutation(kept)
            trained.append(
                model.descend(table[torch.from_numpy(order)], counts[order], batch_size, optimiser)
            )
            scores.append(model.loss(*judge))
            stale = 0 if scores[-1] < scores[best] - 1e-6 else stale + 1
            if stale == 0:
                best, state = len(scores) - 1, copy.deepcopy(model.module.state_dict())
            elif stale % max(patience // 3, 2) == 0:
                optimiser.param_groups[0]["lr"] /= 2
            work.done, work.activity = len(scores) - 1, f"Training, log-loss {scores[best]:.4f}"
    model.module.load_state_dict(state)
    model.module.zero_grad()
    if stale < patience:
        warnings.warn(f"the loss was still falling after {epochs} epochs; raise epochs=", stacklevel=2)
    curves = readonly(np.array(trained)), readonly(np.array(scores if len(held) else []))
    return NetworkFit(*curves, readonly(held), best, stale == patience, model)


def _split(played: Ints, share: float, rng: np.random.Generator) -> Pair[Ints]:
    """Held-out and training contexts. A context's plays stay together, so the loss is that on new ones."""
    count = math.ceil(share * len(played))
    if count >= len(played):
        raise ValueError(
            f"holdout={share} leaves none of the {len(played)} context(s) with plays to train on; "
            "pass holdout=0"
        )
    order = rng.permutation(played)
    return np.sort(order[:count]), order[count:]
