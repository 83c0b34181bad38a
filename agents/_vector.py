"""One seat of many episodes against a fixed opponent, as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ..envs.catalogue import as_game
from ..envs.checks import Bools, Eta, Floats, Ints, whole
from ..envs.environments.batch import Batch, own_generator
from ..envs.environments.render import Renderer, metadata
from ..envs.environments.spaces import SINGLE_AGENT_KEYS, dict_space, seat_spaces, with_mask
from ..envs.game import Game
from ._opponent import HasOpponent, Opponent
from .policies import seat_index


class SeatVectorEnv(HasOpponent, VectorEnv[Any, Any, Any]):
    """One seat of a batch of episodes; see `vector_env`.

    The batch restarts an episode at once. In the other autoreset modes, `_step` and `_state` go on
    showing the end of each episode that is `_ended`.
    """

    def __init__(
        self,
        game: Game,
        batch: Batch,
        seat: int,
        opponent: Opponent,
        render_mode: str | None,
        autoreset_mode: AutoresetMode,
        dict_observations: bool,
    ) -> None:
        self.game, self.seat, self.num_envs = game, seat, batch.size
        self.render_mode, self.autoreset_mode = render_mode, autoreset_mode
        self.metadata = metadata(render_mode) | {"autoreset_mode": autoreset_mode}
        self._batch, self._opponent, self._dicts, self._started = batch, opponent, dict_observations, False
        self._renderers = [Renderer(game, render_mode) for _ in range(batch.size if render_mode else 1)]
        self._step, self._state, self._ended = batch.step, batch.state, np.zeros(batch.size, dtype=bool)
        vectors, actions = seat_spaces(game.simulator, seat)
        self.single_observation_space = (
            dict_space(SINGLE_AGENT_KEYS, vectors, int(actions.n)) if dict_observations else vectors
        )
        self.single_action_space = actions
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        batch, everywhere = self._batch, np.ones(self.num_envs, dtype=bool)
        given = (options or {}).get("reset_mask")
        only = everywhere if given is None else np.asarray(given)
        if only.shape != (self.num_envs,) or only.dtype != bool:
            raise ValueError(f"reset_mask is {given!r}; it must be {self.num_envs} booleans")
        rng = None
        if isinstance(seed, Sequence | np.ndarray):
            if len(seed) != self.num_envs:
                raise ValueError(f"seed has {len(seed)} entries; it must be one number, or {self.num_envs}")
            seeds = [
                whole("a seed", one, 0) if on and one is not None else None
                for one, on in zip(seed, only, strict=True)
            ]
            batch.seed_each(seeds)
        elif seed is not None or not batch.seeded_each:
            super().reset(seed=None if seed is None else whole("seed", seed, 0))
            rng = own_generator(self.np_random)
        batch.reset(rng, only)
        self._step, self._state = np.where(only, 0, self._step), np.where(only, batch.state, self._state)
        self._started, self._ended = True, self._ended & ~only
        self._update_renderers(only)
        played = np.full((self.game.players, batch.size), -1)
        return self._observe(self._step, self._state), self._info(self._step, self._state, played, everywhere)

    def step(self, actions: ArrayLike) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset() before step()")
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gymnasium.error.ResetNeeded(
                f"environment {self._ended.argmax()} has ended, and autoreset is disabled; "
                "call reset(options={'reset_mask': terminated | truncated}) before step()"
            )
        batch, seat, opponent = self._batch, self.seat, self._opponent
        points, chosen = [batch.points(each) for each in range(self.game.players)], {seat: actions}
        for other, mass in opponent.mass.items():
            rows = batch.step % len(mass), points[other]
            chosen[other] = replies = (mass[rows] > batch.uniform()[:, None]).argmax(axis=1)
        outcome = batch.advance(*map(chosen.__getitem__, range(len(chosen))))
        rewards = outcome.paid(seat)
        if opponent.bonus is not None:
            rewards = rewards + opponent.bonus[(*rows, replies)]
        terminated, truncated = outcome.terminated, outcome.truncated
        over, everywhere = terminated | truncated, np.ones_like(terminated)
        played = np.where(np.array(points) >= 0, outcome.actions, -1)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            self._step, self._state = batch.step, batch.state
            info = self._info(batch.step, batch.state, np.where(over, -1, played), everywhere)
            if over.any():
                info["final_obs"] = self._final_observations(outcome.step, outcome.state, over)
                info["final_info"] = self._info(outcome.step, outcome.state, played, over)
                info["_final_obs"] = info["_final_info"] = over
        else:
            restart, self._ended = self._ended, over & ~self._ended  # a restart replaces the step just played
            batch.reset(only=restart)
            self._step = np.where(restart, 0, outcome.step)
            self._state = np.where(restart, batch.state, outcome.state)
            rewards = np.where(restart, 0.0, rewards)
            terminated, truncated = terminated & ~restart, truncated & ~restart
            info = self._info(self._step, self._state, np.where(restart, -1, played), everywhere)
        self._update_renderers(everywhere)
        return self._observe(self._step, self._state), rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """(num_envs, actions): the legal actions now."""
        simulator = self.game.simulator
        return np.asarray(simulator.masks[self.seat][simulator.points[self.seat][self._state]], dtype=bool)

    def render(self) -> tuple[Any, ...]:
        return tuple(
            renderer(int(self._step[i]), int(self._state[i])) for i, renderer in enumerate(self._renderers)
        )

    def _update_renderers(self, only: Bools) -> None:
        if self._renderers[0].every_step:
            for i in np.flatnonzero(only):
                self._renderers[i].update(int(self._step[i]), int(self._state[i]))

    def _observe(self, step: Ints, state: Ints) -> Any:
        simulator = self.game.simulator
        points = simulator.points[self.seat][state]
        vectors = simulator.observe(self.seat, step, points)
        return (
            with_mask(SINGLE_AGENT_KEYS, vectors, simulator.masks[self.seat][points])
            if self._dicts
            else vectors
        )

    def _final_observations(self, step: Ints, state: Ints, over: Bools) -> Any:
        """An entry for each environment, as Gymnasium's wrappers expect even of dicts."""
        seen = self._observe(step, state)
        if not self._dicts:
            return seen
        entries = np.full(self.num_envs, None)
        entries[over] = [{key: part[i] for key, part in seen.items()} for i in np.flatnonzero(over)]
        return entries

    def _info(self, step: Ints, state: Ints, played: Ints, present: Bools) -> dict[str, Any]:
        simulator, seat = self.game.simulator, self.seat
        points = simulator.points[seat][state]
        info = {
            "action_mask": simulator.masks[seat].take(points, axis=0),
            "state": points,
            "step": step.copy(),
        }
        info["action"] = played[seat]
        if simulator.public:
            info["opponent_action"] = played[1 - seat] if len(played) == 2 else np.delete(played, seat, 0).T
        return info | {f"_{key}": present for key in info}


def vector_env(
    game: Game | str,
    num_envs: int = 1,
    seat: int = 0,
    opponent: Any = None,
    eta: Eta = 1.0,
    *,
    entropy: bool = False,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    dict_observations: bool = False,
    **options: Any,
) -> SeatVectorEnv:
    """`num_envs` copies of `single_env`, stepped together as a Gymnasium `VectorEnv`.

    `reset` takes one seed, or a list with one for each copy, whose episodes then follow from it alone.

    Args:
        max_episode_steps: Gymnasium's name for `max_cycles`. Given both, the smaller holds.
        autoreset_mode: By default an episode restarts in the step that ends it, so no dummy step appears.
            Its last observation and info are in `info["final_obs"]` and `info["final_info"]`, where
            `info["_final_obs"]` is true. Gymnasium's `NormalizeObservation` needs "NextStep".
    """
    game = as_game(game, options)
    seat = seat_index(seat, game)
    try:
        mode = AutoresetMode(autoreset_mode)
    except ValueError:
        known = ", ".join(repr(each.value) for each in AutoresetMode)
        raise ValueError(
            f"autoreset_mode is {autoreset_mode!r}; it must be an AutoresetMode, or one of {known}"
        ) from None
    limit = game.simulator.cutoff(max_cycles, "max_cycles")
    if max_episode_steps not in (None, -1):  # -1 is Gymnasium's way to ask for no limit of its own
        asked = game.simulator.cutoff(max_episode_steps, "max_episode_steps")
        limit = asked if max_cycles is None else min(asked, limit)
    batch = Batch(game.simulator, num_envs, max_steps=limit)
    other = Opponent(game, seat, opponent, eta, entropy)
    return SeatVectorEnv(game, batch, seat, other, render_mode, mode, dict_observations)
