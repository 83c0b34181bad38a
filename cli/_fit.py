"""`quantal fit` and `quantal fit-eta`."""

from functools import partial
from typing import Annotated, Literal

import typer

from ._options import Rules, Weights, option, parsed, with_weights
from ._paths import Output, check_outputs
from ._study import Findings, Study
from ._terminal import say, say_csv, working

_model = partial(option, panel="The model")
_NO_MODEL = "--template fits nothing, so it takes no option of the model"


def fit(
    invocation: typer.Context,
    study: Study,
    rules: Rules,
    findings: Findings,
    eta: Annotated[
        str | None,
        _model(
            "The players' precision; 2,5 gives each seat its own. Left out, it is "
            "estimated if the game has a payoff, and is otherwise 1.",
            metavar="NUMBER",
        ),
    ] = None,
    per_step: Annotated[bool, _model("Give each step its own weights.", "--per-step")] = False,
    method: Annotated[
        Literal["likelihood", "least_squares"],
        _model("likelihood, or Liao et al.'s least_squares.", metavar="NAME"),
    ] = "likelihood",
    ridge: Annotated[
        float | None, _model("The penalty of --transitions ridge; 0.01 by default.", metavar="NUMBER")
    ] = None,
    template: Annotated[
        bool,
        option(
            "Fit nothing: print a game table to fill in, or save it with --table (.csv or .xlsx).",
            "--template",
        ),
    ] = False,
) -> None:
    """Estimate the rewards that explain some plays, with intervals.

    PLAYS has a row for each play, with the columns action_0, action_1 and so on. Unless the game table
    gives each player its own payoff or features, player 0 gains what player 1 loses.

    \b
    Examples:
      quantal fit plays.csv --template > game.csv
      quantal fit plays.csv --game game.csv --report report.html
      quantal fit kicks.xlsx --outcome Goal \\
          --column action_0=Kicker --column action_1=Keeper
      quantal fit plays.parquet --game soccer --option rows=3 --eta 20 --json
    """
    if template:
        if (eta, per_step, method, ridge) != (None, False, "likelihood", None) or rules.free:
            raise ValueError(_NO_MODEL)
        _template(study, rules, findings)
        return
    if ridge is not None and study.transitions != "ridge":
        raise ValueError("--ridge is the penalty of --transitions ridge; give both, or neither")
    findings.check(study, rules)
    with working("Fitting"):
        from .. import inverse

        options, (game, data) = study.fitting | rules.free, study.read(rules)
        options |= {} if ridge is None else {"ridge": ridge}
        if len(game.feature_names):
            precision = None if eta is None else parsed(eta)
            result = inverse.fit(game, data, precision, per_step=per_step, method=method, **options)
        elif (eta, per_step, method, ridge) == (None, False, "likelihood", None):
            result = inverse.fit_eta(game, data, **options)
        else:
            raise ValueError(
                "the game has no features, so only eta is fitted; "
                "leave out --eta, --per-step, --method and --ridge"
            )
        findings.write(result, study, rules, invocation.obj)
    findings.show(result)


def _template(study: Study, rules: Rules, findings: Findings) -> None:
    from ..envs import game_template

    given = (study.transitions, study.seat, study.assume_simultaneous, study.concept, study.branch, study.by)
    if given != (None, None, False, None, "best", None):
        raise ValueError(_NO_MODEL)
    if findings != Findings(table=findings.table):
        raise ValueError("--template fits nothing, so of the options for results it takes only --table")
    check_outputs([*study.plays, study.game], Output("--table", findings.table, (".csv", ".xlsx")))
    text = game_template(study.source, findings.table, zero_sum=rules.zero_sum, **study.reading)
    if findings.table is None:
        say_csv(text)
    else:
        say(f"Wrote {findings.table}. Fill in payoff, or a column for each feature, and give it as --game.")


def fit_eta(
    invocation: typer.Context, study: Study, rules: Rules, findings: Findings, weights: Weights = None
) -> None:
    """Estimate the precision of play, where the rewards are known.

    The rewards are a game table's payoff column, the means of --outcome, or features times their weights.

    \b
    Examples:
      quantal fit-eta plays.csv --game game.csv
      quantal fit-eta plays.csv --game penalty_kick --weights goal=1 --json
    """
    findings.check(study, rules)
    with working("Fitting"):
        from .. import inverse

        options, (game, data) = study.fitting | rules.free, study.read(rules)
        result = inverse.fit_eta(with_weights(game, weights), data, **options)
        findings.write(result, study, rules, invocation.obj)
    findings.show(result)
