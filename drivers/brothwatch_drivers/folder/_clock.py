"""From an instrument's local clock to UTC, also in the hours when the clocks change."""

from datetime import UTC, datetime, timedelta, tzinfo

_NEAR = timedelta(minutes=25)  # Under half of the hour that the two readings lie apart.


def local_to_utc(
    written: datetime,
    zone: tzinfo,
    *,
    abbreviation: str,
    modified: datetime | None,
    previous: datetime | None,
) -> tuple[datetime, str | None]:
    """The moment that a clock reading stands for, and the reason if it is in doubt.

    A reading in the repeated hour is settled by the zone's `abbreviation` in the file, else by when
    the file was `modified`, else by the time of the `previous` measurement.
    """
    local = [written.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    first, second = (each.astimezone(UTC) for each in local)
    if first == second:
        return first, None
    if first > second:
        return first, (
            f"the time {written} does not exist in {zone}: it is read as by a clock that has not "
            "been put forward"
        )
    if named := [each for each in local if each.tzname() == abbreviation]:
        return named[0].astimezone(UTC), None
    for moment in (first, second):
        if modified and abs(moment - modified) <= _NEAR:
            return moment, None
    if previous and first < previous <= second:
        return second, None
    if previous and previous <= first <= previous + _NEAR:
        return first, None
    return first, f"the time {written} happens twice in {zone}: the first is assumed"
