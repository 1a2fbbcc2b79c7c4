"""Eggs: which version runs, what a deploy or a delete leaves alone, and what is refused."""

import http.client
import json
import signal
import struct
import threading
import zipfile
from contextlib import closing

import pytest
from support.daemon import Daemon, children
from support.project import wait_until
from support.scrapyd import Scrapyd, egg_of, zipped
from support.site import Site

MARKED = """
    import pathlib
    class Marked(netweir.Spider):
        name = "marked"
        start_urls = [SITE + "/first"]
        settings = netweir.Settings(throttle=False, obey_robots=False)
        def parse(self, page):
            yield page.follow(getattr(self, "then", "/second"), self.then_MARK)
        def then_MARK(self, page):
            assert pathlib.Path(__file__).exists()
            yield {"mark": "MARK"}
"""


def marked(site, mark):
    return egg_of(site, marked=MARKED.replace("MARK", mark))


@pytest.fixture
def scrapyd(serve):
    return Scrapyd(serve("--allow-deploy"))


def running(scrapyd, **form):
    [item] = scrapyd.items("marked", **form)
    return item["mark"]


def versions(scrapyd):
    return scrapyd.get("listversions", project="shop")["versions"]


def test_the_version_deployed_last_runs_whatever_its_name(scrapyd, shop):
    names = ["f3a9", "0b12", "1", "r2", "1.9", "1.10"]
    for number, name in enumerate(names):
        scrapyd.deploy(marked(shop, f"v{number}"), name)
        assert running(scrapyd) == f"v{number}"
    assert versions(scrapyd) == ["f3a9", "0b12", "1", "r2", "1_9", "1_10"]
    assert running(scrapyd, _version="1.9") == running(scrapyd, _version="1_9") == "v4"

    scrapyd.deploy(marked(shop, "again"), "f3a9")
    assert running(scrapyd) == "again" and versions(scrapyd)[-2:] == ["1_10", "f3a9"]
    assert scrapyd.post("delversion", project="shop", version="f3a9")["status"] == "ok"
    assert running(scrapyd) == "v5"


def test_versions_survive_a_crash_and_need_no_flag_to_be_served(scrapyd, shop):
    daemon = scrapyd.server
    assert scrapyd.get("listprojects")["projects"] == []
    assert "deployed" in daemon.post("/crawl", {"spider": "marked"}).problem(404)
    scrapyd.deploy(marked(shop, "old"), "9")
    scrapyd.deploy(marked(shop, "new"), "1")
    daemon.stop(signal.SIGKILL)
    daemon.command.remove("--allow-deploy")
    daemon.start()
    assert (running(scrapyd), running(scrapyd, _version="9")) == ("new", "old")

    refused = scrapyd.upload(marked(shop, "more"), "2")
    assert refused.status_code == 403 and "--allow-deploy" in refused.json()["message"]
    assert "--allow-deploy" in scrapyd.post("delproject", project="shop")["message"]
    assert "--allow-deploy" in scrapyd.post("delversion", project="shop", version="1")["message"]
    assert versions(scrapyd) == ["9", "1"]


def test_the_native_api_serves_a_deployed_project_until_it_is_deleted(scrapyd, shop):
    daemon = scrapyd.server
    for mark in "one", "two":
        scrapyd.deploy(marked(shop, mark), mark)
        reply = daemon.parse("marked", shop.url, callback=f"then_{mark}").ok()
        assert reply["items"] == [{"mark": mark}]
    [spider] = daemon.get("/spiders").ok()["spiders"]
    assert (spider["project"], spider["file"]) == ("shop", "spiders/marked.py")
    job = daemon.crawl("marked")["id"]
    assert "_version" in daemon.post(
        "/crawl", {"spider": "marked", "args": {"_version": "one"}}
    ).problem(400)

    assert scrapyd.post("delproject", project="shop")["status"] == "ok"
    assert daemon.get("/spiders").ok()["spiders"] == []
    assert daemon.items(job) == [{"mark": "two"}]
    wait_until(lambda: not children(daemon.process.pid))
    wait_until(lambda: not any((daemon.data / "eggs").iterdir()))
    assert daemon.sql("SELECT COUNT(*) FROM eggs") == [(0,)]


def test_old_versions_have_no_process_or_files_once_unused(scrapyd, shop):
    daemon = scrapyd.server
    for name in "abc":
        scrapyd.deploy(marked(shop, name), name)
    assert running(scrapyd, _version="a") == "a"
    wait_until(lambda: len(children(daemon.process.pid)) == 1)
    wait_until(lambda: len([*(daemon.data / "eggs").iterdir()]) == 1)


@pytest.mark.parametrize("interruption", ["none", "pause", "crash"])
def test_a_job_that_has_begun_keeps_its_version(scrapyd, shop, interruption):
    daemon, gate = scrapyd.server, threading.Event()
    shop["/held"] = lambda _: gate.wait() and "held"
    scrapyd.deploy(marked(shop, "old"), "1")
    job = scrapyd.schedule("marked", then="/held", setting="timeout=50")
    wait_until(lambda: shop.visits_to("/held") and daemon.job(job)["stats"]["pages"])
    if interruption == "pause":
        daemon.post(f"/jobs/{job}/pause").ok()
    scrapyd.deploy(marked(shop, "new"), "2")
    assert scrapyd.post("delproject", project="shop")["status"] == "ok"
    if interruption == "crash":
        daemon.stop(signal.SIGKILL)
        daemon.start()
    gate.set()
    if interruption == "pause":
        daemon.post(f"/jobs/{job}/resume").ok()
    assert daemon.wait(job)["state"] == "finished", daemon.log(job)
    assert daemon.items(job) == [{"mark": "old"}]
    assert scrapyd.get("listprojects")["projects"] == []


def test_a_waiting_job_gets_the_version_it_named_or_else_the_last(scrapyd, shop):
    daemon = scrapyd.server
    daemon.post("/drain").ok()
    scrapyd.deploy(marked(shop, "old"), "1")
    named, unnamed = scrapyd.schedule("marked", _version="1"), scrapyd.schedule("marked")
    scrapyd.deploy(marked(shop, "new"), "2")
    scrapyd.post("delversion", project="shop", version="1")
    late = scrapyd.post("schedule", project="shop", spider="marked", _version="1")
    assert late["message"] == "version '1' not found"
    daemon.call("DELETE", "/drain").ok()
    for job, mark in (named, "old"), (unnamed, "new"):
        daemon.wait(job)
        assert daemon.items(job) == [{"mark": mark}]


def test_a_cancelled_job_that_is_resumed_gets_the_fix_deployed_while_it_ran(scrapyd, shop):
    daemon = scrapyd.server
    scrapyd.deploy(marked(shop, "v"), "1")
    shop["/first"] = [shop.pages["/stall"], "first"]
    job = scrapyd.schedule("marked")
    wait_until(lambda: shop.visits_to("/first"))
    scrapyd.deploy(marked(shop, "fixed"), "2")
    assert scrapyd.post("cancel", project="shop", job=job)["prevstate"] == "running"
    daemon.post(f"/jobs/{job}/resume").ok()
    daemon.wait(job)
    assert daemon.items(job) == [{"mark": "fixed"}]


def test_what_a_spider_writes_outlasts_its_version(scrapyd, shop):
    writer = """
        class Writer(netweir.Spider):
            start_urls = [SITE]
            settings = netweir.Settings(warc="pages.warc")
            def parse(self, page):
                with open("runs.txt", "a") as file:
                    file.write("ran\\n")
                yield {"a": 1}
    """
    for version in "12":
        scrapyd.deploy(egg_of(shop, writer=writer), version)
        scrapyd.items("Writer")
    scrapyd.post("delproject", project="shop")
    home = scrapyd.server.data / "projects/shop"
    assert (home / "runs.txt").read_text() == "ran\nran\n"
    assert (home / "pages.warc").stat().st_size


def test_an_egg_runs_in_place_of_a_folder_of_the_same_name(serve, shop):
    scrapyd = Scrapyd(serve("--allow-deploy", marked=MARKED.replace("MARK", "folder")))
    assert "folder" in scrapyd.post("delproject", project="shop")["message"]
    scrapyd.deploy(marked(shop, "egg"), "1")
    assert running(scrapyd) == "egg" and "in place of its folder" in scrapyd.server.output
    scrapyd.post("delproject", project="shop")
    assert running(scrapyd) == "folder"


def test_a_stored_egg_that_no_longer_loads_costs_only_its_project(serve, shop):
    scrapyd = Scrapyd(daemon := serve("--allow-deploy", env={"NEEDED": "1"}))
    fragile = "import os; os.environ['NEEDED']\nclass Fragile(netweir.Spider): pass"
    scrapyd.deploy(egg_of(shop, fragile=fragile), "1", project="other")
    scrapyd.deploy(marked(shop, "good"), "1")
    daemon.stop()
    del daemon.env["NEEDED"]
    daemon.start()
    assert running(scrapyd) == "good"
    assert "NEEDED" in scrapyd.get("listspiders", project="other")["message"]
    assert "NEEDED" in scrapyd.post("schedule", project="other", spider="Fragile")["message"]


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, database):
    """A daemon with one good version, which every refusal must leave running."""
    with Site() as site:
        site["*"] = "page"
        folder = tmp_path_factory.mktemp("deployed")
        scrapyd = Scrapyd(Daemon(folder, "--allow-deploy", db=database.fresh()))
        try:
            scrapyd.deploy(marked(site, "good"), "1")
            yield scrapyd
        finally:
            scrapyd.server.stop(signal.SIGKILL)


def link():
    entry = zipfile.ZipInfo("spiders")
    entry.external_attr = 0o120777 << 16
    return zipped({entry: "../..", "spiders/escaped": "x"})


def claiming(size):
    """An egg whose one file of a megabyte claims to be of another size."""
    real = struct.pack("<I", 1 << 20)
    return zipped({"zeros": bytes(1 << 20)}).replace(real, struct.pack("<I", size))


GOOD = "import netweir\nclass Good(netweir.Spider): pass\n"
BAD_EGGS = {
    "text": (lambda: b"dist/shop.egg", "egg is not a ZIP file"),
    "cut short": (lambda: zipped({"spiders/a.py": GOOD})[:-30], "egg is not a ZIP file"),
    "corrupt": (
        lambda: zipped({zipfile.ZipInfo("spiders/a.py"): GOOD}).replace(b"Good", b"Evil"),
        "cannot be unpacked",
    ),
    "one file broken": (
        lambda: zipped({"spiders/a.py": GOOD, "spiders/b.py": "def ("}),
        "RunnerError: spiders/b.py",
    ),
    "exits": (lambda: zipped({"spiders/a.py": "import os; os._exit(3)"}), "RunnerError"),
    "no spider": (lambda: zipped({"README": "hello"}), "no spider"),
    "climbs": (lambda: zipped({"spiders/a.py": GOOD, "../../../escaped": "x"}), "leads out"),
    "link": (link, "is a link"),
    "bomb": (lambda: claiming(1 << 30), "more than 512 MiB"),
    "bomb that lies": (lambda: claiming(10), "zeros"),
    "deep": (lambda: zipped({"a/" * 40 + "b": ""}), "32 deep"),
    "countless": (lambda: zipped(dict.fromkeys(map(str, range(50_001)), "")), "50000 files"),
}


@pytest.mark.parametrize("case", BAD_EGGS)
def test_a_bad_egg_is_refused_and_leaves_the_version_of_its_name(deployed, case):
    make, cause = BAD_EGGS[case]
    reply = deployed.upload(make(), "1")
    assert reply.status_code == 400 and reply.json()["status"] == "error"
    assert cause in reply.json()["message"]
    assert versions(deployed) == ["1"] and running(deployed) == "good"
    assert not [*deployed.server.folder.rglob("escaped")]


def test_an_absolute_path_in_an_egg_is_refused(deployed, tmp_path):
    egg = zipped({"spiders/a.py": GOOD, zipfile.ZipInfo(f"{tmp_path}/escaped"): "x"})
    assert "leads out" in deployed.upload(egg, "2").json()["message"]
    assert not (tmp_path / "escaped").exists()


def test_an_egg_over_the_limit_is_refused_whether_or_not_it_says_so(deployed):
    with closing(http.client.HTTPConnection("127.0.0.1", deployed.server.port)) as connection:
        connection.request("POST", "/addversion.json", headers={"Content-Length": str(65 << 20)})
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["message"]) == (413, "egg is larger than 64 MiB")
    reply = deployed.upload(bytes((64 << 20) + 1), "2")
    assert (reply.status_code, reply.json()["message"]) == (413, "egg is larger than 64 MiB")
    assert running(deployed) == "good"


@pytest.mark.parametrize("name", ["..", ".", "../../escaped", "a/b", "", "a\0b", "a\nb", "x" * 300])
def test_a_name_that_is_no_folder_is_refused(deployed, name):
    assert deployed.upload(zipped({"spiders/a.py": GOOD}), "1", name).status_code == 400
    assert deployed.get("listprojects")["projects"] == ["shop"]
    assert [path.name for path in (deployed.server.data / "projects").iterdir()] == ["shop"]
    assert not [*deployed.server.folder.rglob("escaped")]
