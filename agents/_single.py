"""One seat of a game against a fixed opponent, as a Gymnasium environment."""

from bisect import bisect_right
from typing import Any

import gymnasium
import numpy as np

from ..envs.catalogue import as_game
from ..envs.checks import Bools, Eta
from ..envs.environments.batch import own_generator
from ..envs.environments.parallel import GameEnv
from ..envs.environments.render import METADATA, metadata
from ..envs.environments.spaces import SINGLE_AGENT_KEYS, dict_space, seat_spaces, with_mask
from ..envs.game import Game
from ._opponent import HasOpponent, Opponent
from .policies import seat_index


class SeatEnv(HasOpponent, gymnasium.Env[Any, np.int64]):
    """One seat of the parallel environment; see `single_env`."""

    metadata = METADATA

    def __init__(self, both: GameEnv, seat: int, opponent: Opponent, dict_observations: bool) -> None:
        self.game, self.seat, self.render_mode = both.game, seat, both.render_mode
        self.metadata = metadata(both.render_mode)
        self._both, self._opponent, self._dicts = both, opponent, dict_observations
        self._own, self._others = self.game.seats[seat], [self.game.seats[other] for other in opponent.mass]
        vectors, actions = seat_spaces(both.game.simulator, seat)
        self.observation_space = (
            dict_space(SINGLE_AGENT_KEYS, vectors, int(actions.n)) if self._dicts else vectors
        )
        self.action_space = actions
        self._public = self.game.simulator.public
        self._infos: dict[str, dict[str, Any]] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._infos:
            self._rng = own_generator(self.np_random)
            seed = int(self._rng.integers(2**63))
        observations, self._infos = self._both.reset(seed)
        view = observations[self._own]
        return self._as_dict(view) if self._dicts else view, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._both.agents:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset() before step()")
        own, opponent, actions = self._own, self._opponent, {self._own: action}
        for agent, mass in opponent.by_agent:
            seen = self._infos[agent]
            row = seen["step"] % len(mass), seen["state"]
            actions[agent] = reply = bisect_right(mass[row].tolist(), self._rng.random())
        observations, rewards, ended, cut, self._infos = self._both.step(actions)
        reward = rewards[own] if opponent.bonus is None else rewards[own] + float(opponent.bonus[row][reply])
        view = observations[own]
        return self._as_dict(view) if self._dicts else view, reward, ended[own], cut[own], self._info()

    def action_masks(self) -> Bools:
        """The legal actions now, under the name that maskable learners look for."""
        return np.asarray(self._infos[self._own]["action_mask"], dtype=bool)

    def render(self) -> Any:
        return self._both.render()

    def _as_dict(self, vector: Any) -> Any:
        return with_mask(SINGLE_AGENT_KEYS, vector, self._infos[self._own]["action_mask"])

    def _info(self) -> dict[str, Any]:
        info = self._infos[self._own].copy()
        if self._public:
            if len(self._others) == 1:
                info["opponent_action"] = self._infos[self._others[0]]["action"]
            else:
                info["opponent_action"] = np.array([self._infos[other]["action"] for other in self._others])
        return info


def single_env(
    game: Game | str,
    seat: int = 0,
    opponent: Any = None,
    eta: Eta = 1.0,
    *,
    entropy: bool = False,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    dict_observations: bool = False,
    **options: Any,
) -> SeatEnv:
    """One seat of `game` against a fixed opponent, as a Gymnasium environment.

    Observations, infos and the other arguments are those of `envs.parallel_env`. Rewards are the
    seat's own. In a Markov game, info also has the "opponent_action" just played, or an array of them.

    Args:
        opponent: A policy table, an agent, an SB3 model, an equilibrium or a result of training.
            By default it plays the QRE at `eta`. `env.set_opponent(opponent)` changes it.
            Several opponents are an equilibrium, or a list with a policy for each, in order.
        entropy: Add `log(the opponent's probability of its action) / eta` to each reward. That is the
            opponent's entropy term in the regularised game: a learner that adds its own entropy at
            temperature 1 / eta then has the QRE as its best response to the QRE.
        dict_observations: Observe `{"obs": vector, "mask": legal actions}`, which Tianshou reads.

    Example:
        >>> env = single_env("rps", opponent=[1.0, 0.0, 0.0])
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[1]
        1.0
    """
    game = as_game(game, options)
    seat = seat_index(seat, game)
    both = GameEnv(game, render_mode, max_cycles)
    return SeatEnv(both, seat, Opponent(game, seat, opponent, eta, entropy), dict_observations)
