from collections.abc import Iterator

import netweir
from settings import SETTINGS, SHOP


class Books(netweir.Spider):
    """Every book in the shop, read by callbacks."""

    name = "books"
    start_urls = [SHOP]
    allowed_domains = [SHOP]
    settings = SETTINGS

    def __init__(self, max_price: str | float = "inf") -> None:
        super().__init__()
        self.max_price = float(max_price)

    def parse(self, page: netweir.Page) -> Iterator[netweir.Request]:
        for link in page.css("article h3 a::attr(href)").getall():
            yield page.follow(link, callback=self.parse_book)
        for link in page.css("li.next a::attr(href)").getall():
            yield page.follow(link)

    def parse_book(self, page: netweir.Page) -> Iterator[dict[str, object]]:
        price = float(page.css(".price::text").re(r"[\d.]+")[0])
        if price <= self.max_price:
            yield {
                "title": page.css("h1::text").get(),
                "author": page.css(".author::text").get(),
                "price": price,
                "url": page.url,
            }

    # Contracts are a callback's docstring. This one is set afterwards, as the shop's port varies.
    parse_book.__doc__ = f"""
        @url {SHOP}books/emma.html
        @returns items 1 1
        @scrapes title author price
    """
