"""The sampling errors that `inverse.compare` allows for: an expert's, and that of a fit given as a player."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from quantal import agents, envs, inverse
from support import random_game

GAME, Z = random_game(), norm.ppf(0.975)
MATRIX = envs.MarkovGame(np.random.default_rng(0).normal(size=(1, 4, 4, 2)), weights=[0.8, -0.6])


def exact_plays(game, weights, episodes):
    """Counts in the exact shares of a one-step game's QRE, so that the estimate is `weights`."""
    policies = agents.solve(game.replace(weights=weights), 1.0).policies
    return envs.Rollouts.from_counts(*(episodes * policy for policy in policies))


def against(expert, peer, game=MATRIX, **options):
    return inverse.compare(game.replace(weights=None), {"peer": peer}, 1.0, expert=expert, **options).scores


def covariance(game, weights, episodes):
    """The inverse of the Fisher information."""
    equilibrium = agents.solve(game.replace(weights=weights), 1.0)
    pairs = zip(equilibrium.policies, equilibrium.jacobian(), strict=True)
    return np.linalg.inv(episodes * sum(j[0, 0].T @ (p[0, 0, :, None] * j[0, 0]) for p, j in pairs))


def slope(peer, expert):
    mu, nu = (policy[0, 0] for policy in agents.solve(MATRIX.replace(weights=expert), 1.0).policies)
    implied, reference = (r - mu @ r @ nu for r in (MATRIX.features[0] @ peer, MATRIX.features[0] @ expert))
    return np.vdot(implied, reference) / np.vdot(reference, reference)


@pytest.mark.parametrize("peer", [(0.8, -0.6), (0.4, -0.3), (-0.8, 0.6), (0.0, 0.0), (1.0, 1.0)])
def test_with_many_plays_the_scales_interval_is_that_of_the_delta_method(peer):
    peer, expert, steps = np.array(peer), MATRIX.weights, 1e-5 * np.eye(2)
    gradients = (
        np.array([slope(peer + h, expert) - slope(peer - h, expert) for h in steps]) / 2e-5,
        np.array([slope(peer, expert + h) - slope(peer, expert - h) for h in steps]) / 2e-5,
    )
    errors = covariance(MATRIX, peer, 1e7), covariance(MATRIX, expert, 1e6)
    margin = Z * np.sqrt(sum(g @ error @ g for g, error in zip(gradients, errors, strict=True)))
    score = against(exact_plays(MATRIX, expert, 1e6), exact_plays(MATRIX, peer, 1e7))["peer"]
    ends = np.array([score.scale_low, score.scale_high]) - slope(peer, expert)
    assert ends == pytest.approx([-margin, margin], rel=0.02)


@pytest.mark.parametrize(("statistic", "holds"), [(5.5, True), (6.5, False)])
def test_holds_is_the_two_sample_test(statistic, holds):
    """The 95% point of chi-squared on 2 degrees of freedom is 5.99."""
    error, gap = covariance(MATRIX, MATRIX.weights, 1e5) * (1 + 1 / 3), np.array([1.0, 2.0])
    gap *= np.sqrt(statistic / (gap @ np.linalg.solve(error, gap)))
    plays = exact_plays(MATRIX, MATRIX.weights, 1e5), exact_plays(MATRIX, MATRIX.weights + gap, 3e5)
    assert against(*plays)["peer"].holds == holds


def test_an_exact_player_has_the_reciprocal_of_the_experts_interval():
    game = envs.MarkovGame(MATRIX.features[..., :1], [1.0])
    expert = exact_plays(game, [1.0], 200)
    score = against(expert, exact_plays(game, [1.0], 1e9), game)["peer"]
    low, high = inverse.fit(game, expert, 1.0).interval("w0")
    assert (score.scale_low, score.scale_high) == pytest.approx((1 / high, 1 / low), rel=1e-3)


def test_noise_in_many_weights_does_not_push_the_truth_out():
    """That noise shrinks the scale by more than its standard error."""
    rng = np.random.default_rng(0)
    game = envs.MarkovGame(rng.normal(size=(200, 3, 3, 20)), np.full(20, 0.07))
    equilibrium = agents.solve(game, 1.0)
    peer = inverse.fit(game, agents.rollout(game, equilibrium, 10**6, seed=0, counts=True), 1.0)
    experts = (agents.rollout(game, equilibrium, 2000, seed=seed) for seed in range(8))
    scores = [inverse.compare(game, {"peer": peer}, 1.0, expert=each).scores["peer"] for each in experts]
    assert np.mean([each.scale for each in scores]) < 0.9
    assert sum(each.scale_low < 1 < each.scale_high for each in scores) >= 7


def test_an_expert_is_itself_and_a_table_has_no_error():
    peer = exact_plays(MATRIX, MATRIX.weights / 2, 2000)
    own = against(exact_plays(MATRIX, MATRIX.weights, 200), peer)["expert"]
    assert (own.scale_low, own.scale, own.scale_high, own.holds) == (1, 1, 1, True)
    true = inverse.compare(MATRIX, {"peer": peer}, 1.0).scores["peer"]
    assert against(agents.solve(MATRIX, 1.0), peer, episodes=200)["peer"] == pytest.approx(true, abs=1e-3)


def test_players_differ_even_where_no_weight_is_identified():
    game = envs.MarkovGame(np.random.default_rng(1).normal(size=(1, 2, 2, 3)), [0.8, -0.6, 0.3])
    expert = exact_plays(game, game.weights, 200)
    assert against(expert, exact_plays(game, 0.9 * game.weights, 10**6), game)["peer"].holds
    assert not against(expert, exact_plays(game, -game.weights, 2000), game)["peer"].holds


PLAYS = agents.rollout(GAME, agents.solve(GAME, 1.0), 300, seed=0)


def test_a_fit_counts_as_its_own_plays():
    fits = {
        "same": inverse.fit(GAME, PLAYS, 1.0),
        "no eta": inverse.fit(GAME, PLAYS),
        "other eta": inverse.fit(GAME, PLAYS, 3.0),
        "per step": inverse.fit(GAME, PLAYS, 1.0, per_step=True),
        "other game": inverse.fit(GAME.replace(features=2 * GAME.features), PLAYS, 1.0),
        "of eta": inverse.fit_eta(GAME, PLAYS),
    }
    found = inverse.compare(GAME, fits | {"plays": PLAYS}, 1.0)
    assert found.fits["same"] is fits["same"]
    for name in fits:
        assert found.scores[name] == pytest.approx(found.scores["plays"])
    half = agents.solve(GAME, 0.5)
    assert against(fits["no eta"], half, GAME)["peer"] == pytest.approx(against(PLAYS, half, GAME)["peer"])


def test_a_fit_keeps_its_seat_and_clusters_through_a_refit():
    options = {"seat": 1, "opponent_entropy": False, "cluster": PLAYS.episode % 20}
    given = inverse.compare(GAME, {"a": inverse.fit(GAME, PLAYS, 2.0, **options)}, 1.0).scores["a"]
    plain = inverse.compare(GAME, {"a": PLAYS}, 1.0, **options).scores["a"]
    assert given == pytest.approx(plain, nan_ok=True)


def test_options_reach_the_players_that_they_apply_to():
    players = {"plays": PLAYS, "agent": agents.qre_agents(GAME, 1.0)[0]}
    fits = inverse.compare(GAME, players, 1.0, cluster="episode", opponent_entropy=False).fits
    assert (fits["plays"].settings.cluster, fits["agent"].settings.opponent_entropy) == ("episode", False)


@pytest.mark.parametrize(
    ("player", "options", "message"),
    [
        (lambda: PLAYS, {"opponent_entropy": False}, "judged in one seat, and none is"),
        (lambda: PLAYS, {"episodes": 500}, "episodes= is for policy tables"),
        (lambda: agents.solve(GAME, 1.0), {"cluster": "episode"}, "given as plays, and none is"),
        (lambda: inverse.fit(GAME, [PLAYS, PLAYS], 1.0), {}, "pooled fit"),
    ],
)
def test_what_cannot_be_used_is_refused(player, options, message):
    with pytest.raises(ValueError, match=message):
        inverse.compare(GAME, {"a": player()}, 1.0, **options)


def test_payoffs_measured_from_the_plays_are_exact_only_on_request():
    rng, rates = np.random.default_rng(0), np.array([[0.63, 0.94], [0.9, 0.44]])
    a, b = (rng.choice(2, 2000, p=policy) for policy in agents.solve_matrix(rates, 4.0).policies)
    frame = pd.DataFrame({"action_0": a, "action_1": b, "y": 1 * (rng.random(2000) < rates[a, b])})
    game, plays = envs.read_tables(frame, outcome="y")
    for player in (plays, inverse.fit_eta(game, plays)):
        with pytest.raises(ValueError, match="outcome=False"):
            inverse.compare(game, {"a": player}, 1.0)
    score = inverse.compare(game, {"a": plays}, 1.0, outcome=False).scores["a"]
    assert score.scale == pytest.approx(inverse.fit_eta(game, plays, outcome=False).eta, rel=1e-3)
