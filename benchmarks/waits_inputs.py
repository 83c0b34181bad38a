"""CPU seconds of the calls that users wait for when transitions or an opponent are estimated.

Usage: python benchmarks/waits_inputs.py [WORD ...]

Only the fits whose names hold every word are timed. Set OMP_NUM_THREADS=1 and NUMBA_NUM_THREADS=1 for one
thread. Each call is made on a new fit, after a first one has loaded the compiled code.
"""

import sys
import time
from functools import partial

from quantal import agents, envs, inverse


def fitted(name, episodes, seed, eta=5.0, counted=False, seat=None, **options):
    game = envs.make_game(name, **options)
    plays = agents.rollout(game, agents.solve(game, eta), episodes, seed=seed)
    hidden = {"transitions": None} if counted else {}
    return inverse.fit(game.replace(weights=None, **hidden), plays, eta=eta, seat=seat)


FITS = {
    "patrol, 500 episodes, counted transitions": partial(fitted, "patrol", 500, counted=True),
    "patrol, 5,000, counted, eta 15": partial(fitted, "patrol", 5000, eta=15.0, counted=True),
    "patrol, 50, seat=1": partial(fitted, "patrol", 50, seat=1),
    "soccer, 300, seat=0": partial(fitted, "soccer", 300, seat=0),
    "oshi_zumo, 500, seat=0": partial(fitted, "oshi_zumo", 500, seat=0),
    "pursuit, 20,000, counted": partial(fitted, "pursuit", 20_000, counted=True),
    "entry, 3 firms, 100": partial(fitted, "entry", 100, eta=1.0, firms=3),
}
CALLS = {
    "summary": lambda fit, _: fit.summary(),
    "plot": lambda fit, _: fit.feasible_set().plot(),
    "counterfactual": lambda fit, _: fit.counterfactual(),
    "distance": lambda fit, other: fit.feasible_set().distance(other.feasible_set()),
}


def seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def comparison():
    """The seconds of `compare` with `seat=0` on patrol, and of printing it."""
    game, found = envs.make_game("patrol"), []
    players = {
        "few": agents.rollout(game, agents.solve(game, 5.0), 500, seed=1),
        "timid": agents.rollout(game, agents.solve(game, 3.0), 2000, seed=1),
        "table": agents.solve(game, 4.0),
    }
    comparing = min(seconds(lambda: found.append(inverse.compare(game, players, 5.0, seat=0))) for _ in "12")
    return comparing, seconds(str, found[-1])


def main(words):
    print("| Fit | fit | " + " | ".join(CALLS) + " |\n|---|" + "--:|" * (1 + len(CALLS)))
    for name, make in FITS.items():
        if all(word in name for word in words):
            other = make(seed=1)
            CALLS["plot"](other, None)
            times = [seconds(make, 0), *(seconds(call, make(0), other) for call in CALLS.values())]
            print(f"| {name} | " + " | ".join(f"{each:.2g}" for each in times) + " |", flush=True)
    if not words:
        print("\ncompare with seat=0 on patrol: {:.2g} s, and {:.2g} s to print".format(*comparison()))


if __name__ == "__main__":
    main(sys.argv[1:])
