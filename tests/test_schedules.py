"""`run_at`, schedules and scheduled checks."""

import itertools
import json
import re
import subprocess
import threading
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from support.build import ROOT
from support.project import wait_until
from support.unattended import killed, seconds, spider

CRAWL = {"spider": "pages"}
STALL = {"spider": "pages", "args": {"path": "/stall"}}


@pytest.fixture
def daemon(serve, site):
    return serve("--keep-days", "1", pages=spider(site), env={"TZ": "Asia/Tokyo"})


def put(daemon, name="s", status=201, **fields):
    return daemon.call("PUT", f"/schedules/{name}", fields).ok(status)


def runs(daemon, name="s", kind="jobs", **query):
    """Oldest first."""
    return daemon.get(f"/{kind}", schedule=name, limit=1000, **query).ok()[kind][::-1]


def states(daemon, name="s"):
    return [job["state"] for job in runs(daemon, name)]


def skips(daemon, name="s"):
    return daemon.get(f"/schedules/{name}").ok()["skipped"]


def test_a_job_waits_for_its_time_over_a_crash_and_holds_up_no_other(daemon):
    never = {"spider": "pages", "id": "never", "run_at": "2099-01-01T01:00:00+01:00", "priority": 9}
    assert daemon.post("/crawl", never).ok(202)["run_at"] == "2099-01-01T00:00:00.000Z"
    assert daemon.post("/crawl", never).status == 200
    assert daemon.post("/crawl", never | {"run_at": "2098-01-01T00:00:00Z"}).status == 409
    assert daemon.crawl("pages", run_at="2001-01-01T00:00:00Z")["state"] == "finished"
    for crash in False, True:
        due = time.time() + 1
        job = daemon.submit("pages", run_at=due)
        if crash:
            with killed(daemon):
                pass
        assert seconds(daemon.wait(job)["started_at"]) >= due
    daemon.post("/jobs/never/pause").ok()
    daemon.post("/jobs/never/resume").ok()
    daemon.crawl("pages")
    assert daemon.job("never")["started_at"] is None


def test_bad_input_is_refused_with_its_cause(daemon):
    for run_at, cause in [
        (1_900_000_000_000, "milliseconds"),
        ("1900000000000", "milliseconds"),
        ("2030-01-31 16:00", "no time zone"),
        (60, "seconds since 1970"),
        ("tomorrow", "such as"),
    ]:
        assert cause in daemon.post("/crawl", CRAWL | {"run_at": run_at}).problem(400)
    for fields, status, cause in [
        ({"cron": "61 * * * *"}, 400, "61 * * * *"),
        ({"cron": "* * *"}, 400, "is wrong"),
        ({"cron": "0 0 30 2 *"}, 400, "ever come"),
        ({"cron": "@daily", "timezone": "Europe/Pariss"}, 400, 'did you mean "Europe/Paris"'),
        ({"cron": "@daily", "every": 5}, 400, "not both"),
        ({}, 400, "cron and every"),
        ({"every": 0}, 400, "every must be"),
        ({"every": 5, "overlap": "wait"}, 400, "queue"),
        ({"every": 5, "webhook": "ftp://me:pw@a.test"}, 400, "http://"),
        ({"every": 5, "check": {}}, 400, "crawl and check"),
        ({"every": 5, "crawl": {"spider": "page"}}, 404, 'did you mean "pages"'),
        ({"every": 5, "crawl": CRAWL | {"args": {"_a": 1}}}, 400, "_a"),
        ({"every": 5, "crawl": CRAWL | {"settings": {"feeds": ["a.csv"]}}}, 403, "allow-setting"),
        ({"every": 5, "crawl": None, "check": {"spider": "page"}}, 404, "page"),
        ({"every": 5, "crawl": None, "check": {"timeout": 0}}, 400, "timeout"),
    ]:
        assert cause in daemon.post("/schedules", {"crawl": CRAWL} | fields).problem(status)
    assert daemon.get("/schedules").ok() == {"schedules": [], "next": None}
    for method, path in [("GET", ""), ("DELETE", ""), ("POST", "/run"), ("POST", "/pause")]:
        assert "no schedule" in daemon.call(method, f"/schedules/s{path}").problem(404)


def test_cron_is_read_in_utc_unless_the_schedule_names_its_zone(daemon):
    for zone, fields in ("UTC", {}), ("America/New_York", {"timezone": "America/New_York"}):
        shown = daemon.post("/schedules", {"cron": "0 16 * * *", "crawl": CRAWL, **fields}).ok(201)
        times = [datetime.fromtimestamp(seconds(at), ZoneInfo(zone)) for at in shown["next_runs"]]
        assert shown["timezone"] == zone and shown["next_run"] == shown["next_runs"][0]
        assert {(at.hour, at.minute) for at in times} == {(16, 0)} and len(set(times)) == 5
    page = daemon.get("/schedules", limit=1).ok()
    rest = daemon.get("/schedules", cursor=page["next"]).ok()
    assert page["schedules"] == [shown] and [one["timezone"] for one in rest["schedules"]] == [
        "UTC"
    ]


def test_a_schedule_can_be_put_again_changed_paused_run_and_deleted(daemon):
    first = put(daemon, every=3600, crawl=CRAWL)
    assert put(daemon, status=200, every=3600, crawl=CRAWL) == first
    other = put(daemon, status=200, every=3600, crawl=CRAWL | {"args": {"path": "/two"}})
    assert other["next_run"] == first["next_run"]
    assert daemon.post("/schedules/s/pause").ok()["next_runs"] == []
    changed = daemon.call("PATCH", "/schedules/s", {"cron": "* * * * * *"}).ok()
    assert (changed["every"], changed["paused"], changed["next_run"]) == (None, True, None)
    assert "evry" in daemon.call("PATCH", "/schedules/s", {"evry": 1}).problem(400)
    run = daemon.post("/schedules/s/run").ok(202)
    assert daemon.wait(run["id"])["schedule"] == "s"
    assert daemon.items(run["id"])[0]["title"] == "/two"
    assert daemon.get("/schedules/s").ok()["last_run"] == run | {"state": "finished"}
    daemon.post("/schedules/s/resume").ok()
    wait_until(lambda: len(runs(daemon)) > 1)
    assert runs(daemon)[1]["run_at"].endswith(".000Z")
    assert daemon.call("DELETE", "/schedules/s").status == 204
    assert daemon.get("/schedules/s").status == 404 and runs(daemon)


def test_a_slow_run_makes_no_backlog(daemon):
    for overlap in "skip", "queue", "allow":
        put(daemon, overlap, every=0.1, overlap=overlap, crawl=STALL)
    wait_until(lambda: states(daemon, "allow").count("running") >= 2)
    daemon.post("/schedules/allow/pause").ok()
    for job in runs(daemon, "allow"):
        daemon.post(f"/jobs/{job['id']}/cancel").ok()
    wait_until(lambda: states(daemon, "queue") == ["running", "pending"])
    before = skips(daemon, "queue")
    wait_until(lambda: skips(daemon, "queue") >= before + 3 and skips(daemon, "skip") >= 3)
    assert states(daemon, "skip") == ["running"]
    assert states(daemon, "queue") == ["running", "pending"]
    assert "overlap" in daemon.post("/schedules/skip/run").problem(409)
    daemon.post(f"/jobs/{runs(daemon, 'queue')[0]['id']}/cancel").ok()
    wait_until(lambda: states(daemon, "queue") == ["cancelled", "running", "pending"])
    ahead = runs(daemon, "queue")[1]["id"]
    daemon.post(f"/jobs/{ahead}/pause").ok()
    assert daemon.call("DELETE", f"/jobs/{ahead}").status == 204
    wait_until(lambda: states(daemon, "queue") == ["cancelled", "running", "pending"])


def test_each_firing_makes_one_job_across_crashes_and_downtime_makes_one_more(daemon):
    start = seconds(put(daemon, every=0.2, overlap="allow", crawl=CRAWL)["next_run"])
    for count in 2, 4, 6:
        wait_until(lambda count=count: len(runs(daemon)) >= count)
        with killed(daemon):
            pass
    daemon.post("/schedules/s/pause").ok()
    steps = [round((seconds(job["run_at"]) - start) / 0.2, 3) for job in runs(daemon)]
    assert steps[0] == 0 and all(step.is_integer() for step in steps)
    assert all(a < b for a, b in itertools.pairwise(steps))

    hourly = put(daemon, "hourly", every=3600, overlap="allow", crawl=CRAWL)
    with killed(daemon) as db:
        db.execute("UPDATE schedules SET next_at = next_at - 50 * 3600000")
    wait_until(lambda: states(daemon, "hourly") == ["finished"])
    assert daemon.get("/schedules/hourly").ok()["next_run"] == hourly["next_run"]


@pytest.mark.sqlite_only  # on PostgreSQL they wait for a node that has it
def test_a_spider_that_has_gone_makes_a_failed_job_and_a_failed_check(daemon, project):
    put(daemon, every=3600, crawl=CRAWL)
    put(daemon, "c", every=3600, check=CRAWL)
    (project.root / "spiders/pages.py").unlink()
    wait_until(lambda: not daemon.get("/spiders").ok()["spiders"])
    for name in "sc":
        daemon.call("PATCH", f"/schedules/{name}", {"every": 0.2}).ok()
    job = wait_until(lambda: runs(daemon, state="failed"))[0]
    assert 'no spider is named "pages"' in job["error"]
    check = wait_until(lambda: runs(daemon, "c", "checks", state="failed"))[0]
    assert 'no spider is named "pages"' in check["report"]["results"][0]["message"]


def test_secrets_are_never_shown_and_survive_being_sent_back(daemon, site):
    crawl = CRAWL | {"args": {"api_key": "sesame", "path": "/?token=sesame"}}
    hook = f"http://me:sesame@127.0.0.1:{site.port}/hook?code=sesame"
    shown = put(daemon, every=3600, crawl=crawl, webhook=hook)
    assert shown["crawl"]["args"]["api_key"] == "***"
    shown["crawl"]["args"]["city"] = "Paris"
    put(daemon, status=200, every=60, crawl=shown["crawl"], webhook=shown["webhook"])
    job = daemon.wait(daemon.post("/schedules/s/run").ok(202)["id"])
    [call] = wait_until(lambda: site.visits_to("/hook?code=sesame"))
    assert "/?token=sesame" in site.paths and job["args"]["city"] == "Paris"
    seen = [daemon.get(path).body for path in ("/schedules", "/jobs", f"/jobs/{job['id']}/log")]
    assert b"sesame" not in b"".join([*seen, call.body, daemon.output.encode()])


def test_checks_are_kept_announced_and_deleted_when_old(daemon, site):
    put(daemon, cron="@yearly", check=CRAWL, webhook=f"{site.url}/hook")
    for count, page in enumerate(["<h1>Dune</h1>", "<h2>Dune</h2>"], 1):
        site["/checked"] = page
        run = daemon.post("/schedules/s/run").ok(202)
        wait_until(lambda count=count: len(site.visits_to("/hook")) == count)
    calls = [json.loads(visit.body) for visit in site.visits_to("/hook")]
    assert [call["type"] for call in calls] == ["check.finished", "check.failed"]
    good, bad = runs(daemon, kind="checks")
    assert good["report"]["ok"] and bad["report"]["failures"] == 1
    assert calls[1]["data"]["report"] == bad["report"]
    wait_until(lambda: daemon.get(run["location"]).ok()["deliveries"][0]["state"] == "delivered")
    with killed(daemon) as db:
        db.execute("UPDATE checks SET finished_at = 1 WHERE id = ?", [bad["id"]])
    wait_until(lambda: [one["id"] for one in runs(daemon, kind="checks")] == [good["id"]])


@pytest.mark.parametrize("kind", ["crawl", "check"])
def test_a_run_can_be_waited_for(daemon, site, kind):
    go_on = threading.Event()
    site["/one"] = site["/checked"] = lambda _: go_on.wait(60) and "<h1>Dune</h1>"
    put(daemon, cron="@yearly", overlap="allow", **{kind: CRAWL})
    first = daemon.post("/schedules/s/run?wait=0.1").ok(202)
    go_on.set()
    assert daemon.get(first["location"], wait=600).ok()["state"] == "finished"
    assert daemon.post("/schedules/s/run?wait=600").ok(200)["state"] == "finished"
    assert "wait" in daemon.post("/schedules/s/run?wait=-1").problem(400)


def test_a_queued_check_waits_and_one_that_a_crash_cuts_off_runs_again(daemon, site):
    go_on = threading.Event()
    site["/checked"] = lambda _: go_on.wait(60) and "<h1>Dune</h1>"
    put(daemon, cron="@yearly", overlap="queue", check={})
    daemon.post("/schedules/s/run").ok(202)
    wait_until(lambda: site.visits_to("/checked"))
    assert [daemon.post("/schedules/s/run").status for _ in range(2)] == [202, 409]
    with killed(daemon):
        go_on.set()
    wait_until(lambda: len(runs(daemon, kind="checks", state="finished")) == 2)
    first, second = runs(daemon, kind="checks")
    assert first["finished_at"] <= second["started_at"]


def test_the_examples_in_the_docs_work(serve):
    daemon = serve("--demo")
    for code in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/schedules.md").read_text(), re.S):
        script = code.replace("curl", "curl -sSf").replace(":6800", f":{daemon.port}")
        subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)
    wait_until(lambda: runs(daemon, "nightly", state="finished"))
    wait_until(lambda: runs(daemon, "evening", "checks", state="finished"))
    assert runs(daemon, "evening", "checks")[0]["report"]["results"]
    daemon.call("PUT", "/schedules/bare", {"every": 3600, "check": {"spider": "news"}}).ok(201)
    daemon.post("/schedules/bare/run").ok(202)
    [bare] = wait_until(lambda: runs(daemon, "bare", "checks", state="failed"))
    assert "no contract" in bare["report"]["results"][0]["message"]
