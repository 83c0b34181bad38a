"""The contract that every game's environments keep, and what they do with bad input."""

import copy
import subprocess
import sys
from collections import Counter
from functools import cache, partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo import test as conformance
from scipy import stats

from quantal import agents, envs
from quantal.envs import catalogue
from quantal.envs.environments.batch import Batch
from support import RPS, random_game

SEATS = ["player_0", "player_1"]
every_game = pytest.mark.parametrize("name", envs.list_games())
made = cache(envs.make_game)


def both(a, b):
    return {"player_0": a, "player_1": b}


@pytest.fixture
def clean_registries(monkeypatch):
    monkeypatch.setattr(catalogue, "_registered", {})
    yield
    for registry in (gymnasium.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry):
        registry.pop("quantal/mine-v0", None)


@every_game
# Advice, not failures: a seat with no move sees zeros, and trees give the seats different spaces.
@pytest.mark.filterwarnings("ignore:.*(is all zeros|Agents have different|are different|a single number)")
def test_pettingzoo_conformance(name):
    parallel, aec = partial(envs.parallel_env, made(name)), partial(envs.aec_env, made(name))
    conformance.parallel_api_test(pettingzoo.make("parallel", f"quantal/{name}-v0"), 100)
    conformance.api_test(pettingzoo.make("aec", f"quantal/{name}-v0"), 100)
    conformance.parallel_seed_test(parallel)
    conformance.seed_test(aec)
    conformance.state_test(aec(), parallel())
    conformance.render_test(aec)


@every_game
@pytest.mark.parametrize("seat", [0, 1])
def test_gymnasium_and_sb3_conformance(name, seat):
    env = gymnasium.make(f"quantal.envs:quantal/{name}-v0", seat=seat).unwrapped
    check_env(env, skip_render_check=seat == 1)
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(env)


@every_game
def test_every_state_renders_at_one_size_and_looks_different_to_its_seat(name):
    game = made(name)
    simulator = game.simulator
    for points, views in zip(simulator.points, simulator.views, strict=True):
        shown = views[np.append(np.unique(points[points >= 0]), -1)]
        assert len(np.unique(shown, axis=0)) == len(shown)
    env, sizes = envs.parallel_env(game, render_mode="rgb_array", max_cycles=300), set()
    env.reset(seed=1)
    rng = np.random.default_rng(0)
    while env.agents:
        env.step({agent: rng.integers(env.action_space(agent).n) for agent in env.agents})
        sizes.add(env.render().shape)
    env.reset()
    assert sizes == {env.render().shape}


def stepped(game, policies, episodes, limit):
    """Rows (step, point, action_0, action_1, reward, terminated, truncated) from `parallel_env`."""
    env, rng, rows = envs.parallel_env(game, max_cycles=limit), np.random.default_rng(0), []
    mass = [table.cumsum(axis=-1) for table in policies]
    for episode in range(episodes):
        _, infos = env.reset(seed=None if episode else 1)
        while env.agents:
            step, points = infos["player_0"]["step"], [infos[agent]["state"] for agent in SEATS]
            chosen = [mass[i][step % game.steps, points[i]].searchsorted(rng.random()) for i in (0, 1)]
            _, rewards, ended, cut, infos = env.step(both(*chosen))
            played = (infos[agent]["action"] for agent in SEATS)
            rows.append((step, max(points), *played, rewards["player_0"], ended["player_0"], cut["player_0"]))
    return rows


def batched(game, policies, episodes, limit):
    """The same rows from the second episode of each of a batch's slots, so that restarts are tested."""
    batch, rng, rows = Batch(game.simulator, episodes, 2, limit), np.random.default_rng(3), []
    finished = np.zeros(episodes, dtype=int)
    while (finished < 2).any():
        step, points = batch.step, np.array([batch.points(0), batch.points(1)])
        mass = [policies[i][step % game.steps, points[i]].cumsum(axis=1) for i in (0, 1)]
        out = batch.advance(*((table > rng.random((episodes, 1))).argmax(axis=1) for table in mass))
        played = np.where(points >= 0, out.actions, -1)
        columns = step, points.max(axis=0), *played, out.rewards, out.terminated, out.truncated
        rows += zip(*(column[finished == 1].tolist() for column in columns), strict=True)
        finished += out.terminated | out.truncated
    return rows


def changing_game():
    rng = np.random.default_rng(4)
    moves = rng.dirichlet(np.full(3, 0.3), (3, 3, 3, 2))
    return random_game(states=3, masks=True, weights=rng.normal(size=(3, 3)), transitions=moves)


GAMES = {
    "changing by step, with masks": changing_game,
    "stationary": lambda: random_game(1, horizon=None, discount=0.9, terminal=[3], initial=[0.7, 0, 0.3, 0]),
    "contextual": lambda: random_game(2, horizon=1, transitions=None),
    "soccer": lambda: envs.make_game("soccer", rows=1, columns=3),
    "kuhn_poker": lambda: made("kuhn_poker"),
}


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("play", [stepped, batched])
def test_stepping_and_rollout_give_the_same_distribution(name, play):
    """A chi-squared test on whole rows. Rows of one step come from different episodes, so are independent."""
    game, rng = GAMES[name](), np.random.default_rng(5)
    policies = [rng.dirichlet(np.full(m.shape[1], 3.0), (game.steps, len(m))) for m in game.legal]
    data = agents.rollout(game, policies, 100_000, seed=6, max_steps=3)
    columns = data.step, data.state, *data.actions, data.reward, data.terminated, data.truncated
    theirs = Counter(zip(*(column.tolist() for column in columns), strict=True))
    ours = Counter(play(game, policies, 6000, 3))
    assert sum(count for row, count in ours.items() if row not in theirs) <= 6
    for step in range(data.step.max() + 1):
        common = [row for row in theirs if row[0] == step and theirs[row] >= 100]
        table = np.array([[counts[row] for row in common] for counts in (ours, theirs)])
        table = np.column_stack([table, [6000, 100_000] - table.sum(axis=1)])
        assert stats.chi2_contingency(table[:, table.any(axis=0)]).pvalue > 1e-3


def history(env, seed, episodes=5):
    seen = []
    for episode in range(episodes):
        seen.append(env.reset(seed=None if episode else seed)[1]["player_0"]["state"])
        while env.agents:
            seen.append(env.step(both(1, 2))[4]["player_0"]["state"])
    return seen


def test_one_seed_repeats_several_episodes_and_unseeded_copies_differ(limits):
    env = envs.parallel_env("linear")
    assert history(copy.deepcopy(env), None) != history(copy.deepcopy(env), None)
    first = history(env, 3)
    assert first[:7] != first[7:14]
    assert first == history(env, 3) != history(env, 4)
    limits(environment_memory=2000)
    assert history(envs.parallel_env("linear"), 3) == first


def test_the_horizon_terminates_and_the_step_is_observed():
    env = envs.parallel_env("linear", states=2, horizon=2)
    seen, infos = env.reset(seed=0)
    assert seen["player_1"].tolist() == [*np.eye(2)[infos["player_1"]["state"]], 1, 0]
    seen, _, ended, cut, _ = env.step(both(0, 0))
    assert (seen["player_0"][2:].tolist(), ended, cut) == ([0, 1], both(False, False), both(False, False))
    assert env.step(both(0, 0))[2:4] == (both(True, True), both(False, False))
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(both(0, 0))
    env = pettingzoo.make("parallel", "quantal/linear-v0", max_cycles=1)
    env.reset()
    assert env.step(both(0, 0))[2:4] == (both(False, False), both(True, True))


def test_what_a_caller_changes_does_not_reach_later_steps():
    env = envs.parallel_env("rps")
    seen, infos = env.reset()
    seen["player_0"][:] = infos["player_0"]["action_mask"][:] = 0
    seen, infos = env.reset()
    assert seen["player_0"].all()
    assert infos["player_0"]["action_mask"].all()


def test_an_illegal_action_plays_the_nearest_legal_one_below():
    env = envs.parallel_env("oshi_zumo", coins=5)
    assert env.reset()[1]["player_0"]["action_mask"].tolist() == [0, 1, 1, 1, 1, 1]
    assert [info["action"] for info in env.step(both(0, 3))[4].values()] == [1, 3]
    assert [info["action"] for info in env.step(both(2, 5))[4].values()] == [2, 2]


@pytest.mark.parametrize("action", [-1, 3, 0.5, "rock", None, np.array([0, 1]), float("nan")])
def test_an_action_outside_the_space_is_refused_and_changes_nothing(action):
    env, turns, batch = envs.parallel_env("rps"), envs.aec_env("rps"), Batch(made("rps").simulator, 1)
    env.reset(), turns.reset()
    for step in (
        lambda: env.step(both(action, 0)),
        lambda: turns.step(action),
        lambda: batch.advance([action], [0]),
    ):
        with pytest.raises(ValueError, match="player_0"):
            step()
    assert env.step(both(np.array(1), np.int32(0)))[1] == both(1, -1)
    assert turns.agent_selection == "player_0"


def test_player_1_does_not_see_the_action_before_its_turn():
    env, views = envs.aec_env("rps"), set()
    for action in range(3):
        env.reset(seed=0)
        env.step(action)
        views.add(repr(env.last()))
    assert len(views) == 1


def test_a_seat_in_a_tree_learns_nothing_of_the_others_card():
    env, views = envs.parallel_env("kuhn_poker"), {}
    for seed in range(60):
        seen, infos = env.reset(seed=seed)
        assert not seen["player_1"].any()
        assert (infos["player_1"]["state"], infos["player_1"]["action_mask"].tolist()) == (-1, [1, 0])
        card, deal = infos["player_0"]["state"], env.state().tobytes()
        later = [part["player_0"] for part in env.step({"player_0": 0})]
        views.setdefault(card, {})[deal] = repr((seen["player_0"], infos["player_0"], later))
    assert [(len(deals), len(set(deals.values()))) for deals in views.values()] == [(2, 1)] * 3


@pytest.mark.usefixtures("clean_registries")
def test_one_call_registers_a_game_under_every_id():
    envs.register_game("mine", lambda stake=1.0: envs.matrix_game(stake * RPS))
    assert "mine" in envs.list_games()
    env = pettingzoo.make("parallel", "quantal/mine-v0", stake=3.0)
    env.reset()
    assert env.step(both(1, 0))[1] == both(3, -3)
    assert isinstance(pettingzoo.make("aec", "quantal/mine-v0"), pettingzoo.AECEnv)
    envs.register_game("mine", envs.matrix_game([[7.0]]))
    for env, action in ((gymnasium.make("quantal/mine-v0"), 0), (gymnasium.make_vec("quantal/mine-v0"), [0])):
        env.reset()
        assert env.step(action)[1] == 7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: envs.make_game("socer"), "did you mean 'soccer'"),
        (lambda: envs.make_game("soccer", width=3), "no option 'width'; its options are rows"),
        (lambda: envs.parallel_env(made("rps"), actions=5), "already built"),
        (lambda: envs.parallel_env("rps", render_mode="video"), "render_mode is 'video'"),
        (lambda: envs.parallel_env("rps", max_cycles=0), "max_cycles is 0"),
        (lambda: envs.parallel_env(made("rps").replace(weights=None)), "weights are unknown"),
        (lambda: envs.register_game("soccer", made("rps")), "choose another name"),
        (lambda: envs.register_game("a/b", made("rps")), "letters, digits"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_registering_the_ids_imports_nothing_heavy():
    code = "import sys, quantal.envs; print({'numba', 'pandas', 'matplotlib', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
