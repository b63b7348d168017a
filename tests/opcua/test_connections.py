"""Garbled, oversized, idle, stalled and abandoned connections to the test's own server."""

import asyncio
import gc
import random
import struct
import weakref
from collections import Counter
from urllib.parse import urlsplit

import pytest
from asyncua import ua
from asyncua.crypto import security_policies as policies
from asyncua.ua.ua_binary import struct_to_binary, uatcp_to_binary

from brothwatch.scada.opcua import channel, server, sessions, subscriptions
from tests.opcua.rig import (
    GLUCOSE,
    Feed,
    channel_of,
    client_for,
    connected,
    refused,
    send,
    settle,
    until,
    url_of,
)

PLAIN = "anonymous = true\nunencrypted = true"
HELLO = uatcp_to_binary(ua.MessageType.Hello, ua.Hello())


async def last_word(service, *messages):
    """The error with which the server closes a connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url_of(service)).port)
    writer.writelines(messages)
    said = await asyncio.wait_for(reader.read(), 60)
    writer.close()
    return ua.StatusCode(struct.unpack_from("<I", said, said.index(b"ERRF") + 8)[0]).name


def frame(kind, body):
    return kind + struct.pack("<I", len(body) + 8) + body


async def test_a_breach_of_protocol_ends_the_connection_with_its_cause(serve, monkeypatch):
    service = serve()
    assert await last_word(service, b"GET / HT") == "BadTcpMessageTypeInvalid"
    assert await last_word(service, HELLO, HELLO[:8]) == "BadTcpMessageTypeInvalid"
    assert await last_word(service, HELLO, b"MSGF\x20\0\0\0") == "BadTcpMessageTypeInvalid"
    assert await last_word(service, b"HELF\xff\xff\xff\x7f") == "BadTcpMessageTooLarge"
    outdated = ua.AsymmetricAlgorithmHeader()
    outdated.SecurityPolicyURI = policies.SecurityPolicyBasic128Rsa15.URI
    opening = frame(b"OPNF", bytes(4) + struct_to_binary(outdated))
    assert await last_word(service, HELLO, opening) == "BadSecurityPolicyRejected"
    outdated.SecurityPolicyURI = policies.SecurityPolicyBasic256Sha256.URI
    opening = frame(b"OPNF", bytes(4) + struct_to_binary(outdated) + bytes(20_000))
    assert await last_word(service, HELLO, opening) == "BadRequestTooLarge"
    signing = await client_for(url_of(service))
    signing.security_policy.Mode = ua.MessageSecurityMode.Sign
    with refused("BadSecurityModeRejected"):
        async with channel_of(signing):
            pass
    monkeypatch.setattr(channel, "SIGN_IN_WITHIN_S", 0.1)
    assert await last_word(service) == "BadTimeout"


async def test_idle_sockets_make_way_for_a_client(serve, monkeypatch):
    monkeypatch.setattr(server, "MOST_CHANNELS", 3)
    service = serve()
    async with connected(service) as first:
        idle = [asyncio.create_task(last_word(service)) for _ in range(3)]
        done, _ = await asyncio.wait(idle, return_when=asyncio.FIRST_COMPLETED)
        assert done.pop().result() == "BadTcpServerTooBusy"
        async with connected(service) as second:
            for each in (first, second):
                assert await each.get_node("ns=2;s=R1.batch").read_value() == ""
    for each in idle:
        each.cancel()


async def test_requests_past_the_limits_are_refused(serve, monkeypatch):
    monkeypatch.setattr(subscriptions, "MOST_SUBSCRIPTIONS", 1)
    monkeypatch.setattr(subscriptions, "MOST_ITEMS", 1)
    async with connected(serve()) as client:
        with refused("BadTooManyOperations"):
            await client.uaclient.read_attributes([ua.NodeId(2255)] * 2001, ua.AttributeIds.Value)
        empties = ua.Variant([None] * 100_000, ua.VariantType.Null, is_array=True)
        with refused("BadDecodingError"):
            await client.get_node("i=2255").write_value(empties)
        asked = ua.CreateSubscriptionParameters(1e-9, 2**32 - 1, 2**32 - 1, 0, True)
        granted = (await send(client, ua.CreateSubscriptionRequest(Parameters=asked))).Parameters
        assert granted.RevisedPublishingInterval == 5
        assert granted.RevisedLifetimeCount * 5 == 3_600_000
        with refused("BadTooManySubscriptions"):
            await Feed.of(client)
        feed = Feed(client, granted.SubscriptionId)
        await feed.watch("i=2255")
        with refused("BadTooManyMonitoredItems"):
            await feed.watch("i=2255")


async def test_garbled_requests_get_answers_and_break_nothing(serve, model, caplog):
    service = serve(PLAIN)
    service.deploy(model)
    settle(service)
    chance, node = random.Random(7), ua.NodeId.from_string(GLUCOSE)
    async with connected(service, None, name=None) as client:
        feed, protocol = await Feed.of(client), client.uaclient.protocol
        what = ua.ReadValueId(node, 13, "1:2")
        item = ua.MonitoredItemCreateRequest(
            what, 2, ua.MonitoringParameters(1, 0, ua.DataChangeFilter(1, 1, 0.5))
        )
        where = ua.ContentFilter(
            [ua.ContentFilterElement(14, [ua.LiteralOperand(ua.Variant(node))])]
        )
        events = ua.MonitoringParameters(1, 0, ua.EventFilter([ua.SimpleAttributeOperand()], where))
        listener = ua.MonitoredItemCreateRequest(ua.ReadValueId(ua.NodeId(2253), 12), 2, events)
        step = ua.RelativePathElement(ua.NodeId(33), False, True, ua.QualifiedName("EURange"))
        history = ua.HistoryReadParameters(
            ua.ReadRawModifiedDetails(False, ReturnBounds=True),
            0,
            False,
            [ua.HistoryReadValueId(node)],
        )
        refresh = ua.CallMethodRequest(ua.NodeId(2782), ua.NodeId(3875), [ua.Variant(feed.number)])
        sound = {
            "Read": ua.ReadParameters(0, 2, [what]),
            "Browse": ua.BrowseParameters(NodesToBrowse=[ua.BrowseDescription(node)]),
            "BrowseNext": ua.BrowseNextParameters(False, [b"point"]),
            "TranslateBrowsePathsToNodeIds": ua.TranslateBrowsePathsToNodeIdsParameters(
                [ua.BrowsePath(node, ua.RelativePath([step]))]
            ),
            "CreateMonitoredItems": ua.CreateMonitoredItemsParameters(
                feed.number, 2, [item, listener]
            ),
            "ModifySubscription": ua.ModifySubscriptionParameters(feed.number, 100, 100, 10),
            "HistoryRead": history,
            "Call": ua.CallParameters([refresh]),
            "CreateSession": ua.CreateSessionParameters(EndpointUrl="opc.tcp://[::1]:1"),
        }
        outcomes = Counter()
        for name, parameters in sound.items():
            request = getattr(ua, f"{name}Request")()
            request.RequestHeader.AuthenticationToken = protocol.authentication_token
            head = struct_to_binary(request)[: -len(struct_to_binary(request.Parameters))]
            for _ in range(100):
                body = bytearray(struct_to_binary(parameters))
                for _ in range(chance.randint(1, 2)):
                    at, size = chance.randrange(len(body)), chance.choice([1, 1, 4])
                    body[at : at + size] = (
                        bytes([chance.choice([0, 1, 127, 255, chance.randrange(256)])]) * size
                    )
                protocol._request_id += 1
                answer = protocol._callbackmap[protocol._request_id] = asyncio.Future()
                message = protocol._connection.message_to_binary(
                    head + body, request_id=protocol._request_id
                )
                protocol.transport.write(message)
                reply = await asyncio.wait_for(answer, 60)
                ua.ua_binary.nodeid_from_binary(reply)
                outcomes[
                    ua.ua_binary.struct_from_binary(ua.ResponseHeader, reply).ServiceResult.name
                ] += 1
        service.push(0)
        settle(service)
        assert await client.get_node(GLUCOSE).read_value() == pytest.approx(3, abs=0.1)
    assert min(outcomes["Good"], outcomes["BadDecodingError"]) > 100
    assert not [
        r.exc_info for r in caplog.records if r.exc_info and r.name.startswith("brothwatch")
    ]


async def test_a_client_that_stops_reading_is_sent_no_more_and_holds_nobody_up(serve, model):
    service = serve(PLAIN)
    service.deploy(model)
    settle(service)
    stalled = await client_for(url_of(service), None, name=None)
    async with channel_of(stalled), connected(service) as other:
        await stalled.create_session()
        await stalled.activate_session()
        protocol = stalled.uaclient.protocol
        (session,) = [each for each in service.faces.opcua.sessions if each.caller is None]
        outgoing = session.channel._writer.transport
        protocol.transport.pause_reading()
        # Each answer is about 200 kB.
        asked = ua.GetEndpointsParameters("opc.tcp://" + "a" * 25_000)
        for _ in range(80):
            protocol._send_request(ua.GetEndpointsRequest(Parameters=asked))
        await until(outgoing.get_write_buffer_size)
        feed = await Feed.of(other)
        await feed.watch(GLUCOSE)
        service.push(0)
        assert (await feed.collect(2))[-1].StatusCode.is_good()
        assert outgoing.get_write_buffer_size() < 300_000


async def test_a_thousand_connections_leave_nothing_behind(serve, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_ORPHANS", 4)
    service = serve(PLAIN)
    opcua = service.faces.opcua

    async def visit(number):
        """Every other one ends without a word, at one of several stages."""
        client = await client_for(url_of(service), None, name=None)
        async with channel_of(client):
            if number % 10 > 0:
                created = (await send(client, ua.CreateSessionRequest())).Parameters
            if number % 10 > 1:
                await send(client, ua.ActivateSessionRequest(), created.AuthenticationToken)
                await (await Feed.of(client)).watch("ns=2;s=R1.heartbeat", sampling=1000)
                if number % 2:
                    await send(client, ua.CloseSessionRequest())
                else:
                    client.uaclient.protocol._send_request(ua.PublishRequest()).cancel()
                    client.uaclient.protocol.transport.abort()

    async def census(visits):
        for number in range(visits):
            await visit(number)
        await until(lambda: not opcua.channels)
        gc.collect()
        # Each SQLite connection keeps references to up to 200 cursors that are gone.
        kept = (e for e in gc.get_objects() if type(e) is not weakref.ref or e() is not None)
        return Counter(type(each).__name__ for each in kept)

    before = await census(50)
    grown = await census(1000) - before
    assert len(list(opcua.sessions)) <= 4
    assert max(grown.values(), default=0) < 250, grown.most_common(5)
