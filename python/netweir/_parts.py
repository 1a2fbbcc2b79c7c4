"""A spider's pipelines and middlewares: making, opening and closing them."""

from __future__ import annotations

from collections.abc import Mapping

from netweir._downloads import DownloadChain
from netweir._error_pages import ErrorPages
from netweir._native import run_steps
from netweir._outputs import OutputChain
from netweir._pipelines import PipelineChain
from netweir._steps import hooks, settle
from netweir.rules import as_list

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir._steps import Steps
    from netweir.spider import Spider

_METHODS = {
    "pipelines": ["process_item", "open_spider", "close_spider"],
    "middlewares": ["process_request", "process_response", "process_exception"],
    "spider_middlewares": [
        "process_spider_input",
        "process_spider_output",
        "process_spider_output_async",
        "process_spider_exception",
        "process_start",
        "process_start_requests",
    ],
}


class Parts:
    """Those of one crawl."""

    def __init__(self, spider: Spider, with_pipelines: bool) -> None:
        pipelines = _make(spider, "pipelines") if with_pipelines else []
        downloader, of_spider = _make(spider, "middlewares"), _make(spider, "spider_middlewares")
        if spider.skip_error_pages:
            pages = ErrorPages(spider)
            downloader, of_spider = [pages, *downloader], [pages, *of_spider]
        self._spider = spider
        self._unopened = [*downloader, *of_spider, *pipelines]
        self._open: list[object] = []
        self.downloads = DownloadChain(downloader, spider)
        self.outputs = OutputChain(of_spider, PipelineChain(pipelines, spider), spider)
        #: Whether requests, responses, failures, a callback's outputs and its page have hooks.
        self.hooked = (*self.downloads.hooked, bool(pipelines or of_spider), bool(of_spider))

    def open(self) -> Any:
        """Run each `open_spider`. May give a coroutine."""
        return run_steps(self._opening())

    def close(self, reason: str | None) -> Any:
        """Run each `close_spider`, and with a reason `closed` too. May give a coroutine."""
        return run_steps(self._closing(reason))

    def _opening(self) -> Steps:
        try:
            for part in self._unopened:
                for hook in hooks([part], "open_spider", 0, self._spider):
                    yield from settle(hook())
                self._open.append(part)
        except Exception:
            yield from self._closing(None)
            raise

    def _closing(self, reason: str | None) -> Steps:
        """One that raises must not keep the others from writing out what they hold."""
        calls = hooks(self._open, "close_spider", 0, self._spider)
        if reason is not None:
            calls.append(lambda: self._spider.closed(reason))
        errors = []
        for call in calls:
            try:
                yield from settle(call())
            except Exception as error:
                errors.append(error)
        for earlier in errors[:-1]:
            self._spider.logger.error("close_spider raised", exc_info=earlier)
        if errors:
            raise errors[-1]


def _make(spider: Spider, attribute: str) -> list[Any]:
    listed = getattr(spider, attribute)
    if isinstance(listed, Mapping):
        # Scrapy's way: each has a number, and the lowest comes first.
        listed = sorted((p for p in listed if listed[p] is not None), key=listed.__getitem__)
    for part in (listed := as_list(listed)):
        if isinstance(part, type) and hasattr(part, "from_crawler"):
            raise TypeError(
                f"{part.__name__}.from_crawler is Scrapy's and is never called; "
                "do its work in open_spider(self, spider), or list an instance"
            )
    parts = [part() if isinstance(part, type) else part for part in listed]
    for part in parts:
        is_function = attribute == "pipelines" and callable(part)
        if not is_function and not any(hasattr(part, name) for name in _METHODS[attribute]):
            shown = repr(part) if isinstance(part, str) else type(part).__name__
            wanted = ", ".join(_METHODS[attribute])
            raise TypeError(f"{attribute} holds {shown}; list classes or objects with: {wanted}")
    return parts
