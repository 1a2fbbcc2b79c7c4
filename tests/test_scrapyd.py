"""Scrapyd's protocol for Netweir spiders: jobs, settings, files and who may call."""

import random
import signal
import time
from datetime import datetime, timedelta, timezone

import netweir
import pytest
from support.daemon import Daemon
from support.project import Project, wait_until
from support.scrapyd import Scrapyd
from support.site import Site

SPIDERS = """
    class Base(netweir.Spider):
        settings = netweir.Settings(throttle=False, obey_robots=False, max_items=100_000)
        def start(self):
            yield netweir.Request(SITE + getattr(self, "path", "/"))

    class Echo(Base):
        start_urls = [SITE]
        def __init__(self, **args):
            self.given = args
        def parse(self, page):
            yield {"given": self.given, "settings": vars(self.settings)}

    class Strict(Base):
        def __init__(self, city="none"):
            self.early = self._job
        def parse(self, page):
            yield {"job": self.early}

    class Raises(Base):
        def parse(self, page):
            raise ValueError("no price")

    class Expects(Base):
        expect = netweir.Expect(drop=0.5)
        def parse(self, page):
            yield from ({"n": n} for n in range(int(page.text)))

    class Long(Base):
        name = "longue à lire"
        def parse(self, page):
            yield from ({"n": n, "text": "é" * (n % 90)} for n in range(30_000))
"""


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site["/"] = "1"
        yield site


@pytest.fixture(scope="module")
def scrapyd(tmp_path_factory, site, database):
    folder = tmp_path_factory.mktemp("scrapyd")
    project = Project(folder / "shop", site)
    project.write("spiders.py", SPIDERS)
    daemon = Daemon(
        folder, "--project", project.root, env={"TZ": "Asia/Tokyo"}, db=database.fresh()
    )
    yield Scrapyd(daemon)
    daemon.stop(signal.SIGKILL)


def refusal(scrapyd, **form):
    reply = scrapyd.post("schedule", **{"project": "shop", "spider": "Echo"} | form)
    assert reply["status"] == "error"
    return reply["message"]


def test_a_spider_gets_its_arguments_and_its_job_id(scrapyd):
    [item] = scrapyd.items("Echo", jobid="mine", city=["Zoë & co; 1+1", "second"], empty="")
    assert item["given"] == {"city": "Zoë & co; 1+1", "empty": "", "_job": "mine"}


def test_an_ended_jobs_id_can_be_used_again_and_its_items_are_kept(scrapyd):
    for city in ("Rome", "Oslo", "Oslo"):
        [item] = scrapyd.items("Echo", jobid="nightly", city=city)
        assert item["given"] == {"city": city, "_job": "nightly"}
    assert "would replace" in refusal(scrapyd, jobid="nightly", parse="x")
    last, _, first, *_ = scrapyd.get("listjobs")["finished"]
    assert last["id"] == "nightly" and first["id"].startswith("nightly~")
    assert "Rome" in scrapyd.send("GET", first["items_url"]).text
    assert scrapyd.server.items(first["id"])[0]["given"]["city"] == "Rome"

    assert scrapyd.items("Strict", jobid="nightly") == [{"job": "nightly"}]
    assert "Oslo" in scrapyd.send("GET", "/items/shop/Echo/nightly.jl").text


def test_the_job_id_is_no_argument_of_a_caller(scrapyd, site):
    # Its constructor has no room for one, and only its start request names the site.
    assert scrapyd.items("Strict", jobid="strict") == [{"job": "strict"}]
    job = scrapyd.server.wait(scrapyd.schedule("Strict", city="Rome"))
    assert job["state"] == "failed" and "--allow-address" in job["error"]

    site["/"] = ["10", "1"]
    assert len(scrapyd.items("Expects")) == 10
    assert scrapyd.server.wait(scrapyd.schedule("Expects"))["state"] == "failed"


def test_settings_go_by_either_name(scrapyd):
    sent = ["DOWNLOAD_DELAY=0.01", "CONCURRENT_REQUESTS=3", "USER_AGENT=a=b", "LOG_LEVEL=DEBUG"]
    sent += ["CLOSESPIDER_ITEMCOUNT=0", "AUTOTHROTTLE_ENABLED=False", "retries=1"]
    [item] = scrapyd.items("Echo", setting=sent)
    wanted = {"min_delay": 0.01, "concurrency": 3, "user_agent": "a=b", "log_level": "DEBUG"}
    wanted |= {"max_items": None, "throttle": False, "retries": 1}
    assert {name: item["settings"][name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"setting": "DOWNLOAD_DELAY"}, "NAME=VALUE"),
        ({"setting": "DOWNLOAD_DELAY=soon"}, "DOWNLOAD_DELAY: setting min_delay must be"),
        ({"setting": "HTTPCACHE_ENABLED=1"}, 'did you mean "cache"'),
        ({"setting": "JOBDIR=jobs"}, "--allow-setting checkpoint"),
        ({"setting": "warc=../out.warc"}, "relative path"),
        ({"parse": "x"}, "would replace"),
        ({"_job": "x"}, "begin with _"),
        ({"jobid": "../x"}, "id must be"),
        ({"priority": "nan"}, "priority is invalid"),
        ({"city": b"\xff"}, "city is invalid"),
        ({"_version": "1"}, "version '1' not found"),
    ],
)
def test_a_job_that_cannot_run_as_asked_is_refused(scrapyd, form, cause):
    assert cause in refusal(scrapyd, **form)


def test_a_failed_job_does_not_pass_for_a_good_one(scrapyd):
    good, bad = (scrapyd.server.wait(scrapyd.schedule(n))["id"] for n in ("Echo", "Raises"))
    last, before, *_ = scrapyd.get("listjobs")["finished"]
    assert (before["id"], before["outcome"], before["error"]) == (good, "finished", None)
    assert (last["id"], last["outcome"]) == (bad, "failed") and "no price" in last["error"]
    status = scrapyd.get("status", job=bad)
    assert (status["currstate"], status["outcome"]) == ("finished", "failed")

    local = datetime.strptime(last["end_time"], "%Y-%m-%d %H:%M:%S.%f")
    assert abs(local.replace(tzinfo=timezone(timedelta(hours=9))).timestamp() - time.time()) < 120


def test_waiting_jobs_are_listed_in_order_and_without_secrets(scrapyd):
    scrapyd.server.post("/drain").ok()
    low, high = (scrapyd.schedule("Echo", priority=n, api_key="sesame") for n in ("0.1", ".2"))
    pending = scrapyd.get("listjobs", project="shop")["pending"]
    assert [job["id"] for job in pending] == [high, low]
    assert pending[0]["args"] == {"api_key": "***"}
    assert scrapyd.server.job(low)["priority"] == 0.1
    assert "another id" in refusal(scrapyd, jobid=low)
    assert scrapyd.get("daemonstatus")["pending"] == 2
    assert "signal" in scrapyd.post("cancel", project="shop", job=low, signal="USR1")["message"]
    for job in low, high:
        assert scrapyd.post("cancel", project="shop", job=job)["prevstate"] == "pending"
    scrapyd.server.call("DELETE", "/drain").ok()


def test_a_fraction_of_priority_decides_which_job_starts(scrapyd):
    scrapyd.server.post("/drain").ok()
    one_by_one = {"setting": "max_jobs=1"}
    ids = {n: scrapyd.schedule("Echo", priority=n, **one_by_one) for n in (0, 0.1, 1, 0.2)}
    scrapyd.server.call("DELETE", "/drain").ok()
    assert sorted(ids, key=lambda n: scrapyd.server.wait(ids[n])["started_at"]) == [1, 0.2, 0.1, 0]


@pytest.mark.parametrize("stored_by", ["this release", "an earlier one"])
def test_any_range_of_a_file_is_that_part_of_it(scrapyd, stored_by):
    daemon = scrapyd.server
    job = daemon.wait(scrapyd.schedule("longue à lire"))["id"]
    if stored_by == "an earlier one":
        daemon.sql("UPDATE runs SET until_byte = NULL")
    url = scrapyd.get("listjobs")["finished"][0]["items_url"]
    whole = daemon.get(f"/jobs/{job}/items").body
    size, dice = len(whole), random.Random(1)
    assert size > 3_000_000 and daemon.get(url).body == whole
    assert daemon.call("HEAD", url).headers["Content-Length"] == str(size)
    asked = {"-10": (size - 10, size - 1), "5-": (5, size - 1), f"0-{size * 2}": (0, size - 1)}
    for first, last in (sorted(dice.sample(range(size), 2)) for _ in range(10)):
        asked[f"{first}-{last}"] = first, last
    for text, (first, last) in asked.items():
        reply = daemon.get(url, {"Range": f"bytes={text}"})
        assert (reply.status, reply.body == whole[first : last + 1]) == (206, True), text
        assert reply.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    past = daemon.get(url, {"Range": f"bytes={size}-"})
    assert (past.status, past.headers["Content-Range"]) == (416, f"bytes */{size}")
    assert daemon.get(url, {"Range": "lines=1-2"}).body == whole


def test_a_tail_reads_only_the_end_of_a_file(scrapyd):
    daemon = scrapyd.server
    job = daemon.wait(scrapyd.schedule("longue à lire"))["id"]
    end = daemon.get(f"/jobs/{job}/items").body[-100:]
    spoilt = daemon.sql(
        """UPDATE runs SET data = ? WHERE feed = 'items' AND until < 29000
           AND job = (SELECT seq FROM jobs WHERE id = ?) RETURNING until""",
        b"\0",
        job,
    )
    assert len(spoilt) > 5
    url = scrapyd.get("listjobs")["finished"][0]["items_url"]
    assert daemon.get(url, {"Range": "bytes=-100"}).body == end


def test_a_file_is_found_only_at_its_own_path(scrapyd):
    daemon = scrapyd.server
    job = daemon.wait(scrapyd.schedule("Echo"))["id"]
    wait_until(lambda: daemon.get(f"/logs/shop/Echo/{job}.log").body.decode() == daemon.log(job))
    for path in f"other/Echo/{job}.log", f"shop/Echo/{job}.jl", "%2E%2E/%2E%2E/netweir.db":
        assert daemon.get(f"/logs/{path}").status == 404


@pytest.mark.parametrize(("top", "ending"), [("/logs/", ".log"), ("/items", ".jl")])
def test_the_folders_lead_to_a_jobs_file(scrapyd, top, ending):
    daemon, path = scrapyd.server, top
    job = daemon.wait(scrapyd.schedule("Echo"))["id"]
    for name in ("shop/", "Echo/", job + ending):
        listing = netweir.parse(daemon.get(path).body.decode())
        path = listing.xpath("//a[. = $name]/@href", name=name).get()
    assert path == f"{top.rstrip('/')}/shop/Echo/{job}{ending}" and daemon.get(path).status == 200


def test_another_sites_page_is_refused(scrapyd):
    page, form = {"Origin": "http://evil.test"}, {"project": "shop", "spider": "Echo", "jobid": "x"}
    for method, path in ("POST", "/schedule.json"), ("GET", "/logs/shop/Echo/mine.log"):
        reply = scrapyd.send(method, path, data=form, headers=page)
        assert reply.status_code == 403 and "--allow-origin" in reply.json()["message"]
    assert scrapyd.get("status", job="x")["currstate"] is None
    assert "Access-Control-Allow-Origin" not in scrapyd.send("GET", "/listjobs.json").headers


def test_the_token_is_the_password(tmp_path, database):
    env = {"NETWEIR_TOKEN": "sesame"}
    scrapyd = Scrapyd(Daemon(tmp_path, "--allow-deploy", env=env, db=database.fresh()))
    try:
        calls = [("GET", "/listjobs.json"), ("OPTIONS", "/schedule.json")]
        for method, path in [*calls, ("POST", "/addversion.json"), ("GET", "/items/a/b/c.jl")]:
            for auth in None, ("anyone", "wrong"):
                reply = scrapyd.send(method, path, auth=auth)
                assert reply.status_code == 401 and reply.json()["status"] == "error"
                assert reply.headers["WWW-Authenticate"].startswith("Basic")
            assert scrapyd.send(method, path, auth=("anyone", "sesame")).status_code != 401
    finally:
        scrapyd.server.stop(signal.SIGKILL)
