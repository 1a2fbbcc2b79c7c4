"""The harness's own HTTP calls, all to 127.0.0.1."""

import http.client
import json
import socket
from contextlib import ExitStack, closing
from typing import Any

from . import BenchError

HOST = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def fetch(port: int, path: str, body: object = None, form: str | None = None) -> bytes:
    """A GET, or a POST of the body: bytes as a form, else as JSON. Any but a 2xx is an error."""
    method = "GET" if body is None else "POST"
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    headers = {"Content-Type": form or "application/x-www-form-urlencoded"} if data is body else {}
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=120)) as connection:
            connection.request(method, path, data, headers)
            reply = connection.getresponse()
            content = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise BenchError(f"{method} {path} failed: {error}") from error
    if reply.status // 100 != 2:
        raise BenchError(f"{method} {path} gave {reply.status}: {content[:500]!r}")
    return content


def fetch_json(port: int, path: str, body: object = None) -> Any:
    return json.loads(fetch(port, path, body))
