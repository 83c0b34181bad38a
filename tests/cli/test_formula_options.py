"""Formulas, bins and chosen rows on the command line."""

import numpy as np
import pytest

from cli_support import as_json, fails
from formula_coverage import CELLS, kicks
from support import DATA, needs_data


def test_a_formula_of_bins_in_chosen_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plays = kicks(np.random.default_rng(0), 600)
    plays.to_csv("plays.csv", index=False)
    CELLS.to_csv("game.csv", index=False)
    line = "fit plays.csv -g game.csv --formula 'goal*minute' --where 'minute>10' --where foot=right"
    result = as_json(f"{line} --bin minute=10,45,inf")
    assert list(result["weights"]) == ["goal", "goal:minute[T.(45, inf]]"]
    kept = len(plays.query("minute > 10 and foot == 'right'"))
    assert f"Kept the {kept} of 600 rows of plays.csv that have minute>10 and foot=right." in result["notes"]
    assert "rising order" in fails(f"{line} --bin minute=many")


@needs_data
def test_seltens_games_that_are_not_constant_sum():
    folder = DATA / "selten_groups"
    result = as_json(f"fit-eta {folder}/plays.csv --game {folder}/games.csv --where 'state>6'")
    assert result["eta"] == pytest.approx(0.8166, abs=5e-5)
