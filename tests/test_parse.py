"""Realtime calls."""

import json
import os
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from support.daemon import is_alive
from support.project import wait_until
from support.site import Reply, redirect

SPIDERS = """
    import asyncio, os

    class Pages(netweir.Spider):
        name = "pages"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)
        zipcode = None
        calls = 0

        def parse(self, page):
            self.calls += 1
            yield {"title": page.css("h1::text").get(), "zip": self.zipcode, "calls": self.calls}
            for link in page.css("a::attr(href)").getall():
                yield page.follow(link, meta={"from": page.url})

        def given(self, page, **cb_kwargs):
            return {"meta": page.meta.get("m"), "cb_kwargs": cb_kwargs}

        def odd(self, page):
            yield {"bytes": b"\\xff", "nan": float("nan")}
            yield {"handle": object()}
            yield {"after": True}

        def raises(self, page):
            yield {"before": True}
            raise ValueError("no price")

        def pid(self, page):
            return {"pid": os.getpid()}

        def spins(self, page):
            while True:
                pass

        def dies(self, page):
            print("leaving with", self.password)
            os._exit(3)

        def prints(self, page):
            print("signing in with", self.password)

        async def waits(self, page):
            await asyncio.sleep(0.01)
            return {"url": page.url}

        def _private(self, page):
            pass
"""

RULES = """
    class Page(netweir.Item):
        title = netweir.css("h1::text")

    class Rules(netweir.Spider):
        name = "rules"
        allowed_domains = ["127.0.0.1"]
        settings = netweir.Settings(throttle=False, obey_robots=False)
        rules = [netweir.Follow("a", allow="/page/", extract=Page)]
"""


@pytest.fixture
def daemon(serve):
    return serve("--realtime-workers", "1", spiders=SPIDERS)


def worker_of(daemon, shop):
    return daemon.parse("pages", f"{shop.url}/page/1", callback="pid").ok()["items"][0]["pid"]


def titles(reply):
    return sorted(item["title"] for item in reply.ok()["items"])


def test_a_call_gives_the_pages_items_and_requests_and_leaves_no_job(daemon, shop):
    url = f"{shop.url}/page/1"
    for reply in (daemon.get("/parse", url=url), daemon.parse("pages", url)):
        assert reply.headers["Content-Type"] == "application/json"
        found = reply.ok()
        assert list(found) == ["spider", "items", "requests", "dropped", "errors", "stats"]
        assert found["items"] == [{"title": "/page/1", "zip": None, "calls": 1}]
        assert [(each["url"], each["meta"]) for each in found["requests"]] == [
            (f"{shop.url}/page/2", {"from": url})
        ]
        assert (found["spider"], found["errors"], found["stats"]["pages"]) == ("pages", [], 1)
    assert shop.paths == ["/page/1"] * 2
    assert daemon.get("/jobs").ok()["jobs"] == []


def test_depth_and_max_requests_bound_what_is_followed(daemon, shop):
    url = f"{shop.url}/page/1"
    assert titles(daemon.parse("pages", url, depth=3)) == ["/page/1", "/page/2", "/page/3"]
    assert titles(daemon.parse("pages", url, depth=9, max_requests=2)) == ["/page/1", "/page/2"]


def test_arguments_reach_the_constructor_and_meta_the_callback(daemon, shop):
    url = f"{shop.url}/page/1"
    reply = daemon.get("/parse", url=url, args=json.dumps({"zipcode": "10001"}))
    assert reply.ok()["items"][0]["zip"] == "10001"
    reply = daemon.get("/parse", url=url, callback="given", meta='{"m": [1]}', cb_kwargs='{"k": 2}')
    assert reply.ok()["items"] == [{"meta": [1], "cb_kwargs": {"k": 2}}]


def test_the_page_is_requested_as_the_caller_says(daemon, shop):
    options = {"method": "put", "body": "é", "headers": {"X-A": "1"}, "cookies": {"c": "2"}}
    daemon.parse("pages", f"{shop.url}/page/1", **options).ok()
    daemon.parse("pages", f"{shop.url}/page/1").ok()
    asked, plain = shop.visits
    assert (asked.method, asked.body) == ("PUT", "é".encode())
    assert (asked.headers["X-A"], asked.headers["Cookie"]) == ("1", "c=2")
    assert (plain.method, plain.headers.get("Cookie")) == ("GET", None)


def test_rules_apply_to_the_page(serve, shop):
    daemon, url = serve(spiders=RULES), f"{shop.url}/page/1"
    links = daemon.parse("rules", url).ok()
    assert [each["url"] for each in links["requests"]] == [f"{shop.url}/page/2"]
    assert titles(daemon.parse("rules", url, depth=2)) == ["/page/2"]
    assert titles(daemon.get("/parse", url=url, rules="true")) == ["/page/1"]


def test_a_value_that_json_cannot_carry_is_converted_or_reported(daemon, shop):
    reply = daemon.parse("pages", f"{shop.url}/page/1", callback="odd").ok()
    assert reply["items"] == [{"bytes": "/w==", "nan": None}, {"after": True}]
    (error,) = reply["errors"]
    assert "handle" in error["message"]


def test_a_callback_that_raises_gives_500_with_its_traceback(daemon, shop):
    reply = daemon.parse("pages", f"{shop.url}/page/1", callback="raises")
    assert "no price" in reply.problem(500)
    assert reply.json["items"] == [{"before": True}]
    assert 'raise ValueError("no price")' in reply.json["errors"][0]["traceback"]


def test_a_page_that_cannot_be_fetched_gives_502(serve):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        reply = serve(spiders=RULES).parse("rules", url, settings={"retries": 0})
    assert reply.problem(502)
    assert (reply.json["items"], reply.json["errors"][0]["kind"]) == ([], "connection")


def test_a_port_that_the_spider_does_not_name_needs_the_operators_word(serve, shop):
    elsewhere = SPIDERS.replace("[SITE]", '["shop.test"]')
    url = f"{shop.url}/page/1"
    daemon = serve(spiders=elsewhere)
    assert "--allow-address" in daemon.parse("pages", url).problem(403)
    assert shop.paths == []
    daemon = serve("--allow-address", "127.0.0.1", spiders=elsewhere)
    assert titles(daemon.parse("pages", url)) == ["/page/1"]


def test_a_slow_site_gives_504_and_costs_no_worker(daemon, shop):
    worker = worker_of(daemon, shop)
    reply = daemon.parse("pages", f"{shop.url}/stall", timeout=0.2)
    assert reply.problem(504) and reply.json["items"] == []
    assert worker_of(daemon, shop) == worker


@pytest.mark.parametrize("frozen", [False, True])
def test_a_stuck_worker_gives_504_and_is_replaced(daemon, shop, frozen):
    worker = worker_of(daemon, shop)
    if frozen:
        os.kill(worker, signal.SIGSTOP)
    reply = daemon.parse("pages", f"{shop.url}/page/1", callback="spins", timeout=0.3)
    assert reply.problem(504) and reply.json["items"] == []
    assert worker_of(daemon, shop) != worker
    wait_until(lambda: not is_alive(worker))


def test_a_worker_that_dies_gives_503_and_is_replaced(daemon, shop):
    reply = daemon.parse(
        "pages", f"{shop.url}/page/1", callback="dies", args={"password": "sesame"}
    )
    assert "exited with status 3" in reply.problem(503) and reply.headers["Retry-After"]
    assert "leaving with ***" in daemon.output
    assert worker_of(daemon, shop)


def test_what_a_call_prints_reaches_the_daemons_log_without_secrets(daemon, shop):
    daemon.parse("pages", f"{shop.url}/page/1", callback="prints", args={"password": "sesame"}).ok()
    assert "[output] signing in with ***" in daemon.output


def test_a_call_that_outlasts_the_service_gets_503(daemon, shop):
    caller = daemon.send("GET", f"/parse?url={shop.url}/stall")
    wait_until(lambda: shop.paths)
    assert daemon.stop() == 0
    assert daemon.receive(caller).problem(503)


def test_the_crawl_stops_when_its_caller_leaves(serve):
    with socket.create_server(("127.0.0.1", 0)) as site:
        site.settimeout(20)
        url = f"http://127.0.0.1:{site.getsockname()[1]}/"
        caller = serve(spiders=RULES).send("GET", f"/parse?url={url}")
        with site.accept()[0] as download:
            download.settimeout(20)
            assert download.recv(65536).startswith(b"GET / ")
            caller.close()
            assert download.recv(1) == b""


@pytest.mark.parametrize("workers", ["1", "3"])
def test_calls_at_the_same_time_each_get_their_own_answer(serve, shop, workers):
    daemon = serve("--realtime-workers", workers, spiders=SPIDERS)
    stalled = daemon.send("GET", f"/parse?url={shop.url}/stall")
    urls = [f"{shop.url}/page/{n}" for n in range(200)]
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda url: daemon.parse("pages", url, callback="waits"), urls)
    assert [reply.ok()["items"] for reply in replies] == [[{"url": url}] for url in urls]
    wait_until(lambda: len(daemon.workers) == int(workers))
    stalled.close()


def test_the_call_after_1024_in_progress_is_refused(serve):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))
    daemon = serve(spiders=RULES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as silent:
        path = f"/parse?url=http://127.0.0.1:{silent.getsockname()[1]}/"
        callers = [daemon.send("GET", path) for _ in range(1024)]
        # An unknown spider is looked up only once there is room.
        extra = f"{path}&spider=none"
        wait_until(lambda: daemon.get(extra).status == 503)
        reply = daemon.get(path)
        assert "1024" in reply.problem(503) and reply.headers["Retry-After"]
        callers.pop().close()
        wait_until(lambda: daemon.get(extra).status == 404)
        for caller in callers:
            caller.close()


def test_a_wrong_call_is_refused_with_its_cause_and_fetches_nothing(daemon, shop):
    for options, status, cause in [
        ({"url": "shop.test/a"}, 400, "http://"),
        ({"url": "file:///tmp/page.html"}, 400, "http://"),
        ({"url": "http://shop.test/"}, 400, "no spider has shop.test"),
        ({"spider": "page"}, 404, 'did you mean "pages"?'),
        ({"callback": "_private"}, 400, "no callback"),
        ({"callback": "run"}, 400, "no callback"),
        ({"depth": 0}, 400, "depth"),
        ({"depth": -1}, 400, "depth"),
        ({"timeout": 0}, 400, "timeout"),
        ({"timeout": 1e300}, 400, "timeout"),
        ({"method": "GE T"}, 400, "method"),
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, 400, "X-A"),
        ({"cookies": {"c": 1}}, 400, "cookies"),
        ({"cookies": {"c": "1\r\nX-B: 2"}}, 400, "cookies"),
        ({"meta": [1]}, 400, "meta"),
        ({"args": {"settings": {}}}, 400, "settings"),
        ({"settings": {"proxy": f"{shop.url}/"}}, 403, "--allow-setting proxy"),
        ({"zipcode": 1}, 400, "unknown field `zipcode`"),
    ]:
        body = {"url": f"{shop.url}/page/1", **options}
        query = {k: v if isinstance(v, str) else json.dumps(v) for k, v in body.items()}
        for reply in (daemon.post("/parse", body), daemon.get(f"/parse?{urlencode(query)}")):
            assert cause in reply.problem(status), options
    assert "missing field `url`" in daemon.get("/parse").problem(400)
    assert shop.paths == []


CYCLES = """
    import gc, weakref

    alive = weakref.WeakSet()

    class Mark:
        def __init__(self):
            alive.add(self)

    class Keeper:
        def process_response(self, request, page):
            request.meta["seen"] = page
            request.meta.get("later", []).append(page)
            return page

    class Plain(netweir.Spider):
        allowed_domains = [SITE]

        def parse(self, page):
            meta = {"mark": Mark(), "later": []}
            yield page.follow("/next", self.keep, meta=meta, cb_kwargs={"how": page.meta["how"]})

        def keep(self, page, how):
            page.meta["later"].append(page if how == "page" else page.follow("/more"))
            yield {"kept": how}

        def count(self, page):
            gc.collect()
            yield {"alive": len(alive)}

    class Steered(Plain):
        name = "steered"
        middlewares = [Keeper]

    class Unsteered(Plain):
        name = "unsteered"
"""


@pytest.mark.parametrize("spider", ["unsteered", "steered"])
def test_a_page_or_link_kept_in_its_own_meta_is_freed_after_the_call(serve, site, spider):
    daemon = serve("--realtime-workers", "1", cycles=CYCLES)
    for how in ("page", "link"):
        reply = daemon.parse(spider, site.url, depth=2, meta={"how": how})
        assert reply.ok()["items"] == [{"kept": how}]
    assert daemon.parse(spider, site.url, callback="count").ok()["items"] == [{"alive": 0}]


def test_a_calls_spider_is_freed_without_waiting_for_another_call(serve, site, tmp_path):
    mark = tmp_path / "freed"
    source = f"""
        class Brief(netweir.Spider):
            allowed_domains = [SITE]
            def parse(self, page):
                self.used = True
            def __del__(self):
                if vars(self).get("used"):
                    open({str(mark)!r}, "w").close()
    """
    site["/"] = "page"
    daemon = serve(brief=source)
    assert daemon.parse("Brief", site.url).ok()["stats"]["pages"] == 1
    wait_until(mark.exists)


def test_a_callers_meta_steers_the_download(serve, site):
    site["/moved"], site["/private"] = redirect("/a"), Reply("", 403)
    daemon = serve(pages=SPIDERS)

    def call(path, **meta):
        return daemon.parse("pages", site.url + path, meta=meta)

    assert call("/moved", dont_redirect=True).ok()["stats"]["statuses"] == {"302": 1}
    assert call("/private", handle_httpstatus_list=[403]).ok()["stats"]["statuses"] == {"403": 1}
    assert "meta's download_timeout" in call("/a", download_timeout=-1).problem(400)


def test_a_call_sees_what_earlier_ones_changed_in_the_class_but_not_in_their_instance(serve, shop):
    source = """
        class Changes(netweir.Spider):
            start_urls, pipelines, rules = [SITE], [], []
            settings = netweir.Settings(obey_robots=False)

            def parse(self, page):
                yield {"mark": hasattr(self, "mark")}
                self.mark, self.pipelines = True, [lambda item: {"own": True}]
                if "change" in page.url:
                    Changes.pipelines.append(lambda item: item | {"piped": True})
    """
    daemon = serve("--realtime-workers", "1", changes=source)
    paths = ["/a", "/b", "/change", "/c"]
    replies = [daemon.parse("Changes", shop.url + path, pipelines=True).ok() for path in paths]
    wanted = [{"mark": False}] * 3 + [{"mark": False, "piped": True}]
    assert [item for reply in replies for item in reply["items"]] == wanted
