"""A released file of each kind, on simulated data, gives what it gave. Never write these anew."""

import json
from pathlib import Path

import numpy as np
import pytest

from brothwatch_models.model_file import load_model
from tests.models import cultures_followed

FIXTURES = Path(__file__).parent / "fixtures"
CASES = json.loads((FIXTURES / "format-2-kinds" / "answers.json").read_bytes())
ANSWERS = {
    f"format-{version}-kinds/{name}": each
    for version, file in ((2, "answers"), (2, "more-answers"), (3, "answers"))
    for name, each in json.loads((FIXTURES / f"format-{version}-kinds/{file}.json").read_bytes())[
        "numbers"
    ].items()
}
# Since 0.3.0, a stretch that ends with an amino acid run out no longer counts toward its uptake.
MOVED_BY = {"format-2-kinds/forecast": 0.002}


def numbers(model, spectra, hours):
    if model.kind in ("forecast", "advice"):
        return cultures_followed.numbers(model)
    scored = model.scorer(model.axis).score_many(
        np.array(spectra), batches=["B"] * len(spectra), times=np.array(hours)
    )
    if model.kind == "decomposition":
        return [float(score) for each in scored for score in each.scores]
    return [getattr(each["biomass"], key) for each in scored for key in ("value", "low", "t2", "q")]


@pytest.mark.parametrize("name", ANSWERS)
def test_the_file_opens_whole_and_scores_the_same(name):
    content = (FIXTURES / f"{name}.json").read_bytes()
    model, stored = load_model(content), json.loads(content)
    body = json.loads(json.dumps(model.to_json()))
    assert body == {key: stored[key] for key in body}
    assert stored.keys() - body.keys() == {"format", "format_version", "kind", "checksum"}
    found = numbers(model, CASES["spectra"], CASES["hours"])
    expected = np.array(ANSWERS[name], float)
    np.testing.assert_allclose(np.array(found, float), expected, 1e-6, MOVED_BY.get(name, 1e-6))
