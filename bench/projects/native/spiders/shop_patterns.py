import netweir
from settings import SETTINGS, SITE
from shop_rules import Product


class ShopPatterns(netweir.Spider):
    """Rules that look at every link of every page, as a sample spider does."""

    name = "shop_patterns"
    start_urls = [f"{SITE}/index.html"]
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS
    rules = [
        netweir.Follow(allow="/products/", extract=Product, follow=True, respect_nofollow=True),
        netweir.Follow(allow="/c/", respect_nofollow=True),
    ]
