"""Stable-Baselines3's PPO in every seat that learns. The networks and the update are SB3's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from ...envs.checks import Bools, Floats, Ints, Pair
from ...envs.environments.copies import Copies
from ...envs.game import Game
from ..policies import PIECE
from ._experience import Experience
from ._network import ActorCritic, Network, Scaling, Singles
from ._objective import Objective

# No momentum: two players' gradients circle the equilibrium, and momentum widens the circle.
ADAM = {"betas": (0.0, 0.99), "eps": 1e-5, "fused": True}
#: What SB3 says of each update, of which the logger is given the latest.
LOGGED = ("value_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")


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


class _Policy(ActorCriticPolicy):
    """SB3's MLP, with illegal actions masked, and a critic that has inputs of its own."""

    def __init__(self, *arguments: Any, critic_inputs: int, **options: Any) -> None:
        self.critic_inputs = critic_inputs
        super().__init__(*arguments, **options)

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        if self.critic_inputs != self.features_dim:
            layers: Any = self.mlp_extractor.value_net
            layers[0] = torch.nn.Linear(self.critic_inputs, layers[0].out_features)

    def heads(self, own: torch.Tensor, known: torch.Tensor, illegal: torch.Tensor) -> Pair[torch.Tensor]:
        logits = self.action_net(self.mlp_extractor.forward_actor(own))
        values = self.value_net(self.mlp_extractor.forward_critic(known))
        return logits.masked_fill(illegal, -1e9).log_softmax(1), values[:, 0]

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        *distinct, which = obs
        logs, values = self.heads(*distinct)
        entropy = -(logs.exp() * logs).sum(1)
        taken = logs.reshape(-1).gather(0, which * logs.shape[1] + actions)
        return values.gather(0, which), taken, entropy.gather(0, which)


class Seat(ABC):
    """One seat's PPO. It also serves as that PPO's rollout buffer.

    Attributes:
        actor, critic: Views of the torch networks, which follow them as they learn. The critic's values
            are in units of the objective's scale.
    """

    def __init__(
        self,
        seat: int,
        scalings: Pair[Scaling],
        actions: int,
        objective: Objective,
        rng: np.random.Generator,
        options: Mapping[str, Any],
    ) -> None:
        self.seat, self.objective, self.rng = seat, objective, rng
        own = dict(options)
        rate, layers = own.pop("learning_rate"), list(own.pop("net_arch"))
        unit = 1.0 if own["normalize_advantage"] else objective.scale
        own |= {"learning_rate": lambda remaining: rate * remaining, "gamma": objective.discount}
        own |= {
            "ent_coef": float(objective.ent_coef[seat]) / unit,
            "device": "cpu",
            "_init_setup_model": False,
        }
        shape = {"net_arch": layers, "activation_fn": torch.nn.ReLU, "critic_inputs": len(scalings[1].gain)}
        model = self.model = PPO(_Policy, None, policy_kwargs=shape | {"optimizer_kwargs": ADAM}, **own)  # type: ignore[arg-type]
        model.observation_space = spaces.Box(-np.inf, np.inf, scalings[0].gain.shape)
        model.action_space, model.n_envs, model.n_steps = spaces.Discrete(actions), 1, 1
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            model._setup_model()
        model.set_logger(Logger(None, []))
        model.rollout_buffer = self  # type: ignore[assignment]
        policy: Any = model.policy
        self.actor = _view(scalings[0], [*policy.mlp_extractor.policy_net[::2], policy.action_net])
        self.critic = _view(scalings[1], [*policy.mlp_extractor.value_net[::2], policy.value_net])

    @abstractmethod
    def inputs(self, positions: NDArray[Any]) -> tuple[Singles, Singles, Bools]:
        """What the actor and the critic are shown at some positions, and the legal actions there."""

    def distinct(self, positions: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
        """The positions that the networks must be run on, and the place of each position among them."""
        return positions, np.arange(len(positions))

    def values_at(self, positions: NDArray[Any]) -> Singles:
        """The critic's values of `positions`, (time, environments, ...)."""
        flat = positions.reshape(-1, positions.shape[-1])
        return self.critic(self.inputs(flat)[1]).reshape(positions.shape[:2])

    def networks(self) -> ActorCritic:
        """A copy of what has been learned."""
        return ActorCritic(self.actor.times(1.0), self.critic.times(self.objective.scale))

    def load(self, start: ActorCritic) -> None:
        """Go on from networks of the same shapes and scalings."""
        for own, given in (
            (self.actor, start.actor),
            (self.critic, start.critic.times(1 / self.objective.scale)),
        ):
            if own.widths != given.widths:
                raise ValueError(
                    f"the networks to resume have the widths {given.widths}, and this training needs "
                    f"{own.widths}; resume in the same environment, with the same net_arch"
                )
            for (matrix, bias), layer in zip(own.layers, given.layers, strict=True):
                matrix[:], bias[:] = layer

    def learn(self, experience: Experience, remaining: float) -> None:
        """Generalised advantage estimation, which bootstraps where an episode was cut off; then PPO."""
        model, positions = self.model, experience.positions
        self.values = self.values_at(positions)
        later = np.where(experience.terminated, 0.0, self.values_at(experience.following))
        errors = self.objective.rewards(experience, self.seat) + model.gamma * later - self.values
        advantages = experience.sums(errors.astype(np.float32), model.gamma * model.gae_lambda)
        self.returns = self.values + advantages
        logs = -experience.surprisals[:, self.seat].astype(np.float32)
        columns = (experience.actions[:, self.seat], self.values, logs, advantages, self.returns)
        self.positions = positions.reshape(-1, *positions.shape[2:])
        self.columns = [column.ravel() for column in columns]
        model._current_progress_remaining = remaining
        model.train()

    def get(self, batch_size: int) -> Iterator[RolloutBufferSamples]:
        """Shuffled minibatches, as `PPO.train` asks its buffer for them."""
        order = self.rng.permutation(len(self.positions))
        for rows in np.array_split(order, -(-len(order) // batch_size)):
            distinct, which = self.distinct(self.positions[rows])
            seen: Any = (*self.tensors(distinct), torch.from_numpy(which))
            yield RolloutBufferSamples(seen, *(torch.from_numpy(column[rows]) for column in self.columns))

    def tensors(self, positions: NDArray[Any]) -> list[torch.Tensor]:
        own, known, legal = self.inputs(positions)
        return [
            torch.from_numpy(each) for each in (self.actor.scaling(own), self.critic.scaling(known), ~legal)
        ]

    def statistics(self) -> dict[str, float]:
        """SB3's figures for the latest update."""
        return {name: float(self.model.logger.name_to_value[f"train/{name}"]) for name in LOGGED}


class EnvSeat(Seat):
    """A seat in any environment. It acts on its own observation, and its critic sees the whole position."""

    def __init__(self, copies: Copies, seat: int, scalings: Pair[Scaling], *rest: Any) -> None:
        super().__init__(seat, scalings, len(copies.actions[seat]), *rest)
        self.copies = copies

    def inputs(self, positions: NDArray[Any]) -> tuple[Singles, Singles, Bools]:
        return positions[:, self.copies.own[self.seat]], positions, self.copies.legal(self.seat, positions)


class TableSeat(Seat):
    """A seat in a game with a table of states. Its networks are run once for each distinct cell."""

    def __init__(self, game: Game, seat: int, *rest: Any) -> None:
        self.simulator, self.legal = game.simulator, game.legal[seat]
        size, actions = game.steps * len(self.legal), self.legal.shape[1]
        self.table, self.worth = np.zeros((size, actions)), np.zeros(size, np.float32)
        self.stale = np.ones(size, bool)
        scaling = Scaling.of(self.simulator.views[seat][:-1], self.simulator.horizon or 0)
        super().__init__(seat, (scaling, scaling), actions, *rest)

    def inputs(self, positions: NDArray[Any]) -> tuple[Singles, Singles, Bools]:
        steps, states = np.divmod(positions, len(self.legal))
        seen = self.simulator.observe(self.seat, steps, states)
        return seen, seen, self.legal[states]

    def distinct(self, positions: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
        return np.unique(positions, return_inverse=True)

    def values_at(self, positions: NDArray[Any]) -> Singles:
        self.refresh(positions)
        return np.asarray(self.worth[positions])

    def learn(self, experience: Experience, remaining: float) -> None:
        super().learn(experience, remaining)
        self.stale[:] = True

    def refresh(self, cells: Ints | None = None) -> None:
        """Bring the tables up to date at `cells`, or everywhere."""
        everywhere = cells is None or len(self.stale) <= PIECE
        stale = np.flatnonzero(self.stale) if everywhere else np.unique(cells[self.stale[cells]])  # type: ignore[index]
        for low in range(0, len(stale), PIECE):
            piece = stale[low : low + PIECE]
            with torch.no_grad():
                logs, values = self.model.policy.heads(*self.tensors(piece))  # type: ignore[operator]
            self.table[piece], self.worth[piece] = logs.double().softmax(1).numpy(), values.numpy()
        self.stale[stale] = False


def _view(scaling: Scaling, layers: Sequence[torch.nn.Linear]) -> Network:
    return Network(
        scaling, tuple((each.weight.detach().numpy(), each.bias.detach().numpy()) for each in layers)
    )


class TableSelfPlay:
    """PPO in a game with a table of states.

    Args:
        frozen: For each seat, the table (all cells, actions) that it keeps to, or None if it learns.
    """

    def __init__(self, game: Game, frozen: Sequence[Floats | None], *rest: Any) -> None:
        self.seats = {seat: TableSeat(game, seat, *rest) for seat in (0, 1) if frozen[seat] is None}
        self.tables = [self.seats[i].table if table is None else table for i, table in enumerate(frozen)]

    def behaviour(self, cells: Ints) -> list[Floats]:
        for seat in self.seats.values():
            seat.refresh(cells)
        return [table.take(cells, axis=0) for table in self.tables]

    def policies(self) -> Sequence[Floats]:
        for seat in self.seats.values():
            seat.refresh()
        return self.tables

    def update(self, experience: Experience, remaining: float) -> None:
        for seat in self.seats.values():
            seat.learn(experience, remaining)

    def state(self) -> dict[int, ActorCritic]:
        return {i: seat.networks() for i, seat in self.seats.items()}

    def load(self, state: Mapping[int, ActorCritic]) -> None:
        for i in self.seats.keys() & state.keys():
            self.seats[i].load(state[i])

    def statistics(self) -> dict[int, dict[str, float]]:
        return {i: seat.statistics() for i, seat in self.seats.items()}
