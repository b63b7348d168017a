import csv
import io
import math
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from brothwatch_drivers.formats import NoAxisError, read_measurements, read_spectra, read_table
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

POINTS = [400, 402.5, 405]
VALUES = [[9.5, 1.25, 7], [3, math.nan, 8.5]]
AS_SAVED = {
    "rows": "id,400,402.5,405\nA,9.5,1.25,7\nB,3,,8.5\n",
    "decimal commas": "ID;400;402,5;405\nA;9,5;1,25;7\nB;3;;8,5\n",
    "commas in values only": "id;400;402.5;405\nA;9,5;1,25;7\nB;3;NaN;8,5\n",
    "title": "Run 12, probe 2\n\nid,400,402.5,405,\nA,9.5,1.25,7,\n,,,,\nB,3,,8.5,\n",
    "ids last": "400,402.5,405,id\n9.5,1.25,7,A\n3,,8.5,B\n",
    "index": ",id,400,402.5,405\n0,A,9.5,1.25,7\n1,B,3,,8.5\n",
    "ids in the index": ",400,402.5,405\nA,9.5,1.25,7\nB,3,,8.5\n",
    "joined files": "id,400,402.5,405\nA,9.5,1.25,7\nid,400,402.5,405\nB,3,,8.5\n",
    "columns": "wavenumber,A,B\n400,9.5,3\n402.5,1.25,\n405,7,8.5\n",
    "columns with a title": "Run 12\nRaman shift\tA\tB\n400\t9,5\t3\n402,5\t1,25\t\n405\t7\t8,5\n",
    "columns with an index": ",wavenumber,A,B\n0,400,9.5,3\n1,402.5,1.25,\n2,405,7,8.5\n",
    "workbook": [["id", *POINTS], ["A", 9.5, 1.25, 7], ["B", 3, None, 8.5]],
    "workbook with a margin": [
        [None, "x", "A", "B"],
        [None, 400, 9.5, 3],
        [None, 402.5, 1.25],
        [None, 405, 7, 8.5],
    ],
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_spectra_are_the_same_however_they_were_saved(saved, content):
    spectra = read_spectra(saved(content))
    assert spectra.axis == Axis.line(POINTS)
    assert spectra.rows.ids() == ["A", "B"]
    np.testing.assert_array_equal(spectra.values, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        "400,5.5\n401,7\n402,6\n",
        "400;5,5\n401;7\n402;6\n",
        "  400   5.5\n  401   7\n  402   6\n",
        "Spectrum\n400,5.5\n401,7\n402,6\n",
        "Laser (mW),450\nIntegration time,10\nWavenumber,Counts\n400,5.5\n401,7\n402,6\n",
        "400,401,402\n5.5,7,6\n",
        "# 400 401 402\n5.5 7 6\n",
    ],
)
def test_one_spectrum_without_names(saved, content):
    spectra = read_spectra(saved(content))
    assert spectra.axis == Axis.line([400, 401, 402])
    assert spectra.values.tolist() == [[5.5, 7, 6]]


@pytest.mark.parametrize(
    ("content", "axis"),
    [
        ("id,900 nm,902 nm\nA,1,2\n", Axis.line([900, 902], "nm")),
        ("Raman shift (cm-1),A\n402,1\n400,2\n", Axis.line([402, 400], "cm-1")),
        ("Wavenumber [1/cm],1,2\n400,1,5\n402,2,6\n", Axis.line([400, 402], "cm-1")),
        ("Pixel,A\n0,1\n1,2\n", Axis.line([0, 1], "pixel")),
        ("Pixel,A\n400.5,1\n402.5,2\n", Axis.line([400.5, 402.5])),
        ("id,ex340_em460,EX340_EM464.5\n1,1,2\n", Axis.pairs([[340, 460], [340, 464.5]])),
        ("id,1\nex340_em460,1\nex360_em460,2\n", Axis.pairs([[340, 460], [360, 460]])),
    ],
)
def test_the_axis_has_the_kind_and_unit_that_the_header_states(saved, content, axis):
    spectra = read_spectra(saved(content))
    assert spectra.axis == axis
    assert spectra.values[0].tolist() == [1, 2]


def as_text(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def test_a_transposed_table_keeps_its_describing_rows(saved):
    rows = [["id", "batch", *range(400, 412), "glucose"]]
    rows += [["A", "B1", *range(12), 1.5], ["B", "B2", *range(12), "n.d."]]
    spectra = read_spectra(saved(as_text(zip(*rows, strict=True))))
    assert (spectra.orientation, spectra.values.shape) == ("columns", (2, 12))
    assert spectra.rows.text("batch") == ["B1", "B2"]
    with pytest.raises(InputError, match=r"column 3, row 'glucose': 'n\.d\.'"):
        spectra.rows.numbers("glucose")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,400,401,402\nA,1,2,3\nB,1,2", "line 3 has 3 of the 4 cells"),
        ("id,400,401,402\nA,1,2,3\nB,1,2,5,3\n", "line 3: '3' lies beyond"),
        ("id,400,401,402\nA,1,OVER,3\n", "line 2, column '401': 'OVER' is not a number"),
        ("id,400,4O1,402\nA,1,2,3\n", "column 3: '4O1' stands among the axis points"),
        ("id,400,,402\nA,1,2,3\n", "column 3: '' stands among the axis points"),
        ("id,400,401,401.0\nA,1,2,3\n", "401 follows 401"),
        ("id,400,401,ex1_em2\nA,1,2,3\n", "same kind and unit"),
        ("id,400,401\nA,1,2\nid,500,501\nB,1,2\n", "second header"),
        ("id,400,401\n", "no rows"),
        ("id,400,401\nA,1,2\nTotal,1,2\n", "line 3: 'Total' seems to sum up"),
        ("400,n.d.\n401,1\n402,3\n", "line 1, column 2: 'n.d.' is not a number"),
        ("nm,1,2,3\n,5,6,7\n,6,5,4\n", "no axis points under 'nm'"),
        ("5.5,1.5,7.5,2.5\n4.5,2.5,6.5,1.5\n6.5,1.5,8.5,3.5\n", "add the axis"),
        ("nm,A\n400,1\n4O1,2\n402,3\n", "line 3: '4O1' stands among"),
        ("nm,1,2,3\n400,1,2,3\n400,1,2,3\n401,1,2,3\n", "400 follows 400"),
        ("nm,A,nm,B\n400,1,500,2\n401,1,501,2\n", "both name an axis"),
        ("Pixel,Wavelength,A\n0,800,1\n1,801,2\n", "both name an axis"),
        (",1,2,3\n1,5,6,7\n2,8,5,6\n3,1,9,2\n", "may be its rows or its columns"),
    ],
)
def test_faulty_spectra_are_refused_with_their_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_spectra(saved(content))


def test_a_missing_first_value_costs_no_axis_point(saved):
    spectra = read_spectra(saved("400,\n401,7\n402,6\n403,9\n"))
    np.testing.assert_array_equal(spectra.values, [[math.nan, 7, 6, 9]])


def test_numbered_spectra_on_pixels_are_rows(saved):
    rows = [["id", *range(512)], *([i, *range(i, i + 512)] for i in range(1, 31))]
    assert read_spectra(saved(as_text(rows))).values.shape == (30, 512)


def test_a_matrix_of_wavelengths_is_not_taken_for_spectra(saved):
    rows = [["nm", *range(250, 400, 10)], *([em, *range(15)] for em in range(300, 500, 2))]
    with pytest.raises(InputError, match="excitation-emission matrix"):
        read_spectra(saved(as_text(rows)))


def test_one_column_with_decimal_commas_is_no_spectrum(saved):
    found = read_measurements(saved("glucose\n1,66\n12,5\n3,1\n"))
    assert (found.axis.names, found.values.tolist()) == (("glucose",), [[1.66], [12.5], [3.1]])


@pytest.mark.parametrize("first", ["id", "time", "batch", "day"])
def test_a_table_of_references_is_no_spectrum(saved, first):
    rows = [[first, "glucose", "lactate"], *([i, i % 3, 1.5] for i in range(1, 40))]
    with pytest.raises(NoAxisError):
        read_spectra(saved(as_text(rows)))


AXES = {
    "shifts": lambda p: range(400, 400 + p),
    "wavelengths": lambda p: range(900, 900 + 2 * p, 2),
    "falling": lambda p: np.linspace(1800, 600, p).round(2).tolist(),
}
IDS = {
    "names": lambda n: [f"S{i}" for i in range(n)],
    "from 0": range,
    "from 1": lambda n: range(1, n + 1),
    "from 101": lambda n: range(101, 101 + n),
    "with gaps": lambda n: sorted(random.Random(0).sample(range(5, 900), n)),
    "shuffled": lambda n: random.Random(0).sample(range(1, n + 1), n),
}


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("ids", IDS)
def test_orientation_is_right_or_refused(saved, axis, ids):
    read = 0
    for n, p in [(1, 120), (2, 120), (3, 120), (12, 120), (60, 120), (90, 40)]:
        values = np.random.default_rng(n).normal(size=(n, p))
        for corner in ("id", "", "Sample"):
            rows = [[corner, *AXES[axis](p)]]
            rows += [[i, *row] for i, row in zip(IDS[ids](n), values.tolist(), strict=True)]
            for table in (rows, zip(*rows, strict=True)):
                try:
                    found = read_spectra(saved(as_text(table)))
                except InputError:
                    continue
                np.testing.assert_array_equal(
                    found.values, values, f"{n}, {corner}, {table is rows}"
                )
                read += 1
    assert read >= 15


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    values=st.lists(
        st.lists(st.floats(allow_infinity=False), min_size=4, max_size=4), min_size=1, max_size=5
    ),
    form=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("|", ".")]),
    transposed=st.booleans(),
)
def test_every_float_comes_back_exactly(saved, values, form, transposed):
    separator, mark = form
    rows = [["nm" if transposed else "id", 400, 401, 402, 403]]
    rows += [[f"S{i}", *(repr(x).replace(".", mark) for x in row)] for i, row in enumerate(values)]
    text = as_text(zip(*rows, strict=True) if transposed else rows, separator)
    np.testing.assert_array_equal(read_spectra(saved(text)).values, values)


def read_everything(path):
    spectra = read_spectra(path)
    assert spectra.values.shape == (len(spectra.rows), len(spectra.axis))
    assert not np.isinf(spectra.values).any()


def read_columns(path):
    table = read_table(path)
    for name in table.names:
        assert len(table.text(name)) == len(table)
    assert len(table.numbers(table.names[-1])) == len(table.times("time", "UTC"))


def test_damage_gives_a_result_or_a_message(saved):
    chance = random.Random(1)
    pieces = [*',;\t "#.-e09\n\r\0', "", "nm", "id", "\u2212", "ex1_em2", "1e999", "\n\n", "²"]
    originals = [saved(content).read_bytes() for content in AS_SAVED.values()]
    originals += [b"id,time,x\nA,14/03/2026 13:05,1.5\nB,2026-03-02T09:15Z,2\n", b"1,2\n3,4\n"]
    outcomes = {"read": 0, "refused": 0}
    for _ in range(1500):
        content = bytearray(chance.choice(originals))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(content) + 1)
            content[at : at + chance.choice([0, 1, 1, 9])] = chance.choice(pieces).encode()
        for read in (read_everything, read_columns):
            try:
                read(saved(bytes(content)))
                outcomes["read"] += 1
            except InputError:
                outcomes["refused"] += 1
    assert min(outcomes.values()) > 100


@pytest.mark.parametrize(
    ("name", "describing"),
    [
        ("mir-ethanol-fermentation/fermentation_spectra.csv", ()),
        ("raman-bioreactor-glucose/spectra.csv", ("id", "batch", "scale", "day")),
        ("nir-corn/spectra_m5.csv", ("id",)),
        ("eem-sugar-process/spectra.csv", ("id",)),
    ],
)
def test_public_sets_equal_pythons_own_reading(data, name, describing):
    _, *rows = csv.reader((data / name).read_text().splitlines())
    spectra = read_spectra(data / name)
    assert spectra.rows.names == describing
    expected = [[float(cell or "nan") for cell in row[len(describing) :]] for row in rows]
    np.testing.assert_array_equal(spectra.values, expected)
