"""A user's own concept: what it is given, its derivatives, and the checks on what it returns."""

from itertools import count
from typing import ClassVar

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from quantal import agents, envs
from support import random_game

ETA = (1.5, 2.5)
GAME = random_game(0, masks=True, terminal=[1], discount=0.9)
LIVE = ~GAME.terminal
CALLS = count(1)


def gains(game, rewards):
    """Each action's mean reward over all of the opponent's."""
    return rewards[0].mean(axis=-1), rewards[1].mean(axis=-2)


class Naive(agents.Concept):
    """Logits are eta * discount * power^2 * gains, plus a bias towards each player's first action."""

    parameters: ClassVar = {"power": agents.Parameter(1.0, 0.5, 2.0), "bias": agents.Parameter([0.0, 0.3])}

    def log_policies(self, game, rewards, eta, power, bias):
        assert isinstance(power, float)
        assert 0.5 <= power <= 2
        assert game.weights is None
        logs = []
        for i, (gain, legal) in enumerate(zip(gains(game, rewards), game.legal, strict=True)):
            logits = eta[i] * game.discount * power**2 * gain + bias[i] * (np.arange(legal.shape[1]) == 0)
            logs.append(log_softmax(np.where(legal, logits, -np.inf), axis=-1))
        return logs


def logit_slopes(policy, legal, change):
    """The closed form of log_softmax's derivative, in the states that are played."""
    return (legal * (change - np.sum(policy * change, axis=-1, keepdims=True)))[:, LIVE]


def test_a_concept_is_given_each_players_own_rewards_and_its_parameters():
    found = agents.solve(GAME, ETA, Naive(), parameters={"power": 1.2})
    logits = -ETA[1] * 0.9 * 1.44 * GAME.rewards().mean(axis=-2) + [0.3, 0.0]
    expected = softmax(np.where(GAME.legal[1], logits, -np.inf), axis=-1).repeat(3, axis=0)
    np.testing.assert_allclose(found.policies[1][:, LIVE], expected[:, LIVE])
    assert found.payoff == pytest.approx(agents.payoff(GAME, found))
    assert "under 'Naive' at eta (1.5, 2.5), power 1.2" in repr(found)
    for attribute in ("value", "values", "residual"):
        with pytest.raises(AttributeError, match=f"only policies, so the result has no {attribute}"):
            getattr(found, attribute)


@pytest.mark.parametrize("power", [0.5, 1.2, 2.0])
@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_default_derivatives_have_ten_digits_even_at_a_bound(power, discount):
    game = GAME.replace(discount=discount)
    found = agents.solve(game, ETA, Naive(), parameters={"power": power})
    solver, policy, legal = found.solver, found.policies[0], game.legal[0]
    factor = ETA[0] * discount * power**2
    logits = factor * game.rewards().mean(axis=-1)
    for table, change in [
        (found.jacobian()[0][..., 1], factor * game.features[..., 1].mean(axis=-1)),
        (solver.split(solver.input_jacobian(found.solution, "power")[:, 0])[0], 2 * logits / power),
        (solver.split(solver.input_jacobian(found.solution, "bias")[:, 0])[0], np.eye(3)[0]),
        (solver.split(solver.input_jacobian(found.solution, "discount")[:, 0])[0], logits / discount),
    ]:
        np.testing.assert_allclose(table[:, LIVE], logit_slopes(policy, legal, change), rtol=0, atol=3e-10)
    assert not solver.has_fast_vjp


def test_the_step_shrinks_for_a_parameter_whose_scale_is_small():
    class Fine(agents.Concept):
        parameters: ClassVar = {"x": agents.Parameter(1e-4)}

        def log_policies(self, game, rewards, eta, x):
            return [log_softmax([1e4 * x, 0.0])] * 2

    found = agents.solve(envs.matrix_game(np.eye(2)), concept=Fine())
    slope = found.solver.input_jacobian(found.solution, "x")[0, 0]
    assert slope == pytest.approx(1e4 / (1 + np.e), rel=1e-9)


class LossAverse(agents.Concept):
    """Losses count double, so there is a kink wherever a reward is 0."""

    def log_policies(self, game, rewards, eta):
        return [log_softmax(gain, axis=-1) for gain in gains(game, rewards + np.minimum(rewards, 0))]


class ExactlyLossAverse(LossAverse):
    def jvp(self, game, rewards, eta, changes):
        moves = gains(game, changes["rewards"] * (1 + (rewards < 0)))
        pairs = zip(moves, self.log_policies(game, rewards, eta), strict=True)
        return [move - np.sum(np.exp(logs) * move, axis=-1, keepdims=True) for move, logs in pairs]


def test_a_kink_nearby_spoils_neither_differences_nor_the_check_on_a_derivative():
    features = np.array([[[[1.0], [0.0]], [[-1.0], [2.0]]]])
    game = envs.MarkovGame(features, [1.0], known_reward=[[[-1.0003, 0.0], [0.0, 0.0]]])
    found, exact = (agents.solve(game, 1.0, each).jacobian() for each in (LossAverse(), ExactlyLossAverse()))
    np.testing.assert_allclose(found, exact, atol=1e-9)


def test_a_jump_has_no_derivative():
    class Greedy(agents.Concept):
        def log_policies(self, game, rewards, eta):
            return [log_softmax(1.0 * (gain > 0), axis=-1) for gain in gains(game, rewards)]

    found = agents.solve(random_game(weights=[0, 0, 0]), concept=Greedy())
    with pytest.raises(agents.ConvergenceError, match="in the rewards, has no derivative here"):
        found.jacobian()


class Wrapped(agents.Concept):
    """A named concept's policies, without its derivatives."""

    def __init__(self, inner):
        self.inner = inner

    def log_policies(self, game, rewards, eta):
        return self.inner.log_policies(game, rewards, eta)


class Exact(Wrapped):
    def jvp(self, game, rewards, eta, changes):
        return self.inner.jvp(game, rewards, eta, changes)

    def vjp(self, game, rewards, eta, cotangents):
        return self.inner.vjp(game, rewards, eta, cotangents)


@pytest.mark.parametrize("wrapper", [Wrapped, Exact])
@pytest.mark.parametrize(
    ("game", "name"),
    [
        (random_game(1, states=2, m=2, weights=np.arange(6.0).reshape(2, 3) / 4, horizon=2), "agent"),
        (random_game(2, states=2, horizon=None, discount=0.8, masks=True), "regularised"),
        (envs.make_game("kuhn_poker"), "regularised"),
    ],
)
def test_a_wrapped_concept_has_the_derivatives_of_the_one_inside(game, name, wrapper):
    inner = agents.solve(game, ETA, name)
    outer = agents.solve(game, ETA, wrapper(inner.concept))
    np.testing.assert_allclose(
        np.concatenate(outer.jacobian(), 2), np.concatenate(inner.jacobian(), 2), 0, 1e-8
    )
    given = np.random.default_rng(0).normal(size=inner.solver.size)
    inputs = {"discount": np.array([game.discount])} if game.simultaneous else {}
    expected, found = (each.solver.altered(**inputs).vjp(each.solution, given) for each in (inner, outer))
    np.testing.assert_allclose(found.rewards, expected.rewards, atol=1e-7)
    np.testing.assert_allclose(found.log_eta, expected.log_eta, atol=1e-7)
    for key in inputs:
        np.testing.assert_allclose(found.inputs[key], expected.inputs[key], atol=1e-7)
    assert outer.solver.has_fast_vjp == (wrapper is Exact)


def test_a_wrong_derivative_is_refused():
    class Wrong(Wrapped):
        def jvp(self, game, rewards, eta, changes):
            return self.inner.jvp(game, rewards, eta, {"rewards": changes["rewards"]})

        def vjp(self, game, rewards, eta, cotangents):
            found = self.inner.vjp(game, rewards, eta, cotangents)
            return found | {"rewards": 1.1 * found["rewards"]}

    found = agents.solve(GAME, ETA, Wrong(agents.solve(GAME).concept))
    with pytest.raises(ValueError, match=r"Wrong\.jvp disagrees with finite differences .* in 'eta'"):
        found.jacobian()
    with pytest.raises(ValueError, match=r"Wrong\.vjp disagrees with finite differences .* in 'rewards'"):
        found.solver.vjp(found.solution, np.ones(found.solver.size))


class Spoilt(Naive):
    def __init__(self, spoil):
        self.spoil = spoil

    def log_policies(self, game, rewards, eta, **parameters):
        return self.spoil(*super().log_policies(game, rewards, eta, **parameters))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda a, b: None, "gave a NoneType; it must give one array for each of 2 players"),
        (lambda a, b: (a,), "gave 1 arrays"),
        (lambda a, b: (b, a), r"gave player_0 an array of shape \(1, 4, 2\)"),
        (lambda a, b: (a, b[..., None]), "gave player_1 an array of shape"),
        (lambda a, b: (a, "b"), "must give arrays of real numbers"),
        (lambda a, b: (a, b + 0.01), "gave player_1 probabilities that sum to 1.01"),
        (lambda a, b: (np.exp(a), b), "where that action is illegal"),
        (lambda a, b: (a * np.nan, b), "gave nan for player_0's action"),
        (
            lambda a, b: (np.log(1.0 * (a == a.max(axis=-1, keepdims=True))), b),
            "gave -inf .* a probability above 0",
        ),
        (lambda a, b: (a, b.astype(np.float32)), "gave float32"),
        (lambda a, b: (a, log_softmax(b * next(CALLS), axis=-1)), "gave two answers"),
        (lambda a, b: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_is_refused_with_its_cause(spoil, words):
    with pytest.raises(ValueError, match=rf"Spoilt\.log_policies {'.*' * words.startswith('where')}{words}"):
        agents.solve(GAME, ETA, Spoilt(spoil))


def test_an_overflow_away_from_the_start_is_a_failure_to_converge():
    found = agents.solve(GAME, ETA, Spoilt(lambda a, b: (np.log(np.exp(a)), b)))
    with pytest.raises(agents.ConvergenceError, match="gave -inf"):
        found.solver.solve(1e6 * GAME.rewards(), ETA)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.nan,), "NaN"),
        ((np.eye(2),), "a number or a vector"),
        ((0, 1, 2), "from 1 to 2"),
        ((1, 1, 1), "low <"),
    ],
)
def test_a_parameter_checks_itself(arguments, words):
    with pytest.raises(ValueError, match=words):
        agents.Parameter(*arguments)


@pytest.mark.parametrize(
    ("attributes", "given", "words"),
    [
        ({"parameters": {"eta": agents.Parameter(1.0)}}, None, "named 'eta', which has another meaning"),
        ({"parameters": {"tau": 1.0}}, None, "it must be a Parameter"),
        ({"parameters": ["tau"]}, None, "it must be a dict"),
        ({"name": "agent"}, None, "name is 'agent'"),
        ({}, {"powr": 1.0}, "did you mean 'power'"),
        ({}, {"power": 3.0}, "from 0.5 to 2"),
        ({}, {"bias": 1.0}, r"bias has shape \(\)"),
    ],
)
def test_wrong_parameters_and_names_are_refused(attributes, given, words):
    with pytest.raises((TypeError, ValueError), match=words):
        agents.solve(GAME, ETA, type("Mine", (Naive,), attributes)(), parameters=given)


def test_a_concept_of_ones_own_needs_the_games_transitions_and_both_seats():
    with pytest.raises(ValueError, match="needs the game's own transitions"):
        Naive().solver(GAME, transitions=GAME.kernel)
    with pytest.raises(ValueError, match="cannot respond to a fixed opponent"):
        Naive().solver(GAME, frozen_seat=1)
