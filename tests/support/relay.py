"""A TCP relay on loopback in front of PostgreSQL, which can lose what it is given."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    """`url` leads to the same database through it."""

    def __init__(self, url):
        self.port = urlsplit(url).port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self.port}/", f":{self.listener.getsockname()[1]}/")
        self.flowing = threading.Event()
        self.flowing.set()
        self.sockets, self.forgotten = [], set()
        self.trap = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cut(self.listener, *self.sockets)
        self.resume()
        for one in self.listener, *self.sockets:
            one.close()

    def stall(self):
        """Nothing passes, and nobody is told."""
        self.flowing.clear()

    def resume(self, forget=False):
        """With `forget`, the connections so far stay silent for ever, as after a failover."""
        if forget:
            self.forgotten.update(self.sockets)
        self.flowing.set()

    def lose_commit(self, after, delivered=True, then=lambda: None):
        """Breaks the next connection that sends the bytes `after` at its COMMIT, which the server
        gets only if it is `delivered`. Gives an event that is set once that has happened."""
        self.trap = after, delivered, then, (sprung := threading.Event())
        return sprung

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    client.close()
                    continue
                self.sockets += client, server
                for ends in (client, server, True), (server, client, False):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, is_client):
        marked = False
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.flowing.wait():
                if source in self.forgotten:
                    continue
                trap = is_client and self.trap
                marked = trap and (marked or trap[0] in data)
                if marked and b"COMMIT\0" in data:
                    self.trap, (_, delivered, then, sprung) = None, trap
                    self.forgotten.add(sink)
                    sink.sendall(data if delivered else b"")
                    then()
                    self._cut(source)
                    sink.shutdown(socket.SHUT_WR)
                    return sprung.set()
                sink.sendall(data)
        if self.flowing.wait() and source not in self.forgotten:
            self._cut(source, sink)

    @staticmethod
    def _cut(*sockets):
        for one in sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
