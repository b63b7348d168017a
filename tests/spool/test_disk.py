"""The spool's file."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

import numpy as np
import pytest

from brothwatch.spool import disk
from brothwatch.spool.disk import Depth, Spool, SpoolError
from brothwatch.spool.items import Item, Stamp, pack, unpack
from brothwatch.spool.showing import to_json
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

FIXTURES = Path(__file__).with_name("fixtures")
WRITER = """
import asyncio, itertools, sys
from pathlib import Path
from brothwatch.spool.disk import Spool
from brothwatch.spool.items import Item, Stamp

async def main():
    spool = Spool(Path(sys.argv[1]))
    await spool.open()
    for n in itertools.count():
        body = bytes([n % 256]) * 30_000
        await spool.append([Item("a", Stamp(sys.argv[2], n, 0), b"axis", body)])
        print(n, flush=True)

asyncio.run(main())
"""


def item(number, instrument="a", run="0", size=1000):
    return Item(instrument, Stamp(run, number, 0), b"axis", bytes(size))


@asynccontextmanager
async def opened(path, *limit):
    spool = Spool(path, *limit)
    try:
        await spool.open()
        yield spool
    finally:
        await spool.close()


async def everything(spool):
    found = {}
    while more := await spool.after(max(found, default=0)):
        found |= more
    return list(found.values())


async def test_order_and_depth_hold_through_random_use(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE", 100_000)
    dice, expected, number = random.Random(1), [], 0
    for run in "012":
        async with opened(tmp_path / "s") as spool:
            for _ in range(25):
                names = dice.sample("abc", 2)
                new = [item(number := number + 1, dice.choice("abc"), run) for _ in range(3)]
                await spool.append(new)
                expected += new
                rows = await spool.oldest(names, 2)
                first = [each for each in expected if each.instrument in names][:2]
                assert list(rows.values()) == [
                    e for e in first if e.stamp.run == first[0].stamp.run
                ]
                await spool.remove(rows)
                expected = [each for each in expected if each not in rows.values()]
            assert await everything(spool) == expected
            own = sum(each.instrument == "a" for each in expected)
            assert spool.depths.get("a", Depth()) == (own, own, own * 1100)


async def test_what_was_acknowledged_outlasts_a_kill(tmp_path):
    told, dice = [], random.Random(2)
    for run in "01":
        command = [sys.executable, "-c", WRITER, tmp_path / "s", run]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            lines = [writer.stdout.readline() for _ in range(5)]
            with pytest.raises(SpoolError, match="another process holds"):
                async with opened(tmp_path / "s"):
                    pass
            time.sleep(dice.uniform(0, 0.02))
            writer.kill()
            told += [(run, int(line)) for line in lines + writer.stdout.readlines()]
    async with opened(tmp_path / "s") as spool:
        kept = await everything(spool)
        assert await disk._in_thread(lambda s: s._number("synchronous"))(spool) == 2  # FULL
    assert [each.stamp[:2] for each in kept if each.stamp[:2] in told] == told
    assert len(kept) <= len(told) + 2
    assert all(each.body == bytes([each.stamp.number % 256]) * 30_000 for each in kept)


async def test_full_disk_leaves_the_reserve_and_then_refuses_cleanly(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE", 500_000)
    async with opened(tmp_path / "s") as spool:
        await disk._in_thread(lambda s: s._number("max_page_count=1"))(spool)
        with pytest.raises(SpoolError, match="is full"):  # noqa: PT012
            for number in range(1000):
                await spool.append([item(number, size=27_000)])
        assert number * 27_000 > 500_000
        assert spool.depths["a"].items == len(await everything(spool)) == number
        await spool.remove(await spool.oldest("a", 2))
        await spool.append([item(number, size=27_000)])


async def test_file_shrinks_once_it_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "RESERVE", 100_000)
    async with opened(tmp_path / "s") as spool:
        await spool.append([item(n, size=100_000) for n in range(30)])
        await spool.remove(await spool.oldest("a", 100))
        assert 100_000 < (tmp_path / "s").stat().st_size < 200_000


async def test_axes_count_toward_the_limit_and_go_with_their_items(tmp_path):
    async with opened(tmp_path / "s", 0.1) as spool:
        await spool.append([Item("b", Stamp("0", 0, 0), None, b"waits")])
        with pytest.raises(SpoolError, match="limit"):  # noqa: PT012
            for number in range(50):
                await spool.append([item(number)._replace(axis=bytes([number]) * 10_000)])
        for number in range(50, 100):
            await spool.remove(await spool.oldest("a", 100))
            await spool.append([last := item(number)._replace(axis=bytes([number]) * 10_000)])
        assert (await everything(spool))[1:] == [last]


@pytest.mark.skipif(sys.platform == "win32", reason="rights come from the folder there")
async def test_only_its_owner_can_read_it(tmp_path):
    async with opened(tmp_path / "s", 0.1) as spool:
        await spool.append([item(1)])
        assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o600] * 2


async def test_damage_to_one_item_is_noticed(tmp_path):
    told = Measurement(None, Axis.line([1, 2]), np.array([1.5, 2.5]))
    async with opened(tmp_path / "s", 0.1) as spool:
        await spool.append([pack("a", Stamp("0", 1, 0), told)])
    content = (tmp_path / "s").read_bytes()
    for old, new in (
        (np.float64(2.5).tobytes(), np.float64(9).tobytes()),
        (b"1.0,2.0", b"1.0,3.0"),
    ):
        (tmp_path / "s").write_bytes(content.replace(old, new))
        async with opened(tmp_path / "s", 0.1) as spool:
            (damaged,) = await everything(spool)
        with pytest.raises(InputError, match="cannot be read"):
            unpack(damaged)
        assert json.loads(to_json(damaged))["kind"] == "unknown"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("CREATE TABLE other (x)", "is not a spool"),
        (f"PRAGMA application_id={disk._APPLICATION}; PRAGMA user_version=99", "has format 99"),
        (None, "is not a spool, or is damaged"),
    ],
)
async def test_other_files_are_named_and_left_as_they_are(tmp_path, script, words):
    path = tmp_path / "s"
    if script:
        with closing(sqlite3.connect(path)) as other:
            other.executescript(f"PRAGMA journal_mode=WAL; {script}")
    else:
        path.write_text("some notes " * 100)
    before = path.read_bytes()
    with pytest.raises(SpoolError, match=words):
        async with opened(path):
            pass
    assert path.read_bytes() == before


async def test_spool_of_format_1_is_read(tmp_path):
    async with opened(Path(shutil.copy(FIXTURES / "format-1.spool", tmp_path)), 0.1) as spool:
        found = [to_json(each) for each in await everything(spool)]
    assert found == (FIXTURES / "format-1.jsonl").read_text().splitlines()
