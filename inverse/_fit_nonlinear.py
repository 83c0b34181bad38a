"""`fit_nonlinear`: `fit`, with a plain function or a torch module as the reward model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..agents.concepts.base import Concept, Parameter
from ..envs.checks import Eta, Floats, expect_shape, labels, numbers, player_precisions, whole
from ..envs.game import Game
from ..envs.progress import announced
from ..envs.rollouts import Rollouts
from ._arguments import Cluster, concept_for, prepare
from ._inference._inference import infer
from ._learning._modules import module_as_function
from ._likelihood._parameters import Parameters
from ._likelihood._rewards import RewardModel
from ._model._problem import RESTARTS
from ._model._settings import Settings
from ._result import Fit, Quantity


@dataclass(frozen=True, eq=False)
class FunctionRewards(RewardModel):
    """Rewards that are `function` of the parameters."""

    parameters: Parameters
    function: Callable[[Floats], Any]
    jacobian: Callable[[Floats], Any] | None = None

    def rewards(self, values: Floats) -> Any:
        return self.function(values)


@announced("Fitting")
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
    restarts: int = RESTARTS,
    concept: str | Concept | None = None,
    branch: Literal["best", "principal"] = "best",
    cluster: Cluster = None,
    assume_simultaneous: bool = False,
) -> Fit:
    """Fit rewards that are nonlinear in a few parameters, by Fisher scoring, with profile intervals.

    Write the model so that it is defined for all parameters (`exp` for a positive number, `softmax`
    for probabilities), and name what you care about in `quantities`. For bounds, unknown
    transitions, one seat or the discount, give `fit` a `RewardModel`.

    Args:
        game: Gives the rules, with known transitions. Its own rewards are not read.
        model: A function from the parameters (p,) to player 0's whole reward: (S, m, n), (H, S, m, n) or
            (leaves,); or, in a general-sum game, to each player's, on a first axis of players.
            Where it is undefined it may give NaN or raise `ValueError`. Or a `torch.nn.Module`,
            which is copied, called with `contexts` or with nothing, and differentiated exactly.
        start: (p,), or a mapping from names to values; for a module, by default its own parameters.
        eta: The precision, or one for each seat. To estimate it, multiply the rewards by a parameter.
        quantities: Smooth functions of the parameters, by name, for the summary and `interval`. One that
            gives an array gets a row for each entry.
        jacobian: The derivatives of a function `model`, on a last axis; by default finite differences.
        restarts: Further searches from random points around `start`, in search of other maxima.
        concept, branch, cluster, assume_simultaneous: As in `fit`.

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
    etas, concept = player_precisions(eta, games[0].players), concept_for(concept, games)
    rewards = _as_model(model, start, jacobian, contexts)
    settings = Settings(
        "parameters",
        eta=etas[0] if len(set(etas)) == 1 else etas,
        cluster=clustering,
        assume_simultaneous=assume_simultaneous,
        concept=concept.name,
        branch=branch,
    )
    inference = infer(games, plays, settings, concept, rewards, whole("restarts", restarts, 0))
    return Fit(inference, _entries(quantities or {}, Fit(inference)))


def _as_model(model: Any, start: Any, jacobian: Any, contexts: Any) -> FunctionRewards:
    if not callable(model):
        raise TypeError(
            f"model is a {type(model).__name__}; it must be a function or a torch.nn.Module. "
            "A RewardModel goes to fit, as rewards="
        )
    given = list(start) if isinstance(start, Mapping) else None
    if start is not None:
        start = np.atleast_1d(numbers("start", start if given is None else list(start.values())))
        if start.ndim != 1 or not start.size:
            raise ValueError(f"start has shape {start.shape}; it must hold one number for each parameter")
    names: Sequence[str]
    if hasattr(model, "named_parameters"):
        if jacobian is not None:
            raise ValueError("jacobian= is for a plain function; torch differentiates a module")
        model, jacobian, names, own = module_as_function(model, contexts)
        start = own if start is None else start
        expect_shape("start", start.shape, {"(parameters of the module,)": (len(names),)})
    elif start is None or contexts is not None:
        raise ValueError("a plain function needs start=, and takes no contexts=: it sees only the parameters")
    else:
        names = [f"p{k}" for k in range(len(start))]
    blocks = dict(zip(labels("start", given or names, len(names)), map(Parameter, start), strict=True))
    return FunctionRewards(Parameters(blocks), model, jacobian)


def _entries(quantities: Mapping[str, Quantity], result: Fit) -> dict[str, Quantity]:
    """A quantity for each entry of each of `quantities`."""
    entries: dict[str, Quantity] = {}
    for name, quantity in quantities.items():
        shape = numbers(f"the quantity {name!r}", quantity(result.parameters)).shape
        entries |= {f"{name}{list(at) or ''}": partial(_entry, quantity, at) for at in np.ndindex(shape)}
    labels("the parameters and quantities", (*result.names, *entries), len(result.names) + len(entries))
    return entries


def _entry(quantity: Quantity, index: tuple[int, ...], parameters: Floats) -> Any:
    return np.asarray(quantity(parameters))[index]
