"""Processes are killed at random points of a crawl, and the stored items are still the truth.

`make soak` runs 200 rounds. Each round's number is its random state, so it can be run again alone.
"""

import contextlib
import os
import random
import re
import signal
import time

import pytest
from support.daemon import children, descendants, is_alive
from support.project import wait_until
from support.site import Reply, links, redirect

ROUNDS = int(os.environ.get("SOAK_ROUNDS", "4"))
SHELVES, BOOKS, ROWS = 6, 10, 1500

SPIDER = """
    import asyncio, subprocess, time

    class Shop(netweir.Spider):
        settings = netweir.Settings(throttle=False, per_domain=4)

        def __init__(self):
            self.helper = subprocess.Popen(["sleep", "600"])
            self.loner = subprocess.Popen(["sleep", "600"], start_new_session=True)

        def start(self):
            yield {"key": "start"}
            yield netweir.Request(SITE + "/login", self.home)
            yield netweir.Request(SITE + "/feed", self.feed, dont_filter=True)

        def home(self, page):
            yield from page.follow_all(css="a", callback=self.shelf)

        def shelf(self, page):
            self.state["shelves"] = self.state.get("shelves", 0) + 1
            for link in page.css("a"):
                yield page.follow(link, self.book, cb_kwargs={"shelf": page.url[-1]})

        PREFIX def book(self, page, shelf):
            yield {"key": f"{shelf} {page.text} first"}
            PAUSE(0.004)
            yield {"key": f"{shelf} {page.text} second"}

        def feed(self, page):
            for row in range(ROWS):
                time.sleep(0.1 * (row % 500 == 499))
                yield {"key": f"row {row}"}

        def closed(self, reason):
            self.logger.info("shelves=%d.", self.state["shelves"])
"""


def source_for(dice):
    prefix, pause = dice.choice([("", "time.sleep"), ("async ", "await asyncio.sleep")])
    return SPIDER.replace("PREFIX ", prefix).replace("PAUSE", pause).replace("ROWS", str(ROWS))


def stateless(source):
    """A spider that uses its `state` keeps to one worker."""
    return re.sub(r".*self\.state.*", "            pass", source)


def stock(site):
    """Fills the site, whose books need the login's cookie, and gives the keys of the true items."""

    def book(visit):
        time.sleep(0.05)
        return visit.path if visit.headers["Cookie"] == "member=1" else "no cookie"

    site["/login"] = redirect("/", **{"Set-Cookie": "member=1"})
    site["/"] = links(*(f"/shelf/{shelf}" for shelf in range(SHELVES)))
    site["/feed"] = Reply("rows")
    site["*"] = book
    keys = ["start", *(f"row {row}" for row in range(ROWS))]
    for shelf in range(SHELVES):
        names = [f"{shelf}-{number}" for number in range(BOOKS)]
        site[f"/shelf/{shelf}"] = links(*(f"/go/{name}" for name in names))
        for name in names:
            site[f"/go/{name}"] = redirect(f"/book/{name}")
            keys += [f"{shelf} /book/{name} {which}" for which in ("first", "second")]
    return sorted(keys)


@pytest.mark.parametrize("number", range(ROUNDS))
def test_each_item_is_stored_once_whatever_is_killed(site, serve, number):
    dice = random.Random(number)
    truth = stock(site)
    daemon = serve(shop=source_for(dice))
    job_id = daemon.submit("Shop")
    # Three attempts in a row without progress would rightly fail the job.
    for _ in range(2):
        wait_until(lambda: daemon.workers or daemon.job(job_id)["finished_at"])
        time.sleep(dice.uniform(0, 0.7))
        victim = dice.choice(["daemon", "template", "worker", "stop"])
        if victim in ("daemon", "stop"):
            doomed = descendants(daemon.process.pid)
            daemon.stop(signal.SIGKILL if victim == "daemon" else signal.SIGTERM)
            daemon.start()
        else:
            pids = children(daemon.process.pid) if victim == "template" else daemon.workers
            doomed = [each for pid in pids for each in (pid, *descendants(pid))]
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        wait_until(lambda doomed=doomed: not any(map(is_alive, doomed)), seconds=10)
    job, log = daemon.wait(job_id), daemon.log(job_id)
    assert job["state"] == "finished", log
    assert sorted(item["key"] for item in daemon.items(job_id)) == truth, log
    assert (job["stats"]["items"], job["stats"]["errors"]) == (len(truth), 0), log
    assert f"shelves={SHELVES}." in log
