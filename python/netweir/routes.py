"""HTTP endpoints of a project's own."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
import sys
from urllib.parse import parse_qsl

from netweir.headers import Headers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])
    Ask = Callable[[dict[str, Any], Callable[[int, bytes], None]], None]

#: The name under which a file keeps its routes.
DECLARED = "__netweir_routes__"

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_LONGEST_TIMEOUT = 86_400


@dataclasses.dataclass(frozen=True)
class Route:
    path: str
    methods: list[str]
    timeout: float
    function: Callable[..., Any]


def route(
    path: str, methods: Iterable[str] = ("GET",), *, timeout: float = 30
) -> Callable[[Function], Function]:
    """Serve the function at `/projects/NAME` and `path`. It has `timeout` seconds to answer."""
    if not isinstance(path, str):
        raise TypeError('a route needs its path: write @netweir.route("/price")')
    if not re.fullmatch(r"/[^\s?#{}<>]*", path):
        raise ValueError(
            f"the path {path!r} must begin with / and be plain text; "
            "a route reads its parameters from request.query"
        )
    names = [str(name).upper() for name in ([methods] if isinstance(methods, str) else methods)]
    if not names or not set(names) <= set(_METHODS):
        raise ValueError(f"the methods of {path} must be among {', '.join(_METHODS)}")
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise ValueError(f"the timeout of {path} must be above 0 and at most {_LONGEST_TIMEOUT}")
    file = sys._getframe(1).f_globals

    def declare(function: Function) -> Function:
        file.setdefault(DECLARED, []).append(Route(path, names, timeout, function))
        return function

    return declare


class RouteError(Exception):
    """Answers a route's caller with a problem document. `request.parse` raises it too."""

    def __init__(self, status: int, detail: str, reply: dict[str, Any] | None = None) -> None:
        if not 400 <= status <= 599:
            raise ValueError(f"a RouteError's status must be from 400 to 599, not {status}")
        super().__init__(detail)
        self.status = status
        self.detail = detail
        #: What a failed `request.parse` had got by then, if it ran.
        self.reply = reply or {}


class Response:
    """A route's answer. A body that is neither text nor bytes is sent as JSON."""

    def __init__(
        self,
        body: object = b"",
        status: int = 200,
        headers: Mapping[str, Any] | None = None,
        content_type: str | None = None,
    ) -> None:
        if not 200 <= status <= 599:
            raise ValueError(f"a Response's status must be from 200 to 599, not {status}")
        self.body = body
        self.status = status
        self.headers = Headers(headers or {})
        if content_type:
            self.headers["Content-Type"] = content_type


class _MissingParameterError(RouteError, KeyError):
    pass


class _Query(dict[str, str]):
    """The first value of each parameter. Asking for one that is missing gives the caller a 400."""

    def __init__(self, text: str) -> None:
        self._pairs = parse_qsl(text, keep_blank_values=True)
        for name, value in self._pairs:
            self.setdefault(name, value)

    def getlist(self, name: str) -> list[str]:
        """Each value of a repeated parameter."""
        return [value for other, value in self._pairs if other == name]

    def __missing__(self, name: str) -> str:
        raise _MissingParameterError(400, f"the query must have the parameter {name!r}")


class RouteRequest:
    """The HTTP request that a route is given."""

    def __init__(
        self, method: str, path: str, query: str, headers: Headers, body: bytes, ask: Ask
    ) -> None:
        self.method = method
        self.path = path
        self.headers = headers
        self.body = body
        self._query = query
        self._ask = ask

    @functools.cached_property
    def query(self) -> _Query:
        """The parameters after the `?`."""
        return _Query(self._query)

    def json(self) -> Any:
        """The body, read as JSON. If it is not, the caller gets a 400."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise RouteError(400, f"the body is not JSON: {error}") from None

    async def parse(self, url: str, **options: Any) -> dict[str, Any]:
        """The reply of `/parse`, whose options and rules these are. Raises `RouteError`."""
        import asyncio

        answered: asyncio.Future[tuple[int, bytes]] = asyncio.get_running_loop().create_future()

        def settle(status: int, body: bytes) -> None:
            if not answered.done():
                answered.set_result((status, body))

        self._ask({"url": url, **options}, settle)
        status, body = await answered
        reply: dict[str, Any] = json.loads(body)
        if status != 200:
            own = ("type", "title", "status", "detail")
            so_far = {name: value for name, value in reply.items() if name not in own}
            raise RouteError(status, reply["detail"], so_far)
        return reply
