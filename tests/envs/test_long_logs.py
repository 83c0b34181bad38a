"""Logs reduced to counts, from files and on a Dask cluster, equal the counts of their rows."""

import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

from quantal import agents, envs
from support import random_game

NAMES = {"state_labels": ["a", "b", "c", "over"], "terminal": ["over"], "action_labels": [list("xyz"), None]}
LEFT_OUT = [[], ["next_state"], ["step"], ["step", "next_state", "terminated"], ["episode"]]


def as_frame(data):
    with TemporaryDirectory() as folder:
        envs.save(data, path := Path(folder) / "plays.csv")
        return pd.read_csv(path, dtype=dict.fromkeys(("state", "next_state", "action_0"), "category"))


def log(horizon, left_out, shuffled=True):
    game = random_game(horizon=horizon, discount=0.9, **NAMES)
    data = agents.rollout(game, agents.solve(game, eta=1.0), episodes=400, seed=1, max_steps=5)
    noise = np.random.default_rng(0).normal(size=len(data))
    frame = as_frame(data).assign(cluster=np.where(data.episode % 3, "ann", "bo"), y=1e6 + noise)
    frame = frame.drop(columns=left_out)
    return game, frame.sample(frac=1, random_state=0) if shuffled and "step" in frame else frame


def assert_same(found, expected):
    assert found.columns().keys() == expected.columns().keys()
    for name, column in expected.columns().items():
        assert np.allclose(found.columns()[name], column, rtol=0, atol=1e-7), name


@pytest.mark.parametrize("left_out", LEFT_OUT, ids=str)
@pytest.mark.parametrize("horizon", [4, None])
@pytest.mark.parametrize("shuffled", [True, False])
def test_streamed_files_equal_their_rows(horizon, left_out, shuffled, tmp_path, limits):
    pytest.importorskip("pyarrow")
    game, frame = log(horizon, left_out, shuffled)
    expected = envs.read_rollouts(frame, game, outcome="y", aggregate=True)
    limits(kept_rows=0)
    if "step" in frame:
        frame[:300].to_csv(tmp_path / "1.csv", index=False)
    frame[300 * ("step" in frame) :].to_parquet(tmp_path / "2.parquet")
    assert_same(envs.read_rollouts(tmp_path, game, outcome="y"), expected)


def damaged(frame, fault):
    """`frame` with a fault in the second step of its last episode of three steps or more."""
    frame = frame.astype({"state": str, "next_state": str} if "next_state" in frame else {})
    row = frame.index[frame.step == 2][-1] - 1
    if fault in ("row twice", "episode twice"):
        again = frame.index == row if fault == "row twice" else frame.episode == frame.episode[row] - 1
        return pd.concat([frame, frame[again]])
    other = "a" if frame.state[row + 1] != "a" else "b"
    column, value = {
        "other state": ("next_state", other),
        "terminal state": ("next_state", "over"),
        "flag": ("truncated", True),
        "context": ("cluster", "cy"),
        "step": ("step", 0),
    }[fault]
    frame.loc[row, column] = value
    return frame


FAULTS = {
    "row twice": "step twice",
    "episode twice": "step twice",
    "other state": "goes on in state",
    "terminal state": "goes on in state",
    "flag": "has later steps",
    "context": "context changes",
    "step": "step twice",
}


@pytest.fixture
def streamed(limits):
    limits(kept_rows=0, head_rows=100)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("horizon", [4, None])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_late_fault_is_refused_as_in_a_short_file(horizon, fault, tmp_path):
    _, frame = log(horizon, [], shuffled=False)
    damaged(frame, fault).to_csv(path := tmp_path / "log.csv", index=False)
    options = {"horizon": horizon, "discount": 0.9, "outcome": "y", "context": "cluster"}
    for aggregate in (False, None):
        with pytest.raises(ValueError, match=FAULTS[fault]):
            envs.read_tables(path, aggregate=aggregate, **options)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("named", [int, "match {}".format, lambda i: pd.Timestamp(i, unit="s")])
@pytest.mark.parametrize("left_out", [[], ["next_state"]], ids=str)
def test_an_episode_listed_twice_is_refused_whatever_its_id(named, left_out):
    game, frame = log(4, left_out, shuffled=False)
    twice = damaged(frame, "episode twice")
    assert envs.read_rollouts(frame.assign(episode=frame.episode.map(named)), game).count.sum() == len(frame)
    with pytest.raises(ValueError, match="step twice"):
        envs.read_rollouts(twice.assign(episode=twice.episode.map(named)), game)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("horizon", [4, None])
@pytest.mark.parametrize("left_out", [[], ["terminated", "truncated"]], ids=str)
def test_sound_episodes_need_not_be_followed(horizon, left_out, monkeypatch):
    game, frame = log(horizon, left_out)
    monkeypatch.delattr("quantal.envs.tables._query.Query._linked")  # Only time would show its use.
    assert envs.read_rollouts(frame, game).multiplicity.sum() == len(frame)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("limit", [100, 700], ids=["by an estimate", "by the tally"])
def test_too_many_episodes_as_clusters_are_refused_with_the_way_out(limit, limits):
    limits(distinct_rows=limit)
    rounds = pd.DataFrame({"episode": np.arange(800) // 2, "action_0": ["rock", "paper"] * 400})
    with pytest.raises(ValueError, match="--no-cluster"):
        envs.read_rollouts(rounds, "rps", independent_rounds=True)
    for plays, hidden in ((rounds, {"cluster": None}), (rounds.assign(episode=rounds.index), None)):
        assert envs.read_rollouts(plays, "rps", independent_rounds=True, columns=hidden).count.tolist() == [
            400,
            400,
        ]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options)
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("left_out", LEFT_OUT[:4], ids=str)
def test_a_dask_frame_equals_its_rows(client, left_out):
    import dask.dataframe as dd

    game, frame = log(4, left_out)
    found = envs.read_rollouts(dd.from_pandas(frame, npartitions=9, sort=False), game, outcome="y")
    assert_same(found, envs.read_rollouts(frame, game, outcome="y", aggregate=True))


def test_a_fault_in_a_dask_frame_is_located(client):
    import dask.dataframe as dd

    frame = dd.from_dict({"action_0": ["rock"] * 7 + ["rick"]}, npartitions=2)
    with pytest.raises(ValueError, match=r"partition 1 of the plays, row 3.*nearest is 'rock'"):
        envs.read_rollouts(frame, envs.make_game("rps"))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("fault", ["episode twice", "other state"])
def test_a_broken_episode_in_a_dask_frame_is_refused(client, fault):
    import dask.dataframe as dd

    game, frame = log(4, [], shuffled=False)
    with pytest.raises(ValueError, match=FAULTS[fault]):
        envs.read_rollouts(dd.from_pandas(damaged(frame, fault), npartitions=5, sort=False), game)


def test_a_worker_killed_midway_changes_nothing(client):
    import dask.dataframe as dd
    from distributed import Event, Variable, get_worker

    def wait_for_the_kill(part, partition_info=None):
        if partition_info["number"] == 6 and not Event("killed").is_set():
            Variable("stalled").set(get_worker().address)
            Event("killed").wait(60)
        return part

    def kill():
        client.restart_workers([Variable("stalled", client).get(60)])
        Event("killed", client).set()

    game, frame = log(4, ["next_state"])
    parts = dd.from_pandas(frame, npartitions=9, sort=False)
    before = set(client.scheduler_info()["workers"])
    (killer := threading.Thread(target=kill)).start()
    found = envs.read_rollouts(parts.map_partitions(wait_for_the_kill, meta=parts._meta), game)
    killer.join()
    assert before - set(client.nthreads())
    assert_same(found, envs.read_rollouts(frame, game, aggregate=True))
