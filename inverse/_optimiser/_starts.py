"""Where else to start a search, when the first maximum may not be the highest or the only one."""

from dataclasses import replace

import numpy as np

from ...agents.solvers.population import PopulationSolver
from ...envs.checks import Floats
from .._likelihood._joint import Likelihood, Point
from ._local import maximise_locally

#: Values of `step_cost` below which a search costs next to nothing, and little.
CHEAP, AFFORDABLE = 3e3, 1e5
NUISANCE_COST = 30  # how many times more a search costs if it has nuisances
LARGEST_SIZE = 30.0  # of theta, past which play is near Nash and a larger start adds nothing
RANDOM_SIZES = 1.0, 3.0, 10.0, 100.0
GRID_SIZES, GRID_DIRECTIONS = np.geomspace(1, 3000, 8), 24
#: Eta times the range of a known reward that makes the likelihood rugged, and the most work to spend on that.
SHARP_REWARD, MOST_CONTINUATION_WORK = 100.0, 3e6


def step_cost(likelihood: Likelihood) -> float:
    """The size of the Jacobian. A tree counts by its leaves, which may be many more than its actions.

    A population has a parameter for each member, so many searches of it are never cheap.
    """
    games = (term.solver.game for term in likelihood.terms)
    leaves = sum(game.cells[0] for game in games if not game.simultaneous)
    overhead = CHEAP * sum(isinstance(term.solver, PopulationSolver) for term in likelihood.terms)
    return max(likelihood.work, len(likelihood.parameters) * leaves) + overhead


def further_starts(best: Point) -> list[Floats]:
    """Values of theta from which to search again; fewer as each search costs more."""
    likelihood = best.likelihood
    if likelihood.is_slow_far_out:
        return []
    starts = [*along_the_ray(best), *along_the_weakest_axis(best), *at_random(likelihood)]
    for theta in starts:
        theta[likelihood.reward_count :] = best.theta[likelihood.reward_count :]
    work = step_cost(likelihood) * (NUISANCE_COST if len(best.x) else 1)
    kept = list(filter(likelihood.allows, starts))[: 12 if work < CHEAP else 4 if work < AFFORDABLE else 2]
    return [*kept, *by_continuation(likelihood)]


def along_the_ray(best: Point) -> list[Floats]:
    """Much larger rewards, of either sign. Near Nash, a reward and its opposite give the same play."""
    far = 10 * np.clip(best.size, 1.0, LARGEST_SIZE) * best.theta / max(best.size, 1e-12)
    return [-far, far]


def along_the_weakest_axis(best: Point) -> list[Floats]:
    """Far out where the plays say least."""
    weakest = best.axes[:, 0] / np.linalg.norm(best.axes[:, 0] * best.likelihood.units)
    far = 10 * np.clip(best.size, 1.0, LARGEST_SIZE) * weakest
    return [best.shrunk_to(LARGEST_SIZE) + sign * far for sign in (1, -1)] if len(far) > 1 else []


def at_random(likelihood: Likelihood) -> list[Floats]:
    """Opposite pairs of several sizes. With one seat unseen, other rewards can give the same play."""
    count, rng, starts = len(likelihood.units), np.random.default_rng(0), []
    for size in RANDOM_SIZES:
        direction = rng.normal(size=count) / np.sqrt(count) if count > 1 else np.ones(1)
        starts += [sign * size * direction / likelihood.units for sign in (1, -1)]
    return starts


def from_a_grid(best: Point) -> list[Point]:
    """The best points on spheres around 0, on `best`'s side and the other; only where points are cheap."""
    likelihood, count = best.likelihood, len(best.theta)
    if (
        step_cost(likelihood) > CHEAP
        or likelihood.is_slow_far_out
        or len(best.x)
        or likelihood.reward_count < count
    ):
        return []
    rng, found = np.random.default_rng(1), []
    for size in GRID_SIZES:
        directions = rng.normal(size=(GRID_DIRECTIONS, count)) if count > 1 else np.array([[1.0], [-1.0]])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        directions = np.where(likelihood.parameters.low == 0, np.abs(directions), directions)
        is_near = directions @ (best.theta * likelihood.units) >= 0
        for side in (directions[is_near], directions[~is_near]):
            points = [likelihood.at(size * each / likelihood.units, best.x) for each in side]
            found += sorted(points, key=lambda each: -each.value)[:1]
    return sorted((each for each in found if each.states), key=lambda each: -each.value)


def by_continuation(likelihood: Likelihood) -> list[Floats]:
    """A sharp known reward makes the likelihood rugged, so its maximum is followed up from a small eta."""
    parts = [(term.eta, term.reward_model.fixed) for term in likelihood.terms]
    sharpness = max((max(eta) * np.ptp(known) for eta, known in parts if known is not None), default=0.0)
    if sharpness < SHARP_REWARD or likelihood.work > MOST_CONTINUATION_WORK:
        return []
    theta = likelihood.origin
    for factor in 10.0 ** -np.arange(min(int(np.log10(sharpness)), 6), 0, -1):
        terms = [replace(term, eta=tuple(factor * own for own in term.eta)) for term in likelihood.terms]
        theta = maximise_locally(Likelihood(terms, theta).start).point.theta
    return [theta]


def around(origin: Point, count: int) -> list[Point]:
    """`count` random points in opposite pairs around `origin`, each drawn in until it is defined."""
    if not count:
        return []
    units, rng, points = origin.likelihood.units, np.random.default_rng(0), []
    for k in range(count):
        if k % 2 == 0:
            move = rng.normal(size=len(units)) / units * 3 ** (k // 2 % 3)
        tries = (origin.moved(origin.theta + (-1) ** k * move / 4**j) for j in range(4))
        points += [point for point in [next((each for each in tries if each.states), None)] if point]
    return points
