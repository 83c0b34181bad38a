"""Agents, tables, best responses and exploitability, against enumeration, closed forms and OpenSpiel."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import entr, softmax

from quantal import agents, envs
from support import RPS, random_game

rng = np.random.default_rng(0)
SMALL = {"states": 3, "m": 2, "n": 2}
GAMES = {
    "one step": random_game(states=2, m=3, horizon=1),
    "finite": random_game(**SMALL, horizon=2, discount=0.9),
    "per step": random_game(
        **SMALL,
        horizon=2,
        weights=rng.normal(size=(2, 3)),
        transitions=rng.dirichlet(np.ones(3), (2, 3, 2, 2)),
    ),
    "masks": random_game(states=3, m=3, n=3, horizon=2, masks=True, terminal=[2]),
    "discounted": random_game(m=3, n=3, horizon=None, discount=0.95, masks=True),
    "ending": random_game(horizon=None, terminal=[0]),
}
every_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
each_seat = pytest.mark.parametrize("seat", [0, 1])
ETA = (1.3, 0.7)


def random_policies(game, seed=1):
    rng = np.random.default_rng(seed)
    return [softmax(np.where(m, rng.normal(size=(game.steps, *m.shape)), -np.inf), -1) for m in game.legal]


def value(game, policies, bonus=(0, 0)):
    """The expected return plus bonus[0] H(mu) - bonus[1] H(nu), by dense policy evaluation."""
    rewards, states, later = game.rewards(), game.shape[0], np.zeros(game.shape[0])
    moves = game.transitions.reshape(-1, *game.shape, states)
    for h in reversed(range(game.steps)):
        mu, nu = policies[0][h], policies[1][h]
        joint = mu[:, :, None] * nu[:, None] * ~game.terminal[:, None, None]
        entropy = (bonus[0] * entr(mu).sum(1) - bonus[1] * entr(nu).sum(1)) * ~game.terminal
        now = (joint * rewards[h % len(rewards)]).sum((1, 2)) + entropy
        chain = game.discount * np.einsum("sab,sabt->st", joint, moves[h % len(moves)])
        later = now + chain @ later if game.horizon else np.linalg.solve(np.eye(states) - chain, now)
    return game.initial @ later


def seated(seat, own, policies):
    return (policies[0], own) if seat else (own, policies[1])


def best_pure(game, seat, policies):
    legal = game.legal[seat]
    choices = product(*[np.flatnonzero(row) for row in legal] * game.steps)
    pure = (np.eye(legal.shape[1])[list(choice)].reshape(game.steps, *legal.shape) for choice in choices)
    return (min if seat else max)(value(game, seated(seat, own, policies)) for own in pure)


def best_soft(game, seat, policies, bonus):
    legal, sign = game.legal[seat], 2 * seat - 1

    def table(logits):
        return softmax(np.where(legal, logits.reshape(game.steps, *legal.shape), -np.inf), -1)

    found = minimize(
        lambda logits: sign * value(game, seated(seat, table(logits), policies), bonus),
        np.zeros(game.steps * legal.size),
    )
    return sign * found.fun


@every_game
def test_hard_responses_match_every_pure_policy_tried(game):
    policies = random_policies(game)
    best = [best_pure(game, seat, policies) for seat in (0, 1)]
    for seat in (0, 1):
        table = agents.best_response(game, seat, policies[1 - seat]).table
        assert value(game, seated(seat, table, policies)) == pytest.approx(best[seat])
        assert set(np.unique(table)) == {0, 1}
    assert agents.exploitability(game, policies) == pytest.approx((best[0] - best[1]) / 2)
    assert agents.payoff(game, policies) == pytest.approx(value(game, policies))


@every_game
def test_soft_responses_match_a_general_optimiser(game):
    policies, bonus = random_policies(game), 1 / np.array(ETA)
    best = [best_soft(game, seat, policies, bonus) for seat in (0, 1)]
    assert agents.exploitability(game, policies, ETA) == pytest.approx((best[0] - best[1]) / 2, abs=1e-4)
    for seat in (0, 1):
        own = bonus * np.eye(2)[seat]
        table = agents.best_response(game, seat, policies[1 - seat], ETA, opponent_entropy=False).table
        reached = value(game, seated(seat, table, policies), own)
        assert reached == pytest.approx(best_soft(game, seat, policies, own), abs=1e-4)


@every_game
def test_the_qre_is_its_own_soft_response(game):
    solved = agents.solve(game, ETA)
    assert agents.exploitability(game, solved, ETA) < 1e-8 < agents.exploitability(game, solved)
    for seat in (0, 1):
        reply = agents.best_response(game, seat, solved, ETA)
        np.testing.assert_allclose(reply.table, solved.policies[seat], atol=1e-8)


@every_game
def test_a_pure_opponent_has_no_entropy(game):
    pure = [agents.best_response(game, seat, random_policies(game)[1 - seat]).table for seat in (0, 1)]
    best = [best_soft(game, seat, pure, (1, 1)) for seat in (0, 1)]
    assert agents.exploitability(game, pure, 1.0) == pytest.approx((best[0] - best[1]) / 2, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_response_is_found_where_every_value_is_zero(seed):
    """Each row and column of the rewards sums to 0, so all that is left of a value is rounding."""
    rewards = np.random.default_rng(seed).normal(size=(5, 3, 3, 1))
    rewards -= rewards.mean(1, keepdims=True)
    rewards -= rewards.mean(2, keepdims=True)
    game = random_game(seed, 5, 3, 3, horizon=None, discount=0.9, features=rewards, weights=[1.0])
    assert agents.exploitability(game, [np.ones(3) / 3] * 2) < 1e-12


def test_soft_responses_to_pure_play_are_found_in_a_patient_game():
    """Entropy adds at most log(5) / eta a step, so a sharp soft response is worth what a pure one is."""
    game = envs.make_game("soccer", discount=0.999)
    pure = [agents.best_response(game, seat, np.full(5, 0.2)) for seat in (0, 1)]
    for eta in (20.0, 1e6):
        extra = agents.exploitability(game, pure, eta) - agents.exploitability(game, pure)
        assert 0 <= extra <= np.log(5) / eta / (1 - 0.999)


@pytest.mark.parametrize(("name", "expected"), [("kuhn_poker", 11 / 24), ("leduc_poker", 2.373611111)])
def test_uniform_poker_has_the_exploitability_that_openspiel_gives(name, expected):
    game = envs.make_game(name)
    uniform = [agents.uniform_agent(game, seat) for seat in (0, 1)]
    assert agents.exploitability(game, uniform) == pytest.approx(expected)


@pytest.mark.parametrize("game", [GAMES["masks"], envs.make_game("kuhn_poker")], ids=["Markov", "tree"])
def test_agents_and_rollouts_earn_the_exact_payoff(game):
    pair = (
        agents.best_response(game, 0, agents.uniform_agent(game, 1), 3.0, seed=0),
        agents.qre_agents(game, 1, 0)[1],
    )
    env, returns = envs.parallel_env(game), np.zeros(5000)
    for episode in range(len(returns)):
        seen, _ = env.reset(seed=None if episode else 0)
        while env.agents:
            seen, rewards, *_ = env.step({name: pair[i](seen[name]) for i, name in enumerate(env.agents)})
            returns[episode] += rewards["player_0"]
    data = agents.rollout(game, pair, 200_000, seed=0)
    for sample in (returns, np.bincount(data.episode, data.reward)):
        assert abs(sample.mean() - agents.payoff(game, pair)) < 4 * sample.std() / len(sample) ** 0.5


def test_exploitability_is_openspiels():
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python import policy
    from open_spiel.python.algorithms.exploitability import exploitability

    payoffs = np.random.default_rng(0).normal(size=(3, 3))
    game = envs.matrix_game(payoffs)
    policies = random_policies(game)
    theirs = pyspiel.convert_to_turn_based(pyspiel.create_matrix_game(payoffs, -payoffs))
    table = policy.TabularPolicy(theirs)
    table.action_probability_array[:] = [policies[state.current_player()][0, 0] for state in table.states]
    assert agents.exploitability(game, policies) == pytest.approx(exploitability(theirs, table))


def test_cross_play_takes_one_seat_of_each_result():
    game = GAMES["finite"]
    sharp, blunt = agents.solve(game, 10.0), agents.solve(game, 0.1)
    expected = value(game, (sharp.policies[0], blunt.policies[1]))
    assert agents.payoff(game, (sharp, blunt)) == pytest.approx(expected)


@every_game
@each_seat
def test_an_agent_reads_step_and_state_from_its_observation(game, seat):
    agent = agents.TabularAgent(game, seat, random_policies(game)[seat])
    steps, states = np.nonzero(np.tile(~game.terminal, (game.steps, 1)))
    found = agent.probabilities(game.simulator.observe(seat, steps, states))
    np.testing.assert_allclose(found, random_policies(game)[seat][steps, states])
    assert agent(game.simulator.observe(seat, 0, -1)) == 0
    assert isinstance(agent, agents.Agent)


def test_agents_draw_their_policy_independently_and_repeat():
    game = envs.matrix_game(RPS * [1, 2, 3])
    seen, (mu, nu) = game.simulator.observe(0, 0, 0), agents.solve(game, 2.0).policies

    def draws(seed, size):
        pair = agents.qre_agents(game, 2.0, seed)
        return [3 * pair[0](seen) + pair[1](seen) for _ in range(size)]

    np.testing.assert_allclose(np.bincount(draws(0, 20_000)) / 20_000, np.outer(mu, nu).ravel(), atol=0.012)
    assert draws(1, 50) == draws(1, 50) != draws(None, 50)


def test_illegal_choices_move_as_in_the_environment():
    game = envs.matrix_game(np.zeros((4, 1)), legal=([[0, 1, 0, 1]], None))
    np.testing.assert_allclose(agents.tabulate(game, 0, [0.1, 0.2, 0.3, 0.4]), [[[0, 0.6, 0, 0.4]]])
    np.testing.assert_allclose(agents.uniform_agent(game, 0).table, [[[0, 0.5, 0, 0.5]]])


def test_any_object_with_probabilities_is_tabulated():
    class Clockwork:
        def probabilities(self, observations):
            return observations[:, -2:]

    expected = np.broadcast_to(np.eye(2)[:, None], (2, 3, 2))
    np.testing.assert_array_equal(agents.tabulate(GAMES["finite"], 0, Clockwork()), expected)


def test_states_that_look_alike_cannot_be_played_differently():
    game = envs.matrix_game(np.stack([RPS * [1, 2, 3], RPS]), observations=np.ones((2, 1)))
    assert agents.uniform_agent(game, 0)([1.0, 1.0]) in range(3)
    with pytest.raises(ValueError, match="have the same observation"):
        agents.qre_agents(game)[0]([1.0, 1.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda game: agents.tabulate(game, 2, [1, 0, 0]), ValueError, "seat is 2"),
        (lambda game: agents.tabulate(game, 0, [1, 0]), ValueError, r"has shape \(2,\)"),
        (lambda game: agents.tabulate(game, 0, [1, 1, 0]), ValueError, "sums to 2"),
        (lambda game: agents.tabulate(game, 0, lambda seen: 0), TypeError, "envs.collect"),
        (lambda game: agents.tabulate(RPS, 0, [1, 0, 0]), TypeError, "game is a ndarray"),
        (lambda game: agents.payoff(game, agents.qre_agents(game)[::-1]), ValueError, "made for player_1"),
        (lambda game: agents.payoff(game, agents.uniform_agent(game, 0)), TypeError, "a pair"),
        (lambda game: agents.uniform_agent(game, 0)([0.5, 1.0]), ValueError, "never sees"),
        (lambda game: agents.uniform_agent(game, 0)(0), ValueError, "never sees"),
        (lambda game: agents.best_response(game, 0, [1, 0, 0], eta=0), ValueError, "eta is 0"),
        (lambda game: agents.SB3Agent(game), TypeError, "PPO, A2C or DQN"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(envs.matrix_game(RPS))


def test_an_agent_of_ones_own_may_have_an_attribute_called_table():
    class Learner:
        table = np.zeros(2)

        def probabilities(self, observations):
            return np.tile([0.2, 0.8], (len(observations), 1))

    np.testing.assert_allclose(agents.tabulate(envs.matrix_game(np.eye(2)), 0, Learner()), [[[0.2, 0.8]]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda game, eq: agents.best_response(game, 0, eq, opponent_entropy=False),
            "only to a soft best response",
        ),
        (lambda game, eq: agents.train(game, opponent_entropy=False), "give seat and opponent"),
        (lambda game, eq: agents.single_env(game, 0, eq, eta=2.0), "does not change an opponent"),
        (lambda game, eq: agents.vector_env(game, 2, 0, eq, eta=2.0), "does not change an opponent"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(call, message):
    game = envs.make_game("linear")
    with pytest.raises(ValueError, match=message):
        call(game, agents.solve(game, 1.0))


def test_a_seat_goes_by_the_games_name_for_it_unless_that_could_be_either():
    game = envs.make_game("penalty_kick").replace(seat_names=["Kicker", "Keeper"])
    assert [agents.uniform_agent(game, name).seat for name in ("Keeper", "player_0")] == [1, 0]
    from_one = game.replace(seat_names=["player_1", "player_2"])  # as in PettingZoo's tic-tac-toe
    assert agents.uniform_agent(from_one, "player_2").seat == 1
    with pytest.raises(ValueError, match="name for seat 0 and its environments' name for seat 1"):
        agents.uniform_agent(from_one, "player_1")
