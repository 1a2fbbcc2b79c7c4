"""Jobs: from `POST /crawl` to their items and logs."""

import json
from datetime import datetime

import pytest
from support.daemon import is_alive
from support.project import wait_until

SPIDERS = """
    import atexit, os, pathlib, subprocess, sys, time

    class Base(netweir.Spider):
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)
        allowed_domains = [SITE]

    class One(Base):
        name = "one"
        start_urls = [SITE + "/page/1"]
        count = 1
        seen = []

        def parse(self, page):
            self.seen.append(page.url)
            for n in range(self.count):
                yield {"n": n, "title": page.css("h1::text").get(), "seen": len(self.seen)}

    class Waits(One):
        name = "waits"

        def parse(self, page):
            yield {"kept": True}
            yield page.follow("/stall", callback=self.never)

        def never(self, page):
            yield {"kept": False}

        def closed(self, reason):
            self.logger.info("closed as %s", reason)

    class Stuck(One):
        name = "stuck"

        def parse(self, page):
            child = subprocess.Popen(["sleep", "600"])
            print("pids", os.getpid(), child.pid)
            sum(range(10**15))  # Never lets go of the GIL.

    class Talks(One):
        name = "talks"
        settings = netweir.Settings(obey_robots=False, headers={"X-Api-Key": "in-the-code"})

        def parse(self, page):
            atexit.register(print, "goodbye", end="")
            print("printed", self.account, self.settings.headers["X-Api-Key"], "\\x1b[2J")
            print("complained", file=sys.stderr)
            self.logger.warning("logged %s", self.account)
            yield {"password": self.account["password"], "token": os.environ.get("NETWEIR_TOKEN")}

    class Raises(One):
        name = "raises"

        def parse(self, page):
            raise ValueError("no price")

    class Strict(One):
        name = "strict"

        def __init__(self, city):
            pass
"""


@pytest.fixture
def daemon(serve):
    return serve("--max-jobs", "1", spiders=SPIDERS)


def test_a_job_is_accepted_runs_and_keeps_its_items(daemon):
    # curl -d sends this type.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = daemon.post("/crawl", {"spider": "one", "args": {"count": 2}}, form)
    job = daemon.wait(reply.ok(202)["id"])
    assert reply.headers["Location"] == f"/jobs/{job['id']}"
    assert (job["state"], job["finish_reason"], job["error"]) == ("finished", "finished", None)
    assert (job["project"], job["spider"], job["args"]) == ("shop", "one", {"count": 2})
    assert (job["attempts"], job["stats"]["pages"], job["stats"]["items"]) == (1, 1, 2)
    times = [job[name] for name in ("created_at", "started_at", "finished_at")]
    assert times == sorted(times, key=lambda t: datetime.strptime(t, "%Y-%m-%dT%H:%M:%S.%f%z"))
    assert daemon.items(job["id"]) == [{"n": n, "title": "/page/1", "seen": 1} for n in (0, 1)]


def test_each_job_starts_with_fresh_module_state(daemon):
    for _ in range(2):
        assert daemon.items(daemon.crawl("one")["id"])[0]["seen"] == 1


def test_start_urls_and_settings_replace_the_spiders_own(daemon, shop):
    urls = [f"{shop.url}/page/7"]
    job = daemon.crawl("one", start_urls=urls, args={"count": 9}, settings={"max_items": 2})
    assert (job["finish_reason"], job["start_urls"]) == ("max_items", urls)
    assert [item["title"] for item in daemon.items(job["id"])] == ["/page/7"] * 2


def test_items_can_be_read_from_any_offset(daemon):
    job_id = daemon.crawl("one", args={"count": 100_000})["id"]

    def numbers(**query):
        return [item["n"] for item in daemon.items(job_id, **query)]

    assert numbers() == list(range(100_000))
    assert numbers(offset=49_999, limit=20_000) == list(range(49_999, 69_999))
    assert numbers(offset=99_999, limit=5) == [99_999]
    assert numbers(offset=100_000) == numbers(limit=0) == []


def test_a_job_that_goes_wrong_is_failed_and_says_why(daemon):
    raised = daemon.crawl("raises")
    assert raised["state"] == "failed" and "no price" in raised["error"]
    assert 'raise ValueError("no price")' in daemon.log(raised["id"])
    unbuilt = daemon.crawl("strict", args={"town": "Paris"})
    assert (unbuilt["state"], unbuilt["finish_reason"]) == ("failed", "not_started")
    assert "town" in unbuilt["error"]


def test_the_same_id_and_body_make_one_job(daemon):
    body = {"spider": "one", "id": "night-1", "args": {"count": 1, "token": "first"}}
    assert daemon.post("/crawl", body).ok(202)["id"] == "night-1"
    assert daemon.post("/crawl", {**body, "project": "shop"}).ok(200)["id"] == "night-1"
    other = {**body, "args": {"count": 1, "token": "second"}}
    assert "night-1" in daemon.post("/crawl", other).problem(409)
    assert len(daemon.get("/jobs").ok()["jobs"]) == 1


def test_wait_holds_the_reply_until_the_job_ends_or_the_time_is_up(daemon):
    assert daemon.post("/crawl?wait=50", {"spider": "one"}).ok(200)["state"] == "finished"
    assert daemon.post("/crawl?wait=0.05", {"spider": "waits"}).ok(202)["finished_at"] is None


def test_jobs_wait_for_a_slot_by_priority_and_then_by_age(daemon, shop):
    first = daemon.submit("waits")
    wait_until(lambda: daemon.items(first))
    ids = [
        daemon.submit("one", priority=priority, start_urls=[f"{shop.url}/order/{name}"])
        for name, priority in [("c", 0), ("e", -1), ("a", 5), ("d", 0), ("b", 1)]
    ]
    assert {daemon.job(each)["state"] for each in ids} == {"pending"}
    daemon.post(f"/jobs/{first}/cancel").ok()
    daemon.wait(ids[1])
    assert [path[-1] for path in shop.paths if path.startswith("/order/")] == list("abcde")


def test_every_free_slot_is_filled(serve):
    daemon = serve("--max-jobs", "3", spiders=SPIDERS)
    ids = [daemon.submit("waits") for _ in range(4)]
    wait_until(lambda: all(daemon.items(each) for each in ids[:3]))
    assert daemon.job(ids[3])["state"] == "pending"


def test_jobs_are_listed_newest_first_in_pages_and_by_filter(daemon):
    ids = [daemon.crawl(spider)["id"] for spider in ("one", "raises", "one", "one")]

    def listed(**query):
        page = daemon.get("/jobs", **query).ok()
        return [job["id"] for job in page["jobs"]], page["next"]

    assert listed() == listed(limit=4) == listed(project="shop") == (ids[::-1], None)
    newest, cursor = listed(spider="one", limit=2)
    assert newest == [ids[3], ids[2]]
    assert listed(spider="one", limit=2, cursor=cursor) == ([ids[0]], None)
    assert listed(state="failed") == ([ids[1]], None)
    assert listed(project="other") == ([], None)


def test_cancelling_asks_first_and_keeps_the_items(daemon):
    running, pending = daemon.submit("waits"), daemon.submit("waits")
    wait_until(lambda: daemon.items(running))
    for job_id in (pending, running, running):
        job = daemon.post(f"/jobs/{job_id}/cancel").ok()
        assert (job["state"], job["finish_reason"]) == ("cancelled", "cancelled")
    assert daemon.items(running) == [{"kept": True}]
    assert "closed as cancelled" in daemon.log(running)
    assert daemon.job(pending)["started_at"] is None
    finished = daemon.crawl("one")["id"]
    assert "finished" in daemon.post(f"/jobs/{finished}/cancel").problem(409)


def test_cancelling_a_stuck_job_kills_it_and_its_children_and_frees_the_slot(daemon):
    job_id = daemon.submit("stuck")
    pids = wait_until(lambda: daemon.log(job_id).partition("[output] pids ")[2].split()[:2])
    assert all(map(is_alive, pids))
    assert daemon.post(f"/jobs/{job_id}/cancel").ok()["state"] == "cancelled"
    wait_until(lambda: not any(map(is_alive, pids)))
    assert daemon.crawl("one")["state"] == "finished"


def test_the_run_gets_its_secrets_and_the_record_and_log_do_not(serve):
    env = {"NETWEIR_TOKEN": "front-door"}
    daemon = serve("--allow-setting", "proxy", spiders=SPIDERS, env=env)
    daemon.headers["Authorization"] = "Bearer front-door"
    job = daemon.crawl("talks", args={"account": {"user": "ann", "password": "sesame"}})
    assert job["args"] == {"account": {"user": "ann", "password": "***"}}
    assert daemon.items(job["id"]) == [{"password": "sesame", "token": None}]
    wait_until(lambda: "[output] goodbye\n" in daemon.log(job["id"]))
    log = daemon.log(job["id"])
    assert "[output] printed {'user': 'ann', 'password': '***'} *** \\u{1b}[2J\n" in log
    assert "[output] complained\n" in log and "logged {'user': 'ann'" in log
    assert "sesame" not in log + daemon.output and "in-the-code" not in log


def test_proxy_and_url_credentials_are_not_shown(serve, shop):
    daemon = serve("--allow-setting", "proxy", spiders=SPIDERS)
    proxy, url = ((shop.url + path).replace("://", "://ann:sesame@") for path in ("/", "/page/1"))
    job = daemon.crawl("raises", settings={"proxy": proxy}, start_urls=[url])
    assert job["settings"] == {"proxy": proxy.replace("ann:sesame", "***")}
    assert "sesame" not in json.dumps(daemon.get("/jobs").ok()) + daemon.log(job["id"])


def test_a_wrong_job_is_refused_with_its_cause_and_leaves_no_record(daemon):
    for fields, status, cause in [
        ({"spider": "onee"}, 404, 'did you mean "one"?'),
        ({"project": "shoq"}, 404, 'did you mean "shop"?'),
        ({"spider": None}, 400, "spider"),
        ({"priority": "high"}, 400, "priority"),
        ({"priority": 2**31}, 400, "priority"),
        ({"colour": 1}, 400, "unknown field `colour`"),
        ({"args": [1]}, 400, "args"),
        ({"args": {"_crawl": 1}}, 400, "_crawl"),
        ({"args": {"parse": 1}}, 400, "parse"),
        ({"args": {"allowed_domains": []}}, 400, "allowed_domains"),
        ({"settings": {"concurency": 1}}, 400, 'did you mean "concurrency"?'),
        ({"settings": {"concurrency": 0}}, 400, "1 or more"),
        ({"settings": {"verify": False}}, 403, "--allow-setting verify"),
        ({"start_urls": ["file:///tmp/page.html"]}, 400, "http://"),
        ({"start_urls": []}, 400, "start_urls"),
        ({"id": "../up"}, 400, "id must be"),
        ({"id": ""}, 400, "id must be"),
    ]:
        assert cause in daemon.post("/crawl", {"spider": "one", **fields}).problem(status), fields
    assert daemon.get("/jobs").ok()["jobs"] == []


def test_a_secret_is_in_no_record_or_log_however_the_spider_spells_it(serve):
    daemon = serve(
        books="""
        import json, urllib.parse

        class Books(netweir.Spider):
            start_urls = [SITE]

            def parse(self, page):
                word = self.password
                for spell in (repr, json.dumps, urllib.parse.quote, urllib.parse.quote_plus):
                    self.logger.info("trying %s", spell(word))
                self.stats.set_value(f"tried/{word}", {"with": [word]})
                raise netweir.CloseSpider(f"{word} was refused")
        """
    )
    job = daemon.crawl("Books", args={"password": "sesame\\'\"/~* 1"})
    assert job["finish_reason"] == "*** was refused"
    assert job["stats"]["custom"] == {"tried/***": {"with": ["***"]}}
    log = daemon.log(job["id"])
    assert (log.count("trying"), log.count("sesame")) == (4, 0)
