"""Plays without sampling noise, for the studies and the tests."""

import numpy as np
from scipy import sparse

from quantal import envs


def expected_plays(game, policies, episodes):
    """Each seat's expected counts in `episodes` of `agents.rollout`, in a Markov game or a tree."""
    simulator = game.simulator
    states, moves = len(simulator.initial), simulator.kernel
    if moves is not None:
        starts = moves.indptr[np.arange(moves.shape[0] + 1)]
        moves = sparse.csr_array((moves.data, moves.indices, starts), shape=moves.shape)
    counts = [np.zeros(np.shape(policy)) for policy in policies]
    reach = episodes * simulator.initial
    for step in range(simulator.max_steps):
        reach = np.where(simulator.terminal, 0, reach)
        if reach.sum() < 1e-16 * episodes:
            break
        row, choices = step % game.steps, []
        for table, policy, points in zip(counts, policies, simulator.points, strict=True):
            moving = points >= 0
            chances = np.zeros((states, table.shape[-1]))
            chances[moving], chances[~moving, 0] = policy[row, points[moving]], 1
            np.add.at(table[row], points[moving], reach[moving, None] * chances[moving])
            choices.append(chances)
        if moves is not None:
            flows = np.einsum("s,sa,sb->sab", reach, choices[0], _reply(game, choices)).ravel()
            first = step * len(flows) % moves.shape[0]  # transitions may have a block of rows for each step
            reach = flows @ moves[first : first + len(flows)]
    return envs.Rollouts.from_counts(*counts)


def _reply(game, choices):
    """The chance of each joint action of the seats after the first. In a tree only one of them moves."""
    reply = choices[1]
    for own, points in zip(choices[2:], game.simulator.points[2:], strict=True):
        if game.simultaneous:
            reply = (reply[:, :, None] * own[:, None]).reshape(len(own), -1)
        else:
            width = max(reply.shape[1], own.shape[1])
            reply, own = (np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in (reply, own))
            reply = np.where(points[:, None] >= 0, own, reply)
    return reply
