"""A service as its clients see it, and a client that does not give up."""

import asyncio

import httpx
import orjson

from benchmarks.faults.programs import TOKEN, Program, reserve_port
from brothwatch.engine.clock import parse_time, system_clock, to_micros

AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


def micros(text):
    return to_micros(parse_time(text))


def new_client(timeout):
    return httpx.AsyncClient(headers=AUTHORIZATION, timeout=timeout, verify=False, trust_env=False)


class Service(Program):
    """`brothwatch serve` with a Modbus server. `answered` counts the calls that it has taken."""

    def __init__(self, name, database, folder, cold, stack, *options):
        self.port, self.modbus_port = reserve_port(stack), reserve_port(stack)
        self.url, self.answered = f"http://127.0.0.1:{self.port}", 0
        self.stops_on_answer = False
        self._plant_file = folder / f"{name}.toml"
        arguments = ["serve", "--config", str(self._plant_file), "--database", database.url]
        super().__init__(name, [*arguments, *options], folder, cold)
        stack.callback(self.kill)

    def note_answer(self):
        """Stopping it this instant is the likeliest way to catch an answer given too early."""
        if self.stops_on_answer:
            self.freeze()
        self.answered, self.stops_on_answer = self.answered + 1, False

    def configure(self, tables, **keys):
        own = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
        head = f"[service]\nport = {self.port}\n{own}[modbus]\nport = {self.modbus_port}\n"
        self._plant_file.write_text(head + "".join(tables))


class Caller:
    """Repeats a call, turning from one service to the next, until it is answered.

    Only silence and 503 are fair answers to a fault. Any other refusal is a breach.
    """

    def __init__(self, services, rig, http):
        self._services, self._rig, self._http = services, rig, http
        self._turn = self._sent_at = 0

    async def post(self, path, **options):
        return await self._call("POST", path, **options)

    async def get(self, path, **query):
        return await self._call("GET", path, params=query)

    async def items(self, path):
        page = {"next": None}
        while "items" not in page or page["next"] is not None:
            after = {} if page["next"] is None else {"after": page["next"]}
            page = await self.get(path, limit=2000, **after)
            for item in page["items"]:
                yield item

    def was_stored_unanswered(self, result):
        return micros(result["measurement"]["received_at"]) < self._sent_at

    async def _call(self, method, path, done_already=None, **options):
        """`done_already` is the status of a repeat whose first attempt had got through."""
        repeated = False
        while True:
            service, self._sent_at = (
                self._services[self._turn % len(self._services)],
                system_clock(),
            )
            try:
                answer = await self._http.request(method, f"{service.url}/api/v1{path}", **options)
            except httpx.TransportError:
                pass
            else:
                if answer.is_success or (repeated and answer.status_code == done_already):
                    service.note_answer()
                    return orjson.loads(answer.content)
                if answer.status_code == 503 and "retry-after" in answer.headers:
                    self._rig.figures["calls refused with 503"] += 1
                else:
                    self._rig.breach("refusal", f"{path}: {answer.status_code} {answer.text:.200}")
            repeated, self._turn = True, self._turn + 1
            await asyncio.sleep(0.1)
