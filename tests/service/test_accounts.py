"""Principals, tokens, the sign-in cookie, and what each role may do."""

import asyncio
import json
import re

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from brothwatch.engine.clock import HOUR, SECOND, system_clock, to_text
from brothwatch.engine.errors import ThrottledError
from brothwatch.engine.throttle import Throttle
from tests.service.harness import TOKEN, at, receive, spectrum

PASSWORD = "correct horse battery"
ROLES = ("viewer", "operator", "scientist", "administrator")


def token_for(service, role, **more):
    if role not in [each["name"] for each in service.items("/principals")]:
        service.post("/principals", name=role, role=role)
    return service.post("/tokens", principal=role, **more)


def bearer(token):
    return {"Authorization": f"Bearer {token['secret']}"}


@pytest.fixture
def browser():
    """Sign in as a page of the service would, and keep the cookie."""
    opened = []

    def sign_in(service, **proof):
        client = httpx.Client(base_url=f"{service.url}/api/v1", headers={"Origin": service.url})
        opened.append(client)
        client.answer = client.post("/session", json=proof)
        return client

    yield sign_in
    for each in opened:
        each.close()


def cookie_of(client, origin):
    return {"Cookie": "; ".join(f"{k}={v}" for k, v in client.cookies.items()), "Origin": origin}


def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        receive(socket, "nothing")
    return closed.value.rcvd.code


def test_a_person_signs_in_acts_under_their_name_and_signs_out(service, browser):
    service.post("/principals", name="night", role="operator", password=PASSWORD)
    page = browser(service, name="night", password=PASSWORD)
    assert page.answer.json() == {"name": "night", "role": "operator"}
    flags = page.answer.headers["set-cookie"].lower()
    assert "httponly" in flags
    assert "samesite=strict" in flags
    assert page.post("/batches", json={"id": "B1", "reactor": "R1"}).status_code == 201
    assert service.items("/batches/B1/changes")[0]["who"] == "night"

    kept = cookie_of(page, service.url)
    with service.stream(additional_headers=kept) as socket:
        page.delete("/session")
        assert closing_code(socket) == 4401
    assert not page.cookies
    assert page.get("/session", headers=kept).status_code == 401
    trail = json.dumps(service.items("/audit"))
    assert "sign out" in trail
    assert not re.search(r"argon2|secret|horse", trail)


def test_a_session_outlasts_a_restart_and_lasts_while_it_is_used(service, browser):
    service.post("/principals", name="night", role="operator", password=PASSWORD)
    (secret,) = browser(service, name="night", password=PASSWORD).cookies.values()

    def status_after(hours):
        service.engine.access.clock = lambda: system_clock() + hours * HOUR
        cookie = {"Cookie": f"brothwatch_{httpx.URL(service.url).port}={secret}"}
        status = httpx.get(f"{service.url}/api/v1/reactors", headers=cookie).status_code
        service.run(service.engine.access.keep_sessions())
        return status

    assert status_after(11) == 200
    service.restart()
    assert [status_after(hours) for hours in (22, 33, 46, 0)] == [200, 200, 401, 401]


def test_other_sites_cannot_use_the_cookie(api, browser):
    page = browser(api, token=TOKEN)
    batch = {"id": "B1", "reactor": "R1"}
    for origin in ("http://elsewhere.example", "http://127.0.0.1:1", "null"):
        assert page.post("/batches", json=batch, headers={"Origin": origin}).status_code == 403
        signing_in = page.post("/session", json={"token": TOKEN}, headers={"Origin": origin})
        assert signing_in.status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            api.stream(additional_headers=cookie_of(page, origin))
    del page.headers["Origin"]
    assert page.post("/batches", json=batch).status_code == 403
    assert page.get("/batches", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert page.get("/batches").json()["items"] == []
    (secret,) = page.cookies.values()
    assert page.get("/batches", headers=bearer({"secret": secret})).status_code == 401


def test_a_code_signs_in_once(api, browser):
    code = api.engine.access.sign_in_code("admin")
    assert [browser(api, code=code).answer.status_code for _ in range(2)] == [200, 401]


def test_wrong_passwords_tell_nothing_and_are_throttled(api, browser):
    api.post("/principals", name="night", role="operator", password=PASSWORD)
    frozen = system_clock()
    api.engine.access.clock = lambda: frozen
    unknown = browser(api, name="nobody", password=PASSWORD).answer
    assert browser(api, name="admin", password="").answer.status_code == 401
    answers = [browser(api, name="night", password=f"guess {n}").answer for n in range(5)]
    assert {(a.status_code, a.text) for a in answers} == {(401, unknown.text)}
    waiting = browser(api, name="night", password=PASSWORD).answer
    assert (waiting.status_code, waiting.headers["retry-after"]) == (429, "1")
    api.engine.access.clock = lambda: system_clock() + 2 * SECOND
    assert browser(api, name="night", password=PASSWORD).answer.status_code == 200


def test_a_day_of_guessing_gets_few_tries_and_locks_nobody_else_out():
    throttle, tries = Throttle(), {"one": 0, "many": 0}
    for second in range(0, 86_400, 3):
        for address, name in (("one", "night"), ("many", f"name {second}")):
            try:
                throttle.attempt(name, address, second * SECOND)
                tries[address] += 1
            except ThrottledError:
                pass
    assert 288 < tries["one"] < 310
    assert 288 < tries["many"] < 410
    throttle.attempt("night", "control room", 86_400 * SECOND)


def test_a_new_password_ends_the_other_sessions(api, browser):
    api.post("/principals", name="night", role="viewer", password=PASSWORD)
    here, there = (browser(api, name="night", password=PASSWORD) for _ in range(2))
    change = {"old": PASSWORD, "new": "short"}
    assert "5 characters" in here.post("/session/password", json=change).json()["detail"]
    change["new"] = "another long phrase"
    assert here.post("/session/password", json=change | {"old": "no"}).status_code == 403
    assert here.post("/session/password", json=change).status_code == 200
    assert [each.get("/session").status_code for each in (here, there)] == [200, 401]


@pytest.mark.parametrize("change", [None, {"disabled": True}, {"role": "viewer"}])
def test_revoking_ends_open_streams(api, browser, change):
    token = token_for(api, "operator")
    page = browser(api, token=token["secret"])
    with (
        api.stream(additional_headers=bearer(token)) as by_token,
        api.stream(additional_headers=cookie_of(page, api.url)) as by_cookie,
    ):
        if change:
            api.call("PATCH", "/principals/operator", change)
        else:
            api.call("DELETE", f"/tokens/{token['id']}")
        assert [closing_code(by_token), closing_code(by_cookie)] == [4401, 4401]
    assert page.post("/batches", json={}).status_code == 401
    refused = 403 if change and "role" in change else 401
    api.refused(refused, "POST", "/batches", {}, headers=bearer(token))


def test_an_instruments_token_can_only_push_for_it(api, browser):
    token = token_for(api, "operator", instrument="raman-1")
    body = {"time": at(0), "values": spectrum().tolist()}
    api.call("POST", "/instruments/raman-1/measurements", body, headers=bearer(token))
    api.refused(403, "POST", "/instruments/raman-2/measurements", body, headers=bearer(token))
    api.refused(403, "GET", "/reactors", headers=bearer(token))
    assert browser(api, token=token["secret"]).answer.status_code == 401
    with pytest.raises(InvalidStatus, match="403"):
        api.stream(additional_headers=bearer(token))


def test_a_token_expires(api):
    token = token_for(api, "viewer", expires_at=to_text(system_clock() + HOUR))
    api.call("GET", "/reactors", headers=bearer(token))
    api.engine.access.clock = lambda: system_clock() + 2 * HOUR
    api.refused(401, "GET", "/reactors", headers=bearer(token))


def test_names_stay_taken_and_the_administrator_stays(api):
    for name in ("Admin", "service"):
        assert "taken" in api.refused(409, "POST", "/principals", {"name": name, "role": "viewer"})
    for change in ({"disabled": True}, {"role": "viewer"}):
        api.refused(409, "PATCH", "/principals/admin", change)


def test_every_call_with_every_role_and_with_none(api):
    tokens = {role: bearer(token_for(api, role)) for role in ROLES}
    least = {}
    with httpx.Client(base_url=api.url, timeout=120) as http:
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            for method in methods if path.startswith("/api/v1") else ():
                call = f"{method.upper()} {path.removeprefix('/api/v1')}"
                url = re.sub(r"\{\w+\}", "999", path)
                if call != "POST /session":
                    assert http.request(method, url).status_code == 401, call
                statuses = [http.request(method, url, headers=tokens[r]).status_code for r in ROLES]
                assert max(statuses) < 500, call
                refusals = statuses.count(403)
                assert statuses[:refusals] == [403] * refusals, call
                least[call] = ROLES[refusals]

    def calls(role):
        return {call for call in least if least[call] == role}

    assert {call for call in calls("viewer") if not call.startswith("GET")} == {
        *("POST /session", "DELETE /session", "POST /session/password"),
        "POST /models/{id}/predict",
    }
    assert {call.split("/")[1] for call in calls("administrator")} == {
        *("principals", "tokens", "plant", "retention")
    }
    assert {"POST /alarms/{id}/acknowledge", "POST /batches"} <= calls("operator")
    assert [least[f"POST /loop-tests{end}"] for end in ("", "/{id}/end")] == [
        "scientist",
        "operator",
    ]
    assert not [call for call in calls("operator") if re.search("model|deploy|limit|job", call)]
    assert {"POST /deployments", "PATCH /limits/{id}", "GET /audit"} <= calls("scientist")


def test_pulses_stop_when_the_engine_does(api):
    with api.stream("pulse=1") as socket:
        assert receive(socket, "pulse")["data"] == {"time": at(0)}
        api.run(api.engine.writer.close())
        for _ in range(3):
            try:
                socket.recv(timeout=2.5)
            except TimeoutError:
                return
    pytest.fail("the pulses went on")


def test_many_sign_ins_at_once_pass_if_right_and_gain_no_guesses_if_wrong(api):
    api.post("/principals", name="dcs", role="operator", password=PASSWORD)
    frozen = system_clock()
    api.engine.access.clock = lambda: frozen

    async def at_once(password):
        checks = [api.engine.access.check_password("dcs", password, "plant") for _ in range(7)]
        return [type(e).__name__ for e in await asyncio.gather(*checks, return_exceptions=True)]

    assert api.run(at_once(PASSWORD)) == ["Caller"] * 7
    assert api.run(at_once("a guess")) == ["AccessError"] * 5 + ["ThrottledError"] * 2


def test_a_tick_counts_once(api):
    async def counted():
        before = api.engine.ticks
        await api.engine.tick()
        return api.engine.ticks - before

    # The engine's own ticks may fall in between.
    assert min(api.run(counted()) for _ in range(5)) == 1


def test_an_operator_corrects_a_batch_but_neither_voids_restores_nor_reopens_it(api):
    operator = {"headers": bearer(token_for(api, "operator"))}
    scientist = {"headers": bearer(token_for(api, "scientist"))}
    api.post("/batches", id="B1", reactor="R1", started_at=at(-100), ended_at=at(-50))
    correction = {"ended_at": at(-40), "voided": False, "reason": "It ran longer."}
    assert api.call("PATCH", "/batches/B1", correction, **operator)["ended_at"] == at(-40)
    for change in ({"voided": True}, {"voided": False}, {"ended_at": None}):
        before, body = api.get("/batches/B1"), change | {"reason": "A slip."}
        assert "needs scientist" in api.refused(403, "PATCH", "/batches/B1", body, **operator)
        assert api.get("/batches/B1") == before
        assert api.call("PATCH", "/batches/B1", body, **scientist).items() >= change.items()


def test_asking_who_is_calling_may_be_optional(api):
    url = f"{api.url}/api/v1/session"
    for query in ("optional=true", "optional=1&unknown=2"):
        assert httpx.get(f"{url}?{query}").json() is None
        assert api.call("GET", f"{url}?{query}")["name"] == "admin"
    assert httpx.get(f"{url}?optional=false").status_code == 401
    assert httpx.get(f"{api.url}/api/v1/reactors?optional=true").status_code == 401
    assert httpx.delete(f"{url}?optional=true").status_code == 401


def test_a_revoked_admin_token_stays_revoked_and_a_replaced_one_may_return(service, caplog):
    def works(secret):
        return service.http.get("/session", headers=bearer({"secret": secret})).is_success

    def start_with(secret):
        service.stop()
        service.start(secret)

    start_with("another")
    assert (works("another"), works(TOKEN)) == (True, False)
    start_with(TOKEN)
    (own,) = (each for each in service.items("/tokens") if not each["revoked"])
    service.call("DELETE", f"/tokens/{own['id']}")
    start_with(TOKEN)
    assert not works(TOKEN)
    assert "was revoked by 'admin'" in caplog.text
    start_with("a third")
    start_with(TOKEN)
    assert (works("a third"), works(TOKEN)) == (True, False)


def test_a_new_role_ends_the_sessions(api, browser):
    api.post("/principals", name="wall", role="viewer", password=PASSWORD)
    signed_in = browser(api, name="wall", password=PASSWORD)
    assert signed_in.get("/session").status_code == 200
    api.call("PATCH", "/principals/wall", {"role": "administrator"})
    assert signed_in.get("/session").status_code == 401
