"""The tutorial's commands, run on its own tables, print the lines that it shows."""

import re
import shutil
from pathlib import Path

import pytest

from cli_support import succeeds
from support import ROOT

NUMBER = r"-?\d+\.\d+"


def parts(row):
    """A line's words, and its decimals. The last digits of an interval's ends vary between machines."""
    return re.sub(NUMBER, "#", row).split(), [float(number) for number in re.findall(NUMBER, row)]


def follow(name, files):
    """Save the page's tables as `files`, and run its commands."""
    page = (ROOT / "docs" / name).read_text()
    for file, table in zip(files, re.findall(r"```csv\n(.*?)```", page, re.DOTALL), strict=True):
        Path(file).write_text(table)
    for variable, value in re.findall(r'^([A-Z]+)="(.*?)"', page, re.DOTALL | re.MULTILINE):
        page = page.replace(f"${variable}", value.replace("\\\n", ""))
    for line, shown in re.findall(r"```console\n\$ quantal (.*?)\n(.*?)```", page, re.DOTALL):
        printed = succeeds(line)
        rows = [parts(row) for row in printed.splitlines()]
        for words, numbers in map(parts, shown.splitlines()):
            assert (words, pytest.approx(numbers, rel=1e-3, abs=1e-3)) in rows, printed


def test_the_tutorial_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("tutorial.md", ("kicks.csv", "game.csv", "middle.csv"))
    assert "Penalty kicks" in Path("kicks.html").read_text()


def test_the_laboratory_tutorial_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "docs" / "data" / "export.csv", ".")
    follow("laboratory.md", ["game.csv"])
    assert "By role" in Path("table.tex").read_text()
    assert Path("branch.png").read_bytes().startswith(b"\x89PNG")
    assert "change with the round" in succeeds("table one.npz")
