import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("BROTHWATCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_configure():
    """As the commands do: searching the libraries for garbage is half of their loading."""
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which their licences keep out of this repository."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are absent; set BROTHWATCH_TEST_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def brothwatch():
    """Run the command as a user would, and return the finished process."""

    def run(*arguments, check=True, **options):
        done = subprocess.run(
            [sys.executable, "-m", "brothwatch", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may skip under CI: {report.longrepr}"
    return report
