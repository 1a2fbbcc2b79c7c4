"""A rules crawl held to one core, and then given a second. The site runs on those cores too."""

import json
import os
from collections import Counter
from dataclasses import replace
from functools import partial

from .. import BenchError
from ..programs import OURS
from ..rig import Rig
from ..sites import COPIES
from ..workload import Items, Sample, Side, Target, Workload
from .crawls import CRAWLS, check_shop

SPEED = "pages a second"
COST = "CPU ms a page"


def crawl(site: str, cores: int, rig: Rig) -> Sample:
    allowed = os.sched_getaffinity(0)
    if len(allowed) < cores:
        raise BenchError(f"needs {cores} cores")
    before = rig.sites.cpu()
    # A child takes this over from the thread that starts it.
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        ran = replace(CRAWLS[0], site=site, spider="shop_copies").from_command_line(OURS, rig)
    finally:
        os.sched_setaffinity(0, allowed)
    pages = ran.figures["requests"]
    figures = {
        SPEED: pages / ran.figures["wall s"],
        "the site's CPU ms a page": (rig.sites.cpu() - before) * 1000 / pages,
    }
    return Sample({**ran.figures, **figures}, ran.items)


def check(items: Items) -> None:
    counts = Counter(json.dumps(item) for item in items)
    if set(counts.values()) != {len(COPIES)}:
        raise BenchError(f"did not give each product {len(COPIES)} times")
    check_shop([*map(json.loads, counts)])


WORKLOADS = [
    Workload(
        name,
        f"{title}, by rules, on two cores and on one",
        [
            Side("two cores", OURS, partial(crawl, site, 2)),
            Side("one core", OURS, partial(crawl, site, 1)),
        ],
        [Target(SPEED, "one core", "at least", 1.2), Target(COST, "one core", "at most", 1.15)],
        check,
    )
    for name, site, title in [
        ("second-core", "shop", "Eight shops"),
        ("second-core-tls", "shop-tls", "Eight shops over TLS with HTTP/2 and gzip"),
    ]
]
