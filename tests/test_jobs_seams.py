"""Jobs that are resumed at an awkward point."""

import itertools
import signal
import time

import pytest
from support.project import wait_until
from support.site import links, redirect

QUICK = "settings = netweir.Settings(throttle=False, obey_robots=False, concurrency=8)"


def pause_and_resume(daemon, job_id):
    wait_until(lambda: daemon.items(job_id))
    assert daemon.post(f"/jobs/{job_id}/pause").ok()["state"] == "paused"
    return resume(daemon, job_id)


def resume(daemon, job_id):
    daemon.post(f"/jobs/{job_id}/resume").ok()
    return daemon.wait(job_id)


def test_a_bad_page_is_skipped_though_its_url_differs_each_time(serve, site):
    tokens = itertools.count()
    site["/bad"] = lambda _: redirect(f"/boom?session={next(tokens)}")
    daemon = serve(
        spider=f"""
        import os

        class Fragile(netweir.Spider):
            start_urls = [SITE + path for path in ("/a", "/bad", "/b")]
            {QUICK}

            def parse(self, page):
                if "boom" in page.url:
                    os._exit(3)
                yield {{"url": page.url}}
    """
    )
    job = daemon.crawl("Fragile")
    assert (job["state"], job["stats"]["items"], job["stats"]["errors"]) == ("finished", 2, 1)


def test_a_start_that_raised_repeats_nothing_when_its_job_is_resumed(serve):
    daemon = serve(
        spider=f"""
        class Seeds(netweir.Spider):
            {QUICK}

            def start(self):
                yield {{"n": 1}}
                yield netweir.Request(SITE + "/a", dont_filter=True)
                if not self.resumed:
                    raise OSError("the source is down")
                yield {{"n": 3}}

            def parse(self, page):
                yield {{"n": 2}}
    """
    )
    job = daemon.crawl("Seeds")
    assert job["state"] == "failed"
    assert resume(daemon, job["id"])["state"] == "finished"
    assert sorted(item["n"] for item in daemon.items(job["id"])) == [1, 2, 3]


LONG_FEED = f"""
    import time

    class Feed(netweir.Spider):
        start_urls = [SITE + "/feed"]
        {QUICK}

        def parse(self, page):
            for n in range(6000):
                if n % 1000 == 0 and not self.resumed:
                    time.sleep(0.5)
                yield {{"n": n}}
"""


def test_a_half_read_page_counts_once_and_is_read_to_its_end(serve):
    daemon = serve(spider=LONG_FEED)
    job = pause_and_resume(daemon, daemon.submit("Feed", settings={"max_pages": 1}))
    assert (job["stats"]["pages"], job["stats"]["items"]) == (1, 6000)


def test_a_job_fails_if_the_rest_of_its_one_page_cannot_be_had(serve, site):
    replies = iter(["<p>the feed</p>"])
    site["/feed"] = lambda _: next(replies, None)
    daemon = serve(spider=LONG_FEED)
    job = pause_and_resume(daemon, daemon.submit("Feed", settings={"retries": 0}))
    assert job["state"] == "failed"
    assert job["error"].startswith("1 of 1 requests ended in an error")


SEEN = f"""
    import asyncio

    class Waits(netweir.Spider):
        start_urls = [f"{{SITE}}/{{n}}" for n in range(40)]
        {QUICK}

        def number(self, page):
            seen = self.state.setdefault("seen", set())
            if page.url not in seen:
                seen.add(page.url)
                return {{"n": len(seen)}}

        async def parse(self, page):
            item = self.number(page)
            await asyncio.sleep(0.3)
            return item

    class Raises(Waits):
        def parse(self, page):
            yield self.number(page)
            if page.url.endswith("/10"):
                raise ValueError("once")
"""


def test_a_pause_lets_async_callbacks_that_changed_the_state_end(serve):
    daemon = serve(spider=SEEN)
    job = pause_and_resume(daemon, daemon.submit("Waits"))
    assert sorted(item["n"] for item in daemon.items(job["id"])) == list(range(1, 41))


def test_a_crash_keeps_no_change_of_state_from_a_callback_that_runs_again(serve):
    daemon = serve(spider=SEEN)
    job_id = daemon.submit("Waits")
    wait_until(lambda: daemon.items(job_id))
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.wait(job_id)["attempts"] == 2
    assert sorted(item["n"] for item in daemon.items(job_id)) == list(range(1, 41))


def test_a_job_that_reached_max_errors_goes_on_with_the_state_of_its_last_page(serve):
    daemon = serve(spider=SEEN)
    job = daemon.crawl("Raises", settings={"max_errors": 1})
    assert job["finish_reason"] == "max_errors"
    resume(daemon, job["id"])
    assert sorted(item["n"] for item in daemon.items(job["id"])) == list(range(1, 41))


CLOSING = f"""
    import asyncio, os, pathlib

    class Dies(netweir.Spider):
        start_urls = [SITE + "/page/0"]
        {QUICK}

        def parse(self, page):
            n = int(page.url.rpartition("/")[2])
            yield {{"n": n}}
            if n < 20:
                yield page.follow(str(n + 1))
            if n == 3:
                raise netweir.CloseSpider("enough")

        def closed(self, reason):
            if not self.resumed:
                os.kill(os.getpid(), 9)

    class Uploads(Dies):
        async def closed(self, reason):
            pathlib.Path("began").touch()
            await asyncio.sleep(1)
            pathlib.Path("ended").touch()
"""


def test_close_spider_outlasts_a_crash_while_closing(serve):
    job = serve(spider=CLOSING).crawl("Dies")
    assert (job["finish_reason"], job["stats"]["items"]) == ("enough", 4)


def test_sigterm_lets_a_spider_finish_closing(serve, project):
    daemon = serve(spider=CLOSING)
    daemon.submit("Uploads")
    wait_until((project.root / "began").exists)
    assert daemon.stop() == 0
    assert (project.root / "ended").exists()


def slow_shop(site):
    site["/"] = links(*(f"/{number}" for number in range(12)))
    site["*"] = lambda visit: time.sleep(0.1) or visit.path


@pytest.mark.parametrize(
    ("route", "edit", "error"),
    [
        (
            "def parse(self, page): return page.follow_all(css='a', callback=self.book)",
            ("book", "tome"),
            "has no method 'book'",
        ),
        (
            "rules = [netweir.Follow(callback='book')]",
            ("rules = [", "rules = [netweir.Follow('b'), "),
            "rules[0] no longer has extract=None, callback=book",
        ),
    ],
)
def test_a_job_whose_callback_has_moved_fails_and_goes_on_once_it_is_back(
    serve, site, project, route, edit, error
):
    slow_shop(site)
    source = f"""
        class Books(netweir.Spider):
            start_urls = [SITE + "/"]
            settings = netweir.Settings(throttle=False, concurrency=1)
            {route}
            def book(self, page):
                yield {{"path": page.text}}
    """
    daemon = serve(spider=source)
    job_id = daemon.submit("Books")
    wait_until(lambda: daemon.items(job_id))
    daemon.post(f"/jobs/{job_id}/pause").ok()
    for code, state in [(source.replace(*edit), "failed"), (source, "finished")]:
        daemon.stop()
        project.write("spider.py", code)
        daemon.start()
        job = resume(daemon, job_id)
        assert job["state"] == state
        assert state == "finished" or error in job["error"]
    paths = sorted(item["path"] for item in daemon.items(job_id))
    assert paths == sorted(f"/{number}" for number in range(12))


def test_state_that_could_not_be_stored_fails_the_resume(serve, site):
    slow_shop(site)
    daemon = serve(
        spider="""
        class Books(netweir.Spider):
            start_urls = [SITE + "/"]
            settings = netweir.Settings(throttle=False, concurrency=1)
            def parse(self, page):
                self.state["odd"] = lambda: None
                yield {}
                yield from page.follow_all(css="a")
    """
    )
    job = pause_and_resume(daemon, daemon.submit("Books"))
    assert job["state"] == "failed"
    assert "spider.state could not be stored" in job["error"]


def test_a_job_outlasts_many_deaths_of_the_daemon_during_one_download(serve, site):
    site["/"] = [*[lambda _: time.sleep(60)] * 4, "page"]
    daemon = serve(
        spider=f"""
        class Waits(netweir.Spider):
            start_urls = [SITE + "/"]
            {QUICK}
            def parse(self, page):
                yield {{}}
    """
    )
    job_id = daemon.submit("Waits")
    for deaths in range(4):
        wait_until(lambda deaths=deaths: len(site.paths) > deaths)
        daemon.stop(signal.SIGKILL)
        daemon.start()
    assert (daemon.wait(job_id)["state"], daemon.items(job_id)) == ("finished", [{}])
