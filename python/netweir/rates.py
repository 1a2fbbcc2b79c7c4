"""Stated rates, and the checks on a request's times."""

from __future__ import annotations

import numbers
from collections.abc import Mapping

from netweir._values import _is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from netweir.spider import Spider

    SpiderClass = TypeVar("SpiderClass", bound=type[Spider])

_YEAR = 366 * 86_400
#: As a timestamp, the year 5138; as one in milliseconds, 1973.
_MILLISECONDS = 1e11
#: As a delay, 31 years; as a timestamp, 2001.
_TIMESTAMP = 1e9


class CrawlRate:
    """At most `request_number` requests in any `time_period` seconds. Decorates a spider class."""

    def __init__(self, request_number: int, time_period: float = 1) -> None:
        if isinstance(request_number, type):
            raise TypeError("write @CrawlRate(request_number, time_period), with its numbers")
        count = _number(request_number, "request_number ", "a whole number")
        if not (1 <= count <= 1e9 and count.is_integer()):
            hint = "; for fewer than one a second, raise time_period" if 0 < count < 1 else ""
            raise ValueError(f"request_number must be a whole number from 1, not {count:g}{hint}")
        period = _duration(time_period, "time_period ")
        if not 0 < period <= _YEAR:
            raise ValueError(f"time_period must be above 0 and at most a year, not {period:g} s")
        self.request_number, self.time_period = int(count), period

    def __call__(self, cls: SpiderClass) -> SpiderClass:
        if not (isinstance(cls, type) and hasattr(cls, "_crawl_rate")):
            raise TypeError("@CrawlRate goes on a spider class; one request takes crawl_rate=")
        cls._crawl_rate = self
        return cls

    def __repr__(self) -> str:
        return f"CrawlRate({self.request_number}, {self.time_period:g})"


def parts(rate: object) -> tuple[int, float]:
    """The count and the period of a `CrawlRate`, or of a dict of its arguments."""
    if isinstance(rate, Mapping) and {"request_number", "time_period"} == {*rate, "time_period"}:
        rate = CrawlRate(**rate)
    if not isinstance(rate, CrawlRate):
        raise TypeError(f"must be like {{'request_number': 10, 'time_period': 2}}, not {rate!r}")
    return rate.request_number, rate.time_period


def seconds(keyword: str, value: Any) -> float:
    """The value of `crawl_at`, `crawl_later` or `crawl_period`."""
    if keyword == "crawl_at":
        return _timestamp(value)
    delay = _duration(value)
    if delay >= _TIMESTAMP:
        raise ValueError(f"{value} is over 30 years; for a timestamp use crawl_at")
    if keyword == "crawl_period" and not delay >= 0.001:
        raise ValueError(f"must be at least 0.001 seconds, not {value}")
    if not delay >= 0:
        raise ValueError(f"must be 0 seconds or more, not {value}")
    return delay


def _timestamp(value: Any) -> float:
    if _is_a(value, "datetime", "datetime"):
        if value.utcoffset() is None:
            raise ValueError("the datetime has no time zone; give it tzinfo=, or .astimezone()")
        value = value.timestamp()
    time = _number(value, "", "a Unix timestamp in seconds, or a datetime")
    if _MILLISECONDS <= time < float("inf"):
        raise ValueError(f"{value} looks like a timestamp in milliseconds; give it in seconds")
    if not 0 <= time < _MILLISECONDS:
        raise ValueError(f"must be a Unix timestamp in seconds, not {value}")
    return time


def _duration(value: Any, subject: str = "") -> float:
    given = value.total_seconds() if _is_a(value, "datetime", "timedelta") else value
    return _number(given, subject, "a number of seconds")


def _number(value: Any, subject: str, wanted: str) -> float:
    is_number = isinstance(value, numbers.Real) or _is_a(value, "decimal", "Decimal")
    if isinstance(value, bool) or not is_number:
        raise TypeError(f"{subject}must be {wanted}, not {value!r}")
    return float(value)
