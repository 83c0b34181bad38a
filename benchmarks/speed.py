"""Time quantal beside its peers, and check that the answers agree.

Usage: python benchmarks/speed.py [--seed N] [TOPIC ...]

A topic is a module in `races/` whose `races(rng)` yields `timing.Race`. Inputs are freshly drawn
unless a seed is given. Every library runs on one thread unless a race says otherwise.
"""

import argparse
import importlib
import sys
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from timing import best_time, traced_peak

HEADER = "| Job | quantal | Peer | Its time | Ratio | Agree | Peak MiB |\n|---|--:|---|--:|--:|---|--:|"


def seconds(value):
    unit, scale = next((u for u in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if value >= u[1]), ("ns", 1e-9))
    return f"{value / scale:.3g} {unit}"


def run(race):
    """Print the race as a row of a Markdown table; return whether the answers agree."""
    race.ours()  # loads the kernels
    (mine, ours), (theirs, peer) = (best_time(call, clock=race.clock) for call in (race.ours, race.peer))
    ours, peer = ours / race.units[0], peer / race.units[1]
    peak = race.peak() if race.peak else traced_peak(race.ours)
    agreed = None if race.agree is None else bool(race.agree(mine, theirs))
    verdict = {None: "", True: "yes", False: "NO"}[agreed]
    cells = (
        race.name,
        seconds(ours),
        race.peer_name,
        seconds(peer),
        f"{peer / ours:,.{2 * (peer < 10 * ours)}f}",
    )
    print("|", " | ".join((*cells, verdict, f"{peak / 2**20:,.1f}")), "|", flush=True)
    return agreed is not False


def main():
    topics = sorted(path.stem for path in Path(__file__).with_name("races").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("topics", nargs="*", default=topics, help=", ".join(topics))
    parser.add_argument("--seed", type=int)
    arguments = parser.parse_args()
    print(HEADER)
    agreed = True
    for topic in arguments.topics:
        races = importlib.import_module(f"races.{topic}").races
        numba.set_num_threads(1)
        with threadpool_limits(1):
            for race in races(np.random.default_rng(arguments.seed)):
                agreed &= run(race)
    return int(not agreed)


if __name__ == "__main__":
    sys.exit(main())
