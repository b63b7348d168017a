"""The slow lane in tests. Run as a worker, this module makes chosen measurements go wrong."""

import os
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def settled(service):
    """Wait until no work is left for the workers."""
    from tests.service.harness import eventually

    def backlogs():
        with service.engine.store.read() as store:
            return store.states("backlogs") or store.states("behind")

    eventually(lambda: not backlogs(), 120)


class Troubles:
    """What goes wrong in the workers: a file named after a deployment holds the word for it."""

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        monkeypatch.setattr("brothwatch.engine.slow.lanes.WORKER", __name__)
        monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        monkeypatch.setenv("TROUBLES", str(folder))

    def set(self, deployment, trouble):
        new = self._folder / "new"
        new.write_text(trouble)
        new.replace(self._folder / str(deployment["id"]))

    def is_held(self, deployment):
        return (self._folder / f"{deployment['id']}.held").exists()


def main():
    from brothwatch.engine.slow import worker
    from brothwatch.store import StoreUnavailableError

    answer = worker.Bench.answer

    def troubled(bench, store, order, entry):
        file = Path(os.environ["TROUBLES"], str(order["deployment"]))
        made = answer(bench, store, order, entry)
        while (trouble := file.read_text() if file.exists() else "") == "hang":
            file.with_suffix(".held").touch()
            time.sleep(0.02)
        if trouble == "crash":
            os._exit(1)
        if trouble == "outage":
            file.unlink()
            raise StoreUnavailableError("the connection is lost")
        if trouble == "raise":
            raise ZeroDivisionError("a fault in the model")
        os.write(1, b"a solver's chatter\n")
        return made

    worker.Bench.answer = troubled
    worker.main()
