"""The multinomial logit, as a model of one seat's policy."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from ...envs.checks import Bools, Floats


class Logit(NamedTuple):
    """A fitted logit. `slopes` are the derivatives of `logs`, and `information` includes the penalty."""

    coefficients: Floats
    logs: Floats
    slopes: Floats
    information: Floats


def fit_logit(features: Floats, counts: Floats, legal: Bools, penalty: float | Floats) -> Logit:
    """Maximise the likelihood less sum(penalty * beta^2) / 2, by Newton's method with halving.

    Takes `features` (points, actions, k), and `counts` and `legal` (points, actions).
    """
    totals = counts.sum(axis=1, keepdims=True)

    def at(beta: Floats) -> tuple[Floats, float]:
        logs = log_softmax(np.where(legal, features @ beta, -np.inf), axis=1)
        return logs, float(counts[legal] @ logs[legal] - penalty * beta @ beta / 2)

    beta = np.zeros(features.shape[-1])
    logs, value = at(beta)
    while True:  # the objective is strictly concave, so this ends
        chances = np.exp(logs)
        centred = (features - chances[:, None] @ features).reshape(-1, len(beta))
        score = counts.ravel() @ centred - penalty * beta
        curvature = centred.T * (totals * chances).ravel() @ centred + penalty * np.eye(len(beta))
        step = np.linalg.solve(curvature, score)
        while (trial := at(beta + step))[1] < value:
            step /= 2
        if trial[1] - value < 1e-10:
            return Logit(beta + step, trial[0], centred.reshape(features.shape), curvature)
        beta, (logs, value) = beta + step, trial
