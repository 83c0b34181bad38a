"""The linear fit beside Ling et al.'s Algorithm 1, on featurised rock-paper-scissors.

Algorithm 1 runs until its log-likelihood is within `NEAR` of the optimum. If it is still short after
`LIMIT` seconds it says so, and that row's ratio is a lower bound. The rates are the best of a few tried.
"""

import sys
import time
from functools import partial
from itertools import count

import torch

from ling import one_play_each
from quantal import agents, envs, inverse
from quantal.agents.layers import qre
from timing import Race

CONTEXTS, NEAR, LIMIT = 2000, 0.1, 90.0


def descend(game, data, optimum, method, batch, rate):
    """Minibatch descent through quantal's own layer, at `rate(epoch)`. Returns the log-likelihood reached."""
    features, generator = torch.tensor(game.features), torch.Generator().manual_seed(0)
    first, second = (torch.tensor(actions).long() for actions in data.actions)
    weights = torch.zeros(features.shape[-1], dtype=torch.float64, requires_grad=True)
    optimiser, end = method([weights]), time.process_time() + LIMIT

    def log_loss(rows):
        log_mu, log_nu = qre(features[rows] @ weights, log=True)
        return -(log_mu.gather(1, first[rows, None]) + log_nu.gather(1, second[rows, None])).sum()

    for epoch in count(1):
        optimiser.param_groups[0]["lr"] = rate(epoch)
        for rows in torch.randperm(CONTEXTS, generator=generator).split(batch):
            optimiser.zero_grad()
            log_loss(rows).backward()
            optimiser.step()
        with torch.no_grad():
            reached = -float(log_loss(torch.arange(CONTEXTS)))
        if reached > optimum - NEAR:
            break
        if time.process_time() > end:
            print(f"{method.__name__} stopped {optimum - reached:.2f} short", file=sys.stderr)
            break
    return reached


def races(rng):
    torch.set_num_threads(1)
    game = envs.make_game("featurized_rps", contexts=CONTEXTS, seed=rng)
    data = one_play_each(agents.solve(game), rng)
    fit = partial(inverse.fit, game, data, eta=1.0)
    for name, *recipe in (
        ("Algorithm 1 with Adam, 128 plays a step", torch.optim.Adam, 128, lambda epoch: 0.1),
        ("Algorithm 1 as printed: SGD, one play a step", torch.optim.SGD, 1, lambda epoch: 0.3 * epoch**-0.5),
    ):
        yield Race(
            f"`inverse.fit`, {CONTEXTS:,} contexts",
            fit,
            name,
            partial(descend, game, data, fit().log_likelihood, *recipe),
            lambda ours, theirs: ours.log_likelihood > theirs - 1e-6,
        )
