"""`quantal minimax`."""

import pandas as pd
import pytest
from scipy import stats

from cli_support import as_json, fails, succeeds, write_penalties


def test_penalties_with_one_seat_or_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_penalties(tmp_path)
    kicks, line = pd.read_csv("kicks.csv"), "kicks.csv --outcome Goal --column action_0=Kicker"
    (alone,) = as_json(f"minimax {line}")["seats"]
    assert alone["payoffs"]["statistic"] == pytest.approx(
        stats.chi2_contingency(pd.crosstab(kicks.Kicker, kicks.Goal)).statistic
    )
    text = succeeds(f"minimax {line} --column action_1=Keeper --cluster-by Club --in-order --table clubs.csv")
    assert "Keeper: equal payoffs not rejected" in text
    assert "serial independence not testable" in text  # the rows are sorted by action
    assert len(pd.read_csv("clubs.csv")) == 2 * 20
    assert "quantal minimax" in fails(f"fit {line}")
