"""The two tables, as people write them. Expected values are counted by hand from the text in each test."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import published
from quantal import envs
from quantal.envs import game_template, read_tables
from support import DATA, needs_data
from table_support import CHAIN, COUNTS, GAME, PLAYS, frame, totals


def test_the_published_tables(tmp_path):
    game, data = read_tables(*published.penalties().write(tmp_path))
    assert game.feature_names == ("goal", "kick_middle", "keeper_stays")
    assert totals(game, data) == [[206, 79, 174], [260, 11, 188]]  # Chiappori et al., Table 3
    game, data = read_tables(*published.selten_chmura().write(tmp_path))
    assert game.known_reward[0].tolist() == [[10, 0], [9, 10]]
    assert np.all(np.sum(data.counts(game), axis=-1) == 4800)


@needs_data
def test_baseball():
    files = DATA / "baseball" / "plays.csv", DATA / "baseball" / "game.csv"
    game, data = read_tables(*files, discount=1)
    assert set(np.array(game.state_labels)[game.terminal]) == {"hit", "out", "strikeout", "walk"}
    assert (data.count.sum(), game.horizon, game.initial[0]) == (21_137, None, pytest.approx(1, abs=0.01))
    with pytest.raises(ValueError, match=r"--horizon.*--discount.*--independent-rounds"):
        read_tables(*files)


def test_a_game_table_gives_features_and_payoff(write):
    game = envs.read_game(write(GAME))
    assert game.features[0, :, :, 0].tolist() == [[0.5, 1], [0.75, 0.25]]
    assert game.known_reward[0].tolist() == [[1, 2], [3, 4]]
    assert totals(game, envs.Rollouts.from_table(frame(PLAYS), game)) == COUNTS


@pytest.mark.parametrize(
    "plays",
    [
        "\ufeff" + PLAYS.replace("\n", "\r\n"),
        PLAYS.replace(",", ";"),
        PLAYS.replace(",", "\t"),
        PLAYS.replace(",", ", "),
        PLAYS.replace("\n", ",\n"),
        "Kicks of 2002,,\n" + PLAYS,
        'Count,Action 1,ACTION_0,"a ""b""; drop"\n2,,R,\n5.0, l ,L,x\n7e0,r,l,\n,,,\n',
    ],
)
def test_ordinary_variants_read_alike(read, plays):
    assert totals(*read(plays)) == COUNTS


def test_every_format_reads_alike(read, write, tmp_path):
    table = frame(PLAYS)
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1, index=False)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(PLAYS.encode()))
    write("action_1,count\nL,5\nR,7\n", "folder/action_0=L/1.csv")
    write("count;action_1\n2;\n", "folder/action_0=R/2.CSV")
    odd = write(PLAYS, "it's [a]*?/count=1/p.csv")
    write(PLAYS, "it's a__/count=1/p.csv")
    names = ("a.jsonl", "a.xlsx", "a.csv.gz", "folder", "folder/*/[12].*", odd)
    for source in (table, *(tmp_path / name for name in names)):
        assert totals(*read(source)) == COUNTS, source


def test_rows_with_no_action_and_unused_columns_are_noted(read):
    plays = "action_0,action_1,day\nL,L,5\n\n  \n,,\nNA,NULL,3\nR,R,1\n"
    _, data = read(plays, frame(GAME).assign(why="some text").to_csv(index=False))
    assert data.multiplicity.sum() == 2
    for said in ("Skipped 3 row(s) with no action", "not used: 'day'", "'why'"):
        assert said in " ".join(data.notes)


def test_columns_are_mapped_in_both_tables(read):
    mapping = {"action_0": 'Kicker "side"', "action_1": "count"}
    plays = '"Kicker ""side""",count\nL,R\nR,R\n'
    assert totals(*read(plays, columns=mapping)) == [[1, 1], [0, 2]]
    assert totals(*read(plays, GAME.replace("action_1", "count"), columns=mapping)) == [[1, 1], [0, 2]]
    with pytest.raises(ValueError, match="no column 'Kiker'; the nearest is 'Kicker"):
        read(plays, columns={"action_0": "Kiker", "action_1": "count"})


def test_labels_stay_text_and_numbers_match_by_value(read):
    names = ["NA", "None", "0-0", "01", "1", "nan"]
    table = "action_0,action_1,x\n" + "".join(f"{name},NULL,{i}\n" for i, name in enumerate(names))
    game, data = read("action_0,action_1\nna,null\n01,\n1.0,\n1.0,\nNone,\n0-0,\n", table)
    assert game.action_labels == (tuple(names), ("NULL",))
    assert totals(game, data) == [[1, 1, 1, 1, 2, 0], [1]]


@pytest.mark.parametrize("other", ["01", "+1", "1e0", "1.5", "true", "-0"])
def test_labels_and_ids_that_look_like_numbers_stay_apart(read, other):
    labels = ["0", "1", other]
    table = "action_0,action_1,x\n" + "".join(f"{label},7,{i}\n" for i, label in enumerate(labels))
    rows = "".join(f"{label},7,{n}.0,{label}\n" for n, label in enumerate(labels, 1))
    game, data = read("action_0,action_1,count,cluster\n" + rows, table)
    assert dict(zip(game.action_labels[0], totals(game, data)[0], strict=True)) == {"0": 1, "1": 2, other: 3}
    assert len(set(data.cluster)) == 3


def test_numbers_are_read_to_the_last_digit(write):
    values = np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-100, 100)
    text = "action_0,action_1,payoff\n" + "".join(f"{i},u,{x!r}\n" for i, x in enumerate(values.tolist()))
    for table in (text, text.replace(",", ";")):
        assert np.array_equal(envs.read_game(write(table)).known_reward.ravel(), values)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_past_quotes_and_blank_lines(write, end):
    lines = ["action_0,action_1,note", '"L", "R",x', 'L,R,"a,', 'b"', "", "L,R,y,"]
    assert len(read_tables(write(end.join(lines)), frame(GAME))[1]) == 3
    for last, message in (("L,X,", "row 7, column 'action_1'"), ("L,R", "row 7: there are 2")):
        with pytest.raises(ValueError, match=message):
            read_tables(write(end.join([*lines, last])), frame(GAME))
    with pytest.raises(
        ValueError, match="row 2: there are 4"
    ):  # A long row does not make up for a short one.
        read_tables(write(end.join([lines[0], "L,R,x,y", "L,R"])), frame(GAME))


def test_a_frame_is_read_by_the_labels_in_use_and_is_not_shared():
    table = frame("episode,action_0,action_1\n1,R,R\n2,L,R\n").astype(
        {"action_0": pd.CategoricalDtype(list("XRL"))}
    )
    game, data = read_tables(table.assign(y=[0.0, 1.0]), outcome="y")
    assert game.action_labels == (("L", "R"), ("R",))
    data = envs.Rollouts.from_table(table, game)
    table.loc[0, "episode"] = 9
    assert (data.episode.tolist(), data.action_0.tolist()) == ([1, 2], [1, 0])


def test_labels_that_differ_only_in_case_stay_distinct(read):
    game, data = read("action_0,action_1\nk,x\nK,x\nK,x\n", "action_0,action_1,f\nK,x,1\nk,x,2\n")
    assert totals(game, data) == [[2, 1], [3]]


def test_unlabelled_games_take_numbers():
    game = envs.matrix_game(np.eye(3))
    table = pd.DataFrame({"action_0": [2.0, np.nan, 0.0], "action_1": [-1, 1, 1]})
    assert totals(game, envs.Rollouts.from_table(table, game)) == [[1, 0, 1], [0, 2, 0]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("L,Rr,1", r"plays\.csv, row 5, column 'action_1'.*'Rr'; the nearest is 'R'"),
        ("L,R,-1", r"row 5, column 'count'.*negative"),
        ("L,R,", r"row 5, column 'count'.*empty"),
        ("L,R,many", "'many' is not a finite number"),
        ('L,R,"1,200"', "thousands"),
        ("L,R,1.200", "thousands"),
        ("Total,,14", "no action of player_0 called 'Total'"),
        ("L,R", "row 5: there are 2 field"),
        ("L,R,1,5", "row 5: there are 4 field"),
    ],
)
def test_a_bad_play_is_located(read, row, message):
    with pytest.raises(ValueError, match=message):
        read(PLAYS + row + "\n")


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (GAME.replace("R,R,0.25,4\n", ""), "no row for action_0 'R' and action_1 'R'"),
        (GAME + "R,R,0,0\n", "row 6.*same state and actions"),
        (GAME.replace("0.75", "n/a"), "row 4, column 'goal'.*'n/a'"),
        (GAME.replace("0.75", ""), "row 4, column 'goal'.*empty"),
        ("action_0,action_1,goal\nL,L,50%\nL,R,60\n", "row 3.*'60' is not written as"),
        ("action_0,action_1,payoff\nL,L,\n", "fill in"),
        ("action_0,action_1,payoff,\nL,L,1,7\n", "needs a name"),
        (PLAYS, "order of the two tables"),
        ("kick,dive\nL,L\n", "no column action_0 or action_1.*kick,dive"),
        ("", "is empty"),
    ],
)
def test_a_bad_game_table_is_refused(write, game, message):
    with pytest.raises(ValueError, match=message):
        envs.read_game(write(game))


def test_decimal_commas_and_a_saved_index(write):
    expected = envs.read_game(frame(GAME)).features
    for text in (GAME.replace(",", ";").replace(".", ","), frame(GAME).to_csv()):
        assert np.array_equal(envs.read_game(write(text)).features, expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2"], [1.234, 2]),
        (["-1.509,21", "1.000"], [-1509.21, 1000]),
        (["1\xa0509,2", "4 491"], [1509.2, 4491]),
        (["1,234", "2"], None),
        (["0,5", "0.5"], None),
        (["1,234", "1.234"], None),
        (["12,34.5", "1"], None),
    ],
)
def test_a_column_shows_its_decimal_mark(cells, expected):
    table = {"action_0": ["a", "b"], "action_1": "x", "payoff": cells}
    if expected is None:
        with pytest.raises(ValueError, match="column 'payoff'"):
            envs.read_game(table)
    else:
        assert envs.read_game(table).known_reward.ravel().tolist() == expected


def test_other_sources_are_refused_clearly(write, tmp_path):
    game = envs.read_game("rps")
    (tmp_path / "wide.csv").write_bytes(PLAYS.encode() + b"\x81")
    for source, message in [
        ("s3://bucket/plays.parquet", "only local files"),
        (tmp_path / "wide.csv", "not all UTF-8"),
        (write("junk", "a.parquet"), r"a\.parquet"),
        (write("junk", "a.xlsx"), "not an Excel workbook"),
        (write("[1]", "a.jsonl"), "one JSON object for each row"),
        (tmp_path / "absent.csv", "no table at"),
        (write("action_1,action_2\n0,1\n"), "seats are action_0 and action_1"),
        (write('action_0,action_1,note\n0,0,"a\n1,1,b\n', "open.csv"), "row 2: a quote"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            envs.read_rollouts(source, game)
    with pytest.raises(ValueError, match="nearest is 'soccer'"):
        envs.read_game("socer")


def test_a_workbook_with_both_tables(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "both.xlsx") as book:
        frame(PLAYS).to_excel(book, sheet_name="Plays", index=False)
        frame(GAME).to_excel(book, sheet_name="Game", index=False)
    assert totals(*read_tables(f"{path}#Plays", f"{path}#Game")) == COUNTS
    with pytest.raises(ValueError, match="name one"):
        envs.read_game(path)


def test_a_missing_action_is_illegal(read):
    table = CHAIN.replace("b,R,u,1\n", "")
    game, _ = read("state,action_0\nb,L\n", table)
    assert game.legal[0].tolist() == [[True, True], [True, False]]
    with pytest.raises(ValueError, match=r"row [12], column 'action_0'.*legal action in state 'b'"):
        read("state,action_0\nb,R\n", table)


def test_a_template_is_safe_and_reads_back(write, tmp_path):
    plays = write("state,action_0,action_1,next_state\n01,=1+1,@x,won\n1-2,-up,+1,01\n")
    text = game_template(plays, tmp_path / "game.csv")
    assert text.splitlines()[:2] == ["state,action_0,action_1,payoff", "01,'-up,'+1,"]
    game_template(plays, tmp_path / "game.xlsx")
    book = openpyxl.load_workbook(tmp_path / "game.xlsx")
    assert {cell.data_type for row in book.active["A1:C9"] for cell in row} == {"s"}
    for row in range(2, 10):
        book.active.cell(row, 4, row)
    book.save(tmp_path / "game.xlsx")
    for filled in (tmp_path / "game.xlsx", write(text.replace(",\n", ",1\n"), "filled.csv")):
        game, _ = read_tables(plays, filled, discount=1)
        assert game.action_labels == (("-up", "=1+1"), ("+1", "@x"))
        assert game.state_labels == ("01", "1-2", "won")
    with pytest.raises(FileExistsError):
        game_template(plays, tmp_path / "game.csv")


def test_a_tree_takes_one_decision_a_row(read, write):
    guess = {"seat": 1, "infoset": "guess", "actions": {"left": 1, "right": 0}}
    game = envs.TreeGame({"seat": 0, "infoset": "hide", "actions": {"in": guess, "out": 0}})
    plays = "episode,seat,infoset,action\n1,0,hide,in\n1,player_1,Guess,right\n2,0,hide,OUT\n"
    assert totals(game, envs.read_rollouts(write(plays), game)) == [[1, 1], [0, 1]]
    for row, message in [
        ("3,2,hide,in", "no seat '2'"),
        ("3,1,hide,in", "'infoset'"),
        ("3,0,hide,left", "at 'hide'"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.read_rollouts(write(plays + row), game)


def test_a_game_too_large_is_refused_before_it_is_built():
    ids = np.arange(3000)
    table = pd.DataFrame({"state": ids, "action_0": ids, "action_1": ids, "y": 1.0})
    with pytest.raises(ValueError, match=r"3,000 x 3,000 actions would need [\d,.]+ GiB"):
        envs.read_game(table)
    with pytest.raises(ValueError, match="would need"):
        envs.read_game(plays=table, outcome="y")


@pytest.mark.parametrize("space", [" ", "\xa0", "\u202f"])
def test_a_space_sets_off_thousands_in_a_count(read, space):
    assert totals(*read(f"action_0,action_1,count\nL,R,4{space}491\nR,R,2\n")) == [[4491, 2], [0, 4493]]


def test_a_blank_action_in_a_tree_was_not_seen():
    plays = frame("episode,seat,infoset,action\n1,0,2,bet\n1,1,0b,\n2,0,1,pass\n2,1,,\n")
    data = envs.read_rollouts(plays, "kuhn_poker")
    assert totals(envs.make_game("kuhn_poker"), data) == [[1, 1], [0, 0]]
    assert "In 2 decision(s)" in " ".join(data.notes)


def test_minus_one_is_read_as_unseen_with_a_note():
    data = envs.read_rollouts({"action_0": [-1, 1], "action_1": [0, 0]}, envs.matrix_game(np.eye(2)))
    assert data.action_0.tolist() == [-1, 1]
    assert data.notes == ("In 1 play(s), action_0 is -1, which is read as not seen.",)
