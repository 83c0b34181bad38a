"""A Dask frame as a source. Its workers run the query on each partition, and merge the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..groups import pooled
from ._part import Part, frame_part
from ._query import SUMS, check_size
from ._source import HEAD_ROWS, PLACE_BITS, Headers, Source

_FAN_IN = 8
_AVERAGES = ("outcome_mean", "outcome_variance_mean")
_EXAMPLES = ("place", "outcome", "outcome_variance")


def is_dask(source: Any) -> bool:
    return hasattr(source, "map_partitions")


def dask_parts(frame: Any) -> tuple[Any, list[Part]]:
    """The frame with any named index as a column, and a part for each partition. Each holds the head."""
    frame = frame if frame.index.name in (None, *frame.columns) else frame.reset_index()
    head = frame.partitions[0].map_partitions(pd.DataFrame.head, HEAD_ROWS, meta=frame._meta).compute()
    return frame, [frame_part(head, f"partition {i} of the plays") for i in range(frame.npartitions)]


@dataclass(frozen=True)
class Partitions(Source):
    """The rows of a Dask `frame`."""

    frame: Any = field(default=None, kw_only=True)
    is_in_order: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return "the plays"

    def fetch(
        self,
        query: str,
        *,
        numbered: bool = False,
        by: str | None = None,
        where: str = "true",
        compact: bool = False,
    ) -> pd.DataFrame:
        """As `Source.fetch`, with the rows always numbered. Those of one id are first brought together."""
        from dask.delayed import delayed

        names = list(dict.fromkeys(name for own in self.headers.values() for name in own))
        chosen = self.frame[[self.frame.columns[self.parts[0].position(name)] for name in names]]
        job = _Job(names, self.headers, tuple(self.missing), self.verbatim, self.allowed, self.filtered)
        rows = chosen.map_partitions(job.keyed, by, where, meta=job.keyed(chosen._meta, by, where))
        if by is not None:
            rows = rows.shuffle("key", shuffle_method="tasks")
        results = [delayed(job.run)(partition, query) for partition in rows.to_delayed()]
        while len(results) > 1:
            results = [delayed(_merged)(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
        result: pd.DataFrame = results[0].compute()
        return result


@dataclass(frozen=True)
class _Job:
    """What a worker needs to read a partition whose columns are `names`."""

    names: list[str]
    headers: Headers
    missing: tuple[str, ...]
    verbatim: bool
    allowed: Mapping[str, Sequence[str]]
    filtered: bool

    def _source(self, cells: pd.DataFrame) -> Source:
        return Source(
            [Part("the plays", self.names, len(cells), cells)],
            self.headers,
            self.missing,
            self.verbatim,
            self.allowed,
            self.filtered,
        )

    def keyed(
        self, frame: pd.DataFrame, by: str | None, where: str, partition_info: Any = None
    ) -> pd.DataFrame:
        """The rows `where` something holds, each with its `place` and a `key` that its id gives."""
        frame = frame.set_axis([f"c{i}" for i in range(len(self.names))], axis=1).reset_index(drop=True)
        start = (partition_info["number"] if partition_info else 0) << PLACE_BITS
        if by is None:
            return frame.assign(place=start + np.arange(len(frame)), key=0)
        query = f'SELECT place, hash("{by}"::VARCHAR) AS key FROM plays'
        found = self._source(frame).fetch(query, numbered=True, where=where)
        rows = found["place"].to_numpy(np.int64)
        return frame.take(rows).assign(place=start + rows, key=found["key"].to_numpy())

    def run(self, frame: pd.DataFrame, query: str) -> pd.DataFrame:
        return self._source(frame.drop(columns="key").set_index("place")).fetch(query, numbered=True)


def _merged(*results: pd.DataFrame) -> pd.DataFrame:
    """Several results as one. Where they are tallies, equal rows are added up."""
    frame = pd.concat([one for one in results if len(one)] or results[:1], ignore_index=True)
    if "rows" not in frame or frame.empty:
        return frame
    frame = frame.sort_values("place", ignore_index=True)
    totals = (*SUMS, *_AVERAGES, *_EXAMPLES, "outcome_spread")
    keys = [name for name in frame if name not in totals]
    groups = frame.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    merged = frame.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)

    def values(name: str) -> Any:
        return frame[name].to_numpy(float, na_value=np.nan) if name in frame else np.zeros(len(frame))

    for name in frame.columns.intersection(list(SUMS)):
        merged[name] = frame[name].groupby(groups).sum()
    for name in frame.columns.intersection(list(_AVERAGES)):
        merged[name], spread = pooled(groups, values("rows"), values(name), values("outcome_spread"))
        if name == "outcome_mean":
            merged["outcome_spread"] = spread
    check_size(len(merged))
    return merged
