"""How often the range of STARC holds the truth, and how often the scale's interval does.

Usage: python benchmarks/starc_coverage.py [REPETITIONS [CELL ...]]

Each repetition draws a new game and a new reward for the player. The truth is that reward's own score.
"""

import sys
from dataclasses import dataclass

import numpy as np

from model_free import observed, random_game
from quantal import agents, envs, inverse


@dataclass(frozen=True)
class Cell:
    """The player's weights are `scale` times the true ones, plus a random vector of length `error`."""

    scale: float = 1.0
    error: float = 0.5
    weights: int = 3
    episodes: int = 500
    expert_episodes: int | None = None
    model_free: bool = False


CELLS = {
    "same": Cell(error=0.0),
    "other": Cell(),
    "two_weights": Cell(weights=2),
    "ten_weights": Cell(weights=10),
    "opposite": Cell(scale=-1.0),
    "thin": Cell(episodes=20),
    "near_nash": Cell(scale=50.0, error=0.0),
    "expert_same": Cell(error=0.0, expert_episodes=200),
    "expert_other": Cell(error=2.0, expert_episodes=200),
    "model_free_same": Cell(scale=0.5, error=0.0, weights=2, model_free=True),
    "model_free_other": Cell(weights=2, model_free=True),
}


def scores(seed, cell):
    """The score from plays, and that of the reward which they were played for."""
    rng = np.random.default_rng([list(CELLS.values()).index(cell), seed])
    truth, error = (each / np.linalg.norm(each) for each in rng.normal(size=(2, cell.weights)))
    own = cell.scale * truth + cell.error * error
    if cell.model_free:
        game = random_game(seed=seed)
        plays = observed(game, agents.solve(game.replace(weights=own), 1.0), cell.episodes, rng)
        players = {"plays": plays, "own": own}
        return inverse.compare(None, players, 1.0, weights=truth, discount=game.discount).scores.values()
    features, moves = rng.normal(size=(4, 3, 3, cell.weights)), rng.dirichlet(np.ones(4), (4, 3, 3))
    game = envs.MarkovGame(features, truth, moves, horizon=3)
    plays = agents.rollout(game, agents.solve(game.replace(weights=own), 1.0), cell.episodes, seed=rng)
    expert = cell.expert_episodes and agents.rollout(game, agents.solve(game), cell.expert_episodes, seed=rng)
    # Otherwise the test of simultaneous moves refuses about one run in a thousand, by chance.
    found = inverse.compare(game, {"plays": plays}, 1.0, expert=expert, assume_simultaneous=True)
    return found.scores["plays"], inverse.compare(game, {"own": {"weights": own}}, 1.0).scores["own"]


def repetition(seed, cell):
    """Whether each interval holds the truth, and the width of STARC's."""
    found, true = scores(seed, cell)
    return (
        found.starc_low - 1e-9 <= true.starc <= found.starc_high + 1e-9,
        found.scale_low <= true.scale <= found.scale_high,
        found.starc_high - found.starc_low,
    )


if __name__ == "__main__":
    print("| Cell | STARC | Scale | Median width |\n|---|" + "--:|" * 3)
    for name in sys.argv[2:] or CELLS:
        runs = range(int(sys.argv[1]) if sys.argv[1:] else 200)
        starc, scale, widths = np.array([repetition(seed, CELLS[name]) for seed in runs]).T
        print(f"| `{name}` | {starc.mean():.1%} | {scale.mean():.1%} | {np.median(widths):.3f} |", flush=True)
