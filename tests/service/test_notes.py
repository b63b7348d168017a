"""Feeds, notes and samples."""

import pytest

from tests.service.batches import begin
from tests.service.harness import PLANT, at

SUGAR = {"glucose": {"value": 400, "unit": "g/L"}}
TAGS = PLANT.replace('["pH", "temperature"]', '["fed", "set_point", "seeded"]').replace(
    'units = { temperature = "degC" }',
    """units = { fed = "mL", set_point = "degC" }
[[reactors.instruments.notes]]
variable = "fed"
kind = "feed"
threshold = 0.5
pause = 120
composition.glucose = { value = 400, unit = "g/L" }
[[reactors.instruments.notes]]
variable = "set_point"
kind = "temperature_shift"
threshold = 0.2
[[reactors.instruments.notes]]
variable = "seeded"
kind = "inoculation"
""",
)


def test_planned_feed_is_given_and_a_note_removed(service):
    begin(service)
    feed = {"kind": "feed", "amount": 120, "unit": "mL", "composition": SUGAR, "time": at(7200)}
    assert "future" in service.refused(422, "POST", "/batches/B1/notes", feed)
    planned = service.post("/batches/B1/notes", **feed, planned=True)
    assert service.post("/batches/B1/notes", **feed, planned=True) == planned
    remark = service.post("/batches/B1/notes", kind="text", text="<b>foam</b>\nagain")
    assert service.items("/batches/B1/notes") == [remark, planned]

    service.set_clock(7300)
    given = service.call(
        "PATCH", f"/notes/{planned['id']}", {"planned": False, "amount": 118, "time": None}
    )
    assert given == planned | {"planned": False, "amount": 118, "time": at(7300)}
    service.call("DELETE", f"/notes/{remark['id']}")
    assert service.items("/batches/B1/notes") == [given]
    assert len(service.events("note")) == 4


@pytest.mark.parametrize(
    ("kind", "needed"), [("feed", "amount"), ("temperature_shift", "temperature"), ("text", "text")]
)
def test_note_needs_what_its_kind_is_about(api, kind, needed):
    begin(api)
    assert needed in api.refused(422, "POST", "/batches/B1/notes", {"kind": kind})


def test_process_tags_give_notes_that_follow_the_batchs_time(database, start):
    service = start(database, TAGS)
    fed = [10, 10.1, 9.9, 30, 70, 110, 110.2, 110, 110, 110, 140, 0, 0, 25, 25, 25]
    for minute, total in enumerate(fed):
        values = {"fed": total, "set_point": 37 if minute < 8 else 33, "seeded": int(minute > 0)}
        service.push(60 * minute - 3600, values, "tags-1")
        if minute == 4:
            service.restart()
    service.push(-100, {"fed": 999, "set_point": 0}, "tags-1", quality="uncertain")
    begin(service, start=-3600)
    notes = service.items("/batches/B1/notes")
    assert [(n["kind"], n["time"], n["amount"] or n["temperature"]) for n in notes] == [
        ("inoculation", at(-3540), None),
        ("feed", at(-3420), 100),
        ("temperature_shift", at(-3120), 33),
        ("feed", at(-3000), 30),
        ("feed", at(-2820), 25),
    ]
    assert (notes[1]["unit"], notes[1]["composition"], notes[1]["instrument"]) == (
        "mL",
        SUGAR,
        "tags-1",
    )


def test_sample_grows_but_is_never_overwritten(service):
    begin(service, start=-3600)
    first = {"time": at(-60), "values": {"glucose": 2.5}, "units": {"glucose": "g/L"}}
    service.post("/batches/B1/samples", **first)
    service.post("/batches/B1/samples", **first)
    service.post("/batches/B1/samples", time=at(-60), values={"titer": 0.4})
    service.refused(409, "POST", "/batches/B1/samples", first | {"values": {"glucose": 2.6}})
    assert "outside" in service.refused(
        422, "POST", "/batches/B1/samples", first | {"time": at(-3601)}
    )
    (sample,) = service.items("/batches/B1/samples")
    assert (sample["values"], sample["units"]) == (
        {"glucose": 2.5, "titer": 0.4},
        {"glucose": "g/L"},
    )
