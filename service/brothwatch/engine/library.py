"""Stored models and axes in their working form. Both are immutable, so they can be cached."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from brothwatch.engine.errors import NotFoundError
from brothwatch.store import Snapshot
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import Model, load_model

T = TypeVar("T")
M = TypeVar("M", bound=Model)


class Recent:
    """The values most recently asked for, up to a count. Safe for several threads."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                value: T = self._values[key]
                return value
        value = make()
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value


class Library:
    def __init__(self) -> None:
        self._models = Recent(16)
        # Those that the writer scores with, once read. No other model pushes them out.
        self.pinned: dict[str, Model | None] = {}
        self._axes = Recent(128)
        self.scorers = Recent(16)

    def pin(self, model_ids: Iterable[str]) -> None:
        self.pinned = {each: self.pinned.get(each) for each in model_ids}

    def model(self, store: Snapshot, model_id: str) -> Model:
        pinned = self.pinned
        model = pinned.get(model_id) or self._models.get(
            model_id, lambda: load_model(model_file(store, model_id))
        )
        if model_id in pinned:
            pinned[model_id] = model
        return model

    def model_of(self, store: Snapshot, model_id: str, kind: type[M]) -> M:
        model = self.model(store, model_id)
        if not isinstance(model, kind):
            raise InputError(f"model {model_id} is of kind {model.kind}: this needs a {kind.kind}")
        return model

    def axis(self, store: Snapshot, digest: str) -> Axis:
        return self._axes.get(digest, lambda: Axis.from_json(store.axis(digest)))


def model_file(store: Snapshot, model_id: str) -> bytes:
    content = store.model_file(model_id)
    if content is None:
        raise unknown_model(model_id)
    return content


def unknown_model(model_id: str) -> NotFoundError:
    return NotFoundError(f"there is no model {model_id!r}: upload it, and use the id in the answer")
