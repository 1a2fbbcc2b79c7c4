"""`self.crawl`, and scripts written for fulmar."""

import base64
import datetime
import json
import sys

import netweir
import pytest
from support.proxy import Proxy
from support.site import Reply, redirect
from support.tls import secure_site

FULMAR = """
from netweir.base_spider import BaseSpider, CrawlRate

@CrawlRate(request_number=100, time_period=2)
class Handler(BaseSpider):
    def on_start(self):
        self.crawl(f" {SITE}/old ", callback=self.detail, callback_args=[1, "b"],
                   callback_kwargs={"c": 3})
        self.crawl(SITE + "/api", callback="api", data={})
        self.crawl(SITE + "/missing", callback=self.api)
        self.crawl(SITE + "/empty", callback=self.nothing)

    def detail(self, response, a, b, c):
        before = response.page_lxml.xpath("//title/text()")[0]
        response.encoding = "koi8-r"
        response.raise_for_status()
        return {
            "args": [a, b, c],
            "urls": [response.orig_url, response.url],
            "titles": [before, response.page_lxml.findtext(".//title")],
            "facts": [response.status_code, response.json, response.error, response.cookies,
                      bool(response), response.isok(), response.time_cost > 0,
                      response.content[:7], response.headers["CONTENT-TYPE"]],
            "own": Title.extract(response)["title"],
        }

    def api(self, response):
        return {"json": response.json, "spider": self.name}

    def nothing(self, response):
        return {}

    def on_result(self, result):
        print("result", len(result))

class Title(netweir.Item):
    title = netweir.css("title::text")
"""


def test_a_fulmar_script_runs(project, site):
    site["/old"] = redirect("/new")
    latin = "text/html; charset=latin-1"
    site["/new"] = Reply(b"<title>\xe4</title>", 200, {"Set-Cookie": "a=1; Path=/"}, latin)
    site["/api"] = Reply('{"n": 1}', content_type="application/json")
    site["/empty"] = ""
    project.write("prices.py", FULMAR)
    ran = project.run("crawl", "prices", env={"VIRTUAL_ENV": sys.prefix})
    assert ran.status == 0 and " 0 errors" in ran.stderr, ran.stderr
    assert sorted(ran.items, key=len) == [
        {"json": {"n": 1}, "spider": "prices"},
        {
            "args": [1, "b", 3],
            "urls": [f"{site.url}/old", f"{site.url}/new"],
            "titles": ["ä", "Д"],
            "facts": [200, None, None, {"a": "1"}, True, True, True, "<title>", latin],
            "own": "Д",
        },
    ]
    assert site.visits_to("/api")[0].method == "GET"
    assert "status 404: the callback was skipped" in ran.stderr
    assert ran.stderr.count("result ") == 2


def test_each_keyword_reaches_the_site(crawl, site, tmp_path):
    site["*"] = Reply("page", headers={"Set-Cookie": "session=1"})
    site["/hop"] = site["/far"] = redirect("/end")
    with Proxy(login="me:p@ss") as proxy:
        ran = crawl(f"""
            class Keys(netweir.Spider):
                def on_start(self):
                    self.crawl(SITE + "/first", self.first)
                    self.crawl(SITE + "/proxied", proxy_host="127.0.0.1", proxy_username="me",
                               proxy_port={proxy.server_address[1]}, proxy_password="p@ss")

                def first(self, page):
                    self.crawl(SITE + "/post?a=1", params={{"b": [2, 3]}}, data={{"c": "d e"}},
                               headers={{"User-Agent": "me"}}, timeout=20, auth=("u", "p"))
                    self.crawl(SITE + "/alone", cookies={{"own": "2"}}, cookie_persistence=False)
                    self.crawl(SITE + "/hop", allow_redirects=False)
                    self.crawl(SITE + "/far", max_redirects=0)
                    self.crawl(SITE + "/one", taskid="same", method="PUT", data=b"raw")
                    self.crawl(SITE + "/two", taskid="same")

                def parse(self, page):
                    return {{"status": page.status}}
        """)
    assert ran.values("status") == [200, 200, 200, 200, 302]
    assert f"GET {site.url}/proxied" in proxy.targets
    assert "more than 0 redirects" in ran.stderr
    [post], [put] = site.visits_to("/post?a=1&b=2&b=3"), site.visits_to("/one")
    assert (post.method, post.body, post.headers["User-Agent"]) == ("POST", b"c=d+e", "me")
    assert post.headers["Authorization"].endswith(base64.b64encode(b"u:p").decode())
    assert "session=1" in post.headers["Cookie"]
    assert site.visits_to("/alone")[0].headers["Cookie"] == "own=2"
    assert (put.method, put.body, site.visits_to("/two")) == ("PUT", b"raw", [])


@pytest.mark.parametrize(("validate", "status"), [(True, 1), (False, 0)])
def test_validate_cert_is_for_one_request(crawl, tmp_path, validate, status):
    with secure_site(tmp_path) as secure:
        source = f"""
            class Tls(netweir.Spider):
                def on_start(self):
                    self.crawl({secure.url!r}, validate_cert={validate})

                def parse(self, page):
                    return {{"status": page.status}}
        """
        assert len(crawl(source, status=status, retries=0).items) == 1 - status


EVERYWHERE = """
import asyncio

def pipe(item, spider):
    if item["path"] == "/slow":
        spider.crawl(SITE + "/piped")
    return item

class Watcher:
    def process_spider_output(self, page, outputs):
        for output in outputs:
            if isinstance(output, netweir.Request):
                print("saw", output.url[len(SITE):], "from", page.url[len(SITE):])
            yield output

class All(netweir.Spider):
    pipelines = [pipe]
    spider_middlewares = MIDDLEWARES

    def on_start(self):
        self.crawl(SITE + "/slow", self.waits, callback_args=[0.2])
        self.crawl(SITE + "/quick", self.waits, callback_args=[0.05])
        self.crawl(SITE + "/gives", self.gives)
        self.crawl(SITE + "/raises", self.raises)
        self.crawl(SITE + "/blocked", errback=self.failed)

    async def waits(self, page, seconds):
        async def helper():
            await asyncio.sleep(seconds)
            self.crawl(page.url + "/late")
        self.crawl(page.url + "/early")
        await asyncio.gather(helper())
        return self.parse(page)

    def gives(self, page):
        self.crawl(page.url + "/before")
        yield self.parse(page)
        self.crawl(page.url + "/after")

    def raises(self, page):
        self.crawl(page.url + "/anyway")
        raise ValueError("late")

    def failed(self, request, error):
        self.crawl(SITE + "/instead")

    def parse(self, page):
        return {"path": page.url[len(SITE):]}
"""


@pytest.mark.parametrize("middlewares", ["[]", "[Watcher]"])
def test_a_request_belongs_to_the_callback_that_queued_it(crawl, shop, middlewares):
    shop["/blocked"] = Reply(status=403)
    ran = crawl(EVERYWHERE.replace("MIDDLEWARES", middlewares), retries=0)
    children = ["/slow/early", "/slow/late", "/quick/early", "/quick/late", "/gives/before"]
    children += ["/gives/after", "/raises/anyway"]
    parents = {path: path.rpartition("/")[0] for path in children}
    for path, parent in (parents | {"/piped": "/slow", "/instead": "/blocked"}).items():
        assert [each.headers["Referer"] for each in shop.visits_to(path)] == [shop.url + parent]
    if middlewares != "[]":
        assert all(f"saw {path} from {parent}\n" in ran.stderr for path, parent in parents.items())


def test_many_requests_queued_at_once_are_all_fetched(crawl, shop):
    ran = crawl("""
        class Many(netweir.Spider):
            def on_start(self):
                for n in range(1100):
                    self.crawl(f"{SITE}/{n}", callback_args=[n])

            def parse(self, page, n):
                return {"n": n}
    """)
    assert ran.values("n") == list(range(1100))


def test_contracts_count_them_and_realtime_calls_list_them(serve, shop):
    daemon = serve(
        listing=f'''
        class Handler(netweir.BaseSpider):
            def index(self, response):
                """
                @url {shop.url}/index
                @returns requests 2 2
                @returns items 1 1
                """
                self.crawl(SITE + "/a", callback=self.index, callback_args=[1])
                self.crawl(SITE + "/b", callback=self.index)
                return {{"status": response.status_code}}
        '''
    )
    checked = daemon.get("/check", spider="listing").ok()
    assert checked["ok"] and checked["ran"] == 2, json.dumps(checked)
    reply = daemon.parse("listing", f"{shop.url}/index", callback="index").ok()
    assert [(each["url"][-2:], each["cb_kwargs"]) for each in reply["requests"]] == [
        ("/a", {"*args": [1]}),
        ("/b", {}),
    ]
    assert reply["items"] == [{"status": 200}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crawl_at": 1_800_000_000_000}, "crawl_at: .* in milliseconds"),
        ({"crawl_at": "tomorrow"}, "must be a Unix timestamp"),
        ({"crawl_at": float("nan")}, "must be a Unix timestamp"),
        ({"crawl_at": datetime.datetime(2030, 1, 1)}, "no time zone"),
        ({"crawl_later": -1}, "0 seconds or more"),
        ({"crawl_later": True}, "must be a number"),
        ({"crawl_later": 1_800_000_000}, "for a timestamp use crawl_at"),
        ({"crawl_period": 0}, "at least 0.001"),
        ({"crawl_period": float("inf")}, "over 30 years"),
        ({"crawl_rate": 5}, "must be like"),
        ({"crawl_rate": {"request_number": 1, "period": 2}}, "must be like"),
        ({"crawl_rate": {"request_number": 0.5}}, "raise time_period"),
        ({"request_number": 1, "time_period": 0}, "time_period must be above 0"),
        ({"proxy_host": "proxy"}, "both proxy_host and proxy_port"),
        ({"proxy_host": "proxy", "proxy_port": "http"}, "proxy_port must be a number"),
        ({"callback_args": "ab"}, "must be a list"),
        ({"callback_kwargs": {}, "cb_kwargs": {}}, "only one of"),
        ({"crawl_latr": 1}, 'did you mean "crawl_later"'),
    ],
)
def test_a_wrong_value_is_refused_when_it_is_given(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        netweir.Spider().crawl("http://shop.example/", **options)


def test_times_and_rates_may_be_objects_and_can_be_taken_off():
    at = datetime.datetime(2030, 1, 1, tzinfo=datetime.timezone.utc)
    request = netweir.Request(
        "http://shop.example/",
        crawl_at=at,
        crawl_period=datetime.timedelta(hours=1),
        crawl_rate=netweir.CrawlRate(3),
    )
    assert (request.crawl_at, request.crawl_later, request.crawl_period) == (1893456000, None, 3600)
    assert request.crawl_rate == {"request_number": 3, "time_period": 1}
    plain = request.replace(crawl_period=None, crawl_rate=None)
    assert (plain.crawl_at, plain.crawl_period, plain.crawl_rate) == (1893456000, None, None)
    with pytest.raises(TypeError, match="with its numbers"):
        netweir.CrawlRate(netweir.Spider)
    with pytest.raises(TypeError, match="goes on a spider class"):
        netweir.CrawlRate(1)(print)


def test_the_crawl_begins_while_on_start_is_still_running(crawl, shop, tmp_path):
    shop["/first"] = lambda _: (tmp_path / "fetched").touch() or "page"
    ran = crawl(f"""
        import os, time

        class Early(netweir.Spider):
            def on_start(self):
                self.crawl(SITE + "/first")
                while not os.path.exists({str(tmp_path / "fetched")!r}):
                    time.sleep(0.01)

            def parse(self, page):
                return {{"status": page.status}}
    """)
    assert ran.items == [{"status": 200}]
