"""Copies the attributes that a spider has set to the other workers of its job."""

from __future__ import annotations

import io
import pickle
from typing import Any

from netweir.spider import Spider

#: Each worker has its own of these, or does not use them.
_OWN = {
    *("_crawl", "_state", "_arguments", "_crawl_rate", "_shared", "resumed", "stats", "logger"),
    *("settings", "start_urls", "sitemap_urls", "pipelines", "middlewares", "spider_middlewares"),
}
_MOST_BYTES = 16 << 20

#: For each attribute, its value and, if it has one, its pickle.
_Picture = dict[str, tuple[object, "bytes | None"]]


class _Small(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MOST_BYTES:
            raise OverflowError
        return super().write(data)


class _Record:
    def __init__(self, spider: Spider) -> None:
        self.last = _picture(spider)
        self.changed: set[str] = set()
        self.has_warned = False


def _pickled(value: object) -> bytes | None:
    try:
        pickle.dump(value, file := _Small(), pickle.HIGHEST_PROTOCOL)
    except Exception:
        return None
    return file.getvalue()


def _picture(spider: Spider) -> _Picture:
    own = list(vars(spider).items())
    return {name: (value, _pickled(value)) for name, value in own if name not in _OWN}


def _differences(before: _Picture, now: _Picture) -> list[str]:
    def differs(name: str) -> bool:
        (old, was), (new, pickled) = before[name], now[name]
        return was != pickled or (pickled is None and old is not new)

    return [name for name in now if name not in before or differs(name)]


def changes(spider: Spider) -> bytes | None:
    """All that has changed since the first call, if anything has since the last."""
    record = vars(spider).get("_shared")
    if record is None:
        vars(spider)["_shared"] = _Record(spider)
        return None
    before, record.last = record.last, _picture(spider)
    news = _differences(before, record.last)
    record.changed.update(news)
    changed = {name: record.last[name][1] for name in sorted(record.changed & record.last.keys())}
    for name, pickled in changed.items():
        if pickled is None:
            raise ValueError(
                f"it has set self.{name}, which cannot be pickled in 16 MiB; set it in __init__"
            )
    return pickle.dumps(changed) if news else None


def adopt(spider: Spider, changed: bytes) -> None:
    """Take what `changes` gave on another worker."""
    vars(spider).update({name: pickle.loads(one) for name, one in pickle.loads(changed).items()})
    vars(spider)["_shared"].last = _picture(spider)


def check(spider: Spider) -> None:
    """Warn, once, of what callbacks have changed since it was copied."""
    record = vars(spider)["_shared"]
    if not record.has_warned and (names := _differences(record.last, _picture(spider))):
        record.has_warned = True
        spider.logger.warning(
            "callbacks change %s, of which each worker has its own copy; "
            "count with self.stats, pass values on in cb_kwargs, or set workers=1",
            ", ".join(f"self.{name}" for name in names),
        )
