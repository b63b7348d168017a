"""What the commands that keep running share: the log, the event loop and stopping."""

import os
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any, Literal

LogFormat = Literal["text", "json"]
# Within the 30 s that the examples for Docker, systemd and Windows allow.
_TIDYING_S = 25

if sys.platform == "win32":
    _STOPS = (signal.SIGINT, signal.SIGBREAK)
else:
    _STOPS = (signal.SIGINT, signal.SIGTERM)


def run_until_stopped(work: Coroutine[Any, Any, None], log_format: LogFormat = "text") -> None:
    """Run a coroutine, and cancel it on Ctrl-C, Ctrl-Break or SIGTERM so that it can tidy up."""
    import asyncio
    import logging

    from brothwatch.logs import logging_as

    if sys.platform == "win32":
        from brothwatch.cli._windows import new_event_loop
    else:
        from uvloop import new_event_loop

    def give_up() -> None:
        """A frozen database or disk holds a thread for good, and nothing can interrupt that."""
        logging.getLogger(__name__).error(
            "Not stopped after %s s, so it ends now: check the database and the disk", _TIDYING_S
        )
        time.sleep(0.5)  # for the log's own thread, which may be held too
        os._exit(1)

    deadline = threading.Timer(_TIDYING_S, give_up)
    deadline.daemon = True

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop() -> None:
            if task.cancel() and deadline.ident is None:
                deadline.start()

        for each in _STOPS:
            signal.signal(each, lambda *_: loop.call_soon_threadsafe(stop))
        with suppress(asyncio.CancelledError):
            await task

    with ExitStack() as stack:
        stack.callback(deadline.cancel)
        stack.enter_context(logging_as(json_lines=log_format == "json"))
        stack.enter_context(asyncio.Runner(loop_factory=new_event_loop)).run(main())
