"""Small tables as text, and summaries of what was read from them."""

import io

import numpy as np
import pandas as pd

GAME = "action_0,action_1,goal,payoff\nL,L,0.5,1\nL,R,1,2\nR,L,0.75,3\nR,R,0.25,4\n"
PLAYS = "action_0,action_1,count\nL,L,5\nL,R,7\nR,,2\n"
COUNTS = [[12, 2], [5, 7]]
CHAIN = "state,action_0,action_1,x\n" + "".join(f"{s},{a},u,{i}\n" for s in "ab" for i, a in enumerate("LR"))
HEAD = "episode,step,state,action_0,action_1"


def frame(text):
    return pd.read_csv(io.StringIO(text))


def totals(game, data):
    return [table.sum(axis=(0, 1)).tolist() for table in data.counts(game)]


def moves(game, data):
    names = [*game.state_labels, None]
    rows = zip(data.state, data.next_state, data.terminated, data.truncated, strict=True)
    return {(names[s], names[t], "ended" if end else "cut" if cut else "") for s, t, end, cut in rows}


def tables_of(game):
    """The game table and the table of transitions of a general-sum game, with actions by number."""
    state, *actions = np.indices(game.shape).reshape(len(game.shape), -1)
    names = np.array(game.state_labels)
    keys = pd.DataFrame({"state": names[state]} | {f"action_{i}": own for i, own in enumerate(actions)})
    features = {
        f"{name}_{i}": game.features[i, ..., j].ravel()
        for j, name in enumerate(game.feature_names)
        for i in range(game.players)
    }
    moves = game.kernel.tocoo()
    return keys.assign(**features), keys.iloc[moves.row].assign(
        next_state=names[moves.col], probability=moves.data
    )
