"""False alarms and faults found on simulated Raman batches, with whole spectra as the input.

    python -m benchmarks.trajectory_raman

The seeds, onsets and sizes were fixed before the first run, and the monitor was developed on seeds
below 1000. Sizes are the simulator's defaults, and 96 h is its default onset. By then the culture
has almost finished growing, so slow growth is also tried from 24 h.
"""

from statistics import median

from threadpoolctl import threadpool_limits

from brothwatch_drivers.simulators.cho import AXIS, DEFAULT_SIZES, Fault, simulate_batch
from brothwatch_models.trajectory import BatchData, check_batch, fit_trajectory

SETS, REFERENCES, NEW = 20, 30, 25
FIRST_SEED, SEEDS_A_SET = 50_000, 100
FAULTS = [*(Fault(kind, 96.0) for kind in DEFAULT_SIZES), Fault("slow_growth", 24.0)]


def simulated(seed, fault=None):
    batch = simulate_batch(seed, fault=fault, feed_jitter_h=2.0)
    return BatchData(f"simulated-{seed}", batch.hours, batch.spectra)


def main():
    false = {"deviation": 0, "tunnel": 0}
    struck = {fault: [] for fault in FAULTS}
    early = dict.fromkeys(FAULTS, 0)
    for number in range(SETS):
        seeds = iter(
            range(FIRST_SEED + number * SEEDS_A_SET, FIRST_SEED + (number + 1) * SEEDS_A_SET)
        )
        model = fit_trajectory(AXIS, [simulated(next(seeds)) for _ in range(REFERENCES)])
        for _ in range(NEW):
            checked = check_batch(model, simulated(next(seeds)))
            for kind in false:
                false[kind] += checked.first(kind) is not None
        for fault in FAULTS:
            checked = check_batch(model, simulated(next(seeds), fault))
            struck[fault].append([alarm for alarm in checked.alarms if alarm.time > fault.onset_h])
            early[fault] += (
                first := checked.first("deviation")
            ) is not None and first.time <= fault.onset_h
    print(f"Simulated: {SETS} sets of {REFERENCES} references, each with {NEW} new good batches")
    print(f"  promised false deviation alarms: {model.summary()['false_alarm_rate']:.1%}")
    for kind, count in false.items():
        print(f"  false {kind} alarms: {count} of {SETS * NEW} ({count / (SETS * NEW):.1%})")
    for fault, batches in struck.items():
        times = [[alarm.time for alarm in own if alarm.kind == "deviation"] for own in batches]
        delays = [own[0] - fault.onset_h for own in times if own]
        delay = f", median {median(delays):g} h after the onset" if delays else ""
        print(
            f"  {fault.kind} from {fault.onset_h:g} h: deviation in {len(delays)} of {SETS}"
            f"{delay}; either alarm in {sum(map(bool, batches))}; "
            f"a false deviation alarm before the onset in {early[fault]}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
