"""A spider's `skip_error_pages`: Scrapy's way with a 404 or a 500."""

from __future__ import annotations

from netweir.errors import FetchError
from netweir.rules import as_list

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netweir._native import Page, Request
    from netweir.spider import Spider


class ErrorPages:
    """Both kinds of middleware. A 5xx is a failed download; a 4xx is an answer, and no error."""

    def __init__(self, spider: Spider) -> None:
        self._spider = spider

    def process_response(self, request: Request, page: Page) -> Page:
        if page.status >= 500:
            self._refuse(page)
        return page

    def process_spider_input(self, page: Page) -> None:
        if page.status >= 400:
            self._refuse(page)

    def process_spider_exception(self, page: Page, error: Exception) -> tuple[()] | None:
        if not (isinstance(error, FetchError) and error.page is page):
            return None
        self._spider.logger.info("status %d: skipped %s", page.status, page.url)
        return ()

    def _refuse(self, page: Page) -> None:
        handled = page.meta.get("handle_httpstatus_list", self._spider.handle_httpstatus_list)
        if not (page.meta.get("handle_httpstatus_all") or page.status in as_list(handled)):
            raise FetchError(f"the site answered with status {page.status}", "status", page)
