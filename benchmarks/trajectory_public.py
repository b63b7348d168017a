"""False alarms, faults found and outcome errors on the public batch data, beside process-improve.

    python -m benchmarks.trajectory_public [DATA] [--no-peer]

DATA is the folder of public data sets; by default BROTHWATCH_TEST_DATA. Each good batch is judged
by a model fitted anew without it, and each faulty one by the model of all good batches. A fault
counts as found only if the batch's first alarm comes at or after its onset. process-improve runs
in an environment of its own, which uv makes.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from brothwatch.cli.trajectory_table import Layout, read_references
from brothwatch_models.axis import Axis
from brothwatch_models.trajectory import BatchData, check_batch, fit_outcome, fit_trajectory

METABOLITES = ["acetate_mM", "glucose_g_L", "mg_mM", "nh3_mM", "phosphate_mM"]
PENICILLIN = "Fg Fs Fa Fb Fc Fh pressure DO2 Wt pH T CO2outgas O2 OUR CER".split()  # noqa: SIM905
CONDITIONS = ["dilution_effect", "final_weight", "temp_processing"]
MAIN = ["blog-antibody", "dupont-polymerisation", "yeast-mvbatch", "indpensim-regenerated"]
ABOVE_25 = "indpensim above 25 g/L"
PEER = "process-improve==2.2.0"
PEER_POINTS = 100


@dataclass
class DataSet:
    axis: Axis
    good: list[BatchData]
    faulty: list[BatchData]
    onsets: dict[str, float]


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return {row["batch"]: row for row in csv.DictReader(file)}


def load(data, name):
    folder = data / f"batch-{MAIN[3] if name == ABOVE_25 else name}"
    variables = {MAIN[0]: METABOLITES, MAIN[3]: PENICILLIN, ABOVE_25: PENICILLIN}.get(name)
    layout = Layout(*[None] * 7)
    table = read_references(folder / "long.csv", layout, variables)
    labels = rows_of(folder / "labels.csv")
    good = [batch for batch in table.batches if labels[batch.id]["label"] == "good"]
    if name == ABOVE_25:
        titers = read_references(folder / "long.csv", layout, ["P"]).batches
        good = [b for b in good if b.id in {t.id for t in titers if t.values[-1, 0] > 25}]
    kinds = ("fault", "off_spec", "high_solvent")
    faulty = [batch for batch in table.batches if labels[batch.id]["label"] in kinds]
    onsets = {batch.id: float(labels[batch.id]["onset_time"] or 0) for batch in faulty}
    return DataSet(table.axis, good, faulty, onsets)


def left_out(found):
    """Each good batch, checked by a model of the others."""
    return [
        check_batch(fit_trajectory(found.axis, [b for b in found.good if b is not batch]), batch)
        for batch in found.good
    ]


def faults(found):
    model = fit_trajectory(found.axis, found.good)
    return [check_batch(model, batch) for batch in found.faulty]


def alarm_times(checked, kind):
    return [[alarm.time for alarm in batch.alarms if alarm.kind == kind] for batch in checked]


def tally(found, good, faulty):
    """Good batches flagged, faults found, and faults with any alarm from their onset on."""
    pairs = [(times, found.onsets[b.id]) for b, times in zip(found.faulty, faulty, strict=True)]
    first = sum(bool(times) and times[0] >= onset for times, onset in pairs)
    later = sum(bool(times) and times[-1] >= onset for times, onset in pairs)
    return np.array([sum(map(bool, good)), len(good), first, later, len(faulty)])


def peer(found):
    """The peer needs whole batches of one length, so they are resampled and their gaps filled."""
    points = min(PEER_POINTS, max(len(batch.times) for batch in found.good))
    shortest = min(batch.times[-1] for batch in found.good)

    def resampled(batch):
        end = batch.times[-1] if batch.times[-1] > shortest / 2 else shortest
        times = np.linspace(batch.times[0], end, points)
        columns = [
            np.interp(times, batch.times[~np.isnan(v)], v[~np.isnan(v)]) for v in batch.values.T
        ]
        return np.where(times <= batch.times[-1], times, np.nan), np.column_stack(columns)

    times, values = zip(*map(resampled, found.good + found.faulty), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "batches.npz"), values=values, good=len(found.good))
        script = Path(__file__).with_name("trajectory_peer.py")
        uv = [sys.executable, "-m", "uv", "run", "--quiet", "--isolated", "--no-project"]
        done = subprocess.run([*uv, "--with", PEER, script, path], capture_output=True, text=True)
    if done.returncode:
        print(f"  process-improve is skipped: {done.stderr.strip().splitlines()[-1]}")
        return None
    alarms = [
        [own[at] for at in points if not np.isnan(own[at])]
        for own, points in zip(times, json.loads(done.stdout), strict=True)
    ]
    return tally(found, alarms[: len(found.good)], alarms[len(found.good) :])


def show(monitor, counts):
    flagged, good, first, later, faulty = counts
    print(
        f"  {monitor:<16} good batches flagged {flagged:>3} of {good} ({flagged / good:5.1%}); "
        f"faults found {first} of {faulty} ({later} with any alarm from the onset on)"
    )


def monitors(data, with_peer):
    totals = {}
    for name in [*MAIN, ABOVE_25, "fmc-dryer", "film-coating"]:
        print(name)
        found = load(data, name)
        good, faulty = left_out(found), faults(found)
        counts = {
            kind: tally(found, alarm_times(good, kind), alarm_times(faulty, kind))
            for kind in ("deviation", "tunnel")
        }
        if with_peer and (theirs := peer(found)) is not None:
            counts["process-improve"] = theirs
        for monitor, own in counts.items():
            show(monitor, own)
            if name in MAIN:
                totals[monitor] = totals.get(monitor, 0) + own
        for batch in faulty[:8]:
            alarm = batch.first("deviation")
            told = f"at {alarm.time:g}, {alarm.contributions[0]['variable']}" if alarm else "none"
            print(f"    {batch.batch}: onset {found.onsets[batch.batch]:g}, deviation {told}")
    print("The first four sets together")
    for monitor, own in totals.items():
        show(monitor, own)


def blog_split(data):
    found = load(data, MAIN[0])
    train = [batch for batch in found.good if "test" not in batch.id]
    return found, train, [batch for batch in found.good if "test" in batch.id]


def scikit_learn_gap(model, train):
    """The largest difference from scikit-learn's scores and limits."""
    x, y = np.vstack([b.values for b in train]), np.concatenate([b.times for b in train])
    theirs = PLSRegression(2).fit(x, y).transform(x).reshape(len(train), -1, 2)
    mean, sd = theirs.mean(axis=0), theirs.std(axis=0, ddof=1)
    expected = np.stack(np.broadcast_arrays(theirs, mean, mean - 3 * sd, mean + 3 * sd), axis=-1)
    ours = [
        [[list(score.values()) for score in row["scores"]] for row in check_batch(model, b).outputs]
        for b in train
    ]
    return np.abs(ours - expected).max()


def outcome_errors(data, model, train, test, names):
    """At 10 h and at the end: the RMSEP and the intervals that hold the titer; and the mean's."""
    records = rows_of(data / "batch-blog-antibody" / "batch_level.csv")
    titers = {batch: float(row["titer_mg_mL"]) for batch, row in records.items()}
    conditions = {b: {name: float(row[name]) for name in names} for b, row in records.items()}
    outcome = fit_outcome(model, train, {"titer": titers}, conditions)
    true, errors = np.array([titers[batch.id] for batch in test]), {}
    for until in (10, 24):
        told = [outcome.forecast(b, conditions[b.id], until=until)["titer"] for b in test]
        value, low, high = (
            np.array([each[key] for each in told]) for key in ("value", "low", "high")
        )
        errors[until] = np.sqrt(np.mean((value - true) ** 2)), sum((low <= true) & (true <= high))
    return errors, np.sqrt(np.mean((np.mean([titers[b.id] for b in train]) - true) ** 2))


def blog(data):
    found, train, test = blog_split(data)
    model = fit_trajectory(found.axis, train, components=2)
    print(
        f"Blog: scores and limits are within {scikit_learn_gap(model, train):.1e} of scikit-learn's"
    )
    alarm = check_batch(model, found.faulty[0]).first("tunnel")
    top = alarm.contributions[0]["variable"]
    print(f"  {found.faulty[0].id} leaves the tunnel at {alarm.time:g} h, with {top} on top")
    # The final weight and the dilution are not known at 10 h, though the blog takes them so.
    for names in (CONDITIONS, []):
        errors, mean = outcome_errors(data, model, train, test, names)
        told = [f"{e:.4f} at {t} h ({inside} of 10 inside)" for t, (e, inside) in errors.items()]
        print(f"  titer RMSEP, {len(names)} conditions: {', '.join(told)}; the mean {mean:.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", default=os.environ.get("BROTHWATCH_TEST_DATA"))
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    if not arguments.data or not Path(arguments.data).is_dir():
        print("Skipped: give the folder of public data sets, or set BROTHWATCH_TEST_DATA.")
        return
    blog(Path(arguments.data))
    monitors(Path(arguments.data), not arguments.no_peer)


if __name__ == "__main__":
    main()
