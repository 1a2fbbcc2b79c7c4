"""A spider's settings. The engine declares and checks them; this class gives them their types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netweir import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from netweir.browser import Browser


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a spider crawls. Times are in seconds. `docs/settings.md` describes each field."""

    concurrency: int = 64
    per_domain: int = 8
    throttle: bool = True
    start_delay: float = 0.25
    min_delay: float = 0
    max_delay: float = 60
    target_concurrency: float = 2
    obey_robots: bool = True

    profile: str = "netweir"
    user_agent: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    proxy: str | None = field(default=None, repr=False)
    proxies: Sequence[str] = field(default=(), repr=False)
    verify: bool = True
    timeout: float = 30
    read_timeout: float | None = None
    allow_partial: bool = False
    retries: int = 3
    retry_http_codes: Sequence[int] = (403, 408, 429, 500, 502, 503, 504, 522, 524)
    max_redirects: int = 20
    max_response_size: int = 64 * 1024 * 1024

    max_depth: int | None = None
    max_items: int | None = None
    max_pages: int | None = None
    max_errors: int | None = None
    max_time: float | None = None
    max_memory: int | None = None
    min_items: int | None = None
    min_items_period: float = 3600
    callback_timeout: float = 300

    cache: str | Path | None = None
    cache_expiry: float | None = None
    checkpoint: str | Path | None = None
    warc: str | Path | None = None
    har: str | Path | None = None
    feeds: Sequence[str | Path] = ()

    browser: Browser | bool = False
    browser_pages: int = 4
    browser_endpoint: str | None = field(default=None, repr=False)
    max_jobs: int | None = None
    workers: int = 1
    log_level: str = "INFO"

    def __new__(cls, **values: object) -> Settings:
        """Check the values before `__init__` does, since its error would not suggest a name."""
        _native.check_settings(values)
        return super().__new__(cls)
