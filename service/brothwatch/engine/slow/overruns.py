"""The writer's time limit: a model that keeps it for seconds is interrupted, and moved.

This looks at the writer's stack from outside, and so costs a measurement next to nothing. Python
delivers the interruption between two of its own instructions, never within a call into compiled
code. That may leave anything half changed, so the writer undoes the whole transaction.
"""

import asyncio
import ctypes
import logging
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import TypeVar

from brothwatch.engine.applied import Scene
from brothwatch.engine.deployments import save
from brothwatch.engine.slow.choosing import as_slow
from brothwatch.engine.state import RedoError, Turn
from brothwatch.store.records import Deployment

log = logging.getLogger(__name__)

T = TypeVar("T")

# It counts looks and reads no clock, so that a machine that was paused blames no model.
LOOKS, _LOOK_S = 10, 0.5
# What runs in these is not the model's own time, and must not be cut short.
_SPARED = ("brothwatch.store", "brothwatch.engine.library", "importlib", "logging")
# Held from a look until its interruption is sent, which can then reach nothing but that model.
_LOOKING = threading.Lock()


class _OverrunError(BaseException):
    """Raised within a model. No model's handler catches it."""


def limited(work: Callable[[Scene], T], scene: Scene) -> T:
    """Have a model work in the writer, under the time limit."""
    try:
        try:
            return work(scene)
        finally:
            with _LOOKING:
                pass
    except _OverrunError:
        raise RedoError(partial(_move, scene.deployment)) from None


def _move(deployment: Deployment, turn: Turn) -> None:
    """Also into a lane that is full: in the writer, it would stop every reactor."""
    log.warning("Model %s has kept the writer for seconds: it changes lanes", deployment.model)
    save(turn, "service", as_slow(deployment), "change lane", "it gave no answer in time")


async def interrupt_overruns(writer_thread: int) -> None:
    seen, looks = None, 0
    while True:
        await asyncio.sleep(_LOOK_S)
        with _LOOKING:
            call, spared = _model_at_work(writer_thread)
            looks = looks + (not spared) if call and call is seen else 0
            seen = call
            if looks == LOOKS and not spared:
                thread, error = ctypes.c_ulong(writer_thread), ctypes.py_object(_OverrunError)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)


def _model_at_work(thread: int) -> tuple[FrameType | None, bool]:
    """The call under way that `limited` has made, and whether it is within something spared."""
    call, frame, spared = None, sys._current_frames().get(thread), False
    while frame and frame.f_code is not limited.__code__:
        spared = spared or frame.f_globals.get("__name__", "").startswith(_SPARED)
        call, frame = frame, frame.f_back
    return frame and call, spared
