"""Policies to and from archives."""

from typing import Any

from ..envs.archive import FilePath, read_archive, write_archive
from ..envs.checks import Floats, distributions, expect_shape, first, numbers
from ..envs.game import Game
from .policies import checked_game, policy_tables


def save_policies(game: Game, policies: Any, path: FilePath) -> None:
    """Save each seat's table as the arrays `player_0`, `player_1`... of an `.npz` archive.

    The game's labels go with them, and so do the settings and the curve of a result of training.
    An earlier file stays until this one is whole.

    Args:
        policies: An equilibrium, a result of training, or for each seat anything that `tabulate` takes.
    """
    tables = policy_tables(game, policies)
    arrays = dict(zip(game.seats, tables, strict=True))
    header: dict[str, Any] = {"game": game.name, "labels": _labels(game)}
    if hasattr(policies, "curve"):
        header["settings"] = dict(policies.settings)
        arrays |= {f"curve.{name}": column for name, column in policies.curve._asdict().items()}
    write_archive(path, "policies", header, arrays)


def read_policies(path: FilePath, game: Game) -> tuple[Floats, ...]:
    """Each seat's saved table, which must fit the shapes, labels and legal actions of `game`.

    Its rewards may differ from those of the game that they were saved with.
    """
    checked_game(game)
    header, arrays = read_archive(path, "policies")
    tables = []
    try:
        if (saved := len(header["labels"]) // 2) != game.players:
            raise ValueError(f"they are those of {saved} players, and it has {game.players}")
        for seat, legal in enumerate(game.legal):
            name = f"player_{seat}'s policy"
            table = numbers(name, arrays[game.seats[seat]])
            expect_shape(name, table.shape, {"(H, S, actions)": (game.steps, *legal.shape)})
            distributions(name, table)
            if (illegal := table.any(axis=0) & ~legal).any():
                point, action = first(illegal)
                raise ValueError(
                    f"{name} plays {game.action_labels[seat][action]!r} in state "
                    f"{game.point_labels[seat][point]!r}, where it is illegal"
                )
            tables.append(table)
        for saved, needed in zip(header["labels"], _labels(game), strict=True):
            if saved and needed and saved != needed:
                was, now = next(pair for pair in zip(saved, needed, strict=True) if pair[0] != pair[1])
                raise ValueError(f"they have the label {was!r} where the game has {now!r}")
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    except ValueError as error:
        raise ValueError(
            f"the policies in {path}, saved for {header.get('game')!r}, do not fit {game.name!r}: {error}"
        ) from None
    return tuple(tables)


def _labels(game: Game) -> list[list[str]]:
    """Each seat's points, then each seat's actions; empty where they are only numbered."""
    every = (*game.point_labels, *game.action_labels)
    return [[] if isinstance(names, range) else list(map(str, names)) for names in every]
