from urllib.parse import urljoin

import netweir
from settings import SETTINGS, SHOP


class Mapped(netweir.Spider):
    """Every book in the shop, found through the sitemap that robots.txt names."""

    name = "mapped"
    sitemap_urls = [urljoin(SHOP, "robots.txt")]
    sitemap_rules = [("/books/", "parse_book")]
    allowed_domains = [SHOP]
    settings = SETTINGS

    def parse_book(self, page: netweir.Page) -> dict[str, object]:
        return {"title": page.css("h1::text").get(), "author": page.css(".author::text").get()}
