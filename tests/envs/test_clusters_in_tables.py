"""Which rows of a table belong together. Expected ids are read off the tables by hand."""

import numpy as np
import pandas as pd
import pytest

from quantal import envs

KICKS = pd.DataFrame(
    {
        "episode": ["m1", "m1", "m2", "m2"],
        "Kicker": ["ann", "bo", "ann", "ann"],
        "Keeper": ["cy", "cy", "di", "di"],
        "action_0": ["rock", "paper", "rock", "rock"],
        "action_1": "rock",
    }
)


def sizes(data, *names):
    return sorted(pd.Series(data.multiplicity).groupby([getattr(data, name) for name in names]).sum())


@pytest.mark.parametrize("aggregate", [False, True])
def test_each_seat_has_its_own_clusters(aggregate, tmp_path):
    columns = {"cluster_0": "Kicker", "cluster_1": "Keeper"}
    data = envs.read_rollouts(KICKS, "rps", columns=columns, independent_rounds=True, aggregate=aggregate)
    envs.save(data, tmp_path / "plays.csv")
    for plays in (data, envs.read_rollouts(tmp_path / "plays.csv", "rps")):
        assert plays.cluster is None
        assert (sizes(plays, "cluster_0"), sizes(plays, "cluster_1")) == ([1, 3], [2, 2])
        assert sizes(plays, "cluster_0", "cluster_1") == [1, 1, 2]


@pytest.mark.parametrize("aggregate", [False, True])
def test_an_episode_of_several_rounds_is_a_cluster(aggregate):
    def read(table, **options):
        return envs.read_rollouts(table, "rps", independent_rounds=True, aggregate=aggregate, **options)

    assert sizes(read(KICKS), "cluster") == [2, 2]
    assert "each episode is a cluster" in " ".join(read(KICKS).notes)
    assert sizes(read(KICKS, columns={"cluster": "Kicker"}), "cluster") == [1, 3]
    assert read(KICKS, columns={"cluster": None}).cluster is None
    assert read(KICKS.assign(episode=np.arange(4))).cluster is None
    assert read(KICKS.assign(episode="m1")).cluster is None
