"""Dependence within players, pairs and episodes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from quantal import envs, inverse

CHOICE = envs.MarkovGame(np.array([1.0, 0.0]).reshape(1, 2, 1, 1))
PENNIES = envs.MarkovGame(np.array([[[1.0, 0], [1, 1]], [[0, 0], [0, 1]]])[None])


def test_two_ids_give_the_two_way_variance_of_a_share():
    rng = np.random.default_rng(0)
    kicker, keeper = np.indices((40, 30)).reshape(2, -1).repeat(3, axis=1)
    first = rng.random(len(kicker)) < expit(rng.normal(0, 0.7, 40)[kicker] + rng.normal(0, 0.7, 30)[keeper])
    data, gaps = envs.Rollouts(action_0=1 - first), pd.Series(first - first.mean())
    variances = [
        gaps.groupby(ids).sum().var() * len(set(ids)) for ids in (kicker, keeper, 30 * kicker + keeper)
    ]
    error = np.sqrt(variances[0] + variances[1] - variances[2]) / len(first) / first.var()
    fit = inverse.fit(CHOICE, data, cluster=(kicker, keeper))
    assert np.ptp(fit.interval("w0")) == pytest.approx(2 * stats.t.ppf(0.975, 29) * error, rel=0.01)
    assert fit.interval("w0") == inverse.fit(
        CHOICE, data.replace(cluster_0=kicker, cluster_1=keeper)
    ).interval("w0")
    assert np.ptp(inverse.fit(CHOICE, data, cluster=kicker).interval("w0")) < 0.85 * np.ptp(
        fit.interval("w0")
    )


@pytest.mark.parametrize("game", [CHOICE, CHOICE.replace(horizon=50)], ids=["one step", "one state"])
def test_repeated_rounds_are_clustered_by_episode(game, tmp_path):
    rng, episode = np.random.default_rng(0), np.arange(20).repeat(50)
    data = envs.Rollouts(action_0=1 * (rng.random(1000) < rng.random(20)[episode]), episode=episode)
    fit = inverse.fit(game, data)
    assert fit.diagnostics.clusters == 20
    assert fit.interval("w0") == inverse.fit(game, data, cluster=episode).interval("w0")
    assert np.ptp(fit.interval("w0")) > 3 * np.ptp(inverse.fit(game, data, cluster=False).interval("w0"))
    fit.save(tmp_path / "fit.npz")
    assert inverse.read_fit(tmp_path / "fit.npz").interval("w0") == pytest.approx(fit.interval("w0"))


def test_one_play_an_episode_is_not_clustered():
    data = envs.Rollouts(action_0=[0, -1, 1, -1], action_1=[-1, 0, -1, 1], episode=[0, 0, 1, 1])
    assert inverse.fit(PENNIES, data).diagnostics.clusters is None


def test_pairs_with_habits_of_their_own_are_not_refused_as_dependent():
    rng, pair = np.random.default_rng(2), np.arange(8).repeat(200)
    habits = np.array([[0.9, 0.9, 0.1, 0.1, 0.9, 0.1, 0.9, 0.1], [0.9, 0.9, 0.1, 0.1, 0.9, 0.1, 0.1, 0.9]])
    first, second = 1 * (rng.random((2, 1600)) < habits[:, pair])
    data = envs.Rollouts(action_0=first, action_1=second)
    with pytest.raises(ValueError, match="not simultaneous"):
        inverse.fit(PENNIES, data)
    for method in ("likelihood", "least_squares"):
        found = inverse.fit(PENNIES, data, cluster=pair, method=method).diagnostics
        assert not found.dependent
        assert "after allowing for 8 clusters" in str(found.simultaneity)
    with pytest.raises(ValueError, match="not simultaneous"):
        inverse.fit(PENNIES, data.replace(action_1=first), cluster=np.arange(1600) % 40)


@pytest.mark.parametrize("length", [{"horizon": 30}, {"independent_rounds": True}], ids=str)
def test_a_long_log_of_repeated_rounds_keeps_its_clusters(length, monkeypatch):
    rng, (episode, step) = np.random.default_rng(0), np.indices((20, 30)).reshape(2, -1)
    first, second = 1 * (rng.random((2, 600)) < rng.random((2, 20))[:, episode])
    plays = pd.DataFrame({"episode": episode, "step": step, "action_0": first, "action_1": second})
    table = pd.DataFrame({"action_0": [0, 0, 1, 1], "action_1": [0, 1, 0, 1], "first": [1, 1, 0, 0]})
    short = inverse.fit(*envs.read_tables(plays, table, **length))
    monkeypatch.setattr("quantal.envs.tables._load.KEPT_ROWS", 100)
    long = inverse.fit(*envs.read_tables(plays, table, **length))
    assert "reduced to counts" in " ".join(long.notes)
    assert (long.diagnostics.clusters, short.diagnostics.clusters) == (20, 20)
    assert long.interval("first") == pytest.approx(short.interval("first"))
