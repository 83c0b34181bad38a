"""Estimation beside pygambit, and beside SciPy's BFGS around a plain NumPy solver."""

from functools import partial

import numpy as np
import pygambit

import plain
from large_game import random_game
from quantal import agents, envs, inverse
from timing import Race

ETA, PEER = 2.0, "BFGS around NumPy"
close = partial(np.allclose, atol=2e-3)


def played(game, episodes, rng):
    return agents.rollout(game, agents.solve(game, ETA), episodes, seed=rng)


def eta_with_interval(game, data):
    found = inverse.fit_eta(game, data)
    return found, found.interval("eta")


def precision_race(size, rng):
    payoffs = rng.normal(size=(size, size))
    game, theirs = envs.matrix_game(payoffs), pygambit.StrategicGame.from_arrays(payoffs, -payoffs)
    data = played(game, 10_000, rng)
    profile = theirs.mixed_strategy_profile(
        data=[np.bincount(actions, minlength=size).tolist() for actions in data.actions]
    )
    # By default pygambit follows the whole branch; `local_max` stops it at the first peak.
    for label, first_peak in (("", False), (", `local_max=True`", True)):
        yield Race(
            f"`fit_eta` and its interval, {size}x{size}",
            partial(eta_with_interval, game, data),
            f"pygambit `logit_estimate`{label}",
            partial(pygambit.qre.logit_estimate, profile, local_max=first_peak),
            lambda ours, theirs: abs(ours[0].eta - theirs.lam) < 1e-3,
        )


def fit_race(name, game, episodes, rng, **options):
    data, pair = played(game, episodes, rng), options.get("method") == "least_squares"
    return Race(
        name,
        partial(inverse.fit, game, data, ETA, **options),
        PEER,
        lambda: plain.fit(game, plain.tally(game, data), ETA),
        # Another estimator agrees only within sampling error.
        lambda ours, theirs: np.allclose(ours.weights, theirs, atol=0.1 if pair else 2e-3),
    )


def comparison_race(game):
    etas = {"timid": 1.0, "exact": ETA, "sharp": 4.0}
    players = {name: agents.solve(game, eta) for name, eta in etas.items()}

    def peer():
        return [plain.fit(game, np.exp(plain.solve(game, eta)), ETA) for eta in etas.values()]

    return Race(
        "`compare`, three players, 4 states",
        partial(inverse.compare, game, players, ETA),
        f"{PEER}, the three point fits alone",
        peer,
        lambda ours, theirs: close([fit.weights for fit in ours.fits.values()], theirs),
    )


def races(rng):
    yield from precision_race(5, rng)
    yield from precision_race(20, rng)
    small = random_game(4, 6, rng, features=3)
    yield fit_race("`fit`, 4 states, horizon 6, 3 weights", small, 10_000, rng)
    yield fit_race("The same by least squares", small, 10_000, rng, method="least_squares")
    yield fit_race("`fit`, 200 states, horizon 20, 10 weights", random_game(200, 20, rng, 10), 10_000, rng)
    data = played(small, 10_000, rng)
    yield Race(
        "`fit` and one interval, 4 states",
        lambda: inverse.fit(small, data, ETA).interval("w0"),
        f"Brent over {PEER}",
        lambda: plain.interval(small, plain.tally(small, data), ETA),
        close,
    )
    yield comparison_race(small)
