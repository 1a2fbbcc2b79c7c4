"""Spiders that read an XML feed node by node, or a CSV feed row by row."""

from __future__ import annotations

import functools
from types import GeneratorType

from netweir import _native
from netweir._native import Notice
from netweir._steps import is_async
from netweir._values import async_outputs, kind_of_result, outputs
from netweir.errors import CloseSpider, FeedError
from netweir.rules import as_list, is_on
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any

    from netweir._native import Page, Selector


class _FeedSpider(Spider):
    """Calls back once for each record of a feed. What goes wrong with one costs no other."""

    #: Overrides what the feed and its server say.
    encoding: str | None = None

    def adapt_response(self, page: Page) -> Page:
        """Change the page before it is read. A gzip file has been opened by now."""
        return page

    def process_results(self, page: Page, results: list[Any]) -> Any:
        """Change what came of one record."""
        return results

    def _read(self, page: Page, callback: Callable[..., Any], cb_kwargs: dict[str, Any]) -> Any:
        if page.status >= 300 and page.status not in as_list(self.handle_httpstatus_list):
            raise FeedError(f"the feed has status {page.status}")
        page = _native.unzipped(page, self.settings.max_response_size)
        if self.encoding:
            page = page.replace(encoding=self.encoding)
        page = self.adapt_response(page)
        if not isinstance(page, _native.Page):
            raise TypeError(f"adapt_response must return a page, not a {type(page).__name__}")
        own = getattr(self.process_results, "__func__", None) is not _FeedSpider.process_results
        process = self.process_results if own else None
        each = _each_async if is_async(callback) or is_async(process) else _each
        call = functools.partial(callback, **cb_kwargs) if cb_kwargs else callback
        return each(page, self._records(page), call, process)

    def _records(self, page: Page) -> Iterable[Any]:
        raise NotImplementedError


class XMLFeedSpider(_FeedSpider):
    """Calls `parse_node` with each `itertag` element of its pages."""

    itertag: str = "item"
    #: "iternodes" and "xml" both read one node at a time. "html" parses the whole page as HTML.
    iterator: str = "iternodes"
    #: Prefixes and their URIs, for `itertag` and for queries on the nodes.
    namespaces: Sequence[tuple[str, str]] | Mapping[str, str] = ()

    def parse(self, page: Page, *args: Any, **cb_kwargs: Any) -> Any:
        """Read the page as a feed."""
        _require(self, XMLFeedSpider.parse_node)
        return self._read(page, self.parse_node, cb_kwargs)

    def parse_node(self, page: Page, node: Selector) -> Any:
        """Give the items and requests of one node."""
        raise NotImplementedError

    def _records(self, page: Page) -> Iterable[Any]:
        if self.iterator in ("iternodes", "xml"):
            return _native.Nodes(page, self.itertag, list(dict(self.namespaces or ()).items()))
        if self.iterator != "html":
            raise ValueError(
                f'iterator must be "iternodes", "xml" or "html", not {self.iterator!r}'
            )
        nodes = _native.parse(page.text).xpath("//*[name() = $tag]", tag=self.itertag.lower())
        if not nodes:
            raise FeedError(f"the page has no <{self.itertag}> element; see itertag")
        return nodes


class CSVFeedSpider(_FeedSpider):
    """Calls `parse_row` with each row of its pages, as a dict."""

    #: By default a comma, semicolon, tab or bar, whichever the feed uses.
    delimiter: str | None = None
    quotechar: str | None = None
    #: The names of the columns, for a feed that has no header.
    headers: Sequence[str] | None = None
    #: The line of the header, from 1. By default it is the first that is no title.
    header_line: int | None = None
    #: Whether a last row of totals is a row like the others.
    keep_totals: bool = False
    #: Whether a row of units under the header is one too.
    keep_units: bool = False

    def parse(self, page: Page, *args: Any, **cb_kwargs: Any) -> Any:
        """Read the page as a feed."""
        _require(self, CSVFeedSpider.parse_row)
        return self._read(page, self.parse_row, cb_kwargs)

    def parse_row(self, page: Page, row: dict[str, str]) -> Any:
        """Give the items and requests of one row."""
        raise NotImplementedError

    def _records(self, page: Page) -> Iterable[Any]:
        # Each may have come as text, from the command line.
        headers = self.headers.split(",") if isinstance(self.headers, str) else self.headers
        names = [*headers] if headers else None
        if names and len(set(filter(None, names))) < len([*filter(None, names)]):
            raise ValueError(f"headers has a name twice: {names}")
        line = str(self.header_line or "")
        if line and not (line.isdecimal() and int(line) > 0):
            raise ValueError(f"header_line must be a line number, from 1, not {line!r}")
        delimiter = _character("delimiter", self.delimiter) if self.delimiter else None
        quote = _character("quotechar", self.quotechar or '"')
        header_line = int(line) if line else None
        keeps = is_on(self.keep_totals), is_on(self.keep_units)
        rows = _native.Rows(page, delimiter, quote, names, header_line, *keeps)
        if rows.title:
            self.logger.info("%s: passed over %s above the header", page.url, rows.title)
        match rows.units:
            case (number, True):
                self.logger.info("%s: passed over the units on line %d", page.url, number)
            case (number, False):
                note = "%s: line %d may be units, and is given as a row (see keep_units)"
                self.logger.warning(note, page.url, number)
        match rows.totals:
            case (number, True):
                self.logger.info("%s: passed over the totals on line %d", page.url, number)
            case (number, False):
                note = "%s: line %d is labelled as totals but adds up no column, so it is a row"
                self.logger.warning(note, page.url, number)
        return rows


def _character(attribute: str, value: object) -> int:
    value = "\t" if value == "\\t" else value
    if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in "\r\n":
        raise ValueError(f"{attribute} must be one ASCII character, not {value!r}")
    return ord(value)


def _require(spider: Spider, hook: Callable[..., Any]) -> None:
    """One error for a missing callback, not one for each record."""
    if getattr(getattr(spider, hook.__name__), "__func__", None) is hook:
        raise NotImplementedError(f"spider {spider.name} has no {hook.__name__} method")


def _outputs(result: Any) -> Iterable[Any]:
    if type(result) is GeneratorType:
        return result
    if kind_of_result(result) == "async":
        raise TypeError("a feed's callback that gives a coroutine must itself be `async def`")
    return outputs(result)


def _each(page: Page, records: Iterable[Any], call: Any, process: Any) -> Iterator[Any]:
    for record in records:
        if type(record) is Notice:
            yield record
            continue
        try:
            result = call(page, record)
            if process:
                result = process(page, list(_outputs(result)))
            if type(result) is dict:
                yield result
            elif result is not None:
                yield from _outputs(result)
        except CloseSpider:
            raise
        except Exception as error:
            yield Notice.error_in_feed(error, getattr(records, "line", None))


async def _each_async(
    page: Page, records: Iterable[Any], call: Any, process: Any
) -> AsyncIterator[Any]:
    for record in records:
        if type(record) is Notice:
            yield record
            continue
        try:
            result = call(page, record)
            if process:
                result = process(page, [output async for output in async_outputs(result)])
            async for output in async_outputs(result):
                yield output
        except CloseSpider:
            raise
        except Exception as error:
            yield Notice.error_in_feed(error, getattr(records, "line", None))
