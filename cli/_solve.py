"""`quantal solve`."""

from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from ._options import ConceptName, GameName, Json, Policies, Precision, Rules, Weights, option, parsed
from ._paths import Output, check_outputs
from ._terminal import say, say_json, table, working

if TYPE_CHECKING:
    from ..envs import Game

SHOWN_POINTS = 10
#: What each concept's equilibrium is called, and what its value adds to the payoff.
WORDS = {
    "regularised": ("QRE", "entropy"),
    "discrete_choice": ("Discrete-choice QRE", "its own entropy"),
    "agent": ("Agent QRE", ""),
}


def solve(
    name: GameName,
    rules: Rules,
    weights: Weights = None,
    eta: Precision = "1",
    concept: ConceptName = None,
    state: Annotated[
        list[str] | None, option("Show this state or information set. Repeatable.", metavar="LABEL")
    ] = None,
    step: Annotated[int, option("The step to show, from 0.", metavar="N")] = 0,
    out: Policies = None,
    json: Json = False,
) -> None:
    """Find the quantal response equilibrium (QRE) of a game.

    The concept is regularised in a zero-sum game; otherwise discrete_choice, or agent in a tree.

    \b
    Examples:
      quantal solve penalty_kick --eta 20
      quantal solve game.csv --weights goal=13.6,kick_middle=-1.9,keeper_stays=2.1
      quantal solve soccer --option rows=3 --eta 20 --out qre.npz
      quantal solve kuhn.efg --eta 100 --json
      quantal solve kuhn_poker --concept agent
      quantal solve stag_hunt --eta 3
    """
    check_outputs([name], Output("--out", out, (".npz",)))
    with working("Solving"):
        from .. import agents
        from ..agents.equilibrium import QUICK
        from ..envs.checks import position

        game = rules.known_game(name, weights)
        position("step", step, range(game.steps))
        for label in state or ():
            position("state", label, list(dict.fromkeys(chain(*game.point_labels))))
        found = agents.solve(game, parsed(eta), concept)
        if out is not None:
            agents.save_policies(game, found, out)
        scores: dict[str, Any] = {"payoff": found.payoff, "value": found.value, "residual": found.residual}
        scores |= {"payoffs": found.payoffs.tolist(), "selection": found.selection}
        if not game.zero_sum and found.solver.size <= QUICK:
            scores["other_crossings"] = found.other_crossings
    if json:
        policies = {
            who: [_choices(game, seat, policy, state) for policy in found.policies[seat]]
            for seat, who in enumerate(game.seats)
        }
        asked = {"game": game.name, "eta": found.eta, "concept": found.concept.name}
        say_json({**asked, **scores, "policies": policies})
        return
    title, counted = WORDS[found.concept.name]
    if game.simultaneous and not (game.zero_sum or game.dynamic):
        title = "QRE"  # The concepts agree in one step.
    say(f"{title} of {game.name} at eta = {eta}")
    if game.zero_sum:
        with_entropy = counted and f" ({found.value:.6g} with {counted})"
        first = "Player 0" if game.seat_names == game.seats else game.seat_names[0]
        say(f"{first}'s expected payoff: {found.payoff:.6g}{with_entropy}")
    else:
        say(f"Expected payoffs: {', '.join(f'{payoff:.6g}' for payoff in found.payoffs)}")
        say("This is where the principal branch first reaches eta. There may be other equilibria.")
        if scores.get("other_crossings"):
            say(f"The branch itself comes back to this eta {found.other_crossings:,} more times.")
    for seat, who in enumerate(game.seat_names):
        choices = list(_choices(game, seat, found.policies[seat][step], state).items())
        shown = choices if state else choices[:SHOWN_POINTS]
        rows = [(point, "  ".join(f"{a}: {p:.4f}" for a, p in each.items())) for point, each in shown]
        if rows:
            alone = len(game.point_labels[seat]) == 1
            say(f"\n{who}{f' at step {step}' * (game.steps > 1)}:")
            say(table([rows[0][1:]] if alone else rows, left=(0, 1)))
        if rest := len(choices) - len(shown):
            say(f"and {rest:,} more; pick some with --state, or get all with --json")


def _choices(game: "Game", seat: int, policy: Any, only: list[str] | None) -> dict[str, dict[str, float]]:
    """One step's policy by label: each legal action's probability, wherever the seat has a move."""
    names, legal = game.action_names[seat], game.legal[seat].tolist()
    rows = zip(game.point_labels[seat], game.live_points(seat), names, policy.tolist(), legal, strict=True)
    return {
        str(point): {str(action): p for action, p, legal in zip(*row, strict=True) if legal}
        for point, live, *row in rows
        if live and (not only or str(point) in only)
    }
