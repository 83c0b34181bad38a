"""The commands read games whose players have rewards of their own."""

from pathlib import Path

from cli_support import as_json, fails, succeeds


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
