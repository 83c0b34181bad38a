"""Fits under each equilibrium concept, and a user's own. The references are the true values and SciPy."""

import pickle

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import chdtri, log_softmax, softmax

from quantal import agents, envs, inverse
from results_support import Page
from support import exact_plays, random_game

CONCEPTS = "regularised", "discrete_choice", "agent"
ENDING = random_game(3, states=5, m=3, n=3, d=2, horizon=None, discount=0.9, terminal=[4])
LONG = random_game(4, states=4, d=2, horizon=5, masks=True)
CONTEXTS = envs.MarkovGame(np.random.default_rng(0).normal(size=(12, 3, 3, 2)), [1.0, -0.5])


class Lapses(agents.Concept):
    """A logit response to a random opponent, mixed with random play."""

    def __init__(self):
        self.parameters = {"lapse": agents.Parameter(0.3, low=0.0, high=1.0)}

    def log_policies(self, game, rewards, eta, lapse):
        gains = rewards[0].mean(axis=-1), rewards[1].mean(axis=-2)
        careful = [softmax(eta[i] * gains[i], axis=-1) for i in (0, 1)]
        return [np.log((1 - lapse) * policy + lapse / policy.shape[-1]) for policy in careful]


def play(game, concept, episodes=2000, eta=1.0, **parameters):
    return agents.rollout(game, agents.solve(game, eta, concept, parameters=parameters), episodes, seed=0)


def log_likelihood(game, data, concept, eta=1.0, **parameters):
    logs = agents.solve(game, eta, concept, parameters=parameters).log_policies
    return sum(
        counts[counts > 0] @ own[counts > 0] for counts, own in zip(data.counts(game), logs, strict=True)
    )


def test_agent_players_of_kuhn_poker_give_back_their_weights():
    game = envs.make_game("kuhn_poker")
    data = play(game, "agent", 20_000)
    fit = inverse.fit(game, data, eta=1.0, concept="agent")
    assert all(row.low < 1 < row.high < row.low + 0.15 for row in fit.estimates())
    assert "agent QRE" in fit.summary()
    assert fit.better_concept is None
    assert inverse.fit_eta(game, data, concept="agent").eta == pytest.approx(1, abs=0.05)

    wrong = inverse.fit(game, data, eta=1.0)
    assert wrong.better_concept.name == "agent"
    assert wrong.better_concept.gain == pytest.approx(fit.log_likelihood - wrong.log_likelihood, abs=0.1)
    assert "concept='agent'" in " ".join(wrong.summary().split())
    assert wrong.to_dict()["better_concept"]["name"] == "agent"


@pytest.mark.parametrize("concept", CONCEPTS[1:])
@pytest.mark.parametrize("game", [ENDING, LONG], ids=["stationary", "horizon"])
def test_an_interval_ends_where_scipy_finds_the_threshold(game, concept):
    data = play(game, concept)
    fit = inverse.fit(game, data, eta=1.0, concept=concept)
    assert np.allclose(fit.equilibrium.policies[0], fit.policies[0], atol=1e-8)
    assert np.allclose(fit.predict(game).policies[1], fit.policies[1], atol=1e-8)
    end = fit.interval("w0")[1]
    found = minimize(
        lambda w: -log_likelihood(game.replace(weights=[end, *w]), data, concept), fit.weights[1:]
    )
    assert 2 * (found.fun + fit.log_likelihood) == pytest.approx(chdtri(1, 0.05), abs=0.02)


@pytest.mark.parametrize("concept", CONCEPTS[1:])
@pytest.mark.parametrize("options", [{"seat": 0}, {"free": "discount"}, {"transitions": "counted"}], ids=str)
def test_a_concept_combines_with_the_other_options(concept, options):
    fit = inverse.fit(ENDING, play(ENDING, concept, 3000), eta=1.0, concept=concept, **options)
    low, high = fit.interval("w1", 0.999)
    assert low < ENDING.weights[1] < high < low + 0.6
    assert not fit.diagnostics.rejected


@pytest.mark.parametrize("true", CONCEPTS)
def test_the_summary_names_the_true_concept_and_no_other(true, tmp_path):
    game = envs.make_game("patrol")
    fit = inverse.fit(game, play(game, true, 1000, 2.0), eta=2.0)
    fit.report(tmp_path / "report.html")
    assert (fit.better_concept and fit.better_concept.name) == (None if true == "regularised" else true)
    assert (f"'{true}' concept" in Page.read(tmp_path / "report.html").text) == (true != "regularised")


def test_concepts_that_play_almost_alike_are_not_told_apart():
    game = random_game(1, d=2, horizon=2, discount=0.05)
    players = agents.solve(game)
    fits = (inverse.fit(game, agents.rollout(game, players, 300, seed=seed), eta=1.0) for seed in range(40))
    assert [fit.better_concept for fit in fits] == [None] * 40


def test_where_the_equilibrium_jumps_the_intervals_are_those_of_the_fitted_one():
    game = envs.make_game("patrol")
    data = agents.rollout(game, agents.solve(game, 2.0, "discrete_choice"), 1000, seed=5)
    fit = inverse.fit(game, data, eta=2.0, concept="discrete_choice")
    assert fit.diagnostics.jumps
    slopes = np.concatenate(fit.equilibrium.jacobian(), axis=2)
    fitted = [c.sum(axis=2, keepdims=True) * p for c, p in zip(data.counts(game), fit.policies, strict=True)]
    information = np.einsum("hsa,hsai,hsaj->ij", np.concatenate(fitted, axis=2), slopes, slopes)
    margins = np.sqrt(chdtri(1, 0.05) * np.diag(np.linalg.inv(information)))
    widths = np.array([row.high - row.low for row in fit.estimates()])
    assert (widths > 1.99 * margins).all()
    assert (widths < 3 * margins).all()


def test_a_users_concept_has_its_parameters_estimated():
    data = play(CONTEXTS, Lapses(), 6000, 4.0, lapse=0.2)
    fit = inverse.fit(CONTEXTS, data, eta=4.0, concept=Lapses())
    assert [row.name for row in fit.estimates()] == ["w0", "w1", "lapse"]

    def loss(weights, lapse):
        return -log_likelihood(CONTEXTS.replace(weights=weights), data, Lapses(), 4.0, lapse=lapse)

    def excess(lapse):
        return 2 * (minimize(loss, fit.weights, (lapse,)).fun + fit.log_likelihood) - chdtri(1, 0.05)

    estimate = fit.other_parameters["lapse"]
    ends = brentq(excess, 0.01, estimate, xtol=1e-5), brentq(excess, estimate, 0.9, xtol=1e-5)
    assert fit.interval("lapse") == pytest.approx(ends, abs=2e-4)
    assert fit.equilibrium.parameters == {"lapse": estimate}
    assert fit.feasible_set().contains(CONTEXTS.weights)
    low, high = fit.counterfactual().payoff_range
    assert low < agents.solve(CONTEXTS, 4.0, Lapses(), parameters={"lapse": 0.2}).payoff < high
    assert pickle.loads(pickle.dumps(fit)).interval("lapse") == fit.interval("lapse")


def test_a_parameter_at_its_bound_has_that_for_an_end():
    players = agents.solve(CONTEXTS, 4.0, Lapses(), parameters={"lapse": 0.0})
    data = envs.Rollouts.from_counts(*(1000 * policy for policy in players.policies))
    fit = inverse.fit_eta(CONTEXTS, data, concept=Lapses())
    assert fit.eta == pytest.approx(4.0, abs=1e-3)
    assert fit.interval("lapse")[0] == 0 < fit.interval("lapse")[1] < 0.02


def test_a_few_plays_give_no_end_far_out_where_the_search_stalls():
    fit = inverse.fit(CONTEXTS, play(CONTEXTS, Lapses(), 15, 4.0), eta=4.0, concept=Lapses())
    assert fit.interval("w1") == (-np.inf, np.inf)


def test_a_parameter_without_effect_is_not_identified():
    class Idle(Lapses):
        def log_policies(self, game, rewards, eta, lapse):
            return super().log_policies(game, rewards, eta, 0.1)

    fit = inverse.fit(CONTEXTS, play(CONTEXTS, Idle()), eta=1.0, concept=Idle())
    assert fit.interval("lapse") == (0.0, 1.0)
    assert [row.identified for row in fit.estimates()] == [True, True, False]
    assert "lapse not identified" in repr(fit)


def test_a_users_concept_that_fits_worse_than_the_qre_is_told_so():
    fit = inverse.fit(CONTEXTS, play(CONTEXTS, None, 5000, 4.0), eta=4.0, concept=Lapses())
    assert fit.better_concept.name == "regularised"


def test_eta_is_not_estimated_for_a_concept_in_which_it_is_no_factor_of_the_rewards():
    class Power(agents.Concept):
        def log_policies(self, game, rewards, eta):
            gains = rewards[0].mean(axis=-1), rewards[1].mean(axis=-2)
            return [log_softmax(eta[i] * np.tanh(gains[i]), axis=-1) for i in (0, 1)]

    data = play(CONTEXTS, Power(), eta=3.0)
    with pytest.raises(ValueError, match="more than eta times the rewards"):
        inverse.fit_eta(CONTEXTS, data, concept=Power())
    low, high = inverse.fit(CONTEXTS, data, eta=3.0, concept=Power()).interval("w0")
    assert low < 1 < high


@pytest.mark.parametrize("concept", CONCEPTS[1:])
def test_a_comparison_scores_the_concepts_own_players_as_perfect(concept):
    players = {"same": agents.solve(LONG, 2.0, concept), "timid": agents.solve(LONG, 1.0, concept)}
    found = inverse.compare(LONG, players, 2.0, concept=concept)
    same, timid = found.scores.values()
    assert (same.distance, same.tv, timid.scale) == pytest.approx((0, 0, 0.5), abs=1e-4)
    assert np.isnan(same.regularised)
    assert concept in found.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concept": "agnet"}, "did you mean 'agent'"),
        ({"concept": "agent", "method": "least_squares"}, "least squares is for"),
        ({"concept": "agent", "seat": 0, "opponent_entropy": False}, "leave out opponent_entropy"),
        ({"concept": Lapses(), "seat": 0}, "leave out seat="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        inverse.fit(LONG, exact_plays(LONG), eta=1.0, **options)
