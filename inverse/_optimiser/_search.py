"""The search for every local maximum that matters, and the choice among equally good parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._curvature import profile_axes
from .._likelihood._joint import Likelihood, Point
from ._local import FINE, Top, climb, fisher_scoring
from ._rank import NullSpace, null_directions, null_space, orthonormal

SCOUTING = 2e-3  # the gain at which a climb from a further start stops; only the best is then refined


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best point, and other local maxima, which may hold further pieces of a confidence set.

    Attributes:
        scouts: Good points far apart, from which a set that may be oddly shaped is searched further.
        receding: The likelihood still rises, by a negligible amount, toward infinite parameters.
        converged: False if the search ran out of steps.
    """

    best: Point
    others: tuple[Point, ...]
    null: NullSpace
    receding: bool
    steps: int
    scouts: tuple[Point, ...] = ()
    converged: bool = True

    @cached_property
    def axes(self) -> Floats:
        """The identified directions of theta, longest first, each of one standard error."""
        return _identified_axes(self.best, self.null)

    @property
    def rank(self) -> int:
        return len(self.best.theta) - len(self.null.here)


def maximise(likelihood: Likelihood, weights: int) -> Maximum:
    """Maximise the likelihood; among equal points, take the least norm of the first `weights` parameters."""
    start, leads = _pilot(likelihood, weights)
    tops = [_ascend(start, FINE)]
    if likelihood.leads:
        lead = max((likelihood.at(*place) for place in likelihood.leads), key=lambda point: point.value)
        tops.append(climb(lead, tolerance=FINE))
        tops.sort(key=lambda top: -top.point.value)
    null = null_space(tops[0].point)
    first, cloud = tops[0].point, []
    if not (tops[0].converged and _is_plain(first, null)):
        cloud = _cloud(first)
        places = (*leads, *_other_starts(first), *_from_smoother_games(first), *_other_discounts(first))
        starts = (*map(first.moved, places), *cloud[:6])
        tops += [_ascend(start, SCOUTING) for start in starts]
        tops.sort(key=lambda top: -top.point.value + (1e-3 if top.point is not first else 0.0))
        if tops[0].point is not first:
            tops[0] = climb(tops[0].point, tolerance=FINE)
            null = null_space(tops[0].point)
    best, converged, steps = tops[0]
    if not (converged or steps):
        raise ConvergenceError("the game could not be solved near the best fit, so there is no estimate")
    if len(null.here):
        best, null = _least_norm(best, null, weights)
    kept = [best]
    for point, _, _ in tops[1:]:
        if point.value > 30 * best.value - 100 and not any(_same_hill(point, other) for other in kept):
            kept.append(point)
    scouts = [] if len(kept) == 1 and is_sharp(best, null) else [*(top.point for top in tops), *cloud]
    scouts = [point for point in scouts if point.value > 30 * best.value - 100]
    unscaled = likelihood.positive is not None and best.theta[likelihood.positive] == 0 and best.size > 1e-6
    receding = unscaled or _is_receding(best, null)
    return Maximum(best, tuple(kept[1:]), null, receding, steps, tuple(scouts), converged)


def _pilot(likelihood: Likelihood, weights: int) -> tuple[Point, list[Floats]]:
    """Where to start, and further leads. A costly search is guided by one on some of the plays."""
    if likelihood.pilot is None:
        return likelihood.start, []
    try:
        found = maximise(likelihood.pilot, weights)
    except ConvergenceError:
        return likelihood.start, []
    if not found.converged:
        return likelihood.start, []
    best, *others = (p.theta * min(1.0, 100 / max(p.size, 1.0)) for p in (found.best, *found.others[:2]))
    point, share = likelihood.at(best, likelihood.x), likelihood.pilot.plays / likelihood.plays
    # The pilot's curvature, and gradients, which cost far less than Jacobians, take it most of the way.
    axes = _identified_axes(found.best, found.null)
    for _ in range(6 if point.states and not len(point.x) and is_sharp(found.best, found.null) else 0):
        pull = point.gradient() @ axes
        trial, promised = point.moved(point.theta + share * axes @ pull), share * float(pull @ pull) / 2
        gain = trial.value - point.value
        point = trial if gain > 0 else point
        if promised < 0.5 or not 0.25 < gain / promised < 1.75:
            break
        share /= 2 - gain / promised
    return point, [*others, likelihood.origin]


def rough_maximum(start: Point) -> Point:
    """A point near the maximum, with the nuisances and the discount as they are."""
    basis, at = np.diag(1 / start.likelihood.units), start.likelihood.discount
    return fisher_scoring(start, basis if at is None else np.delete(basis, at, axis=1), 0.1).point


def _ascend(start: Point, tolerance: float) -> Top:
    # Scoring finds the neighbourhood faster; and until the rewards have a size, a discount has no effect.
    if (len(start.x) or start.likelihood.discount is not None) and start.value > -np.inf:
        try:
            nearer = rough_maximum(start)
        except ConvergenceError:
            nearer = start
        start = nearer if nearer.size < 10 * max(1.0, start.size) else start
    return climb(start, tolerance=tolerance)


def _identified_axes(point: Point, null: NullSpace) -> Floats:
    return profile_axes(point)[:, len(null.here) :]


def _is_plain(point: Point, null: NullSpace) -> bool:
    """Whether one hill is all there can be: both seats seen, a tolerable fit, and sharp estimates.

    Given both policies the equilibrium conditions are linear in the weights, so they have one
    solution unless they are nearly singular.
    """
    cells = 0.0
    for block in point.likelihood.blocks:
        first, second = (bool(part.any()) for part in block.solver.split(block.counts))
        if not (first and second) and "opponent" not in block.nuisances and block.opponent is None:
            return False
        cells += np.count_nonzero(block.totals)
    return is_sharp(point, null) and -2 * point.value < 2 * cells + 0.002 * point.likelihood.plays


def is_sharp(point: Point, null: NullSpace) -> bool:
    """Whether every identified direction is so well known that the likelihood is near its quadratic."""
    lengths = np.linalg.norm(_identified_axes(point, null) * null.units[:, None], axis=0)
    return bool(lengths.max(initial=0) < 0.06 * np.clip(point.size, 1, 5))


def _cloud(point: Point) -> list[Point]:
    """The best point in each of some cones and shells around 0, best first; only where points are cheap."""
    likelihood, count = point.likelihood, len(point.theta)
    if likelihood.work > 3e3 or len(point.x) or likelihood.discount is not None:
        return []
    rng, found = np.random.default_rng(1), []
    for reach in np.geomspace(1, 3000, 8):
        directions = rng.normal(size=(24, count)) if count > 1 else np.array([[1.0], [-1.0]])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        if likelihood.positive is not None:
            directions[:, likelihood.positive] = np.abs(directions[:, likelihood.positive])
        for side in (directions @ (point.theta * likelihood.units) >= 0) == np.array([[True], [False]]):
            shell = [likelihood.at(reach * each / likelihood.units, point.x) for each in directions[side]]
            found += sorted(shell, key=lambda each: -each.value)[:1]
    return sorted((each for each in found if each.value > -np.inf), key=lambda each: -each.value)


def _other_starts(point: Point) -> list[Floats]:
    """Starts toward Nash play, across it, and at random; fewer as each costs more."""
    likelihood, count = point.likelihood, len(point.theta)
    size = min(max(point.size, 1.0), 30.0)
    ray = point.theta / max(point.size, 1e-12)
    weakest = point.axes[:, 0] / np.linalg.norm(point.axes[:, 0] * likelihood.units)
    starts = [-10 * size * ray, 10 * size * ray]
    if count > 1:
        starts += [min(point.size, 30.0) * ray + sign * 10 * size * weakest for sign in (1, -1)]
    rng = np.random.default_rng(0)
    for reach in (1.0, 3.0, 10.0, 100.0):
        random = reach * rng.normal(size=count) / np.sqrt(count) if count > 1 else np.array([reach])
        starts += [random / likelihood.units, -random / likelihood.units]
    if likelihood.positive is not None:
        starts = [theta for theta in starts if theta[likelihood.positive] > 0]
    for theta in starts if likelihood.discount is not None else ():
        theta[likelihood.discount] = point.theta[likelihood.discount]
    work = likelihood.work * (30 if len(point.x) else 1)
    return starts[: 12 if work < 3e3 else 4 if work < 1e5 else 2]


def _other_discounts(point: Point) -> list[Floats]:
    """Starts at a myopic and a patient discount, where it is estimated."""
    at = point.likelihood.discount
    chosen = np.arange(len(point.theta)) == at
    return [] if at is None else [np.where(chosen, discount, point.theta) for discount in (0.2, 0.95)]


def _from_smoother_games(point: Point) -> list[Floats]:
    """A sharp known reward makes the likelihood rugged; follow its top up from a small eta."""
    likelihood, theta = point.likelihood, point.likelihood.origin
    fixed = [
        max(b.eta) * np.ptp(b.known) for b in likelihood.blocks if b.known is not None and b.scale is None
    ]
    if max(fixed, default=0) < 100 or likelihood.work > 3e6:
        return []
    for factor in 10.0 ** -np.arange(min(int(np.log10(max(fixed))), 6), 0, -1):
        blocks = [
            replace(block, eta=(factor * block.eta[0], factor * block.eta[1])) for block in likelihood.blocks
        ]
        theta = climb(Likelihood(blocks, len(theta), likelihood.positive, theta).start).point.theta
    return [theta]


def _same_hill(point: Point, higher: Point) -> bool:
    """Whether `point` is `higher` again, or joined to it with no valley between."""
    gap = point.theta - higher.theta
    if gap @ higher.information @ gap < 0.01 and np.linalg.norm(gap * point.likelihood.units) < 0.1:
        return True
    if point.theta @ (higher.theta * point.likelihood.units**2) < 0 and min(point.size, higher.size) > 3:
        return False
    between = (
        higher.moved(higher.theta + t * gap, higher.x + t * (point.x - higher.x)) for t in (0.5, 0.1, 0.9)
    )
    return all(each.value > point.value - 0.05 for each in between)


def _is_receding(point: Point, null: NullSpace) -> bool:
    axes = _identified_axes(point, null)
    if point.size < 4 or not axes.size:
        return False
    weakest = axes[:, 0] / np.linalg.norm(axes[:, 0] * null.units)
    weakest *= np.sign(weakest @ (point.theta * null.units**2)) * point.size
    rewards = np.arange(len(point.theta)) != point.likelihood.discount
    moves = (
        move * rewards for move in (point.theta, weakest) if np.linalg.norm(move * rewards * null.units) > 1
    )
    return any(point.moved(point.theta + move).value > point.value - 1e-6 for move in moves)


def weight_directions(point: Point, scaled: Floats, weights: int) -> Floats:
    """Orthonormal directions of the weights that go with the null directions `scaled`."""
    positive, units = point.likelihood.positive, point.likelihood.units
    moves = scaled / units
    if positive is not None:
        ray = np.outer(moves[:, positive] / point.theta[positive], point.theta)
        moves = moves - ray
    kept = orthonormal(moves[np.linalg.norm((moves * units)[:, :weights], axis=1) > 1e-7] * units)
    return orthonormal(np.where(np.abs(kept) > 1e-11, kept, 0.0)[:, :weights] / units[:weights], 0.0)


def _least_norm(point: Point, null: NullSpace, weights: int) -> tuple[Point, NullSpace]:
    """Slide along the identified set, which is flat when both seats are seen and may curve otherwise."""
    likelihood, peak, stride = point.likelihood, point.value, 1.0
    positive, units = likelihood.positive, likelihood.units
    turns = len(null.nearby) > len(null.here)
    for attempt in range(60):
        moves, target = null.here / units, point.theta
        if positive is not None and np.linalg.norm(null.here[:, positive]) > 1e-6:
            if attempt == 0 and target[positive] * units[positive] < 0.1:  # eta is free: keep it ordinary
                along = null.here[:, positive]
                target = target + (1 - target[positive] * units[positive]) * along @ moves / (along @ along)
            moves = np.linalg.svd(null.here[:, [positive]].T)[2][1:] @ moves
        target = target - np.linalg.lstsq(moves[:, :weights].T, target[:weights])[0] @ moves
        if np.linalg.norm((target - point.theta) * units) * stride < 1e-7 * max(1.0, point.size):
            break
        trial = point.moved(point.theta + stride * (target - point.theta))
        if trial.value < peak - 1e-7 - 10 * likelihood.noise:
            trial = climb(trial, tolerance=FINE).point
            if np.linalg.norm(trial.theta[:weights]) >= np.linalg.norm(point.theta[:weights]):
                trial = Point(likelihood, trial.theta, trial.x, (), -np.inf)
        if trial.value < peak - 1e-5:
            stride /= 2
            continue
        point = trial
        if turns:
            here = null_directions(point, len(null.here))
            null = NullSpace(here, orthonormal(np.vstack([null.nearby, here])), units)
    return point, null
