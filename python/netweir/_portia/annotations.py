"""Turns a sample's annotations into the values of our samples."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from netweir._portia.page import Place, Regions, Stored, css_of
from netweir._portia.project import Node, Project, UnreadableError
from netweir._portia.records import examples
from netweir.samples import TYPES, Mark, Sample

_CONTENT = "#portia-content"
_DEEPEST = 32


@dataclass
class Item:
    """What one container gives."""

    schema: str
    #: Each a mark, a list of marks, a dict, or a list of one dict.
    values: dict[str, Any]
    is_repeated: bool = False
    #: In how many records of the stored page Portia's own selectors find a field.
    count: int = 1
    #: Further records, with the fields that the first lacks.
    more: Sequence[dict[str, Any]] = ()

    @property
    def given(self) -> Any:
        return [self.values, *self.more] if self.is_repeated else self.values


def marks_of(value: Any) -> Iterator[Mark]:
    if isinstance(value, Mark):
        yield value
    else:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from marks_of(inner)


class Reader:
    def __init__(
        self, project: Project, sample: Node, page: Stored | None, note: Callable[[str], None]
    ) -> None:
        self._project, self._sample, self._page, self._note = project, sample, page, note
        self._members: dict[str, list[Node]] = {}
        self._others: list[Item] = []
        self._stickies = 0
        self._places: dict[Mark, list[Place]] = {}
        #: The records in which a field was found.
        self._filled: set[Place] = set()

    def items(self, annotations: list[Node]) -> list[Item]:
        """One for each type of item that the sample gives."""
        containers = {it.text("id") for it in annotations if it.flag("item_container")}
        for annotation in annotations:
            parent = annotation.text("container_id")
            self._members.setdefault(parent if parent in containers else "", []).append(annotation)
        whole = self._item(Node({}, ""), self._sample.text("scrapes"), None, None, 0, True)
        if self._members:
            self._note("the annotations whose containers lie inside each other")
        items = [it for it in (whole, *self._others) if it.values]
        for item in items:
            self._add_selectors(item)
        return items

    def _item(
        self,
        container: Node,
        schema: str,
        region: Regions | None,
        records: Regions | None,
        depth: int,
        is_outermost: bool,
    ) -> Item:
        """`region` is the nearest container that was found, and `records` the nearest repeated."""
        if depth > _DEEPEST:
            raise UnreadableError(f"{self._sample.where}: its containers are nested too deeply")
        item = Item(container.text("schema_id") or schema, {}, container.flag("repeated"))
        heads = self._heads(container)
        if heads:
            siblings = container.text("siblings")
            region = Regions(heads, min(int(siblings), 100) if siblings.isdecimal() else 0)
            records = region if item.is_repeated else records
        members = self._members.pop(container.text("id"), [])
        variants: dict[str, dict[str, Any]] = {}
        for annotation in (it for it in members if not it.flag("item_container")):
            variant = annotation.text("variant").strip("0")
            values = variants.setdefault(annotation.text("variant"), {}) if variant else item.values
            self._add(values, annotation, item.schema, region, records)
        if any(variants.values()):
            item.values["variants"] = [*filter(None, variants.values())]
        if item.is_repeated:
            item.count = len(self._filled.intersection(heads))
        for child in (it for it in members if it.flag("item_container")):
            field = child.text("field") if depth else ""
            # A repeated container and the plain one around it may both name the field.
            field = "" if field == container.text("field") else field
            outer = is_outermost and not field and not item.is_repeated
            inner = self._item(child, item.schema, region, records, depth + 1, outer)
            self._join(item, inner, field, outer)
        if heads and records and container.flag("repeated"):
            places = {it: self._places.get(it, []) for it in marks_of(item.values)}
            item.values, *item.more = examples(item.values, places, records)
        return item

    def _join(self, item: Item, inner: Item, field: str, is_outermost: bool) -> None:
        if not inner.values:
            return
        if field:
            item.values[self._field(item.schema, field).text("name") or field] = inner.given
        elif not item.values:
            item.schema, item.values = inner.schema, inner.values
            if inner.is_repeated:
                item.is_repeated, item.count, item.more = True, inner.count, inner.more
        elif is_outermost and (inner.schema != item.schema or item.is_repeated):
            self._others.append(inner)
        else:
            if inner.is_repeated and not item.is_repeated:
                for mark in marks_of(item.values):
                    mark.options["shared"] = True
                item.is_repeated, item.count, item.more = True, inner.count, inner.more
            item.values |= inner.values

    def _heads(self, container: Node) -> list[Place]:
        try:
            return self._page.resolve(container.text("selector"))[1] if self._page else []
        except ValueError:
            return []  # The fields have selectors of their own.

    def _field(self, schema: str, field: str) -> Node:
        return self._project.schemas.node(schema).node("fields").node(field)

    def _add(
        self,
        values: dict[str, Any],
        annotation: Node,
        schema: str,
        region: Regions | None,
        records: Regions | None,
    ) -> None:
        if annotation.flag("ignore") or annotation.flag("ignore_beneath"):
            self._note("an ignored region, whose text now counts")
        for entry in _entries(annotation):
            field = entry.text("field")
            name = self._field(schema, field).text("name") or field
            options = {}
            if name == "_links":
                self._note("its region of links; links are taken from the whole page")
                continue
            if not field or field.startswith(("#", "_sticky")):
                if not (entry.flag("required") or "sticky" in field):
                    continue
                self._stickies += 1
                name, options = f"_required{self._stickies}", {"required": True}
                self._note(f"an annotation that was only required is now the field {name!r}")
            try:
                options = self._treatment(annotation, entry, schema) | options
                found = self._located(annotation, options, region, records)
                Sample("http://localhost/", {"field": found})
            except ValueError as error:
                self._note(f"field {name!r} is left out: {error}")
                continue
            values[name] = [*marks_of([values[name], found])] if name in values else found

    def _treatment(self, annotation: Node, entry: Node, schema: str) -> dict[str, Any]:
        """A mark's options, other than where it is."""
        field = self._field(schema, entry.text("field"))
        kind = field.text("type") or "text"
        extractors = []
        samples = self._sample.node("extractors").texts(entry.text("field"))
        by_field = isinstance(entry.data.get("extractors"), dict)
        own = entry.node("extractors") if by_field else entry
        own_ids = own.texts(entry.text("field") if by_field else "extractors")
        for key in own_ids + [it for it in samples if it not in own_ids]:
            extractor = self._project.extractors.node(key)
            pattern, then = extractor.text("regular_expression"), extractor.text("type_extractor")
            if pattern:
                extractors.append(f"(?:{pattern})" if pattern in TYPES else pattern)
            elif then and key in own_ids:
                extractors.append(_known(then))
            elif then:
                kind = then
            else:
                self._note(f"extractor {key!r}, which extractors.json lacks")
        attribute = entry.text("attribute")
        is_content = attribute in (_CONTENT, annotation.text("text-content") or "content")
        return {
            "attribute": None if is_content else attribute,
            "type": None if kind == "text" else _known(kind),
            "pre_text": entry.text("pre_text") or annotation.text("pre_text"),
            "post_text": entry.text("post_text") or annotation.text("post_text"),
            "extractors": extractors,
            "required": field.flag("required") or entry.flag("required"),
            "vary": field.flag("vary"),
        }

    def _located(
        self,
        annotation: Node,
        options: dict[str, Any],
        region: Regions | None,
        records: Regions | None,
    ) -> Mark | list[Mark]:
        mode = annotation.text("selection_mode")
        is_exact, many = mode in ("css", "xpath"), annotation.flag("repeated")
        language = "xpath" if mode == "xpath" else "css"
        query = annotation.text("xpath" if mode == "xpath" else "selector")
        if not query:
            raise ValueError("its annotation points at no element")
        places: list[Place] = []
        if self._page:
            query, places = (
                (query, self._page.find(language, query)) if is_exact else self._page.resolve(query)
            )
            if not (places or is_exact):
                raise ValueError(f"{query!r} finds nothing on the stored page")
            inside = [it for it in places if region and region.holding(it)]
            heads = [head for it in places if records and (head := records.holding(it))]
            self._filled.update(heads)
            options["shared"] = bool(records and places and not heads)
            if is_exact:
                many |= len(heads) > len(set(heads)) if heads else len(inside or places) > 1
            elif inside and inside != places and (many or records or inside[0] != places[0]):
                # What it also finds outside its container would mislead the learner.
                query = css_of(*inside[: 2 if many else 1])
        part = annotation.text("_text").strip() if not options["attribute"] else ""
        options[language] = query
        mark = Mark(part or None, exact=is_exact, **options)
        self._places[mark] = places
        return [mark] if many else mark

    def _add_selectors(self, item: Item) -> None:
        """Those of Portia's selectors plugin, which run on the whole page."""
        selectors = self._sample.node("selectors")
        for name in selectors.data:
            given = selectors.node(name)
            query = given.text("selector")
            annotation = {"selector": query, "xpath": query, "annotations": {"content": name}}
            annotation["selection_mode"] = given.text("type") or "css"
            values: dict[str, Any] = {}
            self._add(values, Node(annotation, given.where), "", None, None)
            for mark in marks_of(values if item.is_repeated else {}):
                mark.options["shared"] = True
            if values and name in item.values:
                self._note(f"field {name!r} keeps its selector and loses its annotation")
            item.values |= values


def _entries(annotation: Node) -> list[Node]:
    """Each has an `attribute` and the `field` that it goes to."""
    if data := annotation.node("data").data:
        return [annotation.node("data").node(key) for key in data]
    fields, required = annotation.node("annotations"), annotation.texts("required")
    entries = []
    for attribute, given in fields.data.items():
        for each in filter(None, given if isinstance(given, list) else [given]):
            entry = {"field": each, "required": each in required}
            entry = each if isinstance(each, dict) else entry
            entries.append(Node({"attribute": attribute} | entry, fields.where))
    return entries


def _known(kind: str) -> str:
    return kind if kind in TYPES else "raw html"
