"""HTTPS and secure WebSocket, switched on in the plant file."""

import ssl
import subprocess

import httpx
import pytest

from brothwatch.client import Client, ServiceError
from brothwatch.config import load_config
from brothwatch_models.errors import InputError
from tests.service.harness import PLANT, TOKEN, at, spectrum

TABLE = '[service]\ncertificate = "{}.pem"\nprivate_key = "{}.key"\n'


def make_certificate(folder, name):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 9"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command += f" -out {name}.pem -keyout {name}.key"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"


def test_calls_the_stream_and_the_cookie_are_secure(tmp_path, sqlite_url, start):
    trusted = make_certificate(tmp_path, "own")
    service = start(sqlite_url, TABLE.format("own", "own") + PLANT)
    with Client(service.url, TOKEN, ca_file=trusted) as client, client.stream() as stream:
        assert client.push("raman-1", at(0), spectrum())["id"] == next(stream.results())["id"]
        assert "the HTTPS certificate (CN=own) expires" in str(client.get("/certificates"))
    trust = ssl.create_default_context(cafile=trusted)
    signed_in = httpx.post(f"{service.url}/api/v1/session", json={"token": TOKEN}, verify=trust)
    assert "; Secure" in signed_in.headers["set-cookie"]
    plain = service.url.replace("https", "http")
    for url, remedy in ((service.url, "SSL_CERT_FILE"), (plain, "https:// where it has TLS")):
        with Client(url, TOKEN) as stranger, pytest.raises(ServiceError, match=remedy):
            stranger.reactors()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE.format("own", "other"), "belong together"),
        (TABLE.format("absent", "own"), "absent.pem"),
        ('[service]\ncertificate = "own.pem"', "give both"),
    ],
)
def test_files_that_cannot_serve_are_named(tmp_path, table, words):
    for name in ("own", "other"):
        make_certificate(tmp_path, name)
    (tmp_path / "plant.toml").write_text(table)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "plant.toml")
