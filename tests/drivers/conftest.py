import asyncio
import gc
from contextlib import suppress

import pytest

from tests.drivers.support import until


@pytest.fixture(autouse=True)
def seldom_collect():
    """Each OPC UA server builds a large address space, and would spend much of its start on GC."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*thresholds)
    gc.collect(1)


@pytest.fixture
async def no_leaked_tasks():
    """Fail a test that leaves a task behind."""
    before = asyncio.all_tasks()
    yield
    before.add(asyncio.current_task())
    with suppress(TimeoutError):
        await until(lambda: asyncio.all_tasks() <= before, seconds=10)
    assert asyncio.all_tasks() - before == set()
