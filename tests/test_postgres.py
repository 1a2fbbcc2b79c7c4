"""Starting on PostgreSQL, its password, and what differs from SQLite."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
from support.daemon import Daemon, descendants
from support.postgres import HASTY
from support.project import wait_until
from support.scrapyd import Scrapyd
from support.unattended import deliveries

from bench.postgres import Metered, Server, sql

postgres_only = pytest.mark.postgres_only

SPIDERS = r"""
    import os

    class One(netweir.Spider):
        name = "one"
        start_urls = [SITE + "/one"]
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def parse(self, page):
            yield {"note": getattr(self, "note", None)}

    class Nosy(One):
        name = "nosy"

        def parse(self, page):
            yield dict(os.environ)

    class Fails(One):
        name = "fails"

        def start(self):
            raise ValueError("a\0b")

    class Far(One):
        name = "far"
        settings = netweir.Settings(throttle=False, obey_robots=False, feeds=[FAR])
""".replace("FAR", repr("/".join(os.urandom(100).hex() for _ in range(18)) + ".jsonl"))


def refusal(project, url, status=1):
    project.write("spiders.py", SPIDERS)
    ran = project.run("serve", "--port", "0", "--db", url)
    assert (ran.status, ran.stdout) == (status, ""), ran.stderr
    [line] = ran.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me:ses/ame@127.0.0.1:1/db", "cannot be read"),
        ("postgres://me:1/sesame@127.0.0.1:1/db", "cannot be read"),
        ("postgres://me:1#sesame@127.0.0.1:1/db", "cannot be read"),
        ("postgres://me:1?sesame@127.0.0.1:1/db", "unknown parameter"),
        ("postgres:me:sesame@127.0.0.1:1/db", "cannot be read"),
        ("postgres://me:sesame@127.0.0.1:port/db", "cannot be read"),
        ("postgres://me:sesame@127.0.0.1:1/db?ssl_mode=require", "there are sslmode"),
        ("postgres://me:sesame@127.0.0.1:1/db?sslmode=always", '"always"'),
        ("mysql://me:sesame@127.0.0.1:1/db", "neither"),
        ("me:sesame@127.0.0.1:1/db", "neither"),
        ("host=127.0.0.1 port=1 password=sesame", "neither"),
        ("sqlite::memory:", "is a file"),
    ],
)
def test_a_url_that_is_wrong_is_one_line_without_its_password(project, url, expected):
    line = refusal(project, url, status=2)
    assert expected in line and "ses" not in line


def test_a_server_that_refuses_says_why_in_one_line_without_the_password(project, postgres):
    url, latin = postgres.url("absent"), "ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc"
    sql(postgres.url(), f"CREATE DATABASE latin TEMPLATE template0 {latin}")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for wrong, expected in [
            (url, f'netweir@127.0.0.1:{postgres.port}/absent: database "absent" does not exist'),
            (url.replace("@", "0@"), "password authentication failed"),
            (url.replace(f":{postgres.port}/", f":{unused.getsockname()[1]}/"), "refused"),
            (postgres.url() + "?sslmode=require", "TLS"),
            (postgres.url("latin"), "UTF8"),
        ]:
            line = refusal(project, wrong)
            assert expected in line and postgres.password not in line


def test_neither_help_nor_a_misplaced_url_shows_the_password(project):
    url = "postgres://me:sesame@127.0.0.1:1/db?password=sesame"
    for words in ["serve", "--help"], ["serve", url], ["copy-db", "a", "b", url]:
        ran = project.run(*words, env={"NETWEIR_DB": url})
        assert "postgres://" in ran.stdout + ran.stderr and "sesame" not in ran.stdout + ran.stderr


@postgres_only
@pytest.mark.parametrize("given", ["flag", "variable", "PGPASSWORD"])
def test_spiders_and_other_users_do_not_see_the_password(serve, database, given):
    role, password = f"role_{given.lower()}", "open/se@same?"
    url = database.fresh()
    sql(
        url, f"CREATE ROLE {role} LOGIN PASSWORD '{password}'; GRANT ALL ON SCHEMA public TO {role}"
    )
    place = url.partition("@")[2]
    url = f" postgresql://{role}:{quote(password, safe='')}@{place}\n"
    if given == "PGPASSWORD":
        daemon = serve(db=f"postgres://{role}@{place}", env={given: password}, spiders=SPIDERS)
    else:
        daemon = serve(*["--db", url] * (given == "flag"), db=url, spiders=SPIDERS)
    [seen] = daemon.items(daemon.crawl("nosy")["id"])
    shown = [str(seen), daemon.output, daemon.get("/").body.decode()]
    shown.append(Path(f"/proc/{daemon.process.pid}/cmdline").read_text())
    for pid in descendants(daemon.process.pid)[:1]:
        shown += [Path(f"/proc/{pid}/{name}").read_text() for name in ("environ", "cmdline")]
    assert "PATH" in seen and not [text for text in shown if "same" in text and "open" in text]


@postgres_only
def test_tls_checks_the_server(serve, project, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with Server() as server:
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes()
        file = server.keep("server.pem", pem)
        server.settings |= {"ssl": "on", "ssl_cert_file": file, "ssl_key_file": file}
        server.restart()
        url = f"{server.fresh()}?sslmode=verify-full&sslrootcert={tmp_path}"
        assert "certificate" in refusal(project, f"{url}/other.pem")
        daemon = serve(db=f"{url}/ours.pem", spiders=SPIDERS)
        assert daemon.crawl("one")["state"] == "finished"
        ours = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'netweir'"
        assert daemon.sql(f"SELECT DISTINCT ssl FROM {ours}") == [(True,)]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("form", ["{}", "sqlite:{}", "sqlite://{}"])
def test_db_can_name_a_sqlite_file_which_one_service_uses(serve, project, tmp_path, form):
    file = tmp_path / "elsewhere/my jobs.db"
    daemon = serve("--db", form.format(file), spiders=SPIDERS)
    assert daemon.crawl("one")["state"] == "finished"
    assert file.exists() and not (daemon.data / "netweir.db").exists()
    assert "is using its folder" in refusal(project, file)


@postgres_only
def test_nodes_that_start_at_once_migrate_once_and_take_an_id_once(project, database, tmp_path):
    project.write("spiders.py", SPIDERS)
    url = database.fresh()
    with ThreadPoolExecutor(8) as threads:
        flags = "--project", project.root
        starts = [threads.submit(Daemon, tmp_path / str(n), *flags, db=url) for n in range(4)]
        try:
            nodes = [start.result() for start in starts]
            for node in nodes:
                node.post("/drain").ok()
            for number in range(10):
                body = {"spider": "one", "id": f"job{number}"}
                calls = [node.send("POST", "/crawl", body) for node in nodes * 2]
                assert sorted(Daemon.receive(call).status for call in calls) == [200] * 7 + [202]
            assert len(nodes[0].get("/jobs").ok()["jobs"]) == 10
        finally:
            for start in starts:
                if not start.exception():
                    start.result().stop()


@postgres_only
def test_a_newer_release_leaves_nodes_running_and_keeps_them_from_starting(serve, project):
    daemon = serve(spiders=SPIDERS)
    daemon.crawl("one")
    for table in daemon.tables():
        daemon.sql(f"ALTER TABLE {table} ADD COLUMN later BIGINT NOT NULL DEFAULT 0")
    daemon.sql("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)")
    assert daemon.crawl("one")["state"] == "finished"
    daemon.stop()

    def dump():
        text = subprocess.check_output(["pg_dump", daemon.db], text=True)
        return [line for line in text.splitlines() if not line.startswith("\\")]

    before = dump()
    assert "newer release" in refusal(project, daemon.db)
    assert dump() == before


@postgres_only
def test_both_databases_have_the_same_tables_and_columns(serve, tmp_path):
    shared, own = serve("--allow-deploy"), Daemon(tmp_path / "own", "--allow-deploy")
    own.stop()
    assert shared.tables() == own.tables()
    for table in own.tables():
        theirs = "SELECT column_name FROM information_schema.columns WHERE table_name = ?"
        ours = "SELECT name FROM pragma_table_info(?)"
        assert set(shared.sql(theirs, table)) == set(own.sql(ours, table)), table


def test_nul_and_long_text_stop_nothing(serve):
    daemon, long = serve(spiders=SPIDERS), os.urandom(4000).hex()
    job = daemon.crawl("one", args={"note": "a\0b"})
    assert job["args"] == daemon.items(job["id"])[0] == {"note": "a\0b"}
    failed = daemon.crawl("fails")
    assert failed["state"] == "failed" and "ValueError" in failed["error"]
    assert len(deliveries(daemon, daemon.submit("far"))) == 1
    for text in "a\0b", long:
        for path in "jobs/{}", "jobs/{}/items", "schedules/{}", "checks/{}":
            assert daemon.get("/" + path.format(quote(text))).status == 404
        assert daemon.post(f"/jobs/{quote(text)}/cancel").status == 404
        for name in "project", "spider", "schedule":
            assert daemon.get("/jobs", **{name: text}).ok()["jobs"] == []
        assert Scrapyd(daemon).get("status", job=text)["currstate"] is None
        assert daemon.post("/crawl", {"spider": "one", "id": text}).status == 400
    assert "database" not in daemon.output


HISTORY = """
    INSERT INTO jobs (id, project, spider, state, priority, stats, created_at, started_at,
        finished_at, run_at, schedule)
    SELECT md5(n::text), CASE WHEN n < 20000 THEN 'old' ELSE project END,
        CASE WHEN n % 2 = 0 THEN spider ELSE 'other' END,
        CASE WHEN n < 50 THEN 'failed' ELSE state END, 0, stats, n, n, n, n,
        CASE WHEN n % 2 = 0 THEN 'often' END
    FROM jobs, generate_series(1, 50000) n;
    INSERT INTO inputs SELECT seq, args, settings, start_urls, private FROM jobs, inputs
    WHERE seq <> job;
    INSERT INTO runs SELECT seq, feed, since, until, data, until_byte FROM jobs, runs
    WHERE seq <> job AND feed = 'items'
"""


@postgres_only
@pytest.mark.parametrize("analysed", [False, True])
def test_no_call_reads_through_the_history(serve, analysed):
    """Every statement runs often enough for the server to settle on a plan for it."""
    with Metered(autovacuum="off", **HASTY) as server:
        daemon = serve(db=server.fresh(), spiders=SPIDERS)
        scrapyd, first = Scrapyd(daemon), daemon.crawl("one")["id"]
        sql(daemon.db, HISTORY + "; ANALYZE" * analysed)
        sql(server.url(), "SELECT pg_stat_statements_reset()")
        body = {"every": 3600, "crawl": {"spider": "one"}}
        daemon.call("PUT", "/schedules/often", body).ok(201)
        filters = "project=old", "spider=rare", "state=failed", "schedule=rare", "cursor=9"
        filters += "project=shop&state=failed", "spider=one&state=failed", "project=old&spider=one"
        for _ in range(8):
            job = daemon.wait(scrapyd.schedule("one", jobid="again"))["id"]
            daemon.wait(daemon.post("/schedules/often/run").ok(202)["id"])
            paths = [f"/jobs?limit=10&{query}" for query in filters]
            paths += [f"/jobs/{job}/items", f"/jobs/{first}/log", "/schedules", "/listjobs.json"]
            paths += ["/listjobs.json?project=shop", "/daemonstatus.json", "/checks"]
            paths += [f"/items/shop/one/{job}.jl", "/ui/jobs", f"/ui/jobs/{job}", "/"]
            for path in paths:
                assert daemon.get(path).status == 200, path
            assert daemon.call("DELETE", f"/jobs/{daemon.crawl('one')['id']}").status == 204
        wait_until(lambda: not daemon.get("/daemonstatus.json").ok()["running"])
        heavy = """SELECT (shared_blks_hit + shared_blks_read) / calls AS pages, query
            FROM pg_stat_statements WHERE shared_blks_hit + shared_blks_read > 400 * calls"""
        assert not (found := sql(server.url(), heavy)), "\n".join(map(str, found))
