"""`quantal rollout` and `quantal train`."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from ._options import (
    ConceptName,
    GameName,
    Json,
    Policies,
    Precision,
    Rules,
    Seed,
    Weights,
    option,
    parsed,
    values,
    with_weights,
)
from ._paths import Output, check_outputs
from ._terminal import say, say_json, table, working

if TYPE_CHECKING:
    from ..envs import Game

PLAYERS_HELP = "qre, uniform, or a .npz file from 'solve' or 'train'."


def players(game: "Game", name: str, eta: str, concept: str | None = None) -> Any:
    """Every seat's policy, from a name in `PLAYERS_HELP`."""
    from .. import agents

    if name == "qre":
        return agents.solve(game, parsed(eta), concept).policies
    if name == "uniform":
        return tuple(agents.uniform_agent(game, seat).table for seat in range(game.players))
    if not name.lower().endswith(".npz"):
        raise ValueError(f"there are no policies called {name!r}; give {PLAYERS_HELP}")
    return agents.read_policies(name, game)


def rollout(
    name: GameName,
    rules: Rules,
    out: Annotated[
        Path, option("Where to write: .csv, .tsv, .parquet or .npz.", "--out", "-o", metavar="FILE")
    ],
    weights: Weights = None,
    eta: Precision = "1",
    concept: ConceptName = None,
    episodes: Annotated[int, option("How many episodes to play.", "--episodes", "-n", metavar="N")] = 1000,
    seed: Seed = None,
    policies: Annotated[str, option(f"Who plays: {PLAYERS_HELP}", metavar="WHO")] = "qre",
    opponent: Annotated[
        str | None, option("Who plays every seat but 0, if somebody else.", metavar="WHO")
    ] = None,
    max_steps: Annotated[int | None, option("Cut episodes off after this many steps.", metavar="N")] = None,
    counts: Annotated[bool, option("Merge equal steps into one row with a count.", "--counts")] = False,
    json: Json = False,
) -> None:
    """Simulate episodes, and write them for 'quantal fit'.

    \b
    Examples:
      quantal rollout patrol --eta 5 --episodes 2000 --seed 0 --out plays.csv
      quantal fit plays.csv --game patrol --eta 5
      quantal rollout patrol --policies learned.npz -n 1000000 --counts -o big.npz
    """
    check_outputs(
        [name, rules.transition_table, policies, opponent],
        Output("--out", out, (".csv", ".tsv", ".parquet", ".npz")),
    )
    if concept not in (None, "regularised") and "qre" not in (policies, opponent):
        raise ValueError(
            f"--concept {concept} says how qre players play, but neither seat is qre; leave it out"
        )
    seed = secrets.randbits(32) if seed is None else seed
    with working("Playing"):
        from .. import agents, envs

        game = rules.known_game(name, weights)
        pair = players(game, policies, eta, concept)
        if opponent is not None:
            pair = pair[0], *players(game, opponent, eta, concept)[1:]
        data = agents.rollout(game, pair, episodes, seed=seed, max_steps=max_steps, counts=counts)
        envs.save(data, out, game=game)
    steps = int(data.multiplicity.sum())
    cut = 0 if data.truncated is None else int(data.multiplicity[data.truncated].sum())
    if json:
        say_json(
            {
                "game": game.name,
                "episodes": episodes,
                "steps": steps,
                "truncated": cut,
                "seed": seed,
                "out": str(out),
            }
        )
    else:
        cuts = f", {cut:,} cut off" if cut else ""
        say(f"Wrote {episodes:,} episodes of {game.name} ({steps:,} steps{cuts}, seed {seed}) to {out}.")


def train(
    name: GameName,
    rules: Rules,
    weights: Weights = None,
    eta: Precision = "1",
    concept: ConceptName = None,
    steps: Annotated[int, option("How many steps of play to learn from.", metavar="N")] = 1_500_000,
    seed: Seed = None,
    method: Annotated[
        Literal["ppo", "minimax_q", "plain_ppo", "ent_coef_ppo"],
        option(
            "ppo and minimax_q reach the QRE; plain_ppo and ent_coef_ppo do not. Only minimax_q "
            "needs no torch.",
            metavar="NAME",
        ),
    ] = "ppo",
    seat: Annotated[int | None, option("Train this seat alone, against --opponent.", metavar="0|1")] = None,
    opponent: Annotated[str | None, option(f"The frozen other seat: {PLAYERS_HELP}", metavar="WHO")] = None,
    opponent_entropy: Annotated[
        bool,
        option(
            "Leave the frozen seat's entropy out of the reward.",
            " /--no-opponent-entropy",
            show_default=False,
        ),
    ] = True,
    learner: Annotated[
        list[str] | None,
        option("A learner's setting, as in learning_rate=1e-3. Repeatable.", metavar="NAME=VALUE"),
    ] = None,
    out: Policies = None,
    json: Json = False,
) -> None:
    """Train agents, and show how exploitable they are as they learn.

    \b
    Examples:
      quantal train patrol --eta 5 --seed 0 --out ppo.npz
      quantal train patrol --eta 5 --method minimax_q --steps 200000 --out q.npz
      quantal train tag --eta 2 --out agents.npz
      quantal train rps --seat 0 --opponent uniform --steps 100000 --json
    """
    check_outputs([name, opponent], Output("--out", out, (".npz",)))
    with working("Training"):
        from .. import agents
        from ..envs.catalogue import CONTINUOUS

        options: dict[str, Any] = {"method": method, "concept": concept, "seat": seat}
        options |= {"opponent_entropy": opponent_entropy, **values("--learner", learner)}
        if continuous := name in CONTINUOUS:
            game, options["discount"] = _environment(name, rules, weights)
            options["opponent"] = None if opponent is None else _trained(name, opponent)
        else:
            game = rules.known_game(name, weights)
            options["opponent"] = (
                None if opponent is None else players(game, opponent, eta, concept)[int(seat == 0)]
            )
        learned: Any = agents.train(game, parsed(eta), steps, seed, **options)
        if out is not None and continuous:
            agents.save_agents(learned, out)
        elif out is not None:
            agents.save_policies(game, learned, out)
    if json:
        curve = {key: column.tolist() for key, column in learned.curve._asdict().items()}
        kind = "play" if continuous else "exploitability"
        say_json({"settings": dict(learned.settings), kind: curve, "out": out and str(out)})
        return
    title, heads = "Exploitability", ["with entropy", "without"]
    points = [(done, gaps) for done, *gaps in zip(*learned.curve, strict=True)]
    if continuous:
        title, heads = "Play", [f"{what} {seat}" for what in ("reward", "entropy") for seat in (0, 1)]
        points = [(done, [*rewards, *entropies]) for done, (rewards, entropies) in points]
    settings = learned.settings
    say(f"{title} of {method} on {settings['game']} at eta = {eta} (seed {settings['seed']})")
    say(
        table(
            [("steps", *heads), *((f"{done:,}", *(f"{x:.4g}" for x in row)) for done, row in points)], left=()
        )
    )
    say(
        "The policies were not saved; --out FILE keeps them."
        if out is None
        else f"Saved the policies as {out}."
    )


def _environment(name: str, rules: Rules, weights: str | None) -> tuple[Any, float | None]:
    """A continuous game's environment, and the discount to train at."""
    from ..envs import parallel_env
    from ..envs.catalogue import build

    options = rules.continuous
    discount = options.pop("discount", None)
    options["weights"] = with_weights(build(name, options), weights).weights
    return parallel_env(name, **options), discount


def _trained(name: str, path: str) -> Any:
    from ..agents import read_agents

    if not path.lower().endswith(".npz"):
        raise ValueError(
            f"--opponent is {path!r}; in {name} it must be a .npz file from 'quantal train {name}'"
        )
    return read_agents(path)
