"""Entries of `start_urls` that stand for many URLs."""

from __future__ import annotations

import itertools
import re
import time
from urllib.parse import urlsplit

from netweir import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from netweir.spider import Spider

_MOST_HOSTS = 10_000
_PAST_THE_HOST = re.compile(r"//[^/?#]*[/?#]")


class Now:
    """A part of `Urls`: the local time when the crawl starts, in each `strftime` format."""

    def __init__(self, *formats: str) -> None:
        self.formats = formats


class Urls:
    """Every way to join the parts, each a text, a list of choices, a range or a `Now`."""

    def __init__(self, *parts: str | Sequence[str | int] | Now) -> None:
        for part in parts:
            if not isinstance(part, (str, list, tuple, range, Now)):
                raise TypeError(f"a part of Urls is text, a list, a range or a Now, not {part!r}")
        self.parts = parts

    def __iter__(self) -> Iterator[str]:
        return _joined("", self._choices(), None)

    def __str__(self) -> str:
        """The first URL, by which the spider names its host."""
        return next(iter(self), "")

    def _choices(self) -> list[Sequence[str | int]]:
        now = time.localtime()
        return [
            [time.strftime(form, now) for form in part.formats]
            if isinstance(part, Now)
            else ([part] if isinstance(part, str) else part)
            for part in self.parts
        ]

    def _requests(self, spider: Spider) -> Iterator[_native.Request]:
        return map(_native.Request._unchecked, self)


def _joined(
    start: str, choices: list[Sequence[str | int]], enough: re.Pattern[str] | None
) -> Iterator[str]:
    """`itertools.product` would hold each range in memory."""
    if not choices or (enough and enough.search(start)):
        yield start
        return
    for choice in choices[0]:
        yield from _joined(f"{start}{choice}", choices[1:], enough)


class UrlFeed:
    """A text file with one URL on each line, fetched when the crawl starts."""

    def __init__(self, url: str) -> None:
        self.url = url.strip()

    def __str__(self) -> str:
        return self.url

    def _requests(self, spider: Spider) -> Iterator[_native.Request]:
        yield _native.Request(self.url, spider._parse_url_feed, browser=False)


def hosts_of(entries: Sequence[object]) -> list[str]:
    """The hosts of these start URLs, as `allowed_domains` has them."""
    urls: list[str] = []
    for entry in entries:
        if not isinstance(entry, Urls):
            urls.append(str(entry))
            continue
        starts = _joined("", entry._choices(), _PAST_THE_HOST)
        urls += itertools.islice(starts, _MOST_HOSTS)
        if next(starts, None):
            raise ValueError(f"Urls gives over {_MOST_HOSTS:,} hosts; set allowed_domains")
    hosts = {urlsplit(url.strip()).hostname or "" for url in urls}
    return sorted(f"[{host}]" if ":" in host else host for host in hosts if host)
