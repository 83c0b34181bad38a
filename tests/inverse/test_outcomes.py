"""Payoffs that are measured from the plays' own outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibration import draw
from quantal import agents, envs, inverse

RATES = np.array([[0.63, 0.94], [0.9, 0.44]])
CLAIMS = ("The players follow the payoffs", "The players favour better-paying", "twice as often")


def kicks(seed, means=RATES, eta=4.0, size=2000):
    """A row a play, with a binary outcome `y`; `means` may have a first axis of contexts."""
    rng, means = np.random.default_rng(seed), np.reshape(means, (-1, *np.shape(means)[-2:]))
    context = rng.integers(len(means), size=size)
    a, b = (draw(rng, policy[context]) for policy in agents.solve_matrix(means, eta).policies)
    scored = 1 * (rng.random(size) < means[context, a, b])
    return pd.DataFrame({"context": context, "action_0": a, "action_1": b, "y": scored})


def fitted(frame, **options):
    return inverse.fit_eta(*envs.read_tables(frame, outcome="y", context=["context"]), **options)


def claims(fit, folder):
    fit.report(folder / "page.html")
    return any(claim in (folder / "page.html").read_text() for claim in CLAIMS)


@pytest.mark.parametrize("seed", range(4))
def test_near_nash_the_fit_beats_the_truth(seed):
    """The plain means are then far from any that explain the play, and a search from them ends at eta 0."""
    means = np.random.default_rng(seed).uniform(0.4, 0.5, (6, 2, 3))
    fit = fitted(kicks(seed, means, 40.0, 3000))
    assert fit.eta > 10
    assert fit.diagnostics.goodness_of_fit.p_value > 1e-3
    assert fit.interval(0.999)[0] < 40 < fit.interval(0.999)[1]


def test_many_noisy_contexts_give_the_width_of_a_regression():
    """At a QRE, outcomes rise with log(row share / column share) at a slope of 1 / eta."""
    rng = np.random.default_rng(0)
    means, context = 5 + rng.normal(size=(40, 2, 3)), rng.integers(40, size=30_000)
    mu, nu = agents.solve_matrix(means, 2.0).policies
    a, b = draw(rng, mu[context]), draw(rng, nu[context])
    y = means[context, a, b] + rng.exponential(8, len(a))
    fit = fitted(pd.DataFrame({"context": context, "action_0": a, "action_1": b, "y": y}))
    logs = pd.Series(np.log(mu[context, a] / nu[context, b]))
    line = stats.linregress(logs - logs.groupby(context).transform("mean"), y)
    low, high = fit.interval()
    assert low < 2 < high
    assert 1 / low - 1 / high == pytest.approx(2 * 1.96 * line.stderr, rel=0.2)


def test_shuffled_outcomes_are_no_evidence_of_following_them(tmp_path):
    frame = kicks(0, eta=3.0, size=6000)
    assert claims(fitted(frame), tmp_path)
    rng = np.random.default_rng(0)
    fits = [fitted(frame.assign(y=rng.permutation(frame.y))) for _ in range(40)]
    p_values = np.array([fit.diagnostics.follows_outcome.p_value for fit in fits])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    placebo = fits[np.argsort(p_values)[20]]
    assert placebo.interval()[0] > 0
    assert not claims(placebo, tmp_path)
    assert "do not show that the players follow the outcome" in placebo.summary()


@pytest.mark.parametrize("binary", [True, False])
def test_units_change_nothing(binary):
    frame = kicks(1)
    if not binary:
        frame["y"] = (frame.y + np.random.default_rng(0).random(len(frame))) / 20
    expected = fitted(frame).interval()
    for factor, shift in [(100, 0), (0.01, 0), (1, -0.5), (7, 1000)]:
        found = fitted(frame.assign(y=factor * frame.y + shift)).interval()
        assert np.multiply(found, factor) == pytest.approx(expected, rel=1e-3)


def test_measured_means_are_not_taken_as_exact():
    game, data = envs.read_tables(kicks(2), outcome="y")
    measured = inverse.fit_eta(game, data, outcome=True).interval()
    assert inverse.fit_eta(game, data).interval() == measured
    assert np.ptp(inverse.fit_eta(game, data, outcome=False).interval()) < np.ptp(measured)
    assert inverse.fit_eta(game.replace(known_reward=game.known_reward.round(3)), data).settings.outcome
    assert not inverse.fit_eta(game.replace(known_reward=RATES[None]), data).settings.outcome


def test_shares_with_counts_are_the_plays_that_they_sum_up():
    frame = kicks(3).assign(season=np.arange(2000) % 5)
    expected = fitted(frame).interval()
    for keys in (["context", "action_0", "action_1"], ["context", "action_0", "action_1", "season"]):
        shares = frame.groupby(keys).y.agg(y="mean", count="size").reset_index()
        assert fitted(shares).interval() == pytest.approx(expected, rel=1e-4)


def test_clusters_count_in_the_outcomes_too():
    frame = kicks(4, size=1500)
    repeated = frame.assign(cluster=frame.index, count=9)
    assert np.ptp(fitted(repeated).interval()) == pytest.approx(np.ptp(fitted(frame).interval()), rel=0.1)


def test_means_of_many_thin_contexts_are_allowed_for_or_refused():
    """Without the allowance, 20 plays a context miss eta by over two standard errors, or reject the model."""
    means = np.random.default_rng(0).uniform(0.1, 0.9, (500, 2, 2))
    binary = kicks(99, means, 4.0, 10_000)
    noise = np.random.default_rng(1).normal(0, 0.45, len(binary))
    normal = binary.assign(y=means[binary.context, binary.action_0, binary.action_1] + noise)
    for fit in map(fitted, (binary, normal)):
        assert 2.5 < fit.interval()[0] < 4 < fit.interval()[1] < 6
        assert not fit.diagnostics.rejected
    with pytest.raises(ValueError, match="too few for a mean in each cell"):
        fitted(binary.head(2500))
