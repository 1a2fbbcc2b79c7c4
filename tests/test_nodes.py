"""Several nodes on one PostgreSQL database act as one service."""

import json
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.build import NETWEIR, ROOT
from support.nodes import HASTY, name_of, nodes, runner
from support.project import Project, wait_until
from support.scrapyd import Scrapyd
from support.unattended import deliveries, seconds, spider

from bench.postgres import sql

HELD = """
    class Held(netweir.Spider):
        name = "held"
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def start(self):
            yield netweir.Request(SITE + "/first")

        def parse(self, page):
            yield {"page": page.text}
            if page.text == "first":
                yield page.follow("/gate")

    class Single(Held):
        name = "single"
        settings = netweir.Settings(throttle=False, obey_robots=False, max_jobs=1)
"""


@pytest.fixture
def gate(site):
    """Jobs of `HELD` store one item, and end once this is set."""
    gate = threading.Event()
    site["/first"] = "first"
    site["/gate"] = lambda _: gate.wait(100) and "last"
    yield gate
    gate.set()


@pytest.fixture
def pair(cluster, gate):
    daemons = [cluster(held=HELD), cluster(held=HELD)]
    assert len(set(map(name_of, daemons))) == 2
    return daemons


@pytest.fixture
def stranger(cluster, site, tmp_path):
    """A node with a project of its own, `other`."""
    other = Project(tmp_path / "other", site)
    other.write("pages.py", spider(site))
    daemon = cluster("--project", other.root)
    name_of(daemon)
    return daemon


def test_a_lone_daemon_lists_itself(serve, gate, project):
    daemon = serve("--max-jobs", "3", held=HELD)
    job = daemon.submit("held")
    runner([daemon], job)
    [(name, node)] = nodes(daemon).items()
    assert re.fullmatch(re.escape(socket.gethostname()) + "-[0-9a-f]{6}" * bool(daemon.db), name)
    assert subprocess.check_output([NETWEIR, "--version"], text=True).split()[1] == node["version"]
    assert (node["state"], node["slots"], node["running"], node["jobs"]) == ("alive", 3, 1, [job])
    assert node["projects"] == [project.root.name] and node["since"] <= node["last_seen"]
    daemon.stop()
    daemon.start()
    daemon.post("/drain").ok()
    assert {name: one["state"] for name, one in nodes(daemon).items()} == {name: "draining"}


def test_nodes_see_each_other_drain_stop_and_go_away(cluster):
    one, two = cluster(held=HELD), cluster("--node-name", "two", *HASTY, held=HELD)
    assert name_of(two) == "two"
    one.post("/drain").ok()
    wait_until(lambda: nodes(two)[name_of(one)]["state"] == "draining")
    assert not two.get("/drain").ok()["draining"]
    name = name_of(one)
    assert one.stop() == 0
    assert nodes(two)[name]["state"] == "stopped"
    two.sql("UPDATE nodes SET seen_at = seen_at - 3600000 WHERE name = ?", name)
    wait_until(lambda: list(nodes(two)) == ["two"])


def test_any_node_streams_and_waits_for_any_job(pair, gate):
    job = pair[0].submit("held")
    _, other = runner(pair, job)
    paths = "/items?follow=true", "/events", "?wait=50"
    tail, events, waiting = (other.send("GET", f"/jobs/{job}{path}") for path in paths)
    tail = tail.getresponse()
    assert json.loads(tail.readline()) == {"page": "first"}
    opened = time.monotonic()
    gate.set()
    assert json.loads(tail.read()) == {"page": "last"}
    assert other.receive(events).body.count(b"event: item") == 2
    assert other.receive(waiting).ok()["state"] == "finished"
    assert time.monotonic() - opened < 15, "the news came by the slow poll"


def test_any_node_pauses_resumes_cancels_and_deletes_any_job(pair):
    job = pair[0].submit("held")
    _, other = runner(pair, job)
    assert other.post(f"/jobs/{job}/pause").ok()["state"] == "paused"
    other.post(f"/jobs/{job}/resume").ok()
    first, other = runner(pair, job)
    project = first.job(job)["project"]
    assert Scrapyd(other).post("cancel", project=project, job=job)["prevstate"] == "running"
    assert first.job(job)["state"] == "cancelled"
    assert other.call("DELETE", f"/jobs/{job}").status == 204
    first.get(f"/jobs/{job}").problem(404)


def test_jobs_spread_over_idle_nodes(pair):
    for _ in range(4):
        runner(pair, pair[0].submit("held"))
    assert [node["running"] for node in nodes(pair[0]).values()] == [2, 2]


def test_max_jobs_and_priority_hold_across_nodes(pair, gate):
    first = pair[0].submit("single")
    runner(pair, first)
    priorities = [3, 9, 1, 7, 5, 8, 2, 6]
    rest = [pair[n % 2].submit("single", priority=n) for n in priorities]
    gate.set()
    jobs = sorted(map(pair[1].wait, [first, *rest]), key=lambda job: job["started_at"])
    assert [job["priority"] for job in jobs] == [0, *sorted(priorities, reverse=True)]
    assert pair[0].sql(
        """SELECT COUNT(*) FROM jobs a JOIN jobs b ON a.seq <> b.seq
        AND a.started_at <= b.started_at AND b.started_at < a.finished_at - 100"""
    ) == [(0,)]


def test_a_node_accepts_work_for_a_spider_that_only_another_has(cluster, stranger, site):
    site["/one"] = site["/checked"] = "<h1>One</h1>"
    here = cluster(held=HELD)
    assert here.crawl("pages")["node"] == name_of(stranger)
    for body, status in [
        ({"args": {"parse": "x"}}, 400),
        ({"settings": {"max_itemz": 1}}, 400),
        ({"settings": {"proxy": "http://127.0.0.1:1"}}, 403),
    ]:
        refusals = [one.post("/crawl", {"spider": "pages", **body}) for one in (here, stranger)]
        assert refusals[0].problem(status) == refusals[1].problem(status)
    here.post("/crawl", {"spider": "pagez"}).problem(404)
    for kind in "crawl", "check":
        here.call("PUT", f"/schedules/{kind}", {"every": 3600, kind: {"spider": "pages"}}).ok(201)
        run = here.post(f"/schedules/{kind}/run").ok(202)["location"]
        wait_until(lambda run=run: here.get(run).ok()["state"] == "finished")
    scrapyd = Scrapyd(here)
    assert "other" in scrapyd.get("listprojects")["projects"]
    assert scrapyd.get("listspiders", project="other")["spiders"] == ["pages"]
    assert len(scrapyd.items("pages", project="other", setting="CLOSESPIDER_ITEMCOUNT=5")) == 1
    assert len(scrapyd.get("listjobs", project="other")["finished"]) == 3
    listed = here.get("/spiders", project="other").ok()["spiders"]
    assert listed == stranger.get("/spiders", project="other").ok()["spiders"]
    assert b"Start the job" in here.get("/ui/spiders/other/pages").body
    assert "only on other nodes" in here.parse("pages", site.url + "/one").problem(404)


def test_a_name_that_two_nodes_have_in_different_projects_is_ambiguous(cluster, stranger, site):
    here = cluster(pages=spider(site))
    name_of(here)
    for daemon in here, stranger:
        assert "choose one with" in daemon.post("/crawl", {"spider": "pages"}).problem(400)


def test_a_job_waits_visibly_for_a_node_that_has_its_spider(cluster, stranger, gate, site):
    site["/one"] = "<h1>One</h1>"
    here = cluster(held=HELD)
    stranger.stop()
    job = here.submit("pages", priority=9)
    gate.set()
    assert here.crawl("held")["state"] == "finished"
    [waiting] = here.get("/jobs", state="pending").ok()["jobs"]
    assert waiting == here.job(job)
    assert waiting["waiting"] == 'no live node has the spider "pages" of project "other"'
    assert b"no live node has" in here.get(f"/ui/jobs/{job}").body
    stranger.start()
    assert here.wait(job)["state"] == "finished" and "waiting" not in here.job(job)


def test_each_firing_check_and_webhook_happens_once(cluster, site):
    site["/one"] = site["/checked"] = "<h1>One</h1>"
    site["/hook"] = "ok"
    daemons = [cluster("--webhook", site.url + "/hook", pages=spider(site)) for _ in range(3)]
    list(map(name_of, daemons))
    for kind in "crawl", "check":
        body = {"every": 1, "overlap": "allow", kind: {"spider": "pages"}}
        daemons[0].call("PUT", f"/schedules/{kind}", body).ok(201)
    wait_until(lambda: len(site.visits_to("/hook")) >= 6)
    for kind in "crawl", "check":
        assert daemons[1].call("DELETE", f"/schedules/{kind}").status == 204
    unsettled = """SELECT 1 FROM jobs WHERE finished_at IS NULL
        UNION SELECT 1 FROM checks WHERE finished_at IS NULL
        UNION SELECT 1 FROM deliveries WHERE state = 'pending'"""
    wait_until(lambda: not daemons[2].sql(unsettled))
    ids = []
    for kind, path in ("jobs", "/one"), ("checks", "/checked"):
        runs = daemons[2].get(f"/{kind}").ok()[kind]
        assert len({run["run_at"] for run in runs}) == len(runs) == len(site.visits_to(path))
        ids += [run["id"] for run in runs]
    sent = [json.loads(visit.body)["data"]["id"] for visit in site.visits_to("/hook")]
    assert sorted(sent) == sorted(ids)


def test_edits_of_one_schedule_on_two_nodes_are_both_kept(pair):
    pair[0].call("PUT", "/schedules/s", {"every": 999, "crawl": {"spider": "held"}}).ok(201)
    with ThreadPoolExecutor() as pool:
        for n in range(1000, 1025):
            changes = {"every": n}, {"webhook": f"http://127.0.0.1:1/{n}"}
            list(
                pool.map(
                    lambda one, new: one.call("PATCH", "/schedules/s", new).ok(), pair, changes
                )
            )
            assert pair[0].get("/schedules/s").ok().items() >= (changes[0] | changes[1]).items()


def test_a_job_left_behind_none_of_its_schedule_is_freed(pair, gate):
    body = {"every": 999, "overlap": "queue", "crawl": {"spider": "held"}}
    pair[0].call("PUT", "/schedules/s", body).ok(201)
    ahead = pair[0].post("/schedules/s/run").ok(202)["id"]
    runner(pair, ahead)
    behind = pair[1].post("/schedules/s/run").ok(202)["id"]
    # As when the first ends on one node while the second is being made on another.
    pair[0].sql("UPDATE jobs SET schedule = NULL WHERE id = ?", ahead)
    gate.set()
    assert pair[1].wait(behind)["state"] == "finished"


def test_nodes_go_by_the_clock_of_the_database(cluster, site, database):
    url, lag = database.fresh(), 600
    sql(
        url,
        f"""ALTER DATABASE {url.rpartition("/")[2]} SET search_path = public, pg_catalog;
        CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz
            RETURN pg_catalog.clock_timestamp() - interval '{lag} s'""",
    )
    site["/one"] = "<h1>One</h1>"
    site["/hook"] = [lambda _: None, "ok"]
    one, two = (cluster(db=url, pages=spider(site)) for _ in range(2))
    later = one.submit("pages", run_at=time.time() - lag / 2)
    soon = one.crawl("pages", run_at=time.time() - lag + 1, webhook=site.url + "/hook")
    assert soon["started_at"] >= soon["run_at"]
    assert abs(seconds(soon["finished_at"]) + lag - time.time()) < 60
    assert [hook["attempts"] for hook in deliveries(two, soon["id"])] == [2]
    two.call("PUT", "/schedules/s", {"every": 1, "crawl": {"spider": "pages"}}).ok(201)
    wait_until(lambda: one.get("/schedules/s").ok()["last_run"])
    assert two.job(later)["state"] == "pending"
    assert [node["state"] for node in nodes(one).values()] == ["alive", "alive"]


def test_metrics_add_up_over_nodes(pair, gate):
    gate.set()
    for daemon in pair:
        daemon.crawl("held")

    def total(series):
        lines = [line for one in pair for line in one.get("/metrics").body.decode().splitlines()]
        return sum(int(line.split()[-1]) for line in lines if line.startswith(f"netweir_{series}"))

    assert total('jobs{state="finished"}') == total('nodes{state="alive"}') == 2
    assert total("items_total") == 4
    pair.pop(0).stop()
    assert total('jobs{state="finished"}') == 2


def test_the_dashboard_shows_the_nodes(pair, visitor):
    from playwright.sync_api import expect

    job = pair[0].submit("held")
    busy, idle = runner(pair, job)
    tab = visitor.open(busy)
    tab.get_by_role("link", name="Nodes").click()
    row = tab.get_by_role("row").filter(has_text=name_of(busy))
    expect(row.get_by_role("link", name=job)).to_be_visible()
    row = tab.get_by_role("row").filter(has_text=name_of(idle))
    idle.stop()
    expect(row).to_contain_text("stopped")


def test_the_example_in_the_docs_works(pair):
    text = (ROOT / "docs/cluster.md").read_text()
    [line] = re.findall(r"^curl .*", text.replace(":6800", f":{pair[0].port}"), re.MULTILINE)
    listed = json.loads(subprocess.check_output([*line.split(), "-s", "--noproxy", "*"]))
    assert len(listed["nodes"]) == 2
    assert all(f"`{field}`" in text for field in listed["nodes"][0])
