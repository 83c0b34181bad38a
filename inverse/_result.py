"""The result of every estimator that gives intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..agents.equilibrium import Equilibrium
from ..agents.jit import readonly
from ..envs.archive import FilePath
from ..envs.checks import Eta, Floats, numbers, position
from ..envs.game import Game
from ..envs.progress import announced, counted
from ..envs.rollouts import Rollouts
from ._changed_game import require_counterfactual, with_estimates
from ._contrasts import Contrast, coefficients, given_weights
from ._display._regression import OutcomeRegression, doubts
from ._display._result import Estimate, FittedPlay, group_etas, holds_first_eta, is_group, is_scaled_by_eta
from ._display._shown import Shown
from ._display._summary import is_runaway
from ._feasible._counterfactual import Counterfactual, counterfactual, places, play
from ._feasible._region import LikelihoodSet, member_at
from ._feasible._sets import FeasibleSet
from ._feasible._support import Extreme
from ._identify import Identification, identification
from ._inference._concepts import BetterConcept, better_concept
from ._inference._diagnostics import Diagnostics
from ._inference._inference import Inference
from ._inference._regression import regressions
from ._model._problem import Problem
from ._model._settings import Settings
from ._new_rows import game_of, starting_near
from ._optimiser._functions import Function
from ._publishing._criteria import Criteria
from ._publishing._errors import covariance_frame
from ._saving import write_fit
from ._statistics._tests import Test

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

#: A smooth function of the flat weights.
Quantity: TypeAlias = Callable[[Floats], ArrayLike]


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Shown):
    """Estimates with intervals, and the tables, plots and report that show them.

    `fit`, `fit_eta`, `fit_nonlinear` and `fit_model_free` all return one. Its *weights* are the parameters of
    the rewards: a nonlinear model's own, and none in a fit of eta.
    """

    #: An inference; or what makes one on first use, where the estimates do not need it.
    _source: Inference | Callable[[], Inference]
    _quantities: Mapping[str, Quantity] = field(default_factory=dict)
    _tables: dict[tuple[float, float], tuple[Estimate, ...]] = field(default_factory=dict, init=False)

    # What was fitted

    @cached_property
    def settings(self) -> Settings:
        """The options that the fit was made with."""
        return self._problem.settings

    @cached_property
    def inputs(self) -> tuple[tuple[Game, Rollouts], ...]:
        """Each game and its plays, as they were given."""
        return tuple(zip(self._problem.games, self._problem.data, strict=True))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each weight, in flat order; per-step weights are `feature[step]`."""
        return self._problem.weights.names

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about how the plays were read and the transitions estimated."""
        return self._problem.notes

    # The estimates

    @property
    def weights(self) -> Floats:
        """(d,), or (H, d) for a per-step fit. Where several fit equally well, those of least norm."""
        return self._weights.copy()

    @property
    def parameters(self) -> Floats:
        """The weights as a flat vector, in the order of `names`."""
        return self.weights.ravel()

    @cached_property
    def other_parameters(self) -> dict[str, float]:
        """What is estimated besides the weights, by name: eta, the discount, and a concept's own."""
        return {
            name: function(self._inference.maximum.best) for name, function in self._problem.others.items()
        }

    @property
    def eta(self) -> Any:
        """As given; or the estimate, where a known reward fixes the scale; or else 1.

        In a fit of eta it is 0 for play no better than chance, and inf for play that fits Nash best.
        With `by=` it is a tuple, with each group's in order.
        """
        if self.settings.by is not None:
            first = (self.settings.eta or 1.0,) * holds_first_eta(self)
            rows = group_etas(self, 0.95) if self.diagnostics.at_infinity else ()
            endless = {row.name for row in rows if is_runaway(self, row)}
            named = self.other_parameters.items()
            return *first, *(math.inf if name in endless else eta for name, eta in named if is_group(name))
        if "eta" not in self.other_parameters:
            return 1.0 if self.settings.eta is None else self.settings.eta
        runs_away = self.settings.target == "eta" and self.diagnostics.at_infinity and self.identified
        alone = len(self.other_parameters) == 1
        return (
            math.inf
            if runs_away and (alone or self.interval()[1] == math.inf)
            else self.other_parameters["eta"]
        )

    @property
    def discount(self) -> float:
        """The estimate, with `free="discount"`; else the game's own."""
        return self.other_parameters.get("discount", self.inputs[0][0].discount)

    @cached_property
    def games(self) -> tuple[Game, ...]:
        """Each game with its estimates filled in: rewards, transitions, mean outcomes and the discount."""
        best = self._inference.maximum.best
        return tuple(self._problem.game(best, i) for i in range(len(self.inputs)))

    @property
    def game(self) -> Game:
        """The fitted game; of a pooled fit, the first."""
        return self.games[0]

    @cached_property
    def rewards(self) -> Floats:
        """As a nonlinear model shapes them; else `game.rewards()`, or if general-sum `player_rewards()`."""
        if (model := self._problem.nonlinear) is None:
            return readonly(self.game.rewards() if self.game.zero_sum else self.game.player_rewards())
        return readonly(model.smooth(self._inference.maximum.best.theta[: len(self.names)]))

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """The play of `game` under the fit's concept, at the fitted eta."""
        return self._member.solve(self.game)

    @cached_property
    def fitted_play(self) -> tuple[FittedPlay, ...]:
        """For each game, the `counts` that were fitted and the fitted `policies`."""
        pairs = zip(self._problem.likelihood.terms, self._inference.maximum.best.states, strict=True)
        return tuple(
            FittedPlay(
                term.solver.split(readonly(term.counts.values)),
                term.solver.split(readonly(state.solution.policies)),
            )
            for term, state in pairs
        )

    @property
    def policies(self) -> tuple[Floats, ...]:
        """The fitted play in `game`: its equilibrium, or with `seat=` a response and the opponent's play."""
        return self.fitted_play[0].policies

    @cached_property
    def log_likelihood(self) -> float:
        """The sum of the log-probabilities of the observed actions."""
        return self._inference.maximum.best.log_likelihood

    @cached_property
    def outcome_regressions(self) -> tuple[OutcomeRegression, ...]:
        """For each game whose known reward is a regression of outcomes, its coefficients and its test."""
        return (
            tuple(regressions(self._problem, self._inference.maximum.best)) if self.settings.outcome else ()
        )

    # How far to trust them

    @cached_property
    @announced("Checking identification")
    def identification(self) -> Identification:
        """What these plays can reveal, in the weights' names."""
        maximum = self._inference.maximum
        return identification(self._problem, maximum.best, maximum.null)

    @property
    def unidentified(self) -> Floats:
        """(k, number of weights): an orthonormal basis of the null space, along which play is the same."""
        return self.identification.unidentified.copy()

    @property
    def identified(self) -> bool:
        """Whether every weight is identified; in a fit of eta, whether eta is."""
        found = self.identification
        return (
            set(self.names) <= set(found.identified)
            if self.names
            else not any(name == "eta" or is_group(name) for name in found.unidentified_others)
        )

    @cached_property
    @announced("Checking the model")
    def diagnostics(self) -> Diagnostics:
        """What the plays say about the model."""
        return self._inference.diagnostics

    @cached_property
    @announced("Comparing concepts")
    def better_concept(self) -> BetterConcept | None:
        """The named equilibrium concept that fits these plays significantly better, if one does."""
        return better_concept(self._problem, self._inference.maximum, self.diagnostics.rejected)

    @cached_property
    @announced("Checking the model")
    def caveats(self) -> tuple[str, ...]:
        """What the estimator itself adds to the warnings that lead a summary."""
        return (
            *self._problem.warnings,
            *(text for each in self.outcome_regressions for text in doubts(each)),
        )

    @announced("Finding an interval")
    def interval(self, c: Contrast | Quantity | float = "eta", level: float = 0.95) -> tuple[float, float]:
        """(low, high): the profile-likelihood interval. A limit that the data do not bound is infinite.

        If the model is rejected, the interval is for the best-fitting value. For an eta that was given,
        both limits are that value; for one that was left out and cannot be estimated they are (0, inf).

        Args:
            c: The name of a weight, of a quantity, or of one of `other_parameters`; coefficients for
                sum(c * weights), as an array or by name; or a smooth function from the flat weights to a
                number. In a fit of eta the level may stand here, as in `interval(0.9)`.
        """
        if not self.names and isinstance(c, int | float | np.number):
            c, level = "eta", float(c)
        if isinstance(c, str) and c == "eta" and self.settings.by is None and not self._estimates_eta:
            given = np.ravel(np.inf if is_scaled_by_eta(self) else self.settings.eta).astype(float)
            return 0.0 if is_scaled_by_eta(self) else float(given.min()), float(given.max())
        return self._interval(c, level, 0.0)

    @announced("Finding intervals")
    def estimates(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """The weights with their intervals, then `other_parameters`, then combinations or quantities."""
        return self._table(level, 0.0)

    @announced("Finding intervals")
    def sensitivity(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """`estimates`, with each critical value multiplied by the overdispersion, as in quasi-likelihood.

        It shows how far the estimates could depend on what a rejected model leaves out. It does not shrink
        with more plays, and is no confidence interval. If the model is not rejected, it is the interval.
        """
        return self._table(level, self.diagnostics.dispersion if self.diagnostics.rejected else 0.0)

    @property
    @announced("Finding the covariance")
    def covariance(self) -> "pd.DataFrame":
        """The covariance matrix of `estimates`. It allows for clusters, estimated inputs and misfit.

        It is NaN for an estimate whose 95% interval is not near the estimate +- 1.96 standard errors: one
        that is not identified, is unbounded, lies near a bound, or has a skewed likelihood.
        """
        return covariance_frame(self.estimates(), self._covariance)

    @property
    def standard_errors(self) -> dict[str, float]:
        """By name, the roots of the diagonal of `covariance`."""
        frame = self.covariance
        return dict(zip(frame.index, np.sqrt(np.diag(frame)).tolist(), strict=True))

    @cached_property
    def criteria(self) -> Criteria:
        """AIC and BIC, and the log-likelihoods of uniform play and of the observed frequencies."""
        return Criteria.of(self, self._maximises_actions_alone)

    @announced("Finding the feasible set")
    def feasible_set(self, level: float = 0.95, radius: float | None = None) -> FeasibleSet:
        """A set that holds, with probability `level`, all weights that give the true play.

        `radius` bounds the weights' Euclidean norm at each step.
        """
        self._require_features("a feasible set")
        return LikelihoodSet(self._inference, level, radius)

    @announced("Testing")
    def test(self, *restrictions: Contrast, value: float | Sequence[float] = 0.0) -> Test:
        """The likelihood-ratio test that each sum(c * weights) equals `value`, or its own entry of it.

        Restrictions that the plays cannot contradict add no degree of freedom.
        """
        values = numbers("value", value)
        if not restrictions or values.shape not in ((), (len(restrictions),)):
            raise ValueError(
                f"there are {len(restrictions)} restrictions and {values.size} values; "
                "give one value, or one each"
            )
        rows = np.array([coefficients(c, self.names, self.weights.shape) for c in restrictions])
        if not rows.any(axis=1).all():
            raise ValueError("a restriction has no coefficient other than 0")
        return self._test(rows, np.broadcast_to(values, len(rows)))

    @announced("Testing")
    def test_equal_etas(self) -> Test:
        """The likelihood-ratio test that all seats, or with `by=` all groups, have the same eta."""
        return self.diagnostics.equal_etas or self._inference.test_equal_etas()

    # Other games

    @announced("Predicting")
    def predict(self, game: "Game | pd.DataFrame | Mapping[str, Any]", eta: Eta | None = None) -> Equilibrium:
        """The equilibrium at the fitted weights of another game, such as one with new contexts.

        Features are matched by name. The concept, eta, transitions that `game` lacks, and the mean outcomes
        and the discount that it keeps are the fit's. If the fitted game has a formula, a frame or a dict of
        new rows may stand for `game`; see `envs.game_for_rows`.
        """
        self._require_features("predict")
        new, member = game_of(game, self.inputs[0][0]), self._member
        at = places(new, self._features, self.weights.shape)
        member = member if new is game else starting_near(member, new, member.weights[at])
        return play(with_estimates(self._problem, self._inference.maximum.best, new), at, member, eta)

    @announced("Finding the range of play")
    def counterfactual(
        self,
        game: Game | None = None,
        eta: Eta | None = None,
        *,
        level: float = 0.95,
        radius: float | None = None,
    ) -> Counterfactual:
        """`predict`, with the range of play and payoff over the feasible set; by default in the same game."""
        self._require_features("a counterfactual")
        problem, best = self._problem, self._inference.maximum.best
        if game is None:
            game = problem.games[0].replace(transitions=None) if problem.counted[0] else problem.games[0]
        at = places(game, self._features, self.weights.shape)
        require_counterfactual(problem, best, game)
        feasible = LikelihoodSet(self._inference, level, radius)
        return counterfactual(feasible, self._member, with_estimates(problem, best, game), at, eta)

    # Plots and files

    def plot(self, truth: ArrayLike | None = None, level: float = 0.95) -> "Figure":
        """The estimates with their intervals. `truth` marks the true weights, or in a fit of eta, eta."""
        from ._display._plots import plot_estimates

        return plot_estimates(self, level, {} if truth is None else self._true_values(truth))

    @announced("Following the branch")
    def plot_branch(self, state: Any = None, step: int = 0) -> "Figure":
        """The fitted game's probabilities against eta, with the observed and the fitted play.

        `state` is the label of a state or information set. Where each state has a branch of its own, the
        default is the most played; elsewhere the first few are shown.
        """
        from ._display._branch import plot_fitted_branch

        if self.settings.seat is not None:
            raise ValueError("the branch is one of equilibria, so it needs a fit of every seat in a game")
        return plot_fitted_branch(self.equilibrium, self.inputs[0][1], state, step)

    @announced("Saving")
    def save(self, path: FilePath) -> None:
        """Save to an `.npz` archive for `read_fit`. An earlier file stays until this one is whole."""
        write_fit(self, path)

    @cached_property
    def _inference(self) -> Inference:
        return self._source if isinstance(self._source, Inference) else self._source()

    @property
    def _problem(self) -> Problem:
        return self._inference.problem

    @cached_property
    def _weights(self) -> Floats:
        weights = self._problem.weights
        return weights.at(self._inference.maximum.best).reshape(weights.shape)

    @cached_property
    def _covariance(self) -> Floats:
        """Of every row of `estimates`, whether or not it describes the error."""
        combinations, best = self._combinations, self._inference.maximum.best
        functions = (self._function(combinations.get(row.name, row.name)) for row in self.estimates())
        return self._inference.covariance(np.array([each.gradient(best) for each in functions]))

    @cached_property
    def _maximises_actions_alone(self) -> bool:
        problem = self._problem
        return not (len(problem.likelihood.x) or problem.on_policy or problem.likelihood.models_opponent)

    @property
    def _estimates_eta(self) -> bool:
        return "eta" in (*self.names, *self.other_parameters, *self._quantities)

    @property
    def _features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(name) for game, _ in self.inputs for name in game.feature_names))

    @property
    def _member(self) -> Extreme:
        return member_at(self._problem, self._inference.maximum.best, self._inference.maximum)

    @property
    def _combinations(self) -> dict[str, Floats]:
        """The coefficients of each weight, and then of each identified combination that is not one weight."""
        return dict(zip(self.names, np.eye(len(self.names)), strict=True)) | self.identification.identified

    def _require_features(self, what: str) -> None:
        if self.settings.target != "weights":
            fitted = "eta alone" if self.settings.target == "eta" else "a nonlinear model"
            raise ValueError(f"{what} needs weights of features, and this is a fit of {fitted}")

    def _function(self, c: Any) -> Function:
        """What `interval` takes, as a function of the likelihood's parameters."""
        problem = self._problem
        if isinstance(c, str) and c not in self.names:
            named: dict[str, Any] = {**problem.others, **self._quantities}
            position("weight" if self.names else "estimate", c, (*self.names, *named))
            c = named[c]
        if isinstance(c, Function):
            return c
        if not callable(c):
            return problem.weights.function(coefficients(c, self.names, problem.weights.shape))
        if shape := numbers("the function's value", c(self.parameters)).shape:
            raise ValueError(f"the function gives an array of shape {shape}; it must give one number")
        return problem.weights.smooth_function(c, self._inference.maximum.best)

    def _test(self, rows: Floats, values: Floats) -> Test:
        return self._inference.test(*self._problem.weights.constraints(rows, values))

    def _interval(self, c: Any, level: float, dispersion: float) -> tuple[float, float]:
        function = self._function(c)
        low, high = self._inference.interval(function, level, dispersion)
        if function is self._problem.others.get("discount"):  # the limits of its search stand for 0 and 1
            return 0.0 if low <= function.lowest else low, 1.0 if high >= function.highest else high
        return low, high

    def _table(self, level: float, dispersion: float) -> tuple[Estimate, ...]:
        if (level, dispersion) not in self._tables:
            self._tables[level, dispersion] = tuple(self._rows(level, dispersion))
        return self._tables[level, dispersion]

    def _linear_rows(self, level: float, dispersion: float) -> list[Estimate]:
        linear, identified = [], self.identification.identified
        for name, row in counted("Finding intervals", self._combinations.items()):
            ends = self._interval(row, level, dispersion)
            linear.append(Estimate(name, float(row @ self.parameters), *ends, name in identified))
        return linear

    def _rows(self, level: float, dispersion: float) -> list[Estimate]:
        """The rows of `estimates`, with each threshold at least `dispersion` times chi-squared."""
        linear, others = self._linear_rows(level, dispersion), []
        named = (*self._problem.others.items(), *self._quantities.items())
        for name, c in counted("Finding intervals", named):
            function = self._function(c)
            value, ends = function(self._inference.maximum.best), self._interval(function, level, dispersion)
            others.append(Estimate(name, value, *ends, not self._inference.is_free(function)))
        return linear[: len(self.names)] + others + linear[len(self.names) :]

    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        """What each row of `estimates` would be if the weights, or else eta, were `truth`."""
        if not self.names:
            if np.ndim(truth):
                raise ValueError(f"truth has shape {np.shape(truth)}; for a fit of eta it must be one number")
            return {"eta": float(numbers("truth", truth))}
        flat = given_weights("truth", truth, self.names, self.weights.shape)
        linear = {name: float(row @ flat) for name, row in self._combinations.items()}
        return linear | {name: float(numbers(name, each(flat))) for name, each in self._quantities.items()}


EtaFit: TypeAlias = Fit
NonlinearFit: TypeAlias = Fit
