"""The callbacks of ../../native/spiders, word for word."""

import os

import scrapy


class SiteSpider(scrapy.Spider):
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        # Scrapy's start_urls skip the duplicate filter, so the home page would be read twice.
        yield scrapy.Request(f"{os.environ['BENCH_SITE']}/index.html")


class Shop(SiteSpider):
    name = "shop"

    def parse(self, page):
        for href in page.css("a.category-tile::attr(href), a[rel=next]::attr(href)").getall():
            yield page.follow(href)
        for href in page.css(".listing h3 a::attr(href)").getall():
            yield page.follow(href, callback=self.product)

    def product(self, page):
        yield {
            "name": page.css("h1::text").get(),
            "price": float(page.css(".buy-box .price::text").re_first(r"[\d.]+")),
            "stock": int(page.css(".availability::text").re_first(r"\d+")),
            "sku": page.xpath("//th[.='SKU']/following-sibling::td/text()").get(),
            "image": page.css("img.gallery__main::attr(src)").get(),
            "breadcrumbs": page.css(".breadcrumbs a::text").getall(),
        }


class Docs(SiteSpider):
    name = "docs"

    def parse(self, page):
        url = page.url.partition("#")[0]  # netweir 0.4 keeps the link's fragment
        if page.status != 200 or not url.endswith(".html"):
            return
        yield {"url": url, "title": page.css("title::text").get()}
        for href in page.css("a::attr(href)").getall():
            if not href.startswith(("mailto:", "news:", "ftp:")):
                yield page.follow(href)


class OnePage(SiteSpider):
    name = "one_page"

    def parse(self, page):
        yield {"status": page.status}


class Many(SiteSpider):
    name = "many"
    count = 1_000_000

    def parse(self, page):
        for n in range(int(self.count)):
            yield {"n": n, "name": f'Lamp "{n}", brass & glass', "price": n / 4}
