"""The tables. A change here needs a revision in `brothwatch_migrations`; a test compares them.

The single writer numbers rows itself, so no key is auto-incremented and a group of measurements is
one statement per table.
"""

from brothwatch.store.schema._accounts import audit, change_places, principals, tokens
from brothwatch.store.schema._alarms import alarm_history, alarm_settings, alarms, limits
from brothwatch.store.schema._columns import Json, metadata
from brothwatch.store.schema._measurements import (
    OUTDATED,
    axes,
    deletions,
    gaps,
    measurement_values,
    measurements,
    outputs,
    rescorings,
    revisions,
    trend_blocks,
)
from brothwatch.store.schema._outbound import events, loop_tests, tags
from brothwatch.store.schema._plant import (
    batches,
    deployments,
    instruments,
    model_files,
    models,
    notes,
    samples,
    states,
)

__all__ = [
    "OUTDATED",
    "Json",
    "alarm_history",
    "alarm_settings",
    "alarms",
    "audit",
    "axes",
    "batches",
    "change_places",
    "deletions",
    "deployments",
    "events",
    "gaps",
    "instruments",
    "limits",
    "loop_tests",
    "measurement_values",
    "measurements",
    "metadata",
    "model_files",
    "models",
    "notes",
    "outputs",
    "principals",
    "rescorings",
    "revisions",
    "samples",
    "states",
    "tags",
    "tokens",
    "trend_blocks",
]
