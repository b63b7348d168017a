"""A very short fault campaign, and its checks on records that have been spoiled on purpose."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import orjson
import pytest

from benchmarks.faults import checks
from benchmarks.faults.plant import Reactor
from benchmarks.faults.watchers import Reading
from brothwatch.engine.clock import SECOND

ROOT = Path(__file__).parents[2]


def campaign(*arguments):
    command = [sys.executable, "-m", "benchmarks.faults", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.platform != "linux", reason="the campaign reads /proc")
def test_kills_under_load_lose_and_change_nothing():
    database = "postgresql" if os.environ.get("BROTHWATCH_TEST_POSTGRES") else "sqlite"
    run = campaign("kills", "--kills", "2", "--slower", "4", "--database", database)
    assert run.returncode == 0, run.stdout + run.stderr
    assert " 2 kills under load\n" in run.stdout
    assert "kills under load inside a write transaction" in run.stdout
    assert "alarms that match" in run.stdout
    assert "tracebacks" not in run.stdout


class Findings:
    def __init__(self, readings=()):
        self.readings, self.figures, self.breaches = readings, Counter(), []

    def breach(self, check, what):
        self.breaches.append(check)


def result(glucose, **more):
    predictions = {"glucose": {"value": glucose, "quality": "good", "reasons": []}}
    receipt = {"quality": "good", "reasons": []}
    parts = {"predictions": predictions, "outcome": {}, "trajectory": None}
    return {"id": 1, "time": "", "revision": 1, "measurement": receipt, **parts, **more}


@pytest.mark.parametrize(
    ("age_s", "value", "quality", "is_breach"),
    [
        (4, 2.5, "good", False),
        (6, 2.5, "good", True),
        (14, 2.5, "uncertain", False),
        (16, 2.5, "uncertain", True),
        (16, None, "bad", False),
        (16, 2.5, "bad", True),
        (1, 2.6, "good", True),
        (1, None, "good", True),
    ],
)
def test_a_live_value_is_judged_by_the_age_of_its_spectrum(age_s, value, quality, is_breach):
    found = Findings([Reading("a", "REST", "R", "glucose", age_s * SECOND, value, quality)])
    checks.check_live_values(found, Reactor("R", "json", 0, SECOND), {0: result(2.5)})
    assert found.breaches == ["live values"] * is_breach


def test_results_may_differ_in_their_ids_and_by_rounding_only():
    found, expected = Findings(), {n: result(2.5) for n in range(4)}
    stored = {0: result(2.5 + 1e-14, id=7), 1: result(2.500001), 2: result(2.5, trajectory={})}
    checks.check_results(found, Reactor("R", "json", 0, SECOND), stored, expected)
    assert found.breaches == ["results"] * 3


def test_an_answer_must_stand_under_its_id():
    found, answers = Findings(), dict.fromkeys((0, 1), orjson.dumps(result(2.5)))
    reactor = Reactor("R", "json", 0, SECOND, times=[10, 20], answers=answers)
    checks.check_answers(found, reactor, {10: result(2.5), 20: result(2.5, id=2)})
    assert found.breaches == ["answers"]


def test_an_alarm_that_is_doubled_or_returns_at_another_time_is_a_breach():
    alarm = ("B1", "high", "lactate", "10:00", "returned", "10:30")
    for stored, count in (([alarm], 0), ([alarm, alarm], 1), ([(*alarm[:-1], "10:31")], 2)):
        found = Findings()
        checks.check_alarms(found, Counter(stored), Counter([alarm]))
        assert found.breaches == ["alarms"] * count


def test_a_spooled_spectrum_is_never_excused():
    reactor = Reactor("R", "opcua", 0, SECOND, times=[1, 2, 3], published_at=[10, 20, 30])
    reactor.blind.append([15, 35])
    reactor.spooled.add(2)
    assert [reactor.may_be_missed(n) for n in range(3)] == [False, False, True]
