"""DuckDB, kept local and within a bounded memory."""

import glob
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from .. import background


class Unreadable(ValueError):
    """DuckDB could not read a table."""


def literal(value: str | Sequence[str]) -> str:
    """Text, or a list of texts, as SQL. Nothing that a user wrote enters a query in any other way."""
    if not isinstance(value, str):
        return f"[{', '.join(map(literal, value))}]::VARCHAR[]"
    return "'" + value.replace("'", "''").replace("\0", "") + "'"


def literal_path(path: Path) -> str:
    """A path that DuckDB takes for neither a URL nor a pattern."""
    return literal(glob.escape(os.path.abspath(path)))


def fetch(
    query: str, name: str, frames: Mapping[str, pd.DataFrame] | None = None, *, compact: bool = False
) -> pd.DataFrame:
    """The result of a query on files and `frames`; an error blames the table called `name`.

    A `compact` result has its text as categories, which takes less memory if it has many rows.
    """
    import duckdb

    with _database(os.getpid()).cursor() as cursor:
        running = None
        try:
            cursor.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            for alias, frame in (frames or {}).items():
                cursor.register(alias, frame)
            # On a thread of its own, a long query cannot hold up Ctrl-C.
            running = background.start(
                lambda: cursor.execute(_compact(cursor, query) if compact else query).df()
            )
            result: pd.DataFrame = running.result()
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\nPossible")[0].split("\n\n")[0].split())
            raise Unreadable(f"cannot read {name}: {cause}") from None
        except KeyboardInterrupt:
            cursor.interrupt()
            if running is not None:
                running.exception()  # waits, since the cursor is about to close
            raise
    return result


def _compact(cursor: Any, query: str) -> str:
    """Store the result of `query`. Returns the query that gives it with an enum for each column of text."""
    cursor.execute(f"CREATE TEMP TABLE result AS {query}")
    columns = []
    for name, kind, *_ in cursor.execute("DESCRIBE result").fetchall():
        if kind == "VARCHAR":
            labels = f"SELECT DISTINCT {name} FROM result WHERE {name} IS NOT NULL UNION SELECT ''"
            cursor.execute(f"CREATE TEMP TYPE {name}_label AS ENUM ({labels})")
        columns.append(f"{name}::{name}_label AS {name}" if kind == "VARCHAR" else f'"{name}"')
    return f"SELECT {', '.join(columns)} FROM result"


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
            "disabled_optimizers": "in_clause",  # It turns a list into a join, which reorders the rows.
            "temp_directory": os.path.join(tempfile.gettempdir(), f"quantal-{secrets.token_hex(8)}"),
        }
    )
    # Past the limit, sorting and grouping spill to the folder above.
    (threads,) = database.execute("SELECT current_setting('threads')").fetchall()[0]
    database.execute(f"SET memory_limit = '{max(512, 128 * threads)}MB'")
    return database
