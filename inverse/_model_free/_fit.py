"""`fit_model_free`: its checks, and its steps in order."""

from collections.abc import Sequence

import numpy as np

from ...agents.concepts.base import Concept
from ...agents.concepts.named import as_concept, is_named
from ...envs.checks import Eta, Floats, Seed, needs_extra, numbers
from ...envs.progress import task
from ...envs.rollouts import Rollouts
from .._model._settings import ModelFreeSettings
from .._result import Fit
from .._statistics._tests import REJECT
from ._episodes import Episodes, episodes_of
from ._evidence import Evidence
from ._features import reduction
from ._instruments import FEWEST_CHOICES, recorded_policy_test
from ._moments import conditions
from ._observations import Encoder, views_of
from ._players import Objective, Player
from ._result import ModelFreeFit

#: The p-value below which recorded probabilities are refused. Above it, up to `REJECT`, they get a warning.
WRONG_POLICY = 1e-6
TURNS = (
    "The players take turns, and 'regularised' here counts entropy along the path of play, as "
    "agents.train does. That is not the QRE of the reduced normal form, which agents.solve gives for a "
    "tree: fit a tree's plays with inverse.fit. For Gambit's agent QRE or PPO with ent_coef, use "
    "concept='agent'."
)


def fit_model_free(
    data: Rollouts,
    eta: Eta | None = None,
    discount: float = 1.0,
    concept: str | Concept | None = None,
    seed: Seed = 0,
    *,
    seat: int | None = None,
    encoder: Encoder | None = None,
    progress: bool = True,
) -> Fit:
    """Reward weights, with intervals, from observations, actions and realised features. It needs no game.

    At a QRE, eta times a player's expected return, less the log-probability of its action, is the same for
    every action. That gives moments that are linear in the weights; docs/model-free.md writes them down.

    Args:
        data: Whole episodes with `observation` and `features`. A policy that `log_policies` lacks is learned.
        eta: One precision, or one for each player. Left out, the weights are in units of 1 / eta.
        discount: The players' discount factor, per row. Truncated episodes are bootstrapped.
        concept: "regularised", "discrete_choice" or "agent". The default is "regularised" for zero-sum
            features. Otherwise it is "discrete_choice", or "agent" if the players take turns.
        seed: For the folds and the networks.
        seat: Fit this player alone, as a soft best response to the others, who need not be at equilibrium.
        encoder: A fixed function, or torch module, from a batch of observations to a vector for each.
        progress: Show a bar, if standard error is a terminal.
    """
    try:
        import torch
    except ImportError as error:
        raise needs_extra("inverse.fit_model_free", "learn", error) from error
    from ._learning import learn_policies, learn_values

    features, rng = _features(data), np.random.default_rng(seed)
    zero_sum = data.players == 2 and np.array_equal(features[:, 0], -features[:, 1])
    etas, episodes = _etas(eta, data.players), episodes_of(data, _discount(discount), rng)
    players = [Player.of(data, episodes, each) for each in range(data.players)]
    in_turns = _take_turns(players)
    name, seats = _concept(concept, zero_sum, in_turns, data), _seats(seat, players)
    players = [
        each for each in players if each.chooses.any() and (each.seat in seats or name == "regularised")
    ]
    caveats = [*_policy_warnings(players, data.seat_names), *[TURNS] * (in_turns and name == "regularised")]

    features = features[episodes.source] * episodes.played[:, None, None]
    reduced = reduction(features[:, seats], episodes)
    fitted = features[:, :1] if zero_sum else features
    objective = Objective(fitted[..., reduced.kept].reshape(len(episodes), -1), zero_sum, etas, name)
    with torch.enable_grad(), task("Reading observations", 3, shown=progress) as work:
        views = views_of(data, episodes, encoder)
        work.done, work.activity = 1, "Learning policies"
        if not all(player.known for player in players):
            players = learn_policies(players, episodes, views, rng)
        work.done, work.activity = 2, "Learning values"
        values = learn_values(objective.terms(players), players, episodes, views, rng)

    sources = {player.seat: "recorded" if player.known else "estimated" for player in players}
    settings = ModelFreeSettings(
        eta=None if eta is None else float(etas[0]) if np.ndim(eta) == 0 else tuple(etas.tolist()),
        seat=None if seat is None else seats[0],
        cluster=data.cluster is not None,
        concept=name,
        discount=episodes.discount,
        seed=int(seed) if isinstance(seed, int | np.integer) else None,
        zero_sum=zero_sum,
        policies=tuple(sources.get(each, "unused") for each in range(data.players)),
        seat_names=data.seat_names,
    )
    own = [player for player in players if player.seat in seats]
    evidence = Evidence.of(conditions(objective, episodes, players, values, seats), reduced, episodes, own)
    notes = (*data.notes, *_notes(episodes, settings, views.shared))
    return ModelFreeFit.of(settings, data.feature_names, notes, tuple(caveats), evidence)


def _features(data: Rollouts) -> Floats:
    """(rows, players, d): each player's own."""
    if not isinstance(data, Rollouts):
        raise TypeError(f"data is a {type(data).__name__}; it must be envs.Rollouts. This fit takes no game")
    if data.features is None or data.observation is None:
        raise ValueError(
            f"the plays have no {'features' if data.features is None else 'observation'} column, which "
            "fit_model_free needs; plays of a game with a table of states go to inverse.fit"
        )
    if not len(data) or (data.multiplicity != 1).any():
        raise ValueError("fit_model_free needs plays with a row for every step, and no counts")
    return data.features if data.features.ndim == 3 else np.stack([data.features, -data.features], axis=1)


def _etas(eta: Eta | None, players: int) -> Floats:
    given = numbers("eta", 1.0 if eta is None else eta)
    if given.shape not in ((), (players,)) or (given <= 0).any():
        raise ValueError(
            f"eta is {eta!r}; it must be a positive number, or one for each of {players} players"
        )
    return np.broadcast_to(given, players)


def _discount(discount: float) -> float:
    if not (isinstance(discount, int | float | np.number) and 0 <= float(discount) <= 1):
        raise ValueError(f"discount is {discount!r}; it must be a number from 0 to 1")
    return float(discount)


def _take_turns(players: Sequence[Player]) -> bool:
    """Whether several players choose, but never in the same row."""
    chooses = np.array([player.chooses for player in players])
    return bool(chooses.any(axis=1).sum() > 1 and chooses.sum(axis=0).max() == 1)


def _concept(concept: str | Concept | None, zero_sum: bool, in_turns: bool, data: Rollouts) -> str:
    if concept is None:
        concept = "regularised" if zero_sum else "agent" if in_turns else "discrete_choice"
    if not is_named(found := as_concept(concept)):
        raise ValueError(
            f"the concept {found.name!r} needs a game; without one, "
            "use 'regularised', 'discrete_choice' or 'agent'"
        )
    if found.name == "regularised" and data.players != 2:
        raise ValueError(
            f"the concept 'regularised' is for two players, and there are {data.players}; "
            "use 'discrete_choice' or 'agent'"
        )
    unseen = [seat for seat, action in enumerate(data.actions) if (action < 0).all()]
    if found.name == "regularised" and unseen and data.terminated is not None and data.terminated.all():
        return found.name  # in one step, no entropy is to come
    if found.name == "regularised" and unseen:
        raise ValueError(
            f"the concept 'regularised' counts both players' entropy, but {data.seat_names[unseen[0]]} has "
            "no actions here; record them, or use concept='discrete_choice' if only one's own entropy counts"
        )
    return found.name


def _seats(seat: int | None, players: Sequence[Player]) -> list[int]:
    """The seats whose choices are fitted."""
    if seat is not None and not (isinstance(seat, int | np.integer) and 0 <= seat < len(players)):
        raise ValueError(f"seat is {seat!r}; it must be None, or a whole number from 0 to {len(players) - 1}")
    seats = [player.seat for player in players if seat in (None, player.seat) and player.chooses.any()]
    if (count := sum(players[each].chooses.sum() for each in seats)) < FEWEST_CHOICES:
        raise ValueError(
            f"the plays hold {count} decisions to fit, counting those with more than one possible action; "
            f"at least {FEWEST_CHOICES} are needed"
        )
    return seats


def _policy_warnings(players: Sequence[Player], names: Sequence[str]) -> list[str]:
    """Refuse recorded probabilities that the actions contradict, and warn of doubtful ones."""
    said = []
    for player in players:
        if player.known and (test := recorded_policy_test(player)).p_value < REJECT / len(players):
            text = f"{names[player.seat]}'s actions do not follow its recorded probabilities ({test})"
            if test.p_value < WRONG_POLICY:
                raise ValueError(
                    f"{text}. Record the probabilities that the actions were drawn from, and do not act "
                    "greedily; or let the fit learn them, with data.replace(log_policies=None)"
                )
            said.append(f"There is some evidence that {text}. The intervals treat them as exact.")
    return said


def _notes(episodes: Episodes, settings: ModelFreeSettings, shared: bool) -> list[str]:
    said = []
    if "estimated" in settings.policies:
        said.append(
            "The policies were estimated from the observations, which must contain everything that the "
            "players act on. The intervals and the test account for that estimation error; recording the "
            "action probabilities would narrow the intervals."
        )
    if not episodes.played.all():
        said.append(
            "Truncated episodes are bootstrapped with a learned value of "
            f"{'the observation' if shared else 'the observations of all players together'} at the "
            "truncation. If the time limit is part of the game, mark them as terminated."
        )
    return said
