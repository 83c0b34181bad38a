"""A long log reduced to its distinct rows: by DuckDB for files, and on the workers for a Dask frame.

Cells are grouped as they are written. Their meaning is left to the code that reads a short table.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .._checks import Ints, Pair
from .._groups import pooled
from ._part import PLACE_BITS, Part
from ._sql import Query, fetch
from ._table import Table, columns_of

MAX_GROUPS = 20_000_000
#: Checksums are compared modulo this, which is also the odds against a fault passing unseen.
CHECKSUM = 1 << 32
_TOTALS = {"rows": "sum", "place": "min", "enters": "sum", "leaves": "sum"}
_SUMMARIES = (*_TOTALS, "outcome", "outcome_variance")
_ID = "if(typeof(episode) = 'VARCHAR', hash(lower(trim(episode::VARCHAR))), hash(episode))"
_STEP = "TRY_CAST(step AS DOUBLE)"
_FAN_IN = 8


@dataclass(frozen=True)
class Plan:
    """How to reduce a log.

    Attributes:
        headers: The user's column for each role.
        steps: Keep the step. In a stationary game it only orders an episode, and may never repeat.
        linked: Sort each episode, to give each row the columns that `_episodes.link` describes.
        span: The steps at which episodes seem to start and stop, with which they are checked without a sort.
            Rows that are `linked` are then taken as they come. That is right unless some row has a `gap`
            of 0, or is `stray`: it follows another episode, yet is no start. Otherwise each group gets
            the checksums that `_episodes.chained` describes. Neither sees `restarts`.
        last: The step at which `linked` rows are marked `closes`, where the step itself is not kept.
        apart: Each file has episodes of its own.
        numbered: Keep each group's first row number, which takes longer.
    """

    headers: dict[str, str]
    steps: bool
    linked: bool
    span: Pair[int] | None = None
    last: int | None = None
    apart: bool = False
    numbered: bool = False

    @property
    def columns(self) -> dict[str, str]:
        """The `headers` that are read."""
        followed = self.linked or self.span is not None
        needless = {"reward"} | (set() if followed else {"episode"} if self.steps else {"episode", "step"})
        return {role: name for role, name in self.headers.items() if role not in needless}

    def sql(self, rows: str) -> str:
        """The query that groups `rows`, which has a column for each role, and `part` and `place`."""
        roles = self.columns
        keys = [role for role in roles if role not in ("episode", "step", *_SUMMARIES)]
        sums = ["count(*) AS rows", "min(place) AS place" if self.numbered else "0 AS place"]
        if "outcome" in roles:
            mean = "coalesce(TRY_CAST(outcome AS DOUBLE), TRY_CAST(outcome::VARCHAR AS BOOLEAN)::DOUBLE)"
            within = "TRY_CAST(outcome_variance AS DOUBLE)"
            sound = f"isfinite({mean})"
            keys.append(_fault("outcome", sound))
            spread = f"var_pop(CASE WHEN {sound} THEN {mean} END)"
            if "outcome_variance" in roles:
                keys.append(_fault("outcome_variance", f"isfinite({within}) AND {within} >= 0"))
                spread += f" + avg({within})"
            sums += [f"avg({mean}) AS outcome", f"{spread} AS outcome_variance"]
        if self.steps and ("step" in roles or self.linked):
            keys.append("step")
        if self.linked:
            rows, links = self._link(rows)
            keys += links
        elif self.span is not None:
            keys += [
                f"{_STEP} = {step:d} AS {name}"
                for name, step in zip(("opens", "closes"), self.span, strict=True)
            ]
            for name, step in (("enters", _STEP), ("leaves", f"{_STEP} + 1")):
                # Where the step is a key, it need not be hashed in. The hash of 0 is 0, hence the ~.
                token = f"~{_ID}" if self.steps else f"~hash({_ID}, {step})"
                sums.append(f"(sum({token}) % {CHECKSUM})::BIGINT AS {name}")
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        return (
            f"SELECT {', '.join(keys + sums)} FROM ({rows}) "
            f"GROUP BY {positions} ORDER BY {positions} LIMIT {MAX_GROUPS + 1}"
        )

    def _link(self, rows: str) -> tuple[str, list[str]]:
        """`rows` with what follows each in its episode, and the keys that this adds."""
        carried = [role for role in self.columns if role == "state" or role.startswith("context_")]
        columns = [f"lead({role}) OVER w AS then_{role}" for role in carried]
        named = "if(typeof(episode) = 'VARCHAR', trim(episode::VARCHAR) <> '', episode IS NOT NULL)"
        keys = [*(f"then_{role}" for role in carried), "gap", _fault("episode", named)]
        stepped = "step" in self.columns
        order = _STEP if stepped else "place"
        window = f"PARTITION BY id{', part' if self.apart else ''} ORDER BY rank"
        if stepped:
            gap = "least(2, greatest(0, lead(rank) OVER w - rank))"
            columns.append(f"CASE WHEN lead(id) OVER w = id THEN {gap} END AS gap")
            keys.append(_fault("step", "rank >= 0 AND rank = floor(rank)"))
            keys += [] if self.last is None or self.steps else [f"rank = {self.last:d} AS closes"]
        else:
            columns.append("row_number() OVER w - 1 AS step")
            columns.append("CASE lead(part) OVER w = part WHEN true THEN 1 WHEN false THEN -1 END AS gap")
        if self.span is not None:
            window = ""
            columns.append(f"lag(id) OVER w IS DISTINCT FROM id AND rank <> {self.span[0]:d} AS stray")
            keys.append("stray")
        ranked = f"SELECT *, {_ID} AS id, {order} AS rank FROM ({rows})"
        return f"SELECT *, {', '.join(columns)} FROM ({ranked}) WINDOW w AS ({window})", keys


def _fault(role: str, sound: str) -> str:
    """A key that keeps a faulty cell, after a "!", of a column that is otherwise summed up or left out."""
    return f"CASE WHEN {sound} THEN NULL ELSE concat('!', trim({role}::VARCHAR)) END AS fault_{role}"


def tally(parts: Sequence[Part], plan: Plan, dask_frame: Any = None) -> Table:
    """The distinct rows of `parts`, with how many `rows` each stands for."""
    if dask_frame is not None:
        groups = _on_workers(dask_frame, parts[0], replace(plan, numbered=True))
        return Table(columns_of(groups), plan.headers, parts, lambda: groups["place"].to_numpy())

    @cache
    def places() -> Ints:
        return _in_files(parts, replace(plan, numbered=True))["place"].to_numpy()

    return Table(columns_of(_in_files(parts, plan)), plan.headers, parts, places)


def restarts(parts: Sequence[Part], plan: Plan, dask_frame: Any = None) -> bool:
    """Whether some episode has its first step twice, within one file or anywhere in a Dask frame."""
    assert plan.span is not None
    headers = {role: plan.headers[role] for role in ("episode", "step")}
    starts = f"FROM ({{}}) WHERE {_STEP} = {plan.span[0]:d}".format
    if dask_frame is not None:
        rows = _by_role(dask_frame, parts[0], headers)
        ids = rows.map_partitions(
            _queried, f"SELECT {_ID} AS id {starts('FROM plays')}", meta={"id": "uint64"}
        )["id"]
        return bool(ids.value_counts(sort=False, split_out=ids.npartitions).max().compute() > 1)
    for i, part in enumerate(parts):
        (sql, values), frames = _rows(parts, [i], headers, False)
        # Ids that are rising numbers cannot repeat, which takes no memory to see.
        rises = "(n > lag(n, 1, '-inf') OVER ())"
        falls = f"SELECT TRY_CAST(episode AS DOUBLE) AS n {starts(sql)} QUALIFY {rises} IS NOT TRUE LIMIT 1"
        twice = f"SELECT 1 {starts(sql)} HAVING count(*) > count(DISTINCT {_ID})"
        if all(len(fetch(Query(query, values), part.name, frames)) for query in (falls, twice)):
            return True
    return False


def repeats(parts: Sequence[Part], column: str, dask_frame: Any = None) -> bool:
    """Whether `column` has several ids, and some id is in several rows."""
    if dask_frame is not None:
        ids = _by_role(dask_frame, parts[0], {"episode": column})["episode"].dropna()
        return bool(1 < ids.nunique().compute() < len(ids))
    (sql, values), frames = _rows(parts, range(len(parts)), {"episode": column}, False)
    query = f"SELECT count(DISTINCT episode) BETWEEN 2 AND count(episode) - 1 FROM ({sql})"
    return bool(fetch(Query(query, values), parts[0].name, frames).to_numpy().item())


def _rows(
    parts: Sequence[Part], batch: Iterable[int], headers: dict[str, str], numbered: bool
) -> tuple[Query, dict[str, pd.DataFrame]]:
    """The rows of some parts, with their `part` and `place`, and the frames that the query names."""
    selects, values, frames = [], [], {}
    for i in batch:
        if parts[i].scan is None:
            frames[f"part_{i}"] = _prepared(
                pd.DataFrame(parts[i].read(headers), copy=False), list(headers), i
            )
            selects.append(f"SELECT *, {i} AS part FROM part_{i}")
            continue
        query = parts[i].select(list(headers.values()), list(headers))
        place = f"{i << PLACE_BITS} + row_number() OVER ()" if numbered else "0"
        selects.append(f"SELECT *, {place} AS place, {i} AS part FROM ({query.sql})")
        values += query.values
    return Query(" UNION ALL ".join(selects), values), frames


def _in_files(parts: Sequence[Part], plan: Plan) -> pd.DataFrame:
    numbered = plan.numbered or (plan.linked and "step" not in plan.columns)
    indices = range(len(parts))
    tallies: list[pd.DataFrame] = []
    for batch in [list(indices)] if plan.linked else [[i] for i in indices]:
        (sql, values), frames = _rows(parts, batch, plan.columns, numbered)
        tallies.append(fetch(Query(plan.sql(sql), values), parts[batch[0]].name, frames))
        if len(tallies) == _FAN_IN:
            tallies = [_merged(*tallies)]
    return _merged(*tallies)


def _prepared(frame: pd.DataFrame, roles: list[str], part: int) -> pd.DataFrame:
    """A frame with its columns named by role, a single type in each, and each row's `place`."""
    frame = frame.set_axis(roles, axis=1)
    frame = frame.astype({role: "string" for role in roles if frame[role].dtype == object})
    return frame.assign(place=(part << PLACE_BITS) + frame.index.to_numpy(np.int64)).reset_index(drop=True)


def _merged(*tallies: pd.DataFrame) -> pd.DataFrame:
    frame = pd.concat([one for one in tallies if len(one)] or tallies[:1], ignore_index=True)
    if len(tallies) > 1 and len(frame):
        keys = [str(name) for name in frame if name not in _SUMMARIES]
        groups = frame.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        sums = frame.groupby(groups).agg({name: how for name, how in _TOTALS.items() if name in frame})
        if "outcome" in frame:
            moments = (frame[name].to_numpy(float, na_value=np.nan) for name in ("rows", *_SUMMARIES[-2:]))
            with np.errstate(invalid="ignore"):
                sums["outcome"], sums["outcome_variance"] = pooled(groups, *moments)
        frame = frame[keys].iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True).join(sums)
    if len(frame) > MAX_GROUPS:
        raise ValueError(
            f"the plays have over {MAX_GROUPS:,} distinct rows, whose counts would need more than "
            f"{64 * frame.shape[1] * MAX_GROUPS / 2**30:.0f} GiB; use fewer clusters or contexts. "
            "Episodes of several rounds are clusters, unless you give --no-cluster "
            '(columns={"cluster": None} in Python)'
        )
    return frame


def dask_parts(frame: Any, name: str, head: int) -> list[Part]:
    """A part for each partition. Only the first `head` rows of the first can be loaded."""
    first = frame.partitions[0].map_partitions(pd.DataFrame.head, head, meta=frame.dtypes.to_dict())
    header = [str(column).strip() for column in frame.columns]
    parts = [Part(f"partition {i} of {name}", header, 0) for i in range(frame.npartitions)]
    parts[0].load = lambda _: first.compute().reset_index(drop=True).set_axis(range(len(header)), axis=1)
    return parts


def _on_workers(frame: Any, part: Part, plan: Plan) -> pd.DataFrame:
    from dask.delayed import delayed

    frame = _by_role(frame, part, plan.columns)
    if plan.linked:
        frame = frame.shuffle("episode", shuffle_method="tasks")
    sql = plan.sql("SELECT *, 0 AS part FROM plays")
    tallies = [delayed(_queried)(partition, sql) for partition in frame.to_delayed()]
    while len(tallies) > 1:
        tallies = [delayed(_merged)(*tallies[i : i + _FAN_IN]) for i in range(0, len(tallies), _FAN_IN)]
    return _merged(tallies[0].compute())


def _by_role(frame: Any, part: Part, headers: dict[str, str]) -> Any:
    """A Dask frame whose partitions are `_prepared`."""
    columns = [frame.columns[i] for i in part.positions(list(headers.values()))]
    frame = frame[list(dict.fromkeys(columns))]
    meta = _partition(frame._meta, columns, list(headers))
    return frame.map_partitions(_partition, columns, list(headers), meta=meta)


def _partition(
    frame: pd.DataFrame, columns: list[Any], roles: list[str], partition_info: Any = None
) -> pd.DataFrame:
    number = partition_info["number"] if partition_info else 0
    frame = _prepared(frame[columns].reset_index(drop=True), roles, number)
    if "episode" in roles and frame["episode"].dtype.kind not in "iuf":
        frame["episode"] = frame["episode"].astype("string").str.strip().str.lower()
    return frame


def _queried(frame: pd.DataFrame, sql: str) -> pd.DataFrame:
    return fetch(Query(sql, []), "the plays", {"plays": frame})
