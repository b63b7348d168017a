"""The Python client, against a real service."""

import re
import threading
import typing
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from brothwatch import client as package
from brothwatch.client import Client, PositionLostError, ServiceError, _stream
from tests.service.batches import begin, course, feed, trajectory_file
from tests.service.harness import AXIS, TOKEN, at, spectrum
from tests.service.relay import Relay


@pytest.fixture
def client(api):
    with Client(api.url, TOKEN) as opened:
        yield opened


def test_results_come_as_a_frame_with_exact_numbers_and_names(api, client, model):
    client.deploy(client.upload_model(model), "raman-1", names={"lactate": "=lactate"})
    times = pd.date_range(at(-30), periods=3, freq="1500ms").tz_convert("Asia/Tokyo")
    columns = np.array([spectrum(), spectrum(4), np.zeros(120)]).T.copy()
    for name, first in (("007", 0), ("NA", 1), ("=1+1", 2)):
        client.start_batch(name, "R1", times[first])
        client.end_batch(name, times[first] + pd.Timedelta(seconds=1))
    pushed = [client.push("raman-1", time, columns[:, n]) for n, time in enumerate(times)]

    frame = client.results(reactor="R1")
    assert list(frame.index) == list(times)
    assert list(frame["batch"]) == ["007", "NA", "=1+1"]
    assert list(frame["=lactate"][:2]) == [
        r["predictions"]["=lactate"]["value"] for r in pushed[:2]
    ]
    assert list(frame["glucose_quality"]) == ["good", "good", "bad"]
    assert np.isnan(frame["glucose"].iloc[2])
    assert len(client.results("=1+1")) == len(client.results(reactor="R1", start=times[2])) == 1
    assert client.results(instrument="raman-2").empty

    values = {"glucose": 3.1, "lactate": "< 0.1"}
    api.post("/batches/007/samples", time=at(-30), values=values, units={"glucose": "g/L"})
    assert client.samples("007").to_dict("index") == {
        times[0]: {"glucose": 3.1, "glucose_unit": "g/L"}
    }
    assert client.samples("NA").empty


def has_shape(value, kind):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        present = kind.__required_keys__ <= value.keys()
        return present and all(has_shape(value[k], hints[k]) for k in hints.keys() & value.keys())
    if origin in (list, dict):
        return all(has_shape(v, inner[-1]) for v in (value.values() if origin is dict else value))
    if origin is typing.Literal:
        return value in inner
    if inner:
        return has_shape(value, type(None) if value is None else inner[0])
    return kind is typing.Any or isinstance(value, int | float if kind is float else kind)


def test_answers_have_the_types_that_the_client_states(api, client, model):
    deployment = client.deploy(client.upload_model(model), "raman-1")
    api.deploy(trajectory_file(), "tags-1")
    api.post("/limits", reactor="R1", name="glucose", high=1)
    begin(api, start=-7200)
    feed(api, course(1, range(3)), range(3), -7200)
    with client.stream() as stream:
        result = client.push("raman-1", at(0), spectrum())
        alarm = client.acknowledge(next(stream.alarms())["id"], "Seen.")
    assert client.alarms(["acknowledged", "shelved"])[0]["id"] == alarm["id"]
    assert client.latest("R1")["trajectory"]["scores"]
    for answer, kind in (
        (deployment, package.Deployment),
        (result, package.Result),
        (client.shelve(alarm["id"], 60), package.Alarm),
        (client.latest("R1"), package.Latest),
        (client.reactors()[0], package.Reactor),
        (client.instruments()[1], package.Instrument),
        (client.batches("R1")[0], package.Batch),
    ):
        assert has_shape(answer, kind), kind
    assert not has_shape(result | {"late": "no"}, package.Result)


def test_the_stream_resumes_after_a_restart_and_a_dead_line(api, monkeypatch):
    monkeypatch.setattr(_stream, "SILENCE_S", 3)
    relay = Relay(lambda: api.url)
    with Client(relay.url, TOKEN) as client, client.stream(reactor="R1") as stream:
        results = stream.results()
        for step, trouble in enumerate((lambda: None, api.restart, relay.freeze)):
            trouble()
            api.push(step, instrument="raman-2")
            pushed = [api.push(step + part)["id"] for part in (0, 0.5)]
            assert [next(results)["id"] for _ in pushed] == pushed
        threading.Timer(0.1, stream.close).start()
        assert list(results) == []
    relay.close()


def test_the_stream_raises_where_resuming_would_not_help(api, client):
    with pytest.raises(PositionLostError, match="event 99 "):
        next(client.stream(after=99))
    with pytest.raises(ServiceError, match=r"404.*R9"):
        next(client.stream(reactor="R9"))
    token = api.post("/tokens", principal="admin")
    with Client(api.url, token["secret"]) as other, other.stream() as stream:
        api.push(0)
        next(stream)
        client.delete(f"/tokens/{token['id']}")
        with pytest.raises(ServiceError, match="has ended"):
            list(stream)
    waiting = client.stream(patience_s=0.2)
    api.stop()
    with pytest.raises(ServiceError, match=f"after={waiting.position}"):
        next(waiting)


def test_the_manuals_example_runs(api, model, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "client.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "model.json").write_bytes(model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROTHWATCH_TOKEN", TOKEN)
    api.now = pd.Timestamp.now("UTC").value // 1000
    exec(code.replace("http://127.0.0.1:8000", api.url), {"spectrum": spectrum()})
    assert "good" in capsys.readouterr().out


def test_a_series_of_variables_goes_by_name_and_a_spectrum_by_order(client, api, model):
    row = pd.Series({"temperature": 37.0, "pH": np.nan})
    served = client.push("tags-1", at(0), row)["variables"]
    assert (served["temperature"]["value"], served["pH"]["value"]) == (37, None)
    api.deploy(model)
    for second, labels in enumerate((None, AXIS.points, AXIS.points.astype(str))):
        result = client.push("raman-1", at(second), pd.Series(spectrum(4), labels))
        assert result["predictions"]["glucose"]["value"] == pytest.approx(4, abs=0.05)


def test_a_list_can_be_paged_from_a_position(client, api):
    for second in range(4):
        api.push(second)
    events = list(client.items("/events"))
    assert list(client.items("/events", after=events[0]["id"], limit=2)) == events[1:]


def test_a_long_wait_on_503_is_explained_once(caplog):
    headers = {"content-type": "application/problem+json", "retry-after": "0"}
    refusal = httpx.Response(503, headers=headers, json={"detail": "this service is standing by"})
    client = Client("http://standby", TOKEN, httpx.MockTransport(lambda _: refusal))
    with client, pytest.raises(ServiceError, match="standing by"):
        client.get("/reactors")
    (warning,) = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert warning == "http://standby answers 503, and is tried again: this service is standing by"
