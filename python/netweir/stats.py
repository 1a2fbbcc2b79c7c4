"""A spider's view of its crawl's figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir._native import Crawl


class Stats(Mapping[str, "Any"]):
    """The engine's counters, such as `stats["items"]`, and any that the spider sets."""

    def __init__(self, crawl: Crawl) -> None:
        self._crawl = crawl
        self._read: set[str] = set()

    def get_stats(self) -> dict[str, Any]:
        """All the figures."""
        figures = self._crawl.stats()
        custom: dict[str, Any] = figures.pop("custom")
        return figures | custom

    def get_value(self, key: str, default: Any = None) -> Any:
        """One figure."""
        return self.get(key, default)

    def set_value(self, key: str, value: object) -> None:
        """Set a figure of the spider's own, to anything that an item could hold."""
        self._crawl.set_stat(key, value, "read" if key in self._read else "set")

    def inc_value(self, key: str, count: float = 1, start: float = 0) -> None:
        """Add to a figure of the spider's own."""
        self._crawl.set_stat(key, count, "add", start)

    def max_value(self, key: str, value: float) -> None:
        """Keep the largest value given."""
        self._crawl.set_stat(key, value, "max")

    def min_value(self, key: str, value: float) -> None:
        """Keep the smallest value given."""
        self._crawl.set_stat(key, value, "min")

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        value = self._crawl.own_stat(key)
        return self.get_stats()[key] if value is None else value

    def __setitem__(self, key: str, value: object) -> None:
        self.set_value(key, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self.get_stats())

    def __len__(self) -> int:
        return len(self.get_stats())

    def __repr__(self) -> str:
        return repr(self.get_stats())
