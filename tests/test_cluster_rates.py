"""Stated limits across the nodes of a cluster, as the site sees them."""

import itertools
import signal
import time

import pytest
from support.daemon import Daemon
from support.nodes import frozen
from support.project import wait_until
from support.site import Reply
from test_rates import pages, shortest_span, times

ONE_JOB = ("--max-jobs", "1")


def count(site, tag):
    return sum(path.startswith(f"/{tag}/") for path in site.paths)


def start(node, site, tag, **args):
    """A job on this node, once it is under way. The nodes before it must be full."""
    job = node.submit("pages", args={"tag": tag, "count": 2000, **args})
    wait_until(lambda: count(site, tag))
    return job


def progress(site, tag, pages=5):
    before = count(site, tag)
    wait_until(lambda: count(site, tag) >= before + pages)


@pytest.mark.parametrize(
    ("spider", "most", "period"),
    [(pages(settings="min_delay=0.05"), 1, 0.05), (pages("@netweir.CrawlRate(20, 0.5)"), 20, 0.5)],
    ids=["min_delay", "CrawlRate"],
)
def test_a_limit_holds_while_nodes_freeze_die_and_restart(cluster, shop, spider, most, period):
    first = cluster(*ONE_JOB, pages=spider)
    start(first, shop, "a")
    second = cluster(*ONE_JOB, pages=spider)
    start(second, shop, "b")
    for tag in "abab":
        progress(shop, tag, 10)
    assert second.parse("pages", f"{shop.url}/call").ok()["items"]
    assert shortest_span(times(shop), most) >= period

    with frozen(second):
        time.sleep(7)  # Its places lapse.
        progress(shop, "a")
    thawed = time.monotonic()
    progress(shop, "b")
    first.stop(signal.SIGKILL)
    first.start()
    for tag in "ab":
        progress(shop, tag)
    # A request that was already leaving when its process froze cannot be called back.
    leaving = [at for at in times(shop, path="/b") if abs(at - thawed) < period / 5][:1]
    assert shortest_span([at for at in times(shop) if at not in leaving], most) >= period


def test_a_long_window_is_spent_exactly_by_nodes_that_come_and_go(cluster, shop):
    spider = pages("@netweir.CrawlRate(200, 86400)", "obey_robots=False")
    first = cluster(*ONE_JOB, pages=spider)
    first.crawl("pages", args={"count": 50})
    first.stop()
    nodes = [cluster(*ONE_JOB, pages=spider) for _ in range(2)]
    for node, tag in zip(nodes, "bc", strict=True):
        node.submit("pages", args={"tag": tag, "count": 200})
    wait_until(lambda: len(shop.visits) >= 200)
    first.start()
    assert first.parse("pages", f"{shop.url}/call", timeout=1.5).status == 504
    assert len(shop.visits) == 200


def test_a_call_takes_the_next_turn_from_another_nodes_jobs(cluster, shop):
    spider = pages(settings="min_delay=0.5, obey_robots=False")
    busy = cluster("--max-jobs", "4", pages=spider)
    for tag in "abcd":
        start(busy, shop, tag)
    other = cluster(pages=spider)
    other.parse("pages", f"{shop.url}/warm").ok()
    before = len(shop.paths)
    other.parse("pages", f"{shop.url}/call").ok()
    assert shop.paths.index("/call") <= before + 1 and shortest_span(times(shop), 1) >= 0.5


def test_a_urls_turn_outlasts_a_long_wait_for_its_site(cluster, shop):
    spider = pages(settings="min_delay=4.5, obey_robots=False")
    spider = spider.replace('{n}")', '{n}", crawl_rate={"request_number": 1, "time_period": 1})')
    assert cluster(pages=spider).crawl("pages", args={"count": 2})["stats"]["items"] == 2
    assert all(4.5 <= b - a < 8.5 for a, b in itertools.pairwise(times(shop)))


def test_retry_after_rests_a_site_on_every_node(cluster, shop):
    shop["/a/0"] = Reply(status=429, headers={"Retry-After": "3000"})
    spider = pages(settings="retries=0, obey_robots=False")
    first, second = cluster(pages=spider), cluster(pages=spider)
    second.parse("pages", f"{shop.url}/warm").ok()
    first.parse("pages", f"{shop.url}/a/0")
    wait_until(lambda: second.parse("pages", f"{shop.url}/call").status == 502)
    visits = len(shop.visits)
    for node in second, cluster(pages=spider):
        assert "Retry-After" in node.parse("pages", f"{shop.url}/call").problem(502)
    assert len(shop.visits) == visits


def test_without_the_database_only_limited_requests_wait(serve, own_postgres, shop, other_site):
    other_site["*"] = "page"
    free = pages().replace('"pages"', '"free"').replace("SITE", repr(other_site.url))
    node = serve(db=own_postgres.fresh(), pages=pages(settings="min_delay=0.05"), free=free)
    node.parse("free", other_site.url).ok()
    assert node.sql("SELECT COUNT(*) FROM rates") == [(0,)]
    start(node, shop, "a")
    own_postgres.stop(signal.SIGQUIT)
    wait_until(lambda: node.parse("pages", f"{shop.url}/call", timeout=1).status == 504)
    assert node.parse("free", other_site.url).ok()["items"]
    own_postgres.start()
    progress(shop, "a")
    assert shortest_span(times(shop), 1) >= 0.05


def test_copy_db_carries_the_counts(cluster, project, shop, database, tmp_path):
    project.write("pages.py", pages("@netweir.CrawlRate(5, 3600)", "obey_robots=False"))
    alone = Daemon(tmp_path / "alone", "--project", project.root)
    try:
        alone.crawl("pages", args={"count": 3})
    finally:
        alone.stop()
    url = database.fresh()
    assert project.run("copy-db", alone.data, url).status == 0
    job = cluster("--project", project.root, db=url).crawl("pages", settings={"max_time": 3})
    assert job["finish_reason"] == "max_time" and len(shop.visits) == 5
