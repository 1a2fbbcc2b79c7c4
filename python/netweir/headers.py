"""HTTP headers as a mapping."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Headers(MutableMapping[str, str]):
    """Names have no letter case. A repeated header reads as its values joined by commas."""

    def __init__(self, headers: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        if isinstance(headers, Headers):
            headers = headers.pairs()
        for name, value in headers.items() if isinstance(headers, Mapping) else headers:
            self._values.setdefault(_key(name), []).extend(_texts(value))

    def getlist(self, name: str | bytes) -> list[str]:
        """Each value of the header."""
        return list(self._values.get(_key(name), ()))

    def pairs(self) -> list[tuple[str, str]]:
        """Each header line, as a name and a value."""
        return [(name, value) for name, values in self._values.items() for value in values]

    def __getitem__(self, name: str | bytes) -> str:
        return ", ".join(self._values[_key(name)])

    def __setitem__(self, name: str | bytes, value: object) -> None:
        self._values[_key(name)] = _texts(value)

    def __delitem__(self, name: str | bytes) -> None:
        del self._values[_key(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        # Without the values, which may be credentials on their way into a log.
        return f"<Headers {', '.join(self._values)}>"


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _key(name: object) -> str:
    return _text(name).lower()


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, (list, tuple)) else [value]
    return [_text(each) for each in values if each is not None]
