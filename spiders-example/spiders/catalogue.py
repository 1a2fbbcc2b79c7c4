import netweir
from settings import SETTINGS, SHOP


class Book(netweir.Item):
    title = netweir.css("h1::text")
    price = netweir.css(".price::text", re=r"[\d.]+", into=float)
    upc = netweir.xpath("//th[.='UPC']/following-sibling::td/text()")


class Catalogue(netweir.Spider):
    """Every book in the shop, read by rules with no Python per page."""

    name = "catalogue"
    start_urls = [SHOP]
    allowed_domains = [SHOP]
    settings = SETTINGS
    rules = [netweir.Follow("li.next a"), netweir.Follow("h3 a", extract=Book)]
