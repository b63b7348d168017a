"""Real instruments' files, against readings made here without the product's code."""

import csv
import re
import struct
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest

from brothwatch_drivers.formats import read_measurements, read_spectra
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.reading import parse_file
from brothwatch_models.errors import InputError

KAISER = "files-spc/kaiser/ebroAVII.spc"
WASATCH = "files-wasatch-enlighten/WP785X/acetonitrile.csv"
OCEAN = "files-ocean-optics/OO_comma.txt"
CARY = "files-eem-exports/cary/sample1.csv"
HITACHI = "files-eem-exports/hitachi-f7000-fl/hitachi1.TXT"
FLUOROMAX = "files-eem-exports/fluoromax4/f1.dat"
AQUALOG = "files-eem-exports/aqualog/sample4.dat"
REFUSED_SPC = {
    "DOERNER.spc": "before 1996",
    "m_ordz.spc": "before 1996",
    "m_xyxy.spc": "another axis for each",
    "BARBITUATES.SPC": "another axis for each",
    "F80A20-1.SPC": "not a Galactic",
    "UV-2600_labeled_DNA.spc": "not a Galactic",
}


def plain_spc(held):
    flags, _, _, exponent, count, first, last, spectra = struct.unpack_from("<BBBbIddI", held)
    at, points, values = 512, np.linspace(first, last, count), []
    if flags & 0xC0 == 0x80:
        points, at = np.frombuffer(held, "<f4", count, at), at + 4 * count
    for _ in range(spectra):
        own = struct.unpack_from("<b", held, at + 1)[0] if flags & 4 else exponent
        if flags & 0x40:
            (count,) = struct.unpack_from("<I", held, at + 16)
            points, at = np.frombuffer(held, "<f4", count, at + 32), at + 4 * count
        kind = "<f4" if own == -128 else "<i2" if flags & 1 else "<i4"
        raw = np.frombuffer(held, kind, count, at + 32)
        values.append(raw if own == -128 else raw * 2.0 ** (own - 8 * raw.itemsize))
        at += 32 + raw.nbytes
    return points, values


def test_every_spc_file_is_read_exactly_or_refused_with_its_cause(data):
    files = list(data.glob("files-spc/*/*"))
    assert len(files) == 40
    for file in files:
        if file.name in REFUSED_SPC:
            with pytest.raises(InputError, match=f"{file.name} .*{REFUSED_SPC[file.name]}"):
                read_spectra(file)
        else:
            spectra, (points, values) = read_spectra(file), plain_spc(file.read_bytes())
            np.testing.assert_array_equal(spectra.axis.points, points)
            np.testing.assert_array_equal(spectra.values, values)


def test_every_wasatch_and_ocean_file_is_read_exactly(data):
    files = [*data.glob("files-wasatch-enlighten/*/*"), *data.glob("files-ocean-optics/[!S]*")]
    assert len(files) == 18
    for file in files:
        lines = [line for line in file.read_text("latin-1").splitlines() if re.match(r"-?\d", line)]
        if file.suffix == ".csv":
            expected = np.genfromtxt(lines, delimiter=",")[:, -2:]
        else:
            expected = np.loadtxt([line.replace(",", ".") for line in lines])[:, [0, -1]]
        spectra = read_spectra(file)
        np.testing.assert_array_equal([spectra.axis.points, spectra.values[0]], expected.T)


@pytest.mark.parametrize(
    ("name", "top", "first"), [(AQUALOG, 0, 3), (FLUOROMAX, 0, 1), (HITACHI, 36, 37), (CARY, 0, 2)]
)
def test_a_matrix_has_each_value_at_its_pair(data, name, top, first):
    rows = list(csv.reader((data / name).read_text().splitlines(), delimiter=",\t"[name != CARY]))
    if name == CARY:
        expected = {
            (float(rows[0][i][-6:]), float(row[i])): float(row[i + 1])
            for row in rows[first : rows.index([])]
            for i in range(0, len(row) - 1, 2)
        }
    else:
        expected = {
            (float(excitation), float(row[0])): float(value)
            for row in rows[first:]
            for excitation, value in zip(rows[top][1:], row[1:], strict=True)
        }
    spectra = read_spectra(data / name)
    pairs = map(tuple, spectra.axis.points.tolist())
    assert list(zip(pairs, spectra.values[0], strict=True)) == sorted(expected.items())


@pytest.mark.parametrize(
    ("name", "unit", "time", "settings"),
    [
        (KAISER, "pixel", "2009-09-22 03:41:30", {"exposure_s": 10, "laser_nm": 785.21}),
        (WASATCH, "cm-1", "2024-12-10 12:47:59.813875", {"probe": "WP-02071", "gain": 1.9}),
        (OCEAN, "nm", "2016-08-19 13:19:52", {"exposure_s": 0.07, "accumulations": 15}),
        ("files-ocean-optics/OceanView_nonEN.txt", "nm", "2017-04-20 21:15:04", {"exposure_s": 3}),
        ("files-spc/other-vendors/OceanOptics.spc", "nm", "2016-02-16 14:23", {"exposure_s": 0.2}),
        (CARY, "nm", "2004-11-05 15:51:12", {"probe": "00073129", "gain": "Medium"}),
        (HITACHI, "nm", "2016-06-01 10:22:54", {"probe": "1910-003", "gain": 700}),
    ],
)
def test_a_file_tells_its_time_and_settings(data, name, unit, time, settings):
    spectra = read_spectra(data / name, date_order="month-first")
    assert (spectra.axis.unit, spectra.rows.ids()) == (unit, [(data / name).stem])
    assert spectra.rows.written_times("time") == [datetime.fromisoformat(time)]
    assert settings.items() <= spectra.settings[0].items()
    with pytest.raises(InputError, match="no time zone"):
        spectra.rows.times("time")


@pytest.mark.parametrize("name", [CARY, HITACHI])
def test_the_order_of_a_date_is_not_guessed(data, name):
    with pytest.raises(InputError, match="day-first or month-first"):
        read_spectra(data / name).rows.written_times("time")


def test_the_header_of_an_spc_file_settles_the_order_in_its_log(data, saved):
    held = bytearray((data / KAISER).read_bytes().replace(b"22.09.2009", b"02/09/2009"))
    for month, day in ((9, 2), (2, 9)):
        struct.pack_into("<I", held, 32, 2009 << 20 | month << 16 | day << 11 | 3 << 6 | 41)
        time = read_spectra(saved(bytes(held))).rows.text("time")
        assert time == [f"2009-{month:02}-{day:02}T03:41:30"]


def test_a_time_series_in_one_spc_file_has_a_time_for_each_spectrum(data, saved):
    held = bytearray((data / "files-spc/layouts/m_evenz.spc").read_bytes())
    assert not read_spectra(saved(bytes(held))).rows.find("time")
    struct.pack_into("<I", held, 32, 2026 << 20 | 3 << 16 | 2 << 11 | 12 << 6)
    rows = read_spectra(saved(bytes(held))).rows
    assert (rows.ids()[1], rows.text("time")[1]) == ("table-2", "2026-03-02T12:00:30")


def test_scans_without_their_excitation_and_a_turned_matrix_are_refused(data, saved):
    with pytest.raises(InputError, match="line 182: the axis starts again"):
        read_spectra(data / "files-eem-exports/shimadzu/shimadzu.TXT")
    rows = [line.split("\t") for line in (data / FLUOROMAX).read_text().splitlines()]
    with pytest.raises(InputError, match="do not show emission down the side"):
        read_spectra(saved("\n".join(map("\t".join, zip(*rows, strict=True)))))
    with pytest.raises(InputError, match="line 1, column 2: '24O' is not a number"):
        read_spectra(saved((data / FLUOROMAX).read_text().replace("240", "24O", 1)))


def test_no_laboratory_export_is_taken_for_spectra(data):
    for file in data.glob("files-offline-analysers/*/*"):
        with pytest.raises(InputError, match=re.escape(file.name)):
            read_spectra(file)


@pytest.mark.parametrize("name", [WASATCH, CARY, HITACHI, FLUOROMAX])
def test_a_spreadsheets_resaving_changes_nothing(data, saved, name):
    rows = csv.reader((data / name).read_text().splitlines(), delimiter=",\t"[".csv" not in name])
    lines = [";".join(re.sub(r"^( *-?\d*)\.(?=[\deE+-]+$)", r"\1,", c) for c in r) for r in rows]
    text = "\ufeffRun 17\r\n\r\n" + "".join(f"{line};;\r\n" for line in lines)
    found, original = read_measurements(saved(text)), read_spectra(data / name)
    assert (found.axis, found.settings) == (original.axis, original.settings)
    np.testing.assert_array_equal(found.values, original.values)


@pytest.mark.parametrize("name", [KAISER, "files-spc/layouts/nir.spc", WASATCH, OCEAN, HITACHI])
def test_a_file_cut_short_is_refused(data, name):
    held = (data / name).read_bytes()
    ends = np.linspace(600, len(held) - 60, 8).astype(int)
    for end in (*ends, *(held.rfind(b"\n", 0, end) + 1 for end in ends[1:])):
        with pytest.raises(InputError, match=r"^cut"):
            parse_file(Content.of("cut", held[:end]))


def test_no_flipped_bit_in_an_spc_header_gives_other_values(data):
    """The ends of an even axis, and the values themselves, have nothing to be checked against."""
    held, read = (data / KAISER).read_bytes(), 0
    original = read_spectra(data / KAISER).values
    for at in (
        *range(36),
        *range(248, 252),
        *range(316, 324),
        *range(512, 544),
        *range(5904, 5924),
    ):
        for bit in range(8):
            flipped = bytearray(held)
            flipped[at] ^= 1 << bit
            with suppress(InputError):
                found = parse_file(Content.of("flipped.spc", bytes(flipped)))
                np.testing.assert_array_equal(found.values, original)
                read += 1
    assert 0 < read < 700
