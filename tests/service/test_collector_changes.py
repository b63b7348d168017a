"""What a site changes over the years, while items wait in a collector's spool."""

import asyncio
import json
import shutil

import pytest

from brothwatch_models.errors import InputError
from tests.service.collectors import COLLECTED, reading
from tests.service.harness import TOKEN, at, eventually
from tests.service.test_collect_command import command
from tests.service.test_collector import collect, kept, quick, served, tell  # noqa: F401
from tests.service.test_reload import reload

SWAPPED = COLLECTED.replace('"R1"', '"R0"').replace('"R2"', '"R1"').replace('"R0"', '"R2"')


@pytest.fixture
def lab(served, collect):  # noqa: F811
    return collect(served)


def cut_off_without_a_spool(lab):
    lab.stop()
    for each in lab.settings.spool.parent.glob("lab.spool*"):
        each.unlink()
    lab.cut()


@pytest.mark.parametrize("plant", [SWAPPED, SWAPPED.replace('"R1"', '"R3"')], ids=["stays", "goes"])
def test_a_backlog_stays_with_the_reactor_that_its_instrument_had(lab, model, plant):
    service = lab.service
    service.deploy(model)
    for number in "12":
        service.post("/batches", id=f"B{number}", reactor=f"R{number}", started_at=at(-100))
    lab.cut()
    tell(lab, "raman-1", reading(0))
    lab.run(lab.sink("raman-1").batch("B1"))
    service.set_clock(10)
    reload(service, plant)
    tell(lab, "raman-1", reading(10, seed=1))
    lab.drain()
    results = service.items("/instruments/raman-1/results")
    assert [(each["reactor"], each["batch"]) for each in results] == [("R1", "B1"), ("R2", "B2")]
    assert [bool(each["predictions"]) for each in results] == [True, False]


def test_a_clock_that_is_set_back_undoes_no_move(lab):
    lab.service.set_clock(3600)
    reload(lab.service, SWAPPED)
    lab.service.set_clock(0)
    tell(lab, "raman-1", reading(0))
    lab.drain()
    assert [each["reactor"] for each in lab.service.items("/instruments/raman-1/results")] == ["R2"]


def test_a_new_spool_waits_for_the_services_notes(lab):
    lab.run(lab.sink("raman-1").remember("file", "taken"))
    lab.drain()
    cut_off_without_a_spool(lab)
    lab.start()
    recalling = asyncio.run_coroutine_threadsafe(lab.sink("raman-1").recall(), lab._loop)
    with pytest.raises(TimeoutError):
        recalling.result(0.3)
    lab.cut_off = False
    assert recalling.result(30) == {"file": "taken"}


def test_a_spool_from_a_backup_gets_the_notes_made_since(lab, tmp_path):
    lab.cut()
    lab.run(lab.sink("raman-1").remember("file", "one row"))
    lab.stop()
    shutil.copy(lab.settings.spool, tmp_path / "backup")
    lab.start().run(lab.sink("raman-1").remember("file", "two rows"))
    lab.drain()
    lab.stop()
    shutil.copy(tmp_path / "backup", lab.settings.spool)
    assert lab.start().run(lab.sink("raman-1").recall()) == {"file": "two rows"}


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_forwarding_doubts_a_clock_that_was_never_compared_and_leaves_health_alone(lab, skew):
    cut_off_without_a_spool(lab)
    lab.skew = skew
    tell(lab.start(), "raman-1", reading())
    lab.run(lab.sink("raman-1").health("failure", "the folder is gone"))
    lab.stop()
    command("spool", "forward", lab.settings.spool, "--url", lab.service.url, "--token", TOKEN)
    assert [quality for _, quality in kept(lab.service)] == ["uncertain"]
    assert lab.service.get("/instruments/raman-1")["health"] != "failure"


def test_items_of_an_instrument_that_is_gone_raise_an_alarm_until_taken_out(lab, tmp_path):
    def health():
        return lab.service.get("/instruments/tags-1")

    lab.cut()
    for number in range(3):
        tell(lab, "raman-1", reading(-number, seed=number))
    lab.stop()
    reload(lab.service, COLLECTED.replace("raman-1", "raman-A"))
    del lab.settings.drivers["raman-1"], lab.settings.reactors["raman-1"]
    lab.cut_off = False
    lab.start()
    eventually(lambda: "holds items of raman-1" in (health()["message"] or ""))
    lab.stop()
    removal = ("spool", "remove-refused", lab.settings.spool, "-o", tmp_path / "kept.jsonl")
    with pytest.raises(InputError, match="nothing of 'raman-2' waits"):
        command(*removal, "--instrument", "raman-2")
    assert "Moved 3 items" in command(*removal, "--instrument", "raman-1")
    lines = (tmp_path / "kept.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(each)["values"] for each in lines] == [
        reading(seed=number).values.tolist() for number in range(3)
    ]
    lab.start()
    eventually(lambda: health()["health"] != "maintenance_required")
