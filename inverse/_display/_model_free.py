"""The words for a fit that has no game."""

from typing import NamedTuple

from .._model._settings import ModelFreeSettings
from ..text import listed
from ._result import MomentDiagnostics, Result, seat_names


class ModelFree(NamedTuple):
    """What is particular to a result of `fit_model_free`."""

    settings: ModelFreeSettings
    found: MomentDiagnostics
    names: tuple[str, ...]

    @classmethod
    def of(cls, result: Result) -> "ModelFree | None":
        """None for any other result."""
        if isinstance(result.settings, ModelFreeSettings) and isinstance(
            result.diagnostics, MomentDiagnostics
        ):
            return cls(result.settings, result.diagnostics, seat_names(result))
        return None

    @property
    def misfit(self) -> str:
        found = self.found
        return (
            f"a root mean square error of at least {found.misfit:.2g} in log-probabilities, "
            f"whose standard deviation is {found.spread:.2g}"
        )

    @property
    def likely_cause(self) -> str:
        return (
            f"The misfit is {self.misfit}. The cause may be a missing feature, the wrong concept or "
            "discount, or players who have not converged. The weights then describe the play, and may not be "
            "the rewards."
        )

    @property
    def checks(self) -> dict[str, str]:
        found, policies = self.found, self.settings.policies
        pairs = zip(policies, self.names, strict=True)
        sources = [f"{source} for {name}" for source, name in pairs if source != "unused"]
        clusters = f", in {found.clusters:,} clusters" * bool(self.settings.cluster)
        return {
            "Policies": policies[0] if len(set(policies)) == 1 else listed(sources),
            "Goodness of fit": str(found.goodness_of_fit),
            **({"Misfit": self.misfit} if found.rejected else {}),
            "Episodes": f"{found.episodes:,}{clusters}; {found.cut_off:,} truncated",
        }

    @property
    def basis(self) -> str:
        settings, names = self.settings, self.names
        who = "the players" if settings.seat is None else names[settings.seat]
        stakes = (
            f"the second player ({names[1]}) loses what the first ({names[0]}) gains"
            if settings.zero_sum
            else "the players put the same weights on their own features"
        )
        return (
            f"The analysis uses {self.found.decisions:,.0f} choices by {who}, and what followed them. The "
            f"model assumes that {stakes}, and that each picks better actions more often, but not always. "
            "A weight is what one unit of a feature adds to "
            f"{names[0] if settings.zero_sum else 'a player'}'s reward."
        )
