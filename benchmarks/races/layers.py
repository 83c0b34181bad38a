"""The torch layer beside a plain batched Newton solver in torch, with an implicit backward pass."""

from functools import partial

import torch

from quantal.agents.layers import qre
from timing import Race

ETA = 2.0


def residual(payoffs, logits):
    m = payoffs.shape[1]
    mu, nu = logits[:, :m].softmax(1), logits[:, m:].softmax(1)
    gains = torch.cat([(payoffs @ nu[..., None])[..., 0], -(mu[:, None] @ payoffs)[:, 0]], 1)
    return logits - ETA * gains, mu, nu


def jacobian(payoffs, mu, nu):
    m, n = payoffs.shape[1:]
    matrix = torch.eye(m + n, dtype=payoffs.dtype).repeat(len(payoffs), 1, 1)
    matrix[:, :m, m:] = -ETA * (payoffs - payoffs @ nu[..., None]) * nu[:, None]
    matrix[:, m:, :m] = ETA * (payoffs.mT - payoffs.mT @ mu[..., None]) * mu[:, None]
    return matrix


class Newton(torch.autograd.Function):
    """Damped Newton on the logits. With `sift`, games leave the batch as they converge."""

    @staticmethod
    def forward(ctx, payoffs, sift):
        logits = payoffs.new_zeros(len(payoffs), sum(payoffs.shape[1:]))
        active, games, x = torch.arange(len(payoffs)), payoffs, logits
        error, mu, nu = residual(games, x)
        while (going := error.norm(dim=1) > 1e-10).any():
            if sift:
                active, games, x, error, mu, nu = (part[going] for part in (active, games, x, error, mu, nu))
            step = torch.linalg.solve(jacobian(games, mu, nu), error)
            before = error.norm(dim=1).clamp(min=1e-10)
            while True:
                error, mu, nu = residual(games, x - step)
                worse = error.norm(dim=1) >= before
                if not worse.any():
                    break
                step[worse] /= 2
            logits[active] = x = x - step
        ctx.save_for_backward(payoffs, logits)
        return logits

    @staticmethod
    def backward(ctx, cotangent):
        payoffs, logits = ctx.saved_tensors
        _, mu, nu = residual(payoffs, logits)
        own, other = torch.linalg.solve(jacobian(payoffs, mu, nu).mT, cotangent).split(payoffs.shape[1:], 1)
        return ETA * (own[..., None] * nu[:, None] - mu[..., None] * other[:, None]), None


def newton(payoffs, sift):
    return [logits.log_softmax(1) for logits in Newton.apply(payoffs, sift).split(payoffs.shape[1:], 1)]


def gradient(layer, payoffs):
    log_mu, log_nu = layer(payoffs)
    return torch.autograd.grad(-log_mu[:, 0].sum() - log_nu[:, 1].sum(), payoffs)[0]


def races(rng):
    torch.set_num_threads(1)
    for batch, size, sift in [(4096, 5, False), (4096, 5, True), (128, 3, False), (256, 30, False)]:
        payoffs = torch.tensor(rng.normal(size=(batch, size, size)), requires_grad=True)
        yield Race(
            f"`layers.qre`, forward and backward, {batch:,} games of {size}x{size}",
            partial(gradient, partial(qre, eta=ETA, log=True), payoffs),
            "Newton in torch" + ", dropping solved games" * sift,
            partial(gradient, partial(newton, sift=sift), payoffs),
            partial(torch.allclose, atol=1e-7),
        )
