"""A faulty network between a client and the test's own service."""

import socket
import threading
from contextlib import suppress


class Relay:
    """A port that outlasts the service's restarts, and can swallow all that passes."""

    def __init__(self, far_url):
        self._far_url, self.deaf, self._sockets = far_url, set(), []
        self.holding = threading.Lock()  # while it is held, new connections wait
        self._joining = threading.Lock()  # so that a cut misses none that is being dialled
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{far_url().rpartition(':')[0]}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            with self.holding, self._joining:
                far = self._dial()
                self._sockets += (near, far)
            for pair in ((near, far), (far, near)):
                threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _dial(self):
        far = socket.socket()
        far.connect_ex(("127.0.0.1", int(self._far_url().rpartition(":")[2])))
        return far

    def _copy(self, source, sink):
        try:
            while chunk := source.recv(65536):
                if source not in self.deaf:
                    sink.sendall(chunk)
        except OSError:
            pass
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        self.deaf.update(self._sockets)

    def lose_answers(self):
        self.deaf.update(self._sockets[1::2])

    def cut(self):
        with self._joining:
            joined = self._sockets[:]
        for each in joined:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        for each in (self._listener, *self._sockets):
            each.close()
