"""What compiling costs on first use, in CPU time on one thread.

Usage: python benchmarks/first_use.py [SESSION ...]

Each session runs its steps in order, in a new process with an empty cache folder, and then in another with
the cache that the first one left. Both times include imports, and their difference is the compiling.
"""

import json
import os
import subprocess
import sys
import tempfile

FIT = "inverse.fit(game, agents.rollout(game, agents.solve(game, 5.0), 500, seed=0), 5.0)"
COMMAND = "from quantal.cli import main; sys.argv[1:] = {}\nwith suppress(SystemExit): main()"
SESSIONS = {
    "library": {
        "`solve_matrix`, 2x2": "agents.solve_matrix([[2.0, 0.0], [0.0, 1.0]], 10.0)",
        "then 20x20": "agents.solve_matrix(np.random.default_rng(0).normal(size=(20, 20)), 10.0)",
        "then solve, play and fit `patrol`": f"game = envs.make_game('patrol'); {FIT}",
        "then the same for `kuhn_poker`": f"game = envs.make_game('kuhn_poker'); {FIT}",
    },
    "game": {"`solve`, 2x2": "agents.solve(envs.matrix_game([[2.0, 0.0], [0.0, 1.0]]), 10.0)"},
    "general-sum": {
        "`solve`, general-sum 2x2": "game = envs.normal_form_game([[4, 0], [0, 1]], [[0, 1], [1, 0]]); "
        "agents.solve(game, 2.0)",
        "then `fit_eta`": "inverse.fit_eta(game, envs.Rollouts.from_counts([70, 58], [47, 81])).interval()",
    },
    "solve": {"`quantal solve rps`": COMMAND.format(["solve", "rps"])},
    "demo": {"`quantal demo`": COMMAND.format(["demo"])},
}
PROGRAM = """
import json, sys, time
from contextlib import suppress
import numpy as np
from quantal import agents, envs, inverse
times = [0.0]
for step in json.loads(sys.argv[1]):
    exec(step)
    times.append(time.process_time())
print(json.dumps(np.diff(times).tolist()))
"""


def step_times(steps, folder):
    """The CPU seconds of each step, in a new process whose cache is in `folder`."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    printed = subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(steps)],
        cwd=folder,
        env=os.environ | threads | {"NUMBA_CACHE_DIR": folder},
        capture_output=True,
        check=True,
    ).stdout
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    print("| Step | First time | Later | Compiling |\n|---|--:|--:|--:|")
    for session in sys.argv[1:] or SESSIONS:
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (step_times(list(SESSIONS[session].values()), folder) for _ in range(2))
        for name, first, later in zip(SESSIONS[session], cold, warm, strict=True):
            print(f"| {name} | {first:.1f} s | {later:.1f} s | {first - later:.1f} s |", flush=True)
