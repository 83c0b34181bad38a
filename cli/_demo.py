"""`quantal demo`: rewards recovered from simulated play, then from real penalty kicks."""

from pathlib import Path
from typing import Annotated

from ._options import option
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._terminal import say, table, working

ETA = 5.0


def demo(
    episodes: Annotated[int, option("How many episodes to play.", metavar="N")] = 500,
    seed: Annotated[int, option("The seed of the simulated play.", min=0, metavar="N")] = 0,
    plot: Annotated[Path, option("Where to save the figure.", metavar="FILE")] = Path("quantal-demo.png"),
) -> None:
    """Recover the rewards of a simulated game, then fit real penalties.

    \b
    Examples:
      quantal demo
      quantal demo --episodes 5000 --seed 1 --plot more.png
    """
    check_outputs([], Output("--plot", plot, FIGURES))
    with working("Playing and fitting"):
        import numpy as np

        from .. import agents, envs, inverse
        from ..envs.games.penalty_kick import KICKS

        game = envs.make_game("patrol")
        data = agents.rollout(game, agents.solve(game, ETA), episodes, seed=seed).replace(reward=None)
        recovered = inverse.fit(game.replace(weights=None), data, ETA)
        figure = recovered.plot(truth=game.weights)
        figure.suptitle(f"Rewards of patrol, recovered from {episodes:,} episodes of actions")
        save_figure(figure, plot)
        kicker, keeper = np.indices((3, 3)).reshape(2, -1)
        kicks = envs.Rollouts(action_0=kicker, action_1=keeper, count=np.ravel(KICKS).astype(float))
        penalties = inverse.fit(envs.make_game("penalty_kick"), kicks).summary()

    assert game.weights is not None
    rows: list[tuple[str, ...]] = [("", "truth", "estimate", "95% low", "high", "")]
    for truth, (name, *found, _) in zip(game.weights, recovered.estimates(), strict=False):
        missed = "" if found[1] <= truth <= found[2] else "misses the truth, as 1 interval in 20 does"
        rows.append((name, *(f"{value:.3f}" for value in (truth, *found)), missed))
    say(
        "1. A simulated game\n\n"
        "In patrol, a defender chases an attacker round a network of six nodes. The defender gains from a\n"
        f"capture, and loses when a node is struck. Two equilibrium agents (eta = {ETA:g}) played\n"
        f"{episodes:,} episodes. The fit saw where they were and what they did, but no reward.\n\n"
        f"{table(rows, left=(0, 5))}\n\n"
        f"Saved the figure as {plot}.\n\n\n"
        "2. Real penalty kicks\n\n"
        "459 professional kicks, from Chiappori, Levitt and Groseclose (AER 2002, Tables 3 and 4). Player 0\n"
        "is the kicker. Is it only the chance of a goal that counts, or does the middle matter in itself?\n\n"
        f"{penalties}\n\n"
        "These kicks cannot put a value on a goal, and the intervals say so.\n"
        "Next: docs/tutorial.md asks what they can tell, and 'quantal fit --help' reads your own plays."
    )
