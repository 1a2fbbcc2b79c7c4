"""Finds the contracts in a spider's docstrings, without running any."""

from __future__ import annotations

import types

from netweir.rules import as_list

#: A contract's name, and the rest of its line.
Line = tuple[str, str]

BUILT_IN = ("url", "returns", "scrapes", "cb_kwargs", "meta", "method", "body", "header")
_METHODS = (types.FunctionType, types.MethodType)


def contracted(cls: type) -> dict[str, list[list[Line]]]:
    """The methods that have contracts, in order of name, each with its paragraphs of `@` lines."""
    found = {}
    for name in added_names(cls):
        method = getattr(cls, name, None)
        if isinstance(method, _METHODS) and "@" in (method.__doc__ or ""):
            own = (getattr(each, "name", None) for each in as_list(getattr(cls, "contracts", ())))
            known, paragraphs = {*BUILT_IN, *own}, _paragraphs(method.__doc__ or "")
            if any(tag in known for lines in paragraphs for tag, _ in lines):
                found[name] = paragraphs
    return found


def added_names(cls: type) -> list[str]:
    """Its attributes in order, less those that it only inherits from our `Spider`."""
    names: set[str] = set()
    for base in cls.__mro__[:-1]:
        if base.__module__ != "netweir.spider":
            names.update(vars(base))
    return sorted(names)


def urls(cls: type) -> list[str]:
    """Every `@url`."""
    paragraphs = (lines for each in contracted(cls).values() for lines in each)
    return [text for lines in paragraphs for tag, text in lines if tag == "url"]


def _paragraphs(docstring: str) -> list[list[Line]]:
    paragraphs: list[list[Line]] = [[]]
    for line in map(str.strip, docstring.split("\n")):
        if line.startswith("@"):
            tag, *text = line.split(maxsplit=1)
            paragraphs[-1].append((tag[1:], "".join(text)))
        elif not line:
            paragraphs.append([])
    return [*filter(None, paragraphs)]
