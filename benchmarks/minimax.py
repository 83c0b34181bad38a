"""How often the minimax tests reject at 5%, with and without minimax play.

Usage: python benchmarks/minimax.py [REPETITIONS]

Each pair has, in each context, mixes and a value of its own, and payoffs at which those mixes are minimax.
"""

import sys

import numpy as np

from calibration import draw
from quantal import envs, inverse

POOLED = ("payoffs", "shared_payoffs", "runs", "shared_runs", "last_round")
PARTS = ("own_action", "opponents_action", "win_stay")


def rounds(rng, pairs, length, actions=2, contexts=1, binary=True, repeat=0.0, reacts=False, edge=0.0):
    """Plays in which the contexts take turns.

    Args:
        binary: If not, the outcome has skewed noise that is twice as large for the first seat's last action.
        repeat: The chance that the first seat repeats its last action without a new draw.
        reacts: The second seat copies the first's last action half of the time.
        edge: What the first seat's first action pays above the others.
    """
    shape = (pairs, contexts, actions)
    mu, nu = rng.dirichlet(np.full(actions, 6), (2, pairs, contexts))
    means = rng.uniform(-0.15, 0.15, (*shape, actions))
    means -= (mu[..., None] * means).sum(axis=2, keepdims=True)
    means -= (nu[..., None, :] * means).sum(axis=3, keepdims=True)
    means += 0.3 + 0.4 * mu[..., :1, None]  # so that pooling the pairs would favour the first action
    means[..., 0, :] += edge
    pair, number = np.indices((pairs, length))
    state = number % contexts
    first, second = draw(rng, mu[pair, state]), draw(rng, nu[pair, state])
    drawn = np.maximum.accumulate(np.where(rng.random(first.shape) < repeat, 0, number), axis=1)
    first = first[pair, drawn]
    if reacts:
        second[:, 1:] = np.where(rng.random((pairs, length - 1)) < 0.5, first[:, :-1], second[:, 1:])
    mean = means[pair, state, first, second]
    noise = (rng.gamma(4, 0.125, mean.shape) - 0.5) * (1 + (first == actions - 1))
    outcome = 1.0 * (rng.random(mean.shape) < mean) if binary else mean + noise
    columns = {"cluster": pair, "round": number, "state": state, "action_0": first, "action_1": second}
    return envs.Rollouts(**{name: each.ravel() for name, each in (columns | {"outcome": outcome}).items()})


def rejections(data):
    """For the first seat: each pooled test, the two verdicts, and the shares of its players' own tests."""
    seat = inverse.minimax_tests(data).seats[0]
    pooled = [getattr(seat, name).p_value for name in (*POOLED, *PARTS)]
    own = [[getattr(player, name).p_value for player in seat.players] for name in ("payoffs", "runs")]
    shares = [np.sum(np.less(each, 0.05)) / max(np.isfinite(each).sum(), 1) for each in own]
    return [*np.less([*pooled, seat.equal_payoffs, seat.serial_independence], 0.05), *shares]


def in_a_fit(data):
    """The p-value in the diagnostics of a fit of matching pennies."""
    fit = inverse.fit_eta(envs.matrix_game([[2, 0], [0, 1]]), data, assume_simultaneous=True, cluster=False)
    return fit.diagnostics.serial_independence.p_value


SETTINGS = {
    "1 x 2,000": {"pairs": 1, "length": 2000},
    "20 x 100, 3 actions, 2 contexts": {"pairs": 20, "length": 100, "actions": 3, "contexts": 2},
    "250 x 8": {"pairs": 250, "length": 8},
    "20 x 100, continuous": {"pairs": 20, "length": 100, "binary": False},
    "250 x 8, continuous, 3 actions": {"pairs": 250, "length": 8, "actions": 3, "binary": False},
    "250 x 8, an opponent who reacts": {"pairs": 250, "length": 8, "reacts": True},
    "1 x 2,000, repeats": {"pairs": 1, "length": 2000, "repeat": 0.1},
    "20 x 100, repeats": {"pairs": 20, "length": 100, "repeat": 0.1},
    "250 x 8, repeats": {"pairs": 250, "length": 8, "repeat": 0.1},
    "250 x 8, an edge": {"pairs": 250, "length": 8, "edge": 0.1},
}
FITTED = ("1 x 2,000", "250 x 8", "1 x 2,000, repeats", "20 x 100, repeats")

if __name__ == "__main__":
    repetitions = int(sys.argv[1]) if sys.argv[1:] else 1000
    names = (*POOLED, *PARTS, "equal_payoffs", "serial_independence", "a player's payoffs", "a player's runs")
    print("| Pairs x rounds |", " | ".join(names), "| a fit, at 5% | a fit, at 1% |\n|---|" + "--:|" * 14)
    for index, (name, setting) in enumerate(SETTINGS.items()):
        seeds = range(repetitions // 5 if {"repeat", "edge"} & setting.keys() else repetitions)
        plays = [rounds(np.random.default_rng([index, seed]), **setting) for seed in seeds]
        rates = list(np.mean(list(map(rejections, plays)), axis=0))
        if name in FITTED:
            rates += list(np.less.outer(list(map(in_a_fit, plays)), [0.05, 0.01]).mean(axis=0))
        print(f"| {name} |", " | ".join(f"{rate:.1%}" for rate in rates), "|", flush=True)
