import base64
import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brothwatch_models.errors import ModelFileError
from brothwatch_models.model_file import checksum, dump_model, load_model, model_id

pytestmark = pytest.mark.filterwarnings("error")

# Users' files look like this one. Never write it anew: add a fixture for a new format.
FIXTURES = Path(__file__).parent / "fixtures"
STORED = (FIXTURES / "format-1.json").read_bytes()
CASE = json.loads((FIXTURES / "format-1-predictions.json").read_bytes())
SECOND = (FIXTURES / "format-2.json").read_bytes()
MEMBER = ("targets", 0, "members", 0)


def changed(path, value, stored=STORED):
    """The stored file with one value replaced, and a checksum that agrees."""
    document = place = json.loads(stored)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return json.dumps(document | {"checksum": checksum(document)}).encode()


def array(values, shape=None):
    content = base64.b64encode(np.array(values, "<f8").tobytes()).decode()
    return {"dtype": "float64", "shape": shape or [len(values)], "base64": content}


def paths(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:8])
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list) and key != "rows":
            yield from paths(child, (*path, key))


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_opens_and_predicts_as_it_did(version):
    model = load_model((FIXTURES / f"format-{version}.json").read_bytes())
    case = json.loads((FIXTURES / f"format-{version}-predictions.json").read_bytes())
    found = model.scorer(model.axis).score(case["values"], case["dark"])
    assert list(found) == list(case["predictions"])
    for name, expected in case["predictions"].items():
        close = {k: pytest.approx(v) if isinstance(v, float) else v for k, v in expected.items()}
        assert found[name].to_json() == close


def test_saving_and_loading_changes_nothing(fit, model, spectrum):
    data = dump_model(model)
    loaded = load_model(data)
    assert dump_model(loaded) == data == dump_model(fit())
    assert loaded.summary() == model.summary()
    assert loaded.scorer(model.axis).score(spectrum) == model.scorer(model.axis).score(spectrum)
    assert model_id(data) == hashlib.sha256(data).hexdigest()[:12]


def test_another_json_writer_does_no_harm():
    def as_javascript(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    rewritten = json.dumps(json.loads(STORED, parse_float=as_javascript), indent=2, sort_keys=True)
    assert dump_model(load_model(rewritten.encode())) == dump_model(load_model(STORED))


def test_a_flipped_digit_in_an_array_is_caught():
    at = STORED.index(b'"base64":"', STORED.index(b'"y_loadings"')) + 12
    with pytest.raises(ModelFileError, match="checksum"):
        load_model(STORED[:at] + (b"1" if STORED[at] != ord("1") else b"2") + STORED[at + 1 :])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "cut short"),
        (STORED[:-100], "cut short"),
        (b"\x80\x04\x95", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "not a model file"),
        (b'{"targets": {}}', "not a model file"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(data, message):
    with pytest.raises(ModelFileError, match=message):
        load_model(data)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("format_version",), 4, "version 4, newer"),
        (("kind",), "oracle", "kind 'oracle'"),
        (("axis", "points"), [1, 2], "region"),
        (("axis", "unit"), 5, "axis"),
        (("targets",), [], "targets"),
        (("targets", 1, "name"), "glucose", "same name"),
        (("targets", 0, "members"), [{}] * 5000, "at most 1000 members"),
        ((*MEMBER, "weight"), 0.9, "sum to 1"),
        ((*MEMBER, "limits", "q"), -1, "limits.q"),
        ((*MEMBER, "preprocessing", "left_out"), [99], "left out"),
        ((*MEMBER, "preprocessing", "steps", 0, "settings"), {"kind": "eval"}, "'eval'"),
        ((*MEMBER, "preprocessing", "steps", 0, "settings"), {"kind": "savgol"}, "lacks its"),
        ((*MEMBER, "preprocessing", "steps", 0, "settings", "window"), 10**9 + 1, "window"),
        ((*MEMBER, "regression", "y_loadings"), array([1.0]), r"y_loadings has shape \[1\]"),
        ((*MEMBER, "regression", "y_loadings"), array([1, np.nan]), "not finite"),
        ((*MEMBER, "regression", "x_mean"), array([1], [10**12, 10**12]), "cannot be held"),
        ((*MEMBER, "regression", "score_variances"), array([1, 0]), "positive"),
    ],
)
def test_damage_is_named(path, value, message):
    with pytest.raises(ModelFileError, match=message):
        load_model(changed(path, value))


@settings(max_examples=200)
@given(st.integers(0, len(STORED) - 1), st.integers(1, 127))
def test_a_changed_byte_is_refused_or_changes_nothing(at, flip):
    try:
        model = load_model(STORED[:at] + bytes([STORED[at] ^ flip]) + STORED[at + 1 :])
    except ModelFileError:
        return
    assert dump_model(model) == dump_model(load_model(STORED))


@settings(max_examples=500)
@given(
    st.sampled_from(
        [(path, at) for at in (0, 1) for path in paths(json.loads((STORED, SECOND)[at]))]
    ),
    st.sampled_from([None, True, 0, -1, 3, 1e308, 1e-320, "", "x", [], [[]], [{}], {}, {"a": 1}]),
)
def test_any_edit_is_refused_or_leaves_a_model_that_answers(place, value):
    try:
        model = load_model(changed(place[0], value, (STORED, SECOND)[place[1]]))
    except ModelFileError:
        return
    results = model.scorer(model.axis).score(CASE["values"], CASE["dark"])
    assert json.dumps([model.summary(), *(p.to_json() for p in results.values())], allow_nan=False)
