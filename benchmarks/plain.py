"""Baselines for jobs that no peer does: what a careful user would write with NumPy and SciPy."""

import numpy as np
from scipy import optimize, stats
from scipy.special import entr, log_softmax


def residual(q, z, eta):
    m = q.shape[1]
    logs = np.hstack([log_softmax(z[:, :m], axis=1), log_softmax(z[:, m:], axis=1)])
    policy = np.exp(logs)
    paid = np.hstack([np.einsum("sab,sb->sa", q, policy[:, m:]), -np.einsum("sab,sa->sb", q, policy[:, :m])])
    return z - eta * paid, logs, policy, paid


def stage(q, z, eta):
    """Damped Newton on the logits `z` of all the games `q` (S, m, n) at once: z, log-policies and values."""
    m = q.shape[1]
    error, logs, policy, paid = residual(q, z, eta)
    while (before := np.linalg.norm(error, axis=1)).max() > 1e-10:
        matrix = np.tile(np.eye(z.shape[1]), (len(z), 1, 1))
        matrix[:, :m, m:] = -eta * (q - paid[:, :m, None]) * policy[:, None, m:]
        matrix[:, m:, :m] = eta * (q.mT + paid[:, m:, None]) * policy[:, None, :m]
        step = np.linalg.solve(matrix, error[..., None])[..., 0]
        while True:
            error, logs, policy, paid = residual(q, z - step, eta)
            worse = np.linalg.norm(error, axis=1) > before.clip(1e-10)
            if not worse.any():
                break
            step[worse] /= 2
        z = z - step
    bonus = (entr(policy[:, :m]).sum(axis=1) - entr(policy[:, m:]).sum(axis=1)) / eta
    return z, logs, np.sum(policy[:, :m] * paid[:, :m], axis=1) + bonus


def solve(game, eta, weights=None):
    """Log-policies (H, S, m + n), by backward induction or value iteration, each stage warm-started."""
    states, m, n = game.shape
    rewards, moves = game.features @ (game.weights if weights is None else weights), game.moves()
    z, values, steps = np.zeros((states, m + n)), np.zeros(states), []
    for h in reversed(range(game.horizon or 100_000)):
        q = rewards
        if moves is not None:
            block = moves if moves.shape[0] == q.size else moves[h * q.size : (h + 1) * q.size]
            q = q + game.discount * (block @ values).reshape(q.shape)
        later, (z, logs, values) = values, stage(q, z, eta)
        steps = [logs, *steps] if game.horizon else [logs]
        if not game.horizon and np.abs(values - later).max() < 1e-10:
            break
    return np.array(steps)


def tally(game, data):
    """How often each action was taken: (H, S, m + n)."""
    states, m, n = game.shape
    counts = np.zeros((game.steps, states, m + n))
    where = [0 if column is None else column for column in (data.step, data.state)]
    for actions, offset in zip(data.actions, (0, m), strict=True):
        np.add.at(counts, (where[0] * (game.steps > 1), where[1], offset + actions), data.multiplicity)
    return counts


def minimise(game, counts, eta, start, basis):
    """BFGS with finite differences, over the weights `start` + x @ `basis`: the best, and its loss."""
    found = optimize.minimize(
        lambda x: -np.sum(counts * solve(game, eta, start + x @ basis)) / counts.sum(),
        np.zeros(len(basis)),
        tol=1e-6,
    )
    return start + found.x @ basis, found.fun * counts.sum()


def fit(game, counts, eta):
    """The weights of greatest likelihood."""
    size = game.features.shape[-1]
    return minimise(game, counts, eta, np.zeros(size), np.eye(size))[0]


def interval(game, counts, eta):
    """The 95% profile interval of the first weight, by Brent's method."""
    axes = np.eye(game.features.shape[-1])
    best, least = minimise(game, counts, eta, 0 * axes[0], axes)

    def excess(shift):
        loss = minimise(game, counts, eta, best + shift * axes[0], axes[1:])[1]
        return np.sqrt(max(2 * (loss - least), 0)) - stats.norm.ppf(0.975)

    return [best[0] + optimize.brentq(excess, 0, end, xtol=1e-5) for end in (-1, 1)]


def best_response_gap(game, policies):
    """Exploitability without entropy in a game with a horizon, by backward induction for each seat."""
    (mu, nu), rewards, moves = policies, game.features @ game.weights, game.moves()
    most = least = np.zeros(game.shape[0])
    for h in reversed(range(game.horizon)):
        up, down = (rewards + game.discount * (moves @ v).reshape(game.shape) for v in (most, least))
        most = np.einsum("sab,sb->sa", up, nu[h]).max(axis=1)
        least = np.einsum("sab,sa->sb", down, mu[h]).min(axis=1)
    return game.initial @ (most - least) / 2
