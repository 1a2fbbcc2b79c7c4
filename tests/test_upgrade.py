"""What a release with only the first migration stored still opens, and goes on.

The files in `stored/` were written by that program, running SPIDER as far as `/b`, and for the
cache without its cookie. Never make them again with a later one.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support.build import ROOT
from support.site import Reply

STORED = ROOT / "tests/stored"
#: The pages come through a proxy, so that their URLs do not hold a port.
SPIDER = """
    class Old(netweir.Spider):
        name = "old"
        start_urls = ["http://shop.invalid/"]
        allowed_domains = ["shop.invalid"]
        settings = netweir.Settings(throttle=False, obey_robots=False, per_domain=1, proxies=[SITE])

        def parse(self, page):
            self.state["shelf"] = page.text
            yield {"got": page.text}
            yield page.follow("/a", self.book, cb_kwargs={"tags": {1}}, priority=2)
            yield page.follow("/b", self.book, cb_kwargs={"tags": {2}}, priority=1)
            yield page.follow("/c", self.book, cb_kwargs={"tags": {3}}, data={"q": "x"})

        def book(self, page, tags):
            yield {"got": f"{page.text} {tags} {self.state['shelf']}"}
            yield page.follow("/")
"""
ITEMS = [{"got": got} for got in ("home", "a {1} home", "b {2} home", "c {3} home")]


def stock(site):
    site["http://shop.invalid/"] = Reply("home", headers={"Set-Cookie": "visitor=7"})
    for name in "abc":
        site[f"http://shop.invalid/{name}"] = name


@pytest.fixture(autouse=True)
def _shop(project, site):
    stock(site)
    project.write("old.py", SPIDER)


def load(dump, database):
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database)) as db:
        db.executescript((STORED / dump).read_text())


def went_on(site):
    sent = [(one.path[-2:], one.body, one.headers["Cookie"]) for one in site.visits]
    return sent == [("/b", b"", "visitor=7"), ("/c", b"q=x", "visitor=7")]


@pytest.mark.sqlite_only
def test_a_paused_job_resumes(serve, site, tmp_path):
    load("paused.sql", tmp_path / "daemon-0/data/netweir.db")
    daemon = serve(old=SPIDER)
    assert daemon.job("old")["state"] == "paused"
    daemon.post("/jobs/old/resume").ok()
    assert daemon.wait("old")["stats"]["pages"] == 4
    assert daemon.items("old") == ITEMS and went_on(site)


def test_a_checkpoint_resumes(project, site):
    load("checkpoint.sql", project.root / "saved/checkpoint.journal/netweir.db")
    shutil.copy(STORED / "checkpoint.json", project.root / "saved")
    ran = project.run("crawl", "old", "-s", "checkpoint=saved")
    assert (ran.status, ran.items) == (0, ITEMS) and went_on(site)


def test_a_cache_answers(project, site):
    shutil.copytree(STORED / "cache", project.root / "cache")
    # A proxy in the settings would be part of each entry's key.
    project.write("old.py", SPIDER.replace("proxies=[SITE]", "cache='cache', max_pages=2"))
    ran = project.run("crawl", "old", env={"http_proxy": site.url})
    assert (ran.status, ran.items, site.visits) == (0, ITEMS[:2], [])
