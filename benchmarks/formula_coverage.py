"""Coverage of 95% intervals for a formula with interactions, from a table of plays to the fit.

Usage: python benchmarks/formula_coverage.py [RUNS]
"""

import sys

import numpy as np
import pandas as pd

from quantal import agents, envs, inverse

GOAL = np.array([[0.3, 1.0, 0.8], [0.9, 0.0, 0.7], [0.6, 0.9, 0.5]])
CELLS = pd.DataFrame(
    {"action_0": np.repeat(range(3), 3), "action_1": np.tile(range(3), 3), "goal": GOAL.ravel()}
)
FORMULA = "goal + goal:C(foot) + goal:log(minute)"
WEIGHTS = {"goal": 1.0, "goal:C(foot)[T.right]": 0.5, "goal:log(minute)": 0.2}


def kicks(rng, rows):
    """Plays of a game whose stakes are worked out here, without the formula."""
    right, minute = rng.random(rows) < 0.6, rng.integers(1, 91, rows)
    stakes = np.column_stack([np.ones(rows), right, np.log(minute)]) @ list(WEIGHTS.values())
    policies = agents.solve_matrix(stakes[:, None, None] * GOAL).policies
    actions = [(own.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1) for own in policies]
    foot = np.where(right, "right", "left")
    return pd.DataFrame({"action_0": actions[0], "action_1": actions[1], "foot": foot, "minute": minute})


def repetition(seed):
    """Whether each weight's interval holds the truth and is finite, and whether the model is rejected."""
    fit = inverse.fit(*envs.read_tables(kicks(np.random.default_rng(seed), 5000), CELLS, formula=FORMULA))
    (low, high), truth = np.transpose([fit.interval(name) for name in WEIGHTS]), list(WEIGHTS.values())
    return (
        (low <= truth) & (truth <= high),
        np.isfinite(high - low),
        [fit.diagnostics.rejected] * len(WEIGHTS),
    )


if __name__ == "__main__":
    runs = np.mean([repetition(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 1000)], axis=0)
    print("| Weight | Interval | Finite | Rejected |\n|---|--:|--:|--:|")
    for name, shares in zip(WEIGHTS, runs.T, strict=True):
        print(f"| `{name}` | {' | '.join(f'{share:.1%}' for share in shares)} |")
