"""Tag in a square: a pursuit game whose states are continuous, so that it has no table of them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import Floats, Ints, expect_shape, frozen, in_order, numbers, whole
from ..environments._drawing import BLUE, GOLD, INK, LINE, PAPER, RED, Image, stroke

FEATURES = ("tagged", "distance", "pursuer_moves", "evader_moves")
ACTIONS = ("stay", "up", "down", "left", "right")
#: Each action's direction (x, y).
_PUSHES = np.array([[0, 0], [0, 1], [0, -1], [-1, 0], [1, 0]], dtype=float)
#: In each step a velocity keeps this share of itself, and gains a push and a uniform noise of these sizes.
_KEPT, _PUSH, _NOISE = 0.5, np.array([[0.12], [0.15]]), 0.04
#: The distance within which the evader is tagged.
_REACH = 0.4
_PIXELS = 240


@dataclass(frozen=True, eq=False, repr=False)
class Tag:
    """The rules, for any number of episodes at once.

    `states` are (..., 8): the pursuer's x, y and velocity, and then the evader's.
    """

    horizon: int
    weights: Floats

    name: ClassVar = "tag"
    discount: ClassVar = 1.0
    feature_names: ClassVar = FEATURES
    action_labels: ClassVar = (ACTIONS, ACTIONS)

    def __repr__(self) -> str:
        return f"<Continuous game 'tag': 8 dimensions, 5 x 5 actions, horizon {self.horizon}>"

    def replace(self, weights: ArrayLike) -> "Tag":
        """The same game for other weights."""
        return tag(self.horizon, weights)

    def start(self, episodes: int, rng: np.random.Generator) -> Floats:
        """Both players at rest, anywhere in the square."""
        bodies = np.zeros((episodes, 2, 4))
        bodies[..., :2] = rng.uniform(-1, 1, (episodes, 2, 2))
        return bodies.reshape(episodes, 8)

    def move(self, states: Floats, actions: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The states (episodes, 8) and the features (episodes, 4) that follow `actions` (episodes, 2)."""
        bodies = states.reshape(-1, 2, 4)
        noise = rng.uniform(-_NOISE, _NOISE, (len(bodies), 2, 2))
        velocities = _KEPT * bodies[..., 2:] + _PUSH * _PUSHES[actions] + noise
        places = np.clip(bodies[..., :2] + velocities, -1, 1)
        distance = np.hypot(*(places[:, 0] - places[:, 1]).T)
        features = np.column_stack([distance < _REACH, distance, actions > 0])
        return np.concatenate([places, places - bodies[..., :2]], axis=2).reshape(-1, 8), features

    def observe(self, states: Floats, steps: int | Ints) -> NDArray[np.float32]:
        """(..., 9): what both players see, which is the state and the share of the game that is over."""
        seen = np.empty((*states.shape[:-1], 9), np.float32)
        seen[..., :8], seen[..., 8] = states, steps / self.horizon
        return seen

    def renderer(self, state: Floats, mode: str) -> str | Image:
        """Text, or a picture in which the pursuer's reach turns gold when the evader is within it."""
        bodies = state.reshape(2, 4)
        if mode == "ansi":
            line = "{} at ({:.2f}, {:.2f}), with velocity ({:.2f}, {:.2f})"
            return "\n".join(map(line.format, ("pursuer", "evader"), *bodies.T))
        image, unit = np.full((_PIXELS, _PIXELS, 3), PAPER, dtype=np.uint8), 0.45 * _PIXELS
        places, velocities = (unit * bodies[:, [i + 1, i]] * [-1, 1] for i in (0, 2))
        places += _PIXELS / 2
        tagged = np.linalg.norm(places[0] - places[1]) < _REACH * unit
        stroke(image, places[0], places[0], _REACH * unit, GOLD if tagged else (220, 233, 242))
        corners = _PIXELS / 2 + unit * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            stroke(image, start, end, 1, LINE)
        for place, velocity, colour in zip(places, velocities, (BLUE, RED), strict=True):
            stroke(image, place - velocity, place, 1, INK)
            stroke(image, place, place, 8, colour)
        return image


def tag(horizon: int = 25, weights: ArrayLike = (0.5, -0.3, -0.4, 0.4)) -> Tag:
    """Tag in a square, with continuous states: player 0 chases the faster player 1.

    Each pushes itself up, down, left or right, or coasts. The features are whether the evader is within
    0.4 of the pursuer after the step, their distance in a square of side 2, and whether each pushes.
    A tag does not end the game. It has no table of states, so it is trained and recorded, and not solved.
    """
    given = numbers("weights", in_order("weights", weights, FEATURES))
    expect_shape("weights", given.shape, {f"({', '.join(FEATURES)})": (len(FEATURES),)})
    return Tag(whole("horizon", horizon), frozen(given))
