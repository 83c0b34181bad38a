"""`quantal solve`."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ._options import ConceptName, GameName, Json, Policies, Precision, Rules, Weights, option, parsed
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._terminal import say, say_json, table, working

if TYPE_CHECKING:
    from ..agents import Branch, Equilibrium
    from ..envs import Game

SHOWN_POINTS = 10
#: What each concept's equilibrium is called, and what its value adds to the payoff.
WORDS = {
    "regularised": ("QRE", "entropy"),
    "discrete_choice": ("Discrete-choice QRE", "its own entropy"),
    "agent": ("Agent QRE", ""),
}
_of_branch = partial(option, panel="The branch")


@dataclass(frozen=True)
class Following:
    """What to show of the principal branch, from 0 to --eta."""

    whole_branch: Annotated[
        bool, _of_branch("Give its turning points, and with --json every point.", "--whole-branch")
    ] = False
    plot: Annotated[Path | None, _of_branch("Draw it, as .png, .svg or .pdf.", metavar="FILE")] = None
    observed: Annotated[str | None, _of_branch("Draw the plays in this table on it.", metavar="FILE")] = None
    fitted: Annotated[float | None, _of_branch("Mark this eta on it.", metavar="ETA")] = None

    def branch(self, found: "Equilibrium", states: list[str], step: int) -> "Branch | None":
        """The branch that leads to `found`, if it is wanted. Any plot is saved."""
        from .. import agents, envs

        if not (self.whole_branch or self.plot):
            return None
        game, state = found.game, states[0] if states else None
        separate = _is_one_shot(game) and len(game.point_labels[0]) > 1
        if len(states) > 1 or (separate and state is None):
            raise ValueError(f"a branch is shown for one state, as in --state {game.point_labels[0][0]}")
        branch = agents.solve_branch(game, found.eta, found.concept, state=state if separate else None)
        if self.plot is not None:
            plays = None if self.observed is None else envs.read_rollouts(self.observed, game)
            save_figure(branch.plot(plays, self.fitted, state=state, step=step), self.plot)
        return branch


def solve(
    name: GameName,
    rules: Rules,
    following: Following,
    weights: Weights = None,
    eta: Precision = "1",
    etas: Annotated[str | None, option("Solve at each of these, as in 1,2,5.", metavar="LIST")] = None,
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
      quantal solve stag_hunt --etas 1,2,5
      quantal solve centipede --eta 10 --plot branch.png
    """
    if following.plot is None and (following.observed, following.fitted) != (None, None):
        raise ValueError("--observed and --fitted are drawn on a plot; give --plot too")
    if etas is not None and (eta, out, following) != ("1", None, Following()):
        raise ValueError("--eta, --out, --whole-branch and --plot are for one eta, so not for --etas")
    inputs = [name, rules.transition_table, following.observed]
    check_outputs(inputs, Output("--out", out, (".npz",)), Output("--plot", following.plot, FIGURES))
    with working("Solving"):
        from .. import agents
        from ..envs.checks import position

        game = rules.known_game(name, weights)
        position("step", step, range(game.steps))
        for label in state or ():
            position("state", label, list(dict.fromkeys(chain(*game.point_labels))))
        if etas is None:
            found = [agents.solve(game, parsed(eta), concept)]
        else:
            listed = parsed(etas)
            found = list(agents.solve_etas(game, listed if isinstance(listed, list) else [listed], concept))
        branch = following.branch(found[0], state or [], step)
        if out is not None:
            agents.save_policies(game, found[0], out)
        scores = list(map(_scores, found))
    if json:
        results = [
            own | {"policies": _policies(each, state)} for each, own in zip(found, scores, strict=True)
        ]
        if branch is not None:
            results[0]["branch"] = _as_lists(branch)
        say_json(results[0] if etas is None else results)
        return
    for place, (each, own) in enumerate(zip(found, scores, strict=True)):
        say("\n" * (place > 0) + _heading(each, own.get("other_crossings", 0)))
        if branch is not None:
            turns = ", ".join(f"{turn:.6g}" for turn in branch.turning_points)
            say(f"Turning points on the way from eta 0: {turns or 'none'}")
        _say_policies(each, state, step)


def _is_one_shot(game: "Game") -> bool:
    """Whether each state is a general-sum game of its own."""
    return game.simultaneous and not (game.zero_sum or game.dynamic)


def _scores(found: "Equilibrium") -> dict[str, Any]:
    from ..agents.equilibrium import QUICK

    scores: dict[str, Any] = {"game": found.game.name, "eta": found.eta, "concept": found.concept.name}
    scores |= {"payoff": found.payoff, "value": found.value, "residual": found.residual}
    scores |= {"payoffs": found.payoffs.tolist(), "selection": found.selection}
    if not found.game.zero_sum and found.solver.size <= QUICK:
        scores["other_crossings"] = found.other_crossings
    return scores


def _as_lists(branch: "Branch") -> dict[str, Any]:
    policies = {who: own.tolist() for who, own in zip(branch.game.seats, branch.policies, strict=True)}
    return {
        "turning_points": branch.turning_points.tolist(),
        "etas": branch.etas.tolist(),
        "policies": policies,
    }


def _heading(found: "Equilibrium", other_crossings: int) -> str:
    game, (title, counted) = found.game, WORDS[found.concept.name]
    eta = ",".join(f"{own:.10g}" for own in (found.eta if len(set(found.eta)) > 1 else found.eta[:1]))
    lines = [f"{'QRE' if _is_one_shot(game) else title} of {game.name} at eta = {eta}"]
    if game.zero_sum:
        with_entropy = counted and f" ({found.value:.6g} with {counted})"
        first = "Player 0" if game.seat_names == game.seats else game.seat_names[0]
        lines.append(f"{first}'s expected payoff: {found.payoff:.6g}{with_entropy}")
    else:
        lines.append(f"Expected payoffs: {', '.join(f'{payoff:.6g}' for payoff in found.payoffs)}")
        lines.append("This is where the principal branch first reaches eta. There may be other equilibria.")
    if other_crossings:
        lines.append(f"The principal branch crosses this eta {other_crossings:,} more times.")
    return "\n".join(lines)


def _policies(found: "Equilibrium", states: list[str] | None) -> dict[str, Any]:
    return {
        who: [_choices(found.game, seat, policy, states) for policy in found.policies[seat]]
        for seat, who in enumerate(found.game.seats)
    }


def _say_policies(found: "Equilibrium", state: list[str] | None, step: int) -> None:
    game = found.game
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
