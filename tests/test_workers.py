"""One job on several workers: what they share, and what keeps a job to one."""

import re
from collections import Counter
from pathlib import Path

import pytest
from support import members
from support.build import ROOT
from support.crew import Yard, finished, pids, spider
from support.project import wait_until
from support.site import Reply, links, redirect

SLOTS = ("--max-jobs", "3")


@pytest.fixture
def yard(shop, project):
    return Yard(shop, project)


def test_a_single_host_spreads_with_one_start_one_close_and_one_set_of_stats(serve, yard, site):
    body = """
        class Tally:
            def open_spider(self, spider):
                note("events", f"open {spider.resumed}")
            def close_spider(self, spider):
                spider.stats.inc_value("closes")
                note("events", "close")
        pipelines = [Tally]
        expect = netweir.Expect(items=120, fields={"path": 1})

        def parse(self, page):
            number = int(page.url.rpartition("/")[2])
            self.stats.inc_value("read")
            self.stats.max_value("most", number)
            self.stats.min_value("least", number)
            self.logger.info("read %d", number)
            yield self.item(page)
            yield page.follow(str(number * 7 % 120))
            yield page.follow("http://elsewhere.invalid/")

        allowed_domains = ["127.0.0.1"]

        def closed(self, reason):
            note("events", f"{reason} {self.stats['read']}")
    """
    yard.wanted = 3
    daemon = serve(*SLOTS, crew=spider(body))
    job_id = daemon.submit("crew", settings={"workers": 3})
    assert len(pids(finished(daemon, job_id))) == 3
    assert len(site.paths) == 120 and len(yard.lines("starts")) == 1
    events = yard.lines("events")
    assert events == ["open False", "open True", "open True", *["close"] * 3, "finished 120"]
    stats = daemon.job(job_id)["stats"]
    assert stats["custom"] == {"read": 120, "most": 119, "least": 0, "closes": 3}
    counts = [stats[name] for name in ("pages", "duplicates", "offsite", "queued")]
    assert counts == [120, 120, 120, 0] and stats["statuses"] == {"200": 120}
    log = daemon.log(job_id)
    assert sorted(map(int, re.findall(r" read (\d+)", log))) == list(range(120))
    assert log.count("spider closed") == 1 and "WARNING" not in log
    wait_until(lambda: daemon.sql("SELECT COUNT(*) FROM seats") == [(0,)])


@pytest.mark.parametrize("limit", ["max_items", "max_pages"])
def test_limits_hold_over_the_whole_job(serve, yard, site, limit):
    daemon = serve(*SLOTS, crew=spider("count = 400"))
    job = daemon.crawl("crew", settings={limit: 150})
    items = daemon.items(job["id"])
    assert (job["finish_reason"], len(items), len(pids(items))) == (limit, 150, 2)
    assert limit == "max_items" or len(site.paths) == 150


def test_depth_counts_across_workers(serve, yard):
    body = """
        def parse(self, page):
            yield self.item(page)
            yield page.follow(str(int(page.url.rpartition("/")[2]) + self.count))
    """
    daemon = serve(*SLOTS, crew=spider(body))
    job_id = daemon.submit("crew", settings={"max_depth": 2})
    assert len(pids(finished(daemon, job_id, 360))) == 2
    assert daemon.job(job_id)["stats"]["too_deep"] == 120


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"max_time": 6}, "max_time"), ({"min_items": 9999, "min_items_period": 6}, "too_few_items")],
)
def test_a_limit_of_time_stops_every_worker(serve, yard, settings, reason):
    yard.open.clear()
    daemon = serve(*SLOTS, crew=spider("count = 5000"))
    job = daemon.crawl("crew", settings=settings)
    paths = [item["path"] for item in daemon.items(job["id"])]
    assert (job["finish_reason"], job["workers"]) == (reason, [])
    assert len(set(paths)) == len(paths) == job["stats"]["items"] > 0
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in yard.pids()))


def test_the_most_urgent_requests_are_shared_first(serve, yard, site):
    body = """
        def start(self):
            for n, request in enumerate(super().start()):
                yield request.replace(priority=int(n >= 300))
        count = 600
    """
    daemon = serve(*SLOTS, crew=spider(body))
    job = daemon.crawl("crew", settings={"max_pages": 150})
    items = daemon.items(job["id"])
    # A few may have been sent before start() came to the urgent ones.
    early = [item for item in items if int(item["path"].rpartition("/")[2]) < 300]
    assert len(pids(items)) == 2 and len(early) <= 8


def test_each_worker_renders_in_a_browser_of_its_own(serve, yard, site):
    body = """
        count = 40
        def parse(self, page):
            yield self.item(page, title=page.css("h1::text").get())
    """

    def page(visit):
        yard.linger()
        return "<h1></h1><script>document.querySelector('h1').append(location.pathname)</script>"

    site["*"] = page
    daemon = serve(*SLOTS, crew=spider(body))
    job_id = daemon.submit("crew", settings={"browser": True, "per_domain": 1})
    items = finished(daemon, job_id, 40)
    assert len(pids(items)) == 2 and all(item["title"] == item["path"] for item in items)


@pytest.mark.parametrize(
    ("action", "settings", "reason"),
    [
        ("raise netweir.CloseSpider('enough')", {}, "enough"),
        ("raise ValueError('odd')", {"max_errors": 3}, "max_errors"),
    ],
)
def test_any_worker_can_end_the_job(serve, yard, action, settings, reason):
    body = f"""
        count = 5000
        def parse(self, page):
            if not self.is_lead:
                {action}
            yield self.item(page)
        def closed(self, reason):
            note("closed", reason)
    """
    job = serve(*SLOTS, crew=spider(body)).crawl("crew", settings=settings)
    assert job["finish_reason"] == reason and yard.lines("closed") == [reason]
    assert job["stats"]["errors"] == settings.get("max_errors", 0)


def test_a_pipeline_that_cannot_close_on_any_worker_fails_the_job(serve, yard):
    body = """
        class Faulty:
            def close_spider(self, spider):
                if not spider.is_lead:
                    raise OSError("disk full")
        pipelines = [Faulty]
    """
    job = serve(*SLOTS, crew=spider(body)).crawl("crew")
    assert job["state"] == "failed" and "disk full" in job["error"]


def test_redirects_meet_the_one_duplicate_filter(serve, yard, site):
    for n in range(120):
        site[f"/n/{n}"] = redirect(f"/end/{n % 60}")
    daemon = serve(*SLOTS, crew=spider())
    job = daemon.crawl("crew")
    items = daemon.items(job["id"])
    assert sorted(item["path"] for item in items) == sorted(f"/end/{n}" for n in range(60))
    assert len(pids(items)) == 2 and len(site.paths) == 180
    assert (job["stats"]["redirects"], job["stats"]["duplicates"]) == (120, 60)


@pytest.mark.parametrize("jar", [{}, {"cookiejar": 1}], ids=["shared", "named"])
def test_sessions_and_attributes_follow_requests_to_other_workers(serve, yard, site, jar):
    def section(visit):
        yard.linger()
        return Reply(headers={"Set-Cookie": f"{visit.path[3:]}=1; Path=/n/{visit.path[3:]}"})

    def page(visit):
        yard.linger()
        return f"<h1>{visit.headers['Cookie']}</h1>"

    site["/"], site["*"] = Reply(headers={"Set-Cookie": "sid=7"}), page
    for n in range(60):
        site[f"/s/{n}"] = section
    body = """
        allowed_domains = ["127.0.0.1"]

        def start(self):
            self.unit = "kg"
            yield netweir.Request(SITE, self.enter, meta=self.jar)

        def enter(self, page):
            self.token = ["abc"]
            for n in range(60):
                yield page.follow(f"/s/{n}", self.section, cb_kwargs={"n": n}, meta=self.jar)

        def section(self, page, n):
            self.item(page)
            yield page.follow(f"/n/{n}", meta={"n": n, **self.jar})

        def parse(self, page):
            seen = [page.css("h1::text").get(), self.unit, *self.token]
            yield self.item(page, n=page.meta["n"], seen=seen)
    """
    daemon = serve(*SLOTS, crew=spider(body))
    items = finished(daemon, job_id := daemon.submit("crew", args={"jar": jar}), 60)
    assert len(pids(items)) == 2 and "WARNING" not in daemon.log(job_id)
    assert all(item["seen"] == [f"{item['n']}=1; sid=7", "kg", "abc"] for item in items)


def test_one_login_serves_all_and_only_one_worker_renews_it(serve, yard, site):
    club = members.Members(site, uses=80)
    site["*"] = lambda visit: yard.linger() or club.page(visit)
    body = f"login = netweir.Login(SITE + '/login', 'ann@shop.test', {members.PASSWORD!r})"
    daemon = serve(*SLOTS, crew=spider(body))
    assert len(pids(finished(daemon, daemon.submit("crew")))) >= 2
    assert club.tries == 2


def test_cookies_follow_requests_under_a_login_too(serve, yard, site):
    members.Members(site)

    def section(visit):
        yard.linger()
        return Reply(headers={"Set-Cookie": f"key=1; Path=/n/{visit.path[3:]}"})

    site["*"] = lambda visit: f"<h1>{members.cookie(visit, 'key')}</h1>"
    for n in range(120):
        site[f"/s/{n}"] = section
    body = f"""
        login = netweir.Login(SITE + '/login', 'ann@shop.test', {members.PASSWORD!r})

        def start(self):
            return (netweir.Request(f"{{SITE}}/s/{{n}}", self.section) for n in range(120))

        def section(self, page):
            self.item(page)
            yield page.follow(page.url.replace("/s/", "/n/"))

        def parse(self, page):
            yield self.item(page, key=page.css("h1::text").get())
    """
    daemon = serve(*SLOTS, crew=spider(body))
    items = finished(daemon, daemon.submit("crew"))
    assert len(yard.pids()) == 2 and {item["key"] for item in items} == {"1"}


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("self.state['n'] = self.state.get('n', 0) + 1", "spider.state"),
        ("self.stats['n'] = self.stats.get('n', 0) + 1", "inc_value"),
        ("yield page.follow(page.url + '?x', lambda page: None)", "cannot be passed on"),
    ],
)
def test_what_cannot_be_shared_leaves_the_job_to_one_worker(serve, yard, line, why):
    body = f"""
        def parse(self, page):
            if not self.is_lead or len(list(pathlib.Path().glob("worker-*"))) > 1:
                yield self.item(page)
                {line}
            else:
                yield self.item(page)
    """
    daemon = serve(*SLOTS, crew=spider(body))
    job_id = daemon.submit("crew")
    assert pids(finished(daemon, job_id)) == yard.pids("lead")
    [warning] = re.findall("goes on with one worker.*", daemon.log(job_id))
    assert why in warning and daemon.job(job_id)["stats"]["errors"] == 0


@pytest.mark.parametrize(
    ("line", "settings", "why"),
    [
        ("self.state['a'] = 1", {}, "spider.state"),
        ("self.file = open(os.devnull)", {}, "self.file"),
        ("pass", {"warc": "all.warc"}, "warc"),
    ],
)
def test_a_job_that_cannot_be_shared_never_spreads(serve, yard, line, settings, why):
    yard.wanted = 0
    daemon = serve(*SLOTS, crew=spider(f"def start(self):\n {line}\n return super().start()"))
    job_id = daemon.submit("crew", settings=settings)
    assert len(pids(finished(daemon, job_id))) == 1
    assert re.search(f"goes on with one worker.*{why}", daemon.log(job_id))


def test_attributes_that_callbacks_change_are_warned_of(serve, yard):
    body = """
        total = 0
        def parse(self, page):
            self.total += 1
            yield self.item(page)
    """
    daemon = serve(*SLOTS, crew=spider(body))
    finished(daemon, job_id := daemon.submit("crew"))
    assert "callbacks change self.total, of which each worker" in daemon.log(job_id)


def test_the_pages_behind_a_periodic_request_spread_in_each_round(serve, yard, site):
    site["/"] = links(*(f"/n/{n}" for n in range(60)))
    body = """
        def start(self):
            yield netweir.Request(SITE, self.listing, crawl_period=1)

        def listing(self, page):
            yield from page.follow_all(css="a")

        def parse(self, page):
            yield self.item(page)
            yield page.follow(page.url + "/more", self.more)

        def more(self, page):
            yield self.item(page)
    """
    daemon = serve(*SLOTS, crew=spider(body))
    items = daemon.items(daemon.crawl("crew", settings={"max_items": 480})["id"])
    times = Counter(item["path"] for item in items)
    assert len(times) == 120 and min(times.values()) >= 3 and len(pids(items)) >= 2


def test_a_few_heavy_pages_are_shared_and_a_chain_stays_on_one_worker(serve, yard, site):
    yard.wanted = 0
    body = """
        count = 6
        def parse(self, page):
            item = self.item(page)
            while len(list(pathlib.Path().glob("worker-*"))) < 2:
                time.sleep(0.01)
            yield item

        class SlowToOpen:
            def open_spider(self, spider):
                time.sleep(2.5 * spider.resumed)
            def process_item(self, item, spider):
                return item
        pipelines = [SlowToOpen]
    """
    chain = """
        class Chain(netweir.Spider):
            name = "chain"
            start_urls = [SITE + "/n/0"]
            settings = netweir.Settings(workers=2, throttle=False, max_pages=50)
            def parse(self, page):
                yield {}
                yield page.follow(str(int(page.url.rpartition("/")[2]) + 1))
    """
    daemon = serve(*SLOTS, crew=spider(body), chain=chain)
    assert len(pids(finished(daemon, daemon.submit("crew"), 6))) == 2
    job = daemon.crawl("chain")
    assert job["stats"]["pages"] == 50 and "joins" not in daemon.log(job["id"])


def test_a_slow_worker_gives_back_what_the_others_could_do(serve, yard):
    body = """
        def parse(self, page):
            yield self.item(page)

        class Brake:
            async def process_request(self, request, spider):
                import asyncio
                if not spider.is_lead and len(list(pathlib.Path().glob("worker-*"))) > 1:
                    await asyncio.sleep(3)
        middlewares = [Brake]
    """
    daemon = serve(*SLOTS, crew=spider(body))
    items = finished(daemon, daemon.submit("crew", settings={"per_domain": 2}))
    assert sum(item["pid"] in yard.hands() for item in items) <= 8


def test_a_job_grows_as_slots_come_free_and_makes_way_for_one_that_waits(serve, yard):
    idle = """
        class Idle(netweir.Spider):
            name = "idle"
            start_urls = [SITE + "/stall"]
    """
    yard.open.clear()
    daemon = serve("--max-jobs", "2", crew=spider("count = 600"), idle=idle)
    first = daemon.submit("idle")
    job_id = daemon.submit("crew", settings={"workers": 8, "max_jobs": 1})
    wait_until(yard.pids)
    assert len(daemon.job(job_id)["workers"]) == 1
    daemon.post(f"/jobs/{first}/cancel")
    yard.hands()
    job = daemon.job(job_id)
    assert job["workers"] == [job["node"]] * 2
    page = daemon.get(f"/ui/jobs/{job_id}").body.decode()
    assert f"2, on {job['node']}, {job['node']}" in page
    second = daemon.submit("idle")
    wait_until(lambda: daemon.job(second)["state"] == "running")
    assert len(daemon.job(job_id)["workers"]) == 1
    yard.open.set()
    finished(daemon, job_id, 600)


@pytest.mark.sqlite_only
def test_elsewhere_the_setting_is_refused_or_one_worker_is_used(serve, crawl, yard, site):
    yard.wanted = 0
    daemon = serve(crew=spider("allowed_domains = ['127.0.0.1']"))
    for count in 0, 65:
        reply = daemon.post("/crawl", {"spider": "crew", "settings": {"workers": count}})
        assert "from 1 to 64" in reply.problem(400)
    assert len(daemon.parse("crew", f"{site.url}/n/1", callback="parse").ok()["items"]) == 1
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/workers.md").read_text(), re.S)[1]
    ran = crawl(source.replace("http://127.0.0.1:8000", site.url))
    assert "this crawl uses one worker" in ran.stderr and ran.items
