"""Small published tables, typed in with their credit."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantal import envs


class Tables(NamedTuple):
    """A data set as the two tables that `envs.read_tables` takes."""

    plays: pd.DataFrame
    game: pd.DataFrame

    def read(self):
        """The game and its plays."""
        return envs.read_tables(*self)

    def write(self, folder):
        """Write plays.csv and game.csv into `folder`, and return their paths."""
        folder.mkdir(exist_ok=True)
        paths = folder / "plays.csv", folder / "game.csv"
        for table, path in zip(self, paths, strict=True):
            table.to_csv(path, index=False)
        return paths


# 459 penalty kicks: Chiappori, Levitt and Groseclose, American Economic Review 2002, Tables 3 and 4.
# Rows are the kicker's side, and columns the keeper's.
SIDES = ("natural", "middle", "opposite")
KICKS = [[117, 4, 85], [48, 3, 28], [95, 4, 75]]
SHARE_SCORED = [[0.632, 1.0, 0.941], [0.812, 0.0, 0.893], [0.895, 1.0, 0.44]]


def penalties():
    """The kicker is player 0. The features are the share scored, and each seat's choice of the middle."""
    cells = pd.DataFrame(product(SIDES, SIDES), columns=["action_0", "action_1"])
    middle = (cells == "middle").astype(int)
    game = cells.assign(
        goal=np.ravel(SHARE_SCORED), kick_middle=middle.action_0, keeper_stays=middle.action_1
    )
    return Tables(cells.assign(count=np.ravel(KICKS)), game)


# Six constant-sum laboratory games: Selten and Chmura, American Economic Review 2008. The counts of rounds
# 101 to 200 are from James Bland's repository JamesBlandEcon/ApproxQRE (MIT licence, copyright 2024).
# Each has the row player's payoffs, the counts of (Up, Down), and the counts of (Left, Right).
LABORATORY_GAMES = {
    "game 1": ([[10, 0], [9, 10]], (309, 4491), (3424, 1376)),
    "game 2": ([[9, 0], [6, 8]], (966, 3834), (2584, 2216)),
    "game 3": ([[8, 0], [7, 10]], (753, 4047), (3922, 878)),
    "game 4": ([[7, 0], [5, 9]], (1423, 3377), (3573, 1227)),
    "game 5": ([[7, 0], [4, 8]], (1579, 3221), (3230, 1570)),
    "game 6": ([[7, 1], [3, 8]], (2115, 2685), (2876, 1924)),
}


def selten_chmura():
    """The six games as states. The plays are each seat's totals, so a row has one seat's action."""
    rows, columns = ("Up", "Down"), ("Left", "Right")
    plays, game = [], []
    for state, (payoffs, row_counts, column_counts) in LABORATORY_GAMES.items():
        cells = zip(product(rows, columns), np.ravel(payoffs), strict=True)
        game += [(state, row, column, payoff) for (row, column), payoff in cells]
        plays += [(state, row, None, count) for row, count in zip(rows, row_counts, strict=True)]
        plays += [(state, None, column, count) for column, count in zip(columns, column_counts, strict=True)]
    keys = ["state", "action_0", "action_1"]
    return Tables(
        pd.DataFrame(plays, columns=[*keys, "count"]), pd.DataFrame(game, columns=[*keys, "payoff"])
    )
