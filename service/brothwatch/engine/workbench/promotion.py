"""Making a calibration the live one, together with what reads it, between two measurements."""

from collections.abc import Mapping
from dataclasses import replace

from brothwatch.engine import deployments
from brothwatch.engine.binding import Wish
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.state import Turn
from brothwatch.engine.workbench.takeover import Takeover, plan_takeover
from brothwatch.engine.workbench.watching import close_superseded
from brothwatch.store.records import Deployment
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import Outcome, Trajectory


def promote(
    turn: Turn, who: str, wish: Wish, rebuilt: Mapping[str, str], reason: str | None
) -> Deployment:
    """`rebuilt` gives, for trajectories and outcome models at work, the models to follow them."""
    plan, new = rehearse(turn, wish)
    successors = _successors(turn, plan, new, rebuilt)
    for each in (*plan.replaced, *plan.shadows):
        deployments.end(turn, who, each.id)
    followers = [new.id + 1 + at for at in range(len(successors))]
    new = replace(new, settings={**new.settings, "followers": followers})
    deployments.save(turn, who, new, "promote", reason)
    for old, model, settings in successors:
        deployments.end(turn, who, old.id)
        deployments.resume(turn, who, old, "promote", model=model, replaces=old.id, **settings)
    for old in plan.replaced:
        if kept := plan.kept(old):
            deployments.resume(turn, who, old, "promote", names=kept, replaces=None)
    close_superseded(turn, plan.reactor)
    return new


def rehearse(turn: Turn, wish: Wish) -> tuple[Takeover, Deployment]:
    """The deployment that a promotion would start, or its refusal. Nothing is changed."""
    state, instrument = turn.state, wish.instrument or ""
    plan = plan_takeover(
        turn.store, state.library, state.plant, wish.model, instrument, wish.product
    )
    replaced = [each.id for each in plan.replaced]
    if any((each.model, each.instrument) == (plan.id, instrument) for each in plan.replaced):
        raise ConflictError(f"model {plan.id} is live on {instrument} already: name another")
    for target, name in plan.names.items():
        unit = plan.model.targets[target].unit
        if name in plan.live:
            live, called = plan.live[name]
            if (was := live.settings["units"][called]) != unit:
                raise ConflictError(
                    f"{name} is served in {was or 'no unit'}, but model {plan.id} gives it in "
                    f"{unit or 'no unit'}: calibrate it in the same unit"
                )
    wish = replace(wish, names=plan.names, replaces=next(iter(replaced), None))
    new = deployments.prepare(turn, wish, replaced)
    accepted = [each.settings["accepted"] for each in plan.shadows if "accepted" in each.settings]
    carried = {"accepted": accepted[-1]} if accepted else {}
    return plan, replace(new, settings={**new.settings, **carried, "took_over": replaced})


def _successors(
    turn: Turn, plan: Takeover, new: Deployment, rebuilt: Mapping[str, str]
) -> list[tuple[Deployment, str, dict[str, object]]]:
    """The followers that must start anew: with a rebuilt model, or on the new instrument."""
    own = plan.own_followers
    if unknown := sorted(set(rebuilt) - {each.model for each in own}):
        raise InputError(
            f"rebuilt: model {unknown[0]} is not at work on these values for this product alone: "
            "deploy its successor yourself"
        )
    found: list[tuple[Deployment, str, dict[str, object]]] = []
    for old in own:
        model, moved = rebuilt.get(old.model, old.model), plan.read_by(old)
        inputs = [
            each | {"instrument": new.instrument} if each["name"] in moved else each
            for each in old.settings["inputs"]
        ]
        if model == old.model and inputs == old.settings["inputs"]:
            continue
        before, after = (turn.state.library.model(turn.store, each) for each in (old.model, model))
        alike = ("kind", "axis", "time_unit", "targets")
        if unlike := [k for k in alike if getattr(before, k, None) != getattr(after, k, None)]:
            raise InputError(
                f"rebuilt: model {model} differs from {old.model} in its {unlike[0]}: give the "
                "model that rebuilding it made"
            )
        if model != old.model and old.mode == "live":
            deployments.require_approval(turn, model)
        instruments = list(dict.fromkeys(each["instrument"] for each in inputs))
        settings: dict[str, object] = {"inputs": inputs, "instruments": instruments}
        if isinstance(after, Trajectory | Outcome):
            settings["blank"] = after.no_output([])
        place = instruments[0] if old.instrument and len(instruments) == 1 else None
        found.append((old, model, {"settings": settings, "instrument": place}))
    return found
