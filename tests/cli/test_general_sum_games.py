"""The commands read games whose players have rewards of their own."""

from pathlib import Path

import pandas as pd
import pytest

from cli_support import as_json, fails, succeeds
from quantal import envs
from support import DATA, needs_data
from table_support import tables_of


def test_a_game_table_with_its_transitions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{s},{a},{b},{int(a == b)},{int(a == b)}\n" for s in "xy" for a in "LR" for b in "LR"]
    Path("game.csv").write_text("state,action_0,action_1,meet_0,meet_1\n" + "".join(rows))
    Path("moves.csv").write_text("state,next_state\nx,y\ny,x\n")
    game = "game.csv --transition-table moves.csv --discount 0.9"
    assert "--general-sum" in fails(f"games {game}")
    assert as_json(f"games {game} --general-sum --symmetric")["weights"] == {"meet": None}
    assert list(as_json(f"games {game} --zero-sum")["weights"]) == ["meet_0", "meet_1"]
    assert "moves.csv" in fails(f"rollout {game} --general-sum --weights 1 -o moves.csv")
    assert "payoff_0,payoff_1" in succeeds("fit game.csv --column count= --template --general-sum")


def test_every_player_is_shown():
    """At an eta near 0, each of three volunteers half of the time."""
    solved = as_json("solve volunteers_dilemma --eta 1e-9")
    assert list(solved["policies"]) == ["player_0", "player_1", "player_2"]
    assert [round(payoff, 6) for payoff in solved["payoffs"]] == [7 / 8 - 0.1] * 3
    assert "Expected payoffs: 0.775, 0.775, 0.775" in succeeds("solve volunteers_dilemma --eta 1e-9")


@needs_data
def test_selten_and_chmuras_twelve_games(tmp_path, monkeypatch):
    monkeypatch.chdir(DATA / "selten_groups")
    found = as_json(f"fit-eta plays.csv --game games.csv --cluster-by group --branch-plot {tmp_path}/a.png")
    assert found["eta"] == pytest.approx(0.9932, abs=1e-4)
    assert found["log_likelihood"] == pytest.approx(-102127.726, abs=1e-3)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@needs_data
def test_the_warehouse_clubs(tmp_path, monkeypatch):
    """The estimates of Dearing and Blevins (2025)."""
    monkeypatch.chdir(tmp_path)
    counties = pd.read_csv(DATA / "warehouse_clubs" / "counties.csv")
    sizes = pd.read_csv(DATA / "warehouse_clubs" / "size_moves.csv", index_col=0)
    was = counties[["lactive1", "lactive2", "lactive3"]].astype(str).sum(axis=1)
    counties.assign(state="size" + counties["pop"].astype(str) + "_" + was).to_csv("plays.csv", index=False)
    for table, name in zip(
        tables_of(envs.make_game("entry", firms=3, moves=sizes)), ("game", "moves"), strict=True
    ):
        table.to_csv(f"{name}.csv", index=False)
    roles = " ".join(f"--column action_{i}=active{i + 1}" for i in range(3))
    found = as_json(f"fit plays.csv --game game.csv --transition-table moves.csv --discount 0.95 {roles}")
    rows = list(found["weights"].values())
    published = [-0.1364, -0.1299, -0.1971, 0.1056, 0.1368, 8.8555]
    assert [row["estimate"] for row in rows] == pytest.approx(published, abs=1e-4)
    assert found["log_likelihood"] == pytest.approx(-1639.130, abs=1e-3)
    errors = [(row["high"] - row["low"]) / 3.92 for row in rows]
    assert errors == pytest.approx([0.030, 0.030, 0.030, 0.009, 0.030, 0.163], rel=0.25)


def test_players_are_compared():
    scores = as_json("compare qre uniform --game volunteers_dilemma --eta 3")["players"]
    assert (scores["qre"]["holds"], scores["uniform"]["holds"]) == (True, False)


@needs_data
def test_selten_and_chmuras_etas_by_seat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plays = pd.read_csv(DATA / "selten_groups" / "plays.csv")
    plays[plays.state <= 6].to_csv("first.csv", index=False)
    plays[plays.state > 6].to_csv("last.csv", index=False)
    options = f"--game {DATA}/selten_groups/games.csv --cluster-by group --players Row,Column"
    succeeds(f"fit-eta first.csv {options} --save one.npz")
    etas = as_json(f"fit-eta first.csv {options} --by seat --save two.npz")["etas"]
    assert [etas[f"eta[{who}]"]["estimate"] for who in ("Row", "Column")] == pytest.approx(
        [0.9568, 1.7561], abs=1e-4
    )
    table = as_json("table one.npz two.npz --latex table.tex")["fits"]
    assert table["one"]["estimates"]["eta"]["standard_error"] == pytest.approx(0.097, abs=5e-4)
    assert "$-$66,404.66" in Path("table.tex").read_text()
    last = as_json(f"fit-eta last.csv {options} --by seat")
    unbounded = last["etas"]["eta[Column]"]
    assert (unbounded["estimate"], unbounded["high"], unbounded["low"] > 1) == (None, None, True)
    assert not last["diagnostics"]["jumps"]


def test_solve_takes_a_list_of_etas(tmp_path, monkeypatch):
    """The shares are Gambit's."""
    monkeypatch.chdir(tmp_path)
    Path("game.csv").write_text("action_0,action_1,payoff\nU,L,2\nU,R,0\nD,L,0\nD,R,1\n")
    shares = [each["policies"]["player_0"][0]["0"]["U"] for each in as_json("solve game.csv --etas 1,2,3")]
    assert shares == pytest.approx([0.521741, 0.466128, 0.427106], abs=1e-6)
    assert "at eta = 2\n" in succeeds("solve game.csv --etas 1,2,3")
    assert "not for --etas" in fails("solve game.csv --etas 1,2 --out qre.npz")


def test_solve_follows_and_draws_the_branch(tmp_path, monkeypatch):
    """The turning points are those that `test_branch.py` checks."""
    monkeypatch.chdir(tmp_path)
    cells = zip("aaabbbccc", "xyzxyzxyz", "963907652", "650407074", strict=True)
    Path("game.csv").write_text("action_0,action_1,payoff_0,payoff_1\n" + "\n".join(map(",".join, cells)))
    Path("plays.csv").write_text("action_0,action_1,count\na,x,50\nb,y,20\nb,z,20\n")
    assert "crosses this eta 2 more times" in succeeds("solve game.csv --eta 0.8")
    branch = as_json("solve game.csv --eta 3 --whole-branch")["branch"]
    assert branch["turning_points"] == pytest.approx([1.08705, 0.575099], abs=1e-5)
    assert len(branch["etas"]) == len(branch["policies"]["player_1"])
    drawing = "solve game.csv --eta 3 --observed plays.csv --fitted 0.8"
    assert "give --plot too" in fails(drawing)
    assert "from eta 0: 1.08705, 0.575099" in succeeds(f"{drawing} --plot branch.svg")
    assert "fitted, eta 0.8" in Path("branch.svg").read_text()
    assert "--state" in fails("solve stag_hunt --option hare=2,3 --whole-branch")
