"""Whatever happens, a service that keeps losing its memory ends as one that never does."""

import random
from collections import Counter

from brothwatch.engine import engine, rebuilding
from tests.service.batches import trajectory_file
from tests.service.harness import at, spectrum


def happening(rng, now, batch, models):
    """One call that a plant might make now, sensible or not."""
    pick, why = rng.choice, {"reason": "as it happened"}
    some_time = at(now - pick([0, 0, 0, 2000]) + rng.random())
    product = {"product": pick([None, None, "mAb"])}
    level = spectrum(pick([2, 3, 4.5, 30]), seed=rng.randrange(999)) * (rng.random() > 0.1)
    tags = {"pH": pick([7.1, 7.1, 7.6, None]), "temperature": 34 + rng.random()}
    bound = pick([{"name": "pH", "high": 7.3}, {"name": "glucose", "high": 4}])
    correction = pick(
        [product, {"started_at": at(now - 9000)}, {"voided": True}, {"ended_at": None}]
    )
    instrument, alarm = pick(["raman-1", "tags-1"]), f"/alarms/{rng.randint(1, 12)}"
    deployment = {"model": models[instrument], "instrument": instrument, **product}
    weighted = [
        (25, "POST", "/instruments/tags-1/measurements", {"time": some_time, "values": tags}),
        (
            20,
            "POST",
            "/instruments/raman-1/measurements",
            {"time": some_time, "values": level.tolist()},
        ),
        (5, "POST", "/batches", {"id": f"B{batch + 1}", "reactor": "R1", "started_at": some_time}),
        (2, "POST", f"/batches/B{batch}/end", {"ended_at": some_time}),
        (5, "PATCH", f"/batches/B{batch}", correction | why),
        (2, "POST", f"/batches/B{batch}/rescore", {"models": pick(["current", "original"])}),
        (8, "POST", "/deployments", deployment | {"replaces": pick([None, None, 1, 2, 3])}),
        (4, "POST", "/limits", {"reactor": "R1", "on_delay_s": pick([0, 800]), **bound, **product}),
        (1, "DELETE", f"/limits/{rng.randint(1, 4)}", None),
        (4, "POST", f"{alarm}/acknowledge", {}),
        (3, "POST", f"{alarm}/shelve", {"duration_s": 3000}),
        (1, "POST", f"/instruments/{instrument}/out-of-service", why),
        (3, "POST", f"/instruments/{instrument}/in-service", why),
    ]
    return rng.choices([call for _, *call in weighted], [weight for weight, *_ in weighted])[0]


def test_restarts_and_failed_commits_change_nothing(database, tmp_path, start, model, monkeypatch):
    monkeypatch.setattr(rebuilding, "_AT_ONCE", 5)
    monkeypatch.setattr(engine, "_TICK_S", 1e6)
    steady, shaken = both = start(str(tmp_path / "steady.db")), start(database)
    files = {"raman-1": model, "tags-1": trajectory_file()}
    models = {name: each.upload(content) for name, content in files.items() for each in both}
    rng, now = random.Random(database.startswith("sqlite")), 0

    for _ in range(200):
        if rng.random() < 0.12:
            now += rng.choice([60, 900, 3600])
            for each in both:
                each.set_clock(now)
        method, path, body = happening(rng, now, len(steady.items("/batches")), models)
        first, second = (each.http.request(method, path, json=body) for each in both)
        assert first.status_code == second.status_code < 500, (path, first.text, second.text)
        if rng.random() < 0.03:
            steady.set_clock(now)
            shaken.restart()
        elif rng.random() < 0.25:
            shaken.engine.writer._state = None

    for path in ("/alarms", "/reactors/R1/results", "/batches"):
        assert steady.items(path) == shaken.items(path) != []
    assert shaken.get("/audit/verification")["faults"] == []
    lasting = [each for each in steady.items("/alarms") if each["active"] and not each["name"]]
    causes = Counter(
        (a["kind"], a["instrument"], a["batch"]) for a in lasting if a["kind"] != "unwatched"
    )
    assert set(causes.values()) <= {1}
