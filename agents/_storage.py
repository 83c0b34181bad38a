"""Policies and trained agents to and from archives."""

from typing import Any

import numpy as np

from ..envs.archive import FilePath, read_archive, write_archive
from ..envs.checks import Floats, Seed, distributions, expect_shape, first, frozen, numbers
from ..envs.environments.sight import Sight
from ..envs.game import Game
from .learners._agents import LearnedAgents, NetworkAgent, PlayCurve
from .learners._network import ActorCritic, Network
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


def save_agents(agents: LearnedAgents, path: FilePath) -> None:
    """Save a result of `train` in an environment as an `.npz` archive: its networks, curve and settings.

    An earlier file stays until this one is whole.
    """
    if not isinstance(agents, LearnedAgents):
        raise TypeError(
            f"agents is a {type(agents).__name__}; it must be a result of train in an environment. "
            "For a game's policies use save_policies"
        )
    arrays = {f"curve.{name}": column for name, column in agents.curve._asdict().items()}
    entries = []
    for seat, agent in enumerate(agents.policies):
        if not isinstance(agent.name, str | int):
            raise TypeError(f"the agent {agent.name!r} cannot be saved; its name must be text or an integer")
        actions = [agent.actions.start, agent.actions.stop]
        entries.append({"name": agent.name, "actions": actions, "observation": agent.sight.to_json()})
        for role, network in agent.networks._asdict().items():
            arrays |= network.to_arrays(f"agent_{seat}.{role}")
    write_archive(path, "agents", {"agents": entries, "settings": dict(agents.settings)}, arrays)


def read_agents(path: FilePath, seed: Seed = None) -> LearnedAgents:
    """What `save_agents` saved. The agents play without torch, and `seed` is for their own draws."""
    (header, arrays), rng, agents = read_archive(path, "agents"), np.random.default_rng(seed), []
    try:
        settings: dict[str, Any] = {
            key: tuple(own) if isinstance(own, list) else own for key, own in header["settings"].items()
        }
        for seat, entry in enumerate(header["agents"]):
            actor, critic = (
                Network.from_arrays(f"agent_{seat}.{role}", arrays) for role in ActorCritic._fields
            )
            actions, sight = range(*entry["actions"]), Sight(**entry["observation"])
            if (actor.widths[0], actor.widths[-1]) != (sight.width, len(actions)):
                raise ValueError(
                    f"the network of {entry['name']!r} does not fit its observations and actions"
                )
            own = ActorCritic(actor, critic), settings["time_limit"], rng.spawn(1)[0]
            agents.append(NetworkAgent(entry["name"], actions, sight, *own))
        curve = PlayCurve(*(frozen(arrays[f"curve.{name}"]) for name in PlayCurve._fields))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    return LearnedAgents(tuple(agents), curve, settings)


def _labels(game: Game) -> list[list[str]]:
    """Each seat's points, then each seat's actions; empty where they are only numbered."""
    every = (*game.point_labels, *game.action_labels)
    return [[] if isinstance(names, range) else list(map(str, names)) for names in every]
