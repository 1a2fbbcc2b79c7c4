"""The contracts that every spider has."""

from __future__ import annotations

import json

from netweir import _values
from netweir._native import Request
from netweir.contracts import Contract, ContractFail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Keyword(Contract):
    """Sets the request's keyword of the same name."""

    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        if not self.text:
            raise ValueError(f"@{self.name} needs a value")
        return args | {self.name: self.text}


class _JsonKeyword(Contract):
    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            value = json.loads(self.text)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            example = '{"year": 2024}'
            raise ValueError(f"@{self.name} takes a JSON object such as {example}, not {self.text}")
        return args | {self.name: (args.get(self.name) or {}) | value}


class Url(_Keyword):
    name = "url"


class Method(_Keyword):
    name = "method"


class Body(_Keyword):
    name = "body"


class CbKwargs(_JsonKeyword):
    name = "cb_kwargs"


class Meta(_JsonKeyword):
    name = "meta"


class Header(Contract):
    name = "header"

    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        if len(self.args) < 2:
            raise ValueError("@header takes a name and a value")
        name, value = self.text.split(maxsplit=1)
        return args | {"headers": {**(args.get("headers") or {}), name.removesuffix(":"): value}}


class Returns(Contract):
    name = "returns"

    def __init__(self, method: Callable[..., Any], *args: str) -> None:
        super().__init__(method, *args)
        kind, *bounds = args or [""]
        self.kind = kind.removesuffix("s") + "s"
        well_formed = len(bounds) <= 2 and all(bound.isdecimal() for bound in bounds)
        if self.kind not in ("items", "requests") or not well_formed:
            given = " ".join(args)
            raise ValueError(f"@returns takes items or requests, then [MIN [MAX]], not {given!r}")
        self.least = int(bounds[0]) if bounds else 1
        self.most = int(bounds[1]) if len(bounds) == 2 else float("inf")
        if self.most < self.least:
            raise ValueError(f"@returns has a MAX of {self.most}, below its MIN of {self.least}")

    def post_process(self, output: list[Any]) -> None:
        requests = sum(isinstance(each, Request) for each in output)
        count = requests if self.kind == "requests" else len(output) - requests
        if not self.least <= count <= self.most:
            expected = self.least if self.least == self.most else f"{self.least}..{self.most}"
            raise ContractFail(f"Returned {count} {self.kind}, expected {expected}")


class Scrapes(Contract):
    name = "scrapes"

    def __init__(self, method: Callable[..., Any], *args: str) -> None:
        if not args:
            raise ValueError("@scrapes takes the names of fields")
        super().__init__(method, *args)

    def post_process(self, output: list[Any]) -> None:
        items = [fields for fields in map(_values.fields, output) if fields is not None]
        if missing := [name for name in self.args if items and _lacks(items, name)]:
            raise ContractFail(f"Missing fields: {', '.join(missing)}")


def _lacks(items: list[dict[Any, Any]], name: str) -> bool:
    # A query that no longer matches leaves its key in place, with None in every item.
    return any(name not in item for item in items) or all(item[name] is None for item in items)


CONTRACTS: list[type[Contract]] = [Url, Returns, Scrapes, CbKwargs, Meta, Method, Body, Header]
