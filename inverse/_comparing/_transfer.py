"""Does a recovered reward work? Learn from it, and score the result under the true one."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ...agents.equilibrium import solve
from ...agents.learners.training import Method, train
from ...agents.policies import checked_game
from ...agents.scores import exploitability, payoffs
from ...envs.checks import Eta, Floats, player_precisions
from ...envs.game import Game
from ...envs.progress import announced
from .._display._result import is_scaled_by_eta
from .._feasible._counterfactual import places
from .._result import Fit
from ._players import KNOWN, Contestant, as_features


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """Policies learned from a recovered reward, scored under the true one.

    Attributes:
        regret: Each player's payoff in the true QRE, minus its payoff when it alone switches to the learned
            policy. It leaves out entropy, so it can be negative.
        exploitability, regularised: Without and with the entropy terms. The true QRE has `regularised` 0.
            A general-sum tree has NaN for it.
        tv, kl: To the true QRE, averaged over the learned policies' own decisions.
        ambiguous: A direction in the fit's null space changes play in this game, so the scores are those of
            one of many rewards that fit equally well.
    """

    policies: tuple[Floats, ...]
    regret: tuple[float, ...]
    exploitability: float
    regularised: float
    tv: float
    kl: float
    ambiguous: bool

    def __repr__(self) -> str:
        doubt = (
            "; ambiguous, since weights that the fit does not identify change play in this game"
            * self.ambiguous
        )
        return (
            f"<Transfer: regularised exploitability {self.regularised:.3g} under the true reward, "
            f"TV {self.tv:.3g} to its QRE{doubt}>"
        )


@announced("Transferring the reward")
def transfer(
    game: Game,
    reward: Fit | ArrayLike,
    eta: Eta | None = None,
    *,
    method: Literal["solve"] | Method = "solve",
    **options: Any,
) -> Transfer:
    """Solve or train on a recovered `reward` in `game`, and score the policies under the game's own.

    Args:
        game: With the true weights. Its transitions, states and actions may differ from the fitted game's;
            features are matched by name.
        reward: A fit, or weights.
        eta: The precision of learning and of scoring; by default the fit's. If the fit's weights are in
            units of 1 / eta it must be given, and they are divided by it.
        method, options: "solve" takes the exact QRE, on the principal branch if there are several. Any
            other goes to `agents.train`, with `options` such as `steps` and `seed`.

    Example:
        >>> from quantal import envs
        >>> game = envs.make_game("linear")
        >>> transfer(game, game.weights + 1, eta=2.0).tv < 1e-9
        True
    """
    if checked_game(game).weights is None:
        raise ValueError(
            "transfer scores under the game's own weights; set them with game.replace(weights=...)"
        )
    if method == "solve" and options:
        raise ValueError(
            f"{min(options)} is an option of training; give a method such as 'ppo', or leave it out"
        )
    weights, hidden = reward, []
    if isinstance(reward, Fit):
        if reward.settings.target != "weights":
            raise ValueError("transfer needs a fit of the weights of features, and this fit has none")
        game = as_features(game) if any(KNOWN in g.feature_names for g in reward.games) else game
        features = tuple(dict.fromkeys(str(name) for g in reward.games for name in g.feature_names))
        at = places(game, features, reward.weights.shape)
        weights, hidden = reward.weights.ravel()[at], [row[at] for row in reward.unidentified]
        if not is_scaled_by_eta(reward):
            eta = reward.equilibrium.eta if eta is None else eta
        elif eta is None or len(set(player_precisions(eta, game.players))) > 1:
            raise ValueError("the fit's weights are in units of 1 / eta; give the true eta, as one number")
        else:
            weights = weights / player_precisions(eta, game.players)[0]
    if eta is None:
        raise ValueError("reward is an array of weights, which has no eta of its own; give eta=")
    believed, truth = game.replace(weights=weights), solve(game, eta)
    solved = solve(believed, eta)
    policies = (solved if method == "solve" else train(believed, eta, method=method, **options)).policies
    own, stride = (
        Contestant.of(game, solved, None, None, 1.0),
        float(np.linalg.norm(np.asarray(weights))) or 1.0,
    )
    moved = (solve(game.replace(weights=weights + stride * row), eta) for row in hidden)
    regrets = (
        truth.payoffs[i] - payoffs(game, (*truth.policies[:i], policy, *truth.policies[i + 1 :]))[i]
        for i, policy in enumerate(policies)
    )
    return Transfer(
        policies,
        tuple(map(float, regrets)),
        exploitability(game, policies),
        exploitability(game, policies, eta) if game.zero_sum or game.simultaneous else math.nan,
        *Contestant.of(game, policies, None, None, 1.0).gaps(truth),
        ambiguous=any(own.gaps(other)[0] > 1e-3 for other in moved),
    )
