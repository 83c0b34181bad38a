"""General-sum games: their equations written out plainly, Gambit, and finite differences."""

import itertools

import numpy as np
import pytest
from scipy.special import entr, log_softmax, softmax

from general_sum_robustness import study
from quantal import agents, envs
from support import central_differences, general_game, three_player_tree

ETA = (1.5, 2.5, 0.7)
MARKOV = {
    "one step": general_game(0, horizon=1, transitions=None, masks=True),
    "horizon": general_game(1, states=4, masks=True, terminal=[2], discount=0.9),
    "per step": general_game(2, weights=[[1.0, -1.0], [0.5, 0.2], [0.0, 1.0]]),
    "stationary": general_game(3, horizon=None, discount=0.8),
    "undiscounted": general_game(4, states=4, horizon=None, masks=True, terminal=[0]),
}
CASES = [
    *(
        pytest.param(game, concept, id=f"{key}, {concept}")
        for key, game in MARKOV.items()
        for concept in ("discrete_choice", "agent")
    ),
    pytest.param(three_player_tree(), "agent", id="tree"),
]


def flat(tables):
    joined = np.concatenate([table.reshape(-1, *table.shape[3:]) for table in tables])
    return np.where(joined > -np.inf, joined, 0.0)


def action_values(game, policies, bonuses):
    """For each of three players (steps, S, actions), and (3, S) at the start, with `bonuses` in each step."""
    moves = np.zeros((*game.shape, game.shape[0])) if game.kernel is None else game.kernel.toarray()
    rewards, values = game.player_rewards(), np.zeros((3, game.shape[0]))
    found = [np.empty(policy.shape) for policy in policies]
    for h in reversed(range(game.horizon)) if game.horizon else [0] * 200:
        later = np.einsum("sabct,it->isabc", moves.reshape(*game.shape, -1), values)
        q = (rewards[:, h % rewards.shape[1]] + game.discount * later) * game.live
        x, y, z = (policy[h] for policy in policies)
        found[0][h] = np.einsum("sabc,sb,sc->sa", q[0], y, z)
        found[1][h] = np.einsum("sabc,sa,sc->sb", q[1], x, z)
        found[2][h] = np.einsum("sabc,sa,sb->sc", q[2], x, y)
        each = [np.sum(p[h] * gains[h] + b[h], axis=1) for p, gains, b in zip(policies, found, bonuses)]  # noqa: B905
        values = np.array(each) * ~game.terminal
    return found, values


@pytest.mark.parametrize("scale", [1.0, 100.0])
@pytest.mark.parametrize(("game", "concept"), CASES[:-1])
def test_each_player_makes_a_logit_response_to_its_own_values(game, concept, scale):
    found = agents.solve(game, scale * np.array(ETA), concept)
    bonuses = [(concept != "agent") * entr(p) / eta for p, eta in zip(found.policies, found.eta, strict=True)]
    gains, values = action_values(game, found.policies, bonuses)
    for policy, own, legal, eta in zip(found.policies, gains, game.legal, found.eta, strict=True):
        np.testing.assert_allclose(policy, softmax(np.where(legal, eta * own, -np.inf), axis=2), atol=1e-9)
    np.testing.assert_allclose(found.values[0], values[0], atol=1e-9)
    _, plain = action_values(game, found.policies, [0 * bonus for bonus in bonuses])
    np.testing.assert_allclose(found.payoffs, plain @ game.initial, atol=1e-9)
    assert found.residual < 1e-9


@pytest.mark.parametrize(("game", "concept"), CASES)
def test_derivatives_in_the_weights_and_etas_match_finite_differences(game, concept):
    def logs(weights, eta):
        return flat(agents.solve(game.replace(weights=weights), eta, concept).log_policies)

    found, rng = agents.solve(game, ETA, concept), np.random.default_rng(0)
    in_weights = central_differences(lambda weights: logs(weights, ETA), game.weights)
    in_eta = central_differences(lambda eta: logs(game.weights, eta), ETA)
    np.testing.assert_allclose(flat(found.jacobian()), in_weights, atol=1e-6)

    rewards, direction = game.player_rewards(), rng.normal(size=game.weights.shape)
    change = game.player_rewards(direction) - game.player_rewards(0 * direction)
    along = np.tensordot(in_weights, direction, direction.ndim)
    moved = found.concept.jvp(game, rewards, ETA, {"rewards": change, "eta": [1.0, -2.0, 0.5]})
    np.testing.assert_allclose(flat(moved), along + in_eta @ [1.0, -2.0, 0.5], atol=1e-6)

    given = [rng.normal(size=policy.shape) for policy in found.policies]
    gradient = found.concept.vjp(game, rewards, ETA, given)
    assert np.vdot(gradient["rewards"], change) == pytest.approx(flat(given) @ along, abs=1e-6)
    np.testing.assert_allclose(gradient["eta"], flat(given) @ in_eta, atol=1e-6)


@pytest.mark.parametrize("name", ["horizon", "stationary"])
def test_gradients_in_the_discount_and_transitions_match_finite_differences(name):
    game, rng = MARKOV[name], np.random.default_rng(0)
    inputs = {"discount": np.array([0.85]), "transitions": 0.9 * game.kernel.data}
    solver = agents.solve(game).solver.altered(**inputs)
    solution, given = solver.solve(game.player_rewards(), ETA), rng.normal(size=solver.size)
    gradient = solver.vjp(solution, given)
    for key, value in inputs.items():
        direction = value * rng.normal(size=value.shape)

        def logs(x, key=key, value=value, direction=direction):
            found = solver.altered(**{key: value + x * direction}).solve(solution.rewards, ETA)
            return flat([found.log_policies])

        expected = central_differences(logs, 0.0)
        assert gradient.inputs[key] @ direction == pytest.approx(given @ expected, abs=1e-6)
        if key == "discount":
            np.testing.assert_allclose(solver.input_jacobian(solution, key) @ direction, expected, atol=1e-6)


@pytest.mark.parametrize("seat", range(3))
@pytest.mark.parametrize("game", MARKOV.values(), ids=MARKOV)
def test_a_soft_best_response_to_discrete_choice_play_is_that_play(game, seat):
    found = agents.solve(game, ETA)
    policy, value = found.solver.best_response(game.player_rewards()[seat], seat, found.policies, ETA[seat])
    np.testing.assert_allclose(policy, found.policies[seat], atol=1e-9)
    assert value == pytest.approx(found.solution.own_values[0, seat] @ game.initial)


@pytest.mark.parametrize("seat", range(3))
@pytest.mark.parametrize("game", [MARKOV["stationary"], three_player_tree()], ids=["stationary", "tree"])
def test_a_pure_best_response_is_the_best_of_all_pure_policies(game, seat):
    found, own = agents.solve(game, ETA), game.player_rewards()[seat]
    policy, value = found.solver.best_response(own, seat, found.policies)

    def paid(policy):
        return found.solver.payoff([*found.policies[:seat], policy, *found.policies[seat + 1 :]], own)

    choices = itertools.product(*map(np.flatnonzero, game.legal[seat]))
    best = max(paid(np.eye(policy.shape[2])[None, list(choice)]) for choice in choices)
    assert (value, paid(policy)) == pytest.approx((best, best))


def test_the_default_concept_follows_the_game():
    games = [envs.make_game("rps"), MARKOV["stationary"], three_player_tree()]
    found = [agents.solve(game) for game in games]
    assert [each.concept.name for each in found] == ["regularised", "discrete_choice", "agent"]
    assert [each.selection for each in found] == ["unique", "principal", "principal"]
    with pytest.raises(ValueError, match="'regularised' is for two-player zero-sum games"):
        agents.solve(games[1], concept="regularised")
    with pytest.raises(ValueError, match="a list of 3 with one for each seat"):
        agents.solve(games[1], (1.0, 2.0))


def test_a_zero_sum_game_with_an_axis_of_players_is_played_alike():
    for game in (envs.make_game("patrol"), envs.make_game("kuhn_poker")):
        plain, general = (agents.solve(each, 2.0, "agent") for each in (game, game.as_general_sum()))
        np.testing.assert_allclose(flat(general.policies), flat(plain.policies), atol=1e-9)
        np.testing.assert_allclose(general.payoffs, plain.payoffs, atol=1e-9)


class Naive(agents.Concept):
    """Each of three players answers others who play at random."""

    def log_policies(self, game, rewards, eta):
        others = [(-2, -1), (-3, -1), (-3, -2)]
        return [log_softmax(eta[i] * rewards[i].mean(axis=others[i]), axis=-1) for i in range(3)]


def test_a_users_concept_takes_several_players():
    game = general_game(states=1, horizon=1, transitions=None)
    found = agents.solve(game, ETA, Naive())
    expected = central_differences(
        lambda w: flat(agents.solve(game.replace(weights=w), ETA, Naive()).log_policies), game.weights
    )
    np.testing.assert_allclose(flat(found.jacobian()), expected, atol=1e-7)
    given = np.random.default_rng(0).normal(size=found.solver.size)
    in_rewards = found.solver.vjp(found.solution, given).rewards
    np.testing.assert_allclose(np.tensordot(in_rewards[:, 0], game.features, 5), given @ expected, atol=1e-7)
    policies = [policy[0, 0] for policy in found.policies]
    paid = np.einsum("iabc,a,b,c", game.player_rewards()[:, 0, 0], *policies)
    np.testing.assert_allclose(found.payoffs, paid)


def test_random_games_of_every_kind_are_solved():
    assert max(shares.max() for shares in study(2100, seed=1, batch=100).values()) < 1
