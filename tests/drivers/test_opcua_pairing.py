"""A spectrum keeps its own counter, time, axis and status, however the server writes them."""

from datetime import UTC, datetime, timedelta
from itertools import permutations
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from asyncua import ua
from hypothesis import given
from hypothesis import strategies as st

from brothwatch_drivers.driver import InstrumentSetup
from brothwatch_drivers.opcua._grouping import Change, Grouper
from brothwatch_drivers.opcua._options import Options, parse_options
from brothwatch_drivers.opcua._reading import Reader
from brothwatch_models.axis import Axis

START = datetime(2025, 3, 1, tzinfo=UTC)
ROLES = ("spectrum", "counter", "time", "status", "axis")


def time_of(number):
    return START + timedelta(minutes=number)


def value_of(role, number):
    return {
        "spectrum": np.full(3, float(number)),
        "counter": number,
        "time": time_of(number),
        "status": 1 if number % 3 else 2,
        "axis": [1.0, 2.0, 3.0],
    }[role]


def change(role, value, at, source=None, initial=False):
    source = source or START + timedelta(seconds=at)
    return Change(role, value, ua.StatusCode(), source, START.timestamp() + at, initial)


class Listener:
    def __init__(self, roles=ROLES, **setup):
        options = parse_options(Options, {"endpoint": "opc.tcp://127.0.0.1:1", "preset": "adi"})
        self.reader = Reader(InstrumentSetup("probe", {}, **setup), options, None)
        self.grouper = Grouper(roles, settle=1)
        self.roles, self.measurements = roles, []

    def start_empty(self):
        held = {"axis": [1.0, 2.0, 3.0], "status": 1}
        self.hear([change(role, held.get(role), 0, initial=True) for role in self.roles], 0)
        return self

    def hear(self, changes, now):
        # As on the wire: node after node, and not in the order of writing.
        for acquisition in self.grouper.add(sorted(changes, key=lambda c: c.role), now):
            if measurement := self.reader.measurement(acquisition):
                self.measurements.append(measurement)
        return self.measurements

    def acquire(self, number, **instead):
        values = {role: value_of(role, number) for role in self.roles} | instead
        at = 60 * number
        writes = [change(role, value, at) for role, value in values.items() if value is not ...]
        self.hear(writes, at)
        return self.hear([], at + 10)[-1]


def writes(order, numbers, shared, period=0.02):
    return [
        change(
            role,
            value_of(role, number),
            number * period + place * 0.001,
            time_of(number) if shared else None,
        )
        for number in numbers
        for place, role in enumerate(order)
    ]


def assert_own(measurement):
    number = int(measurement.values[0])
    assert (measurement.counter, measurement.time) == (number, time_of(number))
    assert measurement.quality == ("good" if number % 3 else "bad")


@pytest.mark.parametrize("shared", [True, False], ids=["one timestamp", "own timestamps"])
@pytest.mark.parametrize("per_message", [1, 3, 7, 1000])
def test_any_order_of_writing_in_any_messages(shared, per_message):
    for order in permutations(ROLES):
        listener, stream = Listener().start_empty(), writes(order, range(1, 8), shared)
        for first in range(0, len(stream), per_message):
            listener.hear(stream[first : first + per_message], 0.2)
        measurements = listener.hear([], 10)
        assert [m.counter for m in measurements] == list(range(1, 8)), order
        for measurement in measurements:
            assert_own(measurement)


@given(st.permutations(ROLES[:3]), st.integers(1, 2), st.booleans(), st.booleans())
def test_connecting_in_the_middle_of_a_write(order, written, shared, stamped_on_reading):
    stream = writes(order, range(1, 6), shared)
    held = {c.role: c for c in stream[: 3 + written]}
    now = held[order[written - 1]].at - START.timestamp()
    initial = [
        change(
            c.role, c.value, now if stamped_on_reading else c.at - START.timestamp(), c.source, True
        )
        for c in held.values()
    ]
    listener = Listener(ROLES[:3], axis=Axis.line([1, 2, 3]))
    listener.hear(initial, 0)
    listener.hear(stream[3 + written :], 0.2)
    measurements = listener.hear([], 10)
    assert [m.values[0] for m in measurements if m.quality == "good"][-2:] == [4, 5]
    assert {m.values[0] for m in measurements} >= {2, 3, 4, 5}
    for m in measurements:
        if m.quality != "bad" and m.counter is not None:
            assert m.counter == m.values[0]
        if m.quality == "good":
            assert m.time == time_of(m.values[0])


@given(
    st.permutations(ROLES[:3]),
    st.lists(st.sampled_from([0, 0, 0, 0, 0.05, 0.3]), min_size=24, max_size=24),
)
def test_a_stalling_server_with_one_timestamp_is_still_read_exactly(order, stalls):
    stream = [
        change(c.role, c.value, c.at - START.timestamp() + delay, c.source)
        for c, delay in zip(writes(order, range(1, 9), True), np.cumsum(stalls), strict=True)
    ]
    listener = Listener().start_empty()
    listener.hear(stream, 8)
    measurements = listener.hear([], 20)
    assert [(m.counter, m.values[0], m.quality) for m in measurements] == [
        (n, n, "good") for n in range(1, 9)
    ]


@pytest.mark.parametrize("order", list(permutations(ROLES[:3])))
@pytest.mark.parametrize("stall_before", [4, 5])
def test_a_stall_with_own_timestamps_never_gives_a_wrong_pair(order, stall_before):
    stream = [
        change(c.role, c.value, c.at - START.timestamp() + 0.1 * (place >= stall_before))
        for place, c in enumerate(writes(order, range(1, 7), False))
    ]
    listener = Listener().start_empty()
    listener.hear(stream, 1)
    spectra = [m for m in listener.hear([], 20) if not np.isnan(m.values[0])]
    assert [m.values[0] for m in spectra] == [1, 2, 3, 4, 5, 6]
    assert all(m.counter in (None, m.values[0]) for m in spectra)
    assert all(m.time == time_of(m.values[0]) for m in spectra if m.quality == "good")
    assert spectra[-1].quality == "good"


def test_a_slow_writer_is_waited_for():
    listener = Listener().start_empty()
    for at, role in [(10, "counter"), (12, "time"), (14, "spectrum")]:
        listener.hear([], at - 0.1)
        assert listener.hear([change(role, value_of(role, 1), at)], at) == []
    [measurement] = listener.hear([], 15.1)
    assert_own(measurement)


def test_a_refreshed_old_spectrum_does_not_take_the_new_counter():
    listener = Listener().start_empty()
    listener.acquire(1)
    listener.hear([change("spectrum", value_of("spectrum", 1), 119.9)], 119.9)
    assert_own(listener.acquire(2))
    assert len(listener.measurements) == 2


@pytest.mark.parametrize(
    ("instead", "quality", "reason"),
    [
        ({"spectrum": ...}, "bad", "counter advanced without a new spectrum"),
        ({"spectrum": np.ones(3)}, "uncertain", "identical to the one before"),
        ({"spectrum": "text"}, "bad", "holds a str"),
        ({"counter": ...}, "uncertain", "without a new counter"),
        ({"counter": 2.5}, "uncertain", "counter 2.5"),
        ({"time": ...}, "uncertain", "no new time"),
        ({"time": "yesterday"}, "uncertain", "time yesterday"),
        ({"time": datetime(1601, 1, 1, tzinfo=UTC)}, "uncertain", "time 1601"),
        ({"time": "2025-03-01 01:02:00"}, "uncertain", "set timezone"),
        ({"axis": [1.0, 2.0]}, "bad", "has 3 values"),
        ({"axis": [1.0, 1.0, 2.0]}, "bad", "rise or fall"),
        ({"axis": None}, "bad", "no axis"),
        ({"status": 0}, "uncertain", "not used"),
    ],
)
def test_what_is_missing_is_never_borrowed_from_the_spectrum_before(instead, quality, reason):
    listener = Listener().start_empty()
    listener.acquire(1)
    measurement = listener.acquire(2, **instead)
    assert measurement.quality == quality
    assert reason in " ".join(measurement.reasons)
    assert measurement.counter != 1
    assert measurement.time != time_of(1)
    assert len(measurement.values) == len(measurement.axis)
    assert_own(listener.acquire(4))


def test_a_counter_reset_is_no_measurement():
    listener = Listener().start_empty()
    listener.acquire(5)
    listener.hear([change("counter", 0, 330)], 330)
    assert len(listener.hear([], 340)) == 1


@pytest.mark.parametrize(
    ("delay", "points", "last", "quality"),
    [
        (-0.5, [2.0, 3.0, 4.0], 4, "good"),
        (0.5, [2.0, 3.0, 4.0], 4, "uncertain"),
        (0.5, [1.0, 2.0, 3.0, 9.0], 3, "good"),
        (3, [2.0, 3.0, 4.0], 3, "good"),
    ],
)
def test_an_axis_that_changes_near_a_spectrum(delay, points, last, quality):
    listener = Listener().start_empty()
    stream = [*writes(ROLES[:3], [1], False, period=60), change("axis", points, 60 + delay)]
    listener.hear(stream, 63)
    [measurement] = listener.hear([], 70)
    assert (measurement.axis.points[-1], measurement.quality) == (last, quality)


@pytest.mark.parametrize("hour", [0, 1])
def test_a_local_time_in_the_repeated_hour_is_placed_by_the_servers_clock(hour):
    true = datetime(2025, 10, 26, hour, 30, tzinfo=UTC)
    at = (true - START).total_seconds() + 2
    listener = Listener(timezone=ZoneInfo("Europe/Berlin")).start_empty()
    values = {"spectrum": np.ones(3), "counter": 1, "time": "2025-10-26 02:30:00"}
    listener.hear([change(role, value, at) for role, value in values.items()], at)
    assert listener.hear([], at + 2)[0].time == true
