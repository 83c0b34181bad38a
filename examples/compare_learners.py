"""Which reward does each learner act as if it had?

Three kinds of PPO play the same game against themselves. Only the one whose reward has this game's
entropy terms converges to its equilibrium, and `inverse.compare` shows how far the others are off.

Usage: python examples/compare_learners.py [--quick] [--plot FILE]      (needs the `learn` extra)
"""

import argparse

from quantal import agents, envs, inverse

ETA = 2.0

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--quick", action="store_true", help="train for 2,000 steps, not 1.5 million")
parser.add_argument("--plot", metavar="FILE", help="where to save the figure")
arguments = parser.parse_args()

game = envs.make_game("patrol")
steps = 2000 if arguments.quick else 1_500_000
learners = {
    method: agents.train(game, ETA, steps, seed=0, method=method)
    for method in ("ppo", "ent_coef_ppo", "plain_ppo")
}

comparison = inverse.compare(game, learners, ETA)
print(comparison)
if arguments.plot:
    comparison.plot().savefig(arguments.plot)

print("\nA new learner is given the reward recovered from ppo's play, and scored under the true one:")
print(inverse.transfer(game, comparison.fits["ppo"], method="minimax_q", steps=steps, seed=1))
