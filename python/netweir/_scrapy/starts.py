"""Decides where a crawl starts, on the spider's instance alone: its class is shared by calls."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from scrapy import Request, Spider
from scrapy.utils.defer import maybe_deferred_to_future

if TYPE_CHECKING:
    from netweir import _native
    from netweir._scrapy.guard import Guard
    from netweir._scrapy.order import Order
    from netweir._scrapy.probe import Probe
    from netweir._scrapy.tally import Tally


class Starts:
    def __init__(
        self, order: Order, crawl: _native.Crawl, guard: Guard, tally: Tally, probe: Probe | None
    ) -> None:
        self._order, self._crawl = order, crawl
        self._guard, self._tally, self._probe = guard, tally, probe

    def take_over(self, spider: Any) -> None:
        self._spider = spider
        # Scrapy has had `start` since 2.13.
        if hasattr(Spider, "start"):
            self._own, spider.start = spider.start, self._start
        else:
            self._own, spider.start_requests = spider.start_requests, self._start_requests

    def _given(self) -> Iterable[Request] | None:
        """The requests that take the place of the spider's own, if any do."""
        if self._order.is_trial:
            from netweir._scrapy import contracts

            return map(self._named, contracts.requests(self._spider, self._crawl))
        if self._probe and not self._probe.runs_start:
            return filter(None, [self._probe.take_request()])
        if self._order.start_urls is not None:
            return (Request(url, dont_filter=True) for url in self._order.start_urls)
        return None

    def _named(self, output: Any) -> Any:
        if isinstance(output, Request) and self._order.is_own_word:
            self._guard.name_request(output)
        return output

    async def _start(self) -> AsyncIterator[Any]:
        if (given := self._given()) is not None:
            for request in given:
                yield request
            return
        async for output in self._own():
            yield self._named(output)
            if self._probe and self._probe.is_spent:
                break
            if waiting := self._tally.wait_for_room():
                await maybe_deferred_to_future(waiting)

    def _start_requests(self) -> Iterator[Any]:
        if (given := self._given()) is not None:
            yield from given
            return
        for output in self._own():
            yield self._named(output)
            if self._probe and self._probe.is_spent:
                break
