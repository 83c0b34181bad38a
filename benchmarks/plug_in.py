"""Whether the play of agents from `train` gives back the weights that they were trained on.

Usage: python benchmarks/plug_in.py [--seeds N] [--first N] [--steps N] [tag | sharp | scaling ...]

`tag` trains at eta 2, records 20,000 episodes and fits them, with the recorded probabilities and without.
`sharp` does the first of those with larger stakes, at which the learners converge more slowly. `scaling`
times the fit on 2,000 and 20,000 episodes. The exit status is 1 if `tag` misses a weight by 10%, or ten
times the rows cost more than ten times as much. examples/simple_tag.py is the study on mpe2.
"""

import argparse
import sys
import time
import tracemalloc

import numpy as np

from quantal import agents, envs, inverse

ETA, EPISODES = 2.0, 20_000
SHARP = (1.0, -1.0, -0.3, 0.3)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def recovery(env, seeds, steps, estimated):
    """Prints a row for each fit, and returns the largest relative error."""
    names = " | ".join(f"`{name}`" for name in env.rules.feature_names)
    print(f"\n| Seed | Policies | {names} | Misfit | p | Train | Record | Fit |\n|---|---|" + "--:|" * 9)
    worst = 0.0
    for seed in seeds:
        learned, training = timed(agents.train, env, ETA, steps, seed)
        data, recording = timed(envs.record, env, learned, EPISODES, seed=seed)
        for source in ("recorded", "estimated")[: 1 + estimated]:
            plays = data if source == "recorded" else data.replace(log_policies=None)
            fit, fitting = timed(inverse.fit_model_free, plays, eta=ETA)
            errors, found = fit.weights / env.rules.weights - 1, fit.diagnostics
            cells = [*(f"{error:+.1%}" for error in errors), f"{found.misfit:.3f}"]
            cells += [
                f"{found.goodness_of_fit.p_value:.1g}",
                *(f"{t:.0f} s" for t in (training, recording, fitting)),
            ]
            print(f"| {seed} | {source} | {' | '.join(cells)} |", flush=True)
            worst = max(worst, np.abs(errors).max())
    return worst


def tag(seeds, steps):
    return recovery(envs.parallel_env("tag"), seeds, steps, estimated=True) <= 0.1


def sharp(seeds, steps):
    recovery(envs.parallel_env("tag", weights=SHARP), seeds, steps, estimated=False)
    return True


def scaling(seeds, steps):
    """Memory is the peak that Python and NumPy allocate in a second fit, which leaves out torch's own."""
    env, costs = envs.parallel_env("tag"), []
    learned = agents.train(env, ETA, steps // 10, seeds[0])
    inverse.fit_model_free(envs.record(env, learned, 100, seed=0), eta=ETA)  # Its imports are not timed.
    print("\n| Episodes | CPU seconds | Peak MiB |\n|--:|--:|--:|")
    for episodes in (EPISODES // 10, EPISODES):
        data = envs.record(env, learned, episodes, seed=seeds[0])
        _, seconds = timed(inverse.fit_model_free, data, eta=ETA)
        tracemalloc.start()
        inverse.fit_model_free(data, eta=ETA)
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
        print(f"| {episodes:,} | {seconds:.1f} | {costs[-1][1]:.0f} |", flush=True)
    return bool((np.divide(costs[1], costs[0]) <= 10).all())


def main():
    studies = {"tag": tag, "sharp": sharp, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--steps", type=int, default=1_500_000)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    return int(not all([studies[name](seeds, arguments.steps) for name in arguments.studies]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
