"""Which rewards explain two agents' play in an existing environment?

PettingZoo's rock-paper-scissors pays 1 for any win. These players act as if some wins were worth more.
`--quick` plays fewer episodes.
"""

import sys

import pettingzoo

from quantal import agents, envs, inverse

THROWS = ["rock", "paper", "scissors"]
STAKES = [2.0, 0.5, 1.0]

# Stand-ins for your own agents: any function from an observation to an action, or to probabilities.
mu, nu = agents.solve(envs.make_game("rps", weights=STAKES), eta=1.0).policies
players = [lambda observation: mu[0, 0], lambda observation: nu[0, 0]]


def win(throw, a, b):
    """1 if player 0 wins with `throw`, and -1 if player 1 does."""
    loser = (throw - 1) % 3
    return ((a, b) == (throw, loser)) - ((b, a) == (throw, loser))


game, data = envs.collect(
    pettingzoo.make("parallel", "classic/rps-v2"),
    players,
    episodes=50 if "--quick" in sys.argv else 1000,
    state=lambda observation: 0,
    features=lambda state, a, b: {f"{THROWS[k]}_wins": win(k, a, b) for k in (0, 1)},
    # Play reveals only two of the three stakes, so take the third as known.
    known_reward=lambda state, a, b: win(2, a, b),
    independent_rounds=True,
    seed=0,
)
print(inverse.fit(game, data, eta=1.0).summary())
print(f"The players' true stakes: rock {STAKES[0]}, paper {STAKES[1]}")
