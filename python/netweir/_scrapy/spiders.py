"""Finds a project's Scrapy spiders, and describes them."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

import scrapy
from scrapy.spiders import CrawlSpider, CSVFeedSpider, SitemapSpider, XMLFeedSpider
from scrapy.utils.misc import load_object
from scrapy.utils.spider import iter_spider_classes

from netweir import _docstrings
from netweir._loading import origins
from netweir._scrapy import project, settings

if TYPE_CHECKING:
    from scrapy.settings import Settings

#: What Scrapy reads from a spider, though no class of its own sets it.
_ATTRIBUTES = {"name", "crawler", "settings", "http_auth_domain", "rules"}
#: The same, but constructors often make them from an argument of that name.
_PLACES = {"allowed_domains", "start_urls", "sitemap_urls"}
_BASES = (scrapy.Spider, CrawlSpider, CSVFeedSpider, SitemapSpider, XMLFeedSpider)


@functools.cache
def in_file(file: str) -> dict[str, type[scrapy.Spider]]:
    """By name. A loader of the project's own has the say on all of them, in the marker's name."""
    has_loader = hasattr(project.enter(), "SPIDER_LOADER_CLASS")
    if not project.is_marker(file):
        found = {cls.name: cls for cls in iter_spider_classes(project.load(file))}
        return {} if has_loader and project.file_of(project.module_name(file)) else found
    own = settings.of_project().copy()
    if not has_loader:
        outside = [name for name in project.spider_modules() if not project.file_of(name)]
        own.set("SPIDER_MODULES", outside, "cmdline")
    loader = load_object(own["SPIDER_LOADER_CLASS"]).from_settings(own.frozencopy())
    found = {name: loader.load(name) for name in loader.list()}
    listed_by_file = {n for n, cls in found.items() if project.file_of(cls.__module__)}
    return found if has_loader else {n: found[n] for n in found if n not in listed_by_file}


@functools.cache
def settings_of(cls: Any) -> Settings:
    """The project's settings with the class's own."""
    own: Settings = settings.of_project().copy()
    cls.update_settings(own)
    return own


def written(holder: object, name: str) -> list[str]:
    """A list attribute as text. A property or an iterator gives nothing."""
    value = getattr(holder, name, None)
    if isinstance(value, str):
        return [value]
    is_list = isinstance(value, (list, tuple, set, frozenset))
    return [str(each) for each in value if each] if is_list else []  # type: ignore[union-attr]


def contracted(cls: Any) -> list[str]:
    """The methods that have contracts."""
    methods = (getattr(cls, name, None) for name in dir(cls) if not hasattr(scrapy.Spider, name))
    docs = (each.__doc__ or "" for each in (*methods, cls.parse) if callable(each))
    if not any("@" in doc for doc in docs):
        return []
    from netweir._scrapy import contracts

    return contracts.manager(settings_of(cls)).tested_methods_from_spidercls(cls)


def _taken(cls: Any) -> set[str]:
    """Those of `_PLACES` that a constructor of the spider's own takes, or looks up by name."""
    own = (base for base in cls.__mro__ if not base.__module__.startswith("scrapy."))
    makers = (vars(base).get(name) for base in own for name in ("__init__", "from_crawler"))
    codes = (getattr(getattr(each, "__func__", each), "__code__", None) for each in makers)
    return _PLACES & {
        word
        for code in filter(None, codes)
        for word in (
            *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            *code.co_consts,
        )
        if isinstance(word, str)
    }


def describe(name: str, cls: Any, file: str) -> dict[str, Any]:
    if not isinstance(name, str):
        raise TypeError(f"the name of spider {cls.__name__} must be text, not {name!r}")
    own = {each for base in _BASES if issubclass(cls, base) for each in dir(base)}
    public = {each: getattr(cls, each, None) for each in dir(cls) if not each.startswith("_")}
    methods = {each for each, value in public.items() if callable(value)}
    functions = {each for each in methods if isinstance(public[each], types.FunctionType)}
    # Written by the spider, these two are callbacks like any other.
    parses = {
        each
        for each in ("parse", "parse_start_url")
        if not getattr(public.get(each), "__module__", "scrapy.").startswith("scrapy.")
    }
    return {
        "name": name,
        "kind": "scrapy",
        "file": file,
        "description": (cls.__doc__ or "").strip().partition("\n")[0] or None,
        "allowed_domains": written(cls, "allowed_domains"),
        "named_urls": origins(urls_of(cls)),
        "callbacks": sorted((functions - own - {"closed", "start_requests"}) | parses),
        "contracts": contracted(cls),
        "reserved": sorted({*dir(scrapy.Spider), *_ATTRIBUTES, *_PLACES} - _taken(cls) | methods),
        "settings": settings.texts(settings_of(cls)),
    }


@functools.cache
def urls_of(cls: Any) -> list[str]:
    """The URLs that the class and its settings name, before any argument can change them."""
    return [*own_urls(cls), *_docstrings.urls(cls), *urls_in(settings.texts(settings_of(cls)))]


def own_urls(holder: object) -> list[str]:
    return [*written(holder, "start_urls"), *written(holder, "sitemap_urls")]


def urls_in(text: Any) -> list[str]:
    if isinstance(text, str):
        return [text] if text.startswith(("http://", "https://")) else []
    inner = text.values() if isinstance(text, dict) else text
    return [url for each in inner for url in urls_in(each)]
