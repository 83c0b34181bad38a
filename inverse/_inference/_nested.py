"""Clusters within groups that each have an eta. Each eta then rests on its own group's clusters alone."""

from collections.abc import Iterator

import numpy as np

from ...envs.checks import Floats
from .._model._problem import Problem
from .._statistics._clusters import Partition, indicator

#: The degrees of freedom below which the clusters cannot measure an eta's variation.
FEWEST = 0.5


def within_groups(problem: Problem, gradients: Floats) -> tuple[float, float]:
    """How much the clusters understate the variance of some functions, and the degrees of freedom left.

    The scores of a group's n clusters sum to 0, so they give n / (n - 1) and n - 1.
    """
    assert problem.clusters is not None
    factor, df, model = 1.0, problem.clusters.df, problem.grouped
    if model is None or model.are_seats or not (rows := gradients[:, model.eta_places]).any():
        return factor, df
    if model.first_eta is not None:  # the others are measured against the first
        rows = np.column_stack([-rows.sum(axis=1), rows])
    for partition in problem.clusters.partitions:
        if partition.ways == 1:
            weights, kept = _influence(problem, partition, rows)
            factor = max(factor, (1 - float(partition.shares @ partition.shares)) / max(kept, 1e-9))
            df = min(df, kept / float(weights @ weights))
    return factor, df


def require_several_clusters(problem: Problem) -> None:
    """Refuse a group whose plays are all, or nearly all, of one cluster."""
    if problem.clusters is None or problem.groups is None or problem.groups.are_seats:
        return
    for partition in problem.clusters.partitions:
        for name, row in zip(problem.groups.names, np.eye(len(problem.groups.names)), strict=True):
            weights, kept = _influence(problem, partition, row[None])
            if partition.ways == 1 and kept / (weights @ weights) < FEWEST:
                raise ValueError(
                    f"the plays behind {name} are those of one cluster, and their variation needs several; "
                    "make the groups larger, or pass cluster=False to take a group's plays as independent"
                )


def _influence(problem: Problem, partition: Partition, rows: Floats) -> tuple[Floats, float]:
    """Each cluster's share of the variance of `rows @ etas`, and the share of that which residuals keep."""
    tables = list(_tables(problem, partition))
    inverse = np.linalg.pinv(sum(shares.T * plays.sum(axis=0) @ shares for plays, shares in tables))
    strengths, mixtures = np.linalg.eigh(rows @ inverse @ rows.T)
    real = strengths > 1e-12 * strengths[-1]
    moves = inverse @ rows.T @ (mixtures[:, real] / np.sqrt(strengths[real] * real.sum()))
    weights, lost = np.zeros(len(partition.shares)), 0.0
    for move in moves.T:
        pulls = sum(plays @ (shares * (shares @ move)[:, None]) for plays, shares in tables)
        weights += pulls @ move
        lost += float(np.sum(pulls @ inverse * pulls))
    return weights, 1 - lost


def _tables(problem: Problem, partition: Partition) -> Iterator[tuple[Floats, Floats]]:
    """For each game, each cluster's plays in each state, and the states' shares of the etas."""
    assert problem.groups is not None
    for data, members, shares in zip(problem.data, partition.members, problem.groups.shares, strict=True):
        states = np.zeros(len(data), int) if len(shares) == 1 or data.state is None else data.state
        yield members @ indicator(states, len(shares)), shares
