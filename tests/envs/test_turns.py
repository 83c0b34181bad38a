"""Recording games in which the agents take turns."""

from functools import cache

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.utils import BaseParallelWrapper, turn_based_aec_to_parallel
from scipy.special import logsumexp, softmax

from quantal import envs, inverse

WIN, GREED = 1.5, -0.4


class Nim(pettingzoo.AECEnv):
    """Uses nothing of quantal. Action 0 takes one stone and action 1 two; whoever empties the pile wins."""

    def __init__(self, cut=None):
        self.possible_agents, self.metadata, self.render_mode = ["ann", "bob"], {"name": "nim"}, None
        self.cut = cut

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        return self.pile

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.pile, self.time = self.possible_agents[:], "ann", 6, 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        self.pile, self.time = self.pile - 1 - action, self.time + 1
        self.terminations = dict.fromkeys(self.agents, self.pile <= 0)
        self.truncations = dict.fromkeys(self.agents, self.time == self.cut)
        self.agent_selection = "bob" if self.agent_selection == "ann" else "ann"
        return None


@cache
def worth(pile):
    """Each action's soft value to the mover at eta 1, by negamax."""
    after = [WIN if take >= pile else -logsumexp(worth(pile - take)) for take in (1, 2)]
    return np.add(after, [0, GREED])


def features(pile, a, b):
    sign, action = (1, a) if b is None else (-1, b)
    return {"win": sign * (action + 1 >= pile), "greed": sign * action}


class Masked(pettingzoo.ParallelEnv):
    """Nim as a parallel environment that shows whose turn it is by its masks alone."""

    def __init__(self):
        inner = turn_based_aec_to_parallel(Nim())
        self.possible_agents, self.action_space = inner.possible_agents, inner.action_space

        def masked(result):
            mover = inner.aec_env.agent_selection
            return *result[:-1], {who: {"action_mask": [who == mover] * 2} for who in self.possible_agents}

        self.reset = lambda **options: masked(inner.reset(**options))
        self.step = lambda actions: masked(inner.step(actions))


@pytest.mark.parametrize(
    ("env", "width"),
    [
        (BaseParallelWrapper(turn_based_aec_to_parallel(Nim())), 0.4),
        (turn_based_aec_to_parallel(Nim(cut=5)), 0.6),
        (Masked(), 0.4),
        (Nim(), 0.4),
    ],
    ids=["wrapped", "cut off", "by masks", "aec"],
)
def test_the_rewards_of_a_game_of_turns_are_recovered(env, width):
    players = [lambda pile: softmax(worth(pile))] * 2
    game, data = envs.collect(env, players, 3000, features=features, discount=1, seed=0)
    fit = inverse.fit(game, data, eta=1.0)
    for name, truth in (("win", WIN), ("greed", GREED)):
        low, high = fit.interval(name, 0.999)
        assert low < truth < high < low + width
    assert not fit.diagnostics.rejected


def test_the_idle_agent_makes_no_choice_whatever_it_sends():
    env = envs.Recorder(turn_based_aec_to_parallel(Nim()), features=features, horizon=6)
    env.reset()
    for actions in ({"ann": 1, "bob": 1}, {"bob": 1}, {"ann": 1, "bob": None}):
        env.step(actions)
    game, data = env.recording()
    assert np.column_stack(data.actions).tolist() == [[1, 0], [0, 1], [1, 0]]
    assert [legal[data.state].sum(axis=1).tolist() for legal in game.legal] == [[2, 1, 2], [1, 2, 1]]
    assert game.state_labels[data.state[1]] == "4, bob to move"
    assert game.seat_names == data.seat_names == ("ann", "bob")


def test_pettingzoos_own_tic_tac_toe():
    """A myopic player who likes the centre, square 4, picks it with these odds against any other."""

    def player(seen):
        odds = seen["action_mask"] * np.exp(1.2 * (np.arange(9) == 4))
        return odds / odds.sum()

    game, data = envs.collect(
        turn_based_aec_to_parallel(pettingzoo.make("aec", "classic/tictactoe-v3")),
        [player, player],
        400,
        state=lambda seen: seen["observation"].any(axis=2).ravel(),
        features=lambda board, a, b: {"centre": (a == 4) - (b == 4)},
        independent_rounds=True,
        seed=0,
    )
    low, high = inverse.fit(game, data, eta=1.0).interval("centre", 0.999)
    assert low < 1.2 < high < low + 0.5
