"""A network with one layer of tanh neurons and a linear output, trained by Levenberg-Marquardt.

A designed experiment has fewer runs than such a network has weights, and none to spare for early
stopping. So the weights are penalised, and the size and the penalty are chosen together by the
leave-one-out error of the network linearised at its fit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import leastsq

from brothwatch_models.arrays import FloatArray, rms
from brothwatch_models.errors import InputError
from brothwatch_models.process.experiments.runs import Runs
from brothwatch_models.process.experiments.surface import Resampled

MOST_NEURONS = 20
DECAYS = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)

_MOST_STEPS = 40
_FREE = 1e-3  # The output's bias is all but unpenalised.


@dataclass(frozen=True)
class Network:
    """`weights` holds each neuron's input weights and bias, then the output's weights and bias.

    The output is in standard deviations, `scale`, from `mean`. With leading dimensions on
    `weights`, it is a stack of networks, and each takes its own points.
    """

    neurons: int
    decay: float
    weights: FloatArray
    mean: float
    scale: float

    def __call__(self, points: FloatArray) -> FloatArray:
        inner = self.weights[..., : -self.neurons - 1]
        inner = inner.reshape(*inner.shape[:-1], self.neurons, -1).swapaxes(-1, -2)
        hidden = np.tanh(points @ inner[..., :-1, :] + inner[..., -1:, :])
        output = (hidden @ self.weights[..., -self.neurons - 1 : -1, None])[..., 0]
        return np.asarray(self.mean + self.scale * (output + self.weights[..., -1:]))


def train(start: Network, points: FloatArray, values: FloatArray) -> tuple[Network, float]:
    """The network that MINPACK reaches from `start`, and its linearised leave-one-out RMSE."""
    count, neurons = len(values), start.neurons
    inputs = np.column_stack([points, np.ones(count)])
    wanted, split = (values - start.mean) / start.scale, neurons * inputs.shape[1]
    penalty = np.sqrt(start.decay) * np.r_[np.ones(len(start.weights) - 1), _FREE]
    slopes = np.vstack([np.ones((count, len(penalty))), np.diag(penalty)])

    def hidden(weights: FloatArray) -> FloatArray:
        return np.asarray(np.tanh(inputs @ weights[:split].reshape(neurons, -1).T))

    def residuals(weights: FloatArray) -> FloatArray:
        misses = hidden(weights) @ weights[split:-1] + (weights[-1] - wanted)
        return np.concatenate([misses, penalty * weights])

    def jacobian(weights: FloatArray) -> FloatArray:
        active = hidden(weights)
        passed = (1 - active * active) * weights[split:-1]
        slopes[:count, :split] = (passed[:, :, None] * inputs[:, None, :]).reshape(count, -1)
        slopes[:count, split:-1] = active
        return slopes

    weights = leastsq(
        residuals,
        start.weights,
        Dfun=jacobian,
        full_output=True,  # Reaching the step limit is then no warning.
        ftol=1e-3,
        maxfev=_MOST_STEPS,
        factor=1,
        diag=np.ones(len(penalty)),
    )[0]
    leverage = np.sum(np.linalg.qr(jacobian(weights))[0][:count] ** 2, axis=1)
    unseen = residuals(weights)[:count] / np.maximum(1 - leverage, 1e-9)
    return replace(start, weights=weights), start.scale * rms(unseen)


@dataclass(frozen=True)
class Chosen:
    """The best network of each size, and the best of them all."""

    by_size: dict[int, Network]
    best: Network

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.best(points)


@dataclass(frozen=True)
class NetworkMethod:
    """`neurons` holds the sizes to choose among. `seed` sets the starting weights."""

    neurons: Sequence[int] = (3, 5, 10)
    seed: int = 0
    name = "network"

    def check(self, runs: Runs) -> None:
        """Refuse sizes out of range."""
        for size in self.neurons:
            if not 1 <= size <= MOST_NEURONS:
                raise InputError(f"a network cannot have {size} neurons: give 1 to {MOST_NEURONS}")

    def fit(self, points: FloatArray, values: FloatArray) -> Chosen:
        """Train each size under each penalty, from the lightest on, and keep the best."""
        found: dict[int, tuple[Network, float]] = {}
        for size in self.neurons:
            random = np.random.default_rng([self.seed, size])
            weights = random.normal(0, 0.5, size * (points.shape[1] + 2) + 1)
            network = Network(size, 0, weights, float(values.mean()), float(values.std()) or 1.0)
            path = []
            for decay in DECAYS:
                network, error = train(replace(network, decay=decay), points, values)
                path.append((network, error))
            found[size] = min(path, key=lambda each: each[1])
        best = min(found.values(), key=lambda each: each[1])[0]
        return Chosen({size: each[0] for size, each in found.items()}, best)

    def resample(
        self, runs: Runs, surface: Chosen, rmsecv: float, draws: FloatArray, seed: int
    ) -> Resampled:
        """Experiments drawn round the network, each of which chooses its own penalty.

        The noise is the cross-validated error, as the network's own residuals are far too small.
        That error is also the least margin, as resampling cannot see a shape that it has missed.
        """
        drawn = surface(runs.coded) + rmsecv * draws
        sized = replace(self, neurons=[surface.best.neurons])
        fits = [sized.fit(runs.coded, values).best for values in drawn]
        weights = np.array([fit.weights for fit in fits])
        weights[:, -surface.best.neurons - 1 :] *= [[fit.scale] for fit in fits]
        weights[:, -1] += [fit.mean for fit in fits]
        stack = replace(surface.best, weights=weights, mean=0.0, scale=1.0)
        return Resampled(surface, np.full(len(draws), rmsecv), stack, least_margin=rmsecv)

    def unused(self, surface: Chosen, factors: int) -> list[int]:
        """None: a network reads every factor."""
        return []

    def describe(self, runs: Runs, surface: Chosen, in_folds: Sequence[Chosen]) -> dict[str, Any]:
        """The network in the user's units, and how often the folds chose each size."""
        best, chosen = surface.best, Counter(each.best.neurons for each in in_folds)
        inner = best.weights[: -best.neurons - 1].reshape(best.neurons, -1)
        slopes = inner[:, :-1] / runs.half_range
        return {
            "neurons": best.neurons,
            "decay": best.decay,
            "sizes": [
                {"neurons": size, "chosen_in_folds": chosen[size] / len(in_folds)}
                for size in self.neurons
            ],
            "hidden_weights": slopes.tolist(),
            "hidden_biases": (inner[:, -1] - slopes @ runs.centre).tolist(),
            "output_weights": (best.scale * best.weights[-best.neurons - 1 : -1]).tolist(),
            "output_bias": float(best.mean + best.scale * best.weights[-1]),
        }

    def doubts(self, description: dict[str, Any]) -> Iterator[str]:
        """None beyond what cross-validation shows."""
        yield from ()
