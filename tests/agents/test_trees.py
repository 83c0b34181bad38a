"""Tree games and their solver."""

import copy
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from quantal import agents, envs
from quantal.agents.equilibrium import solver_for
from quantal.envs import leaf_chances
from quantal.envs.games.featurized_rps import featurized_rps
from quantal.envs.games.kuhn_poker import kuhn_poker
from quantal.envs.games.leduc_poker import leduc_poker
from quantal.envs.games.one_card_poker import one_card_poker
from quantal.envs.games.security import security
from quantal.envs.storage import load
from support import DATA, central_differences, needs_data
from tree_support import random_description, random_tree

ETA = (2.0, 0.7)


def move(seat, infoset, **actions):
    return {"seat": seat, "infoset": infoset, "actions": actions}


def normal_form(root, weights):
    """The reduced normal form, straight from the description."""

    def children(node):
        return [child for _, child in node.get("chance", [])] + list(node.get("actions", {}).values())

    def plans(seat, frontier, chosen):
        if not frontier:
            return [chosen]
        node, *rest = frontier
        if node.get("seat") != seat:
            return plans(seat, children(node) + rest, chosen)
        key = node["infoset"]
        options = [chosen[key]] if key in chosen else node["actions"]
        return [p for a in options for p in plans(seat, [node["actions"][a], *rest], chosen | {key: a})]

    def value(node, pair):
        if "payoff" in node:
            return node["payoff"] + np.dot(list(node["features"].values()), weights)
        if "chance" in node:
            return sum(p * value(child, pair) for p, child in node["chance"])
        return value(node["actions"][pair[node["seat"]][node["infoset"]]], pair)

    rows, columns = plans(0, [root], {}), plans(1, [root], {})
    return np.array([[value(root, (row, column)) for column in columns] for row in rows])


@pytest.mark.parametrize("seed", range(25))
def test_the_qre_is_that_of_the_reduced_normal_form(seed):
    description = random_description(np.random.default_rng(seed), depth=3, width=2)
    tree = agents.solve(envs.TreeGame(description, [1.0, -2.0]), ETA)
    matrix = agents.solve_matrix(normal_form(description, [1.0, -2.0]), ETA)
    assert (tree.payoff, tree.value) == pytest.approx((matrix.payoff, matrix.value), abs=1e-10)


@needs_data
def test_poker_matches_openspiel_and_liteefg():
    known = json.loads((DATA / "poker" / "qre_by_eta.json").read_text())
    for name, game, digits in [("kuhn", kuhn_poker(), 1e-9), ("leduc", leduc_poker(), 1e-6)]:
        for eta, expected in known[name].items():
            equilibrium = agents.solve(game, float(eta))
            assert equilibrium.payoff == pytest.approx(expected["payoff"], abs=digits / 2)
            for label, policy in expected.get("policy", {}).items():
                seat = (len(label) - 1) % 2
                point, _ = game.locate(seat, label, "pass")
                np.testing.assert_allclose(equilibrium.policies[seat][0, point], policy, atol=1e-9)


def test_poker_tends_to_its_nash_value():
    leduc = leduc_poker()
    assert [len(labels) for labels in leduc.point_labels] == [468, 468]
    assert agents.solve(leduc, 1e4).payoff == pytest.approx(-0.0856, abs=1e-4)
    assert agents.solve(kuhn_poker(), 1e6).payoff == pytest.approx(-1 / 18, abs=1e-6)


@pytest.mark.parametrize("eta", [(1e-9, 1e-9), (1e2, 1e2), (1e6, 1e6), (1e6, 1.0), (1e2, 1e6)])
def test_neither_seat_can_improve_on_extreme_and_degenerate_games(eta):
    rng = np.random.default_rng(0)
    games = [random_tree(seed, d=0, whole=seed % 2) for seed in range(20)]
    games += [security(2 + k % 2, 5, 1 + k % 3, rng.uniform(0, 2, 2 + k % 2)) for k in range(6)]
    games += [one_card_poker(probabilities=p, weights=(1, 1)) for p in rng.dirichlet(np.ones(4), 6)]
    for game in games:
        solver, rewards = solver_for(game), game.rewards()
        nearby = solver.solve(rewards + 1e-3 * rng.normal(size=rewards.shape), eta)
        for solution in (solver.solve(rewards, eta), solver.solve(rewards, eta, nearby)):
            policies, logs = solver.split(solution.policies), solver.split(solution.log_policies)
            for seat in (0, 1):
                best = solver.respond(rewards, seat, policies[1 - seat], eta)[1]
                assert best == pytest.approx(solution.value, rel=1e-9, abs=1e-9)
                np.testing.assert_array_equal(np.isfinite(logs[seat][0]), game.legal[seat])


@pytest.mark.parametrize("seats", [1, 2])
@pytest.mark.parametrize("eta", [1e-3, 1.0, 1e4])
def test_a_long_centipede_matches_its_normal_form(seats, eta):
    # A pure plan is the seat's first stop, or never to stop.
    depth = 400
    paid = np.random.default_rng(0).normal(size=depth + 1) + np.resize([-1, 2 * seats - 3], depth + 1)
    node = paid[-1]
    for k in reversed(range(depth)):
        node = move(k % seats, k, stop=paid[k], go=node)
    stops = [[*range(seat, depth * (seat < seats), seats), depth] for seat in (0, 1)]
    expected = agents.solve_matrix(paid[np.minimum.outer(*stops)], eta).payoff
    assert agents.solve(envs.TreeGame(node), eta).payoff == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_the_units_of_payoffs_do_not_matter(scale, shift):
    game = random_tree(1, d=0)
    other = agents.solve(game.replace(known_reward=scale * game.known_reward + shift), 5 / scale)
    np.testing.assert_allclose(other.policies[0], agents.solve(game, 5.0).policies[0], atol=1e-8)


def test_a_solver_that_stops_early_raises():
    with pytest.raises(agents.ConvergenceError, match="residual"):
        agents.solve(kuhn_poker(), 1e3, max_iterations=2)


@pytest.mark.parametrize("seed", range(8))
def test_derivatives_match_finite_differences(seed):
    game = random_tree(seed)
    solver = solver_for(game)

    def logs(x):
        solution = solver.solve(game.rewards(x[[2, 0]]), tuple(np.exp(x[3:])))
        return np.nan_to_num(solution.log_policies, neginf=0)

    at = np.array([game.weights[1], 0, game.weights[0], *np.log(ETA)])
    expected, solution = central_differences(logs, at), solver.solve(game.rewards(), ETA)
    found = np.empty_like(expected)
    solver.map_jacobian(solution, game.features[None], np.array([[2, 0]]), found.__setitem__, with_eta=True)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    cotangent = np.random.default_rng(seed).normal(size=solver.size)
    gradient = solver.vjp(solution, cotangent)
    backward = [*gradient.rewards[0] @ game.features, *gradient.log_eta]
    np.testing.assert_allclose(backward, (cotangent @ expected)[[2, 0, 3, 4]], atol=1e-6)


def test_a_pure_response_is_the_best_pure_policy():
    game = kuhn_poker()
    solver, other = solver_for(game), np.random.default_rng(0).dirichlet(np.ones(2), (1, 6))
    pure = [np.eye(2)[list(choice)][None] for choice in itertools.product((0, 1), repeat=6)]
    for seat, best in enumerate((max, min)):
        policy, value = solver.respond(game.rewards(), seat, other, None)
        paid = [solver.payoff((p, other)[:: 1 - 2 * seat], game.rewards()) for p in (policy, *pure)]
        assert value == pytest.approx(paid[0]) == pytest.approx(best(paid))


EARLY_END = envs.TreeGame({"chance": [(0.3, 5.0), (0.0, 9.0), (0.7, move(1, "x", a=1.0, b=-1.0))]})


@pytest.mark.parametrize("game", [kuhn_poker(), security(stages=2), random_tree(3), EARLY_END], ids=repr)
def test_rollouts_follow_the_solved_policies(game):
    equilibrium, episodes = agents.solve(game, 1.0), 100_000
    data = agents.rollout(game, equilibrium, episodes, seed=0)
    returns = np.bincount(data.episode, data.reward)
    assert abs(returns.mean() - equilibrium.payoff) < 4 * returns.std() / episodes**0.5
    visits = solver_for(game).visits(equilibrium.policies)
    for counts, policy, reached in zip(data.counts(game), equilibrium.policies, visits, strict=True):
        assert stats.binom.cdf(counts, episodes, reached[..., None] * policy).min() > 1e-5
        assert stats.binom.sf(counts - 1, episodes, reached[..., None] * policy).min() > 1e-5


def test_a_seat_without_a_move_and_a_game_without_any():
    alone = agents.solve(envs.TreeGame(move(0, "x", a=1.0, b=0.0)), 2.0)
    assert alone.policies[0][0, 0, 0] == pytest.approx(1 / (1 + np.exp(-2)))
    assert alone.policies[1].tolist() == [[[1.0]]]
    assert agents.solve(envs.TreeGame(3.0)).payoff == 3


def test_actions_are_matched_by_name_within_an_information_set():
    game = envs.TreeGame(move(0, "x", a=move(1, "y", u=1, v=2), b=move(1, "y", v=4, u=3)))
    expected = agents.solve_matrix([[1, 2], [3, 4]]).policies[1]
    np.testing.assert_allclose(agents.solve(game).policies[1][0, 0], expected)


def test_many_action_names_share_columns():
    game = envs.TreeGame({"chance": [(0.05, move(0, k, **{f"a{k}": 1, f"b{k}": 0})) for k in range(20)]})
    assert game.legal[0].shape == (20, 2)
    assert game.locate(0, 7, "b7") == (7, 1)
    assert game.action_names[0][7].tolist() == ["a7", "b7"]
    with pytest.raises(ValueError, match="there is no action at 7 named 'b8'"):
        game.locate(0, 7, "b8")


def test_copies_and_saved_games_are_the_same_game(tmp_path):
    game = kuhn_poker()
    assert game.replace(weights=[1, 3]).tree is game.tree
    envs.save(game, tmp_path / "game.npz")
    for other in (load(tmp_path / "game.npz", "game"), copy.deepcopy(game)):
        assert (other.point_labels, other.feature_names) == (game.point_labels, game.feature_names)
        assert agents.solve(other).payoff == agents.solve(game).payoff
        assert other.renderer(2, "ansi") == game.renderer(2, "ansi")


@pytest.mark.parametrize("column", ["parent", "action", "probability", "seat", "infoset"])
def test_damaged_columns_are_refused(column):
    columns = kuhn_poker().tree._asdict()
    columns[column] = columns[column] + 7 * (np.arange(len(columns[column])) == 1)
    with pytest.raises(ValueError, match="not those of a game tree"):
        envs.TreeGame(tuple(columns.values()))


LOOP = move(0, "x")
LOOP["actions"]["again"] = LOOP


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (move(0, "x", a=move(0, "y", c=1, d=2), b=move(0, "y", c=3, d=4)), "imperfect recall"),
        (move(0, "x", a=move(0, "x", a=1, b=2), b=3), "imperfect recall"),
        (move(0, "x", a=move(1, "y", c=1), b=move(1, "y", d=3)), "same distinct actions"),
        ({"chance": [(0.5, 1), (0.4, 2)]}, "sum to 0.9"),
        ({"chance": [(1.5, 1), (-0.5, 2)]}, "negative"),
        ({"chance": [0.5, 0.5]}, "a chance node holds"),
        (move(2, "x", a=1), "must be 0 or 1"),
        (move(0, "x"), "has actions"),
        (move(0, "x", a=np.nan), "finite number"),
        (move(0, "x", a={"features": [1, 2]}), "give a dict"),
        ({"player": 0}, "has the keys"),
        (LOOP, "10,000 moves deep"),
    ],
)
def test_bad_descriptions(tree, message):
    with pytest.raises(ValueError, match=message):
        envs.TreeGame(tree)


def test_security_has_the_papers_payoffs():
    # The poster's table for two targets and three resources, with the defender choosing the row.
    table = -np.array([[1, 1 / 2, 1 / 4, 1 / 8], [3 / 8, 3 / 4, 3 / 2, 3]]).T
    game = security(resources=3, weights=[1, 3])
    assert game.action_labels[0] == ("0-3", "1-2", "2-1", "3-0")
    for ours, expected in zip(agents.solve(game).policies, agents.solve_matrix(table).policies, strict=True):
        np.testing.assert_allclose(ours[0, 0], expected)
    assert len(security(stages=2).point_labels[1]) == 5  # the start, then each target hit or held


def test_card_probabilities_can_be_put_into_the_rewards():
    p, uniform = np.array([0.1, 0.2, 0.3, 0.4]), one_card_poker()
    game = one_card_poker(probabilities=p)
    assert game.chance[0] == pytest.approx(0.1 * 0.2 / 0.9)
    np.testing.assert_allclose(leaf_chances(p), game.chance)
    scaled = uniform.replace(features=uniform.features * (game.chance / uniform.chance)[:, None])
    np.testing.assert_allclose(agents.solve(scaled).policies, agents.solve(game).policies, atol=1e-10)


def test_featurized_rps_has_the_papers_stakes():
    game = featurized_rps([[1.0, 10.0]], weights=[[1, 2], [3, 4], [5, 6]])
    np.testing.assert_array_equal(-game.rewards()[0, 0], [[0, 21, -43], [-21, 0, 65], [43, -65, 0]])
    np.testing.assert_array_equal(featurized_rps(5).weights, featurized_rps(50).weights)


def test_notes_render_as_text_and_as_pictures():
    game = kuhn_poker()
    assert game.renderer(2, "ansi") == "cards 0 and 1\nplayer_0: pass\nplayer_1: pass\nplayer_1 wins"
    assert game.rewards()[0, 0] == -1
    assert (game.renderer(2, "rgb_array") != game.renderer(1, "rgb_array")).any()


@pytest.mark.parametrize(
    "build",
    [
        lambda: kuhn_poker(10**6),
        lambda: leduc_poker(100),
        lambda: security(50, 50),
        lambda: security(stages=10**9),
    ],
)
def test_vast_games_are_refused_before_they_are_built(build):
    with pytest.raises(ValueError, match="2,000,000 nodes"):
        build()


def test_playing_takes_memory_in_proportion_to_the_tree():
    """Each seat has k actions in a branch of its own, so a table of nodes x m x n would have 2 k^3 cells."""
    k = 1000
    branches = [{"seat": seat, "infoset": "pick", "actions": {a: a for a in range(k)}} for seat in (0, 1)]
    game = envs.TreeGame({"chance": [(0.5, branch) for branch in branches]})
    policies = [np.eye(k)[None, [a]] for a in (k - 1, 7)]
    agents.rollout(kuhn_poker(), agents.solve(kuhn_poker()), 1)  # loads the kernels
    tracemalloc.start()
    data, env = agents.rollout(game, policies, 100, seed=0), envs.parallel_env(game)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * k**2
    assert set(zip(*data.actions, data.reward, strict=True)) == {(k - 1, -1, k - 1), (-1, 7, 7)}
    env.reset(seed=0)
    assert env.step({"player_0": 500, "player_1": 500})[1]["player_0"] == 500
