"""A batch's feeds and samples, kept in memory for models that read them with each measurement."""

from brothwatch.engine.clock import HOUR
from brothwatch.store.records import Batch, Note, Sample
from brothwatch_models.advice import Drawn, Feeds
from brothwatch_models.advice.records import LITRES, litres_of
from brothwatch_models.samples import convert


class Ledger:
    """Told of every note and sample that is saved on its reactor, it never reads the store."""

    def __init__(self, batch: Batch, records: list[Note | Sample]) -> None:
        self.batch, self.changes = batch, 0
        self._notes: dict[int, Note] = {}
        self._samples: dict[int, Sample] = {}
        # By the feed's density, then by note: what `Feeds` takes.
        self._rows: dict[float | None, dict[int, tuple[float, ...]]] = {}
        self._feeds: dict[float | None, Feeds] = {}
        for record in records:
            self.take(record)

    def take(self, record: Note | Sample) -> None:
        self.changes += 1
        if isinstance(record, Sample):
            self._samples.pop(record.id, None)
            if self.batch.holds(record.time) and not record.withdrawn:
                self._samples[record.id] = record
            return
        self._feeds.clear()
        self._notes.pop(record.id, None)
        for rows in self._rows.values():
            rows.pop(record.id, None)
        own = record.batch in (None, self.batch.key) and self.batch.holds(record.time)
        if own and record.kind == "feed" and not record.planned and record.removed_at is None:
            self._notes[record.id] = record

    def volume(self) -> float | None:
        """In L at the start, from a condition such as `volume_l` or `volume_mL`."""
        for name, amount in self.batch.conditions.items():
            stem, _, unit = name.lower().partition("_")
            if stem == "volume" and unit in LITRES:
                return amount * LITRES[unit]
        return None

    def feeds(self, density: float | None) -> Feeds:
        """Raises UnitError for a feed whose volume or glucose cannot be told."""
        if density not in self._feeds:
            rows = self._rows.setdefault(density, {})
            for number in self._notes.keys() - rows.keys():
                rows[number] = self._row(self._notes[number], density)
            self._feeds[density] = Feeds([rows[number] for number in sorted(rows)])
        return self._feeds[density]

    def samples(self, names: tuple[str, ...]) -> list[Drawn]:
        """In time order, in g/L. Raises UnitError for a value that cannot be had in that."""
        in_order = sorted(self._samples.values(), key=lambda each: (each.time, each.id))
        drawn = (_drawn(self._hour(each.time), each, names) for each in in_order)
        return [each for each in drawn if each.values]

    def _hour(self, time: int) -> float:
        return (time - self.batch.started_at) / HOUR

    def _row(self, note: Note, density: float | None) -> tuple[float, ...]:
        litres = (note.amount or 0) * litres_of(note.unit, density, f"the feed of note {note.id}")
        grams = sum(
            litres * convert(each["value"], each.get("unit"), "g/L", "glucose")
            for name, each in note.composition.items()
            if name.casefold() == "glucose"
        )
        return self._hour(note.time), self._hour(note.ended_at or note.time), litres, grams


def _drawn(hour: float, sample: Sample, names: tuple[str, ...]) -> Drawn:
    wanted, values, sides = {name.casefold(): name for name in names}, {}, {}
    limits = {given: each["limit"] for given, each in sample.bounds.items()}
    for given, value in {**limits, **sample.values}.items():
        if value is not None and (name := wanted.get(given.casefold())):
            values[name] = convert(value, sample.units.get(given), "g/L", name)
            if given in limits:
                sides[name] = sample.bounds[given]["side"]
    return Drawn(hour, values, sides)
