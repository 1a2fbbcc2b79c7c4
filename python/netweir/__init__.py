"""Spiders in Python, on a Rust engine."""

from netweir._native import Page, Request, Selector, SelectorList, __version__, parse
from netweir.errors import CrawlFailed, FetchError
from netweir.headers import Headers
from netweir.item import Item, css, xpath
from netweir.rules import Follow
from netweir.settings import Settings
from netweir.spider import Spider

__all__ = [
    "CrawlFailed",
    "FetchError",
    "Follow",
    "Headers",
    "Item",
    "Page",
    "Request",
    "Selector",
    "SelectorList",
    "Settings",
    "Spider",
    "__version__",
    "css",
    "parse",
    "xpath",
]
