"""The moments of the equilibrium conditions, summed over each cluster. docs/model-free.md derives them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...envs.checks import Floats
from ._allowances import Part, added, learning_errors, stacked
from ._cut_offs import CutOffs
from ._episodes import Episodes
from ._instruments import plain_instruments, whitening
from ._players import Objective, Player
from ._statistic import Moments

if TYPE_CHECKING:
    from ._learning import Values

#: The test of the model has at most one moment for so many clusters, or its covariance would be noise.
CLUSTERS_A_MOMENT = 5


class Conditions(NamedTuple):
    """The sums of the moments.

    Attributes:
        estimating: One moment for each weight, summed over the players.
        testing: One for each instrument of each player. A player's are orthonormal over its decisions.
        decisions: For each of those, the number of decisions that it sums.
    """

    estimating: Moments
    testing: Moments
    decisions: Floats


def conditions(
    objective: Objective,
    episodes: Episodes,
    players: Sequence[Player],
    values: "Values",
    seats: Sequence[int],
) -> Conditions:
    """The moments of the players in `seats`: each instrument times the player's residual."""
    size, terms = objective.size, objective.terms(players)
    rest = None if episodes.played.all() else CutOffs(episodes, terms, values.baseline, values.hidden)
    last, factor = episodes.ahead()
    final = (values.baseline if rest is None else rest.values)[last]
    surprises = episodes.returns(terms) + factor[:, None] * final - values.baseline
    most = max(episodes.clusters // CLUSTERS_A_MOMENT // len(seats), size + 1)

    estimating, testing, decisions = [], [], []
    for player, advantages in zip(players, values.advantages, strict=True):
        if player.seat not in seats:
            continue
        loadings = objective.loadings(player.seat, players)
        gains = player.centred(advantages) @ loadings
        instruments = np.hstack([gains[:, :-1], plain_instruments(player), gains[:, -1:]])
        residuals = surprises @ loadings
        residuals[:, -1] += _own_terms(objective, episodes, player, players)
        sums = episodes.by_cluster(instruments, residuals)
        cut_shift = np.zeros(sums.shape[1:])
        if rest is not None:
            correction = episodes.by_cluster(rest.influence(instruments), rest.differences @ loadings)
            refit = factor[:, None] * (rest.values - values.baseline)[last] @ loadings
            sums, cut_shift = sums + correction, instruments.T @ refit
        errors = learning_errors(episodes, player, players, values.deviations, instruments, loadings)
        part = Part(sums, instruments.T @ instruments, *errors, cut_shift)
        basis = whitening(part.gram / player.chooses.sum(), most)
        estimating.append(part.combined(np.eye(len(basis), size)))
        testing.append(part.combined(basis))
        decisions += [float(player.chooses.sum())] * basis.shape[1]
    return Conditions(added(estimating), stacked(testing), np.array(decisions))


def _own_terms(objective: Objective, episodes: Episodes, own: Player, players: Sequence[Player]) -> Floats:
    """What a residual holds besides the return: the player's own logit, and terms with mean 0."""
    counted = objective.entropy_weights(own.seat, players)
    # An excess surprisal offsets what a later action adds to the return. Its mean is 0 only if it is known.
    offsetting = "regularised" if objective.zero_sum else "discrete_choice"
    offsets = objective.entropy_weights(own.seat, players, offsetting) - counted
    total = np.zeros(len(episodes))
    for player, weight in zip(players, offsets, strict=True):
        if player.known and weight:
            total += weight * episodes.returns(player.excess_surprisal[:, None])[:, 0]
    if own.known:
        return total
    # The 1 cancels the first-order error of a learned policy.
    return np.asarray(total + (1 - counted[players.index(own)]) * own.excess_surprisal - 1)
