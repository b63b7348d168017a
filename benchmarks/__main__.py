"""Run every benchmark, each in a process of its own. This takes about half an hour."""

import subprocess
import sys

NAMES = (
    "scoring",
    "cross_validation",
    "selection",
    "selection_quality",
    "regressions",
    "regression_quality",
    "default_models",
    "calibration_quality",
    "fluorescence",
    "decomposition",
    "acetification",
    "experiments",
    "lifecycle",
    "ingest",
    "job_ingest",
    "slow_lane",
    "feed_advice",
    "nutrients",
    "memory",
    "reading",
    "exports",
    "dashboard",
    "stream",
    "opcua",
    "scada",
    "instruments",
    "spool",
    "importing",
    "verifying",
    "commands",
    "trajectory_public",
    "trajectory_raman",
    "trajectory_drift",
    "trajectory_speed",
    "trajectory_ingest",
)

failed = []
for name in NAMES:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
