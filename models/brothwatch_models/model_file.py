"""The model file: one JSON object, whose envelope is the same for every kind."""

import hashlib
import reprlib
import struct
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import orjson
from pydantic import ValidationError

from brothwatch_models.advice import Advice
from brothwatch_models.calibration import Calibration
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.errors import ModelFileError
from brothwatch_models.process.nutrients import Forecast
from brothwatch_models.trajectory import Outcome, Trajectory
from brothwatch_models.validation import explain

Model: TypeAlias = Advice | Calibration | Decomposition | Trajectory | Outcome | Forecast

FORMAT = "brothwatch-model"
FORMAT_VERSION = 3
MAX_FILE_BYTES = 256 * 2**20

_KINDS: dict[str, Callable[[Mapping[str, Any]], Model]] = {
    "calibration": Calibration.from_json,
    "decomposition": Decomposition.from_json,
    "trajectory": Trajectory.from_json,
    "outcome": Outcome.from_json,
    "forecast": Forecast.from_json,
    "advice": Advice.from_json,
}
_ENVELOPE = ("format", "format_version", "kind", "checksum")
_DEEPEST = 32


def dump_model(model: Model) -> bytes:
    """The bytes of a model's file. The same model always gives the same bytes."""
    head = {"format": FORMAT, "format_version": _version_of(model), "kind": model.kind}
    body = model.to_json()
    document = head | {"checksum": checksum(head | body)} | body
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)


def _version_of(model: Model) -> int:
    """Format 3 only added keys. A file without them keeps its id, and opens in older releases."""
    if isinstance(model, Forecast):
        shortages = (each.nutrient.shortage for each in model.targets.values())
        return 3 if model.culture.vcd is not None or any(shortages) else 2
    return 3 if isinstance(model, Advice) and model.law.max_unchecked_h else 2


def load_model(data: bytes) -> Model:
    """Read a model file, or raise ModelFileError. No code in the file is run."""
    document = _open_envelope(data)
    body = {key: value for key, value in document.items() if key not in _ENVELOPE}
    try:
        with np.errstate(all="ignore"):
            model = _KINDS[document["kind"]](body)
    except ValidationError as error:
        raise _damaged(explain(error.errors())) from None
    except ValueError as error:
        raise _damaged(str(error)) from None
    # Last, because the checks above can say where the damage is.
    if document.get("checksum") != checksum(document):
        raise _damaged("its content does not match its checksum")
    return model


def model_id(data: bytes) -> str:
    """The id of a model: the first 12 hexadecimal digits of the SHA-256 of its file."""
    return hashlib.sha256(data).hexdigest()[:12]


def checksum(document: Mapping[str, Any]) -> str:
    """A hash of all but the `checksum` key, blind to spacing, key order and how numbers look."""
    digest = hashlib.sha256()
    _feed(digest.update, {key: value for key, value in document.items() if key != "checksum"}, 0)
    return f"sha256:{digest.hexdigest()}"


def _feed(update: Callable[[bytes], None], value: object, depth: int) -> None:
    """Hash a JSON value in a form that depends on no JSON library's habits."""
    if depth > _DEEPEST:
        raise _damaged(f"it is nested more than {_DEEPEST} deep")
    if isinstance(value, dict):
        update(b"o%d:" % len(value))
        for key in sorted(value):
            _feed(update, key, depth)
            _feed(update, value[key], depth + 1)
    elif isinstance(value, list):
        update(b"a%d:" % len(value))
        for item in value:
            _feed(update, item, depth + 1)
    elif isinstance(value, str):
        text = value.encode()
        update(b"s%d:%b" % (len(text), text))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        update(b"d" + struct.pack("<d", value + 0.0))  # adding zero drops the sign of -0.0
    else:
        update({None: b"n", True: b"t", False: b"f"}[value])  # type: ignore[index]


def _open_envelope(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_FILE_BYTES:
        raise ModelFileError(f"a model file has at most {MAX_FILE_BYTES} bytes, got {len(data)}")
    try:
        document = orjson.loads(data.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise ModelFileError(
            f"the model file is cut short or is not JSON ({error}): copy it again"
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(
            f'this is not a model file, as it lacks "format": "{FORMAT}": give the file that '
            "fitting a model wrote"
        )
    version, kind = document.get("format_version"), document.get("kind")
    if type(version) is not int or version < 1:
        raise _damaged(f"format_version is {reprlib.repr(version)}")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"the model file has format version {version}, newer than the {FORMAT_VERSION} that "
            "this Brothwatch reads: upgrade Brothwatch"
        )
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ModelFileError(
            f"the model file is of kind {reprlib.repr(kind)}, but this Brothwatch knows only "
            f"{', '.join(_KINDS)}: upgrade Brothwatch"
        )
    return document


def _damaged(cause: str) -> ModelFileError:
    return ModelFileError(f"the model file is damaged; copy or fit it again. Cause: {cause}")
