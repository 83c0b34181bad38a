"""The two-step estimator and the feasible sets of Liao et al. 2025."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...agents.concepts.named import as_concept
from ...agents.jit import readonly
from ...agents.policies import checked_game, policy_tables
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Eta, Floats, Pair, precisions
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.progress import announced
from ...envs.rollouts import Rollouts
from .._feasible._quadrics import Bound, QuadricSet
from .._feasible._sets import FeasibleSet
from .._inference._inference import infer
from .._inputs._transitions import count_transitions
from .._model._settings import Settings
from .._statistics._clusters import Clusters
from .._statistics._dependence import residual_dependence, screen
from .._statistics._tests import REJECT
from . import _plug_in as plug_in
from ._equations import Play, Solved, least_norm, playable
from ._least_squares_result import LeastSquaresFit, LeastSquaresSettings
from ._system import System, positive

ROUNDS = 100  # of putting the fitted equilibrium into unvisited states


def fit_least_squares(
    games: tuple[Game, ...], data: tuple[Rollouts, ...], settings: LeastSquaresSettings
) -> LeastSquaresFit:
    """Estimate policies and transitions, then solve the equilibrium conditions for the weights."""
    markov = [_markov(game, "method='least_squares'") for game in games]
    if settings.seat is not None:
        raise ValueError("least squares fits both seats at once; for seat=, use method='likelihood'")
    if settings.concept != "regularised" or settings.target != "weights":
        raise ValueError(
            "least squares is for linear rewards and concept='regularised'; use method='likelihood'"
        )
    if settings.free is not None:
        raise ValueError("least squares takes the discount as given; to estimate it, use method='likelihood'")
    if settings.eta is None and any(g.known_reward is not None and g.known_reward.any() for g in games):
        raise ValueError(
            "least squares takes eta as given, and with a known reward a wrong one gives false weights; "
            "pass eta, or estimate it with method='likelihood'"
        )
    counts = [_counts(game, plays) for game, plays in zip(markov, data, strict=True)]
    clusters = Clusters.of(games, data, settings.cluster)
    found = screen(games, data, clusters, settings.assume_simultaneous)
    moves = [plug_in.transitions(game, plays, settings) for game, plays in zip(markov, data, strict=True)]
    kernels, sources, remarks = zip(*moves, strict=True)
    system = System.of(markov, kernels, settings)

    plays, said = zip(*_first_step(markov, data, counts, settings), strict=True)
    if not any((used.sum(axis=2) > 1).any() for play in plays for used in play.used):
        raise ValueError(
            "least squares has no equation: in no state did a seat choose two different actions. "
            "Give a policy_model, which shares plays between states, or use method='likelihood'"
        )
    solved = system.solve(plays)
    for part, rows, source in zip(system.parts, data, sources, strict=True):
        if source == "counted":
            counted = count_transitions(part.game, rows)
            if counted.is_too_thin(part.solution(solved.weights)):
                raise counted.refusal("least squares needs the transitions of every state")
    if settings.policy_model is None:
        plays, solved = _fill_unvisited(system, plays, counts, solved)

    notes = tuple(dict.fromkeys(note for each in (*said, *remarks) for note in each))
    # Unless ridge was asked for, it counts unknown transitions: thin plays cannot show them linear.
    likelihood = partial(infer, games, data, settings, as_concept(None))
    untested = [i for i, each in enumerate(found) if each is None and not settings.assume_simultaneous]
    for i in untested:
        suspect = residual_dependence(markov[i], data[i], system.parts[i].own_play(solved.weights).policies)
        if suspect and suspect.test.p_value < REJECT:
            likelihood()  # a biased estimate fakes dependence, so the likelihood decides
    return LeastSquaresFit(
        likelihood,
        settings=settings,
        inputs=tuple(zip(games, data, strict=True)),
        _system=system,
        _plays=plays,
        _solved=solved,
        _sources=sources,
        _notes=notes,
    )


def _first_step(
    games: Sequence[MarkovGame],
    data: tuple[Rollouts, ...],
    counts: Sequence[Pair[Floats]],
    settings: LeastSquaresSettings,
) -> list[tuple[Play, list[str]]]:
    """Each game's estimated policies, with notes."""
    model, pairs = settings.policy_model, list(zip(games, counts, strict=True))
    if model is None:
        return [plug_in.frequencies(*pair) for pair in pairs]
    if model != "softmax":
        return [plug_in.softmax_play(*pair, model) for pair in pairs]
    states = infer(tuple(games), data, settings, as_concept(None)).maximum.best.states
    logs = [state.solver.split(readonly(state.solution.log_policies)) for state in states]
    note = "The policies are the game's own softmax responses, fitted by maximum likelihood."
    return [(plug_in.modelled(*pair, own), [note]) for pair, own in zip(pairs, logs, strict=True)]


def _fill_unvisited(
    system: System, plays: Sequence[Play], counts: Sequence[Pair[Floats]], solved: Solved
) -> tuple[tuple[Play, ...], Solved]:
    """Put the fitted equilibrium into unvisited states, whose values earlier steps need, until it settles."""
    plays, rank = list(plays), len(system.units) - len(solved.null)
    for attempt in range(ROUNDS):
        change = 0.0
        for i, part in enumerate(system.parts):
            missing = (~plug_in.visited(counts[i]) & ~part.game.terminal)[..., None]
            if missing[part.game.horizon is not None :].any():
                pairs = zip(part.own_play(solved.weights).policies, plays[i].policies, strict=True)
                moves = [missing * (new - old) for new, old in pairs]
                change = max(change, *(float(np.abs(move).max()) for move in moves))
                mu, nu = (
                    old + move / (1 + attempt // 8)
                    for old, move in zip(plays[i].policies, moves, strict=True)
                )
                plays[i] = plays[i]._replace(policies=(mu, nu))
        if change < 1e-4:  # values are at a saddle, so their error is about the square of this
            return tuple(plays), solved
        solved = least_norm(np.vstack(system.residuals(plays)), system.units, rank)
    raise ConvergenceError(
        "the estimate depends on play in unvisited states, and does not converge; give a policy_model, "
        "or use method='likelihood'"
    )


@announced("Fitting")
def exact_set(
    game: Game,
    policies: Any,
    eta: Eta = 1.0,
    *,
    per_step: bool = False,
    radius: float | None = None,
    q_radius: float | None = None,
    tolerance: float = 1e-7,
) -> FeasibleSet:
    """All weights whose QRE is exactly `policies`: an affine set, cut by the radius if one is given.

    It is empty if no weights give this play. The game is any Markov game with known transitions; its own
    weights are not read. For sampled play use `fit`: frequencies are never exact.

    Args:
        policies: An equilibrium, or a pair of anything that `agents.tabulate` takes.
        per_step: Give each step its own weights.
        radius, q_radius: Bounds on the norm of each step's reward weights, and of its Q weights.
        tolerance: The error allowed in each log-probability.

    Example:
        >>> from quantal import agents, envs
        >>> game = envs.make_game("linear")
        >>> found = exact_set(game, agents.solve(game, eta=2.0), eta=2.0)
        >>> np.round([found.bounds({"w0": 1, "w1": -1}), found.bounds("w0")], 6).tolist()
        [[1.4, 1.4], [-inf, inf]]
    """
    game, pair = _markov(checked_game(game), "exact_set"), precisions(eta)
    if positive("tolerance", tolerance) >= 1:
        raise ValueError(
            f"tolerance is {tolerance!r}; it is an error in log-probabilities, and must be below 1"
        )
    system = System.of([game], [game.moves()], Settings(eta=pair, per_step=per_step))
    (mu, nu), used = policy_tables(game, policies), playable(game)
    tables = mu, nu
    with np.errstate(divide="ignore"):
        mu, nu = getattr(policies, "log_policies", None) or map(np.log, tables)
    logs = np.broadcast_to(mu, used[0].shape), np.broadcast_to(nu, used[1].shape)
    possible = all(np.isfinite(own[mask]).all() for own, mask in zip(logs, used, strict=True))
    play = Play(tables, logs if possible else tables, used)  # no finite weights give a probability of 0

    residuals = np.vstack(system.residuals([play]))
    solved = least_norm(residuals, system.units, zero=tolerance / 10)
    worst = min(pair) * np.abs(residuals @ np.append(solved.weights, 1.0)).max(initial=0)
    if worst > 4 * tolerance:  # the weak directions may be what is missing
        solved = least_norm(residuals, system.units)
        worst = min(pair) * np.abs(residuals @ np.append(solved.weights, 1.0)).max(initial=0)
    bounds = system.q_bounds([play], q_radius)
    if not possible or worst > 4 * tolerance * max(1.0, np.abs(residuals[:, -1]).max(initial=0) * min(pair)):
        bounds.append(Bound(np.eye(len(system.units) + 1)[-1:], 0.5))  # 1 <= 0.5
    reach = 100 * tolerance / min(pair)
    return QuadricSet(game, system.names, system.shape, 1.0, radius, bounds, system.units, solved, reach)


def _markov(game: Game, what: str) -> MarkovGame:
    game.needs_zero_sum(what)
    if not isinstance(game, MarkovGame):
        raise ValueError(
            f"{what} is for matrix and Markov games; fit a tree with inverse.fit's default method"
        )
    return game


def _counts(game: MarkovGame, data: Rollouts) -> Pair[Floats]:
    counts = data.counts(game)
    for seat, table in zip(game.seat_names, counts, strict=True):
        if not table.any():
            raise ValueError(
                f"least squares needs both seats, but {seat} was never seen; use method='likelihood'"
            )
    return counts
