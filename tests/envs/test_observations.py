"""Plays without a table of states: their checks, and what carries them."""

import numpy as np
import pytest

from quantal import envs, inverse
from support import ROOT

HALF, NEVER = np.log(0.5), -np.inf


def plays(**changes):
    """Two episodes of turns: one that ends, and one that is cut off."""
    arguments = {
        "episode": [0, 0, 1, 1],
        "step": [0, 1, 0, 1],
        "action_0": [0, -1, 1, -1],
        "action_1": [-1, 2, -1, 0],
        "terminated": [False, True, False, False],
        "truncated": [False, False, False, True],
        "observation": (np.arange(16, dtype=np.uint8).reshape(4, 2, 2), np.arange(4.0)),
        "next_observation": (np.full((4, 2, 2), 7, dtype=np.uint8), np.arange(4.0) + 10),
        "features": {"goal": [0, 1, 0, 0], "run": [1, 2, 3, 4]},
        "log_policies": (None, [[0, 0, 0], [HALF, NEVER, HALF], [0, 0, 0], [0, -1e8, -1e8]]),
        "legal": (None, [[0, 0, 0], [1, 0, 1], [0, 0, 0], [1, 0, 0]]),
    }
    return envs.Rollouts(**arguments | changes)


def assert_same(one, other):
    assert (one.columns().keys(), one.feature_names) == (other.columns().keys(), other.feature_names)
    for name, column in one.columns().items():
        np.testing.assert_array_equal(column, other.columns()[name], strict=True)


def test_the_columns_are_kept_as_given():
    data = plays()
    assert (data.observation[0].dtype, data.observation[0].shape) == (np.uint8, (4, 2, 2))
    assert (data.feature_names, data.features[1].tolist()) == (("goal", "run"), [1, 2])
    assert data.log_policies[0] is None
    assert data.log_policies[1][3].tolist() == [0, NEVER, NEVER]
    assert data.legal[1].dtype == bool
    assert not any(column.flags.writeable for column in data.columns().values())
    assert "observation_1, next_observation_0, next_observation_1, features, log_policy_1" in repr(data)
    assert plays(features=np.ones((4, 2, 3))).feature_names == ("w0", "w1", "w2")


def test_final_observations():
    rows, (images, numbers) = plays().final_observations()
    assert (rows.tolist(), images.shape, numbers.tolist()) == ([3], (1, 2, 2), [13])
    assert plays(next_observation=None).final_observations() is None
    ended = plays(next_observation=None, terminated=[False, True, False, True])
    assert ended.final_observations()[0].tolist() == []


def test_copies_parts_and_files_carry_them(tmp_path):
    data = plays()
    halves = [
        envs.Rollouts(**{k: v[rows] for k, v in data.columns().items()}, feature_names=data.feature_names)
        for rows in (slice(2), slice(2, 4))
    ]
    assert_same(envs.Rollouts.concatenate(halves), data)
    joined = envs.Rollouts.concatenate([halves[0].replace(next_observation=None), halves[1]])
    assert joined.final_observations()[1][1].tolist() == [13]
    assert_same(data.replace(notes=("a",)), data)
    assert data.replace(log_policy_1=None).log_policies is None
    assert data.replace(features=None).feature_names == ()
    for each in (data, plays(observation=np.eye(4), next_observation=None, features=np.ones((4, 2, 1)))):
        envs.save(each, tmp_path / "plays.npz")
        assert_same(envs.read_rollouts(tmp_path / "plays.npz"), each)


def test_a_stored_file_still_opens():
    assert_same(envs.read_rollouts(ROOT / "tests" / "stored" / "2" / "observed_plays.npz"), plays())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation": np.ones((3, 2))}, r"observation has shape \(3, 2\)"),
        ({"observation": (np.ones(4),)}, "a tuple of 1, but the plays have 2 players"),
        ({"observation_1": None}, "observation_1 is missing"),
        ({"observation_1": [0, 1, np.nan, 3]}, r"observation_1 has nan at index \(2,\)"),
        ({"observation_1": ["a"] * 4}, "real numbers"),
        ({"observation": None}, "no observation"),
        ({"observation": np.ones(4)}, "must have that of observation"),
        ({"features": np.ones((4, 3, 2))}, r"\(4, 2, d\)"),
        ({"features": [1, 2, np.inf, 4]}, "finite"),
        ({"features": np.ones((4, 3)), "feature_names": ["a"]}, "1 names, but there are 3"),
        ({"action_2": [0] * 4, "observation": None, "next_observation": None, "legal": None,
          "log_policies": None}, "With 3 players"),
        ({"log_policy_0": np.full(4, HALF)}, "not only the chosen one"),
        ({"log_policy_0": np.full((4, 2), 0.5)}, "row 0, log_policy_0: its probabilities sum to 3.29"),
        ({"log_policy_0": np.full((4, 2), np.nan)}, "NaN"),
        ({"log_policy_0": [[0, NEVER]] * 4}, "row 2, action_0: .* no probability"),
        ({"log_policy_0": [[0]] * 4}, "has only 1 actions"),
        ({"log_policy_1": np.log(np.full((4, 3), 1 / 3))}, "row 1, .* after masking"),
        ({"legal_0": [[1, 0]] * 4}, "row 2, action_0: it is 1, which legal_0 forbids"),
        ({"legal_0": [[1, 0.5]] * 4}, "True and False"),
        ({"legal_2": [[1]] * 4}, "the plays have 2 players"),
        ({"legal": np.ones((4, 2))}, "must be a tuple"),
    ],
)  # fmt: skip
def test_bad_columns_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plays(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": np.ones((4, 2))}, "have the features"),
        ({"log_policies": None}, "only some"),
        ({"next_observation": None}, "only some"),
        ({"observation_1": np.ones((4, 2)), "next_observation_1": np.ones((4, 2))}, "a row of observation_1"),
        ({"observation_0": np.ones((4, 2, 2))}, "float64 .* uint8"),
    ],
)
def test_unlike_plays_are_not_joined(changes, message):
    with pytest.raises(ValueError, match=message):
        envs.Rollouts.concatenate([plays(), plays(**changes)])


def test_what_needs_a_table_of_states_says_so(tmp_path):
    with pytest.raises(ValueError, match=r"cannot hold .*\.npz"):
        envs.save(plays(), tmp_path / "plays.csv")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="no state column"):
        inverse.fit(envs.make_game("soccer"), plays(), eta=1.0)
    counts = plays(state=[0, 1, 0, 1]).aggregate()
    assert (counts.observation, counts.features, counts.count.sum()) == (None, None, 4)
