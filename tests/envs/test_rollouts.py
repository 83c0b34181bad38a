"""The record of play: its checks, its counts, and counts that merge."""

from collections import Counter

import numpy as np
import pytest

from quantal import agents, envs
from quantal.envs import Rollouts
from support import random_game


def test_counts_match_a_count_by_hand():
    game = random_game(states=2, m=2, n=2, horizon=2)
    data = Rollouts(state=[0, 1, 1], step=[0, 1, 1], action_0=[1, 0, -1], action_1=[0, 1, 1], count=[2, 3, 4])
    mine, theirs = data.counts(game)
    assert mine.tolist() == [[[0, 2], [0, 0]], [[0, 0], [3, 0]]]
    assert theirs.tolist() == [[[2, 0], [0, 0]], [[0, 0], [0, 7]]]
    again = Rollouts.from_counts(mine, theirs).counts(game)
    assert np.array_equal(again, (mine, theirs))


def test_steps_and_next_states_come_from_interleaved_episodes():
    data = Rollouts(episode=[7, 3, 7, 3, 7], state=[0, 1, 2, 3, 1], action_0=[0] * 5)
    assert data.steps(random_game()).tolist() == [0, 0, 1, 1, 2]
    assert data.successors().tolist() == [2, 3, 1, -1, -1]
    counts = data.aggregate()
    rows = zip(counts.step, counts.state, counts.next_state, strict=True)
    assert sorted(rows) == [(0, 0, 2), (0, 1, 3), (1, 2, 1), (1, 3, -1), (2, 1, -1)]


def test_joined_episodes_stay_apart():
    part = Rollouts(episode=[0, 0], state=[0, 1], action_0=[0, 0])
    assert Rollouts.concatenate([part, part]).successors().tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize("seed", range(4))
def test_aggregate_counts_distinct_rows_and_merges(seed):
    rng = np.random.default_rng(seed)
    keys = {
        "cluster": rng.choice([-(2**62), 5, 2**62], 600),
        "step": rng.choice([0, 2**30], 600),
        "state": rng.choice([1, 2**30 * (seed % 2)], 600),
        "action_0": rng.integers(-1, 2, 600),
        "truncated": rng.random(600) < 0.3,
    }
    outcome = 1e8 + rng.normal(size=600)
    whole = Rollouts(**keys, outcome=outcome).aggregate()
    found = list(zip(*(whole.columns()[name].tolist() for name in keys), strict=True))
    rows = list(zip(*(column.tolist() for column in keys.values()), strict=True))
    assert dict(zip(found, whole.count, strict=True)) == Counter(rows)
    for key, mean, variance in zip(found, whole.outcome, whole.outcome_variance, strict=True):
        values = outcome[[row == key for row in rows]]
        assert (mean - 1e8, variance) == pytest.approx((values.mean() - 1e8, values.var()), abs=1e-6)

    halves = [
        Rollouts(**{name: column[half] for name, column in keys.items()}, outcome=outcome[half]).aggregate()
        for half in (slice(250), slice(250, None))
    ]
    for name, column in Rollouts.concatenate(halves).aggregate().columns().items():
        assert np.allclose(column, whole.columns()[name], rtol=0, atol=1e-6)


def test_aggregate_keeps_the_counts_of_simulated_play():
    for game in (random_game(masks=True), envs.make_game("kuhn_poker")):
        data = agents.rollout(game, agents.solve(game, eta=1.0), episodes=500, seed=0)
        assert len(data.aggregate()) < len(data)
        for mine, theirs in zip(data.aggregate().counts(game), data.counts(game), strict=True):
            assert np.array_equal(mine, theirs)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "action_0, action_1 or both"),
        ({"action_0": [0, 1], "state": [0]}, r"state has shape \(1,\)"),
        ({"action_0": [0.5]}, "must be whole"),
        ({"action_0": [-2]}, "at least -1"),
        ({"action_0": ["rock"]}, "from_table reads labels"),
        ({"action_0": [0], "episode": [np.nan]}, "episode has NaN"),
        ({"action_0": [0], "count": [-1]}, "cannot be negative"),
    ],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        Rollouts(**columns)


def test_plays_of_another_game_are_refused():
    game = envs.matrix_game([[1, 0], [0, 1]], action_labels=[["a", "b"]] * 2)
    data = agents.rollout(game, agents.solve(game, eta=1.0), episodes=5, seed=0)
    with pytest.raises(ValueError, match="read them again"):
        data.counts(game.replace(action_labels=[["b", "a"]] * 2))
    with pytest.raises(ValueError, match="does not allow"):
        Rollouts(action_0=[1]).counts(game.replace(legal=[[[True, False]], None]))


def test_rounds_of_one_episode_are_counted_alike_once_aggregated():
    game, data = envs.make_game("rps"), Rollouts(action_0=[0, 1], action_1=[1, 2], episode=[0, 0])
    merged = Rollouts.concatenate([data.aggregate()] * 2).aggregate()
    assert np.ravel(merged.counts(game)).tolist() == [2, 2, 0, 0, 2, 2]
    assert merged.counts(game.replace(horizon=2))[0][:, 0].tolist() == [[2, 0, 0], [0, 2, 0]]
    with pytest.raises(ValueError, match="reach step 1"):
        data.replace(step=[0, 1]).aggregate().counts(game)
