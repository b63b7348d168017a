"""The steps and regressions as scikit-learn estimators.

They run the same code as a model does. They are kept apart so that scoring need not import
scikit-learn, which takes seconds and over 100 MB.

A step that works along the axis takes it as `axis`: an `Axis`, or the points of a line. Without
it, the columns are points 0, 1, 2, ... After a `Regions`, pass its `output_axis()`, so that a
filter does not run across the gap between two ranges.

A step that looks back takes the rows in time order, as one batch. For several, put a number for
the batch in the first column and set `batch_column`, so that it follows the rows into every fold.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from brothwatch_models import preprocessing
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.batch_reader import batch_rows
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Chain, missing_points
from brothwatch_models.regression import fit_pls
from brothwatch_models.validation import explain

AxisLike = Axis | ArrayLike | None

_STEP: TypeAdapter[AnyStep] = TypeAdapter(AnyStep)


class _Step(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A chain of one step. A row that the step cannot handle comes out as NaN."""

    kind: ClassVar[str]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to spectra of shape (n_rows, n_points)."""
        self._fit(validate_data(self, X, dtype=np.float64, ensure_all_finite=False))
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Preprocess spectra of shape (n_rows, n_points)."""
        spectra = self._validated(X)
        return self.chain_.transform(_readable(spectra, self.chain_), self._dark())

    def output_axis(self) -> Axis:
        """The points that come out, for the `axis` of a later step."""
        if hasattr(self, "chain_"):
            return self.chain_.layout.axis
        if (axis := getattr(self, "axis", None)) is None:
            raise InputError(f"the {self.kind} step has no axis: give one, or fit it first")
        return Chain.outline(_as_axis(axis, 0), [self._settings()]).layout.axis

    def _fit(self, spectra: FloatArray) -> None:
        axis = _as_axis(getattr(self, "axis", None), spectra.shape[1])
        if len(axis) != spectra.shape[1]:
            raise InputError(f"the axis has {axis}, but the spectra have {spectra.shape[1]}")
        steps = [self._settings()]
        left_out = missing_points(steps, spectra) if self.kind == "missing_pairs" else []
        _readable(spectra, Chain.outline(axis, steps, left_out))
        self.chain_: Chain = Chain.fit(axis, steps, spectra, left_out=left_out)

    def _validated(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        checked = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, reset=False)
        return np.asarray(checked)

    def _dark(self) -> FloatArray | None:
        return None

    def _settings(self) -> AnyStep:
        # Parameter searches hand over NumPy's numbers.
        settings = {
            name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for name, value in self.get_params(deep=False).items()
            if name not in ("axis", "dark", "batch_column")
        }
        try:
            return _STEP.validate_python({"kind": self.kind, **settings})
        except ValidationError as error:
            raise InputError(explain(error.errors())) from None


def _readable(spectra: FloatArray, chain: Chain) -> FloatArray:
    """Only the points that a step reads need be there."""
    if len(lacking := np.argwhere(~np.isfinite(spectra) & chain.reads)):
        row, at = lacking[0]
        raise InputError(
            f"row {row} has NaN or infinity at {chain.axis.labels[at]}: remove the row, or leave "
            "the point out with an earlier step"
        )
    return spectra


def _as_axis(axis: AxisLike, n_points: int) -> Axis:
    if isinstance(axis, Axis):
        return axis
    return Axis.line(np.arange(n_points) if axis is None else axis)


class Regions(_Step):
    """Keep the points within `ranges`, ends included."""

    kind = "regions"

    def __init__(self, ranges: Sequence[Sequence[float]], axis: AxisLike = None) -> None:
        self.ranges, self.axis = ranges, axis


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


class MaskScatter(_Step):
    __doc__ = preprocessing.MaskScatter.__doc__
    kind = "mask_scatter"

    def __init__(
        self,
        axis: Axis,
        rayleigh: float = 15.0,
        second_order: float = 15.0,
        raman: float = 10.0,
        raman_shift: float = 3400.0,
        keep_channel: bool = False,
    ) -> None:
        self.axis, self.rayleigh, self.second_order = axis, rayleigh, second_order
        self.raman, self.raman_shift, self.keep_channel = raman, raman_shift, keep_channel


class EmissionSmoothing(_Step):
    __doc__ = preprocessing.EmissionSmoothing.__doc__
    kind = "emission_smoothing"

    def __init__(self, axis: Axis, width: float = 20.0) -> None:
        self.axis, self.width = axis, width


class DropPairs(_Step):
    __doc__ = preprocessing.DropPairs.__doc__
    kind = "drop_pairs"

    def __init__(
        self, axis: Axis, pairs: Sequence[Sequence[float]] = (), excitations: Sequence[float] = ()
    ) -> None:
        self.axis, self.pairs, self.excitations = axis, pairs, excitations


class MissingPairs(_Step):
    __doc__ = preprocessing.MissingPairs.__doc__
    kind = "missing_pairs"

    def __init__(self, axis: Axis, share: float = 0.05) -> None:
        self.axis, self.share = axis, share


BatchColumn = Literal["drop", "keep"] | None


class _LookBack(_Step):
    """With `batch_column`, column 0 numbers the batches; `"keep"` hands it to the next step."""

    batch_column: BatchColumn

    def _fit(self, spectra: FloatArray) -> None:
        if self.batch_column not in ("drop", "keep", None):
            raise InputError(f'batch_column is {self.batch_column!r}: give "drop", "keep" or None')
        super()._fit(spectra[:, 1:] if self.batch_column else spectra)

    @np.errstate(all="ignore")
    def transform(self, X: ArrayLike) -> FloatArray:
        """Preprocess whole batches, each from its start and in time order."""
        table = self._validated(X)
        spectra = _readable(table[:, 1:] if self.batch_column else table, self.chain_)
        batches = table[:, 0] if self.batch_column else np.zeros(len(table))
        output = np.full(spectra.shape, np.nan)
        for rows in batch_rows(batches.tolist(), None, len(table)):
            past = self.chain_.new_batch
            for row in rows:
                past, output[row] = self.chain_.advance(past, spectra[row])
        return np.column_stack([batches, output]) if self.batch_column == "keep" else output


class Difference(_LookBack):
    __doc__ = preprocessing.Difference.__doc__
    kind = "difference"

    def __init__(self, first: int = 3, batch_column: BatchColumn = None) -> None:
        self.first, self.batch_column = first, batch_column


class Ratio(_LookBack):
    __doc__ = preprocessing.Ratio.__doc__
    kind = "ratio"

    def __init__(
        self, first: int = 3, floor: float = 0.01, batch_column: BatchColumn = None
    ) -> None:
        self.first, self.floor, self.batch_column = first, floor, batch_column


class RunningMean(_LookBack):
    __doc__ = preprocessing.RunningMean.__doc__
    kind = "running_mean"

    def __init__(self, window: int = 3, batch_column: BatchColumn = None) -> None:
        self.window, self.batch_column = window, batch_column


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
