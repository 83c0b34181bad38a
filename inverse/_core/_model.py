"""From a user's games, plays and options to a likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ...agents._solve import engine_for
from ...agents._solvers._engine import Engine
from ...agents._solvers._markov import MarkovEngine
from ...envs._checks import SEATS, Floats, Ints, Pair, precisions
from ...envs._game import Game
from ...envs._markov import MarkovGame
from ...envs._rollouts import Rollouts
from .._contrasts import weight_names
from ._block import Block
from ._climb import fisher_scoring
from ._likelihood import Likelihood, Point
from ._nuisance import Frequencies, Means, Nuisance, Shares
from ._profile import Function
from ._transitions import Moves, Ridge, check_coverage, count_moves, counted, describe, extreme_states

MAX_PARAMETERS = 2000


@dataclass(frozen=True)
class Settings:
    """The options of a fit, as `inverse.fit` documents them. `target` is "eta" for `inverse.fit_eta`."""

    target: Literal["weights", "eta"] = "weights"
    eta: Any = None
    per_step: bool = False
    transitions: Literal["known", "counted", "ridge"] | None = None
    ridge: float = 0.01
    seat: int | None = None
    opponent_entropy: bool = True
    cluster: bool | Literal["episode"] | None = None
    outcome: bool = False
    assume_simultaneous: bool = False

    def __post_init__(self) -> None:
        choices: dict[str, tuple[Any, ...]] = {
            "transitions": (None, "known", "counted", "ridge"),
            "seat": (None, 0, 1),
            "cluster": (None, True, False, "episode"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; it must be one of {allowed}")
        if not 0 <= self.ridge < np.inf:
            raise ValueError(f"ridge is {self.ridge!r}; it must be a finite number of at least 0")


@dataclass(frozen=True, eq=False)
class Model:
    """A likelihood, and what its parameters mean.

    theta holds the weights. Where eta is estimated it holds them times eta, and then eta, which keeps
    the rewards linear in theta.
    """

    likelihood: Likelihood
    games: tuple[Game, ...]
    data: tuple[Rollouts, ...]
    settings: Settings
    features: tuple[str, ...]
    shape: tuple[int, ...]
    moves: tuple[Moves | None, ...]
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        """The number of weights."""
        return int(np.prod(self.shape))

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight."""
        return weight_names(self.features, self.shape)

    def function(self, row: Floats) -> Function:
        """`row @ weights` as a function of theta."""
        return Function(np.pad(row, (0, len(self.likelihood.units) - len(row))), self.likelihood.positive)

    @property
    def eta_function(self) -> Function:
        """An estimated eta as a function of theta."""
        return Function(np.eye(len(self.likelihood.units))[self.count], lowest=0.0)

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
        """Game `index` with the weights at `point`, and its transitions there if they are estimated."""
        game, block, changes = self.games[index], self.likelihood.blocks[index], dict[str, Any]()
        if self.settings.target == "weights":
            weights = self.weights(point).ravel()[block.columns]
            changes["weights"] = weights if self.settings.per_step and game.horizon else weights[0]
        if self.moves[index] is not None:
            changes["transitions"] = self.transitions(point, index)
        return game.replace(**changes) if changes else game

    def transitions(self, point: Point, index: int = 0) -> Any:
        """The estimated transitions of game `index` at `point`, as probabilities."""
        engine = point.states[index].engine
        assert isinstance(engine, MarkovEngine)
        kernel = engine.transitions().maximum(0)
        return kernel.multiply(1 / np.maximum(kernel.sum(axis=1), 1e-300)[:, None]).tocsr()

    def with_ratio(self, near: Point) -> "Model":
        """A wider model that starts at `near`, and whose last parameter is log(eta_1 / eta_0)."""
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
    games: tuple[Game, ...], data: tuple[Rollouts, ...], settings: Settings, origin: Floats | None = None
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
    etas = etas_of(1.0 if settings.eta is None else settings.eta, len(games))
    notes = [note for plays in data for note in plays.notes]
    moves = [_moves(game, plays, settings) for game, plays in zip(games, data, strict=True)]

    def likelihood(values: Sequence[Floats | None]) -> Likelihood:
        blocks = []
        for i, (game, plays) in enumerate(zip(games, data, strict=True)):
            engine, counts, parts = observe(game, plays, settings, moves[i], values[i])
            blocks.append(Block(engine, counts, columns[i], knowns[i], etas[i], scale, nuisances=parts))
        return Likelihood(blocks, count + estimated, scale, origin)

    result = likelihood([None] * len(games))
    if settings.transitions != "ridge" and any(m is not None and m.thin.size for m in moves):
        pilot = fisher_scoring(result.start, np.diag(1 / result.units), 0.1).point
        for counted_moves, (_, solution, _, _) in zip(moves, pilot.states, strict=True):
            if counted_moves is not None:
                values = solution.values[: counted_moves.game.steps]
                check_coverage(counted_moves, max(solution.eta) * values.std(axis=1).mean())
        result = likelihood([state.solution.values for state in pilot.states])
    for block, counted_moves in zip(result.blocks, moves, strict=True):
        if counted_moves is not None:
            notes += describe(counted_moves, block.nuisances["transitions"])
    return Model(result, games, data, settings, features, shape, tuple(moves), tuple(dict.fromkeys(notes)))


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
        parts["transitions"] = ridge = Ridge(moves, settings.ridge)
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
            parts["opponent"] = _opponent(game, tables[other], other)
            tables[other] = np.zeros_like(tables[other])
    else:
        engine = engine_for(game)
    if settings.outcome:
        parts["outcome"] = _outcomes(game, data)
    counts = np.zeros(engine.size)
    for view, table in zip(engine.split(counts), tables, strict=True):
        view[:] = table
    if not counts.any():
        who = "either seat" if settings.seat is None else SEATS[settings.seat]
        raise ValueError(f"the plays hold no action of {who}, so there is nothing to fit")
    return engine, counts, parts


def _opponent(game: MarkovGame, counts: Floats, seat: int) -> Nuisance:
    if not counts.any():
        raise ValueError(
            f"seat={1 - seat} responds to the observed play of {SEATS[seat]}, who was never seen"
        )
    legal = np.broadcast_to(game.legal[seat], counts.shape)
    guess = legal * (counts.sum(axis=0) + 1)
    return Frequencies(counts.ravel(), np.arange(counts.size) // counts.shape[-1], guess.ravel())


def _outcomes(game: Game, data: Rollouts) -> Nuisance:
    """The mean outcome of each cell."""
    if not isinstance(game, MarkovGame) or game.known_reward is None or data.outcome is None:
        raise ValueError("outcome=True needs a game and plays that were read with an outcome column")
    both = (data.action_0 >= 0) & (data.action_1 >= 0)
    state = np.zeros(len(data), dtype=int) if data.state is None else data.state
    cells = np.ravel_multi_index((state[both], data.action_0[both], data.action_1[both]), game.shape)
    weights, outcome = data.multiplicity[both], data.outcome[both]
    within = 0.0 if data.outcome_variance is None else data.outcome_variance[both]
    counts = np.bincount(cells, weights, game.live.size).astype(float)
    means = np.bincount(cells, weights * outcome, game.live.size) / np.maximum(counts, 1e-300)
    if np.all(within <= outcome * (1 - outcome) + 1e-12):
        return Shares(np.clip(means, 0, 1), counts)
    squares = np.bincount(cells, weights * (within + (outcome - means[cells]) ** 2), game.live.size)
    freedom = np.maximum(counts - 1, 0)
    if squares.sum() <= 1e-24 * (weights @ outcome**2):
        raise ValueError(
            "the outcome never varies within a cell, so its noise cannot be estimated; give one row a play, "
            "or put exact payoffs in a game table"
        )
    pooled = squares.sum() / freedom.sum()
    variances = (squares + 3 * pooled) / (freedom + 3)  # a small cell borrows from the others
    return Means(means, np.sqrt(variances / np.maximum(counts, 1e-3)))
