"""Each file once, when whole, in time order."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.folder import _taking
from brothwatch_drivers.folder._disk import Disk
from brothwatch_drivers.folder._driver import FolderDriver
from brothwatch_drivers.folder._options import Options
from brothwatch_drivers.simulators.folder_writer import SimFolderAnalyser
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from tests.drivers.conformance import ZONE
from tests.drivers.support import RecordingSink, until

pytestmark = pytest.mark.usefixtures("no_leaked_tasks")

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
HEADER = "id,time,400,401,402\n"


def row(minute, value=None):
    time = minute if isinstance(minute, str) else (NOON + timedelta(minutes=minute)).isoformat()
    return f"S,{time},{minute if value is None else value},7,3\n"


def columns(points, level=1):
    return "wavenumber,intensity\n" + "".join(f"{400 + i},{level + i % 3}\n" for i in range(points))


class Bench:
    """A folder and its driver, on a clock that moves only when told to."""

    def __init__(self, folder):
        self.folder, self.sink, self.now, self.scans = folder, RecordingSink(), 0.0, 0

    def write(self, name, text, modified=None):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        if modified is not None:
            os.utime(path, (modified, modified))

    @asynccontextmanager
    async def watching(self, axis=None, timezone=ZONE, **keys):
        options = Options(path=".", interval=0.01, **keys)
        setup = InstrumentSetup("probe", {}, axis, timezone, self.folder)
        self.task = asyncio.create_task(FolderDriver(setup, options, self._clock).run(self.sink))
        try:
            yield
        finally:
            self.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.task

    def _clock(self):
        self.now += 1e-6
        return self.now

    async def after(self, *seconds):
        """Let the driver see the folder, and again after each lapse. Give the first values."""
        for lapse in (0, *seconds):
            self.now += lapse
            goal = self.scans + 2
            await until(lambda goal=goal: self.scans >= goal or self.task.done())
            assert not self.task.done(), self.task.exception()
        return [each.values[0] for each in self.sink.measurements]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench, names = Bench(tmp_path), Disk.names

    async def counted(disk):
        bench.scans += 1
        return await names(disk)

    monkeypatch.setattr(Disk, "names", counted)
    return bench


@pytest.mark.parametrize("held", [0, 1000])
async def test_a_backlog_comes_in_time_order_and_once_across_restarts(bench, monkeypatch, held):
    monkeypatch.setattr(_taking, "_VALUES_HELD", held)
    for name, minute in (("a.csv", 3), ("b.csv", 1), ("c.csv", 2)):
        bench.write(name, HEADER + row(minute))
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in bench.folder.iterdir()}
    async with bench.watching():
        assert await bench.after(1) == []
        assert await bench.after(5) == [1, 2, 3]
    bench.write("d.csv", HEADER + row(5))
    bench.write("e.csv", HEADER + row(0))
    async with bench.watching():
        assert await bench.after(5, 60) == [1, 2, 3, 0, 5]
    assert [each.backlog for each in bench.sink.measurements] == [False, False, False, True, False]
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in before}


async def test_a_writer_that_pauses_is_waited_for_wherever_it_stops(bench):
    text = columns(4, level=125)
    async with bench.watching(axis=Axis.line(np.arange(400, 404), "cm-1"), patience=100.0):
        for end in (0, 5, 21, 29, 37, 41, len(text) - 2):
            bench.write("a.csv", text[:end])
            assert await bench.after(20) == []
        bench.write("a.csv", text)
        assert await bench.after(5) == [125]
    assert bench.sink.measurements[0].axis.unit == "cm-1"
    assert bench.sink.notes.keys() == {"taken/a.csv"}


async def test_a_short_file_is_judged_by_those_before_it(bench):
    async with bench.watching():
        bench.write("a.csv", columns(20, 1))
        assert await bench.after(5) == []
        assert await bench.after(30) == [1]
        bench.write("b.csv", columns(20, 2))
        assert await bench.after(5) == [1, 2]
        bench.write("c.csv", columns(12, 3))
        assert await bench.after(5) == [1, 2]
        await bench.after(30)
    assert [each.quality for each in bench.sink.measurements] == ["good", "good", "uncertain"]
    assert "12 of 20 points" in bench.sink.measurements[2].reasons[0]


async def test_space_set_aside_is_not_a_spectrum_of_zeros(bench, tmp_path_factory):
    analyser = SimFolderAnalyser(tmp_path_factory.mktemp("made"), Axis.line(np.arange(400, 450)))
    whole = (await analyser.publish(np.arange(1.0, 51), NOON)).read_bytes()
    async with bench.watching():
        for end in (600, len(whole) - 50):
            (bench.folder / "a.spc").write_bytes(whole[:end].ljust(len(whole), b"\0"))
            assert await bench.after(10) == []
        (bench.folder / "a.spc").write_bytes(whole)
        assert await bench.after(5) == [1]


async def test_a_rewrite_is_seen_though_size_and_mtime_stand_still(bench):
    async with bench.watching():
        for minute in (1, 2, 3):
            bench.write("latest.csv", HEADER + row(minute), modified=1e9)
            assert await bench.after(5) == list(range(1, minute + 1))


async def test_a_table_that_grows_gives_only_its_new_rows(bench):
    async with bench.watching():
        bench.write("log.csv", HEADER + row(1) + row(2))
        await bench.after(5)
        bench.write("log.csv", HEADER + row(1) + row(2) + row(3))
        assert await bench.after(5) == [1, 2, 3]


async def test_a_long_file_is_resumed_after_a_stop(bench):
    bench.write("log.csv", HEADER + "".join(map(row, range(120))))
    store = bench.sink.measurement

    async def stop_at_sixty(measurement):
        if bench.sink.offered == 60:
            bench.sink.open.clear()
        await store(measurement)

    bench.sink.measurement = stop_at_sixty
    async with bench.watching():
        await bench.after()
        bench.now += 5
        await until(lambda: bench.sink.offered > 60)
    bench.sink.open.set()
    async with bench.watching():
        assert await bench.after(5) == [*range(60), *range(50, 120)]


async def test_renaming_touching_and_a_share_that_empties_repeat_nothing(bench, tmp_path_factory):
    away = tmp_path_factory.mktemp("away")
    async with bench.watching():
        bench.write("a.csv", "id,400,401,402\nS,1,7,3\n")
        await bench.after(5)
        (bench.folder / "a.csv").rename(bench.folder / "b.csv")
        await bench.after(5)
        os.utime(bench.folder / "b.csv", (1e9, 1e9))
        await bench.after(5)
        shutil.move(bench.folder / "b.csv", away)
        await bench.after(7200)
        shutil.move(away / "b.csv", bench.folder)
        assert await bench.after(5) == [1]
    assert bench.sink.notes.keys() == {"taken/b.csv"}


async def test_only_wanted_files_are_taken(bench):
    for minute, name in enumerate(["a.CSV", "b.csv.tmp", "~$c.csv", ".d.csv", "e.txt", "B1/f.csv"]):
        bench.write(name, HEADER + row(minute))
    async with bench.watching(pattern="*.csv"):
        assert await bench.after(5) == [0]
    async with bench.watching(subfolders=True):
        assert await bench.after(5) == [0, 4, 5]


async def test_an_unreadable_file_blocks_nothing_and_is_taken_once_mended(bench):
    async with bench.watching():
        bench.write("a.csv", HEADER + row(1, "x"))
        bench.write("b.csv", HEADER + row(2))
        bench.write("c.csv", "")
        assert await bench.after(5) == [2]
        assert not bench.sink.unreadables
        await bench.after(30)
        assert bench.sink.unreadables["a.csv"].startswith("a.csv, line 2, column '400': 'x' is not")
        bench.write("a.csv", HEADER + row(1))
        assert await bench.after(5) == [2, 1]
        assert bench.sink.measurements[1].backlog
        assert list(bench.sink.unreadables) == ["c.csv"]
    (bench.folder / "c.csv").unlink()
    async with bench.watching():
        await bench.after()
    assert not bench.sink.unreadables


async def test_a_locked_file_is_taken_once_released(bench, monkeypatch):
    opened = Path.open

    def locked(path, *arguments, **options):
        if path.name == "a.csv":
            raise PermissionError(13, "Permission denied")
        return opened(path, *arguments, **options)

    bench.write("a.csv", HEADER + row(1))
    async with bench.watching():
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", locked)
            assert await bench.after(5, 30) == []
            assert "Permission denied" in bench.sink.unreadables["a.csv"]
        assert await bench.after(5) == [1]
    assert not bench.sink.unreadables


async def test_a_file_that_never_rests_is_told_of(bench):
    async with bench.watching():
        for minute in range(3):
            bench.write("a.csv", HEADER + row(minute))
            bench.now += 200
            await bench.after()
    assert "kept changing" in bench.sink.unreadables["a.csv"]


async def test_a_missing_timezone_is_named_without_a_flood_and_loses_nothing(bench):
    for minute in range(25):
        bench.write(f"{minute}.csv", HEADER + row(f"02/03/2026 13:{minute:02}", minute))
    async with bench.watching():
        await bench.after(60)
        assert len(bench.sink.unreadables) == 21
        assert all("day-first" in cause for cause in bench.sink.unreadables.values())
    async with bench.watching(timezone=None, date_order="day-first"):
        await bench.after(60)
        assert sum("timezone" in cause for cause in bench.sink.unreadables.values()) >= 20
    async with bench.watching(date_order="day-first"):
        assert await bench.after(5) == list(range(25))
    assert (bench.sink.measurements[0].time, bench.sink.unreadables) == (NOON, {})


async def test_an_old_copy_is_backlog_and_a_step_back_is_not(bench):
    async with bench.watching():
        bench.write("a.csv", HEADER + row(10))
        await bench.after(5)
        bench.write("b.csv", HEADER + row(1), modified=NOON.timestamp() - 1e8)
        await bench.after(5)
        bench.write("c.csv", HEADER + row(2))
        await bench.after(5)
    assert [each.backlog for each in bench.sink.measurements] == [False, True, False]


@pytest.mark.parametrize(
    ("clock", "utc", "doubted"),
    [
        (
            "10-25 01:55 02:10 02:30 02:50 02:10 02:30 03:00",
            "23:55 00:10 00:30 00:50 01:10 01:30 02:00",
            0,
        ),
        ("10-25 02:30 03:10", "00:30 02:10", 1),
        ("03-29 01:50 02:10 03:30", "00:50 01:10 01:30", 1),
    ],
)
async def test_downtime_over_a_change_of_clocks_loses_nothing(bench, clock, utc, doubted):
    day, *readings = clock.split()
    for i, reading in enumerate(readings):
        bench.write(f"s{i}.csv", HEADER + row(f"2026-{day} {reading}", i), modified=1e9)
    async with bench.watching():
        assert await bench.after(5) == list(range(len(readings)))
    assert [f"{each.time:%H:%M}" for each in bench.sink.measurements] == utc.split()
    assert sum(each.quality == "uncertain" for each in bench.sink.measurements) == doubted


@pytest.mark.parametrize(("untimed", "time"), [("modified", NOON), ("arrival", None)])
async def test_a_file_without_a_time(bench, untimed, time):
    async with bench.watching(untimed=untimed):
        bench.write("a.csv", "id,400,401,402\nS,1,7,3\n", modified=NOON.timestamp())
        await bench.after(5)
        bench.write("b.csv", "id,400,401,402\nS,1,7,3\n")
        await bench.after(5)
    first, second = bench.sink.measurements
    assert (first.time, first.quality, second.quality) == (time, "good", "bad")


async def test_a_share_whose_clock_is_behind_makes_untimed_files_uncertain(bench, monkeypatch):
    now = _taking.time.time
    monkeypatch.setattr(_taking, "time", type("Ahead", (), {"time": lambda: now() + 600}))
    async with bench.watching():
        await bench.after()
        bench.write("a.csv", "id,400,401,402\nS,1,7,3\n")
        await bench.after(5)
    assert 'untimed = "arrival"' in bench.sink.measurements[0].reasons[0]


async def test_named_variables_may_stand_still(bench):
    axis = Axis.variables(["pH"], {"pH": "1"})
    async with bench.watching(axis=axis):
        bench.write("a.csv", "time,PH,DO\n2026-03-02T12:00Z,7,40\n2026-03-02T12:01Z,7,41\n")
        assert await bench.after(5) == [7, 7]
    assert {(each.axis, each.quality) for each in bench.sink.measurements} == {(axis, "good")}


async def test_old_files_are_hardly_touched_and_yet_a_change_to_one_is_found(bench, monkeypatch):
    for minute in range(400):
        bench.write(f"{minute}.csv", HEADER + row(minute))
    async with bench.watching():
        await bench.after(5)
        touched, stat = [], Path.stat
        monkeypatch.setattr(Path, "stat", lambda path, **k: touched.append(path) or stat(path, **k))
        first = bench.scans
        bench.write("7.csv", HEADER + row(1000))
        await bench.after(0, 0)
        assert len(touched) <= 110 * (bench.scans - first + 1)
        assert await bench.after(5) == [*range(400), 1000]


@pytest.mark.parametrize("file_format", ["spc", "csv"])
@pytest.mark.parametrize("fault", ["slow", "pause", "temporary", "same_name", "wrong_mtime"])
async def test_the_simulators_habits_cost_nothing(bench, fault, file_format):
    axis = Axis.line(np.arange(400, 450), "cm-1")
    analyser = SimFolderAnalyser(bench.folder, axis, file_format=file_format, timezone=ZONE)
    analyser.fault, analyser.delay = fault, 0.05
    sent = np.random.default_rng(0).random((2, 50), np.float32).astype(float)
    async with bench.watching():
        for minute, values in enumerate(sent):
            await analyser.publish(values, NOON + timedelta(minutes=minute))
            await bench.after(5)
    np.testing.assert_array_equal([each.values for each in bench.sink.measurements], sent)
    assert (bench.sink.measurements[0].time, bench.sink.measurements[0].axis) == (NOON, axis)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "path is missing"),
        ({"path": "x", "setle": 1}, "setle is not a known key"),
        ({"path": "x", "settle": 0}, "settle: .* got 0"),
        ({"path": "x", "pattern": "**/*.spc"}, "subfolders = true"),
        ({"path": "x", "date_order": "dmy"}, "'day-first' or 'month-first', got 'dmy'"),
    ],
)
async def test_a_wrong_key_is_named(options, message):
    with pytest.raises(InputError, match=message):
        create_driver("folder", InstrumentSetup("probe", options))
