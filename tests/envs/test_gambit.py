"""Gambit's files, against pygambit's recorded answers and against files written here."""

import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from quantal import agents, envs
from support import DATA, needs_data
from tree_support import random_description

FILES = DATA / "game_files"
HEAD = 'EFG 2 R "" { "A" "B" } "comment"\n'
EFG = HEAD + (
    'c "" 1 "" { "x" 1/4 "y" 0.75 } 1 "toll" { 1, -1 }\n'
    'p "" 1 1 "" { "go" "go" } 0\nt "" 2 "" { 2 -2 }\nt "" 0\n'
    'p "" 1 1 0\nt "" 2\nt "" 3 "" { -1/2, 5e-1 }\n'
)
NFG = 'NFG 1 R "" { "A" "B" } { { "a" "b" } { "c" } } "" { { "" 1, -1 } } 1 0'
quick = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "game.efg").write_text(text, encoding="utf-8")
        return envs.read_game(tmp_path / "game.efg")

    return read


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@needs_data
@pytest.mark.parametrize("path", sorted(FILES.glob("constant_sum/*")), ids=lambda path: path.name)
def test_gambits_games_match_pygambit(path):
    expected = json.loads((FILES / "payoffs_at_eta_1.json").read_text())[path.name]
    equilibrium = agents.solve(envs.read_game(path), 1.0)
    assert equilibrium.residual < 1e-9
    assert expected is None or equilibrium.payoff == pytest.approx(expected, abs=1e-6)


@needs_data
@pytest.mark.parametrize("path", sorted(FILES.glob("refuse/*")), ids=lambda path: path.name)
def test_only_imperfect_recall_is_refused(path):
    if path.name.startswith("imperfect_recall"):
        with pytest.raises(ValueError, match="imperfect recall"):
            envs.read_game(path)
    else:
        game = envs.read_game(path)
        assert (game.zero_sum, game.players) == (False, 2 + path.name.startswith("three"))


def test_three_players_in_a_normal_form_and_in_a_tree(read):
    """In Gambit's normal forms, the first player's strategy changes fastest."""
    game = read('NFG 1 R "" { "A" "B" "C" } { 2 1 2 } 1 2 3  4 5 6  7 8 9  10 11 12')
    assert game.player_rewards()[2, 0, 0].tolist() == [[[3, 9]], [[6, 12]]]
    head = 'EFG 2 R "" { "A" "B" "C" } p "" 3 1 "" { "l" "r" } 1 "" { 1 0 0 }\n'
    tree = read(head + 't "" 2 "" { 1, 2, 3 } t "" 1')
    assert tree.player_rewards()[:, 0].tolist() == [[2, 2], [2, 0], [3, 0]]
    assert tree.action_labels[2] == ("l", "r")
    with pytest.raises(ValueError, match="line 2: expected a finite number, but found '}'"):
        read(head + 't "" 2 "" { 1, 2 } t "" 1')


@needs_data
def test_poker_files():
    kuhn, leduc = (envs.read_game(DATA / "poker" / f"{name}_poker.efg") for name in ("kuhn", "leduc"))
    assert agents.solve(kuhn, 1.0).payoff == pytest.approx(0.034929916, abs=1e-9)
    assert [len(labels) for labels in leduc.point_labels] == [144, 144]
    assert agents.solve(leduc, 1e5).payoff == pytest.approx(-0.0856, abs=1e-4)  # the Nash value


def test_inner_outcomes_short_forms_and_repeated_labels(read):
    game = read(EFG)
    assert game.known_reward.tolist() == [3, 1, 3, 0.5]
    assert game.chance.tolist() == [0.25, 0.25, 0.75, 0.75]
    assert game.action_labels[0] == ("go#1", "go#2")
    assert read(NFG).known_reward.tolist() == [[[1], [0]]]


@quick
@given(
    st.lists(st.text(st.sampled_from('a1#2 "\\{},é\n'), max_size=3), min_size=1, max_size=4),
    st.integers(1, 4),
    st.fractions(-9, 9, max_denominator=7),
    st.randoms(use_true_random=False),
)
def test_a_written_matrix_reads_back(read, rows, n, total, random):
    table = [[Fraction(random.randint(-99, 99), random.randint(1, 9)) for _ in range(n)] for _ in rows]
    cells = " ".join(f"{row[j]}, {total - row[j]}" for j in range(n) for row in table)
    game = read(f'NFG 1 R "" {{ "A" "B" }} {{ {{ {" ".join(map(quoted, rows))} }} {n} }}\n{cells}')
    np.testing.assert_allclose(game.known_reward[0], np.array(table, dtype=float))
    for given_label, label in zip(rows, game.action_labels[0], strict=True):
        assert label == given_label or not given_label or rows.count(given_label) > 1


@pytest.mark.parametrize("seed", range(20))
def test_a_written_tree_reads_back(read, seed):
    numbers = {}

    def lines(node):
        fresh = numbers.setdefault(id(node), len(numbers) + 1)
        if "payoff" in node:
            return f't "" {fresh} "" {{ {node["payoff"]} {3 - node["payoff"]} }}\n'
        if "chance" in node:
            moves = " ".join(f'"" {p}' for p, _ in node["chance"])
            return f'c "" {fresh} "" {{ {moves} }} 0\n' + "".join(lines(child) for _, child in node["chance"])
        number, moves = numbers.setdefault(node["infoset"], fresh), " ".join(map(quoted, node["actions"]))
        head = f'p "" {node["seat"] + 1} {number} {quoted(node["infoset"])} {{ {moves} }} 0\n'
        return head + "".join(map(lines, node["actions"].values()))

    description = random_description(np.random.default_rng(seed), depth=4, d=0)
    game, expected = read(HEAD + lines(description)), envs.TreeGame(description)
    assert game.point_labels == expected.point_labels
    np.testing.assert_array_equal(game.known_reward, expected.known_reward)
    np.testing.assert_allclose(game.chance, expected.chance)


@settings(quick, max_examples=300)
@given(
    st.sampled_from([EFG, NFG]),
    st.integers(0, 200),
    st.integers(0, 9),
    st.text('pct{}" 0129/-e.\\', max_size=4),
)
def test_a_damaged_file_is_solved_or_refused(read, text, at, cut, inserted):
    at %= len(text)
    try:
        game = read(text[:at] + inserted + text[at + cut :])
    except ValueError as error:
        assert "game.efg" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(agents.solve(game, 1e-3).payoff)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected 'NFG' or 'EFG', but found the end"),
        (EFG.replace("0.75", "0.5"), "line 2: .*sum to 0.75"),
        (EFG.replace('p "" 1 1 0', 'p "" 3 1 0'), "line 6: expected '1' or '2', but found '3'"),
        (EFG.replace("1 1 0", "1 2 0"), "line 6: expected '{', but found '0'"),
        (EFG.replace("2 -2", "2 -2 0"), "line 4: expected '}'"),
        (EFG.replace('t "" 2\n', 't "" 9\n'), "line 8: expected '{'"),
        (EFG.replace("5e-1", "1/0"), "line 8: expected a finite number"),
        (EFG.replace('t "" 2\n', 't "" 2 "" { 7 -7 }\n'), "line 7: outcome 2 had other payoffs"),
        (EFG.replace("1 1 0", '1 1 "" { "go" } 0'), "had other actions"),
        (EFG + 't "" 0', "line 9: expected the end"),
        (NFG[:-2], "needs 4 payoffs"),
        (NFG[:-1] + "5", "outcome 5"),
        ('NFG 1 R "" { "A" "B" } { 999999999 999999999 } 1 -1', "but the file gives 2"),
    ],
)
def test_errors_say_what_is_wrong(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_limits_of_depth_and_size(read, limits):
    def chain(depth):
        return (
            HEAD + "".join(f'p "" 1 {k + 1} "" {{ "on" }} 0\n' for k in range(depth)) + 't "" 1 "" { 4 -4 }'
        )

    assert agents.solve(read(chain(10_000))).payoff == 4
    with pytest.raises(ValueError, match="10,000 moves deep"):
        read(chain(10_001))
    limits(gambit_bytes=10)
    with pytest.raises(ValueError, match="the limit is"):
        read(EFG)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows_keep_their_labels(encoding, tmp_path):
    text = 'NFG 1 R "t" { "A" "B" } { { "é" "è" } { "€" } }\r\n1 -1 2 -2\r\n'
    (tmp_path / "game.nfg").write_bytes(text.encode(encoding))
    assert envs.read_game(tmp_path / "game.nfg").action_labels == (("é", "è"), ("€",))
