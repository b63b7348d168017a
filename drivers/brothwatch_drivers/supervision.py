"""Keeps a driver running, whatever happens to it."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from brothwatch_drivers.driver import Driver, DriverError, Sink

_log = logging.getLogger(__name__)


async def keep_running(
    driver: Driver,
    sink: Sink,
    *,
    name: str = "instrument",
    first_pause: float = 0.5,
    longest_pause: float = 30.0,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    clock: Callable[[], float] = time.monotonic,
) -> NoReturn:
    """Run `driver` until cancelled, reporting each failure as the instrument's health.

    The pause between attempts doubles from `first_pause` to `longest_pause` seconds. It starts
    over only after a run that outlasted `longest_pause`, so that an instrument that accepts
    connections and drops them is not hammered. `name` is for the log.
    """
    pause, logged = first_pause, None
    while True:
        started_at = clock()
        cause, unexpected = await _run_once(driver, sink)
        if clock() - started_at > longest_pause:
            pause, logged = first_pause, None
        if cause != logged:
            _log.warning("%s: %s", name, cause, exc_info=unexpected)
            logged = cause
        try:
            await sink.health("failure", cause)
        except Exception:
            # The store may be down too. The instrument must be read again once it is back.
            _log.exception("%s: its failure could not be recorded", name)
        # The jitter keeps instruments that failed together from returning together.
        await sleep(pause * random.uniform(0.8, 1))
        pause = min(2 * pause, longest_pause)


async def _run_once(driver: Driver, sink: Sink) -> tuple[str, BaseException | None]:
    """Why the driver stopped, and the exception if it deserves a traceback."""
    unexpected: BaseException | None = None
    try:
        await driver.run(sink)
        cause = "the driver stopped without giving a reason"
    except DriverError as error:
        cause = str(error)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        cause, unexpected = f"the driver failed unexpectedly with {error!r}", error
    # Only the task knows whether it is being cancelled: a driver may swallow the exception, or
    # leak one from a task of its own.
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
    return cause, unexpected
