"""Recording any PettingZoo environment as observations, actions and realised features."""

import tracemalloc

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.utils import parallel_to_aec, turn_based_aec_to_parallel

from quantal import agents, envs

TIC_TAC_TOE = "aec", "classic/tictactoe-v3"


class Walk(pettingzoo.ParallelEnv):
    """Each agent adds its action, -1 to 1, to its place in an array that all of them see, changed in place.

    `lives` gives each agent's first step and the step at which it is gone. The mask forbids -1 at place 0.
    """

    def __init__(self, lives=((0, 3), (0, 3)), cut=None, show=lambda places: places, space=None):
        self.possible_agents, self.metadata, self.render_mode = list("abc")[: len(lives)], {}, None
        self.lives, self.cut = dict(zip(self.possible_agents, lives, strict=True)), cut
        self.show, self.space, self.actions = show, space, spaces.Discrete(3, start=-1)

    def action_space(self, agent):
        return self.actions

    def observation_space(self, agent):
        return self.space

    def state(self):
        return 10 * self.places

    def reset(self, seed=None, options=None):
        self.time, self.places = 0, np.zeros(len(self.lives))
        self.agents = [agent for agent, (start, _) in self.lives.items() if start == 0]
        return self.seen(self.agents)

    def seen(self, present):
        masks = {agent: [self.places["abc".index(agent)] > 0, 1, 1] for agent in present}
        return {a: self.show(self.places) for a in present}, {a: {"action_mask": masks[a]} for a in present}

    def step(self, actions):
        for agent in self.agents:
            self.places["abc".index(agent)] += actions[agent]
        self.time += 1
        present = [agent for agent, (start, end) in self.lives.items() if start <= self.time <= end]
        ended = {agent: self.time == self.lives[agent][1] for agent in present}
        cut = {agent: self.time == self.cut and not ended[agent] for agent in present}
        self.agents = [agent for agent in present if not (ended[agent] or cut[agent])]
        seen, infos = self.seen(present)
        return seen, dict.fromkeys(present, 0.0), ended, cut, infos


UP_AND_STILL = [lambda seen: 1, lambda seen: 0]


def walked(env=None, policies=UP_AND_STILL, episodes=2, features=lambda step: step.number, **options):
    return envs.record(env or Walk(), policies, episodes, features=features, seed=0, **options)


def assert_same(one, other):
    assert one.columns().keys() == other.columns().keys()
    for name, column in one.columns().items():
        np.testing.assert_array_equal(column, other.columns()[name], name, strict=True)


def test_a_feature_function_sees_the_whole_step():
    steps = []
    data = walked(features=lambda step: steps.append(step) or {"gain": (step.next_state - step.state)[0]})
    step = steps[4]
    assert (step.episode, step.number, step.actions) == (1, 1, {"a": 1, "b": 0})
    assert (step.observations["b"].tolist(), step.next_observations["b"].tolist()) == ([1, 0], [2, 0])
    assert (step.rewards, step.infos["b"]) == ({"a": 0, "b": 0}, {"action_mask": [False, 1, 1]})
    assert [each.terminated for each in steps] == data.terminated.tolist() == [False, False, True] * 2
    assert (data.feature_names, data.features.tolist()) == (("gain",), [[10]] * 6)
    assert (data.episode.tolist(), data.step.tolist()) == ([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2)
    assert (data.action_0.tolist(), data.action_1.tolist()) == ([2] * 6, [1] * 6)
    assert data.observation[1][:3].tolist() == [[0, 0], [1, 0], [2, 0]]
    assert data.legal[0][:2].tolist() == [[False, True, True], [True, True, True]]
    assert (data.log_policies, data.next_observation, data.notes) == (None, None, ())
    assert walked(observation="state").observation[:3].tolist() == [[0, 0], [10, 0], [20, 0]]


def test_a_time_limit_is_a_rule_or_a_cut_off():
    calls = []
    with pytest.raises(ValueError, match=r"after 2 steps.*time_limit='rule'.*time_limit='cut_off'"):
        walked(Walk(cut=2), episodes=1000, features=lambda step: calls.append(step) or 0)
    assert len(calls) == 1
    rule = walked(Walk(cut=2), time_limit="rule")
    assert (rule.terminated.tolist(), rule.truncated.any()) == ([False, True] * 2, False)
    assert rule.observation[0][:2].tolist() == [[0, 0, 0], [1, 0, 1]]
    for cut in (walked(Walk(cut=2), time_limit="cut_off"), walked(max_steps=2)):
        assert (cut.truncated.tolist(), cut.terminated.any()) == ([False, True] * 2, False)
        rows, finals = cut.final_observations()
        assert (rows.tolist(), finals[0].tolist()) == ([1, 3], [[2, 0], [2, 0]])


@pytest.mark.parametrize("convert", [lambda env: env, parallel_to_aec], ids=["parallel", "aec"])
def test_agents_that_die_and_join(convert):
    def features(step):
        return {
            agent: {"up": action} if agent == "a" else {"alive": 1} for agent, action in step.actions.items()
        }

    data = walked(convert(Walk([(0, 2), (0, 4), (1, 3)])), [lambda seen: 1] * 3, 1, features)
    assert np.array(data.actions).tolist() == [[2, 2, -1, -1], [2, 2, 2, 2], [-1, 2, 2, -1]]
    assert data.terminated.tolist() == [False, False, False, True]
    assert data.observation[2].tolist() == [[0, 0, 0], [1, 1, 0], [2, 2, 1], [0, 0, 0]]
    assert data.feature_names == ("up", "alive")
    assert data.features[1:3].tolist() == [[[1, 0], [0, 1], [0, 1]], [[0, 0], [0, 1], [0, 1]]]


def test_one_agent_alone():
    data = walked(Walk([(0, 3)]), [None], features=lambda step: step.actions)
    assert (data.action_1.tolist(), data.observation.shape) == ([-1] * 6, (6, 1))
    assert data.features[:, 0].tolist() == (data.action_0 - 1).tolist()


def test_probabilities_are_masked_then_drawn_from():
    data = walked(Walk([(0, 1)] * 2), [lambda seen: np.float32([0.6, 0.1, 0.3]), None], 1000)
    np.testing.assert_allclose(np.exp(data.log_policies[0]), [[0, 0.25, 0.75]] * 1000, 1e-6)
    np.testing.assert_allclose(np.exp(data.log_policies[1]), [[0, 0.5, 0.5]] * 1000)
    assert np.mean(data.action_0 == 2) == pytest.approx(0.75, abs=0.045)
    mixed = walked(policies=[lambda seen: [0, 0, 1] if seen[0] else 1, None])
    assert mixed.log_policies[0] is None
    assert mixed.notes == ("'a''s probabilities are missing for 2 of its moves, so none are kept.",)


@pytest.mark.parametrize("as_dicts", [False, True])
def test_in_our_games_an_illegal_action_gives_its_chance_to_the_one_played(as_dicts):
    """With three coins the bids 0 to 3 exist, and 0 is illegal, which plays 1."""
    env = envs.parallel_env("oshi_zumo", coins=3, dict_observations=as_dicts)
    data = walked(env, [lambda seen: [0.4, 0.3, 0.2, 0.1], lambda seen: 0], 1)
    np.testing.assert_allclose(np.exp(data.log_policies[0][0]), [0, 0.7, 0.2, 0.1])
    assert data.action_1[0] == 1


IMAGE = np.full((2, 2, 3), 200, dtype=np.uint8)


@pytest.mark.parametrize(
    ("show", "space", "expected"),
    [
        (lambda p: int(p[0]) + 1, spaces.Discrete(4, start=1), np.int8([0, 0, 1, 0])),
        (lambda p: int(p[0]) + 4, spaces.Discrete(2000), np.int8([0, 1, 1] + [0] * 8)),
        (lambda p: p.astype(int), spaces.MultiDiscrete([4, 2]), np.int8([0, 0, 1, 0, 1, 0])),
        (
            lambda p: {"z": p, "y": (1, [7.0]), "action_mask": [0, 1, 1]},
            spaces.Dict(z=spaces.Box(0, 9, (2,)), y=spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9)])),
            np.float64([0, 1, 7, 2, 0]),
        ),
        (lambda p: {"observation": IMAGE, "action_mask": [0, 1, 1]}, None, IMAGE),
        (lambda p: p[0] / 4 if p[0] else 0, None, np.float64([0.5])),
    ],
    ids=["discrete", "many values", "multi-discrete", "nested", "image", "whole at first"],
)
def test_observations_become_arrays(show, space, expected):
    np.testing.assert_array_equal(
        walked(Walk(show=show, space=space)).observation[0][2], expected, strict=True
    )


def test_images_stay_bytes_and_take_no_more_memory_than_their_arrays():
    frame = np.ones((64, 64, 3), dtype=np.uint8)
    tracemalloc.start()
    data = walked(Walk([(0, 99)] * 2, cut=20, show=lambda places: frame), episodes=30, time_limit="rule")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.observation[0][7, 5, 5].tolist() == [1, 1, 1, 7]
    assert peak < 1.3 * 2 * 600 * 64 * 64 * 4


@pytest.mark.parametrize("convert", [lambda env: env, turn_based_aec_to_parallel], ids=["aec", "parallel"])
def test_in_tic_tac_toe_a_row_is_one_move(convert):
    """Both take the first free square, so the first player wins on a diagonal with the seventh move."""
    first_free = [lambda seen: seen["action_mask"].argmax()] * 2
    env = convert(pettingzoo.make(*TIC_TAC_TOE))
    data = walked(env, first_free, 1, lambda step: [step.rewards["player_1"], len(step.actions)])
    assert np.array(data.actions).tolist() == [[0, -1, 2, -1, 4, -1, 6], [-1, 1, -1, 3, -1, 5, -1]]
    assert data.features.tolist() == [[0, 1]] * 6 + [[1, 1]]
    assert data.legal[1][3].tolist() == [False] * 3 + [True] * 6
    # The corner holds the other's mark, and the last two channels say whose turn it is.
    assert data.observation[1][1:3, 0, 0].tolist() == [[0, 1, 0, 1], [0, 1, 1, 0]]
    assert walked(env, first_free, 1, max_steps=3).next_observation[0][2, 0, 0].tolist() == [1, 0, 0, 1]


def test_a_truncation_between_turns_keeps_whose_turn_it_would_be():
    class Stalls(pettingzoo.utils.BaseWrapper):
        """Truncates after four moves, with the last mover still selected."""

        def step(self, action):
            super().step(action)
            if np.count_nonzero(self.unwrapped.board.squares) == 4:
                self.unwrapped.truncations = dict.fromkeys(self.agents, True)
                self.unwrapped.agent_selection = "player_2"

    data = walked(Stalls(pettingzoo.make(*TIC_TAC_TOE)), [None, None], 1, time_limit="cut_off")
    assert data.final_observations()[1][0][0, 0, 0, 2:].tolist() == [1, 0]


@pytest.mark.parametrize("name", ["classic/rps-v2", "quantal/patrol-v0", "quantal/kuhn_poker-v0"])
def test_a_cycle_of_simultaneous_moves_is_one_row(name):
    parallel, aec = (
        walked(pettingzoo.make(kind, name), [None, None], 5, lambda step: step.rewards, time_limit="cut_off")
        for kind in ("parallel", "aec")
    )
    assert_same(parallel, aec)
    assert ((np.array(aec.actions) >= 0).sum(axis=0) == (1 if "poker" in name else 2)).all()


def test_agents_probabilities_are_those_of_their_table():
    game = envs.make_game("linear", states=2, actions=3, horizon=2)
    players = agents.qre_agents(game, 5.0)
    data = walked(envs.parallel_env(game), players, 10)
    state = data.observation[1][:, :2].argmax(axis=1)
    np.testing.assert_allclose(np.exp(data.log_policies[1]), players[1].table[data.step, state])


def test_an_sb3_models_probabilities_are_recorded_and_seeded():
    torch, contrib = pytest.importorskip("torch"), pytest.importorskip("sb3_contrib")
    model = contrib.MaskablePPO("MlpPolicy", agents.single_env("oshi_zumo", coins=3), seed=0, device="cpu")
    torch.nn.init.normal_(model.policy.action_net.weight)
    data, again = (walked(envs.parallel_env("oshi_zumo", coins=3), [model, None], 10) for _ in range(2))
    assert_same(data, again)
    drawn_from = model.policy.get_distribution(torch.tensor(data.observation[0]), data.legal[0].copy())
    np.testing.assert_allclose(
        np.exp(data.log_policies[0]), drawn_from.distribution.probs.detach(), atol=1e-6
    )


def test_mpe2s_particles():
    pytest.importorskip("mpe2")
    tag, spread = (pytest.importorskip(f"mpe2.simple_{name}_v4") for name in ("tag", "spread"))
    env = tag.parallel_env(num_adversaries=1, num_obstacles=0)
    data = walked(env, [None, None], 2, lambda step: step.next_state[2:4], time_limit="rule")
    np.testing.assert_array_equal(data.features[:24], data.observation[0][1:25, 2:4])
    data = walked(spread.env(), [None] * 3, 2, lambda step: step.rewards, time_limit="cut_off")
    assert (data.features.shape, data.truncated.sum()) == ((50, 3, 1), 2)


def test_a_wrapper_records_a_parallel_loop():
    env = envs.recording_env(Walk(), features=lambda step: step.number)
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({"a": 1, "b": 0})
    with pytest.raises(ValueError, match="no step has been recorded"):
        env.rollouts()
    for steps in (3, 0, 1, 2):
        env.reset()
        for _ in range(steps):
            env.set_log_policies({"b": [-1e8, np.log(0.25), np.log(0.75)]})
            env.step({"a": np.array(1), "b": np.int64(0)})
    early = env.rollouts()
    env.step({"a": -1, "b": 1})
    assert early.truncated.tolist() == [False, False, False, True, False, True]
    assert early.final_observations()[1][0].tolist() == [[1, 0], [2, 0]]
    assert early.log_policies[1][0].tolist() == [-np.inf, np.log(0.25), np.log(0.75)]
    late = env.rollouts()
    assert (late.truncated.sum(), late.terminated.sum(), late.action_0[-1]) == (1, 2, 0)
    assert early.observation[0].tolist() == late.observation[0][:6].tolist()


def test_a_wrapper_records_an_aec_loop():
    """Replaying what `record` drew gives the same plays."""
    options = {"features": lambda step: step.rewards["player_0"]}
    expected = envs.record(pettingzoo.make("aec", "classic/connect_four-v3"), [None] * 2, 3, **options)
    env = envs.recording_env(pettingzoo.make("aec", "classic/connect_four-v3"), **options)
    rows = iter(range(len(expected)))
    for _ in range(3):
        env.reset()
        for agent in env.agent_iter():
            if env.last()[2]:
                env.step(None)
                continue
            row, seat = next(rows), env.possible_agents.index(agent)
            env.set_log_policies({agent: expected.log_policies[seat][row]})
            env.step(expected.actions[seat][row])
    assert_same(env.rollouts(), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_wrappers_pass_pettingzoos_own_tests():
    aec = envs.recording_env(pettingzoo.make(*TIC_TAC_TOE), features=lambda step: step.rewards)
    parallel = envs.recording_env(envs.parallel_env("rps"), features=lambda step: step.rewards)
    api_test(aec, 20)
    parallel_api_test(parallel, 20)
    assert aec.rollouts().terminated.any()
    assert parallel.rollouts().terminated.all()


def test_an_error_loses_no_earlier_step():
    env = envs.recording_env(Walk(), features=lambda step: {"x": np.nan if step.number == 1 else 1})
    env.reset()
    with pytest.raises(ValueError, match="'b' chose -1, which its action mask forbids"):
        env.step({"a": 1, "b": -1})
    env.step({"a": 1, "b": 0})
    with pytest.raises(ValueError, match="'x' of features at step 1 of episode 0 has NaN"):
        env.step({"a": 1, "b": 0})
    env.step({"a": 1, "b": 0})
    data = env.rollouts()
    assert (data.truncated.tolist(), data.next_observation[0].tolist()) == ([True], [[1, 0]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": np.log(0.5)}, "not only the chosen one"),
        ({"a": [0, 0.5, 0.5]}, "not logits or the probabilities"),
        ({"a": np.log([0.2, 0.4, 0.4])}, "its mask forbids"),
        ({"a": [-np.inf, 0, -np.inf]}, "give probability 0"),
        ({"z": [0]}, "no agent 'z'"),
        ([0, 0], "dict by agent"),
    ],
)
def test_bad_log_probabilities_are_refused_at_once(given, message):
    env = envs.recording_env(Walk(), features=lambda step: 0)
    env.reset()
    with pytest.raises((ValueError, TypeError), match=message):
        (env.set_log_policies(given), env.step({"a": 1, "b": 1}))


class OneIsCut(Walk):
    def step(self, actions):
        seen, rewards, ended, cut, infos = super().step(actions)
        return seen, rewards, ended, cut | {"a": True}, infos


class Hasty(Walk):
    """Marks its endings as truncations too, and is not zero-sum."""

    def step(self, actions):
        seen, rewards, ended, _, infos = super().step(actions)
        return seen, rewards | {"a": self.time}, ended, ended, infos


def test_doubtful_recordings_are_noted():
    both, sums, length = walked(Hasty(), episodes=20, time_limit="cut_off").notes
    assert "both terminated and truncated" in both
    assert "sum to between 1 and 3" in sums
    assert "lasted 3 steps" in length


def simultaneous_by_mistake():
    env = pettingzoo.make(*TIC_TAC_TOE)
    env.unwrapped.metadata = env.metadata | {"is_parallelizable": True}
    return env


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "rps"}, "must be a PettingZoo"),
        ({"env": Walk(())}, "no possible_agents"),
        ({"env": turn_based_aec_to_parallel(envs.aec_env("rps"))}, "moves are simultaneous"),
        ({"env": simultaneous_by_mistake(), "policies": [None] * 2}, "gets a move within a cycle"),
        ({"env": pettingzoo.make("aec", "classic/rps-v2"), "observation": "state"}, "needs env.state"),
        ({"env": OneIsCut(), "time_limit": "cut_off"}, "'a' was truncated while others played on"),
        ({"env": Hasty()}, "time_limit='rule'"),
        ({"env": Walk(show=lambda places: "text")}, "only numbers"),
        ({"env": Walk(show=lambda places: [np.nan])}, "NaN"),
        (
            {"env": Walk(show=lambda places: np.ones(1 + int(places[0])))},
            r"shape \(2,\), but had shape \(1,\)",
        ),
        ({"env": Walk(show=lambda places: 5, space=spaces.Discrete(2))}, "outside its observation_space"),
        ({"env": Walk([(0, 300)] * 2, show=lambda places: IMAGE), "time_limit": "rule"}, "only 256 steps"),
        ({"env": Walk([(0, 3)] * 3)}, "a list of 3"),
        ({"env": Walk([(0, 3)] * 3), "policies": [None] * 3}, "Return a dict by agent"),
        ({"policies": [lambda seen: [1, 0, 0], None]}, "no probability to any action"),
        ({"policies": [lambda seen: [np.nan, 0, 1], None]}, "NaN"),
        ({"policies": [lambda seen: [0.5, 0.5], None]}, "must be from -1 to 1"),
        ({"time_limit": 25}, "'rule' or 'cut_off'"),
        ({"observation": "global"}, "'own' or 'state'"),
        ({"features": [1]}, "function of one step"),
        ({"features": lambda state, a, b: 1}, "function of one step"),
        ({"features": lambda step: None}, "is None"),
        ({"features": lambda step: {}}, "at least one"),
        ({"features": lambda step: {"x": [1, 2]}}, "must be one number"),
        ({"features": lambda step: {f"x{step.number}": 1}}, "has the names"),
        ({"features": lambda step: {"a": {"x": 1}, "B": {"x": 1}}}, "'B', which is not an agent"),
        ({"features": lambda step: {"a": 1}}, "none for 'b'"),
        ({"features": lambda step: {"a": [1], "b": [1, 2]}}, "arrays of one length"),
        ({"features": lambda step: step.rewards if step.number else 0}, "every call answers by agent"),
        ({"features": lambda step: np.ones((3, 2))}, "with 2 agents"),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        walked(**changes)


def test_plays_keep_the_agents_names(tmp_path):
    data = envs.record(Walk(), [None, None], 2, features=lambda step: step.rewards["a"], seed=0)
    envs.save(data, tmp_path / "plays.npz")
    copies = envs.read_rollouts(tmp_path / "plays.npz"), envs.Rollouts.concatenate([data, data])
    assert [each.seat_names for each in (data, *copies)] == [("a", "b")] * 3
    mixed = envs.Rollouts.concatenate([data, data.replace(seat_names=["b", "a"])])
    assert mixed.seat_names == ("player_0", "player_1")
