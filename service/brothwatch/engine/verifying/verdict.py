"""What recomputing has found."""

from collections import Counter, defaultdict
from typing import Any

from brothwatch.engine.clock import to_text
from brothwatch.store.records import Header, Span

MOST_LISTED = 100

# Why a measurement's outputs could not be recomputed. None of these counts as verified.
CAUSES = {
    "spectra_deleted": "their spectra have been deleted by retention",
    "results_deleted": "their results have been deleted by retention",
    "inputs_deleted": "they rest on measurements that retention has deleted",
    "not_scored_yet": "a model has yet to score them",
    "model_failed": "a model failed on them, or earlier in their batch",
    "computed_otherwise": "a release before 0.3.0 computed their advice or forecast in another way",
    "order_unknown": "they depend on an order of changes that a release before 0.3.0 did not keep",
}


class Verdict:
    """Faults, and by reactor and batch how many measurements have come to each end."""

    def __init__(self) -> None:
        self.faults: list[dict[str, Any]] = []
        self.fault_count = 0
        self.counts: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        # Of the measurements not yet counted, those with a fault or one of the causes.
        self.marks: dict[int, str] = {}

    def fault(self, header: Header, problem: str, **about: Any) -> None:
        """`about` may have the `deployment`, and the `name` with its two values."""
        self.marks[header.id] = "faulty"
        time, deployment = to_text(header.time), about.get("deployment")
        where = f"measurement {header.id} ({header.instrument}, {time}), revision {header.revision}"
        where += f", deployment {deployment}" if deployment else ""
        known = {"measurement": header.id, "instrument": header.instrument, "time": time}
        self._add({"message": f"{where}: {problem}", **known, "revision": header.revision, **about})

    def missing(self, first: int, last: int) -> None:
        which = (
            f"measurement {first} has" if first == last else f"measurements {first} to {last} have"
        )
        self._add({"message": f"{which} been removed", "measurement": first})

    def unreadable(self, span: Span, error: Exception) -> None:
        since = f" from {to_text(span.start)}" if (span.start or 0) > 0 else ""
        self._add({"message": f"the rows of {span.reactor}{since} cannot be read: {error!r}"})

    def doubt(self, header: Header, cause: str) -> None:
        self.marks.setdefault(header.id, cause)

    def _add(self, fault: dict[str, Any]) -> None:
        self.fault_count += 1
        if len(self.faults) < MOST_LISTED:
            self.faults.append(fault)

    def to_json(self) -> dict[str, Any]:
        batches = [
            {"reactor": reactor, "batch": batch, **_counts_json(counts)}
            for (reactor, batch), counts in self.counts.items()
        ]
        total = _counts_json(sum(self.counts.values(), Counter[str]()))
        return total | {"fault_count": self.fault_count, "faults": self.faults, "batches": batches}


def _counts_json(counts: Counter[str]) -> dict[str, Any]:
    return {
        "measurements": counts.total(),
        **{end: counts[end] for end in ("verified", "faulty", "without_output")},
        "not_recomputed": {cause: counts[cause] for cause in CAUSES if counts[cause]},
    }
