"""A user's reward model, checked and made ready for the likelihood."""

import math

import numpy as np

from ...agents.concepts.base import Parameter
from ...envs.checks import Floats, affordable, expect_shape, numbers
from ...envs.game import Game
from ._parameters import Parameters
from ._rewards import CheckedRewards, RewardModel, Slopes
from ._smooth import Smooth, UndefinedError

MAX_PARAMETERS = 200
#: The most that a user's Jacobian may differ from finite differences, as a share of its largest entry.
JACOBIAN_TOLERANCE = 1e-4


class NonlinearRewards(CheckedRewards):
    """`model` in `game`. Its parameters are the model's less their starts, so that 0 is an ordinary point."""

    def __init__(self, model: RewardModel, game: Game) -> None:
        if not isinstance(model, RewardModel):
            raise TypeError(f"rewards is a {type(model).__name__}; it must be an inverse.RewardModel")
        own = getattr(model, "parameters", None)
        if not isinstance(own, Parameters) or not len(own):
            raise TypeError(f"{type(model).__name__}.parameters must be inverse.Parameters with some entry")
        if len(own) > MAX_PARAMETERS:
            raise ValueError(
                f"the model has {len(own):,} parameters; the limit is {MAX_PARAMETERS}, so use fit_network"
            )
        if not ((own.low < own.start) & (own.start < own.high)).all():
            raise ValueError("each parameter of the rewards must start strictly between its bounds")
        bounds = np.column_stack([own.low - own.start, own.high - own.start])
        self.model, self.smooth = model, Smooth(model.rewards, own.start, model.jacobian, bounds)
        pairs = zip(own.names, bounds.tolist(), strict=True)
        self.parameters = Parameters({f"shift of {name}": Parameter(0.0, *ends) for name, ends in pairs})
        self._shape, self._step_axis = _checked_shape(self.smooth, game), 0 if game.zero_sum else 1

    def rewards(self, values: Floats) -> Floats:
        return self.smooth(values).reshape(self._shape).swapaxes(0, self._step_axis)

    def slopes(self, values: Floats) -> Slopes:
        slopes = self.smooth.slopes(values).reshape(*self._shape, len(values))
        return Slopes(slopes.swapaxes(0, self._step_axis), np.arange(len(values))[None])


def _checked_shape(smooth: Smooth, game: Game) -> tuple[int, ...]:
    """The rewards' shape. The model is called bare, so that a mistake in it is not taken for its edge."""
    with np.errstate(all="ignore"):
        rewards = numbers("the model's reward at start", smooth.function(smooth.start.copy()))
    count, players = len(smooth.start), () if game.zero_sum else (game.players,)
    if rewards.shape != (*players, 1, *game.cells):
        _check_axes(rewards.shape, game)
    affordable("the model's derivatives", 32.0 * rewards.size * count)
    try:
        for move in np.diag(1e-9 * np.where(smooth.start, smooth.start, 1.0)):
            smooth(move), smooth(-move)
    except UndefinedError:
        raise ValueError("the model is not defined on both sides of start; start inside its domain") from None
    if smooth.jacobian is not None:
        exact = numbers("the model's jacobian at start", smooth.jacobian(smooth.start.copy()))
        expect_shape("the jacobian", exact.shape, {"(*reward, p)": (*rewards.shape, count)})
        # Along one direction with no symmetry, so that the check costs the same for any number of parameters.
        direction = np.cos(np.arange(count) + 0.5) * np.where(smooth.start, np.abs(smooth.start), 1.0)
        rough = Smooth(lambda t: smooth(t[0] * direction), np.zeros(1)).differences(np.zeros(1))[..., 0]
        if (gap := np.abs(exact @ direction - rough).max()) > JACOBIAN_TOLERANCE * np.abs(rough).max() + 1e-9:
            raise ValueError(f"jacobian differs by {gap:.3g} from the model's finite differences at start")
    return (*players, rewards.size // math.prod((*players, *game.cells)), *game.cells)


def _check_axes(shape: tuple[int, ...], game: Game) -> None:
    """Refuse a shape that is not that of the game's rewards, with or without its steps or its one state."""
    actions = "m, n" if game.players == 2 else "a_1, ..., a_N"
    axes = f"S, {actions}" if game.simultaneous else "leaves,"
    shapes = {axes: game.cells, f"{'H' if game.horizon else 1}, {axes.strip(',')}": (game.steps, *game.cells)}
    if game.simultaneous and game.cells[0] == 1:
        shapes[actions] = game.cells[1:]
    if not game.zero_sum:
        shapes = {f"N, {name.strip(',')}": (game.players, *own) for name, own in shapes.items()}
    elif shape[:1] == (2,) and shape[1:] in shapes.values() and shape not in shapes.values():
        raise ValueError(
            f"the model's reward has shape {shape}, as if for each player, but the game is zero-sum and "
            "takes player 0's alone; to give each its own, fit game.as_general_sum()"
        )
    expect_shape("the model's reward", shape, {f"({name})": own for name, own in shapes.items()})
