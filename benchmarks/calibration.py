"""How often 95% intervals and sets hold the truth.

Usage: python benchmarks/calibration.py [REPETITIONS [CELL ...]]

Each repetition draws new plays, and in most cells a new game. "Shrink" is the median width over that at
four times the episodes, from a tenth as many repetitions: 2 is 1 / sqrt(N).
"""

import sys
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from expected import expected_plays
from quantal import agents, envs, inverse

WEIGHTS = np.array([0.8, -0.6])


@dataclass(frozen=True)
class Case:
    """A true game, how it is played and fitted, and what is asked of the fit."""

    game: envs.MarkovGame
    episodes: int
    eta: float = 1.0
    contrast: tuple = (1.0, 0.0)
    options: dict = field(default_factory=dict)
    hidden: tuple = ()  # directions across the identified set
    radius: float | None = None
    see: object = None  # what becomes of the plays
    opponent: object = None
    players: object = None  # who plays, if not the game's own equilibrium


def markov(rng, states=4, actions=3, by_state=0.0, **options):
    features = rng.normal(size=(states, actions, actions, 2))
    if by_state:
        features = rng.normal(size=(states, 1, 1, 2)) + (1 - by_state) * features
    moves = rng.dirichlet(np.ones(states), (states, actions, actions))
    return envs.MarkovGame(features, WEIGHTS, moves, **({"horizon": 6} | options))


def matrix(rng):
    return Case(envs.MarkovGame(rng.normal(size=(1, 4, 4, 2)), WEIGHTS), 2000)


def known(rng):
    return Case(markov(rng), 1000)


def counted(rng):
    """The weights act mostly through the transitions."""
    return Case(markov(rng, 6, by_state=0.9), 2000, 2.0, options={"transitions": "counted"})


def ridge(rng):
    game = envs.make_game("linear", seed=rng)
    return Case(game, 2000, 2.0, (1.0, -1.0), {"transitions": "ridge"}, hidden=((1.0, 1.0),))


def stationary(rng):
    return Case(markov(rng, 5, horizon=None, discount=0.9, terminal=[4]), 1000)


def one_seat(rng):
    return Case(markov(rng), 1000, see=lambda data, rng: data.replace(action_1=None))


def empty_cells(rng):
    return Case(markov(rng, actions=5), 300, 2.0)


def empty_counted(rng):
    return replace(counted(rng), episodes=300)


def off_equilibrium(rng):
    game = markov(rng)
    return Case(game, 1000, options={"seat": 0}, opponent=rng.dirichlet(np.ones(3), (6, 4)))


def eta_left_out(rng):
    game = markov(rng)
    return Case(game.replace(known_reward=rng.normal(size=game.shape)), 1000, 1.5, options={"eta": None})


def partial(rng):
    """Four features, of which two are combinations of the others."""
    mix = np.array([[1.0, 0, 1, 0], [0, 1, 0.5, 2]])
    game = markov(rng)
    game = game.replace(features=game.features @ mix, weights=[0.5, -0.4, 0.3, -0.2], feature_names=None)
    return Case(game, 1000, contrast=tuple(mix[0]), hidden=((1, 0.5, -1, 0), (0, 2, 0, -1)))


def near_nash(rng):
    """At eta = 100, a few plays cannot tell the QRE from Nash, so they give the weights no upper end."""
    features = np.stack([np.eye(3) + 0.1 * rng.normal(size=(3, 3)), np.diag([1.0, 0, -1])], axis=-1)
    game = envs.MarkovGame(features[None], [1.0, 0.3])
    return Case(game, 2000, 100.0)


def free_stakes(rng):
    """Rock-paper-scissors with free stakes. Its null space depends on the play, so it needs a radius."""
    features = np.zeros((1, 3, 3, 3))
    for stake, (winner, loser) in enumerate([(0, 1), (2, 0), (1, 2)]):
        features[0, winner, loser, stake], features[0, loser, winner, stake] = 1, -1
    game = envs.MarkovGame(features, rng.uniform(0.5, 2, 3))
    hidden = agents.solve(game).policies[0][0, 0, ::-1]
    return Case(game, 2000, contrast=(hidden[1], -hidden[0], 0), hidden=(hidden,), radius=8.0)


def clustered(rng):
    """40 players, each with weights of their own about the truth."""
    case = Case(envs.MarkovGame(rng.normal(size=(2, 3, 3, 2)), WEIGHTS), 4000)

    def see(data, rng):
        parts = []
        for player in range(40):
            own = agents.solve(case.game.replace(weights=WEIGHTS + 0.2 * rng.normal(size=2)))
            plays = agents.rollout(case.game, own, len(data) // 40, seed=rng)
            parts.append(plays.replace(cluster=np.full(len(plays), player)))
        return envs.Rollouts.concatenate(parts)

    return replace(case, see=see)


def near_nash_many(rng):
    return replace(near_nash(rng), episodes=2_000_000)


def no_signal(rng):
    """The weights act only through transitions that ignore the actions, so all information is noise."""
    game = markov(rng, 4, by_state=1.0, horizon=3)
    game = game.replace(transitions=np.broadcast_to(game.transitions[:, :1, :1], game.transitions.shape))
    return Case(game, 1000, 2.0, options={"transitions": "counted"})


def outcome(rng):
    """500 plays whose payoff is the chance of a success, which is itself estimated."""
    chances = rng.uniform(0.1, 0.9, (1, 3, 3))
    game = envs.MarkovGame(rng.normal(size=(1, 3, 3, 2)) / 4, WEIGHTS / 2, known_reward=chances)

    def see(data, rng):
        return data.replace(outcome=1.0 * (rng.random(len(data)) < chances[0, data.action_0, data.action_1]))

    return Case(game, 500, 5.0, options={"eta": None, "outcome": True}, see=see)


def few_contexts(rng):
    """Featurised rock-paper-scissors with large stakes and a play a context: the likelihood is rugged."""
    game = envs.make_game("featurized_rps", contexts=300, seed=rng)
    return Case(game, 300, contrast=tuple(np.eye(6)[0]))


def best_fitting(game, true):
    """The players of the game `true`, fitted by `game`, whose best weights count as the truth."""
    players = agents.solve(true)
    counts = expected_plays(true, players.policies, 1.0).counts(game)

    def loss(weights):
        logs = agents.solve(game.replace(weights=weights)).log_policies
        return -sum(np.sum(table * log) for table, log in zip(counts, logs, strict=True))

    best = minimize(loss, game.weights, method="Nelder-Mead", options={"xatol": 1e-5, "fatol": 1e-12}).x
    return Case(game.replace(weights=best), 50_000, players=players.policies)


def misfit(rng):
    """The payoffs have a part that the features leave out."""
    game = matrix(rng).game
    return best_fitting(game, game.replace(known_reward=0.3 * rng.normal(size=game.shape)))


def misfit_markov(rng):
    """As `misfit`, and the part left out is as large as the rest."""
    game = markov(rng)
    return replace(best_fitting(game, game.replace(known_reward=rng.normal(size=game.shape))), episodes=5000)


def thin_opponent(rng):
    """One seat is fitted, to three plays in each context."""
    game = envs.MarkovGame(rng.normal(size=(1000, 3, 3, 2)), WEIGHTS)
    return Case(game, 3000, options={"seat": 0})


def thin_arbitrary(rng):
    return replace(thin_opponent(rng), opponent=rng.dirichlet(np.ones(3), (1, 1000)))


def thin_markov(rng):
    return Case(markov(rng, 50), 150, options={"seat": 0}, opponent=rng.dirichlet(np.full(3, 2), (6, 50)))


def discount(rng):
    """The interval is that of the discount."""
    game = markov(rng, 5, horizon=None, discount=rng.uniform(0.5, 0.95), terminal=[4])
    return Case(game, 2000, 2.0, options={"free": "discount"})


def draw(rng, policies):
    """An action from each row of probabilities."""
    return (np.log(policies) + rng.gumbel(size=policies.shape)).argmax(axis=-1)


def with_ids(game, weights, rng, rounds, **ids):
    """`rounds` plays of a matrix game at each row of `weights`."""
    mu, nu = agents.solve_matrix(np.einsum("abd,rd->rab", game.features[0], weights)).policies
    first, second = (draw(rng, policy.repeat(rounds, axis=0)) for policy in (mu, nu))
    ids = {name: column.repeat(rounds) for name, column in ids.items()}
    return envs.Rollouts(action_0=first, action_1=second, **ids)


def two_way(rng):
    """30 kickers meet 30 keepers at random, and each shifts the weights."""
    game = matrix(rng).game

    def see(data, rng):
        (kicker, keeper), own = rng.integers(30, size=(2, len(data))), 0.15 * rng.normal(size=(2, 30, 2))
        weights = WEIGHTS + own[0, kicker] + own[1, keeper]
        return with_ids(game, weights, rng, 1, cluster_0=kicker, cluster_1=keeper)

    return Case(game, 4000, see=see)


def repeated_rounds(rng):
    """40 pairs with weights of their own each play one episode of many rounds."""
    game = matrix(rng).game

    def see(data, rng):
        weights = WEIGHTS + 0.2 * rng.normal(size=(40, 2))
        return with_ids(game, weights, rng, len(data) // 40, episode=np.arange(40))

    return Case(game, 4000, see=see)


@cache
def solved_soccer():
    return agents.solve(envs.make_game("soccer"), 5.0)


def soccer(rng):
    """A quarter of the pairs of actions are never seen. Each run takes one of the three weights."""
    players, contrast = solved_soccer(), tuple(np.eye(3)[rng.integers(3)])
    return Case(players.game, 10_000, 5.0, contrast, {"transitions": "counted"}, players=players)


def outcome_only(rng):
    """As `outcome`, with 2,000 plays and no feature; the interval is that of eta."""
    case = outcome(rng)
    return replace(case, game=envs.matrix_game(case.game.known_reward), episodes=2000, eta=3.0)


def regressed(rng, binary=True, plays=2000, eta=3.0, curved=0.0):
    """Each play has its own covariate, and each cell of a 2x2 game its own regression on that."""
    z = rng.normal(size=plays)
    intercepts, slopes, bends = rng.normal(0, 0.5, (3, 2, 2)) + np.multiply.outer(
        [1, 0, 0], [[-0.5, 1], [1, -0.5]]
    )
    index = intercepts + slopes * z[:, None, None] + curved * bends * (z[:, None, None] ** 2 - 1)
    means = expit(index) if binary else index / 4

    def see(data, rng):
        state = np.arange(len(data)) % plays
        first, second = (draw(rng, policy[state]) for policy in agents.solve_matrix(means, eta).policies)
        mean = means[state, first, second]
        noise = (rng.gamma(4, 0.25, len(state)) - 1) * (0.5 + 0.25 * np.abs(z[state]) + 0.25 * first)
        outcome = 1.0 * (rng.random(len(state)) < mean) if binary else mean + noise
        return envs.Rollouts(state=state, action_0=first, action_1=second, outcome=outcome)

    cells = "C(action_0):C(action_1)"
    game = envs.matrix_game(means).replace(contexts={"z": z}, outcome_formula=f"0 + {cells} + {cells}:z")
    return Case(game, plays, eta, see=see)


def outcome_logit(rng):
    return regressed(rng)


def outcome_linear(rng):
    """The noise is skewed, and grows with the covariate."""
    return regressed(rng, binary=False)


def by_concept(concept, game, episodes, eta=1.0):
    return Case(game, episodes, eta, options={"concept": concept}, players=agents.solve(game, eta, concept))


def agent(rng):
    return by_concept("agent", markov(rng), 1000)


def agent_stationary(rng):
    return by_concept("agent", stationary(rng).game, 1000)


def discrete_choice(rng):
    return by_concept("discrete_choice", markov(rng, 5, terminal=[4]), 1000)


def discrete_choice_stationary(rng):
    return by_concept("discrete_choice", stationary(rng).game, 1000)


def agent_kuhn(rng):
    return by_concept("agent", envs.make_game("kuhn_poker"), 2000)


CELLS = {
    cell.__name__: cell
    for cell in (
        *(matrix, known, counted, ridge, stationary, one_seat, empty_cells, empty_counted, off_equilibrium),
        *(eta_left_out, partial, near_nash, near_nash_many, free_stakes, clustered, no_signal, outcome),
        *(few_contexts, misfit, misfit_markov, thin_opponent, thin_arbitrary, thin_markov, discount, two_way),
        *(repeated_rounds, soccer, outcome_only),
        *(agent, agent_stationary, discrete_choice, discrete_choice_stationary, agent_kuhn),
        *(outcome_logit, outcome_linear),
    )
}


def mean_outcomes(data, shape):
    cells = np.ravel_multi_index((data.state, *data.actions), shape)
    counts, sums = (np.bincount(cells, weights, np.prod(shape)) for weights in (None, data.outcome))
    return np.where(counts > 0, sums / np.maximum(counts, 1), data.outcome.mean()).reshape(shape)


def repetition(cell, seed, times=1):
    """Interval covers, set covers, false reward excluded, a diagnostic rejects, width; NaN if refused."""
    rng = np.random.default_rng([list(CELLS).index(cell), seed])
    case = CELLS[cell](rng)
    game, truth = case.game, case.game.weights
    players = case.players or agents.solve(game, case.eta)
    if case.opponent is not None:
        players = agents.best_response(game, 0, case.opponent, eta=case.eta), case.opponent
    data = agents.rollout(game, players, times * case.episodes, seed=rng, counts=case.see is None)
    data = case.see(data, rng) if case.see else data
    if case.options.get("outcome"):  # the estimator must not see the true chances
        game = game.replace(known_reward=mean_outcomes(data, game.shape))
    if game.outcome_formula:
        game = game.replace(known_reward=np.full(game.shape, data.outcome.mean()))
    if not len(truth):
        fit = inverse.fit_eta(game, data)
        low, high = fit.interval()
        return np.array([low <= case.eta <= high, np.nan, np.nan, fails(fit), high - low])
    hidden = {"weights": None} | ({"discount": 0.7} if "free" in case.options else {})
    try:
        fit = inverse.fit(game.replace(**hidden), data, **({"eta": case.eta} | case.options))
    except ValueError:
        return np.full(5, np.nan)
    feasible, contrast = fit.feasible_set(radius=case.radius), np.array(case.contrast)
    asked, value = ("discount", game.discount) if "free" in case.options else (contrast, contrast @ truth)
    low, high = fit.interval(asked)
    hidden = np.array(case.hidden).reshape(-1, len(truth))
    members = [truth, *(truth + rng.uniform(-4, 4, (3 * len(hidden), len(hidden))) @ hidden)]
    width = np.ptp(feasible.bounds(contrast)) if case.radius else high - low
    false = truth + np.linalg.norm(truth) * np.resize([-1.0, 1.0], len(truth))
    covered = low <= value <= high, all(map(feasible.contains, members))
    return np.array([*covered, not feasible.contains(false), fails(fit), width])


def fails(fit):
    return fit.diagnostics.rejected or fit.diagnostics.dependent


def study(cell, repetitions):
    """The rates of `repetition`, the shares of finite widths and of refusals, and how widths shrink."""
    runs = np.array([repetition(cell, seed) for seed in range(repetitions)])
    more = np.array([repetition(cell, seed, 4)[4] for seed in range(max(repetitions // 10, 5))])
    with np.errstate(invalid="ignore"):
        ratios = runs[: len(more), 4] / more
    ratios, fitted = ratios[np.isfinite(ratios)], runs[~np.isnan(runs[:, 0])]
    rates = [*fitted[:, :4].mean(axis=0), np.isfinite(fitted[:, 4]).mean(), 1 - len(fitted) / repetitions]
    return np.array(rates), np.median(ratios) if len(ratios) else np.nan


if __name__ == "__main__":
    print("| Cell | Interval | Set | False excluded | Diagnostics reject | Finite | Refused | Shrink |")
    print("|---|" + "--:|" * 7)
    for name in sys.argv[2:] or CELLS:
        rates, shrink = study(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"| `{name}` |", " | ".join(f"{rate:.1%}" for rate in rates), f"| {shrink:.2f} |", flush=True)
