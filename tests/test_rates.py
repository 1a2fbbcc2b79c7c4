"""Stated limits, as the site sees them."""

import itertools
import os
import signal
import time

import pytest
from support.project import wait_until
from support.site import Reply, redirect

PAGES = """
{decorator}
class Pages(netweir.Spider):
    name = "pages"
    allowed_domains = ["127.0.0.1"]
    settings = netweir.Settings(throttle=False, {settings})
    tag, count, site = "a", 4, SITE

    def start(self):
        for n in range(self.count):
            self.crawl(f"{{self.site}}/{{self.tag}}/{{n}}")

    def parse(self, page):
        return {{"url": page.url}}
"""


def pages(decorator="", settings=""):
    return PAGES.format(decorator=decorator, settings=settings)


def times(*sites, path="/"):
    visits = (visit for site in sites for visit in site.visits)
    return sorted(visit.time for visit in visits if visit.path.startswith(path))


def shortest_span(moments, count):
    """The least time that held one more than `count` requests."""
    return min(last - first for first, last in zip(moments, moments[count:], strict=False))


def run_all(daemon, tags, **args):
    jobs = [daemon.submit("pages", args={"tag": tag, **args}) for tag in tags]
    assert [daemon.wait(job)["state"] for job in jobs] == ["finished"] * len(jobs)


@pytest.mark.parametrize("stated_by", ["min_delay", "robots.txt"])
def test_three_jobs_share_one_sites_delay_and_take_turns(serve, shop, stated_by):
    if stated_by == "robots.txt":
        shop["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.2"
    settings = "min_delay=0.2" if stated_by == "min_delay" else ""
    run_all(serve("--max-jobs", "3", pages=pages(settings=settings)), "abc", count=5)
    # Only robots.txt itself can tell of a Crawl-delay.
    moments = times(shop) if settings else times(shop, path=("/a", "/b", "/c"))
    assert len(shop.paths) == 15 and shortest_span(moments, 1) >= 0.2
    tags = "".join(path[1] for path in shop.paths)
    assert any(len(set(tags[at : at + 3])) == len(set(tags[at + 3 :][:3])) == 3 for at in range(9))


def test_a_spiders_rate_counts_every_job_site_retry_redirect_and_call(serve, shop, other_site):
    shop["/a/0"] = [Reply(status=503), Reply(status=503), "at last"]
    shop["/b/0"] = redirect("/moved")
    other_site["*"] = "page"
    daemon = serve("--max-jobs", "3", pages=pages("@netweir.CrawlRate(5, 0.4)"))
    elsewhere = daemon.submit("pages", args={"site": other_site.url, "count": 8})
    calls = [daemon.send("GET", f"/parse?spider=pages&url={shop.url}/call") for _ in range(3)]
    run_all(daemon, "ab", count=8)
    assert all(daemon.receive(call).ok()["items"] for call in calls)
    daemon.wait(elsewhere)
    assert len(shop.paths + other_site.paths) == 3 * 8 + 3 + 3
    assert shortest_span(times(shop, other_site), 5) >= 0.4


def test_robots_txt_takes_turns_with_its_retries_and_hops(crawl, shop):
    shop["/robots.txt"] = [Reply(status=503), redirect("/rules.txt")]
    crawl(pages("@netweir.CrawlRate(1, 0.4)").replace(", 4,", ", 1,"))
    assert len(shop.visits) == 4 and shortest_span(times(shop), 1) >= 0.4


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_the_counts_and_the_rests(serve, shop, other_site, how):
    other_site["*"] = Reply(status=429, headers={"Retry-After": "3000"})
    daemon = serve(
        pages=pages("@netweir.CrawlRate(5, 3600)"),
        free=pages(settings="retries=0")
        .replace('"pages"', '"free"')
        .replace("SITE", repr(other_site.url)),
    )
    daemon.crawl("free", args={"count": 1})
    daemon.crawl("pages", args={"count": 2})
    for _ in range(2):
        daemon.stop(how)
        daemon.start()
    job = daemon.crawl("pages", args={"tag": "b"}, settings={"max_time": 2})
    assert job["finish_reason"] == "max_time" and len(shop.visits) == 5
    assert "Retry-After" in daemon.parse("free", f"{other_site.url}/call").problem(502)
    assert len(other_site.visits) == 2


def test_a_command_keeps_a_rate_too(crawl, shop):
    crawl(pages("@netweir.CrawlRate(request_number=2, time_period=0.3)").replace(", 4,", ", 7,"))
    assert len(shop.paths) == 7 and shortest_span(times(shop), 2) >= 0.3


def test_a_slow_site_gets_its_next_request_before_it_has_answered(crawl, site):
    site["*"] = lambda _: time.sleep(0.4) or "slow"
    crawl(pages(settings="min_delay=0.05").replace(", 4,", ", 12,"))
    assert site.most_at_once > 1


def test_a_urls_rate_is_shared_and_holds_up_no_other_page(serve, shop):
    daemon = serve(
        "--max-jobs",
        "2",
        pages="""
        class Pages(netweir.Spider):
            name = "pages"
            allowed_domains = ["127.0.0.1"]
            settings = netweir.Settings(throttle=False)

            def start(self):
                rate = {"request_number": 2, "time_period": 0.5}
                for n in range(4):
                    self.crawl(SITE + "/api", data={"n": n}, crawl_rate=rate)
                for n in range(3):
                    self.crawl(f"{SITE}/{self.tag}/{n}", crawl_rate=rate)

            def parse(self, page):
                return {"url": page.url}
        """,
    )
    run_all(daemon, "ab")
    limited = times(shop, path="/api")
    assert len(limited) == 8 and shortest_span(limited, 2) >= 0.5
    assert len(shop.paths) == 14 and shop.paths[-1] == shop.paths[-2] == "/api"


def test_a_call_takes_the_next_turn_and_a_waiting_site_holds_up_no_other(serve, shop, other_site):
    other_site["*"] = "page"
    daemon = serve("--max-jobs", "6", pages=pages(settings="min_delay=0.5"))
    for tag in "abcd":
        daemon.submit("pages", args={"tag": tag, "count": 100})
    wait_until(lambda: len(shop.visits_to("/robots.txt")) == 4)
    daemon.parse("pages", f"{shop.url}/warm").ok()
    before = len(shop.paths)
    daemon.parse("pages", f"{shop.url}/call").ok()
    assert shop.paths.index("/call") <= before + 1
    assert shortest_span(times(shop), 1) >= 0.5

    settings = {"min_delay": 3600}
    daemon.submit("pages", args={"tag": "slow"}, settings=settings)
    assert daemon.crawl("pages", args={"site": other_site.url, "count": 2})["stats"]["items"] == 2


def test_retry_after_rests_the_site_for_crawls_that_have_no_limit(serve, shop):
    shop["/a/0"] = [Reply(status=429, headers={"Retry-After": "3"}), "at last"]
    daemon = serve("--max-jobs", "2", pages=pages(settings="obey_robots=False"))
    daemon.parse("pages", f"{shop.url}/warm").ok()
    first = daemon.submit("pages", args={"count": 1})
    wait_until(lambda: "status 429" in daemon.log(first))
    hurried = daemon.parse("pages", f"{shop.url}/call", timeout=0.2)
    assert "Retry-After" in hurried.problem(502)
    run_all(daemon, "b")
    assert times(shop, path="/b")[0] - times(shop, path="/a")[0] >= 3


def test_a_killed_worker_leaves_the_limit_whole(serve, shop):
    daemon = serve("--max-jobs", "2", pages=pages(settings="min_delay=0.1"))
    jobs = [daemon.submit("pages", args={"tag": tag, "count": 12}) for tag in "ab"]
    wait_until(lambda: len(shop.paths) >= 6)
    for worker in daemon.workers:
        os.kill(worker, signal.SIGKILL)
    assert [daemon.wait(job)["stats"]["items"] for job in jobs] == [12, 12]
    assert all(0.1 <= later - before < 9 for before, later in itertools.pairwise(times(shop)))
