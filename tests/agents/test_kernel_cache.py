"""Cached kernels, in a copy of the package that is upgraded, damaged and denied its disk."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quantal.agents._cache import watched_sources

ROOT = Path(__file__).resolve().parents[2]
HELPER = "from ..jit import helper\n\n@helper\ndef factor():\n    return {}\n"
JOB = """
import sys
from quantal.agents.jit import kernel
from quantal.agents.solvers._factor import factor

@kernel
def scaled(x):
    return factor() * x

if "full" in sys.argv:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(scaled(7), "cached" if scaled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def installed(tmp_path):
    for layer in ("envs", "agents"):
        shutil.copytree(ROOT / layer, tmp_path / "quantal" / layer, ignore=lambda *_: ["__pycache__"])
    (tmp_path / "quantal/__init__.py").touch()
    (tmp_path / "job.py").write_text(JOB)
    set_factor(tmp_path, 2)
    assert run(tmp_path) == "14 compiled"
    return tmp_path


def set_factor(folder, value):
    (folder / "quantal/agents/solvers/_factor.py").write_text(HELPER.format(value))


def run(folder, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", folder / "job.py", *arguments]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_a_changed_helper_reaches_its_kernel_and_other_changes_keep_the_cache(installed):
    with (installed / "quantal/agents/equilibrium.py").open("a") as file:
        file.write("# edited\n")
    assert run(installed) == "14 cached"
    set_factor(installed, 3)
    assert run(installed) == "21 compiled"


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:100], lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:]],
    ids=["truncated", "one bit"],
)
def test_a_damaged_cache_heals(installed, damage):
    for path in installed.glob("cache/*/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(installed), run(installed)] == ["14 compiled", "14 cached"]


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_an_upgrade_on_a_full_disk_neither_fails_nor_revives_the_old_kernel(installed):
    set_factor(installed, 3)
    assert [run(installed, "full"), run(installed)] == ["21 compiled", "21 compiled"]


def test_compiled_code_uses_only_sources_that_the_cache_watches():
    count = 0
    for path in (path for layer in ("agents", "inverse") for path in (ROOT / layer).rglob("*.py")):
        body = ast.parse(path.read_text("utf-8")).body
        origins = {
            alias.asname or alias.name: path.parents[node.level - 1].joinpath(
                *(node.module or alias.name).split(".")
            )
            for node in body
            if isinstance(node, ast.ImportFrom) and node.level
            for alias in node.names
        }
        for function in body:
            if {"kernel", "helper"} & set(map(ast.unparse, getattr(function, "decorator_list", ()))):
                names = {n.id for line in function.body for n in ast.walk(line) if isinstance(n, ast.Name)}
                used = {origins[name].with_suffix(".py") for name in names & origins.keys()}
                assert used <= set(watched_sources(path))
                count += len(used)
    assert count
