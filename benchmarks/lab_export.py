"""Writes docs/data/export.csv, the simulated experiment of docs/laboratory.md, as oTree would lay it out.

Usage: python benchmarks/lab_export.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

from quantal import agents, envs

SESSIONS, ROUNDS, PAIRS = 12, 30, 3
FIRST_ETA, LAST_ETA = 0.1, 0.7
CHOICES = {"Worker": ["work", "shirk"], "Manager": ["inspect", "trust"]}
#: Each treatment's payoffs to the worker and to the manager.
GAMES = {
    "mild": ([[6, 6], [4, 14]], [[6, 8], [4, 0]]),
    "harsh": ([[6, 6], [0, 8]], [[6, 8], [10, 0]]),
}


def rows(rng):
    for session in range(SESSIONS):
        treatment = list(GAMES)[session % 2]
        game = envs.normal_form_game(*GAMES[treatment])
        for period, eta in enumerate(np.linspace(FIRST_ETA, LAST_ETA, ROUNDS), 1):
            policies = [policy.ravel() for policy in agents.solve(game, eta).policies]
            for pair, people in enumerate(zip(range(PAIRS), PAIRS + rng.permutation(PAIRS), strict=True), 1):
                for (role, choices), person, policy in zip(CHOICES.items(), people, policies, strict=True):
                    who = 2 * PAIRS * session + person + 1
                    yield f"s{session + 1}", treatment, period, pair, who, role, rng.choice(choices, p=policy)


if __name__ == "__main__":
    columns = ["session", "treatment", "period", "pair", "subject", "role", "choice"]
    path = Path(__file__).parents[1] / "docs" / "data" / "export.csv"
    pd.DataFrame(rows(np.random.default_rng(0)), columns=columns).to_csv(path, index=False)
