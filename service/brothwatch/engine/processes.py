"""Heavy work runs in a process of its own, which is spoken to through pipes."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

# The other cores belong to the measurements.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LONGEST_LINE = 2**24
# A worker gets a quarter of a core that measurements want too: they go first, and it still ends.
_NICENESS = 5
if sys.platform == "win32":
    # In a group of its own, it is spared the Ctrl-C with which a service is stopped.
    _FLAGS = subprocess.BELOW_NORMAL_PRIORITY_CLASS | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _FLAGS = 0


@asynccontextmanager
async def worker_process(
    module: str, folder: Path | None = None
) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
    """The pipes of a process that runs a module's `main`, and ends with the block."""
    pipe = asyncio.subprocess.PIPE
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "brothwatch.engine.child", module),
        stdin=pipe,
        stdout=pipe,
        cwd=folder,
        env=os.environ | _ONE_THREAD,
        limit=_LONGEST_LINE,
        creationflags=_FLAGS,
    )
    assert worker.stdin
    assert worker.stdout
    try:
        if sys.platform != "win32":
            own = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, worker.pid, own + _NICENESS)
        yield worker.stdin, worker.stdout
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.communicate()
