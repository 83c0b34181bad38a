"""Any game as a PettingZoo parallel environment."""

import operator
from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from random import Random
from typing import Any, TypeAlias, cast

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from ..catalogue import CONTINUOUS, as_game, build
from ..checks import whole
from ..game import Game
from ..simulator import default_code
from .batch import cumulative, outside_space, own_generator
from .render import Renderer, metadata
from .spaces import PETTINGZOO_KEYS, code_space, dict_space, seat_spaces, with_mask
from .tag import TagEnv

Observation: TypeAlias = NDArray[np.float32]
Observations: TypeAlias = dict[str, Observation]
Infos: TypeAlias = dict[str, dict[str, Any]]
#: Each agent's reward, the actions played, the states that can follow, and the bounds between their chances.
_Move: TypeAlias = tuple[dict[str, float], tuple[int, ...], list[int], list[float] | None]

#: Roughly how many bytes of visited positions an environment keeps.
_MEMORY = 32 << 20


class _Position:
    """A state at a step, as plain Python objects: `step` has no time for NumPy indexing.

    `moves` fills as play goes. Its keys are tuples of choices.
    """

    __slots__ = ("arrival", "masks", "moves", "over", "points", "state", "views")

    def __init__(self, game: Game, step: int, state: int) -> None:
        simulator = game.simulator
        self.state = state
        self.over = bool(simulator.terminal[state]) or step == simulator.horizon
        self.points = points = [own.item(state) for own in simulator.points]
        if simulator.horizon is None:  # no clock, so a row of the table is the whole observation
            self.views = [views[point] for views, point in zip(simulator.views, points, strict=True)]
        else:
            self.views = [simulator.observe(seat, step, point) for seat, point in enumerate(points)]
        self.masks = [masks[point] for masks, point in zip(simulator.masks, points, strict=True)]
        self.arrival = None if simulator.arrivals is None else _by_agent(game, simulator.arrivals[:, state])
        self.moves: dict[Any, _Move] = {}


def _by_agent(game: Game, payments: NDArray[np.float64]) -> dict[str, float]:
    paid = payments.tolist()
    return dict(zip(game.seats, paid if len(paid) > 1 else (paid[0], 0.0 - paid[0]), strict=True))


class GameEnv(ParallelEnv[str, Observation, int]):
    """A game in which "player_0", "player_1" and any others act at once; see `parallel_env`."""

    def __init__(self, game: Game, render_mode: str | None = None, max_cycles: int | None = None) -> None:
        simulator = game.simulator
        self.game, self.render_mode = game, render_mode
        self._renderer = Renderer(game, render_mode)
        self.metadata = metadata(render_mode) | {"name": f"{game.name}_v0", "is_parallelizable": True}
        self.max_cycles = simulator.cutoff(max_cycles, "max_cycles")
        self.possible_agents, self.agents = list(game.seats), []
        self._choices, self._nothing = operator.itemgetter(*game.seats), (-1,) * game.players
        spaces: dict[str, Any] = {
            agent: seat_spaces(simulator, seat) for seat, agent in enumerate(game.seats)
        }
        self.observation_spaces: dict[str, Any] = {agent: pair[0] for agent, pair in spaces.items()}
        self.action_spaces: dict[str, Any] = {agent: pair[1] for agent, pair in spaces.items()}

        starts = np.flatnonzero(simulator.initial)
        self._starts: list[int] = starts.tolist()
        self._start_mass: list[float] = cumulative(simulator.initial[starts]).tolist()
        # A position's key is step * stride + state. A stationary game ignores the step.
        self._stride = len(simulator.initial) if simulator.horizon else 0
        self._positions: dict[int, _Position] = {}
        self._bytes = 0
        self._step, self._last = -1, self._nothing
        self._numbered = list(enumerate(game.seats))
        self._random = Random()
        self._seed: int | None = None
        self._np_random: np.random.Generator | None = None

    def observation_space(self, agent: str) -> Space[Any]:
        return cast("Space[Any]", self.observation_spaces[agent])

    def action_space(self, agent: str) -> Space[Any]:
        return cast("Space[Any]", self.action_spaces[agent])

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        if seed is not None:
            # Not the stream of random.seed(seed), which the caller's own policy may well draw from.
            self._seed, self._np_random = whole("seed", seed, 0), None
            self._random.seed(f"quantal {self._seed}")
        elif self._step < 0:
            self._random.seed()  # so that copies of an unused environment differ
        state = self._starts[bisect_right(self._start_mass, self._random.random())]
        self._here = self._positions.get(state) or self._visit(0, state)
        self._step, self._last, self.agents = 0, self._nothing, self.possible_agents.copy()
        if self._renderer.every_step:
            self._renderer.update(0, state)
        return self._shown()

    def step(
        self, actions: dict[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            if self._step >= 0 and actions == {}:  # how SuperSuit's black_death finds that an episode is over
                return {}, {}, {}, {}, {}
            raise RuntimeError("no episode is running; call reset() before step()")
        try:
            rewards, last, states, mass = self._here.moves[self._choices(actions)]
        except (LookupError, TypeError):
            rewards, last, states, mass = self._move(actions)
        state = states[0] if mass is None else states[bisect_right(mass, self._random.random())]
        self._step = step = self._step + 1
        self._here = here = self._positions.get(step * self._stride + state) or self._visit(step, state)
        self._last, ended = last, here.over
        cut = step >= self.max_cycles and not ended
        if ended or cut:
            self.agents = []
        if self._renderer.every_step:
            self._renderer.update(step, state, self._last)
        rewards = (here.arrival or rewards).copy()
        if len(rewards) > 2:
            observations, infos = self._shown()
            return observations, rewards, dict.fromkeys(rewards, ended), dict.fromkeys(rewards, cut), infos
        # The same for two players, whose step loops would slow by a fifth.
        (view_0, view_1), (mask_0, mask_1), (point_0, point_1) = here.views, here.masks, here.points
        return (
            {"player_0": view_0.copy(), "player_1": view_1.copy()},
            rewards,
            {"player_0": ended, "player_1": ended},
            {"player_0": cut, "player_1": cut},
            {
                "player_0": {"action_mask": mask_0.copy(), "state": point_0, "step": step, "action": last[0]},
                "player_1": {"action_mask": mask_1.copy(), "state": point_1, "step": step, "action": last[1]},
            },
        )

    def _shown(self) -> tuple[Observations, Infos]:
        here, step, last, observations, infos = self._here, self._step, self._last, {}, {}
        for seat, agent in self._numbered:
            observations[agent] = here.views[seat].copy()
            mask, point = here.masks[seat].copy(), here.points[seat]
            infos[agent] = {"action_mask": mask, "state": point, "step": step, "action": last[seat]}
        return observations, infos

    @property
    def np_random(self) -> np.random.Generator:
        """A generator for wrappers such as SuperSuit's `frame_skip`, which follows the seed of `reset`."""
        if self._np_random is None:
            self._np_random = own_generator(self._seed)
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator

    @cached_property
    def state_space(self) -> Box:
        """The space of `state()`."""
        return code_space(self._state_codes, self.game.simulator)

    def state(self) -> Observation:
        """The whole state and the step, for a central critic. In a tree it holds every seat's secrets."""
        code = self._state_codes[self._current("state")]
        return np.concatenate([code, self.game.simulator.clock(self._step)])

    def render(self) -> Any:
        """Text, an image (height, width, 3), a list of either, or None once mode "human" has printed."""
        return self._renderer(self._step, self._current("render"), self._last)

    @cached_property
    def _state_codes(self) -> Observation:
        simulator = self.game.simulator
        if simulator.public:
            return simulator.views[0][simulator.points[0]]
        return default_code(len(simulator.initial)).astype(np.float32)

    def _current(self, call: str) -> int:
        if self._step < 0:
            raise RuntimeError(f"no episode has begun; call reset() before {call}()")
        return self._here.state

    def _visit(self, step: int, state: int) -> _Position:
        self._positions[step * self._stride + state] = here = _Position(self.game, step, state)
        self._spend(sum([500 + view.nbytes for view in here.views]))
        return here

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _MEMORY:
            self._positions, self._bytes = {}, 0

    def _move(self, actions: Mapping[str, Any]) -> _Move:
        """Check the choices, and work out what they do here."""
        if not hasattr(actions, "get"):
            raise TypeError(
                f"actions is a {type(actions).__name__}; it must be a dict keyed by {self.game.seats}"
            )
        simulator, here = self.game.simulator, self._here
        choices = tuple([self.checked_choice(seat, actions.get(agent)) for seat, agent in self._numbered])
        if choices in here.moves:
            return here.moves[choices]
        (_, layers, states, m, n), kernel = simulator.payments.shape, simulator.kernel
        played = [simulator.played[seat].item(here.points[seat], k) for seat, k in enumerate(choices)]
        a, b = played[0], simulator.reply(played[1:])
        following, mass = [here.state], None
        if kernel is not None:
            cell = (((self._step * states + here.state) * m + a) * n + b) % (len(kernel.indptr) - 1)
            low, high = kernel.indptr.item(cell), kernel.indptr.item(cell + 1)
            following = kernel.indices[low:high].tolist()
            if high > low + 1:  # the last state takes whatever mass the others leave
                mass = list(accumulate(kernel.data[low : high - 1].tolist()))
        rewards = _by_agent(self.game, simulator.payments[:, self._step % layers, here.state, a, b])
        moved = tuple([k if point >= 0 else -1 for k, point in zip(played, here.points, strict=True)])
        here.moves[choices] = move = rewards, moved, following, mass
        self._spend(300 + 120 * len(played) + 70 * len(following))
        return move

    def checked_choice(self, seat: int, action: Any) -> int:
        """`action` as an index of the seat's space. None will do where the seat has no move."""
        count = int(self.action_spaces[self.possible_agents[seat]].n)
        if action is None:
            if self._here.points[seat] < 0:
                return 0
            raise ValueError(
                f"player_{seat} has a move, but was given no action; it needs one from 0 to {count - 1}"
            )
        try:
            choice = operator.index(action)
        except TypeError:
            # A whole float counts, as it does in the look-up that `step` tries first.
            is_whole = isinstance(action, float | np.floating) and float(action).is_integer()
            choice = int(action) if is_whole else -1
        if not 0 <= choice < count:
            raise outside_space(seat, action, count)
        return choice


class DictEnv(GameEnv):
    """`GameEnv` with each mask inside its observation. The seats share one space, as Tianshou requires."""

    def __init__(self, game: Game, render_mode: str | None = None, max_cycles: int | None = None) -> None:
        super().__init__(game, render_mode, max_cycles)
        boxes = [code_space(views, game.simulator) for views in game.simulator.views]
        self._width = max(box.shape[0] for box in boxes)
        self._actions = max(legal.shape[1] for legal in game.legal)
        low, high = min(box.low.min() for box in boxes), max(box.high.max() for box in boxes)
        for agent in game.seats:
            vectors = Box(low, high, (self._width,), np.float32)
            self.observation_spaces[agent] = dict_space(PETTINGZOO_KEYS, vectors, self._actions)
            self.action_spaces[agent] = Discrete(self._actions)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Infos]:
        observations, infos = super().reset(seed, options)
        return self._as_dicts(observations, infos), infos

    def step(self, actions: dict[str, int]) -> Any:
        observations, *middle, infos = super().step(actions)
        return self._as_dicts(observations, infos), *middle, infos

    def checked_choice(self, seat: int, action: Any) -> int:
        return min(super().checked_choice(seat, action), int(self.game.legal[seat].shape[1]) - 1)

    def _as_dicts(self, observations: Observations, infos: Infos) -> dict[str, Any]:
        for info in infos.values():
            info["action_mask"] = _padded(info["action_mask"], self._actions)
        return {
            agent: with_mask(PETTINGZOO_KEYS, _padded(vector, self._width), infos[agent]["action_mask"])
            for agent, vector in observations.items()
        }


def _padded(vector: NDArray[Any], size: int) -> NDArray[Any]:
    return vector if len(vector) == size else np.pad(vector, (0, size - len(vector)))


def parallel_env(
    game: Game | str,
    *,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    dict_observations: bool = False,
    **options: Any,
) -> GameEnv | TagEnv:
    """`game`, or the catalogue's game of that name built with `options`, as a PettingZoo `ParallelEnv`.

    An observation is a float32 vector: the seat's decision point, then the step one-hot if the game
    has a horizon. Each seat's info has its "action_mask", its decision point ("state"),
    the "step", and the "action" that it has just played. An illegal action plays the nearest legal
    one below it, or else the first legal one. In a tree, a seat with no move sees zeros and state -1;
    its action is ignored, and reported as -1.

    Args:
        render_mode: "ansi", "rgb_array", or "human", which prints the text at every step. With
            "ansi_list" or "rgb_array_list", `render()` gives the episode's frames since its last call.
        max_cycles: The step at which episodes are truncated; the default is that of `agents.rollout`.
            Reaching the game's horizon is a termination.
        dict_observations: Observe `{"observation": vector, "action_mask": mask}`, as in PettingZoo's
            board games. All seats get the largest seat's spaces, padded with zeros and illegal actions.

    Example:
        >>> env = parallel_env("rps")
        >>> _ = env.reset(seed=0)
        >>> env.step({"player_0": 1, "player_1": 0})[1]
        {'player_0': 1.0, 'player_1': -1.0}
    """
    if isinstance(game, str) and game in CONTINUOUS:
        return TagEnv(build(game, options), render_mode, max_cycles, dict_observations)
    return (DictEnv if dict_observations else GameEnv)(as_game(game, options), render_mode, max_cycles)
