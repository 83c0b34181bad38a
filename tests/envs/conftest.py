"""Fixtures for reading tables, and for reaching the code for large inputs with small ones."""

import pytest

from quantal.envs import read_tables
from table_support import GAME

#: The size thresholds that tests lower, and the constants in `quantal.envs` that hold each.
LIMITS = {
    "kept_rows": ["tables._load.KEPT_ROWS"],
    "head_rows": ["tables._source.HEAD_ROWS"],
    "distinct_rows": ["tables._query.MAX_GROUPS", "tables._table.MAX_GROUPS"],
    "gambit_bytes": ["trees._gambit.MAX_FILE_BYTES"],
    "environment_memory": ["environments.parallel._MEMORY"],
}


@pytest.fixture
def limits(monkeypatch):
    """Sets thresholds for one test, as in `limits(kept_rows=0)`."""

    def set_limits(**sizes):
        for name, size in sizes.items():
            for constant in LIMITS[name]:
                monkeypatch.setattr(f"quantal.envs.{constant}", size)

    return set_limits


@pytest.fixture
def write(tmp_path):
    def write(text, name="plays.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture(params=["few rows", "streamed"])
def read(request, write, limits):
    """Reads two tables given as text: in each of the ways that a file's length leads to."""
    if request.param == "streamed":
        limits(kept_rows=0, head_rows=2)
    return lambda plays, game=GAME, **options: read_tables(
        write(plays) if isinstance(plays, str) else plays, game and write(game, "game.csv"), **options
    )
