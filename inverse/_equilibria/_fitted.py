"""Which equilibrium of a changed game goes with a fitted one, and which others that game has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...agents.equilibrium import Equilibrium, Setting
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from ...envs.game import Game

#: A search for other equilibria starts from so many kinds of play, each with this logit on its actions.
STARTS, FIRMNESS = 12, 5.0
#: Equilibria count as different if some probability differs by more.
DIFFERENT = 0.01


class FittedEquilibrium(NamedTuple):
    """The play that was fitted to `game`, and its `Equilibrium.selection`."""

    game: Game
    policies: tuple[Floats, ...]
    selection: str

    def continued(self, setting: Setting, eta: tuple[float, ...]) -> Equilibrium:
        """In a game of the same shape: the principal equilibrium if this is, and else the nearest."""
        if self.selection in ("principal", "unique"):
            return setting.principal(eta)
        logs = np.empty(setting.solver.size)
        with np.errstate(divide="ignore"):
            for view, policy in zip(setting.solver.split(logs), self.policies, strict=True):
                view[:] = np.log(policy)
        return setting.nearest(eta, logs, self.selection)


def most_similar(fitted: Sequence[FittedEquilibrium], game: Game) -> FittedEquilibrium | None:
    """Of those with the states and actions of `game`, the one whose features and known reward are closest."""

    def layout(game: Game) -> tuple[object, ...]:
        return game.zero_sum, game.steps, game.cells, [legal.shape for legal in game.legal]

    def distance(each: FittedEquilibrium) -> float:
        own = each.game
        first, second = (0.0 if one.known_reward is None else one.known_reward for one in (own, game))
        features = own.features - game.features if own.features.shape == game.features.shape else 0.0
        return float(np.abs(first - second).sum() + np.abs(features).sum())

    return min((each for each in fitted if layout(each.game) == layout(game)), key=distance, default=None)


def other_equilibria(known: Equilibrium) -> list[Equilibrium]:
    """Those found from the principal branch, and from uniform and nearly pure play. More may exist."""
    setting, found = Setting(known.game, known.concept, known.parameters), [known]
    if known.game.zero_sum or setting.unique:
        return []
    for start in (None, np.zeros(setting.solver.size), *_nearly_pure(setting)):
        with suppress(ConvergenceError):
            new = setting.principal(known.eta) if start is None else setting.nearest(known.eta, start)
            gaps = (np.abs(new.solution.policies - old.solution.policies).max() for old in found)
            if min(gaps) > DIFFERENT:
                found.append(new)
    return found[1:]


def _nearly_pure(setting: Setting) -> Iterator[Floats]:
    """Logits for play in which each player favours one action everywhere: the same one, and then any."""
    game, rng = setting.game, np.random.default_rng(0)
    widths = np.array([legal.shape[1] for legal in game.legal])
    choices = [k % widths for k in range(min(widths.max(), STARTS // 2))]
    if not game.symmetric:
        choices += list(rng.integers(widths, size=(4 * STARTS, game.players)))
    for actions in list(dict.fromkeys(map(tuple, choices)))[:STARTS]:
        logits = np.zeros(setting.solver.size)
        for view, action in zip(setting.solver.split(logits), actions, strict=True):
            view[..., action] = FIRMNESS
        yield logits
