import json
import subprocess
import sys

import pytest

from brothwatch.cli.read import read
from brothwatch.config import load_config
from brothwatch_drivers.formats import read_measurements


def test_json_has_the_axis_and_each_measurement(brothwatch, tmp_path):
    path = tmp_path / "spectra.csv"
    path.write_text("ID;Time;900 nm;902 nm\n007;2.3.2026 10:15+01:00;0,1;\nB;;2;3\n")
    assert json.loads(brothwatch("read", path, "--json").stdout) == {
        "axis": {"kind": "line", "points": [900, 902], "unit": "nm"},
        "measurements": [
            {"id": "007", "time": "2026-03-02T09:15:00Z", "values": [0.1, None]},
            {"id": "B", "time": None, "values": [2, 3]},
        ],
    }


@pytest.mark.parametrize(
    ("written", "shown", "remark"),
    [
        ("2026-03-02 09:15", "2026-03-02T09:15:00", ""),
        ("1.5", 1.5, ""),
        ("02/03/2026 09:15", "02/03/2026 09:15", "the day or the month first"),
    ],
)
def test_a_time_gains_no_zone_or_order(brothwatch, written, shown, remark):
    done = brothwatch("read", "/dev/stdin", "--json", input=f"time,400,401\n{written},1,2\n")
    assert json.loads(done.stdout)["measurements"][0]["time"] == shown
    assert remark in done.stderr


def test_a_table_with_no_axis_is_named_variables(brothwatch):
    done = brothwatch("read", "/dev/stdin", "--json", input="batch,time,pH\nB1,0,7.1\nB1,1,7\n")
    document = json.loads(done.stdout)
    assert document["axis"]["variables"] == ["pH"]
    assert document["measurements"][1] == {"id": None, "time": 1, "batch": "B1", "values": [7]}


def test_the_overview_points_at_flaws(brothwatch):
    table = "id,glucose,400,402,404,406\nA,1,1,2,3,\nB,<2,1,,3,\nC,3,5,5,5,\n"
    text = " ".join(brothwatch("read", "/dev/stdin", input=table).stdout.split())
    assert "3 spectra, in rows Axis 4 points from 400 to 406, step 2, no unit stated" in text
    assert "Empty 1 point in every spectrum With gaps 1 spectrum: 'B' Flat 1 spectrum: 'C'" in text
    assert "line 3, column 'glucose': '<2' is not a number" in text


def test_a_matrix_is_one_flattened_measurement(brothwatch, data):
    done = brothwatch("read", data / "eem-sugar-process" / "spectra.csv", "--json")
    document = json.loads(done.stdout)
    assert document["axis"]["pairs"][:2] == [[230, 324.5], [230, 329]]
    assert len(document["measurements"]) == 268
    assert document["measurements"][0]["values"][8:10] == [None, 18.58]


def test_a_mistake_gives_one_message(brothwatch, tmp_path):
    done = brothwatch("read", tmp_path, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "holds no files to read" in done.stderr


def test_reading_text_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("400,401,402\n1,3,2\n")
    command = [sys.executable, "-X", "importtime", "-m", "brothwatch", "read", tmp_path / "a.csv"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"pandas", "openpyxl", "scipy", "sklearn"}


def test_an_instruments_file_shows_its_settings_and_takes_a_date_order(brothwatch, data):
    file = data / "files-eem-exports" / "hitachi-f7000-fl" / "hitachi1.TXT"
    done = brothwatch("read", file, "--json", "--date-order", "day-first")
    (measurement,) = json.loads(done.stdout)["measurements"]
    assert (measurement["id"], measurement["time"]) == ("hitachi1", "2016-01-06T10:22:54")
    assert measurement["settings"]["probe"] == "1910-003"
    text = " ".join(brothwatch("read", data / "files-wasatch-enlighten" / "WP785X").stdout.split())
    assert "2 spectra, folder of Wasatch ENLIGHTEN" in text
    assert "probe WP-02071 exposure_s varies: '1', '3'" in text


@pytest.mark.parametrize(
    ("header", "short"),
    [
        ("400.1 nm,400.2 nm,400.3 nm", True),
        ("1800,1798,1796", True),
        ("400.12,401.57,403.3", False),
        ("ex340_em460,ex340_em480,ex360_em480", False),
        ("pH,glucose (g/L),cell count", False),
    ],
)
def test_axis_is_printed_as_a_plant_file_takes_it(tmp_path, capsys, header, short):
    (tmp_path / "t.csv").write_text(f"id,{header}\nA,1,2,4\nB,2,3,7\n")
    read(tmp_path / "t.csv", axis_only=True)
    keys = capsys.readouterr().out
    entry = '[[reactors]]\nid = "R1"\n[[reactors.instruments]]\nid = "a"\ndriver = "push"\n'
    (tmp_path / "plant.toml").write_text(entry + keys)
    axis = load_config(tmp_path / "plant.toml").plant.instrument("a").axis
    assert ("step" in keys) == short
    if axis.names:
        assert (axis.names, axis.units) == (("pH", "glucose", "cell count"), (None, "g/L", None))
    else:
        assert axis == read_measurements(tmp_path / "t.csv").axis


def test_times_are_shown_from_the_earliest_to_the_latest(brothwatch):
    rows = "".join(f"2026-03-02 {hour:02}:00,1,2\n" for hour in (12, 9, 11))
    shown = brothwatch("read", "/dev/stdin", input=f"time,400,401\n{rows}").stdout
    assert "2026-03-02T09:00:00 to 2026-03-02T12:00:00" in shown
