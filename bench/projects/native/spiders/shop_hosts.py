import netweir
from settings import SITE
from shop import Shop

HOSTS = [f"127.0.{number // 250}.{number % 250 + 1}" for number in range(1000)]
PORT = SITE.rpartition(":")[2]


class ShopHosts(Shop):
    """Every host serves the whole shop, and each page is asked of the next host in turn."""

    name = "shop_hosts"
    allowed_domains = HOSTS
    settings = netweir.Settings(concurrency=256, throttle=False, obey_robots=False)
    hosts = {}

    def parse(self, page):
        for href in page.css("a.category-tile::attr(href), a[rel=next]::attr(href)").getall():
            yield page.follow(self.spread(page.urljoin(href)))
        for href in page.css(".listing h3 a::attr(href)").getall():
            yield page.follow(self.spread(page.urljoin(href)), callback=self.product)

    def spread(self, url):
        path = url.partition(f":{PORT}")[2]
        host = self.hosts.setdefault(path, HOSTS[len(self.hosts) % len(HOSTS)])
        return f"http://{host}:{PORT}{path}"
