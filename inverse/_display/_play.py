"""Observed play beside fitted play."""

import numpy as np
import pandas as pd

from ._result import Result


def play_frame(result: Result, most: int | None = None) -> pd.DataFrame:
    """The table of `Result.play`; with `most`, of the most visited decision points that fit in so many rows.

    `attrs["rows"]` is the length of the whole table.
    """
    sides = [
        (index, game, seat, counts[seat], policies[seat])
        for index, ((game, _), (counts, policies)) in enumerate(
            zip(result.inputs, result.fitted_play, strict=True)
        )
        for seat in range(game.players)
    ]
    totals = [counts.sum(axis=2) for *_, counts, _ in sides]
    widths = [
        np.broadcast_to(game.legal[seat].sum(axis=1), total.shape) * (total > 0)
        for (_, game, seat, _, _), total in zip(sides, totals, strict=True)
    ]
    visits, sizes = (np.concatenate([each.ravel() for each in tables]) for tables in (totals, widths))
    kept = sizes > 0
    if most is not None and sizes.sum() > most:
        order = np.argsort(-visits, kind="stable")
        kept[order[max(1, np.searchsorted(np.cumsum(sizes[order]), most, side="right")) :]] = False

    parts, masks = [], np.split(kept, np.cumsum([total.size for total in totals]))
    for (index, game, seat, counts, policy), total, mask in zip(sides, totals, masks, strict=False):
        step, point, action = cell = np.nonzero(mask.reshape(*total.shape, 1) & game.legal[seat])
        columns = {
            "game": index,
            "step": step,
            "state": np.array([str(label) for label in game.point_labels[seat]], dtype=object)[point],
            "seat": game.seats[seat],
            "action": game.action_names[seat][point, action],
            "count": counts[cell],
            "visits": total[step, point],
            "observed": counts[cell] / total[step, point],
            "fitted": policy[cell],
            "player": game.seat_names[seat],
            "order": point + (seat << 32) * (not game.simultaneous),
        }
        parts += [pd.DataFrame(columns)] * bool(len(step))
    frame = pd.concat(parts).sort_values(["game", "step", "order", "seat"], kind="stable", ignore_index=True)
    frame = frame.drop(columns="order").head(most if most is not None else len(frame))
    frame.attrs["rows"] = int(sizes.sum())
    return frame


def places(frame: pd.DataFrame) -> list[str]:
    """Where each row's decision is made, in as few words as tell the rows apart."""
    prefixes = {
        "game": "game ",
        "step": "step ",
        "state": "state " * bool(frame["state"].str.isdigit().all()),
    }
    words = [
        [f"{prefix}{value}" for value in frame[name]]
        for name, prefix in prefixes.items()
        if frame[name].nunique() > 1 or frame[name].iloc[0] not in (0, "0")
    ]
    return [", ".join(row) for row in zip(*words, strict=True)] or [""] * len(frame)
