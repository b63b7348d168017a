"""Which databases a test takes."""

import os
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from brothwatch.store import Store

BOTH = ["sqlite", "postgres"]


def costly_on(kind):
    """A test of many seconds takes one database, and the other too with BROTHWATCH_TEST_BOTH."""
    kinds = BOTH if os.environ.get("BROTHWATCH_TEST_BOTH") else [kind]
    return pytest.mark.parametrize("database", kinds, indirect=True)


@cache
def migrated_file():
    """An SQLite database with the tables and no rows."""
    with TemporaryDirectory() as folder:
        with closing(Store(f"{folder}/new.db")):
            pass
        return Path(folder, "new.db").read_bytes()
