"""Turns a spider's contracts into requests, whose callbacks run the hooks and report.

A case is one callback on one page. It is on record as an error from the start, so one whose page
never arrives cannot be lost.
"""

from __future__ import annotations

import itertools
import types

from netweir import _docstrings, _logs, _values
from netweir._built_in_contracts import CONTRACTS
from netweir._native import Notice, Page, Request, check_item, run_steps
from netweir._queueing import Gathering
from netweir.contracts import Contract
from netweir.errors import FeedError
from netweir.rules import as_list

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from netweir._docstrings import Line
    from netweir._steps import Steps
    from netweir.spider import Spider


def requests(spider: Spider) -> Iterator[Request]:
    """One request for each case."""
    kinds = _kinds(spider)
    numbers = itertools.count()
    for callback, paragraphs in _docstrings.contracted(type(spider)).items():
        for lines in _cases(paragraphs):
            if request := _Case(spider, next(numbers), callback).prepare(lines, kinds):
                yield request


def _kinds(spider: Spider) -> dict[str, type[Contract]]:
    own = as_list(spider.contracts)
    for kind in own:
        if not (isinstance(kind, type) and issubclass(kind, Contract) and hasattr(kind, "name")):
            raise TypeError(f"contracts must hold subclasses of Contract with a name, not {kind!r}")
    return {kind.name: kind for kind in (*CONTRACTS, *own)}


def _cases(paragraphs: list[list[Line]]) -> Iterator[list[Line]]:
    """The lines for each `@url`. A paragraph without one belongs to its neighbour."""
    groups: list[list[Line]] = [[]]
    for lines in paragraphs:
        if "url" in dict(lines) and "url" in dict(groups[-1]):
            groups.append([])
        groups[-1] += lines
    for lines in groups:
        others = [line for line in lines if line[0] != "url"]
        yield from [[line, *others] for line in lines if line[0] == "url"] or [others]


class _Case:
    def __init__(self, spider: Spider, number: int, callback: str) -> None:
        self.spider, self.number, self.callback = spider, number, callback
        self.method = getattr(spider, callback)
        self.url: str | None = None
        self.contracts: list[Contract] = []
        self.results: list[dict[str, Any]] = []
        self.queued = Gathering()

    def prepare(self, lines: list[Line], kinds: dict[str, type[Contract]]) -> Request | None:
        """The request, unless the contracts are written wrongly."""
        args: dict[str, Any] = {"url": None, "callback": self.method, "method": None, "body": None}
        args |= {"headers": {}, "cookies": {}, "meta": {}, "cb_kwargs": {}, "dont_filter": True}
        name = "url"
        try:
            for name, text in lines:
                if name not in kinds:
                    self._pass_over(name, [*kinds])
                    continue
                contract = kinds[name](self.method, *text.split())
                contract.text = text
                self.contracts.append(contract)
                args = contract.adjust_request_args(args) or args
            name = "url"
            self.url = _fetchable(args.get("url"))
            self.method = args.get("callback") or self.method
            args.update(callback=self._arrived, errback=self._never_arrived)
            request = Request(**args)
        except Exception as error:
            self._note(f"@{name}", "error", error)
            self._report()
            return None
        self._expect("@url", "the page never reached its callback")
        return request

    def _pass_over(self, name: str, known: list[str]) -> None:
        """Docstrings have other uses for `@`, but a misspelt contract must not pass unseen."""
        import difflib

        if name.endswith(":") or name in ("param", "return", "type", "rtype", "raises"):
            return
        for near in difflib.get_close_matches(name, known, n=1, cutoff=0.8):
            raise ValueError(f"there is no contract @{name}; did you mean @{near}?")
        note = "%s: @%s is not checked; if it is a contract, list its class in `contracts`"
        self.spider.logger.warning(note, self.callback, name)

    def _never_arrived(self, request: Request, error: Exception) -> None:
        self._expect("@url", f"the page never reached its callback: {error}")

    def _arrived(self, page: Page, /, **cb_kwargs: Any) -> Any:
        return run_steps(self._calling(page, cb_kwargs))

    def _calling(self, page: Page, cb_kwargs: dict[str, Any]) -> Steps:
        self._run_hooks("pre", page)
        self._expect("callback", "the callback did not end")
        try:
            with self.queued.taking():
                result = self.spider._call_back(self.method, page, **cb_kwargs)
            if _values.kind_of_result(result) == "async":
                result = yield self._gathered(result)
            with self.queued.taking():
                output = _outputs(result) + self.queued.requests
        except (Exception, SystemExit) as error:
            self._note("callback", "error", error)
        else:
            self._run_hooks("post", output)
        self._report()

    async def _gathered(self, result: object) -> list[object]:
        with self.queued.taking():
            return [each async for each in _values.async_outputs(result)]

    def _run_hooks(self, when: str, subject: object) -> None:
        for contract in self.contracts:
            hook = getattr(contract, f"{when}_process")
            if getattr(hook, "__func__", None) is getattr(Contract, f"{when}_process"):
                continue
            title = f"@{contract.name} {when}-hook"
            try:
                if isinstance(result := hook(subject), types.CoroutineType):
                    result.close()
                    raise TypeError(f"{when}_process cannot be async")
            except Exception as error:
                self._note(title, "failed" if isinstance(error, AssertionError) else "error", error)
            else:
                self._note(title, "passed")

    def _note(self, contract: str, outcome: str, error: BaseException | None = None) -> None:
        self.results.append(self._result(contract, outcome, None) | explain(outcome, error))

    def _result(self, contract: str, outcome: str, message: str | None) -> dict[str, Any]:
        subject = {"spider": self.spider.name, "callback": self.callback, "url": self.url}
        return subject | {"contract": contract, "outcome": outcome, "message": message}

    def _expect(self, contract: str, message: str) -> None:
        """Put an error on record, which stands unless the case gets further."""
        error = self._result(contract, "error", message)
        self.spider._crawl.report_case(self.number, [*self.results, error])

    def _report(self) -> None:
        if not self.results:
            self._note("@url", "passed")
        self.spider._crawl.report_case(self.number, self.results)


def explain(outcome: str, error: BaseException | None) -> dict[str, str | None]:
    """The message and traceback of a result."""
    message = traceback = None
    if error is not None:
        _, message, traceback = _logs.describe(error)
        message = str(error) if outcome == "failed" and str(error) else message
    return {"message": message, "traceback": traceback}


def _fetchable(url: object) -> str:
    if url is None:
        raise ValueError("a callback with contracts needs @url, the page to check it against")
    if not str(url).lower().startswith(("http://", "https://")):
        raise ValueError(f"@url must start with http:// or https://, not {url!r}")
    return str(url)


def _outputs(result: object) -> list[Any]:
    """What a callback gave. Whatever would cost a crawl an item is an error."""
    output = [*_values.outputs(result)]
    for each in output:
        if isinstance(each, Notice):
            raise FeedError(each.problem)
        if not isinstance(each, Request):
            check_item(each)
    return output
