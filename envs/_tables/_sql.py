"""DuckDB, kept local and within a bounded memory."""

import glob
import os
import secrets
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd


class Query(NamedTuple):
    """SQL that holds none of the user's text, and the values of its question marks."""

    sql: str
    values: list[Any]


def literal_path(path: Path) -> str:
    """A path that DuckDB takes for neither a URL nor a pattern."""
    return glob.escape(os.path.abspath(path))


def fetch(query: Query, name: str, frames: Mapping[str, pd.DataFrame] | None = None) -> pd.DataFrame:
    """The result of a query on files and `frames`; an error blames the table called `name`."""
    import duckdb

    with _database(os.getpid()).cursor() as cursor, ThreadPoolExecutor(1) as pool:
        try:
            cursor.execute("SET enable_progress_bar = false")
            for alias, frame in (frames or {}).items():
                cursor.register(alias, frame)
            # On a thread of its own, a long query cannot hold up Ctrl-C.
            result: pd.DataFrame = pool.submit(lambda: cursor.execute(*query).df()).result()
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\nPossible")[0].split("\n\n")[0].split())
            raise ValueError(f"{name}: {cause}") from None
        except KeyboardInterrupt:
            cursor.interrupt()
            raise
    return result


@cache
def _database(process: int) -> Any:
    """One database for each process: its threads do not survive a fork."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": os.path.join(tempfile.gettempdir(), f"quantal-{secrets.token_hex(8)}"),
        }
    )
    # Past the limit, sorting and grouping spill to the folder above.
    (threads,) = database.execute("SELECT current_setting('threads')").fetchall()[0]
    database.execute(f"SET memory_limit = '{max(512, 128 * threads)}MB'")
    return database
