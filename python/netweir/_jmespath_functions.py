"""The functions of the JMESPath specification."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def _type(value: object) -> str:
    return _TYPES.get(type(value), "expression")


def _fits(value: Any, wanted: str) -> bool:
    """`wanted` is `any`, or types joined by `|`. A plural is an array of that type."""
    return wanted == "any" or any(
        _type(value) == "array" and all(_type(each) == kind[:-1] for each in value)
        if kind.endswith("s")
        else _type(value) == kind
        for kind in wanted.split("|")
    )


def _to_number(value: Any) -> float | None:
    if isinstance(value, str):
        for read in (int, float):
            try:
                return read(value)
            except ValueError:
                continue
    return value if _type(value) == "number" else None


def _by(choose: Callable[..., Any], **options: None) -> Callable[[list[Any], Any], Any]:
    def by(values: list[Any], key: Callable[[Any], Any]) -> Any:
        if not _fits([*map(key, values)], "numbers|strings"):
            raise ValueError("a JMESPath expression to order by must give numbers, or strings")
        return choose(values, key=key, **options)

    return by


# Each has the types of its arguments. `...` repeats the one before it.
_FUNCTIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "abs": ("number", abs),
    "avg": ("numbers", lambda values: sum(values) / len(values) if values else None),
    "ceil": ("number", math.ceil),
    "contains": ("array|string any", lambda whole, part: part in whole),
    "ends_with": ("string string", str.endswith),
    "floor": ("number", math.floor),
    "join": ("string strings", str.join),
    "keys": ("object", list),
    "length": ("string|array|object", len),
    "map": ("expression array", lambda each, values: [*map(each, values)]),
    "max": ("numbers|strings", lambda values: max(values, default=None)),
    "max_by": ("array expression", _by(max, default=None)),
    "merge": ("object ...", lambda *parts: {k: v for part in parts for k, v in part.items()}),
    "min": ("numbers|strings", lambda values: min(values, default=None)),
    "min_by": ("array expression", _by(min, default=None)),
    "not_null": ("any ...", lambda *values: next((v for v in values if v is not None), None)),
    "reverse": ("array|string", lambda value: value[::-1]),
    "sort": ("numbers|strings", sorted),
    "sort_by": ("array expression", _by(sorted)),
    "starts_with": ("string string", str.startswith),
    "sum": ("numbers", sum),
    "to_array": ("any", lambda value: value if isinstance(value, list) else [value]),
    "to_number": ("any", _to_number),
    "to_string": (
        "any",
        lambda v: v if isinstance(v, str) else json.dumps(v, separators=(",", ":")),
    ),
    "type": ("any", _type),
    "values": ("object", lambda value: [*value.values()]),
}


def call(name: str, args: list[Any]) -> Any:
    """The function's value, once its arguments have been checked."""
    if name not in _FUNCTIONS:
        raise ValueError(f"JMESPath has no function {name}()")
    signature, function = _FUNCTIONS[name]
    wanted = signature.split()
    if wanted[-1] == "...":
        wanted = wanted[:1] * max(1, len(args))
    if len(args) != len(wanted) or not all(map(_fits, args, wanted)):
        given = ", ".join(map(_type, args))
        raise ValueError(f"JMESPath's {name}() takes ({', '.join(wanted)}), not ({given})")
    return function(*args)
