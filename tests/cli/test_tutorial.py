"""The tutorial's commands, run on its own tables, print the lines that it shows."""

import re
from pathlib import Path

import pytest

from cli_support import succeeds
from support import ROOT

NUMBER = r"-?\d+\.\d+"


def parts(row):
    """A line's words, and its decimals. The last digits of an interval's ends vary between machines."""
    return re.sub(NUMBER, "#", row).split(), [float(number) for number in re.findall(NUMBER, row)]


def test_the_tutorial_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "tutorial.md").read_text()
    tables = re.findall(r"```csv\n(.*?)```", page, re.DOTALL)
    for name, table in zip(("kicks.csv", "game.csv", "middle.csv"), tables, strict=True):
        Path(name).write_text(table)
    for line, shown in re.findall(r"```console\n\$ quantal (.*?)\n(.*?)```", page, re.DOTALL):
        printed = succeeds(line)
        rows = [parts(row) for row in printed.splitlines()]
        for words, numbers in map(parts, shown.splitlines()):
            assert (words, pytest.approx(numbers, rel=1e-3, abs=1e-3)) in rows, printed
    assert "Penalty kicks" in Path("kicks.html").read_text()
