"""The sample editor's worker: it fetches pages, and reads a spider's source without running it."""

from __future__ import annotations

import ast
import base64
import io
import json
import os
import re
import tokenize

from netweir import _native
from netweir._console import module_clash
from netweir.login import Login
from netweir.rules import as_list
from netweir.samples import Mark, Sample
from netweir.settings import Settings
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_OWN_COMMENT = "# ruff: noqa: RUF012"
_URL_WITH_PASSWORD = re.compile(r"\s*https?://[^/?#]*@", re.IGNORECASE)
_OWN_IMPORTS = {"os", "netweir"}


class Viewer(Spider):
    """It has arguments on every call, so that nothing here names a host."""

    def __init__(
        self,
        account: dict[str, Any] | None = None,
        variable: str = "",
        renders: bool = False,
        **reading: str,
    ) -> None:
        self._reading = reading
        self.settings = Settings(browser=renders, max_response_size=8 << 20, retries=1)
        if account:
            self.login = Login(**account, password=os.environ[variable])

    def start(self) -> Iterator[dict[str, Any]]:
        source, wanted, module = map(self._reading.get, ("source", "wanted", "module"))
        yield read(source or "", wanted or "") | {"clash": module_clash(module or "")}

    def parse(self, page: _native.Page) -> Iterator[dict[str, Any]]:
        yield {
            "url": page.url,
            "status": page.status,
            "media": page.headers.get("content-type"),
            "body": base64.b64encode(page.body).decode(),
        }


class _Variable(str):
    """The name in `os.environ[NAME]`."""


def _account(
    url: str, username: str, password: object, success: str | None = None, *, browser: bool = False
) -> tuple[dict[str, Any], str | None]:
    Login(url, username, "unknown", success)
    account = {"url": url, "username": username, "success": success, "browser": bool(browser)}
    return account, password if isinstance(password, _Variable) else None


def _renders(*, browser: object) -> object:
    return browser


_CALLS: dict[str, Callable[..., Any]] = {
    "Sample": Sample,
    "Mark": Mark,
    "Login": _account,
    "Settings": _renders,
}


def _name(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("netweir.")


def _value(node: ast.expr | None, is_password: bool = False) -> Any:
    """A literal, with the calls that the editor writes. Anything else is an error."""
    match node:
        case ast.List(members) | ast.Tuple(members):
            return [*map(_value, members)]
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Subscript(of, ast.Constant(str(key))) if is_password and _name(of) == "os.environ":
            return _Variable(key)
        case _ if is_password:
            return None
        case ast.Call(callee, given, named) if _name(callee) in _CALLS:
            logs_in = _name(callee) == "Login"
            return _CALLS[_name(callee)](
                *(_value(it, logs_in and at == 2) for at, it in enumerate(given)),
                **{str(it.arg): _value(it.value, it.arg == "password") for it in named},
            )
        case ast.Constant(str(text)) if _URL_WITH_PASSWORD.match(text):
            raise ValueError("it has a URL with a password")
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("it is not a literal")


def _only(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"it is no {kind.__name__}")
    return value


def _take(draft: dict[str, Any], name: str, value: Any) -> None:
    if name == "samples":
        draft[name] = [json.loads(_only(Sample, it)._json) for it in as_list(value)]
    elif name in ("start_urls", "follow_patterns", "exclude_patterns"):
        draft[name] = [_only(str, it) for it in as_list(value)]
    elif name == "name" or (name == "links" and value in ("all", "none", "patterns")):
        draft[name] = _only(str, value)
    elif name == "respect_nofollow":
        draft["follows_nofollow"] = not _only(bool, value)
    elif name == "settings":
        draft["browser"] = _only(bool, value)
    elif name == "login":
        draft["login"], draft["variable"] = _only(tuple, value)
    elif not (name == "names_hosts" and value is False):
        raise ValueError("the editor has no such option")


def _draft(cls: ast.ClassDef, lost: list[str]) -> dict[str, Any]:
    draft: dict[str, Any] = {}
    if cls.decorator_list or cls.keywords or len(cls.bases) > 1:
        lost.append(f"the heading of class {cls.name}")
    for statement in cls.body:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                try:
                    _take(draft, name, _value(value))
                except (TypeError, ValueError) as error:
                    lost.append(f"{name} ({error})")
            case _:
                lost.append(_told(statement))
    has_patterns = draft.get("follow_patterns") or draft.get("exclude_patterns")
    if draft.setdefault("links", "patterns" if has_patterns else "all") != "patterns":
        lost.extend(["its unused patterns"] if has_patterns else [])
    return draft


def _told(statement: ast.stmt) -> str:
    return getattr(statement, "name", None) or f"line {statement.lineno}"


def _is_own_import(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import(names):
            return all(it.name in _OWN_IMPORTS and not it.asname for it in names)
        case ast.ImportFrom("netweir", names):
            return not any(it.asname for it in names)
    return False


def read(source: str, wanted: str) -> dict[str, Any]:
    """The draft of the sample spider named `wanted`, and all that the source has beside it."""
    source = source.removeprefix("\ufeff")
    try:
        statements = ast.parse(source).body
        tokens = [*tokenize.generate_tokens(io.StringIO(source, newline=None).readline)]
    except (SyntaxError, ValueError) as error:
        return {"lost": [str(error)]}
    found = []
    for cls in statements:
        if isinstance(cls, ast.ClassDef) and "SampleSpider" in map(_name, cls.bases):
            lost: list[str] = []
            found.append((cls, _draft(cls, lost), lost))
    named = [it for it in found if it[1].get("name") == wanted]
    unnamed = [it for it in found if "name" not in it[1]]
    if len(named or unnamed) != 1:
        return {"lost": [f"it has no class of netweir.SampleSpider that is plainly {wanted}"]}
    cls, draft, lost = (named or unnamed)[0]
    lost += [_told(it) for it in statements if it is not cls and not _is_own_import(it)]
    comments = (it for it in tokens if it.type == tokenize.COMMENT and it.string != _OWN_COMMENT)
    lost += [f"the comment on line {it.start[0]}" for it in comments]
    variable = draft.pop("variable", None)
    return {
        "draft": draft | {"name": wanted},
        "class": cls.name,
        "lost": lost,
        "variable": variable,
    }
