"""A real HTTP server on loopback, whose pages each test sets."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    #: A dict, or pairs for a repeated header.
    headers: dict | list = field(default_factory=dict)
    content_type: str | None = "text/html; charset=utf-8"


@dataclass
class Visit:
    method: str
    #: With its query.
    path: str
    headers: Message
    body: bytes
    time: float
    #: For a page that writes its own bytes, through `handler.wfile`.
    handler: BaseHTTPRequestHandler


def redirect(location, status=302, **headers):
    return Reply(status=status, headers={"Location": location, **headers})


def links(*hrefs):
    return "".join(f'<a href="{href}">link</a>' for href in hrefs)


class Site:
    """`site["/a"] = page` serves text, bytes or a `Reply`, or what a function of the `Visit` gives.

    A list is served in turn, and its last entry from then on. A function that returns None has
    written the reply itself, and the connection is closed. `"*"` serves every other path but
    robots.txt.
    """

    def __init__(self):
        self.pages = {}
        self.visits = []
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.site = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def __setitem__(self, path, page):
        self.pages[path] = page

    @property
    def paths(self):
        """What was asked for, in order, robots.txt aside."""
        return [visit.path for visit in self.visits if visit.path != "/robots.txt"]

    def visits_to(self, path):
        return [visit for visit in self.visits if visit.path == path]

    def answer(self, visit):
        with self._lock:
            self.visits.append(visit)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            keys = [visit.path, visit.path.partition("?")[0], visit.path != "/robots.txt" and "*"]
            page = next((self.pages[key] for key in keys if key in self.pages), _NOT_FOUND)
            if isinstance(page, list):
                page = page.pop(0) if len(page) > 1 else page[0]
        try:
            page = page(visit) if callable(page) else page
        finally:
            with self._lock:
                self._at_once -= 1
        return Reply(page) if isinstance(page, (str, bytes)) else page


_NOT_FOUND = Reply("<h1>Not found</h1>", 404)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        visit = Visit(self.command, self.path, self.headers, body, time.monotonic(), self)
        reply = self.server.site.answer(visit)
        if reply is None:
            self.close_connection = True
            return
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        if reply.content_type:
            self.send_header("Content-Type", reply.content_type)
        headers = reply.headers.items() if isinstance(reply.headers, dict) else reply.headers
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def handle(self):
        # A crawl that stops hangs up on its downloads.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
