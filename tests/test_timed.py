"""`crawl_at`, `crawl_later` and `crawl_period`."""

import datetime
import itertools
import signal
import time

import pytest
from support.project import wait_until
from support.site import links, redirect


def spider(start, parse='return {"url": page.url[len(SITE):]}', settings=""):
    return f"""
import time

class Timed(netweir.Spider):
    name = "timed"
    allowed_domains = ["127.0.0.1"]
    settings = netweir.Settings(throttle=False, obey_robots=False, {settings})

    def on_start(self):
        {start}

    def parse(self, page, *args, **kwargs):
        {parse}
"""


def times(site, path):
    return [visit.time for visit in site.visits_to(path)]


def gaps(site, path):
    return [later - before for before, later in itertools.pairwise(times(site, path))]


def parked(daemon, job_id):
    def look():
        job = daemon.job(job_id)
        assert not job["finished_at"], (job, daemon.log(job_id))
        return job["state"] == "pending" and job["run_at"] and not daemon.workers and job

    return wait_until(look)


def ledgers(daemon):
    return daemon.sql("SELECT MIN(number), COUNT(*), SUM(size) FROM ledgers")[0]


def test_requests_come_at_their_times_and_only_a_waiting_one_is_a_duplicate(crawl, shop):
    start = """
        self.crawl(SITE + "/later", crawl_later=0.6)
        self.crawl(SITE + "/later", crawl_later=0.6)
        self.crawl(SITE + "/at", crawl_at=time.time() + 0.3, crawl_later=3600)
        self.crawl(SITE + "/past", crawl_at=1)
        self.crawl(SITE + "/again")
        yield netweir.Request(SITE + "/again", crawl_later=0.9)
        yield {"url": "", "time": time.monotonic()}"""
    began = crawl(spider(start)).items[0]["time"]
    assert sorted(shop.paths) == ["/again", "/again", "/at", "/later", "/past"]
    for path, delay in {"/at": 0.29, "/later": 0.59, "/again": 0.89}.items():
        assert times(shop, path)[-1] - began >= delay


def test_a_spider_polls_through_a_redirect_and_past_the_cache(crawl, site, tmp_path):
    site["/status"] = redirect("/now")
    site["/now"] = ["busy", "busy", "done"]
    parse = """
        if page.text == "busy":
            return self.crawl(SITE + "/status", crawl_later=0.05, callback_args=[args[0] + 1])
        return {"polls": args[0]}"""
    start = 'self.crawl(SITE + "/status", callback_args=[1])'
    assert crawl(spider(start, parse), cache=tmp_path / "cache").items == [{"polls": 3}]


def test_each_firing_fetches_the_pages_behind_it_once_and_has_its_arguments(crawl, site, tmp_path):
    site["/"] = links("/a", "/b", "/")
    site["/a"] = site["/b"] = links("/a", "/b", "/")
    start = 'self.crawl(SITE + "/", crawl_period=0.1, callback_args=[7], meta={"m": [8]})'
    parse = """
        yield {"got": [*args, *page.meta.pop("m", ())]}
        yield from page.follow_all(css="a")"""
    ran = crawl(spider(start, parse), max_pages=9, cache=tmp_path / "cache")
    assert sorted(site.paths) == sorted(["/", "/a", "/b"] * 3)
    assert ran.values("got") == [[]] * 6 + [[7, 8]] * 3


def test_a_period_that_is_stated_again_applies_from_the_last_firing(crawl, shop):
    start = 'self.crawl(SITE + "/daily", crawl_period=86400)'
    parse = "self.crawl(page.url, crawl_period=0.3)"
    crawl(spider(start, parse), max_pages=4)
    moments = times(shop, "/daily")
    assert len(moments) == 4 and moments[-1] - moments[0] > 0.6


@pytest.mark.parametrize("how", ["def on_start", "async def start"])
def test_an_edited_period_applies_without_a_reset(serve, project, shop, how):
    start = """
        self.state["firings"] = 0
        self.crawl(SITE + "/once")
        self.crawl(SITE + "/daily", crawl_period=86400)
        print("start() ran")
        yield {"firings": 0}"""
    parse = """
        self.state["firings"] += 1
        return dict(self.state)"""
    source = spider(start, parse).replace("def on_start", how)
    daemon = serve(timed=source)
    job_id = daemon.submit("timed")

    def restart():
        daemon.post(f"/jobs/{job_id}/pause").ok()
        daemon.post(f"/jobs/{job_id}/resume").ok()

    parked(daemon, job_id)
    restart()
    wait_until(lambda: daemon.log(job_id).count("gives up its worker") == 2)
    project.write("timed.py", source.replace("86400", "0.2"))
    daemon.stop()
    daemon.start()
    restart()
    wait_until(lambda: len(daemon.items(job_id)) >= 6)
    restart()
    count = len(daemon.items(job_id))
    wait_until(lambda: len(daemon.items(job_id)) >= count + 2)
    firings = [item["firings"] for item in daemon.items(job_id)]
    assert firings == list(range(len(firings))) and len(shop.visits_to("/once")) == 1
    assert daemon.log(job_id).count("start() ran") == 2


def test_a_checkpoint_takes_a_longer_period_before_it_fires(project, shop):
    source = spider('self.crawl(SITE + "/tick", crawl_period=0.2)', settings='checkpoint="saved"')
    project.write("timed.py", source)
    with project.start("crawl", "timed") as first:
        assert first.stdout.readline()
        first.terminate()
    project.write("timed.py", source.replace("0.2", "86400"))
    before = len(shop.paths)
    ran = project.run("crawl", "timed", "-s", "max_time=3")
    # A firing that was under way is fetched again.
    assert "/tick is now 86400s" in ran.stderr and len(shop.paths) <= before + 1


def test_firings_do_not_pile_up_behind_a_slow_page(crawl, site):
    site["/slow"] = lambda _: time.sleep(0.2) or "slow"
    crawl(spider('self.crawl(SITE + "/slow", crawl_period=0.01)'), max_pages=4)
    assert (len(site.paths), site.most_at_once) == (4, 1)


def test_a_due_request_goes_before_a_long_queue(crawl, shop):
    start = """
        for n in range(500):
            self.crawl(f"{SITE}/{n}")
        self.crawl(SITE + "/due", crawl_later=0.05)"""
    crawl(spider(start), min_delay=0.05, max_pages=10)
    assert "/due" in shop.paths


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_waiting_job_has_no_worker_and_survives_a_restart(serve, shop, how):
    start = """
        self.state["kept"] = 1
        self.crawl(SITE + "/x", crawl_later=5, callback_args=[{3}], callback_kwargs={"k": b"v"})
        yield {"due": time.time() + 5}"""
    parse = 'return {"got": repr((args, kwargs, self.state)), "time": time.time()}'
    daemon = serve("--max-jobs", "1", timed=spider(start, parse))
    job_id = daemon.submit("timed")
    job = parked(daemon, job_id)
    [first] = daemon.items(job_id)
    shown = datetime.datetime.fromisoformat(job["run_at"].replace("Z", "+00:00")).timestamp()
    assert first["due"] - 2 < shown < first["due"] and job["stats"]["queued"] == 1
    daemon.stop(how)
    daemon.start()
    job = daemon.wait(job_id)
    assert (job["state"], job["attempts"], shop.paths) == ("finished", 1, ["/x"])
    [_, last] = daemon.items(job_id)
    assert last["got"] == "(({3},), {'k': b'v'}, {'kept': 1})"
    assert last["time"] >= first["due"] - 0.01


def test_max_time_counts_the_wait_and_a_waiting_job_can_be_cancelled(serve, shop):
    daemon = serve(timed=spider('self.crawl(SITE + "/daily", crawl_period=86400)'))
    bounded, endless = daemon.submit("timed", settings={"max_time": 5}), daemon.submit("timed")
    parked(daemon, endless)
    daemon.post(f"/jobs/{endless}/cancel")
    assert daemon.wait(endless)["state"] == "cancelled"
    job = daemon.wait(bounded)
    assert (job["finish_reason"], job["stats"]["items"]) == ("max_time", 1)
    assert "gives up its worker" in daemon.log(bounded)


def test_after_downtime_a_periodic_request_fires_once(serve, shop):
    daemon = serve(timed=spider('self.crawl(SITE + "/tick", crawl_period=0.5)'))
    job_id = daemon.submit("timed")
    wait_until(lambda: daemon.items(job_id))
    daemon.stop(signal.SIGKILL)
    time.sleep(2)
    shop.visits.clear()
    daemon.start()
    wait_until(lambda: len(shop.paths) >= 4)
    # The first may be one that the kill cut short.
    assert sum(gaps(shop, "/tick")[:3]) > 0.8


def test_a_request_that_cannot_be_stored_keeps_its_worker(serve, shop):
    start = 'self.crawl(SITE + "/x", lambda page: {"ran": True}, crawl_later=4)'
    daemon = serve(timed=spider(start))
    job = daemon.crawl("timed")
    assert daemon.items(job["id"]) == [{"ran": True}]
    assert "gives up its worker" not in daemon.log(job["id"])


def test_a_poll_keeps_its_journal_small_and_loses_nothing_to_a_kill(serve, site):
    """Every firing finds one new page among old ones, and each page is due at a time of its own."""
    site["/feed"] = "feed"
    site["*"] = "page"
    start = """
        self.crawl(SITE + "/feed", self.poll, callback_args=[0])
        self.crawl(SITE + "/far", crawl_later=86400)
        self.crawl(SITE + "/round", self.round, crawl_period=0.02)

    def round(self, page):
        self.crawl(SITE + "/behind", self.rest)

    def rest(self, page):
        pass

    def poll(self, page, n):
        for old in range(max(0, n - 3), n + 1):
            self.crawl(f"{SITE}/item/{old}")
        self.crawl(SITE + "/item/0")
        self.crawl(page.url, self.poll, crawl_later=0.002, callback_args=[n + 1],
                   meta={"padding": "x" * 2000})"""
    daemon = serve(timed=spider(start))
    job_id = daemon.submit("timed")
    for count in (150, 300, 450):
        wait_until(lambda count=count: daemon.job(job_id)["stats"]["items"] >= count)
        daemon.stop(signal.SIGKILL)
        daemon.start()
    before = len(site.visits_to("/behind"))
    wait_until(lambda: len(site.visits_to("/behind")) > before + 3)
    wait_until(lambda: (kept := ledgers(daemon))[0] and kept[2] < 600_000)
    daemon.post(f"/jobs/{job_id}/cancel")
    job = daemon.wait(job_id)
    numbers = sorted(int(item["url"].rpartition("/")[2]) for item in daemon.items(job_id))
    assert len(set(numbers)) == len(numbers) and numbers[:440] == list(range(440))
    assert 3 <= job["stats"]["queued"] < 20 and job["stats"]["errors"] == 0


def test_a_checkpoint_keeps_timed_requests(project, shop):
    start = 'self.crawl(SITE + "/a"); self.crawl(SITE + "/b", crawl_later=2, callback_args=[1])'
    project.write("timed.py", spider(start, 'return {"args": args}', 'checkpoint="saved"'))
    with project.start("crawl", "timed") as first:
        assert first.stdout.readline()
        first.kill()
    ran = project.run("crawl", "timed")
    assert (ran.status, shop.paths) == (0, ["/a", "/b"]) and {"args": [1]} in ran.items


def test_a_realtime_call_lists_timed_requests_and_does_not_wait(serve, shop):
    parse = """
        self.crawl(SITE + "/later", crawl_later=3600)
        self.crawl(SITE + "/often", crawl_period=1)
        self.crawl(SITE + "/now")"""
    reply = serve(timed=spider("pass", parse)).parse("timed", f"{shop.url}/", depth=2).ok()
    assert shop.paths == ["/", "/now"]
    assert {f"{shop.url}/later", f"{shop.url}/often"} < {each["url"] for each in reply["requests"]}


def test_a_pipeline_that_cannot_close_fails_a_job_that_would_wait(serve, shop):
    source = spider('self.crawl(SITE + "/daily", crawl_period=86400)')
    source += """
    class Buffer:
        def close_spider(self):
            raise OSError("the database is gone")

    pipelines = [Buffer]
"""
    job = serve(timed=source).crawl("timed")
    assert (job["state"], job["finish_reason"]) == ("failed", "close_failed")
    assert "the database is gone" in job["error"]


def test_min_items_ends_a_poll_that_has_dried_up(crawl, site):
    site["/"] = ["news"] * 30 + ["nothing"]
    parse = 'return {"new": 1} if page.text == "news" else None'
    source = spider('self.crawl(SITE + "/", crawl_period=0.05)', parse)
    ran = crawl(source, min_items=1, min_items_period=1)
    assert len(ran.items) == 30 and "(too_few_items)" in ran.stderr


@pytest.mark.parametrize(("least", "reason"), [(None, "too_few_items"), (0, "max_time")])
def test_a_sample_spider_has_min_items_unless_it_is_turned_off(crawl, shop, least, reason):
    source = """
        class Pages(netweir.SampleSpider):
            samples = [netweir.Sample(SITE + "/page/1", {"title": "/page/1"})]
    """
    ran = crawl(source, min_items=least, min_items_period=0.5, min_delay=0.05, max_time=2)
    assert ran.items and f"({reason})" in ran.stderr


@pytest.mark.parametrize(
    ("least", "feed", "is_delivered"),
    [(None, "latest.jsonl", False), (200, "latest.jsonl", True), (None, "{job}.jsonl", True)],
)
def test_only_a_stop_that_was_asked_for_replaces_a_feed(
    crawl, project, shop, least, feed, is_delivered
):
    source = """
        class Pages(netweir.SampleSpider):
            samples = [netweir.Sample(SITE + "/page/1", {"title": "/page/1"})]
            start_urls, links = [SITE + "/page/7", SITE + "/stall"], "none"
    """
    (project.root / "latest.jsonl").write_text("whole")
    options = {"min_items": least, "min_items_period": 5, "feeds": feed, "obey_robots": False}
    ran = crawl(source, status=0 if is_delivered else 1, **options)
    assert "too_few_items" in ran.stderr and ("set min_items=0" in ran.stderr) != is_delivered
    assert any("/page/7" in it.read_text() for it in project.root.glob("*.jsonl")) == is_delivered
