import re
import socket as sockets

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from brothwatch.engine import feed
from tests.service.harness import at, receive


def push_many(service, seconds, padding=()):
    more = {"quality": "uncertain", "reasons": list(padding)}
    items = [{"time": at(second), "values": {"pH": 7}, **more} for second in seconds]
    return service.call("POST", "/instruments/tags-1/measurements", items)


def test_no_after_is_now_and_zero_is_the_beginning(service):
    old = service.push(-1)
    service.restart()
    with service.stream() as from_now, service.stream("after=0") as from_start:
        new = service.push(0)
        assert receive(from_now)["data"] == new
        assert [receive(from_start, "result")["data"] for _ in range(2)] == [old, new]


def test_catching_up_joins_the_live_events_without_gap_or_repeat(service):
    push_many(service, range(-1700, -1000))
    service.restart()
    with service.stream("after=3") as socket:
        push_many(service, range(-1000, -300))
        times = [receive(socket, "result")["data"]["time"] for _ in range(1397)]
    assert times == [at(second) for second in range(-1697, -300)]


def test_reactor_filter(api):
    with api.stream("reactor=R2") as socket:
        api.push(0)
        wanted = api.push(0, instrument="raman-2")
        assert receive(socket)["data"] == wanted


def test_position_ahead_of_the_feed_closes_with_4410(service):
    service.push(0)
    with service.stream("after=2") as socket, pytest.raises(ConnectionClosed) as closed:
        receive(socket)
    assert closed.value.rcvd.code == 4410
    service.refused(410, "GET", "/events?after=2")


def test_position_lost_in_a_restore_closes_with_4410_however_the_feed_grows(
    sqlite_url, start, tmp_path
):
    service, file = start(sqlite_url), tmp_path / "test.db"
    service.push(-100)
    service.stop()
    backup = file.read_bytes()
    service.start().push(-99)
    lost = service.get("/service")["event_id"]
    service.stop()
    file.write_bytes(backup)
    service.now += 1_000_000
    push_many(service.start(), range(50))
    service.refused(410, "GET", f"/events?after={lost}")
    assert len(service.items("/events", after=1)) == 51


def test_pruned_position_closes_with_4410(service):
    push_many(service, range(5))
    prune = "DELETE FROM events WHERE id < 4"
    service.run(service.engine.writer.run(lambda t: t.store._connection.exec_driver_sql(prune)))
    service.restart()
    for after in (0, 2):
        with service.stream(f"after={after}") as socket, pytest.raises(ConnectionClosed) as closed:
            receive(socket)
        assert closed.value.rcvd.code == 4410
    with service.stream("after=3") as socket:
        assert receive(socket)["id"] == 4


@pytest.mark.parametrize(
    ("query", "options", "status"),
    [
        ("", {"additional_headers": {}}, 401),
        ("token=token-of-the-tests", {"additional_headers": {}}, 401),
        ("reactor=R9", {}, 404),
        ("after=-1", {}, 422),
        ("after=soon", {}, 422),
    ],
)
def test_bad_subscription_is_refused_with_a_problem(api, query, options, status):
    with pytest.raises(InvalidStatus) as refused, api.stream(query, **options):
        pass
    assert refused.value.response.status_code == status
    assert b"detail" in refused.value.response.body


def test_slow_subscriber_is_closed_with_the_id_to_resume_from(sqlite_url, start, monkeypatch):
    monkeypatch.setattr(feed, "MAX_LAG", 600)
    service, seen = start(sqlite_url), []
    with service.stream(max_queue=1, compression=None) as socket:
        for part in range(12):
            push_many(service, [(500 * part + n) / 1000 for n in range(500)], ["x" * 200] * 10)
        with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
            while True:
                seen.append(receive(socket)["id"])
    assert closed.value.rcvd.code == 4429
    after = int(re.search(r"after=(\d+)", closed.value.rcvd.reason)[1])
    assert seen == list(range(1, after + 1))
    with service.stream(f"after={after}", max_queue=None) as socket:
        assert receive(socket)["id"] == after + 1


def test_stopping_with_a_stalled_subscriber_logs_no_error(api, caplog):
    stalled = sockets.socket()
    stalled.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1024)
    stalled.connect(("127.0.0.1", int(api.url.rpartition(":")[2])))
    with api.stream("pulse=1", sock=stalled, max_queue=1, close_timeout=0.1):
        for part in range(3):
            push_many(api, [(500 * part + n) / 1000 for n in range(500)], ["x" * 200] * 10)
        api.stop()
    assert not [each.getMessage() for each in caplog.records if each.levelname == "ERROR"]
