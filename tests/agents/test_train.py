"""The learners, against the exact QRE and exact best responses; and saved policies."""

import random
import subprocess
import sys

import numpy as np
import pytest

from quantal import agents, envs
from support import RPS, random_game

STEERED = np.broadcast_to(np.eye(3)[:, None], (3, 3, 2, 3))  # player 0's action is the next state
GAMES = {
    "one step": random_game(horizon=1),
    "finite": random_game(states=3, transitions=STEERED),
    "masks": random_game(m=3, n=3, masks=True, terminal=[3]),
    "discounted": random_game(states=3, horizon=None, discount=0.6, transitions=STEERED),
    "ending": random_game(horizon=None, terminal=[0]),
}
every_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
ETA = (1.5, 0.7)


@pytest.fixture
def torch():
    pytest.importorskip("stable_baselines3")
    return pytest.importorskip("torch")


def distance(game, first, second):
    """The mean TV over the seats, steps and states that are not terminal."""
    return np.mean([abs(a - b).sum(-1)[:, ~game.terminal] / 2 for a, b in zip(first, second, strict=True)])


@every_game
def test_minimax_q_reaches_the_qre(game):
    learned = agents.train(game, ETA, 300_000, 0, method="minimax_q", checkpoints=2)
    assert distance(game, learned.policies, agents.solve(game, ETA).policies) < 0.01


@pytest.mark.parametrize("method", ["minimax_q", "ppo"])
def test_a_constant_in_every_reward_does_no_harm(method):
    if method == "ppo":
        pytest.importorskip("stable_baselines3")
    game = random_game(horizon=None, discount=0.9)
    raised = game.replace(known_reward=np.full(game.shape, 100.0))
    learned = agents.train(raised, ETA, 200_000, 0, method=method, checkpoints=1)
    assert distance(game, learned.policies, agents.solve(game, ETA).policies) < 0.03


@every_game
def test_ppo_self_play_reaches_the_qre(game, torch):
    learned = agents.train(game, ETA, 300_000, 0, checkpoints=2)
    assert distance(game, learned.policies, agents.solve(game, ETA).policies) < 0.03
    assert learned.curve.regularised[-1] < 0.02 * learned.curve.regularised[0]
    assert not any(table[:, ~legal].any() for table, legal in zip(learned.policies, game.legal, strict=True))


def fork():
    """Without rewards, player 0 picks between a state with one legal action and a state with four."""
    moves = np.zeros((3, 4, 1, 3))
    moves[:, 0, :, 1] = moves[:, 1:, :, 2] = 1
    legal = [[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]]
    return envs.MarkovGame(np.zeros((3, 4, 1, 0)), None, moves, 2, initial=[1, 0, 0], legal=(legal, None))


@pytest.mark.parametrize(
    ("method", "expected"), [("ppo", 4 / 5), ("minimax_q", 4 / 5), ("ent_coef_ppo", 1 / 2)]
)
def test_ent_coef_misses_the_entropy_of_later_steps(method, expected, torch):
    """The QRE is uniform over the five paths, while an entropy bonus evens out each step alone."""
    learned = agents.train(fork(), 1.0, 100_000, 0, method=method, checkpoints=1)
    assert learned.policies[0][0, 0, 1] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("seat", "entropy"), [(0, True), (1, True), (0, False)])
def test_one_seat_learns_the_soft_best_response(seat, entropy, torch):
    game = GAMES["finite"]
    opponent = agents.solve(game, 3.0)
    learned = agents.train(game, ETA, 200_000, 0, seat=seat, opponent=opponent, opponent_entropy=entropy)
    reply = agents.best_response(game, seat, opponent, ETA, opponent_entropy=entropy)
    assert distance(game, [learned.policies[seat]], [reply.table]) < 0.02
    np.testing.assert_allclose(learned.policies[1 - seat], opponent.policies[1 - seat])
    assert 0 < learned.curve.regularised[-1] < 0.03 * learned.curve.regularised[0]


def test_plain_ppo_learns_the_pure_best_response(torch):
    game = envs.matrix_game(1e4 * RPS)
    learned = agents.train(game, 1.0, 50_000, 0, method="plain_ppo", seat=1, opponent=[0.5, 0.25, 0.25])
    assert learned.policies[1][0, 0, 1] > 0.99  # paper, against mostly rock
    assert learned.curve.unregularised[0] == pytest.approx(2500, rel=0.02)


def test_networks_run_only_where_needed_with_the_same_result(monkeypatch, torch):
    expected = agents.train(GAMES["finite"], 1.0, 500, 0).policies
    monkeypatch.setattr("quantal.agents.learners._ppo.PIECE", 2)
    assert distance(GAMES["finite"], agents.train(GAMES["finite"], 1.0, 500, 0).policies, expected) < 1e-4


@pytest.mark.parametrize("method", ["ppo", "minimax_q"])
def test_a_seed_repeats_and_global_state_is_left_alone(method, torch, capfd):
    def global_state():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy, torch.get_rng_state().numpy(), torch.get_num_threads()

    def run(seed, **options):
        return agents.train(GAMES["finite"], 1.0, 1000, seed, method=method, **options)

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before, first = global_state(), run(None)
    np.testing.assert_equal(global_state(), before)
    torch.set_num_threads(threads)
    with torch.no_grad():
        np.testing.assert_equal(run(first.settings["seed"], checkpoints=3).policies, first.policies)
    assert not np.array_equal(run(None).policies[0], first.policies[0])
    assert capfd.readouterr() == ("", "")


def test_the_curve_runs_from_the_start_to_the_result():
    game = GAMES["finite"]
    learned = agents.train(game, 2.0, 6400, 0, method="minimax_q", checkpoints=4, n_envs=100)
    assert learned.curve.steps.tolist() == [0, 1600, 3200, 4800, 6400]
    uniform = agents.uniform_agent(game, 0), agents.uniform_agent(game, 1)
    assert learned.curve.regularised[0] == agents.exploitability(game, uniform, 2.0)
    assert learned.curve.unregularised[-1] == agents.exploitability(game, learned)
    assert learned.settings["n_envs"] == 100
    assert "minimax_q" in repr(learned)


def test_without_torch_minimax_q_runs_and_ppo_says_what_to_install():
    script = """
import sys
sys.modules["torch"] = None
from quantal import agents, envs
print(agents.train(envs.matrix_game([[1, 0], [0, 2]]), steps=100, method="minimax_q"))
agents.train(envs.matrix_game([[1, 0], [0, 2]]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Learned by minimax_q" in done.stdout
    assert 'pip install ".[learn]"' in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "minimax"}, "did you mean 'minimax_q'"),
        ({"learnin_rate": 1}, "did you mean 'learning_rate'"),
        ({"learning_rate": float("nan")}, "learning_rate is nan"),
        ({"gae_lambda": 2}, "from 0 to 1"),
        ({"n_envs": 0}, "n_envs is 0"),
        ({"n_steps": 10**12, "steps": 10**13}, "GiB"),
        ({"steps": 0}, "steps is 0"),
        ({"eta": -1}, "eta is -1"),
        ({"seat": 0}, "both seat and opponent"),
        ({"seat": 0, "opponent": [1, 0], "method": "minimax_q"}, "learns both seats"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        agents.train(GAMES["finite"], **options)


def test_saved_policies_come_back_exactly_as_plain_arrays(tmp_path):
    game, path = GAMES["masks"], tmp_path / "learned.npz"
    learned = agents.train(game, steps=1000, method="minimax_q")
    agents.save_policies(game, learned, path)
    np.testing.assert_allclose(
        agents.read_policies(path, game.replace(weights=None)), learned.policies, 1e-15
    )
    with np.load(path) as arrays:
        np.testing.assert_array_equal(arrays["curve.regularised"], learned.curve.regularised)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (envs.matrix_game(RPS[:2]), r"has shape \(1, 1, 3\)"),
        (envs.matrix_game(RPS, action_labels=(None, list("rsp"))), "label 'p' where the game has 's'"),
        (envs.matrix_game(RPS, legal=([[1, 0, 1]], None)), "illegal"),
    ],
)
def test_policies_of_another_game_are_refused(tmp_path, other, message):
    game = envs.matrix_game(RPS, action_labels=(list("rps"), list("rps")))
    agents.save_policies(game, agents.solve(game), tmp_path / "rps.npz")
    with pytest.raises(ValueError, match=message):
        agents.read_policies(tmp_path / "rps.npz", other)
