"""The examples for systemd and for Windows."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.main import get_command

from brothwatch.cli import app
from tests.deployment.containers import ROOT

UNITS = sorted((ROOT / "deploy/systemd").glob("*.service"))
WRAPPERS = sorted((ROOT / "deploy/windows").glob("*.xml"))


def command_of(arguments):
    """The command's name, if it takes these arguments."""
    name, *rest = arguments
    get_command(app).commands[name].make_context(name, rest)
    return name


def test_systemd_accepts_the_units(tmp_path):
    analyze = shutil.which("systemd-analyze") or pytest.skip("systemd is not installed")
    for unit in UNITS:
        text = unit.read_text().replace("/opt/brothwatch/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name.replace("@", "@lab-pc")).write_text(text)
    done = subprocess.run([analyze, "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "brothwatch" not in done.stderr  # an unknown key is only a warning


def test_the_units_run_commands_that_exist():
    lines = [line for unit in UNITS for line in unit.read_text().splitlines()]
    starts = [shlex.split(line)[1:] for line in lines if line.startswith("ExecStart=")]
    assert sorted(map(command_of, starts)) == ["collect", "serve"]


def test_the_windows_services_run_commands_that_exist():
    starts = [ElementTree.parse(each).findtext("arguments").split() for each in WRAPPERS]
    assert {tuple(each[:2]) for each in starts} == {("-m", "brothwatch")}
    assert sorted(command_of(each[2:]) for each in starts) == ["collect", "serve"]
