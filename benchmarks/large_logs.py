"""Time and peak memory of reading a long log, beside a bare DuckDB group-by of the same file.

    python benchmarks/large_logs.py [--steps 100000000] [--format parquet] [--no-next-state]
        [--stationary] [--fit]

Each measurement runs in a process of its own, on a tenth of the steps and on all of them. Times leave
out imports. The logs go to a temporary folder: about 0.3 GB of Parquet, or 3 GB of CSV, at 100 million.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

STATES, ACTIONS, HORIZON = 20, 4, 10


def write_log(path, steps, next_state):
    """Episodes of uniformly random play, with text labels."""

    def state(row):
        return f"'s' || hash({row}, 0) % {STATES}"

    following = f", {state('i + 1')} AS next_state" if next_state else ""
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(
        f"COPY (SELECT i // {HORIZON} AS episode, (i % {HORIZON})::INT AS step, {state('i')} AS state, "
        f"'a' || hash(3 * i + 1) % {ACTIONS} AS action_0, 'b' || hash(3 * i + 2) % {ACTIONS} AS action_1 "
        f"{following} FROM range({steps}) t(i)) TO '{path}'"
    )


def bare(path):
    duckdb.sql("SET enable_progress_bar = false")
    query = f"SELECT * EXCLUDE (episode), count(*) AS count FROM '{path}' GROUP BY ALL"
    return lambda: duckdb.sql(query).fetchnumpy()["count"].sum()


def ours(path, fit, stationary):
    import numpy as np

    from quantal import envs

    game = envs.MarkovGame(
        np.random.default_rng(0).normal(size=(STATES, ACTIONS, ACTIONS, 3)),
        horizon=None if stationary else HORIZON,
        discount=0.9 if stationary else 1.0,
        state_labels=[f"s{i}" for i in range(STATES)],
        action_labels=[[f"{seat}{i}" for i in range(ACTIONS)] for seat in "ab"],
    )
    read = envs.read_rollouts
    if fit:
        from quantal.inverse import fit

    def job():
        data = read(path, game)
        if fit:
            fit(game, data)
        return data.multiplicity.sum()

    return job


def measure(side, path, stationary):
    job = bare(path) if side == "bare" else ours(path, side == "fit", stationary)
    start, cpu = time.perf_counter(), time.process_time()
    plays = int(job())
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"plays": plays, "seconds": seconds, "cpu": cpu, "peak": peak}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=100_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--no-next-state", action="store_true", help="take next states from the episodes")
    parser.add_argument("--stationary", action="store_true", help="read it for a game with no horizon")
    parser.add_argument("--fit", action="store_true", help="fit the weights too")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        side, path, steps = options.job
        return (
            write_log(path, steps, not options.no_next_state)
            if side == "write"
            else measure(side, path, options.stationary)
        )

    print("| Steps | Group-by, s (CPU) | quantal, s (CPU) | Ratio (CPU) | Peak, MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log.{options.format}")
        for steps in (options.steps // 10, options.steps):
            _, peer, own = (
                json.loads(
                    subprocess.check_output([sys.executable, *sys.argv, "--job", side, path, str(steps)])
                    or "0"
                )
                for side in ("write", "bare", "fit" if options.fit else "read")
            )
            assert own["plays"] == peer["plays"] == steps
            ratio = {clock: own[clock] / peer[clock] for clock in ("seconds", "cpu")}
            times = " | ".join(f"{one['seconds']:.2f} ({one['cpu']:.2f})" for one in (peer, own, ratio))
            print(f"| {steps:,} | {times} | {own['peak']:.0f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
