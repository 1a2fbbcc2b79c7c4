import netweir
from settings import SETTINGS, SITE


class Sitemap(netweir.Spider):
    name = "sitemap"
    sitemap_urls = [f"{SITE}/sitemap.xml"]
    settings = SETTINGS
    sitemap_rules = [("/page", "parse")]

    def parse(self, page):
        yield {"id": page.url.rpartition("=")[2]}
