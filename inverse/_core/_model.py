"""From a user's games, plays and options to a likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...agents._solve import engine_for
from ...agents._solvers._engine import Engine
from ...agents._solvers._markov import MarkovEngine
from ...envs._checks import SEATS, Floats, Ints, Pair, precisions
from ...envs._game import Game
from ...envs._markov import MarkovGame
from ...envs._rollouts import Rollouts
from .._contrasts import weight_names
from ._block import Block
from ._clusters import Clusters, indicator
from ._likelihood import Likelihood, Point
from ._nuisance import Frequencies, Nuisance
from ._on_policy import OnPolicy
from ._opponent import is_thin
from ._outcomes import MeanOutcomes, likely_etas, mean_outcomes, means_that_explain
from ._profile import Function
from ._responding import with_modelled_opponents
from ._search import rough_maximum
from ._settings import Settings
from ._transitions import Moves, Ridge, count_moves, counted, describe, extreme_states, ridge_warnings

MAX_PARAMETERS = 2000
#: The most distinct moves whose probabilities are parameters, where the moves alone can give the weights.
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


@dataclass(frozen=True, eq=False)
class Model:
    """A likelihood, and what its parameters mean.

    theta holds the weights. Where eta is estimated it holds them times eta, and then eta, which keeps
    the rewards linear in theta. An estimated discount follows.
    """

    likelihood: Likelihood
    games: tuple[Game, ...]
    data: tuple[Rollouts, ...]
    settings: Settings
    features: tuple[str, ...]
    shape: tuple[int, ...]
    moves: tuple[Moves | None, ...]
    notes: tuple[str, ...]
    clusters: Clusters | None = None
    on_policy: OnPolicy | None = None

    @property
    def count(self) -> int:
        """The number of weights."""
        return int(np.prod(self.shape))

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight."""
        return weight_names(self.features, self.shape)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Failed tests of how the transitions were estimated."""
        parts = (block.nuisances.get("transitions") for block in self.likelihood.blocks)
        return tuple(text for part in parts for text in ridge_warnings(part))

    def function(self, row: Floats) -> Function:
        """`row @ weights` as a function of theta."""
        return Function(np.pad(row, (0, len(self.likelihood.units) - len(row))), self.likelihood.positive)

    @property
    def eta_function(self) -> Function:
        """An estimated eta as a function of theta."""
        return Function(np.eye(len(self.likelihood.units))[self.count], lowest=0.0)

    @property
    def discount_function(self) -> Function:
        """An estimated discount as a function of theta."""
        likelihood = self.likelihood
        return Function(np.eye(len(likelihood.units))[likelihood.discount], None, *likelihood.discounts)

    @property
    def outcomes(self) -> list[MeanOutcomes]:
        """Each game's mean outcomes, where they are estimated."""
        return _outcomes(self.likelihood)

    def scale(self, point: Point) -> float:
        """The estimated eta, kept just above 0; 1 where eta is not estimated."""
        positive = self.likelihood.positive
        return 1.0 if positive is None else max(point.theta[positive], 1e-9 / self.likelihood.units[positive])

    def weights(self, point: Point) -> Floats:
        return (point.theta[: self.count] / self.scale(point)).reshape(self.shape)

    def eta(self, point: Point, index: int = 0) -> Pair[float]:
        """Each seat's eta in game `index`."""
        first, second = (float(self.scale(point) * eta) for eta in point.states[index].solution.eta)
        return first, second

    def game(self, point: Point, index: int = 0) -> Game:
        """Game `index` with the weights at `point`, and its transitions and discount there if estimated."""
        game, block, changes = self.games[index], self.likelihood.blocks[index], dict[str, Any]()
        if self.settings.target == "weights":
            weights = self.weights(point).ravel()[block.columns]
            changes["weights"] = weights if self.settings.per_step and game.horizon else weights[0]
        if self.moves[index] is not None:
            changes["transitions"] = self.transitions(point, index)
        if self.likelihood.discount is not None:
            changes["discount"] = float(point.theta[self.likelihood.discount])
        return game.replace(**changes) if changes else game

    def transitions(self, point: Point, index: int = 0) -> Any:
        """The estimated transitions of game `index` at `point`, as probabilities."""
        engine = point.states[index].engine
        assert isinstance(engine, MarkovEngine)
        kernel = engine.transitions().maximum(0)
        return kernel.multiply(1 / np.maximum(kernel.sum(axis=1), 1e-300)[:, None]).tocsr()

    def with_ratio(self, near: Point) -> "Model":
        """A wider model that starts at `near`, and whose last parameter is log(eta_1 / eta_0)."""
        if self.on_policy is not None:
            raise ValueError("with transitions this thin, the test of equal etas is diagnostics.etas")
        count = len(near.theta)
        blocks = [replace(block, ratio=count) for block in self.likelihood.blocks]
        origin = np.append(near.theta * min(1.0, 10 / max(near.size, 1.0)), 0.0)
        likelihood = Likelihood(blocks, count + 1, self.likelihood.positive, origin)
        return replace(self, likelihood=likelihood, settings=replace(self.settings, assume_simultaneous=True))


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
            engine, counts, parts = observe(game, plays, settings, moves[i], values[i])
            own = Block(
                engine, counts, columns[i], knowns[i], etas[i], scale, nuisances=parts, discount=discount
            )
            blocks.append(own)
        return Likelihood(blocks, count + estimated + (discount is not None), scale)

    result, on_policy = likelihood([None] * len(games)), None
    counting = [each for each in moves if each is not None and settings.transitions != "ridge"]
    if any(each.thin.size or len(each.counts) > MOST_MOVES for each in counting):
        solutions = [state.solution for state in rough_maximum(result.start).states]
        thin = [m for m, at in zip(moves, solutions, strict=True) if m and m.is_too_thin(at)]
        if thin or len(counting[0].counts) > MOST_MOVES:
            on_policy = _on_policy(result, data[0], settings, clusters, thin)
        if on_policy is None:
            result = likelihood([solution.values for solution in solutions])

    if on_policy is not None:
        result = Likelihood([_plainly(on_policy.as_block(), result)], len(result.origin), scale)
        notes.append(ON_POLICY.format(counting[0].counts.sum()))
    for block, counted_moves in zip(result.blocks, moves, strict=True):
        if counted_moves is not None and on_policy is None:
            notes += describe(counted_moves, block.nuisances["transitions"])
    if settings.seat is not None and on_policy is None:
        tables = {i: plays.counts(game) for i, (game, plays) in enumerate(zip(games, data, strict=True))}
        if tables := {i: pair for i, pair in tables.items() if is_thin(pair[1 - settings.seat])}:
            result = with_modelled_opponents(result, tables, settings.seat)
            notes.append(MODELLED)
    if settings.outcome:
        result.leads = _outcome_leads(result)
    said = tuple(dict.fromkeys(notes))
    return Model(result, games, data, settings, features, shape, tuple(moves), said, clusters, on_policy)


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


def _plainly(block: Block, counted: Likelihood) -> Block:
    """`block`, with the engine that has the plain frequencies of all that `counted` estimates."""
    return replace(block, engine=counted.start.states[0].engine)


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
) -> tuple[Engine, Floats, dict[str, Nuisance]]:
    """The engine for `game`, the counts that it is to explain, and what else is estimated."""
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
        engine: Engine = MarkovEngine(game, kernel, other, settings.opponent_entropy)
        if other is not None:
            parts["opponent"] = _opponent(game, data, tables[other], other)
            tables[other] = np.zeros_like(tables[other])
    else:
        engine = engine_for(game)
    if settings.outcome:
        parts["outcome"] = mean_outcomes(game, data)
    counts = np.zeros(engine.size)
    for view, table in zip(engine.split(counts), tables, strict=True):
        view[:] = table
    if not counts.any():
        who = "either seat" if settings.seat is None else SEATS[settings.seat]
        raise ValueError(f"the plays hold no action of {who}, so there is nothing to fit")
    return engine, counts, parts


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


def _outcomes(likelihood: Likelihood) -> list[MeanOutcomes]:
    parts = (block.nuisances.get("outcome") for block in likelihood.blocks)
    return [part for part in parts if isinstance(part, MeanOutcomes)]


def _outcome_leads(likelihood: Likelihood) -> list[tuple[Floats, Floats]]:
    """Places where the mean outcomes explain the play. Near Nash, the plain means are far from any."""
    leads, parts, positive = [], _outcomes(likelihood), likelihood.positive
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
