"""Environments, rollouts and agents of games whose players have rewards of their own."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from quantal import agents, envs
from support import general_game, random_game, three_player_tree

GAMES = {"markov": lambda: general_game(masks=True), "tree": three_player_tree}
every_kind = pytest.mark.parametrize("kind", GAMES)


def random_policies(game, seed=0):
    rng = np.random.default_rng(seed)
    drawn = [rng.dirichlet(np.full(legal.shape[1], 3.0), (game.steps, len(legal))) for legal in game.legal]
    return [agents.tabulate(game, seat, table) for seat, table in enumerate(drawn)]


def stepped(game, policies, episodes):
    """Rows (step, point, each action), and each player's total reward, from `parallel_env`."""
    env, rows, totals = envs.parallel_env(game), [], np.zeros(game.players)
    players = [agents.TabularAgent(game, seat, table, seed=seat) for seat, table in enumerate(policies)]
    for episode in range(episodes):
        seen, infos = env.reset(seed=None if episode else 0)
        while env.agents:
            where = infos["player_0"]["step"], max(info["state"] for info in infos.values())
            chosen = {agent: player(seen[agent]) for agent, player in zip(env.agents, players, strict=True)}
            seen, rewards, _, _, infos = env.step(chosen)
            rows.append((*where, *(info["action"] for info in infos.values())))
            totals += list(rewards.values())
    return rows, totals / episodes


@every_kind
def test_stepping_and_rollout_give_the_same_distribution(kind):
    game = GAMES[kind]()
    policies = random_policies(game)
    data = agents.rollout(game, policies, 50_000, seed=1)
    theirs = Counter(
        zip(*(column.tolist() for column in (data.step, data.state, *data.actions)), strict=True)
    )
    ours = Counter(stepped(game, policies, 2000)[0])
    assert ours.keys() <= theirs.keys()
    for step in range(data.step.max() + 1):
        table = [[counts[row] for row in theirs if row[0] == step] for counts in (ours, theirs)]
        assert stats.chi2_contingency(table).pvalue > 1e-3
    counted = agents.rollout(game, policies, 50_000, seed=1, counts=True)
    for first, second, policy in zip(data.counts(game), counted.counts(game), policies, strict=True):
        assert_array_equal(first, second)
        visits = first.sum(axis=-1, keepdims=True)
        assert np.all(np.abs(first - visits * policy) <= 2.5 * np.sqrt(visits))


def test_each_player_is_paid_its_own_reward_in_every_environment():
    game = general_game(states=1, horizon=1, transitions=None)
    paid, both, turns = game.player_rewards()[:, 0, 0], envs.parallel_env(game), envs.aec_env(game)
    for played in np.ndindex(2, 3, 2):
        both.reset(), turns.reset()
        assert list(both.step(dict(zip(both.agents, played, strict=True)))[1].values()) == [*paid[:, *played]]
        for action in played:
            turns.step(action)
        assert list(turns.rewards.values()) == [*paid[:, *played]]
        others = [np.eye(2)[played[0]], np.eye(2)[played[2]]]
        single, vector = agents.single_env(game, 1, others), agents.vector_env(game, 2, 1, others)
        single.reset(), vector.reset()
        _, reward, _, _, info = single.step(played[1])
        assert (reward, *info["opponent_action"]) == (paid[1, *played], played[0], played[2])
        _, rewards, _, _, info = vector.step([played[1]] * 2)
        assert_array_equal(rewards, paid[1, *played])
        assert_array_equal(info["final_info"]["opponent_action"], [played[::2]] * 2)


def test_a_tree_pays_each_player_at_its_leaves():
    game = envs.make_game("centipede")
    assert_allclose(stepped(game, [[0, 1], [1, 0]], 1)[1], [0.2, 0.8])
    env = agents.vector_env(game, 2, seat=1, opponent=[0, 1])
    env.reset()
    assert_allclose([env.step([0, 1])[1] for _ in range(4)], [[0, 0], [0.8, 0], [0, 0], [0.8, 1.6]])


def test_the_second_player_of_a_constant_sum_game_gets_the_rest():
    env = envs.parallel_env(envs.normal_form_game([[1, 4]], [[9, 6]]))
    env.reset()
    assert env.step({"player_0": 0, "player_1": 1})[1] == {"player_0": 4, "player_1": 6}


@every_kind
def test_policies_and_plays_are_saved(tmp_path, kind):
    game = GAMES[kind]()
    policies = random_policies(game)
    agents.save_policies(game, policies, tmp_path / "policies.npz")
    for saved, given in zip(agents.read_policies(tmp_path / "policies.npz", game), policies, strict=True):
        assert_allclose(saved, given)
    with pytest.raises(ValueError, match="those of 3 players, and it has 2"):
        agents.read_policies(tmp_path / "policies.npz", envs.make_game("rps"))
    data = agents.rollout(game, policies, 50, seed=0)
    for name in ["plays.npz", "plays.csv"]:
        envs.save(data, tmp_path / name, game=game)
        assert_array_equal(envs.read_rollouts(tmp_path / name, game).actions, data.actions)


@every_kind
def test_the_environment_pays_the_exact_payoffs(kind):
    game = GAMES[kind]()
    policies = random_policies(game)
    assert_allclose(stepped(game, policies, 2000)[1], agents.payoffs(game, policies), atol=0.25)


@pytest.mark.parametrize(
    "game", [general_game(states=2, horizon=None, discount=0.8), three_player_tree()], ids=GAMES
)
def test_gains_and_best_responses_match_every_pure_policy_tried(game):
    policies = random_policies(game)
    found, now = agents.gains(game, policies), agents.payoffs(game, policies)
    assert agents.exploitability(game, policies) == pytest.approx(found.sum() / 3)
    for seat, legal in enumerate(game.legal):

        def paid(own, seat=seat):
            return agents.payoffs(game, [*policies[:seat], own, *policies[seat + 1 :]])[seat]

        best = max(paid(np.array(plan)) for plan in product(np.eye(legal.shape[1]), repeat=len(legal)))
        assert found[seat] == pytest.approx(best - now[seat])
        assert paid(agents.best_response(game, seat, policies)) == pytest.approx(best)


@pytest.mark.parametrize("length", [{}, {"horizon": None, "discount": 0.8, "terminal": [2]}])
def test_only_a_qre_leaves_no_soft_gain(length):
    game, eta = general_game(masks=True, **length), (1.0, 2.0, 0.5)
    found = agents.solve(game, eta)
    assert agents.exploitability(game, found, eta) < 1e-9 < 0.01 < agents.gains(game, found, 3.0).max()
    assert_allclose(
        agents.best_response(game, 1, found, eta).table[:, :2], found.policies[1][:, :2], atol=1e-8
    )
    zero_sum = random_game(**length)
    policies = random_policies(zero_sum)
    mean = agents.gains(zero_sum, policies, eta[:2]).mean()
    assert mean == pytest.approx(agents.exploitability(zero_sum, policies, eta[:2]))


def test_refusals():
    with pytest.raises(ValueError, match="only if the tree is zero-sum"):
        agents.exploitability(three_player_tree(), random_policies(three_player_tree()), 1.0)
    game = general_game()
    with pytest.raises(TypeError, match="a list with a policy for each of seats 0 and 2"):
        agents.single_env(game, 1, agents.uniform_agent(game, 0))
    with pytest.raises(TypeError, match="list of 3"):
        agents.rollout(game, random_policies(game)[:2], 1)
    with pytest.raises(ValueError, match="must be 0, 1 or 2"):
        agents.uniform_agent(game, 3)
    with pytest.raises(ValueError, match="entropy=True is for two-player zero-sum games"):
        agents.single_env(game, entropy=True)
