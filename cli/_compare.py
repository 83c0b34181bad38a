"""`quantal compare`."""

import os
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from ._options import (
    GAME_HELP,
    ConceptName,
    Json,
    Level,
    Precision,
    Rules,
    Simultaneous,
    Weights,
    option,
    parsed,
    with_weights,
)
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._play import players
from ._reading import Reading
from ._terminal import say, say_json, working


def compare(
    entries: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYERS", help="Each is qre, uniform, saved policies or plays; NAME=FILE names one."
        ),
    ],
    name: Annotated[str, option(GAME_HELP, "--game", "-g", panel="The game", metavar="GAME")],
    rules: Rules,
    eta: Precision,
    tables: Reading,
    weights: Weights = None,
    concept: ConceptName = "regularised",
    assume_simultaneous: Simultaneous = False,
    expert: Annotated[
        str | None, option("The player whose fitted reward stands in for the true one.", metavar="NAME")
    ] = None,
    seat: Annotated[int | None, option("Judge this seat alone.", metavar="0|1")] = None,
    episodes: Annotated[int, option("How many episodes saved policies count as.", metavar="N")] = 10_000,
    radius: Annotated[
        float | None, option("A bound on the norm of feasible weights.", metavar="NUMBER")
    ] = None,
    level: Level = 0.95,
    json: Json = False,
    table: Annotated[Path | None, option("Save the scores, as .csv.", metavar="FILE")] = None,
    plot: Annotated[Path | None, option("Save a figure, as .png, .svg or .pdf.", metavar="FILE")] = None,
) -> None:
    """Measure players by the reward that each acts as if it had.

    \b
    Examples:
      quantal compare ppo.npz q.npz uniform --game patrol --eta 5 --plot agents.png
      quantal compare pros=first.csv amateurs=third.csv --expert pros \\
          --game game.csv --eta 1
    """
    sources = _named(entries)
    check_outputs(
        [name, *sources.values()], Output("--table", table, (".csv",)), Output("--plot", plot, FIGURES)
    )
    with working("Comparing"):
        from .. import envs, inverse

        source, reading = rules.source(name), tables.options | {"decimal": rules.decimal}
        # The tables of plays give a game table its terminal states.
        files = [path for path in sources.values() if not _is_policies(path) and not _is_archive(path)]
        plays = files if files and isinstance(source, str) else None
        game = envs.read_game(source, plays=plays, **reading | rules.reading)
        if expert is None or weights is not None or "qre" in sources.values():
            game = with_weights(game, weights)
        field = {
            who: players(game, path, eta, concept)
            if _is_policies(path)
            else envs.read_rollouts(path, game, **reading)
            for who, path in sources.items()
        }
        result = inverse.compare(
            game,
            field,
            parsed(eta),
            concept=concept,
            expert=expert,
            seat=seat,
            episodes=episodes,
            level=level,
            radius=radius,
            assume_simultaneous=assume_simultaneous,
        )
        findings = result.to_dict() if json else result.summary()
        if table is not None:
            result.to_csv(table)
        if plot is not None:
            save_figure(result.plot(), plot)
    if isinstance(findings, str):
        say(findings)
    else:
        say_json(findings)


def _named(entries: list[str]) -> dict[str, str]:
    """Each player's source, under the name given to it or else that of its file."""
    sources: dict[str, str] = {}
    for entry in entries:
        who, _, source = entry.partition("=")
        if not source or os.path.exists(entry):
            who, source = Path(entry).stem, entry
        if who in sources:
            raise ValueError(f"two players are called {who!r}; name them, as in second={source}")
        sources[who] = source
    return sources


def _is_archive(source: str) -> bool:
    return source.lower().endswith(".npz")


def _is_policies(source: str) -> bool:
    path = os.path.expanduser(source)
    if _is_archive(path) and zipfile.is_zipfile(path):
        return zipfile.Path(path, "player_0.npy").exists()
    return source in ("qre", "uniform")
