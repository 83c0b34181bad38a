"""The answers of a user's feature function, as checked rows of numbers."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..checks import Floats, numbers
from ._growing import GrowingArray
from ._tracking import Move
from .tag import is_tag, tag_features


def takes(function: Any, arguments: int) -> bool:
    """Whether `function` can be called with so many positional arguments."""
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # It has no signature, so only a call will tell.
        pass
    return True


def feature_function(env: Any, given: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
    """The function that was `given`, or else the environment's own."""
    if given is None and not is_tag(env):
        raise TypeError(
            "this environment has no features of its own; give features=, a function of one step such as "
            "lambda step: {'won': step.rewards['player_0']}"
        )
    return tag_features if given is None else given


class FeatureReader:
    """Reads answers that are numbers or a dict by name. Each must have the names or length of the first."""

    def __init__(self) -> None:
        self.names: list[Any] | None = None
        self.count: int | None = None

    def __call__(self, answer: Any, source: str) -> Floats:
        names = list(answer) if isinstance(answer, Mapping) else None
        if self.count is not None and names != self.names and set(names or ()) != set(self.names or ()):
            raise ValueError(f"{source} has the names {names}; earlier calls gave {self.names}")
        if answer is None:
            raise ValueError(f"{source} is None; it must be numbers, or a dict of numbers by name")
        if names is None:
            row = numbers(source, answer).flatten()
        else:
            row = _named(answer, self.names or names, source)
        if len(row) != (self.count or len(row)) or not len(row):
            needed = f"earlier calls gave {self.count}" if self.count else "it needs at least one"
            raise ValueError(f"{source} has {len(row)} entries; {needed}")
        self.names, self.count = self.names or names, len(row)
        return row


def _named(answer: Mapping[Any, Any], names: list[Any], source: str) -> Floats:
    if all(isinstance(answer[name], int | float | np.number | np.bool_) for name in names):
        row = np.array([answer[name] for name in names], dtype=float)
        if np.isfinite(row).all():
            return row
    for name in names:
        if answer[name] is None or numbers(f"{name!r} of {source}", answer[name]).size != 1:
            raise ValueError(f"{name!r} of {source} is {answer[name]!r:.60}; it must be one number")
    return np.array([np.asarray(answer[name], dtype=float).item() for name in names])


class RealisedFeatures:
    """The features of every step: of player 0's reward, or of each agent's.

    Attributes:
        by_agent: Whether the function answers for each agent; None until it has been called.
    """

    def __init__(self, function: Callable[[Any], Any], agents: list[Any]) -> None:
        if not takes(function, 1):
            raise TypeError("features must be a function of one step, as in lambda step: step.rewards")
        self._function, self._agents = function, agents
        self.readers = {agent: FeatureReader() for agent in agents}
        self._rows = {agent: GrowingArray() for agent in agents}
        self.by_agent: bool | None = None

    @property
    def names(self) -> list[Any] | None:
        """The names that have been seen, in the order of the agents."""
        return (
            list(dict.fromkeys(name for each in self.readers.values() for name in each.names or ())) or None
        )

    def read(self, move: Move) -> dict[Any, Floats]:
        """The step's features for each agent that has any."""
        answer, agents = self._function(move.step), self._agents
        source = f"features at step {move.step.number} of episode {move.step.episode}"
        if isinstance(answer, np.ndarray | list | tuple) and np.ndim(np.array(answer, dtype=object)) > 1:
            if np.ndim(np.array(answer, dtype=object)) > 2 or len(answer) != len(agents):
                raise ValueError(f"{source} must have shape (d,), or (agents, d) with {len(agents)} agents")
            answer = dict(zip(agents, answer, strict=True))
        by_agent = isinstance(answer, Mapping) and bool(answer) and answer.keys() <= self.readers.keys()
        if not by_agent and isinstance(answer, Mapping):
            for key, own in answer.items():
                if isinstance(own, Mapping) and key not in self.readers:
                    raise ValueError(f"{source} has a dict under {key!r}, which is not an agent of {agents}")
        if self.by_agent not in (None, by_agent):
            raise ValueError(f"{source} is {answer!r:.80}; either every call answers by agent, or none does")
        if not by_agent:
            rows = {agents[0]: self.readers[agents[0]](answer, source)}
            if len(agents) > 2:
                raise ValueError(
                    f"{source} are a single vector, which means a two-player zero-sum game, but there are "
                    f"{len(agents)} agents. Return a dict by agent; for a common reward, "
                    "dict.fromkeys(step.rewards, features)"
                )
        else:
            if missing := [agent for agent in move.before.present if agent not in answer]:
                raise ValueError(
                    f"{source} has none for {missing[0]!r}; only an absent agent may be left out"
                )
            rows = {agent: self.readers[agent](own, f"{agent!r}'s {source}") for agent, own in answer.items()}
            if len({None if each.names else each.count for each in self.readers.values() if each.count}) > 1:
                raise ValueError(f"{source} must be dicts by name for all agents, or arrays of one length")
        self.by_agent = by_agent
        return rows

    def set(self, row: int, features: dict[Any, Floats]) -> None:
        for agent, own in features.items():
            self._rows[agent].set(row, own)

    def first(self, rows: int) -> tuple[Floats, list[Any] | None]:
        """The features of the first `rows`, and their names. An agent has 0 for a name that is not its."""
        readers, names = list(self.readers.values()), self.names
        tables = [own.first(rows) for own in self._rows.values()]
        if not self.by_agent or len(tables) == 1:
            assert tables[0] is not None
            return tables[0], names
        count = len(names) if names else max(each.count or 0 for each in readers)
        features = np.zeros((rows, len(tables), count))
        for player, (reader, table) in enumerate(zip(readers, tables, strict=True)):
            if table is not None:
                places = [names.index(name) for name in reader.names or ()] if names else slice(None)
                features[:, player][:, places] = table
        return features, names


class WeightedFeatures:
    """Each agent's reward as its features times `weights`: a dict by name, or numbers in the names' order."""

    def __init__(self, function: Callable[[Any], Any], agents: list[Any], weights: Any) -> None:
        if weights is None:
            raise ValueError("features needs weights too, as a dict by name or a number for each feature")
        self._features, self._agents = RealisedFeatures(function, agents), agents
        self._names = list(weights.keys()) if hasattr(weights, "keys") else None
        self._given = numbers(
            "weights", weights if self._names is None else [weights[k] for k in self._names]
        )
        self._own: dict[Any, Floats] = {}

    def __call__(self, move: Move) -> list[float]:
        rows = self._features.read(move)
        for agent in rows.keys() - self._own.keys():
            self._own[agent] = self._weights_of(agent)
        rewards = [float(rows[agent] @ self._own[agent]) if agent in rows else 0.0 for agent in self._agents]
        return rewards if self._features.by_agent or len(rewards) == 1 else [rewards[0], -rewards[0]]

    def by_name(self) -> dict[str, float]:
        """The weights. It raises if one has not yet met its feature."""
        names = self._features.names or [f"w{k}" for k in range(self._given.size)]
        for name in self._names or ():
            if name not in names:
                raise ValueError(f"weights has {name!r}, which is not among the features {names}")
        return dict(zip(map(str, self._names or names), self._given.ravel().tolist(), strict=True))

    def _weights_of(self, agent: Any) -> Floats:
        reader = self._features.readers[agent]
        own = reader.names or [f"w{k}" for k in range(reader.count or 0)]
        known = self._names or self._features.names or own
        if missing := [name for name in own if name not in known]:
            raise ValueError(f"weights has none for the feature {missing[0]!r}; it has {known}")
        if self._given.ndim > 1 or self._given.size != len(known):
            raise ValueError(
                f"weights has shape {self._given.shape}; it needs one number for each of {known}"
            )
        return self._given.ravel()[[known.index(name) for name in own]]
