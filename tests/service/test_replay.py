import csv
import io
from dataclasses import replace
from unittest.mock import patch

import pytest

from brothwatch.cli import replaying
from brothwatch_drivers.formats import read_spectra
from tests.service.harness import AXIS, TOKEN, at, spectrum
from tests.service.test_import import measurements, run, succeed


@pytest.fixture
def replay(api, brothwatch, tmp_path):
    def run(rows, *options, instrument="raman-1", **more):
        with (tmp_path / "table.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        where = ("--url", api.url, "--instrument", instrument, "--token", TOKEN)
        return brothwatch("replay", tmp_path / "table.csv", *where, *options, **more)

    return run


def times(api):
    return [each["time"] for each in api.items("/reactors/R1/results")]


def test_replay_equals_predict_and_can_be_repeated(api, replay, brothwatch, model, tmp_path):
    api.deploy(model)
    rows = [AXIS.labels, *(spectrum(2 + n / 4, seed=n).tolist() for n in range(5))]
    for _ in range(2):
        assert "Replayed 5" in replay(rows, "--start", at(-600), "--interval", 90).stdout
    assert times(api) == [at(-600 + 90 * n) for n in range(5)]
    (tmp_path / "model.json").write_bytes(model)
    printed = brothwatch("predict", tmp_path / "model.json", tmp_path / "table.csv").stdout
    live = [each["predictions"]["glucose"]["value"] for each in api.items("/reactors/R1/results")]
    assert live == pytest.approx(
        [float(r["glucose"]) for r in csv.DictReader(io.StringIO(printed))]
    )


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        (["2026-03-02T12:59:00+01:00", "2026-03-02T11:58:00Z"], (), [-120, -60]),
        (["2026-03-02 12:00", "2026-03-02 12:30"], ("--timezone", "Europe/Berlin"), [-3600, -1800]),
        ([0.5, 1], ("--start", at(-7200)), [-5400, -3600]),
        ([1, 3], ("--time-unit", "min"), [-120, 0]),
        ([0, 0], ("--interval", 10), [-10, 0]),
    ],
)
def test_rows_get_their_times(api, replay, column, options, expected):
    rows = [["batch", "time", "PH", "temperature"], ["other", column[0], 1, 1]]
    rows += [["B1", time, 7, ""] for time in column]
    replay(rows, "--batch", "B1", *options, instrument="tags-1")
    assert times(api) == [at(second) for second in expected]


@pytest.mark.parametrize(
    ("header", "column", "options", "cause"),
    [
        (AXIS.points + 1, [0, 1], (), "from 401 to 520"),
        (AXIS.points, [1, 1], (), "same time"),
        (AXIS.points, [0, ""], (), "no time"),
        (AXIS.points, ["2026-03-02 10:00", "2026-03-02 11:00"], (), "zone"),
        (AXIS.points, [0, 1], ("--start", at(0)), "in the future"),
        (AXIS.points, [0, 1], ("--token", "wrong"), "401"),
        (AXIS.points, [0, 1], ("--url", "127.0.0.1:1"), "cannot reach"),
    ],
)
def test_mistake_is_named_before_anything_is_stored(api, replay, header, column, options, cause):
    rows = [["time", *header.tolist()], *([time, *spectrum().tolist()] for time in column)]
    done = replay(rows, *options, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert times(api) == []


def test_replay_starts_and_ends_a_batch_of_its_own(api, tmp_path):
    (tmp_path / "t.csv").write_text("time,pH,temperature\n0.5,7,30\n1,7,31\n")
    command = ("replay", tmp_path / "t.csv", "--instrument", "tags-1", "--start-batch", "B/1")
    assert "without '/'" in run(api, *command)[1]
    for _ in range(2):
        succeed(api, *command[:-1], "B1", "--product", "mAb", "--end-batch")
    batch = api.get("/batches/B1")
    assert (batch["started_at"], batch["ended_at"]) == (at(-3600), at(1e-6))
    assert (batch["product"], len(api.items("/batches/B1/results"))) == ("mAb", 2)
    assert "already exists" in run(api, *command[:-1], "B1", "--start", at(-9000))[1]


def test_replay_sends_dark_readings_and_settings(api, tmp_path):
    (tmp_path / "t.csv").write_text(f"exposure_s,{','.join(AXIS.labels)}\n2{',5' * len(AXIS)}\n")
    spectra = replace(read_spectra(tmp_path / "t.csv"), dark=spectrum()[None])
    with patch.object(replaying, "read_spectra", return_value=spectra):
        succeed(api, "replay", tmp_path / "t.csv", "--instrument", "raman-1", "--start-batch", "B1")
    (stored,) = measurements(api, "B1", "raman-1")
    assert (stored.settings, stored.dark.tolist()) == ({"exposure_s": 2}, spectrum().tolist())


@pytest.mark.parametrize(
    ("name", "column", "options", "expected"),
    [
        ("time (min)", [1, 3], (), [-120, 0]),
        ("batch_time_h", [1, 3], (), [-7200, 0]),
        ("day", [1, 2], ("--time-column", "day"), [-86400, 0]),
        ("time", ["2020-01-01T00:00Z", "2020-01-01T00:05Z"], ("--until-now",), [-300, 0]),
    ],
)
def test_times_are_read_as_a_trajectory_reads_them(api, tmp_path, name, column, options, expected):
    rows = "".join(f"{time},7,30\n" for time in column)
    (tmp_path / "t.csv").write_text(f"{name},pH,temperature\n{rows}")
    succeed(api, "replay", tmp_path / "t.csv", "--instrument", "tags-1", *options)
    assert times(api) == [at(second) for second in expected]
