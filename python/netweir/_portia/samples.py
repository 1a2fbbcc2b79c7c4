"""Converts a sample, and proves on its stored page that it can be learned."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netweir._native import Page
from netweir._portia import page as pages
from netweir._portia.annotations import Item, Reader, marks_of
from netweir._portia.project import Node, Project
from netweir._portia.report import Report, counted, without_passwords
from netweir._portia.starts import web_url
from netweir.samples import Mark, Sample, SampleSpider

Note = Callable[[str], None]


@dataclass
class Converted:
    label: str
    url: str
    html: str | None
    #: One for each type of item.
    samples: list[Sample]

    @property
    def size(self) -> int:
        return sum(len([*marks_of(sample.values)]) for sample in self.samples)


def convert(
    project: Project, given: Node, is_rendered: Callable[[str], bool], report: Report
) -> Converted | None:
    label = given.text("name") or given.text("id") or given.text("page_id") or "sample"

    def note(text: str) -> None:
        report.note(f"sample {label!r}: {text}")

    if given.text("page_type") == "links":
        note("it marks which links to follow; use follow_patterns for that")
        return None
    if not (url := web_url(without_passwords(given.text("url")))):
        note("left out, since it has no http or https URL")
        return None
    try:
        html, annotations = _page_and_annotations(given, is_rendered(url))
        stored = None if html is None else pages.Stored(html)
    except (ValueError, AssertionError) as error:  # The second is html.parser's.
        note(f"left out, since its page cannot be read: {error}")
        return None
    if html is None:
        note("it has no stored page, so the first run fetches its URL and learns from that")
    samples, count = [], 0
    for item in Reader(project, given, stored, note).items(annotations):
        schema = project.schemas.node(item.schema)
        name = schema.text("name") or item.schema or None
        _note_unmarked(item, schema.node("fields"), note)
        if found := _learned(url, item, name, html, note):
            samples.append(found[0])
            count += found[1]
    if not samples:
        note("left out, since it has no field to learn from")
        return None
    if html is not None:
        report.samples.append(f"sample {label!r}: {counted(count, 'item')} from its stored page")
    return Converted(label, url, html, samples)


def _page_and_annotations(sample: Node, is_rendered: bool) -> tuple[str | None, list[Node]]:
    def body(name: str) -> str:
        # JSON can hold half of a surrogate pair.
        return sample.text(f"{name}_body").encode(errors="replace").decode()

    annotations = sample.node("plugins").node("annotations-plugin").nodes("extracts")
    html = (is_rendered and body("rendered")) or body("original") or body("rendered")
    has_selectors = any(it.text("selector") or it.text("xpath") for it in annotations)
    if body("annotated") and not (has_selectors and html):
        plain, marked = pages.from_markup(body("annotated"), sample.where)
        if marked and not has_selectors:
            return plain, marked
        html = html or plain
    pages.by_tag_number(html, annotations)
    return html or None, annotations


def _note_unmarked(item: Item, fields: Node, note: Note) -> None:
    marked = {name for name, _ in _fields(item.given)} | {"url"}
    for key in fields.data:
        name = fields.node(key).text("name") or key
        if fields.node(key).flag("required") and name not in marked:
            note(f"its schema requires {name!r}, which it does not mark; its items are now kept")


def _fields(given: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each field at any depth, with the dict that has it."""
    found = []
    for values in given if isinstance(given, list) else [given]:
        for name, value in values.items() if isinstance(values, dict) else ():
            found += [(name, values), *_fields(value)]
    return found


def _learned(
    url: str, item: Item, name: str | None, html: str | None, note: Note
) -> tuple[Sample, int] | None:
    """The sample and how many items its page gives, once no field stops the learner."""
    while True:
        try:
            sample = Sample(url, item.given, name=name, html=html)
            if html is None:
                return sample, 0
            trial = type("Trial", (SampleSpider,), {"samples": [sample], "drop_duplicates": False})
            items = trial().extract(Page(url, html.encode(), encoding="utf-8"))
            break
        except (ValueError, TypeError) as error:
            why = re.sub(r"^sample \S+: ", "", str(error))
            if not _eased(item.given, why, note):
                note(f"its {name or 'item'!r} is left out: {why}")
                return None
    if len(items) < max(item.count, 1):
        note(f"its stored page gives {len(items)} of {counted(max(item.count, 1), 'item')}")
    for field in items[0] if items else ():
        if all(each.get(field) in (None, []) for each in items):
            note(f"field {field!r} gets no value from the stored page")
    return sample, len(items)


def _eased(values: object, why: str, note: Note) -> bool:
    """Ask less of the field that the error names. False if it names none."""
    for name, holder in _fields(values):
        value = holder[name]
        own = value if isinstance(value, list) else [value]
        if not (why.startswith(f"field {name}: ") and all(isinstance(it, Mark) for it in own)):
            continue
        mark = next(marks_of(value))
        if len(own) > 1:
            holder[name] = mark
            note(f"field {name!r} keeps only the first of its {len(own)} annotations")
        elif not mark.options.get("exact") and mark.value is None:
            mark.options["exact"] = True
            note(f"field {name!r} was not learned, so its selector runs on each page as it is")
        else:
            del holder[name]
            note(f"field {name!r} is left out: {why.removeprefix(f'field {name}: ')}")
        return True
    return False
