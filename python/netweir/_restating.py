"""Asks an edited `start()` for its periodic requests, and takes nothing else from it."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterable, Awaitable, Iterable
from typing import Any

from netweir import _building, _queueing
from netweir._native import Request
from netweir.spider import Spider


def periodic_requests(spider: Spider) -> list[Request] | Awaitable[list[Request]]:
    """It runs on a copy of the spider, so that it cannot reset `state`."""
    twin, found = copy.copy(spider), []
    twin._state = copy.deepcopy(vars(spider).get("_state", {}))

    def take(output: object) -> bool:
        if isinstance(output, Request) and output.crawl_period:
            found.append(output)
        return True

    def take_all(result: object) -> list[Request]:
        for output in result if isinstance(result, Iterable) else [result]:
            take(output)
        return found

    async def take_later(result: Any) -> list[Request]:
        _queueing.taker.set(take)
        if not isinstance(result, AsyncIterable):
            return take_all(await result)
        async for output in result:
            take(output)
        return found

    before = _queueing.taker.set(take)
    try:
        result = _building.starter(twin)()
        is_async = isinstance(result, (AsyncIterable, Awaitable))
        return take_later(result) if is_async else take_all(result)
    finally:
        _queueing.taker.reset(before)
