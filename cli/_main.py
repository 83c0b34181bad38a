"""The list of commands, and how a run ends."""

import os
import re
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ._compare import compare
from ._demo import demo
from ._fit import fit, fit_eta
from ._games import games
from ._interrupts import INTERRUPTED, interrupted
from ._minimax import minimax
from ._options import Sectioned, grouped
from ._play import rollout, train
from ._solve import solve
from ._table import table
from ._terminal import say, tell

FAILED = 1
#: The library's errors name its arguments as Python spells them.
_FLAGS = {
    r"assume_simultaneous=True \((\S+)\)": r"\1",
    r" \([^()]* in Python\)": "",
    r"Use agents\.solve, or .*": "Use 'quantal solve'",
    r"\bper_step=True": "--per-step",
    r"\bcounts=True": "--counts",
    r"\bcluster=False": "--no-cluster",
    r"\b(method|transitions)=['\"](\w+)['\"]": r"--\1 \2",
    r"; set them with game\.replace\(transitions=.*": "; catalogue games and .npz files can hold them",
}

# Typer's boxed help cuts long option names short at 80 columns, so the plain kind is used.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (demo, fit, fit_eta, minimax, games, solve, rollout, train, compare, table):
    app.command(cls=Sectioned)(grouped(_command))


@app.callback(invoke_without_command=True)
def quantal(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Which rewards could two opponents be playing for, and how sure can we be?

    \b
    Examples:
      quantal demo
      quantal fit plays.csv --game game.csv --report report.html
      quantal rollout patrol --eta 5 --episodes 2000 --out plays.csv
      quantal fit --help
    """
    if version:
        from importlib import metadata

        say(f"quantal {metadata.version('quantal')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help())


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. Whatever goes wrong is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            command, line = typer.main.get_command(app), ["quantal", *arguments]
            return int(command.main(arguments, "quantal", standalone_mode=False, obj=line) or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "quantal")
        tell(f"error: {' '.join(error.format_message().split())}\nTry '{path} --help'.")
        return error.exit_code
    except Exception as error:
        if interrupted(error):
            return INTERRUPTED
        if os.environ.get("QUANTAL_TRACEBACK"):
            raise
        tell(f"error: {_explained(error)}")
        return FAILED


def _explained(error: Exception) -> str:
    text = " ".join(str(error).split("\n"))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {text}".strip()
    ours = type(error).__module__.startswith("quantal.")
    if ours or isinstance(error, ValueError | TypeError | OSError | ImportError):
        for pattern, flag in _FLAGS.items():
            text = re.sub(pattern, flag, text)
        return text
    return f"{type(error).__name__}: {text}\nThis is a fault in quantal; QUANTAL_TRACEBACK=1 shows where."
