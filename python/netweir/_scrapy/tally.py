"""Tells the engine what a crawler does: its items, pages and errors."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred, succeed

from netweir import _logs
from netweir._scrapy.guard import AddressError

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

    from netweir import _native
    from netweir._scrapy.probe import Probe

#: The statuses with which a site turns a crawler away.
_BLOCKS = (401, 403, 407, 429, 451)
#: Our kinds of failed download, by a word in the name of Scrapy's or Twisted's exception.
_KINDS = {
    "Timeout": "timeout",
    "TimedOut": "timeout",
    "Resolve": "dns",
    "DNS": "dns",
    "Connect": "connection",
    "Tunnel": "proxy",
    "DataLoss": "incomplete",
}


class Tally:
    def __init__(self, crawler: Crawler, intake: _native.Intake, probe: Probe | None) -> None:
        self._crawler, self._intake, self._probe = crawler, intake, probe
        self._first: weakref.ref[Response] | None = None
        self._waiting: list[Deferred[None]] = []
        crawler.signals.connect(self._scraped, signals.item_scraped)
        crawler.signals.connect(self._dropped, signals.item_dropped)
        crawler.signals.connect(self._item_error, signals.item_error)
        crawler.signals.connect(self._raised, signals.spider_error)

    def watch(self) -> None:
        """Once the spider is open. No signal tells of a request that has failed for good."""
        scraper: Any = self._crawler.engine.scraper
        enqueue = scraper.enqueue_scrape

        def counted(result: Any, request: Request, *others: Any) -> Any:
            goes_on = self._count(result, request)
            return enqueue(result, request, *others) if goes_on else succeed(None)

        scraper.enqueue_scrape = counted

    def wait_for_room(self) -> Deferred[None] | None:
        """Holds the crawl while nobody takes its batches."""
        if self._intake.has_room():
            return None
        self._crawler.engine.pause()
        self._waiting.append(Deferred())
        return self._waiting[-1]

    def go_on_if_room(self) -> None:
        if self._waiting and self._intake.has_room():
            waiting, self._waiting = self._waiting, []
            self._crawler.engine.unpause()
            for each in waiting:
                each.callback(None)

    def _count(self, result: Any, request: Request) -> bool:
        if isinstance(result, Response):
            self._first = self._first or weakref.ref(result)
            if result.status not in _BLOCKS or self._handles(result.status, request):
                return self._intake.page(result.status)
            message = f"the site blocked the request with status {result.status}"
            self._intake.failed("blocked", message, request.url)
        elif isinstance(result.value, IgnoreRequest):
            if "robots.txt" not in str(result.value):
                self._intake.ignored()
        elif isinstance(result.value, AddressError):
            self._intake.failed("address", str(result.value), request.url)
        elif not isinstance(result.value, CloseSpider):
            name, message, _ = _logs.describe(result.value)
            kind = next((kind for word, kind in _KINDS.items() if word in name), name)
            self._intake.failed(kind, message, request.url)
        return True

    def _handles(self, status: int, request: Request) -> bool:
        settings = self._crawler.settings
        allowed = map(int, settings.getlist("HTTPERROR_ALLOWED_CODES"))
        allowed = getattr(self._crawler.spider, "handle_httpstatus_list", allowed)
        takes_all = request.meta.get("handle_httpstatus_all")
        return bool(takes_all or settings.getbool("HTTPERROR_ALLOW_ALL")) or (
            status in request.meta.get("handle_httpstatus_list", allowed)
        )

    def _scraped(self, item: object, response: Any) -> Any:
        try:
            probe = self._probe
            fields = item if probe and probe.is_scrapyrt else _exported(item)
            self._intake.item(fields, probe.level_of(response) if probe else None)
        except Exception as error:
            message = f"an item was left out: {error}"
            self._crawler.spider.logger.error("%s", message)  # type: ignore[union-attr]
            self._intake.error("invalid_item", message, _url_of(response))
        waiting = self.wait_for_room()
        return waiting and _awaited(waiting)

    def _dropped(self, item: object, response: Any, exception: Exception) -> None:
        # As Scrapy's JSON encoder shows a response. An errback's item comes with a failure instead.
        shown = repr(response)
        if isinstance(response, Response):
            shown = f"<{type(response).__name__} {response.status} {response.url}>"
        self._intake.dropped(item, str(exception), _url_of(response), shown)

    def _item_error(self, response: Any, failure: Any) -> None:
        kind, message, _ = _logs.describe(failure.value)
        self._intake.error(kind, message, _url_of(response))

    def _raised(self, failure: Any, response: Any) -> None:
        if response is None or isinstance(response, Response):
            is_first = (
                response is not None and self._first is not None and self._first() is response
            )
            self._intake.raised(failure.value, _url_of(response), is_first)
        else:
            # An errback's, whose request has been counted as failed.
            self._item_error(response, failure)


def _exported(item: object) -> object:
    """The item as Scrapy's feeds have it, with each field's `serializer` applied."""
    if type(item) is dict or not ItemAdapter.is_item(item):
        return item
    adapter = ItemAdapter(item)
    serializers = {name: adapter.get_field_meta(name).get("serializer") for name in adapter}
    return {name: how(adapter[name]) if how else adapter[name] for name, how in serializers.items()}


async def _awaited(waiting: Deferred[None]) -> None:
    await maybe_deferred_to_future(waiting)


def _url_of(source: Any) -> str | None:
    """Of a response, or of the request that a failure is for."""
    return getattr(source, "url", None) or getattr(getattr(source, "request", None), "url", None)
