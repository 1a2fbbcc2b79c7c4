"""Debian's Chromium on the dashboard. A test fails on any console error that it did not expect."""

import re
import shutil

import pytest

PATIENCE_MS = 45_000

# Whatever a page or the browser itself tries, only loopback has an address.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


class Visitor:
    """One person's browser, with its cookies and tabs."""

    def __init__(self, browser, **options):
        self.context = browser.new_context(locale="en-GB", timezone_id="Europe/Paris", **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.errors, self._expected = [], []
        self.context.on(
            "console", lambda said: said.type == "error" and self.errors.append(said.text)
        )
        self.context.on("weberror", lambda raised: self.errors.append(str(raised.error)))

    def open(self, daemon, path="/"):
        tab = self.context.new_page()
        tab.goto(f"http://127.0.0.1:{daemon.port}{path}")
        return tab

    def allow(self, pattern):
        """Chromium logs each refusal and failed connection as an error."""
        self._expected.append(re.compile(pattern))

    def leave(self):
        self.context.close()
        errors = [text for text in self.errors if not any(p.search(text) for p in self._expected)]
        assert not errors, errors


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright  # slow, and few tests need it

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visitor(chromium, serve):
    """Made after `serve`, so that its tabs close before their daemons go."""
    visitor = Visitor(chromium)
    yield visitor
    visitor.leave()


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def follow(tab, name):
    tab.get_by_role("link", name=name).first.click()
