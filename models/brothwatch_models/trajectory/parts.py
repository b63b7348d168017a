"""What a trajectory's file holds."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.trajectory.backtest import Backtest
from brothwatch_models.trajectory.baseline import Baseline
from brothwatch_models.trajectory.latent import Latent
from brothwatch_models.trajectory.profile import Profile, require_rising
from brothwatch_models.trajectory.records import Alignment, TimeUnit
from brothwatch_models.trajectory.spectra import Spectral

Positive = Annotated[float, Field(gt=0)]
Texts = Annotated[tuple[str, ...], FROM_LIST]


class Limits(Document):
    """`dmodx` and `residual_scale` are None where the components leave no residual.

    The deviation must be above its limit at `in_a_row` judged grid points. DModX is the root
    of the squared residual over `residual_scale`.
    """

    deviation: Positive
    in_a_row: int = Field(ge=2, le=1000)
    t2: Positive
    dmodx: Positive | None
    residual_scale: Positive | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.dmodx is None) != (self.residual_scale is None):
            raise ValueError("dmodx and residual_scale must both be numbers, or both null")
        return self


class Validation(Document):
    """How the model did on batches that it had not seen."""

    asked_false_alarm_rate: float = Field(gt=0, lt=1)
    false_alarm_rate: float = Field(gt=0, lt=1)
    q2_by_components: Annotated[tuple[float, ...], Field(min_length=1), FROM_LIST]
    backtest: Backtest
    notes: Texts


class Parts(Document):
    """A trajectory, but for its axis.

    Attributes
    ----------
    grid : ndarray of shape (points,)
        The batch times at which the deviation is judged.
    path : ndarray of shape (points, inputs)
        An input's distance from this is what is held between its measurements.
    score_sd : ndarray of shape (profile points, components)
    leeway : ndarray of shape (inputs,)
        By how much each input's SD in `profile` has been widened.
    """

    time_unit: TimeUnit
    align: Alignment
    max_age: Annotated[tuple[Positive, ...], FROM_LIST]
    spectral: Spectral | None
    grid: Array
    path: Array
    latent: Latent
    profile: Profile
    score_sd: Array
    leeway: Array
    limits: Limits
    baseline: Baseline
    validation: Validation

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_rising("grid", self.grid)
        points, inputs = self.profile.mean.shape
        require_shape("path", self.path, len(self.grid), inputs)
        require_shape("score_sd", self.score_sd, points, self.latent.components)
        require_shape("latent.centre", self.latent.centre, inputs - bool(self.spectral))
        if (self.score_sd <= 0).any():
            raise ValueError("score_sd must be positive")
        if len(self.max_age) != (1 if self.spectral else inputs):
            raise ValueError("max_age needs one age for each variable, or one for a spectrum")
        if self.align == "time" and self.profile.grid.tolist() != self.grid.tolist():
            raise ValueError("profile.grid must equal grid in a model aligned on time")
        if len(self.validation.q2_by_components) < self.latent.components:
            raise ValueError("q2_by_components must reach the model's components")
        require_shape("leeway", self.leeway, inputs)
        columns = len(self.spectral.bands) if self.spectral else inputs
        require_shape("baseline.resolution", self.baseline.resolution, columns)
        if len(self.baseline.distances) != len(self.validation.backtest):
            raise ValueError("baseline.distances needs a row for each batch of the backtest")
        if spectral := self.spectral:
            require_shape("spectral.basis", spectral.basis, inputs - 1, len(spectral.centre))
            require_shape("spectral.band_mean", spectral.band_mean, points, len(spectral.bands))
            require_shape("spectral.band_sd", spectral.band_sd, points, len(spectral.bands))
        return self
