"""Start-up and reading with a million results on 50 reactors, on both databases.

    python -m benchmarks.reading [FOLDER] [--only sqlite] [--every-route]

Filling the databases takes some minutes and 11 GB. In a FOLDER they stay, and the next run takes
about a minute. `long_history.py` says what they hold.

The service is a process, started several times. Start-up is the time to a 200 from `/healthz`.
Each route is read at once after it, and again after new results on every reactor. Times are over
HTTP, until the answer's last byte. An earlier process has read the same, which brings it from the
disk into the operating system's cache; those times are given too.
"""

import time
from collections import defaultdict

import numpy as np

from benchmarks import long_history
from benchmarks.load import cpu_seconds
from benchmarks.long_history import KINDS, REACTORS, levels, post, service, spectra
from brothwatch.engine.clock import system_clock, to_text

STARTS = 5
ROUTES = {
    "latest values": "/reactors/R{}/latest",
    "alarms, the newest 500": "/alarms",
    "alarms, the open ones": "/alarms?state=unacknowledged&state=acknowledged&state=returned",
    "alarms of a batch": "/alarms?batch=B{}",
    "trends of a batch": "/batches/B{}/trends",
    "the dashboard's overview": "/overview?hours=12&points=45",
    "an overview of other hours": "/overview",
}
# Filters that match nothing are there because they must not search the whole table.
OTHER_ROUTES = """
    /reactors /reactors/R1 /instruments /instruments/raman-1 /instruments/raman-1/gaps /service
    /metrics /tags /scada /loop-tests /limits /alarm-settings /jobs /principals /tokens /models
    /models/{model} /models/{model}/report /models/{old}/comparison?instrument=raman-11
    /models/{old}/promotion?instrument=raman-11 /batches/B11/rescored?model={old}
    /deployments /deployments?reactor=R1
    /deployments/162/residuals /deployments/212/drift
    /batches /batches?reactor=R11 /batches?product=none /batches/B1 /batches/B11-3
    /batches/B1/deployments /batches/B1/changes /batches/B1/notes /batches/B1/samples
    /batches/B1/measurements?instrument=raman-1 /batches/B11/trends /batches/B1/results
    /reactors/R2/trends /reactors/R1/results /instruments/raman-3/trends
    /instruments/tags-1/results /samples /samples?reactor=R11 /samples/1 /sample-counts
    /results/{result} /results/{result}/outputs /results/{result}/contributions?target=glucose
    /results/{result}/trajectory/contributions /results/{result}/trajectory/band
    /measurements/{result} /alarms/100 /alarms?reactor=R1 /alarms?reactor=none /alarms?kind=clock
    /alarms?state=normal /alarms?state=shelved /alarms?batch=B11-3 /alarms?batch=none
    /alarms?reactor=R1&state=returned&state=unacknowledged /alarms?reactor=R1&kind=clock
    /alarms?state=normal&state=returned /events /events?after=500000 /audit /audit?newest_first=1
    /audit?who=none /audit?subject=limits&newest_first=1 /audit?subject=alarms/100
    /audit?subject=alarms /audit?from={now} /audit/verification
"""


class Times:
    """Each thing's times, and the processor time that the service spent meanwhile."""

    def __init__(self):
        self.wall, self.processor = defaultdict(list), defaultdict(list)

    def take(self, name, process, call, *arguments, **options):
        used, began = cpu_seconds(process), time.perf_counter()
        answer = call(*arguments, **options)
        self.wall[name].append(time.perf_counter() - began)
        self.processor[name].append(cpu_seconds(process) - used)
        return answer

    def show(self):
        print(f"  {'ms':62}{'median':>8}{'least':>8}{'most':>8}{'CPU':>8}")
        for name, own in self.wall.items():
            figures = np.median(own), min(own), max(own), np.mean(self.processor[name])
            print(f"  {name:62}" + "".join(f"{1000 * each:8.1f}" for each in figures))


def get(http, path):
    return http.get(path).raise_for_status()


def push(http, reactor):
    measurement = {"time": to_text(system_clock()), "values": spectra(levels(99)[:1])[0].tolist()}
    return post(http, f"/instruments/raman-{reactor}/measurements", **measurement)


def read_after_starts(times, folder, url):
    # A process of its own, so that only the operating system and PostgreSQL remember.
    with service(folder, url) as (process, http):
        for number in (*range(STARTS), 9):
            for name, path in ROUTES.items():
                if "{}" in path or not number:
                    times.take(
                        f"{name}: perhaps from disk", process, get, http, path.format(number)
                    )
    for start in range(STARTS):
        began = time.perf_counter()
        with service(folder, url) as (process, http):
            times.wall["start-up"].append(time.perf_counter() - began)
            times.processor["start-up"].append(cpu_seconds(process))
            for name, path in ROUTES.items():
                times.take(f"{name}: first reading", process, get, http, path.format(start))
            for _ in range(3):
                for reactor in range(REACTORS):
                    push(http, reactor)
                for name, path in ROUTES.items():
                    times.take(f"{name}: again", process, get, http, path.format(start))
            name = "trends of a batch"
            times.take(f"{name}: first, later on", process, get, http, ROUTES[name].format(9))


def use_every_route(times, folder, url):
    with service(folder, url) as (process, http):
        model, old = (get(http, f"/deployments/{n}").json()["model"] for n in (162, 1))
        known = {"model": model, "old": old, "result": push(http, 1)["id"]}
        known["now"] = to_text(system_clock())
        for _ in range(3):
            for path in OTHER_ROUTES.split():
                times.take(path, process, get, http, path.format(**known))
            times.take("push a spectrum", process, push, http, 49)
            running = get(http, "/reactors/R49/latest").json()["batch"]
            times.take("end a batch", process, post, http, f"/batches/{running}/end")
            batch = {"id": f"B49-{system_clock()}", "reactor": "R49"}
            times.take("start a batch", process, post, http, "/batches", **batch)
            shadow = {"model": model, "instrument": "raman-49", "mode": "shadow"}
            made = times.take("deploy a model", process, post, http, "/deployments", **shadow)
            post(http, f"/deployments/{made['id']}/end")


def main():
    parser = long_history.arguments(__doc__)
    parser.add_argument("--every-route", action="store_true", help="time the other routes instead")
    options = parser.parse_args()
    with long_history.kept_in(options.folder) as folder:
        for kind in [options.only] if options.only else KINDS:
            times = Times()
            with long_history.database(folder, kind, options.results) as url:
                (use_every_route if options.every_route else read_after_starts)(times, folder, url)
            print(f"{kind}, {options.results:,} results")
            times.show()


if __name__ == "__main__":
    main()
