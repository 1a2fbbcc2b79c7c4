"""What the user is told of one spider, and the passwords that were taken out of it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from netweir._portia.source import Code, literal

#: A password before a URL's host, or in its query.
_IN_URL = re.compile(
    r"(?i)//[^/?#:]*:([^/?#]+)(?=@)|[?&;](?:[\w-]*[_-])?(?:pass|password|passwd|pwd)=([^&#]+)"
)


@dataclass
class Report:
    #: The whole project's environment variables, and what each is to hold.
    variables: dict[str, str] = field(default_factory=dict)
    samples: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_secrets: bool = False
    _in_urls: dict[str, Code] = field(default_factory=dict, repr=False)

    def note(self, text: str) -> None:
        """Name something that was not carried over as it was."""
        text = " ".join(without_passwords(text, "***").split())
        if text not in self.notes:
            self.notes.append(text)

    def lines(self) -> list[str]:
        heading = ["  Not carried over as it was:"] if self.notes else []
        return [*(f"  {it}" for it in self.samples), *heading, *(f"  - {it}" for it in self.notes)]

    def secret(self, module: str, what: str) -> Code:
        """The expression that stands for a password."""
        name = unused(f"{module.upper()}_PASSWORD", {it.lower() for it in self.variables})
        self.variables[name], self.has_secrets = what, True
        return Code(f"os.environ[{literal(name)}]")

    def url(self, module: str, url: str) -> str | Code:
        """The URL, or an expression for it if it holds a password."""
        parts, at = [], 0
        for found in _IN_URL.finditer(url):
            start, end = found.span(found.lastindex or 0)
            what = f"the password as it stood in {without_passwords(url, '***')!r}"
            key = url[start:end]
            if key not in self._in_urls:
                self._in_urls[key] = self.secret(module, what)
            parts += [literal(url[at:start]), self._in_urls[key].text]
            at = end
        rest = [literal(url[at:])] if url[at:] else []
        return Code(" + ".join(parts + rest)) if parts else url


def without_passwords(text: str, instead: str = "") -> str:
    return _IN_URL.sub(lambda it: text[it.start() : it.start(it.lastindex or 0)] + instead, text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def unused(name: str, taken: set[str]) -> str:
    """The name, numbered if need be, which is then taken. Some file systems ignore case."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    free = next(it for it in (name, *numbered) if it.lower() not in taken)
    taken.add(free.lower())
    return free
