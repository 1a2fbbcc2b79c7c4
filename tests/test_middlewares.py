"""Downloader and spider middlewares."""

import pytest
from support.site import Reply, links, redirect


def spider(parts, attributes, prefix=""):
    return f"""
    {parts}
    class Follows(netweir.Spider):
        {attributes}
        def start(self):
            yield netweir.Request(SITE + "/", errback=self.failed)
        {prefix}def parse(self, page):
            yield {{"text": page.css("body::text").get(), "meta": page.meta}}
            for request in page.follow_all(css="a", errback=self.failed):
                yield request
            assert "raise" not in page.url
        def failed(self, request, error):
            yield {{"text": f"{{type(error).__name__}}: {{error}}"}}
    """


@pytest.mark.parametrize("prefix", ["", "async "])
def test_requests_go_through_in_order_and_responses_in_reverse(site, crawl, prefix):
    site["/"] = [Reply(status=503), redirect("/home")]
    site["/home"] = "home"
    parts = f"""
    class Marks:
        def __init__(self, mark): self.mark = mark
        {prefix}def process_request(self, request, spider):
            request.meta["tries"] = request.meta.get("tries", "") + self.mark
            request.headers["X-Tries"] = request.meta["tries"]
        {prefix}def process_response(self, request, page):
            return page.replace(body=page.text + self.mark)
    """
    ran = crawl(spider(parts, "middlewares = [Marks('a'), Marks('b')]"))
    assert ran.items == [{"text": "homeba", "meta": {"tries": "ababab"}}]
    assert [visit.headers["X-Tries"] for visit in site.visits[1:]] == ["ab", "abab", "ababab"]


def test_process_request_can_answer_replace_ignore_or_raise(site, crawl):
    site["/"] = "home" + links("/made", "/old", "/ignored", "/broken", "/other")
    site["*"] = lambda visit: visit.path
    parts = """
    class Steers:
        def process_request(self, request, spider):
            match request.url.removeprefix(SITE):
                case "/made": return netweir.Page(request.url, body="<p>é</p>made é")
                case "/old": return request.replace(url=SITE + "/new")
                case "/ignored": raise netweir.IgnoreRequest("not wanted")
                case "/broken": return 3
    """
    ran = crawl(spider(parts, "middlewares = [Steers]"))
    assert ran.values("text") == [
        "/new",
        "/other",
        "FetchError: TypeError: process_request must return a Page or a Request, not int",
        "IgnoreRequest: not wanted",
        "home",
        "made é",
    ]
    assert sorted(site.paths) == ["/", "/new", "/other"]
    assert "1 error," in ran.stderr
    assert "1 ignored by a middleware" in ran.stderr


def test_a_block_or_a_failure_can_be_tried_another_way(site, crawl):
    site["/"] = lambda visit: "home" + links("/dead") if visit.headers["X-Pass"] else Reply("", 401)
    site["/dead"] = lambda _: None
    parts = """
    class Recovers:
        def process_response(self, request, page, spider):
            return request.replace(headers={"X-Pass": "1"}) if page.status == 401 else page
        def process_exception(self, request, error, spider):
            return netweir.Page(request.url, body=f"<body>after {error.kind}")
    """
    ran = crawl(spider(parts, "middlewares = [Recovers]"), retries=0)
    assert ran.values("text") == ["after connection", "home"]


def test_a_middleware_that_always_asks_again_is_stopped(site, crawl):
    site["/"] = "home"
    parts = "class Again: process_response = lambda self, request, page: request"
    ran = crawl(spider(parts, "middlewares = [Again]"), max_redirects=3, status=1)
    assert (len(site.paths), "max_redirects" in ran.stderr) == (4, True)


def test_a_proxy_set_by_a_middleware_carries_robots_txt_too(site, other_site, crawl):
    other_site["*"] = "from the proxy"
    parts = f"""
    class Proxies:
        def process_request(self, request, spider):
            request.meta["proxy"] = {other_site.url!r}
    """
    crawl(spider(parts, "middlewares = [Proxies]; allowed_domains = ['127.0.0.1']"))
    assert other_site.paths == [site.url + "/robots.txt", site.url + "/"]
    assert site.visits == []


HOOKS = {
    "plain": """def process_spider_output(self, page, result, spider):
            return [self.mark(output) for output in result]""",
    "async": """async def process_spider_output(self, page, result):
            async for output in result:
                yield self.mark(output)""",
}


@pytest.mark.parametrize("callback", ["", "async "])
@pytest.mark.parametrize("hook", HOOKS)
def test_outputs_go_through_spider_middlewares_in_reverse(site, crawl, callback, hook):
    site["/"] = "home" + links("/next")
    site["/next"] = "next"
    parts = f"""
    class Marks:
        def __init__(self, letter): self.letter = letter
        def mark(self, output):
            if isinstance(output, dict):
                output["text"] += self.letter
            return output
        {HOOKS[hook]}
    """
    ran = crawl(spider(parts, "spider_middlewares = [Marks('A'), Marks('B')]", callback))
    assert ran.values("text") == ["homeBA", "nextBA"]


@pytest.mark.parametrize("callback", ["", "async "])
def test_a_spider_middleware_sees_start_requests_inputs_and_exceptions(site, crawl, callback):
    site["/first"] = "first" + links("/raise", "/missing")
    site["/raise"] = "kept"
    parts = """
    class Guards:
        def process_start_requests(self, start, spider):
            return (request.replace(url=SITE + "/first") for request in start)
        def process_spider_input(self, page, spider):
            if page.status == 404:
                raise LookupError("no such page")
        def process_spider_exception(self, page, error, spider):
            return [{"text": f"recovered from {type(error).__name__}"}]
    """
    ran = crawl(spider(parts, "spider_middlewares = [Guards]", callback))
    texts = ["LookupError: no such page", "first", "kept", "recovered from AssertionError"]
    assert ran.values("text") == texts
    assert "0 errors" in ran.stderr


def test_middlewares_see_the_requests_of_rules_and_keep_their_route(site, crawl):
    site["/"] = links("/a", "/skip")
    site["*"] = lambda visit: f"<h1>{visit.path}</h1>"
    ran = crawl("""
        class Book(netweir.Item):
            title = netweir.css("h1::text")

        class Both:
            def process_spider_output(self, page, result, spider):
                return [each for each in result if "skip" not in getattr(each, "url", "")]
            def process_request(self, request, spider):
                if request.url.endswith("/a"):
                    return request.replace(url=SITE + "/b")

        class Books(netweir.Spider):
            start_urls = [SITE]
            rules = [netweir.Follow(extract=Book)]
            middlewares = spider_middlewares = [Both]
    """)
    assert (ran.items, site.paths) == ([{"title": "/b"}], ["/", "/b"])


def test_a_middlewares_request_may_skip_the_duplicate_filter(crawl, site):
    site["*"] = "page"
    ran = crawl("""
        class Mirror:
            def process_response(self, request, page):
                if page.url.endswith("/mirror"):
                    return page
                return request.replace(url=f"{SITE}/mirror", dont_filter=True)

        class Books(netweir.Spider):
            middlewares = [Mirror]

            def start(self):
                return [netweir.Request(f"{SITE}/{n}", meta={"n": n}) for n in range(3)]

            def parse(self, page):
                yield {"n": page.meta["n"]}
    """)
    assert ran.values("n") == [0, 1, 2]
