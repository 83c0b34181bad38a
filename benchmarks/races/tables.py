"""Reading plays and a game table, beside pandas reading both and counting the plays, with no checks."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from quantal import envs
from timing import Race

KEYS = ["state", "action_0", "action_1"]
HORIZON = 10


def counted(plays, game):
    if isinstance(plays, Path):
        plays = pd.read_csv(plays) if plays.suffix == ".csv" else pd.read_parquet(plays)
        pd.read_csv(game)
    return plays.groupby(KEYS + ["step"] * ("step" in plays)).size()


def agree(ours, theirs):
    data = ours[1] if isinstance(ours, tuple) else ours
    keys = [data.state, *data.actions] + [data.step] * (data.step is not None)
    return sorted(pd.Series(data.multiplicity).groupby(keys).sum()) == sorted(theirs)


def same_cells(game, theirs):
    return np.allclose(game.features.reshape(theirs.shape), theirs, rtol=1e-12, atol=0)


def game_table(rng, states):
    cells = pd.DataFrame(product([f"s{i:05}" for i in range(states)], "abcd", "wxyz"), columns=KEYS)
    return cells.assign(x=rng.normal(size=len(cells)), y=rng.normal(size=len(cells)))


def races(rng):
    cells = game_table(rng, 20)

    def drawn(rows):
        return cells[KEYS].take(rng.integers(len(cells), size=rows))

    episode, step = np.divmod(np.arange(500_000), HORIZON)
    numbered = drawn(len(step)).assign(episode=episode, step=step)
    named = numbered.assign(episode=[f"match-{i}" for i in episode])
    tables = [(drawn(rows), "plays", "csv") for rows in (1000, 500_000)]
    tables += [(numbered, "steps of numbered episodes", "csv"), (named, "steps of named episodes", "csv")]
    tables += [(drawn(3_000_000), "plays", kind) for kind in ("csv", "parquet")]
    with tempfile.TemporaryDirectory() as folder:
        game = Path(folder, "game.csv")
        cells.to_csv(game, index=False)
        for frame, what, kind in tables:
            plays, length = Path(folder, f"plays.{kind}"), {"horizon": HORIZON} if "step" in frame else {}
            (frame.to_csv if kind == "csv" else frame.to_parquet)(plays, index=False)
            ours, peer = partial(envs.read_tables, plays, game, **length), partial(counted, plays, game)
            yield Race(f"`read_tables`, {len(frame):,} {what} in .{kind}", ours, "pandas", peer, agree)
            if len(frame) == 500_000 and frame is not named:
                ours = partial(envs.Rollouts.from_table, frame, envs.read_game(game, **length))
                peer = partial(counted, frame, game)
                yield Race(f"`from_table`, {len(frame):,} {what} in a frame", ours, "pandas", peer, agree)
        game_table(rng, 20_000).to_csv(game, index=False)
        ours, peer = partial(envs.read_game, game), lambda: pd.read_csv(game).groupby(KEYS).sum()
        yield Race("`read_game`, 320,000 cells in .csv", ours, "pandas", peer, same_cells)
