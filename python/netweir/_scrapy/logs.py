"""Sends Scrapy's log records to the crawl that each is about."""

from __future__ import annotations

import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy.settings import default_settings
from scrapy.utils.log import configure_logging, install_scrapy_root_handler

from netweir import _logs, _native

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from netweir._scrapy.order import Order

#: For each crawl under way, by its crawler and by its handle: the handle, and the level.
_open: dict[object, tuple[_native.Crawl, int]] = {}


def begin(crawler: Crawler, crawl: _native.Crawl, order: Order) -> int:
    """Give the level of the crawl's log."""
    configure()
    for name, own in crawler.settings.getdict("LOG_LEVELS").items():
        logging.getLogger(name).setLevel(own)
    level = crawler.settings["LOG_LEVEL"]
    number = logging.getLevelName(level.upper()) if isinstance(level, str) else level
    if not isinstance(number, int):
        from netweir._building import WrongArgumentsError

        raise WrongArgumentsError(f"LOG_LEVEL must be a level such as INFO, not {level!r}")
    _logs.set_level(number)
    if crawler.settings["LOG_FILE"] and crawler not in _open:
        # A deployed project's folder begins empty.
        Path(crawler.settings["LOG_FILE"]).parent.mkdir(parents=True, exist_ok=True)
        install_scrapy_root_handler(crawler.settings)
    is_asked = order.trusted and ("log_level" in order.limits or "LOG_LEVEL" in order.settings)
    if order.is_awaited and not is_asked:
        number = max(number, logging.WARNING)
    _open[crawler] = _open[crawl] = crawl, number
    return number


def end(crawler: Crawler, crawl: _native.Crawl) -> None:
    _open.pop(crawler, None)
    _open.pop(crawl, None)


@functools.cache
def configure() -> None:
    if hasattr(default_settings, "LOG_INSTALL_ROOT_HANDLER"):
        configure_logging({"LOG_INSTALL_ROOT_HANDLER": False})
    else:
        configure_logging(install_root_handler=False)
    _logs.divert(_crawl_of)


def _crawl_of(record: logging.LogRecord) -> tuple[_native.Crawl, int] | None:
    """Twisted's callbacks run in any crawl's context, so the record's own word comes first."""
    about = vars(record)
    crawler = about.get("crawler") or getattr(about.get("spider"), "crawler", None)
    return _open.get(crawler or _logs.crawl.get())
