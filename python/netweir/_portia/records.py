"""Spreads a repeated item over several examples, where no one record has all its fields."""

from __future__ import annotations

from typing import Any

from netweir._portia.page import Place, Regions, css_of
from netweir.samples import Mark

#: Where a mark's query matches, by the record that holds the match.
Matches = dict[Mark, dict[Place, list[Place]]]


def examples(
    values: dict[str, Any], places: dict[Mark, list[Place]], records: Regions
) -> list[dict[str, Any]]:
    """`places` has each of the marks. The first example keeps those that are in no record."""
    matches: Matches = {}
    for mark, own in places.items():
        for place in own:
            if head := records.holding(place):
                matches.setdefault(mark, {}).setdefault(head, []).append(place)
    chosen: list[Place] = []
    left = [*matches]
    while left:
        best = max(matches[left[0]], key=lambda head: sum(head in matches[it] for it in left))
        chosen.append(best)
        left = [it for it in left if best not in matches[it]]
    if len(chosen) < 2:
        return [values]
    return [_within(values, head, matches, head is chosen[0]) for head in chosen]


def _within(value: Any, head: Place, matches: Matches, is_first: bool, many: bool = False) -> Any:
    """What one record has of the value."""
    if isinstance(value, dict):
        inner = {name: _within(it, head, matches, is_first) for name, it in value.items()}
        return {name: it for name, it in inner.items() if it}
    if isinstance(value, list):
        return [*filter(None, (_within(it, head, matches, is_first, True) for it in value))]
    if value not in matches:
        return value if is_first else None
    if not (own := matches[value].get(head)):
        return None
    if value.options.get("exact"):
        return value
    return Mark(value.value, **value.options | {"css": css_of(*own[: 2 if many else 1])})
