import asyncio

import pytest

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.supervision import keep_running
from tests.drivers.support import RecordingSink, until


class Scripted:
    """Each run lasts some seconds of a made-up clock, and ends as the script says."""

    def __init__(self, *script):
        self.script, self.now, self.pauses, self.idle = list(script), 0, [], False

    async def run(self, sink):
        if not self.script:
            self.idle = True
            await asyncio.Event().wait()
        seconds, error = self.script.pop(0)
        self.now += seconds
        if error:
            raise error

    async def sleep(self, seconds):
        self.pauses.append(seconds)

    async def supervise(self, sink):
        task = asyncio.create_task(
            keep_running(
                self, sink, first_pause=1, longest_pause=8, sleep=self.sleep, clock=lambda: self.now
            )
        )
        await until(lambda: self.idle or task.done())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return sink.healths


async def test_pauses_double_to_the_cap_and_start_over_after_a_long_run():
    down = DriverError("no answer")
    driver = Scripted(*[(1, down)] * 5, (100, down), (0, down))
    assert await driver.supervise(RecordingSink()) == [("failure", "no answer")] * 7
    for pause, longest in zip(driver.pauses, [1, 2, 4, 8, 8, 1, 2], strict=True):
        assert 0.8 * longest <= pause <= longest


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (KeyError("gain"), "KeyError('gain')"),
        (SystemExit(3), "SystemExit(3)"),
        (asyncio.CancelledError(), "CancelledError"),
        (None, "stopped without giving a reason"),
    ],
)
async def test_a_misbehaving_driver_is_reported_and_run_again(error, cause):
    driver = Scripted((0, error))
    [(health, message)] = await driver.supervise(RecordingSink())
    assert health == "failure"
    assert cause in message
    assert driver.idle


async def test_a_failing_sink_does_not_end_supervision():
    class Broken(RecordingSink):
        async def health(self, health, message=""):
            raise OSError("disk full")

    driver = Scripted((0, DriverError("no answer")))
    await driver.supervise(Broken())
    assert driver.idle


async def test_cancelling_works_on_a_driver_that_swallows_it():
    class Swallowing(Scripted):
        async def run(self, sink):
            try:
                await super().run(sink)
            except asyncio.CancelledError:
                raise DriverError("closed") from None

    assert await Swallowing().supervise(RecordingSink()) == []
