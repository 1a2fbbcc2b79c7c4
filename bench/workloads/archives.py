"""What the cache and the archives add to the shop crawl."""

from functools import partial

from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Sample, Side, Workload, json_lines
from .crawls import check_shop, figures


def crawl(setting: str, name: str, runs: int, rig: Rig) -> Sample:
    """The last of `runs` crawls, with the setting as a path that is new to the first."""
    folder = scratch()
    output = folder / "items.jsonl"
    value = folder / name if name else "None"
    arguments = ["crawl", "spiders/shop.py", "-s", f"{setting}={value}", "-O"]
    for _ in range(runs):
        served = rig.sites.requests()
        with rig.start(OURS, "shop", *arguments, output) as process:
            usage = process.wait()
    measured = figures(usage, rig.sites.requests() - served)
    # It divides by requests, and a cached run makes none.
    del measured["CPU ms a page"]
    return Sample(measured, json_lines(output.read_bytes()))


WORKLOADS = [
    Workload(
        "shop-archives",
        "Shop, with a cache or an archive",
        [
            Side("neither", OURS, partial(crawl, "cache", "", 1)),
            Side("filling the cache", OURS, partial(crawl, "cache", "cache", 1)),
            Side("from the cache", OURS, partial(crawl, "cache", "cache", 2)),
            Side("WARC", OURS, partial(crawl, "warc", "shop.warc.gz", 1)),
            Side("HAR", OURS, partial(crawl, "har", "shop.har", 1)),
        ],
        [],
        check_shop,
    )
]
