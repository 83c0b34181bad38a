"""The options that `quantal fit` and `quantal fit-eta` share."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ._options import GAME_HELP, ConceptName, Json, Level, Rules, Simultaneous, option, values
from ._paths import FIGURES, Output, check_outputs, save_figure
from ._reading import Reading
from ._terminal import say, say_json

if TYPE_CHECKING:
    from ..envs import Game, Rollouts
    from ..inverse import Fit

_reading, _model = partial(option, panel="Reading the plays"), partial(option, panel="The model")
_writing = partial(option, panel="Files to write", metavar="FILE")
Bins = Annotated[
    list[str] | None,
    _reading(
        "Split the game by bins of this column: minute=4, or their edges, minute=0,45,90. Repeatable.",
        metavar="COLUMN=BINS",
    ),
]
Plays = Annotated[
    list[str],
    typer.Argument(
        metavar="PLAYS",
        help="CSV, TSV, Parquet, JSON, Stata or Excel tables, a folder of them, or a .npz file.",
    ),
]


def _no_clusters() -> dict[str, str | None]:
    from ..envs.tables.options import CLUSTERS

    return dict.fromkeys(CLUSTERS)


def cluster_roles(names: list[str], columns: dict[str, str | None]) -> dict[str, str | None]:
    """The cluster roles: one column of clusters, or one for each seat. The others are hidden."""
    if len(set(names)) < len(names):
        raise ValueError("--cluster-by takes one column, or one a seat: who sat in seat 0, then in seat 1")
    roles = _no_clusters()
    if not roles.keys().isdisjoint(columns):
        raise ValueError("--cluster-by and --column both give the clusters; keep one")
    seats = {f"cluster_{seat}": name for seat, name in enumerate(names)}
    return roles | (seats if names[1:] else {"cluster": names[0]})


def one_source(plays: list[str]) -> str | list[str]:
    """PLAYS, as the readers take it."""
    if len({os.path.realpath(path) for path in plays}) < len(plays):
        raise ValueError("PLAYS names one file twice, which would count its plays twice")
    return plays if plays[1:] else plays[0]


@dataclass(frozen=True, kw_only=True)
class Study(Reading):
    """The plays, their game, and the options that both estimators take."""

    plays: Plays
    game: Annotated[str | None, option(GAME_HELP, "--game", "-g", panel="The game", metavar="GAME")] = None
    outcome: Annotated[
        str | None,
        option(
            "The column of player 0's payoff. Its cell means are the payoffs.",
            panel="The game",
            metavar="COLUMN",
        ),
    ] = None
    outcome_formula: Annotated[
        str | None,
        option(
            "Regress the outcome on these terms: 'Kicker * Keeper + log(distance)'.",
            panel="The game",
            metavar="TERMS",
        ),
    ] = None
    context: Annotated[
        list[str] | None, _reading("Split the game by this column. Repeatable.", metavar="COLUMN")
    ] = None
    bin: Bins = None
    formula: Annotated[
        str | None,
        _reading(
            "The features, from the game's columns and the plays': 'goal + goal:C(foot)'.", metavar="TERMS"
        ),
    ] = None
    covariate: Annotated[
        list[str] | None,
        _reading(
            "Let the weights and the outcome vary with this numeric column. Repeatable.", metavar="COLUMN"
        ),
    ] = None
    by: Annotated[
        str | None,
        _model("An eta for each seat, state or player, or each value of a column.", metavar="WHAT"),
    ] = None
    knots: Annotated[
        int | None, _model("Let eta change smoothly with the --by column; 2 is a straight line.", metavar="N")
    ] = None
    concept: ConceptName = None
    branch: Annotated[
        Literal["best", "principal"],
        _model(
            "Which equilibrium of a general-sum game: the best fitting, or only the principal branch.",
            metavar="WHICH",
        ),
    ] = "best"
    transitions: Annotated[
        Literal["known", "counted", "ridge"] | None,
        _model(
            "known (the default, if the game has them), counted in the plays, or ridge regression.",
            metavar="HOW",
        ),
    ] = None
    seat: Annotated[
        int | None, _model("Fit this seat alone, as a logit response to the other's play.", metavar="0|1")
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
        list[str] | None,
        _model(
            "Cluster by this column, such as the player, or by episode. Repeated: who sat in each seat.",
            metavar="COLUMN",
        ),
    ] = None
    assume_simultaneous: Simultaneous = False

    @property
    def source(self) -> str | list[str]:
        return one_source(self.plays)

    @property
    def by_episode(self) -> bool:
        """Whether clusters are episodes. In independent rounds `episode` is a column like any other."""
        return self.cluster_by == ["episode"] and not self.independent_rounds

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `envs.read_tables`."""
        columns = self.columns
        if self.cluster_by and not self.by_episode:
            columns |= cluster_roles(self.cluster_by, columns)
        if self.cluster is False:
            columns = _no_clusters() | columns
        return self.options | {
            "columns": columns or None,
            "outcome": self.outcome,
            "outcome_formula": self.outcome_formula,
            "context": [*(self.context or ()), *[self.by] * self._splits_by],
            "bins": values("--bin", self.bin),
            "formula": self.formula,
            "covariates": self.covariate or (),
            "aggregate": False if self.by_episode else None,  # Counts have no episodes.
        }

    @property
    def _splits_by(self) -> bool:
        """Whether --by names a column that is not yet a context."""
        return self.by not in (
            None,
            "seat",
            "state",
            "player",
            *(self.context or ()),
            *(self.covariate or ()),
        )

    @property
    def fitting(self) -> dict[str, Any]:
        """The options of both `inverse.fit` and `inverse.fit_eta`."""
        if self.cluster is False and self.cluster_by:
            raise ValueError("--no-cluster and --cluster-by contradict each other; keep one")
        if self.seat is None and not self.opponent_entropy:
            raise ValueError("--no-opponent-entropy is for a fit of one seat; give --seat too")
        if self.knots is not None and self.by is None:
            raise ValueError("--knots makes eta a spline in a column; name that column with --by")
        from ..inverse import Spline

        return ({} if self.outcome is None else {"outcome": True}) | {
            "by": self.by if self.knots is None or self.by is None else Spline(self.by, self.knots),
            "concept": self.concept,
            "branch": self.branch,
            "transitions": self.transitions,
            "seat": self.seat,
            "opponent_entropy": self.opponent_entropy,
            "cluster": "episode" if self.by_episode else self.cluster,
            "assume_simultaneous": self.assume_simultaneous,
        }

    def read(self, rules: Rules) -> "tuple[Game, Rollouts]":
        from ..envs import read_tables

        rules = rules.starting(self.game) if rules.free else rules
        return read_tables(self.source, rules.source(self.game), **self.reading, **rules.reading)


@dataclass(frozen=True)
class Findings:
    """Where a result goes."""

    level: Level = 0.95
    json: Json = False
    report: Annotated[Path | None, _writing("A self-contained .html page.")] = None
    title: Annotated[str | None, _writing("The heading of the report.", metavar="TEXT")] = None
    table: Annotated[Path | None, _writing("The estimates and intervals, as .csv.")] = None
    plot: Annotated[Path | None, _writing("A figure, as .png, .svg or .pdf.")] = None
    branch_plot: Annotated[Path | None, _writing("A figure of play against eta, with the fit on it.")] = None
    branch_state: Annotated[str | None, _writing("The state that --branch-plot shows.", metavar="LABEL")] = (
        None
    )
    save: Annotated[Path | None, _writing("The fit, as .npz, for inverse.read_fit.")] = None

    def check(self, study: Study, rules: Rules) -> None:
        if self.title is not None and self.report is None:
            raise ValueError("--title is the heading of a report; give --report too")
        if self.branch_state is not None and self.branch_plot is None:
            raise ValueError("--branch-state is the state of a figure; give --branch-plot too")
        check_outputs(
            [*study.plays, study.game, rules.transition_table],
            Output("--report", self.report, (".html", ".htm")),
            Output("--table", self.table, (".csv",)),
            Output("--plot", self.plot, FIGURES),
            Output("--branch-plot", self.branch_plot, FIGURES),
            Output("--save", self.save, (".npz",)),
        )

    def write(self, result: "Fit", study: Study, rules: Rules, command: list[str]) -> None:
        """Find the intervals, which takes time too, and write the files."""
        result.estimates(self.level)
        if self.branch_plot is not None:  # first, since it can be refused
            save_figure(result.plot_branch(self.branch_state), self.branch_plot)
        if self.table is not None:
            result.to_csv(self.table, self.level)
        if self.plot is not None:
            save_figure(result.plot(level=self.level), self.plot)
        if self.save is not None:
            result.save(self.save)
        if self.report is not None:
            from ..envs import list_games

            inputs = study.plays + ([study.game] if study.game and study.game not in list_games() else [])
            inputs += [] if rules.transition_table is None else [rules.transition_table]
            result.report(self.report, self.level, title=self.title, command=command, inputs=inputs)

    def show(self, result: "Fit") -> None:
        if self.json:
            say_json(result.to_dict(self.level))
        else:
            say(result.summary(self.level))
