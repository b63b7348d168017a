"""An instrument's newest result, aged by the service's clock."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brothwatch.engine import freshness
from brothwatch.engine.clock import SECOND, parse_time, to_micros, to_text
from brothwatch.engine.health import driver_report, health_json
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument
from brothwatch.engine.results import Result, read_results, was_left_out
from brothwatch.engine.state import instrument_scope, live_header
from brothwatch.store import Snapshot
from brothwatch.store.records import Header, StoredInstrument
from brothwatch_models.axis import Axis
from brothwatch_models.quality import Quality, worst

Given = tuple[Header, Result]


class Newest:
    """An instrument's newest result, and what time and the instrument's health hold against it."""

    def __init__(
        self,
        instrument: Instrument,
        axis: Axis | None,
        newest: Given | None,
        earlier: Mapping[int, Given],
        checkpoints: Mapping[str, Any],
        stored: StoredInstrument | None,
        now: int,
    ) -> None:
        self.instrument, self.axis = instrument, axis
        self.header = newest[0] if newest else None
        self.result = newest[1] if newest else None
        self.report = health_json(instrument, checkpoints, stored)
        self.now, self._doubts = now, []
        said = (driver_report(instrument, checkpoints) or {}).get("health")
        if self.report["out_of_service"]:
            self._doubts = [self.report["message"]]
        elif said not in (None, "normal", "maintenance_required"):
            self._doubts = [f"the instrument's health is {said}"]
        self._failed = self.report["health"] == "failure" and not self._doubts
        if (self.report["spool"] or {}).get("waiting"):
            self._doubts.append("catching up: newer measurements wait in the spool")
        self._variables = {
            name: (served, self.header)
            for name, served in (self.result or {}).get("variables", {}).items()
        }
        # A variable that the newest measurement left out stands as it was last given.
        for name, last in checkpoints.get("left_out", {}).items():
            if name in self._variables and last["result"] in earlier:
                given, result = earlier[last["result"]]
                if (
                    served := result["variables"].get(name)
                ) and given.reactor == instrument.reactor:
                    self._variables[name] = (served, given)

    def take(self, result: Result) -> bool:
        """Move on to the next result. False, with nothing changed, if that takes the store."""
        if self.header is None:
            return False
        receipt = result["measurement"]
        header = self.header._replace(
            id=result["id"],
            time=to_micros(parse_time(result["time"])),
            quality=receipt["quality"],
            details={"reasons": receipt["reasons"]},
        )
        if any(was_left_out(header, served) for served in result["variables"].values()):
            return False
        self.header, self.result = header, result
        self._variables = {name: (served, header) for name, served in result["variables"].items()}
        return True

    def changes_at(self) -> Iterator[int]:
        headers = (self.header, *(given for _, given in self._variables.values()))
        for time in {each.time for each in headers if each}:
            yield from (time + age for age in freshness.ages_of_change(self.instrument.max_age))

    def _standing(self, header: Header | None) -> dict[str, Any]:
        """How far a measurement stands for now."""
        standing = by_age(header and header.time, self.instrument.max_age, self.now)
        if self._doubts:
            standing["quality"] = worst(standing["quality"], "uncertain")
            standing["reasons"] += self._doubts
        return standing

    def doubt(self, output: dict[str, Any]) -> None:
        """Hold the instrument's state against an output that rests on its earlier measurements."""
        if self._doubts:
            reasons = [f"{self.instrument.id}: {each}" for each in self._doubts]
            for part, values in output.items():
                for served in [values] if part == "trajectory" else values.values():
                    served["quality"] = worst(served["quality"], "uncertain")
                    served["reasons"] = [*served["reasons"], *reasons]

    def aged(
        self, served: Mapping[str, Any], blank: Mapping[str, Any], header: Header | None
    ) -> dict[str, Any]:
        """A value of a measurement as it stands now. `blank` overwrites an expired one."""
        return aged_value(served, blank, self._standing(header)) | {
            "instrument": self.instrument.id
        }

    def to_json(self) -> dict[str, Any]:
        header, standing = self.header, self._standing(self.header)
        return {
            "id": self.instrument.id,
            "reactor": self.instrument.reactor,
            "driver": self.instrument.driver,
            **self.report,
            **standing,
            "max_age_s": self.instrument.max_age / SECOND,
            "quality": "bad"
            if self._failed or not header
            else worst(standing["quality"], header.quality),
            "reasons": standing["reasons"] + (header.detail("reasons", []) if header else []),
            "result": header.id if header else None,
            "variables": {
                name: self.aged(served, {"value": None}, given)
                for name, (served, given) in self._variables.items()
            },
        }


def by_age(time: int | None, max_age: int, now: int) -> dict[str, Any]:
    age = None if time is None else now - time
    quality: Quality = "bad"
    reasons = ["the instrument has sent no measurement yet"]
    if age is not None:
        quality = freshness.quality_by_age(max_age, age)
        reasons = [] if quality == "good" else [_why_not_current(age, max_age)]
    return {
        "quality": quality,
        "reasons": reasons,
        "measured_at": to_text(time),
        "age_s": None if age is None else max(age, 0) / SECOND,
    }


def _why_not_current(age: int, max_age: int) -> str:
    if age < 0:
        return f"its time is {-age / SECOND:.0f} s ahead: the service's clock has been set back"
    return f"stale: {age / SECOND:.0f} s old, {max_age / SECOND:g} s allowed"


def aged_value(
    served: Mapping[str, Any], blank: Mapping[str, Any], standing: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        **served,
        **(blank if standing["quality"] == "bad" else {}),
        **standing,
        "quality": worst(served["quality"], standing["quality"]),
        "reasons": list(dict.fromkeys([*standing["reasons"], *served["reasons"]])),
    }


def newest_of(
    store: Snapshot, library: Library, instruments: Sequence[Instrument], now: int
) -> dict[str, Newest]:
    """By instrument, in as many queries for a hundred as for one."""
    ids = [each.id for each in instruments]
    scopes = store.states_of([instrument_scope(each) for each in ids])
    stored = {each.id: each for each in store.records(StoredInstrument, id=ids)}
    newest = [live_header(store, h.instrument) if h.imported else h for h in store.newest_of(ids)]
    headers = {header.instrument: header for header in newest if header}
    left_out = [last for own in scopes.values() for last in own.get("left_out", {}).values()]
    needed = [*headers.values(), *store.headers_of({e["result"] for e in left_out if e["result"]})]
    results = read_results(store, library, needed)
    given = {header.id: (header, result) for header, result in zip(needed, results, strict=True)}
    found = {}
    for each in instruments:
        header = headers.get(each.id)
        own = given[header.id] if header and header.reactor == each.reactor else None
        axis = each.axis or (own and library.axis(store, own[0].axis))
        checkpoints = scopes[instrument_scope(each.id)]
        found[each.id] = Newest(each, axis, own, given, checkpoints, stored.get(each.id), now)
    return found
