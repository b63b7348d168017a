"""Export, and import of what it wrote."""

import csv
import io
import re
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

import numpy as np
import orjson
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from brothwatch.api import bundle
from brothwatch.client import Client, ServiceError, route
from brothwatch.engine.clock import SECOND, to_datetime, to_text
from brothwatch.transfer import cells
from brothwatch_drivers.formats import read_spectra
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from tests.service.batches import begin
from tests.service.databases import costly_on
from tests.service.harness import AXIS, NOON, PLANT, ThreadService, at, spectrum
from tests.service.test_import import measurements, run, succeed

AWKWARD = ["=1+1", "'=1", "'", "-1.5", "+A1", "@x", "007", "NA", "Total", "# a", 'a,"b";c', "time"]
AWKWARD += ["batch", "pH", "PH", "x (g/L)", "µ€😀", "1e5", "true", "a  b", "?%#&", "outcome:x"]
names = st.sampled_from(AWKWARD)
texts = (
    names
    | st.sampled_from(["", " ", " =x ", "\t=x", "a\r\nb", "\r", "\n", "\ufeff", "a\u2028b"])
    | st.text("a1 '\",;=+-@\t\r\n\\\x1a\x85é😀", max_size=8)
)
finite = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([-0.0, 5e-324, 0.1])
floats = finite | st.floats() | st.floats(width=32) | st.just(np.nan)
figures = st.dictionaries(names, finite, max_size=3)
bounds = st.builds("{} {!r}".format, st.sampled_from("<>"), finite) | st.just("<LOD")
points = st.floats(-1e6, 1e6) | st.sampled_from([1 / 3, 1e-9])
axes = st.one_of(
    st.builds(
        Axis.line,
        st.lists(points, min_size=1, max_size=4, unique=True).map(sorted),
        st.none() | names | st.just("cm-1"),
    ),
    st.lists(st.tuples(points, points), min_size=1, max_size=3, unique=True).map(Axis.pairs),
    st.dictionaries(texts.filter(str.strip), st.none() | names, min_size=1, max_size=4).map(
        lambda units: Axis.variables(units, units)
    ),
)
offsets = st.lists(st.integers(0, 100 * SECOND - 1), max_size=4, unique=True)
qualities = st.sampled_from(["good", "uncertain", "bad"])


@st.composite
def measurement(draw, time):
    axis = draw(axes | st.just(Axis.line([1, 2])))
    values = st.lists(floats, min_size=len(axis), max_size=len(axis)).map(np.array)
    plain = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | finite | texts
    return Measurement(
        to_datetime(time),
        axis,
        draw(values),
        draw(st.none() | st.sampled_from([0, 7, 2**63 - 1])),
        draw(st.dictionaries(texts, plain, max_size=2)),
        draw(st.none() | values),
        draw(qualities),
        tuple(draw(st.lists(texts, max_size=2))),
        {name: draw(qualities) for name in axis.names},
    )


notes = st.fixed_dictionaries(
    {"kind": st.sampled_from(["feed", "inoculation"]), "amount": finite.map(abs)},
    optional={
        "planned": st.booleans(),
        "text": texts,
        "unit": names,
        "temperature": finite.map(lambda value: value + 0.0),  # SQLite has no -0.0.
        "composition": st.dictionaries(
            names, st.fixed_dictionaries({"value": finite.map(abs), "unit": names}), max_size=2
        ),
    },
)


def fill(service, draw, batch, start):
    """Store a batch of awkward values, and return the number of its measurements."""
    body = {"id": batch, "reactor": "R1", "product": draw(st.none() | names)}
    body |= {"started_at": to_text(start), "ended_at": to_text(start + 100 * SECOND)}
    body |= {"good": draw(st.none() | st.booleans())}
    service.post("/batches", **body, conditions=draw(figures), outcome=draw(figures))
    path, stored = route("batches", batch), 0
    # raman-2 is on R2 now, as if it had been moved since.
    for instrument in ("tags-1", "raman-2"):
        for offset in draw(offsets):
            content = bundle.pack([draw(measurement(start + offset))])
            service.call("POST", f"{path}/measurements?instrument={instrument}", content=content)
            stored += 1
    for offset in draw(offsets):
        values = draw(st.dictionaries(names, finite | bounds, min_size=1, max_size=3))
        units = {name: unit for name in values if (unit := draw(st.none() | names))}
        service.post(f"{path}/samples", time=to_text(start + offset), values=values, units=units)
    for offset in draw(offsets):
        time = start + 2 * offset - SECOND
        lasts = draw(st.none() | st.integers(0, 9 * SECOND))
        end = None if lasts is None else to_text(time + lasts)
        service.post(f"{path}/notes", time=to_text(time), ended_at=end, **draw(notes))
    return stored


def everything(service, batch):
    """As bytes, which tell 0.0 from -0.0."""
    path = route("batches", batch)
    found = {"batch": service.get(path)}
    for what in ("samples", "notes"):
        own = dict.fromkeys(("id", "history", "pairing"))  # Each service numbers and logs anew.
        found[what] = [each | own for each in service.items(f"{path}/{what}")]
    for instrument in found["batch"]["instruments"]:
        found[instrument] = [
            [
                *(m.time, m.axis.to_json(), m.counter, m.settings, m.quality, m.reasons),
                m.variable_quality,
                *(v is not None and [x.hex() for x in v.tolist()] for v in (m.values, m.dark)),
            ]
            for m in measurements(service, batch, instrument)
        ]
    return orjson.dumps(found, option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2).decode()


def is_formula(cell):
    return re.match(r"[\t\r]|\s*[=+@-]", cell) and not re.fullmatch(r"-[\d.]+(e[+-]?\d+)?", cell)


@pytest.fixture
def empty(tmp_path):
    """A second service, on SQLite."""
    with ExitStack() as stack:
        (tmp_path / "second").mkdir()
        service = ThreadService(tmp_path / "second", f"sqlite:///{tmp_path / 'second.db'}", PLANT)
        stack.callback(service.close)
        yield service.start()


@costly_on("postgres")
def test_export_and_import_reproduce_every_stored_value(service, empty, tmp_path):
    rounds, stored = count(), []

    @settings(max_examples=5, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.data())
    def there_and_back(data):
        number = next(rounds)
        # Each database is in turn the one that is read and the one that is written.
        source, target = (service, empty) if number % 2 else (empty, service)
        batches = [f"{name}{number}" for name in (data.draw(names), "b", "B")]
        for index, batch in enumerate(batches):
            start = NOON - (3 * number + index + 5) * 100 * SECOND + 1
            stored.append(fill(source, data.draw, batch, start))
        folder = tmp_path / f"export-{number}"
        succeed(source, "export", folder, *(f"--batch={batch}" for batch in batches))
        succeed(target, "import", folder)
        for batch in batches:
            assert everything(target, batch) == everything(source, batch)
        assert "Imported 0 batches, 0 measurements, 0 samples, 0 notes" in succeed(
            source, "import", folder
        )
        for file in folder.iterdir():
            with file.open(encoding="utf-8-sig", newline="") as stream:
                assert not [cell for row in csv.reader(stream) for cell in row if is_formula(cell)]

    there_and_back()
    assert sum(stored) > 15


@settings(max_examples=300)
@given(st.lists(names, min_size=2, max_size=4), st.lists(floats, min_size=1, max_size=5))
def test_row_comes_back_to_the_last_bit(words, values):
    own, numbers = cells.split_line(cells.line(words, np.array(values)).decode(), len(words))
    assert own == words
    assert [v.hex() for v in cells.parse_values(numbers).tolist()] == [v.hex() for v in values]


@given(st.lists(texts, min_size=1))
def test_text_is_no_formula_and_comes_back_unchanged(words):
    (row,) = csv.reader(io.StringIO(cells.line(words).decode(), newline=""))
    assert list(map(cells.unescaped, row)) == words
    assert not [cell for cell in row if cell[0] in "=@\t\r"]


@pytest.fixture
def plant(api):
    begin(api, "B1", -1000)
    for second in range(3):
        api.push(second - 900, spectrum(seed=second), dark=[0.5] * len(AXIS))
    api.post("/batches/B1/end", ended_at=at(-500))
    begin(api, "B2", -400)
    return api


def test_export_is_a_table_like_any_other_and_leaves_out_a_running_batch(plant, tmp_path):
    assert "running or void: 'B2'" in succeed(plant, "export", tmp_path / "out")
    spectra = read_spectra(tmp_path / "out" / "1-raman-1.csv")
    np.testing.assert_array_equal(spectra.values, [spectrum(seed=n) for n in range(3)])
    assert spectra.rows.text("time") == [at(second - 900) for second in range(3)]
    assert "running" in run(plant, "export", tmp_path / "more", "--batch", "B2")[1]
    assert "no batch 'B3'" in run(plant, "export", tmp_path / "more", "--batch", "B3")[1]


def test_export_overwrites_nothing_and_leaves_nothing_after_a_failure(plant, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "batches.csv").write_text("mine")
    assert "in use" in run(plant, "export", tmp_path / "used")[1]
    assert (tmp_path / "used" / "batches.csv").read_text() == "mine"
    during = []

    def fail(*_, **__):
        during.extend(file.suffix for file in (tmp_path / "out").iterdir())
        raise ServiceError("gone")

    with patch.object(Client, "download", fail):
        assert "gone" in run(plant, "export", tmp_path / "out")[1]
    assert set(during) == {".partial"}
    assert not (tmp_path / "out").exists()


def test_damaged_export_is_refused_whole(plant, empty, tmp_path):
    folder = tmp_path / "out"
    succeed(plant, "export", folder)
    damages = [
        ("1-raman-1.csv", lambda content: content[:-9], "changed or cut short"),
        ("1-raman-1.dark.csv", lambda content: content.replace(b"0.5", b"0.6"), "changed"),
        ("batches.csv", lambda content: content.replace(b",", b";"), "commas"),
        ("contents.csv", lambda content: content.replace(b"1-raman-1.csv", b"../x.csv"), "lacks"),
        ("contents.csv", lambda content: content.replace(b",raman-1", b",probe"), "'probe'"),
        ("contents.csv", lambda content: content.replace(b"line", b"pairs"), "not describe"),
    ]
    for name, damage, cause in damages:
        whole = (folder / name).read_bytes()
        (folder / name).write_bytes(damage(whole))
        assert cause in run(empty, "import", folder)[1]
        (folder / name).write_bytes(whole)
    assert empty.items("/batches") == []
