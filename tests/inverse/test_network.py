"""Networks trained through the solver. The references are the true play, and the linear fit."""

import dataclasses
import sys

import numpy as np
import pytest

from ling import network_and_line, wavy
from quantal import agents, envs, inverse
from support import random_game

torch = pytest.importorskip("torch")
nn = torch.nn


def network(*layers, seed=0):
    """The layers with weights drawn from `seed`, whatever the global state."""
    module, generator = nn.Sequential(*layers), torch.Generator().manual_seed(seed)
    for tensor in module.parameters():
        nn.init.normal_(tensor, std=0.5, generator=generator)
    return module


def small(*middle):
    return network(nn.Linear(2, 8), *middle, nn.Tanh(), nn.Linear(8, 4), nn.Unflatten(1, (2, 2)))


class Linear(nn.Module):
    """A game's own features, with weights that the context multiplies."""

    def __init__(self, game):
        super().__init__()
        self.features = torch.tensor(game.features)
        self.weights = nn.Parameter(torch.zeros(game.features.shape[-1], dtype=torch.float64))

    def forward(self, scale):
        return torch.einsum("b,...->b...", scale, self.features @ self.weights)


def test_a_network_beats_the_linear_fit_on_new_contexts():
    losses, fit = network_and_line(3000, seed=0)
    assert losses["linear"] - losses["truth"] > 0.05
    assert losses["network"] - losses["truth"] < (losses["linear"] - losses["truth"]) / 5
    assert fit.converged
    assert fit.holdout_loss[fit.best_epoch] == pytest.approx(fit.holdout_loss.min(), abs=1e-6)


@pytest.mark.parametrize(
    ("game", "hidden"),
    [
        (envs.make_game("security", stages=2), "action_1"),
        (envs.make_game("kuhn_poker"), "action_0"),
        (random_game(masks=True), "reward"),
    ],
)
def test_descent_ends_at_the_maximum_likelihood_estimate(game, hidden):
    data = agents.rollout(game, agents.solve(game), 3000, seed=0).replace(**{hidden: None})
    exact = inverse.fit(game, data, eta=1.0)
    options = {"game": game, "index": np.zeros(len(data)), "holdout": 0, "patience": 30, "epochs": 1000}
    fit = inverse.fit_network(Linear(game), [1.0], data, learning_rate=0.1, **options)
    best = -exact.log_likelihood / exact.diagnostics.decisions
    assert fit.log_loss([1.0], data, options["index"]) == pytest.approx(best, abs=2e-5)
    assert np.allclose(fit.predict([1.0])[0][0], exact.policies[0], atol=0.01)
    assert not len(fit.holdout_loss)


def test_each_episode_of_a_tree_has_its_own_context():
    game, scales = envs.make_game("kuhn_poker"), (0.5, 3.0)
    games = [game.replace(weights=scale * game.weights) for scale in scales]
    data = envs.Rollouts.concatenate(agents.rollout(g, agents.solve(g), 100, seed=0) for g in games)
    module = Linear(game)
    module.weights.data += 1
    with pytest.warns(UserWarning, match="still falling"):
        fit = inverse.fit_network(module, np.repeat(scales, 100), data, game=game, epochs=1, holdout=0)
    total = 0.0
    for each, episodes in zip(games, (data.episode < 100, data.episode >= 100), strict=True):
        counts = data.replace(count=episodes * 1.0).counts(game)
        total -= sum(np.vdot(c, p) for c, p in zip(counts, agents.solve(each).log_policies, strict=True))
    assert fit.train_loss[0] == pytest.approx(total / len(data))
    assert not fit.converged


def test_payoffs_may_change_by_step():
    game = random_game(states=2, horizon=2)
    module = network(nn.Linear(1, 24), nn.Unflatten(1, (2, *game.shape)))
    data = agents.rollout(game, agents.solve(game), 20, seed=0)
    fit = inverse.fit_network(
        module, np.ones((20, 1)), data, game=game, per_step=True, patience=1, learning_rate=1
    )
    steps = envs.MarkovGame(np.moveaxis(fit.payoffs([[1]])[0], 0, -1), np.eye(2), game.transitions)
    assert np.allclose(fit.predict([[1]])[1][0], agents.solve(steps).policies[1])


def test_a_seed_repeats_and_the_caller_keeps_module_and_global_state(capsys):
    x, data, _ = wavy(257, 0)
    module = small(nn.BatchNorm1d(8), nn.Dropout(0.2))
    before, state = {k: v.clone() for k, v in module.state_dict().items()}, torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (inverse.fit_network(module, x, data, seed=s, patience=2) for s in (1, 1, 2))
    assert np.array_equal(first.train_loss, again.train_loss)
    assert not np.array_equal(first.holdout, other.holdout)
    assert torch.equal(state, torch.get_rng_state())
    assert all(torch.equal(before[k], v) for k, v in module.state_dict().items())
    assert module.training
    assert not first.module.training
    assert capsys.readouterr() == ("", "")
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.best_epoch = 0


def test_held_out_plays_are_never_trained_on():
    x, data, _ = wavy(200, 0)
    fit = inverse.fit_network(small(), x, data, patience=2, learning_rate=0.1)
    held = np.isin(data.state, fit.holdout)
    flipped = inverse.fit_network(
        small(), x, data.replace(action_0=data.action_0 ^ held), patience=2, learning_rate=0.1
    )
    assert len(fit.holdout) == 20
    assert np.array_equal(fit.train_loss[:3], flipped.train_loss[:3])
    assert fit.log_loss(x, data.replace(count=held * 1.0)) == pytest.approx(fit.holdout_loss[fit.best_epoch])
    policies = agents.solve_matrix(fit.payoffs(x)).policies
    assert np.allclose(np.hstack(fit.predict(x)), np.hstack(policies))


def test_whole_contexts_reach_an_embedding_and_become_real_elsewhere():
    data = envs.Rollouts.from_counts([[90, 10], [20, 80]], [[50, 50], [30, 70]])
    embedding = network(nn.Embedding(2, 4), nn.Unflatten(1, (2, 2)))
    for module, contexts in ((embedding, [0, 1]), (small(), [[0, 1], [1, 0]])):
        fit = inverse.fit_network(module, contexts, data, holdout=0, patience=30)
        assert np.allclose(fit.predict(contexts)[0], [[0.9, 0.1], [0.2, 0.8]], atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module": nn.Linear(2, 4)}, r"gives \(1, 4\); it must give payoffs \(1, m, n\)"),
        ({"module": nn.Tanh()}, "no parameter"),
        ({"contexts": np.zeros((5, 2))}, "context 19, but contexts has 5 rows"),
        ({"contexts": np.full((20, 2), np.nan)}, "context 0 has an entry"),
        ({"contexts": [["a", "b"]]}, "array of numbers"),
        ({"data": envs.Rollouts(action_0=[0, 1])}, "20 contexts and 2 plays"),
        ({"data": envs.Rollouts(action_0=[2] * 20)}, "action_0 2"),
        ({"data": envs.Rollouts(action_0=[-1] * 20)}, "no action"),
        ({"index": [0] * 20}, "pass holdout=0"),
        ({"index": [0]}, "index has shape"),
        ({"game": envs.make_game("kuhn_poker")}, "no episode column"),
        ({"holdout": 1}, "holdout is 1"),
        ({"learning_rate": 0}, "learning_rate is 0"),
        ({"eta": -1}, "eta is -1"),
    ],
)
def test_bad_input(change, message):
    x, data, _ = wavy(20, 0)
    with pytest.raises(ValueError, match=message):
        inverse.fit_network(**{"module": small(), "contexts": x, "data": data} | change)


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r'pip install ".\[learn\]"'):
        inverse.fit_network(None, None, None)
