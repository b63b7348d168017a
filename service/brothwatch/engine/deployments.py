"""Storing models and putting them to work."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from brothwatch.engine.alarms.coverage import close_orphans
from brothwatch.engine.binding import Wish, bind
from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.library import unknown_model
from brothwatch.engine.plant import Plant
from brothwatch.engine.predicting import unaccepted_settings
from brothwatch.engine.slow import backlog
from brothwatch.engine.slow.choosing import lane_settings
from brothwatch.engine.state import Turn
from brothwatch.engine.tag_registry import refuse_other_units
from brothwatch.store import Snapshot
from brothwatch.store.records import Change, Deployment, StoredModel
from brothwatch_models.calibration import Calibration
from brothwatch_models.calibration.settings import seen_in
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.model_file import Model, model_id

# The settings that say how a deployment came about.
_HISTORY = ("restores", "took_over", "followers")


def model_json(model: StoredModel) -> dict[str, Any]:
    stored = {"uploaded_at": to_text(model.uploaded_at), "approved_by": model.approved_by}
    return {"id": model.id, **stored, **model.summary}


def awaits_approval(plant: Plant, model: StoredModel) -> bool:
    return plant.require_approval and model.approved_by is None


def require_approval(turn: Turn, model_id: str) -> None:
    """Raise if the model may not go live yet."""
    if awaits_approval(turn.state.plant, find_model(turn.store, model_id)):
        raise ConflictError(
            f"model {model_id} has not been approved, which this site requires: ask a second "
            "scientist to approve it, and run it as a shadow meanwhile"
        )


def approve(turn: Turn, who: str, model_id: str, reason: str) -> StoredModel:
    """The first approval stays on record."""
    model = find_model(turn.store, model_id)
    if model.approved_by is not None:
        return model
    upload = turn.store.record(Change, subject=f"models/{model.id}")
    if upload is None or upload.who == who:
        raise ConflictError(f"{who!r} stored model {model.id}: ask another person to approve it")
    approved = replace(model, approved_by=who)
    turn.store.change(approved, action="approve", who=who, at=turn.now, reason=reason)
    return approved


def find_model(store: Snapshot, model_id: str) -> StoredModel:
    model = store.record(StoredModel, id=model_id)
    if model is None:
        raise unknown_model(model_id)
    return model


def deployment_json(deployment: Deployment) -> dict[str, Any]:
    keys = ("id", "model", "kind", "reactor", "instrument", "mode", "product", "names", "replaces")
    return {
        **{key: getattr(deployment, key) for key in keys},
        "settings": {key: each for key, each in deployment.settings.items() if key != "blank"},
        "started_at": to_text(deployment.started_at),
        "ended_at": to_text(deployment.ended_at),
    }


def add_model(turn: Turn, who: str, content: bytes, model: Model) -> tuple[StoredModel, bool]:
    """Store a model file that has been read as `model`. Returns it, and whether it is new."""
    record = StoredModel(model_id(content), model.kind, turn.now, model.summary())
    if stored := turn.store.record(StoredModel, id=record.id):
        return stored, False
    turn.store.change(record, action="upload", who=who, at=turn.now)
    turn.store.add_model_file(record.id, content)
    return record, True


def find_deployment(store: Snapshot, deployment_id: int) -> Deployment:
    deployment = store.record(Deployment, id=deployment_id)
    if deployment is None:
        raise NotFoundError(f"there is no deployment {deployment_id}: use an id from their list")
    return deployment


def deploy(turn: Turn, who: str, wish: Wish) -> Deployment:
    """Start a deployment with the next measurement, and end the one it replaces with the last."""
    deployment = prepare(turn, wish, [wish.replaces])
    if wish.replaces is not None:
        _refuse_unlike(find_deployment(turn.store, wish.replaces), deployment)
        end(turn, who, wish.replaces)
    save(turn, who, deployment, "deploy")
    close_orphans(turn, deployment.reactor, f"deployment {deployment.id} took over")
    return deployment


def prepare(turn: Turn, wish: Wish, leaving: Collection[int | None]) -> Deployment:
    """The next deployment, checked against all in force but those that are `leaving`."""
    state = turn.state
    model = state.library.model(turn.store, wish.model)
    if wish.mode == "live":
        require_approval(turn, wish.model)
    binding = bind(turn, model, wish)
    deployment = Deployment(
        id=turn.store.last_id("deployments") + 1,
        model=wish.model,
        kind=model.kind,
        **binding._replace(settings=binding.settings | lane_settings(turn, model, wish))._asdict(),
        mode=wish.mode,
        product=wish.product,
        replaces=wish.replaces,
        started_at=turn.now,
        after_measurement=state.last_measurement,
    )
    _refuse_rivals(turn, deployment, leaving)
    return deployment


def end(turn: Turn, who: str, deployment_id: int) -> Deployment:
    deployment = find_deployment(turn.store, deployment_id)
    if deployment.ended_at is not None:
        raise ConflictError(
            f"deployment {deployment_id} already ended at {to_text(deployment.ended_at)}: "
            "name one that is in force"
        )
    ended = replace(deployment, ended_at=turn.now, last_measurement=turn.state.last_measurement)
    save(turn, who, ended, "end")
    close_orphans(turn, ended.reactor, f"deployment {ended.id} ended")
    return ended


def resume(turn: Turn, who: str, earlier: Deployment, action: str, **changes: Any) -> Deployment:
    """Start a new deployment with the model, place, names and settings of one that has ended."""
    settings = {key: each for key, each in earlier.settings.items() if key not in _HISTORY}
    deployment = replace(
        earlier,
        id=turn.store.last_id("deployments") + 1,
        settings=settings | changes.pop("settings", {}),
        started_at=turn.now,
        after_measurement=turn.state.last_measurement,
        ended_at=None,
        last_measurement=None,
        **changes,
    )
    save(turn, who, deployment, action)
    return deployment


def roll_back(turn: Turn, who: str, deployment_id: int) -> Deployment:
    """End a live deployment, and serve again what it took over from.

    Returns the first of the deployments that this starts. A promotion may have replaced several.
    """
    current = find_deployment(turn.store, deployment_id)
    if current.ended_at is not None or current.mode != "live":
        what = "has ended" if current.ended_at else "is a shadow"
        raise ConflictError(f"deployment {current.id} {what}: name a live one that is in force")
    # One that was itself restored stands for the original, so that each call goes further back.
    original = find_deployment(turn.store, current.settings.get("restores", current.id))
    ids = original.settings.get("took_over", [original.replaces] if original.replaces else [])
    earlier = [each for n in ids if (each := find_deployment(turn.store, n)).mode == "live"]
    if not earlier:
        raise ConflictError(
            f"deployment {current.id} replaced no live deployment, so there is nothing to go back "
            "to: end it, or deploy the model that you want"
        )
    # What a promotion left with the old model goes back into one deployment with the rest.
    remnants = [
        each
        for each in turn.state.in_force[current.reactor]
        if each.id != current.id
        and (each.mode, each.product) == ("live", current.product)
        and any(_is_remnant(each, old) for old in earlier)
    ]
    # So do the trajectories and outcome models that were switched with it.
    followers = [
        each
        for each in turn.state.in_force[current.reactor]
        if each.settings.get("restores", each.id) in original.settings.get("followers", ())
    ]
    returning = [(old, current) for old in earlier]
    for each in followers:
        first = find_deployment(turn.store, each.settings.get("restores", each.id))
        returning.append((find_deployment(turn.store, first.replaces or first.id), each))
    leaving = [each.id for each in (current, *remnants, *followers)]
    for old, _ in returning:
        _refuse_unfit(turn, old)
        _refuse_rivals(turn, old, leaving, rolling_back=True)
    for number in leaving:
        end(turn, who, number)
    restored = []
    for old, ended in returning:
        mark = {"restores": old.settings.get("restores", old.id)}
        restored.append(resume(turn, who, old, "roll back", replaces=ended.id, settings=mark))
    close_orphans(turn, current.reactor, f"deployment {restored[0].id} took over")
    return restored[0]


def _is_remnant(deployment: Deployment, whole: Deployment) -> bool:
    same = (deployment.model, deployment.instrument) == (whole.model, whole.instrument)
    return same and deployment.names.items() < whole.names.items()


def _refuse_unfit(turn: Turn, old: Deployment) -> None:
    """The plant may have changed since a deployment ended."""
    present = {each.id for each in turn.state.plant.reactor(old.reactor).instruments}
    if gone := [each for each in old.settings["instruments"] if each not in present]:
        raise ConflictError(
            f"deployment {old.id} read instrument {gone[0]!r}, which has left reactor "
            f"{old.reactor!r}: deploy model {old.model} on one that is there"
        )
    if KINDS[old.kind].of_instrument:
        bind(turn, turn.state.library.model(turn.store, old.model), Wish(old.model, old.instrument))


def accept_settings(turn: Turn, who: str, deployment_id: int, reason: str) -> Deployment:
    """Take the probe and settings of the instrument's newest measurement as the calibration's."""
    deployment = find_deployment(turn.store, deployment_id)
    model = turn.state.library.model(turn.store, deployment.model)
    if not isinstance(model, Decomposition):
        model = turn.state.library.model_of(turn.store, deployment.model, Calibration)
    newest = turn.newest(deployment.instrument or "")
    found = unaccepted_settings(model, deployment, newest) if newest else {}
    if not found or deployment.ended_at is not None:
        raise ConflictError(
            f"deployment {deployment_id} doubts no setting of the newest measurement of "
            f"{deployment.instrument!r}: there is nothing to accept"
        )
    accepted = dict(deployment.settings.get("accepted", {}))
    for name, values in seen_in([found]).items():
        accepted[name] = [*accepted.get(name, ()), *values]
    deployment = replace(deployment, settings={**deployment.settings, "accepted": accepted})
    save(turn, who, deployment, "accept settings", reason)
    return deployment


def save(
    turn: Turn, who: str, deployment: Deployment, action: str, reason: str | None = None
) -> None:
    turn.store.change(deployment, action=action, who=who, at=turn.now, reason=reason)
    turn.state.load_deployments(turn.store)
    turn.emit("deployment", deployment.reactor, deployment_json(deployment))
    backlog.on_deployment(turn, deployment)


def _refuse_rivals(
    turn: Turn, new: Deployment, leaving: Collection[int | None], rolling_back: bool = False
) -> None:
    """A name is held by a deployment in force, and its unit by the tag that serves it."""
    refuse_other_units(turn, new)
    renaming = "" if new.kind == "trajectory" else ' serve it under another name with "names",'
    for other in turn.state.in_force[new.reactor]:
        rival = (other.mode, new.mode, other.kind) == ("live", "live", new.kind)
        shared = set(other.names.values()) & set(new.names.values())
        if rival and shared and other.product == new.product and other.id not in leaving:
            remedy = f'add "replaces": {other.id},{renaming} or deploy with "mode": "shadow"'
            raise ConflictError(
                f"deployment {other.id} already serves {', '.join(sorted(shared))} on reactor "
                f"{new.reactor!r}: {'end it, or roll it back, first' if rolling_back else remedy}"
            )


def _refuse_unlike(old: Deployment, new: Deployment) -> None:
    """A slip in `replaces` must not silence a deployment that the new one does not stand in for."""
    if (old.reactor, old.kind) != (new.reactor, new.kind):
        raise ConflictError(
            f"deployment {old.id} is a {old.kind} on reactor {old.reactor!r}: "
            f"name a {new.kind} on {new.reactor!r}"
        )
    if (old.mode, new.mode) == ("live", "shadow"):
        raise ConflictError(
            f"a shadow cannot replace live deployment {old.id}, since it serves nothing: "
            'leave out "replaces", or end that deployment first'
        )
