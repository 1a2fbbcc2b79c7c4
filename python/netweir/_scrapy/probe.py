"""One page and what it leads to, for a caller who waits."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from scrapy import Request, signals
from scrapy.exceptions import DontCloseSpider, IgnoreRequest
from scrapy.spiders import CrawlSpider

from netweir import _values
from netweir._building import WrongArgumentsError

if TYPE_CHECKING:
    from scrapy import Spider
    from scrapy.crawler import Crawler

    from netweir import _native
    from netweir._scrapy.order import Order

#: With these a request writes to a file, or goes elsewhere than its URL says.
_OWNERS_META = ("proxy", "body_file", "ftp_local_filename", "download_handler")


class Probe:
    def __init__(self, order: Order, crawler: Crawler, intake: _native.Intake) -> None:
        assert order.probe
        self._asked, self._crawler, self._intake = order.probe, crawler, intake
        self._keywords = order.request
        meta = (order.request or {}).get("meta", {})
        for name in () if order.trusted else _OWNERS_META:
            if name in meta:
                raise WrongArgumentsError(f"meta {name!r} is refused: only the spider may set it")
        self._first_depth = meta["depth"] if isinstance(meta.get("depth"), int) else 0
        self._left: int | None = self._asked["max_requests"]
        #: Redirects and retries, which are no new requests.
        self._repeats: weakref.WeakSet[Request] = weakref.WeakSet()
        self._offsite: int | None = None
        self._request: Request | None = None
        self.is_scrapyrt: bool = self._asked["is_scrapyrt"]
        self.runs_start: bool = self._asked["start"]
        #: A request has been turned away for `max_requests`.
        self.is_spent = False

    def adopt(self, spider: Spider) -> None:
        """Make the caller's request, before anything is fetched."""
        if self._keywords is None:
            return
        keywords = {**self._keywords, "cookies": dict(self._keywords["cookies"])}
        for name in ("callback", "errback"):
            keywords[name] = keywords[name] and getattr(spider, keywords[name])
        try:
            request = Request(**keywords, flags=self._asked["flags"], dont_filter=True)
        except (TypeError, ValueError, LookupError) as error:
            raise WrongArgumentsError(f"Scrapy refuses the request: {error}") from None
        if self._asked["rules"] and not request.callback and isinstance(spider, CrawlSpider):
            for at, rule in enumerate(spider._rules):
                if rule.link_extractor.matches(request.url):
                    request = request.replace(callback=spider._callback, errback=spider._errback)
                    request.meta["rule"] = at
                    break
        self._request = request

    def watch(self) -> None:
        """Once the spider is open."""
        connect = self._crawler.signals.connect
        connect(self._scheduled, signals.request_scheduled)
        connect(self._duplicate, signals.request_dropped)
        connect(self._idle, signals.spider_idle)
        downloader: Any = self._crawler.engine.downloader
        fetch = downloader.fetch
        downloader.fetch = lambda *args: fetch(*args).addCallback(self._fetched)

    def take_request(self) -> Request | None:
        request, self._request = self._request, None
        if request and self._asked["modifies"]:
            request = self._crawler.spider.modify_realtime_request(request)  # type: ignore[union-attr]
        return request

    def level_of(self, response: Any) -> int | None:
        """The depth of a page, if the caller wants to know what came of each."""
        if not self._asked["by_level"]:
            return None
        request = getattr(response, "request", None)
        return self._depth_of(request) if request else 0

    def _depth_of(self, request: Request) -> int:
        return max(0, int(request.meta.get("depth", 0)) - self._first_depth)

    def _fetched(self, result: object) -> object:
        if isinstance(result, Request):
            self._repeats.add(result)
        return result

    def _scheduled(self, request: Request) -> None:
        # Scrapy's own receiver has run before this one.
        before, self._offsite = self._offsite, self._crawler.stats.get_value("offsite/filtered")
        if request in self._repeats:
            return
        depth = self._depth_of(request)
        if depth and self._asked["by_level"]:
            self._intake.found(depth - 1, f"{request.method} {request.url}")
        if depth < self._asked["depth"] and self._offsite != before:
            return
        if depth < self._asked["depth"] and self._left != 0:
            self._left = self._left and self._left - 1
            return
        self.is_spent = self._left == 0
        callback = getattr(request.callback, "__name__", "_")
        shown = {
            "url": request.url,
            "method": request.method,
            "callback": None if callback.startswith("_") else callback,
            "priority": max(-(2**31), min(int(request.priority), 2**31 - 1)),
            "depth": depth,
            "meta": plain({k: v for k, v in request.meta.items() if not str(k).startswith("_")}),
            "cb_kwargs": plain(request.cb_kwargs),
        }
        self._intake.unfollowed(shown)
        raise IgnoreRequest

    def _duplicate(self, request: Request) -> None:
        if self._left is not None and request not in self._repeats:
            self._left += 1

    def _idle(self) -> None:
        """The start requests have run their course, so the caller's own comes now."""
        try:
            request = self.take_request()
        except Exception as error:
            self._intake.raised(error, None, False)
            raise
        if request:
            self._crawler.engine.crawl(request)
            raise DontCloseSpider


def plain(value: Any, levels: int = 20) -> Any:
    """The value for JSON, with a `repr` in place of whatever has none."""
    if value is None or isinstance(value, (str, int, float, bytes)):
        return value
    if not levels:
        return "..."
    if isinstance(value, dict):
        return {str(name): plain(each, levels - 1) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each, levels - 1) for each in value]
    try:
        return plain(_values.simplify(value), levels - 1)
    except TypeError:
        return repr(value)
