"""JMESPath queries, with parsel's answers."""

from __future__ import annotations

import functools
import json
from re import Pattern
from typing import Any, SupportsIndex

from netweir._native import JmesPath, extract_matches, load_json

_NOT_JSON: Any = object()
_compile = functools.lru_cache(256)(JmesPath)


def load(text: str) -> JsonSelector:
    try:
        return JsonSelector(load_json(text.removeprefix("\ufeff")), loaded=True)
    except (json.JSONDecodeError, RecursionError):
        return JsonSelector(_NOT_JSON)


def search(texts: list[str], query: str) -> JsonSelectorList:
    return JsonSelectorList(map(load, texts)).jmespath(query)


class JsonSelector:
    """One JSON value."""

    __slots__ = ("_loaded", "root")

    def __init__(self, root: Any, *, loaded: bool = False) -> None:
        self.root = root
        self._loaded = loaded

    def jmespath(self, query: str) -> JsonSelectorList:
        """Query this value or, if it is a string, the JSON in it."""
        expression = _compile(query)
        holds_json = isinstance(self.root, str) and not self._loaded
        data = load(self.root).root if holds_json else self.root
        found = None if data is _NOT_JSON else expression(data)
        if not isinstance(found, list):
            found = [] if found is None else [found]
        return JsonSelectorList(map(JsonSelector, found))

    def get(self) -> Any:
        return self.root

    extract = get

    def getall(self) -> list[Any]:
        return [self.root]

    def re(self, regex: str | Pattern[str], replace_entities: bool = True) -> list[str]:
        """The matches in a string, or in the JSON of any other value."""
        root = self.root
        text = root if isinstance(root, str) else json.dumps(root, ensure_ascii=False)
        return extract_matches(regex, text, replace_entities)

    def re_first(
        self, regex: str | Pattern[str], default: Any = None, replace_entities: bool = True
    ) -> Any:
        return next(iter(self.re(regex, replace_entities)), default)

    def __bool__(self) -> bool:
        return bool(self.root)

    def __str__(self) -> str:
        return str(self.root)

    def __repr__(self) -> str:
        return f"<JsonSelector data={self.root!r:.40}>"


class JsonSelectorList(list[JsonSelector]):
    """The results of a query, with methods that apply to all of them."""

    def jmespath(self, query: str) -> JsonSelectorList:
        return JsonSelectorList(found for each in self for found in each.jmespath(query))

    def get(self, default: Any = None) -> Any:
        return self[0].root if self else default

    extract_first = get

    def getall(self) -> list[Any]:
        return [each.root for each in self]

    extract = getall

    def re(self, regex: str | Pattern[str], replace_entities: bool = True) -> list[str]:
        return [match for each in self for match in each.re(regex, replace_entities)]

    def re_first(
        self, regex: str | Pattern[str], default: Any = None, replace_entities: bool = True
    ) -> Any:
        return next((match for each in self for match in each.re(regex, replace_entities)), default)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return JsonSelectorList(super().__getitem__(index))
        return super().__getitem__(index)
