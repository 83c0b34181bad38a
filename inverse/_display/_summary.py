"""A result in words."""

import math
import textwrap
from collections.abc import Mapping

from ...envs.progress import announced
from .._statistics._tests import NOT_TESTABLE, REJECT, Test
from ..text import aligned, listed
from . import _regression as regression
from ._model_free import ModelFree
from ._result import Estimate, Result, Sections, Words, is_scaled_by_eta, seat_names

WEAKLY_IDENTIFIED = (
    "An unbounded interval shows weak identification: more plays could bound the value, but these do not."
)

#: Each score test's name in a summary, and what its failure suggests.
CAUSES = {
    "intercepts": (
        "Intercepts",
        "the players prefer some action for a reason that the rewards omit; add a feature for it",
    ),
    "etas": (
        "Eta by seat",
        "the seats' precisions are not as assumed; --by seat (by='seat' in Python) estimates each",
    ),
    "discount": (
        "Discount",
        "the discount is not the one assumed; --discount estimate (free='discount' in Python) estimates it",
    ),
}
#: Whose entropy each named concept counts in continuation values.
ENTROPIES = {
    "regularised": "regularised by both seats' entropy",
    "discrete_choice": "regularised by its own entropy (discrete choice)",
    "agent": "with no entropy in continuation values (agent QRE)",
}
FOLLOWS = 0.05  # the level at which more frequent actions count as paying more


def figure(value: float) -> str:
    """A number as results show it."""
    return "unbounded" if math.isnan(value) else f"{value:.5g}"


def warnings(result: Result) -> list[str]:
    """What a reader must know before the numbers."""
    checks, said = result.diagnostics, list(result.caveats)
    if checks.rejected:
        target = Words.of(result).many if result.names else "eta"
        said.append(
            f"The model is rejected ({next(iter(checks.failed.values()))}). {likely_cause(result)} "
            f"The intervals are for the best-fitting {target}, which may differ from the players' own. "
            "The sensitivity range treats the misfit as overdispersion, and has no confidence level."
        )
    if (better := result.better_concept) is not None:
        said.append(
            f"The {better.name!r} concept fits these plays better than {result.settings.concept!r}, by "
            f"{better.gain:,.1f} in log-likelihood (Vuong's {better.test}). The wrong concept can give quite "
            f"different estimates; fit again with concept={better.name!r} (--concept {better.name})."
        )
    if not checks.converged:
        said.append("The maximisation did not converge, so the estimates and intervals are approximate.")
    if follows_by_chance(result):
        said.append(
            "These plays do not show that the players follow the outcome: the actions that they choose more "
            f"often do not pay significantly more ({checks.follows_outcome}). An eta above 0 then shows only "
            "that play is not uniform."
        )
    if checks.dependent:
        said.append(
            f"The moves may not be simultaneous: the two actions are dependent ({checks.simultaneity}; "
            f"Cramer's V {checks.cramers_v:.2f}), which can bias every estimate."
        )
    if checks.serially_dependent:
        said.append(
            f"Choices depend on the last round ({checks.serial_independence}), so the estimates describe "
            f"only average play. {serial_consequence(result)} "
            "'quantal minimax' (inverse.minimax_tests) shows what they depend on."
        )
    said += [f"{finding} ({test}). {advice}" for finding, test, advice in uneven_precision(result)]
    if checks.at_infinity:
        said.append(
            "The likelihood has no finite maximum: it keeps rising as the estimates grow. That happens when "
            "play is at a Nash equilibrium or an action is never chosen. Quote only the intervals."
        )
    if checks.rugged:
        said.append(
            "There are few plays at each decision point and the likelihood has several local maxima, so the "
            "estimates are unreliable. The intervals are widened to allow for that."
        )
    if checks.jumps:
        said.append(
            "This game has several equilibria, and the fitted one changes abruptly near the estimates. Each "
            "interval therefore includes the Wald interval for the equilibrium at the estimates."
        )
    if eta_is_zero(result):
        rest = ", so the weights' scale is not identified" if result.names else ""
        said.append(f"The best eta is 0: play does not follow the known reward at all{rest}.")
    return said


def serial_consequence(result: Result) -> str:
    """What dependence on the last round does to the intervals."""
    if result.diagnostics.clusters:
        return "The intervals allow for that dependence within each cluster."
    return (
        "The intervals and the other tests treat the rounds as independent. The intervals are too narrow if "
        "choices persist, and too wide if they alternate. Clustering by player or pair would allow for that."
    )


def uneven_precision(result: Result) -> list[tuple[str, Test, str]]:
    """For each test of one eta throughout that fails: what it found, the test, and what follows."""
    found = result.diagnostics
    effect = "A common eta can bias the weights toward 0" if result.names else "Eta is then an average"
    tests = (
        ("The players or clusters seem to differ in precision", found.eta_by_player, "player or --by COLUMN"),
        ("Precision seems to change with the round", found.eta_by_round, "ROUND --knots 3"),
    )
    return [
        (finding, test, f"{effect}; estimate several with --by {remedy} (by= in Python).")
        for finding, test, remedy in tests
        if test is not None and test.p_value < REJECT
    ]


def likely_cause(result: Result) -> str:
    """The wider model that explains most of the misfit, after BIC's penalty for its parameters."""
    if result.better_concept is not None:
        return "The likely cause is the equilibrium concept."
    if free := ModelFree.of(result):
        return free.likely_cause
    found = result.diagnostics
    charge, whole = math.log(max(found.decisions, 2.0)), found.failed.get("goodness_of_fit")
    gains = {name: test.statistic - charge * test.df for name, test in found.failed.items() if name in CAUSES}
    best = max(gains, key=gains.__getitem__, default=None)
    if best is None or (whole and found.failed[best].statistic < (whole.statistic - whole.df) / 2):
        return "The likely cause is a motive, or a difference between states, that the game omits."
    if whole and whole.df < found.failed[best].df + 0.5:  # then any wider model of that size would fit
        return "Too few degrees of freedom are left to tell the cause."
    return f"The likely cause is that {CAUSES[best][1]}."


def follows_by_chance(result: Result) -> bool:
    """Whether the payoffs are mean outcomes, and shuffled ones could explain the play as well."""
    test = result.diagnostics.follows_outcome
    return test is not None and not test.p_value < FOLLOWS


def assumptions(result: Result) -> str:
    """The equilibrium concept and the discount."""
    settings = result.settings
    play = "logit QRE" if settings.seat is None else "logit response to the opponent"
    if free := ModelFree.of(result):
        return f"{play}, {ENTROPIES[settings.concept]}; discount {free.settings.discount:g}"
    discounts = _discounts(result)
    if settings.concept not in ENTROPIES:
        play = f"the concept {settings.concept!r}"
    elif not result.inputs[0][0].simultaneous:
        play += (
            " of the reduced normal form (regularised)"
            if settings.concept == "regularised"
            else " at each information set (agent QRE)"
        )
    elif discounts:
        play += f", {ENTROPIES[settings.concept if settings.opponent_entropy else 'discrete_choice']}"
    if discounts:
        given = " and ".join(f"{discount:g}" for discount in discounts)
        return f"{play}; {'an estimated discount' if settings.free else f'discount {given}'}"
    return (
        f"{play}; the game has one step, so no discount"
        if result.inputs[0][0].simultaneous
        else f"{play}, with no discount"
    )


def which_equilibrium(result: Result) -> str:
    """Which of a general-sum game's equilibria was fitted."""
    found = result.diagnostics.equilibria
    games = [i for i, selection in enumerate(found) if selection in ("nearest", "later")]
    if not games:
        untried = "; no other was tried" * (result.settings.branch == "principal")
        return f"the first on the principal branch{untried}"
    where = f", in game {listed(list(map(str, games)))}" * (len(found) > 1)
    if found[games[0]] == "later":
        return f"past a turning point of the principal branch{where}"
    return f"the one nearest the observed play, not the first on the principal branch{where}"


def _discounts(result: Result) -> list[float]:
    """The distinct discounts of the games that have later steps."""
    return sorted({game.discount for game, _ in result.inputs if game.dynamic})


def eta_is_zero(result: Result) -> bool:
    """Whether eta is estimated, and fits best at 0."""
    return result.other_parameters.get("eta") == 0


def is_runaway(result: Result, row: Estimate) -> bool:
    """Whether the estimate is only where the search stopped on its way to infinity."""
    runs_off = result.diagnostics.at_infinity and row.name not in result.diagnostics.finite_etas
    return math.isinf(row.high - row.low) and (runs_off or (row.low != 0 and eta_is_zero(result)))


def shown(result: Result, level: float) -> list[Estimate]:
    """`estimates`, with NaN in place of one that is arbitrary, but would pass for an ordinary number."""
    return [
        row._replace(estimate=math.nan) if math.isfinite(row.estimate) and is_arbitrary(result, row) else row
        for row in result.estimates(level)
    ]


def is_arbitrary(result: Result, row: Estimate) -> bool:
    """Whether other values than the estimate, and far from it, fit as well."""
    return not row.identified or is_runaway(result, row)


def one_line(result: Result) -> str:
    """The `repr` of a fit. Intervals are traced only if a value may be at infinity."""
    values, known = result.weights.ravel().tolist(), result.identification.identified
    words = {name: f"{value:.4g}" for name, value in zip(result.names, values, strict=True)}
    others = result.other_parameters
    words |= {name: f"{value:.5g}" for name, value in others.items() if name not in words}
    if result.diagnostics.at_infinity or eta_is_zero(result):
        words |= {
            row.name: "unbounded"
            for row in result.estimates()
            if row.name in words and is_runaway(result, row)
        }
    words |= {name: "not identified" for name in result.names if name not in known}
    words |= dict.fromkeys(result.identification.unidentified_others, "not identified")
    hidden = len(result.identification.unidentified)
    free = f"; null space of dimension {hidden}" * bool(hidden)
    return f"<Fit: {brief(words)}{free}{'; model rejected' * result.diagnostics.rejected}>"


def brief(words: Mapping[str, str]) -> str:
    """The first few names, each with its word."""
    return ", ".join([f"{name} {word}" for name, word in words.items()][:8]) + ", ..." * (len(words) > 8)


def heading(result: Result) -> str:
    """What was fitted, to how much, and in which units."""
    count, settings = 1 if ModelFree.of(result) else len(result.inputs), result.settings
    games = f" in {count} pooled games" if count > 1 else ""
    seat = "" if settings.seat is None else f" of {seat_names(result)[settings.seat]} alone"
    if settings.eta is not None and settings.by is None:
        units = f", at eta = {settings.eta}"
    else:
        units = ", in units of 1 / eta" if is_scaled_by_eta(result) else ""
    return (
        f"{Words.of(result).subject}, from {result.diagnostics.decisions:,.0f} decisions{games}{seat}{units}"
    )


def remark(row: Estimate) -> str:
    """What is special about one row."""
    if not row.identified:
        return "not identified"
    if math.isinf(row.low):
        return "unbounded on both sides" if math.isinf(row.high) else "unbounded below"
    return "unbounded above" if math.isinf(row.high) else ""


def checks(result: Result) -> dict[str, str]:
    """Each diagnostic by name."""
    if free := ModelFree.of(result):
        return {"Assumed": assumptions(result), **free.checks}
    found = result.diagnostics
    tests = {label: getattr(found, name) for name, (label, _) in CAUSES.items()}
    scores = {label: str(test) for label, test in tests.items() if test.testable}
    if _discounts(result) and not result.settings.free:
        scores["Discount"] = f"{found.discount}; the intervals take it as given"
    lines = {
        "Assumed": assumptions(result),
        **({"Equilibrium": which_equilibrium(result)} if found.equilibria else {}),
        "Log-likelihood": f"{result.log_likelihood:z.3f}",
        **({"Equal etas": str(found.equal_etas)} if found.equal_etas else {}),
        "Goodness of fit": str(found.goodness_of_fit),
        **scores,
        **({"Follows outcome": _following(found.follows_outcome)} if found.follows_outcome else {}),
        **({"Eta by cluster": str(found.eta_by_player)} if found.eta_by_player else {}),
        **({"Eta by round": str(found.eta_by_round)} if found.eta_by_round else {}),
        "Simultaneity": str(found.simultaneity or NOT_TESTABLE),
        **({"Serial indep.": str(found.serial_independence)} if found.serial_independence else {}),
        "Visited": f"{found.visited:,} of {found.points:,} decision points, at which "
        f"{found.empty_cells:,} legal action{' was' if found.empty_cells == 1 else 's were'} never chosen",
        "Convergence": f"{'reached' if found.converged else 'not reached'} in {found.steps} iterations",
    }
    if found.clusters:
        lines["Clusters"] = f"intervals allow for dependence within {found.clusters:,} clusters"
    return lines


def _following(test: Test) -> str:
    """The one test whose null hypothesis is not the model."""
    return f"{test}{' (null: choices ignore the outcome)' * test.testable}"


def cells(result: Result, level: float) -> list[tuple[str, ...]]:
    """The table of estimates as text, below its headings."""
    rejected = result.diagnostics.rejected
    table = [("", "estimate", f"{100 * level:g}% low", "high", *("sensitivity low", "high") * rejected, "")]
    for row, wide in zip(shown(result, level), result.sensitivity(level), strict=True):
        ends = (row.low, row.high, *(wide.low, wide.high) * rejected)
        table.append(
            (row.name, figure(row.estimate) if row.identified else "-", *map(figure, ends), remark(row))
        )
    return table


@announced("Summarising")
def summarise(result: Result, level: float) -> str:
    """The text of `Result.summary`."""
    rows = cells(result, level)
    table = aligned(rows, left=(0, len(rows[0]) - 1))
    weights, *_, derived = Sections.of(result, level)
    is_weak = any(row.identified and math.isinf(row.high - row.low) for row in (*weights, *derived))
    parts = [
        *(textwrap.fill(text, 100) for text in warnings(result)),
        "\n".join([heading(result), *table]),
        textwrap.fill(" ".join(result.identification.statements), 100) + f"\n{WEAKLY_IDENTIFIED}" * is_weak,
        *(
            "\n".join([textwrap.fill(regression.heading(each), 100), *aligned(regression.cells(each))])
            for each in result.outcome_regressions
        ),
        "\n".join(f"{name + ':':<17}{text}" for name, text in checks(result).items()),
        "\n".join(textwrap.fill(note, 100) for note in result.notes),
    ]
    return "\n\n".join(filter(None, parts))
