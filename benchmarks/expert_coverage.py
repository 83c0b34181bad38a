"""How often the 95% interval of a scale holds the truth, when the reference is fitted to an expert.

Usage: python benchmarks/expert_coverage.py [REPETITIONS [CELL ...]]

Each repetition draws a new game, and 200 episodes of the expert. "Holds" is how often `holds` is true:
95% is right for a peer with the expert's reward, and less is better for any other.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np

from quantal import agents, envs, inverse

EXPERT_EPISODES = 200


@dataclass(frozen=True)
class Cell:
    """The peer's episodes and its true scale, and the size of the game."""

    episodes: int = 2000
    scale: float = 1.0
    weights: int = 2
    horizon: int = 1


CELLS = {
    "peer": Cell(),
    "fewer_plays": Cell(episodes=100),
    "half_scale": Cell(scale=0.5),
    "ten_weights": Cell(weights=10, horizon=3),
}


def score(seed, cell):
    rng = np.random.default_rng([list(CELLS.values()).index(cell), seed])
    states, actions = (1, 4) if cell.horizon == 1 else (4, 3)
    weights = rng.normal(size=cell.weights)
    game = envs.MarkovGame(
        rng.normal(size=(states, actions, actions, cell.weights)),
        weights / np.linalg.norm(weights),
        rng.dirichlet(np.ones(states), (states, actions, actions)),
        horizon=cell.horizon,
    )
    players = {
        "expert": agents.rollout(game, agents.solve(game, 1.0), EXPERT_EPISODES, seed=rng),
        "peer": agents.rollout(game, agents.solve(game, cell.scale), cell.episodes, seed=rng),
    }
    # Otherwise the test of simultaneous moves refuses about one run in a thousand, by chance.
    options = {"expert": "expert", "assume_simultaneous": True}
    return inverse.compare(game.replace(weights=None), players, 1.0, **options).scores["peer"]


def repetition(seed):
    """Whether the interval holds 1, for a peer with the expert's reward and ten times its plays."""
    found = score(seed, CELLS["peer"])
    return bool(found.scale_low <= 1 <= found.scale_high)


if __name__ == "__main__":
    print("| Cell | Interval | Holds | Finite | Median width |\n|---|" + "--:|" * 4)
    for name in sys.argv[2:] or CELLS:
        cell = CELLS[name]
        scores = [score(seed, cell) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 1000)]
        widths = [each.scale_high - each.scale_low for each in scores]
        covered = [each.scale_low <= cell.scale <= each.scale_high for each in scores]
        rates = np.mean([covered, [each.holds for each in scores], list(map(math.isfinite, widths))], axis=1)
        shown = " | ".join(f"{rate:.1%}" for rate in rates)
        print(f"| `{name}` | {shown} | {np.median(widths):.2f} |", flush=True)
