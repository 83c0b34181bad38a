"""The torch layer, against finite differences and the NumPy solvers."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from quantal import agents, envs
from quantal.agents.layers import qre
from quantal.envs.games.kuhn_poker import kuhn_poker
from support import random_game
from tree_support import random_tree

SMALL = {"states": 2, "m": 3, "n": 2, "masks": True}
KINDS = {
    "matrix": ({}, (3, 4)),
    "markov": ({"game": random_game(**SMALL)}, (2, 3, 2)),
    "per_step": ({"game": random_game(**SMALL), "per_step": True}, (3, 2, 3, 2)),
    "stationary": ({"game": random_game(**SMALL, horizon=None, discount=0.8)}, (2, 3, 2)),
    "kuhn": ({"game": kuhn_poker()}, (30,)),
    "tree": ({"game": random_tree(2, depth=3)}, random_tree(2, depth=3).chance.shape),
}


def normal(*shape):
    return torch.tensor(np.random.default_rng(0).normal(size=shape), requires_grad=True)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_gradcheck_in_payoffs_and_each_seats_batched_eta(kind, log):
    options, shape = KINDS[kind]

    def layer(payoffs, eta_0, eta_1):
        policies = qre(payoffs, (eta_0.exp(), eta_1.exp()), log=log, **options)
        return tuple(policy[policy.isfinite()] for policy in policies)

    assert torch.autograd.gradcheck(layer, (normal(2, *shape), normal(2), normal()))


def test_gradcheck_in_a_shared_eta():
    assert torch.autograd.gradcheck(lambda q, x: qre(q, x.exp()), (normal(2, 2, 2, 3), normal()))


def test_matrices_match_the_solver_with_an_eta_for_each_game():
    payoffs, etas = normal(2, 3, 4, 5), torch.tensor([0.5, 2.0, 30.0])
    mu, nu = qre(payoffs, (etas, 3.0))
    for k, eta in enumerate(etas.tolist()):
        expected = agents.solve_matrix(payoffs[:, k].detach(), (eta, 3.0)).policies
        np.testing.assert_allclose(mu[:, k].detach(), expected[0], atol=1e-12)
        np.testing.assert_allclose(nu[:, k].detach(), expected[1], atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (5, 5), (8, 3)])
def test_large_batches_of_mild_and_sharp_games_match_the_solver(shape):
    rng = np.random.default_rng(0)
    scales = np.where(rng.random(700) < 0.8, 1.0, 10 ** rng.uniform(-3, 5, 700))
    payoffs = rng.normal(size=(700, *shape)) + 50
    expected = agents.solve_matrix(payoffs * scales[:, None, None], (2.0, 0.5)).policies
    scaled = qre(torch.tensor(payoffs * scales[:, None, None]), (2.0, 0.5))
    sharpened = qre(torch.tensor(payoffs), (torch.tensor(2 * scales), torch.tensor(scales / 2)))
    for ours, theirs in zip(scaled + sharpened, expected * 2, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("kind", ["markov", "stationary", "tree"])
def test_games_match_the_solver(kind):
    game = KINDS[kind][0]["game"]
    found = qre(torch.tensor(game.rewards()[0]), 2.0, game=game, log=True)
    for ours, expected in zip(found, agents.solve(game, 2.0).log_policies, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (5, 5), (8, 3)])
@pytest.mark.parametrize("sharpness", [1.0, 100.0])
def test_a_large_batch_has_the_gradient_of_its_small_parts(shape, sharpness):
    def loss(payoffs, etas):
        log_mu, log_nu = qre(payoffs, (sharpness * etas.exp(), shared), log=True)
        return log_mu[:, 0].sum() + 2 * log_nu[:, -1].sum()

    payoffs, etas = normal(600, *shape), normal(600)
    shared = torch.tensor(2 * sharpness, dtype=torch.float64, requires_grad=True)
    whole = torch.autograd.grad(loss(payoffs, etas), (payoffs, etas, shared))
    parts = torch.autograd.grad(sum(map(loss, payoffs.split(50), etas.split(50))), (payoffs, etas, shared))
    torch.testing.assert_close(whole, parts, rtol=1e-6, atol=1e-7 * sharpness)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_dtype_is_kept(dtype):
    payoffs = normal(3, 2).detach().to(dtype).requires_grad_()
    mu, nu = qre(payoffs)
    (mu[0] + nu[0]).backward()
    assert mu.dtype == nu.dtype == payoffs.grad.dtype == dtype


def test_a_dominated_action_has_a_finite_loss_and_gradient():
    payoffs = torch.tensor([[1.0, 1.0], [0.0, 0.0]], requires_grad=True)
    loss = -qre(payoffs, 1e4, log=True)[0][1]
    loss.backward()
    assert loss.item() == pytest.approx(1e4)
    assert payoffs.grad.sum(dim=1).tolist() == pytest.approx([1e4, -1e4])


def test_later_changes_to_the_input_do_not_reach_the_gradient():
    leaf = normal(3, 3)
    (expected,) = torch.autograd.grad(qre(leaf)[0][0], leaf)
    payoffs = leaf * 1
    mu, _ = qre(payoffs)
    payoffs.detach().zero_()
    torch.testing.assert_close(torch.autograd.grad(mu[0], leaf)[0], expected)


@pytest.mark.parametrize("kind", ["matrix", "kuhn"])
def test_an_empty_batch(kind):
    options, shape = KINDS[kind]
    payoffs = normal(0, *shape)
    qre(payoffs, **options)[0].sum().backward()
    assert payoffs.grad.shape == payoffs.shape


@pytest.mark.parametrize(
    ("payoffs", "options", "message"),
    [
        (torch.zeros(3), {}, r"shape \(3,\)"),
        (torch.full((2, 2), torch.nan), {}, "NaN"),
        (torch.zeros(2, 2), {"eta": -1.0}, "positive"),
        (torch.zeros(2, 2), {"eta": torch.ones(2)}, "tuple of two"),
        (torch.zeros(2, 2), {"eta": "high"}, "must be a number"),
        (torch.zeros(2, 2), {"per_step": True}, "horizon"),
        (torch.zeros(2, 2), {"game": kuhn_poker()}, r"must be \(30,\)"),
    ],
)
def test_bad_input(payoffs, options, message):
    with pytest.raises(ValueError, match=message):
        qre(payoffs, **options)


def test_failures_are_loud():
    payoffs = normal(6, 6)
    with pytest.raises(agents.ConvergenceError, match="residual"):
        qre(payoffs, 1e3, max_iterations=1)
    with pytest.raises(RuntimeError, match="first derivatives"):
        torch.autograd.grad(qre(payoffs)[0][0], payoffs, create_graph=True)


@pytest.mark.parametrize("name", [None, "kuhn_poker", "linear"])
def test_compiling_and_another_default_device_change_nothing(name):
    game = name and envs.make_game(name)
    shape = (2, *(game.features.shape[:-1] if game else (3, 3)))
    payoffs = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    log_eta = torch.zeros(2, requires_grad=True)

    def loss(payoffs, log_eta):
        return qre(2 * payoffs, (log_eta.exp(), 2.0), game=game)[0].square().sum()

    def gradients(function):
        value = function(payoffs, log_eta)
        return value, *torch.autograd.grad(value, (payoffs, log_eta))

    expected = gradients(loss)
    torch.testing.assert_close(gradients(torch.compile(loss, backend="aot_eager")), expected)
    torch.testing.assert_close(torch.compile(gradients, backend="eager")(loss), expected)
    with torch.device("meta"):
        elsewhere = gradients(loss)
    torch.testing.assert_close(elsewhere, expected)


def test_without_torch_the_error_says_what_to_install():
    code = "import sys; sys.modules['torch'] = None; import quantal.agents.layers"
    assert (
        'pip install ".[learn]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
