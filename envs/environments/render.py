"""Text and pictures of a state, for every environment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..game import Game
from ._drawing import BLUE, INK, LINE, PAPER, RED, Image

MODES = ["human", "ansi", "rgb_array"]
LIST_MODES = ["ansi_list", "rgb_array_list"]
METADATA: dict[str, Any] = {"render_modes": MODES, "render_fps": 4}
_SIDE, _BAR = 192, 16
_TEXT_ACTIONS = 12


def checked_mode(mode: str | None) -> str | None:
    """`mode`, if it is a render mode."""
    if mode is not None and mode not in MODES + LIST_MODES:
        known = ", ".join(MODES + LIST_MODES)
        raise ValueError(f"render_mode is {mode!r}; it must be None or one of {known}")
    return mode


def metadata(mode: str | None) -> dict[str, Any]:
    """An environment's metadata. As in Gymnasium, a list mode appears only where it is in use."""
    return METADATA | {"render_modes": [*MODES, mode] if mode in LIST_MODES else [*MODES]}


class Renderer:
    """Renders one environment. If `every_step` is true, it must be told of each step through `update`."""

    def __init__(self, game: Game, mode: str | None) -> None:
        self.game, self.mode = game, checked_mode(mode)
        self.every_step = mode == "human" or mode in LIST_MODES
        self._frames: list[Any] = []

    def update(self, step: int, state: int, actions: Sequence[int] = ()) -> None:
        """Print this step, or keep its frame. A new episode drops the frames of the last."""
        frame = render(self.game, str(self.mode).removesuffix("_list"), step, state, actions)
        if step == 0:
            self._frames = []
        if self.mode in LIST_MODES:
            self._frames.append(frame)

    def __call__(self, step: int, state: int, actions: Sequence[int] = ()) -> Any:
        if self.mode not in LIST_MODES:
            return render(self.game, self.mode, step, state, actions)
        frames, self._frames = self._frames, []
        return frames


def render(game: Game, mode: str | None, step: int, state: int, actions: Sequence[int] = ()) -> Any:
    """A spectator's view, which hides nothing. `actions` led here, and are -1 where there were none."""
    if mode is None:
        raise ValueError("the environment has no render_mode; make it with render_mode='ansi' or 'rgb_array'")
    if mode == "rgb_array":
        return game.renderer(state, mode) if game.renderer else _picture(game, step, state, actions)
    moves = [
        f"{game.seat_names[i]} played {game.action_labels[i][a]}" for i, a in enumerate(actions) if a >= 0
    ]
    heading = ", ".join([f"{game.name}, step {step}", *moves])
    text = f"{heading}\n{game.renderer(state, 'ansi') if game.renderer else _text(game, step, state)}"
    if mode == "ansi":
        return text
    print(text)
    return None


def _text(game: Game, step: int, state: int) -> str:
    """Who is at which decision point; in a Markov game, the state and its payoffs if they fit."""
    simulator = game.simulator
    if simulator.terminal[state]:
        return "the game is over"
    if not simulator.public:
        points = [int(own[state]) for own in simulator.points]
        return "\n".join(
            f"{game.seat_names[i]} is at {game.point_labels[i][k]}" for i, k in enumerate(points) if k >= 0
        )
    lines = [f"state {game.point_labels[0][state]}"]
    payoffs = np.moveaxis(simulator.payments[:, min(step, len(simulator.rewards) - 1), state], 0, -1)
    if game.players == 2 and max(payoffs.shape) <= _TEXT_ACTIONS:
        table = [["", *map(str, game.action_labels[1])]]
        table += [
            [str(name), *(",".join(f"{x + 0.0:.3g}" for x in cell) for cell in row)]
            for name, row in zip(game.action_labels[0], payoffs, strict=True)
        ]
        width = max(len(cell) for row in table for cell in row)
        lines += [" ".join(cell.rjust(width) for cell in row) for row in table]
    return "\n".join(lines)


def _picture(game: Game, step: int, state: int, actions: Sequence[int]) -> Image:
    """Player 0's payoffs, blue for a gain and red for a loss, over a bar that marks the state's number."""
    simulator = game.simulator
    layers, states, m, n = simulator.rewards.shape
    payoffs = simulator.rewards[min(step, layers - 1), state]
    share = (payoffs / (np.abs(payoffs).max() or 1.0))[..., None]
    colours = PAPER + np.abs(share) * (np.where(share > 0, BLUE, RED) - np.asarray(PAPER))
    rows, columns = np.arange(_SIDE) * m // _SIDE, np.arange(_SIDE) * n // _SIDE
    image = np.full((_SIDE + _BAR, _SIDE, 3), LINE, dtype=np.uint8)
    matrix = image[:_SIDE]
    matrix[:] = colours[rows[:, None], columns]
    if 8 * max(m, n) <= _SIDE:
        matrix[np.diff(rows, prepend=0) > 0] = matrix[:, np.diff(columns, prepend=0) > 0] = LINE
    if simulator.kernel is None and min(actions, default=-1) >= 0:  # the same state, so mark the cell
        y, x = (
            np.abs((np.arange(_SIDE) + 0.5) * k / _SIDE - a - 0.5)
            for k, a in zip((m, n), (actions[0], simulator.reply(actions[1:])), strict=True)
        )
        matrix[np.hypot(y[:, None], x) < 0.2] = INK
    image[_SIDE + 4 : -4, state * _SIDE // states : math.ceil((state + 1) * _SIDE / states)] = INK
    return image
