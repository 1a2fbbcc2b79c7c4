"""Where a crawl and its credentials may go. `other_site` stands for the owner's own network."""

import pytest
from support.fetching import failure_of, page_of, spider
from support.proxy import Proxy
from support.site import links, redirect

SECRETS = {"auth": ("me", "hunter2"), "cookies": {"id": "7"}, "headers": {"X-Api-Key": "own"}}


def credentials(visit):
    names = ["Authorization", "Cookie", "X-Api-Key", "X-Auth-Token"]
    return [name for name in names if name in visit.headers]


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "a.localhost", "2130706433", "[::ffff:127.0.0.1]"]
)
def test_a_link_to_a_port_that_the_spider_does_not_name_is_refused(crawl, site, other_site, host):
    site["/"] = links(f"http://{host}:{other_site.port}/")
    _, refusal = crawl(spider(site.url)).items
    assert refusal["kind"] == "address"
    assert "allowed_domains" in refusal["message"] and "--allow-address" in refusal["message"]
    assert not other_site.visits


@pytest.mark.parametrize("obey_robots", [True, False])
def test_a_redirect_is_held_to_the_same_rule(crawl, site, other_site, obey_robots):
    site["/"] = site["/robots.txt"] = redirect(other_site.url)
    assert failure_of(crawl, site.url, obey_robots=obey_robots)[0] == "address"
    assert not other_site.visits


def test_a_domain_names_every_port(crawl, site, other_site):
    site["/"], other_site["/"] = links(other_site.url), "inside"
    assert "inside" in crawl(spider(site.url, allowed=["127.0.0.1"])).values("text")


def test_behind_a_proxy_the_rule_holds_for_what_the_url_shows(crawl, site, other_site):
    site["/"] = links(other_site.url, f"http://localhost:{other_site.port}/", "/a", "/b")
    with Proxy() as proxy:
        items = crawl(spider(site.url), proxy=proxy.url).items
    assert [item["kind"] for item in items if "kind" in item] == ["address"] * 2
    assert not other_site.visits


def test_a_proxy_chosen_in_a_callback_must_be_named(crawl, site):
    site["/"], site["/next"] = links("/next"), "next"
    with Proxy() as proxy:
        following = {"proxy": proxy.url}
        _, refusal = crawl(spider(site.url, following=following)).items
        assert refusal["kind"] == "address" and not proxy.targets
        crawl(spider(site.url, following=following, allowed=["127.0.0.1"]))
        assert proxy.targets == [f"GET {site.url}/next"]


def test_credentials_follow_a_redirect_only_within_their_origin(crawl, site, other_site):
    site["/"], site["/next"], other_site["/"] = redirect("/next"), redirect(other_site.url), "end"
    source = spider({"url": site.url, **SECRETS}, allowed=["127.0.0.1"])
    crawl(source, headers='{"X-Auth-Token": "shared", "X-Shop": "plain"}')
    assert len(credentials(site.visits_to("/next")[0])) == 4
    last = other_site.visits_to("/")[0]
    assert credentials(last) == [] and last.headers["X-Shop"] == "plain"


def test_a_redirect_does_not_carry_credentials_to_another_origins_robots_txt(
    crawl, site, other_site
):
    site["/"], other_site["/"] = redirect(other_site.url), "end"
    crawl(spider(site.url, allowed=["127.0.0.1"]), headers='{"X-Auth-Token": "shared"}')
    assert [credentials(visit) for visit in other_site.visits] == [[], []]


def test_credentials_are_withheld_from_a_host_that_is_not_named(crawl, site, other_site):
    # The proxy relays every host to loopback, so this one can pass for a public site.
    site["/"], other_site["/"] = links(f"http://public.test:{other_site.port}/"), "end"
    with Proxy() as proxy:
        source = spider(site.url, following=SECRETS)
        ran = crawl(source, proxy=proxy.url, headers='{"X-Auth-Token": "shared"}')
    assert credentials(site.visits_to("/")[0]) == ["X-Auth-Token"]
    assert [credentials(visit) for visit in other_site.visits] == [[], []]
    assert "WARNING" in ran.stderr and "allowed_domains" in ran.stderr


def test_a_password_in_a_url_is_sent_as_basic_authentication(crawl, site):
    site["/"], site["/next"] = redirect(f"{site.url}/next"), "in"
    assert page_of(crawl, f"http://me:p%40ss@127.0.0.1:{site.port}/")["text"] == "in"
    assert site.visits_to("/next")[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
