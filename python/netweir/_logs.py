"""Sends Python's log records, and describes its exceptions, to the engine."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import traceback
from collections.abc import Callable, Iterator

from netweir import _native

#: Set inside coroutines, since those of several crawls take turns on one thread.
crawl: contextvars.ContextVar[_native.Crawl | None] = contextvars.ContextVar("crawl", default=None)

_PACKAGE = __file__.rpartition("/")[0] + "/"


_Route = Callable[[logging.LogRecord], tuple[_native.Crawl, int] | None]


class _Handler(logging.Handler):
    route: _Route | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            owner, level = (self.route and self.route(record)) or (crawl.get(), 0)
            if record.levelno >= level:
                _native.log(owner, record.levelno, f"[{record.name}] {self.format(record)}")
        except Exception:
            self.handleError(record)


_handler = _Handler()


def capture() -> None:
    """Take every record of this process."""
    logging.root.addHandler(_handler)


def divert(route: _Route) -> None:
    """Let `route` say whose a record is, and the level of that crawl's log."""
    _handler.route = route


@contextlib.contextmanager
def captured() -> Iterator[None]:
    """Take the records for a while, unless the program has set up logging for itself."""
    level = logging.root.level
    if not logging.root.handlers:
        capture()
    try:
        yield
    finally:
        logging.root.removeHandler(_handler)
        logging.root.setLevel(level)


def set_level(level: int) -> None:
    """Let through the records that the crawl's `log_level` asks for."""
    if logging.root.level != level and _handler in logging.root.handlers:
        logging.root.setLevel(level)


def describe(error: BaseException) -> tuple[str, str, str]:
    """The exception's class, its message, and a traceback of the spider's own frames."""
    from netweir import _hints

    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if not _is_ours(frame.filename)]
    kind = type(error).__name__
    message = f"{kind}: {told}".removesuffix(": ")
    if hint := _hints.of(error):
        message += f"; {hint}"
    return kind, message, "".join(told.format())


def _is_ours(file: str) -> bool:
    return file.startswith((_PACKAGE, "<frozen importlib"))
