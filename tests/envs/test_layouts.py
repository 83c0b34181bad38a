"""The layouts and formats that laboratories and analysts have. Each holds the counts in `COUNTS`."""

import datetime
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from quantal import envs

SIDES = ["left", "centré", "right"]
PAIRS = np.array([[13, 3, 17], [5, 1, 6], [14, 4, 18]])
GOALS = np.array([[0.6, 0.95, 0.9], [0.8, 0.1, 0.85], [0.92, 0.97, 0.45]])
MIDDLE = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])
ACTIONS = ["action_0", "action_1"]
CELLS = pd.MultiIndex.from_product([SIDES, SIDES], names=ACTIONS).to_frame(index=False)
COUNTS = CELLS.assign(count=PAIRS.ravel())
GAME = CELLS.assign(goal=GOALS.ravel(), middle=MIDDLE.ravel())
ROWS = CELLS.loc[CELLS.index.repeat(PAIRS.ravel())].reset_index(drop=True)
LONG = ROWS.reset_index(names="round").melt("round", var_name="seat", value_name="action")
LONG["seat"] = LONG.seat.str[-1].astype(int)
LAB = pd.DataFrame(
    {
        "Period": LONG["round"] // 3 + 1,
        "Subject": LONG["round"] % 3 * 2 + LONG.seat + 1,
        "Group": LONG["round"] % 3 + 1,
        "Type": LONG.seat + 1,
        "Choice": LONG.action,
    }
)
LAB_OPTIONS = {"columns": {"round": ["Period", "Group"], "seat": "Type", "action": "Choice"}, "seats": [1, 2]}
GRID = pd.DataFrame(GOALS, SIDES, SIDES)


@pytest.fixture(autouse=True, params=[10**6, 0], ids=["short", "long"])
def _length(request, limits):
    limits(kept_rows=request.param)


def csv(frame, **options):
    return lambda path: frame.to_csv(path, **{"index": False, **options})


def text(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


def excel(frame, **options):
    return lambda path: frame.to_excel(path, **options)


def z_tree(path):
    """As z-Tree writes: each period's tables in turn, each with its own header."""
    lines = []
    for period, rows in LAB.groupby("Period"):
        lines += ["globals\tPeriod\tNumPeriods", f"globals\t{period}\t27", "\t".join(["subjects", *LAB])]
        lines += ["\t".join(map(str, ["subjects", *row])) for row in rows.to_numpy()]
    path.write_bytes("".join(f"240131_1405\t1\t{line}\r\n" for line in lines).encode("cp1252"))


def pairs(game, data):
    found = np.zeros((3, 3))
    order = [[SIDES.index(label) for label in labels] for labels in game.action_labels]
    assert np.min(data.actions) >= 0
    np.add.at(
        found,
        tuple(np.take(own, action) for own, action in zip(order, data.actions, strict=True)),
        data.multiplicity,
    )
    return found


PLAYS = {
    "merged.xlsx": excel(COUNTS.set_index(ACTIONS)),
    "write_table.txt": csv(COUNTS, sep=" ", index=True, index_label=False, quoting=2),
    "write_table.tsv": csv(COUNTS, sep="\t", index=True, index_label=False),
    "windows.csv": csv(COUNTS, encoding="cp1252"),
    "unicode.txt": csv(COUNTS, sep="\t", encoding="utf-16"),
    "big_endian.txt": text("\ufeff" + COUNTS.to_csv(index=False), "utf-16-be"),
    "tabs.xls": csv(COUNTS, sep="\t"),
    "stata.dta": lambda path: COUNTS.astype({"action_0": "category"}).to_stata(path, version=118),
    "records.json": lambda path: COUNTS.to_json(path, orient="records", indent=1),
    "marked.json": text(COUNTS.to_json(orient="records", force_ascii=False), "utf-8-sig"),
    "row_per_player.csv": csv(LONG.sample(frac=1, random_state=0)),
    "two_line_header.csv": csv(COUNTS.assign(**{"notes\n(free text)": "x"})),
    "long_title.csv": text('"Kicks", 2002\n\n\nExported by,"Ann\n' + COUNTS.to_csv(index=False)),
    "no_action.csv": text(COUNTS.assign(note="a").to_csv(index=False) + ",,1,timed out\nNA,NULL,,\n"),
    "shares.csv": csv(CELLS.assign(share=PAIRS.ravel() / 200, sample_size=200)),
    "percentages.csv": csv(CELLS.assign(share=[f"{n / 2}%" for n in PAIRS.ravel()], sample_size=200)),
}


@pytest.mark.parametrize("name", PLAYS)
def test_plays_are_read_as_they_are(name, tmp_path):
    PLAYS[name](tmp_path / name)
    assert pairs(*envs.read_tables(tmp_path / name, GAME)) == pytest.approx(PAIRS)


def excel_pivot():
    rows = []
    for side, counts in zip(SIDES, PAIRS, strict=True):
        rows += [*zip([side, None, None], SIDES, counts, strict=True), (f"{side} Total", None, counts.sum())]
    return pd.DataFrame([*rows, ("Grand Total", None, 81)], columns=COUNTS.columns)


SUBTOTALS = pd.concat([COUNTS, COUNTS.groupby("action_0")["count"].sum().reset_index()])
# name: how it is written, the flag that the error names, and that option in Python
DOUBTFUL_PLAYS = {
    "pivot.csv": (csv(COUNTS.assign(action_0=COUNTS.action_0[::3])), "--blanks above", {"blanks": "above"}),
    "excel_pivot.csv": (csv(excel_pivot()), "--blanks above", {"blanks": "above"}),
    "subtotals.csv": (csv(SUBTOTALS), "--blanks totals", {"blanks": "totals"}),
    "total.csv": (text(COUNTS.to_csv(index=False) + "Total,,81\n"), "--missing", {"missing": "Total"}),
    "freq.csv": (
        csv(COUNTS.rename(columns={"count": "Freq"})[::-1]),
        "count=Freq",
        {"columns": {"count": "Freq"}},
    ),
    "anzahl.csv": (
        csv(COUNTS.rename(columns={"count": "Anzahl"})),
        "count=Anzahl",
        {"columns": {"count": "Anzahl"}},
    ),
    "n.csv": (csv(ROWS.assign(n=ROWS.index % 5)), "--column count= ", {"columns": {"count": None}}),
    "shares.csv": (
        csv(CELLS.assign(count=PAIRS.ravel() / 81)),
        "share=count",
        {"columns": {"share": "count"}, "sample_size": 81},
    ),
    "thousands.csv": (
        csv(CELLS.assign(count=[f"{n}.000" for n in PAIRS.ravel()])),
        "--decimal .",
        {"decimal": "."},
    ),
    "twins.csv": (
        csv(COUNTS.assign(again=1), header=[*COUNTS, "count"]),
        "count#1",
        {"columns": {"count": "count#1"}},
    ),
    "seats.csv": (csv(LONG.assign(seat=LONG.seat + 1)), "--seats 1,2", {"seats": [1, 2]}),
    "groups.csv": (
        csv(LONG.assign(round=LAB.Period, pair=LAB.Group)),
        "--column round=",
        {"columns": {"round": ["round", "pair"]}},
    ),
    "z_tree.xls": (z_tree, "--column action_0=", LAB_OPTIONS),
}


@pytest.mark.parametrize("name", DOUBTFUL_PLAYS)
def test_doubtful_plays_ask_for_the_option_that_settles_them(name, tmp_path):
    write, flag, options = DOUBTFUL_PLAYS[name]
    write(tmp_path / name)
    with pytest.raises(ValueError, match=re.escape(flag)):
        envs.read_tables(tmp_path / name, GAME)
    assert pairs(*envs.read_tables(tmp_path / name, GAME, **options)) == pytest.approx(PAIRS)


@pytest.mark.parametrize("word", ["NA", "NULL", "#N/A", "."])
def test_a_word_for_a_missing_action_is_a_seat_not_seen(word):
    unseen = pd.concat([ROWS.assign(action_1=word), ROWS.assign(action_0=word)])
    game, data = envs.read_tables(unseen, GAME)
    assert np.ravel(data.counts(game)).tolist() == [*PAIRS.sum(axis=1), *PAIRS.sum(axis=0)]


def test_a_few_plays_beside_a_column_of_numbers_are_no_tabulation():
    game, data = envs.read_tables(
        CELLS[[True, False, False, False, True, True, False, False, False]].assign(minute=[5, 80, 33]), GAME
    )
    assert pairs(game, data).sum() == 3
    assert envs.read_tables(CELLS[:3].assign(minute=[5, 80, 33]), GAME)[1].multiplicity.sum() == 3


def test_a_row_for_each_player_keeps_each_seats_cluster_and_the_first_ones_outcome():
    table = LAB.assign(Profit=np.where(LAB.Type == 1, np.tile(GOALS.ravel().repeat(PAIRS.ravel()), 2), 7.0))

    def read(cluster):
        columns = LAB_OPTIONS["columns"] | {"cluster": cluster}
        return envs.read_tables(table, outcome="Profit", columns=columns, seats=[1, 2])

    game, data = read("Subject")
    assert (set(data.cluster_0), set(data.cluster_1), data.cluster) == ({1, 3, 5}, {2, 4, 6}, None)
    assert pd.DataFrame(game.known_reward[0], *game.action_labels).loc[
        SIDES, SIDES
    ].to_numpy() == pytest.approx(GOALS)
    assert (set(read("Group")[1].cluster), read("Group")[1].cluster_0) == ({1, 2, 3}, None)
    with pytest.raises(ValueError, match="column 'Subject': the players of this round have different values"):
        envs.read_tables(table, GAME, context="Subject", **LAB_OPTIONS)


@pytest.mark.parametrize(
    ("plays", "options", "message"),
    [
        (ROWS.assign(Role=1), {"columns": {"seat": "Role"}}, "seat is mapped .* not used"),
        (
            ROWS.assign(t=1),
            {"columns": {"truncated": "t"}, "independent_rounds": True},
            "truncated is mapped",
        ),
        (ROWS.assign(t=1), {"columns": {"infoset": "t"}}, "not a tree"),
        (ROWS.assign(t=1), {"columns": {"time": "t"}, "horizon": 2}, "time is mapped"),
        (ROWS.assign(t="x"), {"columns": {"reward": "t"}}, "holds no numbers"),
        (pd.crosstab(ROWS.action_0, ROWS.action_1), {}, "cross table"),
        (pd.DataFrame({"action_0": SIDES, "kicks": [33, 12, 36]}), {}, "count=kicks"),
        (
            pd.DataFrame({"action_0": SIDES + [None] * 3, "action_1": [None] * 3 + SIDES, "k": 9}),
            {},
            "count=k",
        ),
        (ROWS, {"seats": [1, 2]}, "no seat column"),
        (ROWS, {"sample_size": 10}, "share"),
        (ROWS.assign(action_2="left"), {}, "has action_2, but the seats are"),
        (LONG, {"columns": {"action_0": "action"}}, "row for each player"),
    ],
)
def test_no_column_that_matters_is_ignored(plays, options, message):
    with pytest.raises(ValueError, match=message):
        envs.read_tables(plays, GAME, **options)


GAMES = {
    "yes_no.csv": (csv(GAME.assign(middle=GAME.middle.map({1: "Y", 0: "N"}))), None),
    "percent.csv": (csv(GAME.assign(goal=[f"{100 * each:.0f}%" for each in GAME.goal])), None),
    "pivot.csv": (csv(GAME.assign(action_0=GAME.action_0[::3])), None),
    "merged.xlsx": (excel(GAME.set_index(ACTIONS)), None),
    "sorted_by_r.csv": (csv(GAME.set_axis([4, 2, 9, 1, 3, 5, 8, 7, 6]), index=True, quoting=2), None),
    "records.json": (lambda path: GAME.to_json(path, orient="records"), None),
    "float32.dta": (
        lambda path: GAME.astype({"goal": "float32"}).to_stata(path, write_index=False, version=118),
        None,
    ),
    "units.csv": (csv(GAME.assign(goal=[f"{each} pts" for each in GAME.goal])), "units"),
    "dollars.csv": (csv(GAME.assign(goal=[f"${each}" for each in GAME.goal])), "units"),
    "row_numbers.csv": (csv(GAME.assign(X=np.arange(1, 10))), "row numbers"),
    "oui_non.csv": (
        csv(GAME.assign(same=np.where(GAME.action_0 == GAME.action_1, "oui", "non"))),
        "two values",
    ),
}


@pytest.mark.parametrize("name", GAMES)
def test_no_column_of_a_game_is_lost_or_made_up(name, tmp_path):
    write, doubt = GAMES[name]
    write(tmp_path / name)
    if doubt:
        with pytest.raises(ValueError, match=f"{doubt}.*--feature"):
            envs.read_game(tmp_path / name)
    game = envs.read_game(tmp_path / name, features=["goal", "middle"] if doubt else None)
    assert game.feature_names == ("goal", "middle")
    assert game.features[0].tolist() == np.stack([GOALS, MIDDLE], axis=-1).tolist()


def test_a_formula_needs_its_computed_value(tmp_path):
    GAME.assign(middle=[f"={each}*1" for each in GAME.middle]).to_excel(tmp_path / "new.xlsx", index=False)

    def stored(value, recalculate):
        """The workbook with a value for each formula: XlsxWriter stores 0, and a spreadsheet the true one."""
        with zipfile.ZipFile(tmp_path / "new.xlsx") as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
            for member in old.namelist():
                xml = re.sub(
                    rb"<f>(\d)\*1</f><v ?(/>|></v>)", rb"<f>\1*1</f><v>%s</v>" % value, old.read(member)
                )
                new.writestr(member, xml if recalculate else xml.replace(b'fullCalcOnLoad="1"', b""))
        return tmp_path / "b.xlsx"

    for path in (tmp_path / "new.xlsx", stored(b"0", True)):
        with pytest.raises(ValueError, match="cell D2: its formula has no computed value"):
            envs.read_game(path)
    assert envs.read_game(stored(rb"\1", False)).features[0, :, :, 1].tolist() == MIDDLE.tolist()


def spanned(path):
    """A grid under a title, with each player's name merged along its side."""
    book = openpyxl.Workbook()
    for row in (["Chance of a goal"], [], [None, None, "Keeper"], [None, None, *SIDES]):
        book.active.append(row)
    for side, row in GRID.iterrows():
        book.active.append(["Kicker", side, *row])
    book.active.merge_cells("C3:E3")
    book.active.merge_cells("A5:A7")
    book.save(path)


GRIDS = {
    "blank_corner.csv": csv(GRID, index=True),
    "named_corner.csv": csv(GRID, index=True, index_label="Kicker \\ Keeper", sep=";"),
    "pivot.csv": csv(GRID, index=True, index_label="action_0"),
    "turned.csv": csv(GRID.T, index=True, index_label="action_1"),
    "from_r.txt": csv(GRID, index=True, index_label=False, sep=" ", quoting=2),
    "aligned.txt": text(GRID.to_string()),
    "grid.xlsx": excel(GRID, startrow=2, startcol=1),
    "spanned.xlsx": spanned,
}


@pytest.mark.parametrize("name", GRIDS)
def test_a_payoff_grid(name, tmp_path):
    GRIDS[name](tmp_path / name)
    for game in (envs.read_game(tmp_path / name), envs.read_game(GRID)):
        assert (game.action_labels, game.feature_names) == ((tuple(SIDES),) * 2, ())
        assert game.known_reward[0].tolist() == GOALS.tolist()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (',L,R\nU,"3,1","0,2"\nD,"1,1","2,0"\n', "a payoff for each player"),
        ("1,2,3\n4,5,6\n7,8,9\n", "needs a header"),
        ("kick,dive,goal\n0,0,1\n0,1,2\n1,0,3\n1,1,4\n", "no column action_0 or action_1"),
        (",L,L\nU,1,2\nD,3,4\nM,5,6\n", "no column action_0"),
        ("state,action_0,action_1,payoff\na,U,L,1\nTotal,,,1\n", "row 3.*row of totals"),
        (",L,R,All\nU,1,2,1.5\nD,3,4,3.5\nAll,2,3,2.5\n", "ends in totals"),
        (",L,R\nU,1,2\nD,,4\n", "row 3.*empty"),
    ],
)
def test_what_is_not_a_zero_sum_grid_is_refused(grid, message, tmp_path):
    (tmp_path / "grid.csv").write_text(grid)
    with pytest.raises(ValueError, match=message):
        envs.read_game(tmp_path / "grid.csv")


CHAIN = pd.DataFrame({"state": ["a", "b"], "action_0": "L", "action_1": "u", "x": [0.5, 2.0]})
STEPS = pd.DataFrame({"episode": 1, "state": ["b", "a", "a"], "action_0": "L", "action_1": "u"})


def moves(game, data):
    names = [*game.state_labels, None]
    return sorted(
        (int(h), names[s], names[t] or "")
        for h, s, t in zip(data.step, data.state, data.next_state, strict=True)
    )


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("step", ["2024-01-31 14:05:00", "2024-01-31T09:00:00", "2024-01-31 14:05:00.5"], {}),
        ("step", pd.to_datetime(["2024-02-01", "2024-01-31", "2024-03-01"]), {}),
        ("clock", [7.5, 0.25, 900], {"columns": {"time": "clock"}}),
        ("step", [2011, 2010, 2012], {"first_step": 2010}),
    ],
)
def test_times_put_an_episode_in_order(column, cells, options):
    found = envs.read_tables(STEPS.assign(**{column: cells}), CHAIN, horizon=3, **options)
    assert moves(*found) == [(0, "a", "b"), (1, "b", "a"), (2, "a", "")]


def test_steps_that_could_count_from_one_are_asked_about():
    with pytest.raises(ValueError, match="--first-step 1, or --first-step 0"):
        envs.read_tables(STEPS.assign(step=[1, 2, 3], truncated=[0, 0, 1]), CHAIN, horizon=5)


def test_a_missing_next_state_is_no_terminal_state():
    for last in ("NA", "never played"):
        plays = STEPS.assign(next_state=["a", "a", last], truncated=[0, 0, 1])
        game, data = envs.read_tables(plays, CHAIN, discount=0.9)
        assert (game.state_labels, data.multiplicity[data.truncated].sum()) == (("a", "b"), 1)


def test_stops_matter_even_with_one_state():
    """If they are endings, the game gains a state, and some actions may lead to it more often."""
    with pytest.raises(ValueError, match="--stops"):
        envs.read_tables(ROWS.assign(episode=ROWS.index // 3), GAME, discount=0.9)


def test_a_step_with_no_action_stays_in_its_episode():
    plays = STEPS.assign(action_0=["L", None, "L"], action_1=["u", "NA", "u"])
    assert moves(*envs.read_tables(plays, CHAIN, horizon=3)) == [(0, "b", "a"), (1, "a", "a"), (2, "a", "")]


def test_ids_are_text():
    ids = ["1.1", "1.10", "1.1"]
    game, data = envs.read_tables(STEPS.assign(episode=ids, cluster=ids), CHAIN, horizon=2, stops="truncated")
    assert (moves(game, data), len(set(data.cluster))) == ([(0, "a", ""), (0, "b", "a"), (1, "a", "")], 2)


def test_contexts_that_differ_only_as_names_are_not_merged():
    with pytest.raises(ValueError, match=r"'1\.1' and '1\.10' are one number"):
        envs.read_tables(ROWS.assign(group=["1.1", "1.10", "1.2"] * 27), GAME, context="group")


def test_episodes_may_have_counts_too():
    with pytest.raises(ValueError, match="count=Freq"):
        envs.read_tables(STEPS.assign(Freq=4), CHAIN, horizon=3)


def test_a_date_and_a_binary_label_are_alike_in_every_format(tmp_path):
    pytest.importorskip("pyarrow")
    day = pd.Timestamp("2024-01-31")
    for i, cell in enumerate((day, day.date(), day.tz_localize("UTC"), b"2024-01-31")):
        ROWS.assign(day=cell).to_parquet(tmp_path / f"{i}.parquet")
    for i, cell in enumerate(("2024-01-31", "2024-01-31 00:00:00", "2024-01-31T00:00:00.000")):
        ROWS.assign(day=cell).to_csv(tmp_path / f"{i}.csv", index=False)
    ROWS.assign(day=day).to_excel(tmp_path / "0.xlsx", index=False)
    sources = [tmp_path, ROWS.assign(day=day), ROWS.assign(day=datetime.date(2024, 1, 31))]
    game, data = envs.read_tables(sources, GAME, context="day")
    assert (game.state_labels, pairs(game, data).tolist()) == (("day=2024-01-31",), (10 * PAIRS).tolist())


@pytest.mark.parametrize(
    ("context", "game", "states"),
    [("foot", GAME, 3), ("middle", GAME, 2), ("cluster", GAME, 2), ("foot", envs.read_game(GAME), 3)],
    ids=["blank cells", "a feature's name", "a role's column", "a built game"],
)
def test_a_context_breaks_nothing(context, game, states):
    plays = ROWS.assign(foot=["L", "R", None] * 27, middle=ROWS.index % 2, cluster=ROWS.index % 2)
    split, data = envs.read_tables(plays, game, context=context)
    assert (split.shape[0], split.feature_names, len(set(data.cluster))) == (states, ("goal", "middle"), 2)
    assert pairs(split, data) == pytest.approx(PAIRS)


def test_a_context_copies_a_built_games_transitions():
    game = envs.make_game("pursuit", rows=2, columns=2)
    plays = {"state": game.state_labels[0], "action_0": "up", "action_1": "up", "rain": ["no", "yes"]}
    split, _ = envs.read_tables(plays, game, context="rain")
    live, whole = ~game.terminal, split.kernel.toarray().reshape(*split.shape, -1)
    for level in ("no", "yes"):
        names = [f"{s}, rain={level}" if on else s for s, on in zip(game.state_labels, live, strict=True)]
        own = [split.state_labels.index(name) for name in names]
        assert np.array_equal(whole[own][..., own].reshape(game.kernel.shape), game.kernel.toarray())
        assert split.initial[own] == pytest.approx(game.initial / 2)


def test_tables_that_cannot_be_used_say_why(tmp_path):
    (tmp_path / "header.csv").write_text("episode,step,action_0,action_1\n")
    with pytest.raises(ValueError, match="no rows below its header"):
        envs.read_tables(tmp_path / "header.csv", GAME, horizon=2)
    with pytest.raises(ValueError, match="control character"):
        envs.game_template({"action_0": ["a\x07"], "action_1": ["b"]}, tmp_path / "game.xlsx")
    COUNTS.to_json(tmp_path / "columns.json")
    with pytest.raises(ValueError, match="orient='records'"):
        envs.read_tables(tmp_path / "columns.json", GAME)
