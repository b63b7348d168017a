import asyncio
import math

import numpy as np
import pytest

from brothwatch.cli.simulate_common import plant_entry
from brothwatch_drivers.simulators.fluorometer import SimFluorometer
from brothwatch_drivers.simulators.opcua_server import SimAnalyser
from brothwatch_drivers.simulators.raman import SimRaman
from brothwatch_drivers.simulators.tags import SimTags
from brothwatch_models.axis import Axis

AXIS = Axis.line([400, 1800], "cm-1")


@pytest.fixture
def check(brothwatch, tmp_path):
    """Check a plant of these instruments, and return the process and each one's report."""

    async def run(*arguments, **instruments):
        entries = (plant_entry({"id": name, **keys}) for name, keys in instruments.items())
        plant = tmp_path / "plant.toml"
        plant.write_text('[[reactors]]\nid = "R1"\n' + "".join(entries), encoding="utf-8")
        command = ["check", plant, "--connect", *arguments]
        done = await asyncio.to_thread(brothwatch, *command, check=False, cwd=tmp_path)
        assert list(tmp_path.iterdir()) == [plant]
        reports = done.stdout.partition("Trying")[2].replace("\n  ", " | ").splitlines()[1:]
        return done, dict(report.split(": ", 1) for report in reports)

    return run


def keys(simulator, **more):
    return {"driver": simulator.driver, **simulator.options(), **more}


async def test_each_instrument_shows_one_measurement(check):
    async with (
        SimFluorometer(lambda *_: 500, via="pty", speed=math.inf) as fluorometer,
        SimRaman(AXIS, np.array([3000, 5000]), speed=math.inf) as raman,
        SimTags({"pH": 7.05, "DO": 40}) as tags,
    ):
        done, reports = await check(
            eem=keys(fluorometer, interval=0.01),
            raman=keys(raman),
            tags=keys(tags, variables=["DO", "pH"], units={"DO": "%"}),
            lab={"driver": "push", "variables": ["glucose"]},
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert set(reports) == {"eem", "raman", "tags"}
    assert all(report.startswith("works | good measurement") for report in reports.values())
    assert "151 excitation-emission pairs | ex260_em260: " in reports["eem"]
    assert "probe SIMULATED-RAMAN" in reports["raman"]
    assert "DO 40 %, pH 7.05" in reports["tags"]
    assert (fluorometer.begun, raman.begun, raman.laser_on) == (1, 1, False)


async def test_each_failure_is_named_and_holds_up_no_other(check, tmp_path):
    async with (
        SimRaman(AXIS, speed=math.inf) as stuck,
        SimRaman(AXIS, speed=math.inf) as unlit,
        SimTags({"pH": 7.05}) as tags,
        SimAnalyser(AXIS) as idle,
    ):
        await stuck.set_fault("silent")
        misspelt = tags.options()["tags"] | {"DO": "ns=2;s=D0"}
        done, reports = await check(
            *("--timeout", 6),
            stuck=keys(stuck, timeout=600),
            absent=keys(stuck, port=str(tmp_path / "no-such-port")),
            unlit=keys(unlit),
            misspelt=keys(tags, tags=misspelt),
            idle={"driver": "opcua", **idle.options()},
            tags=keys(tags),
        )
    assert done.returncode == 1
    assert "5 of 6 instruments gave no usable measurement: stuck, absent," in done.stderr
    assert reports["tags"].startswith("works")
    assert reports["stuck"].startswith("FAILED | no measurement came within 6 s")
    assert reports["idle"].startswith("FAILED | connected, but no measurement")
    assert "No such file" in reports["absent"]
    assert "check the laser" in reports["unlit"]
    assert "the server has no node ns=2;s=D0" in reports["misspelt"]


async def test_an_impossible_timeout_is_refused(check):
    done, _ = await check("--timeout", "nan")
    assert done.returncode == 1
    assert "--timeout is nan" in done.stderr
