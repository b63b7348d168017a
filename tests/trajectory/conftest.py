import pytest

from brothwatch_models.trajectory import fit_trajectory
from tests.trajectory.made_up import AXIS, LINE, references, spectra


@pytest.fixture(scope="session")
def model():
    return fit_trajectory(AXIS, references(), components=2)


@pytest.fixture(scope="session")
def spectral():
    return fit_trajectory(LINE, [spectra(seed) for seed in range(20)])
