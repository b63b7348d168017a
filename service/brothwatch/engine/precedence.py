"""Which deployments and limits apply to a product. Its own take over from those for all."""

from collections.abc import Collection, Iterable, Mapping

from brothwatch.engine.kinds import KINDS
from brothwatch.store.records import Batch, Deployment, Limit


def at_work(
    deployments: Iterable[Deployment], batch: Batch | None
) -> list[tuple[Deployment, Mapping[str, str]]]:
    """Those of a reactor's deployments that apply in a batch, each with the names it serves.

    They come by stage, since one may read the values of those before it.
    """
    product = batch.product if batch else None
    applying = [each for each in deployments if each.product in (None, product)]
    if len(applying) > 1:
        applying.sort(key=lambda each: KINDS[each.kind].stage)
    if product is None:
        return [(each, each.names) for each in applying]
    taken_over = {
        (each.kind, name)
        for each in applying
        if each.product is not None and each.mode == "live"
        for name in each.names.values()
    }
    working = []
    for each in applying:
        names = each.names
        if each.product is None and each.mode == "live":
            names = {t: name for t, name in names.items() if (each.kind, name) not in taken_over}
        if names:
            working.append((each, names))
    return working


def scoring_again(
    deployments: Iterable[Deployment],
    measurement: int,
    batch: Batch | None,
    chosen: Collection[int] | None,
) -> list[Deployment]:
    """Those that met a measurement, or that were `chosen` when its batch was re-scored.

    The batch's `scored_as_of` alone does not tell deployments apart that followed each other with
    no measurement between them. It stands in where a release before 0.3.1 noted no choice.
    """
    as_of = batch.scored_as_of if batch else 0
    if chosen is not None and measurement < as_of:
        return [each for each in deployments if each.id in chosen]
    return [each for each in deployments if each.was_in_force_for(max(measurement, as_of))]


def limits_at_work(limits: Iterable[Limit], batch: Batch | None) -> list[Limit]:
    """Those of a reactor's limits that apply in a batch, or between batches."""
    if batch is None:
        return [each for each in limits if each.between_batches]
    applying = [each for each in limits if each.product in (None, batch.product)]
    own = {(each.part, each.name, each.instrument) for each in applying if each.product}
    return [
        each
        for each in applying
        if each.product
        or each.between_batches
        or (each.part, each.name, each.instrument) not in own
    ]
