"""Unchanged Scrapy projects in the service: jobs, realtime calls, and what callers may do."""

import contextlib
import http.client
import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.daemon import Daemon
from support.project import wait_until
from support.scrapy_project import BOOKS, ENV, ScrapyProject
from support.scrapyd import Scrapyd
from support.site import Reply, Site, links, redirect

SPIDERS = """
    import os, time

    class Chain(scrapy.Spider):
        name, start_urls = "chain", [SITE + "/page/1"]
        def parse(self, response, **given):
            yield {"path": response.css("h1::text").get(), **given}
            yield from response.follow_all(css="a")
        def closed(self, reason):
            print("closed with", reason)

    class Steered(Chain):
        name = "steered"
        async def start(self):
            yield scrapy.Request(self.url, meta={"proxy": getattr(self, "proxy", None)})

    class Raising(Chain):
        name = "raising"
        def parse(self, response):
            self.logger.warning("with %s, %s", getattr(self, "token", ""), self.settings["API_KEY"])
            print(self.settings["API_KEY"])
            raise KeyError("price")

    class Unbuilt(Chain):
        name = "unbuilt"
        def __init__(self, need):
            raise ValueError("it needs more")

    class Unstarted(Chain):
        name = "unstarted"
        async def start(self):
            yield scrapy.Request(SITE + "/book/1")
            raise ValueError("no more")

    class Stuck(Chain):
        name = "stuck"
        def parse(self, response):
            time.sleep(60)

    class Crashing(Chain):
        name = "crashing"
        def parse(self, response):
            if response.url.endswith("/3"):
                time.sleep(0.5)
                os.abort()
            yield from super().parse(response)

    class Leaving(Chain):
        name = "leaving"
        def parse(self, response):
            raise SystemExit(3)

    class Flood(Chain):
        name = "flood"
        custom_settings = {"LOG_LEVEL": "INFO"}
        def parse(self, response):
            for number in range(10**9):
                open(self.note, "w").write(str(number))
                yield {"text": "x" * 100_000}

    class Fenced(Chain):
        name, allowed_domains = "fenced", ["127.0.0.1"]
        def modify_realtime_request(self, request):
            return request.replace(cb_kwargs={"flags": request.flags, "n": request.meta.get("n")})
        def lost(self, failure):
            yield {"lost": failure.value.response.status}

    class Census(Chain):
        name = "census"
        def parse(self, response):
            import gc
            gc.collect()
            yield {"crawlers": sum(type(each) is type(self.crawler) for each in gc.get_objects())}

    class Pageless(scrapy.Spider):
        name = "pageless"
        custom_settings = {"LOG_FILE": "logs/pageless.log"}
        async def start(self):
            yield {"state": getattr(self, "state", None)}

    class Given(Chain):
        name = "given"
        def __init__(self, start_urls, **others):
            self.start_urls = start_urls.split(",")
            self.allowed_domains = others.pop("allowed_domains", "").split()

    class Local(scrapy.Spider):
        name, start_urls = "local", ["data:,own"]
        def parse(self, response):
            yield {"text": response.text}
            yield scrapy.Request("file://" + __file__)
"""


def page(visit):
    folder, _, number = visit.path.rpartition("/")
    return f"<h1>{visit.path}</h1>{links(*[int(number) + 1] if folder == '/page' else [])}"


@pytest.fixture(scope="module")
def served(tmp_path_factory, database):
    folder = tmp_path_factory.mktemp("scrapy")
    with Site() as site:
        site["*"] = page
        project = ScrapyProject(folder / "shop", site)
        project.write("more.py", SPIDERS)
        project.add("settings.py", "API_KEY = 'project-secret'")
        daemon = Daemon(folder / "daemon", "--project", project.root, env=ENV, db=database.fresh())
        yield daemon, site
        daemon.stop(signal.SIGKILL)


@pytest.fixture
def daemon(served):
    return served[0]


@pytest.fixture
def home(served):
    return served[1]


@pytest.fixture
def own_project(tmp_path, shop):
    project = ScrapyProject(tmp_path / "scrapy-shop", shop)
    project.write("more.py", SPIDERS)
    return project


def paths(items):
    return [item["path"] for item in items]


def test_spiders_are_listed_with_their_kind_and_callbacks(daemon):
    listed = daemon.get("/spiders").ok()
    spiders = {each["name"]: each for each in listed["spiders"]}
    assert not listed["errors"]
    assert (spiders["books"]["kind"], spiders["ported"]["kind"]) == ("scrapy", "netweir")
    assert spiders["books"]["callbacks"] == ["parse_book"]
    assert spiders["chain"]["callbacks"] == ["parse"]


def test_a_job_has_its_items_log_and_both_kinds_of_stats(daemon):
    job = daemon.crawl("books")
    assert (job["state"], job["finish_reason"]) == ("finished", "finished"), daemon.log(job["id"])
    assert sorted(daemon.items(job["id"]), key=lambda item: item["price"]) == BOOKS
    stats = job["stats"]
    assert (stats["pages"], stats["items"], stats["dropped"], stats["errors"]) == (5, 3, 1, 0)
    assert stats["custom"]["item_scraped_count"] == 3
    assert stats["custom"]["finish_reason"] == "finished"
    assert "INFO [scrapy.core.engine] Spider closed (finished)" in daemon.log(job["id"])
    assert daemon.items(daemon.crawl("ported")["id"]) == [{"title": "Book 1"}]


@pytest.mark.parametrize(
    ("spider", "fields", "error"),
    [
        ("raising", {}, "KeyError: 'price'"),
        ("unbuilt", {"args": {"need": 1}}, "more.py, line 28: ValueError: it needs more"),
        ("unbuilt", {}, "missing 1 required positional argument: 'need'"),
        ("leaving", {}, "SystemExit"),
        ("unstarted", {}, "start() raised ValueError: no more"),
        ("chain", {"start_urls": ["/blocked"]}, "blocked the request with status 403"),
        ("chain", {"start_urls": ["/gone"]}, "every page had an error status (404)"),
    ],
)
def test_a_job_that_did_not_do_its_work_fails_and_says_why(daemon, home, spider, fields, error):
    home["/blocked"], home["/gone"] = Reply(status=403), Reply(status=404)
    if "start_urls" in fields:
        fields = {"start_urls": [home.url + fields["start_urls"][0]]}
    job = daemon.crawl(spider, **fields)
    assert job["state"] == "failed" and error in job["error"]


@pytest.mark.parametrize(
    ("settings", "reason", "count"),
    [
        ({"max_items": 3}, "max_items", 3),
        ({"max_pages": 2}, "max_pages", 2),
        ({"max_depth": 1}, "finished", 2),
        ({"max_depth": 0}, "finished", 1),
        ({"DEPTH_LIMIT": "2"}, "finished", 3),
        ({"max_time": 1}, "max_time", None),
        ({"CLOSESPIDER_ITEMCOUNT": 2}, "closespider_itemcount", None),
    ],
)
def test_our_limits_and_scrapys_end_a_job(daemon, settings, reason, count):
    job = daemon.crawl("chain", settings=settings)
    assert job["finish_reason"] == reason, job
    assert count in (None, len(daemon.items(job["id"])))


def test_a_job_can_be_cancelled_but_not_paused(daemon):
    job_id = daemon.submit("chain", settings={"DOWNLOAD_DELAY": 0.05})
    wait_until(lambda: daemon.items(job_id))
    assert "Scrapy keeps its own queue" in daemon.post(f"/jobs/{job_id}/pause").problem(409)
    daemon.post(f"/jobs/{job_id}/cancel").ok()
    job = daemon.wait(job_id)
    assert job["state"] == "cancelled"
    assert len(daemon.items(job_id)) == job["stats"]["custom"]["item_scraped_count"]
    wait_until(lambda: "closed with cancelled" in daemon.log(job_id))


def test_secrets_of_callers_and_of_the_project_stay_out_of_the_log(daemon):
    job = daemon.crawl("raising", args={"token": "caller-secret"})
    log = daemon.log(job["id"])
    assert "with ***, ***" in log and "[output] ***" in log
    assert "-secret" not in log + json.dumps(job)


def test_a_job_that_always_dies_fails_and_has_each_item_once(daemon):
    job = daemon.crawl("crashing")
    assert (job["state"], job["finish_reason"], job["attempts"]) == ("failed", "crashed", 3)
    assert paths(daemon.items(job["id"])) == ["/page/1", "/page/2"]


def test_a_stuck_callback_costs_its_worker(daemon):
    job = daemon.crawl("stuck", settings={"callback_timeout": 0.3})
    assert job["state"] == "failed" and "callback_timeout" in job["error"]


def hold_at(site, path):
    """The page waits for a turn, and has no link."""
    turns = threading.Semaphore(0)
    site[path] = lambda _: turns.acquire(timeout=60) and f"<h1>{path}</h1>"
    return turns


@pytest.mark.parametrize("loss", ["worker", "daemon", "restart"])
def test_a_lost_attempts_items_are_shown_until_the_next_has_ended(serve, own_project, shop, loss):
    daemon = serve("--project", own_project.root, env=ENV)
    turns = hold_at(shop, "/page/3")
    job_id = daemon.submit("chain")
    wait_until(lambda: len(daemon.items(job_id)) == 2 and "/page/3" in shop.paths)
    shop["/page/1"] = "<h1>changed</h1>" + links(2)
    if loss == "worker":
        os.kill(daemon.workers[-1], signal.SIGKILL)
    else:
        daemon.stop(signal.SIGKILL if loss == "daemon" else signal.SIGTERM)
        daemon.start()
    wait_until(lambda: daemon.log(job_id).count("{'path': '/page/2'}") == 2)
    assert paths(daemon.items(job_id)) == ["/page/1", "/page/2"]
    follower = daemon.send("GET", f"/jobs/{job_id}/items?follow=true").getresponse()
    follower.readline(), follower.readline()
    listener = daemon.send("GET", f"/jobs/{job_id}/events").getresponse()
    while listener.readline() != b"event: item\n":
        pass
    turns.release(2)
    job = daemon.wait(job_id)
    assert (job["state"], job["stats"]["items"]) == ("finished", 3)
    assert paths(daemon.items(job_id)) == ["changed", "/page/2", "/page/3"]
    with pytest.raises(http.client.IncompleteRead):
        follower.read()
    assert follower.headers["Netweir-Edition"] == "1"
    for counted in ({}, {"edition": 1}):
        assert "edition=2" in daemon.get(f"/jobs/{job_id}/items", offset=2, **counted).problem(409)
    assert paths(daemon.items(job_id, offset=2, edition=2)) == ["/page/3"]
    file = daemon.get(f"/items/scrapy-shop/chain/{job_id}.jl", {"Range": "bytes=9-"})
    assert (file.status, file.body.count(b"path")) == (200, 3)
    for stream in (listener.read(), events_after(daemon, job_id, "2-0")):
        _, replacement = stream.split(b"event: reset")
        assert re.findall(rb'event: item\n.*\n.*"path":"(.*)"', replacement) == [
            b"changed",
            b"/page/2",
            b"/page/3",
        ]
    second = re.findall(rb"event: item\nid: (.*)", replacement)[1].decode()
    rest = events_after(daemon, job_id, second)
    assert b"event: reset" not in rest and rest.count(b"event: item") == 1


def test_items_that_nobody_read_are_replaced_unnoticed(serve, own_project, shop):
    daemon = serve("--project", own_project.root, env=ENV)
    turns = hold_at(shop, "/page/3")
    job_id = daemon.submit("chain")
    wait_until(lambda: daemon.job(job_id)["stats"]["items"] == 2 and "/page/3" in shop.paths)
    os.kill(daemon.workers[-1], signal.SIGKILL)
    turns.release(2)
    assert daemon.wait(job_id)["attempts"] == 2
    assert [paths(daemon.items(job_id, offset=n)) for n in (2, 3)] == [["/page/3"], []]


def test_min_items_ends_a_job_that_gives_too_few(daemon):
    job = daemon.crawl("chain", settings={"min_items": 10**6, "min_items_period": 0.2})
    assert job["finish_reason"] == "too_few_items"


def events_after(daemon, job_id, last):
    return daemon.get(f"/jobs/{job_id}/events", {"Last-Event-ID": last}).body


def test_a_spider_that_was_ported_does_not_repeat_a_jobs_items(serve, own_project, shop):
    file = own_project.write("moving.py", "from .more import Chain\nclass M(Chain): name = 'm'")
    daemon = serve("--project", own_project.root, env=ENV)
    turns = hold_at(shop, "/page/3")
    job_id = daemon.submit("m")
    wait_until(lambda: len(daemon.items(job_id)) == 2)
    daemon.post(f"/jobs/{job_id}/cancel").ok()
    file.write_text(file.with_name("ported.py").read_text().replace('"ported"', '"m"'))
    now = {"name": "m", "kind": "netweir"}.items()
    wait_until(lambda: any(now <= one.items() for one in daemon.get("/spiders").ok()["spiders"]))
    daemon.post(f"/jobs/{job_id}/resume").ok()
    assert "start a new job" in daemon.wait(job_id)["error"]
    assert paths(daemon.items(job_id)) == ["/page/1", "/page/2"]
    turns.release()


def test_an_attempt_that_is_cut_short_does_not_replace_a_longer_one(serve, own_project, shop):
    daemon = serve("--project", own_project.root, env=ENV)
    late = hold_at(shop, "/page/3")
    job_id = daemon.submit("chain")
    wait_until(lambda: len(daemon.items(job_id)) == 2)
    early = hold_at(shop, "/page/2")
    os.kill(daemon.workers[-1], signal.SIGKILL)
    wait_until(lambda: daemon.log(job_id).count("{'path': '/page/1'}") == 2)
    daemon.post(f"/jobs/{job_id}/cancel").ok()
    assert daemon.wait(job_id)["stats"]["items"] == 2
    assert paths(daemon.items(job_id)) == ["/page/1", "/page/2"]
    early.release(), late.release()


def test_with_a_jobdir_the_job_goes_on_and_keeps_its_earlier_items(serve, own_project, shop):
    own_project.add("settings.py", "JOBDIR = 'queue'\nDOWNLOAD_DELAY = 0.1")
    shop["/page/20"] = "<h1>/page/20</h1>"
    daemon = serve("--project", own_project.root, env=ENV)
    job_id = daemon.submit("chain")
    wait_until(lambda: len(daemon.items(job_id)) > 2)
    daemon.stop()
    assert "/page/20" not in shop.paths
    daemon.start()
    assert daemon.wait(job_id)["stats"]["items"] == 21
    # Scrapy asks for the start page in each run.
    assert sorted(paths(daemon.items(job_id))) == sorted(f"/page/{n}" for n in [1, *range(1, 21)])


@pytest.mark.parametrize("stops_first", [False, True])
def test_a_crash_does_not_leave_a_jobdir_that_skips_pages(serve, own_project, shop, stops_first):
    own_project.add("settings.py", "JOBDIR = 'queue'\nDOWNLOAD_DELAY = 0.1")
    daemon = serve("--project", own_project.root, env=ENV)
    turns = hold_at(shop, "/page/12")
    job_id = daemon.submit("chain")
    if stops_first:
        wait_until(lambda: daemon.items(job_id))
        daemon.stop()
        daemon.start()
    wait_until(lambda: "/page/12" in shop.paths)
    daemon.stop(signal.SIGKILL)
    turns.release(3)
    daemon.start()
    assert daemon.wait(job_id)["state"] == "finished"
    assert paths(daemon.items(job_id)) == [f"/page/{n}" for n in range(1, 13)]
    # What a finished crawl has seen still counts, as it does under Scrapy.
    assert paths(daemon.items(daemon.crawl("chain")["id"])) == ["/page/1"]


def test_a_project_with_a_src_layout_is_served_and_reloaded(serve, own_project, shop):
    (own_project.root / "src").mkdir()
    own_project.package = own_project.package.rename(own_project.root / "src/shop")
    daemon = serve("--project", own_project.root, env=ENV)
    for spider in ("page", "ported"):
        assert daemon.crawl(spider)["stats"]["items"] == 1
    own_project.write("late.py", "class Late(scrapy.Spider): name = 'late'")
    wait_until(lambda: b"src/shop/spiders/late.py" in daemon.get("/spiders").body)


def test_a_spider_whose_start_gives_the_items_needs_no_page(daemon):
    job = daemon.crawl("pageless", args={"state": "Ohio"})
    assert (job["state"], daemon.items(job["id"])) == ("finished", [{"state": "Ohio"}])


def test_log_file_gets_its_folder_and_as_under_scrapyd_is_overridden(daemon):
    daemon.crawl("pageless")
    file = daemon.folder.parent / "shop/logs/pageless.log"
    assert "Spider opened" in file.read_text()
    file.unlink()
    assert Scrapyd(daemon).items("pageless") and not file.exists()


def test_a_constructor_may_take_start_urls_and_the_address_rules_hold(daemon, home, other_site):
    job = daemon.crawl("given", args={"start_urls": f"{home.url}/a,{home.url}/b"})
    assert sorted(paths(daemon.items(job["id"]))) == ["/a", "/b"]
    args = {"start_urls": other_site.url, "allowed_domains": "127.0.0.1"}
    assert "--allow-address" in daemon.crawl("given", args=args)["error"]
    assert not other_site.visits


def test_an_edit_is_served_and_a_broken_one_is_not(serve, own_project, shop):
    daemon = serve("--project", own_project.root, env=ENV)

    def title():
        return daemon.parse("page", f"{shop.url}/book/1", pipelines=True).ok()["items"][0]["title"]

    assert title() == "BOOK 1"
    pipelines = own_project.package / "pipelines.py"
    pipelines.write_text(pipelines.read_text().replace("upper", "lower"))
    wait_until(lambda: title() == "book 1")
    own_project.add("pipelines.py", "def (")
    errors = wait_until(lambda: daemon.get("/spiders").ok()["errors"])
    assert "shop/pipelines.py, line" in errors[0]["message"]
    assert title() == "book 1"


def test_parse_gives_items_requests_and_drops(daemon, home):
    reply = daemon.parse("chain", f"{home.url}/page/1", depth=2, cb_kwargs={"n": 1}).ok()
    assert reply["items"] == [{"path": "/page/1", "n": 1}, {"path": "/page/2"}]
    assert [(r["url"], r["depth"]) for r in reply["requests"]] == [(f"{home.url}/page/3", 2)]
    reply = daemon.parse("books", home.url, depth=2, pipelines=True).ok()
    assert len(reply["items"]) == 3
    assert [each["reason"] for each in reply["dropped"]] == ["it has no price"]
    home["/moved"] = redirect("/page/1")
    reply = daemon.parse("chain", f"{home.url}/moved", depth=9, max_requests=2).ok()
    assert paths(reply["items"]) == ["/page/1", "/page/2"]


def test_parse_says_whose_fault_it_was(daemon, home):
    reply = daemon.parse("raising", f"{home.url}/a")
    assert "KeyError" in reply.problem(500)
    assert 'raise KeyError("price")' in reply.json["errors"][0]["traceback"]
    home["/cut"] = lambda _: None
    daemon.parse("chain", f"{home.url}/cut").problem(502)
    daemon.parse("chain", f"{home.url}/page/1", depth=10**6, timeout=0.5).problem(504)
    assert "need" in daemon.parse("unbuilt", home.url).problem(400)


def test_crawl_json_has_scrapys_own_stats_and_takes_its_keywords(daemon, home):
    def call(**body):
        return daemon.post("/crawl.json", {"spider_name": "fenced", **body}).ok()

    home["/fenced"] = "<h1>fenced</h1>" + links("http://localhost:1/", "/a", "/b")
    home["/gone"] = Reply(status=404)
    reply = call(
        request={"url": f"{home.url}/fenced", "flags": ["f"], "meta": {"n": 1}}, max_requests=2
    )
    assert reply["items"] == [{"path": "fenced", "flags": ["f"], "n": 1}, {"path": "/a"}]
    assert reply["stats"]["finish_reason"].startswith("stop generating requests")
    assert reply["stats"]["offsite/filtered"] == 1
    assert call(request={"url": f"{home.url}/gone", "errback": "lost"})["items"] == [{"lost": 404}]
    reply = call(spider_name="page", spider_start=True, request={"url": f"{home.url}/book/2"})
    assert reply["items"] == [{"title": "BOOK 1"}, {"title": "BOOK 2"}]


def test_a_crawl_waits_for_a_caller_who_does_not_read(daemon, home, tmp_path):
    note = tmp_path / "note"
    body = {"spider": "flood", "url": home.url, "args": {"note": str(note)}, "format": "jsonl"}
    with contextlib.closing(daemon.send("POST", "/parse", body)) as connection:
        reply = connection.getresponse()

        def is_held():
            before = note.read_text()
            time.sleep(0.5)
            return before == note.read_text() and before

        held = int(wait_until(is_held))
        assert held < 1000
        assert all(reply.readline() for _ in range(held + 10))


def test_calls_at_once_keep_apart(daemon, home):
    def call(number):
        spider = "chain" if number % 4 else "ported"
        return [*daemon.parse(spider, f"{home.url}/n{number}").ok()["items"][0].values()]

    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(call, range(24))] == [[f"/n{number}"] for number in range(24)]


def test_calls_leave_nothing_behind_in_their_worker(serve, own_project, shop):
    daemon = serve("--project", own_project.root, "--realtime-workers", "1", env=ENV)
    for _ in range(100):
        daemon.parse("page", f"{shop.url}/book/1").ok()
    # Cancelled timers hold some, until the event loop clears them out.
    assert daemon.parse("census", shop.url).ok()["items"][0]["crawlers"] < 60


def test_check_runs_the_contracts(daemon):
    report = daemon.get("/check", spider="page").ok()
    assert (report["ok"], report["ran"]) == (True, 2)


def test_a_caller_cannot_lead_it_to_an_address_that_it_does_not_name(daemon, home, other_site):
    home["/away"] = redirect(other_site.url)
    home["/refresh"] = f'<meta http-equiv="refresh" content="0; url={other_site.url}">'
    for url in (other_site.url, f"{home.url}/away", f"{home.url}/refresh"):
        assert "--allow-address" in daemon.parse("chain", url).problem(403)
    daemon.parse("chain", f"{home.url}/a", meta={"proxy": other_site.url}).problem(400)
    for fields in (
        {"args": {"url": other_site.url}},
        {"args": {"url": f"{home.url}/a", "proxy": other_site.url}},
        {"start_urls": [other_site.url]},
        {"start_urls": [other_site.url], "settings": {"USER_AGENT": other_site.url}},
    ):
        assert "loopback address" in daemon.crawl("steered", **fields)["error"]
    assert not other_site.visits


@pytest.mark.parametrize(("before", "is_own"), [("", True), ("proxy.", False)])
def test_a_proxy_is_the_projects_own_only_if_its_whole_host_is_in_the_code(
    serve, own_project, other_site, before, is_own
):
    other_site["*"] = "passed on"
    own_project.site["/proxies"] = other_site.url
    source = f"""
        UNUSED = "{before}{other_site.url.removeprefix("http://")}"

        class Listed(scrapy.Spider):
            name, start_urls = "listed", [SITE + "/proxies"]
            def parse(self, response):
                yield response.follow("/book/1", lambda _: None, meta={{"proxy": response.text}})
    """
    own_project.write("listed.py", source)
    job = serve("--project", own_project.root, env=ENV).crawl("listed")
    assert (bool(other_site.visits), "address" not in job["stats"]["error_kinds"]) == (is_own,) * 2


@pytest.mark.parametrize("setting", ["", "TWISTED_REACTOR_ENABLED = False"])
def test_a_name_is_judged_by_the_address_that_it_has(serve, own_project, other_site, setting):
    own_project.add(
        "settings.py",
        f"""
        {setting}
        # No look-up leaves this process.
        import aiohttp, socket
        aiohttp.connector.DefaultResolver = aiohttp.ThreadedResolver
        _all = socket.getaddrinfo
        socket.getaddrinfo = lambda host, *a, **k: _all("127.0.0.1", *a, **k)
        socket.gethostbyname = lambda host: "127.0.0.1"
        """,
    )
    other_site["*"] = page
    url = f"http://inside.test:{other_site.port}/a"
    refusing = serve("--project", own_project.root, env=ENV)
    assert "inside.test (127.0.0.1) is a loopback" in refusing.parse("chain", url).problem(403)
    assert not other_site.visits
    allowing = serve("--project", own_project.root, "--allow-address", "127.0.0.1", env=ENV)
    assert paths(allowing.parse("chain", url).ok()["items"]) == ["/a"]


def test_only_the_spiders_own_start_may_have_another_scheme(daemon, home, tmp_path):
    job = daemon.crawl("local")
    assert daemon.items(job["id"]) == [{"text": "own"}]
    assert job["stats"]["error_kinds"]["address"]["count"] == 1
    (tmp_path / "private").write_text("<h1>private</h1>")
    for url in (f"file://{tmp_path}/private", "data:text/html,<h1>a</h1>"):
        assert "must start with http" in daemon.crawl("steered", args={"url": url})["error"]
    for meta in ({"body_file": f"{tmp_path}/private"}, {"download_handler": "file"}):
        assert "only the spider" in daemon.parse("chain", home.url, meta=meta).problem(400)


def test_callers_may_set_only_what_is_safe(daemon):
    for settings in ({"FEEDS": {"a.json": {}}}, {"TELNETCONSOLE_ENABLED": True}, {"JOBDIR": "a"}):
        reply = daemon.post("/crawl", {"spider": "page", "settings": settings})
        assert f"--allow-setting {next(iter(settings))}" in reply.problem(403)
    for name in ("start_urls", "parse", "custom_settings", "name", "_job"):
        daemon.post("/crawl", {"spider": "page", "args": {name: "a"}}).problem(400)
    job = daemon.crawl("page", settings={"LOG_LEVEL": "info", "ROBOTSTXT_OBEY": "False"})
    assert "robotstxt/request_count" not in job["stats"]["custom"]
    assert "DEBUG" not in daemon.log(job["id"])
