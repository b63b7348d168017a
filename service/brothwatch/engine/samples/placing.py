"""Which batch each sample of a file belongs to."""

from collections.abc import Iterable, Mapping, Sequence

from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.state import batch_at
from brothwatch.store.records import Batch
from brothwatch_drivers.formats.names import choices, fold, listed, quoted
from brothwatch_drivers.formats.samples import Draw
from brothwatch_drivers.formats.samples.columns import Names
from brothwatch_models.errors import InputError


class ElsewhereError(InputError):
    """The row is another batch's or reactor's than the one that the file is read for."""


class Placer:
    """A row goes to the batch or reactor that it names, in a column or else within its id.

    With a `batch` or a `reactor`, rows that name none go there, and others' rows are passed over.
    """

    def __init__(
        self,
        batches: Mapping[str, Sequence[Batch]],
        reactors: Iterable[str],
        draws: Sequence[Draw],
        batch: str | None,
        reactor: str | None,
    ) -> None:
        self._by_reactor = batches
        self._batches = {each.id: each for own in batches.values() for each in own}
        self._batch_names, self._reactor_names = Names(self._batches), Names({*reactors, *batches})
        if batch is not None and batch not in self._batches:
            raise NotFoundError(
                f"there is no batch {quoted(batch)}, or it is void: {choices(batch, self._batches)}"
            )
        if reactor is not None and reactor not in self._reactor_names.all:
            known = self._reactor_names.all
            raise NotFoundError(f"there is no reactor {quoted(reactor)}: {choices(reactor, known)}")
        self._batch = self._batches[batch] if batch else None
        self._reactor = self._batch.reactor if self._batch else reactor
        if reactor not in (None, self._reactor):
            raise InputError(f"batch {batch!r} is not on {reactor!r}: give only one of the two")
        # An analyser may have a name of its own for the one reactor that the file is about.
        self._is_about_one = all(
            len({fold(name) for name in names if name}) < 2
            for names in ([each.batch for each in draws], [each.reactor for each in draws])
        )

    def batch_of(self, draw: Draw, time: int) -> Batch:
        batch, reactor = self._named(draw)
        if reactor and self._reactor not in (None, reactor):
            raise ElsewhereError(f"it is from reactor {reactor}")
        if batch and self._batch not in (None, batch):
            raise ElsewhereError(f"it is from batch {batch.id}")
        if batch:
            return batch
        if (reactor := reactor or self._reactor) is None:
            raise InputError(
                "it names no known batch or reactor: say which the file is for, or put one in the "
                "sample's id"
            )
        batch = batch_at(self._by_reactor.get(reactor, ()), time)
        if batch and self._batch not in (None, batch):
            raise ElsewhereError(f"it is from the time of batch {batch.id}")
        if (batch := batch or self._batch) is None:
            raise InputError(
                f"no batch of {reactor} holds its time {to_text(time)}: check the zone, or add the "
                "batch"
            )
        return batch

    def is_assumed(self, draw: Draw) -> bool:
        """Whether a row that has a batch says nothing of it itself."""
        return not (draw.batch or draw.reactor) and self._named(draw) == (None, None)

    def _named(self, draw: Draw) -> tuple[Batch | None, str | None]:
        name, reactor = self._batch_names.find(draw.batch), self._reactor_names.find(draw.reactor)
        if name is None and reactor is None:
            names = self._batch_names.within(draw.label)
            reactors = self._reactor_names.within(draw.label)
            if len(names) > 1 or len(reactors) > 1:
                raise InputError(
                    f"its id names {listed(names + reactors)}: give its batch in a table of draws"
                )
            name, reactor = next(iter(names), None), next(iter(reactors), None)
        if name is None and reactor is None and not (self._reactor and self._is_about_one):
            for what, given, known in (
                ("batch", draw.batch, self._batch_names),
                ("reactor", draw.reactor, self._reactor_names),
            ):
                if given:
                    raise InputError(
                        f"there is no {what} {quoted(given)} ({choices(given, known.all)}): "
                        "rename it"
                    )
        batch = self._batches[name] if name else None
        if batch and reactor not in (None, batch.reactor):
            raise InputError(f"batch {batch.id} is not on reactor {reactor}: correct one")
        return batch, batch.reactor if batch else reactor
