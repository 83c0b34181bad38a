"""Each command as a whole process, beside a process that only imports the libraries it needs."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from quantal import agents, envs
from quantal.envs.games.penalty_kick import GOALS, SIDES
from timing import Race

KICKS = ((117, 4, 85), (48, 3, 28), (95, 4, 75))  # Chiappori, Levitt and Groseclose (2002)
SOLVER = "typer, numpy, numba, scipy.sparse, scipy.linalg, gymnasium, pettingzoo"
TABLES = f"{SOLVER}, scipy.special, pandas"


def python(folder, *arguments):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | threads, capture_output=True, check=True
    ).stdout


def resident_peak(folder, *arguments):
    """The process's peak, asked through a small parent, since a child starts from its parent's."""
    parent = (
        "import resource, subprocess, sys; subprocess.check_output([sys.executable, *sys.argv[1:]]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(python(folder, "-c", parent, *arguments)) * (1 if sys.platform == "darwin" else 1024)


def write_penalties(folder):
    plays, game = ["action_0,action_1,count"], ["action_0,action_1,goal,kick_middle,keeper_stays"]
    for (i, kick), (j, dive) in product(enumerate(SIDES), repeat=2):
        plays.append(f"{kick},{dive},{KICKS[i][j]}")
        game.append(f"{kick},{dive},{GOALS[i][j]},{int(kick == 'middle')},{int(dive == 'middle')}")
    for name, rows in (("plays.csv", plays), ("game.csv", game)):
        Path(folder, name).write_text("\n".join(rows))


def near(weights, tolerance, printed, _):
    found = [row["estimate"] for row in json.loads(printed)["weights"].values()]
    return np.allclose(found, weights, atol=tolerance)


def races(rng):
    with tempfile.TemporaryDirectory() as folder:
        write_penalties(folder)
        patrol = envs.make_game("patrol")
        envs.save(
            agents.rollout(patrol, agents.solve(patrol, 5.0), 100_000, seed=rng), Path(folder, "log.parquet")
        )
        for line, libraries, agree in [
            ("--help", "typer", None),
            ("fit plays.csv --game game.csv --json", TABLES, partial(near, (13.584, -1.945, 2.110), 1e-3)),
            ("fit plays.csv --game game.csv --report r.html", f"{TABLES}, matplotlib.figure", None),
            ("fit-eta plays.csv --game penalty_kick", TABLES, None),
            (
                "fit log.parquet --game patrol --eta 5 --json",
                f"{TABLES}, duckdb",
                partial(near, patrol.weights, 0.02),
            ),
            ("solve soccer --eta 100", SOLVER, None),
            ("rollout patrol --episodes 100000 --out out.parquet", f"{TABLES}, duckdb", None),
            (
                "train patrol --method minimax_q --steps 100000",
                f"{SOLVER}, scipy.special",
                None,
            ),
            ("compare qre uniform --game patrol --eta 5", f"{SOLVER}, scipy.special", None),
            ("games", "typer, numpy, scipy.sparse, gymnasium, pettingzoo", None),
            ("demo", f"{SOLVER}, scipy.special, matplotlib.figure", None),
        ]:
            command = (folder, "-m", "quantal.cli", *line.split())
            yield Race(
                f"`quantal {line}`",
                partial(python, *command),
                "importing its libraries",
                partial(python, folder, "-c", f"import {libraries}"),
                agree,
                peak=partial(resident_peak, *command),
            )
