"""The writer's time limit: a model that keeps it for seconds is interrupted.

This looks at the writer's stack from outside, and so costs a measurement nothing. Python delivers
the interruption between two of its own instructions, never within a call into compiled code.
"""

import asyncio
import ctypes
import sys
from types import FrameType

from brothwatch.engine.scoring import attempt
from brothwatch.engine.slow.choosing import OverrunError

# It counts looks and reads no clock, so that a machine that was paused blames no model.
LOOKS, _LOOK_S = 10, 0.5
# What runs in these is not the model's own time, and must not be cut short.
_SPARED = ("brothwatch.store", "brothwatch.engine.library", "importlib", "logging")


async def interrupt_overruns(writer_thread: int) -> None:
    seen, looks = None, 0
    while True:
        await asyncio.sleep(_LOOK_S)
        call, spared = _model_at_work(writer_thread)
        looks = looks + (not spared) if call and call is seen else 0
        seen = call
        if looks == LOOKS and not spared:
            thread, error = ctypes.c_ulong(writer_thread), ctypes.py_object(OverrunError)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)


def _model_at_work(thread: int) -> tuple[FrameType | None, bool]:
    """The call under way that applies a model, and whether it is within something spared."""
    frame, spared = sys._current_frames().get(thread), False
    while frame and frame.f_code is not attempt.__code__:
        spared = spared or frame.f_globals.get("__name__", "").startswith(_SPARED)
        frame = frame.f_back
    return frame, spared
