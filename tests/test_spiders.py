"""Callbacks, errbacks, arguments and the rest of a spider's life."""

import gzip
import time

import pytest
from support.site import Reply, links

CALLBACKS = {
    "function": "def book(self, page): return {'title': page.css('h1::text').get()}",
    "list": "def book(self, page): return [{'title': page.css('h1::text').get()}, None]",
    "generator": "def book(self, page): yield {'title': page.css('h1::text').get()}",
    "coroutine": "async def book(self, page): return {'title': await title(page)}",
    "coroutine of a list": "async def book(self, page): return [{'title': await title(page)}]",
    "async generator": "async def book(self, page): yield {'title': await title(page)}",
}


@pytest.fixture
def shop(site):
    site["/"] = links("/a", "/b")
    site["/a"] = "<h1>Dune</h1>"
    site["/b"] = "<h1>Emma</h1>"
    return site


@pytest.mark.parametrize("kind", CALLBACKS)
def test_each_kind_of_callback_gives_items(shop, crawl, kind):
    ran = crawl(f"""
        import asyncio

        async def title(page):
            await asyncio.sleep(0.01)
            return page.css('h1::text').get()

        class Books(netweir.Spider):
            start_urls = [SITE]
            def parse(self, page):
                yield from page.follow_all(css="a", callback=self.book)
            {CALLBACKS[kind]}
    """)
    assert ran.values("title") == ["Dune", "Emma"]


def test_async_callbacks_wait_side_by_side_on_the_thread_of_the_others(site, crawl):
    site["*"] = "page"
    ran = crawl("""
        import asyncio, threading

        class Waits(netweir.Spider):
            arrived = 0
            async def start(self):
                self.all_here = asyncio.Event()
                for number in range(5):
                    await asyncio.sleep(0.01)
                    yield netweir.Request(f"{SITE}/{number}")
            async def parse(self, page):
                self.arrived += 1
                if self.arrived == 5:
                    self.all_here.set()
                await self.all_here.wait()
                return {"main": threading.current_thread() is threading.main_thread()}
    """)
    assert ran.values("main") == [True] * 5


def test_a_slow_callback_does_not_time_out_other_downloads(site, crawl):
    site["/"] = "first"
    site["/late"] = lambda _: time.sleep(0.3) or "late"
    ran = crawl(
        """
        import time

        class Slow(netweir.Spider):
            start_urls = [SITE, SITE + "/late"]
            def parse(self, page):
                if page.text == "first":
                    time.sleep(3)
                yield {"text": page.text}
        """,
        timeout=2,
        retries=0,
    )
    assert ran.values("text") == ["first", "late"]


@pytest.mark.parametrize("name", ["start", "start_requests", "on_start"])
def test_start_has_three_spellings(shop, crawl, name):
    ran = crawl(f"""
        class Books(netweir.Spider):
            start_urls = [SITE + "/never"]
            def {name}(self):
                return [netweir.Request(SITE + "/a", "book")]
            {CALLBACKS["generator"]}
    """)
    assert (ran.values("title"), shop.paths) == (["Dune"], ["/a"])


def test_start_urls_are_taken_as_the_lines_of_a_file(shop, crawl):
    ran = crawl("""
        class Books(netweir.Spider):
            start_urls = [f"\\ufeff{SITE}/a\\r\\n", "\\n", "shop.example/x", f" {SITE}/b"] * 2
            def parse(self, page):
                yield {"title": page.css("h1::text").get()}
    """)
    assert ran.values("title") == ["Dune", "Emma"]
    assert 'URL "shop.example/x" must start with http:// or https://' in ran.stderr


@pytest.mark.parametrize("prefix", ["", "async "])
def test_an_endless_start_is_read_only_as_far_as_needed(site, crawl, prefix):
    site["*"] = "page"
    ran = crawl(
        f"""
        import itertools

        class Endless(netweir.Spider):
            {prefix}def start(self):
                for self.asked in itertools.count():
                    yield netweir.Request(f"{{SITE}}/{{self.asked}}")
            def parse(self, page):
                yield {{"asked": self.asked}}
        """,
        max_items=200,
    )
    assert len(ran.items) == 200
    assert max(ran.values("asked")) < 15_000


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_long_callback_loses_nothing(shop, crawl, prefix):
    ran = crawl(f"""
        class Long(netweir.Spider):
            start_urls = [SITE]
            {prefix}def parse(self, page):
                for number in range(20_000):
                    yield {{"number": number}}
    """)
    assert [item["number"] for item in ran.items] == list(range(20_000))


def test_meta_and_cb_kwargs_reach_the_callback(shop, crawl):
    ran = crawl("""
        class Books(netweir.Spider):
            start_urls = [SITE]
            def parse(self, page):
                request = page.follow("/a", self.book, cb_kwargs={"shelf": 3}, priority=2)
                request.meta["seen"] = {1}
                yield request
                yield page.follow("/b", lambda page: {"lambda": page.depth})
            def book(self, page, shelf):
                request = page.request
                yield {"shelf": shelf, "meta": page.meta, "kwargs": page.cb_kwargs}
                yield {"priority": request.priority, "own": request.callback == self.book}
    """)
    assert sorted(ran.items, key=str) == [
        {"lambda": 1},
        {"priority": 2, "own": True},
        {"shelf": 3, "meta": {"seen": [1]}, "kwargs": {"shelf": 3}},
    ]


def test_arguments_reach_the_constructor_and_become_attributes(shop, crawl):
    source = """
        class Books(netweir.Spider):
            genre = "any"
            def __init__(self, path, **args):
                super().__init__(**args)
                self.start_urls = [SITE + path]
            def parse(self, page):
                yield {"url": page.url, "genre": self.genre}
    """
    ran = crawl(source, "-a", "path=/b", "-a", "genre=a=b")
    assert ran.items == [{"url": f"{shop.url}/b", "genre": "a=b"}]
    assert "missing 1 required positional argument: 'path'" in crawl(source, status=2).stderr
    assert "would replace the spider's own parse" in crawl(source, "-aparse=1", status=2).stderr


def test_a_raising_callback_keeps_what_it_gave_and_shows_its_own_frames(shop, crawl):
    ran = crawl("""
        class Books(netweir.Spider):
            start_urls = [SITE + "/a", SITE + "/b"]
            def parse(self, page):
                yield {"title": page.css("h1::text").get()}
                if page.url.endswith("b"):
                    {}["price"]
    """)
    assert ran.values("title") == ["Dune", "Emma"]
    assert f"KeyError: 'price' (at {shop.url}/b)" in ran.stderr
    assert 'spider.py", line 8, in parse' in ran.stderr
    assert "1 KeyError" in ran.stderr


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("page.follow('/a', 'bok')", "has no method 'bok'; did you mean \"book\"?"),
        ("'Dune'", "not a str"),
        ("{'title': page.css('h1')}", "call .get() or .getall()"),
    ],
)
def test_a_wrong_output_is_named_and_costs_only_itself(shop, crawl, output, message):
    ran = crawl(f"""
        class Books(netweir.Spider):
            start_urls = [SITE]
            def parse(self, page):
                yield {output}
                yield {{"kept": True}}
            def book(self, page): ...
    """)
    assert ran.items == [{"kept": True}]
    assert message in ran.stderr


def test_an_error_status_reaches_the_callback_and_a_block_the_errback(site, crawl):
    site["/blocked"] = Reply("<h1>Go away</h1>", 451)
    site["/expected"] = Reply("", 401)
    site["/hangs-up"] = lambda _: None
    ran = crawl(
        """
        class Statuses(netweir.Spider):
            handle_httpstatus_list = [401]
            def start(self):
                for path in ["missing", "blocked", "expected", "hangs-up"]:
                    yield netweir.Request(f"{SITE}/{path}", errback=self.failed, meta={"p": path})
            def parse(self, page):
                yield {"path": page.meta["p"], "status": page.status}
            async def failed(self, request, error):
                said = error.page and error.page.css("h1::text").get()
                yield {"path": request.meta["p"], "error": [error.kind, error.status, said]}
        """,
        retries=0,
    )
    assert sorted(ran.items, key=str) == [
        {"path": "blocked", "error": ["blocked", 451, "Go away"]},
        {"path": "expected", "status": 401},
        {"path": "hangs-up", "error": ["connection", None, None]},
        {"path": "missing", "status": 404},
    ]
    assert "2 errors" in ran.stderr


@pytest.mark.parametrize("prefix", ["", "async "])
def test_closed_gets_the_reason_and_sees_the_stats(shop, crawl, prefix):
    ran = crawl(
        f"""
        class Books(netweir.Spider):
            start_urls = [SITE + "/a", SITE + "/b"]
            def parse(self, page):
                self.stats.inc_value("seen", 2)
                self.logger.debug("unseen")
                yield {{}}
            {prefix}def closed(self, reason):
                figures = self.stats["items"], self.stats.get_value("seen"), self.resumed
                self.logger.info("%s %s %s", reason, figures, self.settings.concurrency)
        """,
        max_items=1,
        concurrency=1,
    )
    assert "INFO [Books] max_items (1, 2, False) 1" in ran.stderr
    assert "unseen" not in ran.stderr


def test_stats_that_threads_change_at_once_lose_nothing(shop, crawl):
    ran = crawl(
        """
        import sys
        from concurrent.futures import ThreadPoolExecutor

        class Books(netweir.Spider):
            start_urls = [SITE]
            def count(self, day):
                for _ in range(2000):
                    self.stats.inc_value("seen", start=10)
                self.stats.max_value("last", f"2026-05-0{day}")
                self.stats.min_value("first", day / 2)
            def parse(self, page):
                sys.setswitchinterval(1e-6)
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(self.count, [2, 4, 1, 3]))
                yield {name: self.stats[name] for name in ("seen", "last", "first")}
                self.stats.inc_value("last")
    """,
        status=1,
    )
    assert ran.items == [{"seen": 8010, "last": "2026-05-04", "first": 0.5}]
    assert 'the stat "last" is "2026-05-04", which cannot be combined with 1' in ran.stderr


def test_files_that_a_spider_left_open_are_written_out(shop, project, crawl):
    crawl("""
        import atexit, gzip

        class Books(netweir.Spider):
            start_urls = [SITE]
            files = [open("plain.txt", "w"), gzip.open("packed.gz", "wt")]
            def parse(self, page):
                for file in self.files:
                    file.write("é")
                atexit.register(lambda: self.files[0].write(" at exit"))
    """)
    assert (project.root / "plain.txt").read_text() == "é at exit"
    assert gzip.decompress((project.root / "packed.gz").read_bytes()).decode() == "é"


def test_secrets_stay_out_of_the_log(shop, crawl):
    ran = crawl(
        """
        class Books(netweir.Spider):
            settings = netweir.Settings(headers={"Authorization": "Bearer b3ar3r"})
            start_urls = [SITE + "/a?token=t0k3n"]
            def parse(self, page):
                self.logger.warning("%s %s", self.api_key, self.settings.headers)
                raise ValueError(self.api_key)
        """,
        "-a",
        "api_key=s3same",
        log_level="debug",
        status=1,
    )
    assert "ValueError: ***" in ran.stderr
    assert not [secret for secret in ["s3same", "b3ar3r", "t0k3n"] if secret in ran.stderr]


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("settings = {'concurrency': 2}", "settings must be a netweir.Settings(...), not a dict"),
        ("custom_settings = {'DOWNLOAD_DELAY': 2}", "write settings = netweir.Settings"),
        ("rules = ['a']", "rules must hold netweir.Follow"),
        ("rules = [netweir.Follow(callback='prase')]", 'did you mean "parse"'),
        ("allowed_domains = ['a.example, b.example']", "is not a domain"),
        ("def __init__(self): 1 / 0", "spider.py, line 5: ZeroDivisionError"),
        ("pass", "has neither a parse method nor rules"),
    ],
)
def test_a_wrong_spider_fails_with_the_cause(shop, crawl, attribute, message):
    source = f"""
        class Books(netweir.Spider):
            start_urls = [SITE]
            {attribute}
    """
    assert message in crawl(source, status=1).stderr.splitlines()[-1]


def test_log_writes_at_debug_level_as_scrapys_does(crawl, site):
    site["/"] = "page"
    source = """
        class Books(netweir.Spider):
            start_urls = [SITE]

            def parse(self, page):
                self.log("saved")
    """
    assert "DEBUG [Books] saved" in crawl(source, log_level="debug").stderr
