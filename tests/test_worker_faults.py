"""A job on several workers stores each item once, whichever worker, node or database stops."""

import os
import signal

import pytest
from support.crew import Yard, finished, pids, spider
from support.daemon import is_alive
from support.nodes import HASTY
from support.project import wait_until

SLOTS = ("--max-jobs", "3")
NODE = ("--max-jobs", "1", *HASTY)
LONG = spider("count = 600")


@pytest.fixture
def yard(shop, project):
    """Slow until a test opens it."""
    yard = Yard(shop, project)
    yard.open.clear()
    return yard


@pytest.mark.parametrize("victim", ["hand", "lead", "daemon"])
def test_whatever_is_killed_each_item_is_stored_once(serve, yard, victim):
    daemon = serve(*SLOTS, crew=LONG)
    job_id = daemon.submit("crew", settings={"workers": 3})
    hands = yard.hands(2)
    wait_until(lambda: pids(daemon.items(job_id)) >= hands)
    if victim == "daemon":
        daemon.stop(signal.SIGKILL)
        daemon.start()
    else:
        os.kill(min(hands if victim == "hand" else yard.pids("lead")), signal.SIGKILL)
    wait_until(lambda: len(yard.pids()) >= (4 if victim == "hand" else 6))
    assert is_alive(max(hands)) or victim != "hand"
    yard.open.set()
    finished(daemon, job_id, 600)
    job = daemon.job(job_id)
    assert (job["attempts"], job["stats"]["pages"]) == (1 if victim == "hand" else 2, 600)


@pytest.mark.sqlite_only
def test_a_frozen_worker_loses_its_requests_and_is_ended(serve, yard):
    daemon = serve(*SLOTS, crew=spider())
    job_id = daemon.submit("crew")
    [hand] = yard.hands()
    os.kill(hand, signal.SIGSTOP)
    yard.open.set()
    finished(daemon, job_id)
    wait_until(lambda: not is_alive(hand))


def test_a_page_that_kills_any_worker_is_skipped(serve, yard):
    body = """
        def parse(self, page):
            bad = pathlib.Path("bad")
            all_here = len(list(pathlib.Path().glob("worker-*"))) == 3
            if all_here and not self.is_lead and not bad.exists():
                bad.write_text(page.url)
            yield self.item(page)
            if bad.exists() and bad.read_text() == page.url:
                ctypes.string_at(0)
    """
    yard.wanted = 4
    yard.open.set()
    daemon = serve(*SLOTS, crew=spider(body))
    job = daemon.crawl("crew", settings={"workers": 3})
    paths = [item["path"] for item in daemon.items(job["id"])]
    assert job["state"] == "finished" and len(paths) == len(set(paths)) == 119
    [crash] = job["stats"]["error_kinds"].values()
    assert crash["count"] == 1 and [crash["example"]["url"]] == yard.lines("bad")
    assert job["attempts"] == 1


def test_a_long_callback_whose_worker_dies_repeats_nothing(serve, yard):
    body = """
        def parse(self, page):
            item, long = self.item(page), pathlib.Path("long")
            if is_first := not self.is_lead and not long.exists():
                long.write_text(page.url)
            if long.exists() and long.read_text() == page.url:
                for n in range(30_000):
                    yield {"n": n, "padding": "x" * 200}
                    if is_first and n == 25_000:
                        os.kill(os.getpid(), signal.SIGKILL)
    """
    yard.open.set()
    daemon = serve(*SLOTS, crew=spider(body))
    # The page has counted by the time that it is lent again, and may be the last that is left.
    job = daemon.crawl("crew", settings={"max_pages": 120})
    assert [item["n"] for item in daemon.items(job["id"])] == list(range(30_000))
    assert job["stats"]["pages"] == 120


def test_pause_restart_edit_and_cancel(serve, yard, project):
    body = """
        count = 600
        class Keep:
            def process_item(self, item, spider):
                return item
            def close_spider(self, spider):
                note("closes", os.getpid())
        pipelines = [Keep]
        def closed(self, reason):
            note("closed", reason)
    """
    daemon = serve(*SLOTS, crew=spider(body))
    job_id = daemon.submit("crew")

    def halt(verb, state):
        daemon.post(f"/jobs/{job_id}/{verb}")
        wait_until(lambda: daemon.job(job_id)["state"] == state)
        wait_until(lambda: set(map(int, yard.lines("closes"))) >= yard.pids())

    yard.hands()
    halt("pause", "paused")
    project.write("crew.py", spider(body).replace("workers=2", "workers=3"))
    assert daemon.stop() == 0
    daemon.start()
    daemon.post(f"/jobs/{job_id}/resume")
    wait_until(lambda: len(yard.pids()) == 5)
    assert daemon.stop() == 0
    daemon.start()
    wait_until(lambda: len(yard.pids()) == 8)
    halt("cancel", "cancelled")
    project.write("crew.py", spider(body).replace("workers=2", "workers=1"))
    assert daemon.stop() == 0
    daemon.start()
    yard.open.set()
    daemon.post(f"/jobs/{job_id}/resume")
    finished(daemon, job_id, 600)
    assert len(yard.pids()) == 9 and yard.lines("closed") == ["cancelled", "finished"]


def spread(start, yard, count=3):
    """A job with a worker on each of so many nodes: its id, and the nodes, its own first."""
    nodes = {f"n{n}": start(*NODE, "--node-name", f"n{n}", crew=LONG) for n in range(count)}
    job_id = nodes["n0"].submit("crew", settings={"workers": count})
    yard.hands(count - 1)
    names = nodes["n0"].job(job_id)["workers"]
    assert sorted(names) == sorted(nodes)
    return job_id, [nodes[name] for name in names]


@pytest.mark.postgres_only
@pytest.mark.parametrize("victim", [0, 1], ids=["lead", "hand"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=str)
def test_a_node_may_die_freeze_or_leave(cluster, yard, victim, how):
    job_id, nodes = spread(cluster, yard)
    gone = nodes.pop(victim)
    before = nodes[0].job(job_id)["workers"]
    gone.process.send_signal(how)
    wait_until(
        lambda: sorted(nodes[0].job(job_id)["workers"]) == sorted({*before} - {before[victim]})
    )
    gone.process.send_signal(signal.SIGCONT)
    yard.open.set()
    finished(nodes[0], job_id, 600)
    wait_until(lambda: nodes[0].sql("SELECT COUNT(*) FROM seats") == [(0,)])
    assert nodes[0].sql("SELECT COUNT(*) FROM letters") == [(0,)]


@pytest.mark.postgres_only
def test_a_draining_node_leaves_the_job_to_the_others(cluster, yard):
    job_id, [lead, hand] = spread(cluster, yard, 2)
    assert [node["running"] for node in lead.get("/nodes").ok()["nodes"]] == [1, 1]
    assert hand.post("/drain?wait=30").ok() == {"draining": True, "running": 0}
    wait_until(lambda: len(lead.job(job_id)["workers"]) == 1)
    yard.open.set()
    assert len(pids(finished(lead, job_id, 600))) == 2


@pytest.mark.postgres_only
def test_the_database_may_restart(serve, own_postgres, yard):
    url = own_postgres.fresh()
    job_id, nodes = spread(lambda *flags, **files: serve(*flags, db=url, **files), yard, 2)
    own_postgres.restart(signal.SIGQUIT)
    yard.open.set()
    wait_until(lambda: nodes[0].get(f"/jobs/{job_id}").status == 200)
    finished(nodes[0], job_id, 600)


@pytest.mark.postgres_only
def test_a_node_with_other_code_does_not_join(cluster, yard, project):
    first = cluster(*NODE, crew=LONG)
    job_id = first.submit("crew")
    wait_until(yard.pids)
    second = cluster(*NODE, crew=LONG + "# edited\n")
    wait_until(lambda: "another version of the spider's file" in second.output)
    yard.wanted = 0
    yard.open.set()
    assert len(pids(finished(first, job_id, 600))) == 1


@pytest.mark.postgres_only
def test_a_node_joins_only_once_it_has_the_same_helper_modules(cluster, yard, project):
    project.write("units.py", "from weights import UNIT")
    project.write("weights.py", "UNIT = 'kg'")
    first = cluster(*NODE, crew="import units\n" + LONG)
    job_id = first.submit("crew")
    wait_until(yard.pids)
    second = cluster(*NODE, weights="UNIT = 'lb'", unrelated="")
    wait_until(lambda: "a module that it imports" in second.output)
    assert len(first.job(job_id)["workers"]) == 1
    project.write("weights.py", "UNIT = 'kg'")
    yard.hands()
    yard.open.set()
    assert len(pids(finished(first, job_id, 600))) == 2
