"""The HTTP cache: what a second run gets from it, and what it never holds."""

import gzip
import itertools
import os
import subprocess
import sys
import time

import pytest
from support.build import MODULE_PATH
from support.fetching import page_of, raw, spider
from support.site import Reply, links, redirect

LOGIN = """
class Account(netweir.Spider):
    start_urls = [SITE + "/login"]

    def parse(self, page):
        fields = {"user": "ann", "passwd": "sesame", "csrf": page.css("input::attr(value)").get()}
        yield netweir.Request(SITE + "/enter", method="POST", data=fields, callback=self.inside)

    def inside(self, page):
        yield {"text": page.text}
"""

SERVED = """
class Pages(netweir.Spider):
    name = "pages"
    start_urls = [SITE + "/a"]
    settings = netweir.Settings(cache=".cache", throttle=False, cache_expiry={expiry})

    def parse(self, page):
        yield {{"text": page.text}}
        yield from page.follow_all(css="a")
"""


@pytest.fixture
def cached(crawl):
    return lambda source, *args, **options: crawl(source, *args, cache=".cache", **options)


def entries(project):
    return [path for path in (project.root / ".cache").rglob("*") if path.is_file()]


def held(project):
    return b"".join(path.read_bytes() for path in entries(project))


def counter():
    numbers = itertools.count(1)
    return lambda _: str(next(numbers))


def test_a_second_run_needs_no_network_and_says_so(site, cached):
    site["/robots.txt"] = "User-agent: *\nDisallow: /secret"
    site["/"] = Reply(links("/moved", "/gone", "/zipped", "/secret"), headers={"Set-Cookie": "a=1"})
    site["/moved"], site["/new"] = redirect("/new"), "new"
    site["/zipped"] = Reply(gzip.compress(b"unzipped"), headers={"Content-Encoding": "gzip"})
    source = spider(f"{site.url}/", {"url": f"{site.url}/new", "method": "POST", "body": "q=1"})
    first = cached(source)
    site.visits.clear()
    second = cached(source)
    assert site.visits == []
    assert sorted(second.items, key=str) == sorted(first.items, key=str) and len(first.items) == 5
    assert "from the cache" not in first.stderr
    assert "pages come from the cache in" in second.stderr and "6 from the cache" in second.stderr


def test_cached_pages_wait_for_no_turn_even_behind_one_that_does(site, cached):
    site["*"] = "page"
    urls = [f"{site.url}/{number}" for number in range(5)]
    cached(spider(*urls))
    ran = cached(spider(f"{site.url}/x", f"{site.url}/y", *urls), min_delay=3600, max_time=2)
    assert ran.values("url") == [*urls, f"{site.url}/x"]


def test_the_folder_is_private_and_starts_at_the_projects_root(site, project):
    site["/"] = "page"
    project.write("spider.py", spider(site.url))
    ran = project.run("crawl", "fetch", "-s", "cache=.cache", cwd=project.root / "spiders")
    assert ran.status == 0 and entries(project)
    paths = [project.root / ".cache", *(project.root / ".cache").rglob("*")]
    assert not any(path.stat().st_mode & 0o077 for path in paths)


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: b""])
def test_a_damaged_entry_is_fetched_again(site, cached, project, damage):
    site["/"] = counter()
    page_of(cached, site.url)
    for path, content in [(path, path.read_bytes()) for path in entries(project)]:
        path.write_bytes(damage(content))
    assert [page_of(cached, site.url)["text"] for _ in range(2)] == ["2", "2"]


def test_an_entry_expires(site, cached):
    site["/"] = counter()
    assert [page_of(cached, site.url, cache_expiry=3600)["text"] for _ in range(2)] == ["1", "1"]
    time.sleep(0.02)
    assert page_of(cached, site.url, cache_expiry=0.01)["text"] == "2"


def test_requests_that_differ_do_not_share_a_reply(site, cached):
    site["/"] = counter()
    changes = [{}, {"headers": {"Accept-Language": "de"}}, {"method": "POST"}, {"params": {"a": 1}}]
    changes.append({"method": "POST", "body": "a=1"})
    for _ in range(2):
        texts = [page_of(cached, {"url": site.url, **change})["text"] for change in changes]
        assert texts == list("12345")


def test_a_redirect_that_sets_a_cookie_and_comes_back_is_replayed(site, cached):
    gate = redirect("/", **{"Set-Cookie": "agreed=yes"})
    site["*"] = lambda visit: links("/new") if visit.headers["Cookie"] else gate
    assert page_of(cached, site.url, max_depth=0)["status"] == 200
    site.visits.clear()
    cached(spider(site.url))
    assert [(each.path, each.headers["Cookie"]) for each in site.visits] == [("/new", "agreed=yes")]


@pytest.mark.parametrize("status", [401, 403, 408, 429, 500, 501])
def test_blocks_and_server_errors_are_not_kept(site, cached, status):
    site["/"] = [Reply("bad", status), "good"]
    cached(spider(site.url), retries=0, status=1 if status in (401, 403, 429) else 0)
    assert page_of(cached, site.url)["text"] == "good"


def test_a_partial_body_is_not_kept(site, cached):
    site["/"] = [raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"), "whole"]
    texts = [page_of(cached, site.url, allow_partial=True)["text"] for _ in range(2)]
    assert texts == ["part", "whole"]


@pytest.mark.parametrize(
    "options",
    [
        {"auth": ("ann", "sesame")},
        {"cookies": {"sid": "1"}},
        {"headers": {"X-Api-Key": "1"}},
        {"params": {"api_key": "1"}},
        {"params": {"q": "open sésame"}},
        {"method": "POST", "data": {"user[password]": "1"}},
        {"method": "POST", "json": {"login": {"pwd": "1"}}},
        {"method": "POST", "json": ["open sésame"]},
    ],
    ids=str,
)
def test_a_request_with_a_credential_is_not_kept(site, cached, project, options):
    site["/"] = "for ann alone"
    cached(spider({"url": site.url, **options}), "-a", "token=open sésame")
    assert site.paths and b"for ann alone" not in held(project)


def test_each_run_logs_in_afresh_and_leaves_no_session_behind(site, cached, project):
    numbers = itertools.count(1)

    def form(_):
        number = next(numbers)
        return Reply(f"<input value={number}>", headers={"Set-Cookie": f"sid=session{number}"})

    site["/login"], site["/enter"] = form, redirect("/account")
    site["/account"] = lambda visit: f"private {visit.headers['Cookie']}"
    for number in (1, 2):
        assert cached(LOGIN).values("text") == [f"private sid=session{number}"]
        assert site.visits_to("/enter")[-1].body.endswith(f"csrf={number}".encode())
        assert b"private" not in held(project) and b"session" not in held(project)


def test_the_address_rules_hold_for_cached_pages(site, other_site, cached):
    site["/"], other_site["/"] = links(f"{other_site.url}/"), "inside"
    assert "inside" in cached(spider(site.url), "--allow-address", "127.0.0.1").values("text")
    assert cached(spider(site.url)).items[1]["kind"] == "address"


def test_a_cache_that_cannot_be_written_is_reported(site, cached, project):
    site["/"] = "page"
    (project.root / ".cache").write_text("a file")
    ran = cached(spider(site.url))
    assert ran.values("text") == ["page"] and "cannot write to the cache in" in ran.stderr


@pytest.mark.parametrize(("expiry", "texts"), [(None, ["1", "2", "3"]), (3600, ["1", "1", "1"])])
def test_the_service_uses_it_only_with_an_expiry(serve, site, project, expiry, texts):
    site["/a"] = counter()
    daemon = serve(pages=SERVED.format(expiry=expiry))
    items = project.run("crawl", "pages").items
    items += daemon.items(daemon.crawl("pages")["id"])
    parsed = daemon.parse("pages", f"{site.url}/a").ok()
    assert [item["text"] for item in items + parsed["items"]] == texts
    assert parsed["stats"]["cached"] == (1 if expiry else 0)


def test_one_callers_page_never_reaches_another(serve, site):
    site["/enter"] = lambda visit: redirect("/me", **{"Set-Cookie": visit.path.partition("?")[2]})
    site["/me"] = lambda visit: visit.headers["Cookie"] or "nobody"
    daemon = serve(pages=SERVED.format(expiry=3600))

    def text(path, **options):
        return daemon.parse("pages", site.url + path, **options).ok()["items"][0]["text"]

    assert [text("/enter?u=ann"), text("/enter?u=bob")] == ["u=ann", "u=bob"]
    assert [text("/me", cookies={"u": "cy"}), text("/me")] == ["u=cy", "nobody"]
    assert [text("/me", cookies={"u": "di"}), text("/enter?u=ed")] == ["u=di", "u=ed"]


def test_a_script_keeps_its_cache_at_the_projects_root_as_the_command_does(project, site):
    site["/a"] = "first"
    source = SERVED.format(expiry=None) + "\nif __name__ == '__main__':\n    Pages.run()\n"
    script = project.write("pages.py", source)
    env = os.environ | {"PYTHONPATH": str(MODULE_PATH)}
    subprocess.run([sys.executable, script.name], cwd=script.parent, env=env, check=True)
    assert project.run("crawl", "pages").items == [{"text": "first"}]
    assert site.paths == ["/a"]
