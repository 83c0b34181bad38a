"""An environment with no table of states, in which agents are recorded for a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.checks import Seed, position
from ...envs.game import Game
from ...envs.games.tag import Tag
from ...envs.rollouts import Rollouts
from .._result import Fit
from ._entries import naming

#: The options that go to `envs.record`.
FOR_RECORDS = ("features", "time_limit", "observation", "masks", "max_steps")
#: How many episodes of each player's agents are recorded.
EPISODES = 2000


@dataclass(frozen=True, eq=False)
class Outside:
    """A PettingZoo environment, or None, and how agents are recorded in it."""

    env: Any
    seat: int | None
    opponent: Any
    episodes: int | None
    seed: Seed
    options: Mapping[str, Any]

    @classmethod
    def of(
        cls, env: Any, seat: Any, opponent: Any, episodes: int | None, seed: Seed, options: Mapping[str, Any]
    ) -> "Outside":
        """`seat` may be an agent's name."""
        if env is not None and seat is not None:
            names = env.possible_agents
            seat = position("agent", seat, names if isinstance(seat, str) else range(len(names)))
        return cls(env, seat, opponent, episodes, seed, options)

    @property
    def weights(self) -> dict[str, float] | None:
        """By name, where the environment is one of this package's and they give its whole reward."""
        rules = self._rules
        if rules is None or np.ndim(rules.weights) != 1 or getattr(rules, "known_reward", None) is not None:
            return None
        return dict(zip(map(str, rules.feature_names), rules.weights, strict=True))

    @property
    def discount(self) -> float:
        """The environment's own, or else 1."""
        return 1.0 if self._rules is None else float(self._rules.discount)

    @property
    def _rules(self) -> Any:
        """The game behind one of this package's environments."""
        inner = getattr(self.env, "unwrapped", None)
        found = (getattr(inner, name, None) for name in ("game", "rules"))
        return next((each for each in found if isinstance(each, Game | Tag)), None)

    def played(self, players: Mapping[str, Any]) -> dict[str, Any]:
        """`players`, with plays in place of agents."""
        agents = {name: each for name, each in players.items() if not isinstance(each, Fit | Rollouts)}
        asked = {"opponent": self.opponent, "episodes": self.episodes, **self.options}
        if not agents and (unused := [key for key, value in asked.items() if value is not None]):
            raise ValueError(f"{unused[0]}= is for agents, and every player is plays or a fit; leave it out")
        plays, rng = {}, np.random.default_rng(self.seed)  # each player has draws of its own
        for episodes in (1, self.episodes or EPISODES):  # one first, so that no fault waits behind long work
            for name, player in agents.items():
                with naming(name):
                    plays[name] = self._record(player, episodes, int(rng.integers(2**31)))
        return {**players, **plays}

    def _record(self, player: Any, episodes: int, seed: int) -> Rollouts:
        from ...envs import record

        if self.env is None:
            raise TypeError(
                f"it is a {type(player).__name__}. With None for the game, give Rollouts, a result of "
                "fit_model_free or weights; agents need their environment in its place"
            )
        return record(self.env, self._policies(player), episodes, seed=seed, **self.options)

    def _policies(self, player: Any) -> Any:
        """A policy for each agent: the player's own, with the opponent's in every seat but the judged one."""
        own, names = self._each(player), self.env.possible_agents
        if self.opponent is None:
            if own is None:
                raise TypeError(
                    f"it is a {type(player).__name__}; give a list with a policy for each of {names}. "
                    "One seat's policy needs seat= and opponent="
                )
            return own
        others = self._each(self.opponent) or [self.opponent] * len(names)
        assert self.seat is not None
        others[self.seat] = player if own is None else own[self.seat]
        return others

    def _each(self, given: Any) -> list[Any] | None:
        """The policy of each agent in turn, or None if `given` is one policy."""
        names, given = self.env.possible_agents, getattr(given, "policies", given)
        if isinstance(given, Mapping) and given.keys() == set(names):
            return [given[name] for name in names]
        if isinstance(given, Sequence) and len(given) == len(names):
            return list(given)
        if isinstance(given, Mapping | Sequence):
            raise TypeError(
                f"several policies must be a list of {len(names)}, or a dict with the keys {names}"
            )
        return None
