"""One crawl of a Scrapy spider, from its crawler's making to its outcome."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import signal
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import set_environ

from netweir import _process
from netweir._building import WrongArgumentsError
from netweir._scrapy import logs, reactor, settings, shortcuts, spiders
from netweir._scrapy.guard import Guard
from netweir._scrapy.jobdir import Jobdir
from netweir._scrapy.probe import Probe, plain
from netweir._scrapy.starts import Starts
from netweir._scrapy.tally import Tally

if TYPE_CHECKING:
    from netweir import _native
    from netweir._coroutines import Coroutines
    from netweir._scrapy.order import Order

#: Seconds between two looks at the stats, and at whether the crawl must stop.
_TICK = 0.05
_BAD_ENDS = ("closespider_errorcount", "memusage_exceeded")


class Run:
    """To the event loop it is the sink of one long callback."""

    def __init__(
        self,
        order: Order,
        intake: _native.Intake,
        addresses: _native.Addresses,
        crawl: _native.Crawl,
    ) -> None:
        self._order, self._intake, self._crawl = order, intake, crawl
        if order.is_trial and order.trusted:
            os.environ["SCRAPY_CHECK"] = "true"
        shortcuts.install()
        cls = spiders.in_file(order.file).get(order.spider)
        if cls is None:
            raise LookupError(f"{order.file} has no spider named {order.spider!r}")
        self._crawler = crawler = Crawler(cls, settings.of_order(order))
        self._guard = Guard(addresses, intake)
        self._probe = Probe(order, crawler, intake) if order.probe else None
        self._tally = Tally(crawler, intake, self._probe)
        self._starts = Starts(order, crawl, self._guard, self._tally, self._probe)
        self._make_spider = crawler._create_spider
        crawler._create_spider = self._spider  # type: ignore[method-assign]
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._closed, signals.spider_closed)
        self._is_open = self._is_closing = self._has_exited = False
        self._reason = "shutdown"
        self._jobdir: Jobdir | None = None
        self._timer: asyncio.TimerHandle | None = None

    def start(self, coroutines: Coroutines) -> None:
        self._coroutines = coroutines
        coroutines.add(self._run(), self, self._crawl)  # type: ignore[arg-type]

    async def _run(self) -> None:
        crawler, loop = self._crawler, self._coroutines.loop
        self._adopt_settings()
        reactor.start(crawler, self._coroutines)
        self._timer = loop.call_later(_TICK, self._tick)
        with _gentle_interrupts(loop) if self._order.trusted else contextlib.nullcontext():
            if not crawler.settings.getbool("TWISTED_REACTOR_ENABLED", True):
                await crawler.crawl_async(**self._order.args)
                return
            with reactor.entered():
                crawling = crawler.crawl(**self._order.args)
            await crawling.asFuture(loop)

    def is_overdue(self) -> bool:
        return False

    def finish(self, result: object) -> None:
        try:
            if self._jobdir:
                self._jobdir.close(self._reason, plain(self._crawler.stats.get_value("start_time")))
            is_error = self._send_stats().get("finish_reason_error")
            self._intake.closed(self._reason, bool(is_error or self._reason in _BAD_ENDS))
        finally:
            self._leave()

    def fail(self, error: BaseException) -> None:
        self._leave()
        if not self._has_exited:
            self._intake.refuse(error)
        if self._jobdir and not self._is_open:
            self._jobdir.close("not_started")

    def take_exit(self, error: SystemExit) -> bool:
        """End the crawl on the spot if its code called `sys.exit`, as Scrapy's process would."""
        owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
        is_own = any(getattr(each, "crawler", None) is self._crawler for each in owners)
        if self._order.is_awaited and not is_own:
            return False
        self._send_stats()
        self._intake.closed("SystemExit", bool(error.code))
        self._has_exited = True
        return True

    def _leave(self) -> None:
        if self._timer:
            self._timer.cancel()
        logs.end(self._crawler, self._crawl)

    def _adopt_settings(self, *, goes_on: bool = False) -> None:
        own = self._crawler.settings
        level = logs.begin(self._crawler, self._crawl, self._order)
        self._intake.adopt(level, settings.texts(own), goes_on)

    def _spider(self, /, **args: Any) -> Spider:
        order = self._order
        cls: Any = self._crawler.spidercls
        try:
            with set_environ(SCRAPY_CHECK="true") if order.is_trial else contextlib.nullcontext():
                spider = self._make_spider(**args)
        except TypeError as error:
            if traceback.extract_tb(error.__traceback__)[-1].name == "from_crawler" and (
                "argument" in str(error)
            ):
                raise WrongArgumentsError(f"spider {order.spider}: {error}") from None
            raise
        # `from_crawler` may have changed them.
        if (folder := self._crawler.settings["JOBDIR"]) and not (order.trusted or order.is_awaited):
            self._jobdir = Jobdir(folder, self._intake.last_start())
        self._adopt_settings(goes_on=bool(self._jobdir and self._jobdir.goes_on))
        self._guard.name(spiders.urls_of(cls), spiders.written(cls, "allowed_domains"))
        if order.is_own_word:
            self._guard.name(spiders.own_urls(spider), spiders.written(spider, "allowed_domains"))
        if order.trusted:
            asked = [order.args, order.settings, (order.request or {}).get("url")]
            self._guard.name(spiders.urls_in(settings.text_of(asked)))
        else:
            self._guard.doubts_proxies = any("prox" in name.lower() for name in order.args)
        if self._probe:
            self._probe.adopt(spider)
        self._starts.take_over(spider)
        return spider

    def _opened(self) -> None:
        try:
            self._guard.stand_before(self._crawler.engine.downloader.handlers)
            self._tally.watch()
            if self._probe:
                self._probe.watch()
        except Exception as error:
            # Scrapy would log it, and then crawl without the address rules.
            self._crawler.engine.pause()
            self._intake.refuse(error)
        self._is_open = True

    def _closed(self, reason: object) -> None:
        self._reason = str(reason)

    def _tick(self) -> None:
        self._timer = self._coroutines.loop.call_later(_TICK, self._tick)
        reason = self._intake.asked_to_stop()
        if not self._is_open:
            return
        with reactor.entered():
            self._send_stats()
            self._tally.go_on_if_room()
            if reason and not self._is_closing:
                self._is_closing = True
                self._close(reason)

    def _close(self, reason: str) -> None:
        engine: Any = self._crawler.engine
        close = getattr(engine, "close_spider_async", None)
        if close is None:  # Before Scrapy 2.14.
            if engine.spider:
                engine.close_spider(engine.spider, reason)
        elif self._crawler.settings["JOBDIR"] or "mode" not in inspect.signature(close).parameters:
            # A download that is dropped would be missing from the queue in a JOBDIR.
            deferred_from_coro(close(reason=reason))
        else:
            deferred_from_coro(close(reason=reason, mode="fast"))

    def _send_stats(self) -> dict[str, Any]:
        stats = self._crawler.stats.get_stats()
        self._intake.set_stats(plain(stats))
        return stats


@contextlib.contextmanager
def _gentle_interrupts(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Have the first Ctrl-C raised between two callbacks: inside one, Twisted would swallow it."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    caught = [each for each in numbers if signal.getsignal(each) is _process.interrupt]

    def restore() -> None:
        for number in caught:
            signal.signal(number, _process.interrupt)

    def interrupt(number: int, _: object) -> None:
        restore()
        loop.call_soon_threadsafe(signal.default_int_handler, number, None)

    for number in caught:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        restore()
