"""Pausing, resuming, cancelling and deleting jobs, and which of them starts when."""

import signal
import threading
import time
from contextlib import closing

import pytest
from support.chain import under_way
from support.daemon import is_alive
from support.project import Project, wait_until
from support.site import Reply

PAGES = 40
WHOLE = [{"n": n} for n in range(PAGES)]

SPIDERS = f"""
    import atexit, os, subprocess, time

    class Chain(netweir.Spider):
        name = "chain"
        start_urls = [SITE + "/page/0"]
        settings = netweir.Settings(throttle=False, obey_robots=False, min_delay=0.02, retries=0)

        def parse(self, page):
            n = int(page.url.rpartition("/")[2])
            yield {{"n": n}}
            if n + 1 < {PAGES}:
                yield page.follow(str(n + 1))

        def closed(self, reason):
            self.logger.info("closed as %s", reason)

    class One(Chain):
        name = "one"

        def parse(self, page):
            yield {{"url": page.url}}

    class Waits(Chain):
        name = "waits"
        start_urls = [SITE + "/stall"]

    class Pair(Waits):
        name = "pair"
        settings = netweir.Settings(obey_robots=False, max_jobs=2)

    class Bad(Chain):
        name = "bad"

        def misbehave(self, when):
            if when in self.how:
                grouped = subprocess.Popen(["sleep", "60"])
                apart = subprocess.Popen(["sleep", "60"], start_new_session=True)
                print("pids", os.getpid(), grouped.pid, apart.pid)
            if self.how == when + " spins":
                sum(range(10**15))  # Never lets go of the GIL.

        def parse(self, page):
            if not os.path.exists("behave"):
                self.misbehave("callback")
                atexit.register(self.misbehave, "exit")
                print("ready")
                yield page.follow("/stall")
            yield {{"through": True}}

        def closed(self, reason):
            self.misbehave("closed")

    class Fragile(Chain):
        name = "fragile"

        def __init__(self):
            if os.path.exists("broken"):
                raise OSError("no database")
"""


@pytest.fixture
def daemon(serve):
    return serve("--max-jobs", "1", spiders=SPIDERS)


def do(daemon, action, job_id):
    return daemon.post(f"/jobs/{job_id}/{action}").ok()


def states(daemon, ids):
    return [daemon.job(each)["state"] for each in ids]


def running(daemon, spider, **fields):
    job_id = daemon.submit(spider, **fields)
    wait_until(lambda: "started" in daemon.log(job_id))
    return job_id


def hold(site, path):
    """The page is not served until the event is set."""
    go = threading.Event()
    site[path] = lambda _: go.wait(60) and "<h1>At last</h1>"
    return go


def test_a_pause_frees_the_slot_stops_the_clock_and_is_no_attempt(daemon, shop):
    job_id = under_way(daemon, settings={"max_time": 8})
    paused = do(daemon, "pause", job_id)
    assert (paused["state"], paused["attempts"], paused["finished_at"]) == ("paused", 1, None)
    assert daemon.crawl("one")["state"] == "finished"
    visits = len(shop.visits)
    assert daemon.get(f"/jobs/{job_id}", wait=8).ok() == do(daemon, "pause", job_id) == paused
    assert len(shop.visits) == visits and "closed as" not in daemon.log(job_id)
    assert daemon.get("/jobs", state="paused").ok()["jobs"] == [paused]
    do(daemon, "resume", job_id)
    job = daemon.wait(job_id)
    assert (job["state"], job["finish_reason"], job["attempts"]) == ("finished", "finished", 1)
    assert daemon.items(job_id) == WHOLE


def test_pausing_over_and_over_loses_nothing(daemon):
    job_id = daemon.submit("chain")
    for _ in range(8):
        assert do(daemon, "pause", job_id)["state"] == "paused"
        do(daemon, "resume", job_id)
    assert daemon.wait(job_id)["attempts"] == 1
    assert daemon.items(job_id) == WHOLE


def test_a_paused_pending_job_is_passed_over_even_after_a_restart(daemon):
    first, second, third = running(daemon, "waits"), daemon.submit("one"), daemon.submit("one")
    assert do(daemon, "pause", second)["state"] == "paused"
    do(daemon, "cancel", first)
    daemon.wait(third)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    daemon.crawl("one")
    assert daemon.job(second)["started_at"] is None
    do(daemon, "resume", second)
    assert daemon.wait(second)["state"] == "finished"


def bad(daemon, how):
    job_id = daemon.submit("bad", args={"how": how})
    sign = "pids" if how.startswith("callback") else "ready"
    wait_until(lambda: sign in daemon.log(job_id))
    return job_id


@pytest.mark.parametrize("how", ["callback", "callback spins", "closed spins", "exit spins"])
def test_cancel_takes_under_five_seconds_whatever_the_spider_does(daemon, how):
    job_id = bad(daemon, how)
    deadline = time.monotonic() + 5
    assert do(daemon, "cancel", job_id)["state"] == "cancelled"
    log = daemon.get(f"/jobs/{job_id}/log", follow="true").body.decode()
    pids = log.partition("[output] pids ")[2].split()[:3]
    assert len(pids) == 3
    wait_until(lambda: not any(map(is_alive, pids)))
    assert time.monotonic() < deadline
    assert daemon.crawl("one")["state"] == "finished"


def test_a_stuck_spider_can_be_paused_and_its_page_is_not_blamed(daemon, project, shop):
    job_id = bad(daemon, "callback spins")
    assert do(daemon, "pause", job_id)["state"] == "paused"
    wait_until(lambda: not daemon.workers)
    (project.root / "behave").touch()
    do(daemon, "resume", job_id)
    job = daemon.wait(job_id)
    assert (job["state"], job["attempts"], job["stats"]["errors"]) == ("finished", 1, 0)
    assert daemon.items(job_id) == [{"through": True}]


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_crash_does_not_undo_what_was_asked(daemon, action, state):
    job_id = bad(daemon, "callback spins")
    with closing(daemon.send("POST", f"/jobs/{job_id}/{action}")):
        wait_until(lambda: daemon.sql("SELECT asked FROM jobs") == [(state,)])
        daemon.stop(signal.SIGKILL)
    daemon.start()
    daemon.crawl("one")
    assert daemon.job(job_id)["state"] == state


def test_a_cancelled_job_resumes_with_the_requests_that_were_left(daemon, shop):
    # However slow the machine, the job cannot get past a page before the test lets it.
    early, last = hold(shop, "/page/5"), hold(shop, f"/page/{PAGES - 1}")
    job_id = under_way(daemon)
    do(daemon, "pause", job_id)
    assert do(daemon, "cancel", job_id)["state"] == "cancelled"
    assert "cancelled" in daemon.post(f"/jobs/{job_id}/pause").problem(409)
    job = do(daemon, "resume", job_id)
    assert job["finish_reason"] is job["finished_at"] is None
    early.set()
    wait_until(lambda: len(daemon.items(job_id)) > 5)
    assert do(daemon, "resume", job_id)["state"] == "running"
    do(daemon, "cancel", job_id)
    last.set()
    do(daemon, "resume", job_id)
    assert daemon.wait(job_id)["state"] == "finished"
    assert daemon.items(job_id) == WHOLE and shop.paths.count("/page/0") == 1
    for action in ("pause", "resume", "cancel"):
        assert "already finished" in daemon.post(f"/jobs/{job_id}/{action}").problem(409)
        assert "no job" in daemon.post(f"/jobs/none/{action}").problem(404)


def test_a_failed_job_resumes_once_its_cause_is_mended(daemon, project):
    job_id = under_way(daemon, "fragile")
    do(daemon, "pause", job_id)
    (project.root / "broken").touch()
    do(daemon, "resume", job_id)
    assert "no database" in daemon.wait(job_id)["error"]
    (project.root / "broken").unlink()
    do(daemon, "resume", job_id)
    job = daemon.wait(job_id)
    assert (job["state"], job["error"]) == ("finished", None)
    assert daemon.items(job_id) == WHOLE


@pytest.mark.parametrize("outage", [lambda _: None, Reply(status=403)], ids=["down", "blocking"])
def test_a_job_that_got_nothing_from_its_site_starts_over(daemon, shop, outage):
    shop["/page/0"] = outage
    job = daemon.crawl("one")
    assert (job["state"], job["stats"]["items"]) == ("failed", 0)
    shop["/page/0"] = "back"
    do(daemon, "resume", job["id"])
    job = daemon.wait(job["id"])
    assert (job["state"], job["stats"]["errors"], job["stats"]["items"]) == ("finished", 0, 1)


def test_a_deleted_job_leaves_nothing_and_frees_its_id(daemon):
    job_id, pending = under_way(daemon, id="mine"), daemon.submit("one")
    waiting = daemon.send("GET", f"/jobs/{pending}?wait=50")
    assert "cancel it first" in daemon.call("DELETE", "/jobs/mine").problem(409)
    assert daemon.call("DELETE", f"/jobs/{pending}").status == 204
    daemon.receive(waiting).problem(404)
    do(daemon, "pause", job_id)
    assert daemon.call("DELETE", "/jobs/mine").status == 204
    daemon.call("DELETE", "/jobs/mine").problem(404)
    for part in ("", "/items", "/log", "/events"):
        daemon.get(f"/jobs/mine{part}").problem(404)
    for table in daemon.tables() - {"nodes", "offers", "rates"}:
        assert not daemon.sql(f"SELECT * FROM {table}"), table
    assert daemon.crawl("one", id="mine")["stats"]["items"] == len(daemon.items("mine")) == 1


def test_keep_days_deletes_only_jobs_that_ended_longer_ago(daemon):
    recent = daemon.crawl("one")["id"]
    daemon.post("/drain").ok()
    paused = do(daemon, "pause", daemon.submit("one"))["id"]
    for _ in range(45):
        do(daemon, "cancel", daemon.submit("one"))
    daemon.stop()
    day = 86_400_000
    daemon.sql("UPDATE jobs SET created_at = 0, finished_at = finished_at - ?", 2.1 * day)
    daemon.sql("UPDATE jobs SET finished_at = finished_at + ? WHERE id = ?", 0.2 * day, recent)

    def kept():
        return [job["id"] for job in daemon.get("/jobs").ok()["jobs"]]

    daemon.start()
    newest = daemon.crawl("one")["id"]
    assert len(kept()) == 48
    daemon.stop()
    daemon.command += ["--keep-days", "2"]
    daemon.start()
    wait_until(lambda: kept() == [newest, paused, recent])


def test_a_repeated_id_makes_one_job_at_the_same_time_and_after_its_spider_has_gone(
    daemon, project
):
    body = {"spider": "one", "id": "once", "args": {"a": 1, "b": 2}}
    calls = [daemon.send("POST", "/crawl", body) for _ in range(20)]
    assert sorted(daemon.receive(call).status for call in calls) == [200] * 19 + [202]
    job = daemon.wait("once")
    daemon.stop()
    project.write("spiders.py", "")
    daemon.start()
    assert daemon.post("/crawl", body | {"args": {"b": 2, "a": 1}}).ok() == job
    daemon.post("/crawl", body | {"priority": 1}).problem(409)


def test_priority_holds_across_projects_and_every_free_slot_fills(serve, shop, tmp_path):
    other = Project(tmp_path / "news", shop)
    other.write("spiders.py", SPIDERS)
    daemon = serve("--max-jobs", "3", "--project", other.root, spiders=SPIDERS)
    daemon.post("/drain").ok()
    queued = [daemon.submit("waits", project="shop") for _ in range(500)]
    urgent = daemon.submit("waits", project="news", priority=1)
    daemon.call("DELETE", "/drain").ok()
    wait_until(lambda: len(shop.paths) == 3)
    assert states(daemon, [urgent, *queued[:3]]) == ["running"] * 3 + ["pending"]


def test_a_spider_at_its_max_jobs_holds_up_no_other(serve, shop, tmp_path):
    other = Project(tmp_path / "news", shop)
    other.write("spiders.py", SPIDERS)
    daemon = serve("--max-jobs", "9", "--project", other.root, spiders=SPIDERS)
    pairs = [daemon.submit("pair", project="shop", priority=9) for _ in range(4)]
    namesake = daemon.submit("pair", project="news")
    single = [daemon.submit("waits", project="shop", settings={"max_jobs": 1}) for _ in range(2)]
    assert daemon.crawl("one", project="news", priority=-1)["state"] == "finished"
    assert states(daemon, pairs) == ["running", "running", "pending", "pending"]
    assert states(daemon, [namesake, *single]) == ["running", "running", "pending"]
    do(daemon, "pause", pairs[0])
    daemon.crawl("one", project="shop")
    assert states(daemon, pairs) == ["paused", "running", "running", "pending"]


def test_a_draining_node_ends_its_jobs_starts_none_and_still_answers(daemon, shop):
    job_id = under_way(daemon)
    assert daemon.post("/drain").ok() == {"draining": True, "running": 1}
    later = daemon.submit("one")
    assert daemon.post("/drain?wait=50").ok() == {"draining": True, "running": 0}
    assert daemon.items(job_id) == WHOLE
    assert daemon.parse("one", f"{shop.url}/page/0").ok()["items"]
    assert daemon.job(later)["state"] == "pending" and daemon.get("/drain").ok()["draining"]
    assert daemon.call("DELETE", "/drain").ok()["draining"] is False
    assert daemon.wait(later)["state"] == "finished"
