"""Directions in which the parameters can move without changing the play that was seen."""

from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats
from .._likelihood._algebra import eigh, norm
from .._likelihood._joint import Point

RANK_TOLERANCE = 1e-12  # on eigenvalues of J'J with unit diagonal
NULL_SLOPE = RANK_TOLERANCE**0.5  # the share of a gradient along null directions that is not rounding
MODERATE = 20.0  # the size of theta beyond which play is too near Nash to judge rank


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Null directions, as orthonormal rows over theta times the likelihood's units.

    Attributes:
        here: Those at the point itself.
        nearby: The span of those at policies near by. It is larger when they depend on the policies,
            and then data, whose policies are never exact, bound only the functions that ignore all of it.
    """

    here: Floats
    nearby: Floats
    units: Floats

    def leaves_free(self, gradient: Floats) -> bool:
        """Whether a function with this gradient in theta can change while the play stays the same."""
        scaled = gradient / self.units
        return len(self.nearby) > 0 and norm(self.nearby @ scaled) > NULL_SLOPE * norm(scaled)


def null_space(point: Point) -> NullSpace:
    """Judge rank at the model's own policies, near `point`: noise in observed frequencies fakes rank."""
    likelihood, count = point.likelihood, len(point.theta)
    units = likelihood.units
    if _spectrum(point.information / likelihood.plays, point)[0][0] > 1e4 * RANK_TOLERANCE:
        return NullSpace(np.empty((0, count)), np.empty((0, count)), units)

    rng = np.random.default_rng(0)
    centre = point.shrunk_to(MODERATE)
    nullity, found, span = count, [], -1
    for _ in range(count + 4):
        shift = 0.5 * rng.normal(size=count) / np.sqrt(count) / units
        probe = point.moved(_inside(point, centre, shift), likelihood.resampled(point, rng))
        if probe.value == -np.inf:
            continue
        strengths, directions = _spectrum(_gram(probe), probe)
        nullity = min(nullity, int(np.sum(strengths < RANK_TOLERANCE)))
        found.append(directions)
        nearby = orthonormal(np.vstack([each[:nullity] for each in found]))
        if len(nearby) == span or nullity == 0:
            break
        span = len(nearby)
    if not found or len(nearby) > nullity:
        here = null_directions(point, nullity)
        return NullSpace(here, orthonormal(np.vstack([here, *(each[:nullity] for each in found)])), units)
    return NullSpace(nearby, nearby, units)


def _inside(point: Point, centre: Floats, shift: Floats) -> Floats:
    """`centre + shift`, with the shift turned round in each parameter that it would take past a bound."""
    bounds = point.likelihood.parameters
    theta = centre + shift
    return np.where((bounds.low < theta) & (theta < bounds.high), theta, centre - shift)


def null_directions(point: Point, nullity: int) -> Floats:
    """The `nullity` directions that move the play least at `point`."""
    return orthonormal(_spectrum(_gram(point), point)[1][:nullity], 0.0)


def orthonormal(rows: Floats, tolerance: float = 1e-5) -> Floats:
    """An orthonormal basis of the span of `rows`."""
    if not len(rows):
        return rows
    if len(rows) == 1:
        return rows / length if (length := norm(rows[0])) else rows[:0]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    _, strengths, basis = np.linalg.svd(rows / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return np.asarray(basis[strengths > tolerance])


def _gram(point: Point) -> Floats:
    """The mean of J'J over the actions at visited points, rare and common alike."""
    total, rows = np.zeros((len(point.theta),) * 2), 0
    for term, state in zip(point.likelihood.terms, point.states, strict=True):
        visited = term.counts.totals > 0

        def task(at: slice, jacobian: Floats, visited: Floats = visited) -> Floats:  # type: ignore[assignment]
            jacobian *= visited[at, None]
            return jacobian.T @ jacobian

        total += sum(term.map_jacobian(point.theta, state, task))
        rows += int(visited.sum())
    return total / rows


def _spectrum(gram: Floats, point: Point) -> tuple[Floats, Floats]:
    """Rising eigenvalues of `gram` with its diagonal scaled to 1, and their directions as rows."""
    lengths = np.sqrt(gram.diagonal())
    felt = lengths > 1e-9 * point.likelihood.magnitudes
    lengths = np.where(felt, lengths, point.likelihood.units)
    scales = felt / lengths
    strengths, directions = eigh(gram * scales * scales[:, None])
    return strengths, directions.T * (point.likelihood.units / lengths)
