"""Downloader middlewares. Requests go through them in order, and what comes back in reverse.

Each method gives None to go on as before, a `Request` to fetch instead or a `Page` to read; or a
coroutine that gives one of those.
"""

from __future__ import annotations

from netweir._native import Page, Request
from netweir._steps import hooks, run, settle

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

    def request(self, request: Request) -> Any:
        """Before each try and each hop."""
        return run(self._request(request))

    def response(self, page: Page) -> Any:
        """After the last redirect and retry."""
        return run(self._response(page.request, page, page))

    def exception(self, request: Request, error: Exception) -> Any:
        """After the last retry."""
        return run(self._exception(request, error))

    def _request(self, request: Request) -> Steps:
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
            if (result := (yield from self._exception(request, error))) is None:
                raise
            return result
        return result and (yield from self._response(request, result, None))

    def _response(self, request: Request, result: Page | Request, fetched: Page | None) -> Steps:
        for hook in self._responses:
            if isinstance(result, Request):
                break
            if type(result := hook(request, result)) is not Page:
                result = _checked((yield from settle(result)), "process_response")
            if result is None:
                raise TypeError("process_response must return a Page or a Request, not None")
        return None if result is fetched else result

    def _exception(self, request: Request, error: Exception) -> Steps:
        for hook in self._exceptions:
            result = _checked((yield from settle(hook(request, error))), "process_exception")
            if result is not None:
                return (yield from self._response(request, result, None))
        return None


def _checked(result: object, name: str) -> Any:
    if result is None or isinstance(result, (Page, Request)):
        return result
    raise TypeError(f"{name} must return a Page or a Request, not {type(result).__name__}")
