import asyncio
import gc
import pickle
from contextlib import suppress

import pytest
from asyncua.server.internal_server import InternalServer

from tests.drivers.support import until

pytest.register_assert_rewrite("tests.drivers.conformance")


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


class _Thawing(dict):
    """Pickled nodes, each loaded when it is first asked for."""

    def __getitem__(self, key):
        node = super().__getitem__(key)
        if isinstance(node, bytes):
            node = self[key] = pickle.loads(node)
        return node

    def get(self, key, default=None):
        return self[key] if key in self else default  # noqa: SIM401


_standard_nodes = {}


@pytest.fixture(autouse=True)
def standard_nodes_built_once(monkeypatch):
    """Building OPC UA's standard nodes takes each server a second, and few are ever touched."""
    build = InternalServer.load_standard_address_space

    async def load(server, shelf_file=None):
        if not _standard_nodes:
            await build(server)
            _standard_nodes.update({k: pickle.dumps(v) for k, v in server.aspace._nodes.items()})
        server.aspace._nodes = _Thawing(_standard_nodes)

    monkeypatch.setattr(InternalServer, "load_standard_address_space", load)
