"""Which requests are sent, in what order, how fast, and when a crawl stops."""

import itertools
import socket
import time

import pytest
from support.site import Reply, links, redirect

FOLLOWS = """
    class Follows(netweir.Spider):
        start_urls = [SITE + "/"]
        allowed_domains = [SITE]
        def parse(self, page):
            yield {"path": page.url.removeprefix(SITE), "depth": page.depth}
            for href in page.css("a::attr(href)").getall():
                yield page.follow(href)
"""


def gaps(visits):
    return [later.time - earlier.time for earlier, later in itertools.pairwise(visits)]


@pytest.fixture
def endless(site):
    site["*"] = lambda visit: links(*(f"{visit.path}{digit}" for digit in range(3)))
    return site


def test_higher_priority_goes_first(site, crawl):
    site["*"] = "page"
    crawl(
        """
        class Ranked(netweir.Spider):
            def start(self):
                for name, priority in zip("abcd", [0, 5, -1, 5]):
                    yield netweir.Request(f"{SITE}/{name}", priority=priority)
            def parse(self, page):
                yield page.follow("/urgent", priority=9)
        """,
        concurrency=1,
    )
    assert site.paths == ["/b", "/urgent", "/d", "/a", "/c"]


def test_spellings_of_one_url_are_fetched_once(site, crawl):
    site["/"] = links("/a?x=1&y=2", "/a?y=2&x=1#top", "/%61?x=1&y=2", "./", "#", "/a%2Fb", "/a/b")
    site["*"] = "page"
    crawl(FOLLOWS)
    assert sorted(site.paths) == ["/", "/a%2Fb", "/a/b", "/a?x=1&y=2"]


def test_bodies_taskids_and_dont_filter_decide_what_is_a_duplicate(site, crawl):
    site["*"] = "page"
    crawl("""
        class Posts(netweir.Spider):
            def start(self):
                for number in [1, 2, 2]:
                    yield netweir.Request(SITE + "/search", data={"page": number})
                    yield netweir.Request(SITE + "/again", dont_filter=True)
                    yield netweir.Request(f"{SITE}/task/{number}", taskid="one")
            def parse(self, page): ...
    """)
    assert sorted(visit.body for visit in site.visits_to("/search")) == [b"page=1", b"page=2"]
    assert sorted(site.paths) == [*["/again"] * 3, "/search", "/search", "/task/1"]


@pytest.mark.parametrize(
    "request_for", ["page.follow(href)", "netweir.Request(page.urljoin(href))"]
)
def test_a_bad_link_costs_none_of_the_others(site, crawl, request_for):
    site["/"] = links("http://[bad", "//[bad", "mailto:a@b.test", "file:///etc/hosts", " \n/next ")
    site["/next"] = "page"
    ran = crawl(FOLLOWS.replace("page.follow(href)", request_for))
    assert ran.values("path") == ["/", "/next"]
    assert "0 errors" in ran.stderr
    assert "4 not http(s) URLs" in ran.stderr


def test_links_resolve_against_the_final_url_or_the_base(site, crawl):
    site["/"] = links("/old", "/based")
    site["/old"] = redirect("/docs/v2/#intro")
    site["/docs/v2/"] = links("intro")
    site["/based"] = '<!-- <base href="/x/"> --><base href="/y/"><a href="p">'
    site["*"] = "page"
    assert crawl(FOLLOWS).values("path") == ["/", "/based", "/docs/v2/", "/docs/v2/intro", "/y/p"]


@pytest.mark.parametrize(
    "entry", ["localhost:{port}", "http://localhost:{port}/shop/", "LocalHost"]
)
def test_allowed_domains_match_as_people_write_them(site, crawl, entry):
    site["/"] = links("/in", f"{site.url}/out")
    site["*"] = "page"
    source = FOLLOWS.replace("[SITE]", repr([entry.format(port=site.port)]))
    ran = crawl(source.replace('SITE + "/"', f"'http://localhost:{site.port}/'"))
    assert sorted(site.paths) == ["/", "/in"]
    assert "1 outside allowed_domains" in ran.stderr


def test_a_redirect_to_a_seen_page_is_a_duplicate_unless_it_answers_a_post(site, crawl):
    site["/"] = links("/alias")
    site["/alias"] = site["/login"] = redirect("/")
    assert crawl(FOLLOWS).values("path") == ["/"]
    posts = FOLLOWS.replace("page.follow(href)", "page.follow('/login', data={'user': 'me'})")
    assert crawl(posts).values("path") == ["/", "/"]


def test_a_redirect_loop_is_an_error(site, crawl):
    site["/"] = redirect("/")
    assert "more than 4 redirects" in crawl(FOLLOWS, max_redirects=4, status=1).stderr
    assert site.paths == ["/"] * 5


def test_a_redirect_can_be_left_to_the_callback(site, crawl):
    site["/"] = redirect("/next")
    ran = crawl("""
        class Stays(netweir.Spider):
            def start(self):
                yield netweir.Request(SITE, allow_redirects=False)
            def parse(self, page):
                return {"status": page.status, "to": page.headers["location"]}
    """)
    assert ran.items == [{"status": 302, "to": "/next"}]


def test_retries_back_off_and_then_the_error_page_reaches_the_callback(site, crawl):
    site["/"] = links("/flaky", "/down")
    site["/flaky"] = [Reply(status=503), Reply(status=403), "page"]
    site["/down"] = Reply(status=500)
    ran = crawl(FOLLOWS, retries=2)
    assert ran.values("path") == ["/", "/down", "/flaky"]
    first, second = gaps(site.visits_to("/down"))
    assert first >= 0.25
    assert second >= 0.5
    assert "4 retries" in ran.stderr


@pytest.mark.parametrize(("settings", "most"), [({"per_domain": 3}, 3), ({"concurrency": 2}, 2)])
def test_no_more_requests_are_in_flight_than_allowed(site, crawl, settings, most):
    site["/"] = links(*map(str, range(12)))
    site["*"] = lambda _: time.sleep(0.2) or "page"
    crawl(FOLLOWS, **settings)
    assert site.most_at_once == most


def test_min_delay_holds_with_throttling_off(site, crawl):
    site["/"] = links(*"abcde")
    site["*"] = "page"
    began = time.monotonic()
    crawl(FOLLOWS, min_delay=0.2, obey_robots=False)
    assert site.visits[-1].time - began >= 1.0


def test_throttling_keeps_a_slow_site_near_the_target_concurrency(site, crawl):
    site["/"] = lambda _: time.sleep(0.4) or links(*map(str, range(8)))
    site["*"] = lambda _: time.sleep(0.4) or "page"
    crawl(FOLLOWS, throttle=True, target_concurrency=2, obey_robots=False)
    assert site.visits[-1].time - site.visits[0].time >= 8 * 0.2


def test_max_items_is_exact(endless, crawl):
    ran = crawl(FOLLOWS, max_items=25)
    assert len(ran.items) == 25
    assert "stopped at max_items" in ran.stderr


def test_max_pages_fetches_no_more(endless, crawl):
    ran = crawl(FOLLOWS, max_pages=10)
    assert len(ran.items) == len(endless.paths) == 10
    assert "stopped at max_pages" in ran.stderr


@pytest.mark.parametrize(("depth", "pages"), [(0, 1), (2, 13)])
def test_max_depth_bounds_the_links_followed(endless, crawl, depth, pages):
    depths = crawl(FOLLOWS, max_depth=depth).values("depth")
    assert (len(depths), max(depths)) == (pages, depth)


def test_max_time_stops_a_crawl_that_is_waiting(site, crawl):
    site["/"] = links("/slow")
    site["/slow"] = lambda _: time.sleep(60)
    ran = crawl(FOLLOWS, max_time=2, timeout=600)
    assert ran.values("path") == ["/"]
    assert "stopped at max_time" in ran.stderr


def test_max_memory_stops_a_leaking_spider(endless, crawl):
    leaks = FOLLOWS + "            self.leak = [b'x' * 10**6, getattr(self, 'leak', None)]"
    assert "stopped at max_memory" in crawl(leaks, max_memory=150, max_pages=2000).stderr


def test_max_errors_fails_the_crawl(endless, crawl):
    ran = crawl(FOLLOWS + "            assert page.depth < 3", max_errors=2, status=1)
    assert "the crawl failed: max_errors was reached: AssertionError" in ran.stderr
    assert ran.values("depth").count(3) == 2


def test_a_dead_site_fails_the_crawl_with_the_cause(crawl):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        ran = crawl(FOLLOWS.replace("SITE", repr(url)), retries=0, status=1)
    assert "no page was fetched" in ran.stderr
    assert "refused" in ran.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("start_urls = []", "the spider has no start_urls"),
        ("start_urls = [SITE + '/missing']", "every page had an error status (404)"),
        ("start_urls = [SITE + '/private']", "robots.txt forbids it"),
        ("def start(self): yield netweir.Request(SITE); 1 / 0", "start() raised ZeroDivisionError"),
    ],
)
def test_a_crawl_that_did_not_do_its_job_never_looks_finished(site, crawl, body, error):
    site["/"] = "page"
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    source = f"""
        class Idle(netweir.Spider):
            {body}
            def parse(self, page): ...
    """
    assert error in crawl(source, status=1).stderr.splitlines()[-1]


def test_a_page_that_is_too_deep_costs_that_page_alone(site, crawl):
    site["/"] = links("/deep", "/a", "/b")
    site["/deep"] = "<div>" * 100_000
    site["*"] = "page"
    ran = crawl(FOLLOWS)
    assert ran.values("path") == ["/", "/a", "/b", "/deep"]
    assert "1 error," in ran.stderr
