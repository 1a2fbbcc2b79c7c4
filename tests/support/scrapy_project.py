"""A project made by the real `scrapy startproject`, and a site for it to crawl.

It has items, a pipeline, a middleware, and these spiders:

- `books`, a `CrawlSpider`: gives `BOOKS`, and its pipeline drops one more.
- `page`: one item for `/book/1`, or for the page that it is given. It has contracts.
- `ported`: the same page, read by a `netweir.Spider`.
"""

import functools
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support.project import Project
from support.site import links

#: With it, the binary sees the Scrapy that is installed beside the tests.
ENV = {"VIRTUAL_ENV": sys.prefix}

BOOKS = [{"title": f"BOOK {n}", "price": n, "agent": "stamped"} for n in (1, 2, 3)]

SETTINGS = """
    DOWNLOAD_DELAY = 0
    CONCURRENT_REQUESTS_PER_DOMAIN = 8
    RETRY_TIMES = 0
    ITEM_PIPELINES = {"shop.pipelines.Shout": 300}
    DOWNLOADER_MIDDLEWARES = {"shop.middlewares.Stamp": 543}

    # Scrapy would download the list of public suffixes.
    import scrapy.downloadermiddlewares.cookies as _cookies
    import tldextract as _tldextract

    _cookies._split_domain = _tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
"""

PARTS = {
    "settings.py": SETTINGS,
    "items.py": """
        import scrapy

        class Book(scrapy.Item):
            title = scrapy.Field()
            price = scrapy.Field()
            agent = scrapy.Field()
    """,
    "pipelines.py": """
        from scrapy.exceptions import DropItem

        class Shout:
            def process_item(self, item, spider=None):
                if item.get("price") == 0:
                    raise DropItem("it has no price")
                if "title" in item:
                    item["title"] = item["title"].upper()
                return item
    """,
    "middlewares.py": """
        class Stamp:
            def process_request(self, request, spider=None):
                request.headers["X-Stamp"] = "stamped"
    """,
}

SPIDERS = {
    "books.py": '''
        from scrapy.linkextractors import LinkExtractor
        from scrapy.spiders import CrawlSpider, Rule

        from shop.items import Book

        class Books(CrawlSpider):
            """Every book of the shop."""

            name = "books"
            start_urls = [SITE + "/"]
            rules = [Rule(LinkExtractor(allow="/book/"), callback="parse_book")]

            def parse_book(self, response):
                yield Book(
                    title=response.css("h1::text").get(),
                    price=int(response.css(".price::text").get()),
                    agent=response.css(".stamp::text").get(),
                )
    ''',
    "page.py": '''
        class Page(scrapy.Spider):
            name = "page"
            start_urls = [SITE + "/book/1"]

            def parse(self, response):
                """
                @url {SITE}/book/1
                @returns items 1 1
                @scrapes title
                """
                yield {"title": response.css("h1::text").get()}
    ''',
    "ported.py": """
        import netweir

        class Ported(netweir.Spider):
            name = "ported"
            start_urls = [SITE + "/book/1"]

            def parse(self, page):
                yield {"title": page.css("h1::text").get()}
    """,
}


def stock(site):
    """Puts the shop's pages on the site."""

    def book(visit):
        number, stamp = visit.path.rpartition("/")[2], visit.headers.get("X-Stamp", "")
        return f"<h1>Book {number}</h1><p class=price>{number}</p><p class=stamp>{stamp}</p>"

    site["/"] = "<h1>Shop</h1>" + links(*(f"/book/{n}" for n in range(4)))
    for number in range(4):
        site[f"/book/{number}"] = book


@functools.cache
def _started():
    """It takes a second, so it is done once and copied."""
    folder = tempfile.TemporaryDirectory()
    command = [sys.executable, "-m", "scrapy", "startproject", "shop", folder.name]
    subprocess.run(command, check=True, capture_output=True, cwd=folder.name)
    return folder


class ScrapyProject(Project):
    """The package is `shop`. Serve it with `serve("--project", project.root, env=ENV)`."""

    def __init__(self, root, site):
        self.root, self.site, self.package = Path(root), site, Path(root) / "shop"
        shutil.copytree(_started().name, root)
        stock(site)
        for name, source in PARTS.items():
            self.add(name, source)
        for name, source in SPIDERS.items():
            self.write(name, source)

    def add(self, name, source):
        """Appends to a file of the package."""
        with open(self.package / name, "a") as file:
            file.write(textwrap.dedent(source))

    def write(self, name, source):
        """Writes `shop/spiders/NAME`, below a first line that imports scrapy and sets SITE."""
        source = textwrap.dedent(source).replace("{SITE}", self.site.url)
        file = self.package / "spiders" / name
        file.write_text(f"import scrapy; SITE = {self.site.url!r}\n{source}")
        return file

    def start(self, *args, env=None, **options):
        return super().start(*args, env=ENV | (env or {}), **options)
