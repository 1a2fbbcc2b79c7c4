"""A PostgreSQL that restarts, refuses, goes silent, or loses the answer to a commit."""

import json
import signal
import time
from contextlib import closing, contextmanager, nullcontext

import psycopg
import pytest
from support.nodes import frozen
from support.project import wait_until
from support.relay import Relay
from support.scrapyd import Scrapyd
from test_database_faults import PAGES, SPIDERS, assert_whole, under_way
from test_deploys import marked

from bench.postgres import sql

pytestmark = pytest.mark.postgres_only

ONE = {"spider": "chain", "settings": {"max_items": 1}}


@pytest.fixture
def relay(database):
    with Relay(database.fresh()) as relay:
        yield relay


@contextmanager
def outage(how, server, relay):
    if how == "silence" or how == "failover":
        relay.stall()
        yield
        relay.resume(forget=how == "failover")
    else:
        server.stop(signal.SIGQUIT if how == "crash" else signal.SIGINT)
        yield
        server.start()


@pytest.mark.parametrize("how", ["restart", "crash", "silence", "failover"])
def test_calls_get_503_and_jobs_wait_until_it_is_back(serve, shop, own_postgres, how):
    with Relay(own_postgres.fresh()) as relay:
        daemon = serve(db=relay.url, spiders=SPIDERS)
        ids = [under_way(daemon) for _ in range(2)]
        paths = [f"/jobs/{ids[0]}/{part}" for part in ("items?follow=true", "events")]
        tail, events = (daemon.send("GET", path).getresponse() for path in paths)
        with closing(tail), closing(events):
            with outage(how, own_postgres, relay):
                calls = [daemon.send("POST", "/crawl", ONE) for _ in range(20)]
                calls += [daemon.send("GET", "/jobs") for _ in range(20)]
                assert daemon.parse("chain", f"{shop.url}/page/0").ok()["items"]
                for reply in map(daemon.receive, calls):
                    assert "database" in reply.problem(503) and reply.headers["Retry-After"]
            assert [json.loads(line)["n"] for line in tail] == list(range(PAGES))
            told = events.read()
            assert told.count(b"event: item\n") == PAGES and b"event: end\n" in told
        wait_until(lambda: daemon.get("/jobs").status == 200)
        for job_id in ids:
            assert_whole(daemon, job_id)
        assert daemon.crawl(**ONE)["state"] == "finished"
        assert len(daemon.get("/jobs").ok()["jobs"]) == 3
        assert own_postgres.password not in daemon.output


def test_a_restart_between_calls_is_not_noticed(serve, own_postgres):
    daemon = serve(db=own_postgres.fresh(), spiders=SPIDERS)
    daemon.crawl(**ONE)
    own_postgres.stop()
    time.sleep(0.6)
    own_postgres.start()
    assert daemon.crawl(**ONE)["state"] == "finished"


def test_a_server_that_is_slow_to_let_us_in_is_used(serve, own_postgres):
    daemon = serve(db=own_postgres.fresh(), spiders=SPIDERS)
    daemon.crawl(**ONE)
    daemon.sql("ALTER SYSTEM SET post_auth_delay = 4")
    own_postgres.restart()
    assert daemon.get("/jobs").status == 200


def test_a_pause_of_the_server_or_of_the_node_is_no_outage(serve, relay):
    daemon = serve(db=relay.url, spiders=SPIDERS)
    daemon.crawl(**ONE)
    for away, seconds in (nullcontext(), 5), (frozen(daemon), 13):
        relay.stall()
        call = daemon.send("GET", "/jobs")
        daemon.get("/healthz").ok()
        with away:
            time.sleep(seconds)
        time.sleep(0.5)
        relay.resume()
        assert daemon.receive(call).status == 200


def test_a_follower_waits_while_its_job_cannot_be_read(serve):
    daemon = serve(spiders=SPIDERS)
    job_id = under_way(daemon)
    with closing(daemon.send("GET", f"/jobs/{job_id}/items?follow=true")) as follower:
        tail = follower.getresponse()
        with psycopg.connect(daemon.db) as other:
            other.execute("LOCK TABLE jobs")
            daemon.sql("""NOTIFY netweir, '[0, "All"]'""")
            for _ in range(2):
                daemon.get("/jobs").problem(503)
        assert [json.loads(line)["n"] for line in tail] == list(range(PAGES))


def test_the_loser_of_a_deadlock_is_tried_again(serve, shop):
    """The first try at each change of a job's state, and at each deploy, is made to lose."""
    daemon = serve("--allow-deploy", spiders=SPIDERS)
    daemon.sql(
        """CREATE SEQUENCE tries;
           CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
               IF mod(nextval(''tries''), 2) = 1 THEN RAISE deadlock_detected; END IF;
               RETURN NEW; END';
           CREATE TRIGGER lose BEFORE INSERT ON eggs FOR EACH ROW EXECUTE FUNCTION lose();
           CREATE TRIGGER lose BEFORE UPDATE ON jobs FOR EACH ROW
               WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION lose()"""
    )
    job = daemon.crawl(**ONE)
    assert (job["state"], job["attempts"], len(daemon.items(job["id"]))) == ("finished", 1, 1)
    waiting = daemon.submit("chain", run_at=time.time() + 999)
    assert daemon.post(f"/jobs/{waiting}/cancel").ok()["state"] == "cancelled"
    Scrapyd(daemon).deploy(marked(shop, "a"), "a")
    assert daemon.sql("SELECT last_value FROM tries") == [(8,)]


def test_a_slow_statement_is_waited_for(serve):
    daemon = serve(spiders=SPIDERS)
    daemon.sql(
        """CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN PERFORM pg_sleep(6); RETURN NEW; END';
           CREATE TRIGGER slow BEFORE INSERT ON inputs FOR EACH ROW EXECUTE FUNCTION slow()"""
    )
    assert daemon.crawl(**ONE)["state"] == "finished"


@pytest.mark.parametrize("delivered", [True, False])
def test_a_job_whose_commit_gets_no_answer_is_accepted_once(serve, relay, delivered):
    daemon = serve(db=relay.url, spiders=SPIDERS)
    lost = relay.lose_commit(b"max_items", delivered)
    job = daemon.crawl(**ONE)
    assert lost.is_set() and job["state"] == "finished"
    assert len(daemon.get("/jobs").ok()["jobs"]) == 1


def test_a_job_that_may_have_been_stored_is_named_in_the_refusal(serve, relay):
    daemon = serve(db=relay.url, spiders=SPIDERS)
    relay.lose_commit(b"max_items", then=relay.stall)
    job_id = daemon.post("/crawl", ONE).problem(503).split('"')[1]
    relay.resume()
    assert daemon.post("/crawl", ONE | {"id": job_id}).ok()["id"] == job_id
    assert daemon.wait(job_id)["state"] == "finished"
    assert len(daemon.get("/jobs").ok()["jobs"]) == 1


def test_a_frozen_node_loses_its_locks(serve):
    daemon = serve(spiders=SPIDERS)
    job_id = under_way(daemon)
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'runs'::regclass AND NOT granted"
    with psycopg.connect(daemon.db) as other:
        other.execute("LOCK TABLE runs IN EXCLUSIVE MODE")
        wait_until(lambda: daemon.sql(waiting))
        daemon.process.send_signal(signal.SIGSTOP)
    lock = "SELECT 1 FROM jobs FOR UPDATE SKIP LOCKED"
    assert not sql(daemon.db, lock)
    wait_until(lambda: sql(daemon.db, lock) or time.sleep(0.3), 20)
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.get("/jobs").status == 200)
    assert_whole(daemon, job_id)
