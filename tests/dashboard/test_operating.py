"""The overview, reactor and alarm pages, on pushed values."""

import re
import threading
from urllib.parse import quote

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.browsing import HOSTILE, drawn, go, line_of, settled, token_for
from tests.service.batches import begin
from tests.service.harness import AXIS, at, eventually, spectrum

PASSWORD = "a long pass phrase"
# As a browser does before the first click. Under test it would count Playwright's calls as one.
BLOCK_SOUND = """window.AudioContext = class extends AudioContext {
    constructor() { super(); this.suspend(); }
}"""


def push(api, seconds, ph):
    return api.push(seconds, [ph, 37.0], "tags-1")


def reading(page, name="pH"):
    return page.locator(f"[data-name={name}] strong")


def test_sign_in_keeps_the_bookmark_hides_the_cookie_and_ends_with_access(api, visit):
    api.post("/principals", name="anna", role="viewer", password=PASSWORD)
    page = visit(api, "/alarms/limits", token=None, allow=["status of 401"])
    page.get_by_label("Name").fill("anna")
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("password")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("A scientist can add them.")).to_be_visible()
    assert page.locator("main button").count() == 0
    assert page.get_by_role("link", name="Accounts").count() == 0
    assert page.evaluate("document.cookie + JSON.stringify(localStorage)") == "{}"

    api.call("PATCH", "/principals/anna", {"disabled": True})
    expect(page.get_by_text("Your session has ended.")).to_be_visible()
    assert page.locator("#top").inner_text() == ""

    go(page, f"/sign-in?code={api.engine.access.sign_in_code('admin')}")
    expect(page.get_by_role("heading", name="Plant overview")).to_be_visible()
    assert page.url.endswith("/#/")
    page.get_by_role("button", name="Account of admin").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_frozen_service_strikes_values_out_and_a_closed_stream_loses_nothing(api, visit):
    begin(api, start=-3600)
    push(api, -60, 7.0)
    page = visit(api, "/reactors/R1")
    lost = page.get_by_text("Connection lost")
    expect(page.get_by_text("1 min ago")).to_be_visible()  # The browser's own clock is years off.
    thaw = threading.Event()
    api._loop.call_soon_threadsafe(thaw.wait)
    try:
        expect(lost).to_be_visible()
        expect(reading(page)).to_have_css("text-decoration-line", "line-through")
        assert page.title().startswith("CONNECTION LOST")
    finally:
        thaw.set()
    expect(lost).to_be_hidden()

    sockets, connected = [], [True]

    def relay(socket):
        sockets.append(socket)
        if connected[0]:
            socket.connect_to_server()
        else:
            socket.close(code=1013)

    page.route_web_socket(re.compile("/stream"), relay)
    page.reload()
    chart = settled(page).locator("[data-name=pH] .chart")
    api.post("/limits", reactor="R1", name="pH", high=7.5)
    for second, (code, ph) in enumerate([(4429, 7.25), (4410, 7.75)]):
        expect(lost).to_be_hidden()
        connected[0] = False
        sockets[-1].close(code=code)
        expect(lost).to_be_visible()
        push(api, second - 30, ph)
        connected[0] = True
        expect(reading(page)).to_have_text(str(ph))
    expect(page.get_by_role("region", name="Alarm banner")).to_contain_text("High limit")
    eventually(lambda: line_of(chart)["y"] == [7, 7.25, 7.75])


def test_values_age_by_the_services_clock_even_when_reads_fail(api, model, visit):
    api.deploy(model)
    api.push(0)
    page = visit(api, allow=["ERR_FAILED"])
    line = page.get_by_role("article", name="R1").locator("[data-name=glucose]")
    expect(line).to_contain_text(re.compile(r"\d\.\d\dg/L$"))
    page.route("**/overview?*", lambda route: route.abort())
    api.set_clock(900)
    expect(line).to_contain_text("uncertain")
    expect(page.get_by_role("article", name="R1")).to_contain_text("15 min ago")
    api.set_clock(1900)
    expect(line).to_contain_text("–× bad")


def test_limit_is_set_sounds_and_is_shelved_with_every_name_as_text(start, sqlite_url, visit):
    plant = f"""
        [[reactors]]
        id = "R1"
        [[reactors.instruments]]
        id = "tags-1"
        driver = "push"
        variables = ["{HOSTILE}", "=1+1"]
        units = {{ "{HOSTILE}" = "<b>g</b>" }}"""
    api = start(sqlite_url, plant)
    begin(api, HOSTILE, -3600, product="=1+1")
    page = visit(api, "/alarms/limits", token=token_for(api, "scientist"), allow=["status of 422"])
    page.get_by_role("button", name="Add a limit").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Response").fill(HOSTILE)
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("neither high nor low")
    dialog.get_by_label("High", exact=True).fill("7.5")
    dialog.get_by_label("On-delay").fill("0.5")
    dialog.get_by_label("Priority").select_option("High: it sounds")
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_role("cell", name="7.5 <b>g</b>")).to_be_visible()
    (limit,) = api.items("/limits")
    assert (limit["name"], limit["on_delay_s"], limit["priority"]) == (HOSTILE, 30, "high")
    page.get_by_role("row", name="Instrument silent").get_by_role("button").click()
    dialog.get_by_label("Response").fill("=1+1")
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="Instrument silent")).to_contain_text("=1+1")

    result = [push(api, second, 8) for second in (-90, -30)][-1]
    page.get_by_role("button", name="Silence").click()
    expect(page.get_by_role("button", name="Test sound")).to_be_visible()
    monitor = f"/batches/{quote(HOSTILE, safe='')}/monitor?result={result['id']}"
    for route in ("/", "/wall", "/reactors/R1", monitor, "/alarms/1", "/alarms"):
        expect(go(page, route).locator("main")).to_contain_text(HOSTILE)
        assert page.locator("main img, main b, .alarm-banner img").count() == 0

    page.get_by_role("button", name="Shelve").click()
    dialog.get_by_label("For").select_option("2 h")
    dialog.get_by_label("Comment").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="1 shelved").click()
    expect(page.get_by_role("row", name="High limit")).to_contain_text("2026-03-02 15:00 UTC+1")
    api.post("/batches/" + quote(HOSTILE, safe="") + "/end")
    go(page, "/alarms/past").get_by_role("link", name="High limit").click()
    expect(page.get_by_role("cell", name=HOSTILE, exact=True)).to_be_visible()
    assert line_of(page.locator(".chart"))["y"] == [8, 8]


def test_thinned_chart_keeps_a_spike_and_zooming_reads_every_point(api, visit):
    begin(api, start=-3000)
    values = np.random.default_rng(0).normal(7, 0.01, 3000)
    values[1234] = 9
    rows = [{"time": at(i - 3000), "values": [ph, 37]} for i, ph in enumerate(values.tolist())]
    for first in range(0, 3000, 500):
        api.call("POST", "/instruments/tags-1/measurements", rows[first : first + 500])
    page = visit(api, "/reactors/R1", viewport={"width": 768, "height": 1024})
    chart = page.locator("[data-name=pH] .chart")
    assert len(line_of(chart)["y"]) <= 900
    assert max(line_of(chart)["y"]) == 9
    chart.evaluate("(c) => Plotly.relayout(c, {'xaxis.range[0]': 0.25, 'xaxis.range[1]': 0.375})")
    eventually(lambda: line_of(chart)["y"] == values[900:1350].tolist())
    for route in ("/", "/reactors/R1", "/alarms", "/alarms/limits"):
        page.set_viewport_size({"width": 390, "height": 800})
        go(page, route).wait_for_function("() => document.body.scrollWidth <= innerWidth")


def test_probe_and_model_alarms_lead_to_their_own_causes(api, model, visit):
    api.deploy(model)
    begin(api, start=-3600)
    stray = np.exp(-(((AXIS.points - 505) / 3) ** 2))
    for second in range(3):
        api.push(second - 60, spectrum(seed=second) + stray)
    page = visit(api)
    page.add_init_script(BLOCK_SOUND)
    page.reload()
    expect(page.get_by_role("button", name="Sound blocked")).to_be_visible()
    page.get_by_role("article", name="R1").get_by_text("Model out of range").click()
    expect(page.get_by_role("button", name="Test sound")).to_be_visible()
    (q,) = drawn(page.get_by_role("figure", name="Contributions to Q"))
    assert q["x"][np.argmax(q["y"])] == 505

    api.push(0, [None] * len(AXIS))
    page.get_by_role("region", name="Alarm banner").get_by_text("Instrument fault").click()
    expect(page.get_by_role("link", name="raman-1", exact=True)).to_be_visible()
    expect(page.locator("main")).to_contain_text("× bad")
    go(page, "/alarms").get_by_role("button", name="Acknowledge 2 alarms").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name="by admin")).to_have_count(2)


def test_line_breaks_at_a_pause_on_the_clock_axis_of_a_reactor_without_a_batch(api, visit):
    for minute in (*range(-120, -105), *range(-15, 0)):
        push(api, 60 * minute, 7)
    chart = visit(api, "/reactors/R1").locator("[data-name=pH] .chart")
    line = line_of(chart)
    assert line["y"] == [7] * 15 + [None] + [7] * 15
    assert line["x"][-1] == "2026-03-02T12:59:00.000"
    expect(chart).to_contain_text("UTC+1")
    chart.evaluate("""(chart) => Plotly.relayout(chart,
        {"xaxis.range[0]": "2026-03-02 12:50", "xaxis.range[1]": "2026-03-02 12:54:30.5"})""")
    eventually(lambda: line_of(chart)["y"] == [7] * 5)
