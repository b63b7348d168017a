import asyncio
import json
import signal
import socket
import sys
import tomllib
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from subprocess import PIPE

import numpy as np
import pytest

from brothwatch_drivers.simulators import yeast
from brothwatch_drivers.simulators.cho import AXIS, Fault, simulate_batch
from brothwatch_models.matching import match_axis
from tests.drivers.support import running, until


@asynccontextmanager
async def simulator(*arguments, stop=signal.SIGTERM):
    """Run the command, read it with the plant-file entry that it prints, and stop it."""
    command = ["-m", "brothwatch", "simulate", *map(str, arguments), "--port", "0"]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=PIPE, stderr=PIPE
    )
    try:
        lines = []
        while line := (await process.stdout.readline()).decode().strip():
            lines.append(line)
        assert lines, await process.stderr.read()
        [entry] = tomllib.loads("\n".join(["[[reactors]]", *lines]))["reactors"][0]["instruments"]
        assert "simulated" in entry.pop("id")
        if "variables" in entry:
            assert list(entry.pop("units")) == entry.pop("variables") == list(entry["tags"])
        async with running(entry.pop("driver"), entry) as sink:
            yield sink
            process.send_signal(stop)
            _, errors = await process.communicate()
            await sink.becomes("failure")
        assert process.returncode == 0, errors
        assert b"Traceback" not in errors, errors
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def test_a_file_is_served_every_20_ms_and_only_the_skipped_are_missing(tmp_path):
    spectra = np.random.default_rng(0).random((150, 1000))
    path = tmp_path / "spectra.csv"
    np.savetxt(path, np.vstack([np.arange(400, 1400), spectra]), "%.17g", ",")
    counters = [n for n in range(1, 151) if n not in (5, 20, 21, 22)]
    async with simulator("file", path, "--interval", 0.02, "--skip", "5,20-22", "--wait") as sink:
        got = await sink.received(len(counters))
    assert [m.counter for m in got] == counters
    assert {m.quality for m in got} == {"good"}
    np.testing.assert_array_equal([m.values for m in got], spectra[np.array(counters) - 1])


async def test_a_faulty_batch_is_served_with_its_own_hours_in_the_past():
    batch = simulate_batch(7, interval_h=12, fault=Fault("probe_fouling", 50, 0.5))
    arguments = ["cho", "--seed", 7, "--step", 12, "--interval", 0.02, "--layout", "ic"]
    arguments += ["--wait", "--backdate", "--fault", "probe-fouling", "--onset", 50, "--size", 0.5]
    async with simulator(*arguments, stop=signal.SIGINT) as sink:
        got = await sink.received(25)
    np.testing.assert_allclose([m.values for m in got], batch.spectra)
    assert got[0].axis == AXIS
    assert got[12].time - got[0].time == timedelta(days=6)
    assert got[-1].time <= datetime.now(UTC)


@pytest.mark.parametrize("via", ["pty", "opcua"])
async def test_the_fluorometer_scans_the_yeast_batch_step_by_step(via):
    arguments = ["--via", via, "--seed", 3, "--step", 6, "--speed", "inf", "--interval", 0.01]
    async with simulator("fluorometer", *arguments) as sink:
        got = (await sink.received(5))[:5]
    assert got[0].axis == yeast.AXIS
    expected = yeast.simulate_batch(3, interval_h=6).spectra
    np.testing.assert_allclose([m.values for m in got], expected, rtol=0.04, atol=25)


async def test_a_spectrometers_fault_comes_and_goes():
    fault = ["--fault", "dead-laser", "--fault-for", 3, "--wait"]
    async with simulator("raman", "--step", 12, "--interval", 0.05, *fault) as sink:
        await until(lambda: sink.measurements and sink.measurements[-1].quality == "good")
    assert "check the laser" in sink.healths[0][1]
    assert sink.measurements[0].quality == "bad"


async def test_the_spectrometer_is_fine_enough_for_a_model_of_the_history():
    async with simulator("raman", "--step", 12, "--interval", 0.05) as sink:
        first = (await sink.received(1))[0]
    assert match_axis(AXIS, np.ones(len(AXIS), dtype=bool), first.axis).doubt is None


async def test_the_tags_name_their_batch_and_end_it():
    async with simulator("tags", "--seed", 7, "--step", 2, "--interval", 0.02, "--wait") as sink:
        await until(lambda: len(sink.batches) == 2)
    assert [name for name, _ in sink.batches] == ["simulated-007", None]
    assert sink.measurements[-1].axis.names == ("pH", "DO", "temperature", "feed")
    assert sink.measurements[-1].values[2] == pytest.approx(33, abs=0.2)


def test_history_calibrates_as_it_is(brothwatch, tmp_path):
    written = brothwatch("simulate", "history", tmp_path / "history", "--batches", 6)
    spectra, references, recipe = written.stdout.splitlines()
    model = tmp_path / "model.json"
    options = ["--recipe", recipe, "--budget", 2, "--target", "glucose", "--json", "-o", model]
    report = json.loads(brothwatch("calibrate", spectra, references, *options).stdout)
    assert 0.05 < report["targets"]["glucose"]["rmsecv"] < 0.4
    assert '"g/L"' in model.read_text(encoding="utf-8")
    again = brothwatch("simulate", "history", tmp_path / "history", check=False)
    assert again.returncode == 1
    assert "is not overwritten" in again.stderr


def test_yeast_history_is_on_the_fluorometers_pairs(brothwatch, tmp_path):
    brothwatch("simulate", "history", tmp_path, "--culture", "yeast", "--batches", 1)
    header = (tmp_path / "spectra.csv").read_text(encoding="utf-8").splitlines()[0]
    assert tuple(header.split(",")[3:]) == yeast.AXIS.labels


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["file", "absent.csv"], "absent.csv"),
        (["cho", "--onset", 5], "add --fault"),
        (["cho", "--skip", "9-3"], "1 to 577"),
        (["cho", "--interval", 0], "interval is 0 s"),
        (["cho"], "choose another port"),
        (["raman"], "choose another port"),
        (["raman", "--speed", 0], "the speed is 0"),
        (["fluorometer", "--fault", "dead_laser"], "stuck_wheel"),
        (["tags", "--fault-for", 3], "add --fault"),
    ],
)
def test_a_mistake_gets_one_message(brothwatch, arguments, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = brothwatch("simulate", *arguments, "--port", taken.getsockname()[1], check=False)
    assert done.returncode == 1
    assert words in done.stderr
