"""The two-step estimator and the feasible sets of Liao et al. 2025."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..agents._engine import ConvergenceError
from ..agents._jit import readonly
from ..agents._policies import checked_game, policy_tables
from ..agents._solve import Equilibrium, solve
from ..envs._checks import SEATS, Eta, Floats, Pair, precisions
from ..envs._game import Game
from ..envs._markov import MarkovGame
from ..envs._rollouts import Rollouts
from . import _plug_in as plug_in
from ._diagnostics import Dependence, dependence, require_simultaneous, residual_dependence
from ._equations import Conditions, Play, Solved, least_norm, playable, rank_of, scales
from ._inference import Inference, conclude, infer
from ._model import Settings, _etas, _layout, build
from ._quadrics import Bound, QuadricSet, equation_bound
from ._results import Estimate, Fit
from ._sets import Extreme, FeasibleSet

ROUNDS = 100  # of putting the fitted equilibrium into unvisited states
HANDOVER = (
    "The estimates are by least squares (Liao et al. 2025), whose threshold kappa has no confidence level. "
    "Intervals, tests and checks therefore come from the likelihood, and need not surround the estimates."
)


@dataclass(frozen=True)
class LeastSquaresSettings(Settings):
    """The options of a least-squares fit. Policy features are held as nested lists."""

    method: str = "least_squares"
    policy_model: Any = None


@dataclass(frozen=True, eq=False)
class System:
    """The conditions of one or more games on shared weights."""

    parts: tuple[Conditions, ...]
    features: tuple[str, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, games: Sequence[MarkovGame], kernels: Sequence[Any], settings: Settings) -> "System":
        features, shape, columns = _layout(games, settings)
        etas = _etas(1.0 if settings.eta is None else settings.eta, len(games))
        each = zip(games, kernels, etas, columns, strict=True)
        return cls(tuple(Conditions(*part, int(np.prod(shape))) for part in each), features, shape)

    @property
    def names(self) -> tuple[str, ...]:
        if len(self.shape) == 1:
            return self.features
        return tuple(f"{name}[{step}]" for step in range(self.shape[0]) for name in self.features)

    @cached_property
    def units(self) -> Floats:
        units = np.full(self.parts[0].count, 1e-300)
        for part in self.parts:
            units[part.columns] = np.maximum(units[part.columns], scales(part.game.features))
        return units

    def residuals(self, plays: Sequence[Play]) -> list[Floats]:
        """Those of each game and step."""
        return [step for part, play in zip(self.parts, plays, strict=True) for step in part.residuals(play)]

    def probe(self, plays: Sequence[Play], near: Floats | float = 0.0) -> list[Play]:
        """The equations of `plays`, at the model's own policies for weights with no symmetry close to `near`."""
        count, eta = len(self.units), max(max(part.eta) for part in self.parts)
        weights = near + np.cos(2.4 * np.arange(count) + 0.5) / np.sqrt(count) / self.units / eta
        pairs = zip(self.parts, plays, strict=True)
        return [part.own_play(weights)._replace(used=play.used) for part, play in pairs]

    def solve(self, plays: Sequence[Play]) -> Solved:
        """Least squares at the rank that the model's own policies give: noise in `plays` fakes more."""
        residuals = np.vstack(self.residuals(plays))
        solved, rank = least_norm(residuals, self.units), 0
        for near in (0.0, solved.weights):
            rank = max(rank, rank_of(np.vstack(self.residuals(self.probe(plays, near)))[:, :-1] / self.units))
            if rank + len(solved.null) >= len(self.units):
                return solved
        return least_norm(residuals, self.units, rank)

    def q_bounds(self, plays: Sequence[Play], q_radius: float | None) -> list[Bound]:
        """The second inequality of set (15)."""
        if q_radius is None or _positive("q_radius", q_radius) == np.inf:
            return []
        pairs = zip(self.parts, plays, strict=True)
        return [Bound(theta, q_radius**2) for part, play in pairs for theta in part.q_weights(play)]


class LeastSquaresFit(Fit):
    """Weights by least squares. Whatever has a confidence level comes from the likelihood, on first use."""

    _system: System
    _plays: Sequence[Play]
    _solved: Solved
    _data: tuple[Rollouts, ...]
    _settings: LeastSquaresSettings
    _found: list[Dependence | None]
    _sources: Sequence[str]
    #: What a reader should know about the estimate: empty cells, unvisited states and transitions.
    notes: tuple[str, ...]

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields, _tables={})

    @cached_property
    def _inference(self) -> Inference:  # type: ignore[override]
        games, settings = tuple(part.game for part in self._system.parts), self._settings
        try:  # counted transitions, which assume nothing, unless they are too thin
            model = build(games, self._data, settings)
        except ValueError:
            if settings.transitions or set(self._sources) != {"ridge"}:
                raise
            model = build(games, self._data, replace(settings, transitions="ridge"))
        return conclude(replace(model, notes=(HANDOVER, *self.notes, *model.notes)), list(self._found))

    @property
    def settings(self) -> LeastSquaresSettings:
        return self._settings

    @property
    def weights(self) -> Floats:
        return self._solved.weights.reshape(self._system.shape).copy()

    @property
    def names(self) -> tuple[str, ...]:
        return self._system.names

    @property
    def eta(self) -> Any:
        return 1.0 if self.settings.eta is None else self.settings.eta

    @property
    def unidentified(self) -> Floats:
        """(k, number of weights): orthonormal directions that the equations in use cannot reveal."""
        return self._solved.null.copy()

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """Each step's rank in conditions (3) and (13), judged at the model's own policies. They hold at d."""
        part = self._system.parts[0]
        found = [part.ranks(self._system.probe(self._plays, near)[0]) for near in (0.0, self._solved.weights)]
        return tuple(map(max, *found))

    @property
    def least_kappa(self) -> float:
        """The largest of the steps' squared residuals at the estimate: the kappa whose set just holds it."""
        at = np.append(self._solved.weights, 1.0)
        return max(float(np.sum((step @ at) ** 2)) for step in self._system.residuals(self._plays))

    @cached_property
    def games(self) -> tuple[Game, ...]:
        games = []
        for part, source in zip(self._system.parts, self._sources, strict=True):
            weights = self._solved.weights[part.columns]
            changes = {"weights": weights if self.settings.per_step else weights[0]}
            if source != "known":
                assert part.kernel is not None
                kernel = part.kernel.maximum(0)
                changes["transitions"] = kernel.multiply(1 / np.maximum(kernel.sum(axis=1), 1e-300)[:, None])
            games.append(part.game.replace(**changes))
        return tuple(games)

    @cached_property
    def equilibrium(self) -> Equilibrium:
        return solve(self.game, self._system.parts[0].eta)

    @property
    def policies(self) -> Pair[Floats]:
        return self.equilibrium.policies

    @property
    def log_likelihood(self) -> float:
        total = 0.0
        for game, part, data in zip(self.games, self._system.parts, self._data, strict=True):
            for counts, logs in zip(data.counts(game), solve(game, part.eta).log_policies, strict=True):
                total += float(counts[counts > 0] @ logs[counts > 0])
        return total

    def feasible_set(
        self,
        level: float | None = None,
        radius: float | None = None,
        *,
        kappa: float | None = None,
        q_radius: float | None = None,
    ) -> FeasibleSet:
        """With `kappa`, the paper's set (6) or (15), which has no level; else the likelihood's at `level` (0.95).

        Args:
            kappa: The bound on each step's sum of squared residuals.
            radius: The bound on the norm of each step's reward weights: M in (6).
            q_radius: The bound on the norm of each step's Q weights: R in (15).
        """
        if kappa is None:
            if q_radius is not None:
                raise ValueError("q_radius belongs to the paper's set; give kappa too, or use radius")
            return super().feasible_set(0.95 if level is None else level, radius)
        if level is not None:
            raise ValueError(
                "give level or kappa, not both: the set of a given kappa has no confidence level"
            )
        system, kappa = self._system, _positive("kappa", kappa)
        bounds = [equation_bound(step, kappa) for step in system.residuals(self._plays) if kappa < np.inf]
        bounds += system.q_bounds(self._plays, q_radius)
        return QuadricSet(system.parts[0].game, self.names, system.shape, None, radius, bounds, system.units)

    @property
    def _member(self) -> Extreme:
        game = self.game
        assert isinstance(game, MarkovGame)
        kernel = None if self._sources[0] == "known" else game.kernel
        return Extreme(0.0, self._solved.weights, self._system.parts[0].eta, kernel)

    def _estimates(self, level: float) -> list[Estimate]:
        table, null = super()._estimates(level), self._solved.null
        if len(null) <= len(self.identification.unidentified):
            return table
        # Empty cells took away equations that the likelihood still has.
        rows = dict(zip(self.names, np.eye(len(self.names)), strict=True)) | self.identification.identified
        lost = {name for name, row in rows.items() if np.linalg.norm(null @ row) > 1e-6 * np.linalg.norm(row)}
        return [row._replace(identified=False) if row.name in lost else row for row in table]


def fit_least_squares(
    games: tuple[Game, ...], data: tuple[Rollouts, ...], settings: LeastSquaresSettings
) -> LeastSquaresFit:
    """Estimate policies and transitions, then solve the equilibrium conditions for the weights."""
    markov = [_markov(game, "method='least_squares'") for game in games]
    if settings.seat is not None:
        raise ValueError("least squares fits both seats at once; for seat=, use method='likelihood'")
    if settings.eta is None and any(g.known_reward is not None and g.known_reward.any() for g in games):
        raise ValueError(
            "least squares takes eta as given, and with a known reward a wrong one gives false weights; "
            "pass eta, or estimate it with method='likelihood'"
        )
    counts = [_counts(game, plays) for game, plays in zip(markov, data, strict=True)]
    found = [dependence(game, plays) for game, plays in zip(games, data, strict=True)]
    for each in () if settings.assume_simultaneous else found:
        require_simultaneous(each)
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
    if settings.policy_model is None:
        plays, solved = _fill_unvisited(system, plays, counts, solved)

    notes = tuple(dict.fromkeys(note for each in (*said, *remarks) for note in each))
    if not settings.assume_simultaneous:
        for part, rows, each in zip(system.parts, data, found, strict=True):
            if each is None:
                policies = part.own_play(solved.weights).policies
                if (
                    suspect := residual_dependence(part.game, rows, policies)
                ) and suspect.test.p_value < 0.01:
                    infer(
                        games, data, settings
                    )  # a biased estimate fakes dependence, so the likelihood decides
    return LeastSquaresFit(
        _system=system,
        _plays=plays,
        _solved=solved,
        _data=data,
        _settings=settings,
        _found=found,
        _sources=sources,
        notes=notes,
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
    states = infer(tuple(games), data, settings).maximum.best.states
    logs = [state.engine.split(readonly(state.solution.log_policies)) for state in states]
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
        "the estimate rests on play in unvisited states, and does not settle; give a policy_model, "
        "or use method='likelihood'"
    )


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
    if _positive("tolerance", tolerance) >= 1:
        raise ValueError(
            f"tolerance is {tolerance!r}; it is an error in log-probabilities, and must be below 1"
        )
    system = System.of([game], [game.moves()], Settings(eta=pair, per_step=per_step))
    tables, used = policy_tables(game, policies), playable(game)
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
    if not isinstance(game, MarkovGame):
        raise ValueError(
            f"{what} is for matrix and Markov games; fit a tree with inverse.fit's default method"
        )
    return game


def _counts(game: MarkovGame, data: Rollouts) -> Pair[Floats]:
    counts = data.counts(game)
    for seat, table in zip(SEATS, counts, strict=True):
        if not table.any():
            raise ValueError(
                f"least squares needs both seats, but {seat} was never seen; use method='likelihood'"
            )
        if (late := table.any(axis=(0, 2)) & game.terminal).any():
            state = game.state_labels[int(late.argmax())]
            raise ValueError(f"the plays have actions in state {state!r}, which the game says is terminal")
    return counts


def _positive(name: str, value: Any) -> float:
    if not (isinstance(value, int | float | np.number) and value > 0):
        raise ValueError(f"{name} is {value!r}; it must be a number above 0")
    return float(value)
