"""A sample's stored page: what a selector finds there, and the annotations that old ones hold."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote

from netweir._native import Selector, parse
from netweir._portia.project import Node, UnreadableError

#: An element, as the tag and the position of each element down to it.
Place = tuple[tuple[str, int], ...]

_ANNOTATE = "data-scrapy-annotate"
_PORTIAS = re.compile(r"""\s(?:data-scrapy-[\w-]+|data-tagid)\s*=\s*(?:"[^"]*"|'[^']*'|[^\s>]+)""")
_ALTERNATIVE = re.compile(r"""(?:"[^"]*"|'[^']*'|\([^)]*\)|\\.|[^,])+""")


class Stored:
    def __init__(self, html: str) -> None:
        self._root = parse(html)

    def find(self, language: str, query: str) -> list[Place]:
        """Raises ValueError if it is no query."""
        return [*map(_place, getattr(self._root, language)(query))]

    def resolve(self, selector: str) -> tuple[str, list[Place]]:
        """The part of an auto-mode selector that matches, once enough leading steps are dropped."""
        alternatives = [it.strip().split(" > ") for it in _ALTERNATIVE.findall(selector)]
        for dropped in range(max(map(len, alternatives), default=0)):
            needed: list[str] = []
            places: set[Place] = set()
            for query in filter(None, (" > ".join(steps[dropped:]) for steps in alternatives)):
                if more := set(self.find("css", query)) - places:
                    needed.append(query)
                    places |= more
            if needed:
                return ", ".join(needed), sorted(places, key=lambda it: [at for _, at in it])
        return selector, []


def _place(found: Selector) -> Place:
    steps = found.xpath("ancestor-or-self::*")
    numbers = (it.xpath("count(preceding-sibling::*)").get("0") for it in steps)
    tags = (it.xpath("name()").get("") for it in steps)
    return tuple((tag, int(float(number)) + 1) for tag, number in zip(tags, numbers, strict=True))


def css_of(*places: Place) -> str:
    def step(tag: str, at: int) -> str:
        is_single = tag in ("html", "head", "body")
        return tag if is_single else f"{tag if tag.isalnum() else '*'}:nth-child({at})"

    return ", ".join(" > ".join(step(*it) for it in place[1:] or place) for place in places)


class Regions:
    """The elements of a container, each with the siblings that belong to it."""

    def __init__(self, heads: list[Place], siblings: int) -> None:
        self._heads = {_key(head, more): head for more in range(siblings, -1, -1) for head in heads}

    def holding(self, place: Place) -> Place | None:
        above = (self._heads.get(_key(place[:depth], 0)) for depth in range(len(place), 0, -1))
        return next(filter(None, above), None)


def _key(place: Place, further: int) -> object:
    return place and (place[:-1], place[-1][1] + further)


class _Tags(HTMLParser):
    """Where each tag stands in the source: start, end, name and attributes (None if it closes)."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.all: list[tuple[int, int, str, dict[str, str | None] | None]] = []
        self._html = html
        self._lines = [0, *itertools.accumulate(len(line) + 1 for line in html.split("\n"))]
        self.feed(html)

    def _here(self) -> int:
        line, column = self.getpos()
        return self._lines[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start = self._here()
        self.all.append((start, start + len(self.get_starttag_text() or ""), tag, dict(attrs)))

    handle_startendtag = handle_starttag

    def handle_endtag(self, tag: str) -> None:
        start = self._here()
        self.all.append((start, self._html.index(">", start) + 1, tag, None))


def by_tag_number(html: str, annotations: list[Node]) -> None:
    """Give a selector to each annotation that has only a `tagid`, which counts opening tags."""
    waiting = [it for it in annotations if not it.text("selector") and it.text("tagid")]
    if not waiting:
        return
    opening = (it for it in _Tags(html).all if it[3] is not None and it[2] != "ins")
    edits = [
        (at + 1 + len(tag), 0, f' data-netweir="{n}" ') for n, (at, _, tag, _) in enumerate(opening)
    ]
    root = parse(_edited(html, edits))
    for annotation in waiting:
        for element in root.xpath("//*[@data-netweir = $number]", number=annotation.text("tagid"))[
            :1
        ]:
            place, cut = _place(element), annotation.values("slice")
            if annotation.flag("generated") and [*map(type, cut)] == [int, int]:
                follows = annotation.flag("insert_after")
                texts = element.xpath("following-sibling::text()" if follows else "text()")
                text = "".join(it.lstrip() for it in texts.getall())
                annotation.data["_text"] = text[cut[0] : cut[1]]
                place = place[:-1] if follows else place
            annotation.data["selector"] = css_of(place)


def from_markup(annotated: str, where: str) -> tuple[str, list[Node]]:
    """The page without Portia's marks, and those as annotations.

    A part of a text is marked by an `<ins>` that the site's own page lacks. Its annotation points
    at the element around it, and has the part as `_text`.
    """
    annotations: list[list[Node]] = []
    clean, numbers = [], []
    inserted: list[tuple[int, list[Node]]] = []
    for start, end, tag, attributes in _Tags(annotated).all:
        if attributes is None:
            if tag == "ins" and inserted:
                opened, own = inserted.pop()
                for annotation in own:
                    text = parse(annotated[opened:start]).xpath("string()").get()
                    annotation.data["_text"] = text
                clean += [(start, end - start, "")] if own else []
            continue
        own = [*_annotations(attributes, f"{where}: {_ANNOTATE}")]
        is_inserted = tag == "ins" and any(it.flag("generated") for it in own)
        if tag == "ins":
            inserted.append((end, own if is_inserted else []))
        plain = "" if is_inserted else _PORTIAS.sub("", annotated[start:end])
        clean.append((start, end - start, plain))
        if own:
            number = len(annotations)
            marked = f'<{tag} data-netweir="{number}" {plain[len(tag) + 1 :]}'
            numbers.append((start, end - start, f"<!--n{number}-->" if is_inserted else marked))
            annotations.append(own)
    root = parse(_edited(annotated, sorted({it[0]: it for it in clean + numbers}.values())))
    for number, own in enumerate(annotations):
        for element in root.xpath(f"//*[@data-netweir='{number}'] | //comment()[.='n{number}']/..")[
            :1
        ]:
            for annotation in own:
                annotation.data["selector"] = css_of(_place(element))
    return _edited(annotated, clean), [it for own in annotations for it in own]


def _annotations(attributes: dict[str, str | None], where: str) -> Iterator[Node]:
    if any(name.startswith("data-scrapy-ignore") for name in attributes):
        yield Node({"ignore": True}, where)
    if text := attributes.get(_ANNOTATE):
        try:
            given: Any = json.loads(unquote(text) if text.startswith("%") else text)
        except (ValueError, RecursionError):
            raise UnreadableError(f"{where} is not JSON") from None
        yield from (Node(it, where) for it in (given if isinstance(given, list) else [given]))


def _edited(html: str, edits: list[tuple[int, int, str]]) -> str:
    """Each edit is where it starts, how much it takes out and what it puts in."""
    parts, at = [], 0
    for start, length, text in edits:
        parts += [html[at:start], text]
        at = start + length
    return "".join(parts) + html[at:]
