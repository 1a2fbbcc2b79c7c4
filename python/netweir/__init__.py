"""Spiders in Python, on a Rust engine."""

from netweir import contracts
from netweir._native import Form, Page, Request, Selector, SelectorList, __version__, parse
from netweir.errors import CloseSpider, CrawlFailed, DropItem, FeedError, FetchError, IgnoreRequest
from netweir.expect import Expect
from netweir.feeds import CSVFeedSpider, XMLFeedSpider
from netweir.headers import Headers
from netweir.item import Field, Item, css, xpath
from netweir.rules import Follow
from netweir.settings import Settings
from netweir.spider import Spider

__all__ = [
    "CSVFeedSpider",
    "CloseSpider",
    "CrawlFailed",
    "DropItem",
    "Expect",
    "FeedError",
    "FetchError",
    "Field",
    "Follow",
    "Form",
    "Headers",
    "IgnoreRequest",
    "Item",
    "Page",
    "Request",
    "Selector",
    "SelectorList",
    "Settings",
    "Spider",
    "XMLFeedSpider",
    "__version__",
    "contracts",
    "css",
    "parse",
    "xpath",
]
