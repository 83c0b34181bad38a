"""How the command behaves as a program: help, errors, outputs, signals and terminals."""

import os
import re
import shlex
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import typer

from cli_support import as_json, fails, quantal, succeeds, write_penalties
from quantal import inverse
from quantal.cli._main import app
from support import ROOT

COMMANDS = typer.main.get_command(app).commands
FIT = "fit plays.csv --game game.csv"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, pipes and terminals")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_penalties(tmp_path)


def python(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([sys.executable, *arguments], text=True, timeout=300, **streams | options)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("arguments", ["--help", "fit --help", "--version"])
def test_help_imports_nothing_heavy(arguments):
    done = python("-X", "importtime", "-m", "quantal.cli", *arguments.split())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "torch", "pandas"}


def test_version():
    assert succeeds("--version") == f"quantal {metadata.version('quantal')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_examples_parse_and_every_option_is_documented(name):
    examples = re.findall(r"^ +quantal (.*)", succeeds(f"{name} --help").replace("\\\n", ""), re.MULTILINE)
    assert examples
    for example in examples:
        command, *arguments = shlex.split(example.partition(" > ")[0])
        COMMANDS[command].make_context(command, arguments)
    page = (ROOT / "docs" / "commands.md").read_text()
    flags = [flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)]
    assert [
        flag for flag in flags if flag.startswith("--") and not re.search(rf"{flag}(?![\w-])", page)
    ] == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fitt", "No such command"),
        ("fit kicks.csv --outcome Goal --column Kicker=action_0", "write action_0=Kicker"),
        ("fit", "PLAYS"),
        ("fit plays.csv", "--outcome"),
        ("fit missing.csv -g game.csv", "missing.csv"),
        ("fit plays.csv ./plays.csv -g game.csv", "twice"),
        ("fit plays.csv -g socer", "soccer"),
        ("fit kicks.csv -g game.csv", "--column action_0="),
        (f"{FIT} --level 95", "0.95"),
        (f"{FIT} --eta high", "positive"),
        (f"{FIT} --column Kicker", "a name, =, and a value"),
        (f"{FIT} --column state=a --column state=b", "twice"),
        (f"{FIT} --option rows=3", "quantal games"),
        (f"{FIT} --no-opponent-entropy", "--seat"),
        (f"{FIT} --no-cluster --cluster-by Club", "contradict"),
        (f"{FIT} --template --report r.html", "fits nothing"),
        ("fit-eta plays.csv -g game.csv --weights goal=1", "kick_middle, keeper_stays"),
        ("solve game.csv --weights 1,0", "3 feature(s)"),
        ("solve game.csv --weights gaol=1", "'goal'"),
        ("solve linear --horizon 3 --option horizon=4", "keep one"),
        ("solve rps --step 1", "no step 1"),
        ("solve soccer --option rows=1000", "GiB"),
        ("rollout rps -o p.csv -n 100000000000", "--counts"),
        ("rollout rps -o p.csv --policies agent.pkl", ".npz"),
        ("rollout rps -o p.csv --policies missing.npz", "missing.npz: No such file"),
    ],
)
def test_errors_are_short_and_say_what_to_do(line, words):
    assert words in fails(line)


def test_errors_leave_out_advice_for_python():
    Path("two.csv").write_text("state,action_0,action_1,payoff\nhome,a,b,1\naway,a,b,2\n")
    assert "catalogue games" in fails("solve two.csv --horizon 3")
    assert "Python" not in fails("fit plays.csv")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{FIT} --table plays.csv", "among the inputs"),
        (f"{FIT} --table logs/../game.csv", "among the inputs"),
        (f"{FIT} --table soft.csv", "among the inputs"),
        (f"{FIT} --table hard.csv", "among the inputs"),
        ("fit logs -g game.csv --table logs/a.csv", "among the inputs"),
        ("fit logs -g game.csv --table logs/new.csv", "among the inputs"),
        ("fit 'logs/*.csv' -g game.csv --table logs/new.csv", "among the inputs"),
        ("fit plays.csv --template --table plays.csv", "among the inputs"),
        ("rollout game.csv --weights 1,0,0 --out game.csv", "among the inputs"),
        (f"{FIT} --table t.csv --report nowhere/r.html", "no folder"),
        (f"{FIT} --table t.csv --report r.pdf", ".html"),
        (f"{FIT} --plot folder.png", "a folder"),
    ],
)
def test_outputs_are_checked_before_any_work(line, words, monkeypatch):
    for folder in ("logs", "folder.png"):
        Path(folder).mkdir()
    Path("logs/a.csv").write_text(Path("plays.csv").read_text())
    Path("soft.csv").symlink_to("game.csv")
    Path("hard.csv").hardlink_to("plays.csv")
    before = contents()
    monkeypatch.setattr(inverse, "fit", lambda *_, **__: pytest.fail("the fit began"))
    assert words in fails(line)
    assert contents() == before


def test_outputs_may_lie_beside_a_glob():
    Path("out").mkdir()
    succeeds("fit 'pla*.csv' -g game.csv --table out/plays.csv")
    assert Path("out/plays.csv").read_text().count("\n") == 4


def test_labels_are_printed_as_text():
    label, shown = "[red]a\x1b[2J\x9b\u202e:smile:", r"[red]a\x1b[2J\x9b\u202e:smile:"
    for name in ("plays.csv", "game.csv"):
        text = Path(name).read_text().replace("natural", label).replace("goal", label)
        Path(name).write_text(text, "utf-8")
    for line in (FIT, "games game.csv", "solve game.csv --weights 1,0,0"):
        assert shown in succeeds(line)
    assert shown in fails("solve game.csv")
    assert label in as_json(FIT)["weights"]
    assert label in succeeds("fit plays.csv --template")


def test_an_unforeseen_error_has_a_traceback_only_on_request(monkeypatch):
    monkeypatch.setattr(inverse, "fit", lambda *_, **__: 1 / 0)
    status, _, error = quantal(FIT)
    assert (status, len(error.splitlines())) == (1, 2)
    monkeypatch.setenv("QUANTAL_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        quantal(FIT)


def test_ctrl_c_while_writing_keeps_the_earlier_file(monkeypatch):
    Path("p.csv").write_text("earlier")
    before = contents()
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert quantal("rollout rps -o p.csv") == (130, "", "")
    assert contents() == before


CALLBACK = """
import ctypes, signal, time
from quantal import cli, envs

def slow():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
envs.register_game("slow", slow)
cli.main()
"""


@posix
def test_ctrl_c_inside_a_c_callback_still_stops_the_run():
    done = python("-c", CALLBACK, "games", "slow")
    assert (done.returncode, done.stderr) == (130, "")


START_UP = """
import sys

class Interrupt:
    def find_spec(self, name, *_):
        if name == "typer":
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupt())
from quantal.cli import main
main()
"""


def test_ctrl_c_during_start_up_is_quiet():
    done = python("-c", START_UP, "games")
    assert (done.returncode, done.stderr) == (130, "")


@posix
@pytest.mark.parametrize("arguments", ["--help", "games --json"])
def test_a_closed_pipe_is_quiet(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = python("-m", "quantal.cli", *arguments.split(), stdout=writing)
    os.close(writing)
    assert done.stderr == ""


KERNEL = """
import os, time
from quantal.agents.jit import kernel
from quantal.cli._terminal import working

@kernel
def double(x):
    return 2 * x

with working("Doubling"):
    time.sleep(1.5 * os.isatty(2))
    print(double(2), double(0.5))
"""


@posix
def test_compiling_is_announced_once_and_needs_no_writable_folder(monkeypatch):
    """A file in a folder's place stops even root from writing there."""
    Path("job.py").write_text(KERNEL)
    Path("__pycache__").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(Path("__pycache__").resolve()))
    homeless = python("job.py")
    assert homeless.stdout == "4 1.0\n"
    assert "NUMBA_CACHE_DIR" in homeless.stderr

    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert re.fullmatch(r"quantal: compiling[^\n]*Later runs[^\n]*\n", python("job.py").stderr)
    assert python("job.py").stderr == ""

    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    assert python("job.py", stderr=terminal).stdout == "4 1.0\n"
    os.close(terminal)
    assert b"Doubling" in os.read(screen, 1 << 16)
    os.close(screen)
