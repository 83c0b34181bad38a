"""What play can reveal about the weights, in the features' own names; with data or before any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from ..agents.concepts.base import Concept
from ..agents.concepts.named import as_concept
from ..agents.equilibrium import solve, solver_for
from ..envs.checks import Eta, Floats, player_precisions
from ..envs.game import Game
from ..envs.progress import announced
from ..envs.rollouts import Rollouts
from ._contrasts import Contrast, coefficients, echelon, spell
from ._likelihood._joint import Point, lopsided
from ._model._build import build
from ._model._problem import Problem
from ._model._settings import Settings
from ._optimiser._rank import NullSpace, null_space
from .text import listed

_EPISODES = 1e9  # expected counts are taken for this many, so that no direction looks weak


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    """Which functions of the weights play can reveal.

    Attributes:
        unidentified: (k, number of weights), an orthonormal basis of the null space: the directions
            that change no play.
        identified: A basis of the identified linear functions of the weights, by name, such as `w0 - w1`.
        statements: The same in words.
        unidentified_others: Which of eta, the discount and a concept's parameters are not identified.
    """

    unidentified: Floats
    identified: dict[str, Floats]
    statements: tuple[str, ...]
    unidentified_others: tuple[str, ...]

    def __repr__(self) -> str:
        return " ".join(self.statements)


@dataclass(frozen=True, eq=False, repr=False)
class StudyDesign(Identification):
    """What a game could reveal at given weights, and how many episodes that would take."""

    _problem: Problem = field(repr=False)
    _point: Point = field(repr=False)
    _null: NullSpace = field(repr=False)

    def episodes(self, c: Contrast, half_width: float, level: float = 0.95) -> float:
        """The episodes after which the interval for `c` is about +- `half_width`; inf if it never is."""
        if not (half_width > 0 and 0 < level < 1):
            raise ValueError(
                f"half_width is {half_width!r} and level {level!r}; they must be above 0, and level below 1"
            )
        function = self._problem.weights.function(
            coefficients(c, self._problem.weights.names, self._problem.weights.shape)
        )
        if function.is_free(self._point, self._null):
            return math.inf
        spread = function.gradient(self._point) @ self._point.axes[:, len(self._null.here) :]
        return math.ceil(float(_EPISODES * chdtri(1, 1 - level) * (spread @ spread) / half_width**2))


def identification(problem: Problem, point: Point, null: NullSpace) -> Identification:
    """The identification of `problem` at `point`."""
    others = tuple(name for name, function in problem.others.items() if function.is_free(point, null))
    if problem.nonlinear is not None:
        return _local_identification(problem, point, null, others)
    names, units = problem.weights.names, null.units[: problem.weights.count]
    free, blind = (problem.weights.directions(point, rows) for rows in (null.here, null.nearby))
    scale_free = "eta" in others
    blind = np.eye(problem.weights.count) if scale_free else blind
    rows = echelon(np.linalg.svd(blind * units)[2][len(blind) :] * units, units)
    identified = {spell(row, names): row for row in rows}
    said = []
    if not len(blind):
        said += ["Every weight is identified."] * bool(names)
    elif not identified:
        said.append("No weight, and no combination of weights, is identified.")
    else:
        said.append(f"Only {listed(list(identified))} {'is' if len(identified) == 1 else 'are'} identified.")
    constants, hidden = _constants(problem) * units, np.linalg.qr((free * units).T)[0]
    if len(constants) and np.allclose(
        constants @ hidden @ hidden.T, constants, atol=1e-6 * np.abs(constants).max()
    ):
        said.append(f"A constant can be added {'at each step' if len(constants) > 1 else 'to every reward'}.")
    elif 0 < len(free) <= 3 and len(free) < len(names):
        moves = listed([f"({spell(row, names)})" for row in echelon(free, 1 / units)])
        said.append(f"The null space is spanned by {moves}: moving the weights along it changes no play.")
    if len(blind) > len(free) and not scale_free:
        said.append(
            "The null space depends on the equilibrium, which a sample does not give exactly, so more "
            "functions of the weights are unidentified than the null space suggests. Pool these plays with "
            "those of another game, or bound the weights' norm with feasible_set(radius=...)."
        )
    if scale_free:
        said.append(
            "Eta is not identified: every value gives the same play"
            + (", with other weights." if names else ".")
        )
    return Identification(free, identified, (*said, *_statements(others)), others)


def _local_identification(
    problem: Problem, point: Point, null: NullSpace, others: tuple[str, ...]
) -> Identification:
    """That of a nonlinear model, whose null directions hold only near `point`."""
    weights = problem.weights
    rows = zip(weights.names, np.eye(weights.count), strict=True)
    known = {name: row for name, row in rows if not weights.function(row).is_free(point, null)}
    free = [name for name in weights.names if name not in known]
    said = f"Not locally identified: {listed(free)}. Other values give the same play." if free else ""
    statements = (said or "Every parameter is locally identified.", *_statements(others))
    return Identification(weights.directions(point, null.here), known, statements, others)


def _statements(free: Sequence[str]) -> list[str]:
    """A sentence for the discount, and for each of a concept's parameters, that is not identified."""
    subjects = (
        "The discount" if name == "discount" else f"The parameter {name}" for name in free if name != "eta"
    )
    return [f"{subject} is not identified: other values give the same play." for subject in subjects]


def _constants(problem: Problem) -> Floats:
    """Weights that add 1 to every reward, a row for each step that has its own; none if there are none."""
    game, none = problem.games[0], np.empty((0, problem.weights.count))
    if len(problem.games) > 1 or not problem.weights.count:
        return none
    table = game.features.reshape(-1, game.features.shape[-1])
    if not game.live.all():
        table = table[np.resize(game.live, len(table))]
    gram = table.T @ table
    sizes = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    weights = np.linalg.lstsq(gram / np.outer(sizes, sizes), table.sum(axis=0) / sizes)[0] / sizes
    if not np.allclose(table @ weights, 1):
        return none
    return np.kron(np.eye(problem.weights.count // len(weights)), weights).astype(float)


@announced("Checking identification")
def identify(
    game: Game,
    eta: Eta = 1.0,
    *,
    weights: ArrayLike | None = None,
    per_step: bool = False,
    seats: Sequence[int] | None = None,
    estimate_eta: bool = False,
    concept: str | Concept | None = None,
) -> StudyDesign:
    """What plays of `game` could reveal, before there are any. Its transitions count as known.

    Args:
        eta, weights: The values to plan for. The weights default to the game's own, or else to
            moderate ones with no symmetry.
        seats: The seats that will be seen; by default all.
        estimate_eta: Plan for a fit that leaves eta out; this needs a known reward.
        concept: As for `fit`. Its own parameters are planned for at their starts.

    Example:
        >>> from quantal import envs
        >>> identify(envs.make_game("linear"))
        Only w0 - w1 is identified. A constant can be added to every reward.
    """
    etas, concept = player_precisions(eta, game.players), as_concept(concept, game)
    if seats is not None and not (len(seats) and set(seats) <= set(range(game.players))):
        raise ValueError(f"seats is {seats!r}; it must hold some of the numbers from 0 to {game.players - 1}")
    if weights is None and game.weights is None:
        spreads = np.ptp(game.features.reshape(-1, game.features.shape[-1]), axis=0)
        weights = lopsided(len(spreads)) / np.where(spreads > 0, spreads, 1) / max(etas)
    game = game if weights is None else game.replace(weights=weights)
    assert game.weights is not None
    if game.weights.ndim == 2 and not per_step:
        raise ValueError("these weights change by step; pass per_step=True")
    data = expected_plays(game, solve(game, etas, concept=concept).policies, _EPISODES, seats)
    theta = np.broadcast_to(game.weights, (game.steps if per_step else 1, game.weights.shape[-1])).ravel()
    if estimate_eta:
        if game.known_reward is None or not game.known_reward.any() or len(set(etas)) > 1:
            raise ValueError("estimate_eta=True needs a game with a known reward, and one eta for all seats")
        theta = np.append(etas[0] * theta, etas[0])
    problem = build(
        (game,), (data,), Settings(eta=None if estimate_eta else etas, per_step=per_step), concept
    )
    point = problem.likelihood.start.moved(np.append(theta, problem.likelihood.origin[len(theta) :]))
    null = null_space(point)
    found = identification(problem, point, null)
    return StudyDesign(
        found.unidentified,
        found.identified,
        found.statements,
        found.unidentified_others,
        problem,
        point,
        null,
    )


def expected_plays(
    game: Game, policies: Sequence[Floats], episodes: float, seats: Sequence[int] | None = None
) -> Rollouts:
    """The exact expected counts in `episodes` of play of some `seats`, by default all."""
    pairs = enumerate(zip(solver_for(game).visits(policies), policies, strict=True))
    counts = [
        episodes * np.maximum(visits, 0)[..., None] * policy if seats is None or seat in seats else None
        for seat, (visits, policy) in pairs
    ]
    return Rollouts.from_counts(*counts)
