"""Remembers the answers that Scrapy works out afresh for each crawler, though they cannot change.

Together they are about a quarter of a one-page crawl.
"""

from __future__ import annotations

import functools
import inspect
import pprint
import types
from typing import Any

import scrapy.middleware

_signature = inspect.signature


@functools.cache
def install() -> None:
    inspect.signature = _remembered_signature
    scrapy.middleware.pprint = types.SimpleNamespace(pformat=_format_components)  # type: ignore[attr-defined,assignment]


def learn(cls: type) -> None:
    """Work out now what a crawler will ask about one of Scrapy's components."""
    for name in dir(cls):
        if not name.startswith("__") and _is_scrapys(function := getattr(cls, name, None)):
            _signature_of_method(function)


def _is_scrapys(function: Any) -> bool:
    # A function made inside another may be a new one each time.
    return (
        type(function) is types.FunctionType
        and str(function.__module__).startswith(("scrapy.", "netweir._scrapy."))
        and "<locals>" not in function.__qualname__
    )


def _remembered_signature(obj: Any, **options: Any) -> inspect.Signature:
    if not options and type(obj) is types.MethodType and _is_scrapys(obj.__func__):
        return _signature_of_method(obj.__func__) or _signature(obj)
    return _signature(obj, **options)


@functools.lru_cache(4096)
def _signature_of_method(function: Any) -> inspect.Signature | None:
    try:
        return _signature(types.MethodType(function, object))
    except (ValueError, NameError):
        return None


def _format_components(paths: list[object]) -> str:
    return _format(tuple(paths))


@functools.lru_cache(256)
def _format(paths: tuple[object, ...]) -> str:
    return pprint.pformat([*paths])
