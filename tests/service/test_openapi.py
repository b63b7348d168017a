"""The description of the API is complete and true, and its page needs no internet."""

import os
import re
import subprocess

import jsonschema

from brothwatch_models.model_file import dump_model
from tests.dashboard.chromium import chromium
from tests.models.yeast_batches import fitted
from tests.service.batches import begin, course, feed, trajectory_file
from tests.service.harness import at


def test_every_answer_matches_its_description(api, model):
    calibration = api.deploy(model)["model"]
    trajectory = api.deploy(trajectory_file(), "tags-1")["model"]
    api.post("/limits", reactor="R1", name="pH", high=7)
    begin(api, start=-7200)
    api.post(
        "/batches/B1/notes", kind="feed", amount=1, composition={"x": {"value": 1, "unit": "M"}}
    )
    api.post("/batches/B1/samples", time=at(0), values={"glucose": 3})
    api.call("PUT", "/alarm-settings", {"kind": "tunnel", "response": "Look."})
    api.push(0, counter=1)
    api.push(1, [0] * 120, counter=5)
    feed(api, course(1, range(3)), range(3), -7200)
    ids = {"reactors": "R1", "instruments": "raman-1", "batches": "B1", "models": trajectory}
    ids["deployments"] = "2"
    ids["imports"] = api.post("/imports")["id"]
    ids["jobs"] = api.post("/jobs/trajectory")["id"]
    particular = {"comparison": calibration, "promotion": calibration, "residuals": "1"}
    particular["charts"] = api.upload(dump_model(fitted("parafac")))
    description = api.get(f"{api.url}/openapi.json")
    queries = {"workbench": {"instrument": "raman-1", "model": calibration}}
    queries["retention"] = {"what": "spectra", "older_than": "2y"}
    checked = 0
    for path, methods in description["paths"].items():
        assert all(each["description"] for each in methods.values()), path
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if "application/json" in content:
            resource = path.removeprefix("/api/v1/").partition("/")[0]
            own = particular.get(path.rpartition("/")[2]) or ids.get(resource)
            url = api.url + path.replace("{id}", own or ("3" if "traj" in path else "1"))
            schema = content["application/json"]["schema"]
            answer = api.get(url, target="glucose", **queries.get(methods["get"]["tags"][0], {}))
            jsonschema.validate(answer, schema | {"components": description["components"]})
            checked += 1
    assert checked >= 35


def test_every_reference_resolves_and_every_body_has_an_example(api):
    response = api.http.get(f"{api.url}/openapi.json")
    schemas = response.json()["components"]["schemas"]
    assert set(re.findall(r'"\$ref":"#/[^"]*/([^"/]+)"', response.text)) <= set(schemas)
    assert "HTTPValidationError" not in schemas
    for methods in response.json()["paths"].values():
        for operation in methods.values():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            named = re.findall(r"schemas/(\w+)", str(body))
            assert body is None or "example" in str([body, *(schemas[name] for name in named)])


def test_docs_page_renders_from_the_service_alone(api, tmp_path):
    assert "//" not in " ".join(
        re.findall(r'(?:src|href)="([^"]+)"', api.http.get(f"{api.url}/docs").text)
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=15000 --dump-dom"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    command = [chromium(), *flags.split(), f"--user-data-dir={tmp_path}/own", f"{api.url}/docs"]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert 'data-path="/api/v1/instruments/{id}/measurements"' in page
