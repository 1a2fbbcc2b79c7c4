from settings import SITE
from shop_rules import ShopRules

HOSTS = [f"127.0.0.{number}" for number in range(1, 9)]


class ShopCopies(ShopRules):
    """The same shop on eight hosts, for a crawl long enough that start-up hardly counts."""

    name = "shop_copies"
    start_urls = [SITE.replace("127.0.0.1", host) + "/index.html" for host in HOSTS]
    allowed_domains = HOSTS
