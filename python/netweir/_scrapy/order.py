"""What the engine asks of Scrapy."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass
class Order:
    spider: str
    file: str
    args: dict[str, Any]
    #: In Scrapy's names, and in ours.
    settings: dict[str, Any]
    limits: dict[str, Any]
    #: It was typed by the operator, not sent by a caller of the service.
    trusted: bool
    has_args: bool
    start_urls: list[str] | None
    pipelines: bool
    is_trial: bool
    #: The keywords of a probe's own request.
    request: dict[str, Any] | None
    probe: dict[str, Any] | None = None

    @property
    def is_awaited(self) -> bool:
        return self.is_trial or self.probe is not None

    @property
    def is_own_word(self) -> bool:
        """Whether no caller had a say in what the spider's instance holds and asks for."""
        return self.trusted or not self.has_args
