"""The values that a spider gives a form, in the few shapes that the engine reads."""

from __future__ import annotations

import mimetypes
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from netweir._native import SelectorList
from netweir._values import simplify


def changes(data: Any, files: Any) -> list[tuple[str, list[object]]]:
    """Each name with its values: text, a bool, or a file as its name, content and type."""
    found: list[tuple[str, list[object]]] = []
    for name, value in _pairs("data", data):
        many = isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping))
        values = value if many and not isinstance(value, SelectorList) else [value]
        found.append((name, [_text(name, each) for each in values if each is not None]))
    for name, value in _pairs("files", files):
        values = value if isinstance(value, list) else [value]
        found.append((name, [_file(name, each) for each in values if each is not None]))
    return found


def grouped(pairs: list[tuple[str, str]]) -> dict[str, str | list[str]]:
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}


def _pairs(keyword: str, given: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(given, (str, bytes)):
        raise TypeError(f"a form's {keyword} must be a dict or a list of pairs, not text")
    for name, value in given.items() if isinstance(given, Mapping) else given or ():
        yield str(name), value


def _text(name: str, value: object) -> str | bool:
    if isinstance(value, (str, bool)):
        return value
    if isinstance(value, numbers.Number):
        return str(value)
    if not isinstance(value, os.PathLike):
        try:
            simple = value.decode() if isinstance(value, bytes) else simplify(value)
        except (TypeError, ValueError):
            simple = None
        if isinstance(simple, (str, int, float)):
            return str(simple)
    kind = type(value).__name__
    hint = "call .get() on it" if kind.startswith("Selector") else "a file goes in files="
    raise TypeError(f"the form's {name!r} must be text or a number, not {kind}; {hint}")


def _file(name: str, value: Any) -> tuple[str, str | bytes, str]:
    if isinstance(value, os.PathLike):
        value = (Path(value).name, Path(value).read_bytes())
    elif hasattr(value, "read"):
        value = (os.path.basename(str(getattr(value, "name", name))), value)
    if not isinstance(value, tuple) or len(value) not in (2, 3):
        raise TypeError(
            f"the file for {name!r} must be a Path, an open file or (name, content[, type])"
        )
    filename, content, *stated = value
    kind = stated[0] if stated else mimetypes.guess_type(filename)[0]
    content = content.read() if hasattr(content, "read") else content
    return filename, content, kind or "application/octet-stream"
