"""Types of the native module."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, final

from typing_extensions import Unpack

from netweir._select import Selector as Selector
from netweir._select import SelectorList as SelectorList
from netweir._select import parse as parse
from netweir.headers import Headers
from netweir.rules import Follow

__version__: str

_Callback = Callable[..., object] | str | None
_Form = Mapping[str, object] | Iterable[tuple[str, object]] | str | bytes

class _Options(TypedDict, total=False):
    method: str | None
    headers: Mapping[str, object] | None
    body: str | bytes | None
    data: _Form | None
    json: object
    params: _Form | None
    cookies: Mapping[str, object] | None
    meta: Mapping[str, Any] | None
    cb_kwargs: Mapping[str, Any] | None
    priority: int
    dont_filter: bool
    timeout: float | None
    allow_redirects: bool
    proxy: str | None
    auth: tuple[str, str] | None
    taskid: str | None
    encoding: str | None

class _LinkOptions(_Options, total=False):
    errback: _Callback

class _Changes(_LinkOptions, total=False):
    url: str
    callback: _Callback

class _PageParts(TypedDict, total=False):
    status: int
    headers: Mapping[str, object] | None
    encoding: str | None
    request: Request | None
    meta: Mapping[str, Any] | None
    cb_kwargs: Mapping[str, Any] | None

@final
class Request:
    callback: _Callback
    errback: _Callback
    priority: int
    dont_filter: bool
    proxy: str | None
    def __new__(
        cls,
        url: str,
        callback: _Callback = None,
        errback: _Callback = None,
        **options: Unpack[_Options],
    ) -> Request: ...
    @staticmethod
    def _unchecked(url: str) -> Request: ...
    def replace(self, **changes: Unpack[_Changes]) -> Request: ...
    @property
    def url(self) -> str: ...
    @property
    def method(self) -> str: ...
    @property
    def headers(self) -> Headers: ...
    @property
    def body(self) -> bytes: ...
    @property
    def cookies(self) -> dict[str, str]: ...
    @property
    def meta(self) -> dict[str, Any]: ...
    @property
    def cb_kwargs(self) -> dict[str, Any]: ...
    @property
    def allow_redirects(self) -> bool: ...
    @property
    def timeout(self) -> float | None: ...
    @property
    def taskid(self) -> str | None: ...

@final
class Page:
    def __new__(
        cls, url: str, body: str | bytes | None = None, **parts: Unpack[_PageParts]
    ) -> Page: ...
    def replace(
        self, *, url: str = ..., body: str | bytes = ..., **parts: Unpack[_PageParts]
    ) -> Page: ...
    @property
    def url(self) -> str: ...
    @property
    def status(self) -> int: ...
    @property
    def partial(self) -> bool: ...
    @property
    def depth(self) -> int: ...
    @property
    def encoding(self) -> str: ...
    @property
    def headers(self) -> Headers: ...
    @property
    def body(self) -> bytes: ...
    @property
    def text(self) -> str: ...
    @property
    def request(self) -> Request: ...
    @property
    def meta(self) -> dict[str, Any]: ...
    @property
    def cb_kwargs(self) -> dict[str, Any]: ...
    @property
    def selector(self) -> Selector: ...
    def json(self) -> Any: ...
    def css(self, query: str) -> SelectorList: ...
    def xpath(
        self, query: str, namespaces: dict[str, str] | None = None, **variables: str | float
    ) -> SelectorList: ...
    def urljoin(self, link: str | None) -> str: ...
    def follow(
        self,
        url: str | Selector | SelectorList,
        callback: _Callback = None,
        **options: Unpack[_LinkOptions],
    ) -> Request: ...
    def follow_all(
        self,
        urls: Iterable[str | Selector] | None = None,
        callback: _Callback = None,
        *,
        css: str | None = None,
        xpath: str | None = None,
        **options: Unpack[_LinkOptions],
    ) -> list[Request]: ...

@final
class Crawl:
    @property
    def resumed(self) -> bool: ...
    def use_state(self) -> None: ...
    def stats(self) -> dict[str, Any]: ...
    def own_stat(self, key: str) -> Any: ...
    def set_stat(self, key: str, value: object) -> None: ...

@final
class Field:
    def __new__(
        cls,
        language: str,
        query: str,
        pattern: str | None,
        into: str,
        flags: tuple[bool, bool, bool],
        default: object,
    ) -> Field: ...

@final
class Shape:
    def __new__(cls, name: str, fields: list[tuple[str, Field]]) -> Shape: ...
    def extract(self, source: Page | Selector) -> tuple[list[Any], list[str]]: ...

@final
class Notice:
    @staticmethod
    def dropped(item: object, reason: str) -> Notice: ...
    @staticmethod
    def error(error: BaseException) -> Notice: ...
    @staticmethod
    def error_in_feed(error: BaseException, line: int | None) -> Notice: ...
    @staticmethod
    def wrong_field(problem: str) -> Notice: ...
    @staticmethod
    def pause() -> Notice: ...

@final
class Rule:
    def __new__(cls, follow: Follow) -> Rule: ...

@final
class Sink:
    def put(self, output: object) -> bool: ...
    def pause(self, resume: Callable[[], object]) -> bool: ...
    def is_overdue(self) -> bool: ...
    def finish(self, result: object) -> None: ...
    def fail(self, error: BaseException) -> None: ...

@final
class Nodes:
    def __new__(cls, page: Page, itertag: str, bound: list[tuple[str, str]]) -> Nodes: ...
    @property
    def line(self) -> int: ...
    def __iter__(self) -> Nodes: ...
    def __next__(self) -> Selector | Notice: ...

@final
class Rows:
    def __new__(
        cls,
        page: Page,
        delimiter: int | None,
        quote: int,
        headers: list[str] | None,
        header_line: int | None,
    ) -> Rows: ...
    @property
    def line(self) -> int: ...
    @property
    def title(self) -> str | None: ...
    def __iter__(self) -> Rows: ...
    def __next__(self) -> dict[str, str] | Notice: ...

def check_pattern(source: str) -> None: ...
def check_settings(values: dict[str, object]) -> None: ...
def declared_settings() -> dict[str, Any]: ...
def log(crawl: Crawl | None, level: int, text: str) -> None: ...
def main(args: list[str], relaunch: list[str]) -> None: ...
def run(
    spider: object, name: str, output: str | os.PathLike[str] | None, overwrite: bool
) -> tuple[dict[str, Any], str, str | None]: ...
def suggestion(wrong: str, names: list[str]) -> str: ...
def unzipped(page: Page, limit: int) -> Page: ...
