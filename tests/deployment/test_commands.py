"""What a supervisor needs of the commands: a health check, and output that it can keep."""

import os
import socket

import pytest

from brothwatch.cli.health import health
from brothwatch_models.errors import InputError
from tests.service.conftest import api, sqlite_url, start  # noqa: F401
from tests.service.harness import PLANT


def test_health_tells_ready_from_alive(api, capsys, monkeypatch):  # noqa: F811
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", nowhere)
        monkeypatch.setenv("no_proxy", "")
        health(f"{api.url}/healthz")
        monkeypatch.setattr("brothwatch.api.monitoring.SLOW_S", 0)
        health(f"{api.url}/livez")
        assert capsys.readouterr().out == "ready\nalive\n"
        for url, cause in (
            (f"{api.url}/healthz", "answers 503: one transaction"),
            (f"{nowhere}/healthz", "gives no answer"),
            (api.url, "no probe's address"),
        ):
            with pytest.raises(InputError, match=cause):
                health(url)


def test_output_to_a_pipe_is_utf_8_whatever_the_code_page(brothwatch, tmp_path):
    (tmp_path / "plant.toml").write_text(PLANT.replace("R1", "Δ1"), encoding="utf-8")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "Δ1" in brothwatch("check", tmp_path / "plant.toml", env=windows).stdout
