"""From a user's games, plays and options to a likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...agents.equilibrium import solver_for
from ...agents.solvers.base import Solver
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import SEATS, Floats, Ints, Pair, precisions
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
from .._inputs._nuisance import Frequencies, Nuisance
from .._inputs._opponent import is_thin
from .._inputs._outcomes import likely_etas, mean_outcomes, means_that_explain
from .._inputs._refusals import waived
from .._inputs._transitions import Moves, Ridge, count_moves, counted, describe, extreme_states
from .._likelihood._game import Block
from .._likelihood._joint import Likelihood
from .._optimiser._search import rough_maximum
from .._statistics._clusters import Clusters, indicator
from ._model import Model, outcomes_of
from ._on_policy import OnPolicy
from ._responding import with_modelled_opponents
from ._settings import Settings

MAX_PARAMETERS = 2000
#: The distinct moves past which unseen pairs make the joint likelihood too slow, if the moves alone will do.
MOST_MOVES = 10_000
ON_POLICY = (
    "The pairs of actions are too many to estimate each one's transitions from {:,.0f} moves. The weights "
    "come from the mean advantages of the actions that were seen, and the intervals allow for the noise in "
    "those. The fitted play uses plain frequencies, and is rough in rarely visited states."
)
MODELLED = (
    "The opponent is seen only a few times a state, so its play is pooled over states by a model; "
    "the intervals allow for that."
)


def pool(game: Game | Sequence[Game], data: Any) -> tuple[tuple[Game, ...], tuple[Rollouts, ...]]:
    """Games and their plays, side by side. One game may serve several sets of plays."""
    sets = tuple(data) if isinstance(data, list | tuple) else (data,)
    games = tuple(game) if isinstance(game, list | tuple) else (game,) * len(sets)
    if len(games) != len(sets) or not games:
        raise ValueError(
            f"there are {len(games)} games and {len(sets)} sets of plays; each game needs its own"
        )
    checked = []
    for one, plays in zip(games, sets, strict=True):
        if not isinstance(one, Game):
            raise TypeError(
                f"game is a {type(one).__name__}; build one with envs.MarkovGame or envs.read_game"
            )
        if not isinstance(plays, Rollouts) and not hasattr(plays, "columns"):
            raise TypeError(
                f"data is a {type(plays).__name__}; it must be envs.Rollouts or a data frame of plays"
            )
        checked.append(plays if isinstance(plays, Rollouts) else Rollouts.from_table(plays, one))
    return games, tuple(checked)  # type: ignore[return-value]


def build(
    games: tuple[Game, ...], data: tuple[Rollouts, ...], settings: Settings, clusters: Clusters | None = None
) -> Model:
    """The model that `settings` asks for. Only a fit of eta reads the games' own weights."""
    features, shape, columns = layout_of(games, settings)
    count = int(np.prod(shape))
    if settings.target == "eta":
        knowns: list[Floats | None] = [game.rewards() for game in games]
    else:
        knowns = [
            None if g.known_reward is None or not g.known_reward.any() else g.known_reward[None]
            for g in games
        ]
    estimated = settings.eta is None and any(known is not None for known in knowns)
    scale = count if estimated else None
    discount = count + estimated if settings.free == "discount" else None
    etas = etas_of(1.0 if settings.eta is None else settings.eta, len(games))
    notes = [note for plays in data for note in plays.notes]
    moves = [_moves(game, plays, settings) for game, plays in zip(games, data, strict=True)]

    def likelihood(values: Sequence[Floats | None]) -> Likelihood:
        blocks = []
        for i, (game, plays) in enumerate(zip(games, data, strict=True)):
            solver, counts, parts = observe(game, plays, settings, moves[i], values[i])
            own = Block(
                solver, counts, columns[i], knowns[i], etas[i], scale, nuisances=parts, discount=discount
            )
            blocks.append(own)
        return Likelihood(blocks, count + estimated + (discount is not None), scale)

    result, on_policy = likelihood([None] * len(games)), None
    counting = [each for each in moves if each is not None and settings.transitions != "ridge"]
    if any(each.thin.size for each in counting):
        solutions = [state.solution for state in rough_maximum(result.start).states]
        thin = [m for m, at in zip(moves, solutions, strict=True) if m and m.is_too_thin(at)]
        if thin or (counting[0].unseen and len(counting[0].counts) > MOST_MOVES):
            on_policy = _on_policy(result, data[0], settings, clusters, thin)
        if on_policy is None:
            result = likelihood([solution.values for solution in solutions])

    if on_policy is not None:
        plain = replace(on_policy.as_block(), solver=result.start.states[0].solver)  # at the frequencies
        result = Likelihood([plain], len(result.origin), scale)
        notes.append(ON_POLICY.format(counting[0].counts.sum()))
    else:
        for block, own in zip(result.blocks, moves, strict=True):
            notes += [] if own is None else describe(own, block.nuisances["transitions"])
        if settings.seat is not None and (tables := _thin_opponents(games, data, settings.seat)):
            result = with_modelled_opponents(result, tables, settings.seat)
            notes.append(MODELLED)
    if settings.outcome:
        result.leads = _outcome_leads(result)
    said = tuple(dict.fromkeys(notes))
    return Model(
        result, games, data, settings, features, shape, tuple(moves), said, clusters, on_policy, waived()
    )


def _on_policy(
    likelihood: Likelihood, data: Rollouts, settings: Settings, clusters: Clusters | None, thin: list[Moves]
) -> OnPolicy | None:
    """The regression on the moves alone, if it is valid. If not, `thin` transitions are refused."""
    cause = "they must be counted for a pooled fit, mean outcomes or an estimated discount"
    if len(likelihood.blocks) == 1 and not settings.outcome and settings.free is None:
        found = OnPolicy(likelihood.blocks[0], data, len(likelihood.origin), clusters)
        if not (cause := found.refusal()):
            return found
    if thin:
        raise thin[0].refusal(cause)
    return None


def _thin_opponents(games: Sequence[Game], data: Sequence[Rollouts], seat: int) -> dict[int, Pair[Floats]]:
    """Both seats' counts in each game where the opponent of `seat` needs a model."""
    tables = (plays.counts(game) for game, plays in zip(games, data, strict=True))
    return {i: pair for i, pair in enumerate(tables) if is_thin(pair[1 - seat])}


def layout_of(
    games: Sequence[Game], settings: Settings
) -> tuple[tuple[str, ...], tuple[int, ...], list[Ints]]:
    """The features' names, the weights' shape, and each game's places in them. Games share by name."""
    if settings.target == "eta":
        return (), (0,), [np.empty((1, 0), dtype=int)] * len(games)
    features = tuple(dict.fromkeys(str(name) for game in games for name in game.feature_names))
    if not features:
        raise ValueError("the game has no features, so there are no weights to fit; use fit_eta for its eta")
    columns = [np.array([[features.index(str(name)) for name in g.feature_names]], dtype=int) for g in games]
    shape: tuple[int, ...] = (len(features),)
    if settings.per_step:
        if any(game.horizon is None for game in games):
            raise ValueError(
                "per_step=True needs a finite horizon; this game has one set of weights for all steps"
            )
        shape = (max(game.steps for game in games), len(features))
        columns = [
            own + len(features) * np.arange(g.steps)[:, None] for own, g in zip(columns, games, strict=True)
        ]
    if np.prod(shape) > MAX_PARAMETERS:
        raise ValueError(f"the fit would have {np.prod(shape):,} weights; the limit is {MAX_PARAMETERS:,}")
    return features, shape, columns


def etas_of(eta: Any, games: int) -> list[Pair[float]]:
    if games == 1 or not isinstance(eta, list | tuple | np.ndarray):
        return [precisions(eta)] * games
    if len(eta) != games:
        raise ValueError(
            f"eta has {len(eta)} entries; give one number, or an entry for each of the {games} games"
        )
    return [precisions(each) for each in eta]


def _moves(game: Game, data: Rollouts, settings: Settings) -> Moves | None:
    if not isinstance(game, MarkovGame):
        if settings.transitions not in (None, "known") or settings.seat is not None:
            raise ValueError("seat= and estimated transitions are for Markov games; a tree is fitted jointly")
        return None
    if (
        game.horizon == 1
        or settings.transitions == "known"
        or (game.kernel is not None and not settings.transitions)
    ):
        return None
    data.counts(game)  # checks the indices
    return count_moves(game, data)


def observe(
    game: Game, data: Rollouts, settings: Settings, moves: Moves | None, values: Floats | None
) -> tuple[Solver, Floats, dict[str, Nuisance]]:
    """The solver for `game`, the counts that it is to explain, and what else is estimated."""
    tables, parts, kernel = list(data.counts(game)), dict[str, Nuisance](), None
    if moves is not None and settings.transitions == "ridge":
        parts["transitions"] = ridge = Ridge(moves, settings.penalty)
        kernel = ridge.kernel()
    elif moves is not None:
        kernel, parts["transitions"] = counted(moves, extreme_states(moves.game, values))
    if isinstance(game, MarkovGame):
        if (late := (tables[0].any(axis=(0, 2)) | tables[1].any(axis=(0, 2))) & game.terminal).any():
            state = game.state_labels[int(late.argmax())]
            raise ValueError(f"the plays have actions in state {state!r}, which the game says is terminal")
        other = None if settings.seat is None else 1 - settings.seat
        solver: Solver = MarkovSolver(game, kernel, other, settings.opponent_entropy)
        if other is not None:
            parts["opponent"] = _opponent(game, data, tables[other], other)
            tables[other] = np.zeros_like(tables[other])
    else:
        solver = solver_for(game)
    if settings.outcome:
        parts["outcome"] = mean_outcomes(game, data)
    counts = np.zeros(solver.size)
    for view, table in zip(solver.split(counts), tables, strict=True):
        view[:] = table
    if not counts.any():
        who = "either seat" if settings.seat is None else SEATS[settings.seat]
        raise ValueError(f"the plays hold no action of {who}, so there is nothing to fit")
    return solver, counts, parts


def _opponent(game: MarkovGame, data: Rollouts, counts: Floats, seat: int) -> Nuisance:
    if not counts.any():
        raise ValueError(
            f"seat={1 - seat} responds to the observed play of {SEATS[seat]}, who was never seen"
        )
    legal = np.broadcast_to(game.legal[seat], counts.shape)
    guess = legal * (counts.sum(axis=0) + 1)

    def plays() -> sparse.csr_array:
        entries, (rows, cells) = np.full(len(data), -1), data.decisions(game, seat)
        entries[rows] = cells
        return indicator(entries, counts.size)

    return Frequencies(counts.ravel(), np.arange(counts.size) // counts.shape[-1], guess.ravel(), plays)


def _outcome_leads(likelihood: Likelihood) -> list[tuple[Floats, Floats]]:
    """Places where the mean outcomes explain the play. Near Nash, the plain means are far from any."""
    leads, parts, positive = [], outcomes_of(likelihood), likelihood.positive
    for eta in [1.0] if positive is None else likely_etas(parts):
        theta = np.where(np.arange(len(likelihood.origin)) == likelihood.discount, likelihood.origin, 0.0)
        if positive is not None:
            theta[positive] = eta
        for kept in (1.0, 0.5, 0.0):
            x = likelihood.x.copy()
            for block, piece, part in zip(likelihood.blocks, likelihood.pieces, parts, strict=True):
                means = means_that_explain(part.outcomes, eta * max(block.eta), kept)
                x[piece][block.pieces["outcome"]] = part.coordinates(means)
            leads.append((theta, x))
    return leads if all(eta > 0 for eta in likely_etas(parts)) else []
