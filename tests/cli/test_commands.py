"""What each command computes. Expected values come from the data's README, closed forms or the truth."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import published
from cli_support import as_json, fails, succeeds, write_penalties
from model_free_support import fitted
from quantal import agents, envs, inverse
from support import DATA, needs_data

PENALTY_WEIGHTS = {"goal": 13.584, "kick_middle": -1.945, "keeper_stays": 2.110}
MAPPED = "kicks.csv --column action_0=Kicker --column action_1=Keeper"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_penalties(tmp_path)


def estimates(result):
    return {name: row["estimate"] for name, row in result["weights"].items()}


@pytest.mark.parametrize(
    "tables", ["plays.csv -g game.csv", "plays.csv -g penalty_kick", f"{MAPPED} -g game.csv"]
)
def test_penalty_weights_have_no_ends(tables):
    result = as_json(f"fit {tables}")
    assert estimates(result) == pytest.approx(PENALTY_WEIGHTS, abs=1e-3)
    assert result["weights"]["goal"]["low"] is result["weights"]["goal"]["high"] is None


def test_selten_and_chmuras_eta():
    published.selten_chmura().write(Path("laboratory"))
    laboratory = "laboratory/plays.csv --game laboratory/game.csv"
    assert as_json(f"fit-eta {laboratory}")["eta"] == pytest.approx(1.27513, abs=1e-5)
    assert "1.2751" in succeeds(f"fit {laboratory}")


@needs_data
def test_baseball_needs_a_length_and_is_not_simultaneous():
    shutil.copytree(DATA / "baseball", "baseball")
    tables = "baseball/plays.csv --game baseball/game.csv"
    error = fails(f"fit {tables}")
    assert all(flag in error for flag in ("--horizon", "--discount", "--independent-rounds"))
    assert "not simultaneous" in fails(f"fit {tables} --discount 1")
    assert "may not be simultaneous" in succeeds(f"fit {tables} --discount 1 --assume-simultaneous")


def test_eta_rescales_weights():
    halves = {name: weight / 2 for name, weight in PENALTY_WEIGHTS.items()}
    assert estimates(as_json("fit plays.csv -g game.csv --eta 2")) == pytest.approx(halves, abs=1e-3)
    weights = ",".join(f"{name}={weight}" for name, weight in reversed(halves.items()))
    assert as_json(f"fit-eta plays.csv -g game.csv --weights {weights}")["eta"] == pytest.approx(2, abs=0.01)


def test_an_outcome_alone_fits_eta():
    result = as_json(f"fit {MAPPED} --outcome Goal")
    assert result == as_json(f"fit-eta {MAPPED} --outcome Goal")
    assert result["weights"] == {}
    assert result["settings"]["outcome"]
    assert 0 < result["eta_interval"]["low"] < result["eta"]


@pytest.mark.parametrize(
    ("options", "section", "key", "value"),
    [
        ("--seat 1 --no-opponent-entropy", "settings", "opponent_entropy", False),
        ("--seat 0", "diagnostics", "decisions", 459),
        ("--cluster-by Club", "diagnostics", "clusters", 20),
        ("--column cluster=Club", "diagnostics", "clusters", 20),
        ("--column cluster=Club --no-cluster", "diagnostics", "clusters", None),
        ("--context Club", "diagnostics", "points", 40),
        ("--method least_squares", "settings", "method", "least_squares"),
    ],
)
def test_options_reach_the_library(options, section, key, value):
    assert as_json(f"fit {MAPPED} -g game.csv {options}")[section][key] == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit plays.csv -g game.csv --ridge 0.1", "--transitions ridge"),
        ("fit plays.csv -g game.csv --title Kicks", "--report"),
        ("fit plays.csv --template --eta 2", "fits nothing"),
        ("fit plays.csv --template --seat 0", "fits nothing"),
        (f"fit {MAPPED} -g game.csv --cluster-by Club --cluster-by Club", "one column, or one a seat"),
        (f"fit {MAPPED} -g game.csv --cluster-by Club --column cluster=Goal", "keep one"),
        ("solve patrol --discount estimate", "for fit and fit-eta"),
        ("fit plays.csv -g game.csv --discount high", "neither a number"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(line, message):
    assert message in fails(line)


def test_a_filled_template_is_a_game():
    Path("blank.csv").write_text(succeeds(f"fit {MAPPED} --template"))
    cells = pd.read_csv("blank.csv").merge(pd.read_csv("game.csv"))
    cells.assign(payoff=cells.goal).iloc[:, :3].to_csv("filled.csv", index=False)
    filled = as_json(f"fit {MAPPED} -g filled.csv")
    assert filled["eta"] == pytest.approx(as_json("fit-eta plays.csv -g penalty_kick")["eta"], rel=1e-3)
    succeeds("fit plays.csv --template --table blank.xlsx")
    assert pd.read_excel("blank.xlsx").shape == (9, 3)


def test_files_of_a_fit():
    files = "--report r.html --title 'Spot kicks' --table t.csv --plot p.svg --save f.npz"
    assert "90% low" in succeeds(f"fit plays.csv -g game.csv --level 0.9 {files}")
    page = Path("r.html").read_text()
    assert all(text in page for text in ("Spot kicks", "quantal fit plays.csv -g game.csv", "90%"))
    assert "<svg" in Path("p.svg").read_text()
    assert dict(pd.read_csv("t.csv", index_col=0).estimate) == pytest.approx(PENALTY_WEIGHTS, abs=1e-3)
    assert inverse.read_fit("f.npz").weights == pytest.approx([*PENALTY_WEIGHTS.values()], abs=1e-3)


@pytest.mark.parametrize(
    ("game", "file", "writing", "fitting"),
    [
        ("patrol --option nodes=4 --horizon 4", "p.csv", "", "--transitions counted"),
        ("patrol --option nodes=4", "p.tsv", "--max-steps 3", "--cluster-by episode"),
        ("pursuit --option rows=2 --option columns=2", "p.parquet", "--counts", ""),
        ("kuhn_poker", "p.csv", "", ""),
        ("penalty_kick", "p.npz", "", "--independent-rounds"),
    ],
)
def test_fit_reads_what_rollout_writes(game, file, writing, fitting):
    succeeds(f"rollout {game} --eta 3 --episodes 4000 --seed 0 --out {file} {writing}")
    truth = as_json(f"games {game}")["weights"]
    found = as_json(f"fit {file} --game {game} --eta 3 --level 0.999 {fitting}")["weights"]
    assert all(found[name]["low"] < weight < found[name]["high"] for name, weight in truth.items())


@pytest.mark.parametrize("name", envs.list_games())
def test_every_game_is_described_solved_and_played(name):
    assert as_json("games")[name]["about"].splitlines()[0] in succeeds(f"games {name}")
    for steps in as_json(f"solve {name}")["policies"].values():
        assert [sum(row.values()) for row in steps[-1].values()] == pytest.approx([1] * len(steps[-1]))
    played = as_json(f"rollout {name} -n 5 -o p.csv")
    assert len(envs.read_rollouts("p.csv", envs.make_game(name))) == played["steps"]


def test_per_step_weights_and_episodes_as_clusters_of_rounds():
    succeeds("rollout patrol --option nodes=3 --horizon 2 --eta 3 --seed 0 -o p.csv")
    assert "capture[1]" in as_json("fit p.csv -g patrol --option nodes=3 --horizon 2 --per-step")["weights"]
    pd.read_csv("kicks.csv").rename(columns={"Club": "episode"}).to_csv("kicks.csv", index=False)
    rounds = as_json(f"fit {MAPPED} -g game.csv --independent-rounds --cluster-by episode")
    assert rounds["diagnostics"]["clusters"] == 20


def test_the_discount_is_estimated():
    game = "pursuit --option rows=2 --option columns=3 --eta 5"
    succeeds(f"rollout {game} --discount 0.7 -n 20000 --counts --seed 0 -o p.csv")
    found = as_json(f"fit p.csv --game {game} --discount estimate --level 0.999")
    assert found["settings"]["free"]
    assert found["discount"]["low"] < 0.7 < found["discount"]["high"] < 0.9


def test_two_columns_cluster_each_seat():
    kicks = pd.read_csv("kicks.csv")
    kicks.assign(Rival=kicks.index % 15).to_csv("kicks.csv", index=False)
    line = f"fit {MAPPED} -g game.csv"
    both = as_json(f"{line} --cluster-by Club --cluster-by Rival")
    assert both == as_json(f"{line} --column cluster_0=Club --column cluster_1=Rival")
    assert both["diagnostics"]["clusters"] != as_json(f"{line} --cluster-by Club")["diagnostics"]["clusters"]


def test_a_printed_seed_repeats_the_rollout():
    seed = as_json("rollout patrol -n 20 -o first.csv")["seed"]
    succeeds(f"rollout patrol -n 20 -o again.csv --seed {seed}")
    succeeds("rollout patrol -n 20 -o other.csv")
    assert Path("first.csv").read_text() == Path("again.csv").read_text() != Path("other.csv").read_text()


def test_solve_meets_the_logit_conditions():
    result = as_json("solve game.csv --weights 1,0,0 --eta 20,5")
    mu, nu = (np.array([*steps[0]["0"].values()]) for steps in result["policies"].values())
    goals = pd.read_csv("game.csv").goal.to_numpy().reshape(3, 3)
    assert mu == pytest.approx(softmax(20 * goals @ nu))
    assert nu == pytest.approx(softmax(-5 * mu @ goals))
    assert result["payoff"] == pytest.approx(mu @ goals @ nu)
    assert f"natural: {mu[0]:.4f}" in succeeds("solve penalty_kick --eta 20,5")
    assert as_json("solve kuhn_poker --eta 1e4")["payoff"] == pytest.approx(-1 / 18, abs=1e-3)


def test_each_seat_plays_its_own_policies():
    Path("easy.csv").write_text("action_0,action_1,payoff\na,a,0\na,b,1\nb,a,-1\nb,b,0\n")  # a is dominant
    succeeds("solve easy.csv --eta 50 --out sharp.npz")
    succeeds("rollout easy.csv --policies sharp.npz --opponent uniform --seed 0 -o p.csv")
    plays = pd.read_csv("p.csv")
    assert (plays.action_0 == "a").all()
    assert 0.4 < (plays.action_1 == "a").mean() < 0.6


def test_train_learns_and_saves():
    learning = "--method minimax_q --steps 20000 --seed 0 --learner exploration=0.5"
    result = as_json(f"train penalty_kick --eta 10 {learning} --out q.npz")
    curve = result["exploitability"]["regularised"]
    assert curve[-1] < curve[0] / 100
    assert result["settings"]["exploration"] == 0.5
    succeeds("rollout penalty_kick --policies q.npz -n 20000 --seed 0 -o p.csv")
    assert as_json("fit-eta p.csv -g penalty_kick")["eta"] == pytest.approx(10, rel=0.1)


def test_tag_is_described_and_trained_and_other_commands_point_to_python():
    pytest.importorskip("stable_baselines3")
    assert as_json("games")["tag"]["about"].splitlines()[0] in succeeds("games tag")
    short = "train tag --steps 256 --horizon 4 --seed 0"
    assert "entropy 1" in succeeds(f"{short} --weights tagged=2 --concept agent --discount 0.9 --out a.npz")
    settings = agents.read_agents("a.npz").settings
    assert (settings["weights"]["tagged"], settings["concept"], settings["discount"]) == (2, "agent", 0.9)
    assert as_json(f"{short} --seat 1 --opponent a.npz")["play"]["steps"][-1] == 256
    assert ".npz file" in fails(f"{short} --seat 1 --opponent qre")
    for line in ("solve tag", "rollout tag -o p.csv", "fit a.npz --game tag"):
        assert "fit_model_free" in fails(line)


def test_compare_finds_each_players_share_of_the_reward():
    game = "patrol --option nodes=3 --horizon 3"
    succeeds(f"solve {game} --eta 2 --out timid.npz")
    for file in ("log.csv", "log.npz"):
        succeeds(f"rollout {game} --eta 4 -n 5000 --seed 0 --out {file}")
    line = f"compare timid.npz qre log.csv again=log.npz --game {game} --eta 4"
    players = as_json(f"{line} --table t.csv --plot p.png")["players"]
    assert players["timid"]["scale"] == pytest.approx(0.5, abs=1e-3)
    assert players["qre"]["distance"] < 1e-3
    assert players["again"]["scale"] == pytest.approx(players["log"]["scale"])
    assert 0.5 < players["log"]["scale_low"] < 1 < players["log"]["scale_high"]
    assert list(pd.read_csv("t.csv").name) == ["timid", "qre", "log", "again"]
    assert Path("p.png").stat().st_size
    assert "2.000" in succeeds(f"compare timid.npz qre --expert timid --game {game} --eta 4")
    assert "name them" in fails(f"compare log.csv log.npz --game {game} --eta 4")


def test_compare_needs_no_weights_given_an_expert():
    for name, eta in (("sharp", 2), ("dull", 1)):
        succeeds(f"rollout game.csv --weights 2,-1,1 --eta {eta} -n 1000000 --counts --seed 0 -o {name}.csv")
    line = "compare sharp.csv dull.csv --game game.csv --eta 1"
    assert "--weights" in fails(line)
    assert as_json(f"{line} --expert sharp")["players"]["dull"]["scale"] == pytest.approx(0.5, abs=0.02)


def test_compare_scores_rewards_from_files_and_against_an_opponent():
    game, line = envs.make_game("linear"), "compare --game linear --eta 2"
    Path("half.json").write_text('{"w1": -0.3, "w0": 0.4}')
    np.save("table.npy", -game.rewards())
    players = as_json(f"{line} --score-weights half.json --score-table opposite=table.npy")["players"]
    assert (players["half"]["scale"], players["opposite"]["starc"]) == pytest.approx((0.5, 1))
    assert "--score-table" in fails(f"{line} table.npy")
    assert "weights has shape" in fails(f"{line} --score-weights table.npy")
    found = as_json(f"{line} uniform --score-weights half.json --seat 1 --opponent uniform")["players"]
    response = agents.best_response(game, 1, agents.uniform_agent(game, 0))
    gain = agents.payoff(game, (np.full(5, 0.2),) * 2) - agents.payoff(game, (np.full(5, 0.2), response))
    assert found["uniform"]["exploitability"] == pytest.approx(gain)
    assert "seat=0" in fails(f"{line} uniform --opponent qre")


def test_compare_needs_no_game_for_model_free_fits():
    fitted().save("fit.npz")
    players = as_json("compare fit.npz --weights w1=-1,w0=2 --eta 1")["players"]
    assert players["fit"]["scale_low"] < 0.5 < players["fit"]["scale_high"] < 0.7
    assert players["fit"]["tv"] is None
    assert "discount=0.5" in fails("compare fit.npz --weights 2,-1 --eta 1 --discount 0.5")
    assert "needs --game" in fails("compare plays.csv --weights 2,-1 --eta 1")
    assert "needs --game" in fails("compare fit.npz --weights 2,-1 --eta 1 --horizon 3")


def test_demo():
    text = succeeds("demo")
    rows = [line.split() for line in text.splitlines() if line.startswith(("capture ", "strike_"))]
    truth, _, low, high = np.array([row[1:5] for row in rows], dtype=float).T
    assert truth == pytest.approx(envs.make_game("patrol").weights)
    assert (high - low < 0.2).all()
    assert np.sum((low < truth) & (truth < high)) >= 6
    assert "eta is 1.85" in text
    assert "fitted 61.6% 38.3%" in " ".join(text.split())
    assert Path("quantal-demo.png").read_bytes().startswith(b"\x89PNG")
