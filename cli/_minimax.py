"""`quantal minimax`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from ._options import GAME_HELP, Json, Rules, Weights, option, values
from ._paths import Output, check_outputs
from ._reading import Reading
from ._study import Bins, Plays, cluster_roles, one_source
from ._terminal import say, say_json, working

_reading = partial(option, panel="Reading the plays")


def minimax(
    plays: Plays,
    reading: Reading,
    rules: Rules,
    outcome: Annotated[str | None, _reading("The column of player 0's payoff.", metavar="COLUMN")] = None,
    cluster_by: Annotated[
        list[str] | None,
        _reading("The column of the player or the pair. Repeated: who sat in each seat.", metavar="COLUMN"),
    ] = None,
    context: Annotated[
        list[str] | None,
        _reading("Compare plays only within each value of this column. Repeatable.", metavar="COLUMN"),
    ] = None,
    bin: Bins = None,
    in_order: Annotated[
        bool, _reading("The rows are in the order of play, and no column gives it.", "--in-order")
    ] = False,
    game: Annotated[
        str | None,
        option(
            f"Payoffs for plays with no outcome. {GAME_HELP}",
            "--game",
            "-g",
            panel="The game",
            metavar="GAME",
        ),
    ] = None,
    weights: Weights = None,
    json: Json = False,
    table: Annotated[Path | None, option("Save each player's row, as .csv.", metavar="FILE")] = None,
) -> None:
    """Test that each player's actions pay the same, and are serially independent.

    No game table is needed, and one seat may be unseen.

    \b
    Examples:
      quantal minimax serves.csv --column action_0=Direction --outcome Won \\
          --cluster-by Server --context Court --column round=Point
      quantal minimax throws.csv --game rps --in-order --json
    """
    check_outputs([*plays, game], Output("--table", table, (".csv",)))
    if game is None and weights is not None:
        raise ValueError("--weights are those of a game's features; give --game too")
    columns = reading.columns | (cluster_roles(cluster_by, reading.columns) if cluster_by else {})
    options = reading.options | {"columns": columns or None, "outcome": outcome, "context": context or ()}
    options |= {"bins": values("--bin", bin)}
    with working("Testing"):
        from .. import inverse

        source, shape = rules.source(game), rules.reading
        if game is not None and weights is not None:
            source, shape = rules.known_game(game, weights), {"decimal": rules.decimal}
        options |= {name: value for name, value in shape.items() if value is not None}
        result = inverse.minimax_tests(one_source(plays), source, in_order=in_order, **options)
    if table is not None:
        result.to_csv(table)
    if json:
        say_json(result.to_dict())
    else:
        say(result.summary())
