"""A database that is full, locked, or from a newer release."""

import resource
import shutil
import signal
import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest
from support.chain import PAGES, chain, under_way
from support.project import wait_until

NOISY = '{"n": n, "noise": os.urandom(20_000).hex()}'

SPIDERS = f"""
    import os
    {chain(NOISY)}
    class Floods(Chain):
        name = "floods"
        start_urls = [SITE + "/gate"]
        settings = netweir.Settings(throttle=False, obey_robots=False, callback_timeout=1)

        def parse(self, page):
            for n in range(1000):
                open("progress", "a").write(".")
                yield {{"n": n, "text": "x" * 100_000}}
"""


@pytest.fixture
def daemon(serve):
    return serve(spiders=SPIDERS)


@contextmanager
def locked(daemon):
    if daemon.db:
        with psycopg.connect(daemon.db) as other:
            other.execute("LOCK TABLE jobs IN EXCLUSIVE MODE")
            yield
        return
    with closing(sqlite3.connect(daemon.data / "netweir.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(daemon, room=0):
    """No file of the daemon's, its own log included, can be written past `room` bytes."""
    pid, limit = daemon.process.pid, resource.RLIMIT_FSIZE
    usual = resource.prlimit(pid, limit)
    resource.prlimit(pid, limit, (room, usual[1]))
    yield
    if daemon.process.poll() is None:
        resource.prlimit(pid, limit, usual)


def assert_whole(daemon, job_id):
    job = daemon.wait(job_id)
    assert (job["state"], job["stats"]["items"]) == ("finished", PAGES)
    assert [item["n"] for item in daemon.items(job_id)] == list(range(PAGES))
    return job


@pytest.mark.timeout(40)
@pytest.mark.parametrize("fault", [locked, pytest.param(full, marks=pytest.mark.sqlite_only)])
def test_writes_are_refused_reads_go_on_and_jobs_wait_until_it_clears(daemon, shop, fault):
    # Unlike a full disk, a size limit also refuses the shared memory of a new worker.
    daemon.parse("chain", f"{shop.url}/page/0").ok()
    ids = [under_way(daemon, id=name) for name in ("a", "b")]
    with fault(daemon):
        calls = [daemon.send("POST", "/crawl", {"spider": "chain"}) for _ in range(50)]
        calls.append(daemon.send("POST", "/jobs/b/cancel"))
        for reply in map(daemon.receive, calls):
            assert "database" in reply.problem(503) and reply.headers["Retry-After"]
        stored = daemon.items("b")
        assert daemon.get("/jobs/b", wait=2).ok()["state"] == "running"
        assert daemon.items("b") == stored and "started" in daemon.log("b")
        assert daemon.post("/crawl", {"spider": "chain", "id": "a"}).ok()["id"] == "a"
        assert daemon.parse("chain", f"{shop.url}/page/0").ok()["items"]
        assert len(daemon.get("/jobs").ok()["jobs"]) == 2
    for job_id in (*ids, daemon.submit("chain")):
        assert assert_whole(daemon, job_id)["attempts"] == 1
    assert "jobs go on" in daemon.output


def test_a_callback_waits_for_the_database_and_is_not_taken_for_stuck(daemon, shop, project):
    gate = threading.Event()
    shop["/gate"] = lambda _: gate.wait() and "open"
    job_id = daemon.submit("floods")
    wait_until(lambda: shop.paths)
    with locked(daemon):
        gate.set()
        daemon.get(f"/jobs/{job_id}", wait=4).ok()
        assert 0 < (project.root / "progress").stat().st_size < 500
    job = daemon.wait(job_id)
    assert (job["attempts"], job["stats"]["items"], job["stats"]["errors"]) == (1, 1000, 0)


@pytest.mark.sqlite_only
def test_a_disk_that_fills_in_the_middle_of_writes_loses_nothing(daemon):
    job_id = under_way(daemon)
    with full(daemon, (daemon.data / "netweir.db-wal").stat().st_size + 100_001):
        wait_until(lambda: "jobs wait" in daemon.output)
    assert_whole(daemon, job_id)
    with closing(sqlite3.connect(daemon.data / "netweir.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_stopping_on_a_full_disk_and_starting_under_a_lock_lose_nothing(daemon, how):
    job_id = under_way(daemon)
    with full(daemon):
        daemon.get(f"/jobs/{job_id}", wait=0.5).ok()
        assert daemon.stop(how) in (0, -signal.SIGKILL)
    with locked(daemon):
        daemon.start()
        wait_until(lambda: "jobs wait" in daemon.output)
        assert daemon.items(job_id)
    assert_whole(daemon, job_id)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("crashed", [False, True])
def test_a_database_from_a_newer_release_is_refused_untouched(daemon, project, tmp_path, crashed):
    daemon.crawl("chain", settings={"max_items": 1})
    daemon.stop()
    newer = tmp_path / "newer"
    with closing(sqlite3.connect(daemon.data / "netweir.db", isolation_level=None)) as db:
        db.execute("UPDATE _sqlx_migrations SET version = version + 9000")
        if not crashed:
            db.close()
        shutil.copytree(daemon.data, newer)

    def contents():
        # SQLite rebuilds this index of the write-ahead log for whoever opens it first.
        return {f.name: f.name.endswith("-shm") or f.read_bytes() for f in newer.glob("*.db*")}

    before = contents()
    assert ("netweir.db-wal" in before) == crashed
    ran = project.run("serve", "--port", "0", "--dir", newer)
    assert ran.status == 1 and "newer release" in ran.stderr
    assert contents() == before
