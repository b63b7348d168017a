"""The five methods: their settings, and one call that fits any of them."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import Field, ValidationError, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.decomposition.bases import MAX_COMPONENTS, MAX_SIDE, Basis, Map, Trilinear
from brothwatch_models.decomposition.mcr import fit_mcr
from brothwatch_models.decomposition.parafac import Landscapes, Trial
from brothwatch_models.decomposition.pca import fit_pca
from brothwatch_models.decomposition.robust import fit_robust
from brothwatch_models.decomposition.som import fit_som
from brothwatch_models.document import FROM_LIST, Document
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Dark, MaskScatter
from brothwatch_models.preprocessing.chain import MAX_STEPS
from brothwatch_models.validation import explain

MethodName = Literal["pca", "robust_pca", "parafac", "mcr", "som"]
TITLES = {
    "pca": "PCA",
    "robust_pca": "Robust PCA",
    "parafac": "PARAFAC",
    "mcr": "MCR-ALS",
    "som": "Self-organising map",
}
METHODS: tuple[MethodName, ...] = get_args(MethodName)
ADDITIVE = ("parafac", "mcr")

# Noise and an imperfect blank make some values negative, but never this share of the squares.
_MOST_NEGATIVE = 0.1

_Side = Annotated[int, Field(ge=2, le=MAX_SIDE)]
Grid = Annotated[tuple[_Side, _Side], FROM_LIST]


class Method(Document):
    """How to decompose. What is left out is chosen from the spectra.

    Attributes
    ----------
    grid : (int, int)
        The rows and columns of a `som`, which has no `components`.
    """

    kind: MethodName = "pca"
    components: int | None = Field(default=None, ge=1, le=MAX_COMPONENTS)
    grid: Grid | None = None
    seed: int = Field(default=0, ge=0, lt=2**53)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind == "som" and self.components:
            raise ValueError("a som has no components: give its size as grid")
        if self.kind != "som" and self.grid:
            raise ValueError(f"only a som has a grid: give {self.kind} its components")
        return self

    def after(self, steps: Sequence[AnyStep], axis: Axis) -> tuple[AnyStep, ...]:
        """The steps to run before it. PARAFAC never sees scatter, which is not trilinear."""
        masked = any(isinstance(step, MaskScatter) for step in steps)
        if masked or self.kind != "parafac" or axis.kind != "pairs":
            return tuple(steps)
        if len(steps) == MAX_STEPS:
            raise InputError(f"parafac adds mask_scatter to the {MAX_STEPS} steps: remove one")
        first = int(Dark() in steps)
        return (*steps[:first], MaskScatter(), *steps[first:])


def method_of(
    axis: Axis | None,
    kind: str | None = None,
    components: int | None = None,
    grid: Sequence[int] | None = None,
    seed: int = 0,
) -> Method:
    """From options. By default a `som` if there is a grid, `parafac` for pairs, or `pca`."""
    kind = kind or ("som" if grid else "parafac" if axis and axis.kind == "pairs" else "pca")
    if kind not in METHODS:
        raise InputError(f"there is no method {kind!r}: name one of {', '.join(METHODS)}")
    try:
        return Method.model_validate(
            {"kind": kind, "components": components, "grid": grid, "seed": seed}
        )
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


class Learned(NamedTuple):
    """A basis, with the rest of a `RobustFit`, or each count of PARAFAC components tried."""

    basis: Basis
    variances: FloatArray | None = None
    distances: FloatArray | None = None
    trials: tuple[Trial, ...] = ()


def fit_basis(method: Method, x: FloatArray, axis: Axis, most: int = MAX_COMPONENTS) -> Basis:
    """The basis for preprocessed rows of shape (n_rows, len(axis))."""
    return learn(method, x, axis, most=most).basis


def learn(
    method: Method,
    x: FloatArray,
    axis: Axis,
    like: Basis | None = None,
    tick: Callable[[], None] = lambda: None,
    most: int = MAX_COMPONENTS,
) -> Learned:
    """Fit a method. Only `parafac` takes missing values, as NaN.

    With `like`, the basis is of that one's size, and PARAFAC starts from it. `tick` is called
    often, and may raise to cancel. No more than `most` components are chosen.
    """
    count = like.count if like else method.components
    # All but PARAFAC need a row to spare, for their centre or to be unique.
    most = max(min(len(x) - 1 - (method.kind != "parafac"), x.shape[1] - 1, most), 1)
    _check(method, x, axis)
    if method.kind == "pca":
        return Learned(fit_pca(x, count, most))
    if method.kind == "robust_pca":
        return Learned(*fit_robust(x, count, most, method.seed))
    if method.kind == "mcr":
        return Learned(fit_mcr(x, count, most, tick))
    if method.kind == "som":
        return Learned(fit_som(x, like.grid if isinstance(like, Map) else method.grid))
    landscapes = Landscapes(x, axis.points, tick)
    if isinstance(like, Trilinear):
        return Learned(landscapes.refit(like))
    if count:
        only = landscapes.fit(count, method.seed)
        return Learned(only.basis, trials=(only,))
    chosen, trials = landscapes.choose(most, method.seed)
    return Learned(chosen.basis, trials=tuple(trials))


def _check(method: Method, x: FloatArray, axis: Axis) -> None:
    if method.kind == "parafac" and axis.kind != "pairs":
        raise InputError(
            f"parafac needs excitation-emission pairs, but the axis is {axis}: use pca or mcr"
        )
    highest, lowest = np.fmax.reduce(x), np.fmin.reduce(x)
    if not np.nanmax(highest - lowest) > 1e-12 * np.nanmax(np.abs(highest)):
        raise InputError("after preprocessing, all the spectra are the same: give some that differ")
    if method.kind in ADDITIVE and np.nanmin(lowest) < 0:
        negative = float(np.sum(x[x < 0] ** 2) / np.nansum(x**2))
        if negative > _MOST_NEGATIVE:
            raise InputError(
                f"{method.kind} adds up spectra that are never negative, but negative values hold "
                f"{negative:.0%} of these: remove steps such as a derivative, snv, autoscale or "
                "difference, or use pca"
            )
