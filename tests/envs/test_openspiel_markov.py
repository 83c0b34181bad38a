"""OpenSpiel games with their states merged, with features, and with its policies, judged by OpenSpiel."""

import pickle
from functools import cache

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy
from open_spiel.python.algorithms import cfr, expected_game_score, exploitability

from quantal import agents, envs, inverse

imported = cache(envs.from_openspiel)


class Arbitrary(policy.Policy):
    """Uneven play that depends only on the state's text and the seat."""

    def __init__(self, game, first=0):
        super().__init__(game, [0, 1])
        self.first = first

    def action_probabilities(self, state, player_id=None):
        seat = state.current_player() if player_id is None else player_id
        actions, code = (
            state.legal_actions(seat)[self.first :],
            sum(i * ord(c) for i, c in enumerate(str(state))),
        )
        weights = [1 + (code * (action + 2) + 3 * seat) % 7 for action in actions]
        return {action: weight / sum(weights) for action, weight in zip(actions, weights, strict=True)}


def their_payoff(game, player):
    together = game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
    return expected_game_score.policy_value(game.new_initial_state(), player if together else [player] * 2)[0]


class Search(pyspiel.Game):
    """Player 0 wins by matching player 1's choice `finds` times within four steps, and otherwise loses."""

    def __init__(self, finds, shown=True):
        kind = pyspiel.load_game("oshi_zumo").get_type()
        kind = pyspiel.GameType(
            "search", "Search", kind.dynamics, kind.chance_mode, kind.information, kind.utility,
            kind.reward_model, 2, 2, False, False, False, False,
        )  # fmt: skip
        super().__init__(kind, pyspiel.GameInfo(2, 0, 2, -1.0, 1.0, 0.0, 4), {})
        self.finds, self.shown = finds, shown

    def new_initial_state(self):
        return SearchState(self)


class SearchState(pyspiel.State):
    """Its text is always the same. It counts matches in an attribute, or else only in its history."""

    def __init__(self, game):
        super().__init__(game)
        self.needed, self.matches = game.finds, 0 if game.shown else None

    def won(self):
        history = self.history()
        return sum(a == b for a, b in zip(history[::2], history[1::2], strict=True)) == self.needed

    def is_terminal(self):
        return self.won() or self.move_number() == 4

    def current_player(self):
        return pyspiel.PlayerId.TERMINAL if self.is_terminal() else pyspiel.PlayerId.SIMULTANEOUS

    def _legal_actions(self, player):
        return [0, 1]

    def _apply_actions(self, actions):
        if self.matches is not None:
            self.matches += actions[0] == actions[1]

    def _action_to_string(self, player, action):
        return str(action)

    def returns(self):
        paid = 1.0 if self.won() else -1.0 * self.is_terminal()
        return [paid, -paid]

    def __str__(self):
        return "searching"


def test_oshi_zumo_is_a_markov_game_of_140_states():
    game = imported("oshi_zumo(coins=5,size=2)")
    assert (game.shape, game.horizon) == ((140, 6, 6), 1000)  # OpenSpiel's own time limit
    equilibrium = agents.solve(game, 5.0)
    assert equilibrium.value == pytest.approx(0, abs=1e-9)  # by symmetry
    uniform = policy.UniformRandomPolicy(pyspiel.load_game("oshi_zumo(coins=5,size=2)"))
    assert agents.payoff(game, (equilibrium, uniform)) > 0.3


@pytest.mark.parametrize(
    "name",
    [
        "oshi_zumo(coins=3,size=1,horizon=4)",  # the time limit pays whoever leads
        "oshi_zumo(coins=4,size=2,horizon=3,min_bid=1)",
        "oshi_zumo(coins=4,size=1,min_bid=1)",  # play ends before the time limit
        "goofspiel(num_cards=3)",
        "nim(pile_sizes=2;3)",
        "pig(winscore=4,horizon=5,diceoutcomes=3)",
    ],
)
def test_merged_states_pay_what_openspiel_pays(name):
    theirs = pyspiel.load_game(name)
    player, expected = Arbitrary(theirs), their_payoff(theirs, Arbitrary(theirs))
    assert abs(expected) > 1e-3
    for markov, kind in ((True, envs.MarkovGame), (None, envs.TreeGame)):
        game = envs.from_openspiel(name, markov=markov)
        assert isinstance(game, kind)
        assert agents.payoff(game, player) == pytest.approx(expected, abs=1e-12)


def test_a_last_step_that_pays_nothing_is_left_out():
    # OpenSpiel spends one of its five moves on placing the ball, and counts no goal in the last.
    theirs = pyspiel.load_game("markov_soccer", {"horizon": 5, "grid": "B.\nAO"})
    game, player = envs.from_openspiel(theirs, markov=True), Arbitrary(theirs, first=3)  # right, or stand
    assert game.horizon == 3
    assert 0.1 < agents.payoff(game, player) == pytest.approx(their_payoff(theirs, player))


def test_a_game_is_merged_only_once_its_tree_is_too_large():
    name, histories = "oshi_zumo(coins=3,size=1,horizon=4)", 0
    states = [pyspiel.load_game(name).new_initial_state()]
    while states:
        state, histories = states.pop(), histories + 1
        states += [state.child(pair) for pair in state.legal_actions()]
    assert isinstance(envs.from_openspiel(name, max_nodes=histories), envs.TreeGame)
    assert isinstance(envs.from_openspiel(name, max_nodes=histories - 1), envs.MarkovGame)


@pytest.mark.parametrize(("finds", "chance"), [(1, 15 / 16), (3, 5 / 16)])
def test_states_that_differ_only_in_their_attributes_stay_apart(finds, chance):
    game = envs.from_openspiel(Search(finds), markov=True)  # the chance of so many heads in four tosses
    assert agents.solve(game).payoff == pytest.approx(2 * chance - 1)


@pytest.mark.parametrize("finds", [2, 3, 4])
def test_states_that_hide_their_future_are_not_merged(finds):
    with pytest.raises(
        ValueError, match="cannot be merged, since two histories that both show as 'searching'"
    ):
        envs.from_openspiel(Search(finds, shown=False), markov=True)
    assert isinstance(envs.from_openspiel(Search(finds, shown=False)), envs.TreeGame)


@pytest.mark.parametrize("markov", [False, True])
@pytest.mark.parametrize(
    "name", ["oshi_zumo(coins=3,size=1,horizon=4)", "pig(winscore=4,horizon=5,diceoutcomes=3)"]
)
def test_features_add_up_over_the_steps(name, markov):
    def features(before, actions, after):
        return {"action": actions[0] or 0} | ({"win": after.returns()[0]} if after.is_terminal() else {})

    def expected_actions(state):
        """The mean sum of player 0's action numbers, by recursion in OpenSpiel."""
        if state.is_terminal():
            return 0.0
        if state.is_chance_node():
            return sum(p * expected_actions(state.child(a)) for a, p in state.chance_outcomes())
        if not state.is_simultaneous_node():
            own, chances = state.current_player() == 0, player(state).items()
            return sum(p * (own * a + expected_actions(state.child(a))) for a, p in chances)
        total = 0.0
        for a, p in player(state, 0).items():
            for b, q in player(state, 1).items():
                after = state.clone()
                after.apply_actions([a, b])
                total += p * q * (a + expected_actions(after))
        return total

    theirs = pyspiel.load_game(name)
    player, game = Arbitrary(theirs), envs.from_openspiel(name, features=features, markov=markov)
    assert (game.weights, game.known_reward) == (None, None)
    expected = 2 * their_payoff(theirs, player) - 0.5 * expected_actions(theirs.new_initial_state())
    assert agents.payoff(game.replace(weights={"win": 2, "action": -0.5}), player) == pytest.approx(expected)


def test_a_matrix_game_takes_features_and_policies():
    game = envs.from_openspiel("matrix_rps", features=lambda before, actions, after: actions)
    np.testing.assert_array_equal(game.features[0], np.indices((3, 3)).transpose(1, 2, 0))
    assert agents.tabulate(game, 1, pyspiel.PreferredActionPolicy([2, 0, 1])).tolist() == [[[0, 0, 1]]]


@pytest.mark.parametrize("solver", [cfr.CFRSolver, pyspiel.CFRSolver])
def test_openspiels_policies_go_wherever_ours_do(solver):
    theirs = pyspiel.load_game("kuhn_poker")
    learner = solver(theirs)
    for _ in range(10):
        learner.evaluate_and_update_policy()
    player = learner.average_policy()
    judge = exploitability.exploitability if solver is cfr.CFRSolver else pyspiel.exploitability
    game = pickle.loads(pickle.dumps(imported("kuhn_poker").replace(name="copy")))
    assert agents.exploitability(game, player) == pytest.approx(judge(theirs, player), abs=1e-12)
    returns = agents.rollout(game, player, 20_000, seed=0).reward.sum() / 20_000
    assert returns == pytest.approx(agents.payoff(game, player), abs=0.04)
    tables = [agents.tabulate(game, seat, player) for seat in (0, 1)]
    scores = inverse.compare(game, {"theirs": player, "tables": tables}, eta=10.0).scores
    assert scores["theirs"].scale == pytest.approx(scores["tables"].scale)


def test_a_python_policy_also_plays_the_catalogues_kuhn_poker():
    player = Arbitrary(pyspiel.load_game("kuhn_poker")).to_tabular()
    assert agents.payoff(envs.make_game("kuhn_poker"), player) == pytest.approx(
        their_payoff(player.game, player)
    )


def test_policies_that_do_not_fit_are_refused():
    name = "oshi_zumo(coins=2,size=1,horizon=3)"
    by_history = policy.TabularPolicy(pyspiel.load_game(name))
    by_history = by_history.copy_with_noise(0.5, 1.0, np.random.RandomState(0))
    kuhn = policy.TabularPolicy(pyspiel.load_game("kuhn_poker"))
    for game, player, message in [
        (imported(name, markov=True), by_history, "differs between two histories"),
        (imported("liars_dice(dice_sides=2)"), kuhn, "no entry for player_0"),
        (envs.make_game("leduc_poker"), kuhn, r"use it with envs.from_openspiel\('kuhn_poker"),
        (envs.make_game("soccer"), kuhn, "decisions are not those of 'soccer'"),
        (envs.make_game("kuhn_poker"), pyspiel.UniformPolicy(), "does not say which game"),
    ]:
        with pytest.raises(ValueError, match=message):
            agents.tabulate(game, 0, player)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("oshi_zumo", {}, "more than max_nodes=1,000,000 transitions"),
        ("oshi_zumo(coins=2,horizon=20000)", {"markov": True}, "needs a shorter time limit"),
        ("kuhn_poker", {"markov": True}, "hides information"),
        ("kuhn_poker", {"features": lambda *_: {}}, "no feature"),
        ("kuhn_poker", {"features": lambda *_: [float("nan")]}, "features has NaN"),
        ("kuhn_poker", {"features": lambda before, *_: before.history()}, "equally many"),
        (
            "oshi_zumo(coins=3,size=1,horizon=4)",
            {"markov": True, "features": lambda before, *_: [before.move_number()]},
            "differ in features",
        ),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(ValueError, match=message):
        envs.from_openspiel(name, **options)
