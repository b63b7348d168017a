"""A simulated plant's database after a long time, for the benchmarks that read one.

Each of 50 reactors has a probe with a calibration of four targets, four process tags, a trajectory,
a limit and replaced deployments. It gives a result a minute, every fifth from its tags. The first
ten reactors have all of theirs in one running batch, and the others in ten batches. For every 1000
results there is an older batch with 30 samples, and for every 20 an alarm with its history and
audit entry.

The service itself scores one batch. The database copies its rows, with their events, to fill the
rest. Spectra have 100 points, which keeps a million results within about 5 GB.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from sqlalchemy import create_engine, make_url, text

from benchmarks.service import serving
from brothwatch.engine.clock import DAY, HOUR, SECOND, system_clock, to_text
from brothwatch.engine.library import Library
from brothwatch.engine.packing import next_step, save
from brothwatch.engine.state import batch_at
from brothwatch.store import Store, copying
from brothwatch.store.records import Alarm, AlarmEntry, Batch, Sample
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model
from brothwatch_models.recipe import DEFAULT_RECIPE
from brothwatch_models.trajectory import BatchData, fit_trajectory

REACTORS, LONG_BATCHES = 50, 10
MINUTE = 60 * SECOND
KINDS = ("sqlite", "postgresql")
TARGETS = ("glucose", "lactate", "glutamine", "ammonium")
TAGS = ("pH", "temperature", "oxygen", "stirrer")
AXIS = Axis.line(np.arange(1, 101), "cm-1")
HOURS = np.arange(400) * 0.84
PLANT = "".join(
    f"""
[[reactors]]
id = "R{n}"
[[reactors.instruments]]
id = "raman-{n}"
driver = "push"
axis = {{ start = 1, stop = 100, step = 1, unit = "cm-1" }}
[[reactors.instruments]]
id = "tags-{n}"
driver = "push"
variables = {list(TAGS)}
"""
    for n in range(REACTORS)
)

_BANDS = np.exp(-(((AXIS.points - np.array([[20], [40], [60], [80]])) / 5) ** 2))
_MINUTES_AT_ONCE = 1000
_COPIES = (
    """CREATE TEMP TABLE slots AS
    WITH RECURSIVE k(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM k WHERE i + 1 < {count})
    SELECT {last} + 1 + i AS id, {event} + 1 + i AS event, i % 50 AS n,
        {start} + CAST(i / 50 AS BIGINT) * 60000000 AS time,
        CASE WHEN i / 50 % 5 = 4 THEN 401 + i / 250 % 100 ELSE 1 + i / 50 % 400 END AS original
    FROM k""",
    """INSERT INTO measurements SELECT s.id, replace(instrument, '0', CAST(n AS TEXT)), 'R' || n,
        s.time, s.time, NULL, axis, NULL, late, imported, quality, details, 1
    FROM slots s JOIN measurements m ON m.id = original AND m.id <= 500 ORDER BY s.id""",
    """INSERT INTO measurement_values SELECT id, dtype, dark, content FROM slots
    JOIN measurement_values ON measurement = original AND measurement <= 500 ORDER BY id""",
    "INSERT INTO revisions SELECT id, 1, NULL, time, 'benchmark' FROM slots ORDER BY id",
    """INSERT INTO outputs SELECT id, 1, deployment + n, served, body FROM slots
    JOIN outputs ON measurement = original AND measurement <= 500 ORDER BY id""",
    """INSERT INTO events SELECT event, 'R' || n, '{{"id":' || event || rest FROM slots
    JOIN told USING (original) ORDER BY event""",
    "DROP TABLE slots",
)


def levels(seed):
    """One batch's four concentrations at `HOURS`."""
    rng = np.random.default_rng(seed)
    course = 3 + np.sin(HOURS[:, None] / [60, 90, 130, 200])
    return course * rng.normal(1, 0.03, 4) + rng.normal(0, 0.02, course.shape)


def spectra(rows, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, (len(rows), len(AXIS.points)))
    return rows @ _BANDS + AXIS.points / 5 + noise


@contextmanager
def service(folder, url):
    with (
        (folder / "service.log").open("w") as log,
        serving(folder, PLANT, url, stderr=log) as started,
    ):
        yield started


def post(http, path, content=None, **body):
    return http.post(path, content=content, json=body or None).raise_for_status().json()


def arguments(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="where to keep the databases")
    parser.add_argument("--results", type=int, default=1_000_000)
    parser.add_argument("--only", choices=KINDS)
    return parser


@contextmanager
def kept_in(folder):
    """The folder, or else one that goes afterwards. PostgreSQL's user must be able to enter it."""
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary).chmod(0o755)
        (folder := folder or Path(temporary)).mkdir(exist_ok=True)
        yield folder.resolve()


@contextmanager
def database(folder, kind, results):
    """The URL of a database that is filled up to the present. One in the folder is used again."""
    name = f"results_{results}"
    with ExitStack() as stack:
        url = f"sqlite:///{folder / name}.db"
        if kind == "postgresql":
            server_url = stack.enter_context(_postgresql(folder / "postgres"))
            url = make_url(server_url).set(database=name).render_as_string(hide_password=False)
        if not (filled := folder / f"{name}.{kind}.filled").exists():
            print(f"Filling {kind} with {results:,} results", file=sys.stderr)
            if kind == "postgresql":
                with _connected(server_url, isolation_level="AUTOCOMMIT") as connection:
                    connection.exec_driver_sql(f"DROP DATABASE IF EXISTS {name}")
                    connection.exec_driver_sql(f"CREATE DATABASE {name}")
            for unfinished in folder.glob(f"{name}.db*") if kind == "sqlite" else ():
                unfinished.unlink()
            fill(folder, url, results)
            filled.touch()
        _bring_up_to_now(url)
        yield url


@contextmanager
def _postgresql(folder):
    script = Path(__file__).parents[1] / "tests" / "with-postgres"
    command = [script, "--keep", folder, "sh", "-c", 'echo "$BROTHWATCH_TEST_POSTGRES"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (url := process.stdout.readline().decode().strip()):
            sys.exit("No PostgreSQL server: install one, or add --only sqlite")
        yield url


def fill(folder, url, results):
    minutes = results // REACTORS
    start = system_clock() - minutes * MINUTE
    with service(folder, url) as (_, http):
        _set_up(http, start - (minutes // 1000 + 1) * 15 * DAY)
    with closing(Store(url)) as store, store.write() as writing:
        _add_batches(writing, start, minutes)
        _add_alarms(writing, start, results // 20)
    _copy_results(url, start, minutes)


def _bring_up_to_now(url):
    """Add the results that the plant would have given since, for 12 hours at most, and pack."""
    with _connected(url) as connection:
        newest = connection.scalar(text("SELECT max(time) FROM measurements WHERE reactor = 'R2'"))
        copying.upgrade(connection)  # Opening the store would first make a backup.
        connection.commit()
    minutes = min((system_clock() - newest) // MINUTE - 1, 720)
    with closing(Store(url)) as store:
        _copy_results(url, system_clock() - minutes * MINUTE, minutes)
        library, step = Library(), True
        while step:
            with store.write() as writing:
                if step := next_step(writing, library):
                    save(writing, step)


def _set_up(http, start):
    """Models at work on every reactor, each kind under ids in a row, and one batch scored."""
    for seed in range(4):
        rows = np.random.default_rng(seed).uniform(1.5, 4.5, (60, len(TARGETS)))
        references = dict(zip(TARGETS, rows.T, strict=True))
        fitted = calibrate(AXIS, spectra(rows, seed), references, recipe=DEFAULT_RECIPE)
        model = post(http, "/models", dump_model(fitted))["id"]
        for n in range(REACTORS):
            replaces = (seed - 1) * REACTORS + n + 1 if seed else None
            post(http, "/deployments", model=model, instrument=f"raman-{n}", replaces=replaces)
    good = [BatchData(f"good-{seed}", HOURS, levels(seed)) for seed in range(20)]
    trajectory = fit_trajectory(Axis.variables(TARGETS), good, components=3)
    model = post(http, "/models", dump_model(trajectory))["id"]
    for n in range(REACTORS):
        post(http, "/deployments", model=model, instrument=f"raman-{n}")
        post(http, "/limits", reactor=f"R{n}", name="glucose", high=9)
    post(http, "/batches", id="first", reactor="R0", started_at=to_text(start))
    for instrument, rows in {"raman-0": spectra(levels(99)), "tags-0": levels(98)[:100]}.items():
        times = (to_text(start + round(hours * HOUR)) for hours in HOURS)
        items = [{"time": t, "values": row.tolist()} for row, t in zip(rows, times, strict=False)]
        http.post(f"/instruments/{instrument}/measurements", json=items).raise_for_status()
    post(http, "/batches/first/end", ended_at=to_text(start + 14 * DAY))


def _add_batches(store, start, minutes):
    """The running batch of reactor 7 is B7, and those before it B7-1, B7-2 and so on."""
    key, samples, followed = 1, [], store.states("batch/1")
    for n in range(REACTORS):
        count = 1 if n < LONG_BATCHES else 10
        starts = [start - 15 * DAY * k for k in range(minutes // 1000, 0, -1)]
        starts += [start + k * minutes // count * MINUTE for k in range(count)]
        for k, (began, ended) in enumerate(zip(starts, [*starts[1:], None], strict=True), 1):
            key += 1
            batch = Batch(key, f"B{n}-{k}" if ended else f"B{n}", f"R{n}", began, ended)
            store.change(batch, action="start", who="admin", at=began)
            for name, body in followed.items() if ended else ():
                own = name.replace(str(4 * REACTORS + 1), str(4 * REACTORS + 1 + n))
                store.save_states({(f"batch/{key}", own): body})
            for time in range(began, ended or start + minutes * MINUTE, DAY // 2):
                values = dict(zip(TARGETS, levels(99)[(time - start) // MINUTE % 400], strict=True))
                values = {name: float(value) for name, value in values.items()}
                samples.append((Sample(len(samples) + 1, f"R{n}", time, values, {}), None))
    store.add_samples(samples, who="admin", at=start)


def _add_alarms(store, start, count):
    """All have been answered and have returned, but for the newest of each reactor."""
    first, entry = store.last_id("alarms") + 1, store.last_id("alarm_history")
    shares = [
        {"variable": name, "value": 2.5, "observed": 3.1, "expected": 2.9, "unit": None}
        for name in TARGETS
    ]
    steps = {"raised": "unacknowledged", "returned": "returned", "acknowledged": "normal"}
    changes, batches = [], {}
    for each in store.records(Batch):
        batches.setdefault(each.reactor, []).append(each)
    for k in range(count):
        reactor, time = f"R{k % REACTORS}", start + k * 20 * MINUTE // REACTORS
        batch = batch_at(batches[reactor], time)
        alarm = Alarm(
            *(first + k, f"batch/{batch.key}", f"batch/{batch.key}/deviation", "deviation"),
            *("medium", reactor, None, batch.id, None, time, 1, "the batch is unlike the good"),
            *(3.4, 3.0, None, False, shares, None, "returned", False, time + MINUTE),
        )
        if k < count - REACTORS:
            old, alarm = alarm, replace(alarm, state="normal", acknowledged_at=time)
            rows = [vars(each) | {"contributions": None} for each in (old, alarm)]
            changes.append((f"alarms/{alarm.id}", *rows, None))
        store.save_alarm(alarm)
        for action, state in list(steps.items())[: 3 if alarm.state == "normal" else 2]:
            entry += 1
            store.add(AlarmEntry(entry, alarm.id, time, action, state, None, None))
    store._record("admin", start, "acknowledge", changes)


def _copy_results(url, start, minutes):
    with _connected(url) as connection:

        def run(statement):
            return connection.execute(text(statement.replace(":", r"\:")))

        told = run("SELECT message FROM events ORDER BY id LIMIT 2000").scalars()
        results = [each[each.index(",") :] for each in told if '"type":"result"' in each[:50]]
        run("CREATE TEMP TABLE told (original INTEGER PRIMARY KEY, rest TEXT)")
        rows = [{"n": n, "rest": rest} for n, rest in enumerate(results[:500], 1)]
        connection.execute(text("INSERT INTO told VALUES (:n, :rest)"), rows)
        for done in range(0, minutes, _MINUTES_AT_ONCE):
            numbers = {
                "count": REACTORS * min(_MINUTES_AT_ONCE, minutes - done),
                "start": start + done * MINUTE,
                "last": run("SELECT max(id) FROM measurements").scalar(),
                "event": run("SELECT max(id) FROM events").scalar(),
            }
            for statement in _COPIES:
                run(statement.format(**numbers))
            connection.commit()


@contextmanager
def _connected(url, **options):
    parsed = make_url(url)
    if parsed.get_backend_name() == "postgresql":
        parsed = parsed.set(drivername="postgresql+psycopg")
    engine = create_engine(parsed, **options)
    with engine.connect() as connection:
        yield connection
    engine.dispose()
