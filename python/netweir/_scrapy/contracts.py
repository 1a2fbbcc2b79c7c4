"""Has Scrapy check its own contracts, and reports each in our terms."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, Any

from scrapy.contracts import ContractsManager
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from netweir import _checking

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request, Spider
    from scrapy.settings import BaseSettings

    from netweir import _native


def manager(settings: BaseSettings) -> ContractsManager:
    paths = build_component_list(settings.getwithbase("SPIDER_CONTRACTS"))
    return ContractsManager(map(load_object, paths))


def requests(spider: Spider, crawl: _native.Crawl) -> Iterator[Request]:
    contracts = manager(spider.settings)
    for number, callback in enumerate(contracts.tested_methods_from_spidercls(type(spider))):
        yield from _Results(spider, callback, functools.partial(crawl.report_case, number)).prepare(
            contracts
        )


class _Results:
    """Those of one callback. To Scrapy it is a `unittest` result."""

    def __init__(self, spider: Spider, callback: str, report: Any) -> None:
        self._spider, self._callback, self._report = spider, callback, report
        self._results: list[dict[str, Any]] = []
        #: The pages still to come, which are on record as errors until they do.
        self._awaited: list[str] = []
        self._url: str | None = None

    def prepare(self, contracts: Any) -> list[Request]:
        try:
            made = contracts.from_method(getattr(self._spider, self._callback), self)
            found = [*filter(None, made if isinstance(made, list) else [made])]
            if not found:
                raise ValueError(
                    "a callback with contracts needs @url, the page to check it against"
                )
        except Exception as error:
            self._note("@url", "error", error)
            return []
        for request in found:
            self._awaited.append(request.url)
            request.callback = self._after_arrival(request.callback, request.url)
            request.errback = self._after_arrival(request.errback, request.url)
        self._publish()
        return found

    def _after_arrival(self, callback: Any, url: str) -> Any:
        def arrived(result: object, /, **keywords: Any) -> Any:
            self._url = url
            if url in self._awaited:
                self._awaited.remove(url)
            self._publish()
            return callback(result, **keywords)

        return arrived

    def startTest(self, test: object) -> None:  # noqa: N802
        pass

    stopTest = startTest  # noqa: N815

    def addSuccess(self, test: object) -> None:  # noqa: N802
        self._note(_title(test), "passed")

    def addFailure(self, test: object, raised: Any) -> None:  # noqa: N802
        self._note(_title(test), "failed", raised[1])

    def addError(self, test: object, raised: Any) -> None:  # noqa: N802
        if _title(test) == "errback":
            message = f"the page never reached its callback: {raised[1]}"
            self._results.append(self._result("@url", "error", self._url, message))
            self._publish()
        else:
            self._note(_title(test), "error", raised[1])

    def _note(self, contract: str, outcome: str, error: BaseException | None = None) -> None:
        told = _checking.explain(outcome, error)
        self._results.append(self._result(contract, outcome, self._url) | told)
        self._publish()

    def _result(
        self, contract: str, outcome: str, url: str | None, message: str | None = None
    ) -> dict[str, Any]:
        subject = {"spider": self._spider.name, "callback": self._callback, "url": url}
        return subject | {"contract": contract, "outcome": outcome, "message": message}

    def _publish(self) -> None:
        missing = "the page never reached its callback"
        results = self._results + [self._result("@url", "error", u, missing) for u in self._awaited]
        self._report(results or [self._result("@url", "passed", self._url)])


def _title(test: object) -> str:
    """Scrapy shows a test as `[spider] callback (title)`."""
    found = re.search(r"\(([^()]*)\)$", str(test))
    return found[1] if found else str(test)
