"""One worker process for each slow model: fed, timed, and started anew when it hangs or dies."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import Any

import orjson

from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.processes import worker_process
from brothwatch.engine.slow import backlog, catching_up
from brothwatch.engine.slow.answers import Answer
from brothwatch.engine.slow.backlog import Entry
from brothwatch.engine.slow.behind import BEHIND
from brothwatch.engine.slow.choosing import TIME_LIMIT_S
from brothwatch.engine.slow.landing import land
from brothwatch.engine.slow.overruns import interrupt_overruns
from brothwatch.engine.state import Turn
from brothwatch.engine.writer import Writer
from brothwatch.store import StoreFailure, StoreUnavailableError
from brothwatch.store.records import Deployment
from brothwatch_drivers.waiting import stop

log = logging.getLogger(__name__)

WORKER = "brothwatch.engine.slow.worker"

_START_S = 300
# An order is about so much work, so that nothing newer waits long, and commits stay few and short.
_ORDER_S, _LARGEST_ORDER = 0.1, 8
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30
_LONGEST_REST_S, _RETRY_S = 0.5, 1
_RESUMED = "resumed"

Order = dict[str, Any]


class Lanes:
    """Call `wake` from any thread. Nothing starts before `resume`.

    So a transaction that outlasts a term as the active service starts no worker.
    """

    def __init__(self, database: str, writer: Writer) -> None:
        self._database, self._writer = database, writer
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[str, _Lane | _Overseer] = {}
        self._resumed = self._closed = False

    def wake(self, model: str) -> None:
        lane = self._lanes.get(model)
        if lane is None or not lane.woken.is_set():
            self._loop.call_soon_threadsafe(self._wake, model)

    def _wake(self, model: str) -> None:
        self._resumed |= model == _RESUMED
        if self._closed or not self._resumed or model == _RESUMED:
            return
        if model not in self._lanes or self._lanes[model].task.done():
            self._lanes[model] = (
                _Overseer(self._writer)
                if model == BEHIND
                else _Lane(self._database, self._writer, model)
            )
        self._lanes[model].woken.set()

    async def close(self) -> None:
        """Work under way is lost, and done again after the next start."""
        self._closed = True
        await stop(*(each.task for each in self._lanes.values()))


def resume(turn: Turn) -> None:
    """Take up the work that the service left when it stopped, and read the writer's models."""
    for model in turn.state.library.pinned:
        try:
            turn.state.library.model(turn.store, model)
        except StoreFailure:
            raise
        except Exception as error:
            log.error("Model %s cannot be read, and its values will be bad: %r", model, error)
    turn.state.wake(_RESUMED)
    turn.state.wake(BEHIND)
    for deployment in _needing_a_worker(turn):
        turn.state.wake(deployment.model)


def _needing_a_worker(turn: Turn) -> list[Deployment]:
    return [
        each
        for own in turn.state.deployments.values()
        for each in own
        if each.is_slow and (each.ended_at is None or backlog.entries(turn, each))
    ]


class _Overseer:
    """Gives the deployments that are behind their turns, and the writer its time limit."""

    def __init__(self, writer: Writer) -> None:
        self.woken, self._writer = asyncio.Event(), writer
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._limit_time())
            while True:
                await self.woken.wait()
                self.woken.clear()
                try:
                    await self._catch_up()
                except Exception as error:
                    if not isinstance(error, OverloadedError | StoreUnavailableError):
                        log.exception("A model could not catch up with its batch")
                    self.woken.set()
                    await asyncio.sleep(_RETRY_S)

    async def _limit_time(self) -> None:
        while True:
            with suppress(OverloadedError, StoreUnavailableError):
                await interrupt_overruns(await self._writer.run(lambda _: get_ident()))
            await asyncio.sleep(_RETRY_S)

    async def _catch_up(self) -> None:
        while (rest := await self._writer.run(_one_slice)) is not None:
            await asyncio.sleep(rest)


def _one_slice(turn: Turn) -> float | None:
    """Returns the seconds to rest, or None if nothing can move.

    Reading leaves the writer free two thirds of the time. Scoring what has waited takes no rest,
    since it must outrun the measurements that go on coming.
    """
    began, before = time.monotonic(), dict(turn.scope(BEHIND))
    if not catching_up.advance(turn):
        return None
    only_read = turn.scope(BEHIND) == before
    return min(2 * (time.monotonic() - began), _LONGEST_REST_S) if only_read else 0


class _Lane:
    def __init__(self, database: str, writer: Writer, model: str) -> None:
        self.woken = asyncio.Event()
        self._database, self._writer, self._model = database, writer, model
        self._served_last, self._size, self._pause = 0, 1, _FIRST_PAUSE_S
        self._went_back: set[int] = set()
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            try:
                with suppress(OverloadedError, StoreUnavailableError):
                    async with worker_process(WORKER) as pipes:
                        retired = await self._serve(*pipes)
                    if retired and not self.woken.is_set():
                        return
            except Exception:
                log.exception("The slow lane of model %s failed", self._model)
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)

    async def _serve(self, orders: asyncio.StreamWriter, lines: asyncio.StreamReader) -> bool:
        """Work until the model has no deployment left, which gives True, or the worker fails."""
        orders.write(orjson.dumps({"database": self._database, "model": self._model}) + b"\n")
        ready = await _next_line(lines, _START_S)
        while True:
            self.woken.clear()
            order = await self._writer.run(self._next_order)
            if order is None:
                return True
            if not order:
                await self.woken.wait()
                continue
            began, answers = time.monotonic(), []
            line = ready
            if isinstance(line, bytes):
                orders.write(orjson.dumps(order) + b"\n")
            for entry in order["entries"]:
                if isinstance(line, bytes):
                    line = await _next_line(lines, order["time_limit_s"])
                if isinstance(line, str):
                    log.error("Model %s failed: %s", self._model, line)
                    answers.append((entry, Answer(line)))
                    break
                if line.strip():
                    answers.append((entry, Answer.from_line(line)))
            each_s = (time.monotonic() - began) / len(order["entries"])
            await self._writer.run(partial(_land_all, order["deployment"], answers))
            if isinstance(line, str) or len(answers) < len(order["entries"]):
                self._size = 1
                return False
            self._size = max(1, min(int(_ORDER_S / max(each_s, 1e-3)), _LARGEST_ORDER))
            self._pause = _FIRST_PAUSE_S

    def _next_order(self, turn: Turn) -> Order | None:
        """Some entries of the deployment whose turn it is. None once there will be none."""
        own = [each for each in _needing_a_worker(turn) if each.model == self._model]
        waiting = [each for each in own if backlog.entries(turn, each)]
        if not waiting:
            return {} if own else None
        deployment = min(waiting, key=lambda each: (each.id <= self._served_last, each.id))
        self._served_last = deployment.id
        return {
            "deployment": deployment.id,
            "entries": self._entries(turn, deployment),
            "saturation": turn.state.plant.saturation(deployment.instrument or ""),
            "time_limit_s": deployment.settings.get("time_limit_s", TIME_LIMIT_S),
        }

    def _entries(self, turn: Turn, deployment: Deployment) -> list[Entry]:
        """The newest, and every other time the oldest of those that have been overtaken."""
        waiting = backlog.entries(turn, deployment)
        if KINDS[deployment.kind].of_instrument:
            old = [e for e in waiting[: self._size] if backlog.is_outdated(turn, deployment, e[0])]
            all_old = backlog.is_outdated(turn, deployment, waiting[-1][0])
            if old and (all_old or deployment.id not in self._went_back):
                self._went_back.add(deployment.id)
                return old
            self._went_back.discard(deployment.id)
        return waiting[-self._size :]


async def _next_line(lines: asyncio.StreamReader, limit_s: float) -> bytes | str:
    """A worker's next line, or why there is none."""
    try:
        async with asyncio.timeout(limit_s):
            line = await lines.readline()
    except TimeoutError:
        return f"it gave no answer in {limit_s:g} s"
    return line if line.endswith(b"\n") else "its process ended"


def _land_all(deployment_id: int, answers: Sequence[tuple[Entry, Answer]], turn: Turn) -> None:
    everywhere = (each for own in turn.state.deployments.values() for each in own)
    deployment = next(each for each in everywhere if each.id == deployment_id)
    for entry, answer in answers:
        land(turn, deployment, entry, answer)
