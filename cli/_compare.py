"""`quantal compare`."""

import json as json_text
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ._options import (
    GAME_HELP,
    Json,
    Level,
    Precision,
    Rules,
    Simultaneous,
    Weights,
    option,
    parsed,
    values,
    with_weights,
)
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._play import PLAYERS_HELP, players
from ._reading import Reading
from ._terminal import say, say_json, working

if TYPE_CHECKING:
    from ..envs import Game


def compare(
    rules: Rules,
    eta: Precision,
    tables: Reading,
    entries: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PLAYERS",
            help="Each is qre, uniform, or saved policies, plays or a fit; NAME=FILE names one.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        option(
            f"{GAME_HELP} Left out, the plays have observations and features.",
            "--game",
            "-g",
            panel="The game",
            metavar="GAME",
        ),
    ] = None,
    weights: Weights = None,
    score_weights: Annotated[
        list[str] | None,
        option("Weights to score as a player, in a .json or .npy file. Repeatable.", metavar="[NAME=]FILE"),
    ] = None,
    score_table: Annotated[
        list[str] | None,
        option("A reward table to score as a player, likewise. Repeatable.", metavar="[NAME=]FILE"),
    ] = None,
    concept: Annotated[
        str | None,
        option(
            "regularised, discrete_choice or agent, as for fit; by default the usual one.", metavar="NAME"
        ),
    ] = None,
    assume_simultaneous: Simultaneous = False,
    expert: Annotated[
        str | None, option("The player whose fitted reward is the reference.", metavar="NAME")
    ] = None,
    seat: Annotated[int | None, option("Judge this seat alone.", metavar="0|1")] = None,
    opponent: Annotated[str | None, option(f"That seat's opponent: {PLAYERS_HELP}", metavar="WHO")] = None,
    episodes: Annotated[
        int | None,
        option("The sample size, in episodes, given to saved policies; by default 10,000.", metavar="N"),
    ] = None,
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
      quantal compare --score-weights mine.json --game patrol --eta 5
      quantal compare recorded.npz --weights tagged=1,distance=-0.5 --eta 2
    """
    given = {"player": entries, "weights": score_weights, "rewards": score_table}
    sources = named_sources([(form, entry) for form, each in given.items() for entry in each or ()])
    paths = [path for _, path in sources.values()]
    check_outputs(
        [name, rules.transition_table, opponent, *paths],
        Output("--table", table, (".csv",)),
        Output("--plot", plot, FIGURES),
    )
    with working("Comparing"):
        from .. import envs, inverse
        from ..envs.catalogue import CONTINUOUS

        reading, game = tables.options | {"decimal": rules.decimal}, None
        options: dict[str, Any] = {"assume_simultaneous": True} if assume_simultaneous else {}
        if name is None or name in CONTINUOUS:
            world: Any = _environment(name, rules, tables, opponent)
            options |= {"weights": _weights(weights), "discount": rules.length["discount"]}
        else:
            # The tables of plays give a game table its terminal states.
            files = [path for form, path in sources.values() if form == "player" and _kind(path) == "table"]
            source = rules.source(name)
            plays = files if files and isinstance(source, str) else None
            game = envs.read_game(source, plays=plays, **reading | rules.reading)
            if expert is None or weights is not None or "qre" in (*paths, opponent):
                game = with_weights(game, weights)
            world = game
            options["opponent"] = None if opponent is None else players(game, opponent, eta, concept)
        field = {
            who: _player(path, game, eta, concept, reading) if form == "player" else {form: _numbers(path)}
            for who, (form, path) in sources.items()
        }
        result = inverse.compare(
            world,
            field,
            parsed(eta),
            concept=concept,
            expert=expert,
            seat=seat,
            episodes=episodes,
            level=level,
            radius=radius,
            **options,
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


def named_sources(entries: list[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Each player's form and source, under the name given to it or else that of its file."""
    if not entries:
        raise ValueError("there is nobody to compare; give some players, --score-weights or --score-table")
    sources: dict[str, tuple[str, str]] = {}
    for form, entry in entries:
        who, _, source = entry.partition("=")
        if not source or os.path.exists(entry):
            who, source = Path(entry).stem, entry
        if who in sources:
            raise ValueError(f"two are called {who!r}; name them, as in second={source}")
        sources[who] = form, source
    return sources


def _kind(source: str) -> str:
    """Either "policies" or "table", or what an archive says that it holds."""
    path = os.path.expanduser(source)
    if not path.lower().endswith(".npz"):
        return "policies" if source in ("qre", "uniform") else "table"
    if zipfile.is_zipfile(path) and zipfile.Path(path, "player_0.npy").exists():
        return "policies"
    from ..envs.archive import archive_kind

    return archive_kind(path)


def _player(source: str, game: "Game | None", eta: str, concept: str | None, reading: dict[str, Any]) -> Any:
    from .. import envs, inverse

    if source.lower().endswith(".npy"):
        raise ValueError(f"{source} holds a plain array; give it to --score-weights or --score-table")
    if (kind := _kind(source)) == "fit":
        return inverse.read_fit(source)
    if game is not None:
        is_policies = kind == "policies"
        return (
            players(game, source, eta, concept)
            if is_policies
            else envs.read_rollouts(source, game, **reading)
        )
    if kind in ("policies", "table"):
        raise ValueError(
            f"{source} needs --game, with a table of states; without one, give saved plays or fits"
        )
    return envs.read_rollouts(source)


def _numbers(source: str) -> Any:
    """The array in a .npy file; or the lists, or the numbers by name, in a .json file."""
    import numpy as np

    path = Path(source).expanduser()
    if path.suffix.lower() not in (".json", ".npy"):
        raise ValueError(f"{source} cannot be scored; give a .json or a .npy file")
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        found = json_text.loads(path.read_text("utf-8-sig"))
    except (EOFError, ValueError) as error:
        raise ValueError(f"{source} cannot be read as {path.suffix}: {error}") from None
    return [found] if isinstance(found, int | float) else found


def _environment(name: str | None, rules: Rules, tables: Reading, opponent: str | None) -> Any:
    """The continuous game `name`, if any, once every option that needs a table of states is refused."""
    from .. import envs

    unused = [
        *(key for key, value in tables.options.items() if value is not False),
        *(rules.continuous.keys() - {"discount"} if name is None else ()),
    ]
    if unused := unused + ["opponent"] * (opponent is not None):
        raise ValueError(f"the option {unused[0]!r} needs --game, with a table of states; leave it out")
    own = {key: value for key, value in rules.continuous.items() if key != "discount"}
    return None if name is None else envs.parallel_env(name, **own)


def _weights(text: str | None) -> Any:
    """`--weights` where there is no game to complete them."""
    if text is None or "=" in text:
        return text and values("--weights", text.split(","))
    return found if isinstance(found := parsed(text), list) else [found]
