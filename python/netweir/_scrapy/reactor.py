"""Runs Twisted's reactor as a part of our event loop, which stays the one thing that waits."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from scrapy.utils.misc import load_object
from scrapy.utils.reactor import install_reactor
from twisted.internet.asyncioreactor import AsyncioSelectorReactor

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from netweir._coroutines import Coroutines

MODULE = "twisted.internet.reactor"
_started: Any = None


def start(crawler: Crawler, coroutines: Coroutines) -> None:
    """Start the reactor that the first crawler asks for. Each crawler checks that it got it."""
    global _started  # noqa: PLW0603
    settings = crawler.settings
    if _started or not settings.getbool("TWISTED_REACTOR_ENABLED", True):
        return
    asyncio.set_event_loop(coroutines.loop)
    if MODULE not in sys.modules and settings["TWISTED_REACTOR"]:
        install_reactor(settings["TWISTED_REACTOR"])
    importlib.import_module(MODULE)
    reactor: Any = sys.modules[MODULE]
    if not isinstance(reactor, AsyncioSelectorReactor):
        _Guest(reactor, coroutines.loop)
    elif reactor._asyncioEventloop is not coroutines.loop:
        _move(reactor, coroutines.loop)
    resolver = max("TWISTED_DNS_RESOLVER", "DNS_RESOLVER", key=lambda name: _rank(settings, name))
    load_object(settings[resolver]).from_crawler(crawler, reactor=reactor).install_on_reactor()
    reactor.suggestThreadPoolSize(settings.getint("REACTOR_THREADPOOL_MAXSIZE"))
    reactor.startRunning(installSignalHandlers=False)
    coroutines.before_close.append(functools.partial(reactor.fireSystemEvent, "shutdown"))
    _started = reactor


def _move(reactor: Any, loop: asyncio.AbstractEventLoop) -> None:
    """A project that installs the asyncio reactor itself has given it a loop that nobody runs."""
    readers = reactor.getReaders()
    for reader in readers:
        reactor.removeReader(reader)
    reactor._asyncioEventloop = loop
    for reader in readers:
        reactor.addReader(reader)
    reactor._reschedule()


def _rank(settings: Any, name: str) -> int:
    return int(settings.getpriority(name)) if name in settings else -1


@contextlib.contextmanager
def entered() -> Iterator[None]:
    """For a call into Scrapy, which takes a running event loop to mean the asyncio reactor."""
    running = asyncio._get_running_loop()
    if _started and not isinstance(_started, AsyncioSelectorReactor):
        asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)


class _Guest:
    """A reactor of another kind. The loop waits inside it, and it watches the loop's descriptor."""

    def __init__(self, reactor: Any, loop: Any) -> None:
        self._reactor, self._loop, self._select = reactor, loop, loop._selector.select
        self.fileno = loop._selector.fileno
        loop._selector.select = self._wait
        reactor.addReader(self)

    def _wait(self, timeout: float | None) -> Any:
        with entered():
            self._reactor.runUntilCurrent()
            waits = [timeout, self._reactor.timeout(), 0 if self._loop._ready else None]
            self._reactor.doIteration(min((w for w in waits if w is not None), default=None))
        return self._select(0)

    def doRead(self) -> None:  # noqa: N802
        pass

    def connectionLost(self, reason: object) -> None:  # noqa: N802
        self._loop._selector.select = self._select

    def logPrefix(self) -> str:  # noqa: N802
        return "netweir"
