"""One target's rows: screened, preprocessed, and cross-validated."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.calibration.scorer import UNSCORABLE
from brothwatch_models.calibration.table import Table, refuse_rows
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Chain
from brothwatch_models.reader import Reader
from brothwatch_models.regression import cross_validate


class TrainingSet:
    """The `rows` of a table under some steps. A row that cannot be used raises InputError.

    It holds nothing of the references, so targets with the same rows and steps share one.

    Attributes
    ----------
    chain : Chain
        Fitted to all of the rows.
    x : ndarray of shape (len(rows), n_points)
        What that chain makes of them.
    """

    def __init__(self, table: Table, rows: IntArray, steps: Sequence[AnyStep], name: str) -> None:
        axis, spectra = table.axis, table.spectra[rows]
        dark = None if table.dark is None else table.dark[rows]
        self._name, self._ids = name, [table.ids[row] for row in rows]
        left_out = np.flatnonzero(np.isnan(spectra).all(axis=0)).tolist()
        if len(left_out) == len(axis):
            raise InputError(f"the spectra for {name} hold no values: check the table")
        reader = Reader(Chain.outline(axis, steps, left_out), axis)
        if reader.chain.needs_dark and dark is None:
            raise InputError(
                f"the recipe for {name} has a dark step, but there are no dark readings: give "
                "them, or remove the step if the instrument has subtracted them"
            )
        faults = [reader.fault(s, None if dark is None else dark[i]) for i, s in enumerate(spectra)]
        refuse_rows(name, [(row, f) for row, f in zip(self._ids, faults, strict=True) if f])

        # Steps up to the first that learns give the same in every fold, so they run once.
        fixed = Chain(axis, list(takewhile(lambda s: not s.learns, steps)), left_out=left_out)
        self._later = steps[len(fixed.steps) :]
        self.chain, self.x = fixed, self._finite(fixed.transform(spectra, dark))
        if self._later:
            self._dropped = np.delete(np.arange(len(axis)), fixed.layout.indices).tolist()
            self._halfway = np.zeros_like(spectra)
            self._halfway[:, fixed.layout.indices] = self.x
            self.chain = Chain.fit(axis, steps, spectra, dark, left_out)
            self.x = self._finite(self.chain.transform(spectra, dark))

    def held_out(
        self, y: FloatArray, folds: IntArray, n_components: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Predictions, T² and Q, each (n_rows, n_components). Steps learn inside each fold."""
        predictions, t2, q = np.empty((3, len(y), n_components))
        everything = np.ones(len(y), dtype=np.bool_)
        for rows in [folds == fold for fold in np.unique(folds)] if self._later else [everything]:
            x = self.x
            if self._later:
                chain = Chain.fit(
                    self.chain.axis, self._later, self._halfway[~rows], left_out=self._dropped
                )
                x = self._finite(chain.transform(self._halfway))
            found = cross_validate(x, y, np.where(rows, folds, -1), n_components, diagnostics=True)
            assert found.t2 is not None
            assert found.q is not None
            predictions[rows] = found.predictions[rows]
            t2[rows], q[rows] = found.t2[rows], found.q[rows]
        return predictions, t2, q

    def _finite(self, x: FloatArray) -> FloatArray:
        lost = np.flatnonzero(~np.isfinite(x).all(axis=1))
        refuse_rows(self._name, [(self._ids[at], UNSCORABLE) for at in lost])
        return x
