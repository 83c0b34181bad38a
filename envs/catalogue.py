"""The games that have a name, and their environment ids."""

import copy
import inspect
import multiprocessing
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, cast

import cloudpickle
import gymnasium
import pettingzoo

from .checks import position
from .game import Game
from .origin import origin_of
from .progress import announced

#: Each is a function of that name in the module of that name under `games/`.
_BUILT_IN = (
    "centipede",
    "entry",
    "featurized_rps",
    "kuhn_poker",
    "leduc_poker",
    "linear",
    "matching_pennies",
    "one_card_poker",
    "oshi_zumo",
    "patrol",
    "penalty_kick",
    "pursuit",
    "rps",
    "security",
    "soccer",
    "stag_hunt",
    "volunteers_dilemma",
)
#: These have no table of states, so they are environments only.
CONTINUOUS = ("tag",)
#: A worker holds each of its parent's factories as a pickle until it is used, or as the reason for none.
_registered: dict[str, Callable[..., Game] | bytes | str] = {}


def list_games() -> list[str]:
    """The names that `make_game` accepts, registered games included."""
    return sorted([*_BUILT_IN, *_registered])


def game_factory(name: str) -> Callable[..., Game]:
    """The function that builds the game `name`. Its arguments are the game's options."""
    position("game", name, [*list_games(), *CONTINUOUS])
    factory: Any = _registered.get(name)
    if factory is None:
        factory = getattr(import_module(f".games.{name}", __package__), name)
    elif isinstance(factory, bytes):
        factory = _registered[name] = cloudpickle.loads(factory)
    elif isinstance(factory, str):
        raise ValueError(
            f"the game {name!r} could not be sent to this worker ({factory}); "
            "call register_game in the worker, or in a module that it imports"
        )
    return cast(Callable[..., Game], factory)


@announced("Building the game")
def make_game(name: str, /, **options: Any) -> Game:
    """Build a game of the catalogue.

    Example:
        >>> make_game("linear", states=3, actions=2).shape
        (3, 2, 2)
    """
    require_table(name)
    game, parameters = build(name, options), inspect.signature(game_factory(name)).parameters
    if not isinstance(game, Game):
        raise TypeError(f"the factory of {name!r} returned a {type(game).__name__}; it must return a game")
    defaults = {key: each.default for key, each in parameters.items() if each.default is not each.empty}
    game = copy.copy(game)  # A registered game is the user's own object.
    vars(game)["origin"] = origin_of(name, defaults | options, "discount" in options)
    return game


def require_table(game: Any) -> None:
    """Refuse a continuous game, by name or as an environment, and say what can be done with it."""
    name = getattr(getattr(getattr(game, "unwrapped", None), "rules", None), "name", game)
    if isinstance(name, str) and name in CONTINUOUS:
        raise ValueError(
            f"{name!r} has continuous states, and this needs a table of them. In Python, play it with "
            f"envs.parallel_env({name!r}), learn it with agents.train, and recover its rewards with "
            "envs.record and inverse.fit_model_free; docs/plug-in.md shows how"
        )


def build(name: str, options: dict[str, Any]) -> Any:
    """What the factory of `name` gives for these options."""
    factory = game_factory(name)
    parameters = inspect.signature(factory).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for option in options:
            if option not in parameters:
                offered = f"its options are {', '.join(parameters)}" if parameters else "it takes none"
                raise ValueError(f"the game {name!r} has no option {option!r}; {offered}")
    return factory(**options)


def as_game(game: Game | str, options: dict[str, Any]) -> Game:
    """`game` itself, or the game of that name built with `options`."""
    if isinstance(game, str):
        return make_game(game, **options)
    if not isinstance(game, Game):
        raise TypeError(f"game is a {type(game).__name__}; it must be a game or a name from list_games()")
    if options:
        raise ValueError(
            f"{min(options)!r} is not an option of the environment, and the game is already built"
        )
    return game


def register_game(name: str, factory: Callable[..., Game] | Game) -> None:
    """Add a game to the catalogue, and to PettingZoo and Gymnasium as `quantal/NAME-v0`.

    Workers that `multiprocessing` starts from now on know the game too, even if they are spawned.

    Args:
        name: Letters, digits and underscores. Registering one of your names again replaces its game.
        factory: A game, or a function from keyword options to a game.
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w+", name)):
        raise ValueError(f"name is {name!r}; it must be letters, digits and underscores, as in 'my_game'")
    if name in (*_BUILT_IN, *CONTINUOUS):
        raise ValueError(f"{name!r} is a game of the catalogue; choose another name")
    if not (isinstance(factory, Game) or callable(factory)):
        raise TypeError(
            f"factory is a {type(factory).__name__}; it must be a game or a function that builds one"
        )
    _register(name, (lambda: factory) if isinstance(factory, Game) else factory)
    # Each new process is sent a copy of this dict, and multiprocessing has no public hook that does as much.
    getattr(multiprocessing.current_process(), "_config", {})[__name__] = _ForWorkers()


def _register(name: str, factory: Callable[..., Game] | bytes | str) -> None:
    if name not in _registered:
        _register_ids(name)
    _registered[name] = factory


class _ForWorkers:
    """Registers this process's games in the process that unpickles it."""

    def __init__(self, games: dict[str, bytes | str] | None = None) -> None:
        for name, factory in (games or {}).items():
            if isinstance(factory, bytes) or name not in _registered:
                _register(name, factory)

    def __reduce__(self) -> tuple[Any, ...]:
        games: dict[str, bytes | str] = {}
        for name, factory in _registered.items():
            try:
                games[name] = factory if isinstance(factory, bytes | str) else cloudpickle.dumps(factory)
            except Exception as error:  # A worker that never uses this game must still start.
                games[name] = str(error)
        return _ForWorkers, (games,)


def _register_ids(name: str) -> None:
    # Entry points are text, so that nothing is imported until an environment is made.
    identifier, arguments = f"quantal/{name}-v0", {"game": name}
    pettingzoo.register("parallel", identifier, "quantal.envs:parallel_env", kwargs=arguments)
    pettingzoo.register("aec", identifier, "quantal.envs:aec_env", kwargs=arguments)
    gymnasium.register(
        identifier,
        entry_point="quantal.agents:single_env",
        vector_entry_point="quantal.agents:vector_env",
        kwargs=arguments,
    )


for _name in (*_BUILT_IN, *CONTINUOUS):
    _register_ids(_name)
