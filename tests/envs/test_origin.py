"""Simulated plays remember their catalogue game's options, and are not fitted under others."""

import numpy as np
import pytest

from cli_support import as_json, fails, succeeds
from quantal import agents, envs

SMALL = {"rows": 2, "columns": 2}
GAME = "pursuit --option rows=2 --option columns=2"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("file", ["p.csv", "p.parquet", "p.npz"])
def test_the_command_names_the_difference_and_its_remedy_works(file):
    succeeds(f"rollout {GAME} --option slip=0.4 --discount 0.8 --horizon 5 --eta 3 --seed 0 -o {file}")
    error = fails(f"fit {file} --game {GAME} --eta 3")
    assert "with slip=0.4, horizon=5, discount=0.8, but this pursuit has slip=0.2, horizon=null" in error
    remedy = error.partition("Give it the same: ")[2].partition(". To")[0]
    assert as_json(f"fit {file} --game {GAME} --eta 3 {remedy}")["notes"] == []
    same = f"fit {file} --game {GAME} --eta 3 --horizon 5"
    assert "discount=0.8" in fails(f"{same} --option slip=0.4")
    assert "simulated with discount 0.8" in as_json(f"{same} --option slip=0.4 --discount 0.5")["notes"][0]
    assert "slip=0.4" in fails(f"{same} --option slip=0.1 --discount 0.8")
    assert as_json(f"{same} --column simulated_in=")["weights"]


@pytest.mark.parametrize(
    "played",
    ["rps --horizon 3", "rps --discount 0.5", "patrol --option edges=[[0,1],[1,2]] --option nodes=3"],
)
def test_the_remedy_suits_the_game(played):
    succeeds(f"rollout {played} -n 200 --seed 0 -o p.csv")
    line = f"fit p.csv --game {played.split()[0]}"
    remedy = fails(f"{line} --horizon 4").partition("Give it the same: ")[2].partition(". To")[0]
    assert as_json(f"{line} {remedy}")["weights"] == as_json(f"fit p.csv --game {played}")["weights"]


@pytest.mark.parametrize("file", ["p.tsv", "p.npz"])
def test_another_game_may_be_asked_for_and_the_weights_stay_hidden(file):
    game = envs.make_game("pursuit", **SMALL, slip=np.float64(0.4), weights=[0.123456, 0, 0, 0])
    envs.save(agents.rollout(game, agents.solve(game), 20, seed=0, counts=True), file)
    with pytest.raises(ValueError, match=r"slip=0\.4"):
        envs.read_rollouts(file, envs.make_game("pursuit", **SMALL))
    others = [
        {"weights": None},
        {"transitions": None},
        {"discount": 0.99},
        {"features": game.features[..., :2]},
    ]
    for changes in others:
        origin = envs.read_rollouts(file, game.replace(**changes)).origin
        assert origin.startswith("pursuit")
        assert "weights" not in origin
        assert "0.123456" not in origin
