"""Dependence within clusters of plays, such as those of one player."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...envs._checks import Floats
from ._likelihood import Point
from ._model import Model


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each block's counts split by cluster, as a sparse (entries, clusters) matrix."""

    tables: tuple[sparse.csr_array, ...]

    @classmethod
    def of(cls, model: Model) -> "Clusters | None":
        """The clusters that the settings ask for. Equal cluster ids in pooled plays are one cluster."""
        asked = model.settings.cluster
        ids = [data.episode if asked == "episode" else data.cluster for data in model.data]
        if asked is False or (asked is None and all(each is None for each in ids)):
            return None
        present = [each for each in ids if each is not None]
        if len(present) < len(ids):
            raise ValueError(
                f"clustering needs the column {'episode' if asked == 'episode' else 'cluster'!r} in all plays"
            )
        if asked == "episode":
            present = [each.astype(np.int64) * len(ids) + i for i, each in enumerate(present)]
        names = np.unique(np.concatenate(present))
        tables = []
        for block, game, data, own in zip(
            model.likelihood.blocks, model.games, model.data, present, strict=True
        ):
            places = block.engine.split(np.arange(block.engine.size, dtype=float))
            table = sparse.csr_array((block.engine.size, len(names)))
            for seat in (0, 1) if model.settings.seat is None else (model.settings.seat,):
                rows, cells = data.decisions(game, seat)
                where = places[seat].ravel()[cells].astype(np.intp), np.searchsorted(names, own[rows])
                table += sparse.csr_array((data.multiplicity[rows], where), table.shape)
            tables.append(table)
        clusters = cls(tuple(tables))
        if np.count_nonzero(clusters.shares) < 2:
            raise ValueError(
                "the plays have one cluster, and their variation needs two or more; pass cluster=False"
            )
        return clusters

    @property
    def shares(self) -> Floats:
        """Each cluster's share of all decisions."""
        sizes = sum(table.sum(axis=0) for table in self.tables)
        return np.asarray(sizes / np.sum(sizes))

    @property
    def df(self) -> float:
        """The degrees of freedom of a variance between clusters: one less than their effective number."""
        return max(1 / float(self.shares @ self.shares) - 1, 1.0)

    def score_covariance(self, point: Point) -> Floats:
        """The covariance of the score, from the clusters' own scores, each corrected for its leverage."""
        scores = np.zeros((len(self.shares), len(point.theta)))
        for block, state, table in zip(point.likelihood.blocks, point.states, self.tables, strict=True):
            scores += sum(block.map_jacobian(point.theta, state, lambda rows, j, t=table: t[rows].T @ j))
        scores -= np.outer(self.shares, scores.sum(axis=0))
        return np.asarray(scores.T @ (scores / (1 - self.shares)[:, None]))

    def design_effect(self, point: Point) -> float:
        """How much more the observed frequencies vary than independent plays would (Rao and Scott 1981)."""
        observed = expected = 0.0
        for block, table in zip(point.likelihood.blocks, self.tables, strict=True):
            owner, start = np.empty(block.engine.size), 0
            for view in block.engine.split(owner):
                view[:] = start + np.arange(view[..., 0].size).reshape(*view.shape[:2], 1)
                start += view[..., 0].size
            entries = np.arange(len(owner))
            gather = sparse.csr_array((np.ones(len(owner)), (owner.astype(np.intp), entries)))
            by_point = gather @ table
            totals, squares = np.maximum(by_point.sum(axis=1), 1e-100), (by_point * by_point).sum(axis=1)
            observed += (table * table).sum(axis=1) @ (1 / np.maximum(block.counts, 1e-100)) - squares @ (
                1 / totals
            )
            actions = np.maximum(gather @ (block.counts > 0) - 1, 0)
            expected += actions @ ((totals - squares / totals) / np.maximum(totals - 1, 1))
        return max(float(observed / expected), 1.0) if expected > 0 else 1.0
