"""What to do about the errors that people meet first, most of all when they port from Scrapy."""

from __future__ import annotations

import re
import traceback

from netweir import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_RULES = "any netweir.Spider can have rules = [netweir.Follow(...)]"
_HOOKS = "use open_spider and close_spider in a pipeline, or the spider's closed(reason)"

#: By the name that Scrapy has at its top level or in one of its modules.
INSTEAD = {
    "CrawlSpider": _RULES,
    "Rule": _RULES,
    "LinkExtractor": _RULES,
    "linkextractors": _RULES,
    "spiders": f"Spider is netweir.Spider, and {_RULES}",
    "SitemapSpider": "any netweir.Spider can have sitemap_urls",
    "FormRequest": "use netweir.Request(url, data=...), or page.form().request(...)",
    "JsonRequest": "use netweir.Request(url, json=...)",
    "HtmlResponse": "use netweir.Page(url, body=...)",
    "TextResponse": "use netweir.Page(url, body=...)",
    "http": "use netweir.Request, with data= or json= for a body, and netweir.Page",
    "selector": "use netweir.Selector",
    "ItemLoader": "write `from netweir.loader import ItemLoader`",
    "signals": _HOOKS,
    "crawler": "a spider has its own stats and settings, and a script calls Spider.run()",
}


def of(error: BaseException) -> str | None:
    """Advice on an error that Python words with none."""
    if isinstance(error, ModuleNotFoundError) and error.name == "itemloaders":
        return "item loaders need `pip install itemloaders`"
    if isinstance(error, ImportError):
        missing = re.match(r"No module named 'netweir\.(\w+)|.* '(\w+)' from 'netweir'", str(error))
        return missing and INSTEAD.get(missing[1] or missing[2])
    if isinstance(error, AttributeError):
        return _of_attribute(error)
    if isinstance(error, KeyError):
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if frames and frames[-1].f_globals.get("__name__") == "os":
            return "set that environment variable where netweir is started"
    return None


def _of_attribute(error: AttributeError) -> str | None:
    from netweir.settings import Settings
    from netweir.spider import Spider

    if isinstance(error.obj, Spider) and error.name == "crawler":
        return INSTEAD["crawler"]
    if isinstance(error.obj, Settings) and str(error.name).startswith("get"):
        return "read a setting as settings.timeout, and keep values of your own on the spider"
    return None


def for_custom_settings(custom: Mapping[str, object]) -> str:
    """Where each of Scrapy's settings goes. Values are left out, since some are secret."""
    lists = {
        "ITEM_PIPELINES": "the spider's pipelines",
        "DOWNLOADER_MIDDLEWARES": "the spider's middlewares",
        "SPIDER_MIDDLEWARES": "the spider's spider_middlewares",
    }
    homes = {name: lists.get(name) or _native.setting_for(str(name)) for name in custom}
    return ", ".join(
        f"{name} is {home}" if home else f"{name} has no counterpart"
        for name, home in homes.items()
    )
