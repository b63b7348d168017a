"""The runs of an experiment: where each was made, and what it gave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.errors import InputError

MOST_FACTORS = 8
MOST_RUNS = 1000
# In coded units, so 2.5 % of a range. A table may give settings as they were measured.
SAME_SETTING = 0.05


@dataclass(frozen=True)
class Runs:
    """`settings` is (runs, factors) and `values` is (runs,), both in the user's units."""

    factors: Sequence[str]
    response: str
    settings: FloatArray
    values: FloatArray

    def __post_init__(self) -> None:
        count, factors = self.settings.shape
        if not 1 <= factors <= MOST_FACTORS:
            raise InputError(f"there are {factors} factors: name 1 to {MOST_FACTORS} of them")
        if count > MOST_RUNS:
            raise InputError(f"there are {count} runs: give at most {MOST_RUNS}")
        columns = np.column_stack([self.settings, self.values]).T
        for name, column in zip([*self.factors, self.response], columns, strict=True):
            if not np.all(np.abs(column) < 1e50):
                raise InputError(f"{name!r} has a value that is missing or beyond 1e50: correct it")
            if count > 1 and np.ptp(column) <= 1e-12 * np.abs(column).max() + 1e-50:
                raise InputError(f"{name!r} is {column[0]:g} in every run: it must vary to be used")
        distinct = len(np.unique(self.settings, axis=0))
        if distinct < factors + 3:
            raise InputError(
                f"the runs have {distinct} different settings, and {factors + 3} are the fewest "
                "for these factors: add runs, or name fewer factors"
            )
        centred = self.coded - self.coded.mean(axis=0)
        for at, name in enumerate(self.factors):
            if np.linalg.matrix_rank(centred[:, : at + 1], rtol=1e-5) <= at:
                raise InputError(
                    f"{name!r} follows from the factors before it in every run, so its effect "
                    "cannot be told from theirs: leave it out"
                )

    @cached_property
    def centre(self) -> FloatArray:
        """The middle of each factor's range."""
        return np.asarray(self.settings.min(axis=0) + self.half_range)

    @cached_property
    def half_range(self) -> FloatArray:
        """One coded unit of each factor."""
        return np.asarray(np.ptp(self.settings, axis=0) / 2)

    @cached_property
    def coded(self) -> FloatArray:
        """The settings from -1 to 1."""
        return self.encode(self.settings)

    @cached_property
    def groups(self) -> IntArray:
        """A number for each run, which its repeats share, whatever the table's order.

        A repeat lies within `SAME_SETTING` of its group's first run, in every factor.
        """
        by_name = np.argsort([name.casefold() for name in self.factors])
        points, rows = np.unique(self.coded[:, by_name], axis=0, return_inverse=True)
        numbers = np.full(len(points), -1)
        for at, point in enumerate(points):
            if numbers[at] < 0:
                near = np.abs(points - point).max(axis=1) <= SAME_SETTING
                numbers[near & (numbers < 0)] = numbers.max() + 1
        return numbers[rows.ravel()]

    def encode(self, settings: FloatArray) -> FloatArray:
        """From the user's units to coded ones."""
        return (settings - self.centre) / self.half_range

    def decode(self, coded: FloatArray) -> FloatArray:
        """From coded units within the factors' ranges to the user's, rounding none out of them."""
        settings = self.centre + coded * self.half_range
        return np.clip(settings, self.settings.min(axis=0), self.settings.max(axis=0))

    def splits(
        self, folds: int, repeats: int, seed: int
    ) -> Iterator[tuple[int, IntArray, IntArray]]:
        """Each repeat's number with training and test runs. Repeated runs stay on one side."""
        from sklearn.model_selection import GroupKFold  # a second, which a design need not wait

        random = np.random.RandomState(seed)
        for repeat in range(repeats):
            splitter = GroupKFold(folds, shuffle=True, random_state=random)
            for train, test in splitter.split(self.settings, groups=self.groups):
                yield repeat, train, test
