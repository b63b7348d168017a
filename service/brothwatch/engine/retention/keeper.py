"""Carrying out wishes, a few rows a transaction, each recorded before its first row goes.

Three checkpoints outlast a restart: the wish that was `asked` once, the deletion that is
`under way`, and the plant file's `rules` with the time when they are next due.
"""

import asyncio
import time
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from brothwatch.engine.clock import DAY, HOUR, to_text
from brothwatch.engine.deleted import digest_of
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.retention import ageing, choosing
from brothwatch.engine.retention.ageing import SCOPE
from brothwatch.engine.retention.choosing import Guard, Part
from brothwatch.engine.retention.wishes import LEAST_AGE, Rule, Wish, parse_age
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot, deleting
from brothwatch.store.bookkeeping import Deletion
from brothwatch.store.records import Batch
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.engine.engine import Engine

_AT_ONCE = {"spectra": 100, "results": 200, "events": 2000}
_BEGINNING = [-(2**62), 0]


class Keeper:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        # The clock at the last review, with the rules and the lease. None asks for another.
        self._reviewed: tuple[int, object] | None = None
        self._turn = asyncio.Lock()

    async def ask(self, who: str, wish: Wish, at_most: int, reason: str) -> int:
        """Have a wish carried out from now on. Returns how many it will delete."""
        now = self._engine.clock()
        refuse_recent(wish, now)
        count = sum(each.count for each in await self._plan(wish))
        if count > at_most:
            raise ConflictError(
                f"{count} {wish.what} would be deleted, and at_most is {at_most}: look at the "
                "preview again"
            )
        if count:
            await self._engine.writer.run(lambda turn: _ask(turn, who, wish, reason))
            self._reviewed = None
        return count

    async def retain(self) -> None:
        """Do what is due. Between two hourly reviews, this costs nothing."""
        engine, run = self._engine, self._engine.writer.run
        async with self._turn:
            now, rules = engine.clock(), engine.plant.retention
            term = (rules, engine.store.lease.epoch)
            if self._reviewed and self._reviewed[1] == term and abs(now - self._reviewed[0]) < HOUR:
                return
            self._reviewed = now, term
            try:
                asked, due = await run(_review)
                await self._go_on()
                if asked:
                    await self._carry_out(
                        Wish(*asked["wish"]), asked["who"], asked["reason"], asked
                    )
                    await run(partial(_done, asked))
                for rule in rules if due else ():
                    wish = await engine.read(partial(wish_of, rule, now))
                    await self._carry_out(wish, "service", _reason(rule), rule)
                if due:
                    await run(partial(_put_off, rules))
            except BaseException:
                self._reviewed = None
                raise

    async def _plan(self, wish: Wish) -> list[Part]:
        now = self._engine.clock()
        return await self._engine.read_much(lambda store: list(choosing.plan(store, wish, now)))

    async def _carry_out(self, wish: Wish, who: str, reason: str, warrant: Any) -> None:
        for part in await self._plan(wish):
            await self._engine.writer.run(partial(_begin, wish, part, who, reason, warrant))
            await self._go_on()

    async def _go_on(self) -> None:
        """It rests as long as it has worked, so that measurements have half of the writer."""
        began = time.monotonic()
        while await self._engine.writer.run(_advance):
            await asyncio.sleep(time.monotonic() - began)
            began = time.monotonic()


def wish_of(rule: Rule, now: int, store: Snapshot) -> Wish:
    before = ageing.cut_off(store, now, parse_age(rule.age))
    return Wish(rule.what, before, rule.include_good, rule.include_sampled)


def refuse_recent(wish: Wish, now: int) -> None:
    if wish.before > now - LEAST_AGE:
        raise InputError(
            f"before, {to_text(wish.before)}, is less than 7 days ago by the service's clock, "
            f"{to_text(now)}: give an earlier time"
        )


def stop(turn: Turn, who: str) -> None:
    """Give up what was asked once. The rules go on the next day, unless they leave the file."""
    own = turn.scope(SCOPE)
    if "asked" not in own and "under way" not in own:
        raise ConflictError("nothing is being deleted")
    old = own.get("asked") or {"deletion": own["under way"]["deletion"]}
    turn.store.note((f"{SCOPE}/asked", old, {}, None), action="stop", who=who, at=turn.now)
    turn.remember(SCOPE, "asked", None)
    turn.remember(SCOPE, "under way", None)
    _put_off(turn.state.plant.retention, turn)


def status(store: Snapshot) -> dict[str, Any]:
    own = store.states(SCOPE)
    rules = own.get("rules", {"rules": [], "due": None})
    return {
        "rules": [Rule(*each)._asdict() for each in rules["rules"]],
        "next_run": to_text(rules["due"]),
        "deleting": "asked" in own or "under way" in own,
    }


def deletion_json(deletion: Deletion) -> dict[str, Any]:
    times = ("at", "before", "started_at", "ended_at")
    return asdict(deletion) | {key: to_text(getattr(deletion, key)) for key in times}


def _reason(rule: Rule) -> str:
    return f"the plant file's rule: {rule.what} older than {rule.age}"


def _ask(turn: Turn, who: str, wish: Wish, reason: str) -> None:
    if "asked" in turn.scope(SCOPE):
        raise ConflictError("an earlier deletion is under way: wait for its end, or stop it")
    entry = (f"{SCOPE}/asked", None, wish._asdict(), reason)
    turn.store.note(entry, action="ask to delete", who=who, at=turn.now)
    turn.remember(SCOPE, "asked", {"wish": list(wish), "who": who, "reason": reason})


def _done(asked: dict[str, Any], turn: Turn) -> None:
    if turn.scope(SCOPE).get("asked") == asked:
        turn.remember(SCOPE, "asked", None)


def adopt_rules(turn: Turn, who: str) -> None:
    """Put a change of the plant file's rules on record. New ones wait for a day."""
    own, rules = turn.scope(SCOPE), turn.state.plant.retention
    old = tuple(Rule(*each) for each in own.get("rules", {}).get("rules", ()))
    if old != rules:
        shown = [{"rules": [each._asdict() for each in side]} for side in (old, rules)]
        entry = (f"{SCOPE}/rules", shown[0], shown[1], None)
        turn.store.note(entry, action="changed by the plant file", who=who, at=turn.now)
        _put_off(rules, turn)


def _review(turn: Turn) -> tuple[dict[str, Any] | None, bool]:
    """What has been asked, and whether the rules are due."""
    ageing.note_clock(turn)
    adopt_rules(turn, "service")  # A reload that was reported lost may have stored others.
    own, rules = turn.scope(SCOPE), turn.state.plant.retention
    if rules and own["rules"]["due"] > turn.now + DAY:
        _put_off(rules, turn)
    return own.get("asked"), bool(rules) and own["rules"]["due"] <= turn.now


def _put_off(rules: tuple[Rule, ...], turn: Turn) -> None:
    saved = {"rules": [list(each) for each in rules], "due": turn.now + DAY}
    turn.remember(SCOPE, "rules", saved if rules else None)


def _stands(turn: Turn, warrant: Rule | dict[str, Any]) -> bool:
    own = turn.scope(SCOPE)
    if isinstance(warrant, Rule):
        return warrant in turn.state.plant.retention and own["rules"]["due"] <= turn.now
    return bool(own.get("asked") == warrant)


def _begin(wish: Wish, part: Part, who: str, reason: str, warrant: Any, turn: Turn) -> None:
    """The plan may be minutes old, so its part must still be one, and free to go."""
    store, span, batch = turn.store, part.span, part.batch
    if not _stands(turn, warrant):
        return
    if span.reactor:
        now = dict(choosing.stretches(store, span.reactor, wish.before))
        guard = Guard(store, wish)
        if span not in now or now[span] != batch or guard.why_kept(span, batch):
            return
        first = deleting.chosen(store, guard.choice(span, part.last), _BEGINNING, 1)
        if not first:
            return
        if batch is None:
            # No wider than its measurements, since no batch can be put there afterwards.
            span = replace(span, start=first[0].time, end=(store.newest(span) or first[0]).time + 1)
    deletion = Deletion(
        id=store.last_id("deletions") + 1,
        at=turn.now,
        what=wish.what,
        before=wish.before,
        reactor=span.reactor,
        batch=batch.id if batch else None,
        started_at=span.start,
        ended_at=span.end,
        last=part.last,
        count=part.count,
    )
    store.change(deletion, action="delete", who=who, at=turn.now, reason=reason)
    task = {"deletion": deletion.id, "wish": list(wish), "batch": batch and batch.key}
    turn.remember(SCOPE, "under way", task | {"after": _BEGINNING})


def _advance(turn: Turn) -> bool:
    """Delete a page of the deletion under way. Returns whether there was one."""
    task, store = turn.scope(SCOPE).get("under way"), turn.store
    if task is None:
        return False
    deletion, wish = store.record(Deletion, id=task["deletion"]), Wish(*task["wish"])
    assert deletion
    limit = _AT_ONCE[wish.what]
    if wish.what == "events":
        more = deleting.delete_events(store, deletion.last, limit) == limit
        turn.remember(SCOPE, "under way", task if more else None)
        return True
    guard, batch = Guard(store, wish), task["batch"] and store.record(Batch, key=task["batch"])
    choice = guard.choice(deletion.span, deletion.last)
    kept = guard.why_kept(deletion.span, batch)
    page = [] if kept else deleting.chosen(store, choice, task["after"], limit)
    if page and wish.what == "spectra":
        values = store.values([each.id for each in page])
        deleting.delete_spectra(store, page, {n: digest_of(each) for n, each in values.items()})
    elif page:
        deleting.delete_results(store, page)
    following = task | {"after": [page[-1].time, page[-1].id]} if len(page) == limit else None
    turn.remember(SCOPE, "under way", following)
    return True
