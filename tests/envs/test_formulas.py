"""Features from formulas, and games for new rows. Expected values are worked out by hand."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from quantal import envs
from table_support import CHAIN, GAME, HEAD, frame

PLAYS = "action_0,action_1,Foot,minute,count\nL,L,left,10,1\nR,L,Right,10,1\nR,R,right,40,2\n"
CELLS = frame(GAME)
EACH = CELLS[["action_0", "action_1"]].assign(money_0=[1, 4, 9, 16], money_1=[16, 13, 8, 1])


def features(game, *cell):
    return dict(zip(game.feature_names, game.features[cell].tolist(), strict=True))


def test_a_formula_crosses_the_games_columns_with_the_plays(read, write):
    formula = "goal * foot + goal:center(minute) + C(action_0) + payoff:I(minute > 20)"
    game, data = read(PLAYS, formula=formula)
    assert game.state_labels == ("foot=left, minute=10", "foot=right, minute=10", "foot=right, minute=40")
    assert features(game, 2, 1, 0) == {
        "goal": 0.75,
        "C(action_0)[T.R]": 1,
        "goal:foot[T.right]": 0.75,
        "goal:center(minute)": 0.75 * 15,  # The four plays have a mean of 25.
        "payoff:I(minute > 20)": 3,
    }
    assert (str(game.formula), game.known_reward[2, 1, 0]) == (formula, 3)
    assert "term(s) 'foot' have no feature" in data.notes[-1]
    assert np.array_equal(
        envs.read_rollouts(write(PLAYS), game, formula=formula).counts(game), data.counts(game)
    )


def test_each_player_of_a_general_sum_game_has_its_own_values():
    options = {"zero_sum": None, "features": ["money"], "players": ["Ann", "Bo"]}
    game = envs.read_game(EACH, plays=frame(PLAYS), formula="sqrt(money):seat + money:minute", **options)
    assert features(game, 1, 1, 0, 0) == {
        "sqrt(money):seat[Ann]": 0,
        "sqrt(money):seat[Bo]": 4,
        "money:minute": 640,
    }
    assert envs.read_game(EACH, plays=frame(PLAYS), formula="money:minute", **options).zero_sum
    built = envs.read_game(EACH, **options)  # Its sum is constant, but that of the square roots is not.
    assert envs.read_game(built, formula="sqrt(money)").features[:, 0, 0, 0, 0].tolist() == [1, 4]
    assert features(envs.game_for_rows(game, {"minute": 2}), 1, 0, 0, 0)["money:minute"] == 32


def test_new_rows_keep_what_the_formula_learned(tmp_path):
    keyed = pd.concat([CELLS.assign(foot="left"), CELLS.assign(foot="right", goal=CELLS.goal * 2)])
    plays = frame(PLAYS).assign(heat=[1, 5, 9])
    formula = "goal + goal:center(minute) + goal:heat"
    game = envs.read_game(keyed, plays=plays, formula=formula, context="foot", bins={"heat": [0, 5, 10]})
    envs.save(game, tmp_path / "game.npz")
    game = envs.read_game(tmp_path / "game.npz")
    rows = pd.DataFrame({"Foot": ["RIGHT", "left", "left"], "minute": [26, 90, 90], "heat": [5, 5.5, 5.5]})
    new = envs.game_for_rows(game, rows)
    assert new.features[:, 0, 0].tolist() == [[1, 1, 0], [0.5, 32.5, 0.5], [0.5, 32.5, 0.5]]
    for column, value, fault in (
        ("Foot", "both", "no matrix of the game for 'foot=both'"),
        ("minute", "late", "row 0, column 'minute': 'late' is not a finite number"),
        ("minute", None, "minute is missing"),
        ("heat", 11, "11 is in none of the bins"),
    ):
        with pytest.raises(ValueError, match=fault):
            envs.game_for_rows(game, rows.assign(**{column: value}))
    with pytest.raises(ValueError, match="no column 'minute'"):
        envs.game_for_rows(game, rows.drop(columns="minute"))
    with pytest.raises(ValueError, match="only in the contexts that were played"):
        envs.game_for_rows(game.replace(known_reward=2 * game.known_reward), rows)
    with pytest.raises(
        ValueError, match="already split by foot, minute, heat, and the formula also reads 'count'"
    ):
        envs.read_tables(plays, game, formula="goal:count")
    assert game.replace(features=game.features[..., :1]).formula is None


def test_a_longer_game_is_copied_for_each_new_row():
    plays = frame(f"{HEAD},rain\n1,0,a,L,u,1\n1,1,b,L,u,1\n2,0,a,R,u,3\n")
    moves = pd.DataFrame({"state": ["a", "b"], "next_state": ["b", "end"]})
    options = {
        "plays": plays,
        "discount": 0.9,
        "stops": "truncated",
        "formula": "1 + x:rain + x:I(state == 'b')",
    }
    new = envs.game_for_rows(envs.read_game(frame(CHAIN), transitions=moves, **options), {"rain": [5, 7]})
    assert new.state_labels == ("a, row=0", "b, row=0", "a, row=1", "b, row=1", "end")
    assert new.features[:, 1, 0].tolist() == [[1, 5, 0], [1, 5, 1], [1, 7, 0], [1, 7, 1], [0, 0, 0]]
    assert (new.kernel.indices.tolist(), new.initial.tolist()) == (
        [1, 1, 4, 4, 3, 3, 4, 4],
        [0.5, 0, 0.5, 0, 0],
    )
    with pytest.raises(ValueError, match="only in the contexts that were played"):
        envs.game_for_rows(envs.read_game(frame(CHAIN), **options), {"rain": [5]})


def test_covariates_serve_odd_names_and_built_games():
    plays, cells = (
        frame(PLAYS).rename(columns={"minute": "min `played`"}),
        CELLS.rename(columns={"goal": "a+b"}),
    )
    for source in (cells, envs.read_game(cells)):
        game = envs.read_game(source, plays=plays, covariates="min `played`")
        assert features(game, 1, 0, 0) == {"a+b": 0.5, "a+b*min `played`": 20}


@pytest.mark.parametrize(
    ("game", "options", "fault"),
    [
        (CELLS, {"formula": "gaol"}, "no column 'gaol'.*Nor is it a feature"),
        (CELLS, {"formula": "minute + foot"}, "gives no feature"),
        (CELLS, {"formula": "goal", "covariates": ["minute"]}, "write each product"),
        (
            CELLS.drop(columns="payoff"),
            {"formula": "goal:foot", "outcome": "minute"},
            "averaged in each cell",
        ),
    ],
)
def test_faults_are_named(game, options, fault):
    with pytest.raises(ValueError, match=fault):
        envs.read_tables(frame(PLAYS), game, **options)


def test_a_formula_in_a_saved_file_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    envs.save(envs.read_game(CELLS, plays=frame(PLAYS), formula="goal:center(minute)"), "game.npz")
    with zipfile.ZipFile("game.npz") as saved, zipfile.ZipFile("edited.npz", "w") as edited:
        header = json.loads(saved.read("header.json"))
        design = header["header"]["arguments"]["formula"]["formula"]["design"]
        assert design["learned"] == {"center(minute)": {"center": 25, "scale": 1}}
        design["text"] = "goal:I(open('made', 'w').write('') + minute)"
        for name in saved.namelist():
            edited.writestr(name, json.dumps(header) if name == "header.json" else saved.read(name))
    with pytest.raises(ValueError, match="not allowed"):
        envs.game_for_rows(envs.read_game("edited.npz"), {"minute": [1]})
    assert not (tmp_path / "made").exists()
