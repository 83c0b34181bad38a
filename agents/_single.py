"""One seat of a game against a fixed opponent, as Gymnasium environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ..envs.catalogue import as_game
from ..envs.checks import SEATS, Bools, Eta, Floats, Ints, precisions
from ..envs.environments.batch import Batch, cumulative, own_generator
from ..envs.environments.parallel import GameEnv, Observation
from ..envs.environments.render import METADATA, checked_mode, render
from ..envs.environments.spaces import seat_spaces
from ..envs.game import Game
from .equilibrium import solve
from .policies import policy_table, seat_index


class _Opponent:
    """The other seat's tables (steps, points + 1, actions). The last point, -1, is "no move".

    `mass` is its cumulative policy, and `bonus` what each of its actions adds to the learner's reward.
    """

    def __init__(self, game: Game, seat: int, opponent: Any, eta: Eta, entropy: bool) -> None:
        other, pair = 1 - seat, precisions(eta)
        if entropy and not game.simulator.public:
            raise ValueError(
                "entropy=True is for Markov games; in a tree the opponent's dilated entropy does not "
                "depend on your play, so leave it out"
            )
        if opponent is not None and not entropy and pair != (1, 1):
            raise ValueError(
                "eta is the precision of the default opponent and of entropy=True, and does not change an "
                "opponent that is given; leave it out"
            )
        table = policy_table(game, other, solve(game, pair) if opponent is None else opponent)
        idle = np.broadcast_to(game.simulator.masks[other][-1], (len(table), 1, table.shape[2]))
        table = np.concatenate([table, idle], axis=1)
        self.mass = cumulative(table)
        self.bonus = np.log(np.where(table > 0, table, 1.0)) / pair[other] if entropy else None


class SeatEnv(gymnasium.Env[Observation, np.int64]):
    """One seat of the parallel environment; see `single_env`."""

    metadata = METADATA

    def __init__(self, both: GameEnv, seat: int, opponent: _Opponent) -> None:
        self.game, self.seat, self.render_mode = both.game, seat, both.render_mode
        self._both, self._opponent = both, opponent
        self._own, self._other = SEATS[seat], SEATS[1 - seat]
        self.observation_space = both.observation_space(self._own)
        self.action_space = both.action_space(self._own)
        self._infos: dict[str, dict[str, Any]] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._infos:
            self._rng = own_generator(self.np_random)
            seed = int(self._rng.integers(2**63))
        observations, self._infos = self._both.reset(seed)
        return observations[self._own], self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._both.agents:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset() before step()")
        own, opponent, seen = self._own, self._opponent, self._infos[self._other]
        row = seen["step"] % len(opponent.mass), seen["state"]
        reply = int(opponent.mass[row].searchsorted(self._rng.random(), "right"))
        observations, rewards, ended, cut, self._infos = self._both.step({own: action, self._other: reply})
        reward = rewards[own] if opponent.bonus is None else rewards[own] + float(opponent.bonus[row][reply])
        return observations[own], reward, ended[own], cut[own], self._info()

    def action_masks(self) -> Bools:
        """The legal actions now, under the name that maskable learners look for."""
        return np.asarray(self._infos[self._own]["action_mask"], dtype=bool)

    def render(self) -> Any:
        return self._both.render()

    def _info(self) -> dict[str, Any]:
        info = self._infos[self._own].copy()
        if self.game.simulator.public:
            info["opponent_action"] = self._infos[self._other]["action"]
        return info


class SeatVectorEnv(VectorEnv[Observation, Any, Any]):
    """One seat of a batch of episodes; see `vector_env`."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(
        self, game: Game, batch: Batch, seat: int, opponent: _Opponent, render_mode: str | None
    ) -> None:
        self.game, self.seat, self.render_mode = game, seat, checked_mode(render_mode)
        self._batch, self._opponent, self._started = batch, opponent, False
        self.num_envs = batch.size
        self.single_observation_space, self.single_action_space = seat_spaces(game.simulator, seat)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        batch, only = self._batch, (options or {}).get("reset_mask")
        if only is not None and (np.shape(only) != (self.num_envs,) or np.asarray(only).dtype != bool):
            raise ValueError(f"reset_mask is {only!r}; it must be {self.num_envs} booleans")
        batch.reset(own_generator(self.np_random), only)
        self._started = True
        everywhere = np.ones(self.num_envs, dtype=bool)
        if self.render_mode == "human":
            self.render()
        return batch.observe(self.seat), self._info(
            batch.step, batch.state, np.full((2, batch.size), -1), everywhere
        )

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Bools, Bools, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset() before step()")
        batch, seat, opponent, simulator = self._batch, self.seat, self._opponent, self.game.simulator
        points = batch.points(0), batch.points(1)
        rows = batch.step % len(opponent.mass), points[1 - seat]
        replies = (opponent.mass[rows] > batch.rng.random((batch.size, 1))).argmax(axis=1)
        outcome = batch.advance(replies, actions) if seat else batch.advance(actions, replies)
        rewards = 0.0 - outcome.rewards if seat else outcome.rewards
        if opponent.bonus is not None:
            rewards = rewards + opponent.bonus[(*rows, replies)]
        over = outcome.terminated | outcome.truncated
        played = np.where(np.array(points) >= 0, outcome.actions, -1)
        info = self._info(batch.step, batch.state, np.where(over, -1, played), np.ones_like(over))
        if over.any():
            info["final_obs"] = simulator.observe(seat, outcome.step, simulator.points[seat][outcome.state])
            info["final_info"] = self._info(outcome.step, outcome.state, played, over)
            info["_final_obs"] = info["_final_info"] = over
        if self.render_mode == "human":
            self.render()
        return batch.observe(seat), rewards, outcome.terminated, outcome.truncated, info

    def action_masks(self) -> Bools:
        """(num_envs, actions): the legal actions now."""
        return self.game.simulator.masks[self.seat][self._batch.points(self.seat)].astype(bool)

    def render(self) -> tuple[Any, ...]:
        places = zip(self._batch.step.tolist(), self._batch.state.tolist(), strict=True)
        return tuple(render(self.game, self.render_mode, step, state) for step, state in places)

    def _info(self, step: Ints, state: Ints, played: Ints, present: Bools) -> dict[str, Any]:
        simulator, seat = self.game.simulator, self.seat
        points = simulator.points[seat][state]
        info = {"action_mask": simulator.masks[seat][points], "state": points, "step": step.copy()}
        info["action"] = played[seat]
        if simulator.public:
            info["opponent_action"] = played[1 - seat]
        return info | {f"_{key}": present for key in info}


def single_env(
    game: Game | str,
    seat: int = 0,
    opponent: Any = None,
    eta: Eta = 1.0,
    *,
    entropy: bool = False,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    **options: Any,
) -> SeatEnv:
    """One seat of `game` against a fixed opponent, as a Gymnasium environment.

    Observations, infos and the other arguments are those of `envs.parallel_env`. Rewards are the
    seat's own. In a Markov game, info also has the "opponent_action" just played.

    Args:
        opponent: A policy table, an agent, an SB3 model, an equilibrium or a result of training.
            By default it plays the QRE at `eta`.
        entropy: Add `log(the opponent's probability of its action) / eta` to each reward. That is
            the opponent's part of the regularised game: a learner that adds its own entropy at
            temperature 1 / eta then has the QRE as its best reply to the QRE.

    Example:
        >>> env = single_env("rps", opponent=[1.0, 0.0, 0.0])
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[1]
        1.0
    """
    game, seat = as_game(game, options), seat_index(seat)
    return SeatEnv(
        GameEnv(game, render_mode, max_cycles), seat, _Opponent(game, seat, opponent, eta, entropy)
    )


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
    **options: Any,
) -> SeatVectorEnv:
    """`num_envs` copies of `single_env`, stepped together as a Gymnasium `VectorEnv`.

    An episode that ends restarts in the same step, so no dummy step appears. Its last observation
    and info are in `info["final_obs"]` and `info["final_info"]`, where `info["_final_obs"]` is true.
    """
    game, seat = as_game(game, options), seat_index(seat)
    batch = Batch(game.simulator, num_envs, max_steps=game.simulator.cutoff(max_cycles, "max_cycles"))
    return SeatVectorEnv(game, batch, seat, _Opponent(game, seat, opponent, eta, entropy), render_mode)
