"""HTTP, CONNECT and SOCKS5 proxies on loopback, which relay to loopback only."""

import base64
import contextlib
import select
import socket
import socketserver
import struct
import threading
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    """Speaks whichever protocol its client does. Every host is taken to be 127.0.0.1.

    `login` is the "user:password" that it demands. With `status`, it answers that and relays
    nothing. `targets` lists what it was asked for, such as "CONNECT localhost:443".
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, login=None, status=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.login, self.status, self.targets = login, status, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            first = self.request.recv(1, socket.MSG_PEEK)
            if first == b"\x05":
                self.socks()
            elif first:
                self.http()

    def http(self):
        method, target, _ = self.rfile.readline().decode().split()
        lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        given = base64.b64decode(headers.pop("proxy-authorization", "").removeprefix("Basic "))
        self.server.targets.append(f"{method} {target}")
        status = self.server.status
        if self.server.login and given.decode() != self.server.login:
            status = 407
        if status:
            self.wfile.write(b"HTTP/1.1 %d No\r\nConnection: close\r\n\r\n" % status)
        elif method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.relay(int(target.rpartition(":")[2]))
        else:
            url = urlsplit(target)
            path = url._replace(scheme="", netloc="").geturl()
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            opening = f"{method} {path} HTTP/1.1\r\n{head}connection: close\r\n\r\n"
            self.relay(url.port, opening.encode(), closes=True)

    def socks(self):
        def take(count):
            return self.request.recv(count, socket.MSG_WAITALL)

        take(take(2)[1])
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            given = take(take(2)[1]) + b":" + take(take(1)[0])
            if given.decode() != self.server.login:
                self.wfile.write(b"\x01\x01")
                return
            self.wfile.write(b"\x01\x00")
        is_name = take(4)[3] == 3
        host = take(take(1)[0]).decode() if is_name else socket.inet_ntoa(take(4))
        (port,) = struct.unpack("!H", take(2))
        self.server.targets.append(f"SOCKS {host}:{port}")
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self.relay(port)

    def relay(self, port, opening=b"", closes=False):
        with socket.create_connection(("127.0.0.1", port)) as site:
            site.sendall(opening)
            other = {site: self.request, self.request: site}
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = source.recv(65536)
                    if not data:
                        return
                    if closes and source is site:
                        data = data.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                        closes = False
                    other[source].sendall(data)
