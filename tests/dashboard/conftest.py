"""One Chromium for all the browser tests."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.browsing import Visitor
from tests.dashboard.chromium import chromium
from tests.service.conftest import api, model, sqlite_url, start  # noqa: F401

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=["--disable-gpu"])


@pytest.fixture
def visit(browser, start):  # noqa: F811
    """`visit(service, "/route")` gives a signed-in page in a browser of its own.

    The test fails on a console error, a breach of the content security policy, or a request to
    another origin. It asks for `start` so that the pages close before the services do.
    """
    visitors = []

    def visit(service, route="/", **options):
        visitors.append(Visitor(browser, service, **options))
        return visitors[-1].open(route)

    yield visit
    faults = [fault for visitor in visitors for fault in visitor.close()]
    assert not faults
