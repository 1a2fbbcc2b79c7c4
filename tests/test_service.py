"""`netweir serve`: starting, projects, who may call, and the shape of errors."""

import base64
import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support.build import MODULE_PATH, NETWEIR, ROOT
from support.daemon import descendants
from support.project import Project, wait_until

SPIDER = '''
    import os, sys

    class Books(netweir.Spider):
        """Reads books.

        At length.
        """

        name = "books"
        start_urls = [SITE + "/page/1"]
        allowed_domains = ["127.0.0.1"]

        def parse(self, page):
            import helper
            yield {"cwd": os.getcwd(), "helper": helper.VALUE, "wave": "wave" in sys.modules}
'''


@pytest.fixture
def daemon(serve):
    return serve(books=SPIDER, helper="VALUE = 1")


def test_spiders_are_listed(daemon):
    books = {
        "project": "shop",
        "name": "books",
        "file": "spiders/books.py",
        "description": "Reads books.",
        "allowed_domains": ["127.0.0.1"],
        "kind": "netweir",
        "callbacks": ["parse"],
    }
    assert daemon.get("/spiders").ok() == {"spiders": [books], "routes": [], "errors": []}


def test_a_file_that_does_not_load_costs_only_its_own_spiders(serve):
    daemon = serve(
        a_crashes="import os; os.kill(os.getpid(), 9)",
        a_exits="import os; os._exit(4)",
        a_hangs="while True: pass",
        a_prints="print('x' * 1_000_000)",
        a_raises="\n1 / 0",
        a_syntax="def broken(:",
        books=SPIDER,
        helper="VALUE = 1",
    )
    assert daemon.get("/healthz").ok() == {"status": "ok"}
    listed = daemon.get("/spiders").ok()
    assert [spider["name"] for spider in listed["spiders"]] == ["books"]
    errors = {Path(error["file"]).stem: error["message"] for error in listed["errors"]}
    causes = {
        "a_crashes": "SIGKILL",
        "a_exits": "status 4",
        "a_hangs": "more than 20 s",
        "a_raises": "line 3: ZeroDivisionError",
        "a_syntax": "line 2: SyntaxError",
    }
    assert errors.keys() == causes.keys()
    assert all(cause in errors[name] for name, cause in causes.items()), errors
    assert "SyntaxError" in daemon.post("/crawl", {"spider": "a_syntax"}).problem(404)
    assert daemon.crawl("books")["state"] == "finished"


def test_jobs_run_in_the_projects_root_with_the_preloaded_modules(serve, project):
    daemon = serve("--preload", "wave", books=SPIDER, helper="VALUE = 1")
    items = daemon.items(daemon.crawl("books")["id"])
    assert items == [{"cwd": str(project.root), "helper": 1, "wave": True}]


def test_projects_are_kept_apart_and_named_when_they_share_a_spider(serve, shop, tmp_path):
    other = Project(tmp_path / "elsewhere", shop)
    other.write("books.py", SPIDER)
    other.write("helper.py", "VALUE = 2")
    daemon = serve("--project", f"news={other.root}/spiders", books=SPIDER, helper="VALUE = 1")
    assert "`project`" in daemon.post("/crawl", {"spider": "books"}).problem(400)
    assert "`spider`" in daemon.get("/parse", url=f"{shop.url}/page/1").problem(400)
    for project, value in [("shop", 1), ("news", 2)]:
        assert daemon.items(daemon.crawl("books", project=project)["id"])[0]["helper"] == value
        reply = daemon.get("/parse", url=f"{shop.url}/page/1", project=project)
        assert reply.ok()["items"][0]["helper"] == value
        assert len(daemon.get("/spiders", project=project).ok()["spiders"]) == 1


def test_the_python_package_serves_as_the_binary_does(serve, shop):
    program, env = [sys.executable, "-m", "netweir"], {"PYTHONPATH": str(MODULE_PATH)}
    daemon = serve(program=program, env=env, books=SPIDER, helper="VALUE = 1")
    assert daemon.items(daemon.crawl("books")["id"])[0]["helper"] == 1
    assert daemon.parse("books", f"{shop.url}/page/1").ok()["items"][0]["helper"] == 1
    assert daemon.stop(signal.SIGINT) == 130 and "Traceback" not in daemon.output


def test_jobs_and_calls_leave_no_descriptor_open(serve, shop):
    daemon = serve("--realtime-workers", "1", books=SPIDER, helper="VALUE = 1")

    def work(times):
        for _ in range(times):
            daemon.crawl("books", settings={"throttle": False})
            daemon.parse("books", f"{shop.url}/page/1").ok()
        wait_until(lambda: len(daemon.workers) == 1)
        family = [daemon.process.pid, *descendants(daemon.process.pid)]
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in family)

    # The database may open a few more readers.
    assert work(3) + 15 > work(30)


def test_every_port_serves(serve):
    daemon = serve("--port", "0", books=SPIDER)
    wait_until(lambda: len(set(daemon.ports)) == 2)
    for port in daemon.ports:
        daemon.port = port
        daemon.get("/healthz").ok()


def test_a_wrong_start_gets_one_message_that_names_the_cause(project, tmp_path):
    def refusal(*flags, cwd=project.root, **env):
        ran = project.run("serve", *flags, cwd=cwd, env={"NETWEIR_PORT": "0", **env})
        assert ran.stderr.count("\n") == 1, ran.stderr
        return ran.status, ran.stderr

    status, message = refusal(cwd=tmp_path)
    assert status == 2 and "--project" in message
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for flags, wanted, cause in [
            (["--project", "missing"], 2, "missing"),
            (["--project", ".", "--project", "spiders"], 2, "NAME=PATH"),
            (["--bind", "0.0.0.0"], 2, "NETWEIR_TOKEN"),
            (["--max-jobs", "0"], 2, "--max-jobs"),
            (["--allow-address", "intranet"], 2, "10.0.0.0/8"),
            (["--allow-setting", "verfy"], 2, 'did you mean "verify"'),
            (["--allow-origin", "app.test"], 2, "https://app.example"),
            (["--preload", "no_such_module"], 1, "no_such_module"),
            (["--port", port], 1, port),
        ]:
            status, message = refusal(*flags)
            assert status == wanted and cause in message, (flags, message)
    assert "--max-jobs" in refusal(NETWEIR_MAX_JOBS="many")[1]


def test_the_data_folder_is_private_and_serves_one_daemon(daemon, project):
    daemon.crawl("books")
    for path in (daemon.data, *daemon.data.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    second = project.run("serve", "--port", "0", "--dir", daemon.data)
    assert second.status == 1 and "another netweir serve" in second.stderr


def test_a_token_is_needed_everywhere_but_at_healthz(serve):
    daemon = serve(books=SPIDER, env={"NETWEIR_TOKEN": "open:sesame"})

    def basic(pair):
        return "Basic " + base64.b64encode(pair.encode()).decode()

    for path in ("/spiders", "/jobs", "/parse", "/openapi.yaml", "/nowhere"):
        reply = daemon.get(path)
        assert reply.problem(401) and "Basic" in reply.headers["WWW-Authenticate"]
    assert daemon.post("/crawl", {"spider": "books"}).problem(401)
    from_script = daemon.get("/spiders", {"Sec-Fetch-Site": "same-origin"})
    assert from_script.problem(401) and "WWW-Authenticate" not in from_script.headers
    for wrong in ("Bearer open", "Bearer ", "open:sesame", "Basic !", basic("open:sesame")):
        assert daemon.get("/spiders", {"Authorization": wrong}).problem(401)
    for right in ("Bearer open:sesame", "bearer open:sesame", basic("any:open:sesame")):
        daemon.get("/spiders", {"Authorization": right, "Host": "crawler.test"}).ok()
    daemon.get("/healthz").ok()


def test_without_a_token_the_host_must_be_loopback(daemon):
    assert "NETWEIR_TOKEN" in daemon.get("/spiders", {"Host": "rebound.test:6800"}).problem(403)
    daemon.get("/spiders", {"Host": "localhost:6800"}).ok()


def test_another_sites_page_cannot_call(daemon, shop):
    for headers in [
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": shop.url},
        {"Referer": "https://other.test/page"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert "--allow-origin" in daemon.post("/crawl", {"spider": "books"}, headers).problem(403)
        assert daemon.get("/parse", headers, url=f"{shop.url}/page/1").problem(403)
    assert shop.paths == []
    for headers in [
        {"Origin": f"http://127.0.0.1:{daemon.port}"},
        {"Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none"},
    ]:
        daemon.get("/spiders", headers).ok()


def test_an_allowed_origin_can_call_and_read_the_reply(serve):
    env = {"NETWEIR_ALLOW_ORIGIN": "https://a.test,https://b.test/", "NETWEIR_TOKEN": "sesame"}
    daemon = serve(books=SPIDER, env=env)
    page = {"Origin": "https://b.test", "Sec-Fetch-Site": "cross-site"}
    asking = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = daemon.call("OPTIONS", "/spiders", headers={**page, **asking})
    assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (
        200,
        "authorization",
    )
    daemon.headers["Authorization"] = "Bearer sesame"
    reply = daemon.get("/spiders", page)
    assert reply.ok() and reply.headers["Access-Control-Allow-Origin"] == "https://b.test"
    assert daemon.get("/spiders", {**page, "Origin": "https://c.test"}).problem(403)


def test_every_error_is_a_problem_document(daemon):
    deep = '{"spider": "books", "args": {"a": ' + "[" * 100_000
    for method, path, body, status, cause in [
        ("GET", "/nowhere", None, 404, "/nowhere"),
        ("GET", "/crawl", None, 405, "GET"),
        ("DELETE", "/parse", None, 405, "DELETE"),
        ("GET", "/jobs/none", None, 404, "none"),
        ("GET", "/jobs/none/items", None, 404, "none"),
        ("GET", "/jobs/none/log", None, 404, "none"),
        ("POST", "/jobs/none/cancel", None, 404, "none"),
        ("GET", "/jobs/%ff", None, 400, "UTF-8"),
        ("GET", "/jobs?state=done", None, 400, "finished"),
        ("GET", "/jobs?limit=0", None, 400, "limit"),
        ("GET", "/jobs?sort=id", None, 400, "sort"),
        ("GET", "/jobs/none?wait=NaN", None, 400, "wait"),
        ("GET", "/jobs/none/items?offset=-1", None, 400, "offset"),
        ("POST", "/crawl?wait=-1", '{"spider": "books"}', 400, "wait"),
        ("POST", "/crawl", "", 400, "JSON object"),
        ("POST", "/crawl", "spider=books", 400, "JSON object"),
        ("POST", "/crawl", '["books"]', 400, "JSON object"),
        ("POST", "/crawl", '{"spider": "books"', 400, "line 1"),
        ("POST", "/crawl", '{"spider": "books"} x', 400, "trailing"),
        ("POST", "/crawl", deep, 400, "recursion"),
    ]:
        assert cause in daemon.call(method, path, body).problem(status), (method, path)
    assert daemon.get("/crawl").headers["Allow"] == "POST"
    assert daemon.get("/jobs").ok()["jobs"] == []


def test_a_body_may_be_ten_mib_and_no_more(daemon):
    body = '{"spider": "books"}'.ljust(10 << 20).encode()
    daemon.post("/crawl", body).ok(202)
    announced = {"Content-Length": str(len(body) + 1)}
    assert "10 MiB" in daemon.post("/crawl", None, announced).problem(413)
    # Without its last chunk, so that the refusal finds nothing left to be sent.
    chunk = b"%x\r\n%s " % (len(body) + 1, body)
    assert "10 MiB" in daemon.post("/crawl", chunk, {"Transfer-Encoding": "chunked"}).problem(413)


def test_the_specification_is_served(daemon):
    assert daemon.get("/openapi.yaml").body == (ROOT / "openapi.yaml").read_bytes()


def test_the_docs_name_every_flag():
    shown = subprocess.check_output([NETWEIR, "serve", "--help"], text=True)
    flags = set(re.findall(r"^ +(--[a-z-]+)", shown, re.MULTILINE))
    documented = re.findall(r"^\| `(--[a-z-]+)", (ROOT / "docs/service.md").read_text(), re.M)
    assert flags == set(documented)


@pytest.fixture
def demo(serve):
    daemon = serve("--demo")
    wait_until(lambda: "/spiders'" in daemon.output)
    return daemon


def paste(line, **env):
    script = line.replace("curl ", "curl -sS --fail-with-body --noproxy '*' ", 1)
    return subprocess.check_output(["sh", "-c", script], text=True, env={**os.environ, **env})


def test_the_demos_commands_work_when_pasted(demo):
    job, items, log, parsed, spiders = map(paste, re.findall(r"^  (curl .*)", demo.output, re.M))
    assert json.loads(job)["state"] == "finished"
    assert len(items.splitlines()) == 9 and "Émile Zola" in items
    assert "9 items" in log
    assert json.loads(parsed)["items"][0]["price"] == 7.5
    names = [spider["name"] for spider in json.loads(spiders)["spiders"]]
    assert names == ["books", "catalogue", "mapped", "news", "prices", "sampled", "stock"]


def test_each_example_spider_reads_the_whole_shop(demo):
    for spider, item in [
        ("catalogue", {"title": "Dracula", "price": 6.99, "upc": "WB-1002"}),
        ("mapped", {"title": "Germinal", "author": "Émile Zola"}),
        ("news", {"title": "Germinal", "author": "Émile Zola"}),
        ("prices", {"upc": "WB-1002", "title": "Dracula", "price": 6.99}),
        ("stock", {"title": "Dracula", "in_stock": 3, "to_order": 2}),
    ]:
        items = demo.items(demo.crawl(spider)["id"])
        assert len(items) == 9 and item in items


def test_the_examples_in_the_api_docs_work(demo):
    shop = re.search(r"The shop is at (\S+)", demo.output)[1]
    text = (ROOT / "docs/api.md").read_text().replace(":6800", f":{demo.port}")
    lines = re.findall(r"^curl .*", text, re.MULTILINE)
    job, items, jobs, rules, called, streamed, events = (paste(line, SHOP=shop) for line in lines)
    assert (json.loads(job)["stats"]["items"], len(items.splitlines())) == (3, 2)
    assert [each["id"] for each in json.loads(jobs)["jobs"]] == ["cheap"]
    assert len(json.loads(rules)["items"]) == 3
    assert json.loads(called)["items"] == [{"title": "Emma", "in_stock": 12, "to_order": 0}]
    assert len(streamed.splitlines()) == events.count("event: item\n") == 9
