"""`Spider.crawl`: its keywords, and the way from it to the callback's other outputs.

A request goes to whoever is taking them in the current context: a coroutine's sink, a contract,
or the spider middlewares. Otherwise it waits on the crawl, and the engine collects it with the
running callback's next output.
"""

from __future__ import annotations

import contextlib
import contextvars

from netweir import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
    from typing import Any

    from netweir._native import Request

#: The key in `cb_kwargs` of a callback's positional arguments.
POSITIONAL = "*args"

#: Tells whether it took the request.
taker: contextvars.ContextVar[Callable[[Request], bool] | None] = contextvars.ContextVar(
    "taker", default=None
)


def queue(crawl: _native.Crawl, request: Request) -> None:
    """Make the request an output of the callback that is running."""
    if not ((take := taker.get()) and take(request)):
        crawl.queue(request)


def request(url: str, options: dict[str, Any]) -> Request:
    """The request that `Spider.crawl` was asked for."""
    for names, translate in _SPELLINGS:
        if not options.keys().isdisjoint(names):
            given = {name: options.pop(name) for name in names if name in options}
            translate(options, **{name: each for name, each in given.items() if each is not None})
    return _native.Request(url, **options)


def _set(options: dict[str, Any], name: str, value: object, spelling: str) -> None:
    if options.get(name) is not None:
        raise TypeError(f"give only one of {name}= and {spelling}=")
    options[name] = value


def _arguments(
    options: dict[str, Any], callback_args: object = (), callback_kwargs: object = None
) -> None:
    if not isinstance(callback_args, (list, tuple)):
        raise TypeError(f"callback_args must be a list, not a {type(callback_args).__name__}")
    if callback_kwargs is not None:
        if not isinstance(callback_kwargs, dict):
            kind = type(callback_kwargs).__name__
            raise TypeError(f"callback_kwargs must be a dict, not a {kind}")
        _set(options, "cb_kwargs", callback_kwargs, "callback_kwargs")
    if callback_args:
        options["cb_kwargs"] = {**(options.get("cb_kwargs") or {}), POSITIONAL: [*callback_args]}


def _proxy(
    options: dict[str, Any],
    proxy_host: str = "",
    proxy_port: object = "",
    proxy_username: str = "",
    proxy_password: str = "",
) -> None:
    from urllib.parse import quote

    if not (proxy_host or proxy_port or proxy_username or proxy_password):
        return
    if not (proxy_host and proxy_port):
        raise ValueError("a proxy needs both proxy_host and proxy_port")
    if not (str(proxy_port).isdecimal() and 0 < int(str(proxy_port)) < 65_536):
        raise ValueError(f"proxy_port must be a number from 1 to 65535, not {proxy_port!r}")
    scheme, _, host = proxy_host.strip().rstrip("/").rpartition("://")
    host = f"[{host}]" if host.count(":") > 1 and host[0] != "[" else host
    login = ":".join(quote(str(part), safe="") for part in (proxy_username, proxy_password))
    login = "" if login == ":" else f"{login}@"
    _set(options, "proxy", f"{scheme or 'http'}://{login}{host}:{proxy_port}", "proxy_host")


def _rate(options: dict[str, Any], **rate: object) -> None:
    if rate:
        _set(options, "crawl_rate", rate, "request_number")


def _browser(
    options: dict[str, Any],
    fetch_type: str | None = None,
    js_script: str | None = None,
    js_run_at: str = "document-end",
    js_viewport_width: int = 1024,
    js_viewport_height: int = 2304,
    load_images: bool = False,
) -> None:
    from netweir.browser import Browser

    if fetch_type not in (None, "js"):
        raise ValueError(f'fetch_type must be "js" or None, not {fetch_type!r}')
    viewport = (js_viewport_width, js_viewport_height)
    asked = Browser(script=js_script, run_at=js_run_at, viewport=viewport, load_images=load_images)
    if fetch_type:
        _set(options, "browser", asked, "fetch_type")
    elif js_script:
        raise ValueError('js_script needs fetch_type="js"')


_JS = ("js_script", "js_run_at", "js_viewport_width", "js_viewport_height", "load_images")

#: fulmar's keywords, in groups. Each function is given `Request`'s keywords, which it adds to, and
#: those of its group that are not None.
_SPELLINGS: list[tuple[tuple[str, ...], Callable[..., None]]] = [
    (("callback_args", "callback_kwargs"), _arguments),
    (("proxy_host", "proxy_port", "proxy_username", "proxy_password"), _proxy),
    (("request_number", "time_period"), _rate),
    (("fetch_type", *_JS), _browser),
]


class Gathering:
    """Takes the requests of one callback, for code that must see them among its outputs."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._is_open = True

    def _take(self, request: Request) -> bool:
        if self._is_open:
            self.requests.append(request)
        return self._is_open

    @contextlib.contextmanager
    def taking(self) -> Iterator[None]:
        """Take them while the callback's code runs."""
        before = taker.get()
        taker.set(self._take)
        try:
            yield
        finally:
            taker.set(before)

    def _taken(self) -> list[Request]:
        taken, self.requests = self.requests, []
        return taken

    def among(self, outputs: Iterable[object]) -> Iterator[object]:
        """The outputs, each after the requests that were queued before it."""
        rest = iter(outputs)
        while self._is_open:
            try:
                with self.taking():
                    output = next(rest, None)
            except Exception:
                yield from self._taken()
                raise
            self._is_open = output is not None
            yield from self._taken()
            if output is not None:
                yield output

    async def among_async(self, outputs: AsyncIterable[object]) -> AsyncIterator[object]:
        """The same, for an async callback."""
        rest = aiter(outputs)
        while self._is_open:
            output = raised = None
            try:
                with self.taking():
                    output = await anext(rest, None)
            except Exception as error:
                raised = error
            self._is_open = output is not None
            for request in self._taken():
                yield request
            if raised:
                raise raised
            if output is not None:
                yield output
