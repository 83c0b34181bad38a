"""A defender and an attacker on a network."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Bools, Ints, numbers, whole
from ..environments._drawing import BLUE, INK, LINE, PAPER, RED, Image, stroke
from ..markov import MarkovGame
from ._build import assemble, check_size, one_hot, stacked

_SIDE = 192


def patrol(
    nodes: int = 6,
    edges: ArrayLike | None = None,
    horizon: int | None = 8,
    discount: float = 1.0,
    weights: ArrayLike | None = None,
) -> MarkovGame:
    """Patrol on a network: player 0 guards the nodes that player 1 strikes.

    They start on any two nodes. Action 0 stays, which for the attacker is a strike, and action k
    takes the road to the k-th neighbour in order of number. The attacker is caught, and the game
    ends, when both end a step on one node; they pass each other on a road. The features are the
    capture, and a strike that succeeds at each node.

    Args:
        edges: Pairs of nodes, numbered from 0. By default a ring with one road across it.
        weights: By default 1 for the capture, then losses from 0.1 at node 0 to 0.5 at the last.
    """
    nodes = whole("nodes", nodes, 2)
    check_size("patrol", nodes**2, 4, nodes + 1)
    roads = _roads(nodes, edges)
    degrees = roads.sum(axis=1)
    actions = int(degrees.max()) + 1
    check_size("patrol", nodes**2, actions**2, nodes + 1)
    targets = np.column_stack([np.arange(nodes), np.argsort(~roads, kind="stable")[:, : actions - 1]])
    legal = np.arange(actions) <= degrees[:, None]

    apart = ~np.eye(nodes, dtype=bool)
    index, places = np.cumsum(apart).reshape(apart.shape) - 1, np.argwhere(apart)
    a, b = places.T
    guarded, visited = targets[a][:, :, None], targets[b][:, None, :]
    caught = guarded == visited
    struck = ~caught & (np.arange(actions) == 0)
    ways = [f"road_{k}" for k in range(1, actions)]
    return assemble(
        stacked(caught.shape, caught, *(struck & (visited == node) for node in range(nodes))),
        [(1.0, np.where(caught, len(places), index[guarded, visited]))],
        [f"defender:{i} attacker:{j}" for i, j in places.tolist()],
        ["caught"],
        observations=np.hstack([one_hot(a, nodes), one_hot(b, nodes)]),
        legal=(legal[a], legal[b]),
        weights=np.append(1.0, -np.linspace(0.1, 0.5, nodes)) if weights is None else weights,
        horizon=horizon,
        discount=discount,
        action_labels=(["stay", *ways], ["strike", *ways]),
        feature_names=["capture", *(f"strike_{node}" for node in range(nodes))],
        renderer=partial(_render, places, roads),
        name="patrol",
    )


def _roads(nodes: int, edges: ArrayLike | None) -> Bools:
    if edges is None:
        edges = [(node, (node + 1) % nodes) for node in range(nodes)] + [(0, nodes // 2)]
    pairs = numbers("edges", edges)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges has shape {pairs.shape}; it must be a list of pairs of nodes")
    if (bad := ~np.isin(pairs, np.arange(nodes)).all(axis=1) | (pairs[:, 0] == pairs[:, 1])).any():
        start, end = pairs[bad][0]
        raise ValueError(
            f"edges has ({start:g}, {end:g}); an edge must join two different nodes from 0 to {nodes - 1}. "
            "For a larger network, set nodes"
        )
    roads = np.zeros((nodes, nodes), dtype=bool)
    roads[tuple(pairs.astype(int).T)] = True
    return roads | roads.T


def _render(places: Ints, roads: Bools, state: int, mode: str) -> str | Image:
    held = places[state].tolist() if state < len(places) else []
    if mode == "ansi":
        marks = dict(zip(held, "DA", strict=False))
        lines = (
            f"{marks.get(node, '.')} {node}: roads to {', '.join(map(str, np.flatnonzero(row))) or 'none'}"
            for node, row in enumerate(roads)
        )
        return "\n".join(lines) if held else "caught"
    # Node 0 is at the top, and the others follow clockwise.
    angles = 2 * np.pi * np.arange(len(roads)) / len(roads)
    centres = _SIDE * (0.5 + 0.4 * np.column_stack([-np.cos(angles), np.sin(angles)]))
    radius = min(14.0, _SIDE / len(roads))
    image = np.full((_SIDE, _SIDE, 3), PAPER, dtype=np.uint8)
    for start, end in centres[np.argwhere(np.triu(roads))]:
        stroke(image, start, end, 1.5, LINE)
    colours = dict(zip(held, (BLUE, RED), strict=False))
    for node, centre in enumerate(centres):
        stroke(image, centre, centre, radius * (1 if node in colours else 0.45), colours.get(node, INK))
    if not held:
        for colour, size in ((BLUE, 18), (RED, 9)):
            stroke(image, [_SIDE / 2] * 2, [_SIDE / 2] * 2, size, colour)
    return image
