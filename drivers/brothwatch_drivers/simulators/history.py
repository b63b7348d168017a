"""Simulated batches as the files that `brothwatch calibrate` takes."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from brothwatch_drivers.simulators import cho, yeast
from brothwatch_models.errors import InputError

FILES = ("spectra.csv", "references.csv", "recipe.toml")

_LAST_START = datetime(2025, 6, 2, 8, tzinfo=UTC)
_BETWEEN_STARTS = timedelta(days=14)
_MOST_BATCHES = 1000
_CULTURES = {"cho": ("CHO", cho), "yeast": ("yeast", yeast)}


def write_history(
    folder: Path,
    *,
    batches: int = 12,
    seed: int = 0,
    all_spectra: bool = False,
    culture: str = "cho",
    step_h: float | None = None,
    fault: cho.Fault | None = None,
) -> tuple[Path, ...]:
    """Write `FILES` for batches with the seeds from `seed` up, and return their paths.

    Only the spectra that have a sample are written, unless `all_spectra`. `culture` is `cho`,
    seen by a Raman probe, or `yeast`, seen by a fluorometer. CHO batches may all have a `fault`.
    """
    if culture not in _CULTURES:
        raise InputError(f"the culture is {culture!r}: give {' or '.join(_CULTURES)}")
    title, simulator = _CULTURES[culture]
    units = simulator.UNITS
    if not 1 <= batches <= _MOST_BATCHES:
        raise InputError(f"the number of batches is {batches}: give 1 to {_MOST_BATCHES}")
    if seed < 0:
        raise InputError(f"the seed is {seed}: give 0 or more")
    options: dict[str, Any] = {} if step_h is None else {"interval_h": step_h}
    if fault:
        if simulator is not cho:
            raise InputError(f"a {title} batch has no faults: leave the fault out, or take cho")
        options["fault"] = fault
    # Made before any file, since it checks the options.
    first = simulator.simulate_batch(seed, **options)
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
        spectra.writerow(["id", "batch", "time", *simulator.AXIS.labels])
        references.writerow(["id", "batch", "time", *units])
        for number in range(batches):
            batch = simulator.simulate_batch(seed + number, **options) if number else first
            name = f"simulated-{seed + number:03}"
            start = _LAST_START - (batches - 1 - number) * _BETWEEN_STARTS
            keys = [
                [f"{name}-{row:03}", name, (start + timedelta(hours=hour)).isoformat()]
                for row, hour in enumerate(batch.hours.tolist())
            ]
            sampled = batch.sample_rows.tolist()
            for row in range(len(keys)) if all_spectra else sampled:
                spectra.writerow(keys[row] + batch.spectra[row].round(1).tolist())
            for sample, row in enumerate(sampled):
                references.writerow(keys[row] + [batch.samples[name][sample] for name in units])
    targets = "".join(f'\n[targets.{name}]\nunit = "{unit}"\n' for name, unit in units.items())
    recipe_path.write_text(f"# For simulated {title} batches.\n{targets}", encoding="utf-8")
    return paths
