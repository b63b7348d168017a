"""Calibrations: models that turn a spectrum into concentrations."""

from brothwatch_models.calibration.fitting import calibrate
from brothwatch_models.calibration.model import Calibration
from brothwatch_models.calibration.prediction import Explanation, Prediction
from brothwatch_models.calibration.scorer import Scorer
from brothwatch_models.calibration.target import Member, Target

__all__ = ["Calibration", "Explanation", "Member", "Prediction", "Scorer", "Target", "calibrate"]
