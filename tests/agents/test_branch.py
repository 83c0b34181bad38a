"""Lists of etas, the branch with its turning points, its plot, and the equilibrium nearest to given play."""

import numpy as np
import pytest
from scipy.optimize import brentq, root
from scipy.spatial.distance import pdist
from scipy.special import expit, softmax

from quantal import agents, envs
from support import central_differences, general_game, three_player_tree

OCHS = envs.normal_form_game(
    [[1.1141, 0], [0, 0.2785]], [[0, 1.1141], [1.1141, 0]], action_labels=[("up", "down"), ("left", "right")]
)
#: A game whose branch turns back once, and then forward again.
A, B = np.array([[9, 6, 3], [9, 0, 7], [6, 5, 2]]), np.array([[6, 5, 0], [4, 0, 7], [0, 7, 4]])
FOLDED = envs.normal_form_game(A, B)


def gap(play, eta):
    """How far the six probabilities of `FOLDED` are from their logit response."""
    return play - np.append(softmax(eta * A @ play[3:]), softmax(eta * play[:3] @ B))


def flat(found):
    return np.concatenate(found.policies, axis=None)


def test_a_list_of_etas_gives_each_equilibrium():
    """The shares are from a user's report on Gambit."""
    expected, table = [0.521741, 0.466128, 0.427106], [[2, 0], [0, 1]]
    found = agents.solve_etas(envs.matrix_game(table), [1, 2, 3])
    np.testing.assert_allclose([each.policies[0].item(0) for each in found], expected, atol=1e-6)
    np.testing.assert_allclose(
        agents.solve_matrix(table, [[1], [2], [3]]).policies[0][:, 0], expected, atol=1e-6
    )
    assert [each.eta for each in agents.solve_etas(OCHS, [[1, 2], [3, 4]])] == [(1, 2), (3, 4)]
    with pytest.raises(ValueError, match="must be a list"):
        agents.solve_etas(OCHS, 2.0)


def test_every_point_of_the_branch_is_an_equilibrium():
    branch = agents.solve_branch(FOLDED, 3.0)
    points = np.concatenate([policy[:, 0, 0] for policy in branch.policies], axis=1)
    assert (branch.etas[0], branch.etas[-1]) == (0, 3)
    np.testing.assert_allclose([gap(*pair) for pair in zip(points, branch.etas, strict=True)], 0, atol=1e-8)


def test_turning_points_are_where_the_equations_are_singular():
    branch = agents.solve_branch(FOLDED, 3.0)
    assert len(branch.turning_points) == 2
    assert "turning points at 1.08705, 0.575099" in repr(branch)

    def fold(x):
        return [*gap(x[:6], x[6]), np.linalg.det(central_differences(lambda play: gap(play, x[6]), x[:6]))]

    for eta in branch.turning_points:
        k = list(branch.etas).index(eta)
        start = np.concatenate([*(policy[k, 0, 0] for policy in branch.policies), [eta]]).round(2)
        assert root(fold, start).x[6] == pytest.approx(eta, abs=1e-7)


def test_between_its_turns_the_branch_has_three_equilibria_and_solve_gives_the_first():
    branch, first = agents.solve_branch(FOLDED, 3.0), agents.solve(FOLDED, 0.8)
    found = branch.at(0.8)
    assert [each.selection for each in found] == ["principal", "later", "later"]
    np.testing.assert_allclose([gap(flat(each), 0.8) for each in found], 0, atol=1e-9)
    np.testing.assert_allclose(flat(found[0]), flat(first))
    assert pdist([flat(each) for each in found]).min() > 0.1
    assert [agents.solve(FOLDED, eta).other_crossings for eta in (0.5, 0.8, 1.2)] == [0, 2, 0]
    assert len(branch.at(0.5)) == len(branch.at(3)) == 1
    with pytest.raises(ValueError, match="at most the branch's 3"):
        branch.at(4.0)


def test_two_of_the_three_equilibria_merge_at_a_turning_point_however_it_was_rounded():
    for last in np.linspace(2, 7, 30):
        branch = agents.solve_branch(FOLDED, last)
        for eta in branch.turning_points:
            found = branch.at(eta)
            assert [each.selection for each in found] == ["principal", "later"]
            np.testing.assert_allclose([gap(flat(each), eta) for each in found], 0, atol=1e-9)
            assert pdist([flat(each) for each in found]).min() > 0.1


@pytest.mark.parametrize(
    "game",
    [
        envs.make_game("penalty_kick"),
        envs.make_game("kuhn_poker"),
        general_game(1, masks=True, horizon=2),
        general_game(3, horizon=None, discount=0.8, masks=True),
        three_player_tree(),
    ],
    ids=["zero-sum", "zero-sum tree", "horizon", "stationary", "tree"],
)
def test_the_branch_of_every_kind_of_game_passes_through_what_solve_gives(game):
    ratios = 1.0 + np.arange(game.players)
    branch = agents.solve_branch(game, list(ratios))
    for k in (len(branch.etas) // 2, -1):
        expected = agents.solve(game, list(branch.etas[k] * ratios))
        for along, policy in zip(branch.policies, expected.policies, strict=True):
            np.testing.assert_allclose(along[k], policy, atol=1e-7)


def test_each_state_of_one_step_has_a_branch_of_its_own():
    game = envs.normal_form_game([A.T, A], [B, B], state_labels=["plain", "folded"])
    branch = agents.solve_branch(game, 3.0, state="folded")
    np.testing.assert_allclose(branch.turning_points, agents.solve_branch(FOLDED, 3.0).turning_points)
    middle = branch.at(0.8)[1]
    np.testing.assert_allclose(gap(np.concatenate([p[0, 1] for p in middle.policies]), 0.8), 0, atol=1e-9)
    with pytest.raises(ValueError, match="choose one, as in state='plain'"):
        agents.solve_branch(game, 3.0)


def test_play_finds_each_equilibrium_of_a_stag_hunt_even_the_unstable_one():
    """The stag pays 4 if both hunt it, and the hare 3. From 10 hunters, Newton's method goes to 83."""
    game = envs.normal_form_game([[4, 0], [3, 3]], [[4, 3], [0, 3]], symmetric=True)
    for low, high, hunters in ((0.0, 0.5, 10), (0.5, 0.9, 78), (0.9, 1.0, 100)):
        expected = brentq(lambda p: expit(5 * (4 * p - 3)) - p, low, high)
        plays = envs.Rollouts.from_counts([hunters, 100 - hunters], [hunters, 100 - hunters])
        found = agents.solve_near(game, plays, 5.0)
        np.testing.assert_allclose(flat(found)[[0, 2]], expected, atol=1e-9)
        assert found.selection == "nearest"


def drawn(axes, **style):
    """The data of the lines that have this style."""
    chosen = (line for line in axes.lines if all(getattr(line, f"get_{k}")() == v for k, v in style.items()))
    return np.array([line.get_xydata() for line in chosen])


def test_the_plot_has_the_branch_the_observed_play_and_the_fit():
    """Ochs's fitted shares are Gambit's."""
    figure = agents.solve_branch(OCHS, 10.0).plot([[0.527, 0.473], [0.366, 0.634]], fitted=1.84561)
    for axes, seen, fitted in zip(figure.axes, (0.527, 0.366), (0.615651, 0.383291), strict=True):
        assert drawn(axes, linestyle=":")[:, 0, 1] == pytest.approx([seen, 1 - seen])
        assert drawn(axes, marker="o")[0, 0] == pytest.approx([1.84561, fitted], abs=1e-5)
        assert np.interp(1.84561, *drawn(axes, linewidth=1.8)[0].T) == pytest.approx(fitted, abs=1e-3)
    assert [text.get_text() for text in figure.axes[1].get_legend().get_texts()] == ["left", "right"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_fitted_eta_is_drawn_on_the_crossing_nearest_the_play():
    branch = agents.solve_branch(FOLDED, 3.0)
    middle = branch.at(0.8)[1]
    axes = branch.plot(agents.rollout(FOLDED, middle, 500, seed=0), fitted=0.8).axes[0]
    np.testing.assert_allclose(drawn(axes, marker="o")[:, 0, 1], middle.policies[0].ravel())
    np.testing.assert_allclose(drawn(axes, linestyle="--")[:, 0, 0], branch.turning_points)
    np.testing.assert_allclose(drawn(branch.plot(fitted=0).axes[0], marker="o")[:, 0], [[0, 1 / 3]] * 3)
    with pytest.raises(ValueError, match="player"):
        branch.plot(fitted=agents.solve(OCHS))


def test_symmetric_players_share_a_panel_and_a_tree_shows_the_chosen_move():
    (axes,) = agents.solve_branch(envs.make_game("volunteers_dilemma"), 5.0).plot().axes
    assert axes.get_title() == "each player"
    branch = agents.solve_branch(envs.make_game("centipede"), 5.0)
    (axes,) = branch.plot(state="move_2").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["move_2: take", "move_2: pass"]
    with pytest.raises(ValueError, match="move_9"):
        branch.plot(state="move_9")
