"""The steps and regressions as scikit-learn estimators.

They run the same code as a model does. They are kept apart so that scoring need not import
scikit-learn, which takes seconds and over 100 MB.

A step that works along the axis takes it as `axis`: an `Axis`, or the points of a line. Without
it, the columns are points 0, 1, 2, ... After a `Regions`, pass its `output_axis()`, so that a
filter does not run across the gap between two ranges.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from brothwatch_models import preprocessing
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Chain
from brothwatch_models.regression import fit_pls
from brothwatch_models.validation import explain

AxisLike = Axis | ArrayLike | None

_STEP: TypeAdapter[AnyStep] = TypeAdapter(AnyStep)


class _Step(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A chain of one step. A row that the step cannot handle comes out as NaN."""

    kind: ClassVar[str]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to spectra of shape (n_rows, n_points)."""
        spectra = validate_data(self, X, dtype=np.float64)
        axis = _as_axis(getattr(self, "axis", None), spectra.shape[1])
        if len(axis) != spectra.shape[1]:
            raise InputError(f"the axis has {axis}, but the spectra have {spectra.shape[1]}")
        self.chain_ = Chain.fit(axis, [self._settings()], spectra)
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Preprocess spectra of shape (n_rows, n_points)."""
        check_is_fitted(self)
        return self.chain_.transform(
            validate_data(self, X, dtype=np.float64, reset=False), self._dark()
        )

    def _dark(self) -> FloatArray | None:
        return None

    def _settings(self) -> AnyStep:
        # Parameter searches hand over NumPy's numbers.
        settings = {
            name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for name, value in self.get_params(deep=False).items()
            if name not in ("axis", "dark")
        }
        try:
            return _STEP.validate_python({"kind": self.kind, **settings})
        except ValidationError as error:
            raise InputError(explain(error.errors())) from None


def _as_axis(axis: AxisLike, n_points: int) -> Axis:
    if isinstance(axis, Axis):
        return axis
    return Axis.line(np.arange(n_points) if axis is None else axis)


class Regions(_Step):
    """Keep the points within `ranges`, ends included."""

    kind = "regions"

    def __init__(self, ranges: Sequence[Sequence[float]], axis: AxisLike = None) -> None:
        self.ranges, self.axis = ranges, axis

    def output_axis(self) -> Axis:
        """The points that are kept, for the `axis` of a later step."""
        if self.axis is None:
            raise InputError("the regions have no axis: give one")
        return Chain(_as_axis(self.axis, 0), [self._settings()]).layout.axis


class Savgol(_Step):
    __doc__ = preprocessing.Savgol.__doc__
    kind = "savgol"

    def __init__(
        self, window: int = 15, order: int = 2, derivative: int = 0, axis: AxisLike = None
    ) -> None:
        self.window, self.order, self.derivative, self.axis = window, order, derivative, axis


class SNV(_Step):
    __doc__ = preprocessing.SNV.__doc__
    kind = "snv"


class MSC(_Step):
    __doc__ = preprocessing.MSC.__doc__
    kind = "msc"


class MeanNormalisation(_Step):
    __doc__ = preprocessing.MeanNormalisation.__doc__
    kind = "mean_normalisation"


class Autoscale(_Step):
    __doc__ = preprocessing.Autoscale.__doc__
    kind = "autoscale"


class Baseline(_Step):
    __doc__ = preprocessing.Baseline.__doc__
    kind = "baseline"

    def __init__(
        self,
        method: str = "asls",
        smoothness: float = 1e6,
        asymmetry: float = 0.01,
        order: int = 2,
        iterations: int = 50,
        tolerance: float = 1e-3,
        axis: AxisLike = None,
    ) -> None:
        self.method, self.smoothness, self.asymmetry = method, smoothness, asymmetry
        self.order, self.iterations, self.tolerance, self.axis = order, iterations, tolerance, axis


class CosmicRays(_Step):
    __doc__ = preprocessing.CosmicRays.__doc__
    kind = "cosmic_rays"

    def __init__(self, window: int = 7, threshold: float = 6.0, axis: AxisLike = None) -> None:
        self.window, self.threshold, self.axis = window, threshold, axis


class Dark(_Step):
    """Subtract one `dark` reading, of shape (n_points,), from every spectrum."""

    kind = "dark"

    def __init__(self, dark: ArrayLike) -> None:
        self.dark = dark

    def _dark(self) -> FloatArray:
        dark = np.asarray(self.dark, dtype=np.float64)
        if dark.shape != (self.n_features_in_,):
            raise InputError(f"dark has shape {dark.shape}: give {self.n_features_in_} values")
        return dark


class PLS(RegressorMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Partial least squares for one target, centred and not scaled.

    Attributes
    ----------
    fit_ : PLSFit
        Means, weights, rotations, loadings and scores.
    n_components_ : int
        `n_components`, or fewer if the data hold fewer.
    coef_ : ndarray of shape (n_points,)
    intercept_ : float
        The prediction is `X @ coef_ + intercept_`.
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to spectra of shape (n_rows, n_points) and references of shape (n_rows,)."""
        spectra, references = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.fit_ = fit_pls(spectra, references, self.n_components)
        self.n_components_, self.coef_ = self.fit_.n_components, self.fit_.coefficients
        self.intercept_ = self.fit_.y_mean - float(self.fit_.x_mean @ self.coef_)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """The predictions, of shape (n_rows,)."""
        spectra = self._checked(X)
        return self.fit_.predict(spectra)

    def transform(self, X: ArrayLike) -> FloatArray:
        """The scores, of shape (n_rows, n_components_)."""
        spectra = self._checked(X)
        return self.fit_.transform(spectra)

    def _checked(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)
