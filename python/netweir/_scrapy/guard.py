"""Holds each of Scrapy's downloads to the address rules: redirects, retries and robots.txt too.

What a URL shows is judged before the download. A name is judged by the addresses that the download
is about to connect to, so a second answer from the resolver cannot lead elsewhere.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import re
import urllib.parse
import urllib.request
from typing import TYPE_CHECKING, Any

from scrapy.exceptions import IgnoreRequest
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.endpoints import HostnameEndpoint

from netweir import _loading

if TYPE_CHECKING:
    from scrapy import Request

    from netweir import _native

_WEB = ("http://", "https://")


class AddressError(Exception):
    """The address rules forbid the download. Scrapy does not retry it."""


class Guard:
    def __init__(self, addresses: _native.Addresses, intake: _native.Intake) -> None:
        self._addresses, self._intake = addresses, intake
        #: Those with another scheme, such as a file, that the spider itself starts from.
        self._own_urls: set[str] = set()
        #: Whether a caller may have chosen a request's proxy.
        self.doubts_proxies = False

    def name(self, urls: list[str], domains: list[str] | None = None) -> None:
        self._addresses.name(domains or [], urls)
        self._own_urls.update(url for url in urls if not url.startswith(_WEB))

    def name_request(self, request: Request) -> None:
        proxy = _proxy_of(request)
        self.name([request.url, proxy] if proxy else [request.url])

    def stand_before(self, handlers: Any) -> None:
        """Pass every download of these handlers through the rules."""
        _watch_connections()
        if download := getattr(handlers, "download_request_async", None):
            handlers.download_request_async = functools.partial(self._guarded, download)
            return
        # Before Scrapy 2.14.
        deferring = handlers.download_request

        def awaitable(*args: Any) -> Any:
            return maybe_deferred_to_future(deferring(*args))

        handlers.download_request = lambda *args: deferred_from_coro(
            self._guarded(awaitable, *args)
        )

    async def _guarded(self, download: Any, request: Request, *others: Any) -> Any:
        unnamed = self._check(request)
        token = _download.set(unnamed)
        try:
            return await download(request, *others)
        except Exception:
            if unnamed and unnamed.refusal and not unnamed.connected:
                raise AddressError(unnamed.refusal) from None
            raise
        finally:
            _download.reset(token)
            if unnamed:
                unnamed.is_over = True

    def _check(self, request: Request) -> _Unnamed | None:
        """Refuse the request, or give what must judge its connection, if anything must."""
        if request.url in self._own_urls:
            return None
        try:
            url, named = request.url, self._is_named(request.url)
            if proxy := _proxy_of(request):
                url, named = proxy, self._is_own(proxy) or self._is_named(proxy)
            unnamed = None if named else _Unnamed(self._addresses, url)
        except ValueError as refusal:
            raise AddressError(refusal) from None
        if request.method != "GET" and not self._intake.commit():
            raise IgnoreRequest("another worker has taken the call over")
        return unnamed

    def _is_named(self, url: str) -> bool:
        if "\\" in urllib.parse.urlsplit(url).netloc:
            # It ends the host for the rules, as for a browser, but not for Scrapy.
            raise ValueError("the URL has a backslash in its host")
        return self._addresses.check(url)

    def _is_own(self, proxy: str) -> bool:
        """Whether the operator's environment has the proxy, or the project's code spells it out."""
        place = _place(proxy)
        if any(place == _place(own) for own in urllib.request.getproxies().values()):
            return True
        return not self.doubts_proxies and _is_in_code(place)


def _proxy_of(request: Request) -> str | None:
    proxy = request.meta.get("proxy")
    if not proxy:
        return None
    # Its scheme has no bearing on where it is.
    scheme, _, rest = str(proxy).rpartition("://")
    return f"{'https' if scheme == 'https' else 'http'}://{rest}"


def _place(url: str) -> str:
    return url.rpartition("://")[2].rpartition("@")[2].rstrip("/")


@functools.lru_cache(256)
def _is_in_code(place: str) -> bool:
    # The end of a longer host is another host: 110.0.0.5 does not spell 10.0.0.5.
    spelling = re.compile(rb"(?<![\w.:-])%b['\"/]" % re.escape(place.encode()))
    return any(map(spelling.search, _loading.current.sources.values()))


class _Unnamed:
    """A download from a host that the spider does not name."""

    def __init__(self, addresses: _native.Addresses, url: str) -> None:
        parts = urllib.parse.urlsplit(url)
        self._addresses, self._host = addresses, parts.hostname or ""
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._task = _current_task()
        self.is_over = False
        self.refusal: str | None = None
        self.connected = False

    def owns(self, port: int) -> bool:
        """Twisted's timers carry a download's context into other code, such as a pipeline's."""
        is_its_task = self._task is not None and self._task is _current_task()
        return not self.is_over and (port == self._port or is_its_task)

    def permits(self, address: str) -> bool:
        try:
            self._addresses.check_address(self._host, address)
        except ValueError as refusal:
            self.refusal = str(refusal)
            return False
        self.connected = True
        return True


def _current_task() -> object:
    loop = asyncio._get_running_loop()
    return loop and asyncio.current_task(loop)


_download: contextvars.ContextVar[_Unnamed | None] = contextvars.ContextVar(
    "download", default=None
)


class _Resolver:
    """Gives one of Twisted's endpoints only the addresses that it may connect to."""

    def __init__(self, inner: Any, download: _Unnamed) -> None:
        self._inner, self._download = inner, download

    def resolveHostName(self, receiver: Any, *args: Any, **keywords: Any) -> Any:  # noqa: N802
        class Sieve:
            resolutionBegan = staticmethod(receiver.resolutionBegan)  # noqa: N815
            resolutionComplete = staticmethod(receiver.resolutionComplete)  # noqa: N815

            @staticmethod
            def addressResolved(address: Any) -> None:  # noqa: N802
                if self._download.permits(address.host):
                    receiver.addressResolved(address)

        return self._inner.resolveHostName(Sieve, *args, **keywords)


@functools.cache
def _watch_connections() -> None:
    """Step in where Twisted's handlers connect, and where those built on asyncio do."""
    make = HostnameEndpoint.__init__
    connect = asyncio.SelectorEventLoop.sock_connect

    def make_endpoint(self: Any, *args: Any, **keywords: Any) -> None:
        make(self, *args, **keywords)
        if (download := _download.get()) and download.owns(self._port):
            resolver = _Resolver(self._reactor.nameResolver, download)
            # Twisted's releases ask one or the other.
            self._nameResolver, self._getNameResolverAndMaybeWarn = resolver, lambda _: resolver

    async def sock_connect(self: Any, sock: Any, address: Any) -> None:
        download = _download.get()
        is_its = download and isinstance(address, tuple) and download.owns(address[1])
        if download and is_its and not download.permits(address[0]):
            raise OSError(download.refusal)
        await connect(self, sock, address)

    HostnameEndpoint.__init__ = make_endpoint  # type: ignore[method-assign]
    asyncio.SelectorEventLoop.sock_connect = sock_connect  # type: ignore[method-assign]
