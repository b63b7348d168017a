"""Long tables, folders, pieces, and made-up instrument files for what real ones lack."""

import math
import tracemalloc

import numpy as np
import pytest

from brothwatch_drivers.formats import iter_spectra, read_measurements, read_spectra
from brothwatch_models.errors import InputError

LONG = "sample,glucose,Raman shift (cm-1),intensity\nA,1,400,5\nA,1,402,6\nB,2,402,8\nB,2,400,7\n"


def test_a_long_table_has_a_spectrum_for_each_sample(saved):
    spectra = read_spectra(saved(LONG + "C,3,400,9\n"))
    assert (str(spectra.axis), spectra.rows.ids()) == ("2 points from 400 to 402 cm-1", [*"ABC"])
    np.testing.assert_array_equal(spectra.values, [[5, 6], [7, 8], [9, math.nan]])
    assert spectra.rows.numbers("glucose").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "wavelength,id,intensity\n402,1,6\n400,1,5\n402,2,8\n400,2,7\n",
        "wavelength,intensity,time\n402,6,0\n402,8,1\n400,5,0\n400,7,1\n",
        ",id,nm,signal\n0,A,402,6\n1,A,400,5\n2,B,402,8\n3,B,400,7\n",
    ],
)
def test_a_long_table_may_be_in_any_order(saved, text):
    spectra = read_spectra(saved(text))
    assert (spectra.axis.points.tolist(), spectra.values.tolist()) == ([402, 400], [[6, 5], [8, 7]])


def test_a_long_table_of_pairs(saved):
    spectra = read_spectra(saved("em;ex;value\n460;340;1,5\n450;340;2\n450;330;3\n"))
    assert spectra.axis.labels == ("ex330_em450", "ex340_em450", "ex340_em460")
    assert spectra.values.tolist() == [[3, 2, 1.5]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("B,2,400,9\n", "line 6 repeats a point"),
        ("C,3,401,9\n", "none of the 3 spectra .* has them all"),
        ("B,3,404,9\n", "line 6: column 'glucose' changes to '3'"),
        ("C,3,,9\n", "line 6 has no 'Raman shift"),
    ],
)
def test_a_long_table_that_is_no_grid_is_refused(saved, more, message):
    with pytest.raises(InputError, match=message):
        read_spectra(saved(LONG + more))


def test_tables_that_only_look_long_are_not(saved):
    assert len(read_spectra(saved("wavenumber,sample 1,signal\n400,1,2\n401,1,3\n402,1,5\n"))) == 2
    references = read_measurements(saved("id,wavelength,glucose\nA,785,1\nB,785,2\n"))
    assert references.axis.names == ("wavelength", "glucose")


def test_settings_may_be_columns(saved):
    spectra = read_spectra(saved("id;Probe;exposure_s;400;401\nA;007;0,5;1;2\nB;007;;3;4\n"))
    assert spectra.settings == [{"probe": "007", "exposure_s": 0.5}, {"probe": "007"}]


@pytest.mark.parametrize(
    "text",
    [
        "ENLIGHTEN Version,4\nPixel Count,2\n\nPixel,Raw,Dark\n0,5,1\n1,6,2\n",
        "Jaz Data File\n>>>>>Begin Spectral Data<<<<<\nW\tD\tS\n0\t1\t5\n1\t2\t6\n",
    ],
)
def test_a_raw_spectrum_comes_with_its_dark_reading(saved, text):
    spectra = read_spectra(saved(text))
    assert (spectra.values.tolist(), spectra.dark.tolist()) == ([[5, 6]], [[1, 2]])
    assert spectra.axis.unit == "pixel"


def test_a_processed_spectrum_has_no_dark_reading_left_to_subtract(saved):
    text = "ENLIGHTEN Version,4\n\nPixel,Processed,Raw,Dark\n0,4.25,5,1.00\n1,4.50,6,1.50\n"
    spectra = read_spectra(saved(text))
    assert (spectra.values.tolist(), spectra.dark) == ([[4.25, 4.5]], None)
    with pytest.raises(InputError, match="cut short"):
        read_spectra(saved(text[:-2]))


def test_a_folder_is_one_table_whatever_each_files_habits(tmp_path):
    (tmp_path / "s10.csv").write_text("ID;glucose;400;401\nA;1,250;1,5;2\nB;;3;4\n")
    (tmp_path / "s2.csv").write_text("x,Intensity\n400,5\n401,6\n")
    (tmp_path / "s11.csv").write_text("id,Glucose,400,401\nC,1.250,7,8\n")
    for name in ("notes.md", ".hidden", "s3.csv.tmp"):
        (tmp_path / name).write_text("no table")
    spectra = read_spectra(tmp_path)
    assert spectra.rows.ids() == ["s2", "A", "B", "C"]
    assert spectra.values.tolist() == [[5, 6], [1.5, 2], [3, 4], [7, 8]]
    np.testing.assert_array_equal(spectra.rows.numbers("glucose"), [math.nan, 1.25, math.nan, 1.25])
    assert spectra.rows.place(1) == "file s10.csv"
    assert [piece.rows.ids() for piece in iter_spectra(tmp_path, 3)] == [["s2", "A", "B"], ["C"]]

    (tmp_path / "s12.csv").write_text("id,400,402\nD,1,2\n")
    with pytest.raises(InputError, match=r"s12.csv has 2 points from 400 to 402, but s2.csv"):
        read_spectra(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        ",400,401,402\n" + "".join(f"{i},{i}.5,,2\n" for i in range(5)),
        "id;400;401;gain\n" + "".join(f'"S{i}";1,00{i};2;{i}\n' for i in range(4)) + "E;0,5;1;2\n",
        "nm,A,B,C,D,E\n400,1,2,3,4,5\n401,6,7,8,9,0\n",
    ],
)
def test_pieces_add_up_to_the_whole(saved, text):
    whole, pieces = read_spectra(saved(text)), list(iter_spectra(saved(text), 2))
    assert [len(piece) for piece in pieces] == [2, 2, 1]
    np.testing.assert_array_equal(np.vstack([piece.values for piece in pieces]), whole.values)
    assert [i for piece in pieces for i in piece.rows.ids() or ()] == (whole.rows.ids() or [])
    assert [each for piece in pieces for each in piece.settings] == list(whole.settings)


def test_pieces_have_no_limit_and_are_not_held(saved, monkeypatch):
    monkeypatch.setattr("brothwatch_drivers.formats.content.MAX_FILE_BYTES", 1000)
    monkeypatch.setattr("brothwatch_drivers.formats.sheet.MAX_CELLS", 1000)
    line = ",".join(["0.12345678901234567"] * 20)
    path = saved(f"id,{','.join(map(str, range(400, 420)))}\n" + f"S,{line}\n" * 12_000)
    tracemalloc.start()
    try:
        assert sum(map(len, iter_spectra(path, 100))) == 12_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()
    pieces = iter_spectra(path, 5000)
    next(pieces)
    with path.open("a") as file:
        file.write(f"S,{line}\n")
    with pytest.raises(InputError, match="changed while it was read"):
        list(pieces)
