"""Logging in."""

from __future__ import annotations

from netweir import _native


class Login:
    """Logs in through the form at `url` before the first request, and when the session ends.

    `success` is a CSS query that only a logged-in page matches. Without it, an error status or a
    password field in the reply means failure. `browser=True` is for a form that needs JavaScript.
    """

    def __init__(
        self,
        url: str,
        username: str,
        password: str,
        success: str | None = None,
        *,
        browser: bool = False,
    ) -> None:
        for name, value in {"url": url, "username": username, "password": password}.items():
            if not isinstance(value, str):
                kind = "None; is its variable set?" if value is None else type(value).__name__
                raise TypeError(f"Login's {name} must be text, not {kind}")
        if not password:
            raise ValueError("Login's password is empty; is its variable set?")
        if success is not None:
            _native.parse("").css(success)
        self.url = _native.Page(url.strip()).request.url
        self.username = username
        self.password = password
        self.success = success
        self.browser = bool(browser)

    def __repr__(self) -> str:
        return f"Login({self.url!r}, {self.username!r}, '***')"
