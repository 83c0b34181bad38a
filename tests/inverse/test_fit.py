"""`fit` and `fit_eta`, against published figures, closed forms and what play cannot identify."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit

import published
from quantal import agents, envs, inverse
from support import DATA, RPS, exact_plays, needs_data, random_game, stakes_game

counts = envs.Rollouts.from_counts


def test_penalties():
    """The likelihood has a peak, yet no value of the goal weight is excluded."""
    fit = inverse.fit(*published.penalties().read())
    np.testing.assert_allclose(fit.weights, [13.584, -1.945, 2.110], atol=1e-3)
    assert fit.log_likelihood == pytest.approx(-835.304, abs=1e-3)
    assert fit.interval("goal") == (-np.inf, np.inf)
    assert (round(fit.diagnostics.simultaneity.statistic, 2), fit.diagnostics.simultaneity.df) == (1.92, 4)


def test_selten_chmura():
    game, data = published.selten_chmura().read()
    fit = inverse.fit_eta(game, data)
    assert (fit.eta, fit.log_likelihood) == pytest.approx((1.27513, -32520.961), abs=1e-3)
    test = fit.diagnostics.goodness_of_fit
    assert (round(test.statistic, 1), test.df) == (320.8, 11)
    assert fit.summary().startswith("The model is rejected")
    assert np.ptp(fit.sensitivity()[0][2:4]) / 2 == pytest.approx(0.3, abs=0.04)
    undone = stats.chi2.cdf(stats.chi2.ppf(0.95, 1) / fit.diagnostics.dispersion, 1)
    assert fit.sensitivity(undone)[0][2:4] == pytest.approx((1.2171, 1.3373), abs=1e-4)
    for state, eta in enumerate([1.5047, 0.6675, 1.3869, 1.2545, 1.4612, 1.2949]):
        alone = counts(*(table[0, state] for table in data.counts(game)))
        assert inverse.fit_eta(envs.matrix_game(game.known_reward[state]), alone).eta == pytest.approx(
            eta, abs=1e-4
        )


@needs_data
def test_baseball_is_refused():
    """The batter sees the pitch before choosing, so the two seats' actions are dependent."""
    game, data = envs.read_tables(DATA / "baseball/plays.csv", DATA / "baseball/game.csv", discount=1.0)
    with pytest.raises(ValueError, match=r"not simultaneous.*3,882.6 on 12.*V 0.42.*assume_simultaneous"):
        inverse.fit(game, data)
    assert inverse.fit(game, data, assume_simultaneous=True).diagnostics.dependent


def test_one_chooser_is_a_binomial_logit():
    game = envs.MarkovGame(np.array([1.0, 0.0]).reshape(1, 2, 1, 1))
    fit = inverse.fit(game, counts([30, 10], None))
    assert fit.weights[0] == pytest.approx(logit(0.75))
    for end in fit.interval("w0", 0.9):
        fall = stats.binom.logpmf(30, 40, 0.75) - stats.binom.logpmf(30, 40, expit(end))
        assert 2 * fall == pytest.approx(stats.chi2.ppf(0.9, 1), rel=1e-3)
    never = inverse.fit(game, counts([40, 0], None))
    assert never.diagnostics.at_infinity
    assert never.interval("w0") == pytest.approx((logit(np.exp(-3.8415 / 80)), np.inf), rel=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_no_point_of_a_grid_beats_the_fit_or_escapes_its_interval(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(2, *rng.integers(2, 4, 2), 2))
    policies = agents.solve_matrix(features @ rng.normal(size=2) * 10 ** rng.uniform(-0.5, 1.5)).policies
    tables = [rng.multinomial(10 ** (1 + seed % 3), policy) for policy in policies]
    axis = np.sinh(np.linspace(-7, 7, 61))
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    logs = agents.solve_matrix(np.einsum("sabd,gd->gsab", features, grid)).log_policies
    values = sum((log * table).sum(axis=(1, 2)) for log, table in zip(logs, tables, strict=True))
    fit = inverse.fit(envs.MarkovGame(features), counts(*tables))
    assert values.max() < fit.log_likelihood + 1e-3
    low, high = fit.interval("w0")
    inside = grid[2 * (fit.log_likelihood - values) < 3.8, 0]
    assert np.all((low <= inside) & (inside <= high))


def test_interval_matches_a_profile_by_scipy():
    game = random_game(horizon=2, d=2)
    data = agents.rollout(game, agents.solve(game), 200, seed=0)
    fit, tables = inverse.fit(game, data), data.counts(game)

    def loss(second, first):
        logs = agents.solve(game.replace(weights=[first, second])).log_policies
        return -sum(np.sum(log * table) for log, table in zip(logs, tables, strict=True))

    for end in fit.interval([1, 0]):
        fall = fit.log_likelihood + optimize.minimize_scalar(loss, args=(end,)).fun
        assert 2 * fall == pytest.approx(3.8415, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ({}, {}),
        ({"masks": True, "m": 4, "n": 4, "terminal": [3]}, {}),
        ({"horizon": None, "discount": 0.9}, {}),
        ({"weights": np.arange(9).reshape(3, 3) / 4 - 1}, {"per_step": True}),
        ({"known_reward": np.arange(24).reshape(4, 3, 2) % 5}, {}),
        ({"horizon": None, "terminal": [0]}, {"seat": 1}),
    ],
)
def test_exact_counts_give_the_true_weights(options, asked):
    game = random_game(**options)
    fit = inverse.fit(game, exact_plays(game, (2.0, 0.7)), eta=(2.0, 0.7), **asked)
    np.testing.assert_allclose(fit.weights, game.weights, atol=1e-4)
    np.testing.assert_allclose(
        fit.equilibrium.policies[0], agents.solve(game, (2.0, 0.7)).policies[0], atol=1e-4
    )
    assert fit.unidentified.shape == (0, game.weights.size)


def test_true_weights_and_logged_rewards_are_never_read():
    game = random_game()
    data = agents.rollout(game, agents.solve(game), 500, seed=0)
    misled = data.replace(reward=-50 * data.reward + 3)
    for options in ({}, {"transitions": "counted"}, {"method": "least_squares", "transitions": "known"}):
        fits = [
            inverse.fit(game.replace(weights=weights), plays, **options)
            for weights, plays in [
                (game.weights, data),
                (None, data.replace(reward=None)),
                ([9, 9, 9], misled),
            ]
        ]
        assert len({(fit.weights.tobytes(), fit.interval("w0")) for fit in fits}) == 1
    assert inverse.fit_eta(game, data).eta == inverse.fit_eta(game, misled).eta


def test_features_on_any_scale():
    game = random_game(horizon=1)
    game = game.replace(features=game.features * [1e-6, 1, 1e6] + [0, 1e4, 0], weights=[1e6, 1, 1e-6])
    np.testing.assert_allclose(inverse.fit(game, exact_plays(game)).weights, game.weights, rtol=1e-6)


def test_known_reward_with_eta_left_out_gives_no_false_weights():
    game = random_game(weights=np.zeros(3), known_reward=np.random.default_rng(5).normal(size=(4, 3, 2)))
    fit = inverse.fit(game, exact_plays(game, 3.0))
    assert fit.eta == pytest.approx(3.0)
    assert fit.interval("eta")[0] < 3 < fit.interval("eta")[1]
    np.testing.assert_allclose(fit.weights, 0, atol=1e-6)
    assert fit.feasible_set().contains([0, 0, 0])
    assert not fit.feasible_set().contains([0.2, 0, 0])


def test_known_reward_among_the_features_fixes_no_scale():
    game = random_game()
    game = game.replace(known_reward=game.features[..., 1])
    fit = inverse.fit(game, exact_plays(game, 3.0))
    assert fit.interval("eta") == (0, np.inf)
    assert fit.interval("w0") == (-np.inf, np.inf)
    assert "Eta is not identified" in fit.summary()


def test_a_sharp_known_reward():
    rng = np.random.default_rng(18)
    features, weights = rng.normal(size=(4, 3, 3, 3)), rng.normal(size=3)
    game = envs.MarkovGame(features, weights, known_reward=rng.normal(size=(4, 3, 3)))
    assert inverse.fit(game, exact_plays(game, 1e4), eta=1e4).diagnostics.goodness_of_fit.statistic < 1e-3


def test_a_constant_is_hidden_unless_episodes_can_end():
    """A reward for each step changes no play, unless play changes the number of steps."""
    game = random_game()
    features = np.concatenate([game.features[..., :2], np.ones((4, 3, 2, 1))], axis=-1)
    game = game.replace(features=features, weights=[0.8, -0.6, -1], feature_names=["goal", "save", "step"])
    fit = inverse.fit(game, exact_plays(game))
    np.testing.assert_allclose(np.abs(fit.unidentified), [[0, 0, 1]], atol=1e-9)
    np.testing.assert_allclose(fit.weights, [0.8, -0.6, 0], atol=1e-6)
    assert fit.interval("step") == (-np.inf, np.inf)
    ending = game.replace(terminal=[3], initial=None, horizon=None)
    low, high = inverse.fit(ending, agents.rollout(ending, agents.solve(ending), 5000, seed=0)).interval(
        "step"
    )
    assert -1.2 < low < -1 < high < -0.8


def test_noise_does_not_fake_rank():
    """Sampling noise must not reveal the hidden direction, which is the policy itself, reversed."""
    game = stakes_game([2.0, 1.0, 1.5])
    solved = agents.solve(game)
    fit = inverse.fit(game, agents.rollout(game, solved, 100_000, seed=0))
    hidden = solved.policies[0][0, 0, ::-1] / np.linalg.norm(solved.policies[0])
    np.testing.assert_allclose(np.abs(fit.unidentified), [hidden], atol=0.01)
    np.testing.assert_allclose(fit.weights, game.weights - hidden * (hidden @ game.weights), atol=0.05)
    assert fit.interval("w0") == (-np.inf, np.inf)


def test_symmetric_play_has_singular_information():
    """Uniform play fits all equal stakes, however large, and no unequal ones."""
    fit = inverse.fit(stakes_game(), counts([100] * 3, [100] * 3))
    np.testing.assert_allclose(fit.weights, 0, atol=1e-6)
    assert fit.feasible_set().contains([7, 7, 7])
    assert not fit.feasible_set().contains([7, 7, 1])


def test_eta_at_its_limits():
    plain = inverse.fit_eta(envs.matrix_game(RPS), counts([30, 40, 30], [33, 33, 34]))
    assert plain.interval() == (0, np.inf)
    assert "not identified" in plain.summary()
    nash = inverse.fit_eta(envs.matrix_game([[2, 0], [0, 1]]), counts([1000, 2000], [1000, 2000]))
    assert nash.eta == nash.interval()[1] == np.inf
    assert 5 < nash.interval()[0] < 50
    contrary = inverse.fit_eta(envs.matrix_game([[2, 3], [0, 1]]), counts([30, 70], [30, 70]))
    assert contrary.eta == contrary.interval()[0] == 0


def test_eta_with_a_forbidden_action():
    game = envs.matrix_game([[2, 0], [0, 1], [-1e6, -1e6]])
    assert inverse.fit_eta(game, exact_plays(game, 2.0)).eta == pytest.approx(2.0)


def test_two_etas_can_give_one_seat_the_same_play():
    game = envs.matrix_game([[2, 0], [0, 1]])
    mu = agents.solve(game, 0.3).policies[0]
    twin = optimize.brentq(lambda eta: agents.solve(game, eta).policies[0][0, 0, 0] - mu[0, 0, 0], 0.6, 5)
    low, high = inverse.fit_eta(game, counts(1e6 * mu, None)).interval()
    assert low < 0.3 < twin < high < 1


def test_a_dominated_action_seen_once_at_large_eta():
    features = np.array([[0.0, 1], [1, 0], [0, 0]])[None, ..., None]
    game = envs.MarkovGame(features, known_reward=[[[1, -1], [-1, 1], [-2, -2]]])
    assert np.isfinite(inverse.fit(game, counts([50, 49, 1], [50, 50]), eta=1e4).log_likelihood)


def test_pooling_cures_partial_identification():
    games = [stakes_game([2.0, 1.0, 1.5])]
    games.append(games[0].replace(features=games[0].features * [1, 3, 0.5], known_reward=[RPS]))
    data = [exact_plays(game) for game in games]
    assert all(len(inverse.fit(*pair, eta=1.0).unidentified) == 1 for pair in zip(games, data, strict=True))
    pooled = inverse.fit(games, data, eta=1.0)
    np.testing.assert_allclose(pooled.weights, [2.0, 1.0, 1.5], atol=1e-4)
    assert np.isfinite(pooled.interval("w0")).all()


def test_pooled_games_share_weights_by_name_and_keep_their_etas():
    first = random_game(d=2, weights=[1.0, -0.5], feature_names=["a", "b"])
    second = random_game(1, d=2, weights=[0.3, 1.0], feature_names=["c", "a"])
    fit = inverse.fit([first, second], [exact_plays(first, 1.0), exact_plays(second, 3.0)], eta=[1.0, 3.0])
    assert dict(zip(fit.names, fit.weights, strict=True)) == pytest.approx({"a": 1.0, "b": -0.5, "c": 0.3})


def test_restrictions():
    game = random_game(weights=[0.5, 0.0, -1.0])
    data = agents.rollout(game, agents.solve(game), 2000, seed=0)
    fit = inverse.fit(game, data)
    without = inverse.fit(envs.MarkovGame(game.features[..., ::2], None, game.transitions, 3), data)
    assert fit.test("w1").statistic == pytest.approx(
        2 * (fit.log_likelihood - without.log_likelihood), abs=1e-3
    )
    assert fit.test("w0", value=fit.interval("w0")[1]).p_value == pytest.approx(0.05, abs=1e-3)
    assert (fit.test("w0", "w1").df, fit.test("w0", {"w0": 2}).df) == (2, 1)
    assert fit.test_equal_etas().p_value > 0.05
    assert inverse.fit(game, exact_plays(game, (1.0, 1.5))).test_equal_etas().p_value < 1e-6


def test_one_seat_agrees_with_the_joint_fit_only_with_the_opponents_entropy():
    game = random_game(m=3, n=3, horizon=5)
    data = exact_plays(game, 0.7, 1e6)
    np.testing.assert_allclose(inverse.fit(game, data, eta=0.7, seat=0).weights, game.weights, atol=1e-4)
    dropped = inverse.fit(game, data, eta=0.7, seat=0, opponent_entropy=False)
    assert dropped.diagnostics.rejected
    assert np.abs(dropped.weights - game.weights).max() > 0.01


def test_plain_arrays_of_unequal_episodes():
    game = random_game(horizon=None, terminal=[3])
    data = agents.rollout(game, agents.solve(game), 8000, seed=0)
    plain = envs.Rollouts(
        **{
            name: getattr(data, name).tolist()
            for name in ("episode", "state", "action_0", "action_1", "terminated")
        }
    )
    fit = inverse.fit(game.replace(weights=None, transitions=None), plain)
    np.testing.assert_allclose(fit.weights, game.weights, atol=0.15)
    assert fit.feasible_set().contains(game.weights)


def test_costly_fits_use_a_formula_that_gives_the_same_interval():
    game = random_game(states=1, horizon=1, d=6)
    features = np.random.default_rng(0).normal(size=(40_000, 3, 2, 6))
    game = envs.MarkovGame(features, game.weights)
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game), 200_000, seed=0))
    assert fit.test("w0", value=fit.interval("w0")[1]).p_value == pytest.approx(0.05, abs=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": -1}, "eta is -1"),
        ({"method": "bayes"}, "method is 'bayes'"),
        ({"seat": 2}, "seat is 2"),
        ({"transitions": "guess"}, "transitions is 'guess'"),
        ({"cluster": True}, "column 'cluster'"),
        ({"outcome": True}, "outcome column"),
        ({"free": "horizon"}, "free is 'horizon'"),
        ({"opponent_entropy": False}, "give seat=0 or seat=1"),
        ({"ridge": 0.1}, "penalty of transitions='ridge'"),
        ({"free": "discount", "method": "least_squares"}, "takes the discount as given"),
    ],
)
def test_bad_options(options, message):
    game = random_game()
    with pytest.raises(ValueError, match=message):
        inverse.fit(game, exact_plays(game), **options)


@pytest.mark.parametrize("options", [{"free": "discount"}, {"transitions": "counted"}])
def test_options_of_several_steps_are_refused_for_one(options):
    with pytest.raises(ValueError, match="more than one step"):
        inverse.fit(stakes_game(), counts([1, 2, 3]), **options)


def test_bad_questions():
    game = random_game(feature_names=["goal", "save", "foul"])
    fit = inverse.fit(game, exact_plays(game))
    with pytest.raises(ValueError, match="did you mean 'goal'"):
        fit.interval("gaol")
    with pytest.raises(ValueError, match="level is 95"):
        fit.interval("goal", 95)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        fit.interval([1, 0])
    with pytest.raises(ValueError, match="no features"):
        inverse.fit(envs.matrix_game(RPS), counts([1, 2, 3]))
    with pytest.raises(ValueError, match="nothing to fit"):
        inverse.fit(stakes_game(), counts([0, 0, 0]))


@pytest.mark.parametrize("by_step", [False, True], ids=["one kernel", "a kernel a step"])
def test_a_start_from_the_last_steps_changes_no_answer(by_step, monkeypatch):
    rng = np.random.default_rng(5)
    moves = rng.dirichlet(np.full(6, 0.3), (12,) * by_step + (6, 3, 2))
    game = random_game(5, states=6, horizon=12, transitions=moves, known_reward=rng.normal(size=(6, 3, 2)))
    data = agents.rollout(game, agents.solve(game, 1.5), 5000, seed=0)
    plain = inverse.fit(game, data)
    monkeypatch.setattr("quantal.inverse._likelihood._subsample.COSTLY", 0)
    guided = inverse.fit(game, data)
    assert guided.diagnostics.steps < plain.diagnostics.steps
    np.testing.assert_allclose([*guided.weights, guided.eta], [*plain.weights, plain.eta], atol=1e-5)
    np.testing.assert_allclose(guided.interval("w0"), plain.interval("w0"), atol=1e-4)
