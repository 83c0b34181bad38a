"""Exact scores of the players' policies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr

from ..envs.checks import Eta, Floats, player_precisions
from ..envs.game import Game
from ..envs.progress import announced
from .equilibrium import solver_for
from .policies import checked_game, policy_tables


@announced("Finding best responses")
def exploitability(game: Game, policies: Any, eta: Eta | None = None) -> float:
    """What a best response gains, averaged over the seats: NashConv over their number, as in OpenSpiel.

    In a zero-sum game it is

        (max over mu' of V(mu', nu)  -  min over nu' of V(mu, nu')) / 2

    Args:
        policies: An equilibrium, a result of training, or for each seat anything that `tabulate` takes.
        eta: Left out, V is the expected discounted payoff, and only a Nash equilibrium scores 0. Given, V has
            the entropy terms of the default concept, and only a QRE at this `eta` scores 0.
    """
    if not checked_game(game).zero_sum:
        return float(gains(game, policies, eta).mean())
    pair = None if eta is None else player_precisions(eta, 2)
    (mu, nu), solver, rewards = policy_tables(game, policies), solver_for(game), game.rewards()
    (_, most), (_, least) = solver.respond(rewards, 0, nu, pair), solver.respond(rewards, 1, mu, pair)
    return max(0.0, (most - least) / 2)


@announced("Finding best responses")
def gains(game: Game, policies: Any, eta: Eta | None = None) -> Floats:
    """(players,): what each one gains by a best response to the others. Their sum is NashConv.

    The arguments are those of `exploitability`, which is their mean. A tree takes no `eta`.

    Example:
        >>> from quantal import envs
        >>> gains(envs.normal_form_game([[3, 0], [5, 1]], [[3, 5], [0, 1]]), [[1, 0], [0, 1]])
        array([1., 0.])
    """
    tables, solver = policy_tables(game, policies), solver_for(game)
    etas = soft_precisions(game, eta)
    found = np.empty(game.players)
    for seat, rewards in enumerate(game.player_rewards()):
        counted = rewards
        if etas is not None:
            if game.zero_sum:
                rewards = rewards - _entropy(game, tables, 1 - seat) / etas[1 - seat]
            counted = rewards + _entropy(game, tables, seat) / etas[seat]
        _, best = solver.best_response(rewards, seat, tables, None if etas is None else etas[seat])
        found[seat] = max(0.0, best - solver.payoff(tables, counted))
    return found


def soft_precisions(game: Game, eta: Eta | None) -> tuple[float, ...] | None:
    """Each player's precision for soft responses whose value holds its own entropy; None for pure ones."""
    if eta is not None and not game.simultaneous:
        raise ValueError(
            "in a tree, eta applies only to exploitability and best_response, and only if the tree is "
            "zero-sum; leave it out to get pure best responses"
        )
    return None if eta is None else player_precisions(eta, game.players)


def _entropy(game: Game, policies: Sequence[Floats], seat: int) -> Floats:
    """The entropy of a seat's policy, as a reward (steps, S, 1, ..., 1)."""
    return np.expand_dims(entr(policies[seat]).sum(axis=-1), tuple(range(2, 2 + game.players)))


@announced("Evaluating the policies")
def payoffs(game: Game, policies: Any) -> Floats:
    """(players,): each one's expected discounted payoff, without entropy.

    Args:
        policies: As for `exploitability`. The pair `(first, second)` of two results is cross-play:
            seat 0 of the first against seat 1 of the second.
    """
    tables, solver = policy_tables(game, policies), solver_for(game)
    return solver.payoffs(tables, solver.game_rewards())


def payoff(game: Game, policies: Any) -> float:
    """Player 0's part of `payoffs`."""
    return float(payoffs(game, policies)[0])
