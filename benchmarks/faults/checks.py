"""The oracle: what the senders know that they were told, and an undisturbed run of their data."""

import asyncio
import math
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from time import monotonic

import numpy as np
import orjson

from benchmarks.faults import senders
from benchmarks.faults.calling import Service, micros
from benchmarks.faults.databases import SQLite
from benchmarks.faults.plant import models
from benchmarks.faults.programs import Program
from benchmarks.faults.rig import PATIENCE_S
from benchmarks.faults.watchers import fingerprint, values_in
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.slow.backlog import PENDING
from brothwatch.store import Database
from brothwatch.store.records import Span
from brothwatch_models.model_file import model_id

PROCESS_ALARMS = ("tunnel", "deviation", "high", "low")
# A value is `uncertain` after `max_age`, and `bad` after three times that.
_AGES = {"good": 1, "uncertain": 3}


async def judge(rig):
    caller = rig.caller(timeout=PATIENCE_S)
    results = {each.id: await _finished_results(caller, each) for each in rig.reactors}
    kept = {each.id: await asyncio.to_thread(check_spectra, rig, each) for each in rig.reactors}
    await check_events(rig, caller, kept)
    arguments = ["verify", "--all", "--json", "--database", rig.database.url]
    verifying = Program("verify", arguments, rig.folder, rig.options.cold)
    rig.stack.callback(verifying.kill)
    verifying.start()
    calm = await _undisturbed(rig, kept)
    for reactor in rig.reactors:
        found, expected = results.pop(reactor.id), await _finished_results(calm, reactor)
        await check_gaps(rig, caller, reactor, kept[reactor.id])
        check_answers(rig, reactor, found)
        check_results(rig, reactor, found, expected)
        check_live_values(rig, reactor, expected)
    check_alarms(rig, await _alarms(caller, kept), await _alarms(calm, kept))
    for each in rig.database.damage():
        rig.breach("database", each)
    await check_by_verifying(rig, verifying)
    logs = (each.read_text() for each in rig.folder.glob("*.log"))
    rig.figures["tracebacks in the logs"] = sum(each.count("Traceback (") for each in logs)


async def check_by_verifying(rig, verifying):
    status, printed = await verifying.ended(), verifying.log.read_text().splitlines()
    if status:
        rig.breach("verify", f"it ended with status {status}: see {verifying.log.name}")
    else:
        verified = orjson.loads(printed[-1])["results"]["verified"]
        rig.figures["results recomputed by brothwatch verify"] += verified


async def _results(caller, reactor):
    path = f"/instruments/{reactor.id}/results"
    return {micros(each["time"]): each async for each in caller.items(path)}


async def _finished_results(caller, reactor):
    """With the values that come after the first answer, as far as they come in good time."""
    results, deadline = await _results(caller, reactor), monotonic() + PATIENCE_S
    for time in results:
        while any(map(_is_pending, _served(results[time]))) and monotonic() < deadline:
            results[time] = await caller.get(f"/results/{results[time]['id']}")
            if any(map(_is_pending, _served(results[time]))):
                await asyncio.sleep(0.2)
    return results


def _served(result):
    values = (*result["predictions"].values(), *result["outcome"].values(), result["trajectory"])
    return [each for each in values if each]


def _is_pending(served):
    return PENDING in served["reasons"]


async def _undisturbed(rig, kept):
    """A caller of a new service on SQLite that has been given the same spectra, and no fault."""
    folder, _ = rig.place("undisturbed")
    service = Service("undisturbed", SQLite(folder), folder, rig.options.cold, rig.stack)
    service.configure(replace(each, keys={}).table() for each in rig.reactors)
    await rig.revive(service)
    caller = rig.caller([service], PATIENCE_S)
    await rig.equip(caller, slow_lane=False)
    await asyncio.gather(*(senders.replay(caller, each, kept[each.id]) for each in rig.reactors))
    return caller


def check_spectra(rig, reactor):
    """Each spectrum is stored once, byte for byte, and nothing else is. Returns their times."""
    numbers, kept = {time: n for n, time in enumerate(reactor.times)}, Counter()
    with closing(Database(rig.database.url)) as database, database.read() as store:
        for page in store.pages(Span(instrument=reactor.id)):
            stored = store.values([each.id for each in page])
            for header in page:
                where = f"{reactor.id} at {to_text(header.time)}"
                kept[header.time] += 1
                if header.time not in numbers or kept[header.time] > 1:
                    rig.breach("doubled", f"{where} is stored once more than it was measured")
                    continue
                if (
                    header.late
                    and len(rig.services) > 1
                    and reactor.was_unread(numbers[header.time])
                ):
                    reactor.overtaken.append(numbers[header.time])
                    rig.figures["spectra that a replaced service handed over late"] += 1
                values, sent = stored[header.id].values, reactor.spectrum(numbers[header.time])
                if values.tobytes() != sent.tobytes():
                    rig.breach("altered", f"{where} is not what was sent")
    for time in numbers.keys() - kept.keys():
        if reactor.may_be_missed(numbers[time]):
            rig.figures["OPC UA spectra that passed while their reader was down"] += 1
        else:
            check = "lost from a spool" if time in reactor.spooled else "lost"
            rig.breach(check, f"{reactor.id} at {to_text(time)} is not stored")
    rig.figures["spectra stored that a killed process had spooled"] += len(
        reactor.spooled & kept.keys()
    )
    rig.figures["spectra compared byte for byte"] += kept.total()
    return set(kept)


async def check_gaps(rig, caller, reactor, kept):
    """A spectrum that nothing could read is on record as missed."""
    path = f"/instruments/{reactor.id}/gaps"
    gaps = [each async for each in caller.items(path)]
    spans = [(micros(e["started_at"]), micros(e["ended_at"])) for e in gaps if e["started_at"]]
    for time in (each for each in reactor.times if kept and each not in kept and each > min(kept)):
        if reactor.blind and not any(start < time < end for start, end in spans):
            rig.breach("gaps", f"{reactor.id} at {to_text(time)} is missing, and in no gap")


async def check_events(rig, caller, kept):
    """The subscriber has had the stored feed, and in it one result for each spectrum."""
    stored, subscriber = (
        [fingerprint(each) async for each in caller.items("/events")],
        rig.subscriber,
    )
    await rig.until(lambda: subscriber.position >= stored[-1][0], "the last event")
    seen = [each for each in subscriber.events if each[0] <= stored[-1][0]]
    if seen != stored:
        first = next((a for a, b in zip(seen, stored, strict=False) if a != b), stored[-1])
        rig.breach("events", f"the subscriber's differ from the stored ones at event {first[0]}")
    for reactor, times in kept.items():
        told = subscriber.results[reactor]
        for time in (each for each in told.keys() | times if told[each] != (each in times)):
            rig.breach("events", f"{reactor} at {to_text(time)} has {told[time]} result events")
    rig.figures["events seen once and in order"] += len(seen)


def check_answers(rig, reactor, found):
    """What a sender was told still stands, apart from values that were not scored yet."""
    for number, content in reactor.answers.items():
        answer, stored = orjson.loads(content), found.get(reactor.times[number])
        if stored and any(map(_is_pending, _served(answer))):
            answer["revision"] = stored["revision"]
            for told, final in zip(_served(answer), _served(stored), strict=True):
                told.update(final if _is_pending(told) else {})
        if stored and (where := difference(answer, stored)):
            rig.breach("answers", f"{reactor.id} at {answer['time']} was answered with {where}")


def check_results(rig, reactor, found, expected):
    def scored(result):
        receipt = {key: result["measurement"][key] for key in ("quality", "reasons")}
        return result | {"id": None, "revision": None, "measurement": receipt}

    for time in found.keys() & expected.keys():
        if where := difference(scored(found[time]), scored(expected[time])):
            rig.breach("results", f"{reactor.id} at {to_text(time)} has {where}")
    for time in found.keys() ^ expected.keys():
        rig.breach("results", f"{reactor.id} at {to_text(time)} has a result in one run only")


def difference(found, expected, path=""):
    """The first place at which two documents differ by more than rounding, or None."""
    if found == expected:
        return None
    if isinstance(found, float) and isinstance(expected, float):
        if math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-12):
            return None
    elif isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        inner = (difference(found[key], expected[key], f"{path}/{key}") for key in found)
        return next(filter(None, inner), None)
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return difference(dict(enumerate(found)), dict(enumerate(expected)), path)
    return f"{path} = {found!r:.150}, and not {expected!r:.150}"


async def _alarms(caller, kept):
    """Process alarms, and those of models in the writer, which run on measurement time too."""
    slow, found = model_id(models()["slow"]), Counter()
    async for alarm in caller.items("/alarms"):
        of_model = alarm["kind"] == "model_out_of_range" and slow not in alarm["message"]
        if alarm["kind"] in PROCESS_ALARMS or of_model:
            end = alarm["returned_at"]
            if end and micros(end) not in kept[alarm["reactor"]]:
                end = "closed by the next batch"  # at the service's clock
            found[*(alarm[key] for key in ("batch", "kind", "name", "time", "state")), end] += 1
    return found


def check_alarms(rig, found, expected):
    for alarm in (found - expected).elements():
        rig.breach("alarms", f"{alarm} is not in the undisturbed run")
    for alarm in (expected - found).elements():
        rig.breach("alarms", f"{alarm} is only in the undisturbed run")
    for _, kind, *_ in (found & expected).elements():
        rig.figures[f"alarms that match: {kind}"] += 1
    if not any(kind in PROCESS_ALARMS for _, kind, *_ in expected):
        rig.breach("too weak", "the undisturbed run has no process alarm to compare")


def check_live_values(rig, reactor, expected):
    """A value is traced to its spectrum by the value itself, not by the age that it claims."""
    sources = defaultdict(list)
    for time, result in expected.items():
        for name, served in values_in(result).items():
            if served["value"] is not None:
                sources[name].append((time, served["value"]))
    columns = {name: np.array(rows).T for name, rows in sources.items()}
    for each in (each for each in rig.readings if each.reactor == reactor.id):
        rig.figures[f"live values read on {each.face}: {each.quality}"] += 1
        if each.quality == "bad":
            if each.value is not None:
                rig.breach("live values", f"{each} is bad, yet has a value")
            continue
        times, values = columns.get(each.name, np.empty((2, 0)))
        own = times[np.abs(values - (each.value or math.nan)) <= 1e-7 * np.abs(values)]
        if each.value is None and each.name == "trajectory":
            continue
        if not own.size:
            rig.breach("live values", f"{each} is no spectrum's")
        elif (age := each.asked_at - own.max()) > _AGES[each.quality] * reactor.max_age:
            rig.breach("live values", f"{each} is {age / SECOND:.2f} s old")
