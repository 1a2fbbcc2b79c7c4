import netweir
from settings import SETTINGS, SITE


class Shop(netweir.Spider):
    name = "shop"
    start_urls = [f"{SITE}/index.html"]
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS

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
