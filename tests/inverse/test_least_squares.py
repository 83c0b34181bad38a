"""The two-step estimator of Liao et al. 2025."""

import json
from dataclasses import asdict

import numpy as np
import pytest

import table_1
from expected import expected_plays
from quantal import agents, envs, inverse
from support import DATA, RPS, needs_data, random_game

GAMES = {
    "matrix": lambda: random_game(states=1, m=4, n=3, horizon=1),
    "contextual": lambda: random_game(horizon=1, masks=True, states=8),
    "finite": lambda: random_game(discount=0.9),
    "stationary": lambda: random_game(horizon=None, discount=0.8, masks=True, states=6),
    "terminal": lambda: random_game(horizon=None, terminal=[3]),
    "known reward": lambda: random_game(known_reward=np.cos(np.arange(24.0)).reshape(4, 3, 2)),
}


def play(game, episodes, eta=1.0, seed=0):
    return agents.rollout(game, agents.solve(game, eta), episodes, seed=seed, counts=True)


def fit(game, data, eta=1.0, **options):
    return inverse.fit(game, data, eta, method="least_squares", **options)


def papers_system(features, mu, nu, eta):
    """Equation (12) for one step, as the paper writes it."""
    rows, sides = [], []
    for table, p, q in zip(features, mu, nu, strict=True):
        rows += [q @ (table[a] - table[0]) for a in range(1, len(p))]
        rows += [p @ (table[:, b] - table[:, 0]) for b in range(1, len(q))]
        sides += [*np.log(p[1:] / p[0]) / eta, *-np.log(q[1:] / q[0]) / eta]
    return np.array(rows), np.array(sides)


def shares(data, game):
    return [table / table.sum(axis=2, keepdims=True) for table in data.counts(game)]


def stakes_game():
    features = np.zeros((1, 3, 3, 3))
    for j, (a, b) in enumerate([(1, 0), (0, 2), (2, 1)]):
        features[0, a, b, j], features[0, b, a, j] = 1, -1
    return envs.MarkovGame(features, [1.0, 2.0, 0.5])


@pytest.mark.parametrize("eta", [0.7, (0.5, 2.0)])
@pytest.mark.parametrize("kind", GAMES)
def test_exact_frequencies_give_the_weights(kind, eta):
    game = GAMES[kind]()
    data = expected_plays(game, agents.solve(game, eta).policies, 1e6)
    found = fit(game.replace(weights=None), data, eta)
    assert found.weights == pytest.approx(game.weights, abs=1e-7)
    assert found.unidentified.shape == (0, 3)
    assert found.policies[1] == pytest.approx(agents.solve(game, eta).policies[1], abs=1e-7)


@pytest.mark.parametrize("d", [3, 8])
def test_matrix_estimate_is_the_pseudo_inverse(d):
    game = random_game(states=1, m=4, n=3, d=d, horizon=1)
    data = play(game, 5000, 0.5)
    mu, nu = shares(data, game)
    rows, sides = papers_system(game.features, mu[0], nu[0], 0.5)
    found = fit(game, data, 0.5)
    assert found.weights == pytest.approx(np.linalg.pinv(rows) @ sides)
    assert found.ranks == (min(d, 5),)
    assert len(found.unidentified) == d - found.ranks[0]
    assert found.least_kappa == pytest.approx(np.sum((rows @ found.weights - sides) ** 2))


def test_markov_estimate_and_set_follow_the_papers_four_steps():
    eta, discount, rng = 0.5, 0.9, np.random.default_rng(0)
    game = envs.make_game("linear", features=3, horizon=3, discount=discount)
    data = play(game, 20_000, eta)
    found = fit(game.replace(transitions=None), data, eta, per_step=True, ridge=1e-9)
    (mu, nu), seen = shares(data, game), game.features[data.state, data.action_0, data.action_1]
    systems = [papers_system(game.features, mu[h], nu[h], eta) for h in range(3)]

    def recover(thetas):
        weights, value = [], np.zeros(4)
        for h in (2, 1, 0):
            weighted = seen.T * data.count * (data.step == h)
            ahead = np.linalg.solve(weighted @ seen + 1e-9 * np.eye(3), weighted @ value[data.next_state])
            weights.insert(0, thetas[h] - discount * ahead)
            value = np.einsum("sa,sab,sb->s", mu[h], game.features @ thetas[h], nu[h])
            value += (np.sum(nu[h] * np.log(nu[h]), axis=1) - np.sum(mu[h] * np.log(mu[h]), axis=1)) / eta
        return np.array(weights)

    best = np.array([np.linalg.pinv(rows, 1e-10) @ sides for rows, sides in systems])
    papers = recover(best)
    assert found.weights == pytest.approx(papers - papers.mean(axis=1, keepdims=True), abs=1e-7)

    kappa, radius, answers = 1.5 * found.least_kappa, 2.4, []
    feasible = found.feasible_set(kappa=kappa, q_radius=radius)
    for thetas in best + 0.25 * rng.normal(size=(100, 3, 3)) + 0.6 * rng.normal(size=(100, 3, 1)):
        worst = max(np.sum((rows @ t - sides) ** 2) for (rows, sides), t in zip(systems, thetas, strict=True))
        answers.append(worst <= kappa and np.linalg.norm(thetas, axis=1).max() <= radius)
        assert feasible.contains(recover(thetas)) == answers[-1]
    assert 10 < sum(answers) < 90


def test_table_1():
    """The paper's errors on 25 repetitions. Rewards converge only once the hidden constant is removed."""
    sizes = (10_000, 100_000)
    figures, sets = table_1.study(25, sizes)
    means = figures.mean(axis=1)
    assert means[:, 0, 0] == pytest.approx([table_1.PAPER[size] for size in sizes], rel=0.25)
    assert table_1.slope(sizes, means[:, 0, 0]) == pytest.approx(-0.5, abs=0.1)
    assert np.all(means[:, 3:, 0].mean(axis=0) < 1.1 * means[:, 0, 0].mean())
    assert means[:, 1, 4].mean() == pytest.approx(1, abs=0.25)
    assert means[1, 0, 2] > 0.8 * means[0, 0, 2]  # the raw reward error levels off
    assert means[1, 0, 3] < 0.4 * means[0, 0, 3]
    assert np.all(sets[:, 0] > 0.9)


def test_a_constant_is_hidden_unless_play_can_end_the_episode():
    game = envs.make_game("linear")
    found = fit(game.replace(transitions=None), play(game, 5000), per_step=True)
    assert found.ranks == (1,) * 6
    assert found.unidentified.T @ found.unidentified == pytest.approx(
        np.kron(np.eye(6), np.full((2, 2), 0.5))
    )
    assert found.feasible_set(kappa=100.0).bounds("w0[2]") == (-np.inf, np.inf)
    assert found.interval("w0[2]") == (-np.inf, np.inf)

    game = random_game(horizon=None, terminal=[3])
    features = game.features.copy()
    features[..., 0] = 1.0
    game = game.replace(features=features, weights=[-0.7, 0.5, 0.3])
    found = fit(game, play(game, 300_000))
    assert not len(found.unidentified)
    assert found.weights == pytest.approx(game.weights, abs=0.08)


def test_kappa_has_no_level_and_intervals_have_theirs():
    game, covered = GAMES["finite"](), []
    for seed in range(200):
        found = fit(game, play(game, 5000, seed=seed))
        low, high = found.interval("w1", level=0.8)
        covered.append([low < game.weights[1] < high, game.weights in found.feasible_set(0.8)])
    assert np.mean(covered, axis=0) == pytest.approx(0.8, abs=0.08)
    assert found.feasible_set().level == 0.95
    assert found.feasible_set(kappa=1.0).level is None
    assert "come from the likelihood" in " ".join(found.summary().split())
    with pytest.raises(ValueError, match="not both"):
        found.feasible_set(0.9, kappa=1.0)


def test_noise_does_not_fake_rank():
    """An antisymmetric game has mu = nu, and moving the stakes by (mu_2, mu_1, mu_0) changes nothing."""
    game = stakes_game()
    hidden = agents.solve(game).policies[0][0, 0, ::-1]
    hidden = hidden / np.linalg.norm(hidden)
    for seed in range(10):
        data = play(game, 300_000, seed=seed)
        mu, nu = shares(data, game)
        assert np.linalg.matrix_rank(papers_system(game.features, mu[0], nu[0], 1.0)[0]) == 3
        found = fit(game, data)
        assert found.ranks == (2,)
        assert abs(found.unidentified @ hidden) == pytest.approx([1], abs=1e-3)
        assert found.weights == pytest.approx(game.weights - (game.weights @ hidden) * hidden, abs=0.02)
    assert found.interval("w0") == (-np.inf, np.inf)


def test_units_of_the_features_do_not_matter():
    game, units = GAMES["finite"](), np.array([1e-7, 1.0, 1e7])
    data = play(game, 5000)
    plain, scaled = fit(game, data), fit(game.replace(features=game.features * units), data)
    assert scaled.weights * units == pytest.approx(plain.weights)
    ends = [np.array(each.feasible_set(kappa=1.0).bounds("w0")) for each in (plain, scaled)]
    assert ends[1] * units[0] == pytest.approx(ends[0])


def test_an_empty_cell_loses_only_its_own_equation():
    game = random_game(states=1, m=4, n=4, horizon=1, known_reward=-50 * np.eye(4)[None, :, :1].repeat(4, 2))
    found = fit(game, play(game, 200_000))
    assert found.weights == pytest.approx(game.weights, abs=0.05)
    assert any("1 empty cell" in note for note in found.notes)

    game = envs.make_game("linear")
    for seed in range(5):
        found = fit(game.replace(transitions=None), play(game, 100, 0.5, seed), 0.5, per_step=True)
        assert np.isfinite(found.weights).all()
        assert np.isfinite(found.policies).all()
    assert any("empty cell" in note for note in found.notes)


def test_the_estimate_stands_where_the_likelihood_refuses():
    game = envs.make_game("linear", weights=[8.0, -6.0])
    found = fit(game.replace(transitions=None), play(game, 10, 2.0), 2.0)
    assert np.isfinite(found.weights).all()
    assert "There are no intervals" in found.notes[-1]
    with pytest.raises(ValueError, match="too few to estimate the transitions"):
        found.interval("w0")


@pytest.mark.parametrize("method", ["likelihood", "least_squares"])
def test_thin_counted_transitions_are_refused_only_where_states_differ_in_value(method):
    def fitted(game):
        return inverse.fit(game, play(game, 20, 0.5), 0.5, method=method, transitions="counted")

    game = envs.make_game("linear")
    assert np.isfinite(fitted(game).weights).all()
    with pytest.raises(ValueError, match="too few to estimate the transitions"):
        fitted(game.replace(known_reward=np.broadcast_to(5.0 * np.arange(4)[:, None, None], game.shape)))


def test_a_weight_that_empty_cells_hide_is_marked():
    features = np.zeros((1, 3, 2, 2))
    features[0, 0, :, 0] = features[0, 2, :, 1] = 1
    found = fit(envs.MarkovGame(features), envs.Rollouts.from_counts([60, 30, 0], [45, 45]))
    assert found.weights == pytest.approx([np.log(2), 0])
    assert [row.identified for row in found.estimates()] == [True, False]


@pytest.mark.parametrize("kind", ["finite", "stationary"])
@pytest.mark.parametrize("model", [None, "softmax"])
def test_unvisited_states(kind, model):
    game = GAMES[kind]()
    counts = expected_plays(game, agents.solve(game).policies, 1e6).counts(game)
    for table in counts:
        table[:, 1] = 0
    found = fit(game, envs.Rollouts.from_counts(*counts), policy_model=model)
    assert found.weights == pytest.approx(game.weights, abs=1e-5)
    assert any(("softmax" if model else "unvisited") in note for note in found.notes)


def test_a_softmax_model_shares_plays_between_contexts():
    """The payoff is f(s, a) - g(s, b), so each policy is exactly a softmax in its own features."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 6000, 3, 2))
    game = envs.MarkovGame(first[:, :, None] - second[:, None, :], [1.0, -0.5])
    policies = agents.solve(game).policies
    actions = [(policy[0, :4000].cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1) for policy in policies]
    data = envs.Rollouts(state=np.arange(4000), action_0=actions[0], action_1=actions[1])
    with pytest.raises(ValueError, match="no equation"):
        fit(game, data)
    found = fit(game, data, policy_model=(first, second))
    assert found.weights == pytest.approx(game.weights, abs=0.06)
    assert not any("rejected" in note for note in found.notes)
    with pytest.raises(ValueError, match="not simultaneous"):
        fit(game, data.replace(action_1=actions[0]), policy_model=(first, second))


def test_a_wrong_softmax_model_is_reported():
    game = GAMES["finite"]()
    found = fit(game, play(game, 5000), policy_model=[np.tile(np.eye(k), (4, 1, 1)) for k in (3, 2)])
    assert any("softmax model of player_0's policy is rejected" in note for note in found.notes)


def test_bias_from_thin_counts_is_reported():
    game = envs.make_game("featurized_rps")
    found = fit(game, play(game, 20_000, 2.0), 2.0)
    assert found.summary().startswith("The least-squares estimates fit the plays far worse")
    assert "far worse" in found.to_dict()["warnings"][0]
    game = GAMES["finite"]()
    assert fit(game, play(game, 20_000)).summary().startswith("Weights of player_0's reward by least squares")


def test_transitions_that_are_not_linear():
    game = GAMES["finite"]()
    blind, data = game.replace(weights=None, transitions=None), play(game, 200_000)
    found = fit(blind, data)
    assert found.weights == pytest.approx(game.weights, abs=0.03)
    assert "not linear in the features" in " ".join(found.notes)
    with pytest.raises(ValueError, match="not linear"):
        fit(blind, data, transitions="ridge")
    with pytest.raises(ValueError, match="Q has none"):
        fit(game, data).feasible_set(kappa=1.0, q_radius=5.0)


def test_pooled_games_identify_what_each_hides():
    games = [random_game(seed, states=1, m=2, n=2, horizon=1, weights=[0.5, -1, 0.3]) for seed in (0, 1)]
    plays = [
        expected_plays(g, agents.solve(g, eta).policies, 1e6) for g, eta in zip(games, (1, 2), strict=True)
    ]
    assert len(fit(games[0], plays[0]).unidentified) == 1
    assert fit(games, plays, [1, 2]).weights == pytest.approx([0.5, -1, 0.3])


def test_the_result_describes_the_estimate_and_never_reads_the_truth():
    game = envs.make_game("linear")
    data, blind = play(game, 3000), game.replace(weights=[9.0, 9.0], transitions=None)
    found = fit(blind, data.replace(reward=np.ones(len(data))), policy_model=(game.features[..., 0],) * 2)
    options = json.loads(json.dumps(asdict(found.settings)))
    del options["target"]
    assert inverse.fit([blind.replace(weights=None)], [data], **options).weights == pytest.approx(
        found.weights
    )
    assert found.estimates()[-1].estimate == pytest.approx(found.weights @ [1, -1])
    assert found.predict(blind).policies[0] == pytest.approx(found.equilibrium.policies[0])
    pairs = zip(data.counts(game), found.policies, strict=True)
    assert found.log_likelihood == pytest.approx(sum(np.sum(n * np.log(p)) for n, p in pairs))


def test_it_is_saved_reported_and_drawn(tmp_path):
    game = envs.make_game("linear")
    found = fit(game.replace(transitions=None), play(game, 3000), transitions="ridge")
    found.save(tmp_path / "fit.npz")
    assert inverse.read_fit(tmp_path / "fit.npz").weights == pytest.approx(found.weights)
    found.report(tmp_path / "fit.html")
    assert "by least squares" in (tmp_path / "fit.html").read_text()
    assert found.feasible_set(kappa=2 * found.least_kappa, radius=3).plot().axes
    low, high = found.counterfactual(eta=2.0, radius=3).payoff_range
    assert low < agents.solve(game, 2.0).payoff < high


def test_dependent_moves_are_refused():
    data = envs.Rollouts(action_0=[0, 1, 2, 0], action_1=[1, 2, 0, 0], count=[300, 300, 300, 5])
    with pytest.raises(ValueError, match="not simultaneous"):
        fit(stakes_game(), data)
    assert fit(stakes_game(), data, assume_simultaneous=True).diagnostics.dependent


@needs_data
def test_baseball_is_refused():
    plays = DATA / "baseball" / "plays.csv"
    game = envs.read_game(DATA / "baseball" / "game.csv", plays=plays, discount=1.0)
    with pytest.raises(ValueError, match="not simultaneous"):
        fit(game, envs.read_rollouts(plays, game))


def test_refusals():
    game = stakes_game()
    data = play(game, 100)
    for call, message in [
        (lambda: fit(game, data.replace(action_1=None)), "player_1 was never seen"),
        (lambda: fit(game, data, seat=0), "both seats at once"),
        (lambda: fit(game.replace(known_reward=RPS[None]), data, None), "pass eta"),
        (lambda: fit(envs.make_game("one_card_poker"), data), "matrix and Markov"),
        (lambda: fit(game, data, policy_model="logit"), "policy_model is 'logit'"),
        (lambda: fit(game, data, policy_model=(np.eye(3), np.eye(3))), r"policy_model\[0\] has shape"),
        (lambda: inverse.fit(game, data, policy_model="softmax"), "an option of"),
        (lambda: fit(game, data).feasible_set(kappa=np.nan), "kappa is nan"),
        (lambda: fit(game, data).feasible_set(q_radius=1.0), "give kappa too"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
