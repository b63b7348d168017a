"""A quadratic surface by least squares, with its coefficients in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from brothwatch_models.arrays import FloatArray, rms
from brothwatch_models.errors import InputError
from brothwatch_models.process.experiments import terms
from brothwatch_models.process.experiments.runs import SAME_SETTING, Runs
from brothwatch_models.process.experiments.surface import Resampled, Surface


@dataclass(frozen=True)
class Quadratic:
    """The terms that were kept, and the coded coefficients of all terms: zero for the others."""

    kept: Sequence[int]
    coefficients: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        return terms.expand(points) @ self.coefficients


@dataclass(frozen=True)
class QuadraticMethod:
    """`selection` names one of `terms.METHODS`."""

    selection: str = "stepwise"
    name = "quadratic"

    def check(self, runs: Runs) -> None:
        """Refuse runs that this way of choosing terms cannot take."""
        if self.selection == "best-subset" and len(runs.factors) > terms.MOST_SUBSET_FACTORS:
            raise InputError(
                f"best subset takes at most {terms.MOST_SUBSET_FACTORS} factors, and there are "
                f"{len(runs.factors)}: choose the terms stepwise"
            )
        if self.selection == "all" and len(terms.estimable(runs.coded)) >= len(runs.values):
            raise InputError(
                f"all terms would pass exactly through the {len(runs.values)} runs: add runs, or "
                "choose the terms stepwise"
            )

    def fit(self, points: FloatArray, values: FloatArray) -> Quadratic:
        """Choose terms and fit them."""
        return _least_squares(points, values, terms.METHODS[self.selection](points, values))

    def resample(
        self, runs: Runs, surface: Quadratic, rmsecv: float, draws: FloatArray, seed: int
    ) -> Resampled:
        """Experiments drawn round the fit of all terms, as a dropped term may yet be real.

        The noise of each is drawn too, since few runs say little about it.
        """
        points, count = runs.coded, len(runs.values)
        every = terms.estimable(points)
        truth = _least_squares(points, runs.values, every) if count - len(every) > 1 else surface
        spare = count - len(truth.kept)
        squares = np.sum((truth(points) - runs.values) ** 2)
        noise = np.sqrt(squares / np.random.default_rng(seed).chisquare(spare, len(draws)))
        if truth is surface:  # What chosen terms leave is too small to stand for the noise.
            noise = np.maximum(noise, rmsecv)
        fits = [self.fit(points, values) for values in truth(points) + noise[:, None] * draws]
        stack = np.array([fit.coefficients for fit in fits])[:, :, None]
        return Resampled(truth, noise, lambda at: (terms.expand(at) @ stack)[..., 0])

    def unused(self, surface: Quadratic, factors: int) -> list[int]:
        """The factors that are in no term."""
        return [factor for factor in range(factors) if 1 + factor not in surface.kept]

    def describe(
        self, runs: Runs, surface: Quadratic, in_folds: Sequence[Quadratic]
    ) -> dict[str, Any]:
        """The coefficients with their 95 % intervals, which take the choice of terms as given."""
        kept, every = list(surface.kept), terms.all_terms(len(runs.factors))
        design = terms.expand(runs.coded)[:, kept]
        residuals, spare = runs.values - surface(runs.coded), len(runs.values) - len(kept)
        inverse = np.linalg.pinv(design)
        change = _to_original(runs)[np.ix_(kept, kept)]
        noise = max(np.sqrt(residuals @ residuals / spare), 1e-12 * runs.values.std())
        values = change @ surface.coefficients[kept]
        errors = noise * np.linalg.norm(change @ inverse, axis=1)
        coded_errors = noise * np.linalg.norm(inverse, axis=1)
        chances = 2 * stdtr(spare, -np.abs(surface.coefficients[kept]) / coded_errors)
        margin, leverage = stdtrit(spare, 0.975), np.sum(design * inverse.T, axis=1)
        shares = [np.mean([at in each.kept for each in in_folds]) for at in range(len(every))]
        return {
            "selection": self.selection,
            "terms": [
                {"term": _name(every[at], runs), "coefficient": float(value)}
                | {"low": float(value - margin * error), "high": float(value + margin * error)}
                | {"coded": float(surface.coefficients[at]), "p": float(chance)}
                | {"kept_in_folds": float(shares[at])}
                for at, value, error, chance in zip(kept, values, errors, chances, strict=True)
            ],
            "dropped": [
                {"term": _name(term, runs), "kept_in_folds": float(shares[at])}
                for at, term in enumerate(every)
                if at not in kept
            ],
            "rmse_loo_fixed_terms": rms(residuals / (1 - leverage))
            if leverage.max() < 1 - 1e-9
            else None,
            "lack_of_fit_p": _lack_of_fit(runs, surface, len(kept)),
        }

    def doubts(self, description: dict[str, Any]) -> Iterator[str]:
        """Reasons not to trust the surface."""
        if (chance := description["lack_of_fit_p"]) is not None and chance < 0.01:
            yield f"the surface misses the runs by more than repeats differ (p = {chance:.1g})"


def confounded(runs: Runs) -> list[str]:
    """The terms whose effect the runs cannot tell from that of others, but by their scatter."""
    every, allowed = terms.all_terms(len(runs.factors)), terms.estimable(runs.coded, SAME_SETTING)
    return [_name(term, runs) for at, term in enumerate(every) if at not in allowed]


def _least_squares(points: FloatArray, values: FloatArray, kept: Sequence[int]) -> Quadratic:
    design = terms.expand(points)
    coefficients = np.zeros(design.shape[1])
    coefficients[list(kept)] = np.linalg.lstsq(design[:, list(kept)], values)[0]
    return Quadratic(kept, coefficients)


def _to_original(runs: Runs) -> FloatArray:
    """The matrix that multiplies out coded terms: a coded factor is x / half - centre / half."""
    every = terms.all_terms(len(runs.factors))
    change = np.zeros((len(every), len(every)))
    for column, term in enumerate(every):
        for takes in product((True, False), repeat=len(term)):
            pairs = list(zip(term, takes, strict=True))
            parts = [(1 if x else -runs.centre[i]) / runs.half_range[i] for i, x in pairs]
            change[every.index(tuple(i for i, x in pairs if x)), column] += np.prod(parts)
    return change


def _name(term: terms.Term, runs: Runs) -> str:
    names = [runs.factors[factor] for factor in term]
    return f"{names[0]}^2" if len(set(term)) < len(term) else " * ".join(names) or "constant"


def _lack_of_fit(runs: Runs, surface: Surface, size: int) -> float | None:
    """The chance of so large a miss, judged by how repeated runs differ. None without repeats."""
    counts, residuals = np.bincount(runs.groups), runs.values - surface(runs.coded)
    means = (np.bincount(runs.groups, residuals) / counts)[runs.groups]
    pure, pure_spare = np.sum((residuals - means) ** 2), len(means) - len(counts)
    if pure <= 1e-12 * runs.values.var() or (spare := len(counts) - size) < 1:
        return None
    miss = np.sum(means**2)
    return float(fdtrc(spare, pure_spare, (miss / spare) / (pure / pure_spare)))
