"""A watched folder, from the plant file to what the service has stored."""

import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from contextlib import closing

import numpy as np

from brothwatch_drivers.formats import read_spectra
from tests.service.harness import ThreadService, eventually

PLANT = """
[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "raman-1"
driver = "folder"
path = "drop"
timezone = "Europe/Berlin"
interval = 0.02
settle = 0.05
patience = 0.2
"""


def test_the_kaiser_files_that_share_times_are_all_kept_once(data, tmp_path):
    source, drop = data / "files-spc" / "kaiser", tmp_path / "drop"
    files = sorted(source.iterdir())
    drop.mkdir()
    for file in files[:11]:
        shutil.copyfile(file, drop / file.name)
    (drop / "broken.spc").write_bytes(files[0].read_bytes()[:3000])

    def results(count):
        found = service.items("/instruments/raman-1/results")
        return len(found) >= count and found

    def alarms():
        return [each for each in service.items("/alarms") if each["kind"] == "unreadable"]

    with closing(ThreadService(tmp_path, f"sqlite:///{tmp_path / 'test.db'}", PLANT)) as service:
        service.start()
        eventually(lambda: results(11))
        (alarm,) = eventually(alarms)
        service.stop()
        for file in files[11:]:
            shutil.copyfile(file, drop / file.name)
        (drop / "broken.spc").unlink()
        service.start()
        kept = eventually(lambda: results(18))
        eventually(lambda: alarms()[0]["state"] == "returned")
        stored = [service.get(f"/measurements/{each['id']}") for each in kept]

    assert "broken.spc" in alarm["message"]
    assert kept[0]["time"] == "2009-09-22T01:41:30Z"
    assert len({each["time"] for each in kept}) == 18
    assert len(Counter(each["time"][:19] for each in kept)) == 9
    assert {each["measurement"]["quality"] for each in kept} == {"good"}
    assert stored[0]["settings"] == {"exposure_s": 10, "accumulations": 1, "laser_nm": 785.21}
    assert sorted(each["values"] for each in stored) == sorted(read_spectra(source).values.tolist())


def simulate(*arguments):
    script = "import typer; from brothwatch.cli.simulate_folder import folder; typer.run(folder)"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_simulator_prints_its_entry_and_saves_files(tmp_path):
    printed = simulate(tmp_path, "--count", 3, "--interval", 0, "--fault", "frozen", "--every", 3)
    (entry,) = tomllib.loads(printed)["reactors"]["instruments"]
    assert (entry["driver"], entry["timezone"]) == ("folder", "UTC")
    values = read_spectra(entry["path"]).values
    assert [np.array_equal(values[i], values[i + 1]) for i in (0, 1)] == [False, True]
