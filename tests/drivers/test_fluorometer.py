import asyncio
import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brothwatch_drivers.driver import DriverError, InstrumentSetup, create_driver
from brothwatch_drivers.fluorometer import Commanded
from brothwatch_drivers.serial import text_frames
from brothwatch_drivers.simulators import yeast
from brothwatch_drivers.simulators.fluorometer import SimFluorometer, watching
from brothwatch_drivers.simulators.instrument import serial_port
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.errors import InputError
from brothwatch_models.recipe import parse_recipe
from tests.drivers.support import running, until

pytestmark = pytest.mark.usefixtures("no_leaked_tasks")

PAIRS = Axis.pairs([(360, 460), (280, 340), (360, 360), (440, 520)])
WHEELS = {"excitation_filters": [280, 360], "emission_filters": [340, "unused", "open"]}


def light(excitation, emission):
    return 10 * excitation + 20 * (emission or 0)


EXPECTED = np.array([light(360, 460), light(280, 340), light(360, None), light(440, 520)])
Sim = partial(SimFluorometer, speed=math.inf)


def scanning(simulator, axis=PAIRS, **keys):
    options = simulator.options() | {"interval": 0.01, "timeout": 30} | keys
    return running(simulator.driver, options, axis=axis)


@pytest.mark.parametrize("via", ["tcp", "pty", "opcua"])
async def test_each_pair_is_read_once_its_wheels_have_arrived(via):
    async with Sim(light, via=via, speed=10) as simulator, scanning(simulator, gain=2) as sink:
        first = (await sink.received(1))[0]
    np.testing.assert_allclose(first.values, 2 * EXPECTED, rtol=0.025)
    assert (first.axis, first.quality, first.dark) == (PAIRS, "good", None)
    assert first.settings == {
        "probe": "SIMULATED-FLUOROMETER",
        "gain": 2,
        "exposure_s": 0.1,
        "dark": "subtract",
    }


async def test_a_dark_reading_that_is_kept_is_not_subtracted():
    async with Sim(lambda *_: 100) as simulator, scanning(simulator, dark="keep") as sink:
        first = (await sink.received(1))[0]
    np.testing.assert_allclose(first.dark, 230, atol=10)
    np.testing.assert_allclose(first.values, 330, atol=20)


async def test_saturation_costs_only_the_models_that_read_that_pair():
    batch = yeast.simulate_batch(0, interval_h=0.5)
    recipe = parse_recipe('[regression]\nkind = "pls"\ncomponents = 3')
    scene, scatter = watching(batch)[20], yeast.AXIS.points[:, 0] == yeast.AXIS.points[:, 1]

    def glare(excitation, emission):
        return 1e6 if (excitation, emission) == (400, None) else scene(excitation, emission)

    async with Sim(glare) as simulator, scanning(simulator, None) as sink:
        first = (await sink.received(1))[0]
    assert first.quality == "good"
    assert "saturated at 1 of 151 points, the first at ex400_em400" in first.reasons[0]
    verdicts = []
    for reads in (np.ones_like(scatter), ~scatter):
        axis, references = Axis.pairs(yeast.AXIS.points[reads]), {"x": batch.truth["biomass"]}
        model = calibrate(axis, batch.spectra[:, reads], references, recipe=recipe)
        verdicts.append(model.scorer(first.axis).score(first.values)["x"])
    assert (verdicts[0].quality, verdicts[0].value) == ("bad", None)
    assert verdicts[0].reasons == ["saturated value at ex400_em400"]
    assert verdicts[1].value == pytest.approx(batch.truth["biomass"][20], abs=0.5)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"fault": "stuck_wheel"}, "emission wheel left its slot"),
        ({"_slots": (9, 9)}, "excitation wheel left its slot"),
        ({"_gain": 3.0}, "has not restarted"),
        ({"fault": "frozen"}, "values are frozen"),
        ({"fault": "light_leak"}, "dark reading moved"),
    ],
)
async def test_trouble_in_the_middle_of_a_scan_is_never_served_as_good(state, words):
    def troubled(excitation, emission):
        if emission == 460 and simulator.begun == 1:
            vars(simulator).update(state)
        return light(excitation, emission)

    async with Sim(troubled) as simulator, scanning(simulator, move_timeout=0.05) as sink:
        await until(lambda: sink.healths)
        assert sink.healths[0][0] == "failure"
        assert words in sink.healths[0][1]
        await simulator.set_fault(None)
        await until(lambda: sink.measurements and sink.measurements[-1].quality == "good")
    for each in sink.measurements:
        assert each.quality == "bad" or np.allclose(each.values, EXPECTED, rtol=0.025)


@pytest.mark.parametrize(("fault", "words"), [("dead_lamp", "lamp"), ("light_leak", "shutter")])
async def test_a_lasting_fault_of_the_optics_spoils_every_scan(fault, words):
    async with Sim(light) as simulator:
        await simulator.set_fault(fault)
        async with scanning(simulator) as sink:
            assert f"check the {words}" in await sink.becomes("failure")
            assert {each.quality for each in await sink.received(3)} == {"bad"}


async def test_a_wheel_that_does_not_arrive_gives_no_scan():
    async with Sim(light) as simulator:
        await simulator.set_fault("stuck_wheel")
        async with scanning(simulator, move_timeout=0.05) as sink:
            assert "emission wheel did not arrive within 0.05 s" in await sink.becomes("failure")
    assert sink.measurements == []


async def test_a_scan_that_breaks_off_delivers_nothing():
    def breaking(excitation, emission):
        if emission == 520:
            simulator.port.fault = "partial"
        return light(excitation, emission)

    async with Sim(breaking) as simulator, scanning(simulator, timeout=0.5) as sink:
        await until(lambda: any("no whole answer" in message for _, message in sink.healths))
    assert sink.measurements == []


@pytest.mark.parametrize("readings", [1, 5])
async def test_a_detector_that_hangs_for_a_moment_gives_no_stale_pair(readings):
    class Hanging(SimFluorometer):
        calls = 0

        def _detect(self, shutter_open):
            self.calls += 1
            return self._counts if 2 < self.calls <= 2 + readings else super()._detect(shutter_open)

    async with Hanging(light, speed=math.inf) as simulator, scanning(simulator) as sink:
        first = (await sink.received(1))[0]
    np.testing.assert_allclose(first.values, EXPECTED, rtol=0.025)


@pytest.mark.parametrize("via", ["tcp", "pty"])
async def test_a_late_reply_is_not_taken_for_the_next(via):
    def dawdling(excitation, emission):
        if simulator.begun == 1:
            simulator.port.fault = "late"
        return light(excitation, emission)

    async with Sim(dawdling, via=via) as simulator, scanning(simulator, timeout=0.3) as sink:
        await until(lambda: len(sink.healths) >= 2)
        assert (sink.measurements, simulator.begun) == ([], 1)
        await simulator.set_fault(None)
        first = (await sink.received(1))[0]
    np.testing.assert_allclose(first.values, EXPECTED, rtol=0.025)


async def test_one_garbled_reply_is_asked_for_again():
    readings = []

    def crackling(excitation, emission):
        readings.append(emission)
        simulator.port.fault = "garbled" if len(readings) == 2 else None
        return light(excitation, emission)

    async with Sim(crackling) as simulator, scanning(simulator) as sink:
        first = (await sink.received(1))[0]
    assert readings[:4] == [340, 460, 460, None]
    assert sink.healths == [("normal", "")]
    np.testing.assert_allclose(first.values, EXPECTED, rtol=0.025)


@pytest.mark.parametrize("via", ["tcp", "opcua"])
async def test_the_time_limit_grows_with_the_exposure(via):
    keys = {"axis": Axis.pairs([(280, 340)]), "timeout": 0.2, "exposure_s": 2}
    async with (
        Sim(lambda *_: 10, via=via, speed=6) as simulator,
        scanning(simulator, **keys) as sink,
    ):
        assert (await sink.received(1))[0].values[0] == pytest.approx(200, abs=40)


@pytest.mark.parametrize(
    ("via", "keys", "words"),
    [
        ("tcp", {"gain": 5000}, "refused Configure 5000.0 0.1"),
        ("opcua", {"gain": 5000}, "refused Configure (BadOutOfRange)"),
        ("opcua", {"device": "/Server"}, "/Server has no method Identify"),
        ("tcp", {"excitation_filters": [*["unused"] * 16, 280]}, "the wheels have 16"),
    ],
)
async def test_what_the_instrument_cannot_do_is_named(via, keys, words):
    async with Sim(via=via) as simulator, scanning(simulator, None, **keys) as sink:
        assert words in await sink.becomes("failure")


async def test_a_port_that_is_taken_is_named():
    async with Sim(light, via="pty") as simulator, scanning(simulator) as sink:
        await sink.received(1)
        async with scanning(simulator) as second:
            assert "in use" in await second.becomes("failure")
    assert sink.healths == [("normal", "")]


async def test_an_echo_of_the_request_is_not_a_reply():
    async def echo(frame):
        return text_frames.encode(frame) + text_frames.encode(frame._replace(words=("ERR", "hot")))

    async with serial_port("tcp", "127.0.0.1", 0, text_frames.take, echo) as port:
        options = {"kind": "fluorometer", "port": port.address, **WHEELS}
        async with running("serial", options) as sink:
            assert "refused Identify (hot)" in await sink.becomes("failure")


@given(
    st.lists(st.none() | st.integers() | st.floats() | st.text(max_size=5), min_size=4, max_size=6)
)
def test_any_answer_is_a_reading_or_a_failure(answer):
    async def call(*_):
        return answer

    async def read():
        try:
            return await Commanded(call, asyncio.Event()).read(shutter_open=True)
        except DriverError as error:
            return str(error)

    with pytest.raises(StopIteration) as done:
        read().send(None)
    outcome = done.value.value
    assert "check" in outcome if isinstance(outcome, str) else outcome.counts == int(answer[0]) >= 0


@pytest.mark.parametrize(
    ("keys", "axis", "words"),
    [
        ({"kind": "nir"}, None, "kind is 'nir': set it to one of fluorometer, raman"),
        ({"kind": ["raman"]}, None, "kind is"),
        ({"port": "tcp://lab:1"}, None, "is not a serial port"),
        ({"port": "socket://lab"}, None, "is not a serial port"),
        ({"port": " "}, None, "is not a serial port"),
        ({"gian": 2}, None, "gian is not a known key"),
        ({"gain": 0}, None, "gain"),
        ({"excitation_filters": [280, "open"]}, None, "slot 2 holds 'open'"),
        ({"excitation_filters": [[280]]}, None, "slot 1 holds"),
        ({"emission_filters": [340, 340.0]}, None, "340 is in 2 slots"),
        ({"emission_filters": [260]}, None, "not swapped"),
        ({}, Axis.pairs([(280, 350)]), "needs 350.0 in emission_filters"),
        ({"emission_filters": [340]}, Axis.pairs([(280, 280)]), "needs 'open'"),
        ({}, Axis.line([1, 2]), "excitation-emission pairs"),
    ],
)
def test_a_mistake_in_the_plant_file_is_named(keys, axis, words):
    options = {"kind": "fluorometer", "port": "COM3", **WHEELS, **keys}
    with pytest.raises(InputError, match=words):
        create_driver("serial", InstrumentSetup("probe", options, axis))
