"""What the commands that keep running share: the log, the event loop and stopping."""

import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Literal

LogFormat = Literal["text", "json"]

if sys.platform == "win32":
    _STOPS = (signal.SIGINT, signal.SIGBREAK)
else:
    _STOPS = (signal.SIGINT, signal.SIGTERM)


def run_until_stopped(work: Coroutine[Any, Any, None], log_format: LogFormat = "text") -> None:
    """Run a coroutine, and cancel it on Ctrl-C, Ctrl-Break or SIGTERM so that it can tidy up."""
    import asyncio

    from brothwatch.logs import logging_as

    if sys.platform == "win32":
        from brothwatch.cli._windows import new_event_loop
    else:
        from uvloop import new_event_loop

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        for each in _STOPS:
            signal.signal(each, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await task

    with (
        logging_as(json_lines=log_format == "json"),
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        runner.run(main())
