"""The resource allocation game of Ling et al. 2018."""

import math
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import whole
from ..trees.nodes import MAX_NODES
from ..trees.tree import TreeGame

MAX_STAGES = 100


def security(
    targets: int = 2, resources: int = 5, stages: int = 1, weights: ArrayLike | None = None, stop: float = 0.5
) -> TreeGame:
    """A defender shares resources among targets, and an attacker who cannot see them strikes (Ling et al.).

    Player 0 defends, once, with an action such as "2-3". At each stage player 1 attacks any target and
    learns whether it got through. Each resource there stops an attack with probability `stop`. An attack
    that gets through costs the defender the target's value, and the target can be attacked again.

    Args:
        weights: The targets' values; by default evenly spaced from 1.5 down to 0.5.
    """
    targets, resources, stages = (
        whole("targets", targets),
        whole("resources", resources, 0),
        whole("stages", stages),
    )
    if not (isinstance(stop, int | float | np.number) and 0 <= stop <= 1):
        raise ValueError(f"stop is {stop!r}; it must be a probability")
    small = stages <= MAX_STAGES and max(targets, resources) <= MAX_NODES and min(targets, resources) <= 100
    if not small or 2 * math.comb(resources + targets - 1, resources) * (2 * targets) ** stages > MAX_NODES:
        raise ValueError(
            f"{targets} targets, {resources} resources and {stages} stages need more than the "
            f"{MAX_NODES:,} nodes that a tree holds"
        )
    names = [f"target_{t}" for t in range(targets)]

    def attack(guards: list[int], past: tuple[tuple[int, bool], ...]) -> dict[str, Any]:
        story = [f"{names[t]} {'hit' if hit else 'held'}" for t, hit in past]
        note = "\n".join([f"resources {'-'.join(map(str, guards))}", *story])
        if len(past) == stages:
            return {"features": {names[t]: -past.count((t, True)) for t, _ in past}, "note": note}
        actions = {}
        for t, name in enumerate(names):
            through = (1 - stop) ** guards[t]
            outcomes = ((through, True), (1 - through, False))
            actions[name] = {
                "chance": [(p, attack(guards, (*past, (t, hit)))) for p, hit in outcomes if p > 0]
            }
        return {"seat": 1, "infoset": ", ".join(story) or "start", "actions": actions, "note": note}

    places = combinations_with_replacement(reversed(range(targets)), resources)
    shares = [[chosen.count(t) for t in range(targets)] for chosen in places]
    actions = {"-".join(map(str, guards)): attack(guards, ()) for guards in shares}
    return TreeGame(
        {"seat": 0, "infoset": "start", "actions": actions, "note": f"{resources} resources to place"},
        np.linspace(1.5, 0.5, targets) if weights is None else weights,
        feature_names=names,
        name="security",
    )
