"""The class that every spider extends."""

from __future__ import annotations

import functools
import logging
import os
import sys
import types

from netweir import _logs, _native, _queueing
from netweir.errors import CrawlFailed, FeedError
from netweir.rules import as_iterable, as_list
from netweir.settings import Settings
from netweir.stats import Stats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence
    from typing import Any, TypeVar

    from netweir.contracts import Contract
    from netweir.expect import Expect
    from netweir.login import Login
    from netweir.rates import CrawlRate
    from netweir.rules import Follow, Patterns
    from netweir.starts import UrlFeed, Urls

    AnySpider = TypeVar("AnySpider", bound="Spider")


class _EitherMethod:
    """A method that can be called on the class too, which then makes an instance."""

    def __init__(self, method: Callable[..., dict[str, Any]]) -> None:
        self._method = method

    def __get__(self, spider: object, cls: type) -> Callable[..., dict[str, Any]]:
        return types.MethodType(self._method, cls if spider is None else spider)


class Spider:
    """Says where a crawl starts and what to do with its pages."""

    name: str = ""
    start_urls: Iterable[str | Urls | UrlFeed] = ()
    allowed_domains: Iterable[str] = ()
    #: False keeps it, under the service, to addresses that are public or allowed by the operator.
    names_hosts: bool = True
    settings: Settings = Settings()
    rules: Sequence[Follow] = ()
    pipelines: Iterable[Any] = ()
    middlewares: Iterable[Any] = ()
    spider_middlewares: Iterable[Any] = ()
    contracts: Sequence[type[Contract]] = ()
    #: Sitemaps, indexes of them, or robots.txt files that name them.
    sitemap_urls: Iterable[str] = ()
    #: Patterns and callbacks. A page goes to the first whose pattern its URL has.
    sitemap_rules: Sequence[tuple[Any, Any]] = ()
    #: Patterns for the sitemaps of an index that are to be read.
    sitemap_follow: Patterns = ()
    sitemap_alternate_links: bool = False
    expect: Expect | None = None
    login: Login | None = None
    handle_httpstatus_list: Collection[int] = ()
    #: Keeps pages with any other status of 400 or more from the callbacks, as Scrapy does.
    skip_error_pages: bool = False
    #: Whether this run goes on from an earlier attempt.
    resumed: bool = False

    #: What the constructor was given, by which a checkpoint knows its crawl.
    _arguments: tuple[object, ...] = ()
    _crawl_rate: CrawlRate | None = None
    #: Whether `_call_back` must see every page.
    _adapts = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Not inherited: a subclass would otherwise clash with its parent.
        cls.name = vars(cls).get("name") or cls._default_name()

    @classmethod
    def _default_name(cls) -> str:
        return cls.__name__

    def __new__(cls: type[AnySpider], *args: Any, **named: Any) -> AnySpider:
        spider = super().__new__(cls)
        if args or named:
            spider._arguments = (*enumerate(args), *sorted(named.items()))
        return spider

    def __init__(self, name: str | None = None, **args: Any) -> None:
        """Each argument becomes an attribute."""
        if name:
            self.name = name
        for attribute, value in args.items():
            setattr(self, attribute, value)

    def start(self) -> Any:
        """Give the first requests. By default, one for each of `start_urls` and `sitemap_urls`."""
        for url in as_iterable(self.start_urls):
            if type(url) is not str and hasattr(url, "_requests"):
                yield from url._requests(self)
            # Lists of URLs are often the lines of a file.
            elif text := str(url).strip("\ufeff \t\r\n"):
                yield _native.Request._unchecked(text)
        for url in as_list(self.sitemap_urls):
            yield _native.Request(str(url).strip(), self._parse_sitemap)

    start_requests = on_start = start

    def crawl(self, url: str, callback: Any = None, **options: Any) -> None:
        """Queue a request without `yield`. It takes `Request`'s keywords, and fulmar's."""
        _queueing.queue(self._crawl, _queueing.request(url, {"callback": callback, **options}))

    def _call_back(self, callback: Callable[..., Any], page: Any, /, **cb_kwargs: Any) -> Any:
        """Give a page to its callback."""
        return callback(page, *cb_kwargs.pop(_queueing.POSITIONAL, ()), **cb_kwargs)

    def _trial(self) -> Any:
        """What stands in for `start` when pages are only tried: those of the contracts."""
        from netweir import _checking

        return _checking.requests(self)

    def parse(self, page: _native.Page, *args: Any, **cb_kwargs: Any) -> Any:
        """Read a page whose request names no callback."""
        hint = "; name one of its sitemap_rules' callbacks" if self.sitemap_rules else ""
        raise NotImplementedError(f"spider {self.name} has neither a parse method nor rules{hint}")

    def sitemap_filter(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Choose among a sitemap's entries, each a dict with `loc` and perhaps `lastmod`."""
        return entries

    def _parse_sitemap(self, page: _native.Page) -> None:
        """As a request's callback, has the engine read its page as a sitemap."""
        raise TypeError("_parse_sitemap cannot be called; give it as a request's callback")

    def _parse_url_feed(self, page: _native.Page) -> Iterable[_native.Request]:
        if page.status >= 300:
            raise FeedError(f"the list of URLs has status {page.status}")
        lines = (line.strip("\ufeff \t") for line in page.text.splitlines())
        return map(_native.Request._unchecked, filter(None, lines))

    def closed(self, reason: str) -> Any:
        """Run once, when the crawl has ended."""

    @functools.cached_property
    def logger(self) -> logging.Logger:
        """Writes to the crawl's log."""
        return logging.getLogger(self.name)

    def log(self, message: object, level: int = logging.DEBUG, **options: Any) -> None:
        """Scrapy's short way to `logger`."""
        self.logger.log(level, message, **options)

    @functools.cached_property
    def stats(self) -> Stats:
        """The crawl's figures."""
        return Stats(self._crawl)

    @property
    def state(self) -> Any:
        """A dict that survives a resume."""
        self._crawl.use_state()
        return vars(self).setdefault("_state", {})

    @state.setter
    def state(self, state: object) -> None:
        self._crawl.use_state()
        self._state = state

    @functools.cached_property
    def _crawl(self) -> _native.Crawl:
        """The engine's handle. This one serves a spider that is not crawling, as in a unit test."""
        return _native.Crawl()

    @_EitherMethod
    def run(
        self, output: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> dict[str, Any]:
        """Crawl, and return the stats. Items are added to `output`, or else printed.

        Raises `CrawlFailed` if the crawl counts as failed.
        """
        from netweir._process import whole_imports

        # Relative paths in the settings start at the root of this file's project.
        file = getattr(sys.modules.get(self.__module__), "__file__", None) or ""
        file = file and os.path.realpath(file)
        arguments = _lasting(self._arguments) if getattr(self.settings, "checkpoint", None) else ""
        with _logs.captured(), whole_imports():
            stats, reason, error = _native.run(self, self.name, file, output, overwrite, arguments)
        stats["finish_reason"] = reason
        if reason == "interrupted":
            raise KeyboardInterrupt
        if error:
            raise CrawlFailed(error, stats)
        return stats


def _lasting(value: object) -> str:
    """Plain data as text that every run agrees on. Of any other object, only the type."""
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_lasting, value))}]"
    if isinstance(value, (set, frozenset, dict)):
        members = value.items() if isinstance(value, dict) else value
        return f"{{{','.join(sorted(map(_lasting, members)))}}}"
    is_plain = value is None or isinstance(value, (str, bytes, int, float, os.PathLike))
    return repr(value) if is_plain else type(value).__name__
