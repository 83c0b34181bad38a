"""Agents: policies that act on an environment's observations."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, Floats, Seed, frozen, precisions
from ..envs.environments.batch import draw
from ..envs.environments.spaces import without_mask
from ..envs.game import Game
from ..envs.progress import announced
from ._protocol import Agent, Tabulated
from .concepts.base import Concept
from .equilibrium import solve, solver_for
from .policies import checked_game, opponent_tables, policy_table, seat_index
from .scores import soft_precisions


class TabularAgent(Tabulated, Agent):
    """Plays `policy`, which is anything that `tabulate` takes, in the environments of `game`.

    Attributes:
        table: (steps, points, actions). Illegal actions have probability 0.
    """

    def __init__(self, game: Game, seat: int, policy: Any, *, seed: Seed = None) -> None:
        self.game, self.seat = game, seat_index(seat, checked_game(game))
        self.table = frozen(policy_table(game, seat, policy))
        self.rng = np.random.default_rng(seed)

    def __call__(self, observation: Any) -> int:
        return draw(self._row(self._vectors(observation)), self.rng)

    def probabilities(self, observations: Any) -> Floats:
        seen = self._vectors(observations)
        return np.array([self._row(one) for one in seen]) if seen.ndim == 2 else self._row(seen)

    def __repr__(self) -> str:
        return f"<TabularAgent for {self.game.seat_names[self.seat]} of {self.game.name!r}>"

    def _vectors(self, observations: Any) -> np.typing.NDArray[np.float32]:
        if not isinstance(observations, np.ndarray):
            simulator = self.game.simulator
            observations = without_mask(
                observations, simulator.views[self.seat].shape[1] + (simulator.horizon or 0)
            )
        return np.asarray(observations, dtype=np.float32)

    def _row(self, observation: np.typing.NDArray[np.float32]) -> Floats:
        simulator = self.game.simulator
        width, clock = simulator.views[self.seat].shape[1], simulator.horizon or 0
        point = self._points.get(observation[:width].tobytes()) if observation.ndim == 1 else None
        if point is None or len(observation) != width + clock:
            raise ValueError(
                f"{self.game.seat_names[self.seat]} never sees this observation, of shape "
                f"{observation.shape}, in {self.game.name!r}; pass one from that game's environment, of "
                f"shape ({width + clock},)"
            )
        if point < 0:
            return simulator.masks[self.seat][-1].astype(float)  # type: ignore[no-any-return]
        return self.table[observation[width:].argmax() if len(self.table) > 1 else 0, point]  # type: ignore[no-any-return]

    @cached_property
    def _points(self) -> dict[bytes, int]:
        """The point that each code stands for; -1 for the code of "no move"."""
        simulator, points = self.game.simulator, dict[bytes, int]()
        views, own = simulator.views[self.seat], simulator.points[self.seat]
        for point in np.unique(own[own >= 0]).tolist():
            twin = points.setdefault(views[point].tobytes(), point)
            if twin != point and not np.allclose(self.table[:, twin], self.table[:, point], 0, 1e-6):
                names = self.game.point_labels[self.seat]
                raise ValueError(
                    f"{self.game.seat_names[self.seat]}'s policy differs between {names[twin]!r} and "
                    f"{names[point]!r}, which have the same observation; give the game observations that "
                    "tell them apart"
                )
        for point in range(len(views) - 1, -1, -1):
            points.setdefault(views[point].tobytes(), -1)
        return points


@announced("Tabulating the policy")
def tabulate(game: Game, seat: int, policy: Any) -> Floats:
    """What `policy` plays in `seat`, as probabilities (steps, points, actions).

    The probability of an illegal action is added to the action that the environments play in its place.

    Args:
        policy: An agent, an SB3 model, an OpenSpiel policy, an equilibrium, a result of training, or an
            array of probabilities, which may leave out the first axis or the first two.
    """
    return np.array(policy_table(game, seat, policy))


def qre_agents(
    game: Game,
    eta: Eta = 1.0,
    seed: Seed = None,
    *,
    concept: str | Concept | None = None,
    parameters: Mapping[str, ArrayLike] | None = None,
) -> tuple[TabularAgent, ...]:
    """An agent for each seat of the equilibrium that `solve` finds. Their draws are independent."""
    equilibrium = solve(game, eta, concept, parameters=parameters)
    rngs = np.random.default_rng(seed).spawn(game.players)
    return tuple(TabularAgent(game, seat, equilibrium, seed=rng) for seat, rng in enumerate(rngs))


def uniform_agent(game: Game, seat: int, seed: Seed = None) -> TabularAgent:
    """An agent that picks evenly among its legal actions."""
    legal = checked_game(game).legal[seat_index(seat, game)]
    return TabularAgent(game, seat, legal / legal.sum(axis=1, keepdims=True), seed=seed)


@announced("Finding the best response")
def best_response(
    game: Game,
    seat: int,
    opponent: Any,
    eta: Eta | None = None,
    *,
    opponent_entropy: bool = True,
    seed: Seed = None,
) -> TabularAgent:
    """The agent for `seat` that does best against `opponent`, which is anything that `tabulate` takes.

    For seat 0 of a Markov game, with Q = r + discount * P V and the opponent's policy nu,

        mu = softmax(eta Q nu),   V = mu' Q nu + (H(mu) - H(nu)) / eta.

    In a general-sum game V holds only the seat's own entropy, and a tree takes no `eta`.

    Args:
        opponent: Several opponents are an equilibrium, or a list with a policy for each, in order.
        eta: The precision of a soft response. Left out, the response is pure, without entropy.
        opponent_entropy: False drops H(nu) from V, as an ordinary soft Q-learner would. With it, the
            soft response to one seat of the QRE is the other seat.
    """
    seat = seat_index(seat, checked_game(game))
    others = opponent_tables(game, seat, opponent)
    if not opponent_entropy and (eta is None or not game.simulator.public):
        raise ValueError(
            "opponent_entropy=False applies only to a soft best response (eta=) in a Markov game; omit it"
        )
    if game.zero_sum:
        pair = None if eta is None else precisions(eta)
        policy, _ = solver_for(game).respond(game.rewards(), seat, others[1 - seat], pair, opponent_entropy)
    else:
        etas, unread = soft_precisions(game, eta), np.empty(0)
        policies = [others.get(each, unread) for each in range(game.players)]
        own = game.player_rewards()[seat]
        policy, _ = solver_for(game).best_response(own, seat, policies, None if etas is None else etas[seat])
    return TabularAgent(game, seat, policy, seed=seed)
