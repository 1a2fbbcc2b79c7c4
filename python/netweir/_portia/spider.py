"""Converts one spider into the source of its file."""

from __future__ import annotations

import functools
import re
from typing import Any
from urllib.parse import quote, urlsplit

import netweir
from netweir._portia import samples, starts
from netweir._portia.project import Node, Project
from netweir._portia.report import Report, unused
from netweir._portia.source import Call, Code, literal, statement
from netweir.starts import hosts_of

#: More hosts than these are left for the spider to work out.
_MOST_DOMAINS = 20
_KEYS = (
    "id name version project samples templates template_names start_urls start_urls_type "
    "generated_urls links_to_follow follow_patterns exclude_patterns respect_nofollow "
    "allowed_domains init_requests perform_login login_url login_user login_password js_enabled "
    "js_enable_patterns js_disable_patterns page_actions show_links"
)
_ACTION_KEYS = ("type", "selector", "value", "timeout", "percent", "accept", "reject")
_CONTRACT = '''
    def check_samples(self, page):
        """For `netweir check`: the samples' pages still give items.

{urls}
        @returns items 1
        """
        return self.extract(page)'''


class Conversion:
    def __init__(self, project: Project, name: str, module: str, report: Report) -> None:
        self._project, self._given_name, self._module, self._report = project, name, module, report
        self._given = project.spider(name)
        self._url = functools.partial(report.url, module)
        self._note = report.note
        self._link_mode = self._given.text("links_to_follow").strip().lower() or "patterns"
        #: The stored pages by file name, once `source` has run.
        self.pages: dict[str, str] = {}

    def source(self, name: str, settings: dict[str, object], shares_settings: bool) -> str:
        for key, value in self._given.data.items():
            if value and key not in _KEYS.split():
                self._note(f"its setting {key!r}")
        login = self._login()
        browser = self._browser()
        converted = self._samples(browser)
        start_urls, sitemap_urls = self._starts()
        attributes: dict[str, object] = {"name": name}
        attributes |= self._domains([*start_urls, *sitemap_urls, *(it.url for it in converted)])
        for key, urls in {"start_urls": start_urls, "sitemap_urls": sitemap_urls}.items():
            attributes |= {key: [starts.spelt(it, self._url) for it in urls]} if urls else {}
        attributes |= self._links() | {"drop_duplicates": True}
        if len({sample.name for it in converted for sample in it.samples}) > 1:
            attributes["first_sample_wins"] = True
        if browser is not None:
            settings = settings | {"browser": Call("netweir.Browser", **browser)}
        if shares_settings:
            changed = Call("dataclasses.replace", Code("SETTINGS"), **settings)
            attributes["settings"] = changed if settings else Code("SETTINGS")
        elif settings:
            attributes["settings"] = Call("netweir.Settings", **settings)
        attributes["samples"] = self._spelt(converted)

        body = [statement(f"{key} = ", value, 4) for key, value in attributes.items()]
        if login:
            body += ["", "    # A property, so that the file loads before the variable is set."]
            body += ["    @property", "    def login(self):", statement("return ", login, 8)]
        if converted:
            pages = dict.fromkeys(quote(it.url, safe="%/:?&=#+,;@[]!$'()*") for it in converted)
            body.append(_CONTRACT.format(urls="\n".join(f"        @url {url}" for url in pages)))
        title = "".join(map(str.capitalize, self._module.split("_"))).removesuffix("Spider")
        head = self._head(bool(converted), shares_settings, bool(settings))
        return "\n".join([head, "", "", f"class {title}Spider(netweir.SampleSpider):", *body, ""])

    def _head(self, has_marks: bool, shares_settings: bool, changes_settings: bool) -> str:
        standard = {
            "import dataclasses": shares_settings and changes_settings,
            "import os": self._report.has_secrets,
            "from pathlib import Path": self.pages,
        }
        own = {
            "import netweir": True,
            "from netweir import Mark": has_marks,
            "from settings import SETTINGS": shares_settings,
        }
        pages = {f"PAGES = Path(__file__).parent / {literal(f'{self._module}.pages')}": self.pages}
        groups = ("\n".join(line for line in it if it[line]) for it in (standard, own, pages))
        # By default ruff objects to a list as a class attribute, which is how spiders are written.
        return "# ruff: noqa: RUF012\n" + "\n\n".join(filter(None, groups))

    def _samples(self, browser: dict[str, Any] | None) -> list[samples.Converted]:
        def is_rendered(url: str) -> bool:
            def has(key: str) -> bool:
                return any(re.search(it, url) for it in (browser or {}).get(key, ()))

            return (
                browser is not None and ("allow" not in browser or has("allow")) and not has("deny")
            )

        given = self._project.samples(self._given_name, self._given)
        converted = [samples.convert(self._project, it, is_rendered, self._report) for it in given]
        if not any(converted):
            self._note("it has no sample, and cannot run until you give it one")
        # Portia tries the one with the most annotations first.
        return sorted(filter(None, converted), key=lambda it: -it.size)

    def _spelt(self, converted: list[samples.Converted]) -> list[Call]:
        calls = []
        taken: set[str] = set()
        for each in converted:
            html = {}
            if each.html is not None:
                stem = re.sub(r"[^a-z0-9]+", "-", each.label.lower())[:40].strip("-")
                file = f"{unused(stem or 'sample', taken)}.html"
                self.pages[file] = each.html
                html = {"html": Code(f'(PAGES / {literal(file)}).read_text("utf-8")')}
            for sample in each.samples:
                name = {"name": sample.name} if sample.name else {}
                calls.append(Call("netweir.Sample", sample.url, sample.values, **name, **html))
        return calls

    def _starts(self) -> tuple[list[starts.Start], list[starts.Start]]:
        """The start URLs, and those that are sitemaps, RSS or Atom."""
        key = self._given.text("start_urls_type") or "start_urls"
        given, sitemaps = [*filter(None, self._given.values(key))], []
        for request in self._given.nodes("init_requests"):
            kind, reader = request.text("type"), request.node("link_extractor").text("type")
            if kind == "start" and reader in ("", "html", "sitemap", "rss", "atom"):
                given.append(request.text("url"))
                sitemaps += [request.text("url").strip()] if reader not in ("", "html") else []
            elif kind == "start":
                self._note(f"the start request {request.text('url')!r}, read as {reader!r}")
            elif kind != "login":
                self._note(f"a first request of type {kind!r}; send it from a start() of your own")
        follows = self._link_mode != "none"
        both: tuple[list[starts.Start], list[starts.Start]] = [], []
        for number, entry in enumerate(given, 1):
            try:
                start = starts.convert(entry, f"{self._given.where}: each of {key!r}")
            except ValueError as error:
                self._note(f"start URL number {number} is left out: {error}")
                continue
            path = urlsplit(start).path.lower() if isinstance(start, str) and follows else ""
            is_sitemap = path.endswith((".xml", ".xml.gz", ".rss", ".atom")) or start in sitemaps
            if is_sitemap and self._given.texts("follow_patterns") + self._given.texts(
                "exclude_patterns"
            ):
                self._note(f"every page that {start!r} lists is fetched, whatever the patterns say")
            both[is_sitemap].append(start)
        if not any(both):
            self._note("it has no start URL, so it starts at its samples' pages")
        return both

    def _domains(self, urls: list[starts.Start]) -> dict[str, object]:
        if self._given.data.get("allowed_domains", []) is None:
            return {"allowed_domains": None}
        if given := [it.strip() for it in self._given.texts("allowed_domains")]:
            try:
                netweir.Follow(allow_domains=given)
            except ValueError as error:
                self._note(f"it cannot run until you mend allowed_domains: {error}")
            return {"allowed_domains": given}
        try:
            hosts = hosts_of(urls)
        except ValueError as error:
            self._note(f"it cannot run yet: {error}")
            return {}
        return {"allowed_domains": hosts} if 0 < len(hosts) <= _MOST_DOMAINS else {}

    def _links(self) -> dict[str, object]:
        mode = self._link_mode
        if mode not in ("none", "all", "patterns"):
            self._note(f"links_to_follow {mode!r}: every link that fits the patterns is followed")
            mode = "patterns"
        links: dict[str, object] = {"links": mode}
        for key in ("follow_patterns", "exclude_patterns") if mode == "patterns" else ():
            patterns = self._given.texts(key)
            links |= {key: patterns} if patterns else {}
            try:
                netweir.Follow(allow=patterns)
            except ValueError as error:
                # Without the pattern it would go where it was told not to.
                self._note(f'links is "none" until you mend its {key}: {error}')
                links["links"] = "none"
        if not self._given.flag("respect_nofollow", True):
            links["respect_nofollow"] = False
        return links

    def _login(self) -> Call | None:
        logins = [it for it in self._given.nodes("init_requests") if it.text("type") == "login"]
        keys = ("loginurl", "username", "password")
        if not logins and self._given.flag("perform_login"):
            logins, keys = [self._given], ("login_url", "login_user", "login_password")
        if not logins:
            return None
        if logins[1:]:
            self._note("every login but the first")
        url, user = logins[0].text(keys[0]).strip(), logins[0].text(keys[1])
        if not starts.web_url(url):
            self._note("its login, which has no http or https URL")
            return None
        password = self._report.secret(self._module, f"the password of {user!r}")
        return Call("netweir.Login", self._url(url), user, password)

    def _browser(self) -> dict[str, Any] | None:
        """The options of its `Browser`, if it has one."""
        actions = self._given.nodes("page_actions")
        if not self._given.flag("js_enabled"):
            if actions:
                self._note("its page actions, which did not run since JavaScript is off")
            return None
        options: dict[str, Any] = {}
        for ours, theirs in {"allow": "js_enable_patterns", "deny": "js_disable_patterns"}.items():
            patterns = self._given.texts(theirs)
            options[ours] = [
                it for it in patterns if self._is_taken(f"{it!r} of {theirs}", ours, it)
            ]
        options["actions"] = [*filter(None, map(self._action, actions))]
        return {name: value for name, value in options.items() if value}

    def _action(self, given: Node) -> dict[str, Any] | None:
        action = {key: given.data.get(key) for key in _ACTION_KEYS}
        action = {
            key: it if type(it) in (int, float) and abs(it) < 2**32 else given.text(key)
            for key, it in action.items()
            if it is not None and (it != "" or key == "value")
        }
        selector = given.text("selector")
        what = f"the page action {given.text('type')!r}" + (selector and f" on {selector!r}")
        # An error would quote the value.
        if not self._is_taken(
            what, "actions", action | ({"value": ""} if "value" in action else {})
        ):
            return None
        if given.text("value") and re.search(r"(?i)pass(?!enger|port)|pwd|secret", selector):
            return action | {"value": self._report.secret(self._module, f"the value of {what}")}
        return action

    def _is_taken(self, what: str, option: str, value: Any) -> bool:
        options: dict[str, Any] = {option: [value]}
        try:
            netweir.Settings(browser=netweir.Browser(**options))
        except (ValueError, TypeError, re.error) as error:
            self._note(f"{what}: {error}")
            return False
        return True
