"""Learning to play a game from sampled episodes."""

import secrets
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress
from scipy.special import entr

from ...envs.checks import (
    Eta,
    Floats,
    Ints,
    Pair,
    Seed,
    affordable,
    frozen,
    needs_extra,
    position,
    precisions,
    whole,
)
from ...envs.environments.batch import Batch
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ..equilibrium import solver_for
from ..policies import checked_game, policy_table, seat_index
from ..scores import exploitability
from ._experience import Learner, gather
from ._minimax_q import MinimaxQ

Method = Literal["ppo", "plain_ppo", "ent_coef_ppo", "minimax_q"]
_PPO = {
    "n_envs": 1024,
    "n_steps": 4,
    "batch_size": 4096,
    "n_epochs": 1,
    "learning_rate": 3e-3,
    "net_arch": (64, 64),
    "gae_lambda": 0.5,
    "clip_range": 0.2,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "normalize_advantage": False,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": _PPO,
    "plain_ppo": _PPO,
    "ent_coef_ppo": _PPO,
    "minimax_q": {"n_envs": 1024, "n_steps": 8, "exploration": 0.3, "memory": 3.0},
}
#: A short training takes smaller batches, so that it still makes this many updates.
FEWEST_UPDATES = 128


class Curve(NamedTuple):
    """Exploitability during training, with and without entropy, after each number of `steps`.

    Against a frozen opponent it is what the learning seat alone would gain by a best response.
    """

    steps: Ints
    regularised: Floats
    unregularised: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """The result of `train`.

    Attributes:
        policies: (mu, nu), of shapes (H, S, m) and (H, S, n). A frozen opponent's is included.
        settings: The arguments and every option of the learner, as plain values.
    """

    policies: Pair[Floats]
    curve: Curve
    settings: Mapping[str, Any]

    def __repr__(self) -> str:
        steps, gaps, _ = self.curve
        return (
            f"<Learned by {self.settings['method']} on {self.settings['game']!r} in {steps[-1]:,} steps: "
            f"regularised exploitability {gaps[0]:.3g} -> {gaps[-1]:.3g}>"
        )


def train(
    game: Game,
    eta: Eta = 1.0,
    steps: int = 1_500_000,
    seed: Seed = None,
    *,
    method: Method = "ppo",
    seat: int | None = None,
    opponent: Any = None,
    opponent_entropy: bool = True,
    checkpoints: int = 20,
    progress: bool = True,
    **options: Any,
) -> Learned:
    """Learn a Markov game from `steps` sampled steps, by self-play or in one `seat` against `opponent`.

    Args:
        method: "ppo" adds (log nu(b) - log mu(a)) / eta to player 0's reward and takes it from player
            1's, so that self-play converges to the QRE. "plain_ppo" has no entropy term, and
            "ent_coef_ppo" has SB3's `ent_coef` = 1 / eta; neither converges to it. "minimax_q" is
            tabular, converges to it and needs no torch.
        opponent: A frozen policy for the other seat: anything that `tabulate` takes.
        opponent_entropy: False leaves a frozen opponent's log-probability out of the reward.
        checkpoints: How often the exploitability is computed, after once at the start.
        progress: Show a bar, if standard error is a terminal.
        options: Replace the learner's defaults, which the result's `settings` lists.
    """
    checked_game(game).needs_zero_sum("train")
    if not isinstance(game, MarkovGame):
        raise TypeError(
            f"train takes a MarkovGame, not a {type(game).__name__}: a tree's QRE weights entropy by a "
            "seat's own reach, which sampled play does not. Use agents.solve, or agents.vec_env with SB3"
        )
    pair, steps, checkpoints = precisions(eta), whole("steps", steps), whole("checkpoints", checkpoints)
    position("method", method, tuple(DEFAULTS))
    if (seat is None) != (opponent is None):
        raise ValueError("give both seat and opponent to train one seat, or neither for self-play")
    if seat is None and not opponent_entropy:
        raise ValueError(
            "opponent_entropy=False is for training one seat against a frozen opponent; "
            "give seat and opponent, or leave it out"
        )
    if seat is not None and method == "minimax_q":
        raise ValueError("minimax_q learns both seats; against a frozen opponent use method='ppo'")
    seat = None if seat is None else seat_index(seat)
    fixed = [policy_table(game, i, opponent) if seat == 1 - i else None for i in (0, 1)]
    chosen = _options(method, steps, options)
    seed = secrets.randbits(53) if seed is None else seed
    settings = {"game": game.name, "method": method, "eta": pair, "steps": steps, "seat": seat}
    settings |= {"seed": int(seed) if isinstance(seed, int | np.integer) else None}
    settings |= {"opponent_entropy": bool(opponent_entropy), **chosen}

    rng, length = np.random.default_rng(seed), chosen.pop("n_steps")
    batch = Batch(game.simulator, chosen.pop("n_envs"), rng)
    rounds = -(-steps // batch.size)
    affordable("a batch of n_envs * n_steps steps", 200.0 * batch.size * min(length, rounds))
    bar = Progress(console=Console(stderr=True), disable=not (progress and sys.stderr.isatty()))
    with ExitStack() as stack:
        learner: Learner
        if method == "minimax_q":
            learner = MinimaxQ(game, pair, **chosen)
        else:
            ppo, rows = _import_ppo(), [None if t is None else t.reshape(-1, t.shape[2]) for t in fixed]
            stack.enter_context(ppo.one_thread())
            weights = [(opponent_entropy or fixed[i] is None) / pair[i] for i in (0, 1)]
            bonus, ent_coef = (weights if method == name else (0, 0) for name in ("ppo", "ent_coef_ppo"))
            learner = ppo.SelfPlay(game, rows, bonus, ent_coef, rng, **chosen)

        def check(done: int) -> Pair[Floats]:
            mu, nu = (frozen(table.reshape(game.steps, -1, table.shape[1])) for table in learner.policies())
            gaps = (_gap(game, (mu, nu), seat, each, opponent_entropy) for each in (pair, None))
            points.append((done * batch.size, *gaps))
            bar.update(task, description=f"Exploitability {points[-1][1]:.3g}")
            return mu, nu

        points: list[tuple[Any, ...]] = []
        task = (bar if bar.disable else stack.enter_context(bar)).add_task("Training", total=rounds)
        policies, baseline = check(0), _baseline(game)
        for done in range(0, rounds, length):
            end = min(done + length, rounds)
            seen = gather(batch, learner.behaviour, end - done)
            learner.update(seen._replace(rewards=seen.rewards - baseline), 1 - done / rounds)
            bar.update(task, completed=end)
            if end * checkpoints // rounds > done * checkpoints // rounds:
                policies = check(end)
    return Learned(policies, Curve(*(frozen(np.array(c)) for c in zip(*points, strict=True))), settings)


def _options(method: str, steps: int, given: dict[str, Any]) -> dict[str, Any]:
    """The learner's defaults, with the checked values that were `given` in their place."""
    chosen = dict(DEFAULTS[method])
    shrink = min(1, steps / (FEWEST_UPDATES * chosen["n_envs"] * chosen["n_steps"]))
    for name in {"n_envs", "batch_size"} & set(chosen):
        chosen[name] = max(int(chosen[name] * shrink), chosen[name] // 64)
    for name, value in given.items():
        position(f"{method} option", name, tuple(chosen))
        if name == "net_arch":
            chosen[name] = tuple(
                whole("a layer of net_arch", width) for width in np.atleast_1d(value).tolist()
            )
        elif isinstance(chosen[name], bool):
            chosen[name] = bool(value)
        elif isinstance(chosen[name], int):
            chosen[name] = whole(name, value)
        else:
            most = 1 if name in ("gae_lambda", "exploration") else sys.float_info.max
            if not (isinstance(value, int | float | np.number) and 0 <= value <= most):
                needed = "from 0 to 1" if most == 1 else "finite and at least 0"
                raise ValueError(f"{name} is {value!r}; it must be a number, {needed}")
            chosen[name] = float(value)
    return chosen


def _baseline(game: MarkovGame) -> float:
    """What to take from rewards that all have one sign, as in a constant-sum game.

    Values start at 0, and the error on their way to a distant level would swamp the stakes. Without
    terminal states a constant changes no play.
    """
    rewards = game.simulator.rewards[:, game.live]
    low, high = float(rewards.min()), float(rewards.max())
    return 0.0 if game.terminal.any() or low <= 0 <= high else (low + high) / 2


def _import_ppo() -> Any:
    try:
        from . import _ppo
    except ImportError as error:
        raise needs_extra("training with PPO", "learn", error, "use method='minimax_q'") from error
    return _ppo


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
