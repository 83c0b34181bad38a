"""Next states and endings in tables. Expected values are counted by hand from the text in each test."""

import pytest

from quantal import envs
from table_support import CHAIN, HEAD, frame, moves, totals


def test_next_states_without_rows_are_terminal(read):
    game, data = read(
        "state,action_0,action_1,next_state\na,L,u,B\nb,L,u,won\nb,R,u,Won\n", CHAIN, discount=1
    )
    assert moves(game, data) == {("a", "b", ""), ("b", "won", "ended")}
    assert "won (2)" in " ".join(data.notes)


def test_a_slip_or_a_lost_column_does_not_decide_the_endings(read):
    with pytest.raises(ValueError, match=r"column 'next_state': 'b\.' looks like a misspelling of 'b'"):
        read("state,action_0,action_1,next_state\na,L,u,b.\nb,L,u,won\n", CHAIN, discount=1)
    with pytest.raises(ValueError, match=r"no episode in .* ends.*next_state"):
        read("state,action_0,action_1\na,L,u\n", CHAIN, discount=1)


def test_episodes_give_next_states_and_endings(read):
    plays = f"{HEAD},truncated\n1,1,b,L,u,\n2,0,a,L,u,\n1,0,a,R,u,\n3,0,b,L,u,true\n"
    game, data = read(plays, CHAIN, horizon=2)
    assert moves(game, data) == {
        ("a", "b", ""),
        ("b", None, "ended"),
        ("a", "end", "ended"),
        ("b", None, "cut"),
    }
    assert game.initial.tolist() == pytest.approx([2 / 3, 1 / 3, 0])
    game, data = read(plays, CHAIN, discount=0.9)
    assert moves(game, data) == {
        ("a", "b", ""),
        ("b", "end", "ended"),
        ("a", "end", "ended"),
        ("b", None, "cut"),
    }
    game, data = read(plays, CHAIN, independent_rounds=True)
    assert (game.horizon, game.shape[0], totals(game, data)) == (1, 2, [[3, 1], [4]])
    with pytest.raises(ValueError, match=r"--horizon.*--discount.*--independent-rounds"):
        read(plays, CHAIN)


def test_a_blank_next_state_ends_its_episode(read):
    game, data = read(f"{HEAD},next_state\n1,0,a,L,u,\n1,1,b,L,u,\n", CHAIN, discount=1, stops="terminated")
    assert moves(game, data) == {("a", "b", ""), ("b", "end", "ended")}


def test_an_early_ending_needs_a_terminal_state(write):
    game = envs.read_game(write(CHAIN), horizon=2)
    plays = frame(f"{HEAD}\n1,0,a,L,u\n")
    assert envs.read_rollouts(plays, game).truncated.all()
    for ended, options in ((plays, {"stops": "terminated"}), (plays.assign(terminated=1), {})):
        with pytest.raises(ValueError, match=r"row 0.*no terminal state"):
            envs.read_rollouts(ended, game, **options)


def test_a_repeated_game_without_states_and_steps_from_one(read):
    game, data = read(
        "episode,step,action_0,action_1\nx,1,L,L\nx,2,R,L\ny,1,L,L\n", horizon=2, stops="terminated"
    )
    assert moves(game, data) == {("0", "0", ""), ("0", None, "ended"), ("0", "end", "ended")}
    assert data.counts(game)[0][:, 0].tolist() == [[2, 0], [0, 1]]


@pytest.mark.parametrize(
    ("plays", "message"),
    [
        (f"{HEAD}\n1,0,a,L,u\n1,2,b,L,u\n", r"row [12], column 'step'.*skips"),
        (f"{HEAD}\n1,0,a,L,u\n1,0,b,L,u\n", "step twice"),
        (f"{HEAD}\n1,0,a,L,u\n,1,b,L,u\n", r"row [23], column 'episode'"),
        (f"{HEAD}\n1,0,a,L,u\n1,0.5,b,L,u\n", r"row [23], column 'step'.*whole"),
        (f"{HEAD}\n0,0,a,L,u\n1,3,a,L,u\n", "row 3.*steps run from 0 to 2"),
        (f"{HEAD},next_state\n1,0,a,L,u,bb\n1,1,b,L,u,won\n", "'bb', but the episode goes on in state 'b'"),
        (f"{HEAD},next_state\n0,0,a,L,u,b\n0,1,b,L,u,won\n1,0,a,L,u,bb\n1,1,b,L,u,won\n", "row [34].*'bb'"),
        (f"{HEAD},truncated\n1,0,a,L,u,1\n1,1,b,L,u,0\n", "column 'truncated'.*later steps"),
        (f"{HEAD},truncated\n1,0,a,L,u,maybe\n", "true, false"),
    ],
)
def test_a_broken_episode_is_located(read, plays, message):
    with pytest.raises(ValueError, match=message):
        read(plays, CHAIN, horizon=3)


def test_episodes_across_files(read, write):
    write(f"{HEAD}\n1,0,a,L,u\n", "split/1.csv")
    split = write(f"{HEAD}\n,,,,\n,,,,\n1,1,b,L,u\n", "split/2.csv").parent
    assert moves(*read(split, CHAIN, horizon=2)) == {("a", "b", ""), ("b", None, "ended")}
    with pytest.raises(ValueError, match="goes on in another file"):
        read(split, CHAIN, horizon=2, columns={"step": None})
    shards = [write(f"{HEAD}\n1,0,{s},L,u\n1,1,{s},L,u\n", f"{s}.csv") for s in "ab"]
    assert {("a", "a", ""), ("b", "b", "")} < moves(*read(shards, CHAIN, horizon=2))
