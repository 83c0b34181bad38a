"""`minimax_tests`."""

import math
from typing import Any

import numpy as np

from ...envs.checks import Floats
from ...envs.progress import announced
from .._inputs._outcomes import varies_within_cells, with_shares
from .._statistics._tests import NOT_TESTABLE, Test
from ._choices import Choices, playing_order, realised_payoffs, repeats_one_game
from ._last_round import LastRound
from ._payoffs import Payoffs
from ._result import MinimaxTests, PlayerTests, SeatTests
from ._runs import Runs

NO_PAYOFFS = (
    "Equal payoffs are not tested: that needs a column of outcomes, --outcome (outcome= in Python), or a "
    "game with known payoffs and every action."
)
EXACT_PAYOFFS = (
    "The payoffs are taken as exact. If they are means of these plays, the tests of payoffs reject too "
    "often; give each play's outcome, or an outcome_variance column."
)
OPPOSED = "The payoff of {} is taken to be minus the outcome."
NO_ORDER = (
    "Serial independence is not tested: that needs a row for each play, and a column that orders them, "
    "--column round=NAME. If the rows are in order, and not sorted by action, say --in-order (columns= or "
    "in_order=True in Python)."
)
TIED = (
    "Serial independence of {} is not tested, since most plays share their round with another of the same "
    "player. Name the players with --cluster-by (cluster columns in Python), or add an episode column."
)
NO_PLAYERS = (
    "No column says who played, so each seat is taken as one player. Players with different mixes could then "
    "look like unequal payoffs or serial dependence; name them with --cluster-by (cluster columns in Python)."
)
MIXED_OPPONENTS = (
    "The players in the seat {} meet each opponent too seldom, so their plays are pooled over opponents. If "
    "their mixes depend on the opponent's strength, give a measure of that strength as a context."
)


@announced("Testing")
def minimax_tests(plays: Any, game: Any = None, *, in_order: bool = False, **options: Any) -> MinimaxTests:
    """Test that each player's actions pay the same, and that its choices are serially independent.

    These are the tests of Walker and Wooders (2001) and Palacios-Huerta (2003). Plays are compared only
    within a player, cluster, episode and context, so each may have its own mix and its own mean payoff.
    One seat may be unseen. The players are the ids in `cluster_0`, `cluster_1`..., or else in `cluster`.

    Args:
        plays: `Rollouts`, or a table as for `envs.read_tables`.
        game: A game of one step, as for `envs.read_tables`. It is needed only to give payoffs to plays that
            have no outcome.
        in_order: The rows are in the order of play. That is assumed only within episodes, and a `round` or
            `step` column comes first.
        options: Those of `envs.read_tables`, such as `outcome`, `context` and `columns`.

    Example:
        >>> from quantal import envs
        >>> serves = envs.Rollouts(action_0=[0, 1] * 20, outcome=[1, 1, 0, 0] * 10)
        >>> (server,) = minimax_tests(serves, in_order=True).seats
        >>> server.equal_payoffs > 0.05, server.serial_independence > 0.05
        (True, False)
    """
    from ...envs.tables.rounds import read_rounds

    data, names, known = read_rounds(plays, game, **options)
    if known is not None and not repeats_one_game(known):
        raise ValueError(
            f"the minimax tests are for repeated rounds, and in {known!r} an action changes what follows; "
            "fit the game, and read its diagnostics"
        )
    ids = [getattr(data, name) for name in data.cluster_names]
    data = with_shares(data, ids)
    order, payoffs = playing_order(data, in_order), realised_payoffs(known, data)
    notes = [*data.notes, *[NO_PAYOFFS] * (payoffs[0] is None), *[NO_ORDER] * (order is None)]
    are_means = data.outcome is not None and data.count is not None and not varies_within_cells(data, ids)
    if are_means and any(actions.max() < 0 for actions in data.actions):
        raise ValueError(
            "the outcome never varies within an action, so its variance is unknown; give one row a play, "
            "shares of successes, or an outcome_variance column"
        )
    is_exact = are_means or (data.outcome is None and payoffs[0] is not None)
    seats = []
    for seat, name in enumerate(names):
        if (data.multiplicity[data.actions[seat] >= 0] > 0).any():
            choices = Choices.of(data, seat, order)
            seats.append(_seat_tests(name, choices, payoffs[seat]))
            notes += [TIED.format(name)] * (order is not None and choices.sequences is None)
            notes += [OPPOSED.format(name)] * (seat == 1 and len(names) == 2 and data.outcome is not None)
            notes += [MIXED_OPPONENTS.format(name)] * choices.mixes_opponents
            notes += [NO_PLAYERS] * (choices.ids is None)
    if not seats:
        raise ValueError("the plays hold no action, so there is nothing to test")
    return MinimaxTests(tuple(seats), (EXACT_PAYOFFS,) * is_exact, tuple(dict.fromkeys(notes)))


def _seat_tests(name: str, choices: Choices, payoffs: Floats | None) -> SeatTests:
    data, counts, pooled = choices.data, choices.by_player(choices.totals()), dict[str, Test]()
    paid, sums, adjusted = counts, np.full(counts.shape, math.nan), np.full(counts.shape[1], math.nan)
    of_payoffs = of_runs = [NOT_TESTABLE] * len(counts)
    observed = expected = np.full(len(counts), math.nan)
    if payoffs is not None:
        found = Payoffs.of(choices, payoffs, data.outcome_variance)
        paid, sums = (choices.by_player(found.counts * each) for each in (1.0, found.means))
        adjusted, (pooled["payoffs"], of_payoffs) = found.adjusted, found.tests()
        pooled["shared_payoffs"] = found.shared_test()
    if choices.sequences is not None:
        runs, last = Runs.of(choices), LastRound.of(choices, payoffs)
        observed, expected, of_runs = runs.observed, runs.expected, runs.tests()
        pooled |= {"runs": runs.test(), "shared_runs": runs.shared_test(), "last_round": last.test()}
        pooled |= {"own_action": last.own_action(), "opponents_action": last.opponents_action()}
        pooled["win_stay"] = last.win_stay()
    with np.errstate(invalid="ignore"):
        means, overall = sums / paid, sums.sum(axis=0) / paid.sum(axis=0)
    ids: list[Any] = ["all"] if choices.ids is None else np.unique(choices.ids).tolist()
    actions = range(counts.shape[1]) if data.labels is None else data.labels[1][choices.seat]
    names = [choices.id_names.get(each, str(each)) for each in ids]
    columns = (map(tuple, counts.tolist()), map(tuple, means.tolist()), of_payoffs)
    players = list(map(PlayerTests, names, *columns, observed.tolist(), expected.tolist(), of_runs))
    return SeatTests(
        name,
        tuple(map(str, actions[: counts.shape[1]])),
        tuple(counts.sum(axis=0).tolist()),
        tuple(overall.tolist()),
        tuple(adjusted.tolist()),
        tuple(sorted(players, key=lambda each: each.name) if choices.id_names else players),
        **pooled,
    )
