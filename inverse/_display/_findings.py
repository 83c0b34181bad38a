"""A result in plain words, for a reader who knows neither games nor statistics."""

import math

import numpy as np

from ..text import listed
from ._model_free import ModelFree
from ._result import Estimate, Result, Sections, Words, group_etas, is_zero_sum, seat_names
from ._summary import eta_is_zero, follows_by_chance, likely_cause, serial_consequence, uneven_precision

MOST_SENTENCES = 6


def rounded(value: float, row: Estimate | None = None) -> str:
    """`value` to the decimal place that gives the width of `row` two figures, or else to three figures."""
    width = row.high - row.low if row else math.inf
    places = 1 - math.floor(math.log10(width)) if 0 < width < math.inf else None
    if places is not None and -6 <= places <= 8:
        text = f"{round(value, places) + 0.0:,.{max(places, 0)}f}"
    else:
        text = f"{float(f'{value:.{3 if places is None else 6}g}'):,.8g}"
    return text.replace("-", "\N{MINUS SIGN}")


def headline(result: Result, level: float) -> str:
    """The finding in one sentence."""
    weights, eta, _, _, combinations = Sections.of(result, level)
    if not weights and (equal := result.diagnostics.equal_etas) is not None:
        if equal.p_value < 1 - level:
            return "The precision of play is not the same throughout these plays."
        return "These plays do not show any difference in the precision of play."
    if not weights:
        assert eta is not None
        if not eta.identified:
            return "These plays cannot show how closely the players follow the payoffs."
        if eta.low <= 0 or follows_by_chance(result):
            return "These plays do not show that the players follow the payoffs at all."
        if math.isinf(eta.high):
            return "The players follow the payoffs, perhaps perfectly."
        about = rounded(eta.estimate, eta)
        return f"The players favour better-paying actions, with a precision of about {about}."
    sized, mixed = (
        [row for row in rows if math.isfinite(row.high - row.low)] for rows in (weights, combinations)
    )
    words = Words.of(result)
    if len(sized) == len(weights) and words.linear and not follows_by_chance(result):
        signs = {
            "gains from": [row for row in weights if row.low > 0],
            "loses from": [row for row in weights if row.high < 0],
        }
        said = [f"{verb} {_names(rows)}" for verb, rows in signs.items() if rows]
        if not said:
            return "These plays do not show that any feature matters to the players."
        if sum(map(len, signs.values())) > 4:
            return f"These plays give a finite interval for all {len(weights):,} weights."
        return f"The players act as if {words.owner} {', and '.join(said)}."
    if len(sized) == len(weights):
        return f"These plays give a finite interval for every {words.one}."
    if sized:
        return f"These plays give a finite interval for {len(sized):,} of the {len(weights):,} {words.many}."
    if mixed:
        return f"These plays give finite intervals for {words.many_derived}, but for no single {words.one}."
    if not words.linear:
        return f"These plays give no {words.one} a finite interval."
    return "These plays cannot say how much any feature is worth to the players."


def sentences(result: Result, level: float) -> list[str]:
    """What each estimate says; those with a range come first."""
    weights, eta, discount, concept, combinations = Sections.of(result, level)
    sure = f"with {100 * level:g}% confidence"
    rows = [row for row in (*weights, *combinations) if row.identified]
    told = sorted((row for row in rows if _range(row)), key=lambda row: math.isinf(row.high - row.low))
    words, said = Words.of(result), []
    own = f"{words.one} of" if words.linear else words.one
    for row in told[:MOST_SENTENCES]:
        what = f"The {own if row in weights else words.derived} {_names([row])}"
        if math.isinf(row.high - row.low):
            said.append(f"{what} is {_range(row)}, {sure}. The plays set no limit on the other side.")
        else:
            doubt = " It may be 0." * (row.low <= 0 <= row.high)
            said.append(f"{what} is about {rounded(row.estimate, row)}: {_range(row)}, {sure}.{doubt}")
    if len(told) > MOST_SENTENCES:
        said.append(f"The table has {len(told) - MOST_SENTENCES:,} more.")
    if open_ := [row for row in rows if not _range(row)]:
        said.append(
            f"For {_names(open_)} the plays set neither a lower nor an upper limit, so even the sign is "
            "unknown. A best-fitting value should not be quoted as a finding."
        )
    if hidden := [row for row in weights if not row.identified]:
        separately = "separately " * bool(combinations)
        said.append(f"{_names(hidden)} cannot be learned {separately}from these plays.")
    if eta is not None:
        said += _precision(eta, sure)[: 1 if follows_by_chance(result) else None]
    for row in group_etas(result, level)[:MOST_SENTENCES]:
        if row.identified and math.isfinite(row.high):
            said.append(
                f"The precision {_names([row])} is about {rounded(row.estimate, row)}: {_range(row)}, {sure}."
            )
        else:
            least = f"is at least {rounded(row.low)}, {sure}, and may be infinite"
            said.append(f"The precision {_names([row])} {least if row.low > 0 else 'may be anything'}.")
    if discount is not None:
        about = f"is about {rounded(discount.estimate, discount)}: {_range(discount)}, {sure}"
        said.append(f"The discount {about if discount.identified else 'cannot be learned from these plays'}.")
    for row in concept:
        about = f"is about {rounded(row.estimate, row)}: {_range(row)}, {sure}" if _range(row) else ""
        said.append(f"The parameter {_names([row])} {about or 'cannot be learned from these plays'}.")
    return said


def _precision(eta: Estimate, sure: str) -> list[str]:
    if not eta.identified:
        return ["The precision, eta, cannot be learned: every value of it gives the same play."]
    if math.isinf(eta.high):
        least = f"is at least {rounded(eta.low)}, {sure}, and may be infinite" if eta.low > 0 else ""
        anything = "may be anything from 0 (random play) to infinity (perfect play)"
        return [f"The precision, eta, {least or anything}."]
    said = [f"The precision, eta, is about {rounded(eta.estimate, eta)}: {_range(eta)}, {sure}."]
    if eta.low > 0:
        said.append(
            "At that precision, an action is chosen twice as often as another if it is worth "
            f"{rounded(math.log(2) / eta.estimate)} more, in the units of the payoffs."
        )
    return said


def cautions(result: Result) -> list[str]:
    """The summary's warnings, each with what it means for the reader."""
    found, said = result.diagnostics, list(result.caveats)
    if found.rejected:
        # With one play a state, even a true model misses most choices.
        is_dense = not ModelFree.of(result) and found.decisions >= 30 * found.visited
        misfit = (
            f" ({_misfit(result):.1%} of the choices would have to change to match it)" if is_dense else ""
        )
        said.append(
            "The model does not describe these plays exactly: they differ from it by more than chance "
            f"explains{misfit}. {likely_cause(result)} The figures are for the best-fitting version "
            "of the model. The sensitivity range shows how far the misfit could affect them."
        )
    if (better := result.better_concept) is not None:
        said.append(
            f"Another model of how the players choose, the {better.name!r} concept, fits these plays "
            "clearly better, and can give quite different figures. The fit should be repeated with it."
        )
    if follows_by_chance(result):
        said.append(
            "Actions that are chosen more often do not clearly pay more. Perfect play looks like that, but "
            "so does play that ignores the outcome, so a high precision is no evidence of skill here."
        )
    if found.dependent:
        said.append(
            "The players' choices are more correlated than chance explains. One may see the other's move, "
            "which the model rules out, and then every figure here may be biased."
        )
    if found.serially_dependent:
        said.append(
            "What the players choose depends on the round before, which the model rules out, so the figures "
            f"describe only their average play. {serial_consequence(result)}"
        )
    for finding, _, _ in uneven_precision(result):
        small = ", and the weights may be too small" * bool(result.names)
        said.append(f"{finding}. The figures describe average play{small}.")
    if found.at_infinity:
        said.append("Larger and larger values fit ever better, so quote the intervals, not the best fit.")
    if found.rugged:
        said.append(
            "Each situation was seen only a few times, and quite different values fit about equally well. "
            "The intervals are widened to allow for that."
        )
    if found.jumps:
        said.append("The game has more than one equilibrium. The intervals assume the one that fits best.")
    if result.names and eta_is_zero(result):
        said.append("The players do not follow the known payoff, so the weights' scale is unknown.")
    return said


def basis(result: Result) -> str:
    """What was analysed, and what the numbers mean."""
    if free := ModelFree.of(result):
        return free.basis
    settings, games = result.settings, len(result.inputs)
    zero_sum, names = is_zero_sum(result), seat_names(result)
    who = f"the {'two ' * zero_sum}players" if settings.seat is None else names[settings.seat]
    opposed = f"the second player ({names[1]}) loses what the first ({names[0]}) gains, and that each"
    pooled = f" in {games} sets of plays" * (games > 1)
    text = (
        f"The analysis uses {result.diagnostics.decisions:,.0f} choices by {who}{pooled}. The model assumes "
        f"that {opposed if zero_sum else 'each'} picks better actions more often, but not always. "
        "The precision, eta, says how much more often: 0 is random choice, and infinity is perfect play."
    )
    if result.names and Words.of(result).linear:
        text += f" A weight is what one unit of a feature adds to {Words.of(result).owner}'s reward."
    return text


def _misfit(result: Result) -> float:
    """The share of all choices that would have to change for the counts to be the fitted ones."""
    sides = [pair for counts, policies in result.fitted_play for pair in zip(counts, policies, strict=True)]
    gaps = sum(np.abs(counts - counts.sum(axis=2, keepdims=True) * policy).sum() for counts, policy in sides)
    return float(gaps / 2 / sum(counts.sum() for counts, _ in sides))


def _names(rows: list[Estimate]) -> str:
    return listed([f"“{row.name}”" for row in rows])


def _range(row: Estimate) -> str:
    """The interval in words; nothing if it has neither end."""
    low, high = (rounded(end, row) if math.isfinite(end) else "" for end in (row.low, row.high))
    if low and high:
        return f"between {low} and {high}"
    return f"at least {low}" if low else f"at most {high}" if high else ""
