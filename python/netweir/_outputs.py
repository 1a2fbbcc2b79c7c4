"""What comes out of a page, on its way through the spider middlewares and the pipelines.

The first middleware is nearest the engine: it sees a page first and the outputs last.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import AsyncIterable
from types import GeneratorType

from netweir import _values
from netweir._native import Notice
from netweir._queueing import Gathering
from netweir._steps import bound, hooks, is_async
from netweir._values import async_outputs
from netweir.errors import CloseSpider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterable, Iterator
    from typing import Any

    from netweir._native import Page, Request
    from netweir._pipelines import PipelineChain
    from netweir.item import Item

    Hook = Callable[..., Any]


class _Layer:
    """One middleware's hook on a stream of outputs, in the forms that it has."""

    def __init__(self, part: object, names: tuple[str, str], count: int, spider: object) -> None:
        found = [getattr(part, name) for name in names if hasattr(part, name)]
        forms = {is_async(hook): bound(hook, count, spider) for hook in found}
        self.plain, self.waiting = forms.get(False), forms.get(True)
        self.recover = hooks([part] if count == 2 else [], "process_spider_exception", 2, spider)

    def apply(self, outputs: Any, *page: Page) -> Any:
        """The outputs after this layer: async if they or the layer are."""
        waits = isinstance(outputs, AsyncIterable)
        if self.waiting and (waits or not self.plain):
            outputs = _waited(self.waiting, *page, async_outputs(outputs))
        elif self.plain and waits:
            outputs = _gathered(self.plain, page, outputs)
        elif self.plain:
            outputs = _lazily(self.plain, *page, outputs)
        for recover in self.recover:
            guard = _guarded_async if isinstance(outputs, AsyncIterable) else _guarded
            outputs = guard(outputs, recover, *page)
        return outputs


class OutputChain:
    """The spider middlewares and pipelines of one crawl."""

    def __init__(self, middlewares: list[object], pipelines: PipelineChain, spider: object) -> None:
        of_page = ("process_spider_output", "process_spider_output_async")
        of_start = ("process_start_requests", "process_start")
        self._inputs = hooks(middlewares, "process_spider_input", 1, spider)
        self._page_layers = [_Layer(part, of_page, 2, spider) for part in reversed(middlewares)]
        self._start_layers = [_Layer(part, of_start, 1, spider) for part in reversed(middlewares)]
        self._pipelines = pipelines

    def of_start(self, start: Hook) -> Any:
        """The outputs of `start()`."""
        outputs = _with_queued(lambda: _stream(start())) if self._start_layers else _stream(start())
        for layer in self._start_layers:
            outputs = layer.apply(outputs)
        return self._piped(outputs)

    def of_callback(self, result: Any) -> Any:
        """Outputs that no middleware sees: an errback's, or any callback's if there is none."""
        if type(result) is GeneratorType and not self._pipelines.is_async:
            return self._pipelines.apply(result)
        return self._piped(_stream(result))

    def of_page(
        self, page: Page, links: list[Request], extract: type[Item] | None, callback: Hook | None
    ) -> Any:
        """The links that the rules found, the rule's item, and what the callback gives."""
        notices: list[Notice] = []
        read = functools.partial(self._read, page, links, extract, callback, notices)
        if not self._page_layers:
            return self._piped(_after(notices, _caught(read)))
        outputs = _with_queued(read)
        # A feed gives notices among its outputs, and they are no middleware's business.
        aside = _aside_async if isinstance(outputs, AsyncIterable) else _aside
        outputs = aside(outputs, notices)
        for layer in self._page_layers:
            outputs = layer.apply(outputs, page)
        rejoined = _rejoined_async if isinstance(outputs, AsyncIterable) else _rejoined
        return self._piped(rejoined(outputs, notices))

    def _read(
        self,
        page: Page,
        links: list[Request],
        extract: type[Item] | None,
        callback: Hook | None,
        notices: list[Notice],
    ) -> Any:
        try:
            for hook in self._inputs:
                if inspect.iscoroutine(result := hook(page)):
                    result.close()
                    raise TypeError("process_spider_input cannot be async")
        except Exception as error:
            if isinstance(error, CloseSpider) or not callable(errback := page.request.errback):
                raise
            return _stream(errback(page.request, error))
        first = [*links, *_extracted(extract, page, notices)] if extract else links
        try:
            rest = _stream(callback(page, **page.cb_kwargs)) if callback else ()
        except Exception as error:
            rest = _raising(error)
        return _after(first, rest)

    def _piped(self, outputs: Any) -> Any:
        if self._pipelines.is_async or isinstance(outputs, AsyncIterable):
            return self._pipelines.apply_async(async_outputs(outputs))
        return self._pipelines.apply(outputs)


def _extracted(cls: type[Item], page: Page, notices: list[Notice]) -> Iterable[object]:
    if not cls._is_plain():
        return _values.outputs(cls.extract(page))
    item, problems, lack = cls._gather(page)
    notices += map(Notice.wrong_field, problems)
    if lack:
        notices.append(Notice.dropped(item, lack))
    return () if lack else (item,)


def _stream(result: object) -> Any:
    """A callback's result as an iterable or an async one."""
    if _values.kind_of_result(result) != "async":
        return _values.outputs(result)
    return async_outputs(result)


def _caught(make: Hook) -> Any:
    try:
        return make()
    except Exception as error:
        return _raising(error)


def _with_queued(make: Hook) -> Any:
    """The outputs that `make` gives, and among them the requests of `Spider.crawl`."""
    gathering = Gathering()
    with gathering.taking():
        outputs = _caught(make)
    among = gathering.among_async if isinstance(outputs, AsyncIterable) else gathering.among
    return among(outputs)


def _after(first: list[Any], rest: Any) -> Any:
    if not first:
        return rest
    join = _after_async if isinstance(rest, AsyncIterable) else itertools.chain
    return join(first, rest)


def _aside(outputs: Iterable[object], notices: list[Notice]) -> Iterator[object]:
    for output in outputs:
        if type(output) is Notice:
            notices.append(output)
        else:
            yield output


async def _aside_async(outputs: Any, notices: list[Notice]) -> AsyncIterator[object]:
    async for output in outputs:
        if type(output) is Notice:
            notices.append(output)
        else:
            yield output


def _rejoined(outputs: Iterable[object], notices: list[Notice]) -> Iterator[object]:
    try:
        for output in outputs:
            if notices:
                yield from _taken(notices)
            yield output
    except Exception:
        yield from notices
        raise
    yield from notices


async def _rejoined_async(outputs: Any, notices: list[Notice]) -> AsyncIterator[object]:
    try:
        async for output in outputs:
            for notice in _taken(notices):
                yield notice
            yield output
    except Exception:
        for notice in notices:
            yield notice
        raise
    for notice in notices:
        yield notice


def _taken(notices: list[Notice]) -> list[Notice]:
    taken, notices[:] = notices[:], []
    return taken


def _raising(error: Exception) -> Iterator[object]:
    yield from ()
    raise error


def _lazily(hook: Hook, *args: object) -> Iterator[object]:
    """Calls the hook on first use, so that its errors surface where a guard can see them."""
    yield from _values.outputs(hook(*args))


async def _waited(hook: Hook, *args: object) -> AsyncIterator[object]:
    """The same, for an async hook."""
    async for output in async_outputs(hook(*args)):
        yield output


async def _after_async(first: list[Any], rest: AsyncIterable[object]) -> AsyncIterator[object]:
    for output in first:
        yield output
    async for output in rest:
        yield output


async def _gathered(
    hook: Hook, page: tuple[Page, ...], outputs: AsyncIterable[object]
) -> AsyncIterator[object]:
    """A plain hook cannot wait, so it gets async outputs once they have all come."""
    gathered: list[object] = []
    rest: Iterable[object] = ()
    try:
        async for output in outputs:
            gathered.append(output)
    except Exception as error:
        rest = _raising(error)
    for output in _lazily(hook, *page, itertools.chain(gathered, rest)):
        yield output


def _recovered(error: Exception, recover: Hook, page: Page) -> Any:
    result = None if isinstance(error, CloseSpider) else recover(page, error)
    if result is None:
        raise error
    return result


def _guarded(outputs: Iterable[object], recover: Hook, *page: Page) -> Iterator[object]:
    try:
        yield from outputs
    except Exception as error:
        yield from _values.outputs(_recovered(error, recover, *page))


async def _guarded_async(outputs: Any, recover: Hook, *page: Page) -> AsyncIterator[object]:
    try:
        async for output in outputs:
            yield output
    except Exception as error:
        for output in _values.outputs(_recovered(error, recover, *page)):
            yield output
