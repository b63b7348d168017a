"""How good batches evolve, whether a batch follows them, and how it will end."""

from brothwatch_models.trajectory.baseline import BatchSummary
from brothwatch_models.trajectory.checking import Checked, Excursion, check_batch
from brothwatch_models.trajectory.drift import Drift, judge_drift
from brothwatch_models.trajectory.fitting import fit_trajectory
from brothwatch_models.trajectory.model import SPECTRUM, Trajectory
from brothwatch_models.trajectory.monitor import Monitor
from brothwatch_models.trajectory.outcome import Forecaster, Outcome
from brothwatch_models.trajectory.outcome_fitting import fit_outcome
from brothwatch_models.trajectory.records import BatchData, Contribution, Row, Step, Verdict

__all__ = [
    "SPECTRUM",
    "BatchData",
    "BatchSummary",
    "Checked",
    "Contribution",
    "Drift",
    "Excursion",
    "Forecaster",
    "Monitor",
    "Outcome",
    "Row",
    "Step",
    "Trajectory",
    "Verdict",
    "check_batch",
    "fit_outcome",
    "fit_trajectory",
    "judge_drift",
]
