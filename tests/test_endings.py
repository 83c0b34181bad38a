"""However plays say that an episode ended, the moves are those that the simulator recorded."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from quantal import agents, envs
from quantal.envs import Rollouts
from quantal.envs._tables import _log
from support import random_game


def chain(**length):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(3), size=(3, 2, 2))
    return envs.MarkovGame(rng.normal(size=(3, 2, 2, 1)), [1.0], transitions, terminal=[2], **length)


def moves(data, game):
    """How often each state led to each other, before the last step of any horizon."""
    found = Counter()
    early = data.steps(game) < (game.horizon or np.inf) - 1
    for row in np.flatnonzero(early):
        found[data.state[row], data.successors(game)[row]] += data.multiplicity[row]
    return found


HABITS = {
    "plain arrays": lambda data: data.replace(next_state=None, step=None, terminated=None, truncated=None),
    "flags alone": lambda data: data.replace(next_state=None),
    "the last observation": lambda data: data.replace(
        next_state=np.where(data.terminated, 0, data.next_state)
    ),
    "blank endings": lambda data: data.replace(
        next_state=np.where(data.terminated, -1, data.next_state), episode=None, terminated=None
    ),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("horizon", [None, 3])
def test_endings_lead_to_the_terminal_state(habit, horizon):
    game = chain(horizon=horizon)
    recorded = agents.rollout(game, agents.solve(game, eta=1.0), episodes=60, seed=0)
    early = recorded.step < (horizon or np.inf) - 1
    expected = Counter(zip(recorded.state[early], recorded.next_state[early], strict=True))
    data, unknown = HABITS[habit](recorded), game.replace(transitions=None)
    table = pd.DataFrame(data.columns()).replace({"next_state": {-1: None}})
    for plays in (data, data.aggregate(), Rollouts.from_table(table, unknown)):
        assert moves(plays, unknown) == expected


def test_a_cut_and_a_skipped_step_are_not_endings():
    data = Rollouts(
        episode=[0, 0, 0, 1], step=[0, 1, 3, 0], state=[0, 1, 0, 1], action_0=[0] * 4, truncated=[0, 0, 0, 1]
    )
    for plays in (data, data.aggregate()):
        assert moves(plays, chain()) == {(0, 1): 1, (1, -1): 2, (0, 2): 1}


def test_flags_without_next_states_do_not_make_every_move_an_ending():
    game, columns = chain().replace(transitions=None), {"state": [0, 1], "action_0": 0, "terminated": [0, 1]}
    table = pd.DataFrame(columns)
    for plays in (Rollouts(**table), Rollouts.from_table(table, game)):
        assert plays.successors(game).tolist() == [-1, -1]


def test_plays_that_contradict_the_game_are_refused():
    endless = chain().replace(terminal=None, discount=0.9)
    with pytest.raises(ValueError, match="row 1 is marked terminated"):
        Rollouts(episode=[0, 0], state=[0, 1], action_0=[0, 0], terminated=[0, 1]).successors(endless)
    with pytest.raises(ValueError, match="next_state 3"):
        Rollouts(state=[0], action_0=[0], next_state=[3]).successors(endless)
    with pytest.raises(ValueError, match="which is terminal"):
        Rollouts(state=[2], action_0=[0]).counts(chain())


@pytest.mark.parametrize("aggregate", [False, True], ids=["short", "long"])
def test_a_panel_cut_at_one_step_is_not_read_as_endings(aggregate, monkeypatch):
    monkeypatch.setattr(_log, "KEPT_ROWS", 10)
    game = random_game(horizon=None, terminal=[3])
    frame = pd.DataFrame(agents.rollout(game, agents.solve(game), 1000, seed=0).columns())
    whole = frame[["episode", "step", "state", "action_0", "action_1"]]
    unknown = game.replace(transitions=None)
    envs.read_rollouts(whole, unknown, aggregate=aggregate)
    cut = whole[whole.step < 3]
    with pytest.raises(ValueError, match=r"stop at its last step.*truncated column"):
        envs.read_rollouts(cut, unknown, aggregate=aggregate)
    marked = cut.assign(truncated=(cut.step == 2) & ~frame.terminated[cut.index])
    assert envs.read_rollouts(marked, unknown, aggregate=aggregate).truncated.any()

    # Where the state is a clock, every episode does end at the same step.
    envs.read_rollouts(cut.assign(state=cut.step), unknown, aggregate=aggregate)
