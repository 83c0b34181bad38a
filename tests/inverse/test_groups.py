"""An eta for each seat, group or knot, against exact expected counts and separate fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from scipy.stats import chi2, t

from expected import expected_plays
from quantal import agents, envs, inverse
from support import exact_plays, general_game, random_game
from tree_support import random_tree


def one_choice(**contexts):
    """Player 0 gains 1 by its second action, so it takes that with probability expit(eta)."""
    states = len(next(iter(contexts.values())))
    known = np.tile([[0.0], [1.0]], (states, 1, 1))
    return envs.MarkovGame(np.zeros((states, 2, 1, 0)), known_reward=known, horizon=1, contexts=contexts)


def shares_as_plays(shares, plays=1000):
    return envs.Rollouts.from_counts(plays * np.column_stack([1 - np.array(shares), shares]))


@pytest.mark.parametrize(
    "game",
    [
        random_game(0),
        random_game(1, horizon=None, discount=0.8),
        general_game(2, horizon=1),
        random_tree(3, depth=4),
    ],
    ids=["horizon", "stationary", "three players", "tree"],
)
def test_each_seat_gets_its_own_eta(game):
    etas = [0.7, 2.0, 1.2][: game.players]
    data = exact_plays(game, etas, 1e5)
    fit = inverse.fit_eta(game, data, by="seat")
    assert fit.eta == pytest.approx(etas, rel=1e-3)
    assert list(fit.to_frame().index) == [f"eta[{seat}]" for seat in game.seats]
    assert_allclose(fit.equilibrium.policies[0], agents.solve(game, etas).policies[0], atol=1e-3)
    pooled = inverse.fit_eta(game, data)
    assert fit.test_equal_etas().statistic == pytest.approx(
        2 * (fit.log_likelihood - pooled.log_likelihood), rel=1e-3
    )


def test_without_a_known_reward_the_first_eta_sets_the_scale():
    game = random_game(4)
    fit = inverse.fit(game, exact_plays(game, [2.0, 3.0], 1e5), by="seat")
    assert (*fit.weights, *fit.eta) == pytest.approx((*2 * game.weights, 1, 1.5), abs=1e-3)
    assert "eta[player_0] is held at 1" in fit.notes[-1]
    assert inverse.fit(game, exact_plays(game, [2.0, 3.0]), 2.0, by="seat").eta == pytest.approx(
        (2, 3), abs=1e-3
    )


def test_groups_of_other_precision_do_not_shrink_the_weights():
    game = general_game(5, actions=(3, 2), horizon=2)
    data = [exact_plays(game, eta) for eta in (0.3, 3.0)]
    fit = inverse.fit(game, data, by="game")
    assert (*fit.weights, *fit.eta) == pytest.approx((*game.weights, 0.3, 3.0), abs=1e-3)
    assert fit.feasible_set().contains(game.weights)
    assert_allclose(fit.predict(game, 2.0).policies[0], agents.solve(game, 2.0).policies[0], atol=1e-3)
    with pytest.raises(ValueError, match="each group in this fit has its own eta"):
        fit.predict(game)


def test_a_context_gives_each_level_the_binomial_estimate():
    game = one_choice(pay=["low", "high", "low", "none"], session=[1, 2, 3, 4])
    fit = inverse.fit_eta(game, shares_as_plays([0.6, 0.9, 0.7, 0.45]), by="pay")
    assert list(fit.other_parameters) == ["eta[pay=low]", "eta[pay=high]", "eta[pay=none]"]
    assert fit.eta == pytest.approx((logit(0.65), logit(0.9), 0), abs=1e-5)
    for end in fit.interval("eta[pay=high]"):
        fall = 1000 * (0.9 * np.log(0.9 / expit(end)) + 0.1 * np.log(0.1 / expit(-end)))
        assert 2 * fall == pytest.approx(chi2.ppf(0.95, 1), rel=1e-3)
    assert fit.to_dict()["etas"]["eta[pay=none]"]["low"] == 0


def test_a_group_that_never_errs_has_no_upper_end():
    fit = inverse.fit_eta(one_choice(who=["a", "b"]), shares_as_plays([0.7, 1.0]), by="who")
    assert fit.eta == pytest.approx((logit(0.7), np.inf))
    assert np.isfinite(fit.to_frame().high).tolist() == [True, False]


def test_a_spline_follows_learning(tmp_path):
    rounds = np.arange(1, 22)
    game, data = one_choice(round=rounds), shares_as_plays(expit(0.1 * rounds))
    inverse.fit_eta(game, data, by=inverse.Spline("round")).save(tmp_path / "fit.npz")
    fit = inverse.read_fit(tmp_path / "fit.npz")
    assert fit.other_parameters == pytest.approx(
        {f"eta[round={at}]": at / 10 for at in (1, 11, 21)}, abs=1e-4
    )
    assert (fit.diagnostics.equal_etas.df, fit.diagnostics.rejected) == (2, False)
    fit.report(tmp_path / "report.html")
    assert "not the same throughout" in (tmp_path / "report.html").read_text()


def test_a_frames_column_splits_the_game():
    frame = pd.DataFrame({"action_0": [0, 1, 0, 1], "count": [40, 60, 10, 90], "arm": list("aabb")})
    fit = inverse.fit_eta(envs.matrix_game([[0.0], [1.0]]), frame, by="arm")
    assert fit.eta == pytest.approx(logit([0.6, 0.9]), abs=1e-5)


def test_a_groups_error_comes_from_its_own_clusters():
    """Four clusters give Student's interval on 3 degrees of freedom, however many the other group has."""
    shares = np.array([0.69, 0.7, 0.71, 0.72, *np.linspace(0.6, 0.62, 40)])
    rows = {"state": np.repeat(np.arange(44) >= 4, 2).astype(int), "cluster": np.repeat(np.arange(44), 2)}
    counts = 1e6 * np.column_stack([1 - shares, shares]).ravel()
    data = envs.Rollouts(action_0=[0, 1] * 44, count=counts, **rows)
    fit = inverse.fit_eta(one_choice(arm=["few", "many"]), data, by="arm")
    error = shares[:4].std(ddof=1) / 2 / (0.705 * 0.295)
    assert np.ptp(fit.interval("eta[arm=few]")) / 2 == pytest.approx(t.ppf(0.975, 3) * error, rel=0.01)
    with pytest.raises(ValueError, match=r"eta\[arm=few\] are those of one cluster"):
        inverse.fit_eta(fit.game, data, by="arm", cluster=np.maximum(rows["cluster"], 3))


def test_mean_outcomes_serve_each_seats_eta():
    game = envs.matrix_game([[0.9, 0.2], [0.3, 0.6]])
    p, q = (policy.ravel() for policy in agents.solve(game, [2.0, 5.0]).policies)
    first, second = np.indices((2, 2)).reshape(2, -1)
    rows = {"count": 1e5 * p[first] * q[second], "outcome": game.rewards().ravel()}
    fit = inverse.fit_eta(
        game, envs.Rollouts(action_0=first, action_1=second, **rows), by="seat", outcome=True
    )
    assert fit.eta == pytest.approx((2, 5), rel=0.01)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("colour", "it must be 'seat', 'state', 'player' or 'site'"),
        ("state", "changes within an episode"),
        ("site", "changes within an episode"),
        (inverse.Spline("site"), "needs a number"),
    ],
)
def test_groups_that_make_no_sense_are_refused(by, message):
    game = random_game(6, contexts={"site": list("aabb")})
    with pytest.raises(ValueError, match=message):
        inverse.fit_eta(game, expected_plays(game, agents.solve(game).policies, 100), by=by)


def test_every_fit_has_an_interval_for_eta():
    game = random_game(7, horizon=1)
    assert inverse.fit(game, exact_plays(game), 2.0).interval("eta") == (2, 2)
    assert inverse.fit(game, exact_plays(game)).interval("eta") == (0, np.inf)


def population_play(A, B, etas, shares):
    """Each member's policy, by damped iteration: it responds to the other seat's mean play."""
    means = [np.full(size, 1 / size) for size in A.shape]
    for _ in range(3000):
        own = [
            softmax(np.outer(eta, gains), axis=1)
            for eta, gains in zip(etas, (A @ means[1], means[0] @ B), strict=True)
        ]
        means = [
            0.9 * mean + 0.1 * share @ policy for mean, share, policy in zip(means, shares, own, strict=True)
        ]
    return own


def test_each_player_responds_to_its_matching_group(tmp_path):
    """Ann and Bob meet Cat, Dan and Eve at random. Fay meets only Gus."""
    A, B = np.random.default_rng(0).normal(size=(2, 3, 3))
    groups = [
        ({"ann": (0.5, 0.3), "bob": (2.0, 0.7)}, {"cat": (1.0, 0.2), "dan": (0.3, 0.3), "eve": (1.5, 0.5)}),
        ({"fay": (0.8, 1.0)}, {"gus": (1.2, 1.0)}),
    ]
    rows = []
    for group in groups:
        etas, shares = zip(*(np.array(list(seat.values())).T for seat in group), strict=True)
        first, second = (
            s[:, None] * p for s, p in zip(shares, population_play(A, B, etas, shares), strict=True)
        )
        for (i, a, j, b), count in np.ndenumerate(1e4 * np.multiply.outer(first, second)):
            rows.append((list(group[0])[i], list(group[1])[j], a, b, count))
    frame = pd.DataFrame(rows, columns=["cluster_0", "cluster_1", "action_0", "action_1", "count"])
    game = envs.normal_form_game(A, B).replace(seat_names=["Row", "Column"])
    assert inverse.fit_eta(game, frame).diagnostics.eta_by_player.p_value < 1e-6
    inverse.fit_eta(game, frame, by="player").save(tmp_path / "fit.npz")
    fit = inverse.read_fit(tmp_path / "fit.npz")
    truth = {
        f"eta[{seat}={name}]": eta
        for group in groups
        for seat, own in zip(game.seat_names, group, strict=True)
        for name, (eta, _) in own.items()
    }
    assert fit.other_parameters == pytest.approx(truth, abs=1e-3)
    assert fit.diagnostics.goodness_of_fit.statistic < 1e-4
    with pytest.raises(ValueError, match="who sat in each seat"):
        inverse.fit_eta(game, frame.drop(columns="cluster_1"), by="player")


@pytest.mark.parametrize("states", [4, 4000], ids=["dense", "a state a play"])
def test_mixed_precision_and_learning_do_not_pass_in_silence(states):
    rng, rows = np.random.default_rng(0), np.arange(4000)
    game = envs.MarkovGame(rng.normal(size=(states, 3, 1, 2)), [1.0, -0.5], horizon=1)
    who, when, state = rows % 40, rows // 40, rng.permutation(4000) % states

    def failures(eta):
        chosen = np.argmax(eta[:, None] * game.rewards()[0, state, :, 0] + rng.gumbel(size=(4000, 3)), axis=1)
        fit = inverse.fit(game, envs.Rollouts(state=state, action_0=chosen, cluster=who, round=when), eta=1.0)
        return "differ in precision" in str(fit), "change with the round" in str(fit)

    assert failures(np.ones(4000)) == (False, False)
    assert failures(np.where(who % 2, 0.3, 1.7)) == (True, False)
    assert failures(when / 50) == (False, True)


def test_episodes_of_a_dynamic_game_do_not_seem_to_differ_or_to_be_alike():
    """An episode's length and states depend on its actions. The p-values must be uniform all the same."""
    game = envs.make_game("pursuit")
    equilibrium = agents.solve(game, 5.0)
    plays = (agents.rollout(game, equilibrium, 1000, seed=seed) for seed in range(12))
    found = [inverse.fit_eta(game, data, cluster="episode").diagnostics.eta_by_player for data in plays]
    assert 0.25 < np.mean([test.p_value for test in found]) < 0.75
