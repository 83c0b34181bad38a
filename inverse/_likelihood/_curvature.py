"""The Gauss-Newton curvature in theta and the mean outcomes of one-step games.

Near Nash play the actions pin some combinations of the means far more tightly than the outcomes do, and
secants learn that too slowly. Each state's means move only its own play, and a regression has few
coefficients, so the matrix can be inverted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...envs.checks import Floats
from .._inputs._regression import RegressedOutcomes
from ._joint import Likelihood, Point

MOST_ENTRIES = 2e7  # in the derivatives of every state's play in each of its cells


def has_curvature(likelihood: Likelihood) -> bool:
    """Whether the games have one step, and mean outcomes are their only nuisance."""
    return all(
        list(term.nuisances) == ["outcome"]
        and term.solver.game.horizon == 1
        and term.solver.game.live.size * term.solver.game.live[0].size <= MOST_ENTRIES
        for term in likelihood.terms
    )


def profile_axes(point: Point) -> Floats:
    """`Point.axes`, with the nuisances at their best for each theta where that is cheap, and else fixed."""
    return Curvature.of(point).axes if has_curvature(point.likelihood) else point.axes


@dataclass(frozen=True, eq=False)
class Curvature:
    """[A B]'[A B] + diag(0, I), where A and B are the weighted Jacobians in theta and in x.

    Attributes:
        in_theta: A, (entries, p).
        in_x: For each term, the diagonal blocks of B: (S, m + n, a state's coordinates), or a single one.
    """

    point: Point
    in_theta: Floats
    in_x: tuple[Floats, ...]

    @classmethod
    def of(cls, point: Point, expected: list[Floats] | None = None) -> "Curvature":
        """At `point`, weighted by the roots of the `expected` counts, by default its own."""
        likelihood, roots = point.likelihood, [np.sqrt(each) for each in expected or point.expected]
        in_x = []
        for term, piece, state, root in zip(
            likelihood.terms, likelihood.pieces, point.states, roots, strict=True
        ):
            states, m, n = term.solver.game.cells
            cells, table = (
                np.tile(np.eye(m * n).reshape(m, n, -1), (1, states, 1, 1, 1)),
                np.empty((len(root), m * n)),
            )
            state.solver.map_jacobian(state.solution, cells, np.arange(m * n)[None], table.__setitem__)
            scale = np.full(states * m * n, term.linear.known_factor(point.theta)).reshape(states, 1, -1)
            slopes = (root[:, None] * table).reshape(states, m + n, -1) * scale
            in_x.append(term.outcomes.chained(slopes, point.x[piece]))
        return cls(point, np.concatenate(roots)[:, None] * np.vstack(point.jacobians()), tuple(in_x))

    def times(self, x: Floats) -> Floats:
        """B x, for columns x."""
        return _by_blocks(self.in_x, x)

    def whitened(self, entries: Floats) -> Floats:
        """(I + B B')^(-1/2) `entries`: what of a change in play the means cannot absorb."""
        if not any(isinstance(term.outcomes, RegressedOutcomes) for term in self.point.likelihood.terms):
            return _by_blocks(self._roots, entries)
        # B B' would be large. With R = (I + B'B)^(-1/2), its root is I - B R R (I + R)^-1 B'.
        inner = tuple(np.linalg.solve(np.eye(len(r[0])) + r, r @ r).astype(float) for r in self._roots_in_x)
        return np.asarray(entries - self.times(_by_blocks(inner, self._transposed(entries))))

    def given_actions(self, moves: Floats) -> Floats:
        """(I + B'B)^(-1/2) `moves`: the means' noise, less what the actions rule out."""
        return _by_blocks(self._roots_in_x, moves)

    def absorbing(self, entries: Floats) -> Floats:
        """The move of x that best takes back a change of `entries` in play."""
        return -self._transposed(self.whitened(self.whitened(entries)))

    def _transposed(self, entries: Floats) -> Floats:
        return _by_blocks(tuple(each.mT for each in self.in_x), entries)

    @cached_property
    def axes(self) -> Floats:
        """As `Point.axes`, with the means at their best for each theta."""
        efficient = self.whitened(self.in_theta)
        return self.point.axes_of(efficient.T @ efficient)

    @cached_property
    def _roots(self) -> tuple[Floats, ...]:
        return tuple(map(_inverse_root, self.in_x))

    @cached_property
    def _roots_in_x(self) -> tuple[Floats, ...]:
        return tuple(_inverse_root(each.mT) for each in self.in_x)


def _inverse_root(blocks: Floats) -> Floats:
    """(I + B B')^(-1/2) for each of `blocks`."""
    strengths, directions = np.linalg.eigh(blocks @ blocks.mT)
    return np.asarray(directions / np.sqrt(1 + np.maximum(strengths, 0))[:, None] @ directions.mT)


def _by_blocks(matrices: tuple[Floats, ...], columns: Floats) -> Floats:
    """The block-diagonal matrix whose blocks `matrices` hold, times `columns`."""
    products, start, count = [], 0, columns.shape[1]
    for blocks in matrices:
        end = start + len(blocks) * blocks.shape[2]
        products.append((blocks @ columns[start:end].reshape(len(blocks), -1, count)).reshape(-1, count))
        start = end
    return np.vstack(products)
