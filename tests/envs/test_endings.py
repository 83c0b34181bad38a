"""However plays say that an episode ended, the moves are those that the simulator recorded."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from quantal import agents, envs, inverse
from quantal.envs import Rollouts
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
    "plain arrays": lambda data: data.replace(
        next_state=None, step=None, terminated=None, truncated=None, stops="terminated"
    ),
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
    with pytest.raises(ValueError, match=r"row 1, terminated: .* no terminal state"):
        Rollouts(episode=[0, 0], state=[0, 1], action_0=[0, 0], terminated=[0, 1]).successors(endless)
    with pytest.raises(ValueError, match="next_state 3"):
        Rollouts(state=[0], action_0=[0], next_state=[3]).successors(endless)
    with pytest.raises(ValueError, match="which is terminal"):
        Rollouts(state=[2], action_0=[0]).counts(chain())


def cut_panel(episodes):
    """A game, and its episodes cut off at random steps with no flags, beside the flags that they lack."""
    game = random_game(horizon=None, terminal=[3])
    frame = pd.DataFrame(agents.rollout(game, agents.solve(game), episodes, seed=0).columns())
    limit = np.random.default_rng(0).geometric(0.4, episodes)[frame.episode]
    frame = frame.assign(truncated=(frame.step == limit - 1) & ~frame.terminated)[frame.step < limit]
    return game, frame[["episode", "step", "state", "action_0", "action_1"]], frame


@pytest.mark.parametrize("kept", [10, 10**6], ids=["long", "short"])
def test_unmarked_stops_are_asked_about_only_where_transitions_are_counted(kept, limits):
    limits(kept_rows=kept)
    game, bare, _ = cut_panel(300)
    unknown, arrays = game.replace(transitions=None), Rollouts(**bare)
    with pytest.raises(ValueError, match=r"row \d+, column 'episode'.*--stops terminated"):
        envs.read_rollouts(bare, unknown)
    for data in (arrays, arrays.aggregate(), envs.read_rollouts(bare, game)):
        assert inverse.fit(game, data, eta=1.0).weights == pytest.approx(
            inverse.fit(game, arrays, 1.0).weights
        )
        for asked, options in ((unknown, {}), (game, {"transitions": "counted"})):
            with pytest.raises(ValueError, match="ended or was cut off"):
                inverse.fit(asked, data, eta=1.0, **options)


@pytest.mark.parametrize("flags", [["terminated"], ["truncated"], ["terminated", "truncated"]], ids=str)
def test_either_flag_gives_the_true_chance_of_an_ending(flags):
    game, bare, full = cut_panel(40_000)
    table, unknown = full[[*bare, *flags]], game.replace(transitions=None)
    endings = full.state, full.action_0, full.action_1, 3
    for data in (Rollouts(**table), Rollouts(**table).aggregate(), envs.read_rollouts(table, unknown)):
        counted = inverse.fit(unknown, data).game.kernel.toarray().reshape(game.transitions.shape)
        assert counted[endings].mean() == pytest.approx(game.transitions[endings].mean(), abs=0.02)
        assert data.multiplicity[data.cut_offs(game)].sum() == full.truncated.sum()


@pytest.mark.parametrize("stops", ["terminated", "truncated"])
def test_an_option_says_what_the_stops_are(stops):
    game, bare, _ = cut_panel(50)
    unknown = game.replace(transitions=None)
    for data in (Rollouts(**bare, stops=stops), envs.read_rollouts(bare, unknown, stops=stops)):
        assert (data.terminated.sum() + data.truncated.sum(), getattr(data, stops).sum()) == (50, 50)
        assert np.sum(data.successors(unknown) == 3) == (50 if stops == "terminated" else 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": [0, 0]}, "step twice"),
        ({"next_state": [0, 0]}, "goes on in state 1"),
        ({"terminated": [1, 1]}, "ends here, yet has later steps"),
        ({"truncated": [1, 0]}, "stops here, yet has later steps"),
        ({"step": [0, 2]}, "skips the next step"),
        ({"step": [0, 2], "next_state": [2, 2]}, "terminal, but the episode goes on"),
    ],
)
def test_arrays_and_tables_pass_the_same_rules(change, message):
    columns = {
        "episode": [0, 0],
        "step": [0, 1],
        "state": [0, 1],
        "action_0": [0, 0],
        "action_1": [0, 0],
    } | change
    game = chain().replace(transitions=None)
    with pytest.raises(ValueError, match=f"row 0.*{message}"):
        Rollouts(**columns).counts(game)
    with pytest.raises(ValueError, match=f"row 0.*{message}"):
        envs.read_rollouts(columns, game)
