"""The base of the contracts that `netweir check` runs. `docs/contracts.md` describes them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from netweir._native import Page

__all__ = ["Contract", "ContractFail"]


class ContractFail(AssertionError):
    """Raised by a contract that does not hold."""


class Contract:
    """One `@name` line of a callback's docstring. A subclass defines any of the three hooks."""

    name: str
    #: The rest of the line, with its spaces as they were written.
    text: str = ""

    def __init__(self, method: Callable[..., Any], *args: str) -> None:
        """`method` is the callback, and `args` are the words after the name."""
        self.args = args

    def adjust_request_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """Change the keywords of the `Request` for the page."""
        return args

    def pre_process(self, page: Page) -> None:
        """Check the page, before the callback runs."""

    def post_process(self, output: list[Any]) -> None:
        """Check the items and requests that the callback gave."""
