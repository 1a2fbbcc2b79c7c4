"""The spiders of `corners`, for any program. `n` is the size, and each gives at least one item."""

import asyncio
import os

import LIBRARY as lib  # noqa: N811

SITE = os.environ["BENCH_SITE"]
PAGE = f"{SITE}/page.html"
IS_SCRAPY = lib.__name__ == "scrapy"
spiders = lib.spiders if IS_SCRAPY else lib


def size(name):
    """For what a class states: only the spider that is being run pays for it."""
    return range(int(os.environ["BENCH_SIZE"]) if os.environ.get("BENCH_SPIDER") == name else 1)


class Base(lib.Spider):
    start_urls = [PAGE]
    if not IS_SCRAPY:
        settings = lib.Settings(concurrency=32, per_domain=32, throttle=False, obey_robots=False)

    @property
    def numbers(self):
        return range(int(getattr(self, "n", None) or os.environ["BENCH_SIZE"]))

    def parse(self, page):
        for i in self.numbers:
            yield self.request(i)

    def request(self, i, **options):
        return lib.Request(f"{PAGE}?{i}", callback=self.leaf, **options)

    def leaf(self, page):
        yield {"status": page.status}


class Pages(Base):
    name = "pages"


class Items(Base):
    name = "items"

    def parse(self, page):
        for i in self.numbers:
            yield {"n": i, "name": f'Lamp "{i}", brass & glass', "tags": ["a", "b"], "at": i / 4}


class Wide(Base):
    name = "wide"

    def parse(self, page):
        for _ in range(20):
            yield {f"field{i}": i for i in self.numbers}


class Huge(Base):
    name = "huge"

    def parse(self, page):
        times = 25 * len(self.numbers)
        yield {"odd": 'Tea, "café" & <b>\n' * times, "plain": "Green tea, and cake. " * times}


class Piped(Items):
    name = "piped"

    class Keep:
        def process_item(self, item, spider=None):
            return item

    class Await:
        async def process_item(self, item, spider=None):
            return item

    pipelines = [Keep, Await]
    if IS_SCRAPY:
        custom_settings = {"ITEM_PIPELINES": {Keep: 1, Await: 2}}


class Hooked(Base):
    name = "hooked"

    class Mark:
        def process_request(self, request, spider=None):
            request.headers["X-Mark"] = "1"

    middlewares = [Mark]
    if IS_SCRAPY:
        custom_settings = {"DOWNLOADER_MIDDLEWARES": {Mark: 1}}


class Log(Base):
    name = "log"

    def parse(self, page):
        for i in self.numbers:
            self.logger.warning("lamp %d has no price", i)
        yield {"done": True}


class Raises(Base):
    name = "raises"

    def leaf(self, page):
        yield {"status": page.status}
        if not page.url.endswith(("0", "2", "4", "6", "8", "9")):
            raise ValueError(page.url)


class Meta(Base):
    name = "meta"

    def parse(self, page):
        for i in range(50):
            yield self.request(i, meta={"all": [*self.numbers]})


class State(Base):
    name = "state"

    def leaf(self, page):
        self.state[page.url] = [f"Lamp {i}" for i in range(100)]
        yield {"status": page.status}


class Priorities(Base):
    name = "priorities"

    def request(self, i):
        return super().request(i, priority=i)


class Lambdas(Base):
    name = "lambdas"

    def request(self, i):
        return lib.Request(f"{PAGE}?{i}", callback=lambda page: {"n": i})


class Repeats(Base):
    name = "repeats"

    def request(self, i):
        return super().request(i % 10)


class Async(Base):
    name = "async"

    async def leaf(self, page):
        await asyncio.sleep(0.001)
        yield {"status": page.status}


class Cookies(Base):
    name = "cookies"

    def request(self, i):
        return super().request(i, cookies={f"c{i % 150}": str(i)})


class Timed(Base):
    name = "timed"

    def request(self, i):
        return super().request(i, crawl_later=0.05)


class Rated(Base):
    name = "rated"

    def request(self, i):
        return super().request(i, crawl_rate={"request_number": 10, "time_period": 1})


class Redirected(Base):
    name = "redirected"

    def request(self, i):
        return lib.Request(f"{SITE}/shelf?{i}", callback=self.leaf)


class Member(Base):
    """The site cannot be posted to, so its form is sent with a GET."""

    name = "member"
    if hasattr(lib, "Login"):
        login = lib.Login(f"{SITE}/login.html", "ann", "open sesame", success="h1")


class Columns(spiders.CSVFeedSpider):
    name = "columns"
    start_urls = [f"{SITE}/wide.csv"]

    def parse_row(self, page, row):
        yield {"columns": len(row)}


class Nodes(spiders.XMLFeedSpider):
    name = "nodes"
    start_urls = [f"{SITE}/wide.xml"]
    itertag = "item"

    def parse_node(self, page, node):
        yield {"cells": len(node.xpath("cell/text()").getall())}


class Hosts(Base):
    """The site is its proxy, so no name is looked up."""

    name = "hosts"

    def request(self, i):
        return lib.Request(f"http://shop{i}.test/page.html", self.leaf, meta={"proxy": SITE})


class Starts(Base):
    name = "starts"
    start_urls = [f"{PAGE}?{i}" for i in size(name)]
    parse = Base.leaf


class Domains(Pages):
    name = "domains"
    allowed_domains = [*(f"shop{i}.test" for i in size(name)), "127.0.0.1"]
    numbers = range(100)


class Robots(Pages):
    name = "robots"
    numbers = range(200)


class Rules(Base):
    name = "rules"
    start_urls = [f"{SITE}/links.html"]
    if not IS_SCRAPY:
        rules = [lib.Follow("a", allow=rf"\?{i}$", callback="leaf") for i in size(name)]

    def parse(self, page):
        pass


class Mapped(Base):
    name = "mapped"
    start_urls = []
    sitemap_urls = [f"{SITE}/sitemap.xml"]
    sitemap_rules = [(rf"\?{i}$", "leaf") for i in size(name)]


if hasattr(lib, "route"):

    @lib.route("/echo", methods=["POST"])
    def echo(request):
        return request.json()
