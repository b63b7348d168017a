"""Harm real services under load, and check that nothing was lost, doubled or served stale."""

import argparse
import asyncio
import logging
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.faults import plant
from benchmarks.faults.checks import judge
from benchmarks.faults.rig import Rig, StuckError
from benchmarks.faults.scenarios import BOTH, SCENARIOS
from brothwatch_models.errors import InputError

_SHOWN = 5


def parse():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.faults",
        description=__doc__,
        epilog="\n".join(f"{name:11}{run.__doc__}" for name, (run, _) in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="default: all, as listed below")
    add("--database", choices=BOTH, help="default: both")
    add("--seed", type=_count, default=0, help="of the data and of the faults' timing (0)")
    add("--kills", type=_count, default=200, help="of the service, under load (200)")
    add("--restarts", type=_count, default=12, help="of PostgreSQL (12)")
    add("--rounds", type=_count, default=6, help="full disks, and takeovers (6)")
    add("--hours", type=_count, default=24, help="for which the collector is cut off (24)")
    add("--slower", type=_count, default=1, help="slows real time so often, for a busy machine (1)")
    add("--cold", action="store_true", help="let each process do its own imports")
    options = parser.parse_args()
    if not options.slower:
        parser.error("--slower is 0: give 1 or more")
    if not 1 <= options.hours <= 96:
        parser.error(f"--hours is {options.hours}: give 1 to 96")
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {min(unknown)}: use {', '.join(SCENARIOS)}")
    return options


def _count(text):
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"got {text!r}: give a whole number, 0 or more")
    return int(text)


async def play(scenario, options, kind, folder):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    async with AsyncExitStack() as stack:
        rig = Rig(options, kind, folder, stack)
        try:
            await scenario(rig)
            await rig.end_load()
            began = time.monotonic()
            await judge(rig)
            print(f"Judged in {time.monotonic() - began:.0f} s")
        except StuckError as error:
            rig.breach("stuck", str(error))
        finally:
            await rig.stop()
    return rig


def report(rig):
    for name, count in sorted(rig.figures.items()):
        if count:
            print(f"{count:9} {name}")
    for name, seconds in rig.timings.items():
        middle = statistics.median(seconds)
        print(f"{len(seconds):9} times {name} {max(seconds):.1f} s at most, median {middle:.1f} s")
    for check, found in rig.breaches.items():
        print(f"BREACH, {check}: {len(found)}", *found[:_SHOWN], sep="\n    ")


def main():
    options, failed = parse(), []
    runs = [
        (name, kind)
        for name in dict.fromkeys(options.scenarios or SCENARIOS)
        for kind in SCENARIOS[name][1]
        if options.database in (None, kind)
    ]
    if not runs:
        sys.exit("Those scenarios need PostgreSQL: leave out --database")
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)
    plant.models()  # fitted now, while no simulator or watcher waits for its turn
    for name, kind in runs:
        print(f"== {name}, on {kind}, seed {options.seed}", flush=True)
        began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="brothwatch-faults-"))
        folder.chmod(0o711)  # PostgreSQL may run as another user
        try:
            rig = asyncio.run(play(SCENARIOS[name][0], options, kind, folder))
        except InputError as error:
            shutil.rmtree(folder)
            sys.exit(f"Error: {error}")
        except (KeyboardInterrupt, asyncio.CancelledError):
            shutil.rmtree(folder)
            sys.exit("Interrupted")
        report(rig)
        if rig.breaches:
            failed.append(f"{name} on {kind}")
            print(f"Its logs and databases are kept in {folder}")
        else:
            shutil.rmtree(folder)
        print(
            f"{'FAILED' if rig.breaches else 'Passed'} in {time.monotonic() - began:.0f} s\n",
            flush=True,
        )
    sys.exit(f"Breaches in: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
