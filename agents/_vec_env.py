"""The vector environment in the form that Stable-Baselines3 takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from ..envs.checks import needs_extra
from ..envs.game import Game
from ._vector import SeatVectorEnv, vector_env

try:
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
except ImportError as error:
    raise needs_extra("vec_env", "learn", error, "use agents.vector_env") from error


class SeatVecEnv(VecEnv):
    """A view of `SeatVectorEnv`. Its episodes share one object, and so share their attributes."""

    def __init__(self, env: SeatVectorEnv) -> None:
        if env.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise ValueError("SB3 restarts an episode in the step that ends it; leave autoreset_mode out")
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata = dict(env.metadata)

    def reset(self) -> Any:
        observations, info = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        self.reset_infos = _rows(info)
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        final, last_seen = info.pop("final_info", {}), info.pop("final_obs", ())
        infos, over = _rows(info), terminated | truncated
        ended = np.flatnonzero(over)
        for i, row in zip(ended.tolist(), _rows(final, ended), strict=True):
            row["terminal_observation"], row["TimeLimit.truncated"] = last_seen[i], bool(truncated[i])
            self.reset_infos[i], infos[i] = infos[i], row
        return observations, rewards.astype(np.float32), over, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return self.env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices, attr_name)
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "set_opponent":
            self._require_all(indices, "opponent")
            self.env.set_opponent(*args, **kwargs)
            return [None] * self.num_envs
        if method_name not in ("action_masks", "render"):
            raise AttributeError(
                f"env_method can call 'action_masks', 'render' and 'set_opponent', not {method_name!r}"
            )
        results = getattr(self.env, method_name)(*args, **kwargs)
        return [results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices, name: str) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"these environments share their attributes; set {name!r} for all of them")


def _rows(info: dict[str, Any], which: Any = slice(None)) -> list[dict[str, Any]]:
    """A dict of columns as one dict for each environment."""
    columns = {key: value[which] for key, value in info.items() if not key.startswith("_")}
    values = (column.tolist() if column.ndim == 1 else column for column in columns.values())
    return [dict(zip(columns, row, strict=False)) for row in zip(*values, strict=False)]


def vec_env(game: Game | str, num_envs: int = 1, *arguments: Any, **options: Any) -> VecEnv:
    """`vector_env`, with the same arguments, as an SB3 `VecEnv` that logs its episodes' returns.

    Example:
        >>> from stable_baselines3 import PPO
        >>> model = PPO("MlpPolicy", vec_env("patrol", 16, seat=1), n_steps=16, seed=0).learn(256)
    """
    return VecMonitor(SeatVecEnv(vector_env(game, num_envs, *arguments, **options)))
