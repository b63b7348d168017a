"""The terms of a quadratic, and two ways to choose among them.

A term is the factors that it multiplies: (), (0,), (0, 0) or (0, 1). A square or a product is kept
only with its factors' own terms, so the surface does not depend on where a unit has its zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from brothwatch_models.arrays import FloatArray

Term = tuple[int, ...]

ENTER, LEAVE = 0.05, 0.10
MOST_SUBSET_FACTORS = 6

_DEPENDENT = 1e-9  # the share of a column's sum of squares below which the others explain it
_EXACT = 1e-13  # the same for the response, where more terms would only fit rounding


@cache
def all_terms(factors: int) -> tuple[Term, ...]:
    """The constant, the factors, their squares and their products."""
    each = range(factors)
    return ((), *((i,) for i in each), *((i, i) for i in each), *combinations(each, 2))


def expand(points: FloatArray) -> FloatArray:
    """Every term's value: (..., factors) gives (..., terms)."""
    first, second = np.triu_indices(points.shape[-1], 1)
    parts = [np.ones_like(points[..., :1]), points, points**2]
    return np.concatenate([*parts, points[..., first] * points[..., second]], axis=-1)


def estimable(points: FloatArray, least: float = 0.0) -> list[int]:
    """The terms, by position, that the runs tell from those before them.

    What those leave of a term must have a root mean square above `least`.
    """
    design, kept = expand(points), list[int]()
    gram = design.T @ design
    sizes = gram.diagonal().copy()
    for at, size in enumerate(sizes):
        if gram[at, at] > max(_DEPENDENT * max(size, 1), len(points) * least**2):
            kept.append(at)
            gram = gram - np.outer(gram[at], gram[at]) / gram[at, at]
    return kept


def stepwise(points: FloatArray, values: FloatArray) -> list[int]:
    """Remove and add terms by F tests until none changes.

    It starts from all terms where that leaves runs to judge by, and else from the factors alone.
    """
    terms, count = all_terms(points.shape[1]), len(values)
    allowed = estimable(points)
    squares = _sum_of_squares(points, values)
    kept = frozenset(allowed)
    if count - len(allowed) < 2:
        kept = frozenset([at for at in allowed if len(terms[at]) < 2][: max(count - 1, 1)])

    def chance(fewer: frozenset[int], more: frozenset[int]) -> float:
        added, spare = len(more) - len(fewer), count - len(more)
        if spare < 1:
            return 1.0
        gain = max(squares(fewer) - squares(more), 0) / added
        return float(fdtrc(added, spare, gain / (squares(more) / spare)))

    seen = set()
    while kept not in seen:
        seen.add(kept)
        needed = {1 + factor for at in kept if len(terms[at]) == 2 for factor in terms[at]}
        smaller = [kept - {at} for at in sorted(kept - needed - {0})]
        larger = [
            kept | {at, *(1 + factor for factor in terms[at])} for at in allowed if at not in kept
        ]
        weakest = max(smaller, key=lambda each: chance(each, kept), default=None)
        if weakest and chance(weakest, kept) > LEAVE:
            kept = weakest
            continue
        strongest = min(larger, key=lambda each: chance(kept, each), default=None)
        if strongest and chance(kept, strongest) < ENTER:
            kept = strongest
    return sorted(kept)


def best_subset(points: FloatArray, values: FloatArray) -> list[int]:
    """Of all sets of terms, the one with the lowest BIC that leaves two runs to spare."""
    factors, count = points.shape[1], len(values)
    terms, gram, allowed = all_terms(factors), _gram(points, values), estimable(points)
    best, lowest = [0], math.inf
    for size in range(factors + 1):
        for used in combinations([at - 1 for at in allowed if len(terms[at]) == 1], size):
            fixed = [0, *(1 + factor for factor in used)]
            free = [at for at in allowed if len(terms[at]) == 2 and set(terms[at]) <= set(used)]
            squares = _every_subset(gram, fixed, free)
            sizes = len(fixed) + np.bitwise_count(np.arange(len(squares)))
            scores = count * np.log(squares) + math.log(count) * sizes
            scores[sizes > count - 2] = np.inf
            if scores[at := int(scores.argmin())] < lowest:
                best = fixed + [term for bit, term in enumerate(free) if at >> bit & 1]
                lowest = scores[at]
    return best


def every_term(points: FloatArray, _values: FloatArray) -> list[int]:
    """No choice: all the terms that can be estimated."""
    return estimable(points)


METHODS = {"stepwise": stepwise, "best-subset": best_subset, "all": every_term}


def _gram(points: FloatArray, values: FloatArray) -> FloatArray:
    """Cross products of the terms and, last, of the response, scaled to a sum of squares of 1."""
    centred = values - values.mean()
    both = np.column_stack([expand(points), centred / (np.linalg.norm(centred) or 1)])
    return both.T @ both


def _every_subset(gram: FloatArray, fixed: Sequence[int], free: Sequence[int]) -> FloatArray:
    """The residual sum of squares of the fixed terms with each subset of the free ones.

    Bit i of a position says whether `free[i]` is in. Each term doubles the number of matrices, by
    being eliminated or passed over, and takes a row off each, so a subset costs a few operations.
    """
    order = [*fixed, *free, -1]
    left = gram[np.ix_(order, order)][:, :, None]
    for step, term in enumerate(order[:-1]):
        pivot = np.where(left[0, 0] > _DEPENDENT * max(gram[term, term], 1), left[0, 0], np.inf)
        swept = left[1:, 1:] - left[1:, :1] * (left[:1, 1:] / pivot)
        left = swept if step < len(fixed) else np.concatenate([left[1:, 1:], swept], axis=2)
    return np.asarray(np.maximum(left[0, 0], _EXACT))


def _sum_of_squares(points: FloatArray, values: FloatArray) -> Callable[[frozenset[int]], float]:
    gram = _gram(points, values)

    @cache
    def squares(terms: frozenset[int]) -> float:
        kept = sorted(terms)
        products = gram[kept, -1]
        explained = products @ np.linalg.solve(gram[kept][:, kept], products)
        return max(float(gram[-1, -1] - explained), _EXACT)

    return squares
