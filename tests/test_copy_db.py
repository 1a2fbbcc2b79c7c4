"""`netweir copy-db`: a service moves to PostgreSQL and back, whole."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from support.daemon import Daemon
from support.project import wait_until
from support.scrapyd import Scrapyd, egg_of
from support.site import Reply
from support.unattended import deliveries
from test_database_faults import SPIDERS, assert_whole, under_way
from test_upgrade import ITEMS, SPIDER, load, stock, went_on

from bench.postgres import sql

pytestmark = pytest.mark.postgres_only

ONE = {"spider": "chain", "settings": {"max_items": 1}}


@pytest.fixture
def start(tmp_path):
    """Starts a daemon on SQLite, in a folder of that name."""
    daemons = []

    def start(name, *flags):
        daemons.append(Daemon(tmp_path / name, *flags))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)


def copy(project, source, target, status=0):
    ran = project.run("copy-db", source, target)
    assert ran.status == status, ran.stderr
    assert "netweir:" not in ran.stdout and ran.stderr.count("\n") == min(status, 1)
    return ran.stdout + ran.stderr


@pytest.mark.parametrize("form", ["{}", "{}/netweir.db", "sqlite://{}/netweir.db"])
def test_a_job_that_an_old_release_paused_resumes(serve, project, site, database, tmp_path, form):
    stock(site)
    load("paused.sql", tmp_path / "old/netweir.db")
    url = database.fresh()
    said = copy(project, form.format(tmp_path / "old"), url)
    assert " 1 jobs\n" in said and database.server.password not in said
    daemon = serve(db=url, old=SPIDER)
    daemon.post("/jobs/old/resume").ok()
    assert daemon.wait("old")["stats"]["pages"] == 4
    assert daemon.items("old") == ITEMS and went_on(site)


def test_all_of_a_service_moves_there_and_back(start, serve, project, shop, database, tmp_path):
    old = start("old", "--allow-deploy")
    Scrapyd(old).deploy(egg_of(shop, spiders=SPIDERS), "1")
    shop["/hook"] = Reply("", status=503)
    owing = old.submit(**ONE, webhook=f"{shop.url}/hook")
    deliveries(old, owing, lambda one: one["attempts"])
    held = [old.submit(**ONE, run_at="2999-01-01T00:00:00Z", priority=n) for n in range(150)]
    old.sql("UPDATE jobs SET priority = 0.5, error = ? WHERE id = ?", "é\0", held[0])
    old.call("PUT", "/schedules/s", {"every": 3600, "crawl": ONE}).ok(201)
    running, deleted = under_way(old), old.submit(**ONE, run_at="2999-01-01T00:00:00Z")
    [(last,)] = old.sql("SELECT MAX(seq) FROM jobs")
    assert old.call("DELETE", f"/jobs/{deleted}").status == 204

    def shown(daemon):
        jobs = daemon.get("/jobs", state="pending", limit=200).ok()["jobs"]
        jobs = [job for job in jobs if job["id"] != running]
        return jobs, daemon.get("/schedules").ok(), daemon.items(owing), daemon.log(owing)

    before, url = shown(old), database.fresh()
    before[0][-1]["error"] = "é\ufffd"
    assert "stop it first" in copy(project, old.data, url, status=1)
    old.stop(signal.SIGKILL)
    copy(project, old.data, url)

    shop["/hook"] = ""
    new = serve("--allow-deploy", db=url)
    assert shown(new) == before
    assert_whole(new, running)
    new.post(f"/jobs/{owing}/deliver").ok()
    wait_until(lambda: new.job(owing)["deliveries"][0]["state"] == "delivered")
    added = new.crawl(**ONE)["id"]
    assert new.sql("SELECT seq FROM jobs WHERE id = ?", added) == [(last + 1,)]
    assert new.call("DELETE", f"/jobs/{added}").status == 204

    assert "stop it first" in copy(project, url, tmp_path / "back/data", status=1)
    new.stop()
    copy(project, url, tmp_path / "back/data")
    back = start("back", "--allow-deploy")
    assert shown(back) == before
    assert_whole(back, running)
    assert back.sql("SELECT seq FROM jobs WHERE id = ?", back.crawl(**ONE)["id"]) == [(last + 2,)]


def test_a_target_must_be_empty_and_idle_and_a_failure_leaves_it_so(serve, project, tmp_path):
    source, spoilt = tmp_path / "old/netweir.db", tmp_path / "spoilt.db"
    load("paused.sql", source)
    daemon = serve("--allow-deploy")
    wait_until(lambda: daemon.get("/jobs").ok())
    assert "stop it first" in copy(project, source, daemon.db, status=1)
    daemon.stop()
    shutil.copy(source, spoilt)
    with closing(sqlite3.connect(spoilt)) as db, db:
        db.execute("INSERT INTO snapshots VALUES (99, x'00')")
    assert "snapshots" in copy(project, spoilt, daemon.db, status=1)
    daemon.sql(
        """CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN NEW.size = 1; RETURN NEW; END';
           CREATE TRIGGER spoil BEFORE INSERT ON ledgers FOR EACH ROW EXECUTE FUNCTION spoil()"""
    )
    assert "ledgers did not read back" in copy(project, source, daemon.db, status=1)
    assert daemon.sql("SELECT id FROM jobs") == []
    daemon.sql("DROP TRIGGER spoil ON ledgers")
    copy(project, source, daemon.db)
    assert "not empty" in copy(project, source, daemon.db, status=1)
    assert daemon.sql("SELECT id FROM jobs") == [("old",)]


def test_a_source_that_is_no_service_is_refused_untouched(project, database, tmp_path):
    url, text = database.fresh(), tmp_path / "notes.db"
    text.write_text("notes")
    assert "there is no" in copy(project, tmp_path / "absent", url, status=2)
    assert "postgres://" in copy(project, text, tmp_path / "other.db", status=2)
    assert "no Netweir service" in copy(project, text, url, status=1)
    assert "no Netweir service" in copy(project, url, tmp_path / "other.db", status=1)
    assert text.read_text() == "notes" and not (tmp_path / "other.db").exists()
    assert not sql(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")
