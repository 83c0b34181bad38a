"""Where to start a search in which the payoffs are mean outcomes."""

from collections.abc import Sequence

import numpy as np

from ...envs.checks import Floats
from .._inputs._outcomes import MeanOutcomes, likely_etas
from .._likelihood._joint import Likelihood


def outcome_starts(likelihood: Likelihood, parts: Sequence[MeanOutcomes]) -> list[tuple[Floats, Floats]]:
    """Places (theta, x) where the mean outcomes explain the play. Near Nash, the plain means do not."""
    etas, starts, parameters = likely_etas(parts) if parts else np.zeros(1), [], likelihood.parameters
    if not (etas > 0).all():
        return []
    places = [i for i, name in enumerate(parameters.names) if name == "eta" or name.startswith("eta[")]
    for eta in etas if places else [1.0]:
        theta = likelihood.origin.copy()
        theta[: likelihood.reward_count] = 0.0
        theta[places] = eta
        for interaction in (1.0, 0.5, 0.0):
            x = likelihood.x.copy()
            for term, piece, part in zip(likelihood.terms, likelihood.pieces, parts, strict=True):
                x[piece][term.nuisance_parameters["outcome"]] = part.explaining(
                    eta * max(term.eta), interaction
                )
            starts.append((theta, x))
    return starts
