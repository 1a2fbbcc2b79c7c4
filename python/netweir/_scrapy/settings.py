"""The project's settings, and what one run makes of them."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from scrapy.addons import AddonManager
from scrapy.settings import BaseSettings, Settings, SettingsAttribute

from netweir._scrapy import project

if TYPE_CHECKING:
    from netweir._scrapy.order import Order

#: Above Scrapy's highest priority, which is that of its command line.
_FORCED = 100
#: Above a spider's own settings, and below those that were asked for.
_OF_MODE = 35
_ASKED = 40

_ALWAYS = {
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    # The loop is ours, since spiders of both kinds share it.
    "ASYNCIO_EVENT_LOOP": None,
}
_OUR_NAMES = {"log_level": "LOG_LEVEL", "max_depth": "DEPTH_LIMIT"}
_UNCHANGEABLE = {str, int, float, bool, type(None)}


class _Settings(Settings):
    """Copies itself without `deepcopy`, which would be a good part of a realtime call."""

    #: Nobody else holds it, so the one copy that is wanted can be itself.
    is_spare = False

    def copy(self) -> Any:
        if self.is_spare:
            self.is_spare = False
            return self
        return _copied(self)


def _copied(settings: BaseSettings) -> Any:
    new = object.__new__(type(settings))
    new.frozen, new.attributes = settings.frozen, {}
    for name, old in settings.attributes.items():
        attribute = new.attributes[name] = object.__new__(SettingsAttribute)
        value = old.value
        if type(value) not in _UNCHANGEABLE:
            value = _copied(value) if type(value) is BaseSettings else copy.deepcopy(value)
        attribute.value, attribute.priority = value, old.priority
    return new


@functools.cache
def defaults() -> Settings:
    """Until `of_project` has filled them in."""
    # Looking the versions up takes longer than a page does.
    return _Settings({"LOG_VERSIONS": []}, "default")


@functools.cache
def of_project() -> Settings:
    """What Scrapy's `get_project_settings` gives."""
    settings = defaults()
    settings.setmodule(project.enter(), "project")
    for name in ("CHECK", "PROJECT", "SETTINGS_MODULE"):
        if value := os.environ.get(f"SCRAPY_{name}"):
            settings.set(name, value, "project")
    if hasattr(AddonManager, "load_pre_crawler_settings"):  # Since Scrapy 2.13.
        AddonManager.load_pre_crawler_settings(settings)
    return settings


def of_order(order: Order) -> Settings:
    """The settings that a crawler starts from, before its spider's own."""
    settings: _Settings = of_project().copy()
    if not order.pipelines:
        settings.set("ITEM_PIPELINES", {}, _OF_MODE)
    if order.is_awaited:
        # Many calls run at once, and none may take up or write over what a job has left.
        settings.setdict({"JOBDIR": None, "LOG_FILE": None, "LOGSTATS_INTERVAL": 0}, _OF_MODE)
        settings.set("STATS_DUMP", False, _OF_MODE)
        settings.set("DOWNLOAD_MAXSIZE", 64 << 20, "default")
        if order.probe and order.probe["is_scrapyrt"]:
            settings.set("AUTOTHROTTLE_ENABLED", False, _OF_MODE)
        else:
            settings.setdict({"FEEDS": {}, "FEED_URI": None}, _OF_MODE)
    if order.is_trial and not order.trusted:
        settings.set("HTTPCACHE_ENABLED", False, _FORCED)
    for ours, theirs in _OUR_NAMES.items():
        if order.limits.get(ours) is not None:
            # To Scrapy a depth of 0 is no limit.
            settings.set(theirs, order.limits[ours] or -1, _ASKED)
    settings.setdict(order.settings, _ASKED)
    if "_job" in order.args:
        # Scrapyd overrides it, so a project may name one that its server cannot write.
        settings.set("LOG_FILE", None, _FORCED)
    if isinstance(level := settings["LOG_LEVEL"], str):
        settings.attributes["LOG_LEVEL"].value = level.strip().upper()
    settings.setdict(_ALWAYS, _FORCED)
    settings.is_spare = True
    return settings


def texts(settings: BaseSettings, *, asked: bool = True) -> dict[str, Any]:
    """The text in the settings that are not Scrapy's defaults: where credentials and URLs are."""
    most = _FORCED if asked else _OF_MODE
    changed = (pair for pair in settings.attributes.items() if 0 < pair[1].priority < most)
    return {name: text for name, held in changed if (text := text_of(held.value))}


def text_of(value: object, levels: int = 3) -> Any:
    if isinstance(value, str):
        return value
    if type(value) in _UNCHANGEABLE:
        return None
    if levels and isinstance(value, Mapping):
        inner = ((str(name), text_of(each, levels - 1)) for name, each in value.items())
        return {name: text for name, text in inner if text}
    if levels and isinstance(value, (list, tuple, set, frozenset)):
        return [text for each in value if (text := text_of(each, levels - 1))]
    return None
