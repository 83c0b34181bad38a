"""Game tables, tables of transitions and plays, for players who have rewards of their own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from quantal import envs
from support import DATA, needs_data
from table_support import CHAIN, frame, tables_of

DILEMMA = "action_0,action_1,payoff_0,payoff_1\nC,C,3,3\nC,D,0,5\nD,C,5,0\nD,D,1,1\n"
PAYOFFS = [[[3, 0], [5, 1]], [[3, 5], [0, 1]]]
MOVES = "state,action_0,next_state,probability\na,L,a,0.25\na,L,b,0.75\na,R,b,1\nb,L,a,1\nb,R,end,1\n"


def renamed(*names):
    return frame(DILEMMA).set_axis(["action_0", "action_1", *names], axis=1)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (frame(DILEMMA), {}),
        (frame(DILEMMA).iloc[:, ::-1], {"symmetric": True}),
        (renamed("Payoff 0", "Payoff 1"), {}),
        (renamed("payoff_1", "payoff_2"), {"columns": {"payoff_0": "payoff_1", "payoff_1": "payoff_2"}}),
        (',C,D\nC,"3, 3","0, 5"\nD,"5, 0","1, 1"\n', {}),
        ("Prisoners\n\tC\tD\nC\t(3,3)\t(0,5)\nD\t(5,0)\t(1,1)\n", {}),
        (',C,D\nC,"3,3","0,5"\nD,"5,0","1,1"\n', {"zero_sum": False}),
    ],
)
def test_a_payoff_for_each_player(table, options, tmp_path):
    if isinstance(table, str):
        (tmp_path / "grid.csv").write_text(table)
        table = tmp_path / "grid.csv"
    game = envs.read_game(table, **options)
    assert (game.feature_names, game.symmetric) == ((), "symmetric" in options)
    assert game.player_rewards()[:, 0, 0].tolist() == PAYOFFS


def test_features_are_each_players_own_or_shared():
    table = frame(DILEMMA).assign(
        gift_1=[1, 2, 3, 4], gift_0=[5, 6, 7, 8], guilt_1=[0, 1, 0, 0], same=[1, 0, 0, 1]
    )
    game, data = envs.read_tables(frame("action_0,action_1\nC,D\n"), table)
    assert game.feature_names == ("gift", "guilt", "same")
    assert game.features[:, 0, 0, 1].tolist() == [[6, 0, 0], [2, 1, 0]]
    assert game.features[:, 0, 1, 1].tolist() == [[8, 0, 1], [4, 0, 1]]
    assert "every player has the same 'same'" in " ".join(data.notes)
    assert envs.read_game(table, features=["gift"]).feature_names == ("gift",)


def test_two_numbered_columns_could_be_one_feature_or_two():
    table = renamed("goal_0", "goal_1")
    with pytest.raises(ValueError, match=r"--general-sum.*--zero-sum"):
        envs.read_game(table)
    for options in ({"zero_sum": False}, {"features": ["goal"]}):
        assert envs.read_game(table, **options).features[:, 0, :, :, 0].tolist() == PAYOFFS
    for options in ({"zero_sum": True}, {"features": ["goal_0", "goal_1"]}):
        assert envs.read_game(table, **options).feature_names == ("goal_0", "goal_1")


def test_payoffs_typed_to_seven_digits_have_a_constant_sum():
    table = frame(DILEMMA).assign(payoff_0=[0.3333333, 1, 0, 0.5], payoff_1=[0.6666666, 0, 1, 0.5])
    assert envs.read_game(table).zero_sum
    assert not envs.read_game(table, zero_sum=False).zero_sum


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (renamed("payoff_1", "payoff_2"), {}, "needs payoff_0, payoff_1, numbered as the actions are"),
        (renamed("payoff_0", "other"), {}, "needs payoff_0, payoff_1"),
        (renamed("payoff", "other").assign(action_2="x"), {}, "needs payoff_0, payoff_1, payoff_2"),
        (renamed("gain_1", "gain_2"), {"zero_sum": False}, "numbered from 0 to 1"),
        (renamed("gain_1", "gain"), {"zero_sum": False}, "one column for all players"),
        (renamed("gain0", "gain1"), {"zero_sum": False}, "put _ before each number"),
        (frame('a,b,c\n"1, 2","3, 4","5, 6"\n"2, 2","0, 4","1, 6"\n'), {}, "put the rows' labels there"),
        (frame(DILEMMA), {"zero_sum": True}, "a payoff for each player"),
        (
            frame(DILEMMA).assign(payoff_1=[3, 5, 0, 2]),
            {"symmetric": True},
            r"player_0's payoff is 1 at \(D, D\)",
        ),
        (frame(DILEMMA).assign(action_3="x"), {}, "has action_3"),
        (frame(DILEMMA).assign(action_2=list("xxxy"), payoff_2=0), {}, "no row for .* action_2 'y'"),
        (frame(CHAIN), {"transitions": frame(MOVES)}, "give --discount or --horizon"),
        ("rps", {"transitions": frame(MOVES), "horizon": 2}, "goes with a game table"),
    ],
)
def test_doubtful_game_tables_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        envs.read_game(table, **options)


def test_a_table_of_transitions():
    counts = frame(MOVES).rename(columns={"probability": "count"}).assign(count=[1, 3, 2, 5, 5])
    for moves in (frame(MOVES), counts):
        game = envs.read_game(frame(CHAIN), transitions=moves, discount=0.9)
        assert (game.state_labels, game.terminal.tolist()) == (("a", "b", "end"), [False, False, True])
        assert game.kernel.toarray()[:4].tolist() == [[0.25, 0.75, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1]]
    named = frame(MOVES.replace("end", "won") + "won,,won,1\n")
    assert envs.read_game(frame(CHAIN), transitions=named, discount=0.9).state_labels == ("a", "b", "won")
    game = envs.read_game(frame(CHAIN), transitions=frame("state,next_state\na,b\nb,a\n"), horizon=3)
    assert game.kernel.toarray().tolist() == [[0, 1], [0, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        (MOVES.replace("0.75", "0.7"), "row 0, column 'probability': .* sum to 0.95"),
        (MOVES.replace("b,L,a,1\n", ""), "no transition from state 'b', action_0 'L'"),
        (MOVES.replace("a,R,b", "a,R,bb"), "no state called 'bb'.* If play ends there"),
        (MOVES.replace("a,R", "c,R"), "no state called 'c'"),
        (MOVES.replace("action_0", "mine"), "is an action's column missing"),
        (MOVES.replace("probability", "p"), "add a probability or a count"),
    ],
)
def test_faulty_transitions_are_refused(moves, message):
    with pytest.raises(ValueError, match=message):
        envs.read_game(frame(CHAIN), transitions=frame(moves), discount=0.9)


def test_plays_of_three_players_wide_and_with_a_row_for_each():
    game = envs.make_game("volunteers_dilemma")
    wide = frame("action_0,action_1,action_2,cluster_2\nwait,volunteer,wait,7\nWait,,volunteer,8\n")
    long = frame(
        "round,seat,action,cluster\n1,C,wait,7\n1,A,wait,1\n1,B,volunteer,2\n2,A,wait,1\n2,C,volunteer,8\n"
    )
    for table, options in ((wide, {}), (long, {"seats": ["A", "B", "C"]}), (wide, {"aggregate": True})):
        data = envs.read_rollouts(table, game, **options)
        assert_array_equal(data.actions, [[0, 0], [1, -1], [0, 1]])
        assert data.player_clusters[2].tolist() == [7, 8]
    header = "action_0,action_1,action_2,payoff_0,payoff_1,payoff_2"
    assert envs.game_template(wide).splitlines()[0] == header
    with pytest.raises(ValueError, match="has action_2, but the seats are"):
        envs.read_rollouts(wide, "stag_hunt")


def test_contexts_split_a_general_sum_game():
    plays = frame("action_0,action_1,lab\nC,D,x\nD,D,y\n")
    for source in (frame(DILEMMA), envs.read_game(frame(DILEMMA))):
        game, data = envs.read_tables(plays, source, context=["lab"])
        assert (game.state_labels, data.state.tolist()) == (("lab=x", "lab=y"), [0, 1])
        assert game.player_rewards()[:, 0, 1].tolist() == PAYOFFS


@needs_data
def test_selten_and_chmuras_twelve_games():
    cells, plays = (pd.read_csv(DATA / "selten_groups" / name) for name in ("games.csv", "plays.csv"))
    game, data = envs.read_tables(plays, cells, columns={"cluster": "group"})
    assert (game.zero_sum, game.shape, game.feature_names) == (False, (12, 2, 2), ())
    assert game.player_rewards()[:, 0, 0].tolist() == [[[10, 0], [9, 10]], [[8, 18], [9, 8]]]
    assert sum(table.sum() for table in data.counts(game)) == plays["count"].sum()
    assert envs.read_game(cells[cells.state <= 6]).zero_sum


@needs_data
def test_the_warehouse_clubs_from_tables():
    counties = pd.read_csv(DATA / "warehouse_clubs" / "counties.csv")
    sizes = pd.read_csv(DATA / "warehouse_clubs" / "size_moves.csv", index_col=0)
    clubs = envs.make_game("entry", firms=3, moves=sizes)
    was = counties[["lactive1", "lactive2", "lactive3"]].astype(str).sum(axis=1)
    plays = counties.assign(state="size" + counties["pop"].astype(str) + "_" + was)
    roles = {"episode": "market", "step": "year"} | {f"action_{i}": f"active{i + 1}" for i in range(3)}
    cells, moves = tables_of(clubs)
    game, data = envs.read_tables(plays, cells, transitions=moves, discount=0.95, columns=roles)
    assert (game.feature_names, game.state_labels) == (clubs.feature_names, clubs.state_labels)
    assert_allclose(game.features, clubs.features)
    assert_allclose(game.kernel.toarray(), clubs.kernel.toarray())
    active = [table[0, :, 1].sum() for table in data.counts(game)]
    assert active == counties[["active1", "active2", "active3"]].sum().tolist()
    assert_allclose(game.initial, np.bincount(data.state[plays.year == 2010], minlength=40) / 1610)
