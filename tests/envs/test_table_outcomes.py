"""Outcomes, contexts and covariates in tables. Expected values are counted by hand."""

from functools import partial

import numpy as np
import pytest

from quantal import envs
from table_support import CHAIN, GAME, HEAD, moves


def test_an_outcome_gives_each_cell_its_mean(read):
    plays = "action_0,action_1,Goal,count\nL,L,1,3\nl,L,0,1\nL,R,1,1\nR,L,0,5\n"
    game, data = read(plays, None, outcome="goal", aggregate=True)
    assert game.known_reward[0].tolist() == [[0.75, 1], [0, 0.4]]  # the unseen cell has the overall mean
    assert (data.outcome.tolist(), data.outcome_variance.tolist()) == ([0.75, 1, 0], [3 / 16, 0, 0])
    game, _ = read(plays, GAME.replace("payoff", "cost"), outcome="goal")
    assert (game.known_reward[0, 0, 0], game.feature_names) == (0.75, ("goal", "cost"))
    with pytest.raises(ValueError, match=r"row [56], column 'Goal'"):
        read(plays + "R,R,saved,1\n", None, outcome="goal")
    with pytest.raises(ValueError, match="misspelling of 'R'"):
        read(plays + "r.,R,1,1\n", None, outcome="goal")
    with pytest.raises(ValueError, match="with no payoff"):
        read(plays, outcome="goal")


@pytest.mark.parametrize(
    ("cells", "options", "mean"),
    [
        (["1.200", "3.400", "0,5", "1.000,5"], {}, 1400.25),
        (["1,200", "3,400", "-1,5", "0"], {}, 0.775),
        (["1,200", "3,400", "2", "2"], {"decimal": "."}, 1151),
        (["Y", "no", "0.5", "0.25"], {}, 0.4375),
        (["50%", "25%", "0", "25%"], {}, 0.25),
        (["1,200", "3,400", "2", "2"], {}, "row 2.*thousands or decimals"),
        (["1", "2", "-99", "3"], {"missing": "-99"}, "row 4.*'-99' marks a missing value"),
    ],
)
def test_outcomes_are_read_alike_at_any_length(read, cells, options, mean):
    plays = "action_0,action_1,y\n" + "".join(f'L,L,"{cell}"\n' for cell in cells)
    if isinstance(mean, str):
        with pytest.raises(ValueError, match=mean):
            read(plays, None, outcome="y", **options)
    else:
        assert read(plays, None, outcome="y", **options)[0].known_reward.item() == pytest.approx(mean)


def test_contexts_split_and_covariates_multiply(read, write):
    plays = "action_0,action_1,foot,minute\nL,L,left,10\nR,L,Right,10\nR,R,right,2.0\nL,R,right,2\n"
    game, data = read(plays, context="foot")
    assert game.state_labels == ("foot=left", "foot=right")
    assert data.counts(game)[0][0].tolist() == [[1, 0], [1, 2]]
    again = envs.read_rollouts(write(plays), game, context="foot")
    assert np.array_equal(again.counts(game), data.counts(game))
    game, _ = read(plays, covariates=["minute"])
    assert (game.state_labels, game.feature_names) == (("minute=2", "minute=10"), ("goal", "goal*minute"))
    assert game.features[:, 0, 0].tolist() == [[0.5, 1], [0.5, 5]]
    keyed = "foot,action_0,action_1,payoff\n" + "".join(
        f"{foot},{a},{b},{pay}\n" for foot, pay in (("right", 1), ("left", 2)) for a in "LR" for b in "LR"
    )
    assert read(plays, keyed, context="foot")[0].known_reward[:, 0, 0].tolist() == [2, 1]


def test_a_context_holds_through_an_episode(read):
    read = partial(read, stops="terminated")
    plays = f"{HEAD},rain\n1,0,a,L,u,no\n1,1,b,L,u,no\n2,0,b,L,u,yes\n"
    assert moves(*read(plays, CHAIN, discount=1, context=["rain"])) == {
        ("a, rain=no", "b, rain=no", ""),
        ("b, rain=no", "end", "ended"),
        ("b, rain=yes", "end", "ended"),
    }
    with pytest.raises(ValueError, match="changes within"):
        read(plays + "2,1,a,L,u,no\n", CHAIN, discount=1, context=["rain"])
