"""`quantal games`."""

import inspect
from typing import Annotated, Any

import typer

from ._options import Json, Rules
from ._terminal import say, say_json, table


def games(
    rules: Rules,
    name: Annotated[str | None, typer.Argument(metavar="GAME", help="The game or file to describe.")] = None,
    json: Json = False,
) -> None:
    """List the catalogue's games, or describe one.

    \b
    Examples:
      quantal games
      quantal games soccer --option rows=3
      quantal games game.csv
    """
    result, text = _catalogue() if name is None else _described(name, rules)
    if json:
        say_json(result)
    else:
        say(text)


def _catalogue() -> tuple[dict[str, Any], str]:
    from .. import envs
    from ..envs.catalogue import CONTINUOUS

    entries = {name: _entry(name) for name in sorted([*envs.list_games(), *CONTINUOUS])}
    rows = ((name, entry["about"].partition("\n")[0]) for name, entry in entries.items())
    return entries, f"{table(rows, left=(0, 1))}\n\n'quantal games NAME' gives a game's features and options."


def _entry(name: str) -> dict[str, Any]:
    from ..envs.catalogue import game_factory

    factory = game_factory(name)
    defaults = {key: each.default for key, each in inspect.signature(factory).parameters.items()}
    return {"about": (inspect.getdoc(factory) or "").replace("\nArgs:", "\nOptions:"), "options": defaults}


def _described(name: str, rules: Rules) -> tuple[dict[str, Any], str]:
    from .. import envs
    from ..envs.catalogue import CONTINUOUS, build

    tabular = name not in CONTINUOUS
    game: Any = (
        envs.read_game(rules.source(name), **rules.reading) if tabular else build(name, rules.continuous)
    )
    listed = name in (*envs.list_games(), *CONTINUOUS)
    entry: dict[str, Any] = _entry(name) if listed else {"about": "", "options": {}}
    actions = [list(map(str, labels)) for labels in game.action_labels]
    known = [None] * len(game.feature_names) if game.weights is None else game.weights.T.tolist()
    weights = dict(zip(map(str, game.feature_names), known, strict=True))
    players = game.seat_names if tabular else [f"player_{seat}" for seat in range(len(actions))]
    rows = [(f"Actions of {who}:", ", ".join(own)) for who, own in zip(players, actions, strict=True)]
    rows.append(("Features:", ", ".join(key if w is None else _shown(key, w) for key, w in weights.items())))
    rows.append(("Options, by default:", ", ".join(_shown(*each) for each in entry["options"].items())))
    parts = (repr(game)[1:-1], entry["about"], table((row for row in rows if row[1]), left=(0, 1)))
    result = {
        "name": game.name,
        "horizon": game.horizon,
        "discount": game.discount,
        "decision_points": [len(labels) for labels in game.point_labels] if tabular else None,
        "actions": actions,
        "weights": weights,
    }
    return result | entry, "\n\n".join(filter(None, parts))


def _shown(name: str, value: object) -> str:
    return f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
