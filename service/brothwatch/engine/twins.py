"""Noticing two collectors that run under one name."""

from brothwatch.engine.health import COLLECTOR_SILENCE
from brothwatch.spool.pieces import Sender, Standing

_MOST_PROCESSES = 8


class Twins:
    """Twins call in turn. After a restart, only the new process calls."""

    def __init__(self) -> None:
        # By instrument, then by process: when it was first and last heard.
        self._heard: dict[str, dict[str, tuple[int, int]]] = {}

    def hear(self, instrument: str, sender: Sender, standing: Standing, now: int) -> Standing:
        """How the instrument stands: as it is told, unless it has twins."""
        known = self._heard.get(instrument, {})
        first, _ = known.get(sender.process, (now, now))
        recent = {name: at for name, at in known.items() if now - at[1] < COLLECTOR_SILENCE}
        recent[sender.process] = first, now
        self._heard[instrument] = dict(list(recent.items())[-_MOST_PROCESSES:])
        twins = sorted(name for name, (since, last) in recent.items() if last > max(since, first))
        if len(twins) < 2:
            return standing
        trouble = (
            f"several collectors named {sender.collector!r} run, on {' and '.join(twins)}, and "
            "values may come twice: stop all but one"
        )
        return standing.model_copy(update={"trouble": trouble})
