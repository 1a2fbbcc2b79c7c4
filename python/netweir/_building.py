"""Makes a spider instance for one crawl, and checks what it declares."""

from __future__ import annotations

import dataclasses
import functools
import operator
import types

from netweir import _docstrings, _native
from netweir._loading import settings_of_spider, written
from netweir.expect import Expect
from netweir.login import Login
from netweir.rules import Follow, as_list
from netweir.settings import Settings
from netweir.spider import Spider
from netweir.stats import Stats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

#: `inspect.CO_VARKEYWORDS`, whose module is slow to import.
_TAKES_ANY_KEYWORD = 8
_MAKERS = ("__new__", "__init__", "__getattr__", "__getattribute__", "__setattr__")


class WrongArgumentsError(TypeError):
    """The constructor does not take the arguments that it was given."""


def build(
    given: type[Spider] | Spider, args: dict[str, Any], crawl: _native.Crawl, state: object
) -> Spider:
    """An instance joined to its crawl, which its constructor can already use."""
    spider = given.__new__(given) if isinstance(given, type) else given
    if "_state" in vars(spider):
        crawl.use_state()
    if isinstance(vars(spider).get("stats"), Stats):
        del spider.stats
    spider._crawl, spider.resumed = crawl, crawl.resumed
    if spider is not given:
        args = _with_labels_set(spider, args)
        try:
            spider.__init__(**args)  # type: ignore[misc]
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                raise WrongArgumentsError(f"spider {spider.name}: {error}") from None
            raise
    if state is not None:
        spider.state = state
    return spider


def _with_labels_set(spider: Spider, args: dict[str, Any]) -> dict[str, Any]:
    """Scrapyd's `_job` and `_version` become attributes, and go to a constructor that has room."""
    labels: dict[str, Any] = {name: args[name] for name in ("_job", "_version") if name in args}
    vars(spider).update(labels)
    code = getattr(type(spider).__init__, "__code__", None)
    if not labels or code is None or code.co_flags & _TAKES_ANY_KEYWORD:
        return args
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {name: value for name, value in args.items() if name in named or name not in labels}


def of_class(given: type[Spider] | Spider) -> tuple[list[str], Iterable[str], Settings | None]:
    """The class's own domains, URLs and settings, read before any argument can change them."""
    cls = given if isinstance(given, type) else type(given)
    domains, urls = written(cls, "allowed_domains"), written(cls, "start_urls")
    urls = [*urls, *written(cls, "sitemap_urls"), *_docstrings.urls(cls), *_login_urls(cls)]
    settings = cls.settings if isinstance(cls.settings, Settings) else None
    return [*map(str, domains)], map(str, urls), settings


def is_plain(given: type[Spider] | Spider) -> bool:
    """Whether no code of its own has a say in what an instance with no arguments declares."""

    def has_say(name: str, value: object) -> bool:
        is_computed = hasattr(value, "__get__") and not isinstance(value, types.FunctionType)
        return name in _MAKERS or (is_computed and name not in ("__dict__", "__weakref__"))

    if not isinstance(given, type):
        return False
    own = (cls for cls in given.__mro__ if cls not in Spider.__mro__)
    return not any(has_say(*attribute) for cls in own for attribute in vars(cls).items())


def show_changes(spider: Spider, changes: dict[str, Any]) -> None:
    """Let the spider see the settings that it really runs with."""
    vars(spider)["settings"] = dataclasses.replace(spider.settings, **changes)


def names_of_instance(spider: Spider) -> tuple[list[str], Iterable[str]]:
    """The domains and URLs that the instance has and its class has not."""
    cls = type(spider)
    domains, urls = spider.allowed_domains, spider.start_urls
    own_domains = [] if domains is cls.allowed_domains else as_list(domains)
    own_urls = [] if urls is cls.start_urls or not isinstance(urls, (list, tuple)) else urls
    if isinstance(spider.sitemap_urls, (str, list, tuple)):
        own_urls = [*own_urls, *as_list(spider.sitemap_urls)]
    return [*map(str, own_domains)], map(str, [*own_urls, *_login_urls(spider)])


def _login_urls(spider: type[Spider] | Spider) -> list[str]:
    return [spider.login.url] if isinstance(spider.login, Login) else []


def login_of(spider: Spider) -> dict[str, Any] | None:
    """Its `login`. Spiders from Scrapy often have a callback of that name."""
    if isinstance(spider.login, Login):
        return vars(spider.login)
    if spider.login is None or callable(spider.login):
        return None
    raise TypeError(f"login must be a netweir.Login(...), not a {type(spider.login).__name__}")


def refuse_late_settings(given: type[Spider] | Spider, spider: Spider, names: list[str]) -> None:
    """Raise if the instance has changed one of these settings, which have been read by now."""
    early, late = settings_of_spider(given), settings_of_spider(spider)
    for name in names:
        if late.get(name) and late[name] != early.get(name):
            raise ValueError(
                f"setting {name} is read before the spider is made, so its constructor cannot "
                "change it; put it in the class's settings, or give it with the run"
            )


#: The attributes that `declared` reads.
sources = operator.attrgetter(
    *("settings", "rules", "allowed_domains", "handle_httpstatus_list", "expect"),
    *("pipelines", "middlewares", "spider_middlewares", "skip_error_pages"),
    *("sitemap_rules", "sitemap_follow", "__class__.parse", "__class__.closed"),
)


def copy_sources(spider: Spider) -> tuple[object, ...]:
    """What `sources` gives for as long as they stay as they are."""
    return tuple(it.copy() if isinstance(it, (list, set, dict)) else it for it in sources(spider))


def declared(spider: Spider) -> dict[str, object]:
    """What the engine needs to know of it, checked."""
    if not isinstance(spider.settings, Settings):
        kind = type(spider.settings).__name__
        raise TypeError(f"settings must be a netweir.Settings(...), not a {kind}")
    if custom := getattr(spider, "custom_settings", None):
        from netweir._hints import for_custom_settings

        wanted = f"write settings = netweir.Settings(...): {for_custom_settings(custom)}"
        raise TypeError(f"custom_settings is Scrapy's; {wanted}")
    for hook in ("from_crawler", "update_settings"):
        if hasattr(spider, hook):
            raise TypeError(f"{hook} is Scrapy's and is never called; use __init__ and settings")
    if not (spider.expect is None or isinstance(spider.expect, Expect)):
        raise TypeError(f"expect must be a netweir.Expect(...), not {spider.expect!r}")
    rules = as_list(spider.rules)
    for rule in rules:
        if not isinstance(rule, Follow):
            raise TypeError(f"rules must hold netweir.Follow(...), not {rule!r}")
        if isinstance(rule.callback, str):
            method(spider, rule.callback)
    if spider.sitemap_rules or spider.sitemap_follow:
        from netweir import _sitemaps

        _sitemaps.declared(spider)
    parts = spider.pipelines or spider.middlewares or spider.spider_middlewares
    return {
        "settings": spider.settings,
        "rules": rules,
        "domains": [*map(str, as_list(spider.allowed_domains))],
        "statuses": as_list(spider.handle_httpstatus_list),
        "expect": spider.expect and vars(spider.expect),
        "parses": _overrides(spider, "parse"),
        "closes": _overrides(spider, "closed"),
        "has_parts": bool(parts or spider.skip_error_pages),
    }


def _overrides(spider: Spider, name: str) -> bool:
    return getattr(getattr(spider, name), "__func__", None) is not getattr(Spider, name)


def starter(spider: Spider) -> Any:
    """The spider's `start`, in whichever spelling it has."""
    if spider._crawl.is_trial:
        return spider._trial
    names = [name for name in ("start", "start_requests", "on_start") if _overrides(spider, name)]
    return getattr(spider, names[0] if names else "start")


def method(spider: Spider, name: str) -> Any:
    """The method that a callback's name stands for."""
    found = getattr(spider, name, None)
    if not callable(found):
        hint = _native.suggestion(name, [each for each in dir(spider) if each[0] != "_"])
        raise LookupError(f"spider {spider.name} has no method {name!r}{hint}")
    return found


def rule_callback(spider: Spider, rule: Follow) -> Any:
    """The callback of a rule. A function written in the class body is still unbound there."""
    callback = rule.callback
    if callback is None or isinstance(callback, str):
        return method(spider, callback or "parse")
    inherited = any(callback in vars(cls).values() for cls in type(spider).__mro__)
    return callback.__get__(spider) if inherited else callback


def name_of(spider: Spider, callback: Callable[..., object]) -> str | None:
    """The name under which the spider has this method, if it has."""
    cls: type = type(spider)
    # Each request may have a lambda of its own, so those are spared a search of every method.
    is_own = getattr(callback, "__self__", None) is spider
    others = dir(cls) if is_own else (*_other_callables(cls), *vars(spider))
    for name in (getattr(callback, "__name__", ""), *others):
        if callable(getattr(cls, name, None)) and getattr(spider, name) == callback:
            return name
    return None


@functools.cache
def _other_callables(cls: type) -> list[str]:
    """Those of the class's that are not plain methods."""
    members = (each for base in cls.__mro__[:-1] for each in vars(base).items())
    others = (name for name, member in members if not isinstance(member, types.FunctionType))
    return [name for name in others if callable(getattr(cls, name, None))]
