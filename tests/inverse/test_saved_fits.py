"""Fits saved and read back."""

import numpy as np
import pytest
from scipy.special import log_softmax

from quantal import agents, envs, inverse
from quantal.envs.archive import read_archive, write_archive
from results_support import linear_fit
from support import ROOT, random_game


def played(game, eta=1.0, episodes=600, seed=0):
    return agents.rollout(game, agents.solve(game, eta), episodes, seed=seed)


def with_outcome():
    game = envs.matrix_game([[0.9, 0.2], [0.3, 0.6]])
    data = played(game, 4.0, 3000)
    outcome = np.random.default_rng(0).random(len(data)) < data.reward
    means = [[outcome[(data.action_0 == a) & (data.action_1 == b)].mean() for b in (0, 1)] for a in (0, 1)]
    return inverse.fit_eta(envs.matrix_game(means), data.replace(outcome=outcome), outcome=True)


def rounds_of_one_step():
    game = random_game(horizon=1)
    data = played(game).replace(step=None, next_state=None, episode=np.arange(600) // 20)
    return inverse.fit(game, data, 1.0, cluster="episode")


GAME, OTHER = random_game(), random_game(1, weights=random_game().weights)
KNOWN = random_game(known_reward=np.random.default_rng(5).normal(size=(4, 3, 2)))
STATIONARY, TREE = random_game(horizon=None, discount=0.5), envs.make_game("kuhn_poker")
FITS = {
    "partly identified": linear_fit,
    "per step": lambda: inverse.fit(GAME, played(GAME, (1, 2)), (1, 2), per_step=True),
    "counted": lambda: inverse.fit(
        GAME.replace(transitions=None), played(GAME).replace(next_state=None), 1.0
    ),
    "one seat": lambda: inverse.fit(GAME, played(GAME), 1.0, seat=1, opponent_entropy=False),
    "pooled": lambda: inverse.fit([GAME, OTHER], [played(GAME), played(OTHER, (2, 1))], (1.0, (2, 1))),
    "eta too": lambda: inverse.fit(KNOWN, played(KNOWN)),
    "eta alone": lambda: inverse.fit_eta(STATIONARY, played(STATIONARY)),
    "clusters": lambda: inverse.fit(GAME, played(GAME), cluster=np.arange(1800) // 90),
    "episodes": rounds_of_one_step,
    "outcome": with_outcome,
    "tree": lambda: inverse.fit(TREE, played(TREE, 2.0), 2.0, cluster="episode"),
    "least squares": lambda: inverse.fit(
        GAME, played(GAME), 1.0, method="least_squares", policy_model="softmax"
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FITS)
def test_what_is_read_answers_as_the_original(kind, tmp_path):
    result = FITS[kind]()
    result.save(tmp_path / "fit.npz")
    back = inverse.read_fit(tmp_path / "fit.npz")
    assert type(back) is type(result)
    assert back.settings == result.settings
    assert back.summary(0.8) == result.summary(0.8)
    assert np.allclose(back.policies[0], result.policies[0], atol=1e-9)
    if result.settings.target == "weights":
        name = result.names[0]
        assert back.feasible_set().bounds(name) == pytest.approx(result.feasible_set().bounds(name))


def test_the_file_has_counts_and_findings_but_no_true_reward(tmp_path):
    linear_fit().save(tmp_path / "fit.npz")
    header, arrays = read_archive(tmp_path / "fit.npz", "fit")
    assert header["findings"] == linear_fit().to_dict()
    assert arrays["plays.0.count"].sum() == 2000 * 6
    assert not {"games.0.weights", "plays.0.reward", "plays.0.episode"} & set(arrays)


def test_findings_that_are_not_reproduced_give_a_warning(tmp_path):
    path = tmp_path / "fit.npz"
    FITS["eta alone"]().save(path)
    header, arrays = read_archive(path, "fit")
    header["findings"]["eta"] *= 1.1
    write_archive(path, "fit", header, arrays)
    with pytest.warns(UserWarning, match="does not reproduce"):
        inverse.read_fit(path)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "fit.npz"
    envs.save(GAME, path)
    with pytest.raises(ValueError, match="holds a saved 'game'"):
        inverse.read_fit(path)
    write_archive(path, "fit", {"options": {}}, {})
    with pytest.raises(ValueError, match="does not hold a valid 'fit'"):
        inverse.read_fit(path)
    with pytest.raises(ValueError, match=r"ends in \.npz"):
        linear_fit().save(tmp_path / "fit.pkl")


@pytest.mark.filterwarnings("ignore:this version of quantal does not reproduce")
def test_a_version_1_fit_that_is_now_refused_opens_with_a_warning():
    """It has five outcomes a context, and two options that had no effect."""
    fit = inverse.read_fit(ROOT / "tests" / "stored" / "1" / "thin_outcomes.npz")
    assert fit.diagnostics.decisions == 600
    assert fit.summary().startswith("These estimates are not valid")


class Naive(agents.Concept):
    def __init__(self):
        self.parameters = {"bias": agents.Parameter([0.0, 0.0])}

    def log_policies(self, game, rewards, eta, bias):
        first = eta[0] * rewards[0].mean(axis=-1) + np.append(bias, 0)
        return log_softmax(first, axis=-1), log_softmax(eta[1] * rewards[1].mean(axis=-2), axis=-1)


@pytest.mark.parametrize("kind", ["nonlinear", "own concept"])
def test_a_fit_that_needs_code_comes_back_as_its_findings(kind, tmp_path):
    game = envs.MarkovGame(np.random.default_rng(0).normal(size=(4, 3, 2, 2)), [1.0, -0.5])
    data = agents.rollout(game, agents.solve(game), 3000, seed=0)
    if kind == "nonlinear":
        start, quantities = {"a": 1.0, "b": 1.0, "idle": 0.0}, {"eta": lambda x: x[0] * x[1]}
        result = inverse.fit_nonlinear(
            game, data, lambda x: game.rewards(x[:2]), start, quantities=quantities
        )
    else:
        result = inverse.fit(game, data, 1.0, concept=Naive())
    result.save(tmp_path / "fit.npz")
    inverse.read_fit(tmp_path / "fit.npz").save(tmp_path / "again.npz")
    back = inverse.read_fit(tmp_path / "again.npz")
    assert isinstance(back, inverse.Fit)
    assert (back.summary(), back.to_dict(), repr(back)) == (result.summary(), result.to_dict(), repr(result))
    assert back.play().equals(result.play())
    assert np.array_equal(back.game.rewards(), result.game.rewards())
    assert [back.interval(row.name) for row in result.estimates()] == [row[2:4] for row in result.estimates()]
    back.report(tmp_path / "report.html")
    for question in (lambda: back.summary(0.9), lambda: back.interval(np.sum), back.test_equal_etas):
        with pytest.raises(ValueError, match="not the code of its model or concept"):
            question()
    assert inverse.fit(*back.inputs[0], 1.0).log_likelihood == pytest.approx(
        inverse.fit(game, data, 1.0).log_likelihood
    )


def test_a_named_concept_is_saved(tmp_path):
    game = envs.make_game("kuhn_poker")
    result = inverse.fit(
        game, agents.rollout(game, agents.solve(game, concept="agent"), 2000, seed=0), 1.0, concept="agent"
    )
    result.save(tmp_path / "fit.npz")
    assert inverse.read_fit(tmp_path / "fit.npz").summary(0.8) == result.summary(0.8)
