"""Converts start URLs of each kind."""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus, urlsplit

from netweir._native import Request
from netweir._portia.project import Node
from netweir._portia.source import Call
from netweir.starts import Now, UrlFeed, Urls

Start = str | Urls | UrlFeed


def convert(given: object, where: str) -> Start:
    """Raises ValueError, with the reason, if it cannot be carried over."""
    entry = Node({"url": given} if isinstance(given, str) else given, where)
    kind, url = entry.text("type") or "url", entry.text("url").strip()
    start: Start
    if entry.text("template"):
        start = _from_template(entry)
    elif entry.values("fragments") and kind not in ("url", "feed"):
        start = _urls([*map(_fragment, entry.nodes("fragments"))])
    elif kind in ("url", "feed"):
        start = UrlFeed(url) if kind == "feed" else url
    else:
        raise ValueError(f"its type is {kind!r}, and it has no fragments")
    if isinstance(start, Urls) and not all(start._choices()):
        raise ValueError("one of its parts has no values, so it gave no URL")
    if not web_url(str(start)):
        raise ValueError("it is no http or https URL")
    return start


def web_url(text: str) -> str | None:
    """The URL as it would be fetched, if it can be."""
    try:
        url = Request(text.strip()).url
        parts = urlsplit(url)
    except ValueError:
        return None
    return url if parts.hostname and parts.scheme in ("http", "https") else None


def spelt(start: Start, url: Callable[[str], object]) -> object:
    """As `source` takes it. `url` takes the passwords out."""
    if isinstance(start, str):
        return url(start)
    if isinstance(start, UrlFeed):
        return Call("netweir.UrlFeed", url(start.url))

    def part(it: Any) -> object:
        if isinstance(it, Now):
            return Call("netweir.Now", *it.formats)
        return [*map(url, it)] if isinstance(it, list) else url(it) if isinstance(it, str) else it

    return Call("netweir.Urls", *map(part, start.parts))


def _urls(parts: list[Any]) -> Urls:
    """With neighbouring texts joined."""
    joined: list[Any] = [""]
    for part in parts:
        if isinstance(part, str) and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    joined[0] = joined[0].lstrip()
    return Urls(*(part for part in joined if part != ""))


def _fragment(fragment: Node) -> object:
    kind, value = fragment.text("type"), fragment.text("value")
    if kind == "fixed":
        return value
    if kind == "list":
        return value.split(" ")
    if kind == "date":
        return Now(value)
    if kind != "range":
        raise ValueError(f"it has a fragment of type {kind!r}")
    first, _, last = (it.strip().lower() for it in value.partition("-"))
    if first.isdecimal() and last.isdecimal():
        return range(int(first), int(last) + 1)
    if len(first) == len(last) == 1 and (first + last).isalpha():
        return [*map(chr, range(ord(first), ord(last) + 1))]
    raise ValueError(f"the range {value!r} is neither of numbers nor of letters")


def _from_template(entry: Node) -> Urls:
    """The older form: a template with slots for `paths`, and `params` for the query."""
    paths = [_section(it, str) for it in entry.nodes("paths")]
    parts: list[object] = []
    for text, slot, style, _ in string.Formatter().parse(entry.text("template")):
        parts.append(text)
        if slot is not None:
            at = len(parts) // 2
            if slot not in ("", str(at)) or style or at >= len(paths):
                raise ValueError("its template's slots are not a plain {} for each path in turn")
            parts.append(paths[at])
    fixed = entry.data.get("params_template") or {}
    try:
        query = {str(name): quote_plus(str(value)) for name, value in dict(fixed).items()}
    except (TypeError, ValueError):
        raise ValueError("its params_template is not pairs of a name and a value") from None
    given = {it.text("name"): _section(it, quote_plus) for it in entry.nodes("params")}
    for at, (name, value) in enumerate((query | given).items()):
        parts += [f"{'&' if at else '?'}{quote_plus(name)}=", value]
    return _urls(parts)


def _section(section: Node, escape: Callable[[str], str]) -> Any:
    kind, values = section.text("type"), [*map(str, section.values("values"))]
    if kind == "default" and values:
        return escape(values[0])
    if kind in ("options", "default"):
        return [*map(escape, values)]
    if kind == "date":

        def literal(found: re.Match[str]) -> str:
            return found[0] if found[0][0] == "%" else escape(found[0]).replace("%", "%%")

        return Now(*(re.sub(r"%[-_0^]?.|[^%]+", literal, it) for it in values))
    if kind == "range" and 1 <= len(values) <= 3:
        return range(*map(int, values))
    raise ValueError(f"it takes values from {kind!r}; give them in a start() of your own")
