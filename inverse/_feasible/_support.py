"""What feasible sets tell the code that searches them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...agents.concepts.base import Concept
from ...agents.equilibrium import Equilibrium, Setting
from ...envs.checks import Eta, Floats, Pair, player_precisions
from ...envs.game import Game
from .._equilibria._fitted import FittedEquilibrium, most_similar


class Extreme(NamedTuple):
    """The supremum of a linear function over a set, and a member that reaches it or lies far out.

    The rest is what goes with the member, where the set comes from a fit.

    Attributes:
        outcomes: How far its mean outcomes lie from those of the best fit.
        discounts: The best fit's and the member's, where that is estimated.
        concept_values: The concept's own parameters.
        equilibria: Those of the general-sum games that were fitted.
    """

    value: float
    weights: Floats
    eta: tuple[float, ...] | None = None
    transitions: Any = None
    outcomes: Floats | None = None
    discounts: Pair[float] | None = None
    concept: Concept | None = None
    concept_values: Mapping[str, Any] | None = None
    equilibria: Sequence[FittedEquilibrium] = ()

    def solve(self, game: Game, eta: Eta | None = None, near: Equilibrium | None = None) -> Equilibrium:
        """The play of `game` under the member's concept, and by default at its eta.

        Of several equilibria it is the one that continues that of the most similar fitted game. `near`,
        the play of a game like this one, only saves time.
        """
        if eta is None:
            if self.eta is None:
                raise ValueError(
                    "each group in this fit has its own eta, and so its own equilibrium; give eta= to "
                    "predict or counterfactual, or use agents.solve(fit.game, eta)"
                )
            eta = self.eta[0] if len(set(self.eta)) == 1 else self.eta
        setting = Setting(game, self.concept, self.concept_values)
        etas, fitted = player_precisions(eta, game.players), most_similar(self.equilibria, game)
        if near is not None and setting.unique:
            solution = setting.solver.solve(setting.rewards, etas, near.solution)
            return Equilibrium(game, setting.solver, solution, setting.concept, setting.values)
        return setting.principal(etas) if fitted is None else fitted.continued(setting, etas)


class Frame(NamedTuple):
    """A set's rough shape.

    Attributes:
        middle: A member near the middle.
        axes: Semi-axes (columns) that roughly span the set from there.
        endless: The orthonormal directions (rows) along which it has no end.
    """

    middle: Floats
    axes: Floats
    endless: Floats


class Membership(NamedTuple):
    """Whether flat weights belong to a set; and, if it has one, the `height` of a `Region`."""

    holds: Callable[[Floats], bool]
    height: Callable[[Floats], float] | None = None


@dataclass(frozen=True)
class Distance:
    """A Hausdorff distance. Unless `exact`, it is a lower bound, from a search over directions."""

    value: float
    exact: bool

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{'' if self.exact else 'at least '}{self.value:.4g}"
