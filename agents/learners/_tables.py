"""Training in a game with a table of states, where each checkpoint is scored exactly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from ...envs.checks import SEATS, Floats, Ints, Pair, affordable, frozen, precisions
from ...envs.environments.batch import Batch
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ..equilibrium import solver_for
from ..policies import policy_table, seat_index
from ..scores import exploitability
from ._experience import Cells, gather
from ._minimax_q import MinimaxQ
from ._objective import Objective
from ._options import for_game
from ._run import Request, Run, import_ppo


class Curve(NamedTuple):
    """Exploitability during training, with and without entropy, after each number of `steps`.

    Against a frozen opponent it is what the learning seat alone would gain by a best response.
    """

    steps: Ints
    regularised: Floats
    unregularised: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """The result of `train` on a game.

    Attributes:
        policies: (mu, nu), of shapes (H, S, m) and (H, S, n). A frozen opponent's is included.
        settings: The arguments and every option of the learner, as plain values.
        state: The learner's networks or tables, from which `train` resumes.
    """

    policies: Pair[Floats]
    curve: Curve
    settings: Mapping[str, Any]
    state: Any = None

    def __repr__(self) -> str:
        steps, gaps, _ = self.curve
        return (
            f"<Learned by {self.settings['method']} on {self.settings['game']!r} in {steps[-1]:,} steps: "
            f"regularised exploitability {gaps[0]:.3g} -> {gaps[-1]:.3g}>"
        )


class TableRun(Run):
    """PPO or minimax-Q on a Markov game."""

    def __init__(self, game: Game, asked: Request) -> None:
        game.needs_zero_sum("train on a table", "train in its environment: lambda: envs.parallel_env(game)")
        if not isinstance(game, MarkovGame):
            raise TypeError(
                f"train takes a MarkovGame, not a {type(game).__name__}: a tree's QRE weights entropy by a "
                "player's own reach probability, whereas sampled episodes weight it by the reach of all "
                "players and chance. Use agents.solve, or agents.vec_env with SB3"
            )
        method, concept = asked.method, asked.concept_name() or "regularised"
        if method == "minimax_q" and asked.seat is not None:
            raise ValueError("minimax_q learns both seats; against a frozen opponent use method='ppo'")
        if method == "minimax_q" and concept != "regularised":
            raise ValueError(f"minimax_q learns the concept 'regularised'; for {concept!r} use method='ppo'")
        self.game, self.asked, self.eta = game, asked, precisions(asked.eta)
        self.seat = None if asked.seat is None else seat_index(asked.seat, game)
        options = for_game(method, asked.steps, asked.options)
        self.settings = {"game": game.name, "concept": concept, "eta": self.eta, "seat": self.seat, **options}
        size, length = options.pop("n_envs"), options.pop("n_steps")
        self.cells = Cells(Batch(game.simulator, size, asked.rng), _baseline(game))
        affordable("a batch of n_envs * n_steps steps", 200.0 * min(size * length, asked.steps))
        self.learner = (
            MinimaxQ(game, self.eta, **options) if method == "minimax_q" else self._ppo(concept, options)
        )
        self.done, self.points = 0, list[tuple[Any, ...]]()
        if (earlier := asked.resume) is None:
            self.checkpoint()
            return
        if [table.shape for table in earlier.policies] != [
            (game.steps, *legal.shape) for legal in game.legal
        ]:
            raise ValueError(
                f"resume was learned on {earlier.settings['game']!r}, whose shape is not this game's"
            )
        self.learner.load(earlier.state)
        self.done, self.points = int(earlier.curve.steps[-1]), list(zip(*earlier.curve, strict=True))

    def _ppo(self, concept: str, options: dict[str, Any]) -> Any:
        game, asked = self.game, self.asked
        objective = Objective.of(asked.method, concept, np.array(self.eta), game.discount)
        if not asked.opponent_entropy:
            objective = objective.without_opponents()
        stakes = float(np.ptp(game.simulator.rewards)) / 2 + max(objective.bonus.max(), *objective.ent_coef)
        tables = [policy_table(game, i, asked.opponent) if self.seat == 1 - i else None for i in (0, 1)]
        fixed = [None if table is None else table.reshape(-1, table.shape[2]) for table in tables]
        objective = objective._replace(scale=float(stakes) or 1.0)
        return import_ppo().TableSelfPlay(game, fixed, objective, asked.rng, options)

    def learn(self, length: int, remaining: float) -> None:
        self.learner.update(gather(self.cells, self.learner.behaviour, length, self.asked.rng), remaining)

    def checkpoint(self) -> dict[str, float]:
        game, entropy = self.game, self.asked.opponent_entropy
        mu, nu = (frozen(table.reshape(game.steps, -1, table.shape[1])) for table in self.learner.policies())
        self.policies = mu, nu
        soft, hard = (_gap(game, self.policies, self.seat, each, entropy) for each in (self.eta, None))
        self.points.append((self.done, soft, hard))
        figures = {"eval/regularised_exploitability": soft, "eval/exploitability": hard}
        for seat, own in self.learner.statistics().items():
            figures |= {f"train/{SEATS[seat]}/{name}": value for name, value in own.items()}
        return figures

    def result(self) -> Learned:
        curve = Curve(*(frozen(np.array(column)) for column in zip(*self.points, strict=True)))
        return Learned(self.policies, curve, dict(self.settings), self.learner.state())


def _baseline(game: MarkovGame) -> float:
    """What to take from rewards that all have one sign, as in a constant-sum game.

    Values start at 0, and the error on their way to a distant level would swamp the stakes. Without
    terminal states a constant changes no play.
    """
    rewards = game.simulator.rewards[:, game.live]
    low, high = float(rewards.min()), float(rewards.max())
    return 0.0 if game.terminal.any() or low <= 0 <= high else (low + high) / 2


def _gap(
    game: Game, policies: Pair[Floats], seat: int | None, eta: Pair[float] | None, opponent_entropy: bool
) -> float:
    """The exploitability of the pair, or what `seat` would gain by a best response."""
    if seat is None:
        return exploitability(game, policies, eta)
    solver, rewards = solver_for(game), game.rewards()
    _, best = solver.respond(rewards, seat, policies[1 - seat], eta, opponent_entropy)
    if eta is not None:
        for i in (0, 1) if opponent_entropy else (seat,):
            rewards = rewards + (1 - 2 * i) / eta[i] * entr(policies[i]).sum(axis=2)[..., None, None]
    return max(0.0, (1 - 2 * seat) * (best - solver.payoff(policies, rewards)))
