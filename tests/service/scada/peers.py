"""The other ends: a Modbus client on a bare socket, and a simulated control system."""

import socket
import struct
from collections import Counter
from typing import NamedTuple

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole

from tests.service.harness import PLANT, LoopThread

GLUCOSE = "R1.predictions.glucose"
WITH_MODBUS = PLANT + "[modbus]\nport = 0\n"


def tag(service, name=GLUCOSE):
    return next(each for each in service.items("/tags", name=name) if each["name"] == name)


def modbus_port(service):
    return int(service.get("/scada")["servers"]["Modbus TCP"].rpartition(":")[2])


class Block(NamedTuple):
    value: float
    quality: int
    simulated: int
    age: int


class RawModbus:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    @staticmethod
    def frame(request, transaction=1, unit=1):
        return struct.pack(">HHHB", transaction, 0, len(request) + 1, unit) + request

    def receive(self):
        """A whole frame, or nothing once the server has hung up."""
        try:
            head = self._file.read(6)
            return head + self._file.read(int.from_bytes(head[4:]))
        except ConnectionResetError:
            return b""

    def ask(self, request):
        self.socket.sendall(self.frame(request))
        return self.receive()[7:]

    def registers(self, start, count):
        answer = self.ask(struct.pack(">BHH", 3, start, count))
        assert answer[:2] == bytes((3, 2 * count)), answer
        return answer[2:]

    def block(self, address):
        return Block(*struct.unpack(">fHHI", self.registers(address, 6)))

    def heartbeat(self):
        return int.from_bytes(self.registers(0, 1))


class ControlSystem(LoopThread):
    """An OPC UA server that notes each state it passes through, and can refuse writes.

    With its own certificate and key, it takes only encrypted channels, and only `USER`.
    """

    USER = ("brothwatch", "a long pass phrase")

    NODES = (
        *(("Value", "Float"), ("Quality", "Int16"), ("Watchdog", "UInt16"), ("Toggle", "Boolean")),
        *(("Double", "Double"), ("Good", "Boolean"), ("Text", "String"), ("Byte", "Byte")),
        *(("Whole", "Int32"), ("Code", "UInt32"), ("Small", "SByte"), ("Locked", "Double")),
    )

    def __init__(self, *identity):
        self._identity = identity
        self.reset()
        super().__init__()
        self.run(self._start())

    async def _start(self):
        self._server = server = Server()
        server.disable_clock()
        await server.init()
        server.set_endpoint("opc.tcp://127.0.0.1:0")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if self._identity:
            server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
            server.set_identity_tokens([ua.UserNameIdentityToken])
            server.iserver.set_user_manager(self)
            await server.load_certificate(self._identity[0])
            await server.load_private_key(self._identity[1])
        index = await server.register_namespace("urn:simulated:control")
        for name, kind in self.NODES:
            start = ua.Variant({"String": "", "Boolean": False}.get(kind, 0), ua.VariantType[kind])
            node = await server.nodes.objects.add_variable(ua.NodeId(name, index), name, start)
            await node.set_writable(name != "Locked")
        service = server.iserver.attribute_service
        write = service.write

        async def one_by_one(parameters, *user, **more):
            codes = []
            # Backwards, since a server promises no order within one request.
            for each in reversed(parameters.NodesToWrite):
                name = each.NodeId.Identifier
                self.attempts[name] += 1
                code = ua.StatusCode(ua.StatusCodes.BadDeviceFailure)
                if each.Value.SourceTimestamp or each.Value.ServerTimestamp:
                    code = ua.StatusCode(ua.StatusCodes.BadWriteNotSupported)
                elif name not in self.refusing:
                    (code,) = await write(ua.WriteParameters([each]), *user, **more)
                if code.is_good():
                    self.held = self.held | {name: each.Value.Value.Value}
                    self.states.append(self.held)
                codes.insert(0, code)
            return codes

        await server.start()
        service.write = one_by_one
        self.endpoint = f"opc.tcp://127.0.0.1:{server.bserver.port}"

    def get_user(self, _, username=None, password=None, certificate=None):
        return User(UserRole.User) if (username, password) == self.USER else None

    def table(self, *routes, watchdog="Watchdog", keys=""):
        """A `[[write_back]]` table. A route is a tag, two nodes, and optionally more keys."""
        text = f'[[write_back]]\nid = "dcs"\nendpoint = "{self.endpoint}"\ninterval = 0.05\n'
        text += f'watchdog = "ns=2;s={watchdog}"\n{keys}'
        for name, value, quality, *more in routes or [(GLUCOSE, "Value", "Quality")]:
            text += f'[[write_back.tags]]\ntag = "{name}"\nvalue = "ns=2;s={value}"\n'
            text += f'quality = "ns=2;s={quality}"\n' + "".join(f"{each}\n" for each in more)
        return text

    def reset(self):
        self.attempts = Counter()
        self.held, self.states, self.refusing = {}, [], set()

    def hang_up(self):
        async def abort():
            for client in list(self._server.bserver.clients):
                client.transport.abort()

        self.run(abort())

    def close(self):
        self.run(self._server.stop())
        self.end_loop()
