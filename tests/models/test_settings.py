import pickle

import numpy as np
import pytest

from brothwatch_models.calibration import settings_reason
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model, load_model

SEEN = {"probe": "P-7", "exposure_s": 25, "accumulations": 30, "laser_nm": 785, "operator": "A"}


@pytest.fixture(scope="module")
def known(fit, mixtures):
    references = mixtures().references
    for column in references.values():
        column[0] = np.nan
    settings = [{"probe": "unused"}, None, {"exposure_s": "10"}, *[SEEN] * 45]
    return load_model(dump_model(fit(references=references, settings=settings)))


def test_the_settings_of_the_rows_used_are_kept(known, spectrum):
    seen = {"probe": ["P-7"], "exposure_s": [10, 25], "accumulations": [30], "laser_nm": [785]}
    tested = known.with_test([spectrum], {"glucose": [3]}, settings=[{"probe": "P-8"}])
    assert pickle.loads(pickle.dumps(tested)).summary()["settings"] == seen
    assert tested.targets["glucose"].validation.test.share_good == 0


@pytest.mark.parametrize(
    ("name", "value", "differs"),
    [
        ("probe", " p-7", False),
        ("probe", 7, True),
        ("probe", "", False),
        ("exposure_s", 25.1, False),
        ("exposure_s", "10.0", False),
        ("exposure_s", 20, True),
        ("exposure_s", float("nan"), False),
        ("exposure_s", [25], True),
        ("accumulations", 31, True),
        ("accumulations", None, False),
        ("laser_nm", 784.6, False),
        ("laser_nm", 780, True),
        ("gain", 4, False),
        ("operator", "B", False),
    ],
)
def test_what_counts_as_a_difference(known, model, name, value, differs):
    assert known.unlike_settings(SEEN | {name: value}) == ({name: value} if differs else {})
    assert model.unlike_settings({name: value}) == {}


def test_other_settings_make_a_value_uncertain_and_leave_a_fault_bad(known, spectrum):
    other = {"probe": "P-8", "exposure_s": 5.0}
    results = known.scorer(known.axis).score_many([spectrum, spectrum * np.nan])
    for result in results:
        known.doubt_settings(result, other)
    assert [result["glucose"].quality for result in results] == ["uncertain", "bad"]
    reason = "settings unlike the calibration's: probe P-8, exposure_s 5"
    assert results[0]["glucose"].reasons == [reason] == [settings_reason(other)]


@pytest.mark.parametrize("settings", [[SEEN], SEEN, ["P-7"] * 48])
def test_settings_of_the_wrong_shape_are_refused(fit, settings):
    with pytest.raises(InputError, match="mapping"):
        fit(settings=settings)
