"""The building blocks of recipes and model files: checked records and exact arrays."""

import base64
import math
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator

from brothwatch_models.arrays import FloatArray


class Document(BaseModel):
    """An immutable record that refuses unknown keys, wrong types and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )


def encode_array(array: FloatArray) -> dict[str, Any]:
    """An array's JSON form: little-endian doubles in row order, so that no bit is lost."""
    content = base64.b64encode(array.astype("<f8").tobytes()).decode()
    return {"dtype": "float64", "shape": list(array.shape), "base64": content}


def decode_array(document: object) -> FloatArray:
    """The inverse of `encode_array`: a finite, read-only array, or a ValueError."""
    match document:
        case np.ndarray():
            array = np.array(document, dtype=np.float64, order="C")
        case {"dtype": "float64", "shape": list(shape), "base64": str(content), **rest} if not rest:
            if len(shape) > 4 or not all(type(size) is int and size > 0 for size in shape):
                raise ValueError("an array's shape must be at most four positive whole numbers")
            raw = base64.b64decode(content, validate=True)
            if len(raw) != 8 * math.prod(shape):
                raise ValueError(f"an array of shape {shape} cannot be held in {len(raw)} bytes")
            array = np.frombuffer(raw, dtype="<f8").astype(np.float64).reshape(shape)
        case _:
            raise ValueError('an array needs exactly "dtype": "float64", "shape" and "base64"')
    if not np.isfinite(array).all():
        raise ValueError("an array holds a number that is not finite")
    array.flags.writeable = False
    return array


def require_shape(name: str, array: FloatArray, *shape: int) -> None:
    """Raise a ValueError unless an array has this shape."""
    if array.shape != shape:
        raise ValueError(f"{name} has shape {list(array.shape)}, where {list(shape)} is needed")


Array = Annotated[FloatArray, PlainValidator(decode_array), PlainSerializer(encode_array)]

# JSON and TOML have only lists, and records hold tuples so that they cannot change.
FROM_LIST = BeforeValidator(lambda value: tuple(value) if isinstance(value, list) else value)
