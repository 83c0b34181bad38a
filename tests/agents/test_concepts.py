"""The named concepts: their equations written out plainly, Gambit's values, and finite differences."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import entr, softmax

from quantal import agents, envs
from support import central_differences, random_game
from tree_support import random_description, random_tree

ETA = (1.5, 2.5)
OTHERS = ["discrete_choice", "agent"]
NAMES = ["regularised", *OTHERS]


def per_step_game():
    rng = np.random.default_rng(3)
    moves = rng.dirichlet(np.full(4, 0.3), (3, 4, 3, 2))
    return random_game(3, weights=rng.normal(size=(3, 3)), transitions=moves, discount=0.9)


def ring_game(states=160):
    """Too many states for a dense system. Each pair of actions moves its own distance round a ring."""
    rng = np.random.default_rng(5)
    targets = (np.arange(states)[:, None] + [-7, -1, 1, 20]) % states
    moves = sparse.csr_array((np.ones(4 * states), targets.ravel(), np.arange(4 * states + 1)))
    return envs.MarkovGame(rng.normal(size=(states, 2, 2, 2)), [1.0, -0.5], moves, discount=0.8)


MARKOV = {
    "horizon": random_game(0, discount=0.9),
    "masks and an end": random_game(1, states=5, horizon=4, masks=True, terminal=[2], discount=0.95),
    "per step": per_step_game(),
    "stationary": random_game(2, horizon=None, discount=0.8, masks=True),
    "undiscounted": random_game(4, states=5, horizon=None, terminal=[0]),
}
each_game = pytest.mark.parametrize("game", MARKOV.values(), ids=MARKOV)


def flat(tables):
    """Both players' tables in one, with 0 for -inf."""
    joined = np.concatenate([table.reshape(-1, *table.shape[3:]) for table in tables])
    return np.where(joined > -np.inf, joined, 0.0)


def markov_responses(game, policies, eta, own_entropy):
    """Each player's logit response to its values of `policies`, and player 0's values at the start."""
    moves = game.kernel.toarray().reshape(-1, *game.shape, game.shape[0])
    rewards, values = game.rewards(), np.zeros((2, game.shape[0]))
    responses = [np.empty(policy.shape) for policy in policies]
    for h in reversed(range(game.horizon)) if game.horizon else [0] * 400:
        mu, nu = policies[0][h], policies[1][h]
        paid, onward = rewards[h % len(rewards)], game.discount * moves[h % len(moves)]
        gains = (
            np.einsum("sab,sb->sa", paid + onward @ values[0], nu) * ~game.terminal[:, None],
            np.einsum("sab,sa->sb", -paid + onward @ values[1], mu) * ~game.terminal[:, None],
        )
        for i, own in enumerate((mu, nu)):
            responses[i][h] = softmax(np.where(game.legal[i], eta[i] * gains[i], -np.inf), axis=1)
            values[i] = np.sum(own * gains[i] + own_entropy * entr(own) / eta[i], axis=1) * ~game.terminal
    return responses, values[0]


@pytest.mark.parametrize("concept", OTHERS)
@pytest.mark.parametrize("eta", [ETA, (300.0, 500.0)])
@each_game
def test_markov_play_is_a_logit_response_to_each_players_own_values(game, eta, concept):
    found = agents.solve(game, eta, concept)
    responses, values = markov_responses(game, found.policies, eta, concept == "discrete_choice")
    np.testing.assert_allclose(flat(found.policies), flat(responses), atol=1e-9)
    np.testing.assert_allclose(found.values[0], values, atol=1e-9)
    assert found.value == pytest.approx(game.initial @ values)
    assert found.residual < 1e-8
    assert found.concept.name == concept


@pytest.mark.parametrize("concept", OTHERS)
def test_a_large_stationary_game_meets_the_equations_and_has_exact_derivatives(concept):
    game = ring_game()
    found = agents.solve(game, ETA, concept)
    responses, _ = markov_responses(game, found.policies, ETA, concept == "discrete_choice")
    np.testing.assert_allclose(flat(found.policies), flat(responses), atol=1e-9)
    expected = central_differences(
        lambda w: flat(agents.solve(game.replace(weights=w), ETA, concept).log_policies), game.weights
    )
    np.testing.assert_allclose(flat(found.jacobian()), expected, atol=1e-6)
    given = [np.random.default_rng(0).normal(size=policy.shape) for policy in found.policies]
    gradient = found.concept.vjp(game, np.stack([game.rewards(), -game.rewards()]), ETA, given)["rewards"]
    in_weights = np.tensordot(gradient[0, 0] - gradient[1, 0], game.features, 3)
    np.testing.assert_allclose(in_weights, flat(given) @ expected, atol=1e-5)


def tree_responses(description, game, policies, eta):
    """The logit response at each information set to the payoffs expected there, by walking the tree."""
    totals, reaches = ([np.zeros(legal.shape) for legal in game.legal] for _ in range(2))
    weights = dict(zip(game.feature_names, game.weights, strict=True))

    def value(node, reach):
        if "chance" in node:
            return sum(p * value(child, reach * p) for p, child in node["chance"])
        if "actions" not in node:
            return node["payoff"] + sum(weights[name] * x for name, x in node["features"].items())
        seat, mean = node["seat"], 0.0
        for action, child in node["actions"].items():
            place = game.locate(seat, node["infoset"], action)
            after = value(child, reach * policies[seat][0][place])
            totals[seat][place] += reach * after
            reaches[seat][place] += reach
            mean += policies[seat][0][place] * after
        return mean

    payoff, responses = value(description, 1.0), []
    for seat, (legal, gain) in enumerate(zip(game.legal, (eta[0], -eta[1]), strict=True)):
        means = totals[seat] / np.where(reaches[seat] > 0, reaches[seat], 1)
        responses.append(softmax(np.where(legal, gain * means, -np.inf), axis=1)[None])
    return responses, payoff


@pytest.mark.parametrize(("seed", "depth"), [*((seed, 4) for seed in range(8)), (1, 7)])
def test_agents_in_a_tree_respond_to_the_payoffs_that_they_expect(seed, depth):
    description = random_description(np.random.default_rng(seed), depth)
    game = envs.TreeGame(description, [1.0, -0.5])
    found = agents.solve(game, ETA, "agent")
    responses, payoff = tree_responses(description, game, found.policies, ETA)
    np.testing.assert_allclose(flat(found.policies), flat(responses), atol=1e-10)
    assert (found.value, *found.payoffs) == pytest.approx((payoff, payoff, -payoff))


def centipede():
    """Fey, McKelvey and Palfrey's six-move constant-sum centipede, as in Gambit's `centcs6.efg`."""
    node = 2.92
    for move, taken in reversed(list(enumerate([1.60, 1.20, 2.30, 0.68, 2.69, 0.38]))):
        node = {"seat": move % 2, "infoset": move, "actions": {"take": taken, "pass": node}}
    return envs.TreeGame(node)


def test_the_centipede_has_gambits_agent_qre():
    assert agents.solve(centipede(), 1.0, "agent").policies[0][0, 0, 0] == pytest.approx(0.537175, abs=5e-7)


def test_a_set_behind_a_chance_of_0_is_played_as_if_that_chance_were_tiny():
    def game(p):
        def choice(name, gain):
            return {"seat": 0, "infoset": name, "actions": {"a": gain, "b": 0}}

        dealt = {"chance": [(0.25, choice("rare", 4)), (0.75, choice("rare", -1))]}
        rare = {"seat": 1, "infoset": "wait", "actions": {"wait": dealt}}
        return envs.TreeGame(
            {"chance": [(1 - 2 * p, choice("usual", 1)), (p, choice("usual", 9)), (p, rare)]}
        )

    never, seldom = (agents.solve(game(p), 1.0, "agent").policies[0] for p in (0.0, 1e-12))
    np.testing.assert_allclose(never, seldom, atol=1e-10)


DIFFERENTIATED = [
    *(pytest.param(game, name, id=f"{key}, {name}") for key, game in MARKOV.items() for name in OTHERS),
    *(pytest.param(random_tree(seed, depth=d), "agent", id=f"tree {seed}") for seed, d in ((0, 4), (1, 7))),
    pytest.param(MARKOV["per step"], "regularised", id="regularised"),
]


@pytest.mark.parametrize(("game", "concept"), DIFFERENTIATED)
def test_derivatives_in_the_weights_and_etas_match_finite_differences(game, concept):
    def logs(weights, eta):
        return flat(agents.solve(game.replace(weights=weights), eta, concept).log_policies)

    found, rng = agents.solve(game, ETA, concept), np.random.default_rng(0)
    in_weights = central_differences(lambda weights: logs(weights, ETA), game.weights)
    in_eta = central_differences(lambda eta: logs(game.weights, eta), ETA)
    np.testing.assert_allclose(flat(found.jacobian()), in_weights, atol=1e-6)

    rewards, direction = np.stack([game.rewards(), -game.rewards()]), rng.normal(size=game.weights.shape)
    change = game.rewards(direction) - game.rewards(0 * direction)
    moved = found.concept.jvp(
        game, rewards, ETA, {"rewards": np.stack([change, -change]), "eta": [1.0, -2.0]}
    )
    along = np.tensordot(in_weights, direction, direction.ndim)
    np.testing.assert_allclose(flat(moved), along + in_eta @ [1.0, -2.0], atol=1e-6)

    given = [rng.normal(size=policy.shape) for policy in found.policies]
    gradient = found.concept.vjp(game, rewards, ETA, given)
    assert np.vdot(gradient["rewards"], [change, -change]) == pytest.approx(flat(given) @ along, abs=1e-6)
    np.testing.assert_allclose(gradient["eta"], flat(given) @ in_eta, atol=1e-6)
    np.testing.assert_array_equal(
        flat(found.concept.log_policies(game, rewards, ETA)), logs(game.weights, ETA)
    )


def with_inputs(game, concept, frozen_seat):
    """A solver, and values for all its inputs that are not the game's own."""
    rng = np.random.default_rng(1)
    solver = agents.solve(game, 1.0, concept).concept.solver(game, game.kernel, frozen_seat)
    inputs = {
        "discount": np.array([0.85]),
        "transitions": game.kernel.data * rng.uniform(0.9, 1, game.kernel.nnz),
    }
    if frozen_seat is not None:
        legal = game.legal[frozen_seat]
        table = legal * rng.uniform(0.2, 1, (game.steps, *legal.shape))
        inputs["opponent"] = (table / table.sum(axis=2, keepdims=True)).ravel()
    return solver, inputs


@pytest.mark.parametrize(
    ("concept", "frozen"), [("discrete_choice", None), *(("agent", s) for s in (None, 0, 1))]
)
@each_game
def test_gradients_in_the_discount_transitions_and_opponent_match_finite_differences(game, concept, frozen):
    (solver, inputs), rng = with_inputs(game, concept, frozen), np.random.default_rng(2)
    altered = solver.altered(**inputs)
    solution, given = altered.solve(game.rewards(), ETA), rng.normal(size=solver.size)
    if frozen is not None:
        solver.split(given)[frozen][:] = 0
        np.testing.assert_allclose(solver.split(solution.policies)[frozen].ravel(), inputs["opponent"])
    gradient = altered.vjp(solution, given)
    for name, value in inputs.items():
        direction = value * rng.normal(size=value.shape)

        def logs(x, name=name, value=value, direction=direction):
            found = altered.altered(**{name: value + x * direction}).solve(game.rewards(), ETA).log_policies
            return np.where(found > -np.inf, found, 0.0)

        expected = central_differences(logs, 0.0)
        assert gradient.inputs[name] @ direction == pytest.approx(given @ expected, abs=1e-6)
        if name == "discount":
            np.testing.assert_allclose(
                altered.input_jacobian(solution, name) @ direction, expected, atol=1e-6
            )


@pytest.mark.parametrize("concept", OTHERS)
@pytest.mark.parametrize("seat", [0, 1])
@each_game
def test_the_answer_to_a_frozen_seat_of_an_equilibrium_is_its_other_seat(game, seat, concept):
    found = agents.solve(game, ETA, concept)
    solver = found.concept.solver(game, None, seat).altered(opponent=found.policies[seat].ravel())
    answer = solver.split(solver.solve(game.rewards(), ETA).policies)
    np.testing.assert_allclose(flat(answer), flat(found.policies), atol=1e-9)


@pytest.mark.parametrize("concept", OTHERS)
def test_the_ending_of_a_game_is_played_as_in_the_whole(concept):
    game = per_step_game().replace(weights=[1.0, 2.0, -1.0])
    found = agents.solve(game, ETA, concept)
    ending = found.solver.ending(2)
    logs = ending.split(ending.solve(game.rewards(), ETA).log_policies)
    np.testing.assert_allclose(flat(logs), flat([table[1:] for table in found.log_policies]), atol=1e-12)


def test_the_concepts_play_alike_in_one_step_and_count_their_own_entropies():
    game = random_game(horizon=1, masks=True)
    regularised, discrete, agent = (agents.solve(game, ETA, name) for name in NAMES)
    for other in (discrete, agent):
        np.testing.assert_array_equal(flat(other.log_policies), flat(regularised.log_policies))
    own, opponents = (game.initial @ entr(policy[0]).sum(axis=1) for policy in agent.policies)
    assert agent.value == pytest.approx(agent.payoff)
    assert discrete.value == pytest.approx(agent.payoff + own / ETA[0])
    assert regularised.value == pytest.approx(discrete.value - opponents / ETA[1])


def test_a_matrix_game_written_as_a_tree_has_the_same_agent_qre():
    table = np.random.default_rng(0).normal(size=(3, 4))
    rows = [{"seat": 1, "infoset": "b", "actions": dict(enumerate(row))} for row in table.tolist()]
    tree = envs.TreeGame({"seat": 0, "infoset": "a", "actions": dict(enumerate(rows))})
    matrix = agents.solve_matrix(table, (30.0, 50.0))
    found = agents.solve(tree, (30.0, 50.0), "agent")
    np.testing.assert_allclose(flat(found.log_policies), np.concatenate(matrix.log_policies), atol=1e-9)
    np.testing.assert_allclose(found.payoffs, matrix.payoffs)


def test_a_batch_of_matrices_has_a_payoff_for_each_player():
    found = agents.solve_matrix(np.ones((5, 4, 2, 3)))
    np.testing.assert_allclose(found.payoffs, np.broadcast_to([1.0, -1.0], (5, 4, 2)))


def test_agents_play_the_concept_that_is_asked_for():
    first, _ = agents.qre_agents(centipede(), concept="agent")
    assert first.table[0, 0, 0] == pytest.approx(0.537175, abs=5e-7)


def test_other_spellings_and_the_repr():
    game = MARKOV["horizon"]
    assert agents.solve(game, concept="regularized").concept is agents.solve(game).concept
    assert "under 'discrete_choice' at eta 1: value" in repr(agents.solve(game, concept="discrete-choice"))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"concept": "Agents"}, ValueError, "did you mean 'agent'"),
        ({"concept": ""}, ValueError, "choose from: 'regularised'"),
        ({"concept": agents.Concept}, TypeError, r"pass an instance, Concept\(\)"),
        ({"concept": 3}, TypeError, "concept is a int"),
        ({"concept": "discrete_choice"}, ValueError, "for Markov games, and this game is a tree"),
        ({"parameters": {"tau": 1.0}}, ValueError, "has no parameters"),
        ({"concept": "agent", "eta": 1e4, "max_iterations": 2}, agents.ConvergenceError, "max_iterations=2"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(options, error, words):
    with pytest.raises(error, match=words):
        agents.solve(centipede(), **options)


def test_a_named_concept_refuses_rewards_that_are_not_zero_sum():
    game = MARKOV["horizon"]
    with pytest.raises(ValueError, match="must be zero-sum"):
        agents.solve(game).concept.log_policies(game, np.stack([game.rewards()] * 2), ETA)


def test_games_past_the_limits_are_refused():
    wide = envs.MarkovGame(np.zeros((1, 6000, 1, 0)), horizon=2)
    with pytest.raises(ValueError, match="too large for this concept"):
        agents.solve(wide, concept="agent")
    node = 0.0
    for move in range(700):
        node = {"seat": move % 2, "infoset": move, "actions": {"take": 1.0, "pass": node}}
    with pytest.raises(ValueError, match="too large for agent QRE"):
        agents.solve(envs.TreeGame(node), concept="agent")


@pytest.mark.parametrize("concept", NAMES)
def test_a_game_without_features_has_an_empty_jacobian(concept):
    game = envs.matrix_game(np.eye(2), horizon=None, discount=0.5)
    assert agents.solve(game, concept=concept).jacobian()[0].shape == (1, 1, 2, 0)


def test_a_tree_with_sparse_factors_has_exact_derivatives_both_ways():
    """One-card poker of this size is solved in an elimination order of its own."""
    game = envs.make_game("one_card_poker", cards=40)
    found, rng = agents.solve(game, 1.0, "agent"), np.random.default_rng(0)
    direction = rng.normal(size=game.weights.shape)
    up, down = (
        agents.solve(game.replace(weights=game.weights + step * direction), 1.0, "agent")
        for step in (1e-5, -1e-5)
    )
    change = (up.solution.log_policies - down.solution.log_policies) / 2e-5
    forward = np.concatenate([(each @ direction).ravel() for each in found.jacobian()])
    np.testing.assert_allclose(forward, change, atol=1e-6)
    cotangent = rng.normal(size=change.shape)
    backward = found.solver.vjp(found.solution, cotangent).rewards
    assert np.sum(backward * (game.features @ direction)) == pytest.approx(cotangent @ change, abs=1e-5)
