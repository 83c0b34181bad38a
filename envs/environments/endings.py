"""What it means when an environment truncates an episode."""

from collections import defaultdict
from math import isfinite
from typing import Any, Literal, TypeAlias

from ._steps import Seats
from ._tracking import Move
from .tag import is_tag

TimeLimit: TypeAlias = Literal["rule", "cut_off"] | None


class Endings:
    """Tells an episode that ended from one that was cut off, alike for recording and for training.

    Attributes:
        time_limit: None until the user has said, and then the first truncation is an error.
        own_game: The environment is one of this package's, which show their horizon and terminate there.
        shows_step: The step joins each observation.
    """

    def __init__(self, env: Any, seats: Seats, time_limit: TimeLimit) -> None:
        if time_limit not in (None, "rule", "cut_off"):
            raise ValueError(f"time_limit is {time_limit!r}; it must be 'rule' or 'cut_off'")
        self.own_game = seats.game is not None or is_tag(env)
        self.time_limit: TimeLimit = time_limit or ("cut_off" if self.own_game else None)
        self.shows_step = time_limit == "rule" and not is_tag(env)
        self._next_movers: dict[tuple[Any, ...], set[tuple[Any, ...]]] = defaultdict(set)

    def ended(self, move: Move, needs_observations: bool = True) -> bool:
        """Whether nothing follows this step. It raises if the step cannot be kept."""
        step = move.step
        if not all(map(isfinite, step.rewards.values())):
            raise ValueError(f"the rewards at step {step.number} are {step.rewards}; they must be finite")
        if self.time_limit == "rule" or not any(step.truncations.values()):
            return step.terminated or step.truncated
        if self.time_limit is None:
            raise ValueError(
                f"the environment truncated an episode after {step.number + 1} steps, which can mean two "
                "things. Say time_limit='rule' if the limit is part of the game, so that the players plan "
                "for it; or time_limit='cut_off' if they play as if the game went on"
            )
        cut = [agent for agent, flag in step.truncations.items() if flag and not step.terminations.get(agent)]
        if cut and not step.truncated:
            raise ValueError(
                f"{cut[0]!r} was truncated while others played on, but an episode can only be truncated for "
                "all agents at once; say time_limit='rule' if that is how it leaves the game"
            )
        if cut and needs_observations and not move.after.observations:
            raise ValueError(
                "time_limit='cut_off' needs the observations after the last step; there are none"
            )
        return step.terminated

    def movers_after(self, move: Move) -> tuple[Any, ...]:
        """Who is next. Once it has truncated, an environment need not say, but earlier turns may."""
        movers, earlier = tuple(move.after.movers), self._next_movers[tuple(move.before.movers)]
        if movers and not move.step.truncated:
            earlier.add(movers)
        elif len(earlier) == 1:
            (movers,) = earlier
        return movers
