"""Requests that the HTTP parser refuses."""

import json
from contextlib import closing
from http.client import HTTPConnection


def test_an_overlong_url_gets_a_problem_document(api):
    with closing(HTTPConnection(api.url.removeprefix("http://"))) as connection:
        connection.request("GET", "/api/v1/batches?product=" + "x" * 70_000)
        answer = connection.getresponse()
        assert (answer.status, answer.headers["content-type"]) == (400, "application/problem+json")
        assert "64 kB" in json.load(answer)["detail"]
