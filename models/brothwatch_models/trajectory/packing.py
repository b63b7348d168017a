"""Arrays as JSON."""

import math
from binascii import a2b_base64, b2a_base64
from typing import Any

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

_DOUBLE = np.dtype("<f8")


def plain(values: FloatArray) -> list[Any]:
    """For a reader: a list, with None for what is not finite."""
    listed = values.tolist()
    if math.isfinite(sum(listed)):
        return list(listed)
    return [value if math.isfinite(value) else None for value in listed]


def packed(values: FloatArray) -> str:
    """For a checkpoint: exact, half the size of a list, and quicker to write."""
    return b2a_base64(np.ascontiguousarray(values, _DOUBLE).data, newline=False).decode()


def unpacked(text: object, *shape: int) -> FloatArray:
    """The inverse of `packed`."""
    content = a2b_base64(text) if isinstance(text, str) else b""
    if len(content) != _DOUBLE.itemsize * math.prod(shape):
        raise InputError(
            f"the state is not one of {shape[-1]} inputs: it is another model's, so start anew"
        )
    return np.frombuffer(content, _DOUBLE).astype(np.float64).reshape(shape)
