"""Learning to play from sampled episodes."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeAlias, overload

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from ...envs.catalogue import CONTINUOUS, make_game
from ...envs.checks import Eta, Seed, position, whole
from ...envs.environments.endings import TimeLimit
from ...envs.environments.parallel import parallel_env
from ...envs.game import Game
from ..concepts.base import Concept
from ._agents import LearnedAgents
from ._environments import EnvRun
from ._options import METHODS, Method
from ._run import Request, Run, finish, threads_for
from ._tables import Learned, TableRun

__all__ = ["Method", "train"]

Environment: TypeAlias = ParallelEnv[Any, Any, Any] | AECEnv[Any, Any, Any]


@overload
def train(
    game: Game, eta: Eta | None = ..., steps: int = ..., seed: Seed = ..., **options: Any
) -> Learned: ...
@overload
def train(
    game: Environment | Callable[[], Environment],
    eta: Eta | None = ...,
    steps: int = ...,
    seed: Seed = ...,
    **options: Any,
) -> LearnedAgents: ...
@overload
def train(game: str, eta: Eta | None = ..., steps: int = ..., seed: Seed = ..., **options: Any) -> Any: ...
def train(
    game: Any,
    eta: Eta | None = None,
    steps: int = 1_500_000,
    seed: Seed = None,
    *,
    method: Method | None = None,
    concept: str | Concept | None = None,
    features: Callable[[Any], Any] | None = None,
    weights: Any = None,
    discount: float | None = None,
    time_limit: TimeLimit = None,
    masks: bool | None = None,
    seat: Any = None,
    opponent: Any = None,
    opponent_entropy: bool = True,
    resume: Learned | LearnedAgents | None = None,
    checkpoints: int = 20,
    callback: Callable[[Any], Any] | None = None,
    logger: Any = None,
    progress: bool = True,
    **options: Any,
) -> Learned | LearnedAgents:
    """Learn from `steps` sampled steps, by self-play or in one `seat` against `opponent`.

    Args:
        game: A Markov game, which gives `Learned` tables. Or a PettingZoo environment with discrete actions,
            or a function that makes one, which give `LearnedAgents`. Or a name from the catalogue.
        eta: One precision, or one for each player; 1 by default.
        method: "ppo", the default, adds to each reward the entropy that `concept` counts, so that self-play
            converges to the QRE. "plain_ppo" has no entropy term, and "ent_coef_ppo" has SB3's `ent_coef`
            = 1 / eta whatever the concept. "minimax_q" is for games only, and needs no torch.
        concept: "regularised", "discrete_choice" or "agent". The default is "regularised" for zero-sum
            rewards. Otherwise it is "discrete_choice", or "agent" if the players take turns.
        features, weights: For an environment, the reward to play for in place of its own: a function of a
            `Step` as for `envs.record`, and a weight for each feature, by name or in order.
        discount: For an environment; 1 by default.
        time_limit, masks: For an environment, as for `envs.record`.
        opponent: The frozen others: in a game anything that `tabulate` takes, and else agents from `train`.
        opponent_entropy: False leaves a frozen opponent's log-probability out of the reward.
        resume: An earlier result, to train for `steps` more. Its settings are reused, but `features`, `seat`,
            `opponent` and the learner's options other than `net_arch` must be given again.
        checkpoints: How often the curve gains a point, and `callback` and `logger` are called.
        callback: Called with the result so far. If it returns False, training stops there.
        logger: A Stable-Baselines3 `Logger`.
        progress: Show a bar, if standard error is a terminal.
        options: Replace the learner's defaults, which the result's `settings` lists.
    """
    if isinstance(game, str):
        game = parallel_env(game) if game in CONTINUOUS else make_game(game)
    tabular = isinstance(game, Game)
    if not (tabular or isinstance(game, ParallelEnv | AECEnv) or callable(game)):
        raise TypeError(
            f"game is a {type(game).__name__}; it must be a game such as envs.make_game gives, a PettingZoo "
            "environment, or a function that makes one"
        )
    rules = {
        "features": features,
        "weights": weights,
        "discount": discount,
        "time_limit": time_limit,
        "masks": masks,
    }
    if tabular and (given := [name for name, value in rules.items() if value is not None]):
        raise ValueError(
            f"{given[0]} is for environments; a game has its own rules, which game.replace changes"
        )
    steps, checkpoints = whole("steps", steps), whole("checkpoints", checkpoints)
    _check_seats(seat, opponent, opponent_entropy)
    _check_reporting(callback, logger)
    chosen = {"eta": eta, "method": method, "concept": concept, **rules}
    if resume is not None:
        chosen, options = _resumed(resume, tabular, chosen, options)
    eta = 1.0 if chosen["eta"] is None else chosen["eta"]
    method = METHODS[position("method", chosen["method"] or "ppo", METHODS)]
    seed = secrets.randbits(53) if seed is None else seed
    rng = np.random.default_rng(seed)
    asked = Request(
        eta, steps, rng, method, chosen["concept"], seat, opponent, opponent_entropy, resume, options
    )

    with ExitStack() as stack:
        stack.enter_context(threads_for(method, "use method='minimax_q'" * tabular))
        rules = {name: chosen[name] for name in ("features", "weights", "time_limit")}
        rules["masks"] = True if chosen["masks"] is None else chosen["masks"]
        run: Run = TableRun(game, asked) if tabular else EnvRun(game, asked, rules, chosen["discount"], stack)
        run.settings |= {"method": method, "steps": steps, "opponent_entropy": bool(opponent_entropy)}
        run.settings["seed"] = int(seed) if isinstance(seed, int | np.integer) else None
        return finish(run, steps, checkpoints, callback, logger, progress)  # type: ignore[no-any-return]


def _check_seats(seat: Any, opponent: Any, opponent_entropy: bool) -> None:
    if (seat is None) != (opponent is None):
        raise ValueError("give both seat and opponent to train one seat, or neither for self-play")
    if seat is None and not opponent_entropy:
        raise ValueError(
            "opponent_entropy=False is for training one seat against a frozen opponent; "
            "give seat and opponent, or leave it out"
        )


def _check_reporting(callback: Any, logger: Any) -> None:
    if not (callback is None or callable(callback)):
        raise TypeError(
            f"callback is a {type(callback).__name__}; it must be a function of the result so far"
        )
    if not (logger is None or (hasattr(logger, "record") and hasattr(logger, "dump"))):
        raise TypeError(
            f"logger is a {type(logger).__name__}; it must be an SB3 Logger, as "
            "stable_baselines3.common.logger.configure gives"
        )


def _resumed(
    earlier: Any, tabular: bool, given: dict[str, Any], options: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments and the options, with those that were left out taken from an `earlier` result."""
    if not isinstance(earlier, Learned if tabular else LearnedAgents):
        raise TypeError(
            f"resume is a {type(earlier).__name__}; it must be a result of train on "
            f"{'a game' if tabular else 'an environment, or of read_agents'}"
        )
    was = dict(earlier.settings)
    if was.get("own_rewards"):  # They are the environment's, which may since have changed.
        del was["weights"]
    if was.pop("features", False) and given["features"] is None:
        raise ValueError(
            "resume was trained on features, which it does not store; give the same features= again"
        )
    chosen = {name: was.get(name) if value is None else value for name, value in given.items()}
    if (chosen["method"] == "minimax_q") != (was["method"] == "minimax_q"):
        raise ValueError(
            f"resume was learned by {was['method']}, so {chosen['method']} cannot resume from it"
        )
    return chosen, {name: was[name] for name in ("net_arch",) if name in was} | options
