"""Choosing rows and binning columns. pandas says which rows and bins to expect."""

import numpy as np
import pandas as pd
import pytest

from quantal import envs
from table_support import CHAIN, GAME, HEAD, frame, moves, totals

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "action_0": RNG.choice(["L", "R"], 60),
        "action_1": RNG.choice(["L", "R"], 60),
        "round": np.arange(60) + 1,
        "time in game": RNG.normal(size=60).round(3),
        "site": RNG.choice(["Bonn", "it's, here", "x'); SELECT ('", None], 60),
        "day": RNG.choice(["2024-01-30", "2024-01-31 14:00:00", "2024-02-01"], 60),
    }
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["Round>10", "time in game <= -0.1"], (ROWS["round"] > 10) & (ROWS["time in game"] <= -0.1)),
        ("""site=bonn, "it's, here" """, ROWS.site.isin(["Bonn", "it's, here"])),
        (["round not in (3, 4.0)", "site!=NA"], ~ROWS["round"].isin([3, 4]) & ROWS.site.notna()),
        (["site==x'); SELECT ('", "day<=2024-01-31"], (ROWS.site > "x") & (ROWS.day < "2024-02")),
    ],
)
def test_conditions_keep_the_rows_that_pandas_does(read, where, kept):
    expected = [[int((ROWS[kept][f"action_{i}"] == a).sum()) for a in "LR"] for i in (0, 1)]
    for source in (ROWS, ROWS.to_csv(index=False)):
        game, data = read(source, where=where)
        assert totals(game, data) == expected
        assert data.round is None or data.round.tolist() == ROWS["round"][kept].tolist()
        assert any(note.startswith(f"Kept the {kept.sum()} of 60 rows") for note in data.notes)


@pytest.mark.parametrize(
    ("where", "fault"),
    [
        ("round", "put it in quotes"),
        ("round>1 and round<5", "repeat --where"),
        ("rnd>1", "no column 'rnd'; the nearest is 'round'"),
        ("site!=Bon", "no site called 'Bon'; the nearest is 'Bonn'"),
        ("site>1", "column 'site': .* is not a finite number"),
        ("round>len('made')", "needs one number"),
        ("round>60", "no row of"),
        (["round>5", "round<5"], "no row of"),
    ],
)
def test_a_faulty_condition_is_named(where, fault):
    with pytest.raises(ValueError, match=fault):
        envs.read_tables(ROWS, frame(GAME), where=where)


def test_rows_are_chosen_before_they_are_checked_or_paired(read):
    lab = 'round,seat,action,part,x\n1,0,L,trial,1\n1,1,oops,trial,1\n1,0,R,real,"1,5"\n1,1,L,real,"0,5"\n'
    assert totals(*read(lab, where="part=real")) == [[0, 1], [1, 0]]
    assert totals(*read(lab, where="x>1")) == [[0, 1], [0, 0]]
    with pytest.raises(ValueError, match="no action of player_1 called 'oops'"):
        read(lab, where="part=trial")
    assert any("can bias" in note for note in read(ROWS, where="action_0=L")[1].notes)


def test_an_episode_is_kept_whole_or_not_at_all(read, write):
    plays = f"{HEAD},rain\n1,0,a,L,u,no\n1,1,b,L,u,no\n2,0,b,L,u,yes\n"
    options = {"discount": 1, "stops": "terminated"}
    assert moves(*read(plays, CHAIN, where="rain=no", **options)) == {("a", "b", ""), ("b", "end", "ended")}
    with pytest.raises(ValueError, match=r"row 3, column 'episode': .* would break it"):
        read(plays, CHAIN, where="step<1", **options)
    assert totals(*read(plays, CHAIN, where="step<1", independent_rounds=True))[0] == [2, 0]
    days = [write(plays, "1.csv"), write(plays.replace("no", "yes"), "2.csv")]
    assert totals(*read(days, CHAIN, where="rain=no", **options))[0] == [
        2,
        0,
    ]  # Each file has its own episodes.
    with pytest.raises(ValueError, match="would break it"):
        read([days[0], write(f"{HEAD},rain\n1,2,a,L,u,yes\n", "3.csv")], CHAIN, where="rain=no", **options)
    with pytest.raises(ValueError, match="would drop some transitions"):
        read("state,action_0,action_1,next_state\na,L,u,b\nb,L,u,end\n", CHAIN, discount=1, where="state=a")


@pytest.mark.parametrize("bins", [4, [-np.inf, -0.5, -0.25, 0.125, np.inf]])
def test_bins_hold_the_rows_that_pandas_puts_in_them(read, bins):
    game, data = read(ROWS.to_csv(index=False), bins={"time in game": bins})
    codes = (pd.qcut if bins == 4 else pd.cut)(ROWS["time in game"], bins, labels=False)
    assert data.counts(game)[0][0].tolist() == pd.crosstab(codes, ROWS.action_0).to_numpy().tolist()
    assert any(note.startswith("The bins of time in game") for note in data.notes)


def test_bins_follow_the_counts_and_hold_through_episodes(read):
    plays = "action_0,action_1,x,count\nL,L,1,6\nL,R,2,1\nR,L,3,1\nR,R,NA,1\n"
    assert read(plays, bins={"x": 2})[0].contexts["x"].tolist() == ["[1, 1]", "(1, 3]", "NA"]
    with pytest.raises(ValueError, match="row 4, column 'x': 3 is in no bin"):
        read(plays, bins={"x": [0, 1, 2]})
    with pytest.raises(ValueError, match="rising order"):
        read(plays, bins={"x": [2, 1]})
    plays, options = f"{HEAD},x\n1,0,a,L,u,1\n1,1,b,L,u,2\n", {"discount": 1, "stops": "terminated"}
    assert ("a, x=[0, 2]", "b, x=[0, 2]", "") in moves(*read(plays, CHAIN, bins={"x": [0, 2]}, **options))
    with pytest.raises(ValueError, match="changes within"):
        read(plays, CHAIN, bins={"x": [0, 1, 2]}, **options)
