"""What a table can and cannot say about parameters, from the model's slopes at the fit.

The slopes are those of each value, in its standard deviations, against each parameter's logarithm.
The collinearity index is that of Brun, Reichert and Künsch (2001).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from brothwatch_models.arrays import FloatArray

WIDEST_FACTOR = 2.0
MOST_COLLINEARITY = 15.0

_TINY = 1e-9


@dataclass(frozen=True)
class Slopes:
    """`matrix` is (values, parameters); `residuals` are in standard deviations too."""

    matrix: FloatArray
    residuals: FloatArray

    def collinearity(self, columns: Sequence[int]) -> float:
        """1 if the parameters' effects are at right angles; large if some can cancel others."""
        chosen = self.matrix[:, list(columns)]
        chosen = chosen / np.maximum(np.linalg.norm(chosen, axis=0), _TINY)
        return 1 / math.sqrt(max(np.linalg.eigvalsh(chosen.T @ chosen)[0], _TINY**2))

    def likeness(self) -> FloatArray:
        """The cosine between each two parameters' effects."""
        unit = self.matrix / np.maximum(np.linalg.norm(self.matrix, axis=0), _TINY)
        return np.asarray(np.clip(unit.T @ unit, -1, 1))

    def misfit(self, columns: Sequence[int]) -> float:
        """The sum of squares that fitting these parameters would leave."""
        chosen = self.matrix[:, list(columns)]
        left = self.residuals - chosen @ np.linalg.lstsq(chosen, self.residuals, rcond=1e-6)[0]
        return float(left @ left)

    def margin(self, columns: Sequence[int]) -> float:
        """Standard deviations in half a 95 % interval. A poor fit widens it; no fit narrows it."""
        spare = len(self.residuals) - len(columns)
        if spare < 1:
            return math.inf
        return float(stdtrit(spare, 0.975)) * math.sqrt(max(1.0, self.misfit(columns) / spare))

    def half_widths(self, columns: Sequence[int]) -> FloatArray:
        """Half of each logarithm's 95 % interval, when these parameters are fitted together."""
        chosen = self.matrix[:, list(columns)]
        padded = np.vstack([chosen, _TINY * np.eye(len(columns))])
        _, sizes, directions = np.linalg.svd(padded, full_matrices=False)
        return np.asarray(self.margin(columns) * np.linalg.norm(directions.T / sizes, axis=1))

    def identifies(self, columns: Sequence[int]) -> bool:
        """Whether these parameters can all be fitted together."""
        narrow = self.half_widths(columns).max() <= math.log(WIDEST_FACTOR)
        return bool(narrow) and self.collinearity(columns) <= MOST_COLLINEARITY

    def verdict(self, column: int, fitted: Sequence[int]) -> tuple[str, float]:
        """Whether a parameter is identifiable beside those in `fitted`, and its half width then.

        It is `insensitive` if it moves the values too little even alone, and `collinear` if the
        fitted ones can make up for it.
        """
        columns = [column, *(each for each in fitted if each != column)]
        width, widest = float(self.half_widths(columns)[0]), math.log(WIDEST_FACTOR)
        if len(columns) >= len(self.residuals):
            return "too few values", width
        size = float(np.linalg.norm(self.matrix[:, column]))
        if self.margin(fitted) > widest * size:
            return "insensitive", width
        inflation = width * size / self.margin(columns)
        entangled = column not in fitted and not self.identifies(columns)
        if width > widest or inflation > MOST_COLLINEARITY or entangled:
            return "collinear", width
        return "identifiable", width

    def rivals(self, column: int, fitted: Sequence[int]) -> dict[int, tuple[float, float]]:
        """A fitted parameter's interval, as changes of its logarithm, if one held value is wrong.

        Each held one in turn is fitted too, within `WIDEST_FACTOR` of its value. Only those that
        take the interval more than twice as far are given, the farthest first.
        """
        reach, found = math.log(WIDEST_FACTOR), {}
        margin, inverse = self.margin(fitted), np.linalg.pinv(self.matrix[:, list(fitted)])
        own = inverse[list(fitted).index(column)]
        width = margin * float(np.linalg.norm(own))
        for held in sorted(set(range(self.matrix.shape[1])) - set(fitted)):
            slopes = self.matrix[:, held]
            apart = slopes - self.matrix[:, list(fitted)] @ (inverse @ slopes)
            size = max(float(np.linalg.norm(apart)), _TINY)
            best = -float(apart @ self.residuals) / size**2
            moves = np.clip(best + np.array([-margin, margin]) / size, -reach, reach)
            shifts = -float(own @ slopes) * moves
            down, up = np.hypot([min(shifts.min(), 0), max(shifts.max(), 0)], width).tolist()
            if max(down, up) > 2 * width:
                found[held] = -down, up
        return dict(sorted(found.items(), key=lambda each: each[1][0] - each[1][1]))

    def widest_set(self, fitted: Sequence[int]) -> list[int]:
        """The fitted parameters, and as many others as could join them, the best known first."""
        chosen = list(fitted)
        while joining := self._joining(chosen):
            chosen.append(min(joining, key=lambda each: self.half_widths([*chosen, each]).max()))
        return chosen

    def next_to_fit(self, fitted: Sequence[int]) -> int | None:
        """Of the parameters that can join the fitted ones, that which lowers the misfit most.

        It must lower it by more than chance would, or the value that it has is as good.
        """
        left = {each: self.misfit([*fitted, each]) for each in self._joining(fitted)}
        best = min(left, key=left.__getitem__, default=None)
        if best is None or self.misfit(fitted) - left[best] <= self.margin([*fitted, best]) ** 2:
            return None
        return best

    def _joining(self, chosen: Sequence[int]) -> list[int]:
        others = (each for each in range(self.matrix.shape[1]) if each not in chosen)
        return [each for each in others if self.identifies([*chosen, each])]
