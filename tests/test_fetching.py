"""Headers, cookies, redirects and connections, as a site sees them."""

import pytest
from support.fetching import failure_of, page_of, raw, refusing_socket, spider
from support.site import Reply, links, redirect


def test_the_default_profile_says_who_it_is(crawl, site):
    site["/"] = "home"
    page_of(crawl, site.url)
    headers = site.visits_to("/")[0].headers
    assert headers["User-Agent"].startswith("netweir/")
    assert headers["Accept-Encoding"] == "gzip, deflate, br, zstd"
    assert "Referer" not in headers and "Sec-Fetch-Mode" not in headers


@pytest.mark.parametrize(
    ("profile", "mark"), [("chrome", "Chrome/"), ("firefox", "Firefox/"), ("safari", "Version/")]
)
def test_a_browser_profile_sends_that_browsers_headers(crawl, site, profile, mark):
    site["/"], site["/next"] = links("/next"), "next"
    crawl(spider(site.url), profile=profile)
    first, second = (site.visits_to(path)[0].headers for path in ("/", "/next"))
    assert mark in first["User-Agent"]
    assert ("Sec-Ch-Ua" in first) == (profile == "chrome")
    assert (first["Sec-Fetch-Site"], second["Sec-Fetch-Site"]) == ("none", "same-origin")


def test_a_requests_headers_win_over_the_settings_and_those_over_the_profile(crawl, site):
    site["/"] = "home"
    request = {"url": site.url, "headers": {"X-Shop": "request"}}
    headers = '{"X-Shop": "settings", "Accept-Language": "de"}'
    page_of(crawl, request, profile="chrome", user_agent="MyBot/1", headers=headers)
    sent = site.visits_to("/")[0].headers
    names = ["X-Shop", "Accept-Language", "User-Agent", "Sec-Ch-Ua"]
    assert [sent.get_all(name) for name in names] == [["request"], ["de"], ["MyBot/1"], None]


def test_the_length_of_a_body_is_worked_out_and_never_copied(crawl, site):
    site["*"] = "thanks"
    copied = {"url": f"{site.url}/a", "data": {"q": "books"}, "headers": {"Content-Length": "2"}}
    crawl(spider(copied, {"url": f"{site.url}/b", "method": "POST"}))
    assert site.visits_to("/a")[0].body == b"q=books"
    assert site.visits_to("/b")[0].headers["Content-Length"] == "0"


def test_another_origin_is_told_only_the_origin_of_the_referer(crawl, site, other_site):
    site["/list"] = links("/item", other_site.url)
    site["/item"] = other_site["/"] = "end"
    crawl(spider(f"{site.url}/list?page=2", allowed=["127.0.0.1"]))
    assert site.visits_to("/item")[0].headers["Referer"] == f"{site.url}/list?page=2"
    assert other_site.visits_to("/")[0].headers["Referer"] == f"{site.url}/"


def test_a_page_that_sets_a_cookie_and_redirects_to_itself_is_read_once(crawl, site):
    site["/a"] = lambda visit: visit.headers["Cookie"] or redirect("/a", **{"Set-Cookie": "in=1"})
    assert page_of(crawl, f"{site.url}/a")["text"] == "in=1"
    assert site.paths == ["/a", "/a"]


def test_a_cookie_header_is_sent_beside_the_jars_cookies(crawl, site):
    site["/"] = Reply(links("/next"), headers=[("Set-Cookie", "a=jar"), ("Set-Cookie", "b=jar")])
    site["/next"] = "next"
    crawl(spider(site.url, following={"headers": {"Cookie": "a=1"}}))
    assert site.visits_to("/next")[0].headers.get_all("Cookie") == ["a=1; b=jar"]


def test_a_requests_cookies_join_the_jar_and_the_site_may_change_them(crawl, site):
    site["/shop/in"] = redirect("/", **{"Set-Cookie": "id=new; Path=/"})
    site["/"], site["/next"] = links("/next"), "next"
    crawl(spider({"url": f"{site.url}/shop/in", "cookies": {"id": "old", "region": "eu"}}))
    sent = [sorted(site.visits_to(path)[0].headers["Cookie"].split("; ")) for path in site.paths]
    assert sent == [["id=old", "region=eu"], ["id=new", "region=eu"], ["id=new", "region=eu"]]


def test_requests_under_way_together_keep_their_own_cookies(crawl, site):
    site["/in"] = lambda visit: redirect(visit.path.replace("in", "out"))
    site["/out"] = lambda visit: visit.headers["Cookie"]
    requests = [{"url": f"{site.url}/in?n={n}", "cookies": {"n": str(n)}} for n in range(20)]
    items = crawl(spider(*requests)).items
    assert len(items) == 20
    assert [item["text"] for item in items] == [item["url"].split("?")[1] for item in items]


@pytest.mark.parametrize(
    ("location", "path"), [(b"/caf\xc3\xa9", "/caf%C3%A9"), (b"/caf\xe9", "/caf%E9")]
)
def test_raw_bytes_in_a_location_are_escaped_as_they_are(crawl, site, location, path):
    site["/"], site[path] = redirect(location.decode("latin-1")), "found"
    page = page_of(crawl, site.url)
    assert (page["url"], page["text"]) == (site.url + path, "found")


@pytest.mark.parametrize(("status", "sent"), [(302, ("GET", b"")), (307, ("POST", b"a=1"))])
def test_a_redirected_post_is_repeated_only_if_the_status_says_so(crawl, site, status, sent):
    site["/"], site["/next"] = redirect("/next", status), "done"
    page_of(crawl, {"url": site.url, "data": {"a": "1"}})
    assert [(visit.method, visit.body) for visit in site.visits_to("/next")] == [sent]


def test_a_redirect_out_of_allowed_domains_is_not_followed(crawl, site, other_site):
    outside = f"http://outside.localhost:{other_site.port}"
    site["/"], other_site["*"] = redirect(f"{outside}/hop"), "outside"
    # The outside host is named, so that only allowed_domains stands in the way.
    ran = crawl(spider(site.url, f"{outside}/start", allowed=["127.0.0.1"]))
    assert site.paths == ["/"] and other_site.paths == ["/start"]
    assert "/hop, outside allowed_domains" in ran.stderr


@pytest.mark.parametrize(
    ("location", "words"), [("/", "max_redirects"), ("ftp://localhost/", "only http and https")]
)
def test_a_redirect_that_leads_nowhere_is_a_failure(crawl, site, location, words):
    site["/"] = redirect(location)
    kind, message = failure_of(crawl, site.url)
    assert kind == "redirect" and words in message


def test_retry_after_holds_back_its_own_host_alone(crawl, site, other_site):
    site["/"] = [Reply(status=429, headers={"Retry-After": "2"}), "at last"]
    other_site["/"], other_site["/next"] = links("/next"), "next"
    ran = crawl(spider(site.url, f"http://localhost:{other_site.port}/"), concurrency=1)
    first, second = site.visits_to("/")
    assert second.time - first.time >= 2
    assert other_site.visits_to("/next")[0].time < second.time
    assert ran.values("status") == [200] * 3


def test_one_connection_serves_page_after_page(crawl, site):
    site["*"] = lambda visit: links(f"/{min(len(site.paths), 5)}")
    crawl(spider(site.url))
    assert len(site.paths) == 6
    assert len({visit.handler for visit in site.visits}) < 3


def test_a_get_survives_a_connection_closed_just_as_it_is_reused(crawl, site):
    def once_a_connection(visit):
        if [earlier.handler for earlier in site.visits].count(visit.handler) == 1:
            return links("/1", "/2", "/3")

    site["*"] = once_a_connection
    ran = crawl(spider(site.url), retries=0, per_domain=1)
    assert ran.values("status") == [200] * 4
    assert len(site.paths) > 4


def test_a_refused_connection_says_so(crawl):
    with refusing_socket() as held:
        failure = failure_of(crawl, f"http://127.0.0.1:{held.getsockname()[1]}/")
    assert failure == ("connection", "cannot connect: connection refused")


def test_sloppy_headers_do_not_cost_the_page(crawl, site):
    site["/"] = raw(b"HTTP/1.0 200\nServer : x\nno colon\nX-Long: a\n b\nX-Name: caf\xe9\n\nhome")
    assert page_of(crawl, site.url)["text"] == "home"
