"""Jobs with more requests waiting than are kept in memory."""

import os
import signal
import threading

import pytest
from support.daemon import is_alive
from support.project import wait_until

BACKLOG = 45_000

# The middleware answers for `/made/`, so that only the other pages cost the test's site anything.
SPIDERS = f"""
    import os

    class Answers:
        def process_request(self, request, spider):
            if "/made/" in request.url:
                raise netweir.IgnoreRequest()

    class Wide(netweir.Spider):
        name = "wide"
        start_urls = [SITE + "/"]
        allowed_domains = ["127.0.0.1"]
        settings = netweir.Settings(throttle=False, obey_robots=False)
        middlewares = [Answers]

        def parse(self, page):
            for n in range({BACKLOG}):
                yield page.follow(f"/made/{{n}}", errback=self.note, meta={{"n": n}})
            yield page.follow("/last", self.page)

        def note(self, request, error):
            yield {{"n": request.meta["n"]}}

        def page(self, page):
            yield {{"n": {BACKLOG}}}

    class Mixed(netweir.Spider):
        name = "mixed"
        start_urls = [SITE + "/"]
        allowed_domains = ["127.0.0.1"]
        settings = netweir.Settings(throttle=False, obey_robots=False, per_domain=1, min_delay=0.05)
        unstorable = False

        def parse(self, page):
            yield from (page.follow(f"/dull/{{n}}", self.page) for n in range({BACKLOG}))
            yield page.follow("/urgent", self.page, priority=1)
            yield page.follow(os.environ["OTHER"] + "/other", self.page, priority=-1)
            if self.unstorable:
                yield page.follow("/lambda", lambda page: None, priority=-1)

        def page(self, page):
            yield {{"url": page.url}}

    class Unstorable(Mixed):
        name = "unstorable"
        unstorable = True
"""


@pytest.fixture
def daemon(serve, other_site):
    return serve(spiders=SPIDERS, env={"OTHER": other_site.url})


def stats(daemon, job_id):
    return daemon.job(job_id)["stats"]


@pytest.mark.timeout(300)
def test_a_backlog_is_fetched_whole_across_a_crash(daemon):
    job_id = daemon.submit("wide")
    wait_until(lambda: stats(daemon, job_id)["items"] > 3_000, 90)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    wait_until(lambda: daemon.job(job_id)["finished_at"], 180)
    job = daemon.job(job_id)
    assert (job["state"], job["attempts"], job["stats"]["queued"]) == ("finished", 2, 0)
    assert sorted(item["n"] for item in daemon.items(job_id)) == list(range(BACKLOG + 1))


def test_a_higher_priority_and_another_site_do_not_wait_behind_a_backlog(daemon, shop, other_site):
    killed = threading.Event()
    shop["/urgent"] = other_site["/other"] = lambda _: killed.wait(30) and "page"
    job_id = daemon.submit("mixed")
    wait_until(lambda: "/urgent" in shop.paths and other_site.paths)
    wait_until(lambda: stats(daemon, job_id)["pages"])
    wait_until(
        lambda: stats(daemon, job_id)["queued"] + stats(daemon, job_id)["pages"] > BACKLOG + 2
    )
    (worker,) = daemon.workers
    daemon.stop(signal.SIGKILL)
    wait_until(lambda: not is_alive(worker))
    before = len(shop.paths)
    killed.set()
    daemon.start()
    wait_until(lambda: len(shop.paths) > before + 5)
    first, *dull = shop.paths[before:]
    assert first == "/urgent"
    numbers = [int(path.rpartition("/")[2]) for path in dull if path != "/"]
    assert numbers == sorted(numbers) and numbers[0] < before
    wait_until(lambda: other_site.paths == ["/other", "/other"])


def test_a_request_that_cannot_be_stored_fails_a_resume_from_the_end_of_a_backlog(daemon):
    job_id = daemon.submit("unstorable")
    wait_until(lambda: "could not go on" in daemon.log(job_id) and stats(daemon, job_id)["items"])
    wait_until(
        lambda: stats(daemon, job_id)["queued"] + stats(daemon, job_id)["pages"] > BACKLOG + 3
    )
    os.kill(*daemon.workers, signal.SIGKILL)
    job = daemon.wait(job_id)
    assert job["state"] == "failed"
    assert "/lambda" in job["error"] and "not a method of the spider" in job["error"]
    assert len(daemon.items(job_id)) == job["stats"]["items"] > 0
