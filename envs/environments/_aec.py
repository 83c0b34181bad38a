"""Any game as a PettingZoo environment in which the seats act in turn."""

from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from ..game import Game
from .parallel import GameEnv, Observation, parallel_env


class _TurnEnv(parallel_to_aec_wrapper[str, Observation, int]):
    env: GameEnv  # type: ignore[assignment]

    def step(self, action: int | None) -> None:
        # Actions are only played after the last one, so check each now, while it can still be changed.
        if self.env.agents:
            self.env.checked_choice(self.possible_agents.index(self.agent_selection), action)
        super().step(action)


def aec_env(
    game: Game | str, *, render_mode: str | None = None, max_cycles: int | None = None, **options: Any
) -> AECEnv[str, Observation, int | None]:
    """`parallel_env` as a PettingZoo `AECEnv`. Players act in order, and do not see each other's actions."""
    env: Any = parallel_env(game, render_mode=render_mode, max_cycles=max_cycles, **options)
    return OrderEnforcingWrapper(_TurnEnv(env))
