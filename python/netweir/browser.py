"""How a page is rendered."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from netweir import _native
from netweir.item import pattern_source
from netweir.rules import as_list

if TYPE_CHECKING:
    from netweir.rules import Patterns

#: Each verb, and the key that its argument stands for.
_VERBS = {
    "click": "selector",
    "set": "selector",
    "scroll": "selector",
    "wait_for": "selector",
    "wait": "timeout",
    "script": "value",
}
_KEYS = ("type", "selector", "value", "timeout", "percent", "each", "accept", "reject")
_TIMES = ("document-start", "document-end")


@dataclass(frozen=True, kw_only=True)
class Browser:
    """Renders a page in Chromium. `docs/browser.md` describes each field."""

    wait_for: str | None = None
    actions: Sequence[Mapping[str, Any]] = ()
    script: str | None = None
    run_at: str = "document-end"
    viewport: tuple[int, int] | None = None
    load_images: bool = False
    allow: Patterns = ()
    deny: Patterns = ()

    def __post_init__(self) -> None:
        for name in ("wait_for", "script"):
            if not isinstance(value := getattr(self, name), (str, type(None))):
                raise TypeError(f"Browser's {name} must be text, not {value!r}")
        if self.run_at not in _TIMES:
            raise ValueError(f"Browser's run_at is {' or '.join(_TIMES)}, not {self.run_at!r}")
        actions = [self.actions] if isinstance(self.actions, Mapping) else self.actions or ()
        vars(self).update(
            actions=tuple(map(_action, actions)),
            viewport=None if self.viewport is None else _viewport(self.viewport),
            load_images=bool(self.load_images),
            allow=_patterns(self.allow),
            deny=_patterns(self.deny),
        )


def _viewport(given: Any) -> tuple[Any, ...]:
    sides = [given.get("width"), given.get("height")] if isinstance(given, dict) else as_list(given)
    if len(sides) != 2 or not all(type(side) is int and 0 < side <= 16_384 for side in sides):
        raise ValueError(f"Browser's viewport is (width, height), from 1 to 16384, not {given!r}")
    return tuple(sides)


def _patterns(given: Patterns) -> tuple[str, ...]:
    return tuple(pattern_source(re.compile(each)) for each in as_list(given) if each)


def _action(given: Mapping[str, Any]) -> dict[str, Any]:
    """Either spelling, as the one with `type` that Portia has."""
    if not isinstance(given, Mapping):
        raise TypeError(f'an action is a dict, such as {{"click": "button.more"}}, not {given!r}')
    action = {key: value for key, value in given.items() if key[:1] != "_"}
    if "type" in action:
        action.setdefault("each", True)
    elif verb := next((key for key in action if key in _VERBS), None):
        argument = action.pop(verb)
        if verb == "wait" and isinstance(argument, (int, float)):
            argument *= 1000
        action |= {"type": verb, _VERBS[verb]: None if argument is True else argument}
    if (verb := action.get("type")) not in _VERBS:
        raise ValueError(f"an action is one of {', '.join(_VERBS)}, not {given!r}")
    for key in action.keys() - _KEYS:
        raise TypeError(f"an action takes no {key!r}{_native.suggestion(key, [*_KEYS])}")
    needed = action.get(_VERBS[verb])
    if verb == "wait":
        if not (isinstance(needed, (int, float)) and 0 <= needed < 2**32):
            raise ValueError(f"a wait takes a number of seconds, not {given!r}")
        action["timeout"] = round(needed)
    elif not (isinstance(needed, str) and needed) and (verb, needed) != ("scroll", None):
        raise ValueError(f"the action {verb} needs its {_VERBS[verb]} as text")
    if verb == "set":
        if action.get("value") is None:
            raise ValueError('the action set needs a "value"')
        action["value"] = str(action["value"])
    blank = dict.fromkeys(_KEYS) | {"each": False}
    return blank | action | {key: _patterns(action.get(key, ())) for key in ("accept", "reject")}


def of_engine(options: dict[str, Any]) -> Browser | bool:
    """What a request's `browser=` was."""
    is_off = options.pop("_off")
    browser = Browser(**options)
    return not is_off and (browser == Browser() or browser)
