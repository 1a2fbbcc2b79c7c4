"""Spiders in Python, on a Rust engine."""

from netweir._native import Form, Page, Request, Selector, SelectorList, __version__, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netweir import contracts
    from netweir.base_spider import BaseSpider
    from netweir.browser import Browser
    from netweir.errors import (
        CloseSpider,
        CrawlFailed,
        DropItem,
        FeedError,
        FetchError,
        IgnoreRequest,
    )
    from netweir.expect import Expect
    from netweir.feeds import CSVFeedSpider, XMLFeedSpider
    from netweir.headers import Headers
    from netweir.item import Field, Item, css, number, xpath
    from netweir.login import Login
    from netweir.rates import CrawlRate
    from netweir.routes import Response, RouteError, RouteRequest, route
    from netweir.rules import Follow
    from netweir.samples import Mark, Sample, SampleSpider
    from netweir.settings import Settings
    from netweir.spider import Spider
    from netweir.starts import Now, UrlFeed, Urls

__all__ = [
    "BaseSpider",
    "Browser",
    "CSVFeedSpider",
    "CloseSpider",
    "CrawlFailed",
    "CrawlRate",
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
    "Login",
    "Mark",
    "Now",
    "Page",
    "Request",
    "Response",
    "RouteError",
    "RouteRequest",
    "Sample",
    "SampleSpider",
    "Selector",
    "SelectorList",
    "Settings",
    "Spider",
    "UrlFeed",
    "Urls",
    "XMLFeedSpider",
    "__version__",
    "contracts",
    "css",
    "number",
    "parse",
    "route",
    "xpath",
]

# Imported on first use, since the daemon and several commands need none of them.
_HOMES = {
    "base_spider": "BaseSpider",
    "browser": "Browser",
    "contracts": "",
    "errors": "CloseSpider CrawlFailed DropItem FeedError FetchError IgnoreRequest",
    "expect": "Expect",
    "feeds": "CSVFeedSpider XMLFeedSpider",
    "headers": "Headers",
    "item": "Field Item css number xpath",
    "login": "Login",
    "rates": "CrawlRate",
    "routes": "Response RouteError RouteRequest route",
    "rules": "Follow",
    "samples": "Mark Sample SampleSpider",
    "settings": "Settings",
    "spider": "Spider",
    "starts": "Now UrlFeed Urls",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name == home or name in names.split():
                module = __import__(f"netweir.{home}", fromlist=[name])
                globals()[name] = module if name == home else getattr(module, name)
                return globals()[name]
        hint = ""
        # `from netweir import _native` asks here first, and `_hints` does that itself.
        if not name.startswith("_"):
            from netweir._hints import INSTEAD

            hint = f"; {INSTEAD[name]}" if name in INSTEAD else ""
        raise AttributeError(f"module 'netweir' has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return __all__
