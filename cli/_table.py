"""`quantal table`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ._compare import named_sources
from ._options import Json, Level, option
from ._paths import Output, check_outputs
from ._terminal import say, say_json, working


def table(
    fits: Annotated[
        list[str], typer.Argument(metavar="FITS", help="Files from --save; NAME=FILE heads a column.")
    ],
    held_out: Annotated[
        Literal["game", "cluster"] | None,
        option("Add the log-loss on games or clusters that are held out.", metavar="game|cluster"),
    ] = None,
    level: Level = 0.95,
    json: Json = False,
    csv: Annotated[Path | None, option("Save the numbers, as .csv.", "--table", metavar="FILE")] = None,
    latex: Annotated[Path | None, option("Save the table, as .tex.", metavar="FILE")] = None,
) -> None:
    """Set saved fits side by side, as a paper's table.

    \b
    Examples:
      quantal table pooled.npz seats.npz
      quantal table "One eta=pooled.npz" "By seat=seats.npz" \\
          --held-out cluster --latex table.tex
    """
    paths = {name: path for name, (_, path) in named_sources([("fit", each) for each in fits]).items()}
    check_outputs(paths.values(), Output("--table", csv, (".csv",)), Output("--latex", latex, (".tex",)))
    with working("Fitting"):
        from .. import inverse
        from ..envs.archive import atomic

        results = {name: inverse.read_fit(path) for name, path in paths.items()}
        found = inverse.side_by_side(results, level, held_out=held_out)
        if csv is not None:
            found.to_csv(csv)
        if latex is not None:
            with atomic(latex) as file:
                file.write(found.to_latex().encode())
    if json:
        say_json(found.to_dict())
    else:
        say(str(found))
