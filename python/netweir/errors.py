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


class FeedError(Exception):
    """A feed is cut short, is of another kind, or can be read in two ways."""


class CrawlFailed(Exception):
    """Raised by `Spider.run` when the crawl counts as failed. Its items have been written."""

    def __init__(self, message: str, stats: dict[str, Any]) -> None:
        super().__init__(message)
        self.stats = stats


class DropItem(Exception):
    """Raise it in a pipeline to leave the item out."""


class IgnoreRequest(Exception):
    """Raise it in a middleware to skip the request. Its errback is told, and it is no error."""


class CloseSpider(Exception):
    """Raise it to end the crawl. `reason` becomes the `finish_reason`."""

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
        self.reason = reason
