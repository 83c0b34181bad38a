"""Instruments that need no learning, and the test of recorded probabilities."""

import numpy as np
from scipy.special import chdtrc

from ...envs.checks import Floats, Ints
from .._statistics._tests import NOT_TESTABLE, Test
from ._players import Player

#: An action has an instrument of its own only if it is among the commonest, and is taken and passed over so
#: often. A rarer one's moment is too skewed for chi-squared.
MOST_ACTIONS, FEWEST_CHOICES = 10, 30
#: An instrument is dropped if the others leave less than this share of its variance.
REDUNDANT = 1e-6


def plain_instruments(player: Player) -> Floats:
    """(rows, k): the log-probability, and whether each common action is taken; all centred."""
    counts = np.bincount(player.action[player.chooses], minlength=player.logs.shape[1])
    actions = _common(player, counts)
    taken = (player.action[:, None] == actions) - player.policy[:, actions]
    return np.hstack([player.centred(player.bounded_logs[..., None]).round(12), taken])


def whitening(gram: Floats, most: int | None = None) -> Floats:
    """W with W' gram W = I, from the first `most` columns that are not redundant, by Gram-Schmidt."""
    basis = np.empty((len(gram), 0))
    for unit in np.eye(len(gram)):
        rest = unit - basis @ (basis.T @ gram @ unit)
        variance = rest @ gram @ rest
        if variance > REDUNDANT * (unit @ gram @ unit) > 0 and basis.shape[1] != most:
            basis = np.column_stack([basis, rest / np.sqrt(variance)])
    return basis


def recorded_policy_test(player: Player) -> Test:
    """The score test of a recorded policy against another temperature, and a bonus for each common action."""
    policy, logs = player.policy[player.chooses], player.bounded_logs[player.chooses]
    actions, taken = _common(player, policy.sum(axis=0)), player.action[player.chooses]
    logs = (logs - np.sum(policy * logs, axis=1, keepdims=True)).round(12)
    shares, across = policy[:, actions], np.sum(policy * logs, axis=0)[actions]
    score = np.append(
        (taken[:, None] == actions).sum(0) - shares.sum(0), logs[np.arange(len(logs)), taken].sum()
    )
    among = np.diag(shares.sum(axis=0)) - shares.T @ shares
    information = np.block([[among, across[:, None]], [across, np.sum(policy * logs**2)]])
    parts = score @ whitening(information)
    statistic = float(parts @ parts)
    return (
        Test(statistic, len(parts), float(chdtrc(len(parts), statistic)), "X2")
        if len(parts)
        else NOT_TESTABLE
    )


def _common(player: Player, counts: Floats | Ints) -> Ints:
    """The actions that get an instrument each, from the commonest down."""
    offered = np.isfinite(player.logs[player.chooses]).sum(axis=0)
    order = np.argsort(-counts, kind="stable")[:MOST_ACTIONS]
    return np.asarray(order[np.minimum(counts, offered - counts)[order] >= FEWEST_CHOICES])
