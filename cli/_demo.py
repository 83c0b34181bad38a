"""`quantal demo`: rewards recovered from simulated play, and precision from a real experiment."""

from pathlib import Path
from typing import Annotated

from ._options import option
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._terminal import say, table, working

ETA = 5.0
#: Ochs (1995): each seat's payoffs, and its share of 128 choices that were its first action.
OCHS = [[1.1141, 0], [0, 0.2785]], [[0, 1.1141], [1.1141, 0]]
SHARES, CHOICES = (0.527, 0.366), 128
NASH = (0.5, 0.2)


def demo(
    episodes: Annotated[int, option("How many episodes to play.", metavar="N")] = 500,
    seed: Annotated[int, option("The seed of the simulated play.", min=0, metavar="N")] = 0,
    plot: Annotated[Path, option("Where to save the figure.", metavar="FILE")] = Path("quantal-demo.png"),
) -> None:
    """Recover the rewards of a simulated game, then fit a real experiment.

    \b
    Examples:
      quantal demo
      quantal demo --episodes 5000 --seed 1 --plot more.png
    """
    check_outputs([], Output("--plot", plot, FIGURES))
    with working("Playing and fitting"):
        import numpy as np

        from .. import agents, envs, inverse

        game = envs.make_game("patrol")
        data = agents.rollout(game, agents.solve(game, ETA), episodes, seed=seed).replace(reward=None)
        recovered = inverse.fit(game.replace(weights=None), data, ETA)
        figure = recovered.plot(truth=game.weights)
        figure.suptitle(f"Rewards of patrol, recovered from {episodes:,} episodes of actions")
        save_figure(figure, plot)
        counts = (CHOICES * np.array([share, 1 - share]) for share in SHARES)
        real = inverse.fit_eta(envs.normal_form_game(*OCHS), envs.Rollouts.from_counts(*counts))
        low, high = real.interval()

    assert game.weights is not None
    rows: list[tuple[str, ...]] = [("", "truth", "estimate", "95% low", "high", "")]
    for truth, (name, *found, _) in zip(game.weights, recovered.estimates(), strict=False):
        missed = "" if found[1] <= truth <= found[2] else "misses the truth, as 1 interval in 20 does"
        rows.append((name, *(f"{value:.3f}" for value in (truth, *found)), missed))
    shares = {"observed": SHARES, "Nash": NASH, "fitted": [policy.item(0) for policy in real.policies]}
    play = [
        ("", "row player", "column player"),
        *((name, *(f"{x:.1%}" for x in own)) for name, own in shares.items()),
    ]
    say(
        "1. A simulated game\n\n"
        "In patrol, a defender chases an attacker round a network of six nodes. The defender gains from a\n"
        f"capture, and loses when a node is struck. Two equilibrium agents (eta = {ETA:g}) played\n"
        f"{episodes:,} episodes. The fit saw where they were and what they did, but no reward.\n\n"
        f"{table(rows, left=(0, 5))}\n\n"
        f"Saved the figure as {plot}.\n\n\n"
        "2. A real experiment\n\n"
        "Ochs (1995) paid people to play matching pennies, in which one match earned the row player four\n"
        f"times as much as the other. How often did each take its first action, in {CHOICES} choices?\n\n"
        f"{table(play)}\n\n"
        f"The precision eta is {real.eta:.2f}, with a 95% interval of {low:.2f} to {high:.2f}, if the\n"
        "choices are independent. It excludes both 0 and infinity: these people neither chose by chance,\n"
        f"nor played Nash. The test of the model gives {real.diagnostics.goodness_of_fit}.\n\n"
        "Next: docs/tutorial.md goes from a table of penalty kicks to a report, and 'quantal fit --help'\n"
        "reads your own plays."
    )
