import netweir
from settings import SETTINGS, SITE


class Product(netweir.Item):
    name = netweir.css("h1::text")
    price = netweir.css(".buy-box .price::text", re=r"[\d.]+", into=float)
    stock = netweir.css(".availability::text", re=r"\d+", into=int)
    sku = netweir.xpath("//th[.='SKU']/following-sibling::td/text()")
    image = netweir.css("img.gallery__main::attr(src)")
    breadcrumbs = netweir.css(".breadcrumbs a::text", all=True)


class ShopRules(netweir.Spider):
    name = "shop_rules"
    start_urls = [f"{SITE}/index.html"]
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS
    rules = [
        netweir.Follow("a.category-tile, a[rel=next]"),
        netweir.Follow(".listing h3 a", extract=Product),
    ]
