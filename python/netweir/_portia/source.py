"""Values as Python source. The project's text reaches a file only through `literal`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from netweir.samples import Mark

_WIDTH = 100


@dataclass
class Code:
    """An expression of our own making."""

    text: str


class Call:
    def __init__(self, function: str, /, *arguments: object, **named: object) -> None:
        self.function, self.arguments, self.named = function, arguments, named


def literal(text: str) -> str:
    if "\\" in text and text.isprintable() and '"' not in text and not text.endswith("\\"):
        return f'r"{text}"'
    quoted = repr(text)
    return quoted if '"' in text else f'"{quoted[1:-1]}"'


def statement(start: str, value: object, indent: int) -> str:
    """The value after `start`, on one line if it fits and otherwise with a line for each member."""
    margin = " " * indent
    line = f"{margin}{start}{_flat(value)}"
    opening, members, closing = _parts(value)
    if len(line) < _WIDTH or not members:
        return line
    inner = "".join(f"{statement(*member, indent + 4)},\n" for member in members)
    return f"{margin}{start}{opening}\n{inner}{margin}{closing}"


def _flat(value: object) -> str:
    opening, members, closing = _parts(value)
    return opening + ", ".join(start + _flat(member) for start, member in members) + closing


def _parts(value: Any) -> tuple[str, list[tuple[str, object]], str]:
    if isinstance(value, Mark):
        value = Call("Mark", *filter(None, [value.value]), **value.options)
    if isinstance(value, Call):
        members = [("", it) for it in value.arguments]
        members += [(f"{name}=", it) for name, it in value.named.items()]
        return f"{value.function}(", members, ")"
    if isinstance(value, dict):
        return "{", [(f"{literal(key)}: ", it) for key, it in value.items()], "}"
    if isinstance(value, list):
        return "[", [("", it) for it in value], "]"
    if isinstance(value, Code):
        return value.text, [], ""
    return literal(value) if isinstance(value, str) else repr(value), [], ""
