"""Rules: which links to follow, and what to do with their pages."""

from __future__ import annotations

from netweir import _native
from netweir.item import Item, pattern_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    from collections.abc import Callable, Iterable
    from typing import Any

    from netweir.browser import Browser

    Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

_EVERY_LINK = "a[href], area[href]"


class Follow:
    """Follows the links that a query finds. A link belongs to the first rule that takes it."""

    _sampling: _native.Sampling | None = None

    def __init__(
        self,
        css: str = _EVERY_LINK,
        *,
        xpath: str | None = None,
        extract: type[Item] | None = None,
        callback: str | Callable[..., object] | None = None,
        follow: bool | None = None,
        priority: int = 0,
        allow: Patterns = (),
        deny: Patterns = (),
        allow_domains: str | Iterable[str] = (),
        deny_domains: str | Iterable[str] = (),
        respect_nofollow: bool = False,
        browser: Browser | bool | None = None,
    ) -> None:
        if xpath is not None and css != _EVERY_LINK:
            raise TypeError("Follow takes css= or xpath=, not both")
        is_item = isinstance(extract, type) and issubclass(extract, Item) and extract._extractors
        if not (extract is None or is_item):
            raise TypeError(f"extract= takes a netweir.Item class with queries, not {extract!r}")
        if not (callback is None or isinstance(callback, str) or callable(callback)):
            raise TypeError(f"callback= takes a method or its name, not {callback!r}")
        self.extract = extract
        self.callback = callback
        self.follow = (extract is None and callback is None) if follow is None else follow
        self.priority = priority
        self.browser = browser
        self.respect_nofollow = respect_nofollow
        self.query = ("css", css) if xpath is None else ("xpath", xpath)
        self.allow = [pattern_source(pattern) for pattern in as_list(allow)]
        self.deny = [pattern_source(pattern) for pattern in as_list(deny)]
        self.allow_domains = as_list(allow_domains)
        self.deny_domains = as_list(deny_domains)
        self._skips_media = self.query[1] == _EVERY_LINK and not callback and not self.allow
        self._shape = extract._shape if extract and extract._is_native() else None
        names = [_name(part) for part in (extract, callback)]
        self._handling = "extract={}, callback={}".format(*names)
        self._compiled = _native.Rule(self)

    def _learning(self, extract: Any, sampling: _native.Sampling) -> Follow:
        """This rule, made a sample spider's."""
        self.extract, self._sampling, self._skips_media = extract, sampling, True
        self._compiled = _native.Rule(self)
        return self

    def __repr__(self) -> str:
        return f"Follow({self.query[0]}={self.query[1]!r})"


def _name(part: object) -> str:
    """The same in every process, which a `repr` is not."""
    if part is None or isinstance(part, str):
        return str(part)
    return getattr(part, "__name__", type(part).__name__)


def as_list(values: Any) -> list[Any]:
    return list(as_iterable(values))


def as_iterable(values: Any) -> Iterable[Any]:
    """The values, where people may write one value alone."""
    if values is None:
        return []
    return [values] if isinstance(values, str) or not hasattr(values, "__iter__") else values


def is_on(value: object) -> bool:
    """Whether a spider's flag is set. An argument from the command line comes as text."""
    if isinstance(value, str):
        return value.strip().lower() not in ("", "0", "false", "no", "off")
    return bool(value)
