"""The process that imports uploaded files, which lie in its working folder.

It reads the wishes as a JSON line, and writes JSON lines: `step` with `progress`, `remarks`, and
at last `report` or `error`. A `call` is followed by `size` bytes of body, and answered by a line
with the status, the headers and the size of the body that follows.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import orjson

from brothwatch.client import Client
from brothwatch.transfer.history import Wishes
from brothwatch.transfer.importing import import_history
from brothwatch_models.errors import InputError

_pipe = threading.RLock()


def _tell(body: bytes = b"", **message: Any) -> None:
    with _pipe:
        sys.stdout.buffer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE) + body)
        sys.stdout.buffer.flush()


class _ThroughThePipe(httpx.BaseTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        body = request.read()
        call = [request.method, str(request.url), request.headers["content-type"]]
        with _pipe:
            _tell(body, call=call, size=len(body))
            status, headers, size = orjson.loads(sys.stdin.buffer.readline())
            return httpx.Response(status, headers=headers, content=sys.stdin.buffer.read(size))


@contextmanager
def _step(name: str) -> Iterator[Callable[[float], None]]:
    _tell(step=name, progress=0)
    yield lambda share: _tell(progress=round(share, 3))


def main() -> None:
    order = orjson.loads(sys.stdin.buffer.readline())
    for key in ("paths", "batch_tables", "samples", "notes"):
        order[key] = [Path(name) for name in order[key]]
    client = Client("http://service", "none", transport=_ThroughThePipe())
    try:
        report = import_history(client, Wishes(**order), _step, lambda all: _tell(remarks=all))
    except InputError as error:
        _tell(error=str(error))
    else:
        _tell(report=report, progress=1)
