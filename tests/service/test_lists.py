"""Narrowed lists say the same by whichever index they are found, and search no whole table."""

import random
from contextlib import closing
from itertools import product

import pytest
from sqlalchemy import event

from brothwatch.store import Store
from brothwatch.store.records import Alarm, Change, Principal

STATES = ("normal", "returned", "shelved")


@pytest.fixture
def store(database):
    rng = random.Random(0)
    with closing(Store(database)) as store:
        with store.write() as writing:
            for number in range(1, 41):
                kind, reactor, batch = map(rng.choice, (("high", "low"), "RS", ("B", "C", None)))
                where = (number, "", "", kind, "low", reactor, None, batch, None, 0, None, "")
                alarm = Alarm(*where, None, None, None, False, [], None, rng.choice(STATES))
                # The clock steps back and forth.
                who, at = rng.choice("ab"), number + rng.randrange(15)
                writing.change(alarm, action="x", who=who, at=at)
                writing.change(Principal(who, "viewer"), action="x", who=who, at=at)
        yield store


def test_alarms_are_narrowed_by_any_columns_together(store):
    with store.read() as read:
        every = read.records(Alarm)
        choices = (None, ["normal", "shelved"], ["returned"]), (None, ["R"]), (None, ["B"])
        for values in product(*choices, (None, ["high"])):
            wish = dict(zip(("state", "reactor", "batch", "kind"), values, strict=True))
            fit = [a for a in every if all(getattr(a, k) in v for k, v in wish.items() if v)]
            assert read.records(Alarm, **wish) == fit


def test_changes_are_narrowed_in_pages_whatever_the_clock_did(store):
    with store.read() as read:
        every = read.records(Change)
        subjects, times = (None, "alarms", "principals/a"), ((None, None), (20, 30), (99, None))
        for who, subject, (start, end), back in product((None, "a"), subjects, times, (0, 1)):
            found = []
            while page := read.changes(
                found[-1].id if found else None, 15, back, who, subject, start, end
            ):
                found += page
            fit = [
                each
                for each in every
                if who in (None, each.who)
                and each.subject.startswith(subject or "")
                and (start or 0) <= each.at < (end or 999)
            ]
            assert found == fit[:: -1 if back else 1]


@pytest.mark.parametrize(
    ("wish", "index"),
    [
        ({"reactor": "R", "kind": "high", "state": "normal"}, "alarms_by_reactor"),
        ({"reactor": "R", "batch": "B"}, "alarms_by_batch"),
        ({"reactor": "R", "state": ["returned", "shelved"]}, "alarms_by_state"),
    ],
)
def test_sqlite_takes_the_index_that_narrows_most(sqlite_url, wish, index):
    with closing(Store(sqlite_url)) as store, store.read() as read:
        asked = []
        event.listen(read._connection, "before_cursor_execute", lambda *a: asked.append(a[2:4]))
        read.records(Alarm, newest_first=True, limit=5, **wish)
        statement, parameters = asked[-1]
        plan = read._connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        assert index in str(plan.all())
