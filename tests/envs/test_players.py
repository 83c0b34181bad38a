"""Plays of any number of players. Expected values are counted by hand."""

import copy
import dataclasses
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from quantal import envs, inverse
from quantal.envs import Rollouts
from support import ROOT, RPS, random_game

COLUMNS = {
    "action_0": [0, 0, 0, 1],
    "action_1": [1, 1, 1, 0],
    "action_2": [2, 0, 2, -1],
    "cluster_2": [7, 7, 7, 8],
}
THREE = Rollouts(**COLUMNS)


def listed(data):
    return {name: column.tolist() for name, column in data.columns().items()}


def test_each_player_has_its_columns():
    assert (THREE.players, len(THREE), listed(THREE)) == (3, 4, COLUMNS)
    assert [action.tolist() for action in THREE.actions] == [COLUMNS[f"action_{i}"] for i in range(3)]
    assert (THREE.action_2 is THREE.actions[2], THREE.cluster_0, THREE.cluster_2[3]) == (True, None, 8)
    assert repr(THREE) == "<Rollouts: 4 plays in 4 rows of action_0, action_1, action_2, cluster_2>"
    assert Rollouts(action_1=[0]).players == 2
    assert not hasattr(THREE, "action_3")
    with pytest.raises(dataclasses.FrozenInstanceError):
        THREE.action_2 = None
    with pytest.raises(ValueError, match="read-only"):
        THREE.action_2[0] = 1


def test_players_are_in_the_order_of_their_numbers():
    data = Rollouts(**{f"action_{i}": [i] for i in reversed(range(12))})
    assert np.ravel(data.actions).tolist() == np.ravel(data.aggregate().actions).tolist() == list(range(12))


def test_copies_keep_every_player():
    copies = THREE.replace(notes=("a",)), dataclasses.replace(THREE, origin="b"), copy.deepcopy(THREE)
    for data in (*copies, pickle.loads(pickle.dumps(THREE)), Rollouts(**THREE.columns())):
        assert listed(data) == COLUMNS
    assert listed(THREE.replace(action_2=None)) == COLUMNS | {"action_2": [-1] * 4}
    assert THREE.replace(cluster_2=None).player_clusters == (None, None, None)
    assert THREE.replace(action_3=[0] * 4).players == 4


def test_rows_that_differ_only_in_a_further_player_are_counted_apart():
    merged = Rollouts.concatenate([THREE, THREE.aggregate()]).aggregate()
    assert listed(merged) == {
        "action_0": [0, 0, 1],
        "action_1": [1, 1, 0],
        "action_2": [0, 2, -1],
        "cluster_2": [7, 7, 8],
        "count": [2, 4, 2],
    }
    assert THREE.replace(cluster_2=[1, 2, 3, 4]).aggregate().count.tolist() == [1] * 4
    with pytest.raises(ValueError, match="2 players, and some have 3"):
        Rollouts.concatenate([THREE, Rollouts(action_0=[0])])


def test_totals_in_order_or_by_name():
    expected = {"action_0": [0, 1, -1], "action_1": [-1] * 3, "action_2": [-1, -1, 1], "count": [3, 4, 5]}
    assert listed(Rollouts.from_counts([3, 4], None, [0, 5])) == expected
    assert listed(Rollouts.from_counts([3, 4], counts_2=[0, 5], counts_1=None)) == expected
    assert Rollouts.from_counts([1], [1], None).players == 3
    assert listed(Rollouts.from_counts(counts_0=None, counts_1=[2])) == listed(
        Rollouts.from_counts(None, [2])
    )


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"action_0": [0], "action_2": [0]}, ValueError, "action_2 but no action_1.*action_1=None"),
        ({"action_1": [0], "action_2": [0]}, ValueError, "no action_0. Players are numbered from 0"),
        ({"action_0": [0], "action_1": [0], "action_99999999999": [0]}, ValueError, "no action_2"),
        ({"action_0": [0], "cluster_2": [0]}, ValueError, "cluster_2 but no action_2"),
        (COLUMNS | {"action_2": [0]}, ValueError, r"action_2 has shape \(1,\)"),
        (COLUMNS | {"action_2": [0, 0, -2, 0]}, ValueError, "action_2 is -2 in row 2"),
        (COLUMNS | {"labels": (("s", "s"), ("ab", "ab"))}, ValueError, "each of the 3 players"),
        ({"action_0": [0], "action2": [0]}, TypeError, "'action2'; did you mean 'action_2'"),
        ({"action_0": [0], "action_01": [0]}, TypeError, "did you mean 'action_1'"),
        ({"action_0": [0], "episodes": [0]}, TypeError, "did you mean 'episode'"),
        ({"action_0": [0], "state_1": [0]}, TypeError, "did you mean 'state'"),
        ({"action_0": [0], "x": [0]}, TypeError, "it takes action_0, action_1"),
        ({"actions": np.zeros((2, 2))}, TypeError, "a tuple with a column for each player"),
    ],
)
def test_gaps_and_typos_are_named(keywords, error, message):
    with pytest.raises(error, match=message):
        Rollouts(**keywords)


def test_gaps_and_typos_in_totals_are_named():
    with pytest.raises(ValueError, match="counts_2 but no counts_1"):
        Rollouts.from_counts([1], counts_2=[1])
    with pytest.raises(TypeError, match="did you mean 'counts_1'"):
        Rollouts.from_counts([1], count_1=[1])
    with pytest.raises(TypeError, match="counts_0 twice"):
        Rollouts.from_counts([1], counts_0=[1])


def test_an_archive_keeps_every_player(tmp_path):
    labels = (range(1),) * 3, (("a", "b"), ("c", "d"), ("x", "y", "z"))
    envs.save(THREE.replace(labels=labels), path := tmp_path / "plays.npz")
    again = envs.read_rollouts(path)
    assert (listed(again), again.labels) == (COLUMNS, labels)
    with pytest.raises(TypeError, match="takes no 'aggregate'"):
        envs.read_rollouts(path, aggregate=True)
    with pytest.raises(TypeError, match="needs a game"):
        envs.read_rollouts(pd.DataFrame(COLUMNS))


def test_an_archive_of_two_players_keeps_its_layout(tmp_path):
    def layout(path):
        with zipfile.ZipFile(path) as archive:
            return sorted(archive.namelist()), json.loads(archive.read("header.json"))["header"]

    stored = ROOT / "tests" / "stored" / "2" / "plays.npz"
    envs.save(envs.read_rollouts(stored), tmp_path / "plays.npz")
    assert layout(tmp_path / "plays.npz") == layout(stored)


def test_a_table_has_every_player(tmp_path):
    def lines(data):
        envs.save(data, tmp_path / "plays.csv")
        return (tmp_path / "plays.csv").read_text().split()

    assert lines(THREE) == ["cluster_2,action_0,action_1,action_2", "7,0,1,2", "7,0,1,0", "7,0,1,2", "8,1,0,"]
    actions = ("a", "b"), ("c", "d"), ("x", "y", "z")
    assert lines(THREE.replace(labels=((range(1),) * 3, actions)))[1:3] == ["7,a,d,z", "7,a,d,x"]
    in_turn = Rollouts(
        state=[0, 0, 1],
        action_0=[1, -1, -1],
        action_1=[-1, 0, -1],
        action_2=[-1, -1, 2],
        labels=((("p",), ("q",), ("r", "s")), actions),
    )
    assert lines(in_turn) == ["seat,infoset,action", "0,p,b", "1,q,c", "2,s,z"]
    with pytest.raises(ValueError, match=r"row 0.*one seat, not of several"):
        lines(in_turn.replace(action_1=[0, 0, -1]))


@pytest.mark.parametrize("third", [[0, 1, 2], None], ids=["seen", "not seen"])
def test_a_game_of_two_refuses_plays_of_three(third, tmp_path):
    game = envs.make_game("rps")
    data = Rollouts(action_0=[0, 1, 2], action_1=[1, 2, 2], action_2=third)
    envs.save(data, archive := tmp_path / "plays.npz")
    for use in (
        lambda: data.counts(game),
        lambda: data.decisions(game, 0),
        lambda: data.successors(game),
        lambda: inverse.fit(game, data),
        lambda: inverse.fit(game, data, seat=0),
        lambda: inverse.fit(game, data, 1.0, method="least_squares"),
        lambda: inverse.fit_eta(envs.matrix_game(RPS), data),
        lambda: envs.read_rollouts(archive, game),
        lambda: envs.read_rollouts(archive, game, aggregate=True),
        lambda: envs.save(data, tmp_path / "plays.csv", game=game),
    ):
        with pytest.raises(ValueError, match=r"the plays have 3 players .* the game has 2"):
            use()
    envs.save(data, table := tmp_path / "plays.csv")
    for source, given in ((table, game), (archive, {"action_0": [0], "action_1": [0], "payoff": [1]})):
        with pytest.raises(ValueError, match="has action_2, but the seats are action_0 and action_1"):
            envs.read_tables(source, given)


def test_each_player_has_its_own_rewards():
    assert envs.matrix_game([[1, -2]]).player_rewards().tolist() == [[[[[1, -2]]]], [[[[-1, 2]]]]]
    game, weights = random_game(), np.arange(9.0).reshape(3, 3)
    paid = np.einsum("sabd,hd->hsab", game.features, weights)
    np.testing.assert_allclose(game.player_rewards(weights), [paid, -paid])
    tree = envs.TreeGame({"seat": 1, "infoset": "pick", "actions": {"a": 3, "b": -1}})
    assert tree.player_rewards().tolist() == [[[3, -1]], [[-3, 1]]]
