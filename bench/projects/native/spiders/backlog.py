import netweir
from settings import SITE


class Backlog(netweir.Spider):
    """Queues `size` pages from one callback, and fetches them slowly."""

    name = "backlog"
    start_urls = [f"{SITE}/"]
    allowed_domains = ["127.0.0.1"]
    settings = netweir.Settings(throttle=False, obey_robots=False, min_delay=0.02)

    def parse(self, page):
        for n in range(int(self.size)):
            yield page.follow(f"/?shelf=all-the-products-there-are&product={n}", self.product)
        yield {"queued": "all"}

    def product(self, page):
        pass
