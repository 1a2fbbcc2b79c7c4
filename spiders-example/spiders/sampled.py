import netweir
from settings import SETTINGS, SHOP


class Sampled(netweir.SampleSpider):
    """Every book in the shop, read by selectors that are learned from one of them."""

    name = "sampled"
    start_urls = [SHOP]
    allowed_domains = [SHOP]
    settings = SETTINGS
    samples = [
        netweir.Sample(
            f"{SHOP}books/emma.html",
            {"title": "Emma", "author": "Jane Austen", "price": 7.5, "upc": "WB-1001"},
        )
    ]
