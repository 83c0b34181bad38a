"""`--concept` on the commands that solve."""

import pandas as pd
import pytest

from cli_support import as_json, fails, succeeds
from quantal import agents, envs


def test_solve_names_its_concept_and_the_entropy_in_its_value():
    expected = agents.solve(envs.make_game("patrol"), 2.0, "discrete_choice")
    result = as_json("solve patrol --eta 2 --concept discrete-choice")
    assert (result["concept"], result["value"]) == ("discrete_choice", pytest.approx(expected.value))
    assert "with its own entropy" in succeeds("solve patrol --concept discrete_choice")
    assert succeeds("solve kuhn_poker --concept agent").startswith("Agent QRE of kuhn_poker")
    assert "did you mean 'agent'" in fails("solve kuhn_poker --concept agents")


def test_rollout_plays_the_concept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeeds("solve kuhn_poker --concept agent --out agent.npz")
    succeeds("rollout kuhn_poker --policies agent.npz --seed 0 -o saved.csv")
    succeeds("rollout kuhn_poker --concept agent --seed 0 -o solved.csv")
    pd.testing.assert_frame_equal(pd.read_csv("saved.csv"), pd.read_csv("solved.csv"))
    assert "neither seat is qre" in fails("rollout kuhn_poker --policies uniform --concept agent -o no.csv")
