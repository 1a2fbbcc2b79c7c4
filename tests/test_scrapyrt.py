"""`/crawl.json` with Netweir's own spiders, and who may call it."""

import json
import re
import subprocess
from urllib.parse import quote

import pytest
from support.build import ROOT
from support.project import Project, wait_until
from support.site import Reply, links, redirect

SPIDERS = """
    import itertools, time

    def priced(item, spider):
        if item.get("title") == "/free":
            raise netweir.DropItem("no price")
        return item | {"piped": True}

    class Pages(netweir.Spider):
        name = "pages"
        start_urls = [SITE + "/start"]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)
        pipelines = [priced]
        zipcode = None

        def parse(self, page):
            self.stats.inc_value("shop/pages")
            yield {"title": page.css("h1::text").get(), "zip": self.zipcode}
            yield from page.follow_all(css="a")

        def given(self, page, **cb_kwargs):
            return {"meta": page.meta, "cb_kwargs": cb_kwargs, "priority": page.request.priority}

        def raises(self, page):
            yield {"odd": object()}
            raise ValueError("no price")

        def failed(self, request, error):
            return {"failed": error.kind}

        def sleeps(self, page):
            time.sleep(600)

    class Modified(Pages):
        name = "modified"
        session = "none"

        def parse(self, page):
            self.session = "s1"
            yield from super().parse(page)

        def modify_realtime_request(self, request):
            return request.replace(headers={"X-Session": self.session})

    class Endless(Pages):
        name = "endless"

        def start(self):
            return (netweir.Request(f"{SITE}/{n}") for n in itertools.count())

    class Ruled(netweir.Spider):
        name = "ruled"
        start_urls = [SITE]
        settings = Pages.settings
        rules = [netweir.Follow(callback="found")]

        def found(self, page):
            return {"title": page.css("h1::text").get()}

    class Broken(netweir.Spider):
        name = "broken"

        def __init__(self):
            raise ValueError("no key")
"""


@pytest.fixture
def daemon(serve, shop):
    shop["/hub"] = "<h1>/hub</h1>" + links(*"abcdef")
    daemon = serve(pages=SPIDERS)

    def crawl(page=None, spider_name="pages", **query):
        url = {"url": shop.url + page} if page else {}
        return daemon.get("/crawl.json", spider_name=spider_name, **url, **query)

    daemon.rt = crawl
    return daemon


def titles(reply):
    return [item["title"] for item in reply.ok()["items"]]


def message(reply, code):
    """The message, once this is ScrapyRT's error with that status."""
    error = reply.ok(code)
    assert list(error) == ["status", "message", "code"]
    assert (error["status"], error["code"]) == ("error", code)
    assert reply.headers["Content-Type"] == "application/json"
    return error["message"]


def test_a_reply_is_written_as_scrapyrt_writes_it(daemon, shop):
    shop["/moved"] = redirect("/a")
    shop["/a"] = "<h1>é, 😀: \\</h1>" + links("/free")
    reply = daemon.rt("/moved", crawl_args='{"zipcode": 7}', ignored="1")
    body = reply.ok()
    assert reply.body.decode() == json.dumps(body) + "\n"
    assert list(body) == ["status", "items", "items_dropped", "stats", "spider_name"]
    assert body["items"] == [{"title": "é, 😀: \\", "zip": 7, "piped": True}]
    assert body["items_dropped"] == [
        {
            "item": {"title": "/free", "zip": 7},
            "exception": "no price",
            "response": f"<HtmlResponse 200 {shop.url}/free>",
        }
    ]
    stats = body["stats"]
    assert list(stats) == sorted(stats) and stats["start_time"] <= stats["finish_time"]
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}\+00:00", stats["start_time"])
    assert stats.items() >= {
        ("downloader/request_count", 3),
        ("downloader/response_status_count/302", 1),
        ("downloader/response_status_count/200", 2),
        ("response_received_count", 2),
        ("item_scraped_count", 1),
        ("item_dropped_count", 1),
        ("request_depth_max", 1),
        ("finish_reason", "finished"),
        ("shop/pages", 2),
    }


def test_a_post_carries_the_keywords_of_a_request(daemon, shop):
    request = {
        "url": f"{shop.url}/a?q=é",
        "callback": "given",
        "method": "post",
        "body": "é" * 200_000,
        "encoding": "latin_1",
        "headers": {"X-One": 1, "X-Two": ["a", "b"]},
        "cookies": [{"name": "n", "value": 5}],
        "meta": {"m": [1]},
        "cb_kwargs": {"k": None},
        "priority": 3,
        "flags": ["x"],
        "dont_filter": False,
    }
    [item] = daemon.post("/crawl.json/", {"spider_name": "pages", "request": request}).ok()["items"]
    assert item == {"meta": {"m": [1]}, "cb_kwargs": {"k": None}, "priority": 3, "piped": True}
    [visit] = shop.visits
    assert (visit.method, visit.path, visit.body) == ("POST", "/a?q=%E9", b"\xe9" * 200_000)
    assert (visit.headers["X-One"], visit.headers["Cookie"]) == ("1", "n=5")
    assert visit.headers.get_all("X-Two") == ["a", "b"]


def test_start_requests_run_to_their_end_before_the_url_is_modified_and_sent(daemon, shop):
    shop["/start"] = "<h1>/start</h1>" + links("/next")
    assert titles(daemon.rt("/a", "modified", spider_start="false")) == ["/start", "/next", "/a"]
    assert titles(daemon.rt("/b", "modified", spider_start="", start_requests="1")) == ["/b"]
    sessions = [shop.visits_to(path)[0].headers["X-Session"] for path in ("/a", "/b")]
    assert sessions == ["s1", "none"]
    old = daemon.rt(start_requests="1")
    assert titles(old) == ["/start", "/next"] and "deprecated" in old.json["warnings"][0]


def test_links_are_followed_up_to_max_requests(daemon):
    def crawled(*args, **query):
        reply = daemon.rt(*args, **query)
        return len(titles(reply)), reply.json["stats"]["finish_reason"]

    stopped = "stop generating requests, only {} requests allowed".format
    assert crawled("/hub") == crawled("/hub", max_requests=0) == (7, "finished")
    assert crawled("/hub", max_requests=7) == (7, "finished")
    assert crawled("/hub", "ruled") == (6, "finished")
    assert crawled("/hub", max_requests=3) == (3, stopped(3))
    assert crawled("/hub", max_requests=-1) == (0, stopped(-1))
    assert crawled("/a", "endless", spider_start=1, max_requests=5) == (5, stopped(5))


def test_trouble_on_a_page_is_still_ok(daemon, shop):
    raised = daemon.rt("/a", callback="raises").ok()
    assert 'field "odd"' in raised["errors"][0] and "ValueError: no price" in raised["errors"][1]
    assert raised["stats"]["spider_exceptions/ValueError"] == 1

    shop["/cut"], shop["/barred"] = lambda _: None, Reply(status=403)
    cut = daemon.rt("/cut", errback="failed").ok()
    assert cut["items"] == [{"failed": "connection", "piped": True}] and "errors" not in cut
    assert cut["stats"]["downloader/exception_count"] == 1
    assert daemon.rt("/barred", errback="failed").ok()["items"][0]["failed"] == "blocked"

    shop["/a"] = "<h1>/a</h1>" + links("/stall")
    late = daemon.rt("/a", timeout=2)
    assert titles(late) == ["/a"] and late.json["stats"]["finish_reason"] == "timeout"


def test_what_scrapyrt_gets_wrong_is_an_error_that_names_its_cause(daemon, shop):
    def post(**fields):
        return daemon.post("/crawl.json", {"spider_name": "pages", "spider_start": True} | fields)

    assert message(daemon.rt("/a", "other"), 404) == "Spider not found: other"
    assert "no key" in message(daemon.rt("/a", "broken"), 500)
    assert "JSON object" in message(daemon.post("/crawl.json", [1]), 400)
    assert message(daemon.post("/crawl.json", None, {"Content-Length": str(11 << 20)}), 413)
    for name, value in [("max_requests", "x"), ("request", [1]), ("crawl_args", [1])]:
        assert message(post(**{name: value}), 400).startswith(f"{name} must be")
    assert "start_urls" in message(post(crawl_args={"start_urls": []}), 400)
    assert "proxy" in message(post(request={"url": shop.url, "meta": {"proxy": shop.url}}), 400)
    assert "Invalid spider callback" in message(daemon.rt("/a", callback="__init__"), 400)
    assert shop.visits == []
    twice = quote('{"zipcode": "a b"}')
    assert daemon.rt("/a", crawl_args=twice).ok()["items"][0]["zip"] == "a b"


@pytest.mark.parametrize("spider", ["pages", "modified"])
def test_a_caller_cannot_name_an_address(daemon, other_site, spider):
    refused = daemon.rt(None, spider, url=other_site.url)
    assert "--allow-address" in message(refused, 403)
    after_start = daemon.rt(None, spider, url=other_site.url, spider_start=1).ok()
    assert "--allow-address" in after_start["errors"][0] and other_site.visits == []


def test_project_chooses_among_several(serve, shop, tmp_path):
    other = Project(tmp_path / "news", shop)
    other.write("pages.py", SPIDERS.replace("zipcode = None", "zipcode = 'news'"))
    daemon = serve("--project", other.root, pages=SPIDERS)
    body = {"spider_name": "pages", "spider_start": True}
    assert "choose one with `project`" in message(daemon.post("/crawl.json", body), 400)
    assert "no project" in message(daemon.post("/crawl.json?project=x", body), 404)
    for reply in (
        daemon.get("/crawl.json", project="news", **body),
        daemon.post("/crawl.json?project=news", body),
        daemon.post("/crawl.json", body | {"project": "news"}),
    ):
        assert reply.ok()["items"][0]["zip"] == "news"


def test_trust_waives_the_token_for_crawl_json_alone(serve):
    token, path = {"NETWEIR_TOKEN": "hush"}, "/crawl.json?spider_name=pages&spider_start=1"
    flags = ["--port", "0", "--allow-origin", "http://app.test"]
    daemon = serve(*flags, "--trust", "127.0.0.1", env=token, pages=SPIDERS)
    daemon.get(path).ok()
    daemon.port = daemon.ports[1]
    allowed = daemon.get(path, {"Origin": "http://app.test"})
    assert allowed.ok() and allowed.headers["Access-Control-Allow-Origin"] == "http://app.test"
    assert "--allow-origin" in message(daemon.get(path, {"Origin": "http://other.test"}), 403)
    assert message(
        daemon.get(path, {"Host": "rebound.test", "Referer": "http://rebound.test"}), 401
    )
    for other in ("/spiders", "/parse", "/crawl.jsonl"):
        daemon.get(other).problem(401)

    daemon = serve("--trust", "127.0.0.2/32", env=token, pages=SPIDERS)
    assert "token" in message(daemon.get(path), 401)
    daemon.get(path, {"Authorization": "Bearer hush"}).ok()


def test_the_examples_in_the_docs_work(serve):
    daemon = serve("--demo")
    daemon.get("/spiders").ok()
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/scrapyrt.md").read_text(), re.S)
    others = re.findall(
        r"http://127.0.0.1:(\d+)/", wait_until(lambda: "curl" in daemon.output) and daemon.output
    )
    shop = next(port for port in others if int(port) != daemon.port)
    script = f"SHOP=http://127.0.0.1:{shop}/\n" + script.replace(":9080", f":{daemon.port}")
    one, cheap = map(json.loads, subprocess.check_output(["sh", "-ec", script]).splitlines())
    assert [item["title"] for item in one["items"]] == ["Emma"]
    assert cheap["items"] and all(item["price"] <= 6 for item in cheap["items"])
