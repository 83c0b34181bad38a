"""What games and plays keep of the user's tables: contexts, names and the order of rounds."""

import copy

import numpy as np
import pytest

from quantal import envs
from table_support import CHAIN, GAME, HEAD, frame

KICKS = "Kicker,Keeper,foot,minute,who,round\nL,L,left,10,Ann,3\n"
KICKS += "R,L,Right,NA,bo,1\nR,R,right,2.5,Bo,2\nL,L,right,10,Bo,4\n"
MAPPED = {"action_0": "Kicker", "action_1": "Keeper", "cluster": "who"}


def test_contexts_names_and_ids_are_kept_and_saved(read, tmp_path):
    game, data = read(KICKS, columns=MAPPED, context=["foot", "minute"])
    envs.save(game, tmp_path / "game.npz")
    envs.save(data, tmp_path / "plays.npz")
    for each in (game.as_general_sum(), copy.deepcopy(game), envs.read_game(tmp_path / "game.npz")):
        assert (each.seat_names, each.seats) == (("Kicker", "Keeper"), ("player_0", "player_1"))
        assert each.contexts["foot"].tolist() == ["left", "right", "right", "right"]
        np.testing.assert_array_equal(each.contexts["minute"], [10, 2.5, 10, np.nan])
    with pytest.raises(TypeError):
        game.contexts["foot"] = None
    saved = envs.read_rollouts(tmp_path / "plays.npz")
    for each in (data.aggregate(), envs.Rollouts.concatenate([data]), saved):
        assert sorted(each.id_names[key] for key in each.cluster) == ["Ann", "Bo", "Bo", "Bo"]
    assert not data.replace(cluster=None).id_names


def test_terminal_states_have_no_context(write):
    plays = frame(f"{HEAD},rain,heat\n1,0,a,L,u,no,3\n1,1,b,L,u,no,3\n2,0,b,L,u,yes,4\n")
    options = {"stops": "terminated", "discount": 1}
    whole = envs.read_game(frame(CHAIN), plays=plays, **options)
    for source, own in ((frame(CHAIN), options), (whole, {"stops": "terminated"})):
        game = envs.read_game(source, plays=plays, context=["rain", "heat"], **own)
        for label, rain, heat in zip(game.state_labels, *game.contexts.values(), strict=True):
            assert (
                f"{rain}{heat}" == "nan" if label == "end" else label.endswith(f"rain={rain}, heat={heat:g}")
            )
    assert whole.contexts == envs.make_game("kuhn_poker").contexts == {}


def test_rounds_are_in_the_order_of_their_column(tmp_path):
    def rounds(table, **options):
        found = envs.read_tables(table, frame(GAME), **options)[1].round
        return found if found is None else found.tolist()

    kicks = frame(KICKS).rename(columns={"Kicker": "action_0", "Keeper": "action_1"})
    assert (
        rounds(kicks)
        == rounds(kicks.rename(columns={"round": "step"}), independent_rounds=True)
        == [3, 1, 2, 4]
    )
    assert rounds(kicks, aggregate=True) is rounds(kicks.assign(round="final")) is None
    days = [f"1970-01-0{day}" for day in (1, 3, 2, 2)]
    assert rounds(kicks.assign(day=days), columns={"time": "day"}) == [0, 172800, 86400, 86400]
    with pytest.raises(ValueError, match="row 0, column 'foot': this column puts the rounds in order"):
        rounds(kicks, columns={"round": "foot"})
    lab = frame("Session,Period,seat,action\n7,2,Row,L\n7,2,Col,R\n7,1,Col,L\n7,1,Row,L\n")
    game, data = envs.read_tables(
        lab, frame(GAME), columns={"round": ["Session", "Period"]}, seats=["Row", "Col"]
    )
    assert (game.seat_names, data.round.tolist()) == (("Row", "Col"), [2, 1])
    envs.save(data.replace(cluster=["Ann", "Bo"]), tmp_path / "plays.csv")
    again = envs.read_rollouts(tmp_path / "plays.csv", game)
    assert (again.round.tolist(), [again.id_names[key] for key in again.cluster]) == ([2, 1], ["Ann", "Bo"])
    assert envs.Rollouts.concatenate([data, data.replace(round=None)]).round is None


def test_ids_in_arrays_depend_only_on_their_names():
    parts = [envs.Rollouts(action_0=[0, 1], cluster=names) for names in (["Ann", "Bo"], ["Bo", "Cy"])]
    both = envs.Rollouts.concatenate(parts)
    assert [both.id_names[key] for key in both.cluster] == ["Ann", "Bo", "Bo", "Cy"]


def test_where_the_players_names_come_from(write):
    def gambit(players):
        return write(f'NFG 1 R "" {{ {players} }} {{ 1 1 }} 1 -1', "game.nfg")

    assert envs.read_game(gambit('"Buyer" "Seller"')).seat_names == ("Buyer", "Seller")
    assert envs.read_game(gambit('"1" "2"')).seat_names == ("player_0", "player_1")
    assert envs.read_game("kuhn_poker", players=["Ann", "Bo"]).replace(weights=None).seat_names == (
        "Ann",
        "Bo",
    )
    serves = frame("Server\nL\nR\n")
    game, _ = envs.read_tables(serves, frame(GAME), columns={"action_0": "Server"})
    assert game.seat_names == ("Server", "player_1")
    for names, fault in ((["Ann"], "each of the 2 players"), (["Ann", "Ann"], "repeats 'Ann'")):
        with pytest.raises(ValueError, match=fault):
            envs.read_game("rps", players=names)
