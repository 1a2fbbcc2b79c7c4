"""What a learner is asked, and how its answers are scored."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]


@dataclass(frozen=True)
class Page:
    url: str
    html: str
    items: Sequence[Values]  # the truth; none on a page of another kind


@dataclass(frozen=True)
class Task:
    name: str
    #: The first is the sample.
    pages: Callable[[], Sequence[Page]]
    is_listing: bool = False


def sample_of(task: Task, page: Page) -> Values | list[Values]:
    """What a person would give: two records of a listing, and two values of a list."""
    whole = [item for item in page.items if all(item.values())]
    short = [{k: v[:2] if isinstance(v, list) else v for k, v in it.items()} for it in whole[:2]]
    return short if task.is_listing else short[0]


def plain(value: Any) -> Any:
    """Without whitespace, about which the tools differ. An empty value is a missing one."""
    if isinstance(value, list):
        return [*map(plain, value)] or None
    return "".join(str(value).split()) or None if value is not None else None


def score(pages: Sequence[Page], answers: Iterable[Sequence[Values]]) -> Counter[str]:
    """A value counts if the truth or the answer has it, so agreeing on a null earns nothing."""
    tally: Counter[str] = Counter()
    for page, items in zip(pages, answers, strict=True):
        if not page.items:
            tally.update({"other pages": 1, "false items": bool(items)})
            continue
        for truth, item in pairs(page.items, items):
            for field in page.items[0]:
                tally[verdict(field, truth, item)] += 1
    return tally


def verdict(field: str, truth: Values, item: Values) -> str:
    wanted, given = plain(truth.get(field)), plain(item.get(field))
    if given == wanted:
        return "null" if given is None else "right"
    is_stolen = given is not None and given in map(plain, truth.values())
    return "another field's" if is_stolen else "wrong"


def pairs(truths: Sequence[Values], items: Sequence[Values]) -> list[tuple[Values, Values]]:
    """Records are matched by their first field, so that one which is missed shifts no other."""
    if len(truths) == len(items) == 1:
        return [(truths[0], items[0])]
    key, left = next(iter(truths[0])), list(items)
    paired = []
    for truth in truths:
        at = next((n for n, it in enumerate(left) if plain(it.get(key)) == plain(truth[key])), None)
        paired.append((truth, {} if at is None else left.pop(at)))
    return paired + [({}, item) for item in left]
