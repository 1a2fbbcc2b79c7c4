"""Turns the values that the engine does not know into ones that it does."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import os
import sys
import types
from collections.abc import AsyncIterable, Awaitable, Iterable, Mapping

from netweir.item import Item

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator
    from typing import Any


def fields(value: Any) -> dict[Any, Any] | None:
    """The fields of an item of any kind, or None if the value is not one."""
    if isinstance(value, Item):
        return value._serialized()
    if isinstance(value, Mapping):
        return dict(value.items())
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif _is_a(value, "pydantic", "BaseModel"):
        return dict(value.model_dump() if hasattr(value, "model_dump") else value.dict())
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def is_item(value: object) -> bool:
    """Whether `fields` would take it."""
    declared = hasattr(type(value), "__dataclass_fields__") or hasattr(value, "__attrs_attrs__")
    return declared or isinstance(value, Mapping) or _is_a(value, "pydantic", "BaseModel")


def simplify(value: Any) -> object:
    """One step towards JSON. Raises TypeError if there is none."""
    if isinstance(value, dict):
        return fields(value)
    if _is_a(value, "datetime", "date", "time"):
        return value.isoformat()
    if _is_a(value, "decimal", "Decimal") or _is_a(value, "uuid", "UUID"):
        return str(value)
    if isinstance(value, (set, frozenset)):
        try:
            return sorted(value)
        except TypeError:
            return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, enum.Enum):
        return value.value
    if (found := fields(value)) is not None:
        return found
    if _is_a(value, "pydantic", "AnyUrl") or _is_a(value, "pydantic_core", "Url"):
        return str(value)
    name = type(value).__name__
    hint = "; call .get() or .getall() on it" if name.startswith("Selector") else ""
    raise TypeError(f"holds a value of type {name}, which JSON cannot carry{hint}")


def kind_of_result(result: object) -> str:
    """How to read what a callback returned: as `one` output, as `many`, or `async`."""
    if type(result) is types.GeneratorType:
        return "many"
    if isinstance(result, (Awaitable, AsyncIterable)):
        return "async"
    single = isinstance(result, (str, bytes, Mapping)) or _is_a(result, "pydantic", "BaseModel")
    return "many" if isinstance(result, Iterable) and not single else "one"


def outputs(result: Any) -> Iterable[object]:
    """What a plain callback returned, as its items and requests."""
    return filter(_is_something, result if kind_of_result(result) == "many" else (result,))


async def async_outputs(result: Any) -> AsyncIterator[object]:
    """The same, for a callback of any kind."""
    while isinstance(result, Awaitable):
        result = await result
    if isinstance(result, AsyncIterable):
        async for output in result:
            if output is not None:
                yield output
    else:
        for output in outputs(result):
            yield output


_is_something = functools.partial(operator.is_not, None)


def _is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance` without the import: no value can come from a module that is not loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


def form(value: Any) -> str:
    """A mapping or pairs as a query string. A list repeats its key, and None leaves it out."""
    from urllib.parse import urlencode

    pairs = value.items() if isinstance(value, Mapping) else value
    return urlencode([(name, each) for name, each in pairs if each is not None], doseq=True)


def cookies(value: Any) -> list[tuple[str, str, str]]:
    """Names, values and domains, from a mapping or from Scrapy's list of dicts."""
    if isinstance(value, Mapping):
        return [(str(name), str(each), "") for name, each in value.items()]
    if isinstance(value, (str, bytes)):
        raise TypeError("must be a dict of names and values")
    return [(str(it["name"]), str(it["value"]), str(it.get("domain") or "")) for it in value]
