"""A one-step game laid out for an eta for each player: a state for each one's view of each game it plays.

Players who met, directly or through others, are a matching group. Each responds to the mean play of its
group's other seats. The layout is kept in the game's contexts, so a saved fit needs nothing else.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...agents.solvers.population import PopulationSolver
from ...envs.checks import Floats, Ints
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame

MARKET = "matching group and state"
NOTE = (
    "The {:,} players form {:,} matching group(s). Each player is assumed to respond to the mean play of "
    "the other seats in its group, and its decisions are treated as independent."
)


def by_member(game: Game, data: Rollouts) -> tuple[Game, Rollouts]:
    """The game and its plays in that layout. Those that have it already stay as they are."""
    if not isinstance(game, SimultaneousGame) or game.dynamic:
        raise ValueError("by='player' is for games of one step; in others, make each pair a context")
    if MARKET in game.contexts:
        return game, data
    data.counts(game)  # checks the indices
    played = data.multiplicity > 0
    if any(ids is None for ids in data.player_clusters):
        raise ValueError(
            "by='player' needs to know who sat in each seat of each play: cluster_0, cluster_1... in the "
            "plays, or a cluster column in a table with a row for each player and a round that pairs the "
            "rows. If a column names whole pairs or sessions, give by= that column"
        )
    people = [np.unique(np.asarray(ids)[played], return_inverse=True) for ids in data.player_clusters]
    group, counts = _matching_groups([codes for _, codes in people]), data.multiplicity[played]
    state = np.zeros(len(group), int) if data.state is None else data.state[played]
    kinds, market = np.unique(group * game.shape[0] + state, return_inverse=True)

    # A market has as many states as its fullest seat has members. Each state holds one member of each seat.
    slots = [_places_within(market, codes) for _, codes in people]
    sizes = np.zeros(len(kinds), int)
    np.maximum.at(sizes, market, np.max(slots, axis=0) + 1)
    markets, firsts = np.repeat(np.arange(len(kinds)), sizes), np.cumsum(sizes) - sizes
    contexts: dict[str, np.typing.ArrayLike] = {MARKET: markets}
    parts, labels = (
        [],
        [[str(game.state_labels[s])] * (game.shape[0] > 1) for s in kinds[markets] % game.shape[0]],
    )
    for seat, ((ids, codes), slot) in enumerate(zip(people, slots, strict=True)):
        states, names = firsts[market] + slot, np.full(len(markets), "", dtype=object)
        names[states] = np.array([data.id_names.get(each, str(each)) for each in ids.tolist()], dtype=object)[
            codes
        ]
        contexts[f"member_{seat}"] = names
        contexts[f"share_{seat}"] = (
            np.bincount(states, counts, len(markets)) / np.bincount(market, counts)[markets]
        )
        for label, name in zip(labels, names, strict=True):
            label += [f"{game.seat_names[seat]}={name}"] * bool(name)
        actions = tuple(
            data.actions[seat][played] if other == seat else None for other in range(game.players)
        )
        parts.append(Rollouts(actions=actions, state=states, count=counts).aggregate())
    note = NOTE.format(sum(len(ids) for ids, _ in people), group.max() + 1)
    laid_out = _copies(game, kinds[markets] % game.shape[0], list(map(", ".join, labels)), contexts)
    return laid_out, Rollouts.concatenate(parts).replace(notes=(*data.notes, note))


def members(game: Game) -> tuple[tuple[str, ...], Floats]:
    """Each player's name, and (N, S, players) whose eta each seat has in each state."""
    columns = [game.contexts[f"member_{seat}"] for seat in range(game.players)]
    everyone = [
        (seat, name) for seat, own in enumerate(columns) for name in dict.fromkeys(own.tolist()) if name
    ]
    shares = np.zeros((game.players, game.cells[0], len(everyone)))
    for k, (seat, name) in enumerate(everyone):
        shares[seat, :, k] = columns[seat] == name
    return tuple(f"{game.seat_names[seat]}={name}" for seat, name in everyone), shares


def population_solver(game: Game) -> PopulationSolver:
    """The solver of a game from `by_member`."""
    assert isinstance(game, SimultaneousGame)
    shares = np.column_stack([game.contexts[f"share_{seat}"] for seat in range(game.players)])
    return PopulationSolver(game, game.contexts[MARKET].astype(int), shares)


def _matching_groups(people: list[Ints]) -> Ints:
    """Each row's connected part of the graph of who met whom."""
    starts = np.cumsum([0, *(codes.max() + 1 for codes in people)])
    others = np.concatenate([start + codes for start, codes in zip(starts, people, strict=False)])
    met = sparse.coo_array(
        (np.ones(len(others)), (np.tile(people[0], len(people)), others)), (starts[-1],) * 2
    )
    return np.asarray(connected_components(met, directed=False)[1][people[0]], dtype=np.int64)


def _places_within(market: Ints, person: Ints) -> Ints:
    """For each row, the rank of its person among those of its market."""
    count = person.max() + 1
    pairs, pair = np.unique(market * count + person, return_inverse=True)
    return np.asarray((np.arange(len(pairs)) - np.searchsorted(pairs // count, pairs // count))[pair])


def _copies(
    game: SimultaneousGame, states: Ints, labels: list[str], contexts: dict[str, np.typing.ArrayLike]
) -> Game:
    general = game.as_general_sum()
    return general.replace(
        features=general.features[:, states],
        known_reward=None if general.known_reward is None else general.known_reward[:, states],
        legal=[mask[states] for mask in game.legal],
        state_labels=labels,
        contexts=contexts,
        symmetric=False,
        **dict.fromkeys(("initial", "terminal", "transitions", "observations", "renderer")),
    )
