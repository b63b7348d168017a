"""Partial least squares, and its cross-validation."""

from brothwatch_models.regression.cross_validation import HeldOut, assign_folds, cross_validate
from brothwatch_models.regression.pls import MAX_COMPONENTS, PLSFit, fit_pls

__all__ = ["MAX_COMPONENTS", "HeldOut", "PLSFit", "assign_folds", "cross_validate", "fit_pls"]
