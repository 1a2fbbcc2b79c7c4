"""The exceptions that spiders and scripts meet."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir._native import Page


class FetchError(Exception):
    """What an errback is given. `kind` names the cause; a block also has its `page`."""

    def __init__(self, message: str, kind: str, page: Page | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.page = page
        self.status = page.status if page else None


class CrawlFailed(Exception):  # noqa: N818 - it names an outcome
    """Raised by `Spider.run` when the crawl counts as failed. Its items have been written."""

    def __init__(self, message: str, stats: dict[str, Any]) -> None:
        super().__init__(message)
        self.stats = stats
