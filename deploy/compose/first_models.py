"""Give a new service calibrations for the simulated instruments, and a limit on glucose."""

import os
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

from brothwatch.cli import app
from brothwatch.client import Client

CALIBRATIONS = {
    "raman-1": ("cho", "--target glucose --target lactate --target vcd"),
    "fluorometer-2": ("yeast", "--target biomass"),
}


def brothwatch(command: str) -> None:
    app(command.split(), standalone_mode=False)


with (
    Client(sys.argv[1], os.environ["BROTHWATCH_TOKEN"].strip()) as client,
    TemporaryDirectory() as folder,
    chdir(folder),
):
    deployed = {each["instrument"] for each in client.items("/deployments")}
    for instrument, (culture, targets) in CALIBRATIONS.items():
        if instrument not in deployed:
            tables = f"{culture}/spectra.csv {culture}/references.csv"
            brothwatch(f"simulate history {culture} --culture {culture}")
            options = f"--recipe {culture}/recipe.toml --budget 3 -o model.json"
            brothwatch(f"calibrate {tables} {targets} {options}")
            client.deploy(client.upload_model("model.json"), instrument)
    if "raman-1" not in deployed:
        limit = {"low": 1.0, "deadband": 0.3, "response": "Check the feed pump and its line."}
        client.post("/limits", {"reactor": "simulated-cho", "name": "glucose", **limit})
print("The simulated instruments have their models.")
