"""What play can reveal about the weights, in the features' own names; with data or before any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from ..agents.equilibrium import solve, solver_for
from ..envs.checks import Eta, Floats, precisions
from ..envs.game import Game
from ..envs.markov import MarkovGame
from ..envs.rollouts import Rollouts
from ._contrasts import Contrast, coefficients, echelon, spell
from ._likelihood._joint import Point, lopsided
from ._model._build import build
from ._model._model import Model
from ._model._settings import Settings
from ._optimiser._rank import NullSpace, null_space
from ._optimiser._search import weight_directions

_EPISODES = 1e9  # expected counts are taken for this many, so that no direction looks weak


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    """Which functions of the weights play can reveal.

    Attributes:
        unidentified: (k, number of weights), orthonormal directions that change no play.
        identified: A basis of the linear functions that data can bound, by their spelling.
        statements: The same in words.
    """

    unidentified: Floats
    identified: dict[str, Floats]
    statements: tuple[str, ...]

    def __repr__(self) -> str:
        return " ".join(self.statements)


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Identification):
    """What a game could reveal at given weights, and how many episodes that would take."""

    _model: Model = field(repr=False)
    _point: Point = field(repr=False)
    _null: NullSpace = field(repr=False)

    def episodes(self, c: Contrast, half_width: float, level: float = 0.95) -> float:
        """The episodes after which the interval for `c` is about +- `half_width`; inf if it never is."""
        if not (half_width > 0 and 0 < level < 1):
            raise ValueError(
                f"half_width is {half_width!r} and level {level!r}; they must be above 0, and level below 1"
            )
        function = self._model.function(coefficients(c, self._model.names, self._model.shape))
        if function.is_free(self._point, self._null):
            return math.inf
        spread = function.gradient(self._point) @ self._point.axes[:, len(self._null.here) :]
        return math.ceil(float(_EPISODES * chdtri(1, 1 - level) * (spread @ spread) / half_width**2))


def identification(model: Model, point: Point, null: NullSpace) -> Identification:
    """The identification of `model` at `point`."""
    names, units = model.names, null.units[: model.count]
    free, blind = (weight_directions(point, rows, model.count) for rows in (null.here, null.nearby))
    scale_free = model.likelihood.positive is not None and null.leaves_free(model.eta_function.row)
    blind = np.eye(model.count) if scale_free else blind
    rows = echelon(np.linalg.svd(blind * units)[2][len(blind) :] * units, units)
    identified = {spell(row, names): row for row in rows}
    said = []
    if not len(blind):
        said += ["Every weight is identified."] * bool(names)
    elif not identified:
        said.append("No weight, and no combination of weights, is identified.")
    else:
        said.append(f"Only {_listed(list(identified))} {'is' if len(identified) == 1 else 'are'} identified.")
    constants, hidden = _constants(model) * units, np.linalg.qr((free * units).T)[0]
    if len(constants) and np.allclose(
        constants @ hidden @ hidden.T, constants, atol=1e-6 * np.abs(constants).max()
    ):
        said.append(f"A constant can be added {'at each step' if len(constants) > 1 else 'to every reward'}.")
    elif 0 < len(free) <= 3 and len(free) < len(names):
        moves = _listed([f"({spell(row, names)})" for row in echelon(free, 1 / units)])
        said.append(f"Play stays the same when the weights move along {moves}.")
    if len(blind) > len(free) and not scale_free:
        said.append(
            "What is hidden turns with the policies, which no sample gives exactly; "
            "a bound on the weights' norm, or plays of another game, would narrow it."
        )
    if scale_free:
        said.append(
            "Eta is not identified: every value gives the same play"
            + (", with other weights." if names else ".")
        )
    if model.likelihood.discount is not None and null.leaves_free(model.discount_function.row):
        said.append("The discount is not identified: other values give the same play.")
    return Identification(free, identified, tuple(said))


def _listed(items: Sequence[str]) -> str:
    if len(items) > 8:
        return f"{', '.join(items[:6])} and {len(items) - 6} more"
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _constants(model: Model) -> Floats:
    """Weights that add 1 to every reward, a row for each step that has its own; none if there are none."""
    game, none = model.games[0], np.empty((0, model.count))
    if len(model.games) > 1 or not model.count:
        return none
    table = game.features.reshape(-1, game.features.shape[-1])
    if isinstance(game, MarkovGame) and not game.live.all():
        table = table[game.live.ravel()]
    gram = table.T @ table
    sizes = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    weights = np.linalg.lstsq(gram / np.outer(sizes, sizes), table.sum(axis=0) / sizes)[0] / sizes
    if not np.allclose(table @ weights, 1):
        return none
    return np.kron(np.eye(model.count // len(weights)), weights).astype(float)


def identify(
    game: Game,
    eta: Eta = 1.0,
    *,
    weights: ArrayLike | None = None,
    per_step: bool = False,
    seats: Sequence[int] = (0, 1),
    estimate_eta: bool = False,
) -> Plan:
    """What plays of `game` could reveal, before there are any. Its transitions count as known.

    Args:
        eta, weights: The values to plan for. The weights default to the game's own, or else to
            moderate ones with no symmetry.
        seats: The seats that will be seen.
        estimate_eta: Plan for a fit that leaves eta out; this needs a known reward.

    Example:
        >>> from quantal import envs
        >>> identify(envs.make_game("linear"))
        Only w0 - w1 is identified. A constant can be added to every reward.
    """
    pair = precisions(eta)
    if not seats or not set(seats) <= {0, 1}:
        raise ValueError(f"seats is {seats!r}; it must hold 0, 1 or both")
    if weights is None and game.weights is None:
        spreads = np.ptp(game.features.reshape(-1, game.features.shape[-1]), axis=0)
        weights = lopsided(len(spreads)) / np.where(spreads > 0, spreads, 1) / max(pair)
    game = game if weights is None else game.replace(weights=weights)
    assert game.weights is not None
    if game.weights.ndim == 2 and not per_step:
        raise ValueError("these weights change by step; pass per_step=True")
    data = expected_plays(game, solve(game, pair).policies, _EPISODES, seats)
    theta = np.broadcast_to(game.weights, (game.steps if per_step else 1, game.weights.shape[-1])).ravel()
    if estimate_eta:
        if game.known_reward is None or not game.known_reward.any() or pair[0] != pair[1]:
            raise ValueError("estimate_eta=True needs a game with a known reward, and one eta for both seats")
        theta = np.append(pair[0] * theta, pair[0])
    model = build((game,), (data,), Settings(eta=None if estimate_eta else pair, per_step=per_step))
    point = model.likelihood.start.moved(theta)
    null = null_space(point)
    found = identification(model, point, null)
    return Plan(found.unidentified, found.identified, found.statements, model, point, null)


def expected_plays(
    game: Game, policies: tuple[Floats, Floats], episodes: float, seats: Sequence[int] = (0, 1)
) -> Rollouts:
    """Each seat's exact expected counts in `episodes` of play."""
    visits = solver_for(game).visits(policies)
    counts = [
        episodes * np.maximum(visits[i], 0)[..., None] * policies[i] if i in seats else None for i in (0, 1)
    ]
    return Rollouts.from_counts(*counts)
