"""One large document each: an XML feed, a CSV file, and a sitemap whose pages are all fetched."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import BenchError, feeds
from ..programs import NETWEIR_04, OURS, SCRAPY
from ..rig import Rig
from ..workload import Items, Sample, Side, Target, Workload
from .crawls import CPU, MEMORY, Crawl

ABOVE_EMPTY = "MB above empty"
ALLOWED = "MB allowed"


def check(count: int, item_of: Callable[[int], dict[str, str]], items: Items) -> None:
    if len(items) != count:
        raise BenchError(f"gave {len(items)} items of {count}")
    for number, item in enumerate(sorted(items, key=lambda item: int(item["id"]))):
        if item != item_of(number):
            raise BenchError(f"gave {item} where the site says {item_of(number)}")


def with_memory(crawl: Crawl, document: str, queued: int, rig: Rig) -> Sample:
    empty = replace(crawl, spider="empty").from_command_line(OURS, rig)
    sample = crawl.from_command_line(OURS, rig)
    more = {
        ABOVE_EMPTY: sample.figures[MEMORY] - empty.figures[MEMORY],
        ALLOWED: (3 * (feeds.ROOT / document).stat().st_size + 200 * queued) / 1e6,
    }
    return Sample({**sample.figures, **more}, sample.items)


def workload(
    spider: str, title: str, document: str, checker: Callable[[Items], None], queued: int = 0
) -> Workload:
    targets = [
        Target(CPU, SCRAPY.label, "at most", 0.5),
        Target(ABOVE_EMPTY, OURS.label, "at most", 1, their_figure=ALLOWED),
    ]
    name = spider.replace("_", "-")
    crawl = Crawl(name, title, "feeds", spider, [NETWEIR_04, SCRAPY], checker, targets)
    plain = crawl.beside_peers()
    ours = Side(OURS.label, OURS, partial(with_memory, crawl, document, queued))
    return replace(plain, sides=[ours, *plain.sides[1:]])


def node(n: int) -> dict[str, str]:
    return {"id": str(n), "title": f"Product {n} & its case", "price": f"{feeds.price(n)} EUR"}


def row(n: int) -> dict[str, str]:
    return {"id": str(n), "title": f"Product {n}", "price": feeds.price(n)}


WORKLOADS = [
    workload("xml_feed", "A 50 MB XML feed", "feed.xml", partial(check, feeds.NODES, node)),
    workload("csv_feed", "A million-row CSV file", "feed.csv", partial(check, feeds.ROWS, row)),
    workload(
        "sitemap",
        "A sitemap of 50,000 URLs, and its pages",
        "sitemap.xml",
        partial(check, feeds.URLS, lambda n: {"id": str(n)}),
        queued=feeds.URLS,
    ),
]
