import os

import netweir
from settings import SETTINGS, SITE


class Heavy(netweir.Spider):
    """Its callback keeps a core busy."""

    name = "heavy"
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS

    def start(self):
        return (netweir.Request(f"{SITE}/?n={n}") for n in range(self.count))

    def parse(self, page):
        return {"url": page.url, "sum": sum(n * n % 7 for n in range(40_000))}


class Tree(netweir.Spider):
    """Each page leads to forty more, and back to the first, until there are `count`."""

    name = "tree"
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS

    def start(self):
        yield netweir.Request(f"{os.environ.get('BENCH_SLOW_SITE', SITE)}/?n=0")

    def parse(self, page):
        number = int(page.url.rpartition("=")[2])
        yield {"n": number}
        for n in [0, *range(40 * number + 1, min(40 * number + 41, self.count))]:
            yield page.follow(f"?n={n}")
