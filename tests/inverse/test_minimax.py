"""The minimax tests, and the test of serial independence in a fit."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from minimax import rounds
from quantal import envs, inverse

NAMES = {"action_0": "Direction", "cluster": "Server", "round": "Point"}


def tested(data, **options):
    return inverse.minimax_tests(data, **options).seats[0]


tested.__test__ = False


def serves(seed=0):
    data = rounds(np.random.default_rng(seed), 3, 80, contexts=2)
    return pd.DataFrame(
        {
            "Server": np.array(["Sampras", "Agassi", "Borg"])[data.cluster],
            "Court": np.array(["ad", "deuce"])[data.state],
            "Point": data.round,
            "Direction": np.array(["left", "right"])[data.action_0],
            "Won": data.outcome,
        }
    )


def test_one_seat_gives_pearsons_statistic_for_each_server_and_court():
    frame = serves()
    found = inverse.minimax_tests(frame, outcome="Won", context=["Court"], columns=NAMES)
    tables = {key: pd.crosstab(own.Direction, own.Won) for key, own in frame.groupby(["Server", "Court"])}
    pearson = pd.Series(
        {key: stats.chi2_contingency(table, False).statistic for key, table in tables.items()}
    )
    (seat,), table = found.seats, found.to_frame().loc["Direction"]
    assert table.payoffs_statistic.to_dict() == pytest.approx(pearson.groupby(level=0).sum().to_dict())
    assert seat.payoffs.p_value == pytest.approx(stats.chi2.sf(pearson.sum(), 6), abs=0.03)
    # Mantel and Haenszel's statistic
    cells = np.array(list(tables.values()))
    total, rows, columns = cells.sum(axis=(1, 2)), cells.sum(axis=2), cells.sum(axis=1)
    gap = np.sum(cells[:, 0, 0] - rows[:, 0] * columns[:, 0] / total)
    variance = np.sum(rows.prod(axis=1) * columns.prod(axis=1) / total**2 / (total - 1))
    assert seat.shared_payoffs.statistic == pytest.approx(gap**2 / variance)
    assert (
        table.loc["Borg", "payoff left"] == frame.query("Server == 'Borg' and Direction == 'left'").Won.mean()
    )
    assert (
        json.loads(json.dumps(found.to_dict(), allow_nan=False))["seats"][0]["players"][0]["name"] == "Agassi"
    )


def test_units_the_order_of_rows_and_counts_change_nothing():
    frame, options = serves(1), {"outcome": "Won", "context": ["Court"]}
    expected = tested(frame, columns=NAMES, **options)
    other = tested(
        frame.assign(Won=7 * frame.Won + 1000).sample(frac=1, random_state=0), columns=NAMES, **options
    )
    for name in ("payoffs", "shared_payoffs", "runs", "last_round", "win_stay"):
        assert getattr(other, name).p_value == pytest.approx(getattr(expected, name).p_value)
    shares = frame.groupby(["Server", "Court", "Direction"]).Won.agg(Won="mean", count="size").reset_index()
    names = {"action_0": "Direction", "cluster": "Server"}
    counted = tested(shares, columns=names, **options)
    assert counted.payoffs.p_value == pytest.approx(expected.payoffs.p_value)
    assert not counted.runs.testable
    with pytest.raises(ValueError, match="its variance is unknown"):
        tested(shares.assign(Won=3 * shares.Won), columns=names, **options)


def test_continuous_payoffs_have_a_variance_for_each_action():
    """With two actions the statistic is the square of Welch's t. Pooling the variances gives p < 0.001."""
    rng = np.random.default_rng(3)
    safe, risky = rng.normal(0, 1, 400), rng.normal(0, 10, 40)
    data = envs.Rollouts(
        action_0=np.repeat([0, 1], [400, 40]), outcome=np.append(safe, risky + 1 - risky.mean())
    )
    found, welch = tested(data), stats.ttest_ind(safe, data.outcome[400:], equal_var=False)
    assert found.payoffs.statistic == pytest.approx(welch.statistic**2)
    assert found.payoffs.p_value == pytest.approx(welch.pvalue)
    assert found.shared_payoffs.p_value == pytest.approx(welch.pvalue, abs=0.02)


def test_runs_have_the_moments_of_all_orders():
    actions = [0, 0, 1, 2, 2, 0]
    every = np.array([1 + np.count_nonzero(np.diff(order)) for order in permutations(actions)])
    data = envs.Rollouts(action_0=actions * 2, cluster=np.repeat([0, 1], 6))
    found, z = tested(data, in_order=True), (every - every.mean()) / every.std()
    assert found.players[0].expected_runs == pytest.approx(every.mean())
    assert found.players[0].runs.statistic == pytest.approx(z[0])
    scale = np.var(z**2) / 2
    assert found.runs.p_value == pytest.approx(stats.chi2.sf(2 * z[0] ** 2 / scale, 2 / scale))


@pytest.mark.parametrize("binary", [True, False])
def test_players_with_their_own_mixes_and_few_plays_pass(binary):
    data = rounds(np.random.default_rng(0), 4000, 6, binary=binary)
    found, unnamed = (
        tested(data),
        inverse.minimax_tests(data.replace(cluster=None, round=None), in_order=True),
    )
    assert min(found.equal_payoffs, found.serial_independence) > 0.01
    assert max(unnamed.seats[0].equal_payoffs, unnamed.seats[0].serial_independence) < 1e-4
    assert "No column says who played" in unnamed.summary()
    assert np.ptp(found.adjusted_payoffs) < np.ptp(found.mean_payoffs) / 2


def test_an_opponent_who_reacts_is_not_blamed_on_the_player():
    first, second = inverse.minimax_tests(rounds(np.random.default_rng(0), 2000, 6, reacts=True)).seats
    assert first.last_round.p_value > 0.01
    assert second.opponents_action.p_value < 1e-9


def test_players_who_repeat_and_players_who_alternate_do_not_cancel():
    data = rounds(np.random.default_rng(0), 10, 200, repeat=0.2)
    flipped = data.action_0 ^ (data.cluster % 2 * data.round.astype(int) % 2)
    found = tested(data.replace(action_0=flipped))
    assert found.shared_runs.p_value > 0.01
    assert found.serial_independence < 1e-6
    assert tested(data).shared_runs.statistic < -5


def test_plays_are_compared_within_pairs_that_meet_often():
    rng = np.random.default_rng(0)
    data = rounds(rng, 40, 200).replace(round=np.arange(8000))
    named = data.replace(cluster=None, cluster_0=data.cluster // 20, cluster_1=data.cluster)
    assert tested(named).shared_payoffs.statistic == pytest.approx(tested(data).shared_payoffs.statistic)
    rematched = inverse.minimax_tests(named.replace(cluster_1=np.arange(8000)))
    assert rematched.seats[0].payoffs.testable
    assert "too seldom" in rematched.summary()


def test_rows_with_no_known_order_are_not_called_dependent():
    data = rounds(np.random.default_rng(0), 5, 100)
    rows = np.lexsort([data.action_0, data.cluster])
    by_action = envs.Rollouts(**{name: column[rows] for name, column in data.columns().items()})
    assert tested(by_action).last_round.p_value == pytest.approx(tested(data).last_round.p_value)
    for plays, in_order in [(data.replace(round=None), False), (by_action.replace(round=None), True)]:
        assert np.isnan(tested(plays, in_order=in_order).serial_independence)
    assert "share their round" in inverse.minimax_tests(by_action.replace(cluster=None)).summary()


def win_stay(seed, pairs=10, length=100):
    """Rock-paper-scissors in which winners tend to stay. Each action's share is still a third."""
    rng, game = np.random.default_rng(seed), envs.make_game("rps")
    actions = rng.integers(3, size=(length, 2, pairs))
    for t in range(1, length):
        won = np.outer([1, -1], np.ones(pairs)) * game.rewards()[0, 0][*actions[t - 1]] > 0
        actions[t] = np.where(won & (rng.random((2, pairs)) < 1 / 3), actions[t - 1], actions[t])
    first, second = actions.transpose(1, 2, 0).reshape(2, -1)
    return game, envs.Rollouts(action_0=first, action_1=second, episode=np.repeat(np.arange(pairs), length))


def test_a_games_payoffs_show_win_stay_lose_shift():
    game, data = win_stay(0)
    found = inverse.minimax_tests(data, game)
    assert all(seat.win_stay.statistic > 4 for seat in found.seats)
    assert found.summary().startswith("The payoffs are taken as exact")
    assert not tested(data).win_stay.testable
    with pytest.raises(ValueError, match="for repeated rounds"):
        inverse.minimax_tests(envs.Rollouts(action_0=[0], state=[0], step=[0]), "patrol")


def test_a_fit_says_that_choices_depend_on_the_last_round(tmp_path):
    game, data = win_stay(1)
    fit, unclustered = (inverse.fit_eta(game, data, cluster=cluster) for cluster in (None, False))
    assert fit.diagnostics.serially_dependent
    assert not fit.diagnostics.rejected
    assert "The intervals allow for that dependence" in fit.to_dict()["warnings"][0]
    assert "treat the rounds as independent" in unclustered.to_dict()["warnings"][0]
    fit.save(tmp_path / "fit.npz")
    saved = inverse.read_fit(tmp_path / "fit.npz")
    assert saved.diagnostics.serial_independence == fit.diagnostics.serial_independence
    saved.report(tmp_path / "page.html")
    assert "depends on the round before" in (tmp_path / "page.html").read_text()
    for plays in (data.aggregate(), data.replace(episode=None)):
        assert inverse.fit_eta(game, plays).diagnostics.serial_independence is None
