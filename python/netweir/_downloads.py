"""Downloader middlewares. Requests go through them in order, and what comes back in reverse.

Each method's steps end with None to go on as before, a `Request` to fetch instead or a `Page` to
read.
"""

from __future__ import annotations

from netweir._native import Page, Request
from netweir._steps import hooks, settle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir._steps import Steps


class DownloadChain:
    """The middlewares of one crawl."""

    def __init__(self, middlewares: list[object], spider: object) -> None:
        self._requests = hooks(middlewares, "process_request", 1, spider)
        self._responses = hooks(reversed(middlewares), "process_response", 2, spider)
        self._exceptions = hooks(reversed(middlewares), "process_exception", 2, spider)
        self.hooked = (bool(self._requests), bool(self._responses), bool(self._exceptions))

    def request(self, request: Request) -> Steps:
        """Before each try and each hop."""
        result = None
        try:
            for hook in self._requests:
                if (result := hook(request)) is not None:
                    result = _checked((yield from settle(result)), "process_request")
                if result is request:
                    result = None
                if result is not None:
                    break
        except Exception as error:
            if (result := (yield from self.exception(request, error))) is None:
                raise
            return result
        return result and (yield from self.response(request, result, None))

    def response(self, request: Request, result: Page | Request, fetched: Page | None) -> Steps:
        """After the last redirect and retry."""
        for hook in self._responses:
            if isinstance(result, Request):
                break
            if type(result := hook(request, result)) is not Page:
                result = _checked((yield from settle(result)), "process_response")
            if result is None:
                raise TypeError("process_response must return a Page or a Request, not None")
        return None if result is fetched else result

    def exception(self, request: Request, error: Exception) -> Steps:
        """After the last retry."""
        for hook in self._exceptions:
            result = _checked((yield from settle(hook(request, error))), "process_exception")
            if result is not None:
                return (yield from self.response(request, result, None))
        return None


def _checked(result: object, name: str) -> Any:
    if result is None or isinstance(result, (Page, Request)):
        return result
    raise TypeError(f"{name} must return a Page or a Request, not {type(result).__name__}")
