"""Recording somebody else's PettingZoo environment, and recovering its rewards."""

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo.utils import turn_based_aec_to_parallel

from quantal import agents, envs, inverse

ROUTES, TOLLS = np.array([[1.0, -1, 0], [-1, 0.5, 1]]), np.array([[0, 0, 1.0], [1, 0, 0]])
TRUTH, ETA = {"route": 0.8, "toll": -0.5, "depth": 0.3}, 2.0


def features(depth, dive, net):
    return {
        "route": (1 + depth) * ROUTES[dive - 1, net + 1],
        "toll": TOLLS[dive - 1, net + 1],
        "depth": depth,
    }


def chances(depth, dive, net):
    """The chances of depths 0 to 2, and of a catch, which ends the episode."""
    caught = 0.5 if dive - 1 == net else 0.05
    row = np.array([0, 0, 0, caught])
    row[min(depth + 1, 2) if dive == 2 else max(depth - 1, 0)] += 0.8 * (1 - caught)
    row[depth] += 0.2 * (1 - caught)
    return row


class Fishing(pettingzoo.ParallelEnv):
    """Uses nothing of quantal. The fish plays 1 or 2, and the boat -1, 0 or 1, but not -1 at depth 2."""

    def __init__(self, length=None, cut=None):
        self.possible_agents, self.metadata = ["fish", "boat"], {"name": "fishing"}
        self.action_spaces = {"fish": Discrete(2, start=1), "boat": Discrete(3, start=-1)}
        self.length, self.cut, self.rng = length, cut, np.random.default_rng(0)

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.depth, self.time = self.possible_agents[:], int(self.rng.integers(2)), 0
        return self.show()

    def show(self):
        seen = {agent: np.array([self.depth, self.time]) for agent in self.possible_agents}
        return seen, {"fish": {}, "boat": {"action_mask": np.array([self.depth != 2, 1, 1], dtype=np.int8)}}

    def step(self, actions):
        cell = self.depth, actions["fish"], actions["boat"]
        reward = sum(TRUTH[name] * value for name, value in features(*cell).items())
        following = int(chances(*cell).cumsum().searchsorted(self.rng.random()))
        self.depth, self.time = following % 3, self.time + 1
        ended, cut = following == 3 or self.time == self.length, self.time == self.cut
        flags = dict.fromkeys(self.agents, ended), dict.fromkeys(self.agents, cut and not ended)
        self.agents = [] if ended or cut else self.agents
        seen, infos = self.show()
        return seen, {"fish": reward, "boat": -reward}, *flags, infos


def fishing_qre(steps, discount):
    """Policies by step and depth, from backward induction and plain fixed-point iteration."""
    values, policies = np.zeros(4), []
    cells = [(depth, dive, net) for depth in range(3) for dive in (1, 2) for net in (-1, 0, 1)]
    rewards = np.array([list(features(*cell).values()) for cell in cells]) @ list(TRUTH.values())
    moves, allowed = np.array([chances(*cell) for cell in cells]), np.array([[1, 1, 1], [1, 1, 1], [0, 1, 1]])
    x, y = np.zeros((3, 2)), np.zeros((3, 3))
    for _ in range(steps):
        q = (rewards + discount * moves @ values).reshape(3, 2, 3)
        for _ in range(300):
            mu, nu = (w / w.sum(axis=1, keepdims=True) for w in (np.exp(x), allowed * np.exp(y)))
            x += 0.05 * (ETA * np.einsum("sab,sb->sa", q, nu) - x)
            y += 0.05 * (-ETA * np.einsum("sab,sa->sb", q, mu) - y)
        entropies = [-np.sum(p * np.log(np.where(p > 0, p, 1)), axis=1) for p in (mu, nu)]
        values[:3] = np.einsum("sa,sab,sb->s", mu, q, nu) + (entropies[0] - entropies[1]) / ETA
        policies.insert(0, (mu, nu))
    return policies


def depth(observation):
    return observation[0]


@pytest.mark.parametrize("length", [{"horizon": 3}, {"discount": 0.8}])
def test_the_rewards_of_a_foreign_environment_are_recovered(length):
    finite = "horizon" in length
    policies = fishing_qre(3, 1.0) if finite else fishing_qre(40, 0.8)
    players = [lambda seen, seat=seat: policies[seen[1] * finite][seat][seen[0]] for seat in (0, 1)]
    env = Fishing(length=3) if finite else Fishing(cut=4)
    game, data = envs.collect(env, players, 8000, state=depth, features=features, seed=0, **length)
    assert (game.weights, game.transitions, game.state_labels) == (None, None, ("0", "1", "2", "end"))
    assert (data.truncated.any(), data.notes) == (not finite, ())
    fit = inverse.fit(game, data, eta=ETA)
    for name, truth in TRUTH.items():
        low, high = fit.interval(name, level=0.999)
        assert low < truth < high < low + 0.3


def test_pettingzoos_own_rock_paper_scissors():
    """Its actions are rock, paper, scissors. The players act as if the stakes were unequal."""
    stakes = envs.make_game("rps", weights=[2.0, 0.5, 1.0])
    players = [lambda seen, p=p: p[0, 0] for p in agents.solve(stakes, 1.0).policies]

    def likes(state, a, b):
        return {"rock": (a == 0) - (b == 0), "paper": (a == 1) - (b == 1)}

    env = pettingzoo.make("parallel", "classic/rps-v2")
    options = {"state": lambda seen: 0, "features": likes, "seed": 0}
    game, data = envs.collect(env, players, 400, independent_rounds=True, **options)
    assert (game.shape, len(data), data.truncated.any()) == ((1, 3, 3), 6000, False)
    # With only these features, the weights are the log odds against scissors.
    mu = players[0](None)
    np.testing.assert_allclose(inverse.fit(game, data, eta=1.0).weights, np.log(mu[:2] / mu[2]), atol=0.08)

    game, data = envs.collect(env, players, 2, horizon=15, **options)
    assert (game.terminal.any(), data.terminated.sum(), data.truncated.sum()) == (False, 2, 0)
    with pytest.raises(ValueError, match="observe different things; pass state="):
        envs.collect(env, players, 2, features=likes, horizon=15, seed=0)


def test_actions_that_do_not_start_at_0_and_masks_are_mapped():
    players = {"boat": lambda seen: 1, "fish": lambda seen: np.array(2)}
    game, data = envs.collect(Fishing(), players, 50, state=depth, features=features, discount=1, seed=0)
    assert game.action_labels == (("1", "2"), ("-1", "0", "1"))
    assert (set(data.action_0), set(data.action_1)) == ({1}, {2})
    assert game.legal[1][:3].tolist() == [[True] * 3, [True] * 3, [False, True, True]]
    assert game.features[1, 1, 0].tolist() == list(features(1, 2, -1).values())
    np.testing.assert_allclose(data.reward, game.rewards(list(TRUTH.values()))[0, data.state, 1, 2])


def test_episodes_cut_off_stay_distinct_from_ended_ones(tmp_path):
    options = {"state": depth, "features": features, "discount": 0.9, "seed": 1}
    for env, limit in ((Fishing(cut=2), {}), (Fishing(), {"max_steps": 2})):
        game, data = envs.collect(env, [None, None], 200, **options, **limit)
        assert data.truncated.sum() + data.terminated.sum() == 200 > data.terminated.sum() > 0
        np.testing.assert_array_equal(game.terminal[data.next_state], data.terminated)
        assert (data.step[data.truncated] == 1).all()
    envs.save(data, tmp_path / "plays.npz")
    read = envs.read_rollouts(tmp_path / "plays.npz", game)
    np.testing.assert_array_equal([read.terminated, read.truncated], [data.terminated, data.truncated])


def test_the_horizon_is_not_taken_for_a_move_to_the_terminal_state():
    game, data = envs.collect(
        Fishing(2), [None, None], 300, state=depth, features=features, horizon=2, seed=0
    )
    assert (data.next_state[data.step == 1] == -1).all()
    assert 0.1 < game.terminal[data.next_state[data.step == 0]].mean() < 0.3


def test_a_recorder_follows_the_users_own_loop():
    env = envs.Recorder(envs.parallel_env("oshi_zumo", coins=3), features=lambda s, a, b: [a - b], discount=1)
    with pytest.raises(ValueError, match="no step has been recorded"):
        env.recording()
    for bids in ([(0, 2)], [], [(2, 1), (3, 3)], [(1, 1)]):
        env.reset()
        for a, b in bids:
            env.step({"player_0": a, "player_1": b})
    game, data = env.recording()
    assert np.column_stack(data.actions).tolist() == [[1, 2], [2, 1], [1, 2], [1, 1]]  # as really played
    assert data.truncated.tolist() == [True, False, False, True]
    assert data.terminated.tolist() == [False, False, True, False]
    assert game.initial[data.state[0]] == 1


def test_a_recorder_needs_a_parallel_environment():
    with pytest.raises(TypeError, match="aec_to_parallel"):
        envs.Recorder(envs.aec_env("rps"), features=features, horizon=1)


def test_collected_play_repeats_and_matches_the_agents():
    game = envs.make_game("linear", states=2, actions=2, horizon=2)
    options = {"state": lambda seen: seen[:2].argmax(), "features": lambda *cell: game.features[cell]}
    players = agents.qre_agents(game, 5.0)

    def play(seed, episodes=30):
        return envs.collect(envs.parallel_env(game), players, episodes, horizon=2, seed=seed, **options)

    assert play(0).data.action_0.tolist() == play(0).data.action_0.tolist() != play(1).data.action_0.tolist()
    found, data = play(2, 4000)
    np.testing.assert_array_equal(found.features, game.features)
    for counts, player in zip(data.counts(found), players, strict=True):
        np.testing.assert_allclose(counts / counts.sum(axis=-1, keepdims=True), player.table, atol=0.05)


def test_doubtful_models_are_noted():
    class Generous(Fishing):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, rewards | {"boat": rewards["fish"]}, *rest

    notes = envs.collect(
        Generous(), [None] * 2, 9, state=depth, features=features, discount=0.9, seed=0
    ).data.notes
    assert "zero-sum" in notes[0]
    data = envs.collect(
        envs.parallel_env("linear"), [None] * 2, 20, features=lambda *cell: 1, discount=0.9
    ).data
    assert "horizon=6" in data.notes[0]


def test_a_feature_of_the_whole_step_fills_the_same_table():
    def of_step(step):
        return features(depth(step.observations["fish"]), step.actions["fish"], step.actions["boat"])

    options = {"state": depth, "discount": 0.9, "seed": 0}
    asked, seen = (
        envs.collect(Fishing(), [None] * 2, 200, features=each, known_reward=known, **options)
        for each, known in ((features, lambda s, a, b: a), (of_step, lambda step: step.actions["fish"]))
    )
    np.testing.assert_allclose(seen.game.features, asked.game.features, atol=1e-12)
    np.testing.assert_allclose(seen.game.known_reward, asked.game.known_reward)
    assert (seen.game.feature_names, seen.data.notes) == (tuple(TRUTH), ())


def test_a_feature_that_chance_moves_is_refused():
    options = {"state": depth, "features": lambda step: {"caught": step.terminated}, "discount": 0.9}
    with pytest.raises(ValueError, match=r"'caught' differs between steps.*envs.record"):
        envs.collect(Fishing(), [None] * 2, 1500, seed=0, **options)


class Continuous(Fishing):
    def action_space(self, agent):
        return Box(0, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"discount": None}, "horizon=H.*discount=.*independent_rounds"),
        ({"independent_rounds": True}, "how far ahead"),
        ({"discount": 2}, "discount is 2"),
        ({"horizon": 2}, "goes on past horizon=2"),
        ({"state": lambda seen: 0}, "legal actions differ between visits"),
        ({"state": lambda seen: seen[0] * np.nan}, "NaN"),
        ({"policies": [lambda seen: 0, None]}, "'fish'.s action is 0; it must be from 1 to 2"),
        ({"policies": [lambda seen: 2, lambda seen: -1]}, "mask forbids"),
        ({"policies": [lambda seen: [0.5, 0.6], None]}, "sums to 1.1"),
        ({"policies": [None]}, "must be a pair"),
        ({"features": lambda s, a, b: [1.0] * a}, r"features\(0, 2, -1\) has 2 entries"),
        ({"features": lambda s, a, b: {f"x{a}": 1}}, "has the names"),
        ({"features": lambda s, a, b: np.nan}, "NaN"),
        ({"feature_names": ["depth", "toll", "route"]}, "features gives a dict with the names"),
        ({"env": turn_based_aec_to_parallel(envs.aec_env("linear"))}, "moves are simultaneous"),
        ({"features": lambda a, b: 1}, "or of one step"),
        ({"features": lambda step: 1, "episodes": 1}, "never played, such as"),
        (
            {"features": lambda step: {"late": step.number > 0}, "episodes": 400},
            "'late' differs between steps",
        ),
        ({"features": lambda step: dict(list(step.rewards.items())[:1])}, "dict by agent"),
        ({"horizn": 3}, "^got an unexpected keyword argument 'horizn'"),
        ({"known_reward": lambda s, a, b: [1, 2]}, "must give one"),
        ({"env": Continuous()}, "must be Discrete"),
        ({"env": envs.parallel_env("kuhn_poker")}, "use agents.rollout"),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    arguments = {"env": Fishing(), "policies": [None, None], "state": depth, "features": features}
    with pytest.raises((ValueError, TypeError), match=message):
        envs.collect(**arguments | {"episodes": 50, "discount": 0.9, "seed": 0} | changes)


class Counter:
    """Has the `predict` of a recurrent SB3 model. It plays the number of steps that it remembers."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert episode_start.tolist() == [state is None]
        seen = state or 0
        return np.array(seen), seen + 1


def test_a_recurrent_model_has_a_memory_for_each_seat_and_episode():
    env = envs.parallel_env("linear", horizon=4)
    data = envs.collect(env, [Counter()] * 2, 3, features=lambda *cell: 1, horizon=4, seed=0).data
    assert data.action_0.tolist() == data.action_1.tolist() == [0, 1, 2, 3] * 3


def test_a_general_sum_environment_gives_each_agents_features():
    game = envs.make_game("volunteers_dilemma")

    def own(state, *actions):
        return {agent: {f"cost_{i}": -actions[i], "done": any(actions)} for i, agent in enumerate(game.seats)}

    play = {"env": envs.parallel_env(game), "policies": [None] * 3, "episodes": 100, "seed": 0, "horizon": 1}
    named, data = envs.collect(**play, features=own)
    assert (named.feature_names, data.players, data.notes) == (("cost_0", "done", "cost_1", "cost_2"), 3, ())
    np.testing.assert_allclose(named.player_rewards([0.2, 1, 0.2, 0.2]), game.player_rewards())
    paid, _ = envs.collect(**play, features=lambda step: step.rewards)
    np.testing.assert_allclose(paid.player_rewards([1]), game.player_rewards())
    with pytest.raises(ValueError, match="must be a dict by agent"):
        envs.collect(**play, features=lambda state, a, b, c: [a])
