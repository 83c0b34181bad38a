"""Exact scores of a pair of policies."""

from typing import Any

from ..envs.checks import Eta, precisions
from ..envs.game import Game
from .equilibrium import solver_for
from .policies import policy_tables


def exploitability(game: Game, policies: Any, eta: Eta | None = None) -> float:
    """What a best response gains, averaged over the seats: half of NashConv, as in OpenSpiel.

        (max over mu' of V(mu', nu)  -  min over nu' of V(mu, nu')) / 2

    Args:
        policies: An equilibrium, a result of training, or a pair of anything that `tabulate` takes.
        eta: Left out, V is player 0's expected discounted payoff, and only a Nash equilibrium scores 0.
            Given, V has both entropy terms, and only the QRE at this `eta` scores 0.
    """
    pair = None if eta is None else precisions(eta)
    (mu, nu), solver, rewards = policy_tables(game, policies), solver_for(game), game.rewards()
    (_, most), (_, least) = solver.respond(rewards, 0, nu, pair), solver.respond(rewards, 1, mu, pair)
    return max(0.0, (most - least) / 2)


def payoff(game: Game, policies: Any) -> float:
    """Player 0's expected discounted payoff, without entropy.

    Args:
        policies: As for `exploitability`. The pair `(first, second)` of two results is cross-play:
            seat 0 of the first against seat 1 of the second.
    """
    tables = policy_tables(game, policies)
    return solver_for(game).payoff((tables[0], tables[1]), game.rewards())
