"""Nonlinear models. The references are the linear fit, SciPy's optimisers, and other parametrisations."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import chdtri, softmax

from quantal import agents, envs, inverse
from quantal.agents import ConvergenceError
from quantal.envs import leaf_chances
from quantal.inverse._likelihood._smooth import Smooth
from results_support import Page
from support import random_game

POKER = envs.make_game("one_card_poker")
STAKES = POKER.rewards()[0] / POKER.chance


def play(game, episodes=3000, seed=0, eta=1.0):
    return agents.rollout(game, agents.solve(game, eta), episodes, seed=seed)


def deals(chances, episodes):
    return play(envs.make_game("one_card_poker", probabilities=chances), episodes)


def fit_cards(data, cards=lambda z: softmax(np.append(z, 0)), start=(0, 0, 0)):
    return inverse.fit_nonlinear(
        POKER, data, lambda z: STAKES * leaf_chances(cards(z)), start, quantities={"card": cards}
    )


def prize(value):
    return np.array([[value, 0.0], [0.0, 1.0]])


@pytest.mark.parametrize("game", [random_game(masks=True), envs.make_game("security", stages=2)])
def test_a_linear_model_repeats_the_linear_fit(game):
    data = play(game, eta=(1.0, 2.0))
    linear = inverse.fit(game, data, eta=(1.0, 2.0))
    fit = inverse.fit_nonlinear(game, data, game.rewards, np.ones(len(game.weights)), eta=(1.0, 2.0))
    assert np.allclose(fit.parameters, linear.weights, atol=1e-5)
    assert fit.log_likelihood == pytest.approx(linear.log_likelihood)
    assert fit.diagnostics.goodness_of_fit.p_value == pytest.approx(
        linear.diagnostics.goodness_of_fit.p_value
    )
    assert np.allclose(fit.equilibrium.policies[0], linear.policies[0], atol=1e-5)
    ends = linear.interval(linear.names[0])
    assert np.allclose(fit.interval("p0"), ends, atol=1e-4)
    # A profile interval passes through any rising function.
    assert np.allclose(fit.interval(lambda w: np.exp(3 * w[0])), np.exp(3 * np.array(ends)), rtol=1e-3)


def test_a_nonlinear_fit_has_the_tables_plots_and_report(tmp_path):
    quantities = {"eta": lambda x: np.exp(x[0])}  # not the precision, whatever its name
    game = envs.matrix_game(prize(np.e))
    fit = inverse.fit_nonlinear(game, play(game), lambda x: prize(np.exp(x[0])), [0.0], quantities=quantities)
    found = fit.to_dict()
    assert found["parameters"]["p0"]["estimate"] == fit.parameters[0]
    assert found["quantities"]["eta"]["low"] == fit.interval("eta")[0]
    assert (found["eta"], found["eta_status"]) == (1.0, "given")
    assert fit.summary().startswith("Parameters of player_0's reward")
    marks = [line for axes in fit.plot([1.0]).axes for line in axes.lines if line.get_marker() == "x"]
    assert [line.get_xdata()[0] for line in marks] == pytest.approx([1.0, np.e])
    assert fit.play()["fitted"].tolist() == pytest.approx(np.ravel(fit.equilibrium.policies))
    fit.report(tmp_path / "report.html")
    text = Page.read(tmp_path / "report.html").text
    assert "The quantity “eta” is about" in text
    assert "weight" not in text.partition("Settings")[0]


def test_clusters_widen_intervals_as_in_the_linear_fit():
    game = envs.make_game("security")
    once = play(game, 2000)
    data = envs.Rollouts.concatenate([once.replace(cluster=once.episode)] * 9)
    fit = inverse.fit_nonlinear(game, data, lambda x: game.rewards(np.exp(x)), [0.0, 0.0])
    assert np.allclose(
        fit.interval(lambda x: np.exp(x[0])), inverse.fit(game, data).interval("target_0"), atol=2e-3
    )


def test_rewards_may_change_by_step():
    game, steps = random_game(), np.arange(3)[:, None, None, None]
    data = play(game.replace(weights=np.outer(0.5 ** np.arange(3), game.weights)))
    fit = inverse.fit_nonlinear(game, data, lambda x: x[0] ** steps * game.rewards(), {"fade": 1.0})
    low, high = fit.interval("fade")
    assert 0.4 < low < 0.5 < high < 0.6
    assert np.allclose(fit.game.rewards(), fit.rewards)


@pytest.mark.parametrize("chances", [(0.1, 0.2, 0.3, 0.4), (0.001, 0.3, 0.3, 0.399)])
def test_card_intervals_end_where_scipy_finds_the_threshold(chances):
    data = deals(chances, 500)
    fit, counts = fit_cards(data), data.counts(POKER)
    solver, eta = agents.solve(POKER).solver, (1.0, 1.0)

    def loss(others, card, value):
        p = np.insert((1 - value) * others**2 / (others @ others), card, value)
        logs = solver.split(solver.solve(STAKES[None] * leaf_chances(p), eta).log_policies)
        return -sum(map(np.vdot, counts, logs))

    for card in (0, 2):
        for end in fit.interval(f"card[{card}]"):
            fall = 2 * (minimize(loss, np.ones(3), (card, end)).fun + fit.log_likelihood)
            assert fall < chdtri(1, 0.05) if end < 1e-9 else fall == pytest.approx(chdtri(1, 0.05), abs=0.02)
            assert 0 <= end < 1


@pytest.mark.parametrize(("cards", "start"), [(softmax, [0] * 4), (lambda z: z * z / (z @ z), [1] * 4)])
def test_a_redundant_parameter_is_reported_and_leaves_the_cards_identified(cards, start):
    data = deals((0.1, 0.2, 0.3, 0.4), 3000)
    plain, fit = fit_cards(data), fit_cards(data, cards, start)
    assert fit.unidentified.shape == (1, 4)
    assert fit.interval("p0") == fit.interval(lambda z: z[0] * z[1] + z[2]) == (-np.inf, np.inf)
    assert np.allclose(fit.interval("card[1]"), plain.interval("card[1]"), atol=1e-4)
    assert list(fit.to_frame().identified) == [False] * 4 + [True] * 4
    assert "not identified" in fit.summary()
    assert "null space of dimension 1" in repr(fit)


def test_an_interval_spans_two_separate_maxima():
    game = envs.matrix_game(prize(4.0))
    data = play(game, 20_000)
    low, high = inverse.fit_nonlinear(game, data, lambda x: prize(x[0]), [0.0]).interval("p0")
    fit = inverse.fit_nonlinear(game, data, lambda x: prize(x[0] ** 2), [0.5])
    assert fit.parameters[0] > 0
    assert np.allclose(fit.interval("p0"), (-np.sqrt(high), np.sqrt(high)), rtol=1e-3)
    assert np.allclose(fit.interval(lambda x: x[0] ** 2), (low, high), rtol=1e-3)


def test_a_function_that_turns_inside_the_set_ends_at_its_turn():
    game = envs.matrix_game(prize(0.0))
    fit = inverse.fit_nonlinear(game, play(game), lambda x: prize(x[0]), [1.0])
    low, high = fit.interval("p0")
    assert low < 0 < high
    assert np.allclose(fit.interval(lambda x: x[0] ** 2), (0, max(low**2, high**2)), atol=1e-4)


@pytest.mark.parametrize("divisor", [0.0, 0.02, 0.5])
def test_a_ratio_ends_where_the_linear_test_rejects_it(divisor):
    game = random_game(d=2, weights=[1.0, divisor])
    data = play(game, 300)
    linear, fit = inverse.fit(game, data), inverse.fit_nonlinear(game, data, game.rewards, [1.0, 1.0])
    ends, logs = fit.interval(lambda w: w[0] / w[1]), fit.interval(lambda w: np.log(abs(w[1])))
    low, high = linear.interval("w1")
    assert (low < 0 < high) == (divisor < 0.1)
    if low < 0 < high:  # Fieller's case: the ratio takes both signs, without bound
        assert ends == (-np.inf, np.inf)
        assert logs[0] == -np.inf
    else:
        assert [linear.test([1, -end]).p_value for end in ends] == pytest.approx([0.05] * 2, abs=1e-3)
    assert logs[1] == pytest.approx(np.log(max(-low, high)), abs=1e-3)


def test_a_model_that_is_undefined_in_places():
    def root(x):
        return prize(np.sqrt(x[0]))

    game = envs.matrix_game(prize(0.3))
    data = play(game)
    ends = inverse.fit_nonlinear(game, data, lambda x: prize(x[0]), [1.0]).interval("p0")
    assert np.allclose(
        inverse.fit_nonlinear(game, data, root, [4.0]).interval("p0"), np.square(ends), rtol=2e-3
    )
    with pytest.raises(ConvergenceError, match="edge of where the model is defined"):
        inverse.fit_nonlinear(game, play(envs.matrix_game(prize(-1.0))), root, [4.0])
    with pytest.raises(ValueError, match="both sides of start"):
        inverse.fit_nonlinear(game, data, root, [0.0])


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_differences_match_a_closed_form_at_any_scale(scale, start):
    smooth = Smooth(lambda x: np.exp(np.sin(x / scale)), np.array([start * scale]))
    at = start + 0.3
    exact = np.exp(np.sin(at)) * np.cos(at) / scale
    assert smooth.slopes(np.array([0.3 * scale]))[0, 0] == pytest.approx(exact, rel=1e-9)


def test_a_torch_module_and_a_given_jacobian_agree_with_differences():
    torch = pytest.importorskip("torch")

    class Power(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.shape = torch.nn.Parameter(torch.ones(2))

        def forward(self, x):
            return (self.shape[0] * x ** self.shape[1])[:, None, None] * torch.tensor(prize(1.0) - prize(0.0))

    def model(p):
        return (p[0] * x ** p[1])[:, None, None] * corner

    def jacobian(p):
        return np.stack([model(p) / p[0], model(p) * np.log(x)[:, None, None]], axis=-1)

    x, corner, module = np.linspace(0.5, 4, 8), prize(1.0) - prize(0.0), Power()
    game = envs.matrix_game(model([2.0, 0.5]))
    data = play(game)
    plain = inverse.fit_nonlinear(game, data, model, [1.0, 1.0])
    for fit in (
        inverse.fit_nonlinear(game, data, module, contexts=x, restarts=0),
        inverse.fit_nonlinear(game, data, model, [1.0, 1.0], jacobian=jacobian),
    ):
        assert np.allclose(fit.parameters, plain.parameters, atol=1e-5)
        assert np.allclose(fit.interval(fit.names[1]), plain.interval("p1"), atol=1e-4)
    assert module.shape.tolist() == [1, 1]
    assert module.shape.dtype == torch.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda x: np.zeros(3)}, r"has shape \(3,\); it must be \(S, m, n\)"),
        ({"model": lambda x: prize(np.nan)}, "reward at start has NaN"),
        ({"start": None}, "needs start="),
        ({"start": np.zeros(201)}, "use fit_network"),
        ({"start": [[1.0]]}, "start has shape"),
        ({"jacobian": lambda x: np.ones((2, 2, 1))}, "jacobian differs"),
        ({"jacobian": lambda x: np.ones((2, 2))}, "jacobian has shape"),
        ({"quantities": {"p0": np.sum}}, "repeats 'p0'"),
        ({"data": envs.Rollouts(action_0=[0, 1] * 50, action_1=[0, 1] * 50)}, "not simultaneous"),
    ],
)
def test_bad_input(change, message):
    game = envs.matrix_game(prize(2.0))
    arguments = {"game": game, "data": play(game, 100), "model": lambda x: prize(x[0]), "start": [1.0]}
    with pytest.raises(ValueError, match=message):
        inverse.fit_nonlinear(**arguments | change)
