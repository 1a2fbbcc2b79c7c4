"""The spider and the page that fulmar's scripts expect."""

from __future__ import annotations

import functools
import os
import sys

from netweir.errors import FetchError
from netweir.rates import CrawlRate
from netweir.rules import as_list
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from netweir._native import Page

__all__ = ["BaseSpider", "CrawlRate", "FulmarPage"]


class BaseSpider(Spider):
    """A spider that is named after its file, and whose callbacks get only good pages."""

    _adapts = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "on_result") and _on_result not in as_list(cls.pipelines):
            cls.pipelines = [*as_list(cls.pipelines), _on_result]

    @classmethod
    def _default_name(cls) -> str:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        return os.path.basename(file).removesuffix(".py") if file else cls.__name__

    def crawl(self, url: str, callback: Any = None, **options: Any) -> None:
        """Queue a request. Its `priority` is 2 unless it says otherwise."""
        options.setdefault("priority", 2)
        # Empty data makes no POST.
        options["data"] = options.get("data") or None
        if options.get("taskid") is None and hasattr(self, "get_taskid"):
            options["taskid"] = self.get_taskid({"url": url, **options})
        super().crawl(url, callback, **options)

    def _call_back(self, callback: Callable[..., Any], page: Any, /, **cb_kwargs: Any) -> Any:
        if (page.status == 304 or page.status >= 400) and not _handles(self, page):
            self.logger.warning("status %d: the callback was skipped for %s", page.status, page.url)
            return None
        result = super()._call_back(callback, FulmarPage(page), **cb_kwargs)
        return None if type(result) is dict and not result else result


def _on_result(item: object, spider: Any) -> object:
    spider.on_result(item)
    return item


def _handles(spider: Spider, page: Page) -> bool:
    listed = [*as_list(spider.handle_httpstatus_list), *page.meta.get("handle_httpstatus_list", ())]
    return page.status in listed or bool(page.meta.get("handle_httpstatus_all"))


class FulmarPage:
    """A `Page` that has fulmar's names too."""

    def __init__(self, page: Page) -> None:
        self._page = page

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_page"), name)

    def __repr__(self) -> str:
        return repr(self._page)

    @property
    def status_code(self) -> int:
        return self._page.status

    @property
    def orig_url(self) -> str:
        """The URL that was asked for, before any redirect."""
        return self._page._first_url

    @property
    def content(self) -> bytes:
        return self._page.body

    @property
    def time_cost(self) -> float:
        """The seconds that the site took to answer."""
        return self._page._latency

    @property
    def js_script_result(self) -> Any:
        return self._page.js_result

    @property
    def encoding(self) -> str:
        """Assign to it to read the page in another."""
        return self._page.encoding

    @encoding.setter
    def encoding(self, encoding: str) -> None:
        self._page = self._page.replace(encoding=encoding)
        for name in ("json", "page_lxml"):
            vars(self).pop(name, None)

    @functools.cached_property
    def cookies(self) -> dict[str, str]:
        """The request's own, and those that this response set."""
        lines = self._page.headers.getlist("set-cookie")
        pairs = (line.partition(";")[0].partition("=") for line in lines)
        return self._page.request.cookies | {
            name.strip(): value.strip() for name, equals, value in pairs if equals
        }

    @functools.cached_property
    def json(self) -> Any:
        """The body as data, or None if it is not JSON."""
        try:
            return self._page.json()
        except ValueError:
            return None

    @functools.cached_property
    def page_lxml(self) -> Any:
        """The page as an `lxml.html` tree."""
        try:
            import lxml.html  # type: ignore[import-untyped]
        except ImportError:
            raise ImportError("page_lxml needs lxml; pip install lxml, or use .xpath()") from None
        # As bytes, since lxml refuses text that declares an encoding.
        parser = lxml.html.HTMLParser(encoding="utf-8")
        return lxml.html.fromstring(self._page.text.strip().encode() or b"<html/>", parser=parser)

    @property
    def error(self) -> str | None:
        return None if self.ok else f"status {self.status_code}"

    @property
    def ok(self) -> bool:
        return self.status_code < 400

    def isok(self) -> bool:
        return self.ok

    __bool__ = isok

    def raise_for_status(self) -> None:
        if self.error:
            raise FetchError(f"{self.error} from {self._page.url}", "status", self._page)
