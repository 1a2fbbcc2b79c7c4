import asyncio
from collections.abc import AsyncIterator

import netweir
from settings import SETTINGS, SHOP


async def wanted_in_stock(title: str) -> int:
    """Stands for a question to a database or another service of yours."""
    await asyncio.sleep(0.01)
    return 5


class Stock(netweir.Spider):
    """How many of each book to order, by async callbacks."""

    name = "stock"
    start_urls = [SHOP]
    allowed_domains = [SHOP]
    settings = SETTINGS

    async def parse(self, page: netweir.Page) -> AsyncIterator[netweir.Request]:
        for link in page.css("article h3 a"):
            title = link.css("::text").get()
            yield page.follow(link.attrib["href"], callback=self.count, cb_kwargs={"title": title})
        for href in page.css("li.next a::attr(href)").getall():
            yield page.follow(href)

    async def count(self, page: netweir.Page, title: str) -> dict[str, object]:
        in_stock = int(page.css(".stock::text").re(r"\d+")[0])
        wanted = await wanted_in_stock(title)
        return {"title": title, "in_stock": in_stock, "to_order": max(0, wanted - in_stock)}
