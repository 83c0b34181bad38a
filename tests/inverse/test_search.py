"""A likelihood for each rule of the search, on which the fit is wrong without that rule.

Each case comes with a witness: weights whose likelihood, worked out here by `agents.solve`, shows that a
maximum is higher, or an interval wider, than a search without the rule finds.
"""

import numpy as np
import pytest
from scipy.special import chdtri, xlogy

from calibration import mean_outcomes, near_nash, repetition
from quantal import agents, envs, inverse
from support import log_likelihood


def hard_case(kind, seed):
    """A small random game with few or nearly pure plays: (game, plays, eta)."""
    rng = np.random.default_rng(seed)
    m, n, d = rng.integers(2, 5), rng.integers(2, 5), rng.integers(1, 4)
    eta, episodes = float(rng.choice([1, 3, 10, 50])), int(rng.choice([20, 100, 1000, 100_000]))
    dynamic = kind in ("one seat of three steps", "three steps")
    states = 3 if dynamic else int(rng.integers(1, 3))
    game = envs.MarkovGame(rng.normal(size=(states, m, n, d)), rng.normal(size=d))
    if dynamic:
        game = game.replace(transitions=rng.dirichlet(np.full(states, 0.3), game.shape), horizon=3)
    if kind in ("known reward", "sharp known reward", "misfit"):
        game = game.replace(known_reward=rng.normal(size=game.shape) * (30 if "sharp" in kind else 1))
    if kind == "three steps":
        eta, episodes = min(eta, 3.0), min(episodes, 1000)
    data = agents.rollout(game, agents.solve(game, eta), episodes, seed=rng, counts=True)
    data = data.replace(action_1=None) if kind.startswith("one seat") else data
    return game.replace(known_reward=None) if kind == "misfit" else game, data, eta


@pytest.mark.parametrize(
    ("kind", "seed", "witness"),
    [
        pytest.param("one seat of three steps", 13, [0.3116, -2.36094, 1.30002], id="random starts"),
        pytest.param("misfit", 69, [-100444.88706, 115355.94473, 29593.02078], id="the weakest axis"),
    ],
)
def test_the_fit_is_as_good_as_a_distant_witness(kind, seed, witness):
    game, data, eta = hard_case(kind, seed)
    best = inverse.fit(game, data, eta).log_likelihood
    assert best > log_likelihood(game.replace(weights=witness), data, eta) - 0.1


def test_a_costly_search_still_tries_much_larger_rewards_of_either_sign(monkeypatch):
    for size in ("CHEAP", "AFFORDABLE"):
        monkeypatch.setattr(f"quantal.inverse._optimiser._starts.{size}", 0)
    game, data, eta = hard_case("one seat", 96)
    witness = game.replace(weights=[-43.2562, 22.4428, 8.3443])
    assert inverse.fit(game, data, eta).log_likelihood > log_likelihood(witness, data, eta) - 0.1


def test_near_nash_a_search_starts_from_mean_outcomes_that_explain_the_play():
    """The plain means' Nash play is far from the observed, and from there the best eta is 0."""
    rng = np.random.default_rng(7)
    size = int(rng.integers(2, 4))
    chances = rng.uniform(0.1, 0.9, (size, size))
    eta, episodes = float(rng.choice([10, 40, 100])), int(rng.choice([500, 5000, 50_000]))
    game = envs.matrix_game(chances)
    data = agents.rollout(game, agents.solve(game, eta), episodes, seed=rng)
    data = data.replace(outcome=1.0 * (rng.random(episodes) < chances[data.actions]))
    measured = envs.matrix_game(mean_outcomes(data, game.shape))
    low, high = inverse.fit_eta(measured, data, outcome=True).interval()
    assert 0 < low < eta < high


@pytest.mark.parametrize(
    ("kind", "seed", "witness"),
    [
        pytest.param("one seat", 40, [180.0], id="starts from a grid"),
        pytest.param("misfit", 15, [0.10262673, -0.01640417, -0.03282876], id="another branch at the end"),
        pytest.param(
            "sharp known reward", 12, [231.8241, -1391941.51801, -4355405.10939], id="several tries"
        ),
    ],
)
def test_the_interval_holds_a_distant_member_of_the_set(kind, seed, witness):
    game, data, eta = hard_case(kind, seed)
    fit = inverse.fit(game, data, eta)
    assert 2 * (fit.log_likelihood - log_likelihood(game.replace(weights=witness), data, eta)) < chdtri(
        1, 0.05
    )
    low, high = fit.interval("w0")
    assert low < witness[0] < high


def test_near_nash_the_opposite_reward_is_not_excluded():
    rng = np.random.default_rng([11, 27])
    game = near_nash(rng).game
    data = agents.rollout(game, agents.solve(game, 100.0), 2000, seed=rng, counts=True)
    fit = inverse.fit(game, data, 100.0)
    opposite = log_likelihood(game.replace(weights=-fit.weights), data, 100.0)
    assert opposite == pytest.approx(fit.log_likelihood, abs=0.01)
    assert fit.interval("w0") == (-np.inf, np.inf)
    assert fit.feasible_set().contains(-fit.weights)


def test_a_function_that_is_flat_at_the_estimate_is_followed_from_the_edges_of_the_set():
    game, data, eta = hard_case("both seats", 245)
    fit = inverse.fit(game, data, eta)
    assert np.exp(fit.weights[0]) == 0
    assert fit.interval(lambda w: np.exp(w[0]))[1] == pytest.approx(np.exp(fit.interval("w0")[1]), rel=0.01)


def test_a_likelihood_that_is_flat_for_long_can_still_give_an_end():
    game, data, eta = hard_case("sharp known reward", 207)
    fit = inverse.fit(game, data, eta)
    at_end = log_likelihood(game.replace(weights=[fit.interval("w0")[1]]), data, eta)
    assert 2 * (fit.log_likelihood - at_end) == pytest.approx(chdtri(1, 0.05), abs=0.01)


def test_weights_can_have_ends_where_eta_has_none():
    """With a known reward, Nash play still shows the weights."""
    game, data, _ = hard_case("known reward", 226)
    fit = inverse.fit(game, data)
    low, high = fit.interval("w0")
    assert -np.inf < low < game.weights[0] < high < fit.interval("eta")[1] == np.inf


def test_a_transition_that_was_never_seen_gains_mass_where_the_actions_ask_for_it():
    game, data, eta = hard_case("three steps", 16)
    fitted = inverse.fit(game, data, eta, transitions="counted").game
    chances = fitted.kernel.toarray().reshape(*game.shape, -1)
    moves, known = np.zeros(chances.shape), data.next_state >= 0
    np.add.at(moves, (data.state, *data.actions, data.next_state), data.count * known)
    frequencies = moves / np.maximum(moves.sum(axis=3, keepdims=True), 1)
    unseen = (moves == 0) & moves.any(axis=3, keepdims=True)
    cost = np.sum(xlogy(moves, frequencies) - xlogy(moves, chances))
    # The same fit, with that mass taken off again.
    without = np.where(unseen, 0, chances)
    without /= without.sum(axis=3, keepdims=True)
    saved = cost - np.sum(xlogy(moves, frequencies) - xlogy(moves, without))
    gain = log_likelihood(fitted, data, eta) - log_likelihood(fitted.replace(transitions=without), data, eta)
    assert gain > saved + 0.1


def test_a_search_that_stalls_far_out_gives_no_end():
    """Rewards a thousand times the estimate fit these plays, and an end beyond them is only a stall."""
    fit = inverse.fit(*hard_case("three steps", 1), seat=0)
    assert fit.interval("w0") == (-np.inf, np.inf)


def test_the_search_follows_a_long_curved_valley():
    """Larger weights with smaller errors in the transitions give the same play, so nothing is bounded."""
    covered, _, _, rejected, width = repetition("no_signal", 15)
    assert (covered, rejected, width) == (True, False, np.inf)
