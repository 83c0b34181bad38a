"""Saved games and plays come back as they were, and a failed save costs nothing."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from quantal import agents, envs
from quantal.envs.archive import atomic, read_archive, write_archive
from quantal.envs.storage import pack, unpack
from quantal.envs.tables import _export
from support import random_game

ODD = {"state_labels": ["=A1", "01", 'a,"b"\nc', "NA"], "action_labels": [["-1", "'+", "é"], ["x", "X"]]}
GAMES = {
    "horizon": lambda: random_game(masks=True),
    "endings": lambda: random_game(horizon=None, discount=0.9, terminal=[3], **ODD),
    "one step": lambda: envs.make_game("rps"),
    "sparse": lambda: envs.make_game("soccer"),
    "tree": lambda: envs.make_game("kuhn_poker"),
    "named tree": lambda: envs.TreeGame(
        {
            "chance": [
                (1 / 100, {"seat": i % 2, "infoset": f"s{i}", "actions": {f"a{i}": i / 50, f"b{i}": 1}})
                for i in range(100)
            ]
        }
    ),
}


def played(game, **options):
    return agents.rollout(game, agents.solve(game, eta=1.0), episodes=60, seed=0, **options)


def assert_same(one, other):
    assert one.columns().keys() == other.columns().keys()
    for name, column in one.columns().items():
        assert np.array_equal(column, other.columns()[name]), name


@pytest.mark.parametrize("name", GAMES)
def test_a_saved_game_plays_the_same(name, tmp_path):
    game = GAMES[name]()
    envs.save(game, tmp_path / "game.npz")
    header, arrays = pack(game, "game.")
    for again in (envs.read_game(tmp_path / "game.npz"), unpack(json.loads(json.dumps(header)), arrays)):
        assert (repr(again), again.point_labels) == (repr(game), game.point_labels)
        assert_same(played(again), played(game))
    assert np.array_equal(np.load(tmp_path / "game.npz")["features"], game.features)


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize("name", GAMES)
def test_saved_plays_come_back_whole(name, suffix, tmp_path):
    game = GAMES[name]()
    data = played(game, max_steps=3)
    if name == "endings":
        assert data.terminated.any()
        assert data.truncated.any()
    for plays, given in ((data, None), (data, game), (data.aggregate(), game)):
        envs.save(plays, path := tmp_path / f"plays{suffix}", game=given)
        assert_same(envs.read_rollouts(path, game), plays)
    if suffix == ".csv":
        assert ",=A1" not in path.read_text()


def test_an_archive_is_relabelled_for_a_game_table(tmp_path):
    game = envs.matrix_game([[1, 0]], action_labels=[["a"], ["x", "y"]])
    envs.save(
        envs.Rollouts(action_1=[0, 0, 1], labels=(game.point_labels, game.action_labels)), tmp_path / "p.npz"
    )
    table = {"action_0": ["a", "a"], "action_1": ["y", "x"], "f": [1, 2]}
    assert envs.read_tables(tmp_path / "p.npz", table)[1].action_1.tolist() == [1, 1, 0]


def test_archives_that_cannot_be_read_say_why(tmp_path):
    write_archive(path := tmp_path / "a.npz", "fit", {"eta": 2}, {"w": np.arange(1000.0)})
    assert read_archive(path, "fit")[0] == {"eta": 2}
    with pytest.raises(ValueError, match="holds a saved 'fit', where a saved 'game'"):
        envs.read_game(path)
    whole = path.read_bytes()
    for damaged in (whole[:-40], whole[:4000] + b"\xff" + whole[4001:], b""):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            read_archive(path, "fit")
    for version, message in ((99, "version 99"), (1, "allow_pickle=False")):
        np.savez(path, w=np.array([{}]))
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("header.json", json.dumps({"version": version, "kind": "fit", "header": {}}))
        with pytest.raises(ValueError, match=message):
            read_archive(path, "fit")


def test_an_interrupt_leaves_the_earlier_file(tmp_path):
    def write(content, interrupt):
        with atomic(tmp_path / "a") as file:
            file.write(content)
            if interrupt:
                raise KeyboardInterrupt

    write(b"earlier", False)
    with pytest.raises(KeyboardInterrupt):
        write(b"half", True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_process_killed_while_saving_leaves_the_earlier_file(tmp_path):
    write_archive(path := tmp_path / "a.npz", "fit", {}, {"w": np.ones(3)})
    script = """if True:
        import sys, numpy
        from quantal.envs.archive import write_archive
        class Stalls:
            def __array__(self, *_, **__):
                print("midway", flush=True)
                input()
        write_archive(sys.argv[1], "fit", {}, {"w": numpy.zeros(10**6), "x": Stalls()})
    """
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=-1, stdout=-1) as child:
        assert child.stdout.readline().strip() == b"midway"
        child.kill()
    assert read_archive(path, "fit")[1]["w"].tolist() == [1, 1, 1]
    assert list(tmp_path.glob("[!.]*")) == [path]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files as Linux does")
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_scratch_file_is_closed_while_duckdb_writes_it(suffix, tmp_path, monkeypatch):
    """Windows would not let DuckDB open it otherwise."""
    held, fetch = [], _export.fetch

    def watched(*arguments):
        held.append([link for link in Path("/proc/self/fd").iterdir() if link.resolve().parent == tmp_path])
        return fetch(*arguments)

    monkeypatch.setattr(_export, "fetch", watched)
    game = envs.make_game("rps")
    envs.save(envs.Rollouts(action_0=[0, 1], count=[1.234, 2]), tmp_path / f"it's{suffix}", game=game)
    assert held == [[]]
    assert envs.read_rollouts(tmp_path / f"it's{suffix}", game).count.tolist() == [1.234, 2]
