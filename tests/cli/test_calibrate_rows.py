from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brothwatch.cli.calibration_rows import choose_rows
from brothwatch_drivers.formats import Table
from brothwatch_models.errors import InputError


def table(source, text, lines=None):
    header, *rows = (line.split(",") for line in text.split())
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    return Table(source, columns, lines or range(2, len(rows) + 2))


def choose(spectra, references=None, *, group=None, test=(), exclude=(), lines=None):
    return choose_rows(
        table("spectra", spectra),
        references and table("references", references, lines),
        targets=["x"],
        group=group,
        test=test,
        exclude=exclude,
    )


@given(st.permutations(range(8)), st.sets(st.integers(0, 7), max_size=6))
def test_each_spectrum_gets_the_reference_of_its_id(order, absent):
    references = " ".join(f"S{i},{i}" for i in order if i not in absent)
    rows = choose("id " + " ".join(f"S{i}" for i in range(8)), "id,x " + references)
    assert rows.train.tolist() == sorted(set(range(8)) - absent)
    assert rows.references["x"][rows.train].tolist() == rows.train.tolist()


@pytest.mark.parametrize(
    ("spectra", "references", "expected", "note"),
    [
        ("id A B", "id,x A,1 C,3", [1, nan], "1 spectrum with no row in references: 'B'"),
        ("id A B", "id,x A,1 C,3", [1, nan], "1 reference row with no spectrum: 'C'"),
        ("id 007 2 s3", "id,x 2.0,2 7,1 S3,3", [1, 2, 3], "Matched 3 ids"),
        ("id 07 007 8", "id,x 7,1 8,2", [nan, nan, 2], "2 spectra with no row"),
        ("id 1.1 2", "id,x 1.10,1 2,2", [nan, 2], "'1.1'"),
        ("id A A B", "id,x A,1 B,2", [1, 1, 2], "repeats of a sample: 'A'"),
        ("index A B", "id,x B,2 A,1", [1, 2], ""),
        ("index 0 1", "index,x 1,5 2,6", [5, 6], ""),
        ("day 1.0 2.50", "day,x 1,5 2.5,6", [5, 6], ""),
        ("id,batch A,B1 B,B1", "id,x A,1 B,2", [1, 2], "has one batch"),
    ],
)
def test_pairing(spectra, references, expected, note):
    rows = choose(spectra, references)
    np.testing.assert_array_equal(rows.references["x"], expected)
    assert note in " ".join(rows.notes)


def test_an_empty_line_in_a_single_column_is_a_blank_reference():
    rows = choose("day 1 2 3", "x 5 7", lines=[2, 4])
    np.testing.assert_array_equal(rows.references["x"], [5, nan, 7])


BATCHES = "id,batch,x A,B1,1 B,b1,2 C,B2,3 D,B3,4"


@pytest.mark.parametrize(
    ("spectra", "options", "train", "test"),
    [
        (BATCHES, {"test": ["B1"]}, [2, 3], [0, 1]),
        (BATCHES, {"test": ["b2, B3,"]}, [0, 1], [2, 3]),
        (BATCHES, {"test": ["A", "D"], "group": "ID"}, [1, 2], [0, 3]),
        (BATCHES, {"exclude": ["B1,D"]}, [2], []),
        ("x 5 6 7 8", {"test": ["3-4"], "exclude": ["1"]}, [1], [2, 3]),
        ("id,x 1,5 2,6 1-2,7", {"test": ["1-2"]}, [0, 1], [2]),
    ],
)
def test_rows_held_out_and_left_out(spectra, options, train, test):
    rows = choose(spectra, **options)
    assert (rows.train.tolist(), rows.test.tolist()) == (train, test)


def test_groups_may_come_from_the_references():
    rows = choose("id A B C", "id,Batch,x C,B2,3 A,B1,1 B,B1,2")
    assert (rows.group_column, rows.groups) == ("Batch", ["B1", "B1", "B2"])


def test_a_test_row_that_repeats_a_fitted_one_is_remarked_on():
    assert "'3' have the same references" in choose("x 5 6 5", test=["3"]).notes[0]


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (["id A B", "x 1 2"], {}, "references has no `id` column"),
        (["index 0 1", "id,x 1,1 2,2"], {}, "spectra has no `id` column"),
        (["day 1 2 3", "x 1 2"], {}, "3 spectra and references has 2 rows"),
        (["sample A B", "sample,x B,1 A,2"], {}, "'sample' is 'A' in spectra, line 2, but 'B'"),
        (["id,batch 1,B1 1,B2", "id,batch,x 1,B1,5"], {}, "'batch' is 'B2' in spectra"),
        (["id A B", "id,x A,1 B,2 A,3"], {}, "'A' is on line 2 and on line 4"),
        (["id A B", "id,x 1,1 2,2"], {}, "no id of spectra"),
        (["id A B", "id,xx A,1"], {}, "no column 'x': did you mean 'xx'"),
        (["id A B"], {}, "give the file of references"),
        (["id,batch,x A,B1,1 B,,2 C,B2,3"], {}, "'batch' is blank .* --exclude B"),
        ([BATCHES], {"group": "bach"}, "did you mean 'batch'"),
        ([BATCHES], {"test": ["B22"]}, "no batch 'B22': did you mean 'B2'"),
        ([BATCHES], {"test": ["A"]}, "add --group id"),
        ([BATCHES], {"test": [""]}, "--test is empty"),
        ([BATCHES], {"test": ["B1,B2,B3"]}, "left to fit"),
        ([BATCHES], {"test": ["B2"], "exclude": ["C"]}, "only rows that are excluded"),
        ([BATCHES], {"exclude": ["E"]}, "no id or batch 'E'"),
        (["x 5 6 7"], {"test": ["2-9"]}, "no row number '2-9'"),
    ],
)
def test_mistakes_are_named(tables, options, message):
    with pytest.raises(InputError, match=message):
        choose(*tables, **options)
