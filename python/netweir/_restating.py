"""Asks an edited `start()` for its periodic requests, and takes nothing else from it."""

from __future__ import annotations

import copy
from collections.abc import Awaitable

from netweir import _building, _queueing, _values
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
        for output in _values.outputs(result):
            take(output)
        return found

    async def take_later(result: object) -> list[Request]:
        _queueing.taker.set(take)
        async for output in _values.async_outputs(result):
            take(output)
        return found

    before = _queueing.taker.set(take)
    try:
        result = _building.starter(twin)()
        is_async = _values.kind_of_result(result) == "async"
        return take_later(result) if is_async else take_all(result)
    finally:
        _queueing.taker.reset(before)
