"""Reads and checks what a spider declares about its sitemaps."""

from __future__ import annotations

import types

from netweir import _native
from netweir._building import method, name_of
from netweir.item import Item, pattern_source
from netweir.rules import as_list
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def declared(spider: Spider) -> tuple[list[tuple[str, str | None]], list[str], bool, object]:
    """Its rules, the sitemaps to follow, whether alternates are wanted, and its own filter."""
    rules = []
    for at, rule in enumerate(as_list(spider.sitemap_rules)):
        if not (isinstance(rule, (tuple, list)) and len(rule) == 2):
            raise TypeError(f"sitemap_rules must hold (pattern, callback) pairs, not {rule!r}")
        rules.append((_pattern("sitemap_rules", rule[0]), _name(spider, rule[1], at)))
    follow = [_pattern("sitemap_follow", each) for each in as_list(spider.sitemap_follow)]
    filters = getattr(spider.sitemap_filter, "__func__", None) is not Spider.sitemap_filter
    alternates = bool(spider.sitemap_alternate_links)
    return rules, follow, alternates, spider.sitemap_filter if filters else None


def _pattern(attribute: str, pattern: Any) -> str:
    if not (isinstance(pattern, str) or hasattr(pattern, "pattern")):
        raise TypeError(f"{attribute}: {pattern!r} is no regular expression")
    source = pattern_source(pattern)
    try:
        _native.check_pattern(source)
    except ValueError as error:
        raise ValueError(f"{attribute}: {error}") from None
    return source


def _name(spider: Spider, callback: Any, at: int) -> str | None:
    """The name under which the spider has the callback, which a journal can store."""
    if callback is None:
        return None
    if isinstance(callback, str):
        method(spider, callback)
        return callback
    if not callable(callback):
        raise TypeError(f"sitemap_rules: {callback!r} is neither a method nor the name of one")
    if isinstance(callback, type) and issubclass(callback, Item):
        callback = callback.extract
    elif any(callback in vars(cls).values() for cls in type(spider).__mro__):
        # A function written in the class body is still unbound there.
        callback = types.MethodType(callback, spider)
    if name := name_of(spider, callback):
        return name
    name = f"_sitemap_rule_{at}"
    vars(spider)[name] = callback
    return name


def filtered(
    choose: Callable[[Any], Any], parts: list[tuple[str, list[str], list[tuple[str, str]]]]
) -> list[tuple[int, str, list[str]]]:
    """The entries that `sitemap_filter` keeps, each with the place of the one it came from."""
    entries = [
        {**dict(details), "loc": loc, **({"alternate": alternates} if alternates else {})}
        for loc, alternates, details in parts
    ]
    places = {id(entry): at for at, entry in enumerate(entries)}
    kept: list[Any] = list(choose(entries) or ())
    return [(places.get(id(each), 0), each["loc"], each.get("alternate", [])) for each in kept]
