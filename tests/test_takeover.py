"""A node's work goes on when it dies, freezes or stops, and is done once."""

import contextlib
import json
import signal
import threading
import time

import pytest
from support.daemon import is_alive
from support.nodes import HASTY, TIMEOUT, frozen, name_of, nodes, runner
from support.project import Project, wait_until
from support.relay import Relay
from support.site import Reply
from support.unattended import deliveries, spider

CHAIN = """
    class Chain(netweir.Spider):
        name = "chain"
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def start(self):
            yield netweir.Request(SITE + "/0")

        def parse(self, page):
            number, is_last = page.text.split()
            yield {"n": int(number)}
            if is_last == "False":
                yield page.follow(f"/{int(number) + 1}")
"""


@pytest.fixture
def end(site):
    """Each page of `CHAIN` leads to another, until this is set."""
    end = threading.Event()
    site["*"] = lambda visit: f"{visit.path[1:]} {end.wait(0.03)}"
    return end


def under_way(daemons):
    """A job that has stored items, its node, and the others."""
    list(map(name_of, daemons))
    job = daemons[0].submit("chain")
    wait_until(lambda: daemons[0].items(job))
    return job, *runner(daemons, job)


def moves_to(daemon, job, seconds=30):
    name = name_of(daemon)
    wait_until(lambda: daemon.job(job)["node"] == name, seconds)


def ends_whole(daemon, job, end):
    """Gives the attempts that it took."""
    end.set()
    ended = daemon.wait(job)
    numbers = [item["n"] for item in daemon.items(job)]
    assert ended["state"] == "finished" and numbers == list(range(ended["stats"]["items"]))
    return ended["attempts"]


def test_a_dead_nodes_job_goes_on_within_30_seconds_by_default(cluster, end):
    job, victim, heir = under_way([cluster(chain=CHAIN), cluster(chain=CHAIN)])
    name = name_of(victim)
    victim.stop(signal.SIGKILL)
    moves_to(heir, job, seconds=30)
    assert ends_whole(heir, job, end) == 2
    assert nodes(heir)[name]["state"] == "dead" and f"node {name} died" in heir.log(job)


def test_a_node_that_stops_or_restarts_does_not_keep_its_job_waiting(cluster, end):
    daemons = [cluster("--node-timeout", "3600", chain=CHAIN) for _ in range(2)]
    job, first, second = under_way(daemons)
    assert first.stop() == 0
    moves_to(second, job)
    assert second.job(job)["attempts"] == 1
    second.stop(signal.SIGKILL)
    second.start()
    assert ends_whole(second, job, end) == 2


def test_a_frozen_node_stores_nothing_when_it_returns_and_joins_again(cluster, end):
    job, victim, heir = under_way([cluster(*HASTY, chain=CHAIN) for _ in range(2)])
    name, stale = name_of(victim), victim.workers
    with frozen(victim):
        moves_to(heir, job)
    wait_until(lambda: nodes(heir)[name]["state"] == "alive")
    wait_until(lambda: not any(map(is_alive, stale)))
    assert stale and ends_whole(victim, job, end) == 2
    heir.post("/drain").ok()
    assert heir.crawl("chain")["node"] == name


def test_a_node_that_was_cut_off_stores_nothing_and_joins_again(cluster, database, end):
    url = database.fresh()
    with Relay(url) as relay:
        job, victim = under_way([cluster(*HASTY, db=relay.url, chain=CHAIN)])
        heir = cluster(*HASTY, db=url, chain=CHAIN)
        name, stale = name_of(victim), victim.workers
        relay.stall()
        moves_to(heir, job)
        # All that it sent meanwhile arrives now.
        relay.resume()
        wait_until(lambda: nodes(heir)[name]["state"] == "alive")
        wait_until(lambda: not any(map(is_alive, stale)))
        assert stale and ends_whole(heir, job, end) == 2


def test_a_cancellation_outlasts_the_node_that_never_heard_it(cluster, end):
    job, victim, heir = under_way([cluster(*HASTY, chain=CHAIN) for _ in range(2)])
    victim.stop(signal.SIGKILL)
    heir.post(f"/jobs/{job}/cancel").ok()
    assert heir.wait(job)["state"] == "cancelled"


def test_an_outage_makes_no_node_take_the_work_of_another(serve, own_postgres, database, end):
    url = own_postgres.fresh()
    job, busy, idle = under_way([serve(*HASTY, db=url, chain=CHAIN) for _ in range(2)])
    before = nodes(idle)
    own_postgres.stop(signal.SIGQUIT)
    time.sleep(TIMEOUT + 1)
    # The idle node is back first, and finds the other silent for longer than it may be.
    with frozen(busy):
        own_postgres.start()
        [(last,)] = idle.sql("SELECT MAX(seen_at) FROM nodes")
        wait_until(lambda: idle.sql("SELECT 1 FROM nodes WHERE seen_at > ?", last))
    wait_until(lambda: not idle.sql("SELECT 1 FROM nodes WHERE seen_at <= ?", last))
    assert ends_whole(idle, job, end) == 1
    assert [one["since"] for one in nodes(idle).values()] == [
        one["since"] for one in before.values()
    ]


def test_a_dead_nodes_check_and_webhook_are_taken_over(cluster, site):
    site["/one"] = "<h1>One</h1>"
    hung = threading.Event()
    site["/hook"] = [lambda _: hung.wait(60) and None, "ok"]
    site["/checked"] = [lambda _: hung.wait(60) and None, "<h1>One</h1>"]
    victim = cluster(*HASTY, pages=spider(site))
    job = victim.submit("pages", webhook=site.url + "/hook")
    victim.call("PUT", "/schedules/s", {"every": 999, "check": {}}).ok(201)
    check = victim.post("/schedules/s/run").ok(202)["location"]
    wait_until(lambda: {"/hook", "/checked"} <= set(site.paths))
    heir = cluster(*HASTY, pages=spider(site))
    heir.crawl("pages")
    assert site.paths.count("/hook") == site.paths.count("/checked") == 1
    victim.stop(signal.SIGKILL)
    assert deliveries(heir, job)[0]["state"] == "delivered"
    wait_until(lambda: heir.get(check).ok()["state"] == "finished")
    hung.set()
    assert len({visit.headers["webhook-id"] for visit in site.visits_to("/hook")}) == 1


def test_a_file_is_written_only_by_a_node_that_has_the_project(cluster, site, project, tmp_path):
    site["/one"] = "<h1>One</h1>"
    other = Project(tmp_path / "other", site)
    other.write("chain.py", CHAIN)
    source = spider(site, feeds=["out/items.jsonl"])
    (project.root / "out").write_text("in the way")
    victim, stranger = cluster(pages=source), cluster("--project", other.root)
    job = victim.submit("pages")
    deliveries(stranger, job, lambda one: one["attempts"])
    victim.stop()
    (project.root / "out").unlink()
    wait_until(lambda: stranger.sql("SELECT 1 FROM deliveries WHERE holder IS NULL"))
    stranger.post(f"/jobs/{job}/deliver").ok()
    stranger.crawl("chain")
    assert not (project.root / "out").exists()
    cluster(pages=source)
    assert deliveries(stranger, job)[0]["state"] == "delivered"
    assert json.loads((project.root / "out/items.jsonl").read_text())["title"] == "One"


def test_a_frozen_nodes_late_upload_does_not_stay_in_place_of_a_later_jobs(cluster, site):
    stored, begun, lands = [], threading.Event(), threading.Event()

    def bucket(visit):
        if visit.method != "PUT":
            return Reply(status=404)
        if not begun.is_set():
            begun.set()
            lands.wait(60)
        stored.append(json.loads(visit.body)["title"])
        return Reply(headers={"ETag": '"1"'})

    site["/one"] = ["<h1>Old</h1>", "<h1>New</h1>"]
    site["/bucket/items.jsonl"] = bucket
    env = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_ENDPOINT_URL": site.url}
    source = spider(site, feeds=["s3://bucket/items.jsonl"])
    victim = cluster(*HASTY, pages=source, env=env)
    old = victim.submit("pages")
    wait_until(begun.is_set)
    with frozen(victim):
        heir = cluster(*HASTY, pages=source, env=env)
        deliveries(heir, old)
        new = heir.submit("pages")
        deliveries(heir, new)
        lands.set()
        wait_until(lambda: stored == ["Old", "New", "Old"])
    wait_until(lambda: stored == ["Old", "New", "Old", "New"])
    assert deliveries(heir, new)[0]["state"] == "delivered"


class Forgetful(Relay):
    """Hangs up in place of the answer to every third COMMIT, while it `is_on`."""

    is_on, commits = False, 0

    def _carry(self, source, sink, is_client):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.commits += (is_commit := self.is_on and b"C\0\0\0\x0bCOMMIT\0" in data)
                if is_commit and self.commits % 3 == 1:
                    break
                sink.sendall(data)
        self._cut(source, sink)


def test_a_commit_whose_answer_is_lost_happens_once(cluster, database, site, end):
    site["/checked"], site["/hook"] = "<h1>One</h1>", [Reply(status=500), "ok"]
    with Forgetful(database.fresh()) as relay:
        daemon = cluster(db=relay.url, chain=CHAIN, pages=spider(site))
        daemon.call("PUT", "/schedules/s", {"every": 999, "check": {}}).ok(201)
        name_of(daemon)
        job = daemon.submit("chain", run_at=time.time() + 999, webhook=site.url + "/hook")
        # Freed behind the daemon's back, so that the first answer to be lost is the claim's.
        relay.is_on = True
        daemon.sql("""UPDATE jobs SET not_before = NULL; NOTIFY netweir, '[0, "Queued"]'""")
        wait_until(
            lambda: relay.commits > 12 and daemon.sql("SELECT 1 FROM jobs WHERE item_lines > 0"), 60
        )
        end.set()
        wait_until(lambda: daemon.sql("SELECT 1 FROM deliveries WHERE state = 'delivered'"), 60)
        # The firing is answered, and neither the claim of its check nor the end.
        relay.commits = 2
        daemon.post("/schedules/s/run")
        wait_until(lambda: daemon.sql("SELECT 1 FROM checks WHERE state = 'finished'"), 60)
        relay.is_on = False
        assert ends_whole(daemon, job, end) == 1
        assert daemon.sql("SELECT epoch FROM jobs") == [(2,)]
        assert [one["attempts"] for one in daemon.job(job)["deliveries"]] == [2]
        assert (site.paths.count("/hook"), site.paths.count("/checked")) == (2, 1)


def test_a_batch_that_the_database_will_never_take_fails_its_job(cluster, end):
    daemon = cluster(chain=CHAIN)
    daemon.sql("ALTER TABLE runs ADD CONSTRAINT no_items CHECK (feed <> 'items')")
    job = daemon.crawl("chain")
    assert job["state"] == "failed" and "no_items" in job["error"]
