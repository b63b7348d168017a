"""Waiting for an instrument, and for tasks to end."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_SLICES = 4


async def patiently(wait: Callable[[], Awaitable[T]], seconds: float) -> T:
    """What `wait()` gives within `seconds`, or `TimeoutError`. It may be cancelled and called anew.

    The time is spent in several waits, so that one long stall of this process is not blamed on the
    instrument.
    """
    for _ in range(_SLICES):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds / _SLICES):
                return await wait()
    raise TimeoutError


async def pause(seconds: float, unless: asyncio.Event) -> None:
    """Sleep, but no longer than until `unless` is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()


async def finish(task: asyncio.Task[None]) -> None:
    """Wait for `task`, and only then pass on a cancellation that came meanwhile."""
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks, and wait until they have ended, in whatever way."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def alongside(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run each coroutine as a task, which is stopped when the block ends."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield
    finally:
        await stop(*tasks)
