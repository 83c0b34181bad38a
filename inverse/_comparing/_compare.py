"""Which reward does each agent act as if it had, and how far is that from the one it was given?"""

from collections.abc import Mapping
from typing import Any

from ...agents.concepts.base import Concept
from ...agents.concepts.named import as_concept
from ...agents.policies import checked_game, seat_index
from ...envs.checks import Eta, player_precisions, whole
from ...envs.progress import task
from ._comparison import Comparison
from ._entries import named
from ._in_game import compare_in_game
from ._opponent import judged_seat
from ._outside import FOR_RECORDS, Outside
from ._without_game import FOR_FITS, compare_without_game


def compare(
    game: Any,
    players: Mapping[str, Any],
    eta: Eta,
    *,
    concept: str | Concept | None = None,
    weights: Any = None,
    expert: Any = None,
    seat: int | None = None,
    opponent: Any = None,
    episodes: int | None = None,
    level: float = 0.95,
    radius: float | None = None,
    **options: Any,
) -> Comparison:
    """Fit a reward to each player, and measure the players against a true reward or an expert's.

    Args:
        game: A game. Or, to compare by `fit_model_free`, a PettingZoo environment; None will do if no
            player is an agent.
        players: By name: `Rollouts`, a fit, an equilibrium, a result of training, a policy for each seat, or
            one seat's agent. In a game, a fit's plays are fitted again if the game, eta
            or options differ. Weights, or in a game a reward table, are scored without fitting. Where an
            array could be two things, write {"weights": w}, {"rewards": table} or {"policy": table}.
        eta: The precision that the players were meant to have.
        concept: The equilibrium concept, as for `fit`. Its own parameters are estimated for
            each player; the reference uses their starting values, or the expert's estimates.
        weights: The true ones, in order or by name. By default they are the game's or the environment's.
        expert: A name in `players`, or one more player. Its fitted reward is the reference. If it is given as
            plays, its sampling error enters the intervals and each `holds`.
        seat: Judge this seat of a zero-sum game alone, as a soft best response to the other's play.
        opponent: The policy that this seat faces. In a game, the reference play is then the soft best
            response to it. Left out, one seat's agent meets the reference QRE's other seat.
        episodes: In a game, a policy table is fitted to its exact expected counts in this many episodes,
            10,000 by default. That sets the width of its feasible set, and not its implied reward. In an
            environment, this many are recorded, 2,000 by default.
        level, radius: Those of the intervals and the feasible sets.
        options: Passed to each `fit` that they apply to, such as `cluster` or `opponent_entropy`. Without a
            game, to `envs.record` and `fit_model_free`, such as `features`, `discount` or `seed`.

    Example:
        >>> from quantal import agents, envs
        >>> game = envs.make_game("linear")
        >>> score = compare(game, {"timid": agents.solve(game, eta=1.0)}, eta=2.0).scores["timid"]
        >>> round(score.scale, 3), round(score.starc, 3)
        (0.5, 0.0)
    """
    players, leader = named(players, expert)
    episodes = None if episodes is None else whole("episodes", episodes)
    if weights is not None and leader is not None:
        raise ValueError("weights= and expert= each give the reward to compare with; keep one")
    if opponent is not None and seat is None:
        seat = judged_seat(opponent, players.values())
    if callable(game):
        raise TypeError("game is a function; call it, and give the game or the environment that it makes")
    if game is None or hasattr(game, "possible_agents"):
        if unknown := options.keys() - {*FOR_RECORDS, *FOR_FITS}:
            offered = ", ".join((*FOR_RECORDS, *FOR_FITS))
            raise TypeError(f"without a game, compare takes no {min(unknown)}=; its options are {offered}")
        options = {key: value for key, value in options.items() if value is not None or key == "seed"}
        recording = {key: options.pop(key) for key in FOR_RECORDS if key in options}
        outside = Outside.of(game, seat, opponent, episodes, options.get("seed", 0), recording)
        with task("Comparing", shown=options.get("progress", True)):
            return compare_without_game(
                outside, players, leader, weights, eta, concept, level, radius, options
            )
    player_precisions(eta, checked_game(game).players)
    if seat is not None:
        game.needs_zero_sum("judging one seat", "give a policy for every seat, and no seat= or opponent=")
    game = game if weights is None else game.replace(weights=weights)
    seat = None if seat is None else seat_index(seat, game)
    model = as_concept(concept, game)
    with task("Comparing"):
        return compare_in_game(
            game, players, leader, eta, model, seat, opponent, episodes, level, radius, options
        )
