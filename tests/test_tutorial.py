"""The tutorial's commands, run on its own tables, print the lines that it shows."""

import re
from pathlib import Path

from cli_support import succeeds
from support import ROOT


def test_the_tutorial_shows_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "tutorial.md").read_text()
    tables = re.findall(r"```csv\n(.*?)```", page, re.DOTALL)
    for name, table in zip(("kicks.csv", "game.csv", "middle.csv"), tables, strict=True):
        Path(name).write_text(table)
    for line, shown in re.findall(r"```console\n\$ quantal (.*?)\n(.*?)```", page, re.DOTALL):
        printed = succeeds(line)
        assert [row for row in shown.splitlines() if row not in printed.splitlines()] == [], printed
    assert "Penalty kicks" in Path("kicks.html").read_text()
