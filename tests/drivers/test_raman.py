import math
from functools import partial

import numpy as np
import pytest

from brothwatch_drivers.driver import InstrumentSetup, create_driver
from brothwatch_drivers.serial import ocean_frames as ocean
from brothwatch_drivers.serial._averaging import average
from brothwatch_drivers.simulators import cho
from brothwatch_drivers.simulators.raman import SimRaman
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.screening import Screen
from tests.drivers.support import running, until

pytestmark = pytest.mark.usefixtures("no_leaked_tasks")

AXIS = Axis.line(np.arange(400, 1801), "cm-1")
SCENE = 4000 + 20000 * np.exp(-(((AXIS.points - 1004) / 6) ** 2))
Sim = partial(SimRaman, AXIS, SCENE, pixels=1024, speed=math.inf)


def reading(simulator, **keys):
    return running("serial", simulator.options() | {"interval": 0.01, "timeout": 30} | keys)


async def first_of(simulator, **keys):
    async with simulator, reading(simulator, **keys) as sink:
        return (await sink.received(1))[0]


def seen(measurement):
    return np.interp(measurement.axis.points, AXIS.points, SCENE)


@pytest.mark.parametrize("via", ["tcp", "pty"])
async def test_a_spectrum_comes_on_raman_shifts_less_its_dark_reading(via):
    first = await first_of(Sim(via=via, pixels=4096), exposure_s=2, accumulations=4)
    assert (first.quality, first.dark, first.axis.unit) == ("good", None, "cm-1")
    assert first.axis.points[first.values.argmax()] == pytest.approx(1004, abs=1)
    np.testing.assert_allclose(first.values, 2 * seen(first), rtol=0.02)
    assert np.mean(first.values - 2 * seen(first)) == pytest.approx(0, abs=2)
    assert first.settings == {
        "probe": "SIMULATED-RAMAN",
        "exposure_s": 2,
        "accumulations": 4,
        "laser_nm": 785,
        "dark": "subtract",
    }


async def test_the_shift_is_the_difference_of_wavenumbers():
    simulator = Sim(pixels=101)
    simulator.coefficients = [800, 1, 0.0025]
    first = await first_of(simulator)
    # 800, 856.25 and 925 nm are 12500, 11678.83 and 10810.81 cm-1, and 785 nm is 12738.85.
    np.testing.assert_allclose(first.axis.points[::50], [238.85, 1060.02, 1928.04], atol=0.01)


async def test_the_dark_reading_can_be_kept_or_not_taken():
    kept = await first_of(Sim(), dark="keep")
    np.testing.assert_allclose(kept.values - kept.dark, seen(kept), rtol=0.03)
    simulator = Sim()
    raw = await first_of(simulator, dark="none")
    assert (raw.dark, simulator.laser_on) == (None, True)
    np.testing.assert_allclose(raw.values, kept.values, rtol=0.04)


async def test_the_laser_is_switched_off_when_the_driver_is_stopped_in_an_exposure():
    async with Sim(speed=5, via="pty") as simulator:
        async with reading(simulator, accumulations=1):
            await until(lambda: not simulator.laser_on)
            await until(lambda: simulator.laser_on)
        await until(lambda: not simulator.laser_on)
        assert simulator.begun >= 1


@pytest.mark.parametrize("accumulations", [2, 3, 10])
async def test_cosmic_rays_are_left_out_of_the_mean(accumulations):
    errors = {}
    for reject in (True, False):
        async with Sim() as simulator:
            await simulator.set_fault("cosmic_rays")
            async with reading(
                simulator, accumulations=accumulations, reject_cosmic_rays=reject
            ) as sink:
                first = (await sink.received(1))[0]
        errors[reject] = np.abs(first.values / seen(first) - 1).max()
    assert errors[True] < 0.04 < 0.2 < errors[False]


@pytest.mark.parametrize("count", [2, 3, 10])
def test_bands_that_flicker_are_not_taken_for_rays(count):
    rng = np.random.default_rng(count)
    for spectrum in (SCENE, cho.simulate_batch(0, interval_h=24).spectra[5]):
        signal = spectrum * rng.uniform(0.92, 1.08, (count, 1))
        exposures = (900 + rng.normal(signal, np.sqrt(signal / 4 + 36))).round()
        np.testing.assert_allclose(average(exposures, 65535, reject_rays=True), exposures.mean(0))


def test_a_ray_that_saturates_a_pixel_does_not_cost_it():
    exposures = np.random.default_rng(0).normal(5000, 30, (3, 200)).round()
    exposures[1, 50] = 65535
    assert average(exposures, 65535, reject_rays=True)[50] == exposures[[0, 2], 50].mean()
    assert np.isnan(average(exposures, 65535, reject_rays=False)[50])


async def test_saturated_pixels_are_missing_and_the_rest_good():
    first = await first_of(Sim(), exposure_s=4)
    assert first.quality == "good"
    assert "saturated" in first.reasons[0]
    screen = Screen(first.axis, np.arange(len(first.axis)))
    assert screen.fault(first.values).startswith("saturated values at")
    assert screen.fault(np.where(np.isnan(first.values), np.nan, 1)).startswith("missing values")
    assert np.isnan(first.values[4 * seen(first) > 65535]).all()
    assert np.isfinite(first.values[4 * seen(first) < 62000]).all()
    assert (await first_of(Sim(), exposure_s=100)).quality == "bad"


async def test_a_dead_laser_is_bad():
    simulator = Sim()
    simulator.fault = "dead_laser"
    first = await first_of(simulator)
    assert first.quality == "bad"
    assert "check the laser" in first.reasons[0]


@pytest.mark.parametrize(
    ("coefficients", "laser_nm", "words"),
    [
        ([0, 0, 0, 0], 785, "give no axis"),
        ([math.nan, 1], 785, "give no axis"),
        ([], 785, "give no axis"),
        ([800, 1, -0.01], 785, "give no axis"),
        ([800, 0.1], 532, "check laser_nm"),
    ],
)
async def test_without_a_usable_calibration_the_pixels_are_kept(coefficients, laser_nm, words):
    simulator = Sim()
    simulator.coefficients = coefficients
    first = await first_of(simulator, laser_nm=laser_nm)
    assert (first.quality, first.axis.unit) == ("bad", "pixel")
    assert words in first.reasons[0]


async def test_the_time_limit_grows_with_the_exposure():
    first = await first_of(
        Sim(speed=4), timeout=0.2, exposure_s=2, accumulations=1, dark="none", baudrate=921600
    )
    assert first.quality == "good"


class Odd(SimRaman):
    """Sends the frames that `change` makes of each spectrum's reply."""

    def __init__(self, change):
        super().__init__(AXIS, SCENE, speed=math.inf)
        self._change = change

    async def _answer(self, request):
        reply = await super()._answer(request)
        if request.message != ocean.Message.RAW_SPECTRUM:
            return reply
        return b"".join(map(ocean.encode, self._change(ocean.take(bytearray(reply)))))


@pytest.mark.parametrize("stale", range(1, 8))
async def test_one_exposure_that_repeats_the_one_before_costs_its_measurement(stale):
    sent = []

    def change(reply):
        sent.append(reply._replace(data=sent[-1].data) if len(sent) == stale else reply)
        return sent[-1:]

    async with Odd(change) as simulator, reading(simulator) as sink:
        first = (await sink.received(1))[0]
    assert "frozen" in sink.healths[0][1]
    np.testing.assert_allclose(first.values, seen(first), rtol=0.03)


async def test_other_frames_before_the_reply_are_passed_over():
    def change(reply):
        wrong = reply._replace(data=bytes(len(reply.data)))
        late, deferred = wrong._replace(tag=reply.tag ^ 1), wrong._replace(error=255)
        return [late, deferred, wrong._replace(flags=0), wrong._replace(message=5), reply]

    first = await first_of(Odd(change))
    np.testing.assert_allclose(first.values, seen(first), rtol=0.03)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"checked": False}, "checksum = false"),
        ({"flags": ocean.NACK, "error": 2}, "does not know the message"),
        ({"flags": ocean.RESPONSE | ocean.HARDWARE_FAULT}, "reports a fault"),
        ({"flags": ocean.NACK, "error": 3}, "the request arrived garbled"),
        ({"data": b""}, "0 bytes is not understood"),
        ({"data": bytes(101)}, "101 bytes is not understood"),
    ],
)
async def test_a_reply_that_cannot_be_used_is_named(change, words):
    async with (
        Odd(lambda reply: [reply._replace(**change)]) as simulator,
        reading(simulator) as sink,
    ):
        assert words in await sink.becomes("failure")
    assert sink.measurements == []


async def test_replies_without_a_checksum_can_be_accepted():
    assert (await first_of(Sim(), checksum=False)).quality == "good"


@pytest.mark.parametrize(
    ("keys", "axis", "words"),
    [
        ({"laser_nm": 0.785}, None, "laser_nm"),
        ({"exposure_s": 5000}, None, "exposure_s"),
        ({"accumulations": 2.5}, None, "accumulations"),
        ({"dark": True}, None, "'subtract', 'keep' or 'none'"),
        ({}, AXIS, "remove it"),
    ],
)
def test_a_mistake_in_the_plant_file_is_named(keys, axis, words):
    with pytest.raises(InputError, match=words):
        create_driver("serial", InstrumentSetup("probe", Sim(port=1).options() | keys, axis))
