"""The parts of the commands that need the interpreter: `fetch`, `shell`, and small questions."""

from __future__ import annotations

import importlib.util
import os
import sys

import netweir
from netweir import _loading, _logs, _native, _process
from netweir._native import Page, Request
from netweir.errors import FetchError
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HELP = """\
  page, response    the last page
  request           the request for it
  spider, settings  the spider that fetches, and its settings
  fetch(target)     load a URL, a netweir.Request or a file; redirect=False stops at a redirect"""


def versions() -> tuple[str, str]:
    """Python's version, and the platform."""
    import platform

    return " ".join(sys.version.split()), platform.platform()


def module_clash(name: str) -> str | None:
    """Why a project's file cannot be the module of this name, if it cannot."""
    if not name.isidentifier():
        return "Python could not import its file"
    here = os.path.join(os.getcwd(), f"{name}.py")
    # `python -m netweir` has the current directory on its path.
    spec = importlib.util.find_spec(name)
    installed = spec is not None and spec.origin not in (None, here)
    if installed or name in sys.stdlib_module_names:
        return f"{name}.py would hide the Python module {name}"
    return None


def pretty(values: object) -> str:
    """The values as Python prints them."""
    import pprint

    return pprint.pformat(values)


class Visitor:
    """Fetches single pages as a spider would, with one cookie jar for them all."""

    #: A class until the first page, and from then on its instance.
    spider: Any

    def __init__(self, session: _native.Session, file: str, name: str) -> None:
        _logs.capture()
        self._session = session
        self._requests: list[Request] = []
        self._outcome: Page | Exception | None = None
        base = _loading.find(file, name) if file else Spider

        def trial(spider: Spider) -> list[Request]:
            self.spider = spider
            return self._requests

        parts = {"name": name, "closed": Spider.closed, "_trial": trial}
        self.spider = type(base.__name__, (base,), parts)

    def open(self) -> None:
        """Build the spider without fetching anything."""
        self._session.run(self.spider)

    def visit(self, target: str | Request, redirect: bool = True) -> Page:
        """The page. Raises FetchError if there is none, or if it is a block."""
        request = target if isinstance(target, Request) else Request(self._session.url(target))
        request = request.replace(callback=self._arrived, errback=self._failed, dont_filter=True)
        self._requests = [request if redirect else request.replace(allow_redirects=False)]
        self._outcome = None
        self._session.run(self.spider)
        if isinstance(self._outcome, Page):
            return self._outcome
        raise self._outcome or FetchError(f"{request.url} was not fetched", "invalid_request")

    def _arrived(self, page: Page, /, **cb_kwargs: object) -> None:
        self._outcome = page

    def _failed(self, request: Request, error: Exception) -> None:
        self._outcome = error


def fetch(visitor: Visitor, url: str, redirect: bool) -> tuple[Page | None, str | None]:
    """The page, which a block has too, and what went wrong."""
    try:
        return visitor.visit(url, redirect), None
    except FetchError as error:
        return error.page, f"{url} was not fetched: {error}"


def shell(visitor: Visitor, target: str | None, code: str | None, redirect: bool) -> str | None:
    """Run `code`, or else a prompt. Give what went wrong, if anything did."""
    import signal

    signal.signal(signal.SIGINT, _process.interrupt)
    names: dict[str, Any] = {"netweir": netweir, "page": None, "response": None, "request": None}

    def load(target: str | os.PathLike[str] | Request, redirect: bool = True) -> None:
        """Load a URL, a netweir.Request or a file as `page`."""
        if not isinstance(target, Request) and (page := _native.local_page(os.fspath(target))):
            visitor.open()
        else:
            try:
                page = visitor.visit(
                    target if isinstance(target, Request) else str(target), redirect
                )
            except FetchError as error:
                # The page that turns a crawler away is worth a look too.
                if (page := error.page) is None:
                    raise
        names.update(page=page, response=page, request=page.request)
        if code is None:
            print(f"page = {page!r}", file=sys.stderr)

    try:
        visitor.open() if target is None else load(target, redirect)
    except FetchError as error:
        return f"{target} was not fetched: {error}"
    names.update(fetch=load, spider=visitor.spider, settings=visitor.spider.settings)
    try:
        _prompt(names) if code is None else _evaluate(code, names)
    except SystemExit as leaving:
        return f"the code exited with {leaving.code}" if leaving.code else None
    except Exception as error:
        return _logs.describe(error)[1]
    return None


def _evaluate(code: str, names: dict[str, Any]) -> None:
    """Run the statements, and print the value of the last if it is an expression."""
    import ast

    tree = ast.parse(code, "<code>")
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, "<code>", "exec", dont_inherit=True), names)
    if isinstance(last, ast.Expr):
        expression = compile(ast.Expression(last.value), "<code>", "eval", dont_inherit=True)
        value = eval(expression, names)
        # None is an answer from a query, but not from a call of `print`.
        if not (value is None and ast.unparse(last).startswith("print(")):
            print(_native.printable(str(value)) if sys.stdout.isatty() else value)


def _prompt(names: dict[str, Any]) -> None:
    import code

    if sys.stdin.isatty():
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    code.interact(_HELP, local=names, exitmsg="")
