"""Random plays give the same counts, or the same error, however they were saved and however long they are.

The expected counts are tallied in plain Python from the episodes as they were drawn.
"""

import gzip
import random
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from quantal import envs

STATES, ACTIONS = ["a", "b 2", "ç", "won"], (["L", "NA", "1.5"], ["0", "1"])
FAULTS = {
    "step twice": "step twice",
    "episode twice": "step twice",
    "skipped step": "skips the next step",
    "other next state": "goes on in state",
    "flag": "has later steps",
    "unmarked stop": "ended or was cut off",
    "late step": "steps run from 0",
    "label": "no action of player_0 called 'lfet'",
    "no id": "needs an id",
    "half step": "whole number",
    "outcome": "'saved' is not a finite number",
}
#: Arrays cannot hold the others.
ARRAY_FAULTS = (None, *list(FAULTS)[:7])


def drawn(seed, fault):
    """A game, a table of its plays, and each move's count and total outcome."""
    rng = random.Random(seed)
    horizon = 4 if fault == "late step" else rng.choice([4, None])
    game = envs.MarkovGame(
        np.zeros((4, 3, 2, 1)),
        horizon=horizon,
        discount=0.9,
        terminal=["won"],
        state_labels=STATES,
        action_labels=ACTIONS,
    )
    named, rows, counts, sums = rng.choice([int, "m{}".format, "1.{}0".format]), [], Counter(), Counter()
    for episode in range(25):
        state, length = rng.choice(STATES[:3]), 3 if episode == 20 else rng.randint(1, 4)
        for step in range(length):
            last = step == length - 1
            ends = last and (episode == 20 or rng.random() < 0.5)
            following = "won" if ends else rng.choice(STATES[:3])
            play, outcome = [rng.choice(own) for own in ACTIONS], rng.randint(-3000, 3000) / 1000
            final = step == 3 and horizon is not None
            flags = (ends or final, last and not ends and not final)
            rows.append((named(episode), step, state, *play, following, *flags, outcome))
            key = (step * (horizon is not None), state, *play, "" if flags[1] or final else following)
            counts[key] += 1
            sums[key[:4]] += outcome
            state = following
    columns = [
        "episode",
        "step",
        "state",
        "action_0",
        "action_1",
        "next_state",
        "terminated",
        "truncated",
        "y",
    ]
    table = pd.DataFrame(rows, columns=columns)
    blind = fault in ("skipped step", "unmarked stop") or (fault != "other next state" and rng.random() < 0.5)
    table = damaged(
        table.drop(columns=["next_state"] * blind), fault, table.index[table.episode == named(20)]
    )
    return game, table.sample(frac=1, random_state=seed) if rng.random() < 0.5 else table, counts, sums


def damaged(table, fault, rows):
    """`table` with a fault in an episode of three `rows`."""
    if fault in ("step twice", "episode twice"):
        return pd.concat([table, table.loc[rows if fault == "episode twice" else rows[1:2]]])
    if fault in (None, "skipped step"):
        return table if fault is None else table.drop(rows[1])
    row, column, value = {
        "other next state": (0, "next_state", "a" if table.state[rows[1]] != "a" else "ç"),
        "flag": (0, "truncated", True),
        "unmarked stop": (2, "terminated", False),
        "late step": (2, "step", 4),
        "label": (1, "action_0", "lfet"),
        "no id": (1, "episode", None),
        "half step": (2, "step", 2.5),
        "outcome": (1, "y", "saved"),
    }[fault]
    cells = table[column].tolist()
    cells[rows[row]] = value
    return table.assign(**{column: cells})


def saved(table, folder):
    """The table in each way of saving it, with the number by which its first row is then known."""
    typed = table.astype({"y": str} if table.y.dtype == object else {})
    text = table.to_csv(index=False)
    files = {
        "plain.csv": text.encode(),
        "titled.csv": ("Plays\r\n\r\n\r\n" + text).encode("cp1252"),
        "mixed.csv": text.replace("\n", "\r\n", 30).encode(),
        "zipped.tsv.gz": gzip.compress(table.to_csv(index=False, sep="\t").encode("utf-16")),
        "lines.jsonl": table.to_json(orient="records", lines=True).encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    table.to_excel(folder / "book.xlsx", index=False)
    typed.to_parquet(folder / "typed.parquet", row_group_size=16)
    (folder / "split").mkdir()
    table[:30].to_csv(folder / "split" / "1.csv", index=False)
    typed[30:].to_parquet(folder / "split" / "2.parquet")
    firsts = {"titled.csv": 5, "lines.jsonl": 1, "typed.parquet": 1, "split": None}
    names = [*files, "book.xlsx", "typed.parquet", "split"]
    return [(table, 0), *((folder / name, firsts.get(name, 2)) for name in names)]


def as_arrays(table, game):
    labels = {"state": STATES, "next_state": STATES, "action_0": ACTIONS[0], "action_1": ACTIONS[1]}
    codes = {name: table[name].map(own.index) for name, own in labels.items() if name in table}
    columns = table.assign(**codes).rename(columns={"y": "outcome"})
    data = envs.Rollouts(**columns, labels=(game.point_labels, game.action_labels))
    data.counts(game)
    return data


def tallied(data, game):
    counts, sums = Counter(), Counter()
    steps, following = data.steps(game), data.successors(game)
    following = np.where(
        data.cut_offs(game) | data.truncated | (steps == (game.horizon or 0) - 1), -1, following
    )
    for row, n in enumerate(data.multiplicity):
        play = [own[action[row]] for own, action in zip(ACTIONS, data.actions, strict=True)]
        key = (steps[row], STATES[data.state[row]], *play, [*STATES, ""][following[row]])
        counts[key] += n
        sums[key[:4]] += n * data.outcome[row]
    return counts, sums


@pytest.mark.parametrize(("seed", "fault"), list(enumerate([None] * 6 + list(FAULTS))))
def test_every_path_gives_the_same_counts_or_the_same_error(seed, fault, tmp_path, limits):
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")
    game, table, counts, sums = drawn(seed, fault)
    with dask.config.set({"dataframe.convert-string": False}):
        partitioned = dd.from_pandas(table.reset_index(drop=True), npartitions=3)
    readers = [(lambda: as_arrays(table, game), 0)] * (fault in ARRAY_FAULTS)
    for source, first in [*saved(table, tmp_path), (partitioned, None)]:
        readers.append((lambda source=source: envs.read_rollouts(source, game, outcome="y"), first))

    problems, rows = set(), set()
    for kept, head in ((10**6, 10**4), (0, 3 if seed % 2 else 10**4)):
        limits(kept_rows=kept, head_rows=head)
        for read, first in readers:
            if fault is None:
                with dask.config.set(scheduler="synchronous"):
                    found = tallied(read(), game)
                assert found == (counts, pytest.approx(sums))
                continue
            with (
                pytest.raises(ValueError, match=FAULTS[fault]) as error,
                dask.config.set(scheduler="synchronous"),
            ):
                tallied(read(), game)
            row, problem = re.search(r"row (\d+), [^:]*: (.*?)( \(\d+ more.*)?$", str(error.value)).groups()[
                :2
            ]
            problems.add(problem)
            rows |= set() if first is None else {int(row) - first}
    assert len(problems) == len(rows) == (fault is not None)


def test_a_long_file_keeps_the_order_of_its_rows(tmp_path):
    """DuckDB reads it in pieces, on several threads. Without steps, only the order gives the moves."""
    episode, step = np.divmod(np.arange(300_000), 3)
    table = pd.DataFrame(
        {"episode": "m" + pd.Series(episode).astype(str), "state": step, "action_0": 0, "action_1": 0}
    )
    table.assign(note="x" * 60).to_csv(tmp_path / "long.csv", index=False)
    data = envs.read_rollouts(tmp_path / "long.csv", envs.MarkovGame(np.zeros((3, 1, 1, 1)), horizon=3))
    assert np.array_equal(data.state, step)
    assert np.array_equal(data.step, step)


SAMPLES = {
    "plays.csv": (
        "episode,step,state,action_0,action_1,next_state,truncated,count,y\n"
        '1,0,a,L,u,b,0,2,0.5\n1,1,b,"R",u,won,0,1,1\n2,0,b,L,u,,1,3,0\n'
    ),
    "seats.tsv": "round\tseat\taction\tstate\tcluster\n1\t0\tL\ta\tann\n1\t1\tu\ta\tbo\n2\t0\tR\tb\tbo\n",
    "plays.json": '[{"state":"a", "action_0":"L", "action_1":"u", "day":2}, {"state":"b", "action_0":"R"}]',
    "game.csv": "state,action_0,action_1,payoff,x\na,L,u,1,Y\na,R,u,-2.5,N\nb,L,u,0,N\nb,R,u,3,Y\n",
    "grid.csv": ";u;v\nL;1;0.5\nR;-2;3\n",
    "game.nfg": 'NFG 1 R "é" { "A" "B" } { { "L" "R" } { "u" } } ""\n{ { "" 1, -1 } { "" -1/2, 1/2 } }\n1 2',
    "game.efg": (
        'EFG 2 R "t" { "A" "B" } ""\nc "" 1 "" { "h" 1/2 "t" 1/2 } 0\np "" 1 1 "i" { "L" "R" } 0\n'
        't "" 1 "" { 1, -1 }\nt "" 2 "" { -2, 2 }\np "" 2 1 "j" { "u" } 0\nt "" 1\n'
    ),
}
PIECES = [
    b"",
    b",",
    b";",
    b"\t",
    b'"',
    b"'",
    b"\n",
    b"\r",
    b" ",
    b"\0",
    b"\xe9",
    b"\xff\xfe",
    b"-1",
    b"1e999",
    b"NA",
]
PIECES += [b"9" * 22, b"{", b"}", b"[", b"%", b"#1", b"0", b".", b"2024-01-31", b"action_0", b"step", b"\\"]


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        piece = rng.choice([*PIECES, content[rng.randrange(len(content) + 1) :][:12]])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 2, 8, 999]) :]
    return content


def read_mutation(name, seed, folder):
    """Read one damaged sample. Returns the error, if there is one."""
    rng = random.Random(seed)
    for sample, content in SAMPLES.items():
        if sample in (name, "game.csv"):
            (folder / sample).write_bytes(
                mutated(content.encode(), rng) if sample == name else content.encode()
            )
    try:
        if name.startswith("g"):
            envs.read_game(folder / name)
        else:
            options = {"plays.csv": {"horizon": 2}}.get(name, {})
            envs.read_tables(folder / name, folder / "game.csv", **options)
    except ValueError as error:
        return error
    return None


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_raise_only_our_own_errors(name, tmp_path, limits):
    """Each error is raised by this package, and is not a fault of one of its queries."""
    errors = []
    for seed in range(60):
        limits(kept_rows=seed % 2 * 10**6)
        errors += filter(None, [read_mutation(name, seed, tmp_path)])
    assert 5 < len(errors) < 60
    assert [error for error in errors if not is_our_own(error, name)] == []


def is_our_own(error, name):
    frame = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    ours = frame.tb_frame.f_globals["__name__"].startswith("quantal.")
    return (
        ours and name in str(error) and not re.search("(Binder|Parser|Conversion|Internal) Error", str(error))
    )
