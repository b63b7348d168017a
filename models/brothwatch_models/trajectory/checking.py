"""A finished batch, run through the monitor that watches live ones."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from brothwatch_models.axis import Axis
from brothwatch_models.trajectory.backtest import TUNNEL_SD
from brothwatch_models.trajectory.baseline import BatchSummary
from brothwatch_models.trajectory.model import Trajectory
from brothwatch_models.trajectory.records import BatchData, Contribution, Verdict

AlarmKind = Literal["tunnel", "deviation"]


@dataclass(frozen=True)
class Excursion:
    """An alarm, as it was at the row that raised it."""

    kind: AlarmKind
    row: int
    time: float
    value: float
    limit: float
    message: str
    uncertain: bool
    contributions: list[Contribution]


@dataclass
class Checked:
    """Each row's output, each alarm in the order in which they were raised, and the summary."""

    batch: str
    outputs: list[dict[str, Any]]
    alarms: list[Excursion]
    summary: BatchSummary

    def first(self, kind: AlarmKind) -> Excursion | None:
        return next((alarm for alarm in self.alarms if alarm.kind == kind), None)

    @property
    def judged(self) -> bool:
        """Whether the deviation ever had a value. If not, having no alarm says nothing."""
        return any(output["deviation"] is not None for output in self.outputs)

    def qualities(self) -> dict[str, int]:
        counts = Counter(output["quality"] for output in self.outputs)
        return {quality: counts[quality] for quality in ("good", "uncertain", "bad")}

    def reasons(self) -> dict[str, int]:
        """How many rows were not `good` for each reason, the commonest first."""
        return dict(Counter(r for output in self.outputs for r in output["reasons"]).most_common())


def check_batch(
    model: Trajectory, batch: BatchData, *, k: float = TUNNEL_SD, axis: Axis | None = None
) -> Checked:
    """`axis` is that of the batch's spectra, if it is not the model's."""
    monitor, outputs, alarms = model.monitor(k=k), [], []
    active = {"tunnel": False, "deviation": False}
    for number, row in enumerate(batch.rows(axis)):
        step = monitor.step(row)
        outputs.append(step.output)
        verdicts: dict[AlarmKind, Verdict | None] = {
            "tunnel": step.tunnel,
            "deviation": step.deviation,
        }
        for kind, verdict in verdicts.items():
            if verdict is None:
                continue
            if verdict.abnormal and not active[kind]:
                found = (verdict.value, verdict.limit, verdict.message, verdict.uncertain)
                alarms.append(Excursion(kind, number, row.time, *found, verdict.contributions()))
            active[kind] = verdict.abnormal or (active[kind] and verdict.uncertain)
    return Checked(batch.id, outputs, alarms, monitor.summary())
