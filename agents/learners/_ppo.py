"""Stable-Baselines3's PPO in both seats, or in one against a frozen opponent.

The networks and the update are SB3's own. A game has finitely many observations, so a network is
run once for each distinct one, however often it occurs in a batch.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from ...envs.checks import Floats, Ints, Pair
from ...envs.game import Game
from ..policies import PIECE
from ._experience import Experience

# No momentum: two players' gradients circle the equilibrium, and momentum widens the circle.
ADAM = {"betas": (0.0, 0.99), "eps": 1e-5, "fused": True}
INPUT_RANGE = 3


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks are fastest on one thread, and their sums then come out the same every time."""
    before = torch.get_num_threads()
    numba.get_num_threads()  # Its first call resets the OpenMP thread count, which torch shares.
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


class _Network(ActorCriticPolicy):
    """SB3's MLP, with illegal actions masked."""

    def heads(self, observations: torch.Tensor, illegal: torch.Tensor) -> Pair[torch.Tensor]:
        actor, critic = self.mlp_extractor(observations)
        return self.action_net(actor).masked_fill(illegal, -1e9).log_softmax(1), self.value_net(critic)[:, 0]

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        *distinct, which = obs
        logs, values = self.heads(*distinct)
        entropy = -(logs.exp() * logs).sum(1)
        taken = logs.reshape(-1).gather(0, which * logs.shape[1] + actions)
        return values.gather(0, which), taken, entropy.gather(0, which)


class _Seat:
    """One seat's PPO with its outputs in tables. It also serves as that PPO's rollout buffer."""

    def __init__(self, game: Game, seat: int, rng: np.random.Generator, options: dict[str, Any]) -> None:
        self.simulator, self.seat, self.rng, self.legal = game.simulator, seat, rng, game.legal[seat]
        size, actions = game.steps * len(self.legal), self.legal.shape[1]
        self.logs, self.table = np.zeros((size, actions), np.float32), np.zeros((size, actions))
        self.critic, self.stale = np.zeros(size, np.float32), np.ones(size, bool)

        # Observations are centred and scaled, so that one learning rate suits any encoding.
        views = self.simulator.views[seat][:-1]
        clock, spread = self.simulator.horizon or 0, np.ptp(views, axis=0)
        self.centre = np.pad(views.mean(axis=0), (0, clock))
        self.gain = INPUT_RANGE / np.pad(np.where(spread, spread, 1), (0, clock), constant_values=1)

        model = self.model = PPO(_Network, None, device="cpu", _init_setup_model=False, **options)  # type: ignore[arg-type]
        model.observation_space = spaces.Box(-np.inf, np.inf, self.simulator.observe(seat, 0, 0).shape)
        model.action_space, model.n_envs, model.n_steps = spaces.Discrete(actions), 1, 1
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            model._setup_model()
        model.set_logger(Logger(None, []))
        model.rollout_buffer = self  # type: ignore[assignment]

    def inputs(self, cells: Ints) -> Pair[torch.Tensor]:
        steps, states = np.divmod(cells, len(self.legal))
        seen = (self.simulator.observe(self.seat, steps, states) - self.centre) * self.gain
        return torch.from_numpy(seen), torch.from_numpy(~self.legal[states])

    def refresh(self, cells: Ints | None = None) -> None:
        """Bring the tables up to date at `cells`, or everywhere."""
        everywhere = cells is None or len(self.stale) <= PIECE
        stale = np.flatnonzero(self.stale) if everywhere else np.unique(cells[self.stale[cells]])  # type: ignore[index]
        for low in range(0, len(stale), PIECE):
            piece = stale[low : low + PIECE]
            with torch.no_grad():
                logs, values = self.model.policy.heads(*self.inputs(piece))  # type: ignore[operator]
            self.logs[piece], self.critic[piece] = logs.numpy(), values.numpy()
            self.table[piece] = logs.double().softmax(1).numpy()
        self.stale[stale] = False

    def learn(self, experience: Experience, rewards: Floats, remaining: float) -> None:
        """Generalised advantage estimation, which bootstraps where an episode was cut off; then PPO."""
        model, cells, actions = self.model, experience.cells, experience.actions[self.seat]
        self.refresh(experience.following)
        self.values = self.critic[cells]
        later = np.where(experience.terminated, 0.0, self.critic[experience.following])
        advantages = (rewards + model.gamma * later - self.values).astype(np.float32)
        carried = model.gamma * model.gae_lambda * ~(experience.terminated | experience.truncated)
        for t in reversed(range(len(cells) - 1)):
            advantages[t] += carried[t] * advantages[t + 1]
        self.returns = self.values + advantages
        columns = (actions, self.values, self.logs[cells, actions], advantages, self.returns)
        self.cells, self.columns = cells.ravel(), [column.ravel() for column in columns]
        model._current_progress_remaining = remaining
        model.train()
        self.stale[:] = True

    def get(self, batch_size: int) -> Iterator[RolloutBufferSamples]:
        """Shuffled minibatches, as `PPO.train` asks its buffer for them."""
        order = self.rng.permutation(len(self.cells))
        for rows in np.array_split(order, -(-len(order) // batch_size)):
            distinct, which = np.unique(self.cells[rows], return_inverse=True)
            seen: Any = (*self.inputs(distinct), torch.from_numpy(which))
            yield RolloutBufferSamples(seen, *(torch.from_numpy(column[rows]) for column in self.columns))


class SelfPlay:
    """PPO on the reward r + bonus[1] log nu(b) - bonus[0] log mu(a), and in seat 1 on its negative.

    Args:
        frozen: For each seat, the table (all cells, actions) that it keeps to, or None if it learns.
        ent_coef: For each seat, in units of the reward unless advantages are normalised.
        options: For `stable_baselines3.PPO`; the learning rate falls linearly to 0.
    """

    def __init__(
        self,
        game: Game,
        frozen: Sequence[Floats | None],
        bonus: Sequence[float],
        ent_coef: Sequence[float],
        rng: np.random.Generator,
        *,
        learning_rate: float,
        net_arch: Sequence[int],
        **options: Any,
    ) -> None:
        self.bonus = bonus
        # Rewards are divided by their spread, which moves no equilibrium.
        self.scale = float(np.ptp(game.simulator.rewards)) / 2 + max(*bonus, *ent_coef) or 1.0
        unit = 1.0 if options["normalize_advantage"] else self.scale
        options |= {
            "learning_rate": lambda remaining: learning_rate * remaining,
            "gamma": game.discount,
            "policy_kwargs": {
                "net_arch": list(net_arch),
                "activation_fn": torch.nn.ReLU,
                "optimizer_kwargs": ADAM,
            },
        }
        self.seats = {
            seat: _Seat(game, seat, rng, options | {"ent_coef": ent_coef[seat] / unit})
            for seat in (0, 1)
            if frozen[seat] is None
        }
        first, second = (self.seats[i].table if table is None else table for i, table in enumerate(frozen))
        self.tables = (first, second)

    def behaviour(self, cells: Ints | None) -> Pair[Floats]:
        for seat in self.seats.values():
            seat.refresh(cells)
        return self.tables

    def policies(self) -> Pair[Floats]:
        return self.behaviour(None)

    def update(self, experience: Experience, remaining: float) -> None:
        mu, nu = (np.log(self.tables[i][experience.cells, experience.actions[i]]) for i in (0, 1))
        rewards = (experience.rewards + self.bonus[1] * nu - self.bonus[0] * mu) / self.scale
        for i, seat in self.seats.items():
            seat.learn(experience, -rewards if i else rewards, remaining)
