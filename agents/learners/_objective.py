"""What each seat's PPO maximises."""

from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from ..concepts.entropy import entropy_weights
from ._experience import Experience


class Objective(NamedTuple):
    """Seat i maximises its discounted rewards, plus sum_j bonus[i, j] * -log pi_j(a_j) in each step.

    Attributes:
        ent_coef: For each seat, the weight of its entropy in the current step alone.
        scale: Rewards are divided by this, which moves no equilibrium.
    """

    bonus: Floats
    ent_coef: Floats
    discount: float
    scale: float = 1.0

    @classmethod
    def of(cls, method: str, concept: str, eta: Floats, discount: float) -> "Objective":
        """The objective whose equilibrium is the QRE of `concept`, if `method` is "ppo"."""
        bonus = entropy_weights(concept if method == "ppo" else "agent", eta)
        return cls(bonus, (1 / eta - np.diag(bonus)) * (method != "plain_ppo"), discount)

    def without_opponents(self) -> "Objective":
        """With no entropy but each seat's own."""
        return self._replace(bonus=np.diag(np.diag(self.bonus)))

    def rewards(self, experience: Experience, seat: int) -> Floats:
        """(time, environments)."""
        return np.asarray(
            (experience.rewards[:, seat] + self.bonus[seat] @ experience.surprisals) / self.scale
        )
