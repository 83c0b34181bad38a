"""Reading plays and a game table, beside pandas reading both and counting the plays, with no checks."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from quantal import envs
from timing import Race

KEYS = ["state", "action_0", "action_1"]


def counted(plays, game):
    rows = pd.read_csv(plays) if plays.suffix == ".csv" else pd.read_parquet(plays)
    return pd.read_csv(game), rows.groupby(KEYS).size()


def agree(ours, theirs):
    data = ours[1]
    counts = pd.Series(data.multiplicity).groupby([data.state, *data.actions]).sum()
    return sorted(counts) == sorted(theirs[1])


def races(rng):
    cells = pd.DataFrame(product([f"s{i}" for i in range(20)], "abcd", "wxyz"), columns=KEYS)
    with tempfile.TemporaryDirectory() as folder:
        game = Path(folder, "game.csv")
        cells.assign(x=rng.normal(size=len(cells)), y=rng.normal(size=len(cells))).to_csv(game, index=False)
        for rows, kind in [(1000, "csv"), (500_000, "csv"), (3_000_000, "csv"), (3_000_000, "parquet")]:
            plays, frame = Path(folder, f"plays.{kind}"), cells.take(rng.integers(len(cells), size=rows))
            (frame.to_csv if kind == "csv" else frame.to_parquet)(plays, index=False)
            ours, peer = (partial(read, plays, game) for read in (envs.read_tables, counted))
            yield Race(f"`read_tables`, {rows:,} plays in .{kind}", ours, "pandas", peer, agree)
