"""Which game of the catalogue some plays were simulated in, so that they are not fitted to another."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from .game import Game, Origin


def origin_of(name: str, options: Mapping[str, Any], own_discount: bool) -> Origin:
    """The origin of a game. Options that are not plain values, such as a random generator, are left out."""
    kept = {}
    for key, value in options.items():
        try:
            kept[key] = json.loads(json.dumps(value, default=_plain, allow_nan=False))
        except (TypeError, ValueError):
            continue
    return Origin(name, {key: value for key, value in kept.items() if key != "weights"}, own_discount)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError
    return value.tolist()


def _settings(game: Game, origin: Origin) -> dict[str, Any]:
    return origin.options | {"horizon": game.horizon, "discount": game.discount}


def stamp(game: Game) -> str | None:
    """`Rollouts.origin` for plays of `game`, such as `pursuit {"rows": 3, ...}`."""
    return game.origin and f"{game.origin.name} {json.dumps(_settings(game, game.origin))}"


def check_origin(text: str, game: Game) -> list[str]:
    """Refuse plays that were simulated in `game` under other options. A discount asked for is only noted."""
    name, _, options = text.partition(" ")
    if game.origin is None or game.origin.name != name:
        return []
    try:
        then = dict(json.loads(options))
    except (TypeError, ValueError):
        return []  # The user's own column of that name.
    now = _settings(game, game.origin)
    differ = [key for key in then if key in now and then[key] != now[key]]
    if differ == ["discount"] and game.origin.own_discount:
        return [f"The plays were simulated with discount {then['discount']}, and this game has another."]
    if not differ:
        return []

    played, given = (", ".join(f"{key}={_shown(own[key])}" for key in differ) for own in (then, now))
    flags = []
    for key in differ:
        if key in ("horizon", "discount") and then[key] is not None:
            flags += [f"--{key}", _shown(then[key])]
        elif key in game.origin.options:  # Any other game loses its horizon when it is given a discount.
            flags += ["--option", f"{key}={_shown(then[key])}"]
    raise ValueError(
        f"the plays were simulated in {name} with {played}, but this {name} has {given}. Give it the same: "
        f"{shlex.join(flags)} (the options of make_game or read_game in Python). To fit another game on "
        "purpose, hide the record with --column simulated_in= (columns={'simulated_in': None} in Python)"
    )


def _shown(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
