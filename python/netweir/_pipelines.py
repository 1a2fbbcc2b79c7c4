"""Item pipelines."""

from __future__ import annotations

from types import CoroutineType

from netweir import _values
from netweir._native import Notice, Request, run_steps
from netweir._steps import bound, is_async
from netweir.errors import CloseSpider, DropItem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
    from typing import Any

    from netweir._steps import Steps
    from netweir.spider import Spider


class PipelineChain:
    """The pipelines of one crawl. An item that does not come through becomes a `Notice`."""

    def __init__(self, pipelines: list[Any], spider: Spider) -> None:
        found = [getattr(pipeline, "process_item", pipeline) for pipeline in pipelines]
        stages = [stage for stage in found if callable(stage)]
        self._stages = [(bound(stage, 1, spider), _name(stage)) for stage in stages]
        self.is_async = any(map(is_async, stages))
        # A pipeline that stores items must see no more of them than `max_items` lets out.
        limit = spider.settings.max_items
        self._room = float("inf") if limit is None else limit - spider._crawl.stats()["items"]
        self._busy = 0

    def apply(self, outputs: Iterable[object]) -> Iterable[object]:
        """The outputs, with their items processed."""
        return self._apply(outputs) if self._stages else outputs

    def _apply(self, outputs: Iterable[object]) -> Iterator[object]:
        for output in outputs:
            if type(output) is Request or not _is_item(output):
                yield output
                continue
            if self._room <= 0:
                yield Notice.pause()
            result = run_steps(self._process(output))
            if type(result) is CoroutineType:
                result.close()
                raise TypeError("a pipeline that returns an awaitable must be an `async def`")
            yield result

    async def apply_async(self, outputs: AsyncIterable[object]) -> AsyncIterator[object]:
        """The same, where a callback or a pipeline is async."""
        import asyncio

        async for output in outputs:
            if not (self._stages and _is_item(output)):
                yield output
                continue
            while self._busy and self._room <= self._busy:
                await asyncio.sleep(0.005)
            if self._room <= 0:
                yield Notice.pause()
            result = run_steps(self._process(output))
            yield await result if type(result) is CoroutineType else result

    def _process(self, item: object) -> Steps:
        self._busy += 1
        maker = None
        try:
            for stage, name in self._stages:
                result = stage(item)
                if result is not item and hasattr(result, "__await__"):
                    result = yield result
                if result is None:
                    return Notice.dropped(item, f"{name} returned None")
                if result is not item:
                    item, maker = result, name
            if maker and not (_is_item(item) or isinstance(item, Request)):
                raise TypeError(f"{maker} must return one item, not a {type(item).__name__}")
        except DropItem as error:
            return Notice.dropped(item, str(error) or f"{name} raised DropItem")
        except CloseSpider:
            raise
        except Exception as error:
            return Notice.error(error)
        finally:
            self._busy -= 1
        self._room -= 1
        return item


def _is_item(output: object) -> bool:
    if isinstance(output, dict):
        return True
    return not isinstance(output, (Request, Notice)) and _values.is_item(output)


def _name(stage: object) -> str:
    return getattr(stage, "__qualname__", type(stage).__name__)
