"""Running, correcting, comparing, importing and printing batches in a browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from brothwatch.client import route
from tests.dashboard.browsing import HOSTILE, go, token_for
from tests.dashboard.records import enter, file, press, row, submit, traces
from tests.service.batches import START, begin, course, feed, trajectory_file
from tests.service.harness import at
from tests.service.sampled import run_batch
from tests.service.test_retention import DAY, prune


def test_a_batch_from_its_start_to_its_outcome_and_corrections(api, visit):
    page = visit(api, "/batches", allow=["status of 4(09|22)"])
    expect(page.get_by_text("No batches yet")).to_be_visible()
    press(page, "Start a batch")
    page.get_by_label("Initial conditions: value").fill("0.625")
    fields = {"Batch": "B1", "Product": "mAb", "Start": "2026-03-02T08:00"}
    submit(page, "Start", fields, refused="has no name")
    page.get_by_label("Initial conditions: name").fill("seed")
    submit(page, "Start")
    expect(page.get_by_text("No measurements yet")).to_be_visible()
    batch = api.get("/batches/B1")
    assert (batch["started_at"], batch["conditions"]) == (at(-5 * 3600), {"seed": 0.625})

    feed(api, course(1), range(4), -5 * 3600)
    assert traces(page, "pH", "traces[1]?.y.length === 4")[1]["x"] == [0, 1, 2, 3]
    press(page, "Add a feed or note")
    plan = {"Amount": 120, "Time": "2026-03-02T15:00"}
    submit(page, "Add", plan, refused="in the future")
    submit(page, "Add", {"Planned, and not yet done": True})
    mark = traces(page, "pH", "traces.at(-1).yaxis === 'y2'")[-1]
    assert (mark["x"], mark["marker"]["symbol"]) == ([7], ["triangle-down-open"])
    page.get_by_role("link", name="Feeds and notes").click()
    press(page, "Mark done")
    submit(page, "Save", {"Amount": 118.25})
    expect(row(page, "118.25 mL")).to_contain_text("5.0 h")
    press(page, "Remove")
    submit(page, "Remove")
    expect(page.get_by_text("No feeds or notes")).to_be_visible()

    press(page, "End batch")
    submit(page, "End the batch")
    press(page, "Mark good")
    expect(page.locator(".summary")).to_contain_text("MarkGood")
    press(page, "Edit outcome")
    page.get_by_label("Outcome: name").fill("titer")
    page.get_by_label("Outcome: value").fill("3.9")
    submit(page, "Save")
    press(page, "Correct")
    submit(page, "Correct", {"Batch": "B2", "Start": "2026-03-02T09:00", "Reason": "Late seed."})
    expect(page.get_by_role("heading", level=1)).to_contain_text("B2")
    assert traces(page, "pH")[1]["x"] == [0, 1, 2]
    for action, confirmation in (("Void", "Void the batch"), ("Restore",) * 2, ("Reopen",) * 2):
        press(page, action)
        submit(page, confirmation, {"Reason": f"{action} it."})
    batch = api.get("/batches/B2")
    assert (batch["ended_at"], batch["good"], batch["outcome"]) == (None, True, {"titer": 3.9})
    page.get_by_role("link", name="Record").click()
    expect(row(page, "Late seed.")).to_contain_text("08:00:00 UTC+1 → 2026-03-02 09:00:00 UTC+1")
    expect(row(page, "Void it.")).to_contain_text("Voided")


def test_filters_ticks_overlay_and_zoom(api, visit):
    for number, name in enumerate(("A1", "A2", "other")):
        start = START - number * 86_400
        begin(api, name, start, ended_at=at(start + 16 * 3600))
        feed(api, course(number), start=start)
    page = visit(api, "/batches", token=token_for(api, "operator"))
    assert page.get_by_role("button", name="Build trajectory").count() == 0
    page.get_by_label("Tick all").check()
    enter(page, {"Name": "a"})
    press(page, "Mark good")
    expect(row(page, "Good")).to_have_count(2)
    assert api.get("/batches/other")["good"] is None
    assert page.url.endswith("#/batches?name=a")

    press(page, "Overlay")
    lines = {each["name"]: each for each in traces(page, "pH")}
    for number, name in enumerate(("A1", "A2")):
        assert lines[name]["x"] == list(range(16))
        assert lines[name]["y"] == course(number)[:, 0].tolist()
    press(page, "A1")
    traces(page, "pH", "traces[1].name === 'A1' && traces[1].line.width > 2")
    expect(go(page, "/batches?mark=null").locator("tbody tr")).to_have_count(1)

    go(page, "/batches/A1")
    box = page.get_by_role("figure", name="pH", exact=True).locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.58, box["y"] + 60, steps=3)
    page.mouse.up()
    assert traces(page, "temperature", "traces[1].x.length < 16")[1]["x"] == [5, 6, 7, 8]
    press(page, "Whole batch")
    traces(page, "temperature", "traces[1].x.length === 16")


def test_a_one_point_spike_is_drawn_and_printed(api, visit):
    begin(api, start=-3000)
    items = [{"time": at(n - 3000), "values": [9 if n == 1234 else 7, 36]} for n in range(3000)]
    for first in range(0, 3000, 1000):
        api.call("POST", "/instruments/tags-1/measurements", items[first : first + 1000])
    page = visit(api, "/batches/B1")
    line = traces(page, "pH")[1]
    assert len(line["y"]) <= 900
    assert line["x"][line["y"].index(9)] == pytest.approx(1234 / 3600)
    expect(row(go(page, "/batches/B1/report"), "pH").locator("td")).to_have_text(
        ["pH tags-1", "–", "7.000", "7.000", "7.000", "9.000", "3000", "good"]
    )
    expect(page.get_by_text("the report is not final")).to_be_visible()
    assert page.pdf().startswith(b"%PDF")


def test_an_import_is_checked_before_it_is_stored(api, visit, tmp_path):
    page = visit(api, "/import")
    table = f"batch,time,pH,temperature,x\n{HOSTILE},0,7,36,1\n{HOSTILE},1,7.1,36,1\n=1+1,0,7,37,1"
    enter(page, {"Instrument": {"label": "tags-1 (R1)"}})
    page.get_by_label("Tables of measurements").set_input_files(file("a.csv", table.encode()))
    page.get_by_label("Batch tables").set_input_files(file("b.csv", b"batch,titer\n=1+1,2.5"))
    press(page, "Check")
    expect(page.get_by_role("alert")).to_contain_text("give “Time unit”")
    enter(page, {"Time unit": {"label": "Hours"}, "Columns of outcomes": "titer"})
    press(page, "Check")
    expect(page.get_by_text("Would import 2 batches, 3 measurements")).to_be_visible()
    expect(page.get_by_text("a.csv: left out the columns 'x'")).to_be_visible()
    assert api.items("/batches") == []
    press(page, "Import")
    expect(page.get_by_role("link", name=HOSTILE)).to_be_visible()
    assert api.get("/batches/=1+1")["outcome"] == {"titer": 2.5}

    (tmp_path / "runs" / "C").mkdir(parents=True)
    (tmp_path / "runs" / "C" / "one.csv").write_text("time_h,pH,temperature\n0,7,36\n1,7,36")
    (tmp_path / "runs" / ".DS_Store").write_text("")
    go(page, "/import?again")
    enter(page, {"Instrument": {"label": "tags-1 (R1)"}})
    page.get_by_label("Or a folder").set_input_files(tmp_path / "runs")
    press(page, "Check")
    expect(page.get_by_text("Would import 1 batch, 2 measurements")).to_be_visible()
    enter(page, {"Product": "mAb"})
    expect(page.get_by_role("button", name="Import", exact=True)).to_have_count(0)


def test_names_stay_text_on_every_page_the_report_and_the_export(api, visit, model):
    names = (HOSTILE, "=1+1", '"}a{b:c}#?%&\\')
    deployment = api.deploy(model, names={"glucose": HOSTILE}, product=HOSTILE)
    trajectory = api.deploy(trajectory_file(), "tags-1")["model"]
    for number, name in enumerate(names):
        start, own = START - (2 - number) * 86_400, route("batches", name)
        begin(api, name, start, product=HOSTILE, conditions={HOSTILE: 1}, outcome={name: 2})
        api.push(start)
        feed(api, course(number, range(2, 6)), range(6), start)
        api.post(f"{own}/notes", kind="text", text=HOSTILE, time=at(start))
        api.post(f"{own}/samples", time=at(start), values={HOSTILE: 1}, units={HOSTILE: HOSTILE})
        api.call("PATCH", own, {"ended_at": at(start + 30_000), "reason": HOSTILE})
    api.post("/instruments/raman-1/out-of-service", reason=HOSTILE)
    api.post("/principals", name=HOSTILE, role="viewer")
    page, own = visit(api, "/batches"), route("batches", HOSTILE)
    tabs = [f"{own}?tab={tab}" for tab in ("trends", "samples", "notes", "alarms", "record")]
    others = ["/models", f"/models/{deployment['model']}", "/instruments", "/instruments/raman-1"]
    for each in ("/batches", *tabs, f"{own}/report", *others, "/accounts"):
        expect(go(page, each).locator("main")).to_contain_text(HOSTILE)
        assert page.locator("main img, main .problem").count() == 0, each
    assert go(page, f"/models/{trajectory}").locator("main .problem").count() == 0

    go(page, "/batches").get_by_label("Tick all").check()
    press(page, "Overlay")
    expect(page.locator(".chip")).to_have_text(names[::-1])
    for name in names:
        go(page, "/batches").get_by_role("link", name=name, exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        with download.value.path().open(newline="") as stream:
            cells = {each["batch"] for each in csv.DictReader(stream)}
        assert cells == {"'=1+1" if name == "=1+1" else name}
    page.get_by_role("link", name="Report").click()
    expect(page.locator(".sheet h1")).to_have_text(names[-1])
    footers = page.evaluate("document.adoptedStyleSheets.at(-1).cssRules[0].cssRules[0].cssText")
    assert re.search(r'content: "Batch \\"}a{b:c}#\?%&\\\\ · as of [^"]*"; }$', footers)


def test_a_batch_that_retention_has_thinned_offers_only_what_it_can_do(api, model, visit):
    api.deploy(model)
    run_batch(api, 1, samples=())
    run_batch(api, 39, samples=(), ended=False)
    api.set_clock(30 * DAY)
    prune(api, "results", 20)
    page = visit(api, "/batches/B1")
    expect(page.get_by_text("Retention has deleted results of this batch.")).to_be_visible()
    expect(page.get_by_text("No trends are left")).to_be_visible()
    expect(page.get_by_role("link", name="Try a model")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Score again|Reopen|Void"))).to_have_count(0)
