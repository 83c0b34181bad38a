"""The parameters of a fit, and each game's reward model in them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...agents.concepts.base import Concept, Parameter
from ...envs.checks import Floats, Ints, affordable, player_precisions
from ...envs.game import Game
from .._likelihood._grouped_rewards import GroupedRewards
from .._likelihood._nonlinear_rewards import NonlinearRewards
from .._likelihood._parameters import Parameters
from .._likelihood._rewards import CheckedRewards, LinearRewards, RewardModel, RewardsTimesEta
from ._groups import Groups
from ._settings import Settings
from ._weights import Weights

MAX_WEIGHTS = 2000
#: The range in which a discount is estimated. Without a horizon, values need not exist at 1.
LEAST_DISCOUNT, MOST_STATIONARY_DISCOUNT = 1e-3, 1 - 1e-4
_ETA = Parameter(0.0, low=0.0)
STARTING_DISCOUNT = 0.9  # or the game's own, if that is less


def layout(
    games: Sequence[Game],
    settings: Settings,
    concept: Concept,
    rewards: RewardModel | None,
    groups: Groups | None = None,
) -> tuple[Weights, Sequence[CheckedRewards]]:
    """What the parameters are, and each game's reward model: a user's `rewards`, or else the linear one."""
    models: Sequence[CheckedRewards]
    if rewards is None:
        features, shape, columns = weight_columns(games, settings)
        offset = np.zeros(math.prod(shape))
        models = _linear_models(games, settings, columns, len(offset))
        models = models if groups is None else _grouped_models(games, settings, models, groups)
    else:
        models = [NonlinearRewards(rewards, game) for game in games]
        features, offset = rewards.parameters.names, rewards.parameters.start
        shape = offset.shape
    blocks = dict(models[0].parameters.blocks)
    if settings.free == "discount":
        most = MOST_STATIONARY_DISCOUNT if any(game.horizon is None for game in games) else 1.0
        start = float(np.clip(games[0].discount, 2 * LEAST_DISCOUNT, STARTING_DISCOUNT))
        blocks["discount"] = Parameter(start, LEAST_DISCOUNT, most)
    if shared := set(concept.parameters) & set(features):
        raise ValueError(f"{min(shared)!r} names both a weight and a parameter of the concept; rename one")
    blocks |= concept.parameters
    own = models[0].parameters
    return Weights(
        own if len(blocks) == len(own.blocks) else Parameters(blocks), features, shape, offset
    ), models


def _linear_models(
    games: Sequence[Game], settings: Settings, columns: Sequence[Ints], count: int
) -> list[LinearRewards]:
    """Eta is estimated where it is not given and some reward is known. Only a fit of eta reads weights."""
    knowns = [_whole_reward(game) if settings.target == "eta" else _known_reward(game) for game in games]
    blocks, kind = {"weights": Parameter(np.zeros(count))} if count else {}, LinearRewards
    if settings.eta is None and any(known is not None for known in knowns):
        blocks, kind = blocks | {"eta": _ETA}, RewardsTimesEta
    parameters = Parameters(blocks)
    return [
        kind(parameters, game.features[..., : own.shape[1]], own, known)
        for game, own, known in zip(games, columns, knowns, strict=True)
    ]


def _grouped_models(
    games: Sequence[Game], settings: Settings, plain: Sequence[Any], groups: Groups
) -> list[GroupedRewards]:
    """The `plain` models with several etas. If nothing else gives the scale, the first is 1 or as given."""
    blocks, first = dict(plain[0].parameters.blocks), None
    if blocks.pop("eta", None) is None:
        first = player_precisions(1.0 if settings.eta is None else settings.eta, games[0].players)[0]
    blocks |= dict.fromkeys(groups.names[first is not None :], _ETA)
    parameters, models = Parameters(blocks), []
    for game, model, shares in zip(games, plain, groups.shares, strict=True):
        affordable("the slopes in every eta", 32.0 * np.prod(game.features.shape[:-1]) * len(parameters))
        spread = np.expand_dims(shares, tuple(range(-len(game.cells), -1)))
        own = (model.features, model.columns, model.known)
        models.append(GroupedRewards(parameters, *own, spread, first, groups.are_seats))
    return models


def _whole_reward(game: Game) -> Floats:
    return game.rewards() if game.zero_sum else game.player_rewards().swapaxes(0, 1)


def _known_reward(game: Game) -> Floats | None:
    return None if game.known_reward is None or not game.known_reward.any() else game.known_reward[None]


def weight_columns(
    games: Sequence[Game], settings: Settings
) -> tuple[tuple[str, ...], tuple[int, ...], list[Ints]]:
    """The features' names, the weights' shape, and each game's places in them. Games share by name."""
    if settings.target == "eta":
        return (), (0,), [np.empty((1, 0), dtype=int)] * len(games)
    features = tuple(dict.fromkeys(str(name) for game in games for name in game.feature_names))
    if not features:
        raise ValueError("the game has no features, so there are no weights to fit; use fit_eta for its eta")
    columns = [np.array([[features.index(str(name)) for name in g.feature_names]], dtype=int) for g in games]
    shape: tuple[int, ...] = (len(features),)
    if settings.per_step:
        if any(game.horizon is None for game in games):
            raise ValueError(
                "per_step=True needs a finite horizon; this game has one set of weights for all steps"
            )
        shape = (max(game.steps for game in games), len(features))
        columns = [
            own + len(features) * np.arange(g.steps)[:, None] for own, g in zip(columns, games, strict=True)
        ]
    if np.prod(shape) > MAX_WEIGHTS:
        raise ValueError(f"the fit would have {np.prod(shape):,} weights; the limit is {MAX_WEIGHTS:,}")
    return features, shape, columns


def etas_of(eta: Any, games: Sequence[Game]) -> list[tuple[float, ...]]:
    """Each game's precisions, one for each player."""
    if len(games) == 1 or not isinstance(eta, list | tuple | np.ndarray):
        return [player_precisions(eta, game.players) for game in games]
    if len(eta) != len(games):
        raise ValueError(
            f"eta has {len(eta)} entries; give one number, or an entry for each of the {len(games)} games"
        )
    return [player_precisions(own, game.players) for own, game in zip(eta, games, strict=True)]
