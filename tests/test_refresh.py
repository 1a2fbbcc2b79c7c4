"""A `Refresh` header or meta tag as a redirect."""

import pytest
from support.fetching import failure_of, page_of, spider
from support.site import Reply


def meta(content):
    return f'<meta http-equiv="Refresh" content="{content}">'


@pytest.mark.parametrize(
    ("page", "path"),
    [
        (meta("5; url=b?c&amp;d"), "/b?c&d"),
        ('<base href="/x/">' + meta("0;b"), "/x/b"),
        (Reply('<base href="/x/">' + meta("0;c"), headers={"Refresh": "0; URL='b'"}), "/b"),
        (Reply(meta("0;b").encode("utf-16"), content_type="text/html"), "/b"),
        (Reply(meta("0;b"), 404), "/b"),
        (meta("6; url=b"), "/a"),
        (meta("0; url=a#again"), "/a"),
        (meta("0; url=shop://open"), "/a"),
        (meta("0; url=mailto:ann"), "/a"),
        (f"<noscript>{meta('0;b')}</noscript>", "/a"),
        (Reply(f"use {meta('0;b')}", content_type="text/plain"), "/a"),
    ],
)
def test_a_quick_refresh_to_another_page_is_followed(site, crawl, page, path):
    site["/a"], site["*"] = page, "there"
    assert page_of(crawl, f"{site.url}/a")["url"] == site.url + path
    assert site.paths == list(dict.fromkeys(["/a", path]))


def test_it_is_a_get_from_the_page(site, crawl):
    site["/a"], site["/b"] = meta("0;b"), "there"
    page_of(crawl, {"url": f"{site.url}/a", "method": "POST", "body": "a=1"})
    last = site.visits[-1]
    assert (last.method, last.body, last.headers["Referer"]) == ("GET", b"", f"{site.url}/a")


def test_allow_redirects_turns_it_off(site, crawl):
    site["/a"] = meta("0;b")
    assert page_of(crawl, {"url": f"{site.url}/a", "allow_redirects": False})["text"] == meta("0;b")


def test_it_has_the_limits_and_checks_of_any_redirect(site, other_site, crawl):
    site["/a"], site["/b"], site["/out"] = meta("0;b"), meta("0;a"), meta(f"0;{other_site.url}")
    assert failure_of(crawl, f"{site.url}/a", max_redirects=3)[0] == "redirect"
    assert len(site.paths) == 4
    assert failure_of(crawl, f"{site.url}/out")[0] == "address" and not other_site.visits
    site["/robots.txt"] = "User-agent: *\nDisallow: /b"
    assert "forbidden by robots.txt" in crawl(spider(f"{site.url}/a"), status=1).stderr
