"""Gambit's general-sum files against pygambit 17, and a plain NumPy account of each difference."""

import json

import numpy as np
import pytest

from quantal import agents, envs
from support import DATA, needs_data

pytestmark = needs_data
FILES = DATA / "game_files" / "general"
#: Before these etas the principal branch forks. We go straight on, and pygambit turns off in this direction.
FORKS = {
    ("2x2x2.nfg", 1): [1, -1, 1, -1, 0, 0],
    ("2x2x2.nfg", 4): [1, -1, 1, -1, 0, 0],
    ("my_3-3b.efg", 4): [1, -1, 1, -1],
    ("sh3.nfg", 4): [1, -1, 0, -1, 1, 0],
    ("w_ex2.efg", 4): [-1, 1] * 5 + [1, -1] * 5,
}
STEP = 0.1


def recorded():
    return json.loads((FILES / "payoffs_by_eta.json").read_text())


def test_payoffs_are_pygambits_except_past_a_fork():
    differing = []
    for name, by_eta in recorded().items():
        game = envs.read_game(FILES / name)
        assert not game.zero_sum, name
        for eta, found in zip((1, 4), agents.solve_etas(game, [1, 4]), strict=True):
            if np.abs(found.payoffs - by_eta[str(eta)]).max() > 2e-6:
                differing.append((name, eta))
    assert (len(recorded()), sorted(differing)) == (35, list(FORKS))


class Plain:
    """A game as a list of leaves. A point is the logits of all decisions, then eta."""

    def __init__(self, game):
        if game.simultaneous:
            _, *self.sizes = game.shape
            self.owner = np.repeat(range(game.players), self.sizes)
            cells = np.indices(self.sizes).reshape(game.players, -1)
            self.taken = np.vstack(
                [np.eye(size)[:, own] for size, own in zip(self.sizes, cells, strict=True)]
            )
        else:  # Both trees are rounds of simultaneous choices between two actions, without chance.
            self.sizes = [2] * sum(map(len, game.legal))
            self.owner = np.repeat(range(2), [legal.size for legal in game.legal])
            self.taken = np.zeros((len(self.owner), len(game.tree.leaves)))
            for seat, leaf in np.ndindex(2, len(game.tree.leaves)):
                move = game.tree.sequences[seat, game.tree.leaves[leaf]]
                while move >= 0:
                    self.taken[seat * game.legal[0].size + move, leaf] = 1
                    move = game.tree.entries[seat][move // 2]
        self.paid = game.player_rewards().reshape(game.players, -1)
        decision = np.repeat(range(len(self.sizes)), self.sizes)
        self.same = 1.0 * np.equal.outer(decision, decision)

    def logs(self, point):
        return point[..., :-1] - np.log(np.exp(point[..., :-1]) @ self.same)

    def payoffs(self, point):
        return self.paid @ np.exp(self.logs(point) @ self.taken)

    def gap(self, point):
        """The logits, less eta times each action's centred payoff given that it is taken."""
        reach = np.exp(self.logs(point) @ self.taken)
        gains = reach @ (self.taken * self.paid[self.owner]).T / (reach @ self.taken.T)
        return point[..., :-1] - point[..., -1:] * (gains - gains @ self.same / self.same.sum(axis=0))

    def jacobian(self, point):
        return self.gap(point + 1e-20j * np.eye(len(point))).imag.T / 1e-20

    def corrected(self, point, normal):
        for _ in range(20):
            if np.abs(gap := self.gap(point)).max() < 1e-11:
                return point
            point = point - np.linalg.lstsq(np.vstack([self.jacobian(point), normal]), [*gap, 0], 1e-9)[0]
        raise AssertionError("Newton's method did not converge")

    def walk(self, point, direction, done):
        """Points on a curve of equilibria in short steps, up to the first that is `done`."""
        points = [point]
        while len(points) < 3 or not done(points[-1]):
            ahead = points[-1] + STEP * direction / np.linalg.norm(direction)
            points.append(self.corrected(ahead, direction))
            direction = points[-1] - points[-2]
            assert np.linalg.norm(direction) < 2 * STEP
            assert len(points) < 1000
        return np.array(points)

    def at(self, near, eta):
        return self.corrected(np.append(near[:-1], eta), np.eye(len(near))[-1])


@pytest.mark.parametrize(("name", "eta"), FORKS)
def test_where_they_differ_we_go_straight_through_a_fork_at_which_pygambit_turns_off(name, eta):
    game = envs.read_game(FILES / name)
    plain, ours = Plain(game), np.concatenate(agents.solve(game, eta).log_policies, axis=None)
    origin = np.zeros(len(ours) + 1)
    leaving = np.append(-plain.jacobian(origin)[:, -1], 1.0)
    straight = plain.walk(origin, leaving, lambda point: point[-1] > eta)
    np.testing.assert_allclose(plain.logs(plain.at(straight[-1], eta)), ours, atol=1e-8)

    # Eta never falls, so where an eigenvalue passes through 0 there is a fork, and not a turning point.
    assert np.all(np.diff(straight[:, -1]) > 0)
    least = np.array([np.linalg.eigvals(plain.jacobian(point)[:, :-1]).real.min() for point in straight])
    k = np.flatnonzero(least < 0)[0]
    fork = straight[k] + (straight[k - 1] - straight[k]) * least[k] / (least[k] - least[k - 1])
    direction = np.append(FORKS[name, eta], 0)
    if name == "sh3.nfg":  # That fork is a loop. pygambit leaves it where it meets another symmetric curve.
        fork = plain.walk(fork, direction, lambda point: point @ direction < 0)[-1]
        fork[:3] = fork[3:6] = (fork[:3] + fork[3:6]) / 2
        direction = np.array([1, 1, -2, 1, 1, -2, 0])
    theirs = plain.at(plain.walk(fork, direction, lambda point: point[-1] > eta)[-1], eta)
    np.testing.assert_allclose(plain.payoffs(theirs), recorded()[name][str(eta)], atol=2e-6)
