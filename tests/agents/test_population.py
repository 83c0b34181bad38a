"""The equilibrium of populations, against its defining equations and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from quantal.agents.solvers.population import PopulationSolver
from support import central_differences, general_game

MARKETS = np.array([0, 0, 0, 1, 2, 2])


def population(seed, actions, masks):
    """Six members in three markets. Those of a market have the same legal actions."""
    rng = np.random.default_rng(seed)
    game = general_game(seed, states=len(MARKETS), actions=actions, horizon=1, masks=masks)
    game = game.replace(legal=[legal[MARKETS] for legal in game.legal])
    shares = rng.uniform(0.2, 1, (len(MARKETS), len(actions)))
    shares /= (MARKETS[:, None] == MARKETS) @ shares
    return game, shares, PopulationSolver(game, MARKETS, shares)


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("actions", [(3, 3), (2, 5), (2, 3, 2)])
@pytest.mark.parametrize("scale", [0.5, 20.0])
def test_each_member_responds_to_the_mean_play_of_its_market(actions, masks, scale):
    game, shares, solver = population(len(actions), actions, masks)
    etas = tuple(scale * (1.0 + seat) for seat in range(game.players))
    policies = [each[0] for each in solver.split(solver.solve(solver.game_rewards(), etas).policies)]
    together = MARKETS[:, None] == MARKETS
    means = [together @ (shares[:, [seat]] * own) for seat, own in enumerate(policies)]
    for seat, own in enumerate(policies):
        others = [part for k, mean in enumerate(means) if k != seat for part in (mean, [0, k + 1])]
        gains = np.einsum(game.player_rewards()[seat, 0], range(game.players + 1), *others, [0, seat + 1])
        assert_allclose(own, softmax(np.where(game.legal[seat], etas[seat] * gains, -np.inf), 1), atol=1e-8)


@pytest.mark.parametrize(("actions", "masks"), [((3, 3), False), ((2, 5), True), ((2, 3, 2), True)])
def test_derivatives_match_finite_differences(actions, masks):
    game, _, solver = population(7, actions, masks)

    def solved(x):
        return solver.solve(game.player_rewards(x[:2]), tuple(np.exp(x[2:])))

    at = np.array([*game.weights, *np.linspace(-0.3, 0.5, game.players)])
    expected = central_differences(lambda x: np.nan_to_num(solved(x).log_policies, neginf=0), at)
    columns = np.array([[0, 1]])
    (found,) = solver.map_jacobian(solved(at), solver.game_features(), columns, lambda _, rows: rows, True)
    assert_allclose(found, expected, atol=1e-6)
