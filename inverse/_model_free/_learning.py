"""Policies, values and advantages, each learned on other episodes than those it is used on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...envs.checks import Floats
from ._episodes import Episodes
from ._networks import Networks, last_layer, predict, predict_with_rivals, take, tensor, train
from ._observations import Views
from ._players import Player

#: The steps of realised terms in a target for the values, before the learned value stands in for the rest.
TARGET_STEPS = 2


class Values(NamedTuple):
    """What is expected of the discounted sum of each term.

    Attributes:
        baseline: (rows, terms), given the observations: the mean of several networks.
        deviations: (rivals, rows, terms), each rival prediction less that mean.
        advantages: For each player (rows, actions, terms), what its action adds, up to a constant.
        hidden: (rows, width), the networks' last hidden layers. It has no columns if no episode is cut off.
    """

    baseline: Floats
    deviations: NDArray[np.float32]
    advantages: list[NDArray[np.float32]]
    hidden: NDArray[np.float32]


def learn_policies(
    players: Sequence[Player], episodes: Episodes, views: Views, rng: np.random.Generator
) -> list[Player]:
    """`players`, with each unknown policy learned by maximum likelihood."""
    unknown = [player for player in players if not player.known]
    masks = [tensor(np.where(np.isfinite(player.logs), 0.0, -np.inf)) for player in unknown]
    actions = [tensor(player.action[:, None]) for player in unknown]

    def loss(networks: Networks, rows: Tensor) -> Tensor:
        # Softmax is far faster over a middle axis than over a short last one.
        logs = (
            (logits + take(mask, rows)).mT.log_softmax(1).gather(1, take(action, rows).mT)
            for logits, mask, action in zip(networks(rows), masks, actions, strict=True)
        )
        return -torch.stack(list(logs)).mean()

    networks = Networks(views, [(views.own[player.seat], player.logs.shape[1]) for player in unknown], rng)
    average, usable = networks.twin(), np.any([player.chooses for player in unknown], axis=0)
    early = train(networks, average, (loss, loss), episodes.fold, usable, rng)
    learned = iter(predict_with_rivals(Networks.forward, average, early, episodes.fold))
    return [player if player.known else player.with_logits(*next(learned)) for player in players]


def learn_values(
    terms: Floats, players: Sequence[Player], episodes: Episodes, views: Views, rng: np.random.Generator
) -> Values:
    """Regress returns on the observations and each player's action, by temporal differences."""
    centre, spread = _scale(terms, episodes)
    # A target starts with the entropy, not the surprisal: a learned one has seen the fold that is served.
    count, excess = terms.shape[1], np.zeros_like(terms)
    excess[:, -len(players) :] = np.column_stack([player.excess_surprisal for player in players])
    targets = {}
    for steps in (TARGET_STEPS, None):
        ahead, factor = episodes.ahead(steps)
        realised = episodes.returns(terms, steps) - excess + (factor[:, None] - 1) * centre
        targets[steps] = tensor(realised / spread), tensor(ahead), tensor(factor[:, None])
    # An advantage is a table by action, plus a multiple of a recorded log-probability, which is itself one.
    logs = [(player.known * player.bounded_logs)[..., None].astype(np.float32) for player in players]
    regressors = [
        tensor(np.hstack([np.eye(own.shape[1])[player.action] - player.policy, player.centred(own)]))
        for player, own in zip(players, logs, strict=True)
    ]
    heads = [(views.own[player.seat], count * (player.logs.shape[1] + 1)) for player in players]
    networks = Networks(views, [(0, count), *heads], rng)
    average = networks.twin()

    def value(networks: Networks, rows: Tensor) -> list[Tensor]:
        return [networks.heads[0](networks.hidden(0, rows))]

    def loss(networks: Networks, rows: Tensor, steps: int | None) -> Tensor:
        realised, ahead, factor = (take(each, rows) for each in targets[steps])
        error = realised + factor * value(average, ahead)[0]
        baseline, *tables = networks(rows)
        for table, regressor in zip(tables, regressors, strict=True):
            error = error - (table.unflatten(2, (-1, count)) * take(regressor, rows)[..., None]).sum(2)
        return torch.as_tensor((error - baseline).square().mean())

    early = train(
        networks,
        average,
        (lambda nets, rows: loss(nets, rows, TARGET_STEPS), lambda nets, rows: loss(nets, rows, None)),
        episodes.fold,
        episodes.played,
        rng,
    )
    # Instruments come from one network, so that no two folds get theirs from each other. If they did, their
    # moments would be correlated, and noise could pass for an effect.
    _, *outputs = predict(average, episodes.fold)
    [(baseline, rivals)] = predict_with_rivals(value, average, early, episodes.fold)
    advantages = []
    for own, output in zip(logs, outputs, strict=True):
        table = output.reshape(len(output), -1, count) * spread.astype(np.float32)
        advantages.append(table[:, :-1] + own * table[:, -1:])
    deviations = (rivals - baseline) * spread.astype(np.float32)
    hidden = np.empty((len(terms), 0), np.float32) if episodes.played.all() else last_layer(average, 0)
    return Values(centre + spread * baseline, deviations, advantages, hidden)


def _scale(terms: Floats, episodes: Episodes) -> tuple[Floats, Floats]:
    """The constant that best values each term, and the spread of its returns about that."""
    played, (_, going_on), (_, rest) = episodes.played, episodes.ahead(1), episodes.ahead()
    centre = terms[played].sum(axis=0) / np.sum(1 - going_on[played])
    spread = np.sqrt(np.mean((episodes.returns(terms) + (rest[:, None] - 1) * centre)[played] ** 2, axis=0))
    sizes = np.abs(terms).max(axis=0)
    return centre, np.where(spread > 1e-6 * sizes, spread, np.where(sizes > 0, sizes, 1.0))
