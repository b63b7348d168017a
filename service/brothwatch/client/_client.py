"""The calls that a script most often makes, with their types."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from brothwatch.client._calls import Calls, route
from brothwatch.client._stream import Stream
from brothwatch.client._types import Alarm, Batch, Deployment, Instrument, Latest, Reactor, Result
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

# With a zone. Text is ISO 8601.
Time = datetime | str


class Client(Calls):
    """A service at `url`, or the active one of several.

    `ca_file` names the certificates to trust in place of the system's.
    A call that is refused raises `ServiceError`. For calls with no method of their own, use `get`,
    `items`, `post`, `patch`, `put` and `delete` with their path.
    """

    def reactors(self) -> list[Reactor]:
        return list(self.items("/reactors"))

    def instruments(self) -> list[Instrument]:
        return list(self.items("/instruments"))

    def latest(self, reactor: str) -> Latest:
        """The live values, which age. Use a value only with its `quality`."""
        return cast(Latest, self.get(route("reactors", reactor, "latest")))

    def push(
        self,
        instrument: str,
        time: Time,
        values: "ArrayLike | Mapping[str, float | None]",
        **more: Any,
    ) -> Result:
        """Store and score a measurement. Repeating it is safe. NaN is a missing value."""
        path = route("instruments", instrument, "measurements")
        return cast(Result, self.post(path, {"time": time, "values": _labelled(values), **more}))

    def results(
        self,
        batch: str | None = None,
        *,
        reactor: str | None = None,
        instrument: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
    ) -> "pd.DataFrame":
        """Results with `start <= time < end`, indexed by time in UTC, with the CSV's columns."""
        from brothwatch.client._frames import results_frame

        named = _given(batches=batch, reactors=reactor, instruments=instrument)
        if len(named) != 1:
            raise InputError(f"got {len(named)} of batch, reactor and instrument: give one")
        path = route(*named.popitem(), "results.csv")
        return results_frame(self.download(path, "text/csv", **{"from": start, "to": end}))

    def samples(self, batch: str) -> "pd.DataFrame":
        """A batch's laboratory values by draw time, each with a column `NAME_unit`.

        A result such as `< 10` is no number, and is missing here.
        """
        import pandas as pd

        found = [s for s in self.items(route("batches", batch, "samples")) if not s["withdrawn"]]
        return pd.DataFrame(
            [{f"{n}_unit": s["units"].get(n) for n in s["values"]} | s["values"] for s in found],
            pd.to_datetime([s["time"] for s in found], utc=True, format="ISO8601").rename("time"),
        ).sort_index(axis="columns")

    def batches(self, reactor: str | None = None, product: str | None = None) -> list[Batch]:
        return list(self.items("/batches", reactor=reactor, product=product, voided=False))

    def start_batch(
        self, batch: str, reactor: str, started_at: Time | None = None, **more: Any
    ) -> Batch:
        wished = _given(id=batch, reactor=reactor, started_at=started_at, **more)
        return cast(Batch, self.post("/batches", wished))

    def end_batch(self, batch: str, ended_at: Time | None = None) -> Batch:
        return cast(Batch, self.post(route("batches", batch, "end"), _given(ended_at=ended_at)))

    def alarms(
        self,
        state: str | Sequence[str] | None = None,
        reactor: str | None = None,
        batch: str | None = None,
    ) -> list[Alarm]:
        """Newest first."""
        return list(self.items("/alarms", state=state, reactor=reactor, batch=batch))

    def acknowledge(self, alarm: int, comment: str | None = None) -> Alarm:
        return cast(Alarm, self.post(f"/alarms/{alarm:d}/acknowledge", _given(comment=comment)))

    def shelve(self, alarm: int, duration_s: float, comment: str | None = None) -> Alarm:
        shelf = _given(duration_s=duration_s, comment=comment)
        return cast(Alarm, self.post(f"/alarms/{alarm:d}/shelve", shelf))

    def upload_model(self, model: str | Path | bytes) -> str:
        """Store a model file, given by its path or its content. Returns its id."""
        content = model if isinstance(model, bytes) else Path(model).read_bytes()
        return str(self.upload("/models", content, "application/octet-stream")["id"])

    def deploy(
        self,
        model: str,
        instrument: str | None = None,
        mode: Literal["live", "shadow"] = "live",
        **more: Any,
    ) -> Deployment:
        wished = _given(model=model, instrument=instrument, mode=mode, **more)
        return cast(Deployment, self.post("/deployments", wished))

    def stream(
        self, after: int | None = None, reactor: str | None = None, patience_s: float | None = None
    ) -> Stream:
        """The events after the id `after`: 0 is the beginning, and None the moment of this call.

        It tries to resume for ever, or raises once the service has been away for `patience_s`.
        """
        if after is None:
            after = self.get("/alarms", limit=1)["event_id"]
        urls = sorted(self._urls, key=lambda each: each != self._url)
        return Stream(urls, self._authorization, self._trust, after, reactor, patience_s)


def _labelled(values: Any) -> Any:
    """A Series of named variables goes by name, since its order need not be the instrument's."""
    if not hasattr(values, "to_dict"):
        return values
    from brothwatch_drivers.formats.labels import label_parts

    named = any(isinstance(each, str) and not label_parts(each) for each in values.index)
    return values.to_dict() if named else values


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
