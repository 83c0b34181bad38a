"""A slice of the coverage study, and the parts that make it hold."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from calibration import CELLS, markov, study
from quantal import agents, envs, inverse
from quantal.agents.concepts.named import as_concept
from quantal.inverse._model._build import build
from quantal.inverse._model._settings import Settings
from quantal.inverse._statistics._tests import deviance_moments, independence
from support import central_differences, random_game

SLOW = {"counted", "empty_counted", "near_nash", "no_signal", "one_seat", "outcome", "few_contexts"}
SLOW |= {"misfit", "misfit_markov", "thin_opponent", "thin_arbitrary", "thin_markov", "discount", "soccer"}
SLOW |= {"near_nash_many", "agent_stationary", "discrete_choice", "discrete_choice_stationary"}
MISFITS = {"misfit", "misfit_markov"}
UNSHRINKING = {"near_nash", "no_signal", "outcome", "clustered", "few_contexts", "two_way", "repeated_rounds"}
REGRESSIONS = {"outcome_logit", "outcome_linear"}  # test_outcome_regression.py fits these


@pytest.mark.parametrize("cell", [cell for cell in CELLS if cell not in REGRESSIONS])
def test_coverage(cell):
    repetitions = 8 if cell in SLOW else 25
    (interval, covered, excluded, rejected, finite, refused), shrink = study(cell, repetitions)
    fewest = stats.binom.ppf(0.001, repetitions, 0.95) / repetitions
    assert np.nanmin([interval, covered]) >= fewest
    assert rejected == 1 if cell in MISFITS else rejected <= 1 - fewest
    assert refused == 0
    if cell not in UNSHRINKING:
        assert np.nanmin([excluded, finite]) == 1
        assert 1.6 < shrink < (3 if cell == "soccer" else 2.6)  # its allowance for bias shrinks faster


def test_estimated_transitions_widen_the_interval():
    """With the same estimate taken as known, the interval is far too short."""
    game = markov(np.random.default_rng(0), 6, by_state=0.9)
    data = agents.rollout(game, agents.solve(game, 2.0), 3000, seed=0)
    fit = inverse.fit(game.replace(transitions=None), data, eta=2.0)
    assert np.ptp(fit.interval("w0")) > 1.4 * np.ptp(inverse.fit(fit.game, data, eta=2.0).interval("w0"))
    assert "pooled over steps" in fit.summary()


def test_transitions_that_differ_by_step_are_not_pooled():
    moves = np.random.default_rng(0).dirichlet(np.ones(4), (3, 4, 3, 2))
    game = random_game(transitions=moves)
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game), 5000, seed=0), transitions="counted")
    assert "separately for each step" in fit.notes[0]
    assert fit.feasible_set().contains(game.weights)


def test_an_unseen_cell_is_left_free():
    """Player 0 shuns an action because of where it leads. A guess there would blame its feature."""
    features, moves = np.zeros((3, 2, 1, 2)), np.zeros((3, 2, 1, 3))
    features[0, 1, 0, 0], features[1, 0, 0, 1] = 1, 1
    moves[0, 0, 0, 1] = moves[0, 1, 0, 2] = moves[1, :, 0, 1] = moves[2, :, 0, 2] = 1
    known = np.zeros((3, 2, 1))
    known[2] = -30
    game = envs.MarkovGame(features, [1.0, 0.5], moves, 2, known_reward=known, initial=[1, 0, 0])
    data = agents.rollout(game, agents.solve(game), 2000, seed=0)
    fit = inverse.fit(game.replace(transitions=None), data, eta=1.0)
    assert fit.interval("w0")[1] > 1
    assert "never observed" in fit.summary()


@pytest.mark.parametrize("horizon", [None, 4])
def test_cut_off_episodes_without_next_states_do_not_overstate_endings(horizon):
    game = markov(np.random.default_rng(0), 5, horizon=horizon, discount=0.9, terminal=[4])
    data = agents.rollout(game, agents.solve(game, 2.0), 100_000, seed=0, max_steps=2).replace(
        next_state=None
    )
    fit = inverse.fit(game.replace(transitions=None), data, eta=2.0)
    assert fit.game.kernel[:, [4]].sum() == pytest.approx(game.kernel[:, [4]].sum(), rel=0.03)
    assert not fit.diagnostics.rejected
    assert fit.feasible_set().contains(game.weights)


def test_too_few_moves_are_refused():
    game = markov(np.random.default_rng(0), 60)
    with pytest.raises(ValueError, match="too few to estimate the transitions"):
        inverse.fit(game.replace(transitions=None), agents.rollout(game, agents.solve(game), 60, seed=0))


@pytest.mark.parametrize(
    "options",
    [
        {"transitions": "counted"},
        {"transitions": "ridge"},
        {"seat": 1},
        {"outcome": True},
        {"outcome": True, "shift": 3},
    ],
)
def test_gradients_in_the_nuisances(options):
    options, rng = dict(options), np.random.default_rng(0)
    game = random_game(states=2, known_reward=rng.random((2, 3, 2)))
    data = agents.rollout(game, agents.solve(game), 40, seed=0)
    data = data.replace(outcome=rng.random(len(data)) + options.pop("shift", 0))
    start = build((game,), (data,), Settings(**options), as_concept(None)).likelihood.start
    at = np.concatenate([start.theta, start.x]) + 0.1 * rng.random(4 + len(start.x))
    numeric = central_differences(lambda v: np.array(start.moved(v[:4], v[4:]).value), at)
    np.testing.assert_allclose(start.moved(at[:4], at[4:]).gradient(), numeric, atol=1e-4)


def test_moments_of_sparse_tables_against_simulation():
    rng = np.random.default_rng(0)
    totals, chances = np.resize([1, 2, 6, 400], 400), rng.dirichlet(np.full(4, 5), 400)
    draws = rng.multinomial(totals, chances, (400, 400))
    simulated = 2 * stats.entropy(draws, chances[None], axis=2) @ totals
    mean, variance, _ = deviance_moments(totals, chances)
    assert mean == pytest.approx(simulated.mean(), rel=0.02)
    assert variance == pytest.approx(simulated.var(), rel=0.25)

    for size, row in [(2, [0.3, 0.7]), (7, [0.999, 0.001, 0]), (900, [0.001, 0.2, 0.799]), (3, [1.0, 0])]:
        x, row = np.arange(size + 1), np.array(row)
        exact = 2 * sum(stats.binom.pmf(x, size, p) @ special.rel_entr(x, size * p) for p in row[row > 0])
        assert deviance_moments(np.array([size]), row[None])[0] == pytest.approx(exact, abs=1e-4)

    p_values = []
    for _ in range(300):
        tables = rng.multinomial(7, np.outer([0.6, 0.3, 0.1], [0.7, 0.2, 0.1]).ravel(), 60).ravel()
        p_values.append(independence(np.flatnonzero(tables), tables[tables > 0] * 1.0, (3, 3))[0].p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_dependence_is_found_when_each_play_has_its_own_context():
    rng = np.random.default_rng(0)
    game = envs.MarkovGame(0.3 * rng.normal(size=(2000, 2, 2, 2)), [1.0, -1.0])
    first = rng.integers(2, size=2000)
    copied = np.where(rng.random(2000) < 0.75, first, 1 - first)
    with pytest.raises(ValueError, match="not simultaneous"):
        inverse.fit(game, envs.Rollouts(state=np.arange(2000), action_0=first, action_1=copied))


def test_repeating_each_play_does_not_narrow_a_clustered_interval():
    game = random_game(horizon=1)
    data = agents.rollout(game, agents.solve(game), 2000, seed=0)
    repeated = data.replace(count=np.full(2000, 9.0))
    clustered = inverse.fit(game, repeated, cluster="episode")
    assert np.ptp(clustered.interval("w0")) == pytest.approx(
        np.ptp(inverse.fit(game, data).interval("w0")), rel=0.1
    )
    alone = inverse.fit(game, data).diagnostics.goodness_of_fit.p_value
    assert clustered.diagnostics.goodness_of_fit.p_value == pytest.approx(alone, abs=0.02)
    assert not clustered.diagnostics.dependent
    assert inverse.fit(game, repeated).diagnostics.rejected


def test_a_data_frame_is_taken_as_plays():
    frame = pd.DataFrame({"action_0": [0, 1], "action_1": [0, 0], "count": [30, 10]})
    fit = inverse.fit(envs.MarkovGame(np.array([1.0, 0.0]).reshape(1, 2, 1, 1)), frame)
    assert fit.weights[0] == pytest.approx(np.log(3))
