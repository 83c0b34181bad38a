"""The learners' options, and their defaults."""

import sys
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ...envs.checks import position, whole

Method = Literal["ppo", "plain_ppo", "ent_coef_ppo", "minimax_q"]
METHODS: tuple[Method, ...] = ("ppo", "plain_ppo", "ent_coef_ppo", "minimax_q")
TABLE_PPO: dict[str, Any] = {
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
MINIMAX_Q: dict[str, Any] = {"n_envs": 1024, "n_steps": 8, "exploration": 0.3, "memory": 3.0}
#: Without a table, no observation comes twice and steps cost more, so each is learned from more often.
ENV_PPO = TABLE_PPO | {"n_envs": 32, "n_steps": 128, "batch_size": 1024, "n_epochs": 2}
ENV_PPO |= {"learning_rate": 1e-2, "gae_lambda": 0.6}
#: `tag` steps so many copies for the price of a few.
TAG_COPIES = 128
#: A short training takes smaller batches, so that it still makes this many updates.
FEWEST_UPDATES = 128
#: Copies of an environment may keep in step, so a batch of shorter stretches could miss part of an episode.
SHORTEST_STRETCH = 32


def for_game(method: str, steps: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a game with a table of states."""
    full = MINIMAX_Q if method == "minimax_q" else TABLE_PPO
    smaller = {name: int(full[name] * _share(full, steps)) for name in {"n_envs", "batch_size"} & set(full)}
    return _with_given(method, full | smaller, given)


def for_environment(method: str, steps: int, n_envs: int | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for an environment. If it sets its own `n_envs`, or the user does, `n_steps` makes up."""
    rows = int(ENV_PPO["n_envs"] * ENV_PPO["n_steps"] * _share(ENV_PPO, steps))
    defaults = ENV_PPO | {"n_envs": n_envs or min(ENV_PPO["n_envs"], rows // SHORTEST_STRETCH)}
    defaults["n_steps"] = max(1, rows // _with_given(method, defaults, given)["n_envs"])
    return _with_given(method, defaults, given)


def _share(defaults: Mapping[str, Any], steps: int) -> float:
    """How much of the default batch a training of `steps` takes for each update."""
    return float(np.clip(steps / (FEWEST_UPDATES * defaults["n_envs"] * defaults["n_steps"]), 1 / 64, 1))


def _with_given(method: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`defaults`, with the checked values that were `given` in their place."""
    chosen = dict(defaults)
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
