"""The derivatives of a Markov game's logit equilibria, by the implicit function theorem."""

from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Ints, Pair, affordable
from ..base import Gradient, Solution
from ._branch import regular
from ._markov import MarkovEquilibria, MarkovSolution
from ._stationary import LinearisedStationary
from ._step import Step, next_values

T = TypeVar("T")
Moves: TypeAlias = sparse.csr_array | None


class LogitMarkovSolver(MarkovEquilibria):
    """Finds the equilibria of a Markov game, and differentiates any of them."""

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        (_, states, width), players = self._shape, self.game.players
        count = int(columns.max(initial=-1)) + 1 + players * with_eta
        affordable("one step of the Jacobian", 24.0 * players * self._live.size * count)

        def effect(h: int, step: Step, moves: Moves) -> Pair[Floats]:
            d_logits, d_values = np.zeros((states, width, count)), np.zeros((players, states, count))
            used = columns[min(h, len(columns) - 1)]
            d_logits[..., used], d_values[..., used] = step.direct_effect(self._paid(features, h))
            for player, own in enumerate(step.actions if with_eta else ()):
                d_logits[:, own, player - players] = step.games.logits[:, own]
                d_values[player, :, player - players] = -step.bonuses[player]
            return d_logits, d_values

        size = states * width
        pieces = self._forward(solution, effect)
        return [task(slice(h * size, (h + 1) * size), piece.reshape(size, count)) for h, piece in pieces]

    def input_jacobian(self, solution: Solution, name: str) -> Floats:
        """A change of the discount moves each Q as a reward of P V would."""
        assert name == "discount"
        assert isinstance(solution, MarkovSolution)
        if not self.game.dynamic:
            return np.zeros((self.size, 1))

        def effect(h: int, step: Step, moves: Moves) -> Pair[Floats]:
            return step.direct_effect(next_values(moves, solution.own_values[h + 1, :, :, None]))

        return np.array([piece for _, piece in self._forward(solution, effect)][::-1]).reshape(-1, 1)

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        assert isinstance(solution, MarkovSolution)
        given = np.where(solution.log_policies > -np.inf, cotangent.reshape(-1), 0.0).reshape(self._shape)
        rewards, in_values = np.zeros(solution.rewards.shape), np.zeros(solution.own_values.shape[1:])
        by_step = rewards if self.game.zero_sum else rewards.swapaxes(0, 1)
        inputs = {"discount": np.zeros(1), "transitions": np.zeros(len(self._moves[2]))}
        inputs = {name: zeros for name, zeros in inputs.items() if name in self._altered}
        log_eta, opponent = np.zeros(self.game.players), []
        for h, moves in self._steps():
            if self.game.horizon is None:
                whole = self._linearised(solution)
                step, in_values = whole.step, whole.in_values(given[0])
            else:
                step = self._step(solution, h, moves)
            in_logits, in_q = step.backward(given[h], in_values)
            in_paid = in_q.reshape(-1, *self.game.shape) * self._live
            by_step[min(h, len(by_step) - 1)] += in_paid[0] - in_paid[1] if self.game.zero_sum else in_paid
            log_eta += self._choices.sums(in_logits * step.games.logits).sum(axis=0)
            log_eta -= np.sum(in_values * step.bonuses, axis=1)
            if self.frozen_seat is not None:
                opponent.append(self._in_opponent(step, in_logits, in_values))
            if moves is None:
                break
            later, in_q = solution.own_values[h + 1], in_q.reshape(len(in_q), -1)
            if "discount" in inputs:
                inputs["discount"] += np.vdot(in_q, next_values(moves, later))
            if "transitions" in inputs:
                each = in_q.repeat(np.diff(moves.indptr), axis=1) * later[:, moves.indices]
                first = int(self._moves_from(h)[0][0])
                inputs["transitions"][first : first + moves.nnz] += self.discount * each.sum(axis=0)
            in_values = self.discount * (in_q @ moves)
        if opponent:
            inputs["opponent"] = np.ravel(opponent)
        return Gradient(regular(rewards), tuple(log_eta), inputs)

    def _forward(
        self, solution: Solution, effect: Callable[[int, Step, Moves], Pair[Floats]]
    ) -> Iterator[tuple[int, Floats]]:
        """Each step's change of the logs, from the last back, given each step's direct `effect`."""
        later = None
        for h, moves in self._steps(backward=True):
            if self.game.horizon is None:
                whole = self._linearised(solution)
                yield h, regular(whole.forward(*effect(h, whole.step, moves)))
                return
            step = self._step(solution, h, moves)
            d_logits, d_values = effect(h, step, moves)
            if later is not None:
                more = step.direct_effect(next_values(moves, self.discount * later))
                d_logits, d_values = d_logits + more[0], d_values + more[1]
            d_logs, later = step.forward(d_logits, d_values)
            yield h, regular(d_logs)

    def _in_opponent(self, step: Step, in_logits: Floats, in_values: Floats) -> Floats:
        """The gradient in the frozen seat's probabilities, which are scaled to sum to 1."""
        assert self.frozen_seat is not None
        frozen, in_gains = step.actions[self.frozen_seat], self._choices.spread(step.players.eta) * in_logits
        found = np.einsum("sa,sab->sb", in_gains, step.games.pairs[:, :, frozen])
        found += np.einsum("is,isb->sb", in_values, step.in_policies[:, :, frozen])
        return np.asarray(found - np.sum(found * step.policies[:, frozen], axis=1, keepdims=True))

    def _step(self, solution: Solution, h: int, moves: Moves) -> Step:
        assert isinstance(solution, MarkovSolution)
        q = self._q(solution.rewards, h, moves, solution.own_values[h + 1])
        return Step(q, solution.log_policies.reshape(self._shape)[h], self._players(solution.eta))

    def _linearised(self, solution: Solution) -> LinearisedStationary:
        """A stationary game's equations at `solution`."""
        last = self._last
        if last is None or last[0] is not solution:
            last = self._last = solution, self._stationary(solution.rewards, solution.eta, False, False)
        return last[1].linearise(solution.log_policies[None], 1.0)
