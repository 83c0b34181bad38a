"""A long log reduced to its distinct rows: by DuckDB for files, and on the workers for a Dask frame.

Cells are grouped as they are written. Their meaning is left to the code that reads a short table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .._checks import Ints
from .._groups import pooled
from ._part import PLACE_BITS, Part
from ._sql import Query, fetch
from ._table import Table, columns_of

MAX_GROUPS = 20_000_000
_SUMMARIES = ("rows", "place", "outcome", "outcome_variance")
_FAN_IN = 8


@dataclass(frozen=True)
class Plan:
    """How to reduce a log.

    Attributes:
        headers: The user's column for each role.
        steps: Keep the step. In a stationary game it only orders an episode, and may never repeat.
        linked: Sort each episode, to give each row the columns that `_episodes.link` describes.
        first_step: Link rows as they come, without a sort. That is right unless some row has a `gap` of 0,
            or is `stray`: it follows another episode, yet its step is not this one.
        apart: Each file has episodes of its own.
        numbered: Keep each group's first row number, which takes longer.
    """

    headers: dict[str, str]
    steps: bool
    linked: bool
    first_step: int | None = None
    apart: bool = False
    numbered: bool = False

    @property
    def roles(self) -> list[str]:
        needless = {"reward"} | (set() if self.linked else {"episode"} if self.steps else {"episode", "step"})
        return [role for role in self.headers if role not in needless]

    def sql(self, rows: str) -> str:
        """The query that groups `rows`, which has a column for each role, and `part` and `place`."""
        roles = self.roles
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
        positions = ", ".join(str(i + 1) for i in range(len(keys)))
        return (
            f"SELECT {', '.join(keys + sums)} FROM ({rows}) "
            f"GROUP BY {positions} ORDER BY {positions} LIMIT {MAX_GROUPS + 1}"
        )

    def _link(self, rows: str) -> tuple[str, list[str]]:
        """`rows` with what follows each in its episode, and the keys that this adds."""
        carried = [role for role in self.roles if role == "state" or role.startswith("context_")]
        columns = [f"lead({role}) OVER w AS then_{role}" for role in carried]
        named = "if(typeof(episode) = 'VARCHAR', trim(episode::VARCHAR) <> '', episode IS NOT NULL)"
        keys = [*(f"then_{role}" for role in carried), "gap", _fault("episode", named)]
        episode = "if(typeof(episode) = 'VARCHAR', hash(lower(trim(episode::VARCHAR))), hash(episode))"
        stepped = "step" in self.roles
        order = "TRY_CAST(step AS DOUBLE)" if stepped else "place"
        window = f"PARTITION BY id{', part' if self.apart else ''} ORDER BY rank"
        if stepped:
            gap = "least(2, greatest(0, lead(rank) OVER w - rank))"
            columns.append(f"CASE WHEN lead(id) OVER w = id THEN {gap} END AS gap")
            keys.append(_fault("step", "rank >= 0 AND rank = floor(rank)"))
        else:
            columns.append("row_number() OVER w - 1 AS step")
            columns.append("CASE lead(part) OVER w = part WHEN true THEN 1 WHEN false THEN -1 END AS gap")
        if self.first_step is not None:
            window = ""
            columns.append(f"lag(id) OVER w IS DISTINCT FROM id AND rank <> {self.first_step:d} AS stray")
            keys.append("stray")
        ranked = f"SELECT *, {episode} AS id, {order} AS rank FROM ({rows})"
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


def _in_files(parts: Sequence[Part], plan: Plan) -> pd.DataFrame:
    roles, names = plan.roles, [plan.headers[role] for role in plan.roles]
    numbered = plan.numbered or (plan.linked and "step" not in roles)
    indices = range(len(parts))
    tallies: list[pd.DataFrame] = []
    for batch in [list(indices)] if plan.linked else [[i] for i in indices]:
        selects, values, frames = [], [], {}
        for i in batch:
            if parts[i].scan is None:
                columns = parts[i].read(dict(zip(roles, names, strict=True)))
                frames[f"part_{i}"] = _prepared(pd.DataFrame(columns, copy=False), roles, i)
                selects.append(f"SELECT *, {i} AS part FROM part_{i}")
                continue
            query = parts[i].select(names, roles)
            place = f"{i << PLACE_BITS} + row_number() OVER ()" if numbered else "0"
            selects.append(f"SELECT *, {place} AS place, {i} AS part FROM ({query.sql})")
            values += query.values
        query = Query(plan.sql(" UNION ALL ".join(selects)), values)
        tallies.append(fetch(query, parts[batch[0]].name, frames))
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
        sums = frame.groupby(groups).agg({"rows": "sum", "place": "min"})
        if "outcome" in frame:
            moments = (frame[name].to_numpy(float, na_value=np.nan) for name in ("rows", *_SUMMARIES[2:]))
            with np.errstate(invalid="ignore"):
                sums["outcome"], sums["outcome_variance"] = pooled(groups, *moments)
        frame = frame[keys].iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True).join(sums)
    if len(frame) > MAX_GROUPS:
        raise ValueError(
            f"the plays have over {MAX_GROUPS:,} distinct rows, whose counts would need more than "
            f"{64 * frame.shape[1] * MAX_GROUPS / 2**30:.0f} GiB; use fewer clusters or contexts"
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

    columns = [frame.columns[i] for i in part.positions([plan.headers[role] for role in plan.roles])]
    frame = frame[list(dict.fromkeys(columns))]
    meta = _partition(frame._meta, columns, plan.roles)
    frame = frame.map_partitions(_partition, columns, plan.roles, meta=meta)
    if plan.linked:
        frame = frame.shuffle("episode", shuffle_method="tasks")
    tallies = [delayed(_reduced)(partition, plan) for partition in frame.to_delayed()]
    while len(tallies) > 1:
        tallies = [delayed(_merged)(*tallies[i : i + _FAN_IN]) for i in range(0, len(tallies), _FAN_IN)]
    return _merged(tallies[0].compute())


def _partition(
    frame: pd.DataFrame, columns: list[Any], roles: list[str], partition_info: Any = None
) -> pd.DataFrame:
    number = partition_info["number"] if partition_info else 0
    frame = _prepared(frame[columns].reset_index(drop=True), roles, number)
    if "episode" in roles and frame["episode"].dtype.kind not in "iuf":
        frame["episode"] = frame["episode"].astype("string").str.strip().str.lower()
    return frame


def _reduced(frame: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    return fetch(Query(plan.sql("SELECT *, 0 AS part FROM plays"), []), "the plays", {"plays": frame})
