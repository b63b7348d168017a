import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brothwatch_drivers.formats import read_spectra, read_table
from brothwatch_drivers.simulators.history import write_history
from brothwatch_drivers.simulators.yeast import AXIS, simulate_batch
from brothwatch_models.errors import InputError


@pytest.mark.parametrize("seed", range(8))
def test_glucose_goes_first_and_no_carbon_is_made(seed):
    batch = simulate_batch(seed)
    glucose, ethanol, biomass = (batch.truth[name] for name in ("glucose", "ethanol", "biomass"))
    assert min(glucose.min(), ethanol.min()) >= 0
    carbon = 0.4 * glucose + 0.522 * ethanol + 0.48 * biomass
    assert (np.diff(carbon) <= 1e-9).all()
    shift = ethanol.argmax()
    assert glucose[shift] < 0.3
    assert 0.3 < ethanol[shift] / glucose[0] < 0.51
    assert ethanol[-1] < 0.1
    assert biomass[-1] > 1.8 * biomass[shift]
    growth = np.diff(np.log(biomass))
    assert growth[shift : shift + 10].min() < growth[shift + 10 :].max() < growth[:shift].max() / 2


def test_spectra_are_the_light_with_noise():
    batch = simulate_batch(3)
    light = np.array([batch.light(90, ex, em if em > ex else None) for ex, em in AXIS.points])
    noise = (batch.spectra[90] - light) / np.sqrt(light + 30)
    assert abs(noise.mean()) < 0.1
    assert 0.2 < noise.std() < 0.5
    assert (AXIS.points[:, 1] >= AXIS.points[:, 0]).all()


def test_the_fluorophores_are_where_they_belong():
    batch = simulate_batch(3)
    emission = np.arange(320, 600, 5)
    for excitation, peak in ((280, 350), (450, 530)):
        light = [batch.light(200, excitation, em) * (em > excitation + 25) for em in emission]
        assert abs(emission[np.argmax(light)] - peak) <= 10
    shift = batch.truth["ethanol"].argmax()
    assert batch.light(shift + 5, 340, 460) < 0.9 * batch.light(shift - 5, 340, 460)
    grown = batch.truth["biomass"][200] / batch.truth["biomass"][0]
    assert 2 < batch.light(200, 500, None) / batch.light(0, 500, None) < grown


def test_a_seed_gives_one_culture_at_any_interval():
    fine, coarse = simulate_batch(1), simulate_batch(1, interval_h=0.5)
    assert_allclose(fine.truth["ethanol"][::5], coarse.truth["ethanol"], atol=1e-9)
    assert_array_equal(fine.spectra, simulate_batch(1).spectra)
    errors = fine.samples["biomass"] / fine.truth["biomass"][fine.sample_rows] - 1
    assert 0.01 < errors.std() < 0.08


def test_history_is_read_back(tmp_path):
    spectra, references, _ = write_history(tmp_path, batches=2, all_spectra=True, culture="yeast")
    found, batch = read_spectra(spectra), simulate_batch(0)
    assert found.axis == AXIS
    assert_allclose(found.values[:241], batch.spectra, atol=0.051)
    assert_array_equal(read_table(references).numbers("ethanol")[:24], batch.samples["ethanol"])


def test_a_mistake_is_named():
    with pytest.raises(InputError, match="0 h apart"):
        simulate_batch(0, interval_h=0)
    with pytest.raises(InputError, match="no row 241"):
        simulate_batch(0).light(241, 340, 460)
