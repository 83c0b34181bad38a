"""Compiled rollouts, against the probabilities that they sample, and however they are shared out."""

import multiprocessing
import tracemalloc
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import chisquare

from quantal import agents, envs
from quantal.agents import _rollout
from quantal.agents.equilibrium import solver_for
from support import RPS, random_game

rng = np.random.default_rng(0)
GAMES = {
    "one step": random_game(horizon=1),
    "finite": random_game(),
    "per step": random_game(
        weights=rng.normal(size=(3, 3)), transitions=rng.dirichlet(np.ones(4), (3, 4, 3, 2))
    ),
    "masks": random_game(m=4, n=4, masks=True, terminal=[0]),
    "discounted": random_game(horizon=None, discount=0.5),
    "ending": random_game(horizon=None, discount=0.5, terminal=[3]),
    "wide": random_game(states=40, m=40, n=1, d=1, horizon=2, weights=[0.3]),
}
every_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)


@pytest.fixture(params=["alias tables", "one draw after another"])
def each_sampler(request, monkeypatch):
    if request.param != "alias tables":
        monkeypatch.setattr(_rollout, "ALIAS_LIMIT", 0)


def same(first, second):
    np.testing.assert_equal(first.columns(), second.columns())


def follows(counts, probabilities):
    """Whether each row of `counts` could be a sample of that row of `probabilities`."""
    expected = probabilities * counts.sum(axis=-1, keepdims=True)
    assert not counts[expected == 0].any()
    common = expected >= 5
    pooled = [np.append(table[common], table[~common].sum() + 5) for table in (counts, expected)]
    return chisquare(*pooled).pvalue > 1e-3


@every_game
def test_starts_actions_and_moves_have_the_games_probabilities(game, each_sampler):
    solved = agents.solve(game)
    data, (states, m, n) = agents.rollout(game, solved, 150_000, seed=0), game.shape
    assert follows(np.bincount(data.state[data.step == 0], minlength=states), game.initial)
    cells = (data.steps(game), data.state, *data.actions)
    joint = np.zeros((game.steps, states, m, n))
    np.add.at(joint, cells, 1)
    expected = np.einsum("hsa,hsb->hsab", *solved.policies)
    assert follows(joint.reshape(-1, m * n), expected.reshape(-1, m * n))
    np.testing.assert_array_equal(data.reward, np.broadcast_to(game.rewards(), joint.shape)[cells])
    if game.horizon != 1:
        moves = np.zeros((*joint.shape, states))
        np.add.at(moves, (*cells, data.next_state), 1)
        assert follows(moves, game.transitions)


@every_game
@pytest.mark.parametrize("max_steps", [None, 2])
def test_episodes_are_chains_that_end_or_are_cut_off(game, max_steps):
    data = agents.rollout(game, agents.solve(game), 500, seed=0, max_steps=max_steps)
    last = np.append(np.diff(data.episode) != 0, True)
    np.testing.assert_array_equal(data.episode[last], np.arange(500))
    np.testing.assert_array_equal(data.step, np.where(np.roll(last, 1), 0, np.roll(data.step, 1) + 1))
    ended = data.step + 1 == game.horizon
    if game.horizon != 1:
        np.testing.assert_array_equal(data.next_state[~last], np.roll(data.state, -1)[~last])
        ended |= game.terminal[data.next_state]
    np.testing.assert_array_equal(data.terminated, ended)
    np.testing.assert_array_equal(data.truncated, last & ~ended)
    assert (data.step[data.truncated] + 1 == (max_steps or 10)).all()  # 0.5 ** 10 is the first under 0.1%


def test_episodes_far_longer_than_the_first_few_are_kept_whole(monkeypatch):
    game = envs.MarkovGame(np.ones((2, 1, 1, 1)), [1.0], [[[[0.99, 0.01]]], [[[0, 1]]]], terminal=[1])
    expected = [agents.rollout(game, ([1], [1]), 2000, seed=seed) for seed in range(5)]
    monkeypatch.setattr(_rollout, "PILOT", 1)
    monkeypatch.setattr(_rollout, "threads", lambda work: 1)
    for seed, data in enumerate(expected):
        same(agents.rollout(game, ([1], [1]), 2000, seed=seed), data)
        assert data.reward.sum() / 2000 == pytest.approx(100, abs=9)  # geometric, with standard error 2.2
        assert data.terminated.sum() == 2000 == np.sum(data.next_state == 1)


def test_a_tree_is_visited_as_its_engine_says(each_sampler):
    game = envs.make_game("kuhn_poker")
    solved = agents.solve(game, 3.0)
    counts = agents.rollout(game, solved, 100_000, seed=0).counts(game)
    for found, visits, policy in zip(
        counts, solver_for(game).visits(solved.policies), solved.policies, strict=True
    ):
        np.testing.assert_allclose(found / 100_000, visits[..., None] * policy, atol=0.006)


def test_a_seed_repeats_and_more_episodes_extend_fewer():
    game = GAMES["ending"]
    solved = agents.solve(game)
    few, many = (agents.rollout(game, solved, episodes, seed=1) for episodes in (5, 300))
    np.testing.assert_equal(few.columns(), {name: c[: len(few)] for name, c in many.columns().items()})
    others = [agents.rollout(game, solved, 300, seed=seed).state.tobytes() for seed in (1, 2, None, None)]
    assert len(set(others)) == 4


@every_game
@pytest.mark.parametrize("max_steps", [None, 1, 2])
def test_counts_are_those_of_the_rows(game, max_steps, each_sampler):
    rows, counted = (
        agents.rollout(game, agents.solve(game), 2000, seed=0, max_steps=max_steps, counts=counts)
        for counts in (False, True)
    )
    names = sorted(set(counted.columns()) - {"count"})
    assert set(rows.columns()) - set(names) == ({"episode"} if game.horizon else {"episode", "step"})
    keys = [zip(*(getattr(data, name).tolist() for name in names), strict=True) for data in (rows, counted)]
    assert Counter(keys[0]) == dict(zip(keys[1], counted.count, strict=True))


def test_counting_takes_no_more_memory_for_more_episodes():
    game = GAMES["finite"]
    solved = agents.solve(game)
    agents.rollout(game, solved, 1, counts=True)
    tracemalloc.start()
    data = agents.rollout(game, solved, 3_000_000, seed=0, counts=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.count.sum() == 9_000_000
    assert peak < 1 << 20


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", ["finite", "ending"])
def test_threads_and_shards_change_nothing(monkeypatch, name, counts):
    def play(**options):
        return agents.rollout(GAMES[name], agents.solve(GAMES[name]), 1001, seed=0, counts=counts, **options)

    expected = play()
    monkeypatch.setattr(_rollout, "SHARD", 150)
    monkeypatch.setattr(_rollout, "STRETCH", 100)
    for workers in (1, 2, 5):
        monkeypatch.setattr(_rollout, "threads", lambda work, workers=workers: workers)
        same(play(), expected)
        with ThreadPoolExecutor(workers) as pool:
            same(play(executor=pool), expected)


def check_executor(executor):
    game = GAMES["ending"]
    for counts in (False, True):
        arguments = {"policies": agents.solve(game), "episodes": 50_000, "seed": 0, "counts": counts}
        same(agents.rollout(game, **arguments, executor=executor), agents.rollout(game, **arguments))


def test_processes_give_the_local_result():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check_executor(pool)


def test_dask_gives_the_local_result():
    distributed = pytest.importorskip("dask.distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        check_executor(client.get_executor())


def test_an_illegal_choice_is_recorded_as_what_was_played():
    game = envs.matrix_game(RPS, legal=([[1, 1, 0]], [[0, 1, 1]]))
    data = agents.rollout(game, ([0, 0, 1], [1, 0, 0]), 5)
    assert {*data.action_0, *data.action_1} == {1}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"episodes": 0}, ValueError, "episodes is 0"),
        ({"episodes": 10**12}, ValueError, "counts=True.*GiB"),
        ({"episodes": 5, "max_steps": 0}, ValueError, "max_steps is 0"),
        ({"episodes": 5, "executor": 4}, TypeError, "executor is 4"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        agents.rollout(GAMES["ending"], agents.solve(GAMES["ending"]), **options)
