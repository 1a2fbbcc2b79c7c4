"""Beside the real Scrapyd, and under its real clients, with a `scrapy startproject` project."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from scrapyd_api import ScrapydAPI
from scrapyd_api.exceptions import ScrapydResponseError
from scrapyd_client import ScrapydClient
from scrapyd_client.exceptions import ErrorResponse
from support.build import ROOT
from support.daemon import Daemon
from support.project import wait_until
from support.scrapy_project import BOOKS, ENV, ScrapyProject
from support.scrapy_project import SPIDERS as FIXTURES
from support.scrapyd import Scrapyd, zipped
from support.site import Site

TOOLS = Path(sys.executable).parent
WITH_TOOLS = ENV | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}

SPIDERS = """
    class Echo(scrapy.Spider):
        name = "echo"
        start_urls = [SITE + "/book/1"]
        def parse(self, response):
            given = {name: getattr(self, name, None) for name in ("_job", "_version", "edition")}
            yield {"title": "emma", **given, "note": self.settings["NOTE"]}

    class Held(scrapy.Spider):
        name = "held"
        start_urls = [SITE + "/held"]
        def parse(self, response):
            pass
"""


def run(*command, cwd, status=0):
    env = os.environ | WITH_TOOLS
    ran = subprocess.run(
        command, check=False, cwd=cwd, env=env, capture_output=True, text=True, timeout=100
    )
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def source(tmp_path_factory, site):
    """The project, with its egg as `shop.egg`."""
    project = ScrapyProject(tmp_path_factory.mktemp("source") / "shop", site)
    # The real Scrapyd must run it too, and open no port of Scrapy's own.
    (project.package / "spiders/ported.py").unlink()
    project.add("settings.py", "TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False")
    project.write("more.py", SPIDERS)
    run("scrapyd-deploy", "--build-egg", "shop.egg", cwd=project.root)
    return project.root


def start_ours(folder, database, **env):
    flags = "--allow-deploy", "--max-jobs", "1"
    return Scrapyd(Daemon(folder, *flags, env=WITH_TOOLS | env, db=database.fresh()))


def converse(scrapyd, site, egg):
    """Sends the table of requests, and gives each reply by the name of its case."""
    replies, gate = {}, threading.Event()
    site["/held"] = lambda _: gate.wait() and "let go"
    site.visits.clear()

    def ask(call, files=None, **form):
        method, path = call.split()
        case = f"{len(replies)}: {call} {form}"
        replies[case] = scrapyd.send(method, path, data=form, files=files)

    def until(job, state):
        wait_until(lambda: scrapyd.get("status", job=job)["currstate"] == state, 100)

    reading = ["daemonstatus", "listprojects", "listjobs", "listversions", "listspiders", "status"]
    writing = ["schedule", "cancel", "addversion", "delversion", "delproject"]
    for name in reading + writing:
        for method in "GET", "POST", "PUT", "OPTIONS":
            ask(f"{method} /{name}.json")
    for name in reading:
        ask(f"GET /{name}.json?project=n%C3%A9ant&job=none")
    for name in writing:
        ask(f"POST /{name}.json", project="nowhere")
        ask(f"POST /{name}.json", project="nowhere", spider="s", job="j", version="1")
    ask("HEAD /daemonstatus.json")
    ask("POST /addversion.json", project="shop", version="1", egg="shop.egg")
    ask("POST /addversion.json", {"egg": egg}, project="../shop", version="1")
    for version in "1.0", "2":
        ask("POST /addversion.json", {"egg": egg}, project="shop", version=version)
    for name in reading:
        ask(f"GET /{name}.json?project=shop&project=second&job=none")
    for version in "1.0", "1_0", "3", "":
        ask(f"GET /listspiders.json?project=shop&_version={version}")
    ask("POST /schedule.json", project="", spider="books")
    ask("POST /schedule.json", project="shop", spider="nobody")
    ask("POST /schedule.json", project="shop", spider="books", _version="3")
    ask("POST /schedule.json", project="shop", spider="books", priority="high")

    ask("POST /schedule.json?project=shop", spider="held", jobid="held")
    wait_until(lambda: site.visits_to("/held"), 100)
    order = {"project": "shop", "spider": "echo", "edition": ["première", "second"]}
    ask("POST /schedule.json", **order, jobid="gone", setting="DOWNLOAD_DELAY=0.01")
    order |= {"jobid": "echo", "_version": "1.0", "priority": 2, "setting": "NOTE=a=b"}
    ask("POST /schedule.json", {"a": b"b"}, **order)
    ask("POST /schedule.json", project="shop", spider="books", jobid="books", priority=1)
    ask("GET /daemonstatus.json")
    ask("GET /listjobs.json")
    for job in "held", "gone":
        ask(f"GET /status.json?job={job}")
    for job in "gone", "gone", "unknown", "held":
        ask("POST /cancel.json", project="shop", job=job)
    gate.set()
    until("books", "finished")
    for job in "held", "gone", "books":
        ask(f"GET /status.json?job={job}&project=shop")
    ask("POST /cancel.json", project="shop", job="books")
    ask("GET /daemonstatus.json")
    ask("GET /listjobs.json?project=shop")

    for version in "3", "1.0":
        ask("POST /delversion.json", project="shop", version=version)
    ask("GET /listversions.json?project=shop")
    ask("POST /delproject.json", project="shop")
    for name in reading:
        ask(f"GET /{name}.json?project=shop&job=none")
    ask("GET /listjobs.json")
    files = {
        "items": scrapyd.send("GET", "/items/shop/books/books.jl"),
        "echo": scrapyd.send("GET", "/items/shop/echo/echo.jl"),
        "range": scrapyd.send("GET", "/items/shop/books/books.jl", headers={"Range": "bytes=1-7"}),
        "log": scrapyd.send("GET", "/logs/shop/books/books.log"),
        "missing": scrapyd.send("GET", "/logs/shop/books/gone.log"),
    }
    return replies, files


@pytest.fixture(scope="module")
def theirs(tmp_path_factory, site, source):
    folder = tmp_path_factory.mktemp("theirs")
    # It takes port 0 to mean none.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    conf = f"[scrapyd]\nhttp_port = {port}\npoll_interval = 0.05\nmax_proc = 1\nitems_dir = items"
    (folder / "scrapyd.conf").write_text(conf)
    with open(log := folder / "output", "w") as output:
        process = subprocess.Popen([TOOLS / "scrapyd"], cwd=folder, stdout=output, stderr=output)
    try:
        wait_until(lambda: "Site starting" in log.read_text() or process.poll(), 100)
        scrapyd = Scrapyd(SimpleNamespace(port=port))
        return converse(scrapyd, site, (source / "shop.egg").read_bytes())
    finally:
        process.terminate()
        process.wait(30)


@pytest.fixture(scope="module")
def ours(tmp_path_factory, site, source, database):
    scrapyd = start_ours(tmp_path_factory.mktemp("ours"), database)
    try:
        return converse(scrapyd, site, (source / "shop.egg").read_bytes())
    finally:
        scrapyd.server.stop(signal.SIGKILL)


def comparable(reply):
    """The reply as text, less what must vary and what docs/scrapyd.md says is different."""
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}", "TIME", reply.text)
    text = re.sub(r'"pid": \w+(.*?"items_url": )[^}]+', r'"pid": PID\1URL', text)
    text = re.sub(r', "outcome": "\w+", "finish_reason": "\w+", "error": null', "", text)
    # In a cluster, the daemons of one host have names that differ.
    text = re.sub(r'("node_name": "[^"]*)-[0-9a-f]{6}"', r'\1"', text)
    is_refused_egg = "addversion" in reply.url and reply.status_code == 400
    names = ["Allow", "Access-Control-Allow-Methods", *["Content-Type"] * bool(text)]
    return 200 if is_refused_egg else reply.status_code, [*map(reply.headers.get, names)], text


@pytest.mark.timeout(300)
def test_each_reply_is_the_real_ones_to_the_letter(ours, theirs):
    assert len(ours[0]) > 100
    assert {case: comparable(reply) for case, reply in ours[0].items()} == {
        case: comparable(reply) for case, reply in theirs[0].items()
    }


@pytest.mark.timeout(300)
def test_the_files_hold_the_same(ours, theirs):
    for files in ours[1], theirs[1]:
        books = map(json.loads, files["items"].content.splitlines())
        assert sorted(books, key=lambda book: book["price"]) == BOOKS
        given = {"_job": "echo", "_version": "1.0", "edition": "première", "note": "a=b"}
        assert json.loads(files["echo"].content) == {"title": "EMMA", **given}
        assert (files["range"].status_code, files["range"].text) == (206, '"title"')
        assert "Spider closed (finished)" in files["log"].text
        assert files["log"].headers["Content-Type"].startswith("text/plain")
        assert files["log"].headers["Accept-Ranges"] == "bytes"
        assert files["log"].headers["Last-Modified"]
        assert files["missing"].status_code == 404


@pytest.fixture
def target(tmp_path, source, site, database):
    """A daemon with a token, and a copy of the project whose scrapy.cfg points at it."""
    scrapyd = start_ours(tmp_path / "daemon", database, NETWEIR_TOKEN="sesame")
    scrapyd.server.headers = {"Authorization": "Bearer sesame"}
    project = shutil.copytree(source, tmp_path / "shop")
    with open(project / "scrapy.cfg", "a") as file:
        file.write(f"url = {scrapyd.url}/\nusername = ann\npassword = sesame\n")
    yield scrapyd, project
    scrapyd.server.stop(signal.SIGKILL)


@pytest.mark.timeout(300)
def test_scrapyd_deploy_and_scrapyd_client_run_spiders_of_both_kinds(target, site):
    scrapyd, project = target
    ported = f"SITE = {site.url!r}" + textwrap.dedent(FIXTURES["ported.py"])
    (project / "shop/spiders/ported.py").write_text(ported)
    assert '"spiders": 5, "status": "ok"' in run("scrapyd-deploy", "-v", "good", cwd=project)
    (project / "shop/spiders/broken.py").write_text("import absent_library")
    assert "absent_library" in run("scrapyd-deploy", "-v", "bad", cwd=project, status=1)

    assert run("scrapyd-client", "projects", cwd=project).split() == ["shop"]
    assert "ported" in run("scrapyd-client", "spiders", "-p", "shop", cwd=project)
    delay = ["--arg", "setting=DOWNLOAD_DELAY=0.01"]
    job = run("scrapyd-client", "schedule", "-p", "shop", *delay, "ported", cwd=project).split()[-1]
    assert re.fullmatch("[0-9a-f]{32}", job) and scrapyd.server.wait(job)["state"] == "finished"
    assert scrapyd.server.items(job) == [{"title": "Book 1"}]
    assert scrapyd.server.job(job)["settings"] == {"min_delay": 0.01}

    client = ScrapydClient(scrapyd.url, "ann", "sesame")
    assert client.versions("shop") == ["good"]
    assert client.status(job)["currstate"] == "finished"
    assert client.jobs("shop")["finished"][0]["id"] == job
    assert client.daemonstatus()["finished"] == 1
    with pytest.raises(ErrorResponse, match="token is wrong"):
        ScrapydClient(scrapyd.url, "ann", "guess").projects()
    client.delversion("shop", "good")
    assert client.projects() == []


@pytest.mark.timeout(300)
def test_python_scrapyd_api(target):
    scrapyd, project = target
    api = ScrapydAPI(scrapyd.url, auth=("ann", "sesame"))
    assert api.add_version("shop", "1", (project / "shop.egg").read_bytes()) == 4
    with pytest.raises(ScrapydResponseError, match="no spider"):
        api.add_version("shop", "2", zipped({"README": ""}))
    assert (api.list_projects(), api.list_versions("shop")) == (["shop"], ["1"])
    assert api.list_spiders("shop") == ["books", "echo", "held", "page"]
    settings = {"AUTOTHROTTLE_ENABLED": False, "ITEM_PIPELINES": "{}"}
    job = api.schedule("shop", "echo", settings=settings, edition="third")
    wait_until(lambda: api.job_status("shop", job) == "finished", 100)
    [item] = scrapyd.server.items(job)
    assert (item["title"], item["_job"], item["edition"]) == ("emma", job, "third")
    assert api.cancel("shop", job) is None
    assert api.delete_project("shop") and api.list_projects() == []


@pytest.mark.timeout(300)
def test_the_example_in_the_docs(tmp_path, source, database):
    scrapyd = start_ours(tmp_path / "daemon", database)
    project = shutil.copytree(source, tmp_path / "shop")
    try:
        with open(project / "scrapy.cfg", "a") as file:
            file.write(f"url = {scrapyd.url}/\n")
        [code] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/scrapyd.md").read_text(), re.S)
        printed = run("sh", "-ec", code.replace("localhost:6800", scrapyd.url), cwd=project)
        assert printed.count('{"title":"BOOK') == len(BOOKS)
    finally:
        scrapyd.server.stop(signal.SIGKILL)
