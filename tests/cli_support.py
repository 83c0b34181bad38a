"""Running the command in this process, and the penalty tables to run it on."""

import io
import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest

import published
from quantal import cli


class Run(NamedTuple):
    status: int
    out: str
    err: str


def quantal(line):
    """Run a command line. The notice about compiling, which depends on the cache, is left out."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
    process = {"argv": ["quantal", *shlex.split(line)], "stdout": out, "stderr": err}
    with (
        # The command tunes its process for one short run, and this process goes on.
        patch.multiple(sys, **process, unraisablehook=sys.unraisablehook),
        patch.multiple("gc", freeze=lambda: None, set_threshold=lambda _: None),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    out.flush()
    notices = err.buffer.getvalue().decode().splitlines(keepends=True)
    kept = "".join(notice for notice in notices if not notice.startswith("quantal: compiling"))
    return Run(ended.value.code, out.buffer.getvalue().decode(), kept)


def succeeds(line):
    status, out, err = quantal(line)
    assert (status, err) == (0, "")
    return out


def as_json(line):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(succeeds(f"{line} --json"), parse_constant=refuse)


def fails(line):
    status, out, err = quantal(line)
    assert status in (1, 2)
    assert out == ""
    assert err.startswith("quantal: error: ")
    assert len(err.splitlines()) <= 2
    assert "fault in quantal" not in err
    return err


def write_penalties(folder: Path):
    """plays.csv and game.csv, and kicks.csv with a row a kick and an analyst's own column names."""
    tables = published.penalties()
    tables.write(folder)
    cells, counts, goals = tables.plays[["action_0", "action_1"]], tables.plays["count"], tables.game.goal
    kicks = cells.loc[cells.index.repeat(counts)].set_axis(["Kicker", "Keeper"], axis=1)
    kicks["Goal"] = np.concatenate([np.arange(n) < round(n * p) for n, p in zip(counts, goals, strict=True)])
    kicks["Goal"] = kicks.Goal.astype(int)
    kicks["Club"] = np.random.default_rng(0).integers(20, size=len(kicks))
    kicks.to_csv(folder / "kicks.csv", index=False)
