"""Maximum likelihood for rewards that are a smooth function of a few parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Eta, Floats, Ints, affordable, expect_shape, labels, numbers, precisions, whole
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._fit import Cluster, prepare
from .._inference._inference import Inference, conclude
from .._likelihood._game import Block
from .._likelihood._joint import Likelihood, Point
from .._likelihood._smooth import Smooth, UndefinedError, from_module
from .._model._build import observe
from .._model._model import Model
from .._model._settings import Settings
from .._optimiser._contour import is_cornered
from .._optimiser._local import FINE, Top, climb
from .._optimiser._rank import null_space
from .._statistics._clusters import Clusters
from .._statistics._dependence import screen
from ._nonlinear_result import NonlinearFit, Quantity, nonlinear_fit

MAX_PARAMETERS = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothBlock(Block):
    """A block whose rewards are `model(theta)`; `cells` is their shape, with a first axis of 1 or H."""

    model: Smooth
    cells: tuple[int, ...]

    def rewards(self, theta: Floats, known: Floats | None) -> Floats:
        return self.model(theta).reshape(self.cells)

    def slopes(self, theta: Floats, known: Floats | None) -> tuple[Floats, Ints]:
        return self.model.slopes(theta).reshape(*self.cells, len(theta)), self.columns


def fit_nonlinear(
    game: Game,
    data: Rollouts,
    model: Callable[..., Any],
    start: ArrayLike | Mapping[str, float] | None = None,
    eta: Eta = 1.0,
    *,
    quantities: Mapping[str, Quantity] | None = None,
    jacobian: Callable[[Floats], ArrayLike] | None = None,
    contexts: ArrayLike | None = None,
    restarts: int = 4,
    cluster: Cluster = None,
    assume_simultaneous: bool = False,
) -> NonlinearFit:
    """Fit rewards that are nonlinear in a few parameters, by Fisher scoring, with profile intervals.

    Write the model so that it is defined for all parameters (`exp` for a positive number, `softmax`
    for probabilities), and name what you care about in `quantities`.

    Args:
        game: Gives the rules, with known transitions. Its own rewards are not read.
        model: A function from the parameters (p,) to player 0's whole reward: (S, m, n), (H, S, m, n) or
            (leaves,). Where it is undefined it may give NaN or raise `ValueError`. Or a `torch.nn.Module`,
            which is copied, called with `contexts` or with nothing, and differentiated exactly.
        start: (p,), or a mapping from names to values; for a module, by default its own parameters.
        eta: The precision, or a pair. To estimate it, multiply the rewards by a parameter.
        quantities: Smooth functions of the parameters, by name, for the summary and `interval`. One that
            gives an array gets a row for each entry.
        jacobian: The derivatives of a function `model`, on a last axis; by default finite differences.
        restarts: Further climbs from random points around `start`, in search of other maxima.
        cluster, assume_simultaneous: As in `fit`.

    Example:
        >>> from quantal import agents, envs
        >>> def payoffs(x):
        ...     return [[np.exp(x[0]), 0.0], [0.0, 1.0]]
        >>> game = envs.matrix_game(payoffs([1.0]))
        >>> data = agents.rollout(game, agents.solve(game), 10_000, seed=0)
        >>> low, high = fit_nonlinear(game, data, payoffs, {"log_prize": 0.0}).interval("log_prize")
        >>> low < 1.0 < high
        True
    """
    games, plays, clustering = prepare(game, data, cluster)
    if len(games) > 1:
        raise ValueError("fit_nonlinear takes one game and one set of plays; see Rollouts.concatenate")
    game, data, pair, restarts = games[0], plays[0], precisions(eta), whole("restarts", restarts, 0)
    smooth, names = _smooth(model, start, jacobian, contexts)
    cells = _checked_cells(smooth, game, check_jacobian=jacobian is not None)
    given = pair[0] if pair[0] == pair[1] else pair
    settings = Settings(eta=given, cluster=clustering, assume_simultaneous=assume_simultaneous)
    clusters = Clusters.of(games, plays, settings.cluster)
    found = screen(games, plays, clusters, assume_simultaneous)

    count = len(names)
    solver, counts, _ = observe(game, data, settings, None, None)
    block = SmoothBlock(solver, counts, np.arange(count)[None], None, pair, model=smooth, cells=cells)
    likelihood = Likelihood([block], count, origin=np.zeros(count))
    # Linear rewards have one hill when the fit looks plain, and `conclude` relies on that; these may not.
    origin, hills = likelihood.start, _hills(likelihood.start, restarts)
    likelihood.start = hills[0].point
    whole_model = Model(likelihood, games, plays, settings, names, (count,), (None,), data.notes, clusters)
    _require_inside(hills[0].point, smooth)
    inference = conclude(whole_model, found)
    _require_inside(inference.maximum.best, smooth)
    likelihood.start = origin
    return nonlinear_fit(_completed(inference, hills), smooth, quantities or {})


def _smooth(model: Any, start: Any, jacobian: Any, contexts: Any) -> tuple[Smooth, tuple[str, ...]]:
    """The model as a function of a flat vector, and the parameters' names."""
    if not callable(model):
        raise TypeError(f"model is a {type(model).__name__}; it must be a function or a torch.nn.Module")
    given = list(start) if isinstance(start, Mapping) else None
    if start is not None:
        start = np.atleast_1d(numbers("start", start if given is None else list(start.values()))).copy()
        if start.ndim != 1 or not start.size:
            raise ValueError(f"start has shape {start.shape}; it must hold one number for each parameter")
    names: Sequence[str]
    if hasattr(model, "named_parameters"):
        if jacobian is not None:
            raise ValueError("jacobian= is for a plain function; torch differentiates a module")
        smooth, names = from_module(model, contexts, start)
        expect_shape("start", smooth.start.shape, {"(parameters of the module,)": (len(names),)})
    elif start is None or contexts is not None:
        raise ValueError("a plain function needs start=, and takes no contexts=: it sees only the parameters")
    else:
        smooth, names = Smooth(model, start, jacobian), [f"p{k}" for k in range(len(start))]
    if len(names) > MAX_PARAMETERS:
        raise ValueError(
            f"the model has {len(names):,} parameters; the limit is {MAX_PARAMETERS}, so use fit_network"
        )
    return smooth, tuple(labels("start", given or names, len(names)))


def _checked_cells(smooth: Smooth, game: Game, check_jacobian: bool) -> tuple[int, ...]:
    """The rewards' shape. The model is called bare, so that a mistake in it is not taken for its edge."""
    with np.errstate(all="ignore"):
        rewards = numbers("the model's reward at start", smooth.function(smooth.start.copy()))
    own, count = game.features.shape[:-1], len(smooth.start)
    axes = "leaves," if len(own) == 1 else "S, m, n"
    shapes = {f"({axes})": own} | ({"(m, n)": own[1:]} if len(own) == 3 and own[0] == 1 else {})
    per_step = {f"({'H' if game.horizon else 1}, {axes.strip(',')})": (game.steps, *own)}
    if rewards.shape != (1, *own):
        expect_shape("the model's reward", rewards.shape, shapes | per_step)
    affordable("the model's derivatives", 32.0 * rewards.size * count)
    try:
        for move in np.diag(1e-9 * np.where(smooth.start, smooth.start, 1.0)):
            smooth(move), smooth(-move)
    except UndefinedError:
        raise ValueError("the model is not defined on both sides of start; start inside its domain") from None
    if smooth.jacobian is not None:
        exact = numbers("the model's jacobian at start", smooth.jacobian(smooth.start.copy()))
        expect_shape("the jacobian", exact.shape, {"(*reward, p)": (*rewards.shape, count)})
        rough = smooth.differences(np.zeros(count)) if check_jacobian else exact
        if (gap := np.abs(exact - rough).max()) > 1e-4 * np.abs(rough).max() + 1e-9:
            raise ValueError(f"jacobian differs by {gap:.3g} from the model's finite differences at start")
    return (rewards.size // int(np.prod(own)), *own)


def _hills(origin: Point, restarts: int) -> list[Top]:
    """Where climbs from the origin and from random points end; the highest is first."""
    units, rng, starts = origin.likelihood.units, np.random.default_rng(0), [origin]
    for k in range(restarts):
        move = rng.normal(size=len(units)) / units * 3 ** (k // 2 % 3) if k % 2 == 0 else -starts[-1].theta
        tries = (origin.moved(move * 0.25**j) for j in range(4))
        starts.append(next((point for point in tries if point.value > -np.inf), origin))
    tops = [climb(point, tolerance=FINE) for point in dict.fromkeys(starts)]
    # Among equal heights the climb from the user's own start wins.
    return sorted(tops, key=lambda top: -top.point.value + 1e-3 * (top is not tops[0]))


def _require_inside(best: Point, smooth: Smooth) -> None:
    if is_cornered(best, smooth):
        raise ConvergenceError(
            "the best fit lies at the edge of where the model is defined, near the parameters "
            f"{np.round(smooth.start + best.theta, 4).tolist()}; write it so that it is defined "
            "everywhere, with exp for a positive number and softmax for probabilities"
        )


def _completed(inference: Inference, hills: list[Top]) -> Inference:
    """Add the other hills, and judge rank away from saturation, where a softmax stops responding."""
    maximum = inference.maximum
    kept = [maximum.best, *maximum.others]
    for hill in (top.point for top in hills):
        gaps = ((hill.theta - other.theta, other) for other in kept)
        if all(gap @ other.information @ gap > 1 for gap, other in gaps):
            kept.append(hill)
    null = maximum.null
    if len(null.here):
        null = min(null, null_space(maximum.best.likelihood.start), key=lambda each: len(each.here))
    steps = maximum.steps + hills[0].steps
    maximum = replace(maximum, others=tuple(kept[1:]), null=null, steps=steps)
    return replace(inference, maximum=maximum, diagnostics=replace(inference.diagnostics, steps=steps))
