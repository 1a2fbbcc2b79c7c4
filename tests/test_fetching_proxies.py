"""Proxies: from a request, the settings or the environment, and in rotation."""

import pytest
from support.fetching import failure_of, page_of, refusing_socket, spider
from support.proxy import Proxy
from support.site import links, redirect


def pages_through(proxy):
    return [target for target in proxy.targets if not target.endswith("/robots.txt")]


def test_each_request_uses_its_own_proxy(crawl, site):
    site["*"] = "page"
    with Proxy() as first, Proxy() as second, Proxy() as shared:
        a, b, c = (f"{site.url}/{path}" for path in "abc")
        requests = {"url": a, "proxy": first.url}, {"url": b, "meta": {"proxy": second.url}}, c
        assert crawl(spider(*requests), proxy=shared.url).values("status") == [200] * 3
    seen = [pages_through(proxy) for proxy in (first, second, shared)]
    assert seen == [[f"GET {a}"], [f"GET {b}"], [f"GET {c}"]]


def test_a_proxys_password_lasts_through_a_redirect_to_another_host(crawl, site, other_site):
    there = f"http://localhost:{other_site.port}/"
    site["/"], other_site["/"] = redirect(there), "there"
    with Proxy(login="me:p@ss word") as proxy:
        request = {"url": site.url, "proxy": f"http://me:p%40ss%20word@{proxy.address}"}
        ran = crawl(spider(request, allowed=["127.0.0.1", "localhost"]), log_level="DEBUG")
    assert ran.values("text") == ["there"]
    assert pages_through(proxy) == [f"GET {site.url}/", f"GET {there}"]
    assert "p%40ss" not in ran.stderr


@pytest.mark.parametrize(("scheme", "host"), [("socks5", "127.0.0.1"), ("socks5h", "localhost")])
def test_only_socks5h_leaves_the_lookup_to_the_proxy(crawl, site, scheme, host):
    site["/"] = "home"
    with Proxy() as proxy:
        page = page_of(crawl, f"http://localhost:{site.port}/", proxy=f"{scheme}://{proxy.address}")
    assert page["text"] == "home"
    assert set(proxy.targets) == {f"SOCKS {host}:{site.port}"}


@pytest.mark.parametrize(("exempt", "through"), [("", 1), ("other.test,127.0.0.1", 0), ("*", 0)])
def test_proxy_variables_are_obeyed(crawl, site, exempt, through):
    site["/"] = "home"
    with Proxy() as proxy:
        page_of(crawl, site.url, env={"http_proxy": proxy.url, "no_proxy": exempt})
    assert len(pages_through(proxy)) == through


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_dead_proxy_is_never_gone_around(crawl, site, scheme):
    with refusing_socket() as held:
        address = f"127.0.0.1:{held.getsockname()[1]}"
        kind, message = failure_of(crawl, site.url, proxy=f"{scheme}://me:hunter2@{address}")
    assert kind == "proxy" and message.startswith(f"proxy {address} failed")
    assert "hunter2" not in message and not site.visits


def test_proxies_take_turns(crawl, site):
    site["*"] = "page"
    with Proxy() as first, Proxy() as second:
        crawl(spider(*(f"{site.url}/{n}" for n in range(10))), proxies=f"{first.url},{second.url}")
    assert [len(pages_through(proxy)) for proxy in (first, second)] == [5, 5]


def test_a_blocked_or_dead_proxy_rests_while_the_others_do_the_work(crawl, site):
    site["/"], site["*"] = links(*(f"/{n}" for n in range(10))), "page"
    with Proxy(status=451) as blocked, refusing_socket() as dead, Proxy() as good:
        proxies = f"{blocked.url},127.0.0.1:{dead.getsockname()[1]},{good.url}"
        ran = crawl(spider(site.url), proxies=proxies, obey_robots=False)
    assert ran.values("status") == [200] * 11
    assert (len(blocked.targets), len(good.targets)) == (1, 11)


def test_a_blocked_proxy_does_not_hide_robots_txt(crawl, site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/"], site["/private"] = links("/private"), "private"
    with Proxy(status=403) as blocked, Proxy() as good:
        crawl(spider(site.url), proxies=f"{blocked.url},{good.url}")
    assert site.paths == ["/"]
