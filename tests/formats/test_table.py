import math
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest

from brothwatch_drivers.formats import read_table, read_variables, workbook
from brothwatch_drivers.formats.spreadsheet import safe_cell
from brothwatch_models.errors import InputError

AS_SAVED = {
    "clean": "id,glucose\n007,1.5\nB,\nC,-2\n",
    "semicolons": "id;glucose\r\n007;1,5\r\nB;\r\nC;-2\r\n",
    "tabs": "id\tglucose\n007\t1.5\nB\t\nC\t-2",
    "declared separator": "sep=|\nid|glucose\n007|1.5\nB|\nC|-2\n",
    "byte-order mark": "\ufeffid,glucose\n007,1.5\nB,\nC,-2\n",
    "quotes": '"id","glucose"\n"007","1,5"\n"B",""\n"C","-2"\n',
    "case and spaces": " ID , Glucose \n007 , 1.5\nB, \nC, \u22122 \n",
    "unit": "id,glucose [g/L]\n007,1.5\nB,NA\nC,-2e0\n",
    "row of units": "id,glucose\n-,g/L\n007,1.5\nB,\nC,-2\n",
    "title": "HPLC results\n\nid,glucose\n007,1.5\nB,\nC,-2\n",
    "title with a comma": "HPLC results, March\nid;glucose\n007;1,5\nB;\nC;-2\n",
    "notes as wide as the table": "Operator,Kim\nRun,12\nid,glucose\n007,1.5\nB,\nC,-2\n",
    "empty rows": "\nid,glucose\n,\n007,1.5\n\nB,\n  \nC,-2\n,\n",
    "trailing separators": "id,glucose,,\n007,1.5,\nB,,,,\nC,-2\n",
    "index": ",id,glucose\n0,007,1.5\n1,B,\n2,C,-2\n",
    "repeated header": "id,glucose\n007,1.5\nid,glucose\nB,\n# rerun\nC,-2\n",
    "old line ends": "id,glucose\r007,1.5\rB,\rC,-2\r",
    "workbook": [["Results"], [], ["id", "glucose"], ["007", 1.5], ["B"], ["C", -2]],
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_is_the_same_however_it_was_saved(saved, content):
    table = read_table(saved(content))
    assert table.text("id") == table.ids() == ["007", "B", "C"]
    np.testing.assert_array_equal(table.numbers("glucose"), [1.5, math.nan, -2])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,x\nA,1.234\n", [1.234]),
        ("id\tx\nA\t1.234\n", [1.234]),
        ("id;x\nA;1,234\n", [1.234]),
        ("id;x\nA;1.234\nB;0.5\n", [1.234, 0.5]),
        ("id;x;y\nA;1.234;0.5\n", [1.234]),
        ("id;x\nA;1.234\nB;2.345,5\n", [1234, 2345.5]),
        ('id,x\nA,"1,234"\nB,"2,345.5"\n', [1234, 2345.5]),
        ("id;x\nA;1 234,5\nB;1'234\n", [1234.5, 1234]),
        ("id,x\nA,.5\nB,+1.\nC,1E3\nD,007\n", [0.5, 1, 1000, 7]),
        ("x\n1,66\n0\n12,5\n", [1.66, 0, 12.5]),
        ("Results\n\nx\n1.5\n2\n", [1.5, 2]),
        ("x\ng/L\n1.5\n", [1.5]),
        ("id,x\n,-\nA,1.5\n", [1.5]),
        ("id,x\n1,25\n2,30\n", [25, 30]),
    ],
)
def test_marks_in_numbers_are_settled_by_the_file(saved, content, expected):
    assert read_table(saved(content)).numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x\nA,1\n\nB,<0.1\n", r"table, line 4, column 'x': '<0.1' is not a number"),
        ("id,x\nA,inf\n", "'inf' is not a number"),
        ("id,x\nA,1_000\n", "'1_000' is not a number"),
        ("id,x\nA,1e999\n", "too large"),
        ("id,x\nA,true\n", "'true' is not a number"),
        ('id,x\nA,"1;2"\n', "'1;2' is not a number"),
        ("id;x\nA;1.234\n", "may be a decimal fraction or 1234"),
        ("id\tx\nA\t1,234\n", "may be a decimal fraction or 1234"),
        ('id,x\nA,"1,234"\nB,2.5\n', "may be a decimal fraction or 1234"),
        ("id;x\nA;2,5\nB;1.234\n", "may be a decimal fraction or 1234"),
        ("id;x\nA;2,5\nB;1.5\n", "one decimal mark"),
        ("id,x\nA,1.5\nB,2,5\n", "line 3: '5' lies beyond the 2 columns"),
        ("id,x,y\nA,1,2\nB,1", "line 3 has 2 of the 3 cells"),
        ("id,x,X \nA,1,2\n", "2 columns are named 'x'"),
        ("id,x,\nA,1,2\n", "column 3, which has no name"),
        ('id,x\nA,1\n"B,2\nC,3\n', "line 3: a cell cannot be read"),
        ("id,x (mM),x (g/L)\nA,1,2\n", "may be any of"),
        ("id,xx\nA,1\n", "no column 'x': did you mean 'xx'"),
        ("1,2.5\n2,3.5\n", "add a header"),
        ("id,x\n", "no rows"),
        (" \n\n", "is empty"),
        ("id,x\nµ,1\n".encode("cp1252"), "not UTF-8"),
        ("id,x\nA,1\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0 and so on", ".xls workbook"),
        ([["id", "x"], ["A", "=1+1"]], "has no stored result"),
        ([["id", "x"], ["A", "#DIV/0!"]], "'#DIV/0!' is not a number"),
    ],
)
def test_what_cannot_be_read_one_way_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content)).numbers("x")


@pytest.mark.parametrize(
    "content", ["id,x (g/L)\nA,1\n", "id,x\n,g/L\nA,1\n", "Run,12\nbatch,x\n[-],[g/L]\nA,1\n"]
)
def test_a_unit_comes_from_the_name_or_the_row_under_it(saved, content):
    table = read_table(saved(content))
    assert (table.unit("x"), table.numbers("x").tolist()) == ("g/L", [1])


@pytest.mark.parametrize(
    "content", ["batch,x\nB1,good\n\nB2,bad\nB3,good\n", "id,x\nM,\nN,1\nO,2\n"]
)
def test_a_row_of_words_is_neither_header_nor_units(saved, content):
    assert len(read_table(saved(content)).text("x")) == 3


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_table(tmp_path / "absent")


def test_files_past_a_limit_are_refused(saved, monkeypatch):
    with pytest.raises(InputError, match="more than 2,000,000 lines"):
        read_table(saved("x\n" + "1\n" * 2_000_000))
    with pytest.raises(InputError, match="101,000 columns"):
        read_table(saved("x," * 101_001))
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_table(saved([["x"], [1]]))
    monkeypatch.setattr("brothwatch_drivers.formats.content.MAX_FILE_BYTES", 3)
    with pytest.raises(InputError, match="larger than"):
        read_table(saved("x\n1\n"))


def test_a_workbook_gives_ids_as_shown_from_its_one_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("HPLC")
    for row in [["id", "time"], [7, datetime(2026, 3, 2, 9, 15)], [1.0], [1.5]]:  # noqa: DTZ001
        sheet.append(row)
    sheet["A2"].number_format = "000"
    book.save(tmp_path / "one.xlsx")
    table = read_table(tmp_path / "one.xlsx")
    assert table.ids() == ["007", "1", "1.5"]
    assert table.times("time", "UTC") == [datetime(2026, 3, 2, 9, 15, tzinfo=UTC), None, None]

    book.copy_worksheet(sheet)
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="'HPLC', 'HPLC Copy'"):
        read_table(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("content", "ids"),
    [(",x\nA,1\nB,2\n", ["A", "B"]), (",x\n0,1\n1,2\n", None), (",x\n1,1\n2,2\n", None)],
)
def test_an_index_is_an_id_unless_it_only_counts(saved, content, ids):
    assert read_table(saved(content)).ids() == ids


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T12:05:00Z",
        "2026-03-14 13:05+01:00",
        "2026-03-14 12:05:00.000 UTC",
        "20260314T120500Z",
        "2026/3/14 13:05",
        "14.03.2026 13:05:00",
        "14/03/2026 13:05",
        "3/14/2026 1:05 PM",
        "14-Mar-2026 13:05",
        "Sat, March 14, 2026 1:05pm",
    ],
)
def test_spellings_of_one_time(saved, text):
    table = read_table(saved(f"id;time\nA;{text}\nB;\n"))
    assert table.times("time", "Europe/Berlin") == [datetime(2026, 3, 14, 12, 5, tzinfo=UTC), None]


def test_another_date_in_the_column_settles_day_and_month(saved):
    table = read_table(saved("id,time\nA,02/03/2026 12:00 AM\nB,02/13/2026 12:00 PM\n"))
    assert table.times("time", UTC)[0] == datetime(2026, 2, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "zone", "message"),
    [
        ("02/03/2026 09:00", "UTC", "line 2, column 'time': .* the day or the month first"),
        ("2026-03-02 09:00", None, "has no time zone"),
        ("2026-10-25 02:30", "Europe/Berlin", "happens twice"),
        ("2026-03-29 02:30", "Europe/Berlin", "does not exist"),
        ("2026-03-02 09:00", "Europe/Atlantis", "not a time zone"),
        ("2026-03-02 09:00 CST", "UTC", "is not a date"),
        ("2026-02-30 09:00", "UTC", "is not a date"),
        ("14/03/26 09:00", "UTC", "four-digit year"),
        ("2026-03-02", "UTC", "time of day"),
        ("46083.5", "UTC", "is not a date"),
    ],
)
def test_times_are_never_guessed(saved, text, zone, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(f"id,time\nA,{text}\n")).times("time", zone)


def test_named_variables_come_in_the_order_and_spelling_asked_for(saved):
    path = saved("batch,time,PH,Glucose (g/L),note\nB1,0,7.1,,ok\nB1,1,7.0,4.5,ok\n")
    assert read_variables(path).axis.names == ("PH", "Glucose (g/L)")
    found = read_variables(path, ["glucose", "pH"])
    assert (found.axis.names, found.axis.units) == (("glucose", "pH"), ("g/L", None))
    np.testing.assert_array_equal(found.values, [[math.nan, 7.1], [4.5, 7.0]])
    assert found.rows.names == ("batch", "time", "note")


def test_the_blog_workbooks_equal_their_long_table(data):
    book = read_table(data / "batch-blog-antibody" / "synthesized_data_train.xlsx")
    text = read_table(data / "batch-blog-antibody" / "long.csv")
    rows = np.isin(text.text("batch"), book.text("batch_id"))
    assert len(book) == rows.sum() == 425
    np.testing.assert_allclose(book.numbers("acetate_mM"), text.numbers("acetate_mM")[rows], 1e-7)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "\rx", "\n=1"])
def test_text_cannot_become_a_formula(text):
    assert safe_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["", "B-17", "a=b", "-1.5", "+3e-2"])
def test_harmless_text_is_kept(text):
    assert safe_cell(text) == text
