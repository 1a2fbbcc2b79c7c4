import time

import netweir
from settings import SETTINGS, SITE


@netweir.CrawlRate(200)
class SharedRate(netweir.Spider):
    """Asks for more than its rate allows, for as long as it may."""

    name = "shared_rate"
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS

    def start(self):
        for n in range(2_000):
            yield netweir.Request(f"{SITE}/?n={n}", method="HEAD")

    def parse(self, page):
        return {"time": time.time()}


class Delayed(netweir.Spider):
    """Queues `count` requests, the first due after `wait` seconds and the others `gap` apart."""

    name = "delayed"
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS
    period = None

    def start(self):
        if self.period:
            self.crawl(SITE, self.rest, crawl_period=self.period)
        first = time.time() + self.wait
        for n in range(self.count):
            due = first + n * self.gap
            self.crawl(f"{SITE}/?n={n}", crawl_at=due, callback_args=[due])

    def rest(self, page):
        pass

    def parse(self, page, due):
        return {"late": time.time() - due}
