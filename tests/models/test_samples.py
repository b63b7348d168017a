"""Pairing samples with spectra, and converting their units."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brothwatch_models.samples import (
    Bound,
    Feed,
    Reading,
    UnitError,
    common_unit,
    convert,
    pair_by_time,
)
from brothwatch_models.samples.pairing import MINUTE


def pair(draw, spectra, feeds=(), **options):
    """In minutes: the times of the sample's spectra, or the cause of there being none."""
    feeds = [Feed(start * MINUTE, end * MINUTE, *planned) for start, end, *planned in feeds]
    (found,) = pair_by_time([draw * MINUTE], [t * MINUTE for t in spectra], feeds=feeds, **options)
    assert bool(found.spectra) != bool(found.reason)
    return found.cause or [spectra[at] for at in found.spectra]


@pytest.mark.parametrize(
    ("draw", "spectra", "options", "expected"),
    [
        (100, [110, 95, 104], {}, [104]),
        (100, [105, 95], {}, [95]),
        (100, [110, 95, 104, 120], {"count": 5}, [104, 95, 110]),
        (100, [115], {}, [115]),
        (100, [116], {}, "too_far"),
        (100, [], {}, "no_spectra"),
        (100, [101, 90], {"usable": [False, True]}, [90]),
        (100, [101], {"usable": [False]}, "unusable"),
        (100, [90, 102], {"feeds": [(101, 101)]}, [90]),
        (100, [102], {"feeds": [(101, 101, True)]}, "across_feed"),
        (100, [101], {"feeds": [(101, 101)]}, "across_feed"),
        (100, [99, 101], {"feeds": [(100, 100)]}, "at_feed"),
        (100, [90, 101], {"feeds": [(100, 100)], "at_feed": "before"}, [90]),
        (100, [99, 110], {"feeds": [(100, 100)], "at_feed": "after"}, [110]),
        (100, [99, 100], {"feeds": [(100, 100)]}, [100]),
        (100, [99, 101], {"feeds": [(95, 105)]}, "at_feed"),
        (100, [97, 112], {"feeds": [(90, 98)]}, [112]),
        (100, [97, 110], {"feeds": [(98, 5000)]}, [110]),
        (100, [90, 102], {"feeds": [(0, 5000), (101, 101)]}, [90]),
    ],
)
def test_sample_gets_its_spectra_or_a_cause(draw, spectra, options, expected):
    assert pair(draw, spectra, **options) == expected


minutes = st.integers(0, 80)


@settings(max_examples=400)
@given(
    minutes,
    st.lists(minutes, max_size=12, unique=True),
    st.lists(st.tuples(minutes, st.sampled_from([0, 0, 3, 29, 30, 60])), max_size=4),
)
def test_pairing_is_what_trying_every_spectrum_gives(draw, spectra, feeds):
    feeds = [(start, start + lasts) for start, lasts in feeds]

    def same_broth(time):
        low, high = sorted((time, draw))
        return time == draw or not any(
            (start <= high and end >= low)
            if end - start < 30
            else (low <= start <= high or low <= end <= high)
            for start, end in feeds
        )

    near = [time for time in spectra if abs(time - draw) <= 15 and same_broth(time)]
    expected = sorted(near, key=lambda time: (abs(time - draw), time))[:3]
    found = pair(draw, spectra, feeds, count=3)
    assert found == expected if expected else isinstance(found, str)


@pytest.mark.parametrize(
    ("value", "unit", "to", "analyte", "expected"),
    [
        (2.5, "g/l", "g/L", "x", 2.5),
        (250, "mg/dL", "g L-1", "x", 2.5),
        (3, "mg/mL", "g·L⁻¹", "x", 3),
        (1500, "µg/mL", "g / L", "x", 1.5),
        (4, "mM", "mmol/l", "x", 4),
        (400, "μM", "mM", "x", 0.4),
        # The factors of clinical chemistry, and the limits in a Cedex's own two units.
        (100, "mg/dL", "mmol/L", "Glucose", pytest.approx(5.551, rel=1e-3)),
        (1, "mmol/L", "mg/dL", "lactate", pytest.approx(9.008, rel=1e-3)),
        (4.734, "mg/L", "mM", "ammonia", pytest.approx(0.278, rel=1e-3)),
        (8.02, "mg/L", "mM", "calcium", pytest.approx(0.2, rel=1e-3)),
        (7, "10^6 cells/mL", "10^6/mL", "vcd", 7),
        (70, "x10^5 Cells / mL", "10⁶ cells/mL", "vcd", 7),
        (7e6, "cells/mL", "1e6/ml", "vcd", 7),
        (7, "million cells/mL", "10^9/L", "vcd", 7),
        (760, "mmHg", "kPa", "pO2", pytest.approx(101.325)),
        (3, "OD", "OD", "od", 3),
        (3, None, "g/L", "x", 3),
    ],
)
def test_value_is_converted(value, unit, to, analyte, expected):
    assert convert(value, unit, to, analyte) == expected


@pytest.mark.parametrize(
    ("unit", "to", "analyte"),
    [
        ("g/L", "mM", "titer"),
        ("g/L", "mM", "glu"),
        ("%", "g/L", "glucose"),
        ("g/kg", "g/L", "glucose"),
        ("mm", "mM", "glucose"),
        ("um", "uM", "glucose"),
        ("10e6/mL", "10^6/mL", "vcd"),
        ("106/mL", "10^6/mL", "vcd"),
        ("U/L", "g/L", "ldh"),
    ],
)
def test_anything_else_is_refused(unit, to, analyte):
    with pytest.raises(UnitError, match=analyte):
        convert(1, unit, to, analyte)


def test_missing_unit_is_not_guessed_among_several():
    assert common_unit(["mM", "g/L", "g/L"]) == "g/L"
    assert common_unit(["g/l", None, "g/L", "g/L"]) == "g/L"
    with pytest.raises(UnitError, match="without a unit"):
        common_unit(["mM", "g/L", None])


def test_bound_never_agrees_with_a_number():
    assert Reading(Bound("<", 10), "mg/L").agrees(Reading(Bound("<", 0.01), "g/l"), "x")
    assert not Reading(Bound("<", 10), "mg/L").agrees(Reading(10.0, "mg/L"), "x")
    assert not Reading(10.0, None).agrees(Reading(10.0, "mg/L"), "x")
