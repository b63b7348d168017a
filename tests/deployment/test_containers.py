"""The Dockerfile and docker-compose.yml, as far as they can be tried without a Docker engine."""

import inspect
import json
import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from brothwatch.cli.health import health
from brothwatch.client import Client
from tests.deployment.containers import ROOT, Containers, compose_config, instructions
from tests.service.harness import eventually

SECRETS = {
    "BROTHWATCH_ADMIN_TOKEN": "token-of-the-$tests#",
    "BROTHWATCH_DATABASE_PASSWORD": "p@ss:/w?rd #%41 $HOME 'ü\" \\",
}


def test_the_build_gets_what_the_wheel_needs_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", project["project"]["readme"]}
    needed |= {Path(each).parts[0] for each in packages}
    copies = [each.split() for word, each in instructions() if word == "COPY" and "--" not in each]
    assert {source for *sources, _ in copies for source in sources} == needed
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed


def test_the_image_is_not_root_and_checks_the_port_that_it_serves():
    image = dict(instructions())
    user = image["USER"].partition(":")[0]
    assert int(user) > 0
    assert f"--uid {user} " in image["RUN"]
    assert json.loads(image["CMD"])[-2:] == ["--port", image["EXPOSE"]]
    assert f":{image['EXPOSE']}/" in inspect.signature(health).parameters["url"].default


def test_only_loopback_is_published_and_data_are_in_volumes():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    ports = [port for each in services.values() for port in each.get("ports", ())]
    assert [port.partition(":")[0] for port in ports] == ["127.0.0.1"]
    assert f"data:{dict(instructions())['WORKDIR']}" in services["brothwatch"]["volumes"]
    assert services["database"]["volumes"] == ["database:/var/lib/postgresql/data"]


@pytest.mark.parametrize("blank", SECRETS)
def test_no_secret_has_a_default(blank):
    refused = compose_config(**SECRETS | {blank: ""})
    assert refused.returncode != 0
    assert "put it in .env" in refused.stderr


@pytest.mark.timeout(600)
def test_the_services_come_up_and_predict_and_stop_cleanly(tmp_path):
    with Containers(tmp_path, **SECRETS) as containers:
        given = containers.environment("brothwatch")
        assert given["PGPASSWORD"] == SECRETS["BROTHWATCH_DATABASE_PASSWORD"]
        own = [name for name, each in containers.services.items() if "build" in each]
        for name in set(own) - {"brothwatch", "models"}:
            containers.up(name)
        containers.up_database()
        eventually(lambda: containers.health("database") == 0)
        assert containers.health("brothwatch") == 1
        containers.up("brothwatch")
        service = containers.processes["brothwatch"]
        eventually(lambda: service.poll() or "Serving on" in containers.log("brothwatch"), 120)
        assert containers.health("brothwatch") == 0, containers.log("brothwatch")
        containers.up("models")
        assert containers.processes["models"].wait() == 0, containers.log("models")

        url, token = containers.here("http://brothwatch:8000"), SECRETS["BROTHWATCH_ADMIN_TOKEN"]
        with closing(Client(url, token)) as client:

            def predicted(reactor, name):
                found = client.latest(reactor)["predictions"].get(name)
                return found and found["quality"] == "good" and found["value"]

            assert 1 < eventually(lambda: predicted("simulated-cho", "glucose")) < 6
            assert eventually(lambda: predicted("simulated-yeast", "biomass")) < 3
            assert eventually(lambda: list(client.batches()))[0]["id"] == "simulated-100"
            assert {each["health"] for each in client.instruments()} == {"normal"}

        for name in set(own) - {"models"}:
            containers.processes[name].terminate()
        for name in own:
            assert containers.processes[name].wait() == 0, containers.log(name)
            assert "Traceback" not in containers.log(name)
