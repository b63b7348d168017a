"""Requests for one operation, and Schemathesis's verdict on the answers.

Generated requests alone seldom get past validation and 404. So each is also grafted, part by
part, onto a request that works, and so are values that databases and clocks are known to dislike.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress
from copy import deepcopy
from random import Random
from urllib.parse import quote

import orjson
import requests
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from brothwatch.api.common import PREFIX
from tests.service.harness import TOKEN, at, eventually

_PATIENCE_S = 10
# From so many examples on, every job is left to run. Each takes seconds.
_ALL = 100
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
_TIMES = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z", "0001-01-01T00:00:00+23:59"]
_NUMBERS = [0, -1, 2**31, 2**63, -(2**63) - 1, 10**400, -1e308, 1e-320, 1e7]
_TEXTS = ["", " ", "²", "%", "9" * 30, "9" * 5000, "1_1", "inf", "../x", at(-1e6), at(1e6)]
# The long run tries each of these in every place, and some of the rest.
WORST = ["a\0b", "\ud800", 2**63 - 1, 1e308, float("nan"), None, *_TIMES[:2]]
AWKWARD = [*WORST, *_TIMES[2:], *_NUMBERS, *_TEXTS, True, [], {}]


def _places(value, path=()):
    """Where a value can be put in a JSON document. A list's first item stands for all."""
    if isinstance(value, dict):
        for key in value:
            yield (*path, key)
            yield from _places(value[key], (*path, key))
    elif isinstance(value, list) and value:
        yield (*path, 0)
        yield from _places(value[0], (*path, 0))


def _put(document, place, value):
    for key in place[:-1]:
        document = document[key]
    document[place[-1]] = value


def _fitted(value, schema):
    """Inside a list or an object, where the schema wants one."""
    if "'array'" in str(schema):
        return [value]
    if "additionalProperties" in str(schema):
        return {value: 1} if isinstance(value, str) else {"glucose": value}
    return value


class Trials:
    """`statuses` and `findings` gather, by operation, what came of the requests."""

    def __init__(self, plant, description, seed, examples, thorough):
        self.plant, self._description = plant, description
        self._seed, self._examples, self._thorough = seed, examples, thorough
        self._random, self._session = Random(seed), requests.Session()
        self._session.trust_env = False
        self.statuses, self.findings = defaultdict(list), {}

    def close(self):
        self._session.close()

    def run(self, operation):
        self._send(operation, self._working(operation))
        grafts = []
        for request in self._generated(operation):
            self._send(operation, self._working(operation) | request)
            parts = [(where, part) for where, part in request.items() if isinstance(part, dict)]
            grafts += [((where, key), each) for where, part in parts for key, each in part.items()]
        changes = self._some(grafts, self._examples)
        if self._thorough:
            changes += self._placed(operation, WORST)
            changes += self._some(self._placed(operation, self.plant.words()), self._examples)
        changes += self._some(self._placed(operation, AWKWARD), 2 * self._examples)
        for place, value in changes:
            request = self._working(operation)
            if place[0] != "body" or isinstance(request.get("body"), dict):
                _put(request, place, _in_url(place[0], value))
                self._send(operation, request)
        if operation.method != "get":
            self.plant.put_back()

    def _some(self, pool, most):
        return self._random.sample(pool, min(len(pool), most))

    def _placed(self, operation, values):
        """Each value in each place."""
        fields = self._body_schema(operation).get("properties", {})
        return [
            (place, _fitted(value, fields.get(place[-1]) if place[:-1] == ("body",) else None))
            for place in self._places(operation)
            for value in values
        ]

    def _places(self, operation):
        described = operation.definition.raw
        kinds = {"path": "path_parameters", "query": "query"}
        places = {(kinds[each["in"]], each["name"]) for each in described.get("parameters", [])}
        places |= {("query", "reason")} if operation.method != "get" else set()
        places |= {("body", key) for key in self._body_schema(operation).get("properties", ())}
        places |= set(_places(self._working(operation).get("body"), ("body",)))
        return sorted(places, key=str)

    def _body_schema(self, operation):
        content = operation.definition.raw.get("requestBody", {}).get("content", {})
        schema = content.get("application/json", {}).get("schema", {})
        if "examples" not in schema and (named := re.search(r"schemas/([\w-]+)", str(schema))):
            return self._description["components"]["schemas"][named[1]]
        return schema.get("oneOf", [{}])[0] | schema

    def _working(self, operation):
        self._tidy()
        method, path = operation.method.upper(), operation.path.removeprefix(PREFIX)
        names = {each["name"] for each in operation.definition.raw.get("parameters", [])}
        request = {"query": {k: v for k, v in self.plant.query_for(path).items() if k in names}}
        named = re.findall(r"\{(\w+)\}", path)
        request["path_parameters"] = {name: self.plant.id_for(method, path) for name in named}
        if content := operation.definition.raw.get("requestBody", {}).get("content"):
            body = self.plant.body_for(method, path)
            body = body or ("application/json" not in content and b"?")
            request["body"] = deepcopy(body or self._body_schema(operation)["examples"][0])
            request["media_type"] = next(iter(content))
        return request

    def _generated(self, operation):
        """Schemathesis's requests, valid and invalid. Most keep an id that exists."""
        cases = []
        for mode in GenerationMode:

            @seed(self._seed)
            @settings(
                max_examples=self._examples,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode))
            def draw(case):
                cases.append(case)

            try:
                draw()
            except Unsatisfiable:
                assert mode is GenerationMode.NEGATIVE, operation.label
        for case in cases:
            request = {"query": dict(case.query or {})}
            if case.path_parameters and self._random.random() < 0.2:
                request["path_parameters"] = dict(case.path_parameters)
            if case.media_type:
                request |= {"body": case.body, "media_type": case.media_type}
            yield request

    def _send(self, operation, request):
        if "/tokens/" in operation.path and str(request["path_parameters"]["id"]) == "1":
            return  # it would revoke the token of this run
        is_work = operation.path.removeprefix(PREFIX).startswith(("/jobs", "/imports"))
        left_to_run = is_work and self._thorough and self._random.random() < self._examples / _ALL
        if not left_to_run:
            request["query"].pop("wait", None)
        if request.get("media_type") == "application/json":
            with suppress(TypeError):  # Schemathesis itself would not send a NaN
                request["body"] = json.dumps(request["body"]).encode()
        case = operation.Case(**request)
        self._session.cookies.clear()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        response = case.call(session=self._session, headers=headers, timeout=120)
        self.statuses[operation.label].append(response.status_code)
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as failures:
            for each in failures.exceptions:
                self._found(operation, f"{each.title}: {each.message[:300]}", request)
        if response.status_code >= 400 and not _is_problem(response):
            self._found(operation, f"no problem document: {response.content[:200]}", request)
        if response.status_code == 202 and left_to_run:
            self._await(operation, orjson.loads(response.content)["id"])

    def _found(self, operation, finding, request):
        self.findings.setdefault(f"{operation.label}: {finding}", ascii(request)[:600])

    def _await(self, operation, id):
        """What a job or an import does wrong shows only in the log."""
        route = f"/{operation.path.removeprefix(PREFIX).split('/')[1]}/{id}"
        busy = ("waiting", "running", "checking", "storing")
        with suppress(AssertionError):
            eventually(lambda: self.plant.service.get(route)["state"] not in busy, _PATIENCE_S)

    def _tidy(self):
        """Only so many jobs and imports may be open."""
        service = self.plant.service
        for job in list(service.engine.jobs.jobs.values()):
            if job.state in ("waiting", "running"):
                service.http.post(f"/jobs/{job.id}/cancel")
        for upload in service.engine.uploads.of("admin"):
            service.http.delete(f"/imports/{upload.id}")


def _is_problem(response):
    if response.headers.get("content-type") != ["application/problem+json"]:
        return False
    problem = orjson.loads(response.content)
    return problem["status"] == response.status_code and bool(problem["detail"])


def _in_url(where, value):
    if where == "body" or (where == "query" and isinstance(value, list | None)):
        return value
    raw = str(value).encode(errors="surrogatepass")
    return raw.decode("latin-1") if where == "query" else quote(raw, safe="") or "%20"
