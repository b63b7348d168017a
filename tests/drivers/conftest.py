import asyncio
from contextlib import suppress

import pytest

from tests.drivers.support import until


@pytest.fixture
async def no_leaked_tasks():
    """Fail a test that leaves a task behind."""
    before = asyncio.all_tasks()
    yield
    before.add(asyncio.current_task())
    with suppress(TimeoutError):
        await until(lambda: asyncio.all_tasks() <= before, seconds=10)
    assert asyncio.all_tasks() - before == set()
