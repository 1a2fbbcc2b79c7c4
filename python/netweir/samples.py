"""Spiders that learn their selectors from samples."""

from __future__ import annotations

import json
import os
import sys

from netweir import _native
from netweir.item import pattern_source
from netweir.rules import Follow, as_list, is_on
from netweir.spider import Spider
from netweir.starts import UrlFeed, Urls, hosts_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any, ClassVar

    from netweir.rules import Patterns

TYPES = ("text", "number", "price", "url", "image", "date", "raw html", "safe html", "geopoint")
_LINKS = "a[href], area[href], frame::attr(src), iframe::attr(src)"


class Mark:
    """One value of a sample, spelt out: where it is, and what to make of it."""

    def __init__(
        self,
        value: str | float | None = None,
        *,
        css: str | None = None,
        xpath: str | None = None,
        attribute: str | None = None,
        exact: bool = False,
        type: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        pre_text: str | None = None,
        post_text: str | None = None,
        extractors: Patterns = (),
        required: bool = False,
        vary: bool = False,
        shared: bool = False,
    ) -> None:
        if isinstance(value, bool) or not isinstance(value, (str, int, float, None.__class__)):
            raise TypeError(f"a sample's value is text as the page shows it, not {value!r}")
        if isinstance(value, str) and not value.strip():
            raise ValueError("a sample's value cannot be empty; None says that the page lacks it")
        if css is not None and xpath is not None:
            raise TypeError("Mark takes css= or xpath=, not both")
        if exact and css is None and xpath is None:
            raise TypeError("exact=True needs the css= or xpath= to run on each page")
        if not (type is None or type in TYPES):
            raise ValueError(f"type= is one of {', '.join(TYPES)}, not {type!r}")
        if decimal not in (None, ".", ","):
            raise ValueError(f'decimal= is "." or ",", not {decimal!r}')
        if date_order not in (None, "dmy", "mdy"):
            raise ValueError(f'date_order= is "dmy" or "mdy", not {date_order!r}')
        self.value = value
        options = {
            "css": css,
            "xpath": xpath,
            "attribute": attribute,
            "exact": bool(exact),
            "type": type,
            "decimal": decimal,
            "date_order": date_order,
            "pre_text": pre_text,
            "post_text": post_text,
            "extractors": as_list(extractors),
            "required": bool(required),
            "vary": bool(vary),
            "shared": bool(shared),
        }
        self.options: dict[str, Any] = {name: it for name, it in options.items() if it}

    def __repr__(self) -> str:
        first = [] if self.value is None else [repr(self.value)]
        named = [f"{name}={it!r}" for name, it in self.options.items()]
        return f"netweir.Mark({', '.join(first + named)})"

    def _spelt(self) -> dict[str, Any]:
        rest = dict(self.options)
        is_number = isinstance(self.value, (int, float))
        rest.setdefault("type", "number" if is_number else "text")
        rest["extractors"] = [*map(_extractor, rest.get("extractors", ()))]
        return {
            "value": None if self.value is None else str(self.value),
            "is_number": is_number,
            "query": {key: rest.pop(key) for key in ("css", "xpath") if key in rest} or None,
            "attribute": rest.pop("attribute", None),
            "exact": rest.pop("exact", False),
            "shared": rest.pop("shared", False),
            "treatment": rest,
        }


def _extractor(given: str | re.Pattern[str]) -> dict[str, str]:
    return {"type": str(given)} if given in TYPES else {"regex": pattern_source(given)}


def _mark(value: Any) -> dict[str, Any]:
    return (value if isinstance(value, Mark) else Mark(value))._spelt()


def _given(value: Any, field: str = "") -> dict[str, Any]:
    if isinstance(value, dict):
        return {"group": [(str(name), _given(it, str(name))) for name, it in value.items()]}
    is_list = isinstance(value, (list, tuple))
    if is_list and value and all(isinstance(each, dict) for each in value):
        return {"records": [*map(_given, value)]}
    try:
        return {"many": [*map(_mark, value)]} if is_list else {"one": _mark(value)}
    except (TypeError, ValueError) as error:
        raise type(error)(f"field {field}: {error}") from None


class Sample:
    """A page and the values on it: a dict for one item, or a list of dicts for repeated records.

    With `html`, that is the page, and `url` is not fetched to learn from.
    """

    def __init__(
        self,
        url: str,
        values: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        name: str | None = None,
        html: str | None = None,
    ) -> None:
        if not (isinstance(url, str) and url.strip().lower().startswith(("http://", "https://"))):
            raise ValueError(f"a sample's URL must start with http:// or https://, not {url!r}")
        records = values if isinstance(values, (list, tuple)) else [values]
        if not (records and all(isinstance(each, dict) and each for each in records)):
            raise TypeError(f"a sample takes a dict of values or a list of them, not {values!r}")
        self.url, self.values, self.name, self.html = url.strip(), values, name, html
        spelt = {"url": self.url, "name": name, "html": html, "given": _given(values)}
        self._json = json.dumps(spelt)
        _native.Samples.check(self._json)

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"netweir.Sample({self.url!r}, {self.values!r}{name})"


class _Learned:
    """Stands where a rule has its `Item` class."""

    def __init__(self, sampling: _native.Sampling) -> None:
        self.sampling = sampling

    def _is_plain(self) -> bool:
        return False

    def extract(self, page: _native.Page) -> list[Any]:
        outputs: list[Any] = []
        for item, why, doubts in self.sampling.items(page):
            outputs += map(_native.Notice.wrong_field, doubts)
            outputs.append(_native.Notice.dropped(item, why) if why else item)
        return outputs


class SampleSpider(Spider):
    """Takes from each page the values that its samples show."""

    samples: Sequence[Sample] = ()
    #: "all", "none" or "patterns". By default "patterns" if there are any, and otherwise "all".
    links: str | None = None
    follow_patterns: Patterns = ()
    exclude_patterns: Patterns = ()
    respect_nofollow: bool = True
    #: Drop an item whose fields repeat an earlier one's. By default, only if a field has `vary`.
    drop_duplicates: bool | None = None
    #: Give a page to the first name in `samples` that has an item there, and not to every name.
    first_sample_wins: bool = False

    #: The class's samples and the spider's name, and the same compiled.
    _compiled: ClassVar[tuple[object, _native.Samples] | None] = None
    _sampling: _native.Sampling | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "rules" in vars(cls):
            raise TypeError("a SampleSpider has no rules; set links and follow_patterns")
        cls._compiled = None

    def start(self) -> Any:
        """Give the first requests. With no `start_urls`, those for the samples' pages."""
        if self.start_urls or self.sitemap_urls:
            return super().start()
        return [_native.Request(sample.url) for sample in as_list(self.samples)]

    def extract(self, page: _native.Page) -> list[dict[str, Any]]:
        """The items on a page, for a `parse` or a contract of the spider's own."""
        self._sampling = self._sampling or self._begin()
        found = self._sampling.items(page)
        if doubts := [doubt for _, _, doubts in found for doubt in doubts]:
            raise ValueError(doubts[0])
        return [item for item, why, _ in found if not why]

    @property
    def rules(self) -> Sequence[Follow]:  # type: ignore[override]
        """One rule, which follows the links and extracts."""
        # `fetch` and `shell` must work while a sample is still wrong.
        if type(self)._trial is not Spider._trial:
            return []
        links = self.links or "patterns"
        if links not in ("all", "none", "patterns"):
            raise ValueError(f'links is "all", "none" or "patterns", not {links!r}')
        rule = Follow(
            _LINKS,
            callback="parse" if type(self).parse is not Spider.parse else None,
            follow=links != "none",
            allow=self.follow_patterns if links == "patterns" else (),
            deny=self.exclude_patterns if links == "patterns" else (),
            allow_domains=self._hosts(),
            respect_nofollow=is_on(self.respect_nofollow),
        )
        self._sampling = self._begin()
        return [rule._learning(_Learned(self._sampling), self._sampling)]

    def _hosts(self) -> Iterable[str]:
        """Where links may lead, unless `allowed_domains` says. None there means anywhere."""
        if self.allowed_domains or self.allowed_domains is None:
            return ()
        given = (self.start_urls, self.sitemap_urls)
        urls = [url for it in given if isinstance(it, (str, list, tuple)) for url in as_list(it)]
        urls += [it for it in given if isinstance(it, (Urls, UrlFeed))]
        urls += [getattr(sample, "url", "") for sample in as_list(self.samples)]
        return hosts_of(urls)

    def _begin(self) -> _native.Sampling:
        cls, samples = type(self), as_list(self.samples)
        if not (samples and all(isinstance(sample, Sample) for sample in samples)):
            raise TypeError(f"samples must be a list of netweir.Sample(...), not {self.samples!r}")
        key = (samples, self.name)
        if cls._compiled is None or cls._compiled[0] != key:
            spelt = [sample._json for sample in samples]
            cls._compiled = key, _native.Samples(spelt, _file_of(cls), self.name)
        if not self._crawl_is_on():
            cls._compiled[1].learn_stored()
        drops = None if self.drop_duplicates is None else is_on(self.drop_duplicates)
        first_wins = is_on(self.first_sample_wins)
        return _native.Sampling(cls._compiled[1], self.samples is cls.samples, drops, first_wins)

    def _crawl_is_on(self) -> bool:
        return "resumed" in vars(self)


def _file_of(cls: type) -> str:
    """The file of the user's class. One that has none counts as being in the current folder."""
    own = (base for base in cls.__mro__ if not base.__module__.startswith("netweir."))
    module = sys.modules.get(next(own).__module__)
    return os.path.abspath(getattr(module, "__file__", None) or "spider.py")
