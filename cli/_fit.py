"""`quantal fit` and `quantal fit-eta`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ._options import GAME_HELP, Json, Level, Rules, Weights, option, pairs, parsed, with_weights
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._terminal import say, say_csv, say_json, working

if TYPE_CHECKING:
    from ..envs import Game, Rollouts
    from ..inverse import EtaFit, Fit

_reading, _model = partial(option, panel="Reading the plays"), partial(option, panel="The model")
_writing = partial(option, panel="Files to write", metavar="FILE")


@dataclass(frozen=True)
class Study:
    """The plays, their game, and the options that both estimators take."""

    plays: Annotated[
        list[str],
        typer.Argument(
            metavar="PLAYS",
            help="CSV, TSV, Parquet, JSON Lines or Excel tables, a folder of them, or a .npz file.",
        ),
    ]
    game: Annotated[str | None, option(GAME_HELP, "--game", "-g", panel="The game", metavar="GAME")] = None
    outcome: Annotated[
        str | None,
        option(
            "The column of player 0's payoff. Its means stand in for a game table.",
            panel="The game",
            metavar="COLUMN",
        ),
    ] = None
    independent_rounds: Annotated[
        bool, option("Each row is a game of its own.", "--independent-rounds", panel="The game")
    ] = False
    column: Annotated[
        list[str] | None,
        _reading(
            "Your name for a standard column, as in action_0=Kicker. step= hides one. Repeatable.",
            metavar="ROLE=COLUMN",
        ),
    ] = None
    context: Annotated[
        list[str] | None, _reading("Split the game by this column. Repeatable.", metavar="COLUMN")
    ] = None
    covariate: Annotated[
        list[str] | None,
        _reading("Let the weights vary with this numeric column. Repeatable.", metavar="COLUMN"),
    ] = None
    transitions: Annotated[
        Literal["known", "counted", "ridge"] | None,
        _model(
            "known (the default, if the game has them), counted in the plays, or ridge regression.",
            metavar="HOW",
        ),
    ] = None
    seat: Annotated[
        int | None, _model("Fit this seat alone, as a soft best response to the other.", metavar="0|1")
    ] = None
    opponent_entropy: Annotated[
        bool,
        _model(
            "With --seat: leave out the opponent's entropy, as single-agent learners do.",
            " /--no-opponent-entropy",
            show_default=False,
        ),
    ] = True
    cluster: Annotated[
        bool | None,
        _model(
            "Allow for dependence within clusters. On if there is a cluster column.", "--cluster/--no-cluster"
        ),
    ] = None
    cluster_by: Annotated[
        str | None, _model("Cluster by this column, such as the player, or by episode.", metavar="COLUMN")
    ] = None
    assume_simultaneous: Annotated[
        bool, _model("Fit even if the two seats' actions are dependent.", "--assume-simultaneous")
    ] = False

    @property
    def source(self) -> str | list[str]:
        return self.plays if self.plays[1:] else self.plays[0]

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `envs.read_tables`."""
        columns = {role: name or None for role, name in pairs("--column", self.column).items()}
        if self.cluster_by not in (None, "episode"):
            columns["cluster"] = self.cluster_by
        return {
            "columns": columns or None,
            "independent_rounds": self.independent_rounds,
            "outcome": self.outcome,
            "context": self.context or (),
            "covariates": self.covariate or (),
        }

    @property
    def fitting(self) -> dict[str, Any]:
        """The options of both `inverse.fit` and `inverse.fit_eta`."""
        if self.cluster is False and self.cluster_by is not None:
            raise ValueError("--no-cluster and --cluster-by contradict each other; keep one")
        return {
            "transitions": self.transitions,
            "seat": self.seat,
            "opponent_entropy": self.opponent_entropy,
            "cluster": "episode" if self.cluster_by == "episode" else self.cluster,
            "outcome": self.outcome is not None,
            "assume_simultaneous": self.assume_simultaneous,
        }

    def read(self, rules: Rules) -> "tuple[Game, Rollouts]":
        from ..envs._read import read_tables

        return read_tables(self.source, rules.source(self.game), **self.reading, **rules.length)


@dataclass(frozen=True)
class Findings:
    """Where a result goes."""

    level: Level = 0.95
    json: Json = False
    report: Annotated[Path | None, _writing("A self-contained .html page.")] = None
    table: Annotated[Path | None, _writing("The estimates and intervals, as .csv.")] = None
    plot: Annotated[Path | None, _writing("A figure, as .png, .svg or .pdf.")] = None
    save: Annotated[Path | None, _writing("The fit, as .npz, for inverse.read_fit.")] = None

    def check(self, study: Study) -> None:
        check_outputs(
            [*study.plays, study.game],
            Output("--report", self.report, (".html", ".htm")),
            Output("--table", self.table, (".csv",)),
            Output("--plot", self.plot, FIGURES),
            Output("--save", self.save, (".npz",)),
        )

    def write(self, result: "Fit | EtaFit") -> None:
        """Find the intervals, which takes time too, and write the files."""
        result.estimates(self.level)
        if self.table is not None:
            result.to_csv(self.table, self.level)
        if self.plot is not None:
            save_figure(result.plot(level=self.level), self.plot)
        if self.save is not None:
            result.save(self.save)
        if self.report is not None:
            result.report(self.report, level=self.level)

    def show(self, result: "Fit | EtaFit") -> None:
        if self.json:
            say_json(result.to_dict(self.level))
        else:
            say(result.summary(self.level))


def fit(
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
    ridge: Annotated[float, _model("The penalty of --transitions ridge.", metavar="NUMBER")] = 0.01,
    template: Annotated[
        bool,
        option(
            "Fit nothing: print a game table to fill in, or save it with --table (.csv or .xlsx).",
            "--template",
        ),
    ] = False,
) -> None:
    """Estimate the rewards that explain some plays, with intervals.

    PLAYS has a row for each play, with the columns action_0 and action_1. Player 0 gains what player 1 loses.

    \b
    Examples:
      quantal fit plays.csv --template > game.csv
      quantal fit plays.csv --game game.csv --report report.html
      quantal fit kicks.xlsx --outcome Goal \\
          --column action_0=Kicker --column action_1=Keeper
      quantal fit plays.parquet --game soccer --option rows=3 --eta 20 --json
    """
    if template:
        _template(study, findings)
        return
    findings.check(study)
    with working("Fitting"):
        from .. import inverse

        options, (game, data) = study.fitting, study.read(rules)
        result: Fit | EtaFit
        if len(game.feature_names):
            precision = None if eta is None else parsed(eta)
            result = inverse.fit(
                game, data, precision, per_step=per_step, method=method, ridge=ridge, **options
            )
        elif eta is None and not per_step and method == "likelihood":
            result = inverse.fit_eta(game, data, **options)
        else:
            raise ValueError(
                "the game has no features, so only eta is fitted; leave out --eta, --per-step and --method"
            )
        findings.write(result)
    findings.show(result)


def _template(study: Study, findings: Findings) -> None:
    from ..envs._export import game_template

    if findings != Findings(table=findings.table):
        raise ValueError("--template fits nothing, so of the options for results it takes only --table")
    check_outputs([*study.plays, study.game], Output("--table", findings.table, (".csv", ".xlsx")))
    text = game_template(study.source, findings.table, **study.reading)
    if findings.table is None:
        say_csv(text)
    else:
        say(
            f"Wrote {findings.table}. Fill in payoff, or add a column for each feature, and give it as --game."
        )


def fit_eta(study: Study, rules: Rules, findings: Findings, weights: Weights = None) -> None:
    """Estimate the precision of play, where the rewards are known.

    The rewards are a game table's payoff column, the means of --outcome, or features times their weights.

    \b
    Examples:
      quantal fit-eta plays.csv --game game.csv
      quantal fit-eta plays.csv --game penalty_kick --weights goal=1 --json
    """
    findings.check(study)
    with working("Fitting"):
        from .. import inverse

        options, (game, data) = study.fitting, study.read(rules)
        result = inverse.fit_eta(with_weights(game, weights), data, **options)
        findings.write(result)
    findings.show(result)
