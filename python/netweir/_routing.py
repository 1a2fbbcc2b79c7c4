"""Finds and calls a file's routes."""

from __future__ import annotations

from collections.abc import Awaitable

from netweir import _loading
from netweir.headers import Headers
from netweir.routes import DECLARED, Response, RouteError, RouteRequest
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir.routes import Ask, Route

    #: The status, the headers, the body as bytes or as JSON data, and a problem's detail.
    Given = tuple[int, list[tuple[str, str]], object, str | None]


def _routes_in(file: str) -> list[Route]:
    return getattr(_loading.load(file), DECLARED, [])


def inspect(file: str) -> list[dict[str, Any]]:
    """Each route, as a spider of no abilities that is named by its path."""
    return [
        _loading._describe(Spider, file)
        | {
            "name": route.path,
            "description": (route.function.__doc__ or "").strip().partition("\n")[0] or None,
            "route": {"methods": route.methods, "timeout": route.timeout},
        }
        for route in _routes_in(file)
    ]


def call(
    file: str,
    path: str,
    method: str,
    query: str,
    headers: list[tuple[str, str]],
    body: bytes,
    ask: Ask,
) -> Given | Awaitable[Given]:
    """Run the route for that path and method. HEAD goes to GET's, unless it has its own."""
    routes = (route for route in _routes_in(file) if route.path == path)
    functions = {name: route.function for route in routes for name in route.methods}
    function = functions.get(method) or functions["GET"]
    try:
        result = function(RouteRequest(method, path, query, Headers(headers), body, ask))
    except RouteError as error:
        return _problem(error)
    return _awaited(result) if isinstance(result, Awaitable) else _given(result)


async def _awaited(result: object) -> Given:
    try:
        while isinstance(result, Awaitable):
            result = await result
    except RouteError as error:
        return _problem(error)
    return _given(result)


def _problem(error: RouteError) -> Given:
    return error.status, [], error.reply or b"", str(error.detail)


def _given(result: object) -> Given:
    if not isinstance(result, Response):
        kind = "application/octet-stream" if isinstance(result, bytes) else "application/json"
        return 200, [("content-type", kind)], result, None
    body, kind = result.body, "application/json"
    if isinstance(body, str):
        body, kind = body.encode(), "text/plain; charset=utf-8"
    elif isinstance(body, (bytes, bytearray)):
        body, kind = bytes(body), "application/octet-stream"
    default = [] if "content-type" in result.headers else [("content-type", kind)]
    return result.status, [*default, *result.headers.pairs()], body, None
