"""Simulated batches as the files that `brothwatch calibrate` takes."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path

from brothwatch_drivers.simulators.cho import AXIS, UNITS, simulate_batch
from brothwatch_models.errors import InputError

FILES = ("spectra.csv", "references.csv", "recipe.toml")

_LAST_START = datetime(2025, 6, 2, 8, tzinfo=UTC)
_BETWEEN_STARTS = timedelta(days=14)
_MOST_BATCHES = 1000


def write_history(
    folder: Path, *, batches: int = 12, seed: int = 0, all_spectra: bool = False
) -> tuple[Path, ...]:
    """Write `FILES` for good batches with the seeds from `seed` up, and return their paths.

    Only the spectra that have a sample are written, unless `all_spectra`.
    """
    if not 1 <= batches <= _MOST_BATCHES:
        raise InputError(f"the number of batches is {batches}: give 1 to {_MOST_BATCHES}")
    if seed < 0:
        raise InputError(f"the seed is {seed}: give 0 or more")
    spectra_path, references_path, recipe_path = paths = tuple(folder / name for name in FILES)
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists, and is not overwritten: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        spectra_path.open("w", encoding="utf-8", newline="") as spectra_file,
        references_path.open("w", encoding="utf-8", newline="") as references_file,
    ):
        spectra, references = csv.writer(spectra_file), csv.writer(references_file)
        spectra.writerow(["id", "batch", "time", *AXIS.labels])
        references.writerow(["id", "batch", "time", *UNITS])
        for number in range(batches):
            batch, name = simulate_batch(seed + number), f"simulated-{seed + number:03}"
            start = _LAST_START - (batches - 1 - number) * _BETWEEN_STARTS
            keys = [
                [f"{name}-{row:03}", name, (start + timedelta(hours=hour)).isoformat()]
                for row, hour in enumerate(batch.hours.tolist())
            ]
            sampled = batch.sample_rows.tolist()
            for row in range(len(keys)) if all_spectra else sampled:
                spectra.writerow(keys[row] + batch.spectra[row].round(1).tolist())
            for sample, row in enumerate(sampled):
                references.writerow(keys[row] + [batch.samples[name][sample] for name in UNITS])
    targets = "".join(f'\n[targets.{name}]\nunit = "{unit}"\n' for name, unit in UNITS.items())
    recipe_path.write_text(f"# For simulated CHO batches.\n{targets}", encoding="utf-8")
    return paths
