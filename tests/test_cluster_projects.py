"""Eggs and saved spiders reach every node, and what stays on one node misleads no job."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.editor import LOOPBACK, ask, opened, sample, stock
from support.project import Project, wait_until
from support.scrapy_project import ENV, ScrapyProject
from support.scrapyd import Scrapyd
from test_deploys import marked, running, versions
from test_scrapy_service import SPIDERS, paths


def served(node):
    return [spider["name"] for spider in node.get("/spiders").ok()["spiders"]]


def mark_of(node, site):
    reply = node.parse("marked", f"{site.url}/first", depth=2)
    return reply.status == 200 and reply.json["items"][0]["mark"]


def test_an_egg_is_run_by_another_node_as_soon_as_it_is_deployed(cluster, shop):
    first, second = (Scrapyd(cluster("--allow-deploy")) for _ in range(2))
    first.server.post("/drain").ok()
    for mark in "abc":
        first.deploy(marked(shop, mark), mark)
        assert running(second) == mark
    first.deploy(marked(shop, "d"), "d")
    assert second.server.items(second.server.crawl("marked")["id"]) == [{"mark": "d"}]
    first.deploy(marked(shop, "e"), "e")
    assert running(first) == "e"

    late = cluster("--allow-deploy")
    assert mark_of(late, shop) == "e"
    assert second.post("delversion", project="shop", version="e")["status"] == "ok"
    wait_until(lambda: mark_of(late, shop) == "d", 20)
    assert first.post("delproject", project="shop")["status"] == "ok"
    assert second.get("listprojects")["projects"] == []
    wait_until(lambda: served(late) == [], 20)


def test_deploys_at_the_same_time_end_alike_on_every_node(cluster, shop):
    nodes = [Scrapyd(cluster("--allow-deploy")) for _ in range(2)]

    def deploy(number):
        nodes[number % 2].deploy(marked(shop, f"v{number % 3}"), f"v{number % 3}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(deploy, range(6)))
    order = versions(nodes[0])
    assert sorted(order) == ["v0", "v1", "v2"]
    wait_until(lambda: all(mark_of(node.server, shop) == order[-1] for node in nodes), 20)


def test_a_node_that_was_cut_off_catches_up(cluster, shop):
    first, second = Scrapyd(cluster("--allow-deploy")), cluster("--allow-deploy")
    second.process.send_signal(signal.SIGSTOP)
    second.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    wait_until(lambda: first.upload(marked(shop, "a"), "a").json()["status"] == "ok")
    second.process.send_signal(signal.SIGCONT)
    wait_until(lambda: b'"marked"' in second.get("/spiders").body, 20)


def test_a_job_that_is_taken_over_keeps_its_version(cluster, shop):
    gate = threading.Event()
    shop["/second"] = lambda _: gate.wait() and "page"
    first = Scrapyd(cluster("--allow-deploy", "--node-timeout", "2"))
    first.deploy(marked(shop, "old"), "1")
    job = first.schedule("marked")
    wait_until(lambda: "/second" in shop.paths)
    second = Scrapyd(cluster("--allow-deploy"))
    second.deploy(marked(shop, "new"), "1")
    first.server.stop(signal.SIGKILL)
    gate.set()
    assert second.server.wait(job)["state"] == "finished"
    assert second.server.items(job) == [{"mark": "old"}] and running(second) == "new"


@pytest.fixture
def editor(cluster, site, tmp_path):
    """Starts a node that has its own folder of the project, with these files."""
    stock(site)

    def start(name, **files):
        project = Project(tmp_path / name / "shop", site)
        for file, source in files.items():
            project.write(f"{file}.py", source)
        node = cluster("--project", project.root, *LOOPBACK)
        node.file = project.root / "spiders/books.py"
        return node

    return start


def save(node, site, replaces=None, **marks):
    draft = {"name": "books", "samples": [sample(f"{site.url}/books/emma", **marks)]}
    return ask(node, "save", draft, {"replaces": replaces})


def fields(node, site):
    reply = node.parse("books", f"{site.url}/books/dracula")
    return reply.status == 200 and reply.json["items"][0].keys() - {"url"}


def test_a_saved_spider_reaches_every_node_with_what_its_pages_taught(editor, site):
    first, second = editor("first"), editor("second")
    save(first, site, title="Emma").ok()
    wait_until(lambda: fields(second, site) == {"title"}, 20)
    version = opened(second, "books")["version"]
    save(second, site, version, title="Emma", author="Jane Austen").ok()
    wait_until(lambda: fields(first, site) == {"title", "author"}, 20)
    assert "changed" in save(first, site, version, name="Emma").problem(409)

    site["/books/emma"] = "<h1>Sold out</h1>"
    late = editor("late")
    wait_until(lambda: fields(late, site) == {"title", "author"}, 20)
    assert late.file.read_text() == first.file.read_text()


def test_a_nodes_own_file_is_never_written_over(editor, site):
    first, edited = editor("first"), editor("edited")
    mine = "class Mine(netweir.Spider): name = 'books'"
    clashing, renamed = editor("clashing", books=mine), editor("renamed", other=mine)
    version = save(first, site, title="Emma").ok()["version"]
    wait_until(lambda: served(edited) == ["books"], 20)
    by_hand = edited.file.read_text().replace('"title"', '"name"')
    edited.file.write_text(by_hand)
    save(first, site, version, author="Jane Austen").ok()
    for node, why in [(edited, "of its own"), (clashing, "of its own"), (renamed, "another file")]:
        wait_until(lambda: why in node.output, 20)  # noqa: B023
    assert edited.file.read_text() == by_hand and mine in clashing.file.read_text()
    assert not renamed.file.exists()

    # Nor does an edit that began from an older version undo the newer one.
    stale = save(edited, site, opened(edited, "books")["version"], title="Emma")
    assert "another node" in stale.problem(409) and edited.file.read_text() == by_hand
    edited.stop()
    edited.file.unlink()
    edited.start()
    wait_until(lambda: fields(edited, site) == {"author"}, 20)


def test_of_two_saves_under_one_name_one_is_refused(editor, site):
    nodes, marks = [editor("first"), editor("second")], [{"title": "Emma"}, {"name": "Emma"}]
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda node, own: save(node, site, **own).status, nodes, marks)
        assert sorted(replies) == [200, 409]
    wait_until(lambda: all(node.file.exists() for node in nodes), 20)
    assert nodes[0].file.read_text() == nodes[1].file.read_text()


def test_a_saved_spider_is_written_only_among_the_projects_spiders(editor, site, tmp_path):
    node, outside = editor("node"), tmp_path / "outside"
    outside.mkdir()
    (node.file.parent / "link").symlink_to(outside)
    files = ["../../outside/a.py", f"{outside}/b.py", "spiders/link/c.py", "d.py", "spiders/e.pth"]
    for number, file in enumerate(files):
        row = "INSERT INTO saved_spiders VALUES ('shop', ?, ?, 'v', '', '', '')"
        node.sql(row, f"spider{number}", file)
    node.stop()
    node.start()
    wait_until(lambda: node.output.count("not in the project's folder") == len(files))
    assert not any(outside.iterdir())

    save(node, site, title="Emma").ok()
    node.call("DELETE", "/saved-spiders/books?project=other").problem(404)
    assert node.call("DELETE", "/saved-spiders/books").status == 204
    node.file.unlink()
    node.stop()
    node.start()
    wait_until(lambda: "Project shop: no spiders" in node.output)


def test_a_job_whose_jobdir_stayed_on_another_node_gives_each_item_once(cluster, shop, tmp_path):
    own = ScrapyProject(tmp_path / "first/scrapy-shop", shop)
    own.write("more.py", SPIDERS)
    own.add("settings.py", "JOBDIR = 'queue'\nDOWNLOAD_DELAY = 0.1")
    copy = shutil.copytree(own.root, tmp_path / "second/scrapy-shop")
    shop["/page/40"] = "<h1>/page/40</h1>"
    first = cluster("--project", own.root, env=ENV)
    job = first.submit("chain")
    wait_until(lambda: len(first.items(job)) > 2)
    first.stop()
    reached = len(shop.paths)
    second = cluster("--project", copy, env=ENV)
    wait_until(lambda: len(shop.paths) > 2 * reached + 3)
    second.stop()
    assert "/page/40" not in shop.paths
    first.start()
    assert first.wait(job)["state"] == "finished"
    assert paths(first.items(job)) == [f"/page/{n}" for n in range(1, 41)]
